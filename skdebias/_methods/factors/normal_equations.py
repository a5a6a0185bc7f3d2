"""What a fitted factorisation keeps of its objective, so that it can solve further rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._algebra import gramian
from ..._data.patched import Vectors
from .rows import FixedSide


@dataclass(frozen=True)
class NormalEquations:
    """The terms that are the same in every user's, or every item's, least squares.

    The first five fields are as in the `Objective`. Each Gramian stands for all unclicked pairs.
    """

    unobserved: float
    unobserved_power: float  # the power of exposure that gives `item_mass`
    ridge: float
    log_loss: bool
    item_mass: np.ndarray  # c: (n_items,)
    item_gram: np.ndarray  # Σ cᵢ·qᵢqᵢᵀ: (n_components, n_components)
    user_gram: np.ndarray | None = None  # Σ pᵤpᵤᵀ over users with rows; None if it is out of date

    def fixed(self, vectors: Vectors, mass: np.ndarray, gram: np.ndarray) -> FixedSide:
        """Hold one side fixed, for solving the other."""
        return FixedSide(vectors, mass, gram, self.unobserved, self.ridge, self.log_loss)

    def with_items(
        self, items: np.ndarray, old: np.ndarray, new: np.ndarray, mass: np.ndarray
    ) -> Self:
        """Exchange some items' `old` vectors for `new` ones, which have this mass."""
        gram = self.item_gram + gramian(new, mass) - gramian(old, self.item_mass[items])
        (all_mass := self.item_mass.copy())[items] = mass
        return replace(self, item_mass=all_mass, item_gram=gram)
