"""How close the debiased scores and `estimate_clicks` come to the truth.

python benchmarks/estimates.py [scorers clicks]
"""

from itertools import combinations

import numpy as np
import pandas as pd
from protocols import SEEDS, WORLDS, jester, run_sections, show

from skdebias import GradedIPSMF
from skdebias.baselines import ItemPop
from skdebias.datasets import make_graded_log
from skdebias.metrics import estimate_clicks, evaluate
from skdebias.model_selection import pair_train_test_split

DISCOUNTS = 1 / np.log2(np.arange(10) + 2)
METRICS = ["precision", "ndcg"]


def judge(X, y, relevance, seed, **options):
    train, test, y_train, y_test = pair_train_test_split(X, y, random_state=seed)
    models = [ItemPop(), *(GradedIPSMF(aim=aim, random_state=0) for aim in (0, "auto", 1))]
    relevance, truth = relevance.copy(), []
    relevance[train["user"], train["item"]] = 0
    for model in models:
        lists = model.fit(train, y_train).recommend(model.user_ids_)
        gains = relevance[lists["user"], lists["item"]].reshape(-1, 10)
        ideal = -np.sort(-relevance[model.user_ids_])[:, :10] @ DISCOUNTS
        truth.append([gains.mean(), np.mean(gains @ DISCOUNTS / ideal)])
    truth, row = np.array(truth), {}
    for debias in "ips", "snips", "dr":
        given = {"debias": debias, "interactions": (X, y), "n_resamples": 1} | options
        scores = evaluate(models, test, y_test, metrics=METRICS, **given)["score"].to_numpy()
        scores = scores.reshape(truth.shape)
        row |= {
            (debias, m): error
            for m, error in zip(METRICS, abs(scores - truth).mean(0), strict=True)
        }
        agree = [
            (scores[a, 1] > scores[b, 1]) == (truth[a, 1] > truth[b, 1])
            for a, b in combinations(range(4), 2)
        ]
        row[debias, "pairs in order"] = np.mean(agree)
    return row


def simulated(seed):
    data = make_graded_log(3000, 300, exposure=0.2, exposure_spread=1, random_state=seed)
    return judge(data.X, data.y, data.relevance, seed, propensity_col="propensity")


def real_tastes(world, seed):
    task = jester(world, seed)
    return judge(task.X, task.y, task.gains.toarray(), seed)


def scorers():
    """Also count how often NDCG puts two models in their true order."""
    runs = {f"Jester, {world}": [real_tastes(world, seed) for seed in SEEDS] for world in WORLDS}
    runs["Simulation, known propensities"] = [simulated(seed) for seed in SEEDS]
    show("Mean absolute error", {name: pd.DataFrame(rows).mean() for name, rows in runs.items()})


def clicks(k=5, n_logs=100):
    """On Jester's tastes, today's lists aim at clicks, and the new ones at relevance."""
    task, rng, table = jester("random", 0), np.random.default_rng(0), {}
    tastes, curve = task.gains.toarray(), 1 / np.sqrt(np.arange(1, k + 1))
    users, jokes = (np.arange(size) for size in task.shape)

    def chances(lists):
        return 0.6 * tastes[lists["user"], lists["item"]] * curve[lists["rank"] - 1]

    model = GradedIPSMF(random_state=0).fit(task.X, task.y)
    lists = {
        aim: model.recommend(users, k, items=jokes, aim=aim) for aim in ("clicks", "relevance")
    }
    today, new = (chances(own).sum() / len(users) for own in lists.values())
    options = {"aim": "clicks", "explore": 0.2, "examination": curve, "random_state": rng}
    for pages_per_user in 1, 10, 100:
        rows = []
        for _ in range(n_logs):
            shown = model.recommend(users.repeat(pages_per_user), k, items=jokes, **options)
            y = rng.random(len(shown)) < chances(shown)
            rows.append(estimate_clicks(lists, shown, y, examination=curve, baseline="clicks")[1:])
        found = pd.concat(rows)
        table[pages_per_user * len(users)] = {
            "true gain": new / today - 1,
            "mean signed error": found["clicks"].mean() / new - 1,
            "mean absolute error": (found["clicks"] / new - 1).abs().mean(),
            "interval covers": (found["low"].le(new) & found["high"].ge(new)).mean(),
            "gain is found": (found["difference_low"] > 0).mean(),
        }
    show("estimate_clicks, by pages", table)


if __name__ == "__main__":
    run_sections(scorers, clicks)
