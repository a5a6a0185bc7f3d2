"""Pairs on which to compare or calibrate rankers: some users' best items, and random ones."""

from collections.abc import Callable

import numpy as np

from .._data.events import TIME
from .._data.history import History
from .._data.splitting import held_out_pairs
from .._rankers.protocol import UNKNOWN, Ranker, Rules, Skip
from .._serving.link import Link
from .._threads import Workers
from .._weights.grading import GradedLog
from ..metrics._formulas import discounted

_PROBED_USERS, _LINK_DEPTH = 400, 10
_HELD_SHARE, _MOST_JUDGED_USERS, _FEWEST_HELD = 0.15, 4000, 50
_LATER_SHARE = 0.1
JUDGED_DEPTH = 20


def probe(
    ranker: Ranker, history: History, depth: int, workers: Workers
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return users, and for each an item from the top of their list and one at random."""
    users = history.some_users(_PROBED_USERS)
    found = ranker.top_k(users, depth, Rules(), workers).found
    anything = np.random.default_rng(0).integers(len(history.item_map), size=found.size)
    return users.repeat(found.shape[1]), found.ravel(), anything


def taught_link(
    ranker: Ranker,
    history: History,
    teacher: Callable[[np.ndarray, np.ndarray], np.ndarray],
    workers: Workers,
) -> Link:
    """Fit the link under which a ranker's scores come closest to a teacher's relevances."""
    users, *items = probe(ranker, history, _LINK_DEPTH, workers)
    pairs = np.tile(users, 2), np.concatenate(items)
    return Link.fit(ranker.scores(*pairs, workers), teacher(*pairs), np.ones(len(pairs[0])))


class Trial:
    """An internal split, on which lists are judged by the clicks that they find."""

    def __init__(self, train: GradedLog, test: GradedLog) -> None:
        self.train, self.test = train, test.take(test.grades > 0)
        known = self.train.has_rows() & self.test.has_rows()
        users = np.flatnonzero(known)
        self.users = users[:: len(users) // _MOST_JUDGED_USERS + 1]
        self.seen = Skip.of_rows(self.train.log.indptr(), self.train.log.items, self.users)

    @classmethod
    def of(cls, data: GradedLog, seed: int) -> "Trial | None":
        """Hold out a share of some users' pairs; None if the log is too small to judge by."""
        log = data.log
        held = held_out_pairs(log.users, _HELD_SHARE, seed)
        held &= log.users % (log.shape[0] // (2 * _MOST_JUDGED_USERS) + 1) == 0
        if min(np.count_nonzero(data.grades[side]) for side in (held, ~held)) < _FEWEST_HELD:
            return None
        trial = cls(data.take(~held), data.take(held))
        return trial if len(trial.users) else None

    @classmethod
    def by_time(cls, data: GradedLog) -> "Trial | None":
        """Hold out the last events; None if there are no times, or too few events to judge by."""
        if (events := data.events) is None:
            return None
        times = events.extras[TIME]
        later = times >= (cut := np.quantile(times, 1 - _LATER_SHARE))
        if min(np.count_nonzero(events.signal[side]) for side in (later, ~later)) < _FEWEST_HELD:
            return None
        log = events.take(later).merged("max")
        trial = cls(data.until(cut), GradedLog(log, (log.signal > 0).astype("f4"), data.grading))
        return trial if len(trial.users) and trial.train.grades.any() else None

    def lists(
        self, ranker: Ranker, depth: int, workers: Workers, repeats: bool = False
    ) -> np.ndarray:
        """Return each judged user's best items: unseen ones, unless `repeats` are allowed."""
        rules = Rules(None, None if repeats else self.seen, np.arange(1, len(self.users) + 1))
        return ranker.top_k(self.users, depth, rules, workers).found

    def gains(self, items: np.ndarray) -> np.ndarray:
        """Return the held-out grades of each judged user's items, over the root of their total."""
        log, grades = self.test.log, self.test.grades
        keys, wanted = log.keys(), self.users[:, None] * np.int64(log.shape[1]) + items
        places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        hit = (keys[places] == wanted) & (items != UNKNOWN)
        totals = np.bincount(log.users, grades, log.shape[0])[self.users, None]
        return hit * grades[places] / np.sqrt(totals)


def mean_dcg(ranked_gains: np.ndarray) -> float:
    """Return the users' mean DCG."""
    return float(np.mean(discounted(ranked_gains)))
