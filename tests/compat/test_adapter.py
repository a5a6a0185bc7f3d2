import inspect

import numpy as np
import pytest
from scipy.sparse import csr_array, csr_matrix

from skdebias import GradedIPSMF
from skdebias.compat import ImplicitAdapter

pytestmark = pytest.mark.filterwarnings("ignore:.*OpenBLAS.*")


@pytest.fixture(scope="module")
def matrix(sim):
    """The last row and column are empty."""
    return csr_matrix((np.ceil(9 * sim.y), (sim.X["user"], sim.X["item"])), shape=(301, 121))


@pytest.fixture
def adapter(matrix):
    return ImplicitAdapter(GradedIPSMF(8, random_state=0)).fit(matrix, show_progress=False)


@pytest.fixture
def twin(adapter):
    """implicit's own model with the adapter's factors."""
    twin = pytest.importorskip("implicit.cpu.als").AlternatingLeastSquares(8)
    twin.user_factors, twin.item_factors = adapter.user_factors, adapter.item_factors
    return twin


def test_signatures_are_implicits(twin):
    for name in (
        *("fit", "recommend", "similar_items", "similar_users", "recalculate_user"),
        *("recalculate_item", "partial_fit_users", "partial_fit_items", "explain", "save", "load"),
        *("rank_items", "recommend_all"),
    ):
        ours, theirs = (
            [
                (p.name, p.default)
                for p in inspect.signature(getattr(kind, name)).parameters.values()
            ]
            for kind in (ImplicitAdapter, type(twin))
        )
        assert ours == theirs


@pytest.mark.parametrize("ids", [3, np.array([5, 3, 8, 9, 1])])
def test_results_are_implicits(adapter, twin, matrix, ids):
    for call in (
        lambda m: m.recommend(ids, matrix[ids]),
        lambda m: m.recommend(ids, None, 4, False, filter_items=[1, 2, 50]),
        lambda m: m.recommend(ids, matrix[ids], N=2, items=range(40, 80)),
        lambda m: m.similar_items(ids, 5, filter_items=[7]),
        lambda m: m.similar_users(ids, 3, users=[1, 3, 20]),
    ):
        (found, scores), (expected, expected_scores) = call(adapter), call(twin)
        ties = np.diff(scores, prepend=np.inf, append=scores[..., -1:]) > -1e-6
        clear = ~(ties[..., 1:] | ties[..., :-1])
        np.testing.assert_array_equal(found[clear], expected[clear])
        np.testing.assert_allclose(scores, expected_scores, atol=1e-5)
        assert found.dtype == np.int32 and scores.dtype == np.float32


def test_implicits_evaluator_and_ann_wrapper_run(adapter, twin, matrix):
    from implicit.evaluation import ranking_metrics_at_k, train_test_split

    train, test = train_test_split(matrix, random_state=0)
    ours, theirs = (
        ranking_metrics_at_k(m, train, test, show_progress=False) for m in (adapter, twin)
    )
    assert ours == pytest.approx(theirs, rel=0.01)
    pytest.importorskip("annoy")
    approximate = pytest.importorskip("implicit.ann.annoy").AnnoyModel(adapter)
    approximate.fit(matrix, show_progress=False)
    assert approximate.recommend(3, matrix[3])[0][0] == adapter.recommend(3, matrix[3])[0][0]
    assert approximate.similar_items(3)[0][0] == 3


def test_lists_are_padded_and_empty_ids_exist(adapter, matrix):
    assert (adapter.user_factors.shape, adapter.item_factors.shape) == ((301, 8), (121, 8))
    found, scores = adapter.recommend(memoryview(np.array([0, 300], "i4")), matrix[[0, 300]], N=130)
    assert found.shape == (2, 130) and found.flags.writeable and np.isfinite(scores).all()
    assert (found >= 0).sum(axis=1).tolist() == [121 - matrix[0].nnz, 121]
    assert adapter.recommend(0, csr_array(matrix)[[0]])[0].tolist() == found[0, :10].tolist()
    for userid in 301, -1:
        with pytest.raises(IndexError, match="userid"):
            adapter.recommend(userid, matrix[0])
    with pytest.raises(ValueError, match="1 row per id"):
        adapter.recommend(0, matrix)


def test_recalculating_and_updating(adapter, matrix):
    users, items, columns = adapter.user_factors, adapter.item_factors, matrix.T.tocsr()
    busy = int(np.diff(columns.indptr).argmax())
    np.testing.assert_allclose(adapter.recalculate_user(0, matrix[4]), users[4], atol=2e-3)
    np.testing.assert_allclose(
        adapter.recalculate_item([busy], columns[busy])[0], items[busy], atol=0.1
    )
    assert (adapter.user_factors == users).all() and (adapter.item_factors == items).all()

    adapter.partial_fit_users([305, 2], matrix[[4, 4]])
    np.testing.assert_allclose(adapter.user_factors[[305, 2]], users[[4, 4]], atol=2e-3)
    adapter.partial_fit_items([123], columns[busy])
    assert set(adapter.similar_items(123, 2)[0]) == {123, busy}
    np.testing.assert_allclose(adapter.item_factors[:121], items, atol=1e-7)
    np.testing.assert_array_equal(adapter.user_factors[3:301], users[3:])


