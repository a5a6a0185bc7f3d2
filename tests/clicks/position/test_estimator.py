import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from shop import with_warnings

from skdebias import CoClickEmbedding, PositionBiasEstimator
from skdebias.datasets import make_coclick_log
from skdebias.preprocessing import coclick_pairs

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def simulate(scenario="experiment2", keep=(), seed=0, **options):
    data = make_coclick_log(scenario, random_state=seed, **options)
    return coclick_pairs(data.log, "first", keep=keep)[:2]


def mean_error(curve):
    """Compare the ratios to position 2 with those of the simulation's 1 / position."""
    return np.mean([abs(curve[p] / curve[2] * p / 2 - 1) for p in range(3, 12)])


@pytest.mark.parametrize("seed", range(3))
def test_ratios_on_relevance_sorted_pages(seed):
    X, y = simulate(ranking_noise=0.5, seed=seed)
    curve = PositionBiasEstimator().fit(X, y).examination_
    assert max(curve.values()) == 1
    assert mean_error(curve) < 0.05
    assert mean_error(pd.Series(y).groupby(X["position"]).mean()) > 0.25


def test_swaps_identify_a_deterministic_ranker():
    X, y = simulate(keep=["intended_position"], n_pages=40_000, ranking_noise=0, swap_share=0.5)
    X["anchor"] = np.arange(len(X))  # no pair repeats, so only the swaps can tell
    curve = PositionBiasEstimator(swap_col="intended_position").fit(X, y).examination_
    assert mean_error(curve) < 0.06
    X["landmark"] = X["intended_position"] == 2
    assert mean_error(PositionBiasEstimator(swap_col="landmark").fit(X, y).examination_) < 0.06
    with pytest.warns(UserWarning, match="cannot identify"):
        PositionBiasEstimator().fit(X, y)
    with pytest.raises(ValueError, match="marks no row"):
        PositionBiasEstimator(swap_col="landmark").fit(X.assign(landmark=False), y)


def test_ample_data_overrules_the_smoothing_and_pairs_may_be_asymmetric():
    rng = np.random.default_rng(0)
    truth = np.array([0.7, 1.0, 0.2, 0.6, 0.15])
    X = pd.MultiIndex.from_product(
        [range(9), range(9), range(5)], names=["anchor", "item", "position"]
    ).to_frame(index=False)
    X["count"] = np.where(X["item"] // 2 == X["position"], 5_000, 500)
    y = rng.binomial(X["count"], truth[X["position"]] / (1 + X["item"]))
    curve = PositionBiasEstimator(count_col="count").fit(X, y).examination_
    assert_allclose(list(curve.values()), truth, rtol=0.04)


@pytest.mark.parametrize("estimator", [PositionBiasEstimator(), CoClickEmbedding(2)])
def test_a_fixed_ranking_is_reported_as_unidentified(estimator):
    X, y = simulate("toy")
    curve, warnings = with_warnings(lambda: pd.Series(estimator.fit(X, y).examination_))
    assert "cannot identify the position bias of 2 of 3" in warnings
    rates = pd.Series(y).groupby(X["position"]).mean()
    assert_allclose(curve / curve.max(), rates / rates.max(), rtol=0.1)


def test_positions_in_two_unconnected_groups_are_reported():
    X, y = simulate()
    X["position"] += 10 * (X["anchor"] % 2)
    with pytest.warns(UserWarning, match="10 of 20 positions"):
        PositionBiasEstimator().fit(X, y)


def test_labels_pooling_and_row_order_change_nothing():
    X, y = simulate(n_pages=4_000, ranking_noise=0.5)
    expected = list(PositionBiasEstimator().fit(X, y).examination_.values())
    pooled = X.assign(y=y).groupby(["position", "item", "anchor"])["y"].agg(["size", "sum"])
    for estimator, data in [
        (PositionBiasEstimator(), (X.assign(position=X["position"] - 2), y)),
        (PositionBiasEstimator(), (X.assign(position=X["position"].map("p{:02}".format)), y)),
        (PositionBiasEstimator(), (X.to_numpy()[::-1], y[::-1])),
        (PositionBiasEstimator(count_col="size"), (pooled.reset_index(), pooled["sum"])),
    ]:
        assert_allclose(list(estimator.fit(*data).examination_.values()), expected, rtol=1e-5)


def test_a_position_without_clicks_gets_a_small_positive_value():
    X, y = simulate()
    curve = PositionBiasEstimator().fit(X, y * (X["position"] < 11)).examination_
    assert 0 < curve[11] < 0.2 * curve[10]


def test_missing_or_absurd_positions_are_refused():
    X, y = simulate(n_pages=200)
    with pytest.raises(ValueError, match="position_col='position' names no columns"):
        PositionBiasEstimator().fit(X.drop(columns="position"), y)
    with pytest.raises(ValueError, match="2,000 distinct values"):
        PositionBiasEstimator().fit(X.assign(position=np.arange(len(X))), y)
