"""One epoch of each solver."""

import numpy as np

from ..._data.features import ITEMS, USERS
from ..._kernels.sgd import BATCH, descend
from ..._kernels.simd import padded, width_hint
from ..._threads import Workers
from .balanced import BalancedFactors
from .grid import BlockGrid
from .rows import NO_CENTERS

_RETRIES = 6
_TOLERATED_RISE = 1.02
_START_MARGIN = 1.1  # the first loss is estimated, and given some slack
_RATE_RECOVERY = 1.1  # per epoch, after a retry has halved the rate
_MAX_RATE = 1e3
_CURVATURE_FLOOR = 1e-3  # of the largest
# The term over all pairs is one epoch stale, so steps count its curvature several times over.
_STALENESS = 3


class ALS:
    """Solve all items, then all users, by one preconditioned step each: more gain nothing."""

    def __init__(self, factors: BalancedFactors) -> None:
        self.factors = factors

    def epoch(self, share: float) -> float:
        """Run an epoch, and return the loss after it; there is no step size for `share` to set."""
        for side in ITEMS, USERS:
            self.factors.improve(side, n_steps=1)
            self.factors.rebalance(self.factors.measure(side))
        return self.factors.loss()


class SGD:
    """One update per entry and epoch. An epoch that raises the loss is run again, more gently."""

    def __init__(self, factors: BalancedFactors, learning_rate: float, seed: int) -> None:
        self.factors, self.rng = factors, np.random.default_rng(seed)
        self.grid = BlockGrid(factors.objective, seed, factors.workers)
        self.rate = self.top_rate = learning_rate
        self.last_loss = factors.loss() * _START_MARGIN

    def epoch(self, share: float) -> float:
        """Run an epoch at a `share` of the full rate, and return the loss met on the way."""
        factors, loss, measured = self.factors, np.inf, None
        for attempt in range(_RETRIES):
            if attempt:
                factors.undo()
                self.rate = min(self.rate / 2, 1.0)
            loss = self._sweep(share * self.rate)
            if (measured := factors.measure()) is not None:
                loss += (factors.penalty() + factors.penalty(measured[2])) / 2
                if loss <= self.last_loss * _TOLERATED_RISE:
                    break
        factors.rebalance(measured)
        self.last_loss, self.rate = loss, min(self.rate * _RATE_RECOVERY, self.top_rate)
        return loss

    def _sweep(self, rate: float) -> float:
        factors, objective = self.factors, self.factors.objective
        spectrum, a, ridge = factors.spectrum, objective.unobserved, objective.ridge
        # Steps are scaled by each dimension's typical curvature, then by each row's.
        curvature = ridge + (_STALENESS * a + objective.density) * spectrum
        curvature = np.maximum(curvature, _CURVATURE_FLOOR * curvature.max())
        decay = ridge + a * spectrum
        profile = padded(np.array([1 / curvature, decay, np.full(len(decay), ridge)]))
        per_row, most = np.mean(spectrum / curvature), np.max(decay / curvature)
        counts, n_others = (objective.user_counts, objective.item_counts), objective.active_shape
        rate = min(rate, _MAX_RATE)
        rates = [
            _rates(count, mass, rate, per_row / n_other, most, a, factors.workers)
            for count, mass, n_other in zip(counts, factors.masses, n_others[::-1], strict=True)
        ]
        centers = tuple(NO_CENTERS if side is None else side for side in factors.centers)
        state = factors.vectors, centers, tuple(rates), profile, objective.log_loss
        hint = width_hint(profile)

        def visit(start: int, stop: int) -> float:
            scratch = np.empty((2, BATCH), dtype=np.float32)
            return descend(self.grid.entries, start, stop, *state, scratch, hint)

        return self.grid.sweep(visit, self.rng.permutation(self.grid.side))


def _rates(
    counts: np.ndarray,
    mass: np.ndarray,
    rate: float,
    per_entry: float,
    most_decay: float,
    unobserved: float,
    workers: Workers,
) -> np.ndarray:
    """Return each row's step, its share of decay per entry, and its unclicked weight."""
    rates = np.empty((len(counts), 3), dtype=np.float32)

    def fill(rows: slice) -> None:
        count = np.maximum(counts[rows], 1)
        rates[rows, 0] = step = rate / (mass[rows] + count * per_entry)
        step *= mass[rows]
        rates[rows, 1] = step / (count + step * (most_decay / 2))
        rates[rows, 2] = unobserved * mass[rows]

    workers.slices(fill, len(rates), 1 << 15)
    return rates
