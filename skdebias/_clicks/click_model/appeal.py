"""Fit click = examination × appeal, with appeal shrunk from context and item toward the whole log.

A *cell* is an item in a context, and a *state* is a position with what is known of the clicks above
it. Every factor is a gamma–Poisson mean, (clicks + strength) / (expected clicks + strength), whose
strength is the one that best predicts what it has not seen.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._data.pairs import sums_by
from .likelihood import MOST_CHANCE, STRENGTHS

_FIRST_STRENGTH, _COARSE, _ROUNDS = 5.0, 4, 4
_LEAST_VARIANCE = 0.1  # of a click, over that of a Poisson count
_AMPLE_EXAMINATIONS = 20
_MOST_JUDGED = 60_000
_MARGIN_STRENGTH, _STATE_STRENGTH, _RESIDUAL_STRENGTH = 4.0, 60.0, 20.0
_RANK_PRIOR, _RANK_PRECISION = 1.0, 4.0


class Counts(NamedTuple):
    """Impressions and clicks by cell, by state, and by which half of the pages they are from."""

    cells: np.ndarray
    states: np.ndarray
    halves: np.ndarray
    shown: np.ndarray
    clicks: np.ndarray


class Fitted(NamedTuple):
    """The appeal of each cell, and the factors from which that of any other starts.

    Rankers put better items first, so a cell's `ranks`, the mean of `rank_effects` over its
    impressions, tell of its appeal too, by `rank_slope`.
    """

    appeal: np.ndarray
    base: float
    factors: tuple[np.ndarray, ...]
    examination: np.ndarray  # by position and gap to the last click; gap 0 is no click above
    rank_slope: float
    ranks: np.ndarray
    shown: np.ndarray
    strength: float  # of each cell's prior, in clicks


def fit_appeal(
    counts: Counts, groups: list[np.ndarray], examination: np.ndarray, rank_effects: np.ndarray
) -> Fitted:
    """Fit, given each cell's item and context as `groups`, and the examination with no click above.

    `examination` has a column for each gap, all but the first of which are starting values.
    """
    n_cells, n_gaps = int(counts.cells[-1]) + 1, examination.shape[1]
    shown, by_rank = sums_by(counts.cells, counts.shown, n_cells), rank_effects.repeat(n_gaps)
    ranks = sums_by(counts.cells, counts.shown * by_rank.take(counts.states), n_cells) / shown
    appeal, strength, slope = np.ones(n_cells), _FIRST_STRENGTH, _RANK_PRIOR
    factors, from_groups = [np.ones(int(codes.max()) + 1) for codes in groups], np.ones(n_cells)
    places, some = 2 * counts.cells + counts.halves, _sample(len(counts.cells))
    reliable = np.zeros(n_cells)  # an appeal that owes little to any one click

    for turn in range(_ROUNDS):
        if n_gaps > 1:
            examination = _after_clicks(counts, appeal, examination, start=turn == 0)
        # A likely click varies less than a Poisson count does, and so says more.
        own = examination.take(counts.states)
        precision = 1 / np.maximum(1 - own * reliable.take(counts.cells), _LEAST_VARIANCE)
        halves = [
            sums_by(places, precision * values, 2 * n_cells).reshape(-1, 2).T.copy()
            for values in (counts.clicks, counts.shown * own)
        ]
        clicks, examined = (half[0] + half[1] for half in halves)

        # A cell with much data says no more of its item than any other, as it has its own appeal.
        weights = strength / (strength + clicks.sum() / examined.sum() * examined * from_groups)
        base, slope = _rank_line(ranks, weights * clicks, weights * examined * from_groups, slope)
        prior = base * np.exp(slope * ranks)
        without_own = prior.copy()
        for n, codes in enumerate(groups):
            from_groups /= factors[n][codes]
            expected = halves[1] * (weights * prior * from_groups)
            factors[n], of_others = _group_factors(codes, halves[0] * weights, expected)
            from_groups *= factors[n][codes]
            without_own *= of_others

        judged = Counts(*(values[some] for values in counts))
        totals = (values[judged.cells] for values in (without_own, clicks, examined))
        strength = _cell_strength(judged, own[some], precision[some], *totals)
        prior *= from_groups
        appeal = prior * (clicks + strength) / (examined * prior + strength)
        reliable = np.where(examined > _AMPLE_EXAMINATIONS, appeal, without_own)
    return Fitted(appeal, base, tuple(factors), examination, slope, ranks, shown, strength)


def rank_hints(above_usual: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Return the factor on a cell's appeal, for a rank effect that lies this far above its mean."""
    return np.exp(above_usual / (shown + 1))


