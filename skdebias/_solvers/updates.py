"""Bring a factorisation up to date with a grown log, by solving some rows in the present basis."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._algebra import gramian
from .._data.history import History, UserRows
from .._data.pairs import group_pairs, row_offsets, sums_by
from .._data.patched import whole
from .._threads import Workers
from .._weights.growth import Growth
from .._weights.weighers import item_mass
from .objective import ITEMS, USERS
from .rows import FixedSide, SparseRows

if TYPE_CHECKING:
    from .factorization import Factorization

_FEW_ROWS = 1000  # up to here an update solves exactly; beyond, a few steps from the old vectors
_UPDATE_STEPS = 3
_STALE_GROWTH = 1.2


class ItemRows(NamedTuple):
    """Sorted items, all the rows of their users, and which `entries` of those are the items'."""

    items: np.ndarray
    raters: UserRows
    entries: np.ndarray

    @classmethod
    def of(cls, history: History, items: np.ndarray) -> ItemRows:
        """Look up the rows."""
        raters = history.of_rows(history.users_of(items))
        return cls(items, raters, np.flatnonzero(np.isin(raters.log.items, items)))

    def places(self) -> np.ndarray:
        """Return the place in `items` of each entry's item."""
        return self.items.searchsorted(self.raters.log.items[self.entries]).astype(np.int32)


def stale_items(model: Factorization, history: History) -> ItemRows:
    """Find the items that are new, or have grown by a fifth since they were last solved."""
    solved = model.terms.grown(len(history.item_map)).solved_counts
    return ItemRows.of(history, np.flatnonzero(history.totals.rows > _STALE_GROWTH * solved))


def resolved(
    model: Factorization, growth: Growth, chosen: ItemRows, workers: Workers
) -> Factorization:
    """Solve the touched users, then the chosen items."""
    n_items, nothing = len(growth.history.item_map), np.arange(0)
    model = replace(
        model,
        ranker=model.ranker.with_items(nothing, n_items, model.ranker.items[nothing]),
        weigher=model.weigher.updated(growth),
        terms=model.terms.grown(n_items),
    )
    model = _solve_users(model, growth, workers)
    return _solve_items(model, growth.history, chosen, workers) if len(chosen.items) else model


def _solve_users(model: Factorization, growth: Growth, workers: Workers) -> Factorization:
    (users, log, grades), ranker, terms = growth.touched, model.ranker, model.terms
    entries = SparseRows(log.indptr(), log.items, *model.weigher.entries(log, grades, users))
    old = ranker.user_vectors(np.where(users < len(ranker.users), users, -1))
    ones = np.ones(len(users), dtype=np.float32)
    new = _solved(model, USERS, users, entries, ones, old, model.fixed_items(), workers)
    # Solving a user whose first rows are all on new items would zero both.
    had_rows = growth.before.has_rows(users)
    uninformed = ~had_rows & (sums_by(log.users, terms.item_mass[log.items], len(users)) == 0)
    new[uninformed] = old[uninformed]
    if (gram := terms.user_gram) is not None and not growth.regraded:
        gram = gram + gramian(new, ones) - gramian(old, had_rows.astype(np.float32))
    return replace(
        model,
        ranker=ranker.with_users(users, len(growth.history.user_map), new),
        terms=replace(terms, user_gram=None if growth.regraded else gram),
    )


def _solve_items(
    model: Factorization, history: History, chosen: ItemRows, workers: Workers
) -> Factorization:
    (items, (raters, log, grades), own), ranker, terms = chosen, model.ranker, model.terms
    groups = group_pairs(chosen.places(), log.users[own], (len(items), len(raters)), workers)
    weighed = (values[own[groups.order]] for values in model.weigher.entries(log, grades, raters))
    entries = SparseRows(row_offsets(groups.rows, len(items)), groups.columns, *weighed)
    totals, old, user_gram = history.totals, ranker.items[items], terms.user_gram
    mass = item_mass(totals.inverse_grades, totals.rows, terms.unobserved_power)[items]
    if user_gram is None:
        active = history.has_rows(np.arange(len(ranker.users))).astype(np.float32)
        user_gram = gramian(whole(ranker.users), active, workers)
    fixed = terms.fixed(ranker.users[raters], np.ones(len(raters), np.float32), user_gram)
    new = _solved(model, ITEMS, items, entries, mass, old, fixed, workers)
    new[mass == 0] = 0  # it has no rows left

    item_gram = terms.item_gram + gramian(new, mass) - gramian(old, terms.item_mass[items])
    masses, counts = terms.item_mass.copy(), terms.solved_counts.copy()
    masses[items], counts[items] = mass, totals.rows[items]
    return replace(
        model,
        ranker=ranker.with_items(items, len(masses), new),
        terms=replace(
            terms, item_mass=masses, item_gram=item_gram, solved_counts=counts, user_gram=user_gram
        ),
    )


def _solved(
    model: Factorization,
    side: int,
    rows: np.ndarray,
    entries: SparseRows,
    mass: np.ndarray,
    start: np.ndarray,
    fixed: FixedSide,
    workers: Workers,
) -> np.ndarray:
    vectors = fixed.solve(
        entries,
        mass,
        start=start,
        centers=model.centers(side, rows),
        n_steps=_UPDATE_STEPS if len(rows) > _FEW_ROWS else None,
        workers=workers,
    )
    if not np.isfinite(vectors.sum()):
        raise ValueError("The update diverged: refit with a higher alpha.")
    return vectors[:, : start.shape[1]]
