"""The training loop: where to start, when steps shrink, and when to stop."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._data.features import USERS, Sides
from ..._fitting import Run
from ..feature_prior import Prior, Priors
from .balanced import BalancedFactors
from .epochs import ALS, SGD
from .objective import Objective

_FEWEST_LAST_EPOCHS = 6
_ROWS_FOR_MEAN_USER = 5


class Schedule(NamedTuple):
    """How to train; all fields but the last are the estimator's parameters of the same names."""

    n_components: int
    solver: str = "als"
    max_iter: int = 100
    learning_rate: float = 0.6
    tol: float | None = 1e-4
    last_steps: int = 2  # on the users' own least squares, so that they agree with fold-in


class Solution(NamedTuple):
    """The factors, and the loss per entry by epoch."""

    users: np.ndarray  # (n_users, n_components)
    items: np.ndarray  # (n_items, n_components)
    losses: list[float]


def train(
    objective: Objective,
    schedule: Schedule,
    run: Run,
    start: tuple[np.ndarray, np.ndarray],
    priors: Priors = (None, None),
    overfits: Callable[[BalancedFactors], bool] = lambda factors: False,
) -> Solution:
    """Minimise the objective, from a `start`, until the loss stalls or an epoch `overfits`.

    SGD's rate then falls to zero over half as many epochs again, which removes the noise of its
    steps. The caller holds `serial_blas`.
    """
    k, most, is_sgd = schedule.n_components, schedule.max_iter, schedule.solver == "sgd"
    factors = _balanced(objective, start, k, run, priors)
    solver = SGD(factors, schedule.learning_rate, run.seed) if is_sgd else ALS(factors)
    losses = [np.inf if is_sgd else factors.loss() / len(objective)]

    at_zero = objective.loss_at_zero()

    def run_epoch(share: float) -> None:
        losses.append(solver.epoch(share) / len(objective))
        run.on_epoch(len(losses) - 1, most, losses[-1])

    for _ in range(most - is_sgd * (most // 3)):
        run_epoch(1.0)
        if overfits(factors) or has_stalled(losses, schedule.tol, at_zero):
            break
    n_run = len(losses) - 1
    n_last = is_sgd * min(max(n_run // 2, _FEWEST_LAST_EPOCHS), most - n_run)
    for remaining in range(n_last, 0, -1):
        run_epoch(remaining / (n_last + 1))

    if schedule.last_steps:
        factors.improve(USERS, schedule.last_steps)
    users, items = (np.ascontiguousarray(side[:, :k]) for side in factors.vectors)
    items[objective.item_counts == 0] = 0
    return Solution(users, items, losses[1:])


def has_stalled(losses: list[float], tol: float | None, at_zero: float = np.inf) -> bool:
    """Tell whether the last epoch gained less than `tol` of the loss, and of all that is gained.

    On a thin log the latter is a small part of the loss `at_zero`, that of scores which are all 0.
    """
    if tol is None or len(losses) < 2:
        return False
    return losses[-2] - losses[-1] <= tol * min(abs(losses[-1]), abs(at_zero - losses[-1]))


def priors_of(objective: Objective, features: Sides, fit_intercept: bool) -> Priors:
    """Return the users' and the items' prior; a side that shrinks to zero needs none."""
    # Through the mean user, item features can predict how well an item is liked overall.
    # With very few rows per user, though, that mean would flatten the items' popularity.
    ample = len(objective) >= _ROWS_FOR_MEAN_USER * objective.active_shape[0]
    intercepts = (True, True) if fit_intercept else (None if ample else False, False)
    masses = objective.user_mass, objective.item_mass
    users, items = (
        Prior(side, mass, intercept) if side is not None or fit_intercept else None
        for side, mass, intercept in zip(features, masses, intercepts, strict=True)
    )
    return users, items


def _balanced(
    objective: Objective, start: tuple[np.ndarray, np.ndarray], k: int, run: Run, priors: Priors
) -> BalancedFactors:
    factors = BalancedFactors(objective, start, k, run.workers)
    for prior, side in zip(priors, factors.vectors, strict=True):
        if prior is not None:
            prior.choose_variances(side, run.workers)
    factors.priors = priors
    factors.fit_priors()
    return factors
