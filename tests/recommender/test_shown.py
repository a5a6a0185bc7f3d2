"""Rows that were shown at random, beside old clicks that say more of exposure than of liking."""

import copy
import io

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss

import skdebias
from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF

N_USERS, N_ITEMS = 1500, 80
RNG = np.random.default_rng(0)
APPEAL, EXPOSURE = RNG.uniform(0.1, 0.6, N_ITEMS), RNG.lognormal(0, 1.2, N_ITEMS)
CLICKED = RNG.random((N_USERS, N_ITEMS)) < 0.2 * APPEAL * EXPOSURE / EXPOSURE.mean()
OLD = pd.DataFrame(np.argwhere(CLICKED), columns=["user", "item"]).assign(click=1)
MODELS = [
    GradedIPSMF(8, random_state=0),
    GradedIPSEASE(random_state=0),
    BlendedRecommender([GradedIPSMF(8), GradedIPSEASE()], random_state=0),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


def drawn(n_rows, seed=1):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.integers([N_USERS, N_ITEMS], size=(n_rows, 2)), columns=OLD.columns[:2])
    return rows.assign(propensity=0.01, click=1 * (rng.random(n_rows) < APPEAL[rows["item"]]))


def fit(model, *parts):
    log = pd.concat(parts)
    return clone(model).fit(log.drop(columns="click"), log["click"])


def appeal_of_lists(model):
    return APPEAL[model.recommend(range(200), 5)["item"]].mean()


@each_model
def test_the_lists_follow_the_shown_rows_and_predict_is_the_chance_of_a_click(model):
    fitted, test = fit(model, OLD, drawn(6000)), drawn(5000, seed=2)
    assert appeal_of_lists(fitted) > max(appeal_of_lists(fit(model, OLD)) + 0.05, 0.52)
    chances = fitted.predict(test)
    assert chances.mean() == pytest.approx(APPEAL.mean(), abs=0.03)
    assert log_loss(test["click"], chances) < log_loss(test["click"], [APPEAL.mean()] * len(test))


@each_model
def test_a_few_such_rows_change_little_and_they_may_be_the_whole_log(model):
    before, after = (
        fit(model, *parts).recommend(range(200)) for parts in ([OLD], [OLD, drawn(60)])
    )
    assert len(before.merge(after, on=["user", "item"])) > 0.85 * len(before)
    assert appeal_of_lists(fit(model, drawn(8000))) > 0.52


@each_model
@pytest.mark.parametrize("old", [OLD, OLD.assign(propensity=np.nan)], ids=["no column", "empty"])
def test_updates_end_near_a_refit(model, old):
    grown, shown = fit(model, old), drawn(6000)
    for start in range(0, len(shown), 1000):
        batch = shown[start : start + 1000]
        grown.partial_fit(batch.drop(columns="click"), batch["click"])
    refit, test = fit(model, old, shown), drawn(2000, seed=2)
    assert appeal_of_lists(grown) > appeal_of_lists(refit) - 0.02
    assert np.abs(grown.predict(test) - refit.predict(test)).mean() < 0.04

    skdebias.save(grown, file := io.BytesIO())
    later = copy.copy(skdebias.load(file)).partial_fit([[0, 999]], [1]).forget(users=[1], items=[2])
    assert len(later.recommend_for([3, 4])) == 10


def test_the_rank_at_which_an_item_was_shown_does_not_count_for_it():
    best, fair = APPEAL.argmax(), np.abs(APPEAL - 0.42).argmin()
    rng, users = np.random.default_rng(3), N_USERS + np.arange(N_USERS)
    served = [
        pd.DataFrame({"user": users, "item": item, "propensity": 0.8 * seen}).assign(
            click=1 * (rng.random(N_USERS) < APPEAL[item] * seen / 0.7)
        )
        for item, seen in ((fair, 1), (best, 0.4))
    ]
    chances = fit(MODELS[0], OLD, drawn(12_000), *served).predict([[-1, best], [-1, fair]])
    assert chances[0] > chances[1]


def test_thousands_of_rows_with_hardly_a_click_change_little():
    rare = drawn(2000).assign(click=lambda rows: rows["click"] * (rows.index % 25 == 0))
    before, after = (fit(MODELS[0], *parts).recommend(range(200)) for parts in ([OLD], [OLD, rare]))
    assert len(before.merge(after, on=["user", "item"])) > 0.8 * len(before)


def test_one_such_row_does_not_take_over_from_the_grades():
    graded, pairs = OLD.assign(click=0.4 + APPEAL[OLD["item"]]), drawn(200)
    before, after = fit(MODELS[0], graded), fit(MODELS[0], graded, drawn(1).assign(click=0))
    assert np.abs(before.predict(pairs) - after.predict(pairs)).mean() < 0.05


def test_an_update_with_such_rows_keeps_the_features_and_records_its_aim():
    graded, features = OLD.assign(click=0.4 + APPEAL[OLD["item"]]), pd.DataFrame({"a": APPEAL})
    model = clone(MODELS[0]).fit(graded[["user", "item"]], graded["click"], item_features=features)
    model.partial_fit((shown := drawn(3000)).drop(columns="click"), shown["click"])
    model.add_items(pd.DataFrame({"a": [0.1, 0.6]}, index=[900, 901]))
    dull, appealing = model.predict([[0, 900], [0, 901]])
    assert appealing > dull + 0.2
    assert model.trials_.query("setting == 'aim' and chosen")["value"].item() == model.aim_


def test_such_rows_are_refused_without_their_y():
    for call in clone(MODELS[0]).fit, fit(MODELS[0], OLD).partial_fit:
        with pytest.raises(ValueError, match="Pass that column as y"):
            call(drawn(100))


def test_propensities_on_clicks_alone_make_no_such_rows():
    assert fit(MODELS[0], OLD, drawn(6000).query("click > 0")).aim_ == 0


def test_old_grades_keep_their_say_on_a_scale_of_their_own():
    graded = OLD.assign(click=0.4 + APPEAL[OLD["item"]])
    model = fit(MODELS[0], graded, drawn(1500))
    chances = model.predict(np.c_[np.full(N_ITEMS, -1), np.arange(N_ITEMS)], aim="relevance")
    assert np.corrcoef(chances, APPEAL)[0, 1] > 0.9 and abs(chances.mean() - APPEAL.mean()) < 0.06
