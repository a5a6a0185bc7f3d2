"""Times are read as they were meant, and no few of them decide what the present is."""

import io
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from shop import overlap, shop_log, with_warnings

import skdebias
from skdebias import BlendedRecommender, GradedIPSEASE
from skdebias._data.times import latest_time, n_compared_users
from skdebias._state import snapshot_of
from skdebias.baselines import ItemPop

LOG = shop_log()
END, DAY = LOG["when"].max(), pd.Timedelta("1D")
SECONDS = (LOG["when"] - pd.Timestamp(0)) // pd.Timedelta("1s")


def timed(**options):
    return GradedIPSEASE(alpha=30, time_col="when", random_state=0, **options)


@pytest.fixture(scope="module")
def clean():
    return timed().fit(LOG)


@pytest.mark.parametrize("spread", [0, 200])
@pytest.mark.parametrize(("n_rows", "days"), [(8, 40), (25, 365), (40, 90)])
def test_some_users_wrong_dates_are_named_and_set_aside(clean, n_rows, days, spread):
    rng, log = np.random.default_rng(n_rows), LOG.copy()
    wrong = END + (days + rng.integers(spread + 1, size=n_rows)) * DAY
    log.loc[rng.choice(len(log), n_rows, replace=False), "when"] = wrong
    with pytest.warns(UserWarning, match="lie far in the future"):
        model = timed().fit(log)
    assert abs(snapshot_of(model).history.latest - SECONDS.max()) < 86_400
    assert overlap(clean, model) > 0.65


def test_an_update_with_a_wrong_clock_is_named_once_and_set_aside(clean):
    model, wrong = timed().fit(LOG), LOG[:40].assign(user=900, when=END + 60 * DAY)
    with pytest.warns(UserWarning, match="40 time.* far in the future"):
        model.partial_fit(wrong)
    assert not with_warnings(lambda: model.partial_fit(LOG[-1:].assign(when=END + DAY / 24)))[1]
    assert overlap(clean, model) > 0.8


def test_many_users_after_a_pause_move_the_present():
    later = LOG[:1000].assign(when=END + 30 * DAY)
    model, warned = with_warnings(lambda: timed().fit(LOG).partial_fit(later))
    assert not warned and snapshot_of(model).history.latest == SECONDS.max() + 30 * 86_400


@pytest.mark.parametrize("seed", range(20))
def test_ordinary_times_keep_their_latest_and_only_the_latest_users_matter(seed):
    rng = np.random.default_rng(seed)
    n_users = rng.choice([300, 5000, 50_000])
    times = rng.choice([rng.uniform(0, 300, n_users), -rng.exponential(20, n_users)])
    times = np.floor(times) if seed % 2 else times  # dates
    assert times.max() - latest_time(times) < 0.02 * np.ptp(times)
    with_strays = np.sort(np.r_[times, 2000 + rng.random(rng.integers(1, 60))])
    latest = latest_time(with_strays[-n_compared_users(len(with_strays)) :], len(with_strays))
    assert latest == latest_time(with_strays) <= times.max()


def test_forgetting_the_users_with_wrong_clocks_repairs_the_trend():
    wrong = LOG[:400].assign(user=1000 + np.arange(400), when=END + 400 * DAY)
    with pytest.warns(UserWarning, match="far in the future"):
        model = ItemPop(time_col="when", half_life="7D").fit(pd.concat([LOG, wrong]))
    expected = ItemPop(time_col="when", half_life="7D").fit(LOG)
    assert overlap(expected, model) < 0.5 < 0.85 < overlap(expected, model.forget(wrong["user"]))


@pytest.mark.parametrize("n_users", [1, 4])
def test_a_burst_from_a_few_new_users_leaves_the_half_life(clean, n_users):
    rows = np.arange(3000)
    burst = pd.DataFrame({"user": 900 + rows % n_users, "item": rows // n_users, "when": END})
    model = with_warnings(lambda: timed().fit(pd.concat([LOG, burst])))[0]
    assert 1 / 3 < model.half_life_ / clean.half_life_ < 3


@pytest.mark.parametrize("model", [timed(), BlendedRecommender(time_col="when", random_state=0)])
def test_a_model_grown_from_a_small_start_chooses_its_half_life_again(model, clean):
    model.fit(LOG[:150])
    assert model.half_life_ == pd.Timedelta.max
    with pytest.warns(UserWarning, match=r"grown from 1\d\d pairs in fit .* Refit"):
        for start in range(150, len(LOG), 1170):
            model.partial_fit(LOG[start : start + 1170])
    assert 1 / 3 < model.half_life_ / clean.half_life_ < 3 and overlap(model, clean) > 0.6


@pytest.mark.parametrize(("fitted", "given"), [(1000, 1), (1, 1000), (1, 10**9), (60, 1)])
def test_later_rows_in_another_unit_are_refused(fitted, given):
    model = ItemPop(time_col="when").fit(LOG.assign(when=SECONDS * fitted))
    rows = LOG.assign(when=SECONDS * given)[-9:]
    for call in model.partial_fit, lambda rows: model.recommend(0, history=(rows, None)):
        with pytest.raises(ValueError, match="not in the unit of the model's"):
            call(rows)


def test_two_units_in_one_log_are_named():
    with pytest.warns(UserWarning, match="500 time.* another unit"):
        log = LOG.assign(item=LOG.index, when=SECONDS * np.where(LOG.index < 5500, 1000, 1))
        ItemPop(time_col="when").fit(log)


@pytest.mark.parametrize(
    "text", ["P1M", "P1Y", "P1.5D", "1,5D", "1 5D", "1e3s", "1M", "1D-2h", "7"]
)
def test_a_duration_that_pandas_would_misread_is_refused(text):
    with pytest.raises(ValueError, match=r"half_life=.* is no duration"):
        ItemPop(time_col="when", half_life=text).fit(LOG)


@pytest.mark.parametrize(
    "text",
    ["36h", "1.5D", "1.5 days", "1D 12h", "1 day, 12:00:00", "P1DT12H", "PT36H", "2160min"],
)
def test_a_plain_duration_is_read(text):
    assert ItemPop(time_col="when", half_life=text).fit(LOG).half_life_ == 1.5 * DAY


@pytest.mark.parametrize(
    "span", [timedelta(days=10**6), timedelta.max, pd.Timedelta.max, np.timedelta64(10**6, "D")]
)
def test_a_very_long_half_life_saves_and_loads(span):
    skdebias.save(ItemPop(time_col="when", half_life=span).fit(LOG), file := io.BytesIO())
    assert skdebias.load(file).fit(LOG).half_life_ == pd.Timedelta.max


def last_signal(times, signals):
    log = pd.DataFrame({"user": 0, "item": [0] * len(times) + [1], "when": [*times, times[0]]})
    model = ItemPop(time_col="when", aggregate="last").fit(log, [*signals, 1])
    return snapshot_of(model).history.log().signal[0]


@pytest.mark.parametrize("first", [END, END.value])
def test_the_last_event_wins_by_a_nanosecond_and_a_tie_is_named(first):
    times = [first, first + (1 if isinstance(first, int) else pd.Timedelta(1))]
    assert last_signal(times, [0.5, 1]) == last_signal(times[::-1], [1, 0.5]) == 1
    for signals in [1, 0.5], [0.5, 1]:
        with pytest.warns(UserWarning, match="1 pair.* at the same time"):
            assert last_signal([first, first], signals) == 0.5
