import time

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import skdebias
from skdebias import CoClickEmbedding, GradedIPSMF, PropensityEstimator, preprocessing
from skdebias._fitting import listening
from skdebias._state import snapshot_of
from skdebias.datasets import make_coclick_log, make_graded_log
from skdebias.model_selection import PairKFold

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")
from skdebias.dask import DaskGradedIPSMF, coclick_pairs  # noqa: E402


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(dashboard_address=None, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def log(plays):
    """Some pairs are repeated, so that merging spans partitions."""
    frame = plays[0].assign(plays=plays[1])
    return pd.concat([frame, frame[::7]], ignore_index=True)


def scattered(frame, n_partitions):
    """Spread every user over the partitions, and leave the first and the last empty."""
    frame = frame.sample(frac=1, random_state=0).reset_index(drop=True)
    cuts = [0, *np.linspace(0, len(frame), n_partitions + 1).astype(int), len(frame)]
    return dd.from_map(lambda n: frame[cuts[n] : cuts[n + 1]], range(len(cuts) - 1), meta=frame[:0])


def scores(model):
    return model.user_factors_ @ model.item_factors_.T


@pytest.fixture(scope="module")
def fitted(log):
    frame = scattered(log, 3)
    return DaskGradedIPSMF(8, max_iter=12, random_state=0).fit(frame, frame["plays"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "unobserved_power": 0.5,
            "propensity": PropensityEstimator(model="item"),
            "aggregate": "max",
        },
        {"grader": preprocessing.SaturatingGrader(), "propensity_col": "theta", "ips_power": 0.5},
    ],
)
def test_it_minimises_the_local_objective(log, options):
    log = log.assign(theta=np.random.default_rng(0).uniform(0.1, 1, len(log)))
    options = {"random_state": 0, "max_iter": 14, "tol": None} | options
    remote = DaskGradedIPSMF(32, **options).fit(scattered(log, 2), "plays")
    local = GradedIPSMF(32, solver="als", **options).fit(log, log["plays"])
    assert remote.alpha_ == pytest.approx(local.alpha_, rel=1e-4)
    assert remote.unobserved_weight_ == pytest.approx(local.unobserved_weight_, rel=1e-4)
    assert remote.loss_curve_[-1] == pytest.approx(local.loss_curve_[-1], rel=0.01)
    assert np.corrcoef(scores(remote.to_local()).ravel(), scores(local).ravel())[0, 1] > 0.95


def test_it_aims_as_the_local_model_does(client):
    data = make_graded_log(1500, 200, exposure=0.3, grade_noise=0.15, random_state=0)
    frame = dd.from_pandas(data.X.assign(y=data.y), npartitions=3)
    remote = DaskGradedIPSMF(16, aim="relevance", max_iter=8, random_state=0).fit(frame, "y")
    local = GradedIPSMF(16, aim="relevance", random_state=0).fit(data.X, data.y)

    def summary(lists):
        return data.relevance[lists["user"], lists["item"]].mean(), lists["score"].mean()

    expected = summary(local.recommend(local.user_ids_))
    assert summary(remote.recommend().compute()) == pytest.approx(expected, abs=0.04)
    turned = (summary(m.recommend(local.user_ids_, aim=0.2))[0] for m in (local, remote.to_local()))
    assert next(turned) == pytest.approx(next(turned), abs=0.04)


