"""Inverse propensity weights: tempered, clipped and scaled."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.events import PROPENSITY, SHOWN, Log
from .._threads import SERIAL, Workers

_SAMPLE, _WEIGHED_AT_ONCE = 50_000, 1 << 16


def inverse_propensity(theta: np.ndarray, grades: np.ndarray, power: float) -> np.ndarray:
    """Return ``(θγ)^-power`` for clicks: with a power of 1, the weights of Eq. 4."""
    return np.maximum(theta * grades, 1e-30) ** -power


@dataclass(frozen=True)
class Weighting:
    """How a row's propensity and grade become its weight and target; later rows follow it too."""

    power: float
    zero_weight: float
    cap: float = np.inf
    mean: float = 1.0
    grade_power: float = 1.0
    caps_shown: bool = False

    def fitted(self, log: Log, grades: np.ndarray, max_weight: float | None) -> Self:
        """Cap the clicks' weights at `max_weight` times their median, then scale to mean 1.

        A large log is represented by evenly spaced rows. An item that was drawn at random has a
        tiny propensity, and says little of what people seek. So where only some rows have a known
        propensity, those weigh no more than their grade.
        """
        clicks = slice(None) if grades.all() else np.flatnonzero(grades)
        theta, grades = log.extras[PROPENSITY][clicks], grades[clicks]
        some = slice(None, None, len(grades) // _SAMPLE + 1)
        raw = inverse_propensity(theta[some], grades[some], self.power).astype(np.float64)
        cap = np.inf if max_weight is None else float(max_weight * np.median(raw))
        all_known = SHOWN in log.extras and log.extras[SHOWN].all()
        mean = float(np.minimum(raw, cap).mean())
        return replace(self, cap=cap, mean=mean, caps_shown=not all_known)

    def entries(
        self, log: Log, grades: np.ndarray, workers: Workers = SERIAL
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's weight, and what its score should be."""
        weights, targets = np.ones((2, len(log)), dtype=np.float32)

        def weigh(rows: slice) -> None:
            own, targets[rows] = weights[rows], grades[rows] ** self.grade_power
            if self.power:
                raw = inverse_propensity(log.extras[PROPENSITY][rows], grades[rows], self.power)
                own[:] = np.minimum(raw, min(self.cap, 1e35)) / self.mean
            if self.caps_shown and SHOWN in log.extras:
                np.minimum(own, grades[rows], out=own, where=log.extras[SHOWN][rows] > 0)
            own[grades[rows] == 0] = self.zero_weight

        workers.slices(weigh, len(log), _WEIGHED_AT_ONCE)
        return times_confidence(weights, log), targets


def times_confidence(weights: np.ndarray, log: Log) -> np.ndarray:
    """Multiply a log's weights by its confidences, if it has any."""
    return weights if (confidences := log.confidences()) is None else weights * confidences
