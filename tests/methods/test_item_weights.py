"""The item model against its closed form, its kernels against NumPy, and the blend's own rules."""

import numpy as np
import pytest
from scipy import sparse

from skdebias import BlendedRecommender, GradedIPSEASE
from skdebias._data.ragged import SparseMatrix
from skdebias._kernels import item_weights as kernels
from skdebias._kernels import topk
from skdebias._methods.item_weights import ease as solver
from skdebias._rankers.protocol import Skip
from skdebias.baselines import ItemPop
from skdebias.preprocessing import SaturatingGrader


def random_log(seed, shape=(150, 40)):
    rng = np.random.default_rng(seed)
    R = (rng.random(shape) < rng.uniform(0.03, 0.4, shape[1])) * rng.uniform(0.1, 1, shape)
    R[0] = 0.5
    return R, np.argwhere(R), R[R > 0]


def ridged_gram(R, alpha, popularity_ridge=0.5, activity_power=0.5, grade_power=0.5):
    X = (R > 0) * R**grade_power
    w = np.maximum((R > 0).sum(axis=1), 1.0) ** -activity_power
    G = X.T * w @ X
    return X, G + np.diag(alpha * np.trace(G) / np.count_nonzero(R) + popularity_ridge * np.diag(G))


@pytest.mark.parametrize(
    "options", [{}, {"popularity_ridge": 0, "activity_power": 0, "grade_power": 0}]
)
def test_a_small_catalogue_gets_the_closed_form(options):
    R, X, y = random_log(0)
    model = GradedIPSEASE(alpha=4, aim="clicks", **options).fit(X, y)
    inputs, A = ridged_gram(R, 4, **options)
    P = np.linalg.inv(A)
    B = np.eye(40) - P / np.diag(P)
    np.testing.assert_allclose(model.item_weights_.toarray(), B, atol=1e-5)
    assert model.recommend(3, 40, exclude_seen=False)["item"].tolist() == list(
        np.argsort(-inputs[3] @ B)
    )
    parts = model.explain(3, 9, 99).set_index("item")["contribution"].sort_index()
    np.testing.assert_allclose(parts, (inputs[3] * B[:, 9])[R[3] > 0], atol=1e-5)
    standardised = B[5] * np.sqrt(A[5, 5] / np.diag(A))
    np.testing.assert_allclose(
        model.similar_items(5, 3)["score"], np.sort(standardised)[:-4:-1], atol=1e-5
    )


@pytest.mark.parametrize(("k", "head"), [(7, 6000), (17, 6000), (17, 10), (17, 1)])
def test_the_sparse_route_is_a_ridge_regression_on_the_nearest_items(k, head, monkeypatch):
    monkeypatch.setattr(solver, "_HEAD_ITEMS", head)
    R, X, y = random_log(k)
    B = GradedIPSEASE(alpha=4, n_neighbors=k, aim=0).fit(X, y).item_weights_.toarray()
    A = ridged_gram(R, 4)[1]
    for item in range(40):
        cosines = np.where(np.arange(40) == item, 0, A[item] / np.sqrt(np.diag(A)))
        near = np.sort(np.argsort(-cosines)[:k])
        assert np.flatnonzero(B[:, item]).tolist() == near.tolist()
        expected = np.linalg.solve(A[np.ix_(near, near)], A[near, item])
        np.testing.assert_allclose(B[near, item], expected, atol=3e-4)


@pytest.mark.parametrize("density", [0.004, 0.2])  # walked again, and scanned
def test_gram_rows_keep_the_largest_entries(density):
    X = sparse.random_array((400, 300), density=density, random_state=0, dtype="f4").tocsr()
    X = (X / (np.sqrt((X * X).sum(axis=0)) + 0.1)).tocsr().astype("f4")
    gram, by_item = (X.T @ X).toarray() * (1 - np.eye(300)), X.T.tocsr()
    head, kept = np.empty((20, 20), "f4"), (np.zeros((300, 9), "i4"), np.zeros((300, 9), "f4"))
    scratch = kernels.gram_scratch(300, 9)
    arrays = ((M.indptr.astype("i8"), M.indices.astype("i4"), M.data) for M in (by_item, X))
    kernels.gram_rows(0, *arrays, head, kept, *scratch)
    np.testing.assert_allclose(head, gram[:20, :20], atol=1e-6)
    np.testing.assert_allclose(
        np.take_along_axis(gram, kept[0], 1) * (kept[1] > 0), kept[1], atol=1e-6
    )
    np.testing.assert_allclose(np.sort(kept[1]), np.sort(gram)[:, -9:], rtol=0.07)
    assert not scratch[0].any()


