"""Whatever one user's rows hold, the others' results stay nearly as they were, or fit warns."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from registry import RECOMMENDERS, unfitted
from shop import N_USERS, overlap, shop_log, with_warnings

from skdebias import ClickModel, CoClickEmbedding, PositionBiasEstimator, PropensityEstimator
from skdebias.datasets import make_impression_log
from skdebias.preprocessing import ImpressionGrader, RatingGrader, coclick_pairs

N_SEEDS = 4
SHOP = shop_log().assign(day=lambda log: (log["when"] - log["when"].min()) / pd.Timedelta("1D"))
PAGES = make_impression_log(1500, n_queries=10, n_items=20, random_state=0).log


def odd_user(rng, scale):
    """Draw how many rows a new user has, on which items, when, and with what y."""
    n_rows = rng.choice([3, 30, 300, 3000])
    items = rng.integers(rng.choice([1, 90, 5000]), size=n_rows)
    days = rng.choice([-20_000, 75, 150, 160, 230, 5000]) + rng.choice([0, 30]) * rng.random(n_rows)
    y = rng.choice([0, 1e-9, scale, 1e9])
    return pd.DataFrame({"user": N_USERS, "item": items, "day": days, "y": y})


def fitted_on(name, log, seed=0):
    model = unfitted(name)
    settings = {"random_state": seed, "half_life": "auto"}
    model.set_params(**{k: value for k, value in settings.items() if k in model.get_params()})
    return model.fit(log[["user", "item", "day"]], log["y"])


@cache
def reference(name, scale):
    """Return the clean log, its model, and how far a change of seed alone keeps its lists."""
    log = SHOP.assign(y=SHOP["y"] * scale / 5)
    model = fitted_on(name, log)
    return log, model, overlap(model, fitted_on(name, log, seed=1))


@pytest.mark.parametrize("seed", range(N_SEEDS))
@pytest.mark.parametrize("name", RECOMMENDERS)
def test_a_recommender(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    scale = rng.choice([1, 5])
    log, clean, by_chance = reference(name, scale)
    rows = odd_user(rng, scale)
    model, warned = with_warnings(lambda: fitted_on(name, pd.concat([log, rows])))
    assert warned or overlap(clean, model) > by_chance - 0.25, rows.describe()


@pytest.mark.parametrize("seed", range(N_SEEDS))
def test_the_propensity_estimator(seed):
    log, rows = SHOP.assign(y=SHOP["y"] / 5), odd_user(np.random.default_rng(seed), 1)
    clean = PropensityEstimator().fit(log, log["y"]).predict(log)
    both = pd.concat([log, rows])
    model, warned = with_warnings(lambda: PropensityEstimator().fit(both, both["y"]))
    assert warned or np.mean(abs(np.log(model.predict(log) / clean))) < 0.15, rows.describe()


def test_one_users_rating_off_the_scale_is_named():
    log = SHOP.assign(y=SHOP["y"].mask(SHOP.index == 7, 55))
    with pytest.warns(UserWarning, match="Only 1 of 300 users have a y above 5.*max_rating"):
        PropensityEstimator(grader=RatingGrader()).fit(log, log["y"])


def embedding_results(pages):
    model = CoClickEmbedding(2, max_iter=10, random_state=0).fit(*coclick_pairs(pages)[:2])
    return model.examination_


def grader_results(pages):
    columns = pages[["session", "item", "position"]]
    return ImpressionGrader().fit(columns, pages["click"]).examination_


CURVES = {
    "click model": lambda pages: ClickModel().fit(pages, pages["click"]).examination_,
    "browsing": lambda pages: ClickModel("browsing").fit(pages, pages["click"]).examination_,
    "position": lambda pages: (
        PositionBiasEstimator(anchor_col=None).fit(pages, pages["click"]).examination_
    ),
    "embedding": embedding_results,
    "grader": grader_results,
}


@pytest.mark.parametrize("seed", range(N_SEEDS))
@pytest.mark.parametrize("name", CURVES)
def test_an_estimator_of_position_bias(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    n_rows = rng.choice([1, 5, 50, 400])
    positions = rng.choice([-1, 0, 3, 40]) + rng.choice([0, 1]) * np.arange(n_rows)
    items, clicks = rng.integers(20, size=n_rows), rng.random(n_rows) < rng.choice([0.1, 1])
    page = pd.DataFrame({"session": -1, "item": items, "position": positions, "click": clicks * 1})
    clean = CURVES[name](PAGES)
    curve, warned = with_warnings(lambda: CURVES[name](pd.concat([PAGES[list(page)], page])))
    assert warned or {at: curve[at] for at in clean} == pytest.approx(clean, abs=0.05), page
