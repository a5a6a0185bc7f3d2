"""Models that minimise the weighted objective: their fold-in, explanations and updates."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._data.checks import check_count
from .._data.ids import IdMap
from .._data.log import Log
from .._data.pairs import group_pairs, offsets, sums_by
from .._fitting import progress, report_epoch
from .._serving.link import Link
from .._serving.neighbors import known_rows
from .._solvers.basis import gramian
from .._solvers.objective import Objective, working_targets
from .._solvers.rows import FixedSide, Rows
from .._solvers.training import Plan, Solution, train
from .._threads import Workers, serial_blas
from ..preprocessing._grading import GradedLog
from .base import BaseRecommender

_FEW_ROWS = 1000  # up to here an update solves exactly; beyond, a few steps from the old vectors
_UPDATE_STEPS = 3
_STALE_GROWTH = 1.2


@dataclass(frozen=True)
class Terms:
    """The objective's fitted settings, with what solving a user needs to know of the items."""

    unobserved: float
    ridge: float
    log_loss: bool
    item_mass: np.ndarray
    item_gram: np.ndarray
    solved_counts: np.ndarray  # each item's number of rows when its vector was last solved

    def fixed(self, vectors: np.ndarray, mass: np.ndarray, gram: np.ndarray) -> FixedSide:
        """Hold one side fixed under these settings."""
        return FixedSide(vectors, mass, gram, self.unobserved, self.ridge, self.log_loss)

    def grown(self, n_items: int) -> "Terms":
        """Make room for items that have no rows yet."""
        extra = 0, n_items - len(self.item_mass)
        mass, counts = np.pad(self.item_mass, extra), np.pad(self.solved_counts, extra)
        return replace(self, item_mass=mass, solved_counts=counts)


