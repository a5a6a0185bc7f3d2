"""Reach the model inside searches, Pipelines and frozen estimators."""

from typing import Any

import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._data.reading import split_argument
from .mixins import ServingMixin


def unwrap(estimator: Any) -> tuple[Any, list[Any]]:
    """Return the innermost estimator, and the fitted transformers that precede it."""
    steps: list[Any] = []
    while True:
        if isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif isinstance(estimator, Pipeline):
            steps += [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
            estimator = estimator.steps[-1][1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        elif hasattr(estimator, "refit") and hasattr(estimator, "cv"):
            check_is_fitted(estimator)
            raise ValueError("This search was run with refit=False, so it holds no model.")
        else:
            return estimator, steps


def transformed(steps: list[Any], X: Any) -> Any:
    """Pass a table through fitted transformers."""
    for step in steps:
        X = step.transform(X)
    return X


def recommend(estimator: Any, users: Any, k: int = 10, **options: Any) -> pd.DataFrame:
    """Recommend with a model that may sit inside a search or a Pipeline.

    Parameters
    ----------
    estimator : fitted recommender, search or Pipeline
        Searches, Pipelines and ``FrozenEstimator`` may nest.
    users : id or collection of ids
        Ids as the final model saw them: if an earlier step recodes ids, pass recoded ones.
    k : int, default=10
        The length of each list.
    **options
        As for :meth:`GradedIPSMF.recommend`. A ``history`` passes through the earlier steps.

    Returns
    -------
    DataFrame
        Columns ``user``, ``item``, ``rank`` and ``score``.

    Examples
    --------
    >>> import skdebias
    >>> from sklearn.pipeline import make_pipeline
    >>> X = [["ann", "jazz"], ["ann", "soul"], ["bo", "jazz"]]
    >>> pipeline = make_pipeline(skdebias.GradedIPSMF(random_state=0)).fit(X)
    >>> skdebias.recommend(pipeline, "bo")["item"].tolist()
    ['soul']
    """
    model, steps = unwrap(estimator)
    if not isinstance(model, ServingMixin):
        raise TypeError(f"{type(model).__name__} is not a skdebias recommender.")
    if steps and options.get("history") is not None:
        X, y = split_argument(options["history"], "history")
        options["history"] = transformed(steps, X), y
    return model.recommend(users, k, **options)
