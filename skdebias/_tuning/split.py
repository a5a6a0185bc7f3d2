"""The internal split, and the one measure of a candidate on it: each judged user's DCG."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._data.events import TIME, Log
from .._data.history import History
from .._data.pairs import sums_by
from .._data.splitting import deal_folds, held_out_pairs
from .._models.protocol import Model
from .._models.snapshot import Audience, Snapshot
from .._rankers.protocol import UNKNOWN, Rules
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.weighers import InversePropensity
from ..metrics._formulas import (
    ESTIMATED_CAP,
    Gains,
    discounted,
    held_out_weights,
    others_mean_grades,
)

MOST_SEARCHED_ROWS = 2_000_000  # a larger log takes the priors, as trials would cost too much
# For judging by clicks. The depths exceed a served list's, so that more held-out clicks have a say.
_HELD_SHARE, _LATER_SHARE, _MOST_USERS, _FEWEST_CLICKS, _DEPTH = 0.1, 0.1, 4000, 50, 20
_AMPLE_HELD = 5  # with this many held-out clicks each, half as many users tell as much
# For judging by relevance, whose estimate is noisier.
_DEBIASED_SHARE, _MOST_DEBIASED_USERS, _FEWEST_DEBIASED_CLICKS, _DEBIASED_DEPTH = (
    0.2,
    10_000,
    20,
    50,
)


@dataclass(frozen=True, eq=False)
class Split:
    """Rows to fit candidates on, and what each item is worth in the lists of some `users`.

    An item's gain is the user's `baselines`, plus its entry of `gains` if the pair is in `test`.
    Both logs keep all the ids of the whole one.
    """

    train: GradedLog
    test: Log
    gains: np.ndarray  # (n_test_rows,)
    users: np.ndarray  # (n_judged,)
    baselines: np.ndarray  # (n_judged,)
    depth: int

    @classmethod
    def at_random(cls, data: GradedLog, seed: int) -> Self | None:
        """Hold out a share of some users' pairs; None if the log is too small to judge by."""
        return data.once(("random split", seed), lambda: cls._at_random(data, seed))

    @classmethod
    def for_search(cls, data: GradedLog, seed: int) -> Self | None:
        """Split `at_random`, unless the log is too large for trial fits."""
        return cls.at_random(data, seed) if len(data.log) <= MOST_SEARCHED_ROWS else None

    @classmethod
    def by_time(cls, data: GradedLog) -> Self | None:
        """Hold out the last events; None if there are no times, or too few events to judge by."""
        events, clock = data.events, data.grading.clock
        if events is None or not (clock and clock.is_real):
            return None
        times = events.extras[TIME]
        return cls._of_events(data, times >= np.quantile(times, 1 - _LATER_SHARE))

    @classmethod
    def of_last_clicks(cls, data: GradedLog, seed: int) -> Self | None:
        """Hold out some users' last click; of several at that time, any one. None if too few."""
        if (events := data.events) is None:
            return None
        log, times = data.log, events.extras[TIME]
        is_click = events.signal > 0
        users = np.flatnonzero(sums_by(events.users, is_click, log.shape[0]) > 1)
        users = users[:: len(users) // _MOST_USERS + 1]
        rows = np.flatnonzero(is_click & np.isin(events.users, users))
        rows = rows[np.lexsort((times[rows], events.items[rows], events.users[rows]))]
        rows = np.random.default_rng(seed).permutation(rows)  # whatever order they came in
        rows = rows[np.lexsort((times[rows], events.users[rows]))]
        held = np.zeros(len(events), dtype=bool)
        held[rows[np.flatnonzero(np.diff(events.users[rows], append=-1))]] = True
        return cls._of_events(data, held)

    @classmethod
    def debiased(
        cls,
        data: GradedLog,
        weigher: InversePropensity,
        n_folds: int | None,
        fold_seed: int,
        seed: int,
    ) -> list[Self]:
        """Hold out each fold of some users' pairs, or one share, and judge by true relevance.

        Folds that are too small to judge by are left out.
        """
        users, n_users = data.log.users, data.log.shape[0]
        if n_folds is None:
            masks = [held_out_pairs(users, _DEBIASED_SHARE, seed)]
        else:
            folds = deal_folds(users, n_folds, fold_seed)
            masks = [folds == fold for fold in range(n_folds)]
        rng = np.random.default_rng(seed).spawn(1)[0]  # apart from the draws that split the pairs
        judged = rng.random(n_users) < _MOST_DEBIASED_USERS / n_users
        return [
            cls._of_relevance(data, held, judged, weigher)
            for held in (mask & judged[users] for mask in masks)
            if _fewest_clicks(data.grades, held) >= _FEWEST_DEBIASED_CLICKS
        ]

    def measure(self, model: Model, workers: Workers, repeats: bool = False) -> np.ndarray:
        """Return the `dcg` of a model fitted on `train`; with `repeats` it may list seen items."""
        audience = self.audience(model)
        audience = audience.having_seen(None) if repeats else audience
        return self.dcg(self.lists(audience, self.depth, workers))

    def dcg(self, items: np.ndarray) -> np.ndarray:
        """Return each judged user's DCG, given their list as a row of items, padded with -1."""
        return discounted(self.gains_of(items[:, : self.depth]))

    def gains_of(self, items: np.ndarray) -> np.ndarray:
        """Return what each item is worth, given a row of them for each judged user."""
        keys = self.test.keys()
        wanted = self.users[:, None] * np.int64(self.test.shape[1]) + items
        places = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        hits = (keys[places] == wanted) & (items != UNKNOWN)
        return self.baselines[:, None] + hits * self.gains[places]

    def audience(self, model: Model) -> Audience:
        """Serve the judged users by a model that was fitted on `train`."""
        return Snapshot(self.train.grading, self.history, model).audience(self.users)

    def lists(self, audience: Audience, depth: int, workers: Workers) -> np.ndarray:
        """Return each judged user's best items, with ties in a random order."""
        rules = Rules(None, audience.seen, np.arange(1, len(self.users) + 1), rough=True)
        return audience.ranker.top_k(audience.users, depth, rules, workers).found

    @cached_property
    def history(self) -> History:
        """The training rows, as a fitted model keeps them."""
        return self.train.history()

    @classmethod
    def _at_random(cls, data: GradedLog, seed: int) -> Self | None:
        users = data.log.users
        held = held_out_pairs(users, _HELD_SHARE, seed)
        tested = np.unique(users[held])
        most_users = _MOST_USERS // 2 if held.sum() > _AMPLE_HELD * len(tested) else _MOST_USERS
        held &= np.isin(users, tested[:: len(tested) // most_users + 1])
        if _fewest_clicks(data.grades, held) < _FEWEST_CLICKS:
            return None
        return cls._of_clicks(data.take(~held), data.take(held))

    @classmethod
    def _of_events(cls, data: GradedLog, held: np.ndarray) -> Self | None:
        """Hold out some events. Each click among them gains alike."""
        assert data.events is not None
        if _fewest_clicks(data.events.signal, held) < _FEWEST_CLICKS:
            return None
        log = data.events.take(held).merged("max")
        test = GradedLog(log, (log.signal > 0).astype(np.float32), data.grading)
        return cls._of_clicks(data.of_events(~held), test)

    @classmethod
    def _of_clicks(cls, train: GradedLog, test: GradedLog) -> Self | None:
        """Let a held-out click gain its grade, over its user's ideal DCG: all users count alike."""
        test = test.take(test.grades > 0)
        users = np.flatnonzero(train.has_rows() & test.has_rows())
        if len(users) == 0 or not train.grades.any():
            return None
        users = users[:: len(users) // _MOST_USERS + 1]
        no_lists = np.full((test.log.shape[0], 1), UNKNOWN)
        ideal = discounted(Gains.of(no_lists, test.log.users, test.grades, _DEPTH).ideal)
        gains = test.grades / ideal[test.log.users]
        return cls(train, test.log, gains, users, np.zeros(len(users)), _DEPTH)

    @classmethod
    def _of_relevance(
        cls, data: GradedLog, held: np.ndarray, judged: np.ndarray, weigher: InversePropensity
    ) -> Self:
        """Let each pair gain a doubly robust estimate of its relevance."""
        timeless = replace(data.grading, clock=None)  # a random split cannot judge a trend
        train, test = data.take(~held)._replace(grading=timeless), data.log.take(held)
        grades = data.grades[held].astype(np.float64)
        n_train = int(np.count_nonzero(train.grades[judged[train.log.users]]))
        n_all = n_train + int(np.count_nonzero(grades))
        weights = held_out_weights(weigher.theta(test), grades, n_train, n_all, ESTIMATED_CAP)
        baselines = others_mean_grades(test.users, weights, grades, len(judged))
        gains = weights * (grades - baselines[test.users])
        return cls(train, test, gains, np.flatnonzero(judged), baselines[judged], _DEBIASED_DEPTH)


def _fewest_clicks(signal: np.ndarray, held: np.ndarray) -> int:
    """Count the clicks on whichever side of a split has fewer."""
    return int(min(np.count_nonzero(signal[held]), np.count_nonzero(signal[~held])))
