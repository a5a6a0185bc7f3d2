"""How close debiased scores come to the truth, and whether they order models as it does."""

from itertools import combinations

import numpy as np
import pandas as pd
from protocols import SEEDS, jester, show

from skdebias import GradedIPSMF
from skdebias.baselines import ItemPop
from skdebias.datasets import make_graded_log
from skdebias.metrics import evaluate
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


if __name__ == "__main__":
    runs = {"Known propensities": [simulated(seed) for seed in SEEDS]}
    for world in "random", "following", "loop":
        runs[f"Jester, {world}"] = [real_tastes(world, seed) for seed in SEEDS]
    show("Mean absolute error", {name: pd.DataFrame(rows).mean() for name, rows in runs.items()})
