"""The estimator that every recommender derives from."""

from abc import ABCMeta, abstractmethod
from typing import Any, ClassVar, Self

import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._data.checks import check_number, check_one_propensity, warn
from .._data.columns import AUTO
from .._data.events import PROPENSITY
from .._data.history import History
from .._data.kept import KeptIds
from .._data.table import Column, Table, has_no_rows
from .._fitting import Run, draw_seed, pair_tags, progress
from .._methods.protocol import Method
from .._recommender import pipeline
from .._recommender.aim import read_aim
from .._recommender.climb import Trials
from .._recommender.pipeline import Member, Recipe
from .._recommender.snapshot import Snapshot
from .._serving.mixins import ServingMixin
from .._state import copy_with, is_fitted, publish, snapshot_of, writing
from .._threads import Workers
from .._weights.grading import GradedLog, columns_of, read_graded
from .._weights.log_update import LogUpdate, without_redelivered
from .._weights.missing import with_estimated_propensities
from .._weights.propensity import PropensityEstimator, PropensitySnapshot, unfitted_copy
from .._weights.shown import n_shown
from ..metrics import ranking_scorer

_OUTGROWN, _FEWEST_TO_OUTGROW = 4, 1000


class Recommender(ServingMixin, BaseEstimator, metaclass=ABCMeta):
    """Serves, scores and takes new events. A subclass names its method, and gives its recipe."""

    __skdebias_name__: ClassVar[str]  # in a blend, and in `score_parts`
    verbose, random_state = 0, 0  # for those that have no such parameter
    _keeps_settings = True  # whether `partial_fit` keeps anything that `fit` chose from the log

    def __sklearn_tags__(self) -> Tags:
        return pair_tags(super().__sklearn_tags__())

    @abstractmethod
    def __skdebias_recipe__(self, data: GradedLog, run: Run) -> Recipe:
        """Check the parameters, and say what to fit. A blend asks its members too."""

    def __skdebias_needs_order__(self) -> bool:
        """Tell whether, in a log without times, the order of the rows must be kept."""
        return False

    @property
    def trials_(self) -> pd.DataFrame:
        """What was tried for each "auto": ``setting``, ``value``, ``score``, ``standard_error``.

        The score is NDCG@20 on the rows that it held out. Among near equals, the ``chosen``
        value is the one nearest to where the search began.
        """
        return pd.DataFrame(snapshot_of(self).trials or Trials().columns())

    def _fit(self, data: GradedLog, workers: Workers) -> None:
        with progress(self, unit="step") as bar:
            run = Run(workers, draw_seed(self.random_state), bar)
            publish(self, pipeline.fit(data, self.__skdebias_recipe__(data, run), run))

    def _read(self, X: Any, y: Any, workers: Workers) -> GradedLog:
        reading, members = self._readers()
        data = read_graded(reading, X, y, workers, self.__skdebias_needs_order__())
        if not n_shown(data.log):
            warn_of_idle_propensities(getattr(reading, "propensity_col", None), members)
        return with_estimated_propensities(data)

    def _readers(self) -> tuple[Any, list[Any]]:
        """Return what has the parameters for reading a log, and the estimators that it is for."""
        return self, [self]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a log. If this fails, the previous model stays as it was.

        Parameters
        ----------
        X : frame, array or sparse matrix
            One row per interaction: a pandas or polars frame, an Arrow table or an array, with
            integer or string ids. Or a sparse users × items matrix that holds the signal.
        y : array-like, default=None
            The signal of each row, at least 0: grades, plays, seconds or stars. 0 means shown and
            not wanted. None counts rows.

        Returns
        -------
        self
        """
        with writing(self) as workers:
            self._fit(self._read(X, y, workers), workers)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take new events, users and items. If this fails, the previous model stays as it was.

        The rows are merged with the earlier ones by ``aggregate_``, so pass each event once; under
        "mean", a pair's earlier rows count as one. Known ids keep their row numbers. Each class
        says what it solves again. The settings and the calibration stay those of `fit`, so a
        warning asks for a refit each time the log has grown fourfold. Only when the rows with known
        propensities have doubled, relevance and the calibration are learned again, at about the
        cost of a fit. An unfitted model is fitted; for a fitted one, no rows change nothing.

        Parameters
        ----------
        X, y
            The new rows only, in the form of `fit`'s input.

        Returns
        -------
        self
        """
        with writing(self) as workers:
            if not is_fitted(self):
                return self.fit(X, y)
            snapshot = snapshot_of(self)
            _with_rows(snapshot, "partial_fit")
            if has_no_rows(X) and (y is None or has_no_rows(y)):
                return self
            if _brings_propensities(self, snapshot, X):
                snapshot = snapshot.expecting_propensities()
            grading, history = snapshot.grading, snapshot.history
            events = grading.read(X, y, history, type(self).__name__, workers)
            if len(events := without_redelivered(grading, history, events)) == 0:
                return self
            update = LogUpdate.of(snapshot, events, workers)
            if self._keeps_settings:
                _warn_if_outgrown(snapshot.n_fitted_rows, update)
            snapshot = snapshot.updated(update, workers)
            if update.regraded and snapshot.has_outgrown_shown_rows():
                run = Run(workers, draw_seed(self.random_state))
                recipe = self.__skdebias_recipe__(snapshot.data(), run)
                snapshot = pipeline.relearned(snapshot, recipe, run)
            publish(self, snapshot)
        return self

    def forget(self, users: Any = None, items: Any = None) -> Self:
        """Remove users or items: their rows, vectors and ids leave the model and its later files.

        They are unknown from then on, as are the items that only these users had, unless the model
        has item features. The links that they alone made go too. What they taught the other vectors
        and weights stays until the next `fit`. This reads the whole model, so forget many ids in
        one call.

        Parameters
        ----------
        users, items : id or collection of ids, default=None
            Unknown ones are ignored.

        Returns
        -------
        self
        """
        with writing(self) as workers:
            snapshot = snapshot_of(self)
            history = _with_rows(snapshot, "forget")
            users = KeptIds.without(history.user_map, users, "users")
            items = KeptIds.without(history.item_map, items, "items")
            if not (users.mask.all() and items.mask.all()):
                publish(self, snapshot.without(users, items, workers))
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return NDCG@10 over the whole catalogue, as ``ranking_scorer("ndcg")`` does.

        Held-out clicks reward exposure as well as relevance: see
        :func:`~skdebias.metrics.ranking_scorer` for scores that correct for it.

        Parameters
        ----------
        X, y
            Held-out rows, in the form of `fit`'s input.
        sample_weight : array-like, default=None
            A weight per row; a user counts by the mean of theirs.

        Returns
        -------
        float
        """
        return ranking_scorer("ndcg")(self, X, y, sample_weight=sample_weight)


class DebiasedRecommender(Recommender):
    """Weighs rows by their propensities, and adds a relevance part, which `aim` mixes in."""

    @property
    def propensity_(self) -> PropensityEstimator | None:
        """The fitted model of exposure; None if the log has known propensities."""
        snapshot = snapshot_of(self)
        history, exposure = snapshot.history, snapshot.exposure
        if exposure is None:
            return None
        estimator = unfitted_copy(vars(self).get("propensity")).set_params(model=exposure.model)
        maps = history.user_map, history.item_map
        return copy_with(estimator, PropensitySnapshot(snapshot.grading, *maps, exposure))


def debiased_recipe(estimator: Any, method: Method, aim: Any, has_vectors: bool = False) -> Recipe:
    """Return the recipe of an estimator that has one method, beside a relevance part."""
    check_one_propensity(estimator)
    check_number(estimator.zero_weight, "zero_weight")
    propensity = unfitted_copy(estimator.propensity)
    members = [Member(estimator.__skdebias_name__, method)]
    return Recipe(members, propensity, float(estimator.zero_weight), read_aim(aim), has_vectors)


def warn_of_idle_propensities(column: Column | None, estimators: list[Any]) -> None:
    """Warn if there is a column of propensities, and none of the estimators corrects for them."""
    parameters = (estimator.get_params(deep=False) for estimator in estimators)
    if column not in (None, "auto") and not any(
        "propensity_col" in own and own.get("ips_power") != 0 for own in parameters
    ):
        warn(
            f"propensity_col={column!r} changes no list unless a model has an ips_power above 0. "
            "Set that, such as to 0.25, to correct for these propensities."
        )


def _brings_propensities(estimator: Any, snapshot: Snapshot, X: Any) -> bool:
    """Tell whether X is the first to have the column that ``propensity_col="auto"`` looks for."""
    is_open = snapshot.exposure and snapshot.grading.layout.names and not sparse.issparse(X)
    wanted = is_open and columns_of(estimator)[PROPENSITY] == AUTO
    return bool(wanted) and PROPENSITY in (Table(X).names or [])


def _with_rows(snapshot: Snapshot, method: str) -> History:
    if snapshot.history.n_rows == 0:
        raise ValueError(f"{method} needs the rows that to_local(keep_history=False) left out.")
    return snapshot.history


def _warn_if_outgrown(n_fitted: int, update: LogUpdate) -> None:
    """Warn each time that the log reaches a further power of `_OUTGROWN` times its fitted size."""
    limit, n_rows = max(_OUTGROWN * n_fitted, _FEWEST_TO_OUTGROW), update.history.n_rows
    while limit <= update.before.n_rows:
        limit *= _OUTGROWN
    if n_rows >= limit:
        warn(
            f"The log has grown from {n_fitted:,} pairs in fit to {n_rows:,}, but the settings and "
            "the calibration are still those chosen then. Refit on the whole log."
        )
