"""Score a co-click model as if every pair had been shown equally often, and always examined."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._clicks.click_model.likelihood import log_likelihood
from .._clicks.position.lookup import is_given_curve, read_examination
from .._data.checks import check_number
from .._data.impressions import read_clicks, read_propensities
from .._data.table import Column, Table, read_signal
from ._predictions import predictions
from ._routing import WeightedScorer

_MARGIN = 1e-3


@dataclass(frozen=True)
class CounterfactualScorer(WeightedScorer):
    """The scorer that `counterfactual_scorer` builds."""

    examination: Any
    position_col: Column
    examination_col: Column | None
    presentation_col: Column | None
    count_col: Column | None

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        table = Table(X)
        count_at = None if self.count_col is None else table.position(self.count_col, "count_col")
        clicks, counts = read_clicks(table, count_at, y, "counterfactual_scorer")
        weights = np.ones(len(table)) if counts is None else counts
        target = clicks / (weights * self._examination(table))
        if self.presentation_col is not None:
            column = table.position(self.presentation_col, "presentation_col")
            weights = weights / read_propensities(table, column)
        if sample_weight is not None:
            weights = weights * read_signal(sample_weight, len(table), "sample_weight")
        chance = np.clip(predictions(estimator, X, ranks_only=False), _MARGIN**4, 1 - _MARGIN)
        return float(np.average(log_likelihood(chance, target, 1), weights=weights))

    def _examination(self, table: Table) -> Any:
        if self.examination_col is not None:
            return read_propensities(table, table.position(self.examination_col, "examination_col"))
        if not is_given_curve(self.examination):
            return self.examination
        position = table.ids(table.position(self.position_col, "position_col"))
        return read_examination(self.examination, position.ids)[position.codes]


def counterfactual_scorer(
    examination: Any = None,
    *,
    position_col: Column = "position",
    examination_col: Column | None = None,
    presentation_col: Column | None = None,
    count_col: Column | None = None,
) -> CounterfactualScorer:
    """Make a scorer of the log-likelihood that clicks would have without bias.

    With ``p`` the estimator's prediction and ``t = click / examination``, the score is the mean
    of ``t log p + (1 - t) log(1 - p)``, weighted by the inverse presentation propensity if there
    is one. The propensities are the scorer's own, so every candidate meets the same yardstick.
    ``p`` is capped at 0.999, because ``t`` may exceed 1.

    Parameters
    ----------
    examination : mapping, float or None, default=None
        The absolute probability that each position is examined, or one number for all rows: 1
        for a test set without position bias. Give either this or `examination_col`.
    position_col : str or int, default="position"
        The column of positions to look up in a mapping.
    examination_col : str, int or None, default=None
        A column of logged examination probabilities.
    presentation_col : str, int or None, default=None
        A column of logged probabilities that the pair is shown. Without it, pairs count as often
        as they were shown.
    count_col : str, int or None, default=None
        The column of impressions, where rows are pooled; `y` then counts the clicks.

    Returns
    -------
    scorer : callable
        Called as ``scorer(estimator, X, y)``; higher is better.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV, GroupKFold
    >>> from skdebias import CoClickEmbedding
    >>> from skdebias.datasets import make_coclick_log
    >>> from skdebias.metrics import counterfactual_scorer
    >>> from skdebias.preprocessing import coclick_pairs
    >>> data = make_coclick_log(n_pages=20_000, random_state=0)  # three-dimensional
    >>> X, y, groups = coclick_pairs(data.log, pairing="first", keep=["presentation"])
    >>> search = GridSearchCV(
    ...     CoClickEmbedding(examination=data.examination, random_state=0),
    ...     {"n_components": [1, 3]},
    ...     scoring=counterfactual_scorer(data.examination, presentation_col="presentation"),
    ...     cv=GroupKFold(2),
    ...     error_score="raise",
    ... )
    >>> search.fit(X, y, groups=groups).best_params_
    {'n_components': 3}
    """
    if (examination is None) == (examination_col is None):
        raise ValueError(
            "Give exactly one of examination and examination_col. A fitted CoClickEmbedding's "
            "examination_ will do, and examination=1 says that every row was examined."
        )
    if is_given_curve(examination):
        examination = dict(examination.items())
    elif examination is not None:
        check_number(examination, "examination", high=1, closed=False)
    columns = position_col, examination_col, presentation_col, count_col
    return CounterfactualScorer(examination, *columns)
