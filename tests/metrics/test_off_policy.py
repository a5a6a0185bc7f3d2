"""`estimate_clicks` against the true clicks of new lists."""

import numpy as np
import pandas as pd
import pytest

from skdebias import GradedIPSEASE
from skdebias.baselines import ItemPop
from skdebias.datasets import make_graded_log
from skdebias.metrics import estimate_clicks

DATA = make_graded_log(400, 30, exposure=0.3, random_state=0)
USERS = np.arange(400)
CURVE = [1, 0.5, 0.3]
TODAY = ItemPop().fit(DATA.X, DATA.y)
NEW = GradedIPSEASE(aim="relevance", random_state=0).fit(DATA.X, DATA.y)


def chances(lists):
    return DATA.relevance[lists["user"], lists["item"]] * np.take(CURVE, lists["rank"] - 1)


def served(seed, explore=0.3, pages=4, curve=CURVE, **rules):
    rng = np.random.default_rng(seed)
    options = {"explore": explore, "examination": curve, "random_state": rng}
    shown = TODAY.recommend(USERS.repeat(pages), 3, **options, **rules)
    return shown, rng.random(len(shown)) < chances(shown)


@pytest.mark.filterwarnings("error")
def test_estimates_are_unbiased_and_their_intervals_cover():
    lists = {"today": TODAY.recommend(USERS, 3), "new": NEW.recommend(USERS, 3)}
    today, new = (chances(own).sum() / len(USERS) for own in lists.values())
    found = pd.DataFrame(
        estimate_clicks(lists, *served(seed), examination=CURVE, baseline="today").iloc[1]
        for seed in range(100)
    )
    assert found["clicks"].mean() == pytest.approx(new, rel=0.02) and new > 1.2 * today
    assert 0.9 <= (found["low"].le(new) & found["high"].ge(new)).mean() < 1
    gain = new - today
    assert (found["difference_low"].le(gain) & found["difference_high"].ge(gain)).mean() >= 0.9
    assert (found["support"] == 1).all()


@pytest.mark.parametrize("examination", [None, CURVE])
def test_a_log_that_was_served_without_a_curve_gives_the_same_estimates(examination):
    new = NEW.recommend(USERS, 3)
    found = pd.concat(
        estimate_clicks(new, *served(seed, pages=8, curve=None), examination=examination)
        for seed in range(60)
    )
    truth = chances(new).sum() / len(USERS)
    assert found["clicks"].mean() == pytest.approx(truth, rel=0.04)
    assert (found["low"].le(truth) & found["high"].ge(truth)).mean() >= 0.88


@pytest.mark.filterwarnings("ignore:The (log|propensities)")
def test_a_click_counts_its_new_examination_over_its_propensity():
    rows = [("u", "a", 1, 0.8), ("u", "b", 2, 0.1), ("u", "b", 1, 0.1), ("v", "c", 1, 0.5)]
    shown = pd.DataFrame(rows, columns=["user", "item", "rank", "propensity"])
    new = pd.DataFrame({"user": list("uuvw"), "item": list("bacc"), "rank": [1, 2, 1, 1]})
    found = estimate_clicks(new, shown, [1, 1, 0, 2], examination=CURVE)
    assert found["clicks"].item() == pytest.approx((0.5 / 0.8 + 1 / 0.1 + 2 / 0.5) / 3)


def test_a_model_is_judged_by_its_lists():
    found = estimate_clicks([NEW, NEW.recommend(USERS, 3)], *served(0), examination=CURVE)
    assert found["model"].tolist() == ["GradedIPSEASE", "lists"]
    assert found["clicks"].nunique() == 1


def test_it_warns_where_the_log_cannot_support_a_list():
    new = NEW.recommend(USERS, 3)
    with pytest.warns(UserWarning, match="can support only"):
        found = estimate_clicks(new, *served(0, pages=40, items=range(15)), examination=CURVE)
    share = np.average(new["item"] < 15, weights=np.take(CURVE, new["rank"] - 1))
    assert found["support"].item() == pytest.approx(share, abs=0.05)
    with pytest.warns(UserWarning, match="too thin|can support only"):
        estimate_clicks(new, *(part[:30] for part in served(0, pages=1)), examination=CURVE)
    with pytest.warns(UserWarning, match="Pass the curve"):
        estimate_clicks(TODAY, *served(0), examination=[1, 1, 1])
    with pytest.warns(UserWarning, match="no list for 1 of"):
        estimate_clicks(new[3:], *served(0), examination=CURVE)


def test_bad_logs_are_named():
    shown, y = served(0)
    y = pd.Series(y)
    for value in 0, 1.01, np.nan:
        with pytest.raises(ValueError, match=r"propensity.*first is row 7"):
            estimate_clicks(
                NEW, shown.assign(propensity=shown["propensity"].mask(shown.index == 7, value)), y
            )
    with pytest.raises(ValueError, match=r"lacks the column\(s\) \['propensity'\]"):
        estimate_clicks(NEW, *served(0, explore=0))
    for rows in y, y & (shown["rank"] == 1), np.r_[shown.index, shown.index[y]]:
        with pytest.raises(ValueError, match="whole pages"):
            estimate_clicks(NEW, shown.loc[rows], y.loc[rows], examination=CURVE)
    with pytest.raises(ValueError, match="Pass examination"):
        estimate_clicks(NEW, shown, y)
    with pytest.raises(ValueError, match="repeated item"):
        estimate_clicks(shown, shown, y)
    with pytest.raises(ValueError, match="baseline must be one of"):
        estimate_clicks(NEW, shown, y, baseline="today")
