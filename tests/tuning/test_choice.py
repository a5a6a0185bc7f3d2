"""Choices follow clear evidence, and stay near the prior without it."""

import numpy as np
import pytest

from skdebias._tuning.choice import chances_of_being_best, climb


def search(peak, noise, seed=0):
    rng, tried = np.random.default_rng(seed), []

    def measure(steps):
        tried.append(steps)
        return 1 - 0.01 * np.sum(np.subtract(steps, peak) ** 2) + rng.normal(0, noise, 500)

    return climb(lambda steps: steps, measure, (2.0,) * len(peak)), tried


@pytest.mark.parametrize("peak", [(0, 0), (3, 0), (-2, 1), (1, -3)])
def test_a_clear_peak_is_found_and_nothing_is_fitted_twice(peak):
    choice, tried = search(peak, noise=1e-3)
    assert choice.fitted == peak and choice.steps == pytest.approx(peak)
    assert len(set(tried)) == len(tried) <= 5 + np.abs(peak).sum()


def test_noise_shrinks_the_choice_toward_the_prior():
    chosen = [search((3,), noise=3, seed=seed)[0].steps[0] for seed in range(20)]
    assert 0 < np.mean(chosen) < 1.5


def test_among_equals_the_prior_decides():
    distances = np.array([[0.0], [1.0], [2.0]])
    density = np.exp(-(distances[:, 0] ** 2) / 2)
    chances = chances_of_being_best(np.ones((3, 40)), distances)
    np.testing.assert_allclose(chances, density / density.sum())
