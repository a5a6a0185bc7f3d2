import numpy as np
import pandas as pd
import pytest

from skdebias._data.pairs import group_pairs
from skdebias._data.reading import read_events
from skdebias._threads import Workers


@pytest.mark.parametrize(
    ("n", "shape"),
    [(0, (3, 3)), (5, (1, 1)), (500, (7, 9)), (900, (2**31 - 1,) * 2), (1_200_000, (3000, 700))],
)
def test_grouping_equals_numpy(n, shape):
    rng = np.random.default_rng(n)
    rows, columns = (rng.integers(size, size=n, dtype="i4") for size in shape)
    values = rng.random(n)
    with Workers(2) as workers:
        groups = group_pairs(rows, columns, shape, workers)
    keys, inverse = np.unique(rows.astype("i8") * shape[1] + columns, return_inverse=True)
    np.testing.assert_array_equal(groups.rows.astype("i8") * shape[1] + groups.columns, keys)
    np.testing.assert_array_equal(groups.order, np.argsort(inverse, kind="stable"))
    np.testing.assert_array_equal(groups.inverse(), inverse)
    for rule in ("sum", "max", "mean"):
        expected = pd.Series(values).groupby(inverse).agg(rule)
        np.testing.assert_allclose(groups.reduce(values, rule), expected)


def test_events_keep_their_time_type_and_position_until_they_are_merged():
    when = pd.to_datetime(["2024-05-03", "2024-05-01", "2024-05-02"])
    X = pd.DataFrame({"u": 1, "i": [7, 7, 8], "when": when, "type": list("abc"), "at": [1, 4, 2]})
    roles = {"user": "u", "item": "i", "time": "when", "event": "type", "position": "at"}
    events, _ = read_events(X, None, roles)
    assert pd.to_datetime(events.extras["time"], unit="s").tolist() == when.tolist()
    for role in "event", "position":
        np.testing.assert_array_equal(events.extras[role], X[roles[role]])
    log = events.merged("sum")
    assert log.signal.tolist() == [2, 1] and log.extras["position"].tolist() == [2.5, 2]
