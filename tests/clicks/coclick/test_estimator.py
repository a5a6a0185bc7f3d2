import inspect
import pickle
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdebias import CoClickEmbedding, PositionBiasEstimator
from skdebias.datasets import make_coclick_log
from skdebias.metrics import counterfactual_scorer
from skdebias.preprocessing import coclick_pairs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DATA = make_coclick_log(n_pages=3_000, random_state=0)
X, Y, GROUPS = coclick_pairs(DATA.log, "first", keep=["presentation"])


def make(**options):
    return CoClickEmbedding(**{"n_components": 3, "max_iter": 15, "random_state": 0} | options)


@pytest.fixture(scope="module")
def model():
    return make().fit(X, Y)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([CoClickEmbedding(), PositionBiasEstimator()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "public",
    [
        CoClickEmbedding,
        PositionBiasEstimator,
        coclick_pairs,
        make_coclick_log,
        counterfactual_scorer,
    ],
)
def test_docstrings_list_the_parameters_in_order(public):
    section = re.split(r"\n\w+\n-+\n", inspect.getdoc(public))[1]
    assert re.findall(r"^(\w+) :", section, re.M) == list(inspect.signature(public).parameters)


def test_predict_neighbours_transform_and_vectors_agree(model):
    gaps = model.embedding_[X["anchor"]] - model.transform(X[["item"]])
    assert_allclose(model.predict(X[["item", "anchor"]]), 1 / (1 + (gaps**2).sum(1)), rtol=1e-5)
    similar = model.similar_items([5, 3], k=500)
    assert list(similar.columns) == ["item", "neighbor", "rank", "score"]
    assert similar["item"].tolist() == [5] * 159 + [3] * 159
    assert (similar["item"] != similar["neighbor"]).all()
    assert similar["score"][:159].is_monotonic_decreasing
    assert_array_equal(similar["score"], model.predict(similar[["item", "neighbor"]].to_numpy()))


def test_score_is_the_log_likelihood_per_impression(model):
    chance = model.predict(X) * X["position"].map(model.examination_)
    assert model.score(X, Y) == pytest.approx(-log_loss(Y, chance))
    weights = 1 + GROUPS % 3
    expected = -log_loss(Y, chance, sample_weight=weights)
    assert model.score(X, Y, sample_weight=weights) == pytest.approx(expected)
    assert model.score(X.assign(position=99), Y) == model.score(X.assign(position=11), Y)


def test_unknown_ids_get_the_documented_fallbacks(model):
    new = pd.DataFrame({"anchor": [0, 999], "item": [999, 0]})
    assert_allclose(model.predict(new), Y.sum() / X["position"].map(model.examination_).sum())
    assert_array_equal(model.transform(new), [np.zeros(3), model.embedding_[0]])
    with pytest.raises(ValueError, match="unknown item"):
        model.similar_items([999])
    with pytest.raises(TypeError, match="Type mismatch"):
        model.predict(new.astype(str))


@pytest.mark.parametrize(
    "rename", [lambda ids: ids + 2**53, "é{:03}".format], ids=["large", "text"]
)
def test_ids_come_back_unchanged_and_do_not_alter_the_model(model, rename):
    named = X.assign(anchor=X["anchor"].map(rename), item=X["item"].map(rename).astype("category"))
    other = make().fit(named.set_axis(GROUPS % 7), pd.Series(Y, index=np.arange(len(Y))[::-1]))
    assert other.item_ids_.tolist() == [rename(item) for item in range(160)]
    assert_array_equal(other.embedding_, model.embedding_)
    expected = model.similar_items(7)["neighbor"].map(rename).tolist()
    assert other.similar_items(rename(7))["neighbor"].tolist() == expected


def test_every_layout_of_the_same_rows_gives_the_same_model(model):
    array = X.drop(columns="presentation").to_numpy(copy=True)
    array.flags.writeable = False
    for table, columns in [
        (array, {}),
        (array[:, ::-1], {"anchor_col": 3, "item_col": 2, "position_col": 1, "session_col": 0}),
        (X[X.columns[::-1]], {}),
        (X.assign(position=X["position"] - 2), {}),
        (X.set_axis(list("aipsw"), axis=1), {"position_col": "p", "session_col": "s"}),
    ]:
        other = make(**columns).fit(table, Y)
        assert_array_equal(other.embedding_, model.embedding_)
        assert other.score(table, Y) == model.score(X, Y)


def test_polars_gives_the_same_model(model):
    table = pytest.importorskip("polars").DataFrame(X.to_dict("list"))
    assert_array_equal(make().fit(table, Y).predict(table), model.predict(X))


@pytest.mark.parametrize("loss", ["likelihood", "ips"])
def test_pooled_rows_and_logged_propensities_equal_their_plain_forms(loss):
    options = {"loss": loss, "early_stopping": False, "presentation_power": 0.5}
    plain = make(examination=pd.Series(DATA.examination), **options).fit(X, Y)
    assert plain.examination_ == DATA.examination
    pooled = X.assign(y=Y).groupby(["anchor", "item", "position"])["y"].agg(["size", "sum"])
    pooled = pooled.reset_index().assign(seen=lambda rows: 1 / rows["position"])
    other = make(examination_col="seen", count_col="size", **options).fit(pooled, pooled["sum"])
    assert_allclose(other.embedding_, plain.embedding_, atol=1e-3)
    assert other.score(pooled, pooled["sum"]) == pytest.approx(plain.score(X, Y), rel=1e-4)
    assert other.examination_ == pytest.approx({p: 1 / p for p in range(2, 12)})


def test_presentation_weights_decide_between_conflicting_rows():
    rows = pd.DataFrame({"anchor": [0, 1], "item": [1, 0], "n": 10_000, "shown": [0.1, 0.3]})
    options = {"examination": None, "count_col": "n", "max_iter": 100}
    for column, expected in [(None, 0.4), ("shown", 0.5)]:
        model = make(presentation_col=column, **options).fit(rows, [6_000, 2_000])
        assert model.predict(rows) == pytest.approx(expected, abs=0.01)


def test_bits_depend_on_the_seed_and_not_on_threads():
    log = make_coclick_log("catalog", n_pages=40_000, random_state=0).log
    rows, y, _ = coclick_pairs(log, "first")
    models = [make(n_jobs=n_jobs, max_iter=4) for n_jobs in (1, 2, 4)]
    models.append(make(random_state=1, max_iter=4))
    with ThreadPoolExecutor(2) as pool:
        *same, reseeded = pool.map(lambda model: model.fit(rows, y), models)
    for other in same[1:]:
        assert_array_equal(other.embedding_, same[0].embedding_)
        assert other.examination_ == same[0].examination_
    assert not np.allclose(reseeded.embedding_, same[0].embedding_)


@pytest.mark.parametrize("max_iter", [1, 2, 7])
@pytest.mark.parametrize("early_stopping", [True, False])
def test_max_iter_bounds_the_epochs(max_iter, early_stopping):
    model = make(max_iter=max_iter, early_stopping=early_stopping).fit(X, Y)
    assert 1 <= model.n_iter_ == len(model.loss_curve_) <= max_iter


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(*[st.integers(0, 3)] * 3, st.sampled_from([1, 40, 10**7]), st.floats(0, 1)),
        max_size=12,
    ),
    st.sampled_from([1, 15]),
    st.sampled_from(["auto", None, {0: 1e-6, 1: 1, 2: 0.5, 3: 0.1}]),
    st.sampled_from(["likelihood", "ips"]),
    st.booleans(),
)
def test_any_tiny_log_gives_a_finite_model(rows, n_components, examination, loss, stop):
    rows = pd.DataFrame([(0, 1, 0, 1, 1.0), *rows], columns=[*X.columns[:3], "n", "rate"])
    y = np.floor(rows["n"] * rows["rate"])
    options = {"examination": examination, "loss": loss, "early_stopping": stop, "max_iter": 5}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model = make(n_components=n_components, count_col="n", **options).fit(rows, y)
    assert np.isfinite([*model.embedding_.flat, *model.loss_curve_, model.score(rows, y)]).all()
    assert all(0 < value <= 1 for value in model.examination_.values())


