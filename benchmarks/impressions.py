"""The click model and the co-click embedding, on simulated impression logs.

python benchmarks/impressions.py [clicks intervals reranking ablation neighbors off_model speed]
"""

import sys
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from protocols import SEEDS, run_sections, show
from scipy.spatial.distance import pdist
from scipy.special import rel_entr
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestNeighbors
from workload import timed

from skdebias import ClickModel, CoClickEmbedding
from skdebias.datasets import make_coclick_log, make_impression_log
from skdebias.preprocessing import coclick_pairs

sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
from textbook import ndcg_at_5, ranked_pages, textbook_log_loss

warnings.filterwarnings("ignore", "The log cannot identify|The vectors have collapsed")
LOGS = {
    "dense": {"n_pages": 15_000},
    "sparse": {"n_pages": 6000, "n_queries": 3000, "n_items": 4000},
}
MODELS = "position", "browsing"


def clicks():
    rows = {}
    for behavior, name in product(MODELS, LOGS):
        log = make_impression_log(behavior=behavior, random_state=0, **LOGS[name]).log
        train, test = log[log["session"] % 4 > 0], log[log["session"] % 4 == 0]
        rates = test["position"].map(train.groupby("position")["click"].mean())
        plain, row = log_loss(test["click"], rates), rows.setdefault((behavior, name), {})
        for model in MODELS:
            em = min(textbook_log_loss(train, test, model == "browsing", p) for p in (2, 5, 12, 30))
            ours = ClickModel(model, context_col="query").fit(train, train["click"])
            row[f"{model}, EM"] = 100 * (1 - em / plain)
            row[model] = 100 * (1 + ours.score(test, test["click"]) / plain)
    show("Held-out log loss: gain over click rate by position, in percent", pd.DataFrame(rows).T, 2)


def intervals():
    rows = []
    for name, behavior, seed in product(LOGS, MODELS, range(60)):
        options = LOGS[name] | {"n_pages": 5000}
        data = make_impression_log(behavior=behavior, random_state=seed, **options)
        model = ClickModel(behavior, context_col="query").fit(data.log, data.log["click"])
        rows += [
            {"log": f"{behavior}, {name}", "covered": low <= data.examination[position] <= high}
            for position, (low, high) in model.examination_interval_.items()
            if position > 1
        ]
    show("95% intervals of examination", pd.DataFrame(rows).groupby("log").mean())


def reranking():
    rankers, rows = {"poor": (2, 0), "good": (0.2, 0), "right, loose clicks": (0, 1)}, []
    for name, n_pages, seed in product(rankers, (3, 30, 200), range(3)):
        sigma, looseness = rankers[name]
        log = ranked_pages(sigma, n_pages, looseness, seed)
        model, last = ClickModel(context_col="query").fit(log, log["click"]), log[-3000:]
        orders = {"as shown": last, "default": model.rerank(last)}
        orders["appeal alone"] = model.rerank(last, current=None)
        rows.append(
            {"ranker": name, "pages": n_pages} | {n: ndcg_at_5(o) for n, o in orders.items()}
        )
    show("NDCG@5, by pages per query", pd.DataFrame(rows).groupby(["ranker", "pages"]).mean())


