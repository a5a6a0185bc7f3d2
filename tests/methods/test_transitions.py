"""The model of order: against its formula, on ties and updates, and as a member of a blend."""

import numpy as np
import pandas as pd
import pytest
from shop import shop_log
from sklearn.model_selection import GridSearchCV

from skdebias import BlendedRecommender, GradedIPSEASE, SequentialRecommender
from skdebias._kernels import item_weights as kernels
from skdebias.datasets import load_online_retail
from skdebias.metrics import ndcg_at_k
from skdebias.model_selection import LastEventSplit

GIVEN = {
    "memory": 2.0,
    "reach": 4.0,
    "backward": 0.5,
    "popularity_power": 0.3,
    "repeat_weight": 0.2,
}
PAIR = ["user", "item"]


def walks(n_users=500, length=8, n_items=120, seed=0):
    """Mostly, each item is followed by one of the next three."""
    rng = np.random.default_rng(seed)
    shape = n_users, length
    steps = np.where(
        rng.random(shape) < 0.7, rng.integers(1, 4, shape), rng.integers(n_items, size=shape)
    )
    items = (rng.integers(n_items, size=(n_users, 1)) + steps.cumsum(axis=1)) % n_items
    users = np.arange(n_users).repeat(length)
    return pd.DataFrame({"user": users, "item": items.ravel(), "time": np.arange(items.size)})


def last_held_out(log):
    train, test = next(LastEventSplit(time_col="time").split(log))
    return log.iloc[train], log.iloc[test][PAIR]


def textbook_weights(log, n_items, backward=GIVEN["backward"]):
    counts = np.zeros((n_items, n_items))
    for _, own in log.groupby("user"):
        items, places = own["item"].to_numpy(), own["time"].rank().to_numpy()
        weights = own.groupby("item")["item"].transform("size").to_numpy() ** -0.5
        lags = places - places[:, None]
        directions = np.interp(lags, [-1, 1], [backward, 1])
        decays = (1 + (abs(lags) - 1).clip(0) / GIVEN["reach"]) ** -2
        np.add.at(counts, np.ix_(items, items), np.outer(weights, weights) * directions * decays)
    sizes = np.bincount(log.drop_duplicates(PAIR)["item"], minlength=n_items) + 10.0
    weights = sizes[:, None] ** -0.6 * counts**0.7 * sizes ** -GIVEN["popularity_power"]
    np.fill_diagonal(weights, GIVEN["repeat_weight"])
    return weights


