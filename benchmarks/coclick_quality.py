"""Measure the co-click estimators on simulated logs, and print the tables of docs/coclick.md.

Usage: python benchmarks/coclick_quality.py [section ...]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.special import expit, rel_entr
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestNeighbors

from skdebias import CoClickEmbedding, PositionBiasEstimator
from skdebias.datasets import make_coclick_log
from skdebias.preprocessing import coclick_pairs

SEEDS = range(5)


def simulate(scenario, seed, **options):
    data = make_coclick_log(scenario, random_state=seed, **options)
    keep = [name for name in ("presentation", "intended_position") if name in data.log]
    return data, *coclick_pairs(data.log, "first", keep=keep)[:2]


def fit(X, y, n_components=32, **options):
    return CoClickEmbedding(n_components, random_state=0, **options).fit(X, y)


def excess(model, data):
    """Return the negative log-likelihood over all pairs, less the true embedding's."""
    p, q = (1 / (1 + pdist(v, "sqeuclidean")) for v in (data.embedding, model.embedding_))
    q = q.clip(1e-9, 1 - 1e-9)
    return np.mean(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


def show(title, records, digits=4):
    """Print each row's mean over the seeds, with the range in brackets."""
    frame = pd.DataFrame(records, columns=["row", "column", "value"])
    cells = frame.groupby(["row", "column"], sort=False)["value"].agg(
        lambda v: f"{v.mean():.{digits}f} ({v.min():.{digits}f} to {v.max():.{digits}f})"
    )
    columns = frame["column"].unique()
    print(f"\n{title}\n\n| | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for row in frame["row"].unique():
        print(f"| {row} | " + " | ".join(cells.get((row, c), "") for c in columns) + " |")
    sys.stdout.flush()


def toy():
    records = []
    for seed in SEEDS:
        data, X, y = simulate("toy", seed)
        pairs = pd.DataFrame({"anchor": 2, "item": [1, 0]})
        for name, examination in [("uncorrected", None), ("corrected", data.examination)]:
            near, far = fit(X, y, 2, examination=examination).predict(pairs)
            records += [(name, "item 1 (true 0.5)", near), (name, "item 0 (true 0.2)", far)]
    show("Toy: predicted relevance to item 2", records, 3)


def experiment1():
    records = []
    for beta in (0, 0.5, 1, 2):
        for seed in SEEDS:
            data, X, y = simulate("experiment1", seed, n_pages=3334, beta=beta)
            for name, options in {
                "uncorrected": {"examination": None},
                "IPS": {"examination": data.examination, "loss": "ips"},
                "likelihood": {"examination": data.examination},
            }.items():
                records.append((f"β = {beta}", name, excess(fit(X, y, 2, **options), data)))
    show("Experiment 1, 10,000 rows: excess", records)


def experiment2():
    records = []
    for n_pages, n_components in [(10_000, 2), (100_000, 2), (100_000, 3)]:
        for seed in SEEDS:
            data, X, y = simulate("experiment2", seed, n_pages=n_pages)
            position = {"examination": data.examination}
            system = {"presentation_col": "presentation"}
            for name, options in {
                "no correction": {"examination": None},
                "IPS, system only": {"examination": None, "loss": "ips", **system},
                "IPS, position only": {"loss": "ips", **position},
                "IPS, both": {"loss": "ips", **position, **system},
                "likelihood, position only": position,
                "likelihood, both": position | system,
            }.items():
                column = f"{n_pages:,} pages, {n_components}-d"
                records.append((name, column, excess(fit(X, y, n_components, **options), data)))
    show("Experiment 2: excess", records)


def level():
    records = []
    for true_level in (1, 0.7, 0.5, 0.35, 0.25):
        for seed in SEEDS:
            data, X, y = simulate("experiment2", seed, n_pages=100_000, level=true_level)
            known, low, high = fit(X, y, 3, examination=data.examination), fit(X, y, 3), fit(X, y)
            figures = {
                "excess, bias given, 3-d": excess(known, data),
                "excess, auto, 3-d": excess(low, data),
                "level found / true, 3-d": low.examination_[2] / data.examination[2],
                "level found / true, 32-d": high.examination_[2] / data.examination[2],
            }
            records += [(f"level {true_level}", *figure) for figure in figures.items()]
    show("Experiment 2 at 100,000 pages with the bias estimated", records, 3)


def position():
    records = []
    for n_pages in (10_000, 100_000):
        for seed in SEEDS:
            data, X, y = simulate("experiment2", seed, n_pages=n_pages, ranking_noise=0.5)
            curves = {
                "click rate": pd.Series(y).groupby(X["position"]).mean(),
                "pairs": PositionBiasEstimator().fit(X, y).examination_,
            }
            options = {"n_pages": n_pages, "ranking_noise": 0.5, "swap_share": 0.1}
            swaps = PositionBiasEstimator(swap_col="intended_position")
            swaps.fit(*simulate("experiment2", seed, **options)[1:])
            curves["swaps on a tenth of pages"] = swaps.examination_
            for name, curve in curves.items():
                ratios = pd.Series(curve) / pd.Series(data.examination).drop(1)
                errors = 100 * (ratios / ratios[2] - 1).drop(2).abs()
                records.append((name, f"{n_pages:,} pages, mean", errors.mean()))
                records.append((name, f"{n_pages:,} pages, worst position", errors.max()))
    show("Relevance-sorted pages: error of the ratios to the top slot, in percent", records, 1)


def neighbors(vectors, metric="euclidean"):
    search = NearestNeighbors(n_neighbors=10, metric=metric, algorithm="brute")
    return search.fit(vectors).kneighbors(return_distance=False)


def recall(vectors, ids, truth, metric="euclidean"):
    """Return the share of all items' ten true neighbours that these vectors find."""
    return (ids[neighbors(vectors, metric)][:, :, None] == truth[ids][:, None]).sum() / truth.size


def click_lists(log):
    clicked = log[log["click"] > 0]
    words = clicked["item"].astype(str).to_numpy()  # gensim learns worse from integer tokens
    lists = np.split(words, np.flatnonzero(np.diff(clicked["session"])) + 1)
    return [items.tolist() for items in lists if len(items) > 1]


def item2vec(lists, epochs, alpha, workers=1):
    """Return gensim's skip-gram vectors of the lists of clicked items, and their ids."""
    from gensim.models import Word2Vec

    options = {"vector_size": 32, "window": 11, "sg": 1, "min_count": 1, "seed": 0}
    words = Word2Vec(lists, epochs=epochs, alpha=alpha, workers=workers, **options).wv
    return words.vectors, np.array(words.index_to_key, dtype=int)


def catalog():
    records = []
    for seed in SEEDS[:3]:
        data, X, y = simulate("catalog", seed, n_pages=200_000)
        truth, lists = neighbors(data.embedding), click_lists(data.log)
        settings = [(10, 0.025), (20, 0.025), (5, 0.075), (10, 0.075)]
        peer = max(recall(*item2vec(lists, *setting), truth, "cosine") for setting in settings)
        figures = {"item2vec, best of four settings": peer}
        variants = {"defaults": {}, "uncorrected": {"examination": None}, "IPS": {"loss": "ips"}}
        variants["item_bias=True"] = {"item_bias": True}
        for name, options in variants.items():
            model = fit(X, y, **options)
            figures[name] = recall(model.embedding_, model.item_ids_, truth)
        for name, value in figures.items():
            records += [(name, "recall@10", value), (name, "ratio to item2vec", value / peer)]
    show("5,000 long-tailed items, 200,000 pages", records, 3)


def thin():
    sys.path.append(str(Path(__file__).parent.parent / "tests" / "support"))
    from textbook import listings

    records = []
    for seed in SEEDS[:3]:
        logs = {
            "980 hotels, 12,000 pages": (listings(12_000, 0.5, seed), "all"),
            "the same, with no tastes": (listings(12_000, 0, seed), "all"),
            "the catalogue": (
                make_coclick_log("catalog", n_pages=200_000, random_state=seed).log,
                "first",
            ),
        }
        for name, (log, pairing) in logs.items():
            X, y, groups = coclick_pairs(log, pairing=pairing)
            held, pairs = groups % 5 == 0, X[["anchor", "item"]]
            model = CoClickEmbedding(random_state=seed).fit(X[~held], y[~held])
            ids, clicked = model.item_ids_, pairs[~held & (y > 0)]
            swapped = clicked.set_axis(["item", "anchor"], axis=1)
            found = {
                "counting": pd.concat([clicked, swapped])
                .value_counts()
                .groupby("anchor")
                .head(10)
                .index,
                "distance": zip(
                    ids.repeat(10), ids[neighbors(model.embedding_)].ravel(), strict=True
                ),
                "similar_items": model.similar_items(ids).set_index(["item", "neighbor"]).index,
            }
            wanted = pd.MultiIndex.from_frame(pairs[held & (y > 0)])
            records += [(name, way, wanted.isin(list(own)).mean()) for way, own in found.items()]
    show("Share of held-out co-clicks among ten neighbours", records, 3)


def search_log(seed, n_pages, n_items, n_slots, n_queries, *, appeal, mood, noise, sparse=False):
    """Simulate result pages whose clicks owe nothing to a Student-t embedding.

    Queries have their own candidates. Items and queries differ in `appeal`, and pages in `mood`.
    The ranker knows the appeal roughly and varies by `noise`. A `sparse` page has 1 or 2 clicks.
    """
    rng = np.random.default_rng(seed)
    n_candidates = n_slots * 13 // 10
    candidates = rng.random((n_queries, n_items)).argsort(axis=1)[:, :n_candidates]
    merit = appeal * (rng.normal(size=n_items)[candidates] + rng.normal(size=(n_queries, 1)))
    belief = merit + rng.normal(size=merit.shape)
    traffic = 1 / (5 + np.arange(n_queries))
    query = rng.choice(n_queries, size=n_pages, p=traffic / traffic.sum())
    ranking = np.argsort(-belief[query] + noise * rng.normal(size=(n_pages, n_candidates)), axis=1)
    shown, slots = (query[:, None], ranking[:, :n_slots]), np.arange(1, n_slots + 1)
    chance = expit(merit[shown] - 1.5 + mood * rng.normal(size=(n_pages, 1))) / np.sqrt(slots)
    click = rng.random(chance.shape) < chance
    if sparse:
        finish = (rng.exponential(size=chance.shape) / chance).argsort(axis=1).argsort(axis=1)
        click = finish < 1 + (rng.random((n_pages, 1)) < 0.4)
    return pd.DataFrame(
        {
            "session": np.arange(n_pages).repeat(n_slots),
            "item": candidates[shown].ravel(),
            "position": np.tile(slots, n_pages),
            "click": click.ravel(),
        }
    )


def off_model():
    sparse = {"n_pages": 6_000, "n_items": 2_000, "n_slots": 25, "mood": 0, "sparse": True}
    dense = {"n_pages": 35_000, "n_items": 1_000, "n_slots": 10, "n_queries": 100, "mood": 1}
    logs = {
        "sparse, clicks by position alone": dict(sparse, n_queries=2_000, appeal=0, noise=1),
        "sparse, items differ in appeal": dict(sparse, n_queries=2_000, appeal=0.7, noise=1),
        "sparse, near-fixed rankings": dict(sparse, n_queries=200, appeal=0.7, noise=0.05),
        "dense, weak appeal": dict(dense, appeal=0.5, noise=0.5),
        "dense, strong appeal": dict(dense, appeal=1.5, noise=0.5),
        "dense, strong appeal, near-fixed rankings": dict(dense, appeal=1.5, noise=0.05),
    }
    records = []
    for name, options in logs.items():
        for seed in SEEDS:
            X, y, groups = coclick_pairs(search_log(seed, **options))
            test = groups % 5 == 0
            rates = pd.Series(y[~test]).groupby(X["position"].to_numpy()[~test]).mean()
            baseline = log_loss(y[test], X["position"][test].map(rates))
            expected = X["position"].map(rates)
            sums = pd.DataFrame({"y": y, "expected": expected})[~test].groupby(X["item"]).sum()
            losses = []
            for prior in 1, 2, 5, 10, 20, 50:
                factors = X["item"].map((sums["y"] + prior) / (sums["expected"] + prior)).fillna(1)
                losses.append(log_loss(y[test], (expected * factors).clip(upper=0.999)[test]))
            records.append((name, "click rate per item, tuned", 100 * (1 - min(losses) / baseline)))
            for column, item_bias in [("defaults", False), ("item_bias=True", True)]:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "The log cannot identify")
                    model = fit(X[~test], y[~test], item_bias=item_bias)
                records.append((name, column, 100 * (1 + model.score(X[test], y[test]) / baseline)))
    show("Held-out log loss: gain over click rate by position, in percent", records, 2)


if __name__ == "__main__":
    sections = [toy, experiment1, experiment2, level, position, catalog, thin, off_model]
    by_name = {section.__name__: section for section in sections}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"Unknown sections {sorted(unknown)}; choose from {list(by_name)}.")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
