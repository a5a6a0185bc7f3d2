"""The likelihood of clicks, and the priors that are compared by it."""

from typing import Any

import numpy as np

MOST_CHANCE = 0.999
STRENGTHS = np.append(2.0 ** np.arange(-2, 9, 0.5), 1e6)  # of a gamma prior, in clicks


def log_likelihood(chance: np.ndarray, clicks: np.ndarray, impressions: Any) -> np.ndarray:
    """Return each row's binomial log-likelihood: its term of the co-click paper's Eq. 1, negated.

    With click/examination as `clicks`, it is the term of the IPS loss.
    """
    return clicks * np.log(chance) + (impressions - clicks) * np.log1p(-chance)
