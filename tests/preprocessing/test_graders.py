import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import spearmanr

from skdebias import GradedIPSMF
from skdebias._state import snapshot_of
from skdebias.datasets import make_graded_log
from skdebias.preprocessing import (
    QuantileGrader,
    RatingGrader,
    SaturatingGrader,
    WatchTimeGrader,
    pairs_from_matrix,
)


@pytest.mark.parametrize(
    "grader",
    [
        RatingGrader(),
        SaturatingGrader(),
        QuantileGrader(),
        QuantileGrader(per_user=False),
        WatchTimeGrader(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("user", [0, 99], ids=["known", "unseen"])
def test_grades_rise_with_the_signal_and_zero_stays_zero(grader, user):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"user": rng.integers(5, size=200), "item": range(200), "length": 30.0})
    grader.fit(X, rng.uniform(0, 5, 200))
    signal = [0, 1e-9, 1, 2, 4, 1e9]
    grades = grader.grade(X[:6].assign(user=user, item=range(500, 506)), signal)
    assert grades[0] == 0 < grades[1] < grades[4] and grades[-1] <= 1
    assert (np.diff(grades) >= 0).all()


def test_rating_grader_is_the_papers_formula():
    X, stars = np.zeros((5, 2)), np.arange(1, 6)
    np.testing.assert_allclose(
        RatingGrader().fit(X[:2], stars[:2]).grade(X, stars), 0.1 + 0.9 * (2**stars - 1) / 31
    )
    with pytest.raises(ValueError, match="max_rating"):
        RatingGrader(max_rating=4).fit(X, stars)


def test_quantile_grader_ranks_within_users_fitted_or_not(plays):
    X, y = plays
    by_user, known = pd.Series(y).groupby(X["user"]), X["user"] < "u2"
    shrinkage = 2 / (by_user.transform("size") + 1)
    ranks = (1 - shrinkage) * by_user.rank(pct=True) + shrinkage * pd.Series(y).rank(pct=True)
    grades = QuantileGrader().fit(X[known], y[known]).grade(X, y)
    np.testing.assert_allclose(grades, 0.1 + 0.9 * ranks, atol=0.03)


def test_a_lone_review_is_graded_among_everyones():
    X, stars = [[user, 0] for user in range(50)], np.arange(50) % 5 + 1
    assert (np.diff(QuantileGrader().fit(X, stars).grade(X, stars)[:5]) > 0.15).all()


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        ([1, 2, 3, 4, 5], "max"),
        ([0.5, 3.5, 4, 5, 0], "max"),
        ([2, 7, 8, 10], "max"),
        ([1, 1, 1, 1, 1, 2, 2, 3, 5], "sum"),
        ([3, 30, 40], "sum"),
        ([1.3, 4.7, 5], "sum"),
    ],
)
def test_stars_are_not_added_up_but_counts_are(plays, values, rule):
    y = np.resize(values, len(plays[1]))
    assert GradedIPSMF(2, max_iter=1).fit(plays[0], y).aggregate_ == rule


@pytest.mark.parametrize("length_col", ["length", 3])
def test_watch_time_grader_removes_the_effect_of_length_inside_fit(length_col):
    data = make_graded_log(
        500, 400, exposure=0.3, exposure_spread=0.3, watch_time=True, random_state=0
    )
    grader = WatchTimeGrader(length_col=length_col)
    model = GradedIPSMF(8, grader=grader, random_state=0).fit(data.X, data.y)
    grades, lengths = snapshot_of(model).history.grades, data.X["length"]
    assert spearmanr(data.y, lengths)[0] > 0.6 and abs(spearmanr(grades, lengths)[0]) < 0.03
    assert spearmanr(grades, data.relevance[data.X["user"], data.X["item"]])[0] > 0.85
    assert not hasattr(grader, "bin_edges_")
    assert len(model.recommend(999, history=(data.X[:9].assign(user=999), data.y[:9]))) == 10
    with pytest.raises(ValueError, match=r"length.*not positive"):
        model.fit(data.X.assign(length=0), data.y)


class ByDevice:
    aggregate = "mean"

    def __init__(self, device_col="device"):
        self.device_col = device_col

    def fit(self, X, y):
        self.columns = list(X)

    def grade(self, X, y):
        return y * X["device"].map({"tv": 0.01, "phone": 0.1})


def test_users_can_write_their_own_grader():
    X = pd.DataFrame({"u": list("aab"), "i": [1, 1, 2], "device": ["tv", "tv", "phone"], "x": 0})
    model = GradedIPSMF(2, grader=ByDevice()).fit(X, [2, 4, 5])
    assert (model.aggregate_, model.grader_.columns) == ("mean", ["user", "item", "device"])
    np.testing.assert_allclose(snapshot_of(model).history.grades, [0.03, 0.5])
    with pytest.raises(ValueError, match=r"ByDevice.grade.*outside"):
        model.fit(X, [2, 4, 50])


def test_auto_and_none():
    X = [[0, 0], [0, 1]]
    assert GradedIPSMF(2).fit(X, [0.5, 1]).grader_ is None
    assert isinstance(GradedIPSMF(2).fit(X, [0.5, 2]).grader_, QuantileGrader)
    assert GradedIPSMF(2, grader=None).fit(X + X).aggregate_ == "max"
    with pytest.raises(ValueError, match="Pass a grader"):
        GradedIPSMF(2, grader=None).fit(X, [0.5, 2])


def test_pairs_from_matrix_keeps_labels_and_stored_zeros():
    X, y = pairs_from_matrix(pd.DataFrame({"x": [np.nan, 2], "y": [3, 0]}, index=["a", "b"]))
    assert X.assign(y=y).to_numpy().tolist() == [["a", "y", 3], ["b", "x", 2]]
    assert pairs_from_matrix(sparse.coo_array(([0, 4], ([0, 1], [1, 1]))))[1].tolist() == [0, 4]
    with pytest.raises(ValueError, match="user_ids has 1"):
        pairs_from_matrix(np.eye(2), user_ids=["a"])
