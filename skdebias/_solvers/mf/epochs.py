"""One epoch of each solver."""

import numpy as np

from ..._data.pairs import group_pairs, offsets
from ..._kernels.sgd import BATCH, descend
from ..._kernels.simd import padded, width_hint
from ..._threads import Workers
from .balanced import BalancedFactors
from .grid import BlockGrid
from .objective import Objective
from .rows import NO_CENTERS, SparseRows
from .stopping import probe, score_change

_CG_STEPS = 3
_RETRIES = 6
_TOLERATED_RISE = 1.02
_START_SAMPLE, _START_MARGIN = 50_000, 1.1  # the first loss is estimated, and given some slack
_RATE_RECOVERY = 1.1  # per epoch, after a retry has halved the rate
_MAX_RATE = 1e3
_CURVATURE_FLOOR = 1e-3  # of the largest
# The term over all pairs is one epoch stale, so steps count its curvature several times over.
_STALENESS = 3
# In a bold epoch at the default rate, the two sides' steps against that term add up to just under a
# Newton step. That is fast near the solution, but sets the vectors swinging further from it.
_BOLD_STALENESS = 1.5


class SGD:
    """One update per entry and epoch. An epoch that raises the loss is run again, more gently.

    Epochs are bold until one turns the start's scores by `most_bold_change`; that one is run again.
    """

    anneals = True

    def __init__(
        self,
        factors: BalancedFactors,
        grid: BlockGrid,
        learning_rate: float,
        rng: np.random.Generator,
        most_bold_change: float,
    ) -> None:
        self.factors, self.grid, self.rng = factors, grid, rng
        self.rate = self.top_rate = learning_rate
        self.is_bold, self.most_bold_change = most_bold_change > 0, most_bold_change
        self.start = probe(*factors.vectors) if self.is_bold else []
        stride = len(factors.objective) // _START_SAMPLE + 1
        self.last_loss = factors.loss(slice(None, None, stride)) * _START_MARGIN

    def epoch(self, share: float, hold_out: bool) -> float:
        """Run an epoch at a `share` of the full rate, and return the loss met on the way."""
        factors, loss, measured = self.factors, np.inf, None
        for attempt in range(_RETRIES + self.is_bold):
            if attempt:
                factors.undo()
                self.rate = self.rate if self.is_bold else min(self.rate / 2, 1.0)
                self.is_bold = False
            loss = self._sweep(share * self.rate, hold_out)
            if (measured := factors.measure()) is not None:
                loss += (factors.penalty() + factors.penalty(measured[2])) / 2
                if loss <= self.last_loss * _TOLERATED_RISE and not self._has_strayed():
                    break
        factors.rebalance(measured)
        self.last_loss, self.rate = loss, min(self.rate * _RATE_RECOVERY, self.top_rate)
        return loss

    def _has_strayed(self) -> bool:
        if not self.is_bold:
            return False
        return score_change(self.start, probe(*self.factors.vectors)) > self.most_bold_change

    def _sweep(self, rate: float, hold_out: bool) -> float:
        factors, objective = self.factors, self.factors.objective
        spectrum, a, ridge = factors.spectrum, objective.unobserved, objective.ridge
        # Steps are scaled by each dimension's typical curvature, then by each row's.
        staleness = _BOLD_STALENESS if self.is_bold else _STALENESS
        curvature = ridge + (staleness * a + objective.density) * spectrum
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
        state = factors.vectors, centers, tuple(rates), profile, objective.log_loss, hold_out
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


class ALS:
    """Solve all users, then all items, by a few conjugate-gradient steps each."""

    anneals, is_bold = False, False

    def __init__(self, factors: BalancedFactors) -> None:
        self.factors, objective = factors, factors.objective
        shape = len(objective.item_counts), len(objective.user_counts)
        groups = group_pairs(objective.items, objective.users, shape, factors.workers)
        self.order, self.users = groups.order, groups.columns

    def epoch(self, share: float, hold_out: bool) -> float:
        """Run an epoch, and return the loss after it; there is no step size for `share` to set."""
        factors = self.factors
        by_user = user_rows(factors.objective, hold_out)
        by_item = SparseRows(
            offsets(factors.objective.item_counts.astype(np.int64)),
            self.users,
            by_user.weights[self.order],
            by_user.targets[self.order],
        )
        for side, rows in enumerate([by_user, by_item]):
            improve(factors, side, rows, _CG_STEPS)
            factors.rebalance()
        return factors.loss()


def user_rows(objective: Objective, hold_out: bool) -> SparseRows:
    """Return the entries by user; while held out, an entry is one more unclicked pair."""
    weights, targets, held = objective.weights, objective.targets, objective.held
    if hold_out:
        weights, targets = weights.copy(), targets.copy()
        weights[held] = objective.unobserved * objective.item_mass[objective.items[held]]
        targets[held] = 0
    return SparseRows(objective.indptr, objective.items, weights, targets)


def improve(factors: BalancedFactors, side: int, rows: SparseRows, n_steps: int) -> None:
    """Solve one side of balanced factors in place."""
    mass, vectors, centers = factors.masses[side], factors.vectors[side], factors.centers[side]
    factors.fixed(1 - side).improve(rows, mass, vectors, centers, n_steps, factors.workers)
