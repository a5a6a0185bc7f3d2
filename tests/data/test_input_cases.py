"""Inputs that break recommenders."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import skdebias
from skdebias import GradedIPSMF
from skdebias._fitting import listening
from skdebias._state import snapshot_of
from skdebias.baselines import ItemPop
from skdebias.datasets import make_graded_log
from skdebias.metrics import evaluate, ranking_scorer
from skdebias.model_selection import PairKFold, pair_train_test_split


def small(**options):
    return GradedIPSMF(**{"n_components": 4, "random_state": 0} | options)


def is_finite(model):
    return np.isfinite(model.user_factors_).all() and np.isfinite(model.item_factors_).all()


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def frame(request):
    module = pytest.importorskip(request.param)
    return module.table if request.param == "pyarrow" else module.DataFrame


def test_repeated_pairs_merge_by_one_rule_stay_together_and_count_once():
    X, y = [["a", "x"], ["a", "x"], ["a", "y"]], [1, 1, 5]
    for options, signal_, rule in [({}, y, "sum"), ({}, [0.2, 0.4, 1], "max"), ({}, None, "sum")]:
        assert small(**options).fit(X, signal_).aggregate_ == rule
    for rule, merged in ("sum", 2), ("max", 1), ("mean", 1):
        assert snapshot_of(small(aggregate=rule).fit(X, y)).history.log().signal.tolist() == [
            merged,
            5,
        ]
    assert sorted(test.tolist() for _, test in PairKFold(2).split(X)) == [[0, 1], [2]]
    train, test = pair_train_test_split(X, test_size=0.5)
    assert test and not any(pair in train for pair in test)
    assert ranking_scorer("precision", k=10)(small().fit(X, y), X, y) == 0.2


def test_ids_of_another_type_are_an_error():
    numbers, texts = small().fit([[7, 1], [8, 2]]), small().fit([["7", "1"], ["8", "2"]])
    for call in (
        lambda: numbers.recommend(["7"]),
        lambda: numbers.predict([[7, "1"]]),
        lambda: numbers.recommend(7, exclude=["1"]),
        lambda: numbers.similar_items("1"),
        lambda: texts.recommend(7),
        lambda: texts.partial_fit([[7, 1]]),
    ):
        with pytest.raises(ValueError, match=r"mismatch.*(integer.*string|string.*integer)"):
            call()


@pytest.mark.parametrize(
    "ids",
    [
        [2**53, 2**53 + 1, -5],
        [2**63 + 1, 2**63 + 2, 0],
        ["007", "7", "7 "],
        ["Björk", "坂本", "=1+1"],
        ["i001", "i0011", ""],
    ],
)
def test_ids_stay_distinct_and_come_back_unchanged(frame, ids):
    column = np.array(ids, dtype=np.uint64) if ids[-1] == 0 else ids
    model = small().fit(frame({"user": column, "item": column, "noise": [0.5] * 3}))
    lists = model.recommend(ids, 3, exclude_seen=False)
    assert lists["user"].tolist()[::3] == ids and sorted(lists["item"][:3].tolist()) == sorted(ids)
    assert lists["item"][lists["rank"] == 1].tolist() == ids


def test_numpy_scalars_categoricals_and_narrow_types_work(plays, model):
    X, y = plays
    same = GradedIPSMF(8, random_state=0).fit(X.astype("category"), y)
    pd.testing.assert_frame_equal(same.recommend(np.str_("u3")), model.recommend(["u3"]))
    narrow = small().fit(np.array([[1, 1], [2, 2], [2, 1]], dtype=np.int8))
    assert narrow.recommend(np.int64(1))["item"].tolist() == [2]
    assert len(narrow.recommend([257])) == 2  # unknown, and not user 1 wrapped around


def test_every_kind_of_table_gives_the_same_model(frame, plays, model):
    X, y = plays
    table = frame({"user": X["user"].tolist(), "song": X["song"].tolist()})
    same = GradedIPSMF(8, random_state=0).fit(table, y)
    np.testing.assert_array_equal(same.predict(table), model.predict(X.to_numpy()))


def test_after_fit_frames_are_read_by_name(plays):
    X, y = plays
    wide = X.assign(day=1)[["day", "song", "user"]]
    model = small(user_col="user", item_col=1).fit(wide, y)
    np.testing.assert_array_equal(model.predict(X), model.predict(wide))
    with pytest.raises(ValueError, match="song"):
        model.predict(X.rename(columns={"song": "tune"}))


@pytest.mark.parametrize(
    ("users", "y", "message"),
    [
        (["a", None, None], [1, 1, 1], r"'user'.* 2 rows.*missing.*row 1"),
        ([1, np.nan, 3], [1, 1, 1], r"'user'.* 1 row .*missing.*row 1"),
        ([1, 2, 2.5], [1, 1, 1], r"'user'.* 1 row .*fractional.*row 2"),
        ([1, 2, "3"], [1, 1, 1], r"'user'.* 1 row .*another type.*row 2"),
        ([1, 2, 2.0**60], [1, 1, 1], r"'user'.* 1 row .*too large.*row 2"),
        ([1, 2, 3], [1, np.nan, np.nan], r"y has 2 rows.*NaN.*row 1"),
        ([1, 2, 3], [np.inf, 1, 1], r"y has 1 row .*infinity.*row 0"),
        ([1, 2, 3], pd.Series([1, 1, -1], name="plays"), r"'plays'.* 1 row .*negative.*row 2"),
        ([1, 2, 3], ["1", "n/a", "2"], r"y has 1 row .*no number.*row 1"),
        ([1, 2, 3], [1, 1], r"y has 2 rows but X has 3"),
        ([1, 2, 3], [0, 0, 0], r"no positive value"),
        ([], [], r"no rows"),
    ],
)
def test_bad_rows_are_named(users, y, message):
    with pytest.raises(ValueError, match=message):
        small().fit(pd.DataFrame({"user": users, "item": range(len(users))}), y)


def test_rows_pair_up_by_position_whatever_the_index_or_order(plays, model):
    X, y = plays
    order = np.random.default_rng(0).permutation(len(X))
    X, y = X.iloc[order].set_axis([0] * len(X)), pd.Series(y[order], index=order)
    same = GradedIPSMF(8, random_state=0).fit(X, y)
    np.testing.assert_array_equal(same.item_factors_, model.item_factors_)


def test_all_sparse_formats_give_the_same_model():
    counts = np.random.default_rng(0).poisson(0.7, (30, 20))
    expected = small().fit(np.argwhere(counts), counts[counts > 0]).item_factors_
    wide = sparse.csr_array(counts)
    wide.indices, wide.indptr = wide.indices.astype("i8"), wide.indptr.astype("i8")
    forms = [sparse.csr_matrix(counts), sparse.coo_array(counts.astype("f4")), wide]
    for matrix in forms + [wide.asformat(name) for name in ("csc", "lil", "dok", "bsr", "dia")]:
        np.testing.assert_array_equal(small().fit(matrix).item_factors_, expected)
    with pytest.warns(UserWarning, match="y is ignored"):
        small().fit(wide, np.ones(30))


def test_a_dense_matrix_is_not_read_as_pairs():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.2, (50, 30))
    for matrix in counts, pd.DataFrame(counts).add_prefix("item"), np.eye(10):
        with pytest.raises(ValueError, match="dense users × items"):
            small().fit(matrix)
    with pytest.warns(UserWarning, match="dense users × items"):
        small().fit(rng.integers(1, 6, (50, 30)))


@pytest.mark.parametrize("y", [[1, 1, 1, 1, 214, 660], [3, 40, 7, 12, 60, 2_600_000]])
def test_wild_signals_give_sensible_grades(y):
    model = small().fit([["a", n] for n in range(6)], y)
    grades = snapshot_of(model).history.grades
    assert is_finite(model) and grades.min() > 0.1 and grades.max() == 1
    np.testing.assert_array_equal(np.argsort(grades, kind="stable"), np.argsort(y, kind="stable"))


def test_zero_grades_and_tiny_propensities_fit_and_impossible_ones_are_refused(sim):
    X, y = sim.X.copy(), np.r_[0, sim.y[1:]]
    X.loc[5, "propensity"] = 1e-6
    model = small(propensity_col="propensity", ips_power=1, max_weight=None).fit(X, y)
    assert is_finite(model) and X["item"][0] not in model.recommend(0, 999)["item"].tolist()
    for bad in 0, np.inf, 1.01:
        X.loc[5, "propensity"] = bad
        with pytest.raises(ValueError, match=r"'propensity'.*row 5"):
            model.fit(X, y)


@pytest.mark.parametrize("solver", ["sgd", "als"])
@pytest.mark.parametrize("matrix", [np.eye(10), np.ones((1, 5)), np.ones((5, 1)), np.ones((1, 1))])
def test_degenerate_shapes_give_finite_factors(matrix, solver):
    model = small(n_components=15, solver=solver).fit(sparse.csr_array(matrix))
    assert is_finite(model) and (model.user_factors_ @ model.item_factors_.T)[0, 0] > 0.1


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_a_wild_learning_rate_stays_stable(plays, rate):
    given = {"alpha": 3, "unobserved_weight": 0.5, "random_state": 0}
    model, wild = (GradedIPSMF(8, learning_rate=r, **given).fit(*plays) for r in (0.6, rate))
    assert is_finite(wild) and wild.loss_curve_[-1] < 1.05 * model.loss_curve_[-1]


def test_a_user_who_clicked_everything_gets_no_rows():
    model = small().fit([["all", item] for item in "abc"] + [["few", "a"]])
    assert model.recommend(["all", "few"])["user"].tolist() == ["few", "few"]
    assert list(model.recommend([])) == ["user", "item", "rank", "score"]


def test_filters_apply_before_the_cut(plays, model):
    allow, deny = model.item_ids_[:40], model.item_ids_[30:60]
    seen = set(plays[0].query("user == 'u1'")["song"])
    everything = model.recommend("u1", 10**9, exclude_seen=False)["item"]
    eligible = [item for item in everything if item in set(allow) - set(deny) - seen]
    for k in 5, 500:
        lists = model.recommend("u1", k, items=[*allow, *allow], exclude={*deny, "gone"})
        assert lists["item"].tolist() == eligible[:k]
        assert lists["rank"].tolist() == list(range(1, min(k, len(eligible)) + 1))
    assert model.recommend("u1", items=[]).empty


def test_unknown_ids_get_the_same_fallback_everywhere(model):
    lists = model.recommend(["nobody", "u1"], 3, items=["i1", "i2", "nothing"], exclude_seen=False)
    assert len(lists) == 6
    np.testing.assert_array_equal(model.predict(lists), lists["score"])
    average = model.item_factors_ @ model.user_factors_.mean(axis=0)
    assert model.recommend("nobody", 1)["item"][0] == model.item_ids_[average.argmax()]
    with pytest.raises(ValueError, match=r"unknown item.*'nothing'"):
        model.similar_items(["i1", "nothing"])


def test_predict_recommend_and_the_vectors_agree(model):
    lists = model.recommend(model.user_ids_, 7, exclude_seen=False)
    np.testing.assert_array_equal(model.predict(lists), lists["score"])
    best = np.argsort(-model.user_factors_.astype(float) @ model.item_factors_.T)[:, :7]
    np.testing.assert_array_equal(model.item_ids_[best].ravel(), lists["item"])
    pd.testing.assert_frame_equal(model.recommend("u0", 7, exclude_seen=False), lists[:7])


def test_neighbours_leave_the_query_out(model):
    for role, search in ("item", model.similar_items), ("user", model.similar_users):
        ids, vectors = getattr(model, f"{role}_ids_"), getattr(model, f"{role}_factors_")
        lists = search(ids[:5], len(ids))
        unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        assert list(lists) == [role, "neighbor", "rank", "score"]
        assert lists["neighbor"][:3].tolist() == ids[np.argsort(-unit @ unit[0])[1:4]].tolist()


def test_precision_divides_by_k_and_a_perfect_order_has_ndcg_one():
    train = [[user, item] for item in range(3) for user in range(3 - item)] + [[9, 3]]
    model = ItemPop().fit(train)
    assert ranking_scorer("precision", k=10)(model, [[9, 1]]) == 0.1
    assert ranking_scorer("ndcg", k=2)(model, [[9, 0], [9, 1], [9, 2]], [5, 4, 3]) == 1


@pytest.mark.parametrize("candidates", ["all", "observed"])
@pytest.mark.parametrize("relevant", [1, 10])
def test_equal_scores_give_chance_level_whatever_the_order(candidates, relevant):
    users = np.arange(3000)
    model = ItemPop().fit(np.r_[np.c_[users, users * 0], np.c_[-np.ones(10, int), 1 + users[:10]]])
    X = np.c_[users.repeat(10), np.tile(np.arange(1, 11), 3000)]
    scorer, y = ranking_scorer("precision", k=1, candidates=candidates), X[:, 1] == relevant
    assert scorer(model, X, y) == scorer(model, X[::-1], y[::-1]) == pytest.approx(0.1, abs=0.02)


def test_users_without_positives_are_skipped_and_counted():
    model = ItemPop().fit([["a", 1], ["b", 1], ["c", 2], ["d", 2], ["d", 3]])
    row = evaluate(model, [["a", 3], ["b", 3]], [1, 0], metrics="ndcg").iloc[0]
    assert (row["n_users"], row["n_skipped"]) == (1, 1)
    assert row["score"] == pytest.approx(1 / np.log2(3))


@pytest.mark.parametrize("options", [{}, {"solver": "als"}, {"fit_intercept": True}])
def test_threads_never_change_a_bit_and_the_seed_does(options):
    data = make_graded_log(5000, 300, exposure=0.2, random_state=0)

    def fit(**more):
        model = small(max_iter=3, **options, **more).fit(data.X, data.y)
        return model.user_factors_.tobytes() + model.recommend(range(99))["score"].values.tobytes()

    assert fit(n_jobs=1) == fit(n_jobs=2) == fit(n_jobs=4) != fit(random_state=1)


def test_read_only_inputs_are_accepted(sim):
    X, y = sim.X.to_numpy().copy(), sim.y.copy()
    matrix = sparse.csr_array((y, (sim.X["user"], sim.X["item"])))
    for array in X, y, matrix.data, matrix.indices, matrix.indptr:
        array.flags.writeable = False
    assert small(propensity_col=2).fit(X, y).partial_fit(X, y).score(X, y) > 0
    assert small().fit(matrix).score(matrix) > 0


def fit_and_serve(plays):
    return small(n_jobs=2).fit(*plays).recommend(["u1", "u2"])["score"].tolist()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks_all_finish(plays):
    expected = fit_and_serve(plays)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fit_and_serve, [plays] * 4)) == [expected] * 4
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(fit_and_serve, [plays]).get(120) == expected


def test_import_needs_no_cache_folder_and_compiles_nothing(tmp_path):
    package = tmp_path / "skdebias"
    shutil.copytree(Path(skdebias.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    # Files where the folders would go make them unwritable even for root.
    for blocked in package / "_kernels" / "__pycache__", tmp_path / "home":
        blocked.touch()
    code = """
