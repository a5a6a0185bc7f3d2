"""Describe how lists spread over the catalogue."""

import numpy as np
from scipy.stats import rankdata


def describe_exposure(listed: np.ndarray, popularity: np.ndarray) -> dict[str, float]:
    """Return ``coverage``, ``popularity`` and ``gini`` for catalogue rows, where -1 is none."""
    n_items = len(popularity)
    places = np.bincount(listed[listed >= 0], minlength=n_items)
    if not places.any():
        return {"coverage": 0.0, "popularity": np.nan, "gini": np.nan}
    percentiles = (rankdata(popularity) - 0.5) / n_items
    spread = (2 * np.arange(n_items) + 1 - n_items) @ np.sort(places)
    return {
        "coverage": np.count_nonzero(places) / n_items,
        "popularity": float(np.average(percentiles, weights=places))
        if popularity.any()
        else np.nan,
        "gini": float(spread / n_items / places.sum()),
    }
