"""Small updates give what reading the whole log again would, without reading it."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from skdebias import GradedIPSMF, PropensityEstimator
from skdebias._data.patched import Patched, whole, with_vectors
from skdebias._data.ragged import Ragged
from skdebias._state import snapshot_of
from skdebias.datasets import make_graded_log
from skdebias.model_selection import pair_train_test_split


@pytest.fixture(scope="module")
def log():
    data, rng = make_graded_log(1500, 200, exposure=0.4, random_state=0), np.random.default_rng(0)
    log = data.X[["user", "item"]].assign(day=rng.uniform(0, 100, len(data.y)))
    return log.assign(plays=np.ceil(40 * data.y))


def batches(log):
    """Yield few events: of known pairs, of new ones, and of new users and items."""
    rng = np.random.default_rng(1)
    for n in range(6):
        rows = log.sample(4, random_state=n).assign(day=100 + n / 10)
        yield pd.concat([rows, rows[:2].assign(user=2000 + n), rows[2:].assign(item=300 + n % 3)])
        yield rows.assign(item=rng.integers(200, size=4))


def test_a_patched_table_reads_as_a_copied_one():
    rng = np.random.default_rng(0)
    table = plain = rng.random((300, 3), dtype=np.float32)
    kinds = set()
    for _ in range(40):
        size = len(plain) + rng.integers(3)
        rows, values = rng.choice(size, 3, replace=False), rng.random((3, 3), dtype=np.float32)
        table = with_vectors(table, rows, values, size, fill=7)
        plain = np.pad(plain, ((0, size - len(plain)), (0, 0)), constant_values=7)
        plain[rows] = values
        asked = np.r_[rng.integers(size, size=9), rows]
        assert (table[asked] == plain[asked]).all() and (whole(table) == plain).all()
        assert (pickle.loads(pickle.dumps(table)) == plain).all()
        kinds.add(type(table))
    assert kinds == {Patched, np.ndarray}


@pytest.mark.parametrize("exposure", ["rank_one", "item", "popularity"])
def test_small_updates_give_the_grades_propensities_and_trend_of_a_refit(log, exposure):
    options = {"time_col": "day", "half_life": 20.0, "max_iter": 2, "random_state": 0}
    options["propensity"] = PropensityEstimator(model=exposure)
    model = GradedIPSMF(4, **options).fit(log, log["plays"])
    for batch in batches(log):
        model.partial_fit(batch, batch["plays"])
    everything = pd.concat([log, *batches(log)])
    refit = GradedIPSMF(4, **options).fit(everything, everything["plays"])

    grown, expected = snapshot_of(model), snapshot_of(refit)
    assert isinstance(grown.history.rows, Patched)
    np.testing.assert_array_equal(grown.history.log().signal, expected.history.log().signal)
    np.testing.assert_allclose(grown.history.grades, expected.history.grades, atol=2e-3)
    np.testing.assert_allclose(grown.model.trend.values, expected.model.trend.values, rtol=1e-4)
    np.testing.assert_allclose(
        model.propensity_.predict(everything), refit.propensity_.predict(everything), rtol=2e-3
    )


def test_a_small_update_never_joins_the_whole_log(log, monkeypatch):
    model, take, sizes = GradedIPSMF(4, max_iter=2).fit(log, log["plays"]), Ragged.__getitem__, []

    def watched(self, rows):
        sizes.append(len(rows))
        return take(self, rows)

    monkeypatch.setattr(Ragged, "__getitem__", watched)
    for n in range(5):
        model.partial_fit([[n, 3, 0, 0], [2000 + n, 300 + n, 0, 0]], [2, 5])
    assert 0 < max(sizes) < 50 and isinstance(snapshot_of(model).history.rows, Patched)


def test_many_small_updates_do_as_well_as_one_large_one():
    data = make_graded_log(1000, 300, exposure=0.2, grade_noise=0.1, random_state=0)
    X, X_test, y, y_test = pair_train_test_split(data.X, data.y, random_state=0)
    first, *later = np.split(np.random.default_rng(0).permutation(len(X)), range(-3000, 0, 30))
    model, late = GradedIPSMF(16, random_state=0), np.concatenate(later)
    stale = model.fit(X.iloc[first], y[first]).score(X_test, y_test)
    at_once = copy.copy(model).partial_fit(X.iloc[late], y[late]).score(X_test, y_test)
    for rows in later:
        model.partial_fit(X.iloc[rows], y[rows])
    assert 1.05 * stale < 0.98 * at_once <= model.score(X_test, y_test)
