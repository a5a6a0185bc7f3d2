"""Quality beside other libraries, which are tuned while ours is not, and the graded paper's table.

python benchmarks/against_peers.py [clicks liking features paper]
"""

import numpy as np
import pandas as pd
import protocols as logs
from peers import Chance, DenseEASE, ImplicitALS, LightFMWARP, RP3beta
from protocols import SEEDS, run_sections, show
from sklearn.model_selection import GridSearchCV, ParameterGrid

from skdebias import BlendedRecommender, GradedIPSMF
from skdebias.baselines import ExpoMF, ItemPop, NaiveMF, RelMF
from skdebias.datasets import load_coat, load_yahoo_r3
from skdebias.metrics import ranking_scorer

EQ_4 = {"ips_power": 1, "grade_power": 1, "unobserved_weight": 0, "max_weight": None, "aim": 0}
EQ_4["tol"] = 1e-5  # stopped sooner, it would keep much of the start, which knows what was clicked
METRICS = {"NDCG@5": ("ndcg", 5)} | {
    f"{label}@{k}": (f"graded_{label.lower()}", k)
    for label in ("DCG", "Recall", "MAP")
    for k in (3, 5)
}


def best_on_test(kind, tasks):
    """Return a peer's mean NDCG under the one setting that suits the test data best."""
    return max(
        np.mean([task.ndcg(kind(task.shape, **setting).fit(task.X, task.y)) for task in tasks])
        for setting in ParameterGrid(list(kind.GRID))
    )


def untuned(make, tasks):
    return np.mean([task.ndcg(make(task).fit(task.X, task.y)) for task in tasks])


def common_rows(tasks):
    return {
        "implicit ALS, defaults": untuned(lambda task: ImplicitALS(task.shape), tasks),
        "implicit ALS, tuned": best_on_test(ImplicitALS, tasks),
        "Eq. 4 alone": untuned(lambda task: GradedIPSMF(**EQ_4, random_state=0), tasks),
    }


def clicks():
    """The scorecard's splits, which has our own figures."""
    loads, table = {"Last.fm": logs.lastfm, "KuaiRec": logs.kuairec, "Baskets": logs.baskets}, {}
    for name, load in loads.items():
        tasks = [load()]
        table[name] = common_rows(tasks) | {
            "Dense EASE, tuned": best_on_test(DenseEASE, tasks),
            "irspack RP3beta, tuned": best_on_test(RP3beta, tasks),
        }
        for aim in ("clicks", "relevance") if np.ptp(tasks[0].y) else ():
            blend = BlendedRecommender(aim=aim, random_state=0)
            table[name][f"blend, aim={aim}"] = untuned(lambda task, own=blend: own, tasks)
    show("Held-out clicks", table)


def liking():
    draws = {"Coat": [logs.coat(seed) for seed in range(6)]}  # the scorecard's
    draws |= {f"Jester, {w}": [logs.jester(w, seed) for seed in range(6)] for w in logs.WORLDS}
    table = {
        name: {"Chance": untuned(lambda task: Chance(task.shape), tasks)}
        | {"ItemPop": untuned(lambda task: ItemPop(), tasks)}
        | common_rows(tasks)
        for name, tasks in draws.items()
    }
    show("True relevance", table)


def search(model, grid, X, y, X_test, y_test, tuning, metrics, **features):
    """Return every setting's scores on the `tuning` test rows (split 0) and on the rest (1)."""
    train, test = np.arange(len(X)), len(X) + np.arange(len(X_test))
    options = {"candidates": "observed", "grader": None, "unknown_users": "score"}
    scoring = {name: ranking_scorer(*METRICS[name], **options) for name in metrics}
    splits = [(train, test[tuning]), (train, test[~tuning])]
    tuner = GridSearchCV(model, grid, cv=splits, scoring=scoring, refit=False, error_score="raise")
    results = tuner.fit(pd.concat([X, X_test]), np.r_[y, y_test], **features).cv_results_
    return [pd.DataFrame({m: results[f"split{n}_test_{m}"] for m in metrics}) for n in (0, 1)]


