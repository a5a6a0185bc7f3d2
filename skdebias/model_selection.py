"""Splitters that never put one (user, item) pair on both sides."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import _safe_indexing, check_consistent_length

from ._data.arrow import plain_arrow
from ._data.checks import check_count, check_number
from ._data.columns import find_layout
from ._data.events import TIME, Events
from ._data.pairs import PairGroups, group_pairs
from ._data.reading import read_events
from ._data.splitting import deal_folds, held_out_pairs
from ._data.table import Column, Table
from ._data.times import read_times
from ._fitting import draw_seed

__all__ = ["LastEventSplit", "PairKFold", "TimeSplit", "pair_train_test_split"]

Split = tuple[np.ndarray, np.ndarray]


class _PairSplitter(BaseCrossValidator):
    n_splits: int

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return `n_splits`; the arguments are ignored."""
        return self.n_splits


class PairKFold(_PairSplitter):
    """Deal each user's distinct pairs at random over the folds.

    Every fold then tests users whom its model has seen, and all rows of a pair stay together.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds.
    user_col, item_col : str or int, default=0 and 1
        The id columns of X.
    random_state : int, RandomState or None, default=None
        The seed.

    Examples
    --------
    >>> from skdebias.model_selection import PairKFold
    >>> X = [["ann", "a"], ["ann", "a"], ["ann", "b"]]
    >>> sorted(test.tolist() for _, test in PairKFold(2, random_state=0).split(X))
    [[0, 1], [2]]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        user_col: Column = 0,
        item_col: Column = 1,
        random_state: Any = None,
    ) -> None:
        check_count(n_splits, "n_splits", 2)
        self.n_splits = n_splits
        self.user_col = user_col
        self.item_col = item_col
        self.random_state = random_state

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and test rows of each fold; `y` and `groups` are ignored."""
        pairs = _table_pairs(X, self.user_col, self.item_col)
        if len(pairs.rows) < self.n_splits:
            raise ValueError(f"n_splits={self.n_splits} exceeds the {len(pairs.rows)} pair(s).")
        folds = deal_folds(pairs.rows, self.n_splits, draw_seed(self.random_state))[pairs.inverse()]
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


class TimeSplit(_PairSplitter):
    """Train on the past and test on the next stretch of time.

    Rows with the same time stay together. A test row whose pair already occurs in training is
    dropped, as it is no discovery, unless `repeats` is set. Later stretches hold new users,
    so score with ``unknown_users="skip"`` or ``"score"``.

    Parameters
    ----------
    n_splits : int, default=3
        The number of consecutive test stretches, which end with the log.
    test_size : float in (0, 1), default=None
        The share of rows in each. None is ``1 / (n_splits + 1)``.
    time_col : str or int, default="auto"
        The column of X that holds datetimes or numbers. "auto" is the one column of dates, or else
        the only one beside the ids.
    repeats : bool, default=False
        Test on every later row, for lists that are served with ``exclude_seen=False``.
    user_col, item_col : str or int, default=0 and 1
        The id columns of X.

    Examples
    --------
    >>> from skdebias.model_selection import TimeSplit
    >>> X = [["ann", "a", 1], ["bo", "b", 2], ["ann", "a", 3], ["ann", "b", 4]]
    >>> list(TimeSplit(1).split(X))
    [(array([0, 1]), array([3]))]
    """

    def __init__(
        self,
        n_splits: int = 3,
        *,
        test_size: float | None = None,
        time_col: Column | None = "auto",
        repeats: bool = False,
        user_col: Column = 0,
        item_col: Column = 1,
    ) -> None:
        check_count(n_splits, "n_splits")
        check_number(test_size, "test_size", 0, 1 / n_splits, closed=False, also=[None])
        self.n_splits = n_splits
        self.test_size = test_size
        self.time_col = time_col
        self.repeats = repeats
        self.user_col = user_col
        self.item_col = item_col

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and test rows of each stretch; `y` and `groups` are ignored."""
        pairs, times = _table_pairs(X, self.user_col, self.item_col), self._times(Table(X))
        first_times = np.minimum.reduceat(times[pairs.order], pairs.starts[:-1])[pairs.inverse()]
        share = self.test_size or 1 / (self.n_splits + 1)
        places = np.rint(len(times) * (1 - share * np.arange(self.n_splits, 0, -1))).astype(int)
        cuts = np.sort(times)[places.clip(max=len(times) - 1)]
        for n, cut in enumerate(cuts):
            train, test = times < cut, (times if self.repeats else first_times) >= cut
            if n + 1 < len(cuts):
                test &= times < cuts[n + 1]
            if not (train.any() and test.any()):
                raise ValueError(
                    f"Split {n} has no {'test' if train.any() else 'training'} rows: the log has "
                    "too few distinct times or new pairs. Lower n_splits or change test_size."
                )
            yield np.flatnonzero(train), np.flatnonzero(test)

    def _times(self, table: Table) -> np.ndarray:
        columns = {"user": self.user_col, "item": self.item_col, TIME: self.time_col}
        positions = find_layout(table, columns).positions
        if TIME in positions:
            position = positions[TIME]
        elif table.n_columns == 3:
            position = min({0, 1, 2} - set(positions.values()))
        else:
            raise ValueError(f"X has {table.n_columns} columns: say which is the time in time_col.")
        return _read_times(table, position)


class LastEventSplit(_PairSplitter):
    """Test on each user's last events, and train on their earlier ones: what comes next?

    A user's rows with the same time, such as a basket, are one step and stay together. Everyone
    keeps their first step for training. A test row whose pair already occurs in training is
    dropped, unless `repeats` is set. One user's training rows may be later than another's test
    rows, so judge a trend by :class:`TimeSplit`.

    Parameters
    ----------
    n_splits : int, default=1
        The number of consecutive test stretches, which end with each user's last step.
    test_size : int, default=1
        The number of steps in each.
    time_col : str, int or None, default="auto"
        As for :class:`~skdebias.SequentialRecommender`: "auto" is the one column of dates, and
        without one, each user's rows are in order, oldest first.
    repeats : bool, default=False
        Test on repeated pairs too, for lists that are served with ``exclude_seen=False``.
    user_col, item_col : str or int, default=0 and 1
        The id columns of X.

    Examples
    --------
    >>> from skdebias.model_selection import LastEventSplit
    >>> X = [["ann", "a"], ["ann", "b"], ["bo", "b"], ["ann", "c"]]
    >>> list(LastEventSplit().split(X))
    [(array([0, 1, 2]), array([3]))]
    """

    def __init__(
        self,
        n_splits: int = 1,
        *,
        test_size: int = 1,
        time_col: Column | None = "auto",
        repeats: bool = False,
        user_col: Column = 0,
        item_col: Column = 1,
    ) -> None:
        check_count(n_splits, "n_splits")
        check_count(test_size, "test_size")
        self.n_splits = n_splits
        self.test_size = test_size
        self.time_col = time_col
        self.repeats = repeats
        self.user_col = user_col
        self.item_col = item_col

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Yield the training and test rows of each stretch; `y` and `groups` are ignored."""
        pairs = _table_pairs(X, self.user_col, self.item_col)
        by_user = pd.Series(self._times(Table(X))).groupby(pairs.rows[pairs.inverse()])
        steps_back = by_user.rank(method="dense", ascending=False).to_numpy() - 1
        is_first = by_user.rank(method="dense").to_numpy() == 1
        for n in reversed(range(self.n_splits)):
            train = is_first | (steps_back >= (n + 1) * self.test_size)
            test = ~train & (steps_back >= n * self.test_size)
            if not self.repeats:
                test &= ~np.isin(pairs.inverse(), pairs.inverse()[train])
            if not test.any():
                raise ValueError(
                    f"Split {self.n_splits - 1 - n} has no test rows: no user has enough distinct "
                    "times or new items. Lower n_splits or test_size."
                )
            yield np.flatnonzero(train), np.flatnonzero(test)

    def _times(self, table: Table) -> np.ndarray:
        columns = {"user": self.user_col, "item": self.item_col, TIME: self.time_col}
        position = find_layout(table, columns).positions.get(TIME)
        return np.arange(len(table)) if position is None else _read_times(table, position)


