"""Ask any estimator for the numbers by which to rank rows."""

from typing import Any

import numpy as np

from .._data.table import read_numbers


def predictions(estimator: Any, X: Any, ranks_only: bool = True) -> np.ndarray:
    """Return what `predict` does, but of a classifier the expected class, as its labels would tie.

    With two classes that is the chance of the second. Failing probabilities, and if `ranks_only`,
    a decision function will do.
    """
    name, classes = f"The output of {type(estimator).__name__}", getattr(estimator, "classes_", [])
    if len(classes) > 1 and hasattr(estimator, "predict_proba"):
        values = [0, 1] if len(classes) == 2 else read_numbers(classes, "The classes")
        return read_numbers(np.asarray(estimator.predict_proba(X)) @ values, name)
    if len(classes) == 2 and ranks_only and hasattr(estimator, "decision_function"):
        return read_numbers(estimator.decision_function(X), name)
    return read_numbers(estimator.predict(X), f"{name}.predict")
