import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from skdebias import BlendedRecommender, CoClickEmbedding, GradedIPSMF, inspection
from skdebias.baselines import ItemPop
from skdebias.datasets import make_coclick_log
from skdebias.inspection import propensity_report
from skdebias.model_selection import pair_train_test_split
from skdebias.preprocessing import coclick_pairs


@pytest.fixture
def plt():
    plt = pytest.importorskip("matplotlib.pyplot")
    yield plt
    plt.close("all")


def test_the_report_measures_the_weights_and_advises():
    X = np.c_[np.arange(100), np.zeros(100), [0.001] * 10 + [0.5] * 90]
    model = GradedIPSMF(2, propensity_col=2, ips_power=1, max_weight=100)
    report = propensity_report(make_pipeline(model).fit(X))
    assert report.effective_sample_size == pytest.approx(1090**2 / 100_090)
    assert report.full_effective_sample_size == pytest.approx(5090**2 / 2_500_090)
    assert (report.clipped_share, report.weight_spread) == pytest.approx((0.1, 100))
    assert "lower ips_power" in str(report) and "All grades are equal" in str(report)
    assert "are safe" in str(propensity_report(model.set_params(ips_power=0.1).fit(X)))
    with pytest.raises(TypeError, match="GradedIPSMF"):
        propensity_report(ItemPop().fit(X[:, :2]))


def test_the_report_says_what_the_aim_changes_and_sees_lists_collapse():
    rng = np.random.default_rng(0)
    users = np.arange(1500).repeat(15)
    X = np.c_[users, users % 20 + 20 * rng.integers(30, size=len(users))]
    y = (rng.beta(2, 5, 600)[X[:, 1]] + rng.normal(0, 0.03, len(X))).clip(0.01, 1)
    usual, bold = (
        propensity_report(BlendedRecommender(aim=aim, random_state=0).fit(X, y))
        for aim in ("auto", "relevance")
    )
    assert bold.kept_clicks < 0.5 < 0.9 < usual.kept_clicks and "Held-out clicks" in str(bold)
    assert bold.mean_grade[1] > bold.mean_grade[0] and bold.coverage[1] < bold.coverage[0] / 4
    assert "collapsed" in str(bold) and "raise aim" not in str(bold)
    assert "collapsed" not in str(usual)


def test_the_displays_take_a_blend(plt, plays):
    X, X_test, y, y_test = pair_train_test_split(*plays, random_state=0)
    blend = BlendedRecommender(random_state=0).fit(X, y)
    assert inspection.PropensityDisplay.from_estimator(blend).ax_.patches
    assert inspection.ExposureDisplay.from_estimator(blend).ax_.lines
    assert inspection.TradeOffDisplay.from_estimator(blend, X_test, y_test).ax_.lines
    losses = inspection.LossCurveDisplay.from_estimator(blend).losses
    assert losses == blend.named_estimators_.mf.loss_curve_


def test_displays_of_a_recommender(plt, model, plays):
    bars = inspection.PropensityDisplay.from_estimator(model).ax_.patches
    assert sum(bar.get_height() for bar in bars) == len(plays[1])
    line = inspection.LossCurveDisplay.from_estimator(model).ax_.lines[0]
    np.testing.assert_array_equal(line.get_ydata(), model.loss_curve_)
    ax = inspection.ExposureDisplay.from_estimator(model).ax_
    inspection.ExposureDisplay.from_estimator(ItemPop().fit(*plays), ax=ax)
    log, ours, popular = (line.get_ydata() for line in ax.lines)
    assert popular[20] > max(log[20], ours[20]) and ours[-1] == 1


def test_displays_of_an_embedding_keep_labels_as_text(plt):
    X, y, _ = coclick_pairs(make_coclick_log(n_pages=2000, random_state=0).log, "first")
    model = CoClickEmbedding(2, random_state=0).fit(X, y)
    line = inspection.PositionBiasDisplay.from_estimator(model).ax_.lines[0]
    assert dict(line.get_xydata()) == model.examination_
    groups = {item: "_a" if item < 40 else "$b^$" for item in model.item_ids_}
    display = inspection.EmbeddingDisplay.from_estimator(model, groups=groups, labels={3: "A$AP^$"})
    display.figure_.canvas.draw()
    np.testing.assert_array_equal(display.points, model.embedding_)
    assert len(display.ax_.get_legend().get_texts()) == 2
    np.testing.assert_array_equal(display.ax_.texts[0].xy, model.embedding_[3])


def test_the_trade_off_shows_the_scores_of_fits_at_each_aim(plt, sim):
    X, X_test, y, y_test = pair_train_test_split(sim.X, sim.y, random_state=0)
    models = [GradedIPSMF(8, aim=aim, random_state=0).fit(X, y) for aim in (0, 0.2, 1)]
    display = inspection.TradeOffDisplay.from_estimator(
        make_pipeline(models[1]), X_test, y_test, aims=["clicks", 0.2, 1], name="$a"
    )
    display.figure_.canvas.draw()
    clicks, relevance = display.ax_.lines[0].get_data()
    assert clicks.tolist() == [model.score(X_test, y_test) for model in models]
    assert (np.diff(relevance) > 0).all() and models[1].aim_ == 0.2
    assert relevance[2] == pytest.approx(models[2].recommend(models[2].user_ids_)["score"].mean())