def state_factors(counts: Counts, fit: Fitted, rank_effects: np.ndarray) -> np.ndarray:
    """Return each state's clicks over the predicted ones, shrunk, and shaped as the examination.

    They take up whatever the smooth curves miss, on pages that are laid out as the logged ones.
    """
    cells, states, shape = counts.cells, counts.states, fit.examination.shape
    above_usual = fit.rank_slope * (rank_effects[states // shape[1]] - fit.ranks[cells])
    appeal = fit.appeal[cells].clip(max=MOST_CHANCE) * rank_hints(above_usual, fit.shown[cells])
    chances = np.minimum(appeal * fit.examination.take(states), MOST_CHANCE)
    found, due = (
        sums_by(states, values, fit.examination.size) + _RESIDUAL_STRENGTH
        for values in (counts.clicks, counts.shown * chances)
    )
    return (found / due).reshape(shape)


def _sample(size: int) -> np.ndarray:
    """Return all numbers below `size`, or a fixed random choice of them."""
    if size <= _MOST_JUDGED:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).integers(size, size=_MOST_JUDGED))


def _rank_line(
    ranks: np.ndarray, clicks: np.ndarray, examined: np.ndarray, slope: float
) -> tuple[float, float]:
    """Take a Newton step in the Poisson regression of clicks on ranks; return rate and slope."""
    shares = examined * np.exp(slope * ranks)
    shares /= shares.sum()
    centred, total = ranks - shares @ ranks, clicks.sum()
    gradient = clicks @ centred - _RANK_PRECISION * (slope - _RANK_PRIOR)
    slope += float(np.clip(gradient / (total * shares @ centred**2 + _RANK_PRECISION), -1, 1))
    return float(total / (examined @ np.exp(slope * ranks))), slope


def _group_factors(
    codes: np.ndarray, clicks: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's factor, and for each cell, that of its group's other cells.

    The sums have a row for each half of the pages. The clicks of one page go together, so the
    strength is judged on how well one half's other cells predict the other half.
    """
    size, some = int(codes.max()) + 1, _sample(len(codes))
    found, due = (np.array([sums_by(codes, h, size) for h in sums]) for sums in (clicks, expected))
    clicks_here, expected_here = clicks[:, some], expected[:, some]
    others = (
        (found[:, codes[some]] - clicks_here).clip(0),
        (due[:, codes[some]] - expected_here).clip(0),
    )

    def loss(strength: float) -> float:
        factors = ((others[0] + strength) / (others[1] + strength))[::-1]
        return float(np.sum(expected_here * factors - clicks_here * np.log(factors)))

    best = _best_strength(loss)
    found, due = found.sum(axis=0) + best, due.sum(axis=0) + best
    return found / due, (found[codes] - clicks[0] - clicks[1]) / (
        due[codes] - expected[0] - expected[1]
    )


def _cell_strength(
    judged: Counts,
    own: np.ndarray,
    precision: np.ndarray,
    prior: np.ndarray,
    clicks: np.ndarray,
    examined: np.ndarray,
) -> float:
    """Return the strength under which a cell's other impressions best predict each judged one."""
    due = np.maximum(examined - precision * own, 0) * prior

    def loss(strength: float) -> float:
        scale = own * prior / (due + strength)
        hit = np.minimum(scale * (np.maximum(clicks - precision, 0) + strength), MOST_CHANCE)
        miss = np.minimum(scale * (clicks + strength), MOST_CHANCE)
        return -float(
            judged.clicks @ np.log(hit) + (judged.shown - judged.clicks) @ np.log1p(-miss)
        )

    return _best_strength(loss)


def _best_strength(loss: Callable[[float], float]) -> float:
    """Search coarsely, from the strongest down, and then around the best."""
    coarse = min(range(len(STRENGTHS) - 1, -1, -_COARSE), key=lambda n: loss(STRENGTHS[n]))
    return float(min(STRENGTHS[max(coarse - 2, 0) : coarse + 3][::-1], key=loss))


def _after_clicks(
    counts: Counts, appeal: np.ndarray, examination: np.ndarray, start: bool
) -> np.ndarray:
    """Refit the examination below a click: factors by gap, position, the click's, and state."""
    found: np.ndarray
    due: np.ndarray
    found, due = (
        sums_by(counts.states, values, examination.size).reshape(examination.shape)
        for values in (counts.clicks, counts.shown * appeal[counts.cells])
    )
    if start:  # the appeal has no level yet
        due *= found[:, 0].sum() / (due[:, 0] @ examination[:, 0])
    found, due = found[:, 1:].ravel(), due[:, 1:].ravel()
    positions, gaps = np.divmod(np.arange(len(found)), examination.shape[1] - 1)
    below = examination[positions, 0] ** 0.5  # a click brings the eye down, so depth matters less
    below *= (found.sum() + 1) / (due @ below + 1)
    margins = [
        (groups, _MARGIN_STRENGTH) for groups in (gaps, positions, np.maximum(positions - gaps, 0))
    ]
    for groups, strength in [*margins, *margins, (np.arange(len(found)), _STATE_STRENGTH)]:
        sums = (np.bincount(groups, values) + strength for values in (found, due * below))
        below *= (next(sums) / next(sums))[groups]
    return np.hstack([examination[:, :1], below.reshape(len(examination), -1)])
