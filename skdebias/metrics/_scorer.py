"""Ranking scorers for GridSearchCV and cross_validate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data.table import Column
from ._heldout import Options
from ._lists import make_lists
from ._routing import WeightedScorer
from ._values import Truth, user_values


@dataclass(frozen=True, eq=False, repr=False)
class RankingScorer(WeightedScorer):
    """Call as ``scorer(estimator, X, y=None)``; greater is better."""

    metric: str
    options: Options

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        lists = make_lists(self.options, estimator, X, y, sample_weight)
        truth = Truth.of(self.options, lists, [self.metric])
        score = user_values(self.options, lists, [self.metric], truth=truth)[self.metric].mean()
        if np.isnan(score):
            raise ValueError("No user can be scored: none is known and has a held-out click.")
        return score

    def __repr__(self) -> str:
        debias = f", debias={self.options.debias!r}" if self.options.debias else ""
        return f"ranking_scorer({self.metric!r}, k={self.options.k}{debias})"


def ranking_scorer(
    metric: str = "ndcg",
    k: int = 10,
    *,
    candidates: str = "all",
    exclude_seen: bool | str = "auto",
    debias: str | None = None,
    max_weight: float | str | None = "auto",
    grader: Any = "auto",
    aggregate: str = "auto",
    propensity: Any = None,
    propensity_col: Column | None = "auto",
    interactions: Any = None,
    unknown_users: str = "raise",
    user_col: Column = 0,
    item_col: Column = 1,
) -> RankingScorer:
    """Make a scorer that judges each user's top `k` against held-out rows.

    Gains and propensities come from y and these settings, never from the judged model. Equal scores
    fall in random order. Without `debias`, users with no positive held-out row are skipped.

    A sparse X of the fitted shape holds the same users. One with another number of rows holds new
    users: a quarter of each row is hidden and the rest is folded in. So avoid ``cv=2`` on a
    matrix, whose equal halves would pass for the same users.

    Parameters
    ----------
    metric : str, default="ndcg"
        "ndcg" (linear gain), "dcg", "recall", "precision", "map" or "mrr", as trec_eval defines
        them; or the graded paper's own "graded_dcg", "graded_recall" or "graded_map".
    k : int, default=10
        The length of the lists.
    candidates : {"all", "observed"}, default="all"
        Rank the whole catalogue, or only each user's rows in X. "observed" is right for
        randomised test sets and for nothing else.
    exclude_seen : bool or "auto", default="auto"
        True and False judge the lists that ``recommend`` gives with that value. "auto" is True,
        as for ``recommend``, unless every held-out pair is a training pair.
    debias : {None, "ips", "snips", "dr"}, default=None
        Estimate the metric of true relevance, on its own scale. "ips" weights held-out clicks by
        inverse propensity, which is unbiased and unbounded. "snips" rescales those weights to add
        up to the number of candidate pairs, so the propensities' overall level drops out. "dr"
        weights only each grade's distance from the scorer's own prediction of it, which is far
        less noisy; where all grades are equal it is "ips". Noise can take an estimate past 0 or
        1. "map" and "mrr" have no unbiased form: their hits are reweighted.
        The paper's own metrics cannot be debiased, and the weights hold only for random splits:
        a split by time gets a warning.
    max_weight : float, "auto" or None, default="auto"
        Clip a click's weighted gain at this many times the median. "auto" is 20 for estimated
        propensities and None for known ones.
    grader : grader, "auto" or None, default="auto"
        Turns y into gains, as in :class:`~skdebias.GradedIPSMF`. None takes y as it is.
    aggregate : {"auto", "sum", "max", "mean"}, default="auto"
        How repeated pairs merge.
    propensity : PropensityEstimator, default=None
        Estimates propensities from `interactions`. None is the default one.
    propensity_col : str, int or None, default="auto"
        The column of X that holds known propensities. "auto" is any column named ``propensity``,
        unless `propensity` is given.
    interactions : tuple (X, y), default=None
        The whole log, on which the grader and the propensity model are fitted. With it, any
        regressor can be scored, through its ``predict``.
    unknown_users : {"raise", "skip", "score"}, default="raise"
        What to do with users whom the model has not seen. "raise" skips them, but warns if they
        hold half the rows, and raises above 90%, which is the sign of a wrong split. "score" gives
        them the fallback list.
    user_col, item_col : str or int, default=0 and 1
        The id columns, for other libraries' regressors; a recommender knows its own.

    Returns
    -------
    callable
        ``scorer(estimator, X, y=None, sample_weight=None)``. It reaches through searches and
        Pipelines, can be pickled, and has ``set_score_request`` for metadata routing.

    Examples
    --------
    >>> from skdebias import GradedIPSMF
    >>> from skdebias.metrics import ranking_scorer
    >>> model = GradedIPSMF(random_state=0).fit([["ann", "a"], ["ann", "b"], ["bo", "a"]])
    >>> ranking_scorer("precision", k=10)(model, [["bo", "b"]])
    0.1
    """
    options = Options(
        k,
        candidates,
        debias,
        max_weight,
        grader,
        aggregate,
        propensity,
        propensity_col,
        interactions,
        unknown_users,
        user_col,
        item_col,
        exclude_seen,
    )
    options.check([metric])
    return RankingScorer(metric, options)
