"""What a fitted factorisation keeps of its objective, so that it can solve further rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._algebra import gramian
from ..._data.patched import Vectors
from ..._threads import Workers
from .objective import Objective
from .rows import FixedSide


@dataclass(frozen=True)
class NormalEquations:
    """The terms that are the same in every user's, or every item's, least squares.

    The first five fields are the `Objective`'s. Each Gramian stands for all the unclicked pairs.
    """

    unobserved: float
    unobserved_power: float
    ridge: float
    log_loss: bool
    item_mass: np.ndarray  # c: (n_items,)
    item_gram: np.ndarray  # Σ cᵢ·qᵢqᵢᵀ: (n_components, n_components)
    solved_counts: np.ndarray  # (n_items,): each item's number of rows when it was last solved
    user_gram: np.ndarray | None = None  # Σ pᵤpᵤᵀ over users with rows; None until it is needed

    @classmethod
    def of(
        cls, objective: Objective, users: np.ndarray, items: np.ndarray, workers: Workers
    ) -> Self:
        """Take an objective, and the vectors that minimise it."""
        return cls(
            objective.unobserved,
            objective.unobserved_power,
            objective.ridge,
            objective.log_loss,
            objective.item_mass,
            gramian(items, objective.item_mass, workers),
            objective.item_counts,
            gramian(users, objective.user_mass, workers),
        )

    def fixed(self, vectors: Vectors, mass: np.ndarray, gram: np.ndarray) -> FixedSide:
        """Hold one side fixed, for solving the other."""
        return FixedSide(vectors, mass, gram, self.unobserved, self.ridge, self.log_loss)

    def padded_to(self, n_items: int) -> Self:
        """Make room for items that have no rows yet."""
        extra = 0, n_items - len(self.item_mass)
        mass, counts = np.pad(self.item_mass, extra), np.pad(self.solved_counts, extra)
        return replace(self, item_mass=mass, solved_counts=counts)

    def with_items(
        self,
        items: np.ndarray,
        old: np.ndarray,
        new: np.ndarray,
        mass: np.ndarray,
        counts: np.ndarray,
    ) -> Self:
        """Exchange some items' `old` vectors for `new` ones, with this mass and these counts."""
        gram = self.item_gram + gramian(new, mass) - gramian(old, self.item_mass[items])
        all_mass, all_counts = self.item_mass.copy(), self.solved_counts.copy()
        all_mass[items], all_counts[items] = mass, counts
        return replace(self, item_mass=all_mass, item_gram=gram, solved_counts=all_counts)
