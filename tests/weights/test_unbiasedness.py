"""Monte Carlo checks of the graded paper's propositions, and of the debiased scorer."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from skdebias import GradedIPSMF, PropensityEstimator
from skdebias._data.history import inverse_grades
from skdebias._state import snapshot_of
from skdebias._weights.weighting import inverse_propensity
from skdebias.baselines import ItemPop
from skdebias.metrics import ranking_scorer

SHAPE = 40, 30
rng = np.random.default_rng(0)
GAMMA = rng.uniform(0.1, 1, SHAPE)
THETA = np.clip(GAMMA * rng.uniform(0.15, 1, SHAPE[1]), 0.05, 1)


def draws(n):
    return np.random.default_rng(1).random((n, *SHAPE)) < THETA * GAMMA


def z_score(estimates, truth):
    return abs(np.mean(estimates) - truth) / (np.std(estimates) / np.sqrt(len(estimates)))


@pytest.mark.parametrize("loss", ["squared", "log"])
def test_the_naive_loss_is_biased_and_eq_4_is_not(loss):
    f = 0.8
    one, zero = ((1 - f) ** 2, f**2) if loss == "squared" else (-np.log(f), -np.log(1 - f))
    pointwise, clicks = GAMMA * one + (1 - GAMMA) * zero, draws(2000)
    naive = [
        np.average(pointwise[y], weights=inverse_propensity(THETA, GAMMA, 0)[y]) for y in clicks
    ]
    unbiased = (clicks * inverse_propensity(THETA, GAMMA, 1) * pointwise).mean(axis=(1, 2))
    assert z_score(naive, pointwise.mean()) > 100
    assert z_score(unbiased, pointwise.mean()) < 3


def test_the_models_weights_are_those_of_eq_4_up_to_scale():
    users, items = np.nonzero(draws(1)[0])
    model = GradedIPSMF(2, ips_power=1, max_weight=None, propensity_col=2, max_iter=1)
    model.fit(np.c_[users, items, THETA[users, items]], GAMMA[users, items])
    fitted = snapshot_of(model)
    log, grades = fitted.history.log(), fitted.history.grades
    weights, _ = fitted.model.terms[0].part.entries(log, grades)
    expected = 1 / (THETA * GAMMA)[users, items]
    np.testing.assert_allclose(weights, expected / expected.mean(), rtol=1e-5)


def test_eq_6_is_unbiased():
    g = np.random.default_rng(2).random(SHAPE)
    targets = inverse_grades(draws(2000) * GAMMA)
    estimates = (targets * (1 - g) ** 2 + (1 - targets) * g**2).mean(axis=(1, 2))
    assert z_score(estimates, np.mean(THETA * (1 - g) ** 2 + (1 - THETA) * g**2)) < 3


def test_the_item_model_recovers_exposure_and_not_popularity():
    pairs = np.c_[np.zeros(SHAPE[1], int), np.arange(SHAPE[1])]
    model = PropensityEstimator(model="item")
    mean = np.mean([model.fit(csr_array(y * GAMMA)).predict(pairs) for y in draws(300)], axis=0)
    np.testing.assert_allclose(mean, THETA.mean(axis=0), atol=0.025)


@pytest.mark.parametrize("debias", ["ips", "dr", "snips"])
def test_debiased_dcg_is_unbiased_with_training_clicks_masked(debias):
    rng, discount = np.random.default_rng(3), 1 / np.log2(np.arange(5) + 2)
    scorer = ranking_scorer("dcg", k=5, debias=debias, propensity_col="theta")
    errors, naive_errors = [], []
    for clicks in draws(300):
        held = clicks & (rng.random(SHAPE) < 0.3)
        model = ItemPop().fit(csr_array((clicks & ~held) * GAMMA))
        vectors = snapshot_of(model).model.terms[0].part.items.vectors
        vectors[:, 0] = -np.arange(SHAPE[1])  # a fixed ranker
        lists = model.recommend(range(SHAPE[0]), 5)
        at, weights = (lists["user"], lists["item"]), discount[lists["rank"] - 1] / SHAPE[0]
        X = pd.DataFrame(np.argwhere(held), columns=["user", "item"]).assign(theta=THETA[held])
        errors.append(scorer(model, X, GAMMA[held]) - GAMMA[at] @ weights)
        naive_errors.append((held / (0.3 * THETA) - GAMMA)[at] @ weights)
    assert z_score(errors, 0) < 3
    assert z_score(naive_errors, 0) > 10  # 1/θ alone ignores that masking removes likely clicks