def test_lazy_lists_equal_the_local_models(fitted, log, tmp_path):
    lazy, local = fitted.recommend(k=3), fitted.to_local()
    assert isinstance(lazy, dd.DataFrame) and type(local) is GradedIPSMF
    lists = lazy.compute().sort_values(["user", "rank"], ignore_index=True)
    pd.testing.assert_frame_equal(lists, local.recommend(local.user_ids_, 3), check_dtype=False)
    some = fitted.recommend(["u1", "stranger"], 2, exclude=["i3"]).compute()
    expected = local.recommend(["u1", "stranger"], 2, exclude=["i3"])
    assert some.to_numpy().tolist() == expected.to_numpy().tolist()
    explored = fitted.recommend(k=3, explore=0.5, random_state=0).compute()
    assert 0.4 < explored["explored"].mean() < 0.6 and explored["propensity"].max() == 0.5
    draws = {"explore": 0.5, "random_state": np.random.default_rng(0)}
    first, second = (fitted.recommend(k=3, **draws).compute()["item"].tolist() for _ in range(2))
    assert first != second
    skdebias.save(local, tmp_path / "model")
    grown = skdebias.load(tmp_path / "model").partial_fit(log[:5].assign(user="new"), [1] * 5)
    assert grown.user_ids_[-1] == "new"
    light = fitted.to_local(keep_history=False)
    np.testing.assert_array_equal(light.predict(log), local.predict(log))
    assert len(light.recommend_for(["i3"])) == len(local.recommend_for(["i3"])) == 10


def test_a_killed_worker_does_not_change_the_result(client, fitted, log):
    losses = []

    def kill_after_three(loss):
        losses.append(loss)
        if len(losses) == 3:
            victim = client.cluster.workers[0]
            victim.process.process._process.kill()

    frame = scattered(log, 3)
    before = set(client.scheduler_info()["workers"])
    with listening(kill_after_three):
        model = DaskGradedIPSMF(8, max_iter=12, random_state=0).fit(frame, frame["plays"])
    time.sleep(0.5)
    assert set(client.scheduler_info()["workers"]) != before
    np.testing.assert_allclose(scores(model.to_local()), scores(fitted.to_local()), atol=1e-5)
    client.wait_for_workers(2)


def test_lastfm_matches_the_local_default(lastfm):
    train, test = lastfm
    local = GradedIPSMF(random_state=0).fit(train, train["plays"])
    remote = DaskGradedIPSMF(max_iter=10, random_state=0).fit(scattered(train, 2), "plays")
    assert remote.to_local().score(test, test["grade"]) >= 0.98 * local.score(test, test["grade"])


@pytest.mark.parametrize(("half_life", "aggregate"), [("auto", "auto"), ("3D", "last")])
def test_it_follows_the_local_models_trend(log, half_life, aggregate, tmp_path):
    days = 3 * (log["song"].str[1:].astype(int) % 30) + np.random.default_rng(0).random(len(log))
    log = log.assign(when=pd.Timestamp("2025-01-01") + pd.to_timedelta(days, "D"))
    options = {"time_col": "when", "half_life": half_life, "aggregate": aggregate}
    options |= {"max_iter": 8, "random_state": 0}
    remote = DaskGradedIPSMF(8, **options).fit(scattered(log, 3), "plays")
    local = GradedIPSMF(8, solver="als", **options).fit(log, log["plays"])
    gathered = remote.to_local()
    assert remote.half_life_ == gathered.half_life_ == local.half_life_ < pd.Timedelta("30D")
    trends = (snapshot_of(model).model.trend.values for model in (gathered, local))
    np.testing.assert_allclose(*trends, rtol=1e-5)
    np.testing.assert_array_equal(
        snapshot_of(gathered).history.log().signal, snapshot_of(local).history.log().signal
    )
    np.testing.assert_array_equal(remote.item_factors_, gathered.item_factors_)
    assert np.corrcoef(scores(gathered).ravel(), scores(local).ravel())[0, 1] > 0.9
    lists = remote.recommend(k=3).compute().sort_values(["user", "rank"], ignore_index=True)
    skdebias.save(gathered, tmp_path / "model")
    loaded = skdebias.load(tmp_path / "model")
    pd.testing.assert_frame_equal(lists, loaded.recommend(local.user_ids_, 3), check_dtype=False)
    assert loaded.partial_fit(log[:2].assign(user="new"), [1, 2]).user_ids_[-1] == "new"


