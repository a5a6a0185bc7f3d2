"""The rows that a fit holds out, and the one measure of a candidate on them: each user's DCG."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from .._data.events import PROPENSITY, SHOWN, TIME, Events, Log
from .._data.pairs import sums_by
from .._data.splitting import deal_folds, evenly, held_out_pairs
from .._methods.protocol import Split, Users
from .._rankers.gains import (
    ESTIMATED_CAP,
    Gains,
    discounted,
    held_out_weights,
    others_mean_grades,
)
from .._rankers.protocol import UNKNOWN, Ranker, Rules
from .._threads import Workers
from .._weights.exposure import Exposure
from .._weights.grading import GradedLog
from .._weights.propensity import with_propensities
from .._weights.shown import n_shown
from .._weights.stored_log import StoredLog
from .._weights.trend import Trend

MOST_ROWS = 500_000  # trials are fitted on all the rows of as many users as have this many
# For judging by clicks. The depths exceed a served list's, so that more held-out clicks have a say.
_HELD_SHARE, _MOST_USERS, _FEWEST_CLICKS, _DEPTH = 0.1, 3000, 50, 20
_SHOWN_SHARE, _MOST_SHOWN = 1 / 3, 20_000  # the rows to hold out of those that were shown
# For judging by relevance, whose estimate is noisier.
_DEBIASED_SHARE, _MOST_DEBIASED_USERS, _DEBIASED_DEPTH = 0.2, 10_000, 50


@dataclass(frozen=True, eq=False)
class Judge:
    """What each item is worth in the lists of some `users`.

    An item's gain is the user's `baselines`, plus its entry of `gains` if the pair is in `test`.
    """

    users: Users
    test: Log
    gains: np.ndarray  # (n_test_rows,)
    baselines: np.ndarray  # (n_users,)
    depth: int
    allows_repeats: bool = False

    @classmethod
    def of_clicks(
        cls, train: StoredLog, test: GradedLog, allows_repeats: bool = False
    ) -> Self | None:
        """Let a held-out click gain its grade, over its user's ideal DCG. None if they are few."""
        test, history = test.take(test.grades > 0), train.history
        users = np.flatnonzero(test.has_rows())
        users = users[history.has_rows(users)]
        if len(test.log.entries_of(users)) < _FEWEST_CLICKS:
            return None
        users = users[evenly(len(users), _MOST_USERS)]
        no_lists = np.full((len(history.user_map), 1), UNKNOWN)
        ideal = discounted(Gains.of(no_lists, test.log.users, test.grades, _DEPTH).ideal)
        gains = test.grades / ideal[test.log.users]
        return cls(
            Users(users, history), test.log, gains, np.zeros(len(users)), _DEPTH, allows_repeats
        )

    def at_present(self, trend: Trend) -> Self:
        """Let a click count less, as far as its item has died away since."""
        return replace(self, gains=self.gains * trend.values[self.test.items].clip(max=1))

    def dcg(self, ranker: Ranker, workers: Workers) -> np.ndarray:
        """Return each user's DCG under a ranker of them."""
        return discounted(self.gains_of(self.lists(ranker, self.depth, workers)))

    def lists(self, ranker: Ranker, depth: int, workers: Workers) -> np.ndarray:
        """Return each user's best items, padded with -1, with ties in a random order."""
        places = np.arange(len(self.users.rows))
        seen = None if self.allows_repeats else self.users.seen()
        return ranker.top_k(places, depth, Rules(None, seen, places + 1, True), workers).found

    def gains_of(self, items: np.ndarray) -> np.ndarray:
        """Return what each item is worth, given a row of them for each user."""
        rows = self.test.find(self.users.rows[:, None], items)
        return self.baselines[:, None] + np.append(self.gains, 0)[rows]


