import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.special import expit, rel_entr
from shop import with_warnings
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestNeighbors
from textbook import listings

from skdebias import CoClickEmbedding, PositionBiasEstimator
from skdebias.datasets import make_coclick_log
from skdebias.preprocessing import coclick_pairs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def simulate(scenario, **options):
    data = make_coclick_log(scenario, random_state=0, **options)
    return data, *coclick_pairs(data.log, options.get("pairing", "first"))[:2]


def fit(X, y, n_components=32, **options):
    return CoClickEmbedding(n_components, random_state=0, n_jobs=1, **options).fit(X, y)


def excess(model, data):
    p, q = (1 / (1 + pdist(v, "sqeuclidean")) for v in (data.embedding, model.embedding_))
    return np.mean(rel_entr(p, q) + rel_entr(1 - p, 1 - q))


def pool(X, y, keys):
    pooled = X.assign(y=y).groupby(keys)["y"].agg(count="size", y="sum").reset_index()
    return pooled.drop(columns="y"), pooled["y"]


@pytest.fixture(scope="module")
def experiment2():
    return simulate("experiment2", n_pages=100_000)


@pytest.mark.parametrize("loss", ["likelihood", "ips"])
def test_the_toys_reversal_goes_when_corrected(loss):
    data, X, y = simulate("toy")
    pairs = [[2, 1], [2, 0]]
    near, far = fit(X, y, 2, examination=None, loss=loss).predict(pairs)
    assert far > 1.3 * near
    corrected = fit(X, y, 2, examination=data.examination, loss=loss).predict(pairs)
    assert corrected == pytest.approx([0.5, 0.2], abs=0.05)


@pytest.mark.parametrize("pairing", ["first", "previous"])
@pytest.mark.parametrize(("beta", "bound"), [(0, 0.005), (0.5, 0.005), (1, 0.005), (2, 0.01)])
def test_experiment1(beta, bound, pairing):
    data, X, y = simulate("experiment1", n_pages=3_334, beta=beta, pairing=pairing)
    for loss in ("likelihood", "ips"):
        assert excess(fit(X, y, 2, examination=data.examination, loss=loss), data) < bound
    if beta == 1:
        assert excess(fit(X, y, 2, examination=None), data) > 0.13


@pytest.mark.parametrize(("n_components", "bound"), [(2, 0.027), (3, 0.005)])
def test_experiment2(experiment2, n_components, bound):
    data, X, y = experiment2
    model = fit(X, y, n_components, examination=data.examination)
    assert excess(model, data) < bound
    assert model.loss_curve_[-1] < model.loss_curve_[0]


@pytest.mark.parametrize("level", [1.0, 0.6, 0.3])
def test_auto_finds_the_level(level):
    data, X, y = simulate("experiment2", n_pages=100_000, level=level)
    model = fit(X, y, 3)
    assert excess(model, data) < 0.02
    assert model.examination_ == pytest.approx({p: level / p for p in range(2, 12)}, rel=0.1)


def test_estimated_ratios_are_kept_and_serve_both_losses(experiment2):
    data, X, y = experiment2
    X, y = pool(X.rename(columns={"position": "slot"}), y, ["anchor", "item", "slot"])
    columns = {"position_col": "slot", "count_col": "count"}
    bias = PositionBiasEstimator(**columns).fit(X, y)
    for given, loss in [(PositionBiasEstimator(), "likelihood"), (FrozenEstimator(bias), "ips")]:
        model = fit(X, y, 3, examination=given, loss=loss, **columns)
        ratios = {p: value / model.examination_[2] for p, value in model.examination_.items()}
        assert ratios == pytest.approx(bias.examination_)
        assert excess(model, data) < 0.01


@pytest.fixture(scope="module")
def catalog():
    data, X, y = simulate("catalog", n_pages=40_000, n_items=1_000)
    truth = NearestNeighbors(n_neighbors=10).fit(data.embedding).kneighbors(return_distance=False)

    def recall(model):
        found = model.similar_items(np.arange(1_000))["neighbor"].to_numpy().reshape(-1, 10, 1)
        return (found == truth[:, None]).sum() / truth.size

    return X, y, recall, recall(fit(X, y))


def test_early_stopping_finds_neighbours_in_a_long_tail(catalog):
    X, y, recall, default = catalog
    assert default > 0.3  # chance is 0.01
    assert default > 1.1 * recall(fit(X, y, early_stopping=False))


