"""`ClickModel` beside textbook EM, the coverage of its intervals, and its speed."""

import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from protocols import show
from workload import timed

from skdebias import ClickModel, CoClickEmbedding, PositionBiasEstimator
from skdebias.datasets import make_impression_log
from skdebias.preprocessing import coclick_pairs

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
from textbook import ndcg_at_5, ranked_pages, textbook_log_loss

warnings.filterwarnings("ignore", "The log cannot identify")
LOGS = {
    "dense": {"n_pages": 15_000},
    "sparse": {"n_pages": 6000, "n_queries": 3000, "n_items": 4000},
    "near-fixed": {"n_pages": 8000, "n_queries": 500, "ranking_noise": 0.05},
}


def quality():
    rows = {}
    for behavior, name in product(["position", "browsing", "cascade"], LOGS):
        log = make_impression_log(behavior=behavior, random_state=0, **LOGS[name]).log
        train, test = log[log["session"] % 4 > 0], log[log["session"] % 4 == 0]
        rates = test["position"].map(train.groupby("position")["click"].mean())
        plain = -np.log(np.where(test["click"], rates, 1 - rates)).mean()
        row = rows[f"{behavior}, {name}"] = {}
        for model in "position", "browsing":
            losses = (
                textbook_log_loss(train, test, model == "browsing", p) for p in (2, 5, 12, 30)
            )
            row[f"{model}, EM"] = 100 * (1 - min(losses) / plain)
            fitted = ClickModel(model, context_col="query").fit(train, train["click"])
            row[model] = 100 * (1 + fitted.score(test, test["click"]) / plain)
    show("Held-out log loss: gain over click rate by position, in percent", pd.DataFrame(rows).T, 2)


def coverage():
    rows = {}
    for name, behavior in product(["dense", "sparse"], ["position", "browsing"]):
        covered = []
        for seed in range(60):
            data = make_impression_log(
                behavior=behavior, random_state=seed, **LOGS[name] | {"n_pages": 5000}
            )
            model = PositionBiasEstimator(anchor_col=None, context_col="query")
            if behavior == "browsing":
                model = ClickModel("browsing", context_col="query")
            intervals = model.fit(data.log, data.log["click"]).examination_interval_
            covered += [
                low <= data.examination[p] <= high for p, (low, high) in intervals.items() if p > 1
            ]
        rows[f"{behavior}, {name}"] = {"coverage": np.mean(covered)}
    show("95% intervals", pd.DataFrame(rows).T)


def reranking():
    rankers = {"poor": (2, 0), "fair": (0.8, 0), "good": (0.2, 0), "right, loose clicks": (0, 1)}
    rows = []
    for (name, (sigma, looseness)), n_pages, seed in product(
        rankers.items(), (3, 30, 200), range(3)
    ):
        log = ranked_pages(sigma, n_pages, looseness, seed)
        model, last = ClickModel(context_col="query").fit(log, log["click"]), log[-3000:]
        row = {"ranker": name, "pages": n_pages, "as shown": ndcg_at_5(last)}
        row["appeal alone"] = ndcg_at_5(model.rerank(last))
        row["current"] = ndcg_at_5(model.rerank(last, current="position"))
        cells = model.judgments().merge(last[["item", "truth"]])
        row["covered"] = (
            np.nan if looseness else cells["truth"].between(cells["low"], cells["high"]).mean()
        )
        rows.append(row)
    show("NDCG@5, by pages per query", pd.DataFrame(rows).groupby(["ranker", "pages"]).mean(), 4)


def speed():
    rows = {}
    for n_slots in 10, 100, 1000:
        log = make_impression_log(
            10_000_000 // n_slots,
            n_items=20_000,
            n_queries=200_000 // n_slots,
            n_slots=n_slots,
            random_state=0,
        ).log
        row = rows[n_slots] = {}
        for model in "position", "browsing":
            row[model] = timed(
                ClickModel(model, context_col="query").fit, log, log["click"], repeats=2
            )[0]
        if n_slots == 10:
            model = ClickModel(context_col="query").fit(log, log["click"])
            row["rerank a million"] = timed(
                model.rerank, log[:1_000_000], current="position", repeats=2
            )[0]
            row["pairs and embedding"] = timed(
                lambda log=log: CoClickEmbedding().fit(*coclick_pairs(log)[:2]), repeats=2
            )[0]
    show("Seconds for ten million impressions, by page depth", pd.DataFrame(rows).T, 1)


if __name__ == "__main__":
    for section in sys.argv[1:] or ["quality", "coverage", "reranking", "speed"]:
        {f.__name__: f for f in (quality, coverage, reranking, speed)}[section]()