@pytest.mark.parametrize("patched", [False, True])
def test_the_scoring_kernels_are_a_sparse_product(patched):
    x, B = (
        sparse.random_array((n, 50), density=0.2, random_state=n, dtype="f4").tocsr()
        for n in (8, 50)
    )
    B.sort_indices()
    places = np.random.default_rng(0).permutation(50).astype("i4") if patched else np.empty(0, "i4")
    parts = (B[:30], B[30:]) if patched else (B, B)
    weights = places, *(array for M in parts for array in SparseMatrix.of(M).arrays())
    expected = (x @ (B[places] if patched else B)).toarray()
    inputs, rows = SparseMatrix.of(x).arrays(), np.arange(8)
    skip = Skip.of_rows(*inputs[:2], rows)
    kernels.add_rows(rows, *inputs, weights, block := np.ones((8, 50), "f4"))
    np.testing.assert_allclose(block, 1 + expected, atol=1e-5)
    targets = np.tile(np.arange(50, dtype="i4"), 8)
    kernels.pair_sums(
        rows.repeat(50), *inputs, targets, weights, np.empty(400, "i8"), sums := np.zeros(400)
    )
    np.testing.assert_allclose(sums, expected.ravel(), atol=1e-5)
    heaps = (np.full((8, 5), -np.inf), np.full((8, 5), -1, "i4"))
    no_vectors = np.empty((2, 0), "f4")
    topk.select(block, targets[:50], (no_vectors,) * 3, (*skip, np.zeros(8, "i8")), heaps)
    np.testing.assert_array_equal(np.sort(heaps[0]), np.sort(block * (x.toarray() == 0))[:, -5:])


def test_a_larger_exact_model_keeps_its_largest_standardised_weights(monkeypatch):
    R, X, y = random_log(0)
    norms = np.sqrt(np.diag(ridged_gram(R, 4)[1]))
    whole = abs(GradedIPSEASE(alpha=4).fit(X, y).item_weights_.toarray()) * norms[:, None] / norms
    monkeypatch.setattr(solver, "_MOST_EXACT_WEIGHTS", 900)
    kept = GradedIPSEASE(alpha=4).fit(X, y).item_weights_.toarray() != 0
    assert kept.sum() == 900 and whole[kept].min() >= whole[~kept].max()


def test_ips_power_moves_the_lists_toward_rarely_shown_items(sim):
    def exposure(power):
        model = GradedIPSEASE(aim=0, ips_power=power, propensity_col=2, random_state=0)
        lists = model.fit(sim.X, sim.y).recommend(range(100))
        return sim.propensity[lists["user"], lists["item"]].mean()

    assert exposure(0.75) < 0.8 * exposure(0)


def test_without_evidence_the_lists_are_the_most_popular_items():
    X = [[0, "a"], [1, "b"], [2, "b"], [3, "c"], [4, "c"], [5, "c"], [6, "c"]]
    model = GradedIPSEASE(aim=0).fit(X, [1] * 6 + [0])
    assert "".join(model.recommend([0, 6, 99])["item"]) == "cb" + "ba" + "cba"


def test_a_fit_too_large_for_memory_is_refused_with_its_size():
    X = np.c_[np.arange(900_000) // 3, np.arange(900_000)]
    for n_neighbors in None, 100_000:
        with pytest.raises(MemoryError, match=r"900,000 items.*GiB.*n_neighbors"):
            GradedIPSEASE(n_neighbors=n_neighbors).fit(X)


@pytest.mark.parametrize(
    "model",
    [
        *(GradedIPSEASE(**{name: -1}) for name in ("alpha", "n_neighbors", "activity_power")),
        GradedIPSEASE(n_neighbors="all"),
        *(BlendedRecommender(weights=value) for value in ([1], [0, 0], [1, -1], "best")),
        *(BlendedRecommender(estimators=value) for value in ([], ItemPop(), [SaturatingGrader()])),
    ],
    ids=repr,
)
def test_bad_parameters_are_named(model, sim):
    with pytest.raises((ValueError, TypeError), match=repr(model).split("(")[1].split("=")[0]):
        model.fit(sim.X, sim.y)
