"""The factors during training, kept in the basis where both Gramians are the same diagonal."""

import numpy as np

from ..._algebra import balancing, gramian, pair_scores, project
from ..._kernels.simd import padded_zeros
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
        self.vectors = vectors
        self._spare = tuple(padded_zeros(*side.shape) for side in vectors)
        self.rebalance()

    def measure(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Return the `balancing` of the present vectors, or None if they are not finite."""
        k = self.n_components
        with np.errstate(all="ignore"):
            grams = [
                gramian(side, mass, self.workers)[:k, :k]
                for side, mass in zip(self.vectors, self.masses, strict=True)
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

    def scores(self, entries: np.ndarray | slice) -> np.ndarray:
        """Score some of the objective's entries."""
        users, items = self.objective.users[entries], self.objective.items[entries]
        return pair_scores(*self.vectors, users, items, self.workers)

    def loss(self, entries: np.ndarray | slice = slice(None)) -> float:
        """Return the objective, estimated from some of the entries if not given all."""
        scores = self.scores(entries)
        share = len(scores) / len(self.objective)
        return self.objective.entry_loss(entries, scores) / share + self.penalty()

    def fixed(self, side: int) -> FixedSide:
        """Describe one side, just after `rebalance`, for solving the other."""
        terms = self.objective.unobserved, self.objective.ridge, self.objective.log_loss
        return FixedSide(self.vectors[side], self.masses[side], np.diag(self.spectrum), *terms)
