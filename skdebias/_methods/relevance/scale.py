"""From graded rows to the entries that the relevance part fits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder

from ..._algebra import sum_of_squares
from ..._data.events import PROPENSITY, SHOWN, Log
from ..._weights.grading import GradedLog
from ..._weights.shown import n_shown, shown_grades
from ..._weights.weighting import times_confidence
from .posterior import Entries

_N_BANDS, _BANDS_PER_HALVING, _LEVEL_RIDGE = 32, 3, 25.0
_LEAST_DEVIATION = 1e-6  # grades that vary less differ only by rounding


def grades_vary(grades: np.ndarray, zero_weight: float) -> bool:
    """Tell whether there is any relevance to learn."""
    counted = grades if zero_weight else grades[grades > 0]
    return len(counted) > 0 and bool(np.ptp(counted) > _LEAST_DEVIATION)


@dataclass(frozen=True, eq=False)
class GradeScale:
    """Turns graded rows into entries whose targets have mean 0 and variance 1.

    In a log that has rows which were shown, the scale is theirs. Their propensity includes the
    chance that their rank is looked at, so each band of propensities has a level, in `by_band`.
    The other rows have a scale of their own, `of_others`, if their grades vary, and else count for
    nothing.
    """

    mean: float
    deviation: float
    zero_weight: float
    n_shown: int = 0
    by_band: np.ndarray | None = None
    of_others: "GradeScale | None" = None

    @classmethod
    def of(cls, data: GradedLog, zero_weight: float) -> Self:
        """Measure a log."""
        log, grades = data.log, data.grades
        if not (count := n_shown(log) if zero_weight else 0):
            return cls.of_grades(grades, zero_weight)
        is_shown = log.extras[SHOWN] > 0
        outcomes, rest = shown_grades(log, grades)[is_shown], grades[~is_shown]
        scale = cls.of_grades(outcomes, zero_weight)
        by_band = _levels_by_band(log.take(is_shown), scale.targets(outcomes))
        others = cls.of_grades(rest, zero_weight) if grades_vary(rest, zero_weight) else None
        return replace(scale, n_shown=count, by_band=by_band, of_others=others)

    @classmethod
    def of_grades(cls, grades: np.ndarray, zero_weight: float) -> Self:
        """Measure some grades; a zero counts with `zero_weight`."""
        clicks = grades if grades.min(initial=1) > 0 else grades[grades > 0]
        n_clicks = len(clicks)
        zeros = float(zero_weight) * (len(grades) - n_clicks)
        mean = float(grades.sum(dtype=np.float64)) / (n_clicks + zeros)
        squares = sum_of_squares(clicks - mean) + zeros * mean**2
        return cls(mean, (squares / (n_clicks + zeros)) ** 0.5 or 1.0, float(zero_weight))

    def targets(self, grades: np.ndarray) -> np.ndarray:
        """Standardise grades."""
        targets = grades - self.mean
        targets /= self.deviation
        return targets

    def entries(self, log: Log, grades: np.ndarray) -> Entries:
        """Return a merged log's entries, owned by its users."""
        weights = np.ones(len(grades), dtype=np.float32)
        if self.zero_weight != 1:
            weights[grades == 0] = self.zero_weight
        if self.by_band is None:
            targets = self.targets(grades)
        else:
            showings, (weight, others) = log.extras[SHOWN], self._of_others(grades)
            own = self.targets(shown_grades(log, grades)) - self.by_band[_bands(log)]
            weights *= np.where(showings > 0, showings, weight)
            targets = np.where(showings > 0, own, others)
        targets = targets.astype(np.float32, copy=False)
        return Entries(log.users, log.items, times_confidence(weights, log), targets)

    def _of_others(self, grades: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the other rows' weight and targets. A grade is less noisy than a single click."""
        if (own := self.of_others) is None:
            return 0.0, np.zeros(len(grades))
        unit = max(own.deviation, self.deviation)
        return (unit / own.deviation) ** 2, (grades - own.mean) / unit


def share_of_shown(log: Log, entries: Entries) -> float:
    """Return the share of a log's weight that its shown rows have."""
    return float(np.average(log.extras[SHOWN] > 0, weights=entries.weights))


def _bands(log: Log) -> np.ndarray:
    halvings = -np.log2(log.extras[PROPENSITY])
    return np.minimum(_BANDS_PER_HALVING * halvings, _N_BANDS - 1).astype(np.intp)


def _levels_by_band(log: Log, targets: np.ndarray) -> np.ndarray:
    """Regress the targets on band and item. The levels average 0 under inverse propensities."""
    bands, levels = _bands(log), np.zeros(_N_BANDS)
    design = OneHotEncoder().fit_transform(np.column_stack([bands, log.items]))
    used = np.unique(bands)
    levels[used] = Ridge(_LEVEL_RIDGE).fit(design, targets).coef_[: len(used)]
    levels[used] -= np.average(levels[bands], weights=1 / log.extras[PROPENSITY])
    return levels
