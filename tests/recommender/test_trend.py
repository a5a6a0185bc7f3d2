"""Trends, half-lives, event types and repeats."""

import copy
import io
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import skdebias
from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF, GradedIPSMFCV
from skdebias._state import snapshot_of
from skdebias.baselines import ItemPop
from skdebias.metrics import ndcg_at_k, ranking_scorer
from skdebias.model_selection import TimeSplit, pair_train_test_split
from skdebias.preprocessing import EventGrader

START = pd.Timestamp("2024-03-01")
GRADER = EventGrader({"view": 0.2, "cart": 0.6, "buy": 1, "return": 0})
MODELS = [
    ItemPop(),
    GradedIPSMF(8, random_state=0),
    GradedIPSMFCV(8, param_grid={"aim": [0.3]}, random_state=0),
    GradedIPSEASE(random_state=0),
    BlendedRecommender([GradedIPSMF(8), GradedIPSEASE()], random_state=0),
]


@pytest.fixture(scope="module")
def news():
    """Forty days of clicks on stories that are read for about three, in four topics."""
    rng = np.random.default_rng(0)
    users, days = rng.integers(400, size=9000), np.sort(rng.uniform(0, 40, 9000))
    published = (days - rng.exponential(2, 9000)).clip(0).astype(int)
    topics = np.where(rng.random(9000) < 0.85, users % 4, rng.integers(4, size=9000))
    items = 12 * published + 4 * rng.integers(3, size=9000) + topics
    return pd.DataFrame({"user": users, "item": items, "day": days})


def timed(model, **options):
    return clone(model).set_params(time_col="day", **options)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_time_helps_on_the_day_that_follows_and_a_new_hit_arrives(model, news):
    past, next_day = news[news["day"] < 39], news[news["day"] >= 39]
    plain, model = clone(model).fit(past), timed(model).fit(past)
    scorer = ranking_scorer(exclude_seen=True)
    assert scorer(model, next_day) > max(3 * scorer(plain, next_day), 0.08)
    assert 0.1 < model.half_life_ < 4 and plain.half_life_ is None
    lists = model.recommend([0, 1, -1])
    np.testing.assert_allclose(model.predict(lists[["user", "item"]]), lists["score"], atol=1e-6)

    skdebias.save(model, file := io.BytesIO())
    assert skdebias.load(file).recommend([0, 1, -1]).equals(lists)
    hit = pd.DataFrame({"user": np.arange(150), "item": 9999, "day": 39.9})
    grown = copy.copy(model).partial_fit(pd.concat([next_day, hit]))
    assert (grown.recommend(range(200, 400))["item"] == 9999).sum() > 150
    assert 9999 in set(grown.recommend_for(next_day.query("user < 150")["item"][:5])["item"])


def test_factors_and_explanations_include_the_trend(news):
    model = timed(MODELS[1]).fit(news)
    everything = model.recommend(0, 999, exclude_seen=False)
    rows = model.item_ids_.searchsorted(everything["item"])
    products = model.item_factors_[rows] @ model.user_factors_[0]
    assert np.diff(products).max() < 1e-5
    total = model.explain(0, everything["item"][0], 999)["contribution"].sum()
    assert total == pytest.approx(products[0], rel=0.01)


def test_shuffled_times_mean_no_decay(news):
    shuffled = news.assign(day=np.random.default_rng(0).permutation(news["day"]))
    model = timed(MODELS[1]).fit(shuffled)
    assert model.half_life_ == np.inf
    assert model.recommend(0).equals(clone(MODELS[1]).fit(shuffled).recommend(0))


