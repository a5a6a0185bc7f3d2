"""Choices follow clear evidence, and stay near the prior without it."""

import numpy as np
import pytest

from skdebias._recommender.climb import climb


def search(peak, noise, seed=0):
    rng, tried = np.random.default_rng(seed), []

    def dcg_at(step):
        tried.append(step)
        return 1 - 0.01 * (step - peak) ** 2 + rng.normal(0, noise, 500)

    return climb(dcg_at), tried


@pytest.mark.parametrize("peak", [0, 3, -2])
def test_a_clear_peak_is_found_and_nothing_is_tried_twice(peak):
    choice, tried = search(peak, noise=1e-3)
    assert choice.step == peak
    assert len(set(tried)) == len(tried) <= 3 + abs(peak)


def test_noise_shrinks_the_choice_toward_the_prior():
    assert 0 < np.mean([search(3, noise=3, seed=seed)[0].step for seed in range(20)]) < 1.5


def test_among_equals_the_prior_stays():
    assert climb(lambda step: np.ones(40)).step == 0


def test_no_step_leaves_its_range():
    assert climb(lambda step: np.full(40, -step), range(2)).dcgs.keys() == {0, 1}
    assert climb(lambda step: np.full(40, step), range(2)).step == 1
