"""The factors during training, kept in the basis where both Gramians are the same diagonal."""

import numpy as np

from ..._algebra import balancing, gramian, pair_scores, project
from ..._data.features import ITEMS, USERS
from ..._kernels.simd import padded, padded_zeros
from ..._threads import Workers
from ..feature_prior import Priors
from .objective import Objective
from .rows import FixedSide


class BalancedFactors:
    """User and item vectors, in that order, with their priors' centres.

    In the balanced basis the term over all pairs is a mere weight decay on each dimension.
    """

    def __init__(
        self,
        objective: Objective,
        vectors: tuple[np.ndarray, np.ndarray],
        n_components: int,
        workers: Workers,
    ) -> None:
        self.objective, self.n_components, self.workers = objective, n_components, workers
        self.masses = objective.user_mass, objective.item_mass
        self.priors: Priors = None, None
        self.centers: list[np.ndarray | None] = [None, None]
        self.vectors = padded(vectors[USERS]), padded(vectors[ITEMS])
        self._spare = tuple(padded_zeros(*side.shape) for side in vectors)
        self.rebalance()

    def measure(self, moved: int | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Return the `balancing` of the present vectors, or None if they are not finite.

        It is quicker if only one side has `moved` since the last `rebalance`.
        """
        k = self.n_components
        with np.errstate(all="ignore"):
            grams = [
                gramian(self.vectors[side], self.masses[side], self.workers)[:k, :k]
                if moved in (side, None)
                else np.diag(self.spectrum)
                for side in (USERS, ITEMS)
            ]
        return balancing(*grams) if np.isfinite(grams).all() else None

    def rebalance(self, measured: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None) -> None:
        """Move to the balanced basis, refit the priors there, and remember the state for `undo`."""
        measured = measured or self.measure()
        if measured is None:
            raise ValueError("The fit diverged: lower learning_rate, or raise alpha.")
        *self._maps, self.spectrum = measured
        self.vectors, self._spare = (self._spare[0], self._spare[1]), self.vectors
        self.undo()
        self.fit_priors()

    def undo(self) -> None:
        """Return to the vectors as the last `rebalance` left them."""
        for old, matrix, new in zip(self._spare, self._maps, self.vectors, strict=True):
            project(old, matrix, self.workers, out=new)

    def fit_priors(self) -> None:
        """Refit each prior to its side's vectors."""
        self.explained = 0.0
        for side, prior in enumerate(self.priors):
            if prior is not None:
                self.explained += prior.fit(self.vectors[side], self.workers)
                self.centers[side] = prior.centers(self.workers, out=self.centers[side])

    def penalty(self, spectrum: np.ndarray | None = None) -> float:
        """Return every term of the objective but the entries', for this or another spectrum."""
        spectrum = self.spectrum if spectrum is None else spectrum
        return self.objective.penalty(spectrum) - self.objective.ridge * self.explained

    def loss(self) -> float:
        """Return the objective; for a large log, as evenly spaced entries tell it."""
        objective, some = self.objective, self.objective.sample()
        pairs = objective.users[some], objective.by_user.columns[some]
        scores = pair_scores(*self.vectors, *pairs, self.workers)
        return objective.entry_loss(some, scores) * len(objective) / len(some) + self.penalty()

    def improve(self, side: int, n_steps: int) -> None:
        """Solve one side in place by conjugate gradients, just after `rebalance`."""
        objective, other = self.objective, 1 - side
        terms = objective.unobserved, objective.ridge, objective.log_loss
        fixed = FixedSide(self.vectors[other], self.masses[other], np.diag(self.spectrum), *terms)
        rows, own = (objective.by_user, objective.by_item)[side], self.vectors[side]
        fixed.improve(rows, self.masses[side], own, self.centers[side], n_steps, self.workers)
