"""Bring a factorisation up to date with a grown log, by solving some rows in the present basis."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._algebra import gramian
from .._data.events import Log
from .._data.history import History
from .._data.pairs import group_pairs, offsets, sums_by
from .._rankers.factors import with_rows
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.weighers import item_exposure, item_mass
from .objective import ITEMS, USERS
from .rows import FixedSide, SparseRows

if TYPE_CHECKING:
    from .factorization import Factorization, Terms

_FEW_ROWS = 1000  # up to here an update solves exactly; beyond, a few steps from the old vectors
_UPDATE_STEPS = 3
_STALE_GROWTH = 1.2


def stale_items(model: Factorization, log: Log) -> np.ndarray:
    """Mark the items that are new, or have grown by a fifth since they were last solved."""
    solved = model.terms.grown(log.shape[1]).solved_counts
    return sums_by(log.items, None, log.shape[1]) > _STALE_GROWTH * solved


def resolved(
    model: Factorization,
    before: History,
    data: GradedLog,
    users: np.ndarray,
    items: np.ndarray,
    workers: Workers,
) -> Factorization:
    """Solve the marked users, then the marked items, on the log that `before` has grown into."""
    log, old = data.log, model.ranker
    n_users, n_items = log.shape
    # The draft owns copies of the arrays that the two solves write into.
    draft = replace(
        model,
        ranker=replace(
            old,
            users=with_rows(old.users, n_users, old.average_user),
            items=with_rows(old.items, n_items, 0),
        ),
        weigher=model.weigher.refitted(data),
        terms=model.terms.grown(n_items),
    )
    weighed = draft.weigher.entries(log, data.grades, np.arange(n_users))
    entries = SparseRows(log.indptr(), log.items, *weighed)
    _solve_users(draft, log, entries, users & _informed(before, log, draft.terms), workers)
    if items.any():
        draft = _solve_items(draft, data, entries, items, workers)
    if not np.isfinite(draft.ranker.users.sum() + draft.ranker.items.sum()):
        raise ValueError("The update diverged: refit with a higher alpha.")
    return draft


def _informed(before: History, log: Log, terms: Terms) -> np.ndarray:
    """Mark all users but those whose first rows are all on new items: solving would zero both."""
    had_rows = np.pad(np.diff(before.indptr) > 0, (0, log.shape[0] - len(before.user_map)))
    first = np.flatnonzero(~had_rows[log.users])
    return had_rows | (
        sums_by(log.users[first], terms.item_mass[log.items[first]], log.shape[0]) > 0
    )


def _solve_users(
    draft: Factorization, log: Log, entries: SparseRows, chosen: np.ndarray, workers: Workers
) -> None:
    rows = np.flatnonzero(chosen)
    indptr = offsets(np.diff(entries.indptr)[rows])
    keep = slice(None) if indptr[-1] == len(log) else chosen[log.users]
    own = SparseRows(indptr, *(array[keep] for array in entries[1:]))
    _solve_in_place(draft, USERS, rows, own, np.ones(len(rows)), draft.fixed_items(), workers)


def _solve_items(
    draft: Factorization, data: GradedLog, entries: SparseRows, chosen: np.ndarray, workers: Workers
) -> Factorization:
    log, terms, ranker = data.log, draft.terms, draft.ranker
    keep = np.flatnonzero(chosen[log.items])
    groups = group_pairs(log.items[keep], log.users[keep], log.shape[::-1], workers)
    rows, counts = np.unique(groups.rows, return_counts=True)
    order, active = keep[groups.order], (np.diff(entries.indptr) > 0).astype(np.float32)
    own = SparseRows(
        offsets(counts), groups.columns, entries.weights[order], entries.targets[order]
    )
    mass = _item_mass(data, terms.unobserved_power)[rows]
    fixed = terms.fixed(ranker.users, active, gramian(ranker.users, active, workers))
    _solve_in_place(draft, ITEMS, rows, own, mass, fixed, workers)
    emptied = np.setdiff1d(np.flatnonzero(chosen), rows)
    ranker.items[emptied] = terms.item_mass[emptied] = terms.solved_counts[emptied] = 0
    terms.item_mass[rows], terms.solved_counts[rows] = mass, counts
    gram = gramian(ranker.items, terms.item_mass, workers)
    return replace(draft, terms=replace(terms, item_gram=gram))


def _item_mass(data: GradedLog, power: float) -> np.ndarray:
    items, n_items = data.log.items, data.log.shape[1]
    if not power:
        return np.ones(n_items, dtype=np.float32)
    exposure = item_exposure(items, data.grades, n_items)
    return item_mass(exposure, sums_by(items, None, n_items), power)


def _solve_in_place(
    draft: Factorization,
    side: int,
    rows: np.ndarray,
    entries: SparseRows,
    mass: np.ndarray,
    fixed: FixedSide,
    workers: Workers,
) -> None:
    vectors = (draft.ranker.users, draft.ranker.items)[side]
    solved = fixed.solve(
        entries,
        mass,
        start=vectors[rows],
        centers=draft.centers(side, rows),
        n_steps=_UPDATE_STEPS if len(rows) > _FEW_ROWS else None,
        workers=workers,
    )
    vectors[rows] = solved[:, : vectors.shape[1]]
