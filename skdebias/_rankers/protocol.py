"""What serving and scoring ask of a fitted model, and the forms of the question and the answer."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from .._data.pairs import expand_ranges, group_pairs, row_offsets
from .._kernels import topk
from .._threads import Workers

UNKNOWN = -1
"""The row of a user or an item that the model has not seen."""
_ONE_ENTRY = np.array([0, 1])


class Skip(NamedTuple):
    """Query q never gets the sorted int32 ``candidates[ranges[q, 0]:ranges[q, 1]]``."""

    ranges: np.ndarray
    candidates: np.ndarray

    @classmethod
    def of_rows(cls, indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray) -> "Skip":
        """Skip these rows of a CSR pattern; a row of -1 skips nothing."""
        ranges = np.empty((len(rows), 2), dtype=np.int64)
        ranges[:, 0], ranges[:, 1] = indptr[np.maximum(rows, 0)], indptr[rows + 1]
        return cls(ranges, indices)

    @classmethod
    def nothing(cls, n_queries: int) -> "Skip":
        """Skip no candidate."""
        return cls(np.zeros((n_queries, 2), dtype=np.int64), np.empty(0, dtype=np.int32))

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return every skipped (query, candidate), as int32 and sorted."""
        lengths = self.ranges[:, 1] - self.ranges[:, 0]
        queries = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        return queries, self.candidates[expand_ranges(self.ranges[:, 0], lengths)]

    @classmethod
    def of_pairs(cls, queries: np.ndarray, candidates: np.ndarray, n_queries: int) -> "Skip":
        """Skip these sorted pairs."""
        return cls.of_rows(row_offsets(queries, n_queries), candidates, np.arange(n_queries))

    @classmethod
    def for_all(cls, candidates: np.ndarray, n_queries: int) -> "Skip":
        """Skip the same sorted candidates for every query."""
        return cls(np.array([[0, len(candidates)]]).repeat(n_queries, axis=0), candidates)

    def is_shared(self) -> bool:
        """Tell whether every query skips all the candidates."""
        return bool((self.ranges == [0, len(self.candidates)]).all())

    def take(self, queries: np.ndarray) -> "Skip":
        """Keep, or repeat, some queries."""
        return Skip(self.ranges[queries], self.candidates)

    def holds(self, queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """Tell for each pair whether it is skipped."""
        if self.is_shared():
            return np.isin(candidates, self.candidates)
        keys, wanted = _keys(*self.pairs()), _keys(queries, candidates)
        return np.append(keys, -1)[keys.searchsorted(wanted)] == wanted

    def union(self, other: "Skip", n_candidates: int) -> "Skip":
        """Skip what either does."""
        queries, candidates = map(np.concatenate, zip(self.pairs(), other.pairs(), strict=True))
        pairs = group_pairs(queries, candidates, (len(self.ranges), n_candidates))
        return Skip.of_pairs(pairs.rows, pairs.columns, len(self.ranges))

    @classmethod
    def themselves(cls, rows: np.ndarray) -> "Skip":
        """Leave each query, given by its row, out of its own list."""
        return cls(np.arange(len(rows))[:, None] + _ONE_ENTRY, rows)


class Rules(NamedTuple):
    """Which candidates a list may hold, and how equal scores are ordered.

    `allowed` lists distinct int32 rows; None allows all. Equal scores go to the lower row, or,
    given a positive seed per query, in a random order of that query's own. Lists that are
    only judged may be `rough`: chosen and scored in float32, and with a few items missed.
    """

    allowed: np.ndarray | None = None
    skip: Skip | None = None
    tie_seeds: np.ndarray | None = None
    rough: bool = False


NO_RULES = Rules()


class Ranked(NamedTuple):
    """Each query's candidates, best first and padded with -1, and their float64 scores.

    The width is the smaller of k and the number of allowed candidates.
    """

    found: np.ndarray
    scores: np.ndarray

    @classmethod
    def of_scores(cls, scores: np.ndarray, k: int, rules: Rules) -> "Ranked":
        """Select from a whole queries × candidates matrix, for models with no faster way."""
        scores = scores.astype(np.float64)
        if rules.skip is not None:
            scores[rules.skip.pairs()] = -np.inf
        allowed = np.arange(scores.shape[1]) if rules.allowed is None else rules.allowed
        scores = scores[:, allowed]
        seeds = np.zeros(len(scores)) if rules.tie_seeds is None else rules.tie_seeds
        ties = tie_keys(seeds.repeat(len(allowed)), np.tile(allowed, len(scores)))
        order = np.lexsort((ties.reshape(scores.shape), -scores))[:, :k]
        best = np.take_along_axis(scores, order, axis=1)
        return cls(np.where(best > -np.inf, allowed[order], -1).astype(np.int32), best)

    def best(self, k: int) -> "Ranked":
        """Sort lists whose scores have changed, and cut them to k; ties keep their order."""
        order = np.argsort(-self.scores, axis=1, kind="stable")[:, :k]
        queries = np.arange(len(order))[:, None]
        return Ranked(self.found[queries, order], self.scores[queries, order])

    def divided_by(self, factors: np.ndarray) -> "Ranked":
        """Take each candidate's positive factor out of its scores, and sort again."""
        return Ranked(self.found, self.scores / factors[self.found]).best(self.found.shape[1])


Search = Callable[[np.ndarray, int, Rules, Workers], Ranked]
"""Finds, for each of some known rows, k neighbours."""


class Ranker(Protocol):
    """Scores of some users, numbered from 0, for all items. An `UNKNOWN` item gets a fallback."""

    @property
    def n_items(self) -> int:
        """The size of the catalogue."""

    def scores(self, users: np.ndarray, items: np.ndarray, workers: Workers) -> np.ndarray:
        """Return the float64 score of each pair."""

    def add_scores(self, users: np.ndarray, out: np.ndarray) -> None:
        """Add each user's scores for all items to a row of `out`."""

    def top_k(self, users: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each user's best items, with the values that `scores` gives them."""


class Weights(NamedTuple):
    """Makes a score into  by_item·(own·score + average·the average user's score)."""

    own: np.ndarray | float = 1.0  # (n_users,), or the same for all
    average: np.ndarray | None = None  # (n_users,); None is 0
    by_item: np.ndarray | None = None  # (n_items + 1,): the last is for an unknown item; None is 1


class PartRanker(Ranker, Protocol):
    """One part's scores, which a model can standardise and weigh."""

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the deviation of each user's scores over the items."""

    def weighted(self, weights: Weights) -> "PartRanker":
        """Return the ranker of the weighted scores. It is weighted only once."""


def tie_keys(seeds: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the keys that order equal scores, as the kernels do."""
    keys = np.empty(len(candidates), dtype=np.int64)
    topk.tie_keys(seeds.astype(np.int64), candidates.astype(np.int32), keys)
    return keys


def _keys(queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    return queries.astype(np.int64) << 32 | candidates
