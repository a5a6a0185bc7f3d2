"""A fitted factorisation, in which each id's best vector is a small least-squares problem."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol, Self, cast

import numpy as np

from .._algebra import gramian
from .._data.encoding import Encoding
from .._data.events import Log
from .._data.features import ITEMS, USERS
from .._data.history import History, ItemRows, UserRows
from .._data.pairs import group_pairs, row_offsets, sums_by
from .._data.patched import whole
from .._rankers.factors import Factors
from .._rankers.protocol import UNKNOWN
from .._solvers.feature_prior import FittedPrior, FittedPriors, Priors, restricted_priors
from .._solvers.mf.normal_equations import NormalEquations
from .._solvers.mf.objective import Objective, working_targets
from .._solvers.mf.rows import FixedSide, SparseRows
from .._solvers.mf.training import Solution
from .._threads import SERIAL, Workers, serial_blas
from .._weights.kept_log import KeptLog
from .._weights.log_update import STALE_GROWTH, LogUpdate
from .._weights.weighers import Weigher, item_mass
from .protocol import ClickHead, Explained, Model

_LEAST_RIDGE = 1e-9
# An update solves up to this many ids exactly, and more by a few steps from their old vectors.
_MOST_SOLVED_EXACTLY, _UPDATE_STEPS = 1000, 3


class FactorModel(ClickHead, Protocol):
    """What a `Factorization` can do beyond any model, alone or as the click head of two."""

    if TYPE_CHECKING:

        @property
        def ranker(self) -> Factors:
            """Scores the fitted users and items."""

    @property
    @abstractmethod
    def factorization(self) -> "Factorization":
        """The click head."""

    @abstractmethod
    def with_weigher(self, weigher: Weigher) -> Self:
        """Weigh later rows by another rule."""

    @abstractmethod
    def with_users(self, new: UserRows, n_users: int, workers: Workers) -> Self:
        """Replace or add users, who are solved as unknown ones."""

    @abstractmethod
    def user_vectors_by_head(self) -> tuple[np.ndarray, ...]:
        """Return all that is known of the users: an (n_users, width) array for each head."""

    @abstractmethod
    def without_users(self) -> Self:
        """Keep only the items' side, and the average user."""

    @abstractmethod
    def with_user_vectors(self, *by_head: np.ndarray) -> Self:
        """Give a model that has no users those of `user_vectors_by_head`."""

    @abstractmethod
    def split_score(
        self, log: Log, grades: np.ndarray, item: int, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `contributions` for an unknown user, and the Hessian of their click vector."""


def factor_model(model: Model) -> FactorModel:
    """Unwrap the model of an estimator that fits a factorisation."""
    return cast(FactorModel, model.core)


@dataclass(frozen=True, eq=False)
class Factorization(FactorModel):
    """The factors, and what it takes to solve further rows as the fit solved its own."""

    ranker: Factors
    weigher: Weigher
    equations: NormalEquations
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
        users, items = solution.user_vectors, solution.item_vectors
        equations = NormalEquations.of(objective, users, items, workers)
        ranker = Factors.of(users, items, objective.user_counts > 0)
        fitted: list[FittedPrior | None] = [None, None]
        for side, (prior, vectors) in enumerate(zip(priors, (users, items), strict=True)):
            if prior is not None:
                fitted[side] = frozen = FittedPrior.of(prior, vectors.shape[1], workers)
                idle = prior.mass == 0
                vectors[idle] = frozen.centers[idle] + (frozen.cold - frozen.offset)
        return cls(ranker, weigher, equations, (fitted[USERS], fitted[ITEMS]))

    @property
    def factorization(self) -> Self:
        return self

    def feature_encoding(self, side: int) -> Encoding | None:
        prior = self.priors[side]
        return None if prior is None else prior.encoding

    def uses_features(self, side: int) -> bool:
        prior = self.priors[side]
        return prior is not None and prior.encoding is not None and bool(prior.coef.any())

    def attributes(self) -> dict[str, Any]:
        return self.weigher.attributes()

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Factors:
        """Solve each user of a log against the fixed items."""
        entries = SparseRows(log.indptr(), log.items, *self.weigher.entries(log, grades, rows))
        mass, centers = np.ones(len(rows), dtype=np.float32), self._centers(USERS, rows)
        solved = self._fixed_items().solve(entries, mass, centers=centers, workers=workers)
        width = self.ranker.n_components
        return self.ranker.for_users(rows, solved[:, :width], np.diff(entries.indptr) > 0)

    def stale_items(self, update: LogUpdate) -> ItemRows:
        """Find the items that are new, or have grown by a fifth since they were last solved."""
        history = update.history
        solved = self.equations.padded_to(len(history.item_map)).solved_counts
        return ItemRows.of(history, np.flatnonzero(history.totals.rows > STALE_GROWTH * solved))

    def solved_again(self, update: LogUpdate, stale: ItemRows, workers: Workers) -> Self:
        """Run half an epoch of ALS on the touched users, and then on the stale items.

        Each is solved from all of its rows, old and new. No other vector moves.
        """
        n_items, no_items = len(update.history.item_map), np.arange(0)
        with_new_items = replace(  # whose vectors start at zero
            self,
            ranker=self.ranker.with_items(no_items, n_items, self.ranker.items[no_items]),
            weigher=self.weigher.updated(update),
            equations=self.equations.padded_to(n_items),
        )
        model = with_new_items.with_solved_users(update, workers)
        return model.with_solved_items(update.history, stale, workers)

    def with_solved_users(self, update: LogUpdate, workers: Workers) -> Self:
        """Solve an update's touched users, and bring the users' Gramian up to date."""
        (users, log, grades), ranker, equations = update.touched, self.ranker, self.equations
        entries = SparseRows(log.indptr(), log.items, *self.weigher.entries(log, grades, users))
        old = ranker.user_vectors(np.where(users < len(ranker.users), users, UNKNOWN))
        ones = np.ones(len(users), dtype=np.float32)
        centers = self._centers(USERS, users)
        new = _solved(self._fixed_items(), entries, ones, old, centers, workers)
        # Solving a user whose first rows are all on new items would zero both.
        had_rows = update.before.has_rows(users)
        on_known_items = sums_by(log.users, equations.item_mass[log.items], len(users)) > 0
        uninformed = ~had_rows & ~on_known_items
        new[uninformed] = old[uninformed]

        gram = None if update.regraded else equations.user_gram
        if gram is not None:
            gram = gram + gramian(new, ones) - gramian(old, had_rows.astype(np.float32))
        ranker = ranker.with_users(users, len(update.history.user_map), new)
        return replace(self, ranker=ranker, equations=replace(equations, user_gram=gram))

    def with_solved_items(self, history: History, stale: ItemRows, workers: Workers) -> Self:
        """Solve some items, and bring the items' Gramian up to date."""
        (items, (raters, log, grades), own), ranker, equations = stale, self.ranker, self.equations
        if len(items) == 0:
            return self
        by_item = group_pairs(stale.places(), log.users[own], (len(items), len(raters)), workers)
        weights, targets = self.weigher.entries(log, grades, raters)
        order, indptr = own[by_item.order], row_offsets(by_item.rows, len(items))
        entries = SparseRows(indptr, by_item.columns, weights[order], targets[order])

        if (gram := equations.user_gram) is None:
            active = history.has_rows(np.arange(len(ranker.users))).astype(np.float32)
            gram = gramian(whole(ranker.users), active, workers)
        fixed = equations.fixed(ranker.users[raters], np.ones(len(raters), np.float32), gram)
        totals, old = history.totals, ranker.items[items]
        mass = item_mass(totals.inverse_grades, totals.rows, equations.unobserved_power)[items]
        new = _solved(fixed, entries, mass, old, self._centers(ITEMS, items), workers)
        new[mass == 0] = 0  # it has no rows left

        equations = equations.with_items(items, old, new, mass, totals.rows[items])
        ranker = ranker.with_items(items, len(equations.item_mass), new)
        return replace(self, ranker=ranker, equations=replace(equations, user_gram=gram))

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids; all other vectors stay."""
        ranker, mass = self.ranker.restricted(kept), kept.items.rows(self.equations.item_mass)
        equations = replace(
            self.equations,
            item_mass=mass,
            item_gram=gramian(whole(ranker.items), mass),
            solved_counts=kept.items.rows(self.equations.solved_counts),
            user_gram=None,
        )
        priors = restricted_priors(self.priors, kept)
        return type(self)(ranker, self.weigher.restricted(kept), equations, priors)

    def with_weigher(self, weigher: Weigher) -> Self:
        return replace(self, weigher=weigher)

    def with_new_ids(self, side: int, history: History, design: Any) -> Self:
        ranker, priors = self.ranker, list(self.priors)
        equations = self.equations.padded_to(len(history.item_map))
        if (prior := priors[side]) is None or prior.encoding is None:
            return replace(self, ranker=ranker.padded_to(history), equations=equations)
        vectors = [ranker.users, ranker.items]
        priors[side], new = prior.extended(len(vectors[side]), design)
        vectors[side] = np.vstack([whole(vectors[side]), new])
        ranker = replace(ranker, users=vectors[USERS], items=vectors[ITEMS])
        return type(self)(ranker, self.weigher, equations, (priors[USERS], priors[ITEMS]))

    def with_users(self, new: UserRows, n_users: int, workers: Workers) -> Self:
        unknown = np.full(len(new.users), UNKNOWN)
        solved = whole(self.fold_in(new.log, new.grades, unknown, workers).users)
        ranker = self.ranker.with_users(new.users, n_users, solved)
        return replace(self, ranker=ranker, equations=replace(self.equations, user_gram=None))

    def user_vectors_by_head(self) -> tuple[np.ndarray, ...]:
        return (whole(self.ranker.users),)

    def without_users(self) -> Self:
        return replace(self, ranker=self.ranker.without_users())

    def with_user_vectors(self, *by_head: np.ndarray) -> Self:
        users = np.ascontiguousarray(by_head[0][:, : self.ranker.n_components])
        return replace(self, ranker=replace(self.ranker, users=users))

    def contributions(self, score: Explained) -> np.ndarray:
        vectors = self.user_vector(score), self.ranker.items[score.item]
        return self.split(score.log, score.grades, score.user, *vectors)[0]

    def user_vector(self, score: Explained) -> np.ndarray:
        """Return the vector of the user whose score is explained."""
        if score.folded_in:
            return self.fold_in(*score.rows, SERIAL).users[0]
        return self.ranker.users[score.user]

    def split_score(
        self, log: Log, grades: np.ndarray, item: int, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray]:
        vector = self.fold_in(log, grades, np.array([UNKNOWN]), workers).users[0]
        return self.split(log, grades, UNKNOWN, vector, self.ranker.items[item])

    def split(
        self, log: Log, grades: np.ndarray, user: int, vector: np.ndarray, other: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Split the product of a user's solved `vector` and any `other` by row, and return H too.

        The vector is H⁻¹·Σ w·t·q over the user's rows, where H is the Hessian of their loss.
        """
        equations, past = self.equations, self.ranker.items[log.items].astype(np.float64)
        weights, targets = self.weigher.entries(log, grades, np.array([user]))
        if equations.log_loss:
            targets = working_targets(targets, past @ vector)
        curvature = weights - equations.unobserved * equations.item_mass[log.items]
        with serial_blas():
            hessian = past.T * curvature @ past + equations.unobserved * equations.item_gram
            hessian += max(equations.ridge, _LEAST_RIDGE) * np.eye(len(hessian))
            direction = np.linalg.solve(hessian, other)
        return weights * targets * (past @ direction), hessian

    def _fixed_items(self) -> FixedSide:
        equations = self.equations
        return equations.fixed(self.ranker.items, equations.item_mass, equations.item_gram)

    def _centers(self, side: int, rows: np.ndarray) -> np.ndarray | None:
        """Return what these rows of one side shrink toward, if not zero."""
        prior = self.priors[side]
        return None if prior is None else prior.at(rows)


def _solved(
    fixed: FixedSide,
    entries: SparseRows,
    mass: np.ndarray,
    start: np.ndarray,
    centers: np.ndarray | None,
    workers: Workers,
) -> np.ndarray:
    n_steps = _UPDATE_STEPS if len(start) > _MOST_SOLVED_EXACTLY else None
    vectors = fixed.solve(
        entries, mass, start=start, centers=centers, n_steps=n_steps, workers=workers
    )
    if not np.isfinite(vectors.sum()):
        raise ValueError("The update diverged: refit with a higher alpha.")
    return vectors[:, : start.shape[1]]
