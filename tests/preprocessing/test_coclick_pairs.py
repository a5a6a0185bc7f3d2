import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skdebias.datasets import make_coclick_log
from skdebias.preprocessing import coclick_pairs

COLUMNS = ["session", "item", "position", "click"]


def pairs_twin(log, pairing):
    result = []
    for session, page in log.sort_values("position", kind="stable").groupby("session"):
        rows = list(page[COLUMNS[1:]].itertuples(index=False))
        if pairing == "all":
            anchors = dict.fromkeys(row.item for row in rows if row.click)
            found = [(anchor, row) for anchor in anchors for row in rows]
        else:
            found = []
            for n, row in enumerate(rows):
                if above := [earlier.item for earlier in rows[:n] if earlier.click]:
                    found.append((above[0 if pairing == "first" else -1], row))
        result += [
            [anchor, row.item, row.position, session, int(row.click > 0)]
            for anchor, row in found
            if anchor != row.item
        ]
    return result


impression = st.tuples(st.integers(0, 3), st.sampled_from("abcd"), *[st.integers(0, 2)] * 2)


@pytest.mark.parametrize("pairing", ["all", "first", "previous"])
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(impression, min_size=1, max_size=25))
def test_pairs_match_a_loop_over_pages(pairing, impressions):
    log = pd.DataFrame(impressions, columns=COLUMNS, index=[0] * len(impressions))
    X, y, groups = coclick_pairs(log, pairing)
    assert list(X.columns) == ["anchor", "item", "position", "session"]
    assert X.assign(y=y).to_numpy().tolist() == pairs_twin(log, pairing)
    assert_array_equal(groups, X["session"])


@pytest.mark.parametrize("pairing", ["all", "first", "previous"])
def test_a_long_shuffled_log_pairs_like_its_parts(pairing):
    log = make_coclick_log(n_pages=13_000, random_state=0).log
    X, y, _ = coclick_pairs(log.sample(frac=1, random_state=0), pairing, keep="presentation")
    parts = [
        coclick_pairs(part, pairing, keep=["presentation"], n_jobs=1)
        for _, part in log.groupby(log["session"] // 4_000)
    ]
    pd.testing.assert_frame_equal(X, pd.concat([part[0] for part in parts], ignore_index=True))
    assert_array_equal(y, np.concatenate([part[1] for part in parts]))


def test_other_column_names_arrays_and_implied_positions():
    log = make_coclick_log(n_pages=20, random_state=0).log[COLUMNS]
    expected = coclick_pairs(log)[0]
    options = [f"{name}_col" for name in COLUMNS]
    for other, columns in [
        (log.set_axis(list("sipc"), axis=1), dict(zip(options, "sipc", strict=True))),
        (log.to_numpy(), dict(zip(options, range(4), strict=True))),
        (log.drop(columns="position"), {"position_col": None}),
    ]:
        pd.testing.assert_frame_equal(coclick_pairs(other, **columns)[0], expected)


def test_polars_pairs_like_pandas():
    pl = pytest.importorskip("polars")
    log = {"session": ["s"] * 3, "item": ["é", "007", "7"], "position": [0, 1, 2]}
    log["click"] = [True, False, True]
    pd.testing.assert_frame_equal(*(coclick_pairs(f(log))[0] for f in (pl.DataFrame, pd.DataFrame)))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"click": [1, -1]}, {}, "'click' of log has 1 row with a negative value"),
        ({"click": [1, np.nan]}, {}, "'click' of log has 1 row with NaN"),
        ({"item": ["a", None]}, {}, "'item' of log has 1 row with a missing id"),
        ({}, {"pairing": "last"}, "pairing must be one of"),
        ({}, {"session_col": "page"}, "session_col='page' names no columns"),
        ({}, {"keep": ["item"]}, "already has"),
    ],
)
def test_bad_logs_are_refused(change, options, message):
    log = pd.DataFrame({"session": 1, "item": ["a", "b"], "position": [1, 2], "click": 1} | change)
    with pytest.raises(ValueError, match=message):
        coclick_pairs(log, **options)


@pytest.mark.parametrize("pairing", ["first", "previous"])
@pytest.mark.parametrize("scenario", ["toy", "experiment1", "experiment2", "catalog"])
def test_simulated_clicks_follow_the_reported_truth(scenario, pairing):
    options = {"n_pages": 5_000, "beta": 0.5, "level": 0.8, "pairing": pairing, "random_state": 0}
    data = make_coclick_log(scenario, **options)
    pd.testing.assert_frame_equal(data.log, make_coclick_log(scenario, **options).log)
    assert not data.log.duplicated(["session", "item"]).any()
    X, y, _ = coclick_pairs(data.log, pairing)
    gaps = data.embedding[X["anchor"]] - data.embedding[X["item"]]
    chance = X["position"].map(data.examination) / (1 + np.square(gaps).sum(axis=1))
    groups = [X["position"], chance > chance.median()]
    surprise = (y - chance).groupby(groups).sum() / np.sqrt(chance.groupby(groups).sum())
    assert surprise.abs().max() < 4


def test_simulated_presentation_is_the_frequency_of_a_pair():
    data = make_coclick_log(n_pages=40_000, random_state=0)
    X = coclick_pairs(data.log, "first", keep=["presentation"])[0]
    weights = 1 / X["presentation"] / 40_000
    assert weights.sum() == pytest.approx(160 * 159, rel=0.01)
    # Weighted, every fifth of the range of propensities is shown as often as it has pairs.
    fifth = pd.qcut(X["presentation"], 5, labels=False)
    n_pairs = fifth[~X.duplicated(["anchor", "item"])].value_counts().sort_index()
    assert_allclose(weights.groupby(fifth).sum(), n_pairs, rtol=0.03)
    assert (data.embedding != data.website_embedding).any(axis=1).mean() == 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenario": "other"}, "scenario must be one of"),
        ({"n_items": 50}, "applies to scenario='catalog' only"),
        ({"level": 1.5}, "level"),
        ({"scenario": "catalog", "n_items": 5}, "n_items"),
    ],
)
def test_bad_simulations_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        make_coclick_log(**options)
