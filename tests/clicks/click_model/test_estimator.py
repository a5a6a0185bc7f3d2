"""Click models, position bias on the raw log, item biases, and the impression grader and scorer."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks
from textbook import textbook_log_loss

import skdebias
from skdebias import ClickModel, CoClickEmbedding, GradedIPSMF, PositionBiasEstimator
from skdebias._state import snapshot_of
from skdebias.datasets import make_impression_log
from skdebias.inspection import PositionBiasDisplay
from skdebias.metrics import impression_scorer
from skdebias.preprocessing import ImpressionGrader, coclick_pairs

pytestmark = pytest.mark.filterwarnings("ignore:The log cannot identify")
SIZES = {"dense": {"n_queries": 20}, "sparse": {"n_queries": 1500, "n_items": 1500}}
RAW = PositionBiasEstimator(anchor_col=None)


@pytest.fixture(scope="module")
def data():
    return make_impression_log(6000, n_queries=20, behavior="browsing", random_state=0)


@pytest.fixture(scope="module")
def browsing(data):
    return ClickModel("browsing", context_col="query").fit(data.log, data.log["click"])


def read_down_pages(n_pages, seed):
    """People read each page to a random depth, so its rows are examined together."""
    rng, position = np.random.default_rng(seed), np.arange(1, 11)
    click = (rng.random((n_pages, 1)) < 1 / position) & (rng.random((n_pages, 10)) < 0.3)
    items = rng.random((n_pages, 40)).argsort(axis=1)[:, :10]
    columns = {"session": np.arange(n_pages).repeat(10), "item": items.ravel()}
    return pd.DataFrame(columns | {"position": np.tile(position, n_pages), "click": click.ravel()})


FRACTIONAL_IDS = {"check_sample_weight_equivalence_on_dense_data": "its ids are fractions"}


@parametrize_with_checks(
    [ClickModel(), ClickModel("browsing"), CoClickEmbedding(2, item_bias=True, max_iter=5)],
    expected_failed_checks=lambda estimator: FRACTIONAL_IDS,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(
    ("behavior", "model"),
    [
        ("position", "position"),
        ("browsing", "browsing"),
        ("cascade", "position"),
        ("cascade", "browsing"),
    ],
)
def test_it_predicts_no_worse_than_textbook_em_at_its_best_prior(behavior, model, size):
    log = make_impression_log(4000, behavior=behavior, random_state=1, **SIZES[size]).log
    train, test = log[log["session"] % 3 > 0], log[log["session"] % 3 == 0]
    theirs = min(textbook_log_loss(train, test, model == "browsing", p) for p in (2, 8, 30))
    fitted = ClickModel(model, context_col="query").fit(train, train["click"])
    assert -fitted.score(test, test["click"]) <= theirs


def test_appeal_is_free_of_position_and_reranking_gains(data, browsing):
    log = data.log.assign(appeal=data.appeal)
    assert np.abs(browsing.predict(log[["item", "query"]]) - data.appeal).mean() < 0.04
    pages = browsing.rerank(log.drop(columns="position").sample(frac=1, random_state=0))
    assert pages["rank"].tolist() == log["position"].tolist()
    np.testing.assert_array_equal(pages["score"], browsing.predict(pages))
    assert pages["appeal"][::10].mean() > log["appeal"][::10].mean() + 0.1
    unknown = browsing.predict(pd.DataFrame({"item": [-1, log["item"][0]], "query": [0, -1]}))
    assert ((unknown > 0.05) & (unknown < 0.95)).all()


@pytest.mark.parametrize("slot", [1, 4, 10])
def test_a_row_never_reads_its_own_click_or_one_below(data, browsing, slot):
    log = data.log[:2000].sample(frac=1, random_state=0)
    log = pd.concat([log, log[:50]])  # some slots are logged twice
    flipped = np.where(log["position"] >= slot, 1 - log["click"], log["click"])
    same = browsing.predict_click(log, log["click"]) == browsing.predict_click(log, flipped)
    assert same[log["position"] <= slot].all() and not same[log["position"] == slot + 1].any()


def test_without_clicks_a_row_is_averaged_over_what_may_happen_above(data, browsing):
    page = data.log[:4].drop(columns="click")
    outcomes = (np.arange(16)[:, None] >> np.arange(4)) & 1
    chances = np.array([browsing.predict_click(page, y) for y in outcomes])
    weights = np.where(outcomes, chances, 1 - chances).prod(axis=1)
    np.testing.assert_allclose(browsing.predict_click(page[::-1])[::-1], weights @ outcomes)


def test_row_order_threads_text_and_saving_change_nothing(data, browsing):
    log = data.log.sample(frac=1, random_state=0).astype({"position": str})
    skdebias.save(clone(browsing).set_params(n_jobs=1).fit(log, log["click"]), file := io.BytesIO())
    other = skdebias.load(file)
    assert other.examination_ == pytest.approx(browsing.examination_)
    np.testing.assert_allclose(other.predict_click(data.log), browsing.predict_click(data.log))


def test_deep_pages_share_bands_and_a_thousand_positions_is_the_limit():
    log = make_impression_log(600, n_queries=2, n_slots=300, beta=0.5, random_state=0).log
    model = ClickModel("browsing", context_col="query").fit(log, log["click"])
    assert len(model.examination_) == 300 and len(set(model.examination_.values())) < 70
    with pytest.raises(ValueError, match="at most 1,000"):
        ClickModel(position_col=None).fit(log.assign(session=0), log["click"])


@pytest.mark.parametrize("model", [RAW, ClickModel()], ids=repr)
def test_the_raw_log_gives_the_pages_own_bias(model):
    log = read_down_pages(20_000, 0)
    assert clone(model).fit(log, log["click"]).examination_[10] == pytest.approx(0.1, abs=0.015)


def test_intervals_cover_the_truth_though_a_pages_rows_depend_on_each_other():
    covered = []
    for seed in range(50):
        log = read_down_pages(1500, seed)
        intervals = clone(RAW).fit(log, log["click"]).examination_interval_
        covered += [low <= 1 / p <= high for p, (low, high) in intervals.items() if p > 1]
    assert 0.9 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("model", [RAW, ClickModel(), ClickModel("browsing")], ids=repr)
def test_rankings_that_never_change_get_a_warning_and_no_confidence(model):
    log = make_impression_log(2000, ranking_noise=0, random_state=0).log
    with pytest.warns(UserWarning, match="cannot identify"):
        model = clone(model).set_params(context_col="query").fit(log, log["click"])
    assert model.examination_interval_[10] == pytest.approx((0, 1), abs=1e-3)


def test_the_display_draws_the_intervals(browsing):
    plt = pytest.importorskip("matplotlib.pyplot")
    band = PositionBiasDisplay.from_estimator(browsing).ax_.collections[0].get_paths()[0].vertices
    assert set(band[band[:, 0] == 5, 1]) == set(browsing.examination_interval_[5])
    plt.close("all")


@pytest.mark.parametrize("options", [{}, {"loss": "ips"}])
def test_item_biases_predict_better_than_a_click_rate_per_item(options):
    X, y, pages = coclick_pairs(make_impression_log(8000, beta=0.5, random_state=0).log)
    test, model = pages % 4 == 0, CoClickEmbedding(8, item_bias=True, random_state=0, **options)
    expected = X["position"].map(pd.Series(y)[~test].groupby(X["position"]).mean())
    sums = pd.DataFrame({"y": y, "expected": expected})[~test].groupby(X["item"]).sum()
    factors = X["item"].map((sums["y"] + 5) / (sums["expected"] + 5)).fillna(1)
    skdebias.save(model.fit(X[~test], y[~test]), file := io.BytesIO())
    model, theirs = skdebias.load(file), log_loss(y[test], (expected * factors).clip(0, 0.99)[test])
    assert -model.score(X[test], y[test]) < theirs * (1.02 if options else 1)
    near = model.similar_items(X["item"][0])
    gaps = model.transform(near[["neighbor"]].set_axis(["item"], axis=1)) - model.transform(X[:1])
    np.testing.assert_allclose(near["score"], 1 / (1 + np.sum(gaps**2, axis=1)), rtol=1e-5)


def impressions(rows):
    """Each of (user, item, position, shown, clicked) becomes that many rows."""
    X = [
        (user, item, at, n < clicked)
        for user, item, at, shown, clicked in rows
        for n in range(shown)
    ]
    X = pd.DataFrame(X, columns=["user", "item", "position", "click"])
    return X, X["click"]


@pytest.mark.parametrize("aim", ["clicks", "auto", "relevance"])
def test_the_grader_tells_frequent_clicks_from_rare_and_deep_from_shallow(aim):
    cases = [("often", 1, 20, 18), ("seldom", 1, 20, 1), ("deep", 10, 1, 1), ("top", 1, 1, 1)]
    rows = [(user, *case) for user in range(60) for case in cases]
    rows += [(user, f"other{n}", 1, 5, n % 2) for user in range(60) for n in range(user % 7, 14, 2)]
    grader = ImpressionGrader(examination={1: 1, 10: 0.1})
    model = GradedIPSMF(4, aim=aim, grader=grader, random_state=0).fit(*impressions(rows))
    often, seldom, deep, top = model.predict([[0, case[0]] for case in cases])
    assert often > seldom and deep > top


def test_impressions_add_up_across_updates_and_estimate_their_own_bias(data):
    X = data.log.assign(user=data.log["session"] % 50)[["user", "item", "position"]]
    y = data.log["click"]
    model = GradedIPSMF(4, grader=ImpressionGrader(), max_iter=3).fit(X[:30_000], y[:30_000])
    skdebias.save(model, file := io.BytesIO())
    model = skdebias.load(file).partial_fit(X[30_000:], y[30_000:])
    history, grades = snapshot_of(model).history, X.assign(grade=model.grader_.grade(X, y))
    np.testing.assert_allclose(
        np.sort(history.grades),
        np.sort(grades.drop_duplicates(["user", "item"])["grade"]),
        rtol=1e-5,
    )
    assert model.grader_.examination_[10] < 0.6 * model.grader_.examination_[1]
    with pytest.raises(ValueError, match="unclicked impressions"):
        clone(model).fit(X)


class ByItem(BaseEstimator):
    def predict(self, X):
        return X["item"].to_numpy() % 7


def test_the_scorer_is_unbiased_for_the_dcg_of_true_appeal():
    data = make_impression_log(40_000, n_slots=6, random_state=0)
    scores, rng = ByItem().predict(data.log).reshape(-1, 6), np.random.default_rng(0)
    order = np.argsort(rng.random(scores.shape) - scores)[:, :3]
    truth = np.take_along_axis(data.appeal.reshape(-1, 6), order, 1) @ (1 / np.log2([2, 3, 4]))
    estimate = impression_scorer(data.examination, k=3)(ByItem(), data.log, data.log["click"])
    assert estimate == pytest.approx(truth.mean(), rel=0.02)


def test_the_scorer_chooses_a_context_in_a_search(data):
    search = GridSearchCV(
        ClickModel(),
        {"context_col": ["session", "query"]},
        scoring=impression_scorer(data.examination, k=3),
        cv=GroupKFold(2),
        error_score="raise",
    ).fit(data.log, data.log["click"], groups=data.log["session"])
    assert search.best_params_ == {"context_col": "query"}
    with pytest.raises(ValueError, match="lacks 9 of the positions"):
        impression_scorer({1: 1.0})(search, data.log, data.log["click"])
