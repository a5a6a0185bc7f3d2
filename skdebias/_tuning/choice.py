"""Choose among measured candidates, and leave a prior only as far as the evidence goes."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

_N_RESAMPLES = 200
_MOST_STEPS = 4  # along one axis

Fitted = TypeVar("Fitted")
Steps = tuple[int, ...]


class Choice(NamedTuple, Generic[Fitted]):
    """The chosen steps from the prior along each axis, and the best candidate that was fitted."""

    steps: list[float]
    fitted: Fitted


def climb(
    fit: Callable[[Steps], Fitted],
    measure: Callable[[Fitted], np.ndarray],
    deviations: tuple[float, ...],
) -> Choice[Fitted]:
    """Search a grid of settings from the prior at its origin, along one axis after the other.

    `measure` gives each user's DCG, and `deviations` are the prior's along the axes, in steps.
    The choice is the mean of the candidates, by their `chances_of_being_best`.
    """
    best = (0,) * len(deviations)
    fitted = fit(best)
    dcgs = {best: measure(fitted)}
    for axis in range(len(deviations)):
        for direction in 1, -1:
            for _ in range(_MOST_STEPS):
                steps = (*best[:axis], best[axis] + direction, *best[axis + 1 :])
                candidate = fit(steps)
                dcgs[steps] = measure(candidate)
                if dcgs[steps].mean() <= dcgs[best].mean():
                    break
                best, fitted = steps, candidate
            if best[axis] != 0:
                break
    points = np.array(list(dcgs), dtype=float)
    chances = chances_of_being_best(np.array(list(dcgs.values())), points / deviations)
    return Choice((chances @ points).tolist(), fitted)


def chances_of_being_best(dcgs: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return a weight for each candidate, which has a row in both arrays. They add up to 1.

    `dcgs` has each user's DCG, and `distances` the deviations from a normal prior along each axis.
    The weight is the prior's density times the share of bootstrap samples of the users in which
    the candidate wins. So a clear winner takes all, and among near equals the prior decides.
    """
    counts = np.random.default_rng(0).poisson(size=(dcgs.shape[1], _N_RESAMPLES))
    totals = dcgs @ counts  # (n_candidates, _N_RESAMPLES)
    wins = totals >= totals.max(axis=0)
    weights = np.mean(wins / wins.sum(axis=0), axis=1) * np.exp(-np.sum(distances**2, axis=1) / 2)
    return weights / weights.sum()


def standard_error(values: np.ndarray) -> float:
    """Return that of the mean of one value per user."""
    return float(values.std() / len(values) ** 0.5)
