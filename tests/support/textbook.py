"""Textbook EM for the position-based and the user browsing model, on pages in order."""

import numpy as np
import pandas as pd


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