def one_user_in(n, X_test, seed):
    users = X_test["user"].to_numpy()
    return np.random.default_rng(seed).permutation(users.max() + 1)[users] % n == 0


def tuned(model, grid, X, y, X_test, y_test, seed, metrics=("NDCG@5",), **features):
    """Choose on one half of the test users and score on the other, both ways."""
    half = one_user_in(2, X_test, seed)
    a, b = search(model, grid, X, y, X_test, y_test, half, metrics, **features)
    return (b.loc[a["NDCG@5"].idxmax()] + a.loc[b["NDCG@5"].idxmax()]) / 2


def features():
    """Coat, with its users' and items' features."""
    data, rows = load_coat(logs.data_folder("coat")), []
    given = {"user_features": data.user_features, "item_features": data.item_features}
    for seed in SEEDS:
        X, y, truth, shape = logs.graded_ratings(data, seed)
        test, ours = (X, y, data.X_test, truth, seed), BlendedRecommender(random_state=0)
        peer = tuned(LightFMWARP(shape), list(LightFMWARP.GRID), *test, **given)
        row = {"blend": tuned(ours, {}, *test, **given), "without": tuned(ours, {}, *test)}
        rows.append(pd.DataFrame(row | {"LightFM WARP, tuned": peer}))
    show("Side features", pd.concat(rows).agg(["mean", "sem"]).T)


def methods(shape, X, y):
    """Return each method's estimator and grid; our ridges are multiples of each model's default."""

    def ridges(model, factors):
        return [model.fit(X, y).alpha_ * factor for factor in factors]

    ours, naive, rel, expo = (
        kind(random_state=0) for kind in (GradedIPSMF, NaiveMF, RelMF, ExpoMF)
    )
    eq_4, wide = GradedIPSMF(**EQ_4, random_state=0), (0.25, 0.5, 0.75, 1, 1.5, 2, 3)
    return {
        "ItemPop": (ItemPop(), {}),
        "NaiveMF": (naive, {"alpha": ridges(naive, wide), "n_components": [4, 64]}),
        "ExpoMF": (expo, {"alpha": ridges(expo, wide[:6]), "precision": [1, 4, 16]}),
        "RelMF": (rel, {"alpha": ridges(rel, wide[1:5]), "propensity_power": [0.1, 0.25, 0.5]}),
        "MF-UB (Eq. 4)": (eq_4, {"alpha": ridges(eq_4, wide), "n_components": [4, 64]}),
        "implicit ALS": (ImplicitALS(shape), list(ImplicitALS.GRID)),
        "LightFM WARP": (LightFMWARP(shape), list(LightFMWARP.GRID)),
        "GradedIPSMF, untuned": (ours, {}),
    }


def paper():
    """Table 1, on a licensed Yahoo! R3 if there is one in ``yahoo/``, and else on Coat."""
    yahoo, rows = logs.data_folder("yahoo"), []
    data = load_yahoo_r3(yahoo) if yahoo.exists() else load_coat(logs.data_folder("coat"))
    # The published binary recipe: four stars or more are a click, and the test gain.
    liked, gains = data.X[data.y >= 4], (data.y_test >= 4).astype(float)
    binary = liked, np.ones(len(liked))
    for seed in SEEDS:
        X, y, truth, shape = logs.graded_ratings(data, seed)
        table = {
            name: tuned(*method, X, y, data.X_test, truth, seed, METRICS)
            for name, method in methods(shape, X, y).items()
        }
        fifth = one_user_in(5, data.X_test, seed)
        for name, method in methods(shape, *binary).items():
            a, b = search(*method, *binary, data.X_test, gains, fifth, ["NDCG@5"])
            table[name]["binary"] = b["NDCG@5"][a["NDCG@5"].idxmax()]
        rows.append(pd.DataFrame(table).T)
    by_method = pd.concat(rows).groupby(level=0, sort=False)
    show("The paper's table", by_method.mean().assign(error=by_method.sem().max(axis=1)))


if __name__ == "__main__":
    run_sections(clicks, liking, features, paper)
