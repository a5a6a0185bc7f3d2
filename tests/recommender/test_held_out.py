"""The internal split measures what the public scorers do."""

import numpy as np
import pandas as pd
import pytest

from skdebias import GradedIPSMF
from skdebias._fitting import Run
from skdebias._rankers.gains import discounted
from skdebias._recommender import held_out, pipeline
from skdebias._recommender.held_out import HeldOut
from skdebias._state import copy_with
from skdebias._threads import SERIAL
from skdebias._weights.grading import read_graded
from skdebias.metrics import ranking_scorer


def frame(log):
    ids = {"user": log.user_map.ids[log.users], "item": log.item_map.ids[log.items]}
    return pd.DataFrame(ids | log.extras)


def test_a_click_gains_its_grade_over_its_users_ideal_dcg(sim):
    data = read_graded(GradedIPSMF(), sim.X, sim.y, SERIAL)
    held = HeldOut.of(data, None, by_time=False, seed=1)
    (train, test), judge = held.split, held.usual
    assert len(train.log) + len(test.log) == len(data.log)
    assert not np.isin(test.log.keys(), train.log.keys()).any()

    grades = np.zeros(train.log.shape)
    grades[test.log.users, test.log.items] = test.grades
    grades = grades[judge.users.rows]
    lists = np.random.default_rng(0).random(grades.shape).argsort()[:, : judge.depth]
    discounts = 1 / np.log2(np.arange(judge.depth) + 2)
    ideal = -np.sort(-grades)[:, : judge.depth] @ discounts
    expected = np.take_along_axis(grades, lists, axis=1) @ discounts / ideal
    np.testing.assert_allclose(discounted(judge.gains_of(lists)), expected, rtol=1e-5)


def test_on_bare_clicks_the_debiased_measure_is_the_ips_scorers(sim):
    model = GradedIPSMF(4, propensity_col="propensity", max_iter=5, random_state=0)
    data = read_graded(model, sim.X, None, SERIAL)
    (held,) = HeldOut.debiased(data, None, None, 1)
    run = Run(SERIAL, seed=0)
    snapshot = pipeline.fit(held.split.train, model.__skdebias_recipe__(data, run), run)
    model = copy_with(model, snapshot)
    measured = held.usual.dcg(snapshot.mix(held.usual.users, None, SERIAL).ranker, SERIAL)

    scorer = ranking_scorer("dcg", 50, debias="ips", propensity_col="propensity", max_weight=20)
    expected = scorer(model, frame(held.split.test.log))
    assert measured.mean() == pytest.approx(expected, rel=0.02)


def test_a_small_log_has_no_split(sim):
    data = read_graded(GradedIPSMF(), sim.X[:60], sim.y[:60], SERIAL)
    assert HeldOut.of(data, None, by_time=True, seed=1) is None


def test_a_large_log_is_sampled_by_whole_users(sim, monkeypatch):
    monkeypatch.setattr(held_out, "MOST_ROWS", 1000)
    data = read_graded(GradedIPSMF(), sim.X, sim.y, SERIAL)
    sizes = frame(held_out.sample_of(data, 1).log)["user"].value_counts()
    assert 1000 <= sizes.sum() < 1000 + sizes.max()
    assert (sim.X["user"].value_counts()[sizes.index] == sizes).all()


def test_a_split_by_time_trains_on_nothing_that_comes_after_a_held_out_click(sim):
    X = sim.X[["user", "item"]].assign(time=np.random.default_rng(0).random(len(sim.X)))
    held = HeldOut.of(read_graded(GradedIPSMF(time_col="time"), X, None, SERIAL), None, True, 1)
    train, test = (frame(own.log).groupby("user")["time"] for own in held.split[:2])
    assert (train.max() - test.min()).max() < 0
    assert train.max().max() <= X["time"].quantile(0.9)