@pytest.mark.parametrize(("tie", "backward"), [(1, 0.5), (3, 0.5), (1, 0), (3, 0)])
def test_weights_and_scores_follow_the_formula(tie, backward):
    log = walks(80, 9, 30).assign(time=lambda log: log["time"] // tie)
    model = SequentialRecommender("time", half_life=None, grader=None, aggregate="max", **GIVEN)
    weights = textbook_weights(log, 30, backward)
    model.set_params(backward=backward)
    np.testing.assert_allclose(model.fit(log).item_weights_.toarray(), weights, rtol=1e-4)
    steps_back = np.array([2, 1, 0]) * (tie == 1)  # a log of baskets has no order for a cart
    scores = (1 + steps_back / GIVEN["memory"]) ** -2 @ weights[[4, 20, 11]]
    listed = model.recommend_for([4, 20, 11], 8, exclude_seen=False)["item"]
    assert listed.tolist() == np.argsort(-scores)[:8].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_transition_rows_against_numpy(seed):
    rng, n_items, n_events, window = np.random.default_rng(seed), 12, 200, 3
    items = rng.integers(n_items, size=n_events).astype(np.int32)
    weights, by_lag, priorities = (
        rng.uniform(0.1, 1, size).astype(np.float32) for size in (n_events, 4 * window + 1, n_items)
    )
    places, is_new = rng.choice([0, 2, 2, 3, 20], n_events).cumsum(), rng.random(n_events) < 0.5
    numbers = np.argsort(items, kind="stable").astype(np.int32)
    starts = items[numbers].searchsorted(np.arange(n_items + 1))
    first = np.roll(np.arange(n_items, dtype=np.int32), 1)
    earlier = np.arange(n_items + 1), first, np.full(n_items, 0.5, np.float32)
    kept = np.full((n_items, n_items), -1, np.int32), np.zeros((n_items, n_items), np.float32)
    found = np.empty(n_items + 1, np.int32), np.empty(n_items + 1, np.float32)
    scratch = np.zeros(n_items, np.float32), found, np.empty(kernels.N_BUCKETS, np.int32)
    events = items, weights, places, is_new
    kernels.transition_rows((starts, numbers), events, by_lag, earlier, priorities, kept, *scratch)

    lags, apart = places - places[:, None], np.arange(n_events) - np.arange(n_events)[:, None]
    counted = (abs(lags) <= 2 * window) & (abs(apart) <= window) & (is_new | is_new[:, None])
    a, b = np.nonzero(counted & (items != items[:, None]))
    expected, actual = np.zeros((n_items, n_items)), np.zeros((n_items, n_items + 1))
    expected[np.arange(n_items), first] = 0.5
    np.add.at(
        expected, (items[a], items[b]), weights[a] * weights[b] * by_lag[2 * window + lags[a, b]]
    )
    np.put_along_axis(actual, kept[0], kept[1], axis=1)
    np.testing.assert_allclose(actual[:, :-1], expected, rtol=1e-5)
    assert not scratch[0].any()


@pytest.mark.parametrize("kind", [SequentialRecommender, BlendedRecommender])
def test_tied_times_leave_no_say_to_the_order_of_rows(kind):
    log = walks(200).assign(time=lambda log: log["time"] // 3)
    models = (kind(time_col="time", random_state=0).fit(rows) for rows in (log, log[::-1]))
    one, other = (model.recommend(range(200)) for model in models)
    pd.testing.assert_frame_equal(one, other)


def test_without_times_the_rows_are_in_order_and_later_calls_follow():
    log = walks(100)
    early, late = log[log["time"] % 8 < 6], log[log["time"] % 8 >= 6]
    options = GIVEN | {"aim": "clicks", "random_state": 0}  # "auto" is judged on other rows
    by_row = SequentialRecommender(**options).fit(early[PAIR]).partial_fit(late[PAIR])
    by_time = SequentialRecommender("time", half_life=None, **options)
    by_time.fit(early).partial_fit(late)
    assert by_row.recommend(range(100))["item"].equals(by_time.recommend(range(100))["item"])


@pytest.mark.parametrize("size", [10, 2000])
def test_updates_come_to_the_weights_of_a_fit(size):
    log = walks(600).drop_duplicates(PAIR)
    log = log.sort_values("time", key=lambda times: times % 8, kind="stable")
    model = SequentialRecommender("time", half_life=None, **GIVEN)
    expected, n_late = model.fit(log).item_weights_.toarray(), max(size, 400)
    model.fit(log[:-n_late])
    for start in range(len(log) - n_late, len(log), size):
        model.partial_fit(log[start : start + size])
    np.testing.assert_allclose(model.item_weights_.toarray(), expected, rtol=0.05)


def test_small_updates_learn_a_new_follow_up_of_an_item_that_has_many():
    def visits(first, follow_ups):
        users = np.repeat(first + np.arange(len(follow_ups)), 2)
        return np.c_[users, np.c_[0 * follow_ups, follow_ups].ravel()]

    model = SequentialRecommender(**GIVEN).fit(visits(0, 1 + np.arange(9000) % 300))
    for night in range(60):
        model.partial_fit(visits(9000 + 3 * night, np.full(3, 999)))
    assert model.recommend_for([0], 1)["item"].tolist() == [999]


def test_a_dislike_takes_no_step_and_leads_nowhere():
    model = SequentialRecommender(aim="clicks").fit(walks()[PAIR])
    plain = model.recommend(-1, exclude=[70], history=([[-1, 10]], [1]))["item"]
    assert plain.equals(model.recommend(-1, history=([[-1, 10], [-1, 70]], [1, 0]))["item"])


def test_a_bot_leaves_the_others_their_next_items():
    train, test = last_held_out(walks())
    bot = pd.DataFrame({"user": -1, "item": np.random.default_rng(0).integers(120, size=100_000)})
    with_bot = pd.concat([train[PAIR], bot])
    clean, noisy = (
        ndcg_at_k(SequentialRecommender(**GIVEN).fit(log).recommend(test["user"]), test)
        for log in (train[PAIR], with_bot)
    )
    assert noisy > 0.95 * clean


def test_a_blend_follows_order_where_it_says_something():
    train, test = last_held_out(walks(800))
    blend = BlendedRecommender(time_col="time", random_state=0).fit(train)
    scores = [ndcg_at_k(m.recommend(test["user"]), test) for m in (blend, *blend.estimators_)]
    assert scores[0] > 0.97 * max(scores[1:]) and scores[3] > 1.3 * max(scores[1:3])
    # A cart counts at once, for a customer whose past lies elsewhere too.
    user = train[train["item"].between(10, 30)].groupby("user").size().idxmax()
    assert set(blend.recommend(user, 3, history=([[user, 80]], None))["item"]) == {81, 82, 83}


def test_two_weights_for_three_members_are_refused():
    with pytest.raises(ValueError, match="weights must be 'auto' or 3 numbers"):
        BlendedRecommender(weights=[1, 2], time_col="time").fit(walks(50))


def test_the_values_of_ids_do_not_decide_what_a_large_basket_links():
    rows = [(user, item, 0) for user in range(300) for item in range(60)]
    weights = SequentialRecommender(2, **GIVEN).fit(rows).item_weights_.toarray()
    assert weights[0, 59] == pytest.approx(weights[0, 1], rel=0.3)


def test_a_history_of_unknown_items_changes_nothing():
    model = BlendedRecommender(time_col="time", random_state=0).fit(walks())
    assert model.recommend(3, history=([[3, 999]], None)).equals(model.recommend(3))


def test_explain_names_recent_items_repeats_and_trends():
    model = SequentialRecommender(**GIVEN).fit(walks()[PAIR])
    reasons = model.explain(None, 52, history=[52, 7, 50]).set_index("item")
    assert reasons["reason"].to_dict() == {50: "history", 52: "repeat", 7: "history"}
    assert reasons["contribution"][50] > 10 * reasons["contribution"][7]
    assert model.explain(3, 52, 1, history=([[3, 51]], None))["item"].tolist() == [51]

    log = shop_log()
    model = SequentialRecommender("when", half_life="7D", random_state=0).fit(log)
    rising = model.recommend(0, 1)["item"].item()
    trend = model.explain(0, rising, 99).query("reason == 'trend'")
    assert trend["item"].tolist() == [rising] and trend["contribution"].item() > 0


def test_a_search_on_last_events_prefers_a_short_memory():
    grid, cv = {"memory": [0.5, 500.0]}, LastEventSplit(2)
    search = GridSearchCV(SequentialRecommender(**GIVEN), grid, cv=cv).fit(walks()[PAIR])
    assert search.best_params_ == {"memory": 0.5}


def test_the_next_line_of_an_invoice(real_data):
    lines = load_online_retail(real_data / "retail").lines.query("quantity > 0")
    lines = lines.drop_duplicates(["invoice", "item"]).groupby("invoice").head(10)
    log = lines[["invoice", "item"]].set_axis(PAIR, axis=1).assign(time=np.arange(len(lines)))
    train, test = last_held_out(log)
    in_order, unordered = (
        ndcg_at_k(model.fit(train[PAIR]).recommend(test["user"]), test)
        for model in (SequentialRecommender(random_state=0), GradedIPSEASE(alpha=20))
    )
    assert in_order > 0.233 and in_order > 1.25 * unordered  # counting gets 0.233
