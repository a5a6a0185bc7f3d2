"""The kernels of the relevance part against plain NumPy twins, and against sampling."""

import numpy as np
import pytest

from skdebias._methods.relevance.posterior import (
    WIDTH,
    Entries,
    expected_error,
    means_of,
    moments_of,
    posterior,
    total_covariance,
)


def random_covariance(rng):
    root = rng.normal(0, 0.2, (WIDTH, WIDTH))
    return root @ root.T + 0.01 * np.eye(WIDTH)


def numpy_posterior(entries, means, covariance, center, prior, noise):
    """Regress t − b on (1, q), where the other side's (b, q) are uncertain."""
    precision, pull = np.linalg.inv(prior), np.linalg.solve(prior, center)
    for _, other, weight, target in zip(*entries, strict=True):
        inputs, uncertainty = np.r_[1, means[other, 1:]], np.pad(covariance[1:, 1:], (1, 0))
        precision += weight / noise * (np.outer(inputs, inputs) + uncertainty)
        shared = np.r_[0, covariance[0, 1:]]
        pull += weight / noise * ((target - means[other, 0]) * inputs - shared)
    return np.linalg.solve(precision, pull), np.linalg.inv(precision)


@pytest.mark.parametrize("seed", range(5))
def test_an_update_is_the_bayesian_regression(seed):
    rng = np.random.default_rng(seed)
    n, noise = rng.integers(1, 60), rng.uniform(0.05, 1)
    ids = rng.integers(3, size=n, dtype="i4"), rng.integers(20, size=n, dtype="i4")
    entries = Entries(*ids, rng.random(n, dtype="f4"), rng.standard_normal(n, dtype="f4"))
    means, centers = (rng.standard_normal((size, WIDTH), dtype="f4") / 2 for size in (20, 4))
    covariance, prior = random_covariance(rng), random_covariance(rng)
    others = moments_of(means, covariance)
    sums = entries.sums(4, others)
    moments, error = posterior(sums, centers, prior, noise), 0

    for owner in range(4):  # the last has no entries
        own = entries.take(entries.owners == owner)
        mean, uncertainty = numpy_posterior(own, means, covariance, centers[owner], prior, noise)
        np.testing.assert_allclose(means_of(moments)[owner], mean, atol=1e-3)
        np.testing.assert_allclose(
            total_covariance(moments, np.arange(4) == owner), uncertainty, atol=1e-3
        )
        from_prior = uncertainty @ np.linalg.solve(prior, centers[owner])
        np.testing.assert_allclose(
            own.contributions(others, prior, noise).sum(axis=0), mean - from_prior, atol=1e-3
        )

        x = rng.multivariate_normal(mean, uncertainty, (4000, len(own.owners)))
        z = means[own.others] + rng.multivariate_normal(np.zeros(WIDTH), covariance, x.shape[:2])
        predicted = x[..., 0] + z[..., 0] + np.sum(x[..., 1:] * z[..., 1:], axis=-1)
        error += np.mean((own.targets - predicted) ** 2 @ own.weights)
    squares = entries.weights @ entries.targets**2
    assert expected_error(sums, moments) + squares == pytest.approx(error, rel=0.05)
