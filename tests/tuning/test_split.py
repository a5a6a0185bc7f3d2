"""The internal split measures what the public scorers do."""

import numpy as np
import pandas as pd
import pytest

from skdebias import GradedIPSMF
from skdebias._threads import SERIAL
from skdebias._tuning.split import Split
from skdebias._weights.grading import read_graded
from skdebias._weights.weighers import InversePropensity
from skdebias._weights.weighting import Weighting
from skdebias.metrics import ranking_scorer


def frame(log):
    ids = {"user": log.user_map.ids[log.users], "item": log.item_map.ids[log.items]}
    return pd.DataFrame(ids | log.extras)


def test_a_click_gains_its_grade_over_its_users_ideal_dcg(sim):
    data = read_graded(GradedIPSMF(), sim.X, sim.y, SERIAL)
    split = Split.at_random(data, 1)
    assert len(split.train.log) + len(split.test) == len(data.log)
    assert not np.isin(split.test.keys(), split.train.log.keys()).any()

    grades = np.zeros(data.log.shape)
    grades[split.test.users, split.test.items] = split.test.signal
    grades = grades[split.users]
    lists = np.random.default_rng(0).random(grades.shape).argsort()[:, : split.depth]
    discounts = 1 / np.log2(np.arange(split.depth) + 2)
    ideal = -np.sort(-grades)[:, : split.depth] @ discounts
    expected = np.take_along_axis(grades, lists, axis=1) @ discounts / ideal
    np.testing.assert_allclose(split.dcg(lists), expected, rtol=1e-5)


def test_on_bare_clicks_the_debiased_measure_is_the_ips_scorers(sim):
    model = GradedIPSMF(4, propensity_col="propensity", max_iter=5, random_state=0)
    data = read_graded(model, sim.X, None, SERIAL)
    (split,) = Split.debiased(data, InversePropensity(None, Weighting(0, 1)), None, 1, 1)
    measured = split.measure(model.__skdebias_fit__(split.train, SERIAL).model, SERIAL)

    scorer = ranking_scorer("dcg", 50, debias="ips", propensity_col="propensity", max_weight=20)
    expected = scorer(model.fit(frame(split.train.log)), frame(split.test))
    assert measured.mean() == pytest.approx(expected, rel=0.02)


def test_a_small_log_has_no_split(sim):
    data = read_graded(GradedIPSMF(), sim.X[:60], sim.y[:60], SERIAL)
    assert Split.at_random(data, 1) is None and Split.by_time(data) is None