def test_a_huge_learning_rate_stays_finite():
    assert np.isfinite(make(learning_rate=1e6).fit(X, Y).score(X, Y))


@pytest.mark.parametrize(
    ("options", "table", "y", "message"),
    [
        ({}, X, np.zeros(len(X)), "no click"),
        ({}, X, Y[1:], "inconsistent numbers of samples"),
        ({}, X, -Y, "negative value"),
        ({}, X, None, "requires y"),
        ({}, X[:0], Y[:0], "no rows"),
        ({}, X.assign(item=X["item"].mask(X.index == 4)), Y, "'item' of X has 1 row.*row 4"),
        ({}, X.assign(item=X["item"].astype(str)), Y, "Type mismatch"),
        ({}, X.drop(columns="anchor"), Y, "anchor_col='anchor' names no columns"),
        ({"position_col": "slot"}, X, Y, "position_col='slot' names no columns"),
        ({"count_col": "n"}, X.assign(n=0), Y, "count that is not positive"),
        ({"count_col": "n"}, X.assign(n=1), 2 * Y, "more clicks than"),
        ({"examination": {2: 0.5}}, X, Y, "lacks 9 of the positions"),
        ({"examination": DATA.examination | {3: 0}}, X, Y, "position 3 the value 0"),
        ({"examination": [1, 0.5]}, X, Y, "examination must be"),
        ({"examination": {2: 1}, "position_col": None}, X, Y, "needs positions"),
        ({"examination": {2: 1}, "examination_col": "presentation"}, X, Y, "only one"),
        ({"examination_col": "e"}, X.assign(e=1.5), Y, r"outside \(0, 1\]"),
        ({"presentation_col": "e"}, X.assign(e=0), Y, r"outside \(0, 1\]"),
        ({"presentation_col": "presentation", "presentation_power": 1}, X, Y, "only one"),
        ({"loss": "hinge"}, X, Y, "loss must be one of"),
        ({"early_stopping": "yes"}, X, Y, "early_stopping must be"),
        ({"n_components": 0}, X, Y, "n_components"),
    ],
)
def test_a_refused_fit_names_the_cause_and_keeps_the_last_model(model, options, table, y, message):
    copy = pickle.loads(pickle.dumps(model)).set_params(**options)
    with pytest.raises(ValueError, match=message):
        copy.fit(table, y)
    assert copy.score(X, Y) == model.score(X, Y)