def excess(model, data):
    """Return the negative log-likelihood over all pairs, less the true embedding's."""
    p, q = (1 / (1 + pdist(v, "sqeuclidean")) for v in (data.embedding, model.embedding_))
    q = q.clip(1e-9, 1 - 1e-9)
    return np.mean(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


def ablation():
    """The co-click paper's second experiment, whose truth has three dimensions."""
    rows = []
    for (n_pages, n_components), seed in product([(10_000, 2), (100_000, 3)], SEEDS):
        data = make_coclick_log("experiment2", n_pages=n_pages, random_state=seed)
        X, y, _ = coclick_pairs(data.log, "first", keep=["presentation"])
        position, system = {"examination": data.examination}, {"presentation_col": "presentation"}
        variants = {
            "no correction": {"examination": None},
            "IPS, system only": {"examination": None, "loss": "ips", **system},
            "IPS, position only": {"loss": "ips", **position},
            "IPS, both": {"loss": "ips", **position, **system},
            "likelihood, position only": position,
            "likelihood, position estimated": {},
        }
        row = {"log": f"{n_pages:,} pages, {n_components}-d"}
        for name, options in variants.items():
            model = CoClickEmbedding(n_components, random_state=0, **options)
            row[name] = excess(model.fit(X, y), data)
        rows.append(row)
    show("Excess log loss", pd.DataFrame(rows).groupby("log").mean().T, 4)


def nearest(vectors, metric="euclidean"):
    search = NearestNeighbors(n_neighbors=10, metric=metric, algorithm="brute")
    return search.fit(vectors).kneighbors(return_distance=False)


def item2vec(log, epochs, alpha):
    """Return the ids and neighbours under gensim's skip-gram of each page's clicked items."""
    from gensim.models import Word2Vec

    clicked = log[log["click"] > 0].astype({"item": str})  # gensim learns worse from integers
    lists = [items for items in clicked.groupby("session")["item"].agg(list) if len(items) > 1]
    options = {"vector_size": 32, "window": 11, "sg": 1, "min_count": 1, "seed": 0, "workers": 1}
    words = Word2Vec(lists, epochs=epochs, alpha=alpha, **options).wv
    ids = np.array(words.index_to_key, dtype=int)
    return ids, ids[nearest(words.vectors, "cosine")]


def neighbors():
    """5,000 long-tailed items and 200,000 pages, whose clicks follow the model's own law."""
    rows = []
    for seed in range(3):
        data = make_coclick_log("catalog", n_pages=200_000, random_state=seed)
        (X, y, _), truth = coclick_pairs(data.log, "first"), nearest(data.embedding)

        def recall(ids, found, truth=truth):
            return (found[:, :, None] == truth[ids][:, None]).sum() / truth.size

        settings = [(10, 0.025), (20, 0.025), (5, 0.075), (10, 0.075)]
        row = {"item2vec, tuned": max(recall(*item2vec(data.log, *own)) for own in settings)}
        for name, options in {"IPS": {"loss": "ips"}, "by distance": {}}.items():
            model = CoClickEmbedding(random_state=0, **options).fit(X, y)
            row[name] = recall(ids := model.item_ids_, ids[nearest(model.embedding_)])
        listed = model.similar_items(ids)["neighbor"].to_numpy().reshape(-1, 10)
        rows.append(row | {"similar_items": recall(ids, listed)})
    show("Share of the ten true neighbours", {"recall": pd.DataFrame(rows).mean()})


def off_model():
    """Clicks that depend on position and on appeal, and owe nothing to any embedding."""
    rows = []
    for name, seed in product(LOGS, SEEDS):
        X, y, groups = coclick_pairs(make_impression_log(random_state=seed, **LOGS[name]).log)
        test = groups % 5 == 0
        expected = X["position"].map(pd.Series(y)[~test].groupby(X["position"]).mean())
        sums = pd.DataFrame({"y": y, "expected": expected})[~test].groupby(X["item"]).sum()
        factors = ((sums["y"] + p) / (sums["expected"] + p) for p in (1, 2, 5, 10, 20, 50))
        rates = ((expected * X["item"].map(own).fillna(1)).clip(upper=0.999) for own in factors)
        losses = {"click rate per item, tuned": min(log_loss(y[test], own[test]) for own in rates)}
        for item_bias in False, True:
            model = CoClickEmbedding(item_bias=item_bias, random_state=0).fit(X[~test], y[~test])
            losses[f"item_bias={item_bias}"] = -model.score(X[test], y[test])
        plain = log_loss(y[test], expected[test])
        rows.append({"log": name} | {n: 100 * (1 - loss / plain) for n, loss in losses.items()})
    show(
        "Gain over click rate by position, in percent", pd.DataFrame(rows).groupby("log").mean(), 2
    )


def speed():
    log = make_impression_log(1_000_000, n_items=20_000, n_queries=20_000, random_state=0).log
    fits = {model: ClickModel(model, context_col="query").fit for model in MODELS}
    fits["pairs and embedding"] = lambda X, y: CoClickEmbedding().fit(*coclick_pairs(X)[:2])
    times = {name: timed(fit, log, log["click"], repeats=2)[0] for name, fit in fits.items()}
    show("Ten million impressions", {"seconds": times}, 1)


if __name__ == "__main__":
    run_sections(clicks, intervals, reranking, ablation, neighbors, off_model, speed)
