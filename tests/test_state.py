"""Readers see one whole model, writers take turns, and the process is left as it was found."""

import io
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import joblib
import numpy as np
import pandas as pd
import pytest
from registry import LOG, RECOMMENDERS, unfitted
from scipy import sparse
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_info, threadpool_limits

import skdebias
from skdebias import CoClickEmbedding, GradedIPSMF, PropensityEstimator
from skdebias._state import turn
from skdebias._threads import Workers, serial_blas
from skdebias.compat import ImplicitAdapter
from skdebias.datasets import make_coclick_log, make_graded_log
from skdebias.metrics import ranking_scorer
from skdebias.preprocessing import coclick_pairs

LOGS = [make_graded_log(*shape, exposure=0.4, random_state=0) for shape in [(30, 12), (90, 40)]]
LOGS = [(data.X[["user", "item"]], data.y) for data in LOGS]
PAGES = [make_coclick_log("catalog", n_items=n, n_pages=200, random_state=0) for n in (20, 40)]
PAGES = [coclick_pairs(data.log)[:2] for data in PAGES]


def small(**options):
    return GradedIPSMF(4, max_iter=2, n_jobs=1, random_state=0, **options)


def embedding():
    return CoClickEmbedding(2, examination=None, max_iter=2, n_jobs=1, random_state=0)


def reloaded(model):
    skdebias.save(model, file := io.BytesIO())
    return skdebias.load(file)


READERS = {
    "predict": (small, LOGS, lambda m: m.predict(LOGS[1][0])),
    "recommend": (small, LOGS, lambda m: m.recommend([1, 80], history=([[80, 3]], [0.5]))),
    "explain": (small, LOGS, lambda m: m.explain(5, 2)),
    "score": (small, LOGS, lambda m: ranking_scorer(unknown_users="skip")(m, *LOGS[1])),
    "save": (small, LOGS, lambda m: reloaded(m).recommend(1)),
    "propensity": (PropensityEstimator, LOGS, lambda m: m.predict(LOGS[1][0])),
    "co-click predict": (embedding, PAGES, lambda m: m.predict(PAGES[1][0])),
    "co-click score": (embedding, PAGES, lambda m: m.score(*PAGES[1])),
    "co-click transform": (embedding, PAGES, lambda m: m.transform(PAGES[1][0])),
    "co-click neighbours": (embedding, PAGES, lambda m: m.similar_items(1)),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_sees_one_whole_model_whenever_a_refit_lands(reader):
    """The other model is swapped in at every return from one of the package's functions."""
    make, logs, read = READERS[reader]
    states = [dict(vars(make().fit(*log))) for log in logs]
    model, valid = make(), set()

    def fingerprint():
        return joblib.hash(np.asarray(read(model)))

    for state in states:
        vars(model).update(state)
        valid.add(fingerprint())
    assert len(valid) == 2
    for period in 1, 2, 3, 7:
        returns = 0

        def swap(frame, event, _, period=period):
            nonlocal returns
            if event == "return" and frame.f_globals.get("__name__", "").startswith("skdebias"):
                returns += 1
                vars(model).update(states[returns // period % 2])

        sys.setprofile(swap)
        try:
            seen = fingerprint()
        finally:
            sys.setprofile(None)
        assert returns > period and seen in valid


def test_concurrent_writers_lose_nothing():
    features = pd.DataFrame({"price": np.arange(40.0)})
    model = small().fit(*LOGS[1], item_features=features)

    def write(n):
        model.partial_fit([[n, 3]], [0.5])
        model.add_items(features[:1].set_axis([n]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(1000, 1024)))
    assert set(range(1000, 1024)) <= set(model.user_ids_) & set(model.item_ids_)


def test_concurrent_writers_to_the_adapter_lose_nothing():
    X, y = LOGS[1]
    matrix = csr_matrix((y, (X["user"], X["item"])))
    adapter = ImplicitAdapter(small()).fit(matrix, show_progress=False)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: adapter.partial_fit_users([n], matrix[5]), range(100, 140)))
    # Each update moves the propensities a little.
    expected = adapter.recalculate_user(0, matrix[5])
    assert np.allclose(adapter.user_factors[100:], expected, atol=0.02 * abs(expected).max())


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@contextmanager
def held_elsewhere(context):
    """Have another thread inside a context; it outlives the yielded call that lets it leave."""
    entered, leave, left, end = (threading.Event() for _ in range(4))

    def hold():
        with context:
            entered.set()
            leave.wait()
        left.set()
        end.wait()

    thread = threading.Thread(target=hold)
    thread.start()
    entered.wait()
    try:
        yield lambda: (leave.set(), left.wait())
    finally:
        leave.set()
        end.set()
        thread.join()


@pytest.fixture
def all_blas_threads():
    if max(blas_threads(), default=0) < 2:
        pytest.skip("BLAS has no threads to give back")
    return blas_threads()


def test_blas_gets_its_threads_back_from_whichever_fit_ends_last(all_blas_threads):
    with held_elsewhere(serial_blas()) as let_go:
        with serial_blas():
            let_go()
            assert blas_threads() == {1}
        assert blas_threads() == all_blas_threads
        with threadpool_limits(1, "blas"):  # the host is in control again
            assert blas_threads() == {1}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_an_update_starts_clean(all_blas_threads):
    model = small().fit(*LOGS[0]).partial_fit([[999, 3]], [0.5])
    with held_elsewhere(turn(model)), held_elsewhere(serial_blas()):
        if not (child := os.fork()):
            try:
                signal.alarm(60)
                clean = blas_threads() == all_blas_threads
                os._exit(int(not (clean and 1000 in model.partial_fit([[1000, 3]], [1]).user_ids_)))
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("n_jobs", [1, 2, 4])
def test_a_task_run_meanwhile_and_its_caller_can_both_use_the_workers(n_jobs):
    caller_is_done = threading.Event()

    def task():
        assert n_jobs == 1 or caller_is_done.wait(30)
        return workers.map(abs, range(-9, 0))

    with Workers(n_jobs) as workers:
        result = workers.meanwhile(task)
        assert workers.map(str, range(3)) == ["0", "1", "2"]
        caller_is_done.set()
        assert result() == list(range(9, 0, -1))
        with pytest.raises(ZeroDivisionError):
            workers.meanwhile(lambda: 1 / 0)()


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_nothing_that_a_model_hands_out_can_change_it(name):
    model = unfitted(name).fit(LOG, LOG["plays"])
    before = model.recommend(model.user_ids_)
    for attribute in (name for name in dir(model) if name.endswith("_") and name[0] != "_"):
        value = getattr(model, attribute, None)
        value = value.data if sparse.issparse(value) else value
        if isinstance(value, np.ndarray) and value.flags.writeable:
            value[:] = value[::-1]
    assert model.recommend(before["user"].unique()).equals(before)