@pytest.mark.parametrize(
    ("options", "table", "y", "message"),
    [
        ({"examination": None}, X, np.ones(len(X)), "GradedIPSMF.similar_items"),
        ({}, X.drop(columns="position"), Y, "no position column"),
        ({}, X, 2 * Y, "count as one click"),
        ({}, X.assign(anchor=X["item"]), Y, "an item with itself"),
        ({"examination": dict.fromkeys(range(12), 0.01)}, X, Y, "examination is too low"),
    ],
)
def test_doubtful_logs_warn(options, table, y, message):
    with pytest.warns(UserWarning, match=message):
        make(**options).fit(table, y)


def test_skops_round_trip(model):
    io = pytest.importorskip("skops.io")
    dumped = io.dumps(model)
    loaded = io.loads(dumped, trusted=io.get_untrusted_types(data=dumped))
    assert loaded.score(X, Y) == model.score(X, Y)


def test_transform_feeds_a_pipeline_and_honours_set_output(model):
    pipeline = make_pipeline(make(), LogisticRegression()).set_output(transform="pandas").fit(X, Y)
    names = [f"coclickembedding{n}" for n in range(3)]
    assert pipeline[-1].feature_names_in_.tolist() == names
    expected = pd.DataFrame(model.transform(X[5:9]), columns=names, index=X.index[5:9])
    pd.testing.assert_frame_equal(pipeline[0].transform(X[5:9]), expected)


def test_grid_search_with_the_counterfactual_scorer_prefers_the_correction():
    scorer = counterfactual_scorer(DATA.examination, presentation_col="presentation")
    scoring = {"counterfactual": pickle.loads(pickle.dumps(scorer))}
    grid = {"examination": [None, DATA.examination]}
    search = GridSearchCV(
        make(), grid, scoring=scoring, refit="counterfactual", cv=GroupKFold(2), error_score="raise"
    )
    assert search.fit(X, Y, groups=GROUPS).best_index_ == 1


def test_the_scorer_estimates_the_likelihood_over_all_pairs(model):
    data = make_coclick_log(n_pages=40_000, ranking_noise=0.5, random_state=0)
    rows, y, _ = coclick_pairs(data.log, "first", keep=["presentation"])
    pairs = np.column_stack(np.triu_indices(160, 1))
    truth = 1 / (1 + np.square(np.subtract(*data.embedding[pairs.T])).sum(axis=1))
    chance = model.predict(pairs)
    ideal = np.mean(truth * np.log(chance) + (1 - truth) * np.log1p(-chance))
    score = counterfactual_scorer(data.examination, presentation_col="presentation")(model, rows, y)
    assert score == pytest.approx(ideal, abs=0.005)
    assert abs(counterfactual_scorer(1)(model, rows, y) - ideal) > 0.05

    keys = ["anchor", "item", "presentation", "seen"]
    pooled = rows.assign(y=y, seen=1 / rows["position"]).groupby(keys)["y"].agg(["size", "sum"])
    scorer = counterfactual_scorer(
        examination_col="seen", presentation_col="presentation", count_col="size"
    )
    assert scorer(model, pooled.reset_index(), pooled["sum"]) == pytest.approx(score)
    with pytest.raises(ValueError, match="exactly one of"):
        counterfactual_scorer()


def test_the_papers_objective_has_the_papers_minimum():
    """Without the prior, one pair ends where its relevance is its clicks over its examinations."""
    X, exact = pd.DataFrame({"anchor": [0], "item": [1], "position": 1, "n": 20}), {"ips_scale": 1}
    options = {"examination": {1: 0.5}, "loss": "ips", "count_col": "n", "early_stopping": False}
    model = CoClickEmbedding(1, prior_weight=0, random_state=0, **exact, **options)
    assert model.fit(X, [2]).predict(X) == pytest.approx(0.2, abs=0.002)
    assert model.fit(X, [9]).predict(X) == pytest.approx(0.9, abs=0.005)