class HeldOut(NamedTuple):
    """The `split` for trials, its training rows as a model keeps them, and who judges them.

    `usual` judges the lists of users who come back, and `visits` those within a visit. In a split
    by time, `repeats` judges lists that may hold a user's own items, if those recur. It also has
    all the pairs that were clicked `later`, and the `trend` before those.

    Rows that were `shown` are held out first, at random and whether clicked or not.
    """

    split: Split
    train: StoredLog
    usual: Judge
    visits: Judge
    repeats: Judge | None = None
    later: Log | None = None
    trend: Trend | None = None
    shown: Split | None = None

    @classmethod
    def of(
        cls, data: GradedLog, exposure: Exposure | None, by_time: bool, seed: int
    ) -> Self | None:
        """Hold out part of a sample of users' rows; None if the log is too small to judge by."""
        sample = sample_of(data, seed)
        if not n_shown(sample.log):
            return cls._of_clicks(sample, exposure, by_time, seed)
        is_shown, draws = sample.log.extras[SHOWN] > 0, np.random.default_rng(seed)
        share = min(_SHOWN_SHARE, _MOST_SHOWN / is_shown.sum())
        is_held = is_shown & (draws.random(len(is_shown)) < share)
        shown = Split(sample.without(is_held), sample.take(is_held))
        held = cls._of_clicks(shown.train, exposure, by_time, seed)
        return held and held._replace(shown=shown)

    @classmethod
    def _of_clicks(
        cls, sample: GradedLog, exposure: Exposure | None, by_time: bool, seed: int
    ) -> Self | None:
        if by_time and (held := cls._by_time(sample, exposure, seed)):
            return held
        sample = _timeless(sample)
        is_held = held_out_pairs(sample.log.users, _HELD_SHARE, seed, _MOST_USERS)
        if not sample.grades[~is_held].any():
            return None
        split, train = _split(sample.take(~is_held), sample.take(is_held), exposure)
        judge = Judge.of_clicks(train, split.test)
        return cls(split, train, judge, judge) if judge else None

    @classmethod
    def debiased(
        cls, data: GradedLog, exposure: Exposure | None, n_folds: int | None, seed: int
    ) -> list[Self]:
        """Hold out each fold of some users' pairs, or one share, and judge by true relevance.

        Each pair gains a doubly robust estimate. Folds that are too small to judge by are left out.
        """
        users, n_users = data.log.users, data.log.shape[0]
        masks = [held_out_pairs(users, _DEBIASED_SHARE, seed)]
        if n_folds is not None:
            masks = list(deal_folds(users, n_folds, seed) == np.arange(n_folds)[:, None])
        judged = np.isin(np.arange(n_users), evenly(n_users, _MOST_DEBIASED_USERS))
        theta = with_propensities(data, exposure).log.extras[PROPENSITY]
        data, folds = _timeless(data), []
        for held in (mask & judged[users] for mask in masks):
            test, n_all = data.take(held), int(np.count_nonzero(data.grades[judged[users]]))
            n_held, grades = int(np.count_nonzero(test.grades)), test.grades.astype(np.float64)
            if min(n_held, n_all - n_held) >= _FEWEST_CLICKS:
                weights = held_out_weights(
                    theta[held], grades, n_all - n_held, n_all, ESTIMATED_CAP
                )
                baselines = others_mean_grades(test.log.users, weights, grades, n_users)
                gains = weights * (grades - baselines[test.log.users])
                split, train = _split(data.take(~held), test, exposure)
                own = Users(np.flatnonzero(judged), train.history)
                judge = Judge(own, test.log, gains, baselines[judged], _DEBIASED_DEPTH)
                folds.append(cls(split, train, judge, judge))
        return folds

    @classmethod
    def _by_time(cls, data: GradedLog, exposure: Exposure | None, seed: int) -> Self | None:
        """Hold out the last stretch of any real time, and before it some users' last click.

        A last click that shares its time with earlier ones belongs to a visit that is going on, so
        it says nothing of how to serve a user who comes back.
        """
        events, log, clock = data.events, data.log, data.grading.clock
        if events is None or clock is None:
            return None
        times = events.extras[TIME]
        cut = np.quantile(times, 1 - _HELD_SHARE) if clock.is_real else np.inf
        is_last = _last_clicks(events, times <= cut, seed)
        if not events.signal[is_kept := (times <= cut) & ~is_last].any():
            return None
        earlier, last = data.of_events(is_kept), events.take(is_last)
        is_new = earlier.log.find(log.users, log.items) < 0
        split, train = _split(earlier, data.take(is_new), exposure)
        opens = last.extras[TIME] > train.history.last_times[last.users]
        in_visits, in_usual = np.zeros(len(log), dtype=bool), log.extras[TIME] > cut
        later = log.take(in_usual & (log.signal > 0))
        rows = log.find(last.users, last.items)
        in_visits[rows], in_usual[rows[opens]] = True, True
        usual, visits = (
            Judge.of_clicks(train, data.take(own & is_new)) for own in (in_usual, in_visits)
        )
        trend = Trend.of(train.grading.clock, train.history)
        recur = np.count_nonzero(in_usual & ~is_new) >= _FEWEST_CLICKS
        repeats = Judge.of_clicks(train, data.take(in_usual), True) if recur else None
        judge = usual or visits
        return cls(split, train, judge, visits or judge, repeats, later, trend) if judge else None


def sample_of(data: GradedLog, seed: int) -> GradedLog:
    """Keep random users, until they have `MOST_ROWS`; first those who have rows that were shown."""
    sizes = np.diff(data.log.indptr())
    order, chosen = np.random.default_rng(seed).permutation(len(sizes)), sizes > 0
    if n_shown(log := data.log):
        lacks_shown = sums_by(log.users, log.extras[SHOWN], len(sizes)) == 0
        order = order[np.argsort(lacks_shown[order], kind="stable")]
    chosen[order[sizes[order].cumsum() - sizes[order] >= MOST_ROWS]] = False
    return data if chosen.all() else data.of_users(chosen)


def _timeless(data: GradedLog) -> GradedLog:
    """Drop the clock, as a random split cannot judge a trend."""
    return data._replace(grading=replace(data.grading, clock=None))


def _split(train: GradedLog, test: GradedLog, exposure: Exposure | None) -> tuple[Split, StoredLog]:
    """Estimate any propensities from the training rows alone, as a click raises its own."""
    exposure = exposure and exposure.refitted(train.log, train.grades)
    sides = with_propensities(train, exposure), with_propensities(test, exposure)
    return Split(*sides), StoredLog(train.grading, train.history(), exposure)


def _last_clicks(events: Events, eligible: np.ndarray, seed: int) -> np.ndarray:
    """Mark the last of some users' eligible clicks; of several at that time, any one."""
    eligible, times = eligible & (events.signal > 0), events.extras[TIME]
    users = np.flatnonzero(sums_by(events.users, eligible, events.shape[0]) > 1)
    last = np.full(events.shape[0], np.nan)
    last[users[evenly(len(users), _MOST_USERS)]] = -np.inf
    with np.errstate(invalid="ignore"):
        np.maximum.at(last, events.users[eligible], times[eligible])
    rows = np.flatnonzero(eligible & (times == last[events.users]))
    rows = rows[np.lexsort((events.items[rows], events.users[rows]))]  # whatever order they came in
    rows = np.random.default_rng(seed).permutation(rows)
    marked = np.zeros(len(events), dtype=bool)
    marked[rows[np.unique(events.users[rows], return_index=True)[1]]] = True
    return marked
