"""The public attributes of implicit's ALS model, read from a skdebias estimator."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from .._estimators.mf import GradedIPSMF

_LEAST_NORM = 1e-10


def _parameter(name: str, unset: Any = None) -> Any:
    """Stand for one of the estimator's parameters; `unset` is implicit's word for None."""

    def read(self: "ImplicitAttributes") -> Any:
        value = getattr(self.unfitted(), name, None)
        if isinstance(value, str):  # "auto", which a fit resolves
            return getattr(getattr(self, "estimator_", None), f"{name}_", value)
        return unset if value is None else value

    def write(self: "ImplicitAttributes", value: Any) -> None:
        self.estimator = self.unfitted().set_params(**{name: None if value == unset else value})

    return property(
        read, write, doc=f"The estimator's ``{name}``. A new value is for the next fit."
    )


class ImplicitAttributes:
    """The matrices are None before `fit`."""

    estimator: Any
    estimator_: Any

    factors = _parameter("n_components")
    iterations = _parameter("max_iter")
    regularization = _parameter("alpha")
    num_threads = _parameter("n_jobs", unset=0)
    random_state = _parameter("random_state")
    alpha = 1.0  # the signal is never scaled
    dtype = np.dtype(np.float32)
    calculate_training_loss = True
    fit_callback: Callable[[int, float, float], Any] | None = None

    def unfitted(self) -> Any:
        """Return a new copy of the estimator that `fit` fits."""
        return GradedIPSMF() if self.estimator is None else clone(self.estimator)

    @property
    def user_factors(self) -> np.ndarray | None:
        """One row per user."""
        return self.estimator_.user_factors_ if hasattr(self, "estimator_") else None

    @property
    def item_factors(self) -> np.ndarray | None:
        """One row per item."""
        return self.estimator_.item_factors_ if hasattr(self, "estimator_") else None

    @property
    def user_norms(self) -> np.ndarray | None:
        """The length of each user's vector, never quite 0."""
        return _norms(self.user_factors)

    @property
    def item_norms(self) -> np.ndarray | None:
        """The length of each item's vector, never quite 0."""
        return _norms(self.item_factors)

    @property
    def XtX(self) -> np.ndarray | None:
        """The Gramian of the users' vectors."""
        return _gramian(self.user_factors)

    @property
    def YtY(self) -> np.ndarray | None:
        """The Gramian of the items' vectors."""
        return _gramian(self.item_factors)


def _norms(vectors: np.ndarray | None) -> np.ndarray | None:
    return None if vectors is None else np.linalg.norm(vectors, axis=1).clip(_LEAST_NORM)


def _gramian(vectors: np.ndarray | None) -> np.ndarray | None:
    return None if vectors is None else vectors.T @ vectors
