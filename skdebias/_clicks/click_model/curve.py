"""A click model's examination by position, on a page with no click above."""

from typing import Any

import numpy as np

from ..._data.pairs import look_up, sums_by
from ..._threads import Workers
from ..position.curve import click_rate_curve
from ..position.estimate import Curves, Impressions, bands, estimate_curves
from ..position.lookup import examination_by_rank, is_given_curve, read_examination
from ..position.swaps import comparable_by_swaps
from .pages import LoggedPages

_MOST_COMPARED = 1_000_000


def examination_curves(log: LoggedPages, cell: np.ndarray, given: Any, workers: Workers) -> Curves:
    """Take a `given` curve, or compare positions: by any swaps, or else within each `cell`."""
    (session, position), weights = log.pages, log.weights
    usable = np.ones(len(cell), dtype=bool) if log.above is None else log.above < 0
    clicks, own = log.clicked if weights is None else log.clicked * weights, _rows(usable)
    totals = position.take(own), None if weights is None else weights[own], clicks[own]
    if given is not None:
        if is_given_curve(given):
            curve = read_examination(given, position.ids)
        else:
            curve = examination_by_rank(given, len(position.ids))
        band = bands(len(position.ids))
        by_band = (sums_by(band[totals[0].codes], values, band[-1] + 1) for values in totals[1:])
        return Curves(curve, np.exp(click_rate_curve(*by_band))[band], np.c_[curve, curve])

    rows = np.flatnonzero(usable if log.intended else _of_some_cells(usable, cell, workers))
    keys = cell[rows], np.zeros(len(rows), dtype=np.int32)
    shown = np.ones(len(rows)) if weights is None else weights[rows]
    compared = Impressions(keys, position.codes[rows], shown, clicks[rows], session.codes[rows])
    if log.intended:
        compared = comparable_by_swaps(compared, position, log.intended.take(rows), "swap_col")
    return estimate_curves(*totals, compared, workers)


def _rows(marks: np.ndarray) -> np.ndarray | slice:
    return slice(None) if marks.all() else marks


def _of_some_cells(usable: np.ndarray, cell: np.ndarray, workers: Workers) -> np.ndarray:
    """Of a large log, mark only some cells' usable rows."""
    if (n_usable := np.count_nonzero(usable)) <= _MOST_COMPARED:
        return usable
    drawn = np.random.default_rng(0).random(int(cell.max()) + 1) < _MOST_COMPARED / n_usable
    sample = usable & look_up(drawn, cell, workers)
    return sample if np.count_nonzero(sample) > _MOST_COMPARED / 2 else usable
