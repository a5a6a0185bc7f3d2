import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from skdebias.model_selection import LastEventSplit, PairKFold, TimeSplit, pair_train_test_split


def events(seed):
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(rng.integers(40, size=600), "D")
    return pd.DataFrame(
        {"u": rng.integers(30, size=600), "i": rng.integers(25, size=600), "t": days}
    )


def pairs(frame):
    return set(zip(frame["u"], frame["i"], strict=True))


@pytest.mark.parametrize("seed", range(5))
def test_pair_k_fold_deals_each_users_pairs_evenly_and_once(seed):
    X = events(seed)
    folds = list(PairKFold(3, random_state=seed).split(X))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(X)))
    assert not any(pairs(X.iloc[train]) & pairs(X.iloc[test]) for train, test in folds)
    sizes = pd.concat([X.iloc[test].groupby("u")["i"].nunique() for _, test in folds], axis=1)
    assert np.ptp(sizes.to_numpy(), axis=1).max() <= 1 and np.ptp(sizes.sum()) <= 1


@pytest.mark.parametrize("seed", range(5))
def test_time_split_tests_only_new_pairs_from_the_future(seed):
    X = events(seed)
    folds = list(TimeSplit(3, time_col="t").split(X))
    assert len(folds) == 3 and X["t"][folds[-1][1]].max() == X["t"].max()
    for train, test in folds:
        assert X["t"][train].max() < X["t"][test].min()
        assert not pairs(X.iloc[train]) & pairs(X.iloc[test])
        assert len(train) == (X["t"] <= X["t"][train].max()).sum()


def test_time_split_refuses_text_gaps_and_a_single_moment():
    X = events(0)
    for times, message in (X["t"].astype(str), "to_datetime"), (None, "missing"), (1, "too few"):
        with pytest.raises(ValueError, match=message):
            list(TimeSplit().split(X.assign(t=times)))


def test_train_test_split_keeps_every_user_and_pairs_y_by_position():
    X = events(0)[:80]
    train, test, y_train, y_test = pair_train_test_split(X, np.arange(80), test_size=0.5)
    assert set(train["u"]) == set(X["u"]) and not pairs(train) & pairs(test)
    assert (y_train.tolist(), y_test.tolist()) == (list(train.index), list(test.index))


def test_train_test_split_of_a_matrix_keeps_its_shape():
    matrix = sparse.random(50, 40, 0.3, format="csr", random_state=0)
    train, test = pair_train_test_split(matrix, random_state=0)
    assert (train + test != matrix).nnz == 0 == train.multiply(test).nnz
    assert test.nnz / matrix.nnz == pytest.approx(0.2, abs=0.02)
    with pytest.raises(TypeError, match="pairs_from_matrix"):
        list(PairKFold().split(matrix))


def test_last_events_are_whole_steps_and_never_a_users_first():
    rows = [
        ("a", 1, 5),
        ("a", 2, 9),
        ("a", 3, 9),
        ("a", 4, 7),
        ("b", 1, 1),
        ("c", 1, 2),
        ("c", 1, 3),
    ]
    X = pd.DataFrame(rows, columns=["user", "item", "time"])

    def folds(*args, **options):
        splits = LastEventSplit(*args, time_col="time", **options).split(X)
        return [(train.tolist(), test.tolist()) for train, test in splits]

    assert folds() == [([0, 3, 4, 5], [1, 2])]
    assert folds(repeats=True) == [([0, 3, 4, 5], [1, 2, 6])]
    assert folds(2) == [([0, 4, 5], [3]), ([0, 3, 4, 5], [1, 2])]
    assert folds(test_size=5) == [([0, 4, 5], [1, 2, 3])]
    with pytest.raises(ValueError, match="Split 0 has no test rows"):
        folds(3)
    dated = X.assign(time=pd.to_datetime(X["time"], unit="D"), note="")
    assert next(LastEventSplit().split(dated))[1].tolist() == [1, 2]
    assert next(TimeSplit(1).split(dated))[1].tolist() == [1, 2, 3]
