import numpy as np
import pytest
from scipy import sparse

from skdebias._algebra import pair_scores
from skdebias._rankers.neighbors import Directions, by_distance
from skdebias._rankers.protocol import Ranked, Rules, Skip, tie_keys
from skdebias._rankers.topk import NO_AFFINE, affine_of, top_dot_products
from skdebias._threads import SERIAL, Workers


def numpy_top_k(scores, k, keys=None):
    keys = np.broadcast_to(np.arange(scores.shape[1]), scores.shape) if keys is None else keys
    order = np.lexsort((keys, -scores))[:, :k]
    return np.where(np.isinf(np.take_along_axis(scores, order, axis=1)), -1, order)


@pytest.mark.parametrize("seed", range(30))
def test_top_k_equals_numpy_with_filters_and_ties(seed):
    rng = np.random.default_rng(seed)
    n, m, width = rng.choice([1, 3, 4, 17, 40]), rng.integers(1, 90), rng.integers(1, 40)
    queries, vectors = (rng.integers(-2, 3, (rows, width)).astype("f4") for rows in (n, m))
    allowed = np.flatnonzero(rng.random(m) < 0.8).astype("i4")
    seen = sparse.csr_array(rng.random((n, m)) < 0.3)
    seeds = np.arange(1, n + 1) if seed % 2 else None
    k = rng.integers(1, 30)
    skip = Skip.of_rows(seen.indptr, seen.indices, np.arange(n))
    rules = Rules(allowed, skip, seeds)
    with Workers(2) as workers:
        found, _ = top_dot_products(queries, vectors, k, rules, workers)
    np.testing.assert_array_equal(Ranked.of_scores(queries @ vectors.T, k, rules).found, found)
    eligible = np.isin(np.arange(m), allowed) & ~seen.toarray()
    scores = np.where(eligible, queries @ vectors.T, -np.inf)
    keys = None
    if seeds is not None:
        keys = tie_keys(seeds.repeat(m), np.tile(np.arange(m), n)).reshape(n, m)
    np.testing.assert_array_equal(found, numpy_top_k(scores, min(k, len(allowed)), keys))


def test_tie_keys_are_uniform_and_differ_between_queries():
    keys = tie_keys(np.arange(1, 2001).repeat(10), np.tile(np.arange(10), 2000))
    winners = np.bincount(keys.reshape(2000, 10).argmin(axis=1))
    assert winners.min() > 150 and winners.max() < 250


def test_pair_scores_equal_numpy():
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(2, 20, 37)).astype("f4")
    rows, columns = rng.integers(20, size=(2, 100))
    expected = (left.astype(float) @ right.T)[rows, columns]
    np.testing.assert_allclose(pair_scores(left, right, rows, columns), expected, atol=1e-12)


@pytest.mark.parametrize("n_queries", [2, 25])
def test_neighbours_equal_numpy(n_queries):
    vectors = np.random.default_rng(0).normal(size=(60, 19)).astype("f4")
    rows = np.arange(n_queries, dtype="i4")
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    distances = ((vectors[rows, None] - vectors) ** 2).sum(axis=2)

    def by_cosine(queries, vectors, *request):
        return Directions.of(vectors).nearest(queries, *request)

    for search, scores in [(by_cosine, unit[rows] @ unit.T), (by_distance, -distances)]:
        scores[rows, rows] = -np.inf
        found, values = search(vectors[rows], vectors, 5, Rules(skip=Skip.themselves(rows)), SERIAL)
        np.testing.assert_array_equal(found, numpy_top_k(scores, 5))
        np.testing.assert_allclose(values, np.take_along_axis(scores, found, 1), rtol=1e-4)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_a_large_batch_loses_nothing_by_passing_over_short_vectors(scaled, share):
    rng = np.random.default_rng(0)
    queries = rng.normal(size=(600, 5)).astype("f4")
    queries[-1] = 0
    vectors = (rng.normal(size=(1500, 5)) * rng.lognormal(0, 2, (1500, 1))).astype("f4")
    vectors = np.tile(vectors, (2, 1))
    affine = affine_of(rng.normal(size=3000), rng.normal(size=3000)) if scaled else NO_AFFINE
    allowed = rng.random(3000) < share
    rules = Rules(np.flatnonzero(allowed).astype("i4"))
    found, _ = top_dot_products(queries, vectors, 7, rules, affine=affine)
    scores = pair_scores(queries, vectors, *np.indices((600, 3000)).reshape(2, -1)).reshape(600, -1)
    scores = scores * affine[0] + affine[1] if scaled else scores
    np.testing.assert_array_equal(found, numpy_top_k(np.where(allowed, scores, -np.inf), 7))
