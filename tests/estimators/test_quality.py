"""Floors on quality with default settings. The benchmarks compare with other libraries."""

import numpy as np
import pandas as pd
import pytest

from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF, GradedIPSMFCV
from skdebias.baselines import ExpoMF, ItemPop, NaiveMF, RelMF
from skdebias.datasets import load_coat, load_jester, make_graded_log
from skdebias.metrics import ndcg_at_k, ranking_scorer


@pytest.fixture(scope="module")
def coat(real_data):
    data = load_coat(real_data / "coat")
    grades, at = 0.1 + 0.9 * (2**data.y - 1) / 31, (data.X["user"], data.X["item"])
    masks = [np.random.default_rng(seed).random((290, 300))[at] < grades for seed in range(5)]
    data.clicks = [(data.X[mask], grades[mask]) for mask in masks]
    data.truth = (2**data.y_test - 1) / 31
    return data


def coat_ndcg(coat, model, **features):
    scorer = ranking_scorer("ndcg", 5, candidates="observed", unknown_users="score")
    fits = (model.fit(*clicks, **features) for clicks in coat.clicks)
    return np.mean([scorer(fit, coat.X_test, coat.truth) for fit in fits])


def test_coat_defaults_lead_the_baselines(coat):
    ours = coat_ndcg(coat, GradedIPSMF(random_state=0))
    rivals = [ItemPop(), *(kind(random_state=0) for kind in (NaiveMF, RelMF, ExpoMF))]
    assert ours >= 0.645 and ours > max(coat_ndcg(coat, rival) for rival in rivals)
    assert coat_ndcg(coat, GradedIPSMFCV(random_state=0)) >= 0.62
    assert coat_ndcg(coat, GradedIPSMF(aim="relevance", random_state=0)) >= 0.62


def test_coat_calibration(coat):
    fits = (GradedIPSMF(random_state=0).fit(*clicks) for clicks in coat.clicks)
    assert np.mean([(fit.predict(coat.X_test) - coat.truth) ** 2 for fit in fits]) <= 0.055


def test_coat_with_features(coat):
    features = {"user_features": coat.user_features, "item_features": coat.item_features}
    assert coat_ndcg(coat, GradedIPSMF(random_state=0), **features) >= 0.65


@pytest.mark.parametrize(("column", "floor"), [("grade", 0.26), ("plays", 0.25)])
def test_lastfm(lastfm, column, floor):
    train, test = lastfm
    model = GradedIPSMF(random_state=0).fit(train, train[column])
    assert model.score(test, test["grade"]) >= floor


@pytest.mark.parametrize(("confounding", "default", "tuned"), [(0, 0.9, 0.96), (1, 0.95, 0.96)])
def test_simulated_truth(confounding, default, tuned):
    data = make_graded_log(confounding=confounding, random_state=0)
    truth = data.relevance[:500].copy()
    own = data.X[data.X["user"] < 500]
    truth[own["user"], own["item"]] = 0
    pairs = pd.DataFrame(np.argwhere(truth > 0))
    for kind, floor in (GradedIPSMF, default), (GradedIPSMFCV, tuned):
        lists = kind(random_state=0).fit(data.X, data.y).recommend(range(500))
        assert ndcg_at_k(lists, pairs, truth[truth > 0]) >= floor


def test_jester_tastes_under_arbitrary_exposure(real_data):
    truth, rng = load_jester(real_data / "jester").relevance, np.random.default_rng(0)
    exposure = np.outer(rng.lognormal(0, 0.5, len(truth)), rng.lognormal(0, 1.5, 100))
    clicked = rng.random(truth.shape) < np.minimum(0.2 * exposure / exposure.mean(), 1) * truth
    X, y = np.argwhere(clicked), truth[clicked]
    users = np.unique(X[:, 0])
    means = (np.bincount(X[:, 1], y, 100) + 5 * y.mean()) / (clicked.sum(axis=0) + 5)
    best = np.argsort(np.where(clicked, np.inf, -means))[users, :10]
    chance = np.mean(truth[users].mean(axis=1, where=~clicked[users]))

    def share_of_the_item_means_lead(model):
        lists = model.fit(X, y).recommend(users)
        lead = truth[lists["user"], lists["item"]].mean() - chance
        return lead / (truth[users[:, None], best].mean() - chance)

    assert share_of_the_item_means_lead(GradedIPSMF(random_state=0)) >= 0.4
    assert share_of_the_item_means_lead(GradedIPSMF(aim="relevance", random_state=0)) >= 0.98
    assert share_of_the_item_means_lead(GradedIPSMFCV(random_state=0)) >= 0.95


@pytest.mark.parametrize(("kind", "floor"), [(GradedIPSEASE, 0.26), (BlendedRecommender, 0.275)])
def test_lastfm_with_item_weights(lastfm, kind, floor):
    train, test = lastfm
    model = kind(aim="clicks", random_state=0).fit(train, train["grade"])
    assert model.score(test, test["grade"]) >= floor
