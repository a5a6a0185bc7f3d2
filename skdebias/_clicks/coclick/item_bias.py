"""A factor for each item, and one for each anchor, on the chance of a co-click."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ..._data.ids import Coded
from ..._data.pairs import look_up, sums_by
from ..._threads import Workers
from ..click_model.likelihood import MOST_CHANCE, STRENGTHS, log_likelihood
from .bias import Bias
from .formulas import pair_relevance
from .rows import CoClicks

_N_FOLDS, _MOST_JUDGED, _FEWEST_SESSIONS = 8, 100_000, 16
# A page's only click yields no clicked row, but it does anchor others: that is evidence too.
_ANCHORING_WEIGHTS = 0.0, 0.5, 2.0, 8.0
_ROUNDS = 2
_MOST_RECALIBRATED, _POSITION_STRENGTH = 1_000_000, 200.0


class ItemBiases(NamedTuple):
    """The factors, each row's product of them from the other folds, and the bias to train under."""

    items: np.ndarray
    anchors: np.ndarray
    by_row: np.ndarray
    training: Bias


def fit_item_biases(rows: CoClicks, bias: Bias, session: Coded | None, seed: int) -> ItemBiases:
    """Shrink each factor as far as best predicts the sessions, or rows, that it has not seen."""
    rng = np.random.default_rng(seed)
    if session is None or len(session.ids) < _FEWEST_SESSIONS:
        folds = rng.integers(_N_FOLDS, size=len(rows), dtype=np.int32)
    else:
        folds = rng.integers(_N_FOLDS, size=len(session.ids), dtype=np.int32)[session.codes]
    shown, factors = rows.impressions(), np.ones(len(rows))
    for _ in range(_ROUNDS):
        rates = _rates(rows, bias, shown * factors)
        items, factors = _factors(rows, rows.items, folds, rates, _ANCHORING_WEIGHTS)
    anchors, by_anchor = _factors(
        rows, rows.anchors, folds, _rates(rows, bias, shown * factors) * factors, (0.0,)
    )
    factors *= by_anchor
    training = replace(bias, per_row=bias.per_row * factors)
    if bias.log_rank_effect is not None:  # what is left of it, now that appeal is accounted for
        by_position = _rank_effects(rows, bias, shown * factors)
        training = replace(training, log_rank_effect=np.log(by_position / by_position[0]))
    return ItemBiases(items, anchors, factors, training)


def recalibrated(
    biases: ItemBiases, bias: Bias, rows: CoClicks, vectors: np.ndarray, workers: Workers
) -> tuple[ItemBiases, Bias]:
    """Fit an estimated examination again, now that all else is known, and raise it if it can be.

    The factors fall by as much, so that few chances are cut at 1.
    """
    assert bias.curve is not None and bias.position is not None
    some, size = rows.sample(_MOST_RECALIBRATED, 0, workers), len(bias.curve)
    relevance = pair_relevance(vectors, rows.anchors[some], rows.items[some]) * biases.by_row[some]
    expected = rows.impressions(some) * bias.per_row[some] * relevance
    found, due = (
        sums_by(bias.position.codes[some], v, size) for v in (rows.clicks[some], expected)
    )
    ratios = level = (found.sum() + 1) / (due.sum() + 1)
    if biases.training.log_rank_effect is not None:  # the ratios between positions are free too
        ratios = level * (found + _POSITION_STRENGTH) / (level * due + _POSITION_STRENGTH)
    curve = bias.curve * ratios
    room = min(biases.items.max() * biases.anchors.max(), 1 / curve.max())
    per_row = look_up(room * curve, bias.position.codes, workers)
    return biases._replace(items=biases.items / room), Bias(per_row, bias.position, room * curve)


def _rates(rows: CoClicks, bias: Bias, exposure: np.ndarray) -> np.ndarray:
    """Return each row's click rate, for an average item and anchor."""
    if bias.log_rank_effect is None or bias.position is None:
        return bias.per_row * (rows.clicks.sum() / (exposure @ bias.per_row))
    return bias.per_row * _rank_effects(rows, bias, exposure)[bias.position.codes]


def _rank_effects(rows: CoClicks, bias: Bias, exposure: np.ndarray) -> np.ndarray:
    """Return clicks over examinations by position, as the best power of the smooth rank effect."""
    assert bias.position is not None and bias.log_rank_effect is not None
    size, codes = len(bias.position.ids), bias.position.codes
    clicks, examined = (sums_by(codes, v, size) for v in (rows.clicks, exposure * bias.per_row))
    curves = np.exp(np.outer(np.linspace(0, 1.2, 13), bias.log_rank_effect))
    curves *= clicks.sum() / (curves @ examined)[:, None]
    return curves[np.argmax(np.log(curves) @ clicks)]


def _factors(
    rows: CoClicks, codes: np.ndarray, folds: np.ndarray, rates: np.ndarray, weights: tuple
) -> tuple[np.ndarray, np.ndarray]:
    """Return a factor for each id in `codes`, and for each row that id's from the other folds."""
    n_items, shown = len(rows.item_map), rows.impressions()

    def by_fold(ids: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Sum by id over all folds but one, for each fold, and last over all."""
        sums = sums_by(folds * n_items + ids, values, _N_FOLDS * n_items).reshape(_N_FOLDS, -1)
        return np.vstack([sums.sum(axis=0) - sums, sums.sum(axis=0)]).clip(0)

    found, due = by_fold(codes, rows.clicks), by_fold(codes, shown * rates)
    anchoring = by_fold(rows.anchors, shown) * (rows.clicks.sum() / shown.sum())
    some = slice(None, None, len(rows) // _MOST_JUDGED + 1)
    judged = [sums[folds[some], codes[some]] for sums in (found, anchoring, due)]

    def shrunk(sums: list[np.ndarray], weight: float, strength: float) -> np.ndarray:
        return (sums[0] + weight * sums[1] + strength) / ((1 + weight) * sums[2] + strength)

    def fit(choice: tuple[float, float]) -> float:
        chances = np.minimum(rates[some] * shrunk(judged, *choice), MOST_CHANCE)
        return float(log_likelihood(chances, rows.clicks[some], shown[some]).sum())

    factors = shrunk([found, anchoring, due], *max(product(weights, STRENGTHS[::-2]), key=fit))
    return factors[-1], factors[folds, codes]