import numba.core.event
with numba.core.event.install_recorder("numba:compile") as recorder:
    import skdebias, skdebias.baselines, skdebias.compat, skdebias.inspection
assert not recorder.buffer
from skdebias._data.pairs import grouping, np, sums_by
assert type(grouping.add_by_code._cache).__name__ == "NullCache"
print(sums_by(np.arange(2), None, 2))
"""
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home/x"))
    env = os.environ | homes
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert output.strip() == "[1. 1.]"


def test_half_a_million_users_are_served_in_bounded_memory():
    users = np.arange(500_000)
    model = small(max_iter=1).fit(np.c_[users, users % 5000])
    tracemalloc.start()
    lists = model.recommend(users, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(lists) == 1_000_000 and peak < 200e6  # all scores would take 10 GB
    pd.testing.assert_frame_equal(lists[-2:].reset_index(drop=True), model.recommend(499_999, 2))


@pytest.mark.skipif(not hasattr(os, "sysconf"), reason="the guard reads the memory size by sysconf")
def test_factors_too_large_for_memory_are_refused_with_their_size(plays):
    with pytest.raises(MemoryError, match=r"[\d,.]+ GiB"):
        GradedIPSMF(10**9).fit(*plays)


def test_ctrl_c_stops_within_an_epoch_and_leaves_no_model(plays):
    model, epochs = small(tol=None, max_iter=10**6, n_jobs=2), []

    def interrupt(loss):
        epochs.append(loss)
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(*plays)
    signal.signal(signal.SIGINT, previous)
    assert len(epochs) == 1 and not [name for name in vars(model) if name.endswith("_")]
