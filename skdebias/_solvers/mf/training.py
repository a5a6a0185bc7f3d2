"""The training loop: when held-out entries rejoin, when steps shrink, and when to stop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._data.features import USERS, Sides
from ..._kernels.simd import padded
from ..._threads import Workers
from ..feature_prior import Prior, Priors
from .balanced import BalancedFactors
from .epochs import ALS, SGD, improve, user_rows
from .grid import BlockGrid
from .objective import Objective
from .start import spectral_start
from .stopping import HOLD_OUT_EPOCHS, StoppingRule, stalled

_FEWEST_LAST_EPOCHS, _FEWEST_IF_SETTLED = 6, 3
_BOLD_EPOCHS = 2
_ROWS_FOR_MEAN_USER = 5
_FEW_ACTIVE = 0.5  # below this share of users with rows, as in a sample, the others are set aside
_WARM_NOISE, _LEAST_NOISE = 0.2, 1e-3
_LAST_STEPS, _LAST_STEPS_IF_LARGE, _LAST_STEPS_IF_BOLD = 8, 2, 1


class Schedule(NamedTuple):
    """How to train; the fields are the estimator's parameters of the same names."""

    n_components: int
    solver: str = "sgd"
    max_iter: int = 100
    learning_rate: float = 0.6
    tol: float | None = 1e-4
    early_stopping: bool = False


class Solution(NamedTuple):
    """The factors, the losses per entry by epoch, and the held-out entries' last unseen scores."""

    user_vectors: np.ndarray  # (n_users, n_components)
    item_vectors: np.ndarray  # (n_items, n_components)
    losses: list[float]
    validation_losses: list[float] | None
    held_scores: np.ndarray  # (n_held,)

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that describe the run."""
        return {"loss_curve_": self.losses, "n_iter_": len(self.losses)}


def train(
    objective: Objective,
    schedule: Schedule,
    seed: int,
    workers: Workers,
    *,
    start: tuple[np.ndarray, np.ndarray] | None = None,
    priors: Priors = (None, None),
    on_epoch: Callable[[float], None] = lambda loss: None,
) -> Solution:
    """Minimise the objective. The caller holds `serial_blas`.

    SGD runs at its full rate until the loss stalls or the ranking settles, or for two thirds of
    `max_iter`. The rate then falls to zero over half as many epochs again, which removes the noise
    of the steps. A large log begins with bold epochs. If they hardly turn the start's scores, they
    are all that it needs.
    """
    rng, k = np.random.default_rng(seed), schedule.n_components
    active = objective.user_counts > 0
    if start is None and priors[USERS] is None and active.mean() < _FEW_ACTIVE:
        dense = objective.of_active_users()
        solution = train(dense, schedule, seed, workers, priors=priors, on_epoch=on_epoch)
        user_vectors = np.zeros((len(active), k), dtype=np.float32)
        user_vectors[active] = solution.user_vectors
        return solution._replace(user_vectors=user_vectors)
    grid = BlockGrid(objective, seed, workers)
    if start is None:
        vectors = spectral_start(objective, grid, k, rng, workers)
    else:
        # A little noise revives the dimensions that an earlier, stronger ridge erased.
        vectors = padded(start[0]), padded(start[1])
        for side in vectors:
            noise = rng.random((len(side), k), dtype=np.float32) - 0.5
            side[:, :k] += noise * max(_WARM_NOISE * side.std(), _LEAST_NOISE)
    factors = BalancedFactors(objective, vectors, k, workers)
    for prior, side in zip(priors, factors.vectors, strict=True):
        if prior is not None:
            prior.choose_variances(side, workers)
    factors.priors = priors
    factors.fit_priors()
    rule, fewest_last = StoppingRule(schedule.tol, len(objective)), _FEWEST_LAST_EPOCHS
    most_bold_change = rule.most_bold_change if objective.is_large else 0.0
    solver = (
        SGD(factors, grid, schedule.learning_rate, rng, most_bold_change)
        if schedule.solver == "sgd"
        else ALS(factors)
    )

    held, losses = objective.held, rule.losses
    holding, held_scores = len(held) > 0, np.empty(0)
    validation: list[float] = []

    def run(solver: SGD | ALS, share: float) -> None:
        losses.append(solver.epoch(share, holding) / len(objective))
        on_epoch(losses[-1])

    while len(losses) < schedule.max_iter - schedule.max_iter // 3:
        run(solver, 1.0)
        if holding:
            held_scores = factors.scores(held) / max(np.linalg.norm(factors.spectrum), 1e-30)
            if schedule.early_stopping:
                ridge = objective.ridge * (2 * factors.spectrum.sum() - factors.explained)
                validation.append((factors.loss(held) - ridge) / len(objective))
            holding = schedule.early_stopping or len(losses) < HOLD_OUT_EPOCHS
        settled = rule.has_settled(*factors.vectors)
        if settled or (solver.is_bold and len(losses) == _BOLD_EPOCHS):
            fewest_last = _FEWEST_IF_SETTLED
            break
        if stalled(validation, schedule.tol or 0.0) or (not holding and rule.has_stalled()):
            break
    winds_down = not solver.is_bold and (solver.anneals or holding)
    n_last = max(len(losses) // 2, fewest_last) if winds_down else 0
    n_last, holding = min(n_last, schedule.max_iter - len(losses)), False
    for remaining in range(n_last, 0, -1):
        run(solver, remaining / (n_last + 1))

    n_steps = _LAST_STEPS_IF_LARGE if objective.is_large else _LAST_STEPS
    n_steps = _LAST_STEPS_IF_BOLD if solver.is_bold else n_steps
    del solver, grid  # the largest arrays, which the last step does not need
    # Scores grow once the held-out entries rejoin; theirs are put on the final scale.
    held_scores = held_scores * np.linalg.norm(factors.spectrum)
    # Ending on the users' own least squares makes them agree with fold-in and `explain`.
    improve(factors, USERS, user_rows(objective, hold_out=False), n_steps)
    P, Q = (np.ascontiguousarray(side[:, :k]) for side in factors.vectors)
    Q[objective.item_counts == 0] = 0
    return Solution(P, Q, losses, validation if schedule.early_stopping else None, held_scores)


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
