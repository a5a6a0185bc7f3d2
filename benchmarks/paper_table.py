"""The graded paper's Table 1: ``paper_table.py`` for Coat, ``paper_table.py FOLDER`` for Yahoo! R3.

Every method is tuned alike, by GridSearchCV: a setting is chosen by NDCG@5 on half of the test
users and scored on the other half, both ways. Standard errors are over five draws of the clicks.
"""

import sys

import numpy as np
import pandas as pd
from peers import ImplicitALS, LightFMWARP
from protocols import SEEDS, data_folder, graded_ratings, show
from sklearn.model_selection import GridSearchCV

from skdebias import GradedIPSMF
from skdebias.baselines import ExpoMF, ItemPop, NaiveMF, RelMF
from skdebias.datasets import load_coat, load_yahoo_r3
from skdebias.metrics import ranking_scorer

METRICS = {"NDCG@5": ("ndcg", 5)} | {
    f"{label}@{k}": (f"graded_{label.lower()}", k)
    for label in ("DCG", "Recall", "MAP")
    for k in (3, 5)
}


def methods(shape, X, y):
    """Return each method's estimator and grid; our ridges are multiples of each model's default."""

    def ridges(model, factors):
        return [model.fit(X, y).alpha_ * factor for factor in factors]

    ours, naive, rel, expo = (
        kind(random_state=0) for kind in (GradedIPSMF, NaiveMF, RelMF, ExpoMF)
    )
    eq_4 = GradedIPSMF(ips_power=1, unobserved_weight=0, max_weight=None, random_state=0)
    wide = (0.25, 0.5, 0.75, 1, 1.5, 2, 3)
    density = len(X) / np.prod(shape)
    return {
        "ItemPop": (ItemPop(), {}),
        "NaiveMF": (naive, {"alpha": ridges(naive, wide), "n_components": [4, 64]}),
        "ExpoMF": (expo, {"alpha": ridges(expo, wide[:6]), "precision": [1, 4, 16]}),
        "RelMF": (rel, {"alpha": ridges(rel, wide[1:5]), "propensity_power": [0.1, 0.25, 0.5]}),
        "MF-UB (Eq. 4)": (eq_4, {"alpha": ridges(eq_4, wide), "n_components": [4, 64]}),
        "implicit ALS": (ImplicitALS(shape), list(ImplicitALS.GRID)),
        "LightFM WARP": (LightFMWARP(shape), list(LightFMWARP.GRID)),
        "GradedIPSMF": (
            ours,
            {
                "unobserved_weight": [density * factor for factor in (0.1, 0.4, 2)],
                "alpha": ridges(ours, (0.4, 0.6, 1)),
                "ips_power": [0.25, 0.5],
            },
        ),
    }


def search(model, grid, X, y, X_test, y_test, tuning, metrics, **features):
    """Return every setting's scores on the `tuning` test rows (split 0) and on the rest (1)."""
    train, test = np.arange(len(X)), len(X) + np.arange(len(X_test))
    options = {"candidates": "observed", "grader": None, "unknown_users": "score"}
    scoring = {name: ranking_scorer(*METRICS[name], **options) for name in metrics}
    splits = [(train, test[tuning]), (train, test[~tuning])]
    tuner = GridSearchCV(model, grid, cv=splits, scoring=scoring, refit=False, error_score="raise")
    results = tuner.fit(pd.concat([X, X_test]), np.r_[y, y_test], **features).cv_results_
    return [pd.DataFrame({m: results[f"split{n}_test_{m}"] for m in metrics}) for n in (0, 1)]


def tuned(model, grid, X, y, X_test, y_test, seed, metrics=("NDCG@5",), **features):
    """Choose on one half of the test users and score on the other, both ways."""
    users = X_test["user"].to_numpy()
    half = np.random.default_rng(seed).permutation(users.max() + 1)[users] % 2 == 0
    a, b = search(model, grid, X, y, X_test, y_test, half, metrics, **features)
    return (b.loc[a["NDCG@5"].idxmax()] + a.loc[b["NDCG@5"].idxmax()]) / 2


def with_errors(runs):
    groups = pd.concat(runs).groupby(level=0, sort=False)
    return groups.mean().map("{:.3f}".format) + groups.sem().map(" ± {:.3f}".format)


def main(data):
    graded, binary = [], []
    for seed in SEEDS:
        X, y, truth, shape = graded_ratings(data, seed)
        rows = {}
        for name, (model, grid) in methods(shape, X, y).items():
            test = X, y, data.X_test, truth, seed
            rows[name] = tuned(model, grid, *test, METRICS)
            default = tuned(model, {}, *test, METRICS)
            rows[name]["NDCG@5, untuned"] = default["NDCG@5"]
        graded.append(pd.DataFrame(rows | {"GradedIPSMF, untuned": default}).T)
    show("Graded clicks", with_errors(graded))

    # The published binary recipe: four stars or more are a click, and the test gain.
    X, gains = data.X[data.y >= 4], (data.y_test >= 4).astype(float)
    ones = np.ones(len(X))
    for seed in SEEDS:
        users = data.X_test["user"].to_numpy()
        fifth = np.random.default_rng(seed).permutation(users.max() + 1)[users] % 5 == 0
        rows = {}
        for name, (model, grid) in methods(shape, X, ones).items():
            a, b = search(model, grid, X, ones, data.X_test, gains, fifth, ["NDCG@5"])
            rows[name] = b.loc[a["NDCG@5"].idxmax()]
        binary.append(pd.DataFrame(rows).T)
    show("Binary clicks, tuned on a fifth of the test users", with_errors(binary))


if __name__ == "__main__":
    main(load_yahoo_r3(sys.argv[1]) if len(sys.argv) > 1 else load_coat(data_folder("coat")))
