"""Yardsticks for impression logs: textbook EM on pages in order, and logs of known truth."""

import numpy as np
import pandas as pd
from scipy.special import expit


def textbook_log_loss(train, test, browsing, prior, context="query", n_iter=40):
    """Appeal by context and item is shrunk to the mean by `prior` pseudo-counts."""
    log = pd.concat([train, test], ignore_index=True)
    clicked_at = (log["position"] * log["click"]).groupby(log["session"]).cummax()
    above = clicked_at.groupby(log["session"]).shift(fill_value=0) * browsing
    states = pd.factorize(log["position"] * 10_000 + above)[0]
    cells = log.groupby([context, "item"] if context else "item").ngroup().to_numpy()
    n, y = len(train), log["click"].to_numpy()
    s, c, clicks = states[:n], cells[:n], y[:n]
    examination, appeal = np.full(states.max() + 1, 0.5), np.full(cells.max() + 1, 0.3)
    for _ in range(n_iter):
        e, a = examination[s], appeal[c]
        liked, seen = (np.where(clicks, 1, p * (1 - q) / (1 - e * a)) for p, q in ((a, e), (e, a)))
        sums = np.bincount(c, liked, len(appeal)) + prior * liked.mean()
        appeal = sums / (np.bincount(c, minlength=len(appeal)) + prior)
        sums = np.bincount(s, seen, len(examination)) + 1
        examination = sums / (np.bincount(s, minlength=len(examination)) + 2)
    chances = examination[states[n:]] * appeal[cells[n:]]
    return -np.mean(np.where(y[n:], np.log(chances), np.log1p(-chances)))


def ranked_pages(sigma, n_pages, looseness, seed, n_queries=300):
    """Queries of ten items, under a ranker whose error has this deviation, and varies by page.

    Clicks follow the true appeal, but for an error of their own: the `looseness`.
    """
    rng, shape = np.random.default_rng(seed), (n_queries, 10)
    merit = rng.normal(size=shape)
    belief, lure = (merit + error * rng.normal(size=shape) for error in (sigma, looseness))
    queries = np.tile(np.arange(n_queries), n_pages)[:, None]
    jitter = 0.3 * belief.std() * rng.normal(size=(len(queries), 10))
    items = np.argsort(jitter - belief[queries[:, 0]], axis=1)
    positions = np.tile(np.arange(1, 11), len(queries))
    chances = expit(lure[queries, items].ravel() / np.hypot(1, looseness) - 1.5) / positions
    return pd.DataFrame(
        {
            "session": np.arange(len(queries)).repeat(10),
            "query": queries.repeat(10),
            "item": (10 * queries + items).ravel(),
            "position": positions,
            "click": rng.random(len(chances)) < chances,
            "truth": expit(merit[queries, items].ravel() - 1.5),
        }
    )


def ndcg_at_5(pages):
    """Judge pages of ten rows, in their order, by the true appeal."""
    gains, discounts = pages["truth"].to_numpy().reshape(-1, 10), 1 / np.log2(np.arange(2, 7))
    return np.mean(gains[:, :5] @ discounts / (-np.sort(-gains)[:, :5] @ discounts))


def listings(n_pages, tastes, seed=0):
    """Hotels of 35 towns, each shown mostly beside the same few; `tastes` scales people's own."""
    rng = np.random.default_rng(seed)
    appeal, kinds = 0.6 * rng.normal(size=(35, 28)), rng.normal(size=(35, 28, 4))
    towns = rng.integers(35, size=(n_pages, 1))
    shown = np.argsort(0.7 * rng.normal(size=(n_pages, 28)) - appeal[towns[:, 0]])[:, :20]
    odds = (
        appeal[towns, shown]
        + tastes * (kinds[towns, shown] @ rng.normal(size=(n_pages, 4, 1)))[..., 0]
    )
    positions = np.tile(np.arange(1, 21), n_pages)
    clicks = rng.random(len(positions)) < 1 / (1 + np.exp(3.2 - odds.ravel())) / np.sqrt(positions)
    log = {"session": np.arange(n_pages).repeat(20), "item": (28 * towns + shown).ravel()}
    return pd.DataFrame(log | {"position": positions, "click": clicks})