def test_item_pop_is_decayed_counts(news):
    lists = timed(ItemPop(), half_life=2).fit(news).recommend(-1, 20)
    pairs = news.groupby(["user", "item"], as_index=False)["day"].max()
    ages = (np.sort(pairs["day"])[-1 - (len(pairs) // 1000 + 1)] - pairs["day"]).clip(lower=0)
    assert (
        lists["item"].tolist()
        == (0.5 ** (ages / 2)).groupby(pairs["item"]).sum().nlargest(20).index.tolist()
    )


def as_arrow(X):
    return pytest.importorskip("pyarrow").Table.from_pandas(X)


def as_polars(X):
    return pytest.importorskip("polars").from_arrow(as_arrow(X))


@pytest.mark.parametrize("frame", [pd.DataFrame, as_arrow, as_polars])
@pytest.mark.parametrize(
    ("convert", "half_life"),
    [
        (lambda t: t, "2d"),
        (lambda t: t.astype("datetime64[s]"), timedelta(days=2)),
        (lambda t: t.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"), np.timedelta64(48, "h")),
        (lambda t: t.dt.date, pd.Timedelta("2D")),
        (lambda t: t.astype("datetime64[ms]").astype("int64"), 2 * 86_400_000),
    ],
)
def test_every_form_of_time_gives_the_same_lists(news, frame, convert, half_life):
    days = news["day"].astype(int)
    expected = timed(ItemPop(), half_life=2).fit(news.assign(day=days)).recommend(-1, 50)
    X = frame(news.assign(day=convert(START + pd.to_timedelta(days, "D"))))
    skdebias.save(timed(ItemPop(), half_life=half_life).fit(X), file := io.BytesIO())
    model = skdebias.load(file)
    pd.testing.assert_frame_equal(model.recommend(-1, 50), expected)
    assert model.half_life_ in (pd.Timedelta("2D"), 2 * 86_400_000)
    assert clone(model).fit(X).partial_fit(X).half_life_ == model.half_life_


def test_one_wild_timestamp_is_named_and_changes_next_to_nothing(news):
    expected, wild = timed(MODELS[1]).fit(news), news.copy()
    wild.loc[5, "day"] = 1e9
    with pytest.warns(UserWarning, match=r"1 time\(s\) lie far in the future"):
        model = timed(MODELS[1]).fit(wild)
    assert model.half_life_ == pytest.approx(expected.half_life_, rel=0.01)
    assert (
        np.mean(model.recommend(range(99))["item"] == expected.recommend(range(99))["item"]) > 0.8
    )


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["2024-01-01", "2024-01-02"], {}, "text.*pd.to_datetime"),
        ([START, pd.NaT], {}, "missing time.*row 1"),
        ([1, np.inf], {}, "infinite"),
        ([timedelta(1), timedelta(2)], {}, "timedelta"),
        ([datetime(2024, 1, 1), datetime(2024, 1, 1, tzinfo=UTC)], {}, "time zone"),
        ([1, 2], {"half_life": "7D"}, "unknown unit"),
        ([START, START], {"half_life": 7}, "no unit"),
        ([START, START], {"half_life": "7"}, "no unit"),
        ([date(2024, 1, 1)] * 2, {"half_life": "soon"}, "no duration"),
        ([START, START], {"half_life": "3m"}, "months or minutes"),
        ([1, 2], {"half_life": 0}, "positive"),
        ([1, 2], {"half_life": 7, "time_col": None}, "needs times"),
        ([1, 2], {"aggregate": "last", "time_col": None}, "needs times"),
        ([1, 2], {"time_col": 1}, "holds ids"),
    ],
)
def test_bad_times_are_named(times, options, message):
    X = pd.DataFrame({"user": [1, 2], "item": [1, 2], "day": times})
    with pytest.raises(ValueError, match=message):
        ItemPop(**{"time_col": "day"} | options).fit(X)


def test_later_rows_must_have_the_same_kind_of_time():
    X = pd.DataFrame({"user": [1, 2], "item": [1, 2], "day": START})
    model = timed(ItemPop()).fit(X)
    for later in X.assign(day=5), X.assign(day=START.tz_localize("UTC")):
        with pytest.raises(ValueError, match="model's are datetimes without"):
            model.partial_fit(later)
    with pytest.raises(ValueError, match="time_col"):
        model.partial_fit(X[["user", "item"]])


@pytest.mark.parametrize(
    ("aggregate", "grades"), [("auto", [1, 0.6]), ("last", [0, 0.2]), ("sum", [1, 0.8])]
)
def test_events_are_graded_before_they_merge(aggregate, grades):
    rows = [
        ("a", 3, "return"),
        ("a", 1, "view"),
        ("b", 2, "cart"),
        ("a", 2, "buy"),
        ("b", 2, "view"),
    ]
    X = pd.DataFrame(rows, columns=["item", "day", "event"]).assign(user=1)
    model = timed(ItemPop(user_col="user", item_col="item"), grader=GRADER, aggregate=aggregate)
    skdebias.save(clone(model).fit(X[2:]), file := io.BytesIO())
    for fitted in model.fit(X), skdebias.load(file).partial_fit(X[:2]):
        assert snapshot_of(fitted).history.grades.tolist() == pytest.approx(grades)
    for event in "wish", None:
        with pytest.raises(ValueError, match=r"'event'.*not among.*row 0"):
            model.partial_fit(X.assign(event=event))


@pytest.mark.parametrize(("time_col", "grades"), [("day", [0, 0, 0.2]), (None, [0, 0, 0])])
def test_a_dislike_overrides_all_but_later_events(time_col, grades):
    rows = [(item, 5, "dislike") for item in "abc"] + [("a", 1, "buy"), ("b", 5, "buy")]
    rows += [("c", 1, "buy"), ("c", 9, "view"), ("d", 1, "buy")]
    X = pd.DataFrame(rows, columns=["item", "day", "event"]).assign(user=1)
    grader = EventGrader({"view": 0.2, "buy": 1, "dislike": -1})
    model = ItemPop(user_col="user", item_col="item", time_col=time_col, grader=grader)
    for fitted in clone(model).fit(X), model.fit(X.iloc[[0, 1, 2, 7]]).partial_fit(X[3:7]):
        assert snapshot_of(fitted).history.grades.tolist() == pytest.approx([*grades, 1])


@pytest.mark.parametrize("model", MODELS[:2], ids=lambda model: type(model).__name__)
def test_offers_that_were_ignored_are_not_dated(model, news):
    ignored = news[news["day"] < 5].assign(day=40.0)
    log, y = pd.concat([news, ignored]), np.r_[np.ones(len(news)), np.zeros(len(ignored))]
    expected = timed(model).fit(news, y[: len(news)]).recommend(-1)
    assert timed(model).fit(log, y).recommend(-1)["item"].isin(expected["item"]).mean() >= 0.8


@pytest.mark.parametrize("share", [0.02, 0.2])
@pytest.mark.parametrize("placeholder", ["0001-01-01", "1970-01-01"])
def test_placeholder_dates_leave_the_half_life_alone(news, share, placeholder):
    times = np.datetime64("2024-03-01", "s") + (86_400 * news["day"].to_numpy()).astype(int)
    clean = ItemPop().fit(news.assign(day=times)).half_life_
    times[np.random.default_rng(0).random(len(times)) < share] = np.datetime64(placeholder)
    assert 0.5 < ItemPop().fit(news.assign(day=times)).half_life_ / clean < 2


@pytest.mark.parametrize("again", [(38, 39), (37, 38), (30, 37), (38.5, 40)])
def test_events_that_are_delivered_again_count_once(news, again):
    def days(first, last):
        return news[news["day"].between(first, last)].sample(frac=1, random_state=0)

    model = timed(ItemPop()).fit(days(0, 37)).partial_fit(days(37, 38)).partial_fit(days(38, 39))
    assert snapshot_of(model.partial_fit(days(*again))).history.log().signal.sum() == len(
        days(0, max(39, again[1]))
    )


def test_late_events_and_a_second_batch_of_the_same_day_all_count(news):
    for log in news, news.assign(day=news["day"] // 1):
        model = timed(ItemPop()).fit(log[::2]).partial_fit(log[1::2])
        assert snapshot_of(model).history.log().signal.sum() == len(log)


def test_scorers_grade_events_too():
    model = ItemPop().fit([[0, "a"], [1, "a"], [2, "b"], [3, "c"]])
    X = pd.DataFrame({"user": 3, "item": ["a", "b", "b"], "event": ["view", "view", "buy"]})
    assert ranking_scorer("dcg", grader=GRADER)(model, X) == pytest.approx(0.2 + 1 / np.log2(3))


def test_a_blend_learns_whether_people_come_back(news):
    rng = np.random.default_rng(0)
    users = rng.integers(300, size=9000)
    staples = rng.integers(200, size=(300, 3))[users, rng.integers(3, size=9000)]
    items = np.where(rng.random(9000) < 0.6, staples, rng.integers(200, size=9000))
    X = pd.DataFrame({"user": users, "item": items, "day": np.arange(9000)})
    blend, scorer = timed(MODELS[-1]).fit(X[:8000]), ranking_scorer(exclude_seen=False)
    assert scorer(blend, X[8000:]) > 1.15 * max(scorer(m, X[8000:]) for m in blend.estimators_)

    skdebias.save(blend, file := io.BytesIO())
    newcomer = pd.DataFrame({"user": -1, "item": [7, 7, 7, 7, 8], "day": 8000})
    for model, history in (blend, newcomer), (skdebias.load(file).partial_fit(newcomer), None):
        assert model.recommend(-1, 1, exclude_seen=False, history=history)["item"][0] == 7
    once = timed(MODELS[-1]).fit(X.drop_duplicates(["user", "item"]))
    assert blend.score_parts(X)["repeats"].any() and not once.score_parts(X)["repeats"].any()


def test_a_score_describes_the_list_that_is_served(news):
    past, later = news[news["day"] < 38], news[news["day"] >= 38]
    later = later[later["user"].isin(past["user"])].drop_duplicates(["user", "item"])
    model, scores = timed(MODELS[1]).fit(past), {}
    for exclude_seen in True, False:
        lists = model.recommend(later["user"].unique(), exclude_seen=exclude_seen)
        scores[exclude_seen] = ranking_scorer(exclude_seen=exclude_seen)(model, later)
        assert scores[exclude_seen] == pytest.approx(ndcg_at_k(lists, later))
    assert model.score(later) == scores[True]
    assert model.score(past) == ranking_scorer(exclude_seen=False)(model, past) > 0
    with pytest.raises(ValueError, match="exclude_seen"):
        ranking_scorer(exclude_seen="yes")


def test_a_split_by_time_can_keep_repeats(news):
    new, every = (next(TimeSplit(1, repeats=repeats).split(news))[1] for repeats in (False, True))
    assert set(new) < set(every) == set(range(4500, 9000))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("known", [False, True])
def test_debiasing_warns_of_a_split_by_time_alone(news, known):
    X = news.assign(theta=0.5)
    options = {"propensity_col": "theta"} if known else {"interactions": X}
    scorer = ranking_scorer(debias="ips", **options)
    model = timed(ItemPop()) if known else ItemPop()
    train, test = pair_train_test_split(X, random_state=0)
    assert scorer(model.fit(train), test) > 0
    with pytest.warns(UserWarning, match="split by time"):
        cross_val_score(model, X, cv=TimeSplit(2, time_col="day"), scoring=scorer)


def test_a_model_of_order_does_not_bring_back_items_that_have_died():
    rng, days = np.random.default_rng(1), np.arange(80).repeat(70)
    items = days + rng.integers(8, size=len(days))
    log = pd.DataFrame({"user": rng.integers(2500, size=len(days)), "item": items, "day": days})
    model = BlendedRecommender(time_col="day", random_state=0).fit(log)
    assert model.recommend([-1, *log["user"][:50]], 5)["item"].min() >= 70


def test_an_item_that_has_died_does_not_come_back_by_its_grades():
    rng, days = np.random.default_rng(2), np.arange(60).repeat(150)
    items = days + rng.integers(10, size=len(days))
    log = pd.DataFrame({"user": rng.integers(900, size=len(days)), "item": items, "day": days})
    grades = rng.uniform(0.1, 0.5, len(log)) + 0.4 * (items % 4 == 0)
    model = GradedIPSMF(8, time_col="day", aim="relevance", random_state=0).fit(log, grades)
    assert model.recommend(range(100), 2)["item"].median() >= 50


def test_last_clicks_on_items_that_have_died_since_do_not_speak_against_the_trend():
    rng, days = np.random.default_rng(0), np.arange(120).repeat(40)
    items = days + rng.integers(12, size=len(days))
    log = pd.DataFrame({"user": rng.integers(2500, size=len(days)), "item": items, "day": days})
    model = skdebias.SequentialRecommender("day", random_state=0).fit(log)
    assert model.recommend_for([], 5)["item"].min() >= 110
