import numpy as np
import pandas as pd
import pytest

from skdebias._data.pairs import group_pairs
from skdebias._threads import Workers


@pytest.mark.parametrize(
    ("n", "shape"),
    [(0, (3, 3)), (5, (1, 1)), (500, (7, 9)), (900, (2**30, 2**30)), (1_200_000, (3000, 700))],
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
