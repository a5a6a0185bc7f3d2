"""A fitted factorisation, in which each user's best vector is a small least-squares problem."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._algebra import gramian
from .._data.events import Log
from .._data.history import UserRows
from .._data.patched import Vectors, whole
from .._rankers.factors import Factors
from .._rankers.protocol import UNKNOWN
from .._threads import Workers, serial_blas
from .._weights.growth import Growth
from .._weights.remainder import Remainder
from .._weights.weighers import Weigher
from .objective import ITEMS, USERS, Objective, working_targets
from .prior import FittedPrior, FittedPriors, Priors, restricted_priors
from .rows import FixedSide, SparseRows
from .training import Solution
from .updates import ItemRows, resolved

_LEAST_RIDGE = 1e-9


@dataclass(frozen=True)
class Terms:
    """The objective's fitted settings, with what solving one side needs to know of the other."""

    unobserved: float
    unobserved_power: float
    ridge: float
    log_loss: bool
    item_mass: np.ndarray
    item_gram: np.ndarray
    solved_counts: np.ndarray  # each item's number of rows when its vector was last solved
    user_gram: np.ndarray | None = None  # of the users who have rows; None until it is needed

    def fixed(self, vectors: Vectors, mass: np.ndarray, gram: np.ndarray) -> FixedSide:
        """Hold one side fixed under these settings."""
        return FixedSide(vectors, mass, gram, self.unobserved, self.ridge, self.log_loss)

    def grown(self, n_items: int) -> Self:
        """Return a copy with room for items that have no rows yet."""
        extra = 0, n_items - len(self.item_mass)
        mass, counts = np.pad(self.item_mass, extra), np.pad(self.solved_counts, extra)
        return replace(self, item_mass=mass, solved_counts=counts)


@dataclass(frozen=True)
class Factorization:
    """The factors, and what it takes to solve further rows as the fit solved its own."""

    ranker: Factors
    weigher: Weigher
    terms: Terms
    priors: FittedPriors = (None, None)

    @classmethod
    def of(
        cls,
        objective: Objective,
        solution: Solution,
        weigher: Weigher,
        workers: Workers,
        priors: Priors = (None, None),
    ) -> Self:
        """Take over a solution. An id without rows gets the vector that its prior expects."""
        users, items, mass = solution.user_vectors, solution.item_vectors, objective.item_mass
        settings = objective.unobserved, objective.unobserved_power, objective.ridge
        gram = gramian(items, mass, workers)
        user_gram = gramian(users, objective.user_mass, workers)
        terms = Terms(*settings, objective.log_loss, mass, gram, objective.item_counts, user_gram)
        ranker = Factors.of(users, items, objective.user_counts > 0)
        fitted: list[FittedPrior | None] = [None, None]
        for side, (prior, vectors) in enumerate(zip(priors, (users, items), strict=True)):
            if prior is not None:
                fitted[side] = frozen = FittedPrior.of(prior, vectors.shape[1], workers)
                idle = prior.mass == 0
                vectors[idle] = frozen.centers[idle] + (frozen.cold - frozen.offset)
        return cls(ranker, weigher, terms, (fitted[USERS], fitted[ITEMS]))

    @property
    def click(self) -> Self:
        """The click head, as `TwoHeads` has one; this is nothing more."""
        return self

    @property
    def has_user_features(self) -> bool:
        """Whether users' vectors lean on their features."""
        prior = self.priors[USERS]
        return prior is not None and prior.encoding is not None and bool(prior.coef.any())

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that describe this."""
        return self.weigher.attributes()

    def fixed_items(self) -> FixedSide:
        """Hold the items fixed, for solving users."""
        return self.terms.fixed(self.ranker.items, self.terms.item_mass, self.terms.item_gram)

    def centers(self, side: int, rows: np.ndarray) -> np.ndarray | None:
        """Return what these rows of one side shrink toward, if not zero."""
        prior = self.priors[side]
        return None if prior is None else prior.at(rows)

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Factors:
        """Solve each user of a log against the fixed items."""
        entries = SparseRows(log.indptr(), log.items, *self.weigher.entries(log, grades, rows))
        mass, centers = np.ones(len(rows), dtype=np.float32), self.centers(USERS, rows)
        solved = self.fixed_items().solve(entries, mass, centers=centers, workers=workers)
        width = self.ranker.n_components
        return self.ranker.for_users(rows, solved[:, :width], np.diff(entries.indptr) > 0)

    def contributions(self, log: Log, grades: np.ndarray, user: int, item: int) -> np.ndarray:
        """Return the share of each of a fitted user's rows in their score for an item."""
        return self.split(log, grades, user, self.ranker.users[user], self.ranker.items[item])[0]

    def split_score(
        self, log: Log, grades: np.ndarray, item: int, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `contributions` for an unknown user, and their Hessian."""
        vector = self.fold_in(log, grades, np.array([UNKNOWN]), workers).users[0]
        return self.split(log, grades, UNKNOWN, vector, self.ranker.items[item])

    def split(
        self, log: Log, grades: np.ndarray, user: int, vector: np.ndarray, other: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Split the product of a user's solved vector and another by row; add their Hessian."""
        terms, past = self.terms, self.ranker.items[log.items].astype(np.float64)
        weights, targets = self.weigher.entries(log, grades, np.array([user]))
        if terms.log_loss:
            targets = working_targets(targets, past @ vector)
        curvature = weights - terms.unobserved * terms.item_mass[log.items]
        with serial_blas():
            hessian = past.T * curvature @ past + terms.unobserved * terms.item_gram
            hessian += max(terms.ridge, _LEAST_RIDGE) * np.eye(len(hessian))
            direction = np.linalg.solve(hessian, other)
        return weights * targets * (past @ direction), hessian

    def resolved(self, growth: Growth, items: ItemRows, workers: Workers) -> "Factorization":
        """Solve a grown log's touched users, then these items."""
        return resolved(self, growth, items, workers)

    def with_users(self, new: UserRows, n_users: int, workers: Workers) -> Self:
        """Replace or add users, who are solved as unknown ones."""
        unknown = np.full(len(new.users), UNKNOWN)
        solved = whole(self.fold_in(new.log, new.grades, unknown, workers).users)
        ranker = self.ranker.with_users(new.users, n_users, solved)
        return replace(self, ranker=ranker, terms=replace(self.terms, user_gram=None))

    def restricted(self, left: Remainder) -> Self:
        """Drop the forgotten ids; all other vectors stay."""
        ranker, terms = self.ranker.restricted(left), self.terms
        mass, counts = left.items.rows(terms.item_mass), left.items.rows(terms.solved_counts)
        gram = gramian(whole(ranker.items), mass)
        terms = replace(terms, item_mass=mass, item_gram=gram, solved_counts=counts, user_gram=None)
        priors = restricted_priors(self.priors, left)
        return type(self)(ranker, self.weigher.restricted(left), terms, priors)

    def with_new_ids(self, side: int, design: Any) -> Self:
        """Append users or items that have only features; that side must have a prior."""
        ranker, priors = self.ranker, list(self.priors)
        vectors, prior = [ranker.users, ranker.items], priors[side]
        assert prior is not None
        priors[side], new = prior.extended(len(vectors[side]), design)
        vectors[side] = np.vstack([whole(vectors[side]), new])
        ranker = replace(ranker, users=vectors[USERS], items=vectors[ITEMS])
        terms = self.terms.grown(len(ranker.items))
        return replace(self, ranker=ranker, terms=terms, priors=(priors[USERS], priors[ITEMS]))
