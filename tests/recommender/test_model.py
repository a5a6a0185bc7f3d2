"""The model's score is the sum that its docstring states."""

from dataclasses import replace

import numpy as np
import pytest
from registry import RECOMMENDERS, fitted

from skdebias._methods.protocol import Part
from skdebias._recommender.model import FAINT
from skdebias._state import snapshot_of
from skdebias._threads import SERIAL
from skdebias._weights.trend import Trend


def all_scores(ranker, n_users):
    ranker.add_scores(np.arange(n_users), out := np.zeros((n_users, ranker.n_items), "f4"))
    return out


@pytest.mark.parametrize("name", RECOMMENDERS)
@pytest.mark.parametrize("aim", [0, 0.5, 1])
def test_a_falling_trend_changes_any_models_scores_for_its_item_alone(name, aim):
    snapshot = snapshot_of(fitted(name))
    falling = np.where(np.arange(len(snapshot.history.item_map)) == 3, 0.5, 1).astype("f4")
    users, model = snapshot.users(np.arange(20)), snapshot.model
    model = replace(model, terms=tuple(replace(t, trend_range=(0, 9)) for t in model.terms))
    level, fallen = (
        all_scores(replace(model, trend=trend).mix(users, aim, SERIAL).ranker, 20)
        for trend in (None, Trend(falling))
    )
    np.testing.assert_allclose(fallen, level * falling, atol=1e-5)


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_a_members_moments_are_about_those_of_its_scores(name):
    snapshot = snapshot_of(fitted(name))
    for term in snapshot.model.members:
        ranker = term.part.ranker(snapshot.users(np.arange(-1, 99)), SERIAL)
        (means, deviations), scores = ranker.moments(), all_scores(ranker, 100)
        if term.part.follows_order:  # whose weights for a repeat do not count
            scores -= term.part.parameters.repeat_weight * ranker.inputs.scipy(ranker.n_items)
        np.testing.assert_allclose(means, scores.mean(axis=1), atol=1e-4)
        ratios = deviations / scores.std(axis=1)
        assert ratios.std() < 0.15 * ratios.mean()


@pytest.mark.parametrize("aim", [0, 0.4, 1])
def test_the_score_is_the_weighted_sum_of_standardised_parts(aim):
    snapshot = snapshot_of(fitted("blend"))
    model, users = replace(snapshot.model, taste_weight=0), snapshot.users(np.arange(20))
    rankers = model.rankers(users, SERIAL)
    scales = [term.weight / term.deviation for term in model.terms]
    *clicks, relevance = (s * all_scores(own, 20) for s, own in zip(scales, rankers, strict=True))
    sizes = sum(scale * own.moments()[1] for scale, own in zip(scales, rankers[:-1], strict=False))
    expected = (1 - aim) * sum(clicks) + aim * np.hypot(sizes, FAINT)[:, None] * relevance
    found = all_scores(model.mix(users, aim, SERIAL).ranker, 20)
    directions = [own / np.linalg.norm(own, axis=1)[:, None] for own in (found, expected)]
    np.testing.assert_allclose(*directions, atol=1e-5)


def test_two_parts_cannot_share_a_name_in_files():
    with pytest.raises(TypeError, match="already has the kind 'ease'"):
        type("Rival", (Part,), {"kind": "ease"})