def pair_train_test_split(
    X: Any,
    y: Any = None,
    *,
    test_size: float = 0.2,
    user_col: Column = 0,
    item_col: Column = 1,
    random_state: Any = None,
) -> list[Any]:
    """Hold out a random share of each user's distinct pairs, leaving every user at least one.

    Parameters
    ----------
    X : frame, array or sparse matrix
        The log. A sparse matrix is split into two of its own shape.
    y : array-like, default=None
        The signal of each row.
    test_size : float in (0, 1), default=0.2
        The share of pairs to hold out.
    user_col, item_col : str or int, default=0 and 1
        The id columns of X.
    random_state : int, RandomState or None, default=None
        The seed.

    Returns
    -------
    list
        ``X_train, X_test, y_train, y_test``, or only the first two if there is no y.

    Examples
    --------
    >>> from skdebias.model_selection import pair_train_test_split
    >>> X = [[user, item] for user in range(4) for item in range(5)]
    >>> [len(part) for part in pair_train_test_split(X, random_state=0)]
    [16, 4]
    """
    check_number(test_size, "test_size", 0, 0.999, closed=False)
    if sparse.issparse(X):
        log, _ = read_events(X, y, {"user": 0, "item": 1})
        pairs = group_pairs(log.users, log.items, log.shape)
    else:
        check_consistent_length(X := plain_arrow(X), y := plain_arrow(y))
        pairs = _table_pairs(X, user_col, item_col)
    test = held_out_pairs(pairs.rows, test_size, draw_seed(random_state))[pairs.inverse()]
    sides = np.flatnonzero(~test), np.flatnonzero(test)
    if sparse.issparse(X):
        return [_matrix_like(X, log.take(rows)) for rows in sides]
    return [_safe_indexing(data, rows) for data in ([X] if y is None else [X, y]) for rows in sides]


def _table_pairs(X: Any, user_col: Column, item_col: Column) -> PairGroups:
    table = Table(X)
    users = table.ids(table.position(user_col, "user_col"))
    items = table.ids(table.position(item_col, "item_col"))
    return group_pairs(users.codes, items.codes, (len(users.ids), len(items.ids)))


def _read_times(table: Table, position: int) -> np.ndarray:
    return read_times(table.series(position), table.label(position))[0]


def _matrix_like(matrix: Any, log: Events) -> Any:
    kind = sparse.csr_array if isinstance(matrix, sparse.sparray) else sparse.csr_matrix
    return kind((log.signal.astype(matrix.dtype), (log.users, log.items)), shape=log.shape)