def test_zeros_alone_give_a_relevance_head(log):
    frame = scattered(log.assign(click=1.0 * (log["plays"] > 20)), 2)
    assert DaskGradedIPSMF(4, aim=0.5, max_iter=2).fit(frame, "click").aim_ == 0.5


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"loss": "log"}, "loss"),
        ({"half_life": "7D"}, "time_col"),
        ({"solver": "sgd"}, "solver"),
        ({"early_stopping": True}, "early_stopping"),
        ({"warm_start": True}, "warm_start"),
        ({"fit_intercept": True}, "fit_intercept"),
        ({"propensity": PropensityEstimator(model="mf")}, "propensity"),
    ],
)
def test_unsupported_options_are_refused_by_name(log, options, name):
    with pytest.raises(ValueError, match=name):
        DaskGradedIPSMF(**options).fit(scattered(log, 2))


def test_bad_input_is_named(log):
    with pytest.raises(TypeError, match="Dask DataFrame"):
        DaskGradedIPSMF().fit(log)
    with pytest.raises(ValueError, match="negative"):
        DaskGradedIPSMF().fit(scattered(log.assign(plays=log["plays"] - 2), 2), "plays")
    with pytest.raises(ValueError, match="item_features"):
        DaskGradedIPSMF().fit(scattered(log, 2), item_features=log)


def test_events_with_categorical_ids_are_counted(log):
    frame = scattered(log[["user", "song"]], 2).astype({"user": "category"})
    local = DaskGradedIPSMF(4, max_iter=2).fit(frame).to_local()
    assert local.aggregate_ == "sum" and snapshot_of(local).history.log().signal.sum() == len(log)


def test_a_model_whose_tasks_were_cancelled_says_so(client, log):
    model = DaskGradedIPSMF(4, max_iter=1).fit(scattered(log, 2))
    client.cancel(snapshot_of(model).parts)
    for call in model.to_local, model.recommend:
        with pytest.raises(RuntimeError, match="Fit again"):
            call()


@pytest.mark.parametrize(("pairing", "kind"), [("all", int), ("previous", "category")])
def test_pooled_coclicks_equal_the_local_counts_and_fit(pairing, kind):
    pages = make_coclick_log(n_pages=1500, random_state=0).log
    X, y, groups = coclick_pairs(scattered(pages, 3).astype({"session": kind}), pairing)
    rows, clicks, _ = preprocessing.coclick_pairs(pages, pairing)
    keys = ["anchor", "item", "position"]
    expected = rows.assign(count=1, y=clicks).groupby(keys)[["count", "y"]].sum()
    actual = X.assign(y=y).groupby(keys)[["count", "y"]].sum()
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False)
    assert set(groups) == set(range(8))
    model = CoClickEmbedding(3, count_col="count", random_state=0).fit(X, y)
    assert model.embedding_.shape == (160, 3)


def test_grid_search_runs_on_the_dask_backend(plays):
    search = GridSearchCV(
        GradedIPSMF(4, max_iter=5, n_jobs=1, random_state=0),
        {"ips_power": [0, 0.5]},
        cv=PairKFold(2, random_state=0),
        error_score="raise",
    )
    serial = search.fit(*plays).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"):
        search.set_params(n_jobs=-1).fit(*plays)
    np.testing.assert_array_equal(search.cv_results_["mean_test_score"], serial)


def test_rows_that_were_shown_teach_as_they_do_locally_and_can_be_updated():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers([400, 40], size=(6000, 2)), columns=["user", "item"])
    rows = rows.assign(propensity=0.025, click=1 * (rng.random(6000) < rows["item"] / 80))
    model = DaskGradedIPSMF(4, random_state=0).fit(scattered(rows, 2), "click").to_local()
    assert model.predict(rows).mean() == pytest.approx(rows["click"].mean(), abs=0.04)
    assert model.partial_fit(rows[:5], rows["click"][:5]).aim_ == 1