class WeightedRecommender(BaseRecommender):
    """A factorisation in which each user's best vector is a small least-squares problem."""

    verbose: int
    _terms: Terms

    def explain(self, user: Any, item: Any, k: int = 10) -> pd.DataFrame:
        """List the user's past items that contribute most to an item's score.

        A user's vector is linear in their grades, so the dot product with the item splits exactly
        into one term per past item (plus one from the user's features, which is not listed).

        Parameters
        ----------
        user, item : id
            One known user and one known item.
        k : int, default=10
            How many past items to list.

        Returns
        -------
        DataFrame
            Columns ``item``, ``rank`` (from 1) and ``contribution``, largest first.
        """
        model = self._snapshot()
        check_count(k, "k")
        history = model._history
        rows = (
            known_rows(user, history.user_map, "user"),
            known_rows(item, history.item_map, "item"),
        )
        if len(rows[0]) != 1 or len(rows[1]) != 1:
            raise ValueError("explain takes one user and one item.")
        log, grades = history.of_users(IdMap.of_sorted(history.user_map.ids[rows[0]]))
        shares, _ = model._contributions(log, grades, rows[1][0], model.user_factors_[rows[0][0]])
        order = np.argsort(-shares, kind="stable")[:k]
        ranks = np.arange(1, len(order) + 1)
        past = history.item_map.ids[log.items[order]]
        return pd.DataFrame({"item": past, "rank": ranks, "contribution": shares[order]})

    @abstractmethod
    def _weigh(self, log: Log, grades: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the float32 weights and targets of a log that holds all its users' rows."""

    def _refresh(self, data: GradedLog) -> np.ndarray:
        """Refit what the weights depend on to a grown log, and return each item's mass."""
        return np.ones(data.log.shape[1], dtype=np.float32)

    def _centers(self, side: int, rows: np.ndarray) -> np.ndarray | None:
        """Return what these rows shrink toward, if not zero; -1 is an id without features."""
        return None

    def _train(
        self, objective: Objective, plan: Plan, seed: int, workers: Workers, **options: Any
    ) -> Solution:
        with progress(self, plan.max_iter) as bar:
            on_epoch = partial(report_epoch, bar)
            solution = train(objective, plan, seed, workers, on_epoch=on_epoch, **options)
            bar.total = bar.n
        self.loss_curve_, self.n_iter_ = solution.losses, len(solution.losses)
        return solution

    def _adopt(
        self,
        data: GradedLog,
        objective: Objective,
        solution: Solution,
        link: Link,
        workers: Workers,
    ) -> None:
        mass = objective.item_mass
        gram = gramian(solution.item_vectors, mass, workers)
        settings = objective.unobserved, objective.ridge, objective.log_loss
        self._terms = Terms(*settings, mass, gram, objective.item_counts)
        self._publish(data, solution.user_vectors, solution.item_vectors, link)

    def _item_side(self) -> FixedSide:
        return self._terms.fixed(self.item_factors_, self._terms.item_mass, self._terms.item_gram)

    def _solve_users(
        self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers
    ) -> np.ndarray:
        entries = Rows(log.indptr(), log.items, *self._weigh(log, grades))
        mass, centers = np.ones(len(rows), dtype=np.float32), self._centers(0, rows)
        solved = self._item_side().solve(entries, mass, centers=centers, workers=workers)
        return solved[:, : self.item_factors_.shape[1]]

    def _contributions(
        self, log: Log, grades: np.ndarray, item: int, vector: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's share in one user's score for an item, and that user's Hessian."""
        terms, past = self._terms, self.item_factors_[log.items].astype(np.float64)
        weights, targets = self._weigh(log, grades)
        if terms.log_loss:
            targets = working_targets(targets, past @ vector)
        curvature = weights - terms.unobserved * terms.item_mass[log.items]
        with serial_blas():
            hessian = past.T * curvature @ past + terms.unobserved * terms.item_gram
            hessian += max(terms.ridge, 1e-9) * np.eye(len(hessian))
            direction = np.linalg.solve(hessian, self.item_factors_[item])
        return weights * targets * (past @ direction), hessian

    def _update(self, data: GradedLog, touched: np.ndarray, workers: Workers) -> None:
        """Solve the touched users, then the items that are new or have grown by a fifth."""
        log = data.log
        counts = sums_by(log.items, None, log.shape[1])
        self._terms = self._terms.grown(log.shape[1])
        stale = counts > _STALE_GROWTH * self._terms.solved_counts
        users = np.zeros(log.shape[0], dtype=bool)
        users[touched] = True
        self._resolve(data, users, stale, workers)

    def _resolve(
        self, data: GradedLog, users: np.ndarray, items: np.ndarray, workers: Workers
    ) -> None:
        """Adopt a grown log, and solve the marked users, then items, in the present basis."""
        log, informed = data.log, np.diff(self._history.indptr)
        mass = self._refresh(data)
        self._remember(data)
        entries = Rows(self._history.indptr, log.items, *self._weigh(log, data.grades))
        self.user_factors_ = with_rows(self.user_factors_, log.shape[0], self._averages[0])
        self.item_factors_ = with_rows(self.item_factors_, log.shape[1], 0)
        self._terms = self._terms.grown(log.shape[1])
        # A user whose first rows are all on new items stays as they were: solving would zero both.
        informed = np.pad(informed, (0, len(users) - len(informed)))
        first = np.flatnonzero((informed == 0)[log.users])
        informed = informed + sums_by(
            log.users[first], self._terms.item_mass[log.items[first]], len(users)
        )
        self._solve_user_rows(log, entries, users & (informed > 0), workers)
        self._solve_item_rows(log, entries, items, mass, workers)
        if not np.isfinite(self.user_factors_.sum() + self.item_factors_.sum()):
            raise ValueError("The update diverged: refit with a higher alpha.")

    def _solve_user_rows(
        self, log: Log, entries: Rows, chosen: np.ndarray, workers: Workers
    ) -> None:
        rows = np.flatnonzero(chosen)
        indptr = offsets(np.diff(entries.indptr)[rows])
        keep = slice(None) if indptr[-1] == len(log) else chosen[log.users]
        own = Rows(indptr, *(array[keep] for array in entries[1:]))
        self._solve_in_place(0, rows, own, np.ones(len(rows)), self._item_side(), workers)

    def _solve_item_rows(
        self, log: Log, entries: Rows, chosen: np.ndarray, mass: np.ndarray, workers: Workers
    ) -> None:
        keep = np.flatnonzero(chosen[log.items])
        if not chosen.any():
            return
        groups = group_pairs(log.items[keep], log.users[keep], log.shape[::-1], workers)
        rows, counts = np.unique(groups.rows, return_counts=True)
        order, active = keep[groups.order], (np.diff(entries.indptr) > 0).astype(np.float32)
        own = Rows(offsets(counts), groups.columns, entries.weights[order], entries.targets[order])
        terms, users = self._terms, self.user_factors_
        fixed = terms.fixed(users, active, gramian(users, active, workers))
        self._solve_in_place(1, rows, own, mass[rows], fixed, workers)
        emptied = np.setdiff1d(np.flatnonzero(chosen), rows)
        self.item_factors_[emptied] = terms.item_mass[emptied] = terms.solved_counts[emptied] = 0
        terms.item_mass[rows], terms.solved_counts[rows] = mass[rows], counts  # `grown` copied both
        self._terms = replace(
            terms, item_gram=gramian(self.item_factors_, terms.item_mass, workers)
        )

    def _solve_in_place(
        self,
        side: int,
        rows: np.ndarray,
        entries: Rows,
        mass: np.ndarray,
        fixed: FixedSide,
        workers: Workers,
    ) -> None:
        vectors = (self.user_factors_, self.item_factors_)[side]
        solved = fixed.solve(
            entries,
            mass,
            start=vectors[rows],
            centers=self._centers(side, rows),
            n_steps=_UPDATE_STEPS if len(rows) > _FEW_ROWS else None,
            workers=workers,
        )
        vectors[rows] = solved[:, : vectors.shape[1]]


def with_rows(vectors: np.ndarray, n_rows: int, fill: Any) -> np.ndarray:
    """Return a copy that is filled up to this many rows."""
    result = np.empty((n_rows, vectors.shape[1]), dtype=np.float32)
    result[: len(vectors)], result[len(vectors) :] = vectors, fill
    return result
