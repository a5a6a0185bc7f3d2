import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.stats import norm

from skdebias.baselines import ExpoMF, ItemPop, NaiveMF, RelMF


@pytest.fixture(scope="module")
def matrix(sim):
    return sparse.csr_array((sim.y, (sim.X["user"], sim.X["item"])))


def test_item_pop_counts_clicking_users():
    X = [["a", "x"]] * 5 + [["a", "y"], ["b", "y"], ["a", "z"], ["b", "z"], ["c", "z"]]
    model = ItemPop().fit(X, [9] * 5 + [1, 1, 0, 0, 0])
    assert model.recommend(["c", "new"])["item"].tolist() == ["y", "x", "y", "x", "z"]


def gradient_norm(model, residuals):
    P, Q, ridge = model.user_factors_, model.item_factors_, model.alpha_
    return np.linalg.norm(residuals.T @ P - ridge * Q) / np.linalg.norm(ridge * Q)


def test_naive_mf_is_a_plain_regression_on_the_clicks(matrix):
    model, grades = NaiveMF(8, max_iter=60, random_state=0).fit(matrix), matrix.toarray()
    residuals = (grades > 0) * (grades - model.user_factors_ @ model.item_factors_.T)
    assert gradient_norm(model, residuals) < 0.05


def test_rel_mf_regresses_clicks_over_propensity_on_all_pairs(matrix):
    model, clicks = RelMF(8, random_state=0).fit(matrix), matrix.toarray() > 0
    theta = np.maximum(np.sqrt(clicks.sum(axis=0) / clicks.sum(axis=0).max()), 0.1)
    scores = model.user_factors_ @ model.item_factors_.T
    assert gradient_norm(model, (clicks / theta - scores) * clicks.any(axis=1)[:, None]) < 0.05


def test_expo_mf_is_em(matrix):
    options = {"n_components": 4, "precision": 2.0, "random_state": 0}
    before, after = (ExpoMF(max_iter=n, **options).fit(matrix[:200]) for n in (5, 6))
    assert (np.diff(after.loss_curve_) < 0).all()
    clicks, mu = matrix[:200].toarray() > 0, before.item_propensity_
    P, Q = before.user_factors_, before.item_factors_
    seen = mu * norm.pdf(0, P @ Q.T, 2.0**-0.5)
    posterior = np.where(clicks, 1, seen / (seen + 1 - mu))
    for user in np.flatnonzero(clicks.any(axis=1))[:20]:
        gram = Q.T * posterior[user] @ Q + after.alpha_ * np.eye(4)
        expected = np.linalg.solve(gram, clicks[user] @ Q)
        np.testing.assert_allclose(after.user_factors_[user], expected, atol=1e-5)


def test_expo_mf_never_holds_all_pairs():
    rng = np.random.default_rng(0)
    tracemalloc.start()
    ExpoMF(2, max_iter=1, n_jobs=1).fit(rng.integers(4000, size=(20_000, 2)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * 4000 * 2


@pytest.mark.parametrize("model", [ItemPop(), NaiveMF(4), RelMF(4), ExpoMF(4)], ids=repr)
def test_baselines_share_the_interface(model, plays):
    X, y = plays
    lists = model.fit(X, y).recommend(["u1", "new"], 3, history=(X[:5].assign(user="new"), y[:5]))
    np.testing.assert_array_equal(model.predict(lists[:3]), lists["score"][:3])
    assert not set(lists["item"][3:]) & set(X["song"][:5])
    model.partial_fit([["new", "novel"], ["new", "i1"]], [4, 4])
    assert model.item_ids_[-1] == "novel" and len(model.similar_items("novel", 3)) == 3
