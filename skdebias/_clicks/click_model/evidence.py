"""What each cell's own clicks say of its appeal, and how surely."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaincinv
from sklearn.isotonic import isotonic_regression

from ..._data.pairs import sums_by
from .appeal import Counts, Fitted

_LEAST_STRENGTH, _MOST_STRENGTH = 2.0, 1000.0  # in clicks
_PRIOR_CLICKS = 1.0  # by which a position's appeal leans toward the log's
_Z_95, _TAILS = 1.96, (0.025, 0.975)
# The error of a log examination is at least that of the model, and at most that of a guess.
_LEAST_CURVE_ERROR, _MOST_CURVE_ERROR = 0.05, 0.7
# A prior that predicts clicks best is too narrow for the cells that get few, so it counts for less.
_PRIOR_SHARE, _MOST_PRIOR_SHAPE = 0.5, 4.0


@dataclass(frozen=True)
class ClickEvidence:
    """The arrays by cell end with an entry for an unknown one.

    Against today's order, a cell's appeal has a gamma prior: its mean is the `position_appeal` of
    the place where the ranker puts it now, and it weighs `strength` clicks.
    """

    clicks: np.ndarray  # (n_cells + 1,)
    examined: np.ndarray  # (n_cells + 1,): its expected number of examinations
    variances: np.ndarray  # (n_cells + 1,): of its fitted appeal, over that appeal squared
    position_appeal: np.ndarray  # (n_positions,), and never rising
    strength: float

    @classmethod
    def of(cls, counts: Counts, fit: Fitted, bands: np.ndarray, intervals: np.ndarray) -> Self:
        """Add up a fit's counts, given each position's band and its examination's interval."""
        (n_bands, n_gaps), size = fit.examination.shape, len(fit.appeal) + 1
        examined, band = counts.shown * fit.examination.take(counts.states), counts.states // n_gaps
        rate = counts.clicks.sum() / examined.sum()
        weights = sums_by(band, examined, n_bands) + _PRIOR_CLICKS / rate
        means = (sums_by(band, counts.clicks, n_bands) + _PRIOR_CLICKS) / weights
        means = isotonic_regression(means, sample_weight=weights, increasing=False)

        low, high = intervals[np.unique(bands, return_index=True)[1]].T
        errors = np.log(high / np.maximum(low, np.finfo(np.float32).tiny)) / (2 * _Z_95)
        clicks, total, expected, unsure = (
            sums_by(counts.cells, values, size)
            for values in (
                counts.clicks,
                examined,
                examined * means[band],
                examined * errors.clip(_LEAST_CURVE_ERROR, _MOST_CURVE_ERROR)[band],
            )
        )
        shapes = clicks + min(_PRIOR_SHARE * fit.strength, _MOST_PRIOR_SHAPE)
        variances = 1 / shapes + (unsure / np.where(total > 0, total, 1)) ** 2
        return cls(clicks, total, variances, means[bands], _strength(clicks, expected))

    def posterior(self, cells: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance of some cells' appeal, at these places from 0."""
        prior = self.position_appeal[places.clip(max=len(self.position_appeal) - 1)]
        rates = self.examined[cells] + self.strength / prior
        means = (self.clicks[cells] + self.strength) / rates
        return means, means / rates

    def bounds(self, appeal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the 95% interval around every known cell's appeal, by a gamma distribution."""
        shapes = 1 / self.variances[:-1]
        low, high = (appeal * gammaincinv(shapes, tail) / shapes for tail in _TAILS)
        return low, np.minimum(high, 1)


def _strength(clicks: np.ndarray, expected: np.ndarray) -> float:
    """Measure how far cells' clicks differ, beyond chance, from those that their positions expect.

    Under a ranker that leaves little to find, the prior is strong, but it gives way as the cells
    gather clicks. It is never weaker than `_LEAST_STRENGTH`, since clicks that differ much need not
    mean that relevance does.
    """
    weights = 1 / (1 + expected / _LEAST_STRENGTH) ** 2  # so that no busy cell decides alone
    excess = weights @ ((clicks - expected) ** 2 - expected)
    spread = excess / (weights @ expected**2)
    return float(max(1 / max(spread, 1 / _MOST_STRENGTH) - clicks.mean(), _LEAST_STRENGTH))
