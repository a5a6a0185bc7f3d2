"""A fitted factorisation, in which each id's best vector is a small least-squares problem."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._algebra import gramian
from ..._data.encoding import Encoding
from ..._data.events import Log
from ..._data.features import ITEMS, USERS
from ..._data.history import UserRows
from ..._data.pairs import sums_by
from ..._data.patched import whole
from ..._rankers.factors import DotProducts
from ..._threads import SERIAL, Workers
from ..._weights.kept_log import KeptLog
from ..._weights.log_update import LogUpdate
from ..._weights.weighting import Weighting
from ..feature_prior import FittedPriors, described_priors, restricted_priors
from ..vectors import VectorPart
from .normal_equations import NormalEquations
from .objective import SparseRows, item_mass, working_targets
from .rows import FixedSide

_LEAST_RIDGE = 1e-9
# An update solves up to this many ids exactly, and more by a few steps from their old vectors.
_MOST_SOLVED_EXACTLY, _UPDATE_STEPS = 1000, 3


@dataclass(frozen=True, eq=False)
class Factors(VectorPart):
    """The vectors, and what it takes to solve further rows as the fit solved its own.

    `report` holds the fitted attributes that describe how the fit went.
    """

    kind = "factors"

    weighting: Weighting
    equations: NormalEquations
    priors: FittedPriors
    report: dict[str, Any]

    def attributes(self) -> dict[str, Any]:
        return self.report

    def entries(self, log: Log, grades: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' weights and targets."""
        return self.weighting.entries(log, grades)

    def fold_in(self, rows: UserRows, workers: Workers) -> np.ndarray:
        mass, centers = np.ones(len(rows.users), np.float32), self._centers(USERS, rows.users)
        fixed = self._fixed_items()
        solved = fixed.solve(self._by_user(rows), mass, centers=centers, workers=workers)
        return solved[:, : len(self.items.average)]

    def split(self, rows: UserRows) -> DotProducts:
        return DotProducts(self.shares_and_hessian(rows)[0], self.items)

    def shares_and_hessian(self, rows: UserRows) -> tuple[np.ndarray, np.ndarray]:
        """Split a user's vector, H⁻¹·Σ w·t·q, over their rows; H is their loss's Hessian."""
        (_, log, grades), equations = rows, self.equations
        past, (weights, targets) = self.items[log.items].astype(float), self.entries(log, grades)
        if equations.log_loss:
            targets = working_targets(targets, past @ self.fold_in(rows, SERIAL)[0])
        curvature = weights - equations.unobserved * equations.item_mass[log.items]
        hessian = past.T * curvature @ past + equations.unobserved * equations.item_gram
        hessian += max(equations.ridge, _LEAST_RIDGE) * np.eye(len(hessian))
        shares = np.linalg.solve(hessian, past.T * (weights * targets)).T
        return np.ascontiguousarray(shares, dtype=np.float32), hessian

    def feature_encoding(self, side: int) -> Encoding | None:
        prior = self.priors[side]
        return None if prior is None else prior.encoding

    def uses_features(self, side: int) -> bool:
        prior = self.priors[side]
        return prior is not None and prior.encoding is not None and bool(prior.coef.any())

    def described(self, side: int, rows: np.ndarray, design: Any) -> Self:
        if self.feature_encoding(side) is None:
            return self
        part = replace(self, priors=described_priors(self.priors, side, rows, design))
        if side == ITEMS:
            return part.with_items(
                rows, part.expected(ITEMS, rows), np.zeros(len(rows), np.float32)
            )
        users = self.users.with_rows(rows, part.expected(USERS, rows))
        return replace(part, users=users, equations=replace(self.equations, user_gram=None))

    def expected(self, side: int, rows: np.ndarray) -> np.ndarray:
        """Return the vectors of ids that have no rows."""
        if (prior := self.priors[side]) is not None:
            return prior.expected(rows)
        return np.tile(self.users.average * (side == USERS), (len(rows), 1))

    def padded_to(self, n_users: int, n_items: int) -> Self:
        mass = np.pad(self.equations.item_mass, (0, n_items - len(self.items)))
        equations = replace(self.equations, item_mass=mass)
        return replace(super().padded_to(n_users, n_items), equations=equations)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Solve the touched users, and then the stale items, each from all of its rows."""
        part = self.with_solved_users(update, workers) if len(update.touched_users) else self
        return part.with_solved_items(update, workers) if len(update.stale_items) else part

    def with_solved_users(self, update: LogUpdate, workers: Workers) -> Self:
        """Solve an update's touched users, and bring the users' Gramian up to date."""
        (users, log, _), equations = update.touched, self.equations
        old, ones = self.users[users], np.ones(len(users), dtype=np.float32)
        given = self._by_user(update.touched), ones, old, self._centers(USERS, users)
        new = _solved(self._fixed_items(), *given, workers)
        # Solving a user whose rows are all on new items would zero both.
        uninformed = sums_by(log.users, equations.item_mass[log.items], len(users)) == 0
        new[uninformed] = self.expected(USERS, users[uninformed])

        gram = None if update.regraded else equations.user_gram
        if gram is not None:
            had, has = (own.has_rows(users) * ones for own in (update.before, update.history))
            gram = gram + gramian(new, has) - gramian(old, had)
        equations = replace(equations, user_gram=gram)
        return replace(self, users=self.users.with_rows(users, new), equations=equations)

    def with_solved_items(self, update: LogUpdate, workers: Workers) -> Self:
        """Solve an update's stale items."""
        (items, (raters, log, grades), own), history = update.stale, update.history
        pairs, shape = (update.stale.places(), log.users[own]), (len(items), len(raters))
        values = self.entries(log.take(own), grades[own])
        entries = SparseRows.grouped(pairs, shape, *values, workers=workers)
        if (gram := self.equations.user_gram) is None:
            active = history.has_rows(np.arange(len(self.users))).astype(np.float32)
            gram = gramian(whole(self.users.vectors), active, workers)
        equations = replace(self.equations, user_gram=gram)
        ones, totals = np.ones(len(raters), np.float32), history.totals
        fixed = equations.fixed(self.users[raters], ones, gram)
        mass = item_mass(totals.inverse_grades, totals.rows, equations.unobserved_power)[items]
        new = _solved(fixed, entries, mass, self.items[items], self._centers(ITEMS, items), workers)
        new[mass == 0] = self.expected(ITEMS, items[mass == 0])  # it has no rows left
        return replace(self, equations=equations).with_items(items, new, mass)

    def with_items(self, items: np.ndarray, vectors: np.ndarray, mass: np.ndarray) -> Self:
        """Replace some items' vectors and masses."""
        equations = self.equations.with_items(items, self.items[items], vectors, mass)
        return replace(self, items=self.items.with_rows(items, vectors), equations=equations)

    def restricted(self, kept: KeptLog) -> Self:
        part, mass = super().restricted(kept), kept.items.rows(self.equations.item_mass)
        gram = gramian(whole(part.items.vectors), mass)
        equations = replace(self.equations, item_mass=mass, item_gram=gram, user_gram=None)
        return replace(part, equations=equations, priors=restricted_priors(self.priors, kept))

    def _by_user(self, rows: UserRows) -> SparseRows:
        return SparseRows(rows.log.indptr(), rows.log.items, *self.entries(rows.log, rows.grades))

    def _fixed_items(self) -> FixedSide:
        equations = self.equations
        return equations.fixed(self.items.vectors, equations.item_mass, equations.item_gram)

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