def test_a_negative_value_is_a_stored_zero(matrix):
    disliked, ignored = matrix.astype(float), matrix.astype(float)
    disliked.data[::5], ignored.data[::5] = -1, 0
    one, other = (
        ImplicitAdapter(GradedIPSMF(4, random_state=0)).fit(given, show_progress=False)
        for given in (disliked, ignored)
    )
    assert (one.item_factors == other.item_factors).all() and disliked.data.min() == -1
    assert (one.recalculate_user(0, disliked[0]) == one.recalculate_user(0, ignored[0])).all()


def test_explain_callback_and_files(adapter, matrix, tmp_path):
    total, top, weights = adapter.explain(4, matrix, 7, N=3)
    assert total == pytest.approx(adapter.user_factors[4] @ adapter.item_factors[7], abs=1e-3)
    assert {item for item, _ in top} <= set(matrix[4].indices) and top[0][1] >= top[2][1]
    assert adapter.explain(4, matrix, 7, weights, 3)[1] == top
    calls = []
    adapter.fit(matrix, False, lambda *arguments: calls.append(arguments))
    assert [(n, loss) for n, _, loss in calls] == list(enumerate(adapter.estimator_.loss_curve_))
    adapter.save(tmp_path / "model.npz")
    loaded = ImplicitAdapter.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.item_factors, adapter.item_factors)


def test_every_public_name_of_implicits_is_here_but_its_solvers(adapter, twin):
    missing = {name for name in dir(twin) if name[0] != "_" and not hasattr(adapter, name)}
    assert missing == {"cg_steps", "solver", "to_gpu", "use_cg", "use_native"}
    for name in "user_norms", "item_norms", "XtX", "YtY", "factors":
        np.testing.assert_allclose(getattr(adapter, name), getattr(twin, name), rtol=1e-5)
    assert adapter.regularization == adapter.estimator_.alpha_ and adapter.num_threads == 0


def test_settings_assigned_as_in_implicit_reach_the_next_fit(matrix, tmp_path):
    adapter, epochs = ImplicitAdapter(), []
    adapter.factors, adapter.iterations = 3, 2
    adapter.fit_callback = lambda epoch, *_: epochs.append(epoch)
    adapter.fit(matrix, show_progress=False).save(tmp_path / "model")
    assert epochs == [0, 1] and ImplicitAdapter.load(tmp_path / "model").YtY.shape == (3, 3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_selected_items_and_the_deprecated_calls_are_implicits(adapter, twin, matrix):
    selected = [*matrix[3].indices[:3], 120, *np.flatnonzero(matrix[3].toarray() == 0)[:2]]
    for call in (
        lambda m: m.recommend(3, matrix[3], items=selected)[0],
        lambda m: m.recommend([3], matrix[3], N=4, items=selected)[1],
        lambda m: m.rank_items(3, matrix, selected)[0],
        lambda m: m.recommend_all(matrix[:9], 4, filter_items=[2]),
    ):
        np.testing.assert_allclose(call(adapter), call(twin), atol=1e-5)
    offset = adapter.recommend_all(matrix[5:9], users_items_offset=5)
    np.testing.assert_array_equal(offset, adapter.recommend_all(matrix)[5:9])


def test_wrong_ids_and_matrices_are_refused(adapter, matrix):
    columns, wide = matrix.T.tocsr(), csr_matrix(np.ones((1, 400)))
    for call, kind, message in [
        (lambda: adapter.recommend("3", matrix[3]), IndexError, "not text"),
        (lambda: adapter.recommend(3, matrix[3], filter_items=[121]), IndexError, "filter_items"),
        (lambda: adapter.similar_users(3, filter_users=[True, False]), TypeError, "mask"),
        (lambda: adapter.recommend(3, columns[3]), IndexError, "transposed"),
        (lambda: adapter.partial_fit_users([3], wide), IndexError, "partial_fit_items"),
        (lambda: adapter.explain(3, columns, 1), IndexError, "transposed"),
        (lambda: adapter.recalculate_item(3, matrix[3]), ValueError, "transposed"),
    ]:
        with pytest.raises(kind, match=message):
            call()
    assert adapter.recommend("guest", matrix[3], recalculate_user=True)[0].shape == (10,)
    adapter.estimator_.forget(users=2)
    with pytest.raises(ValueError, match="no longer its row numbers"):
        adapter.recommend(3, matrix[3])


def test_the_query_comes_first_among_equal_vectors():
    twins = csr_matrix(np.arange(40)[:, None] % 2 == np.arange(30) % 2, dtype=np.float32)
    model, ids = ImplicitAdapter(GradedIPSMF(4, random_state=0)).fit(twins, False), np.arange(30)
    columns = twins.T.tocsr()
    for found, scores in (
        model.similar_users(ids, 3),
        model.similar_items(ids, 3),
        model.similar_items(ids, 3, recalculate_item=True, item_users=columns[ids[::-1]]),
    ):
        assert (found[:, 0] == ids).all() and (np.diff(scores) <= 0).all()
        assert all(len(set(row)) == 3 for row in found)
    assert 7 not in model.similar_users(7, 3, filter_users=[7])[0]