@pytest.mark.parametrize("n_buckets", [None, 1, 8])
def test_pooled_rows_do_as_well_as_raw_ones(catalog, n_buckets):
    X, y, recall, default = catalog
    keys = ["anchor", "item", "position"]
    if n_buckets:
        X, keys = X.assign(session=X["session"] % n_buckets), [*keys, "session"]
    model = fit(*pool(X, y, keys), count_col="count")
    assert model.n_iter_ < model.max_iter
    assert recall(model) > 0.95 * default


def gain_over_position(items, click):
    """Return the relative gain in held-out log loss on pages laid out as rows."""
    session, position = np.indices(items.shape).reshape(2, -1)
    log = {"session": session, "item": items.ravel(), "position": position, "click": click.ravel()}
    X, y, groups = coclick_pairs(pd.DataFrame(log))
    test = groups % 5 == 0
    rates = pd.Series(y[~test]).groupby(X["position"].to_numpy()[~test]).mean()
    baseline = log_loss(y[test], X["position"][test].map(rates))
    return 1 + fit(X[~test], y[~test]).score(X[test], y[test]) / baseline


@pytest.mark.filterwarnings("ignore:The log cannot identify")
@pytest.mark.parametrize(("spread", "noise"), [(0, 1), (0.7, 1), (0.7, 0)])
def test_sparse_logs_that_ignore_the_model_lose_nothing(spread, noise):
    rng = np.random.default_rng(0)
    appeal, items = spread * rng.normal(size=2_000), rng.integers(2_000, size=(6_000, 25))
    ranking = np.argsort(noise * rng.normal(size=items.shape) - appeal[items], axis=1)
    items = np.take_along_axis(items, ranking, axis=1)
    pull = appeal[items] - 0.6 * np.log(np.arange(1, 26)) + rng.gumbel(size=items.shape)
    click = (-pull).argsort(axis=1).argsort(axis=1) < rng.integers(1, 3, size=(6_000, 1))
    assert gain_over_position(items, click) > -0.005


@pytest.mark.parametrize("noise", [0.05, 1])
def test_dense_logs_that_ignore_the_model_still_gain(noise):
    rng = np.random.default_rng(0)
    appeal = 1.5 * (rng.normal(size=(30, 10)) + rng.normal(size=(30, 1)))
    belief, query = appeal + rng.normal(size=(30, 10)), rng.integers(30, size=(10_000, 1))
    items = 10 * query + np.argsort(noise * rng.normal(size=(10_000, 10)) - belief[query[:, 0]])
    chance = (
        expit(appeal.flat[items] - 1.5 + rng.normal(size=query.shape)) / np.arange(1, 11) ** 0.5
    )
    assert gain_over_position(items, rng.random(items.shape) < chance) > 0.03


@pytest.mark.filterwarnings("ignore:The log cannot identify")
def test_memory_is_linear_in_the_number_of_items():
    _, X, y = simulate("catalog", n_pages=10_000, n_items=200_000)
    fit(X[:1_000], y[:1_000], 2).similar_items(X["item"][:1])  # compiles
    tracemalloc.start()
    model = fit(X, y, 2, max_iter=3)
    model.similar_items(model.item_ids_[:100])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(model.item_ids_) ** 2 / 20


@pytest.mark.parametrize(("n_pages", "tastes"), [(12_000, 0), (12_000, 0.5), (50_000, 0.5)])
def test_neighbours_recall_more_held_out_co_clicks_than_counting(n_pages, tastes):
    X, y, groups = coclick_pairs(listings(n_pages, tastes))
    held = groups % 5 == 0
    model, text = with_warnings(lambda: CoClickEmbedding(random_state=0).fit(X[~held], y[~held]))
    assert ("collapsed" in text) == (tastes == 0)
    counts = X[~held & (y > 0)].groupby(["anchor", "item"]).size().sort_values(ascending=False)
    counted = counts.groupby("anchor").head(10).index
    found = model.similar_items(model.item_ids_)
    wanted = pd.MultiIndex.from_frame(X.loc[held & (y > 0), ["anchor", "item"]])
    recall = wanted.isin(pd.MultiIndex.from_frame(found[["item", "neighbor"]])).mean()
    assert recall > wanted.isin(counted).mean()

    pairs = found[["item", "neighbor"]].set_axis(["anchor", "item"], axis=1)
    np.testing.assert_allclose(found["score"], model.predict(pairs))
    among = model.item_ids_[::3]
    narrowed = model.similar_items(among[:50], among=among)
    assert narrowed["neighbor"].isin(among).all() and len(narrowed) == 500
    assert (narrowed["item"] != narrowed["neighbor"]).all()
