"""The base of the recommenders that take side features."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

from .._data.features import ITEMS, NO_FEATURES, USERS, Sides, join_features, read_features
from .._models.factorization import factor_model
from .._models.snapshot import Snapshot
from .._state import publish, snapshot_of, writing
from .._threads import Workers
from .._weights.grading import GradedLog
from .base import Recommender


class FeatureRecommender(Recommender):
    """Takes features in `fit`, and new ids by their features. Its model is a `FactorModel`."""

    __metadata_request__fit = {"user_features": True, "item_features": True}  # noqa: RUF012

    @abstractmethod
    def _fit(self, data: GradedLog, features: Sides, workers: Workers) -> Snapshot:
        """Learn from a graded log, which has all the ids that the features list."""

    def __skdebias_fit__(self, data: GradedLog, workers: Workers) -> Snapshot:
        return self._fit(data, NO_FEATURES, workers)

    def fit(
        self, X: Any, y: Any = None, *, user_features: Any = None, item_features: Any = None
    ) -> Self:
        """Learn from a log. If this fails, the previous model stays as it was.

        Parameters
        ----------
        X : frame, array or sparse matrix
            One row per interaction: a pandas or polars frame, an Arrow table or an array, with
            integer or string ids. Or a sparse users × items matrix that holds the signal.
        y : array-like, default=None
            The signal of each row, at least 0: grades, plays, seconds or stars. 0 means shown and
            not wanted. None counts rows.
        user_features, item_features : DataFrame or tuple (ids, matrix), default=None
            A pandas frame indexed by id, with numeric and categorical columns, or ids with a
            dense or sparse matrix. Ids that only they list join the model.

        Returns
        -------
        self
        """
        with writing(self) as workers:
            data = self._read(X, y, workers)
            log, features = join_features(
                data.log, data.grading.layout, user_features, item_features
            )
            publish(self, self._fit(data._replace(log=log), features, workers))
        return self

    def add_items(self, features: Any) -> Self:
        """Add items that have no rows, with vectors from their features alone.

        Parameters
        ----------
        features : DataFrame or tuple (ids, matrix)
            New ids only, in the form of `fit`'s ``item_features``.

        Returns
        -------
        self
        """
        return self._add(ITEMS, "item", features)

    def add_users(self, features: Any) -> Self:
        """Add users who have no rows, with vectors from their features alone.

        Parameters
        ----------
        features : DataFrame or tuple (ids, matrix)
            New ids only, in the form of `fit`'s ``user_features``.

        Returns
        -------
        self
        """
        return self._add(USERS, "user", features)

    def _add(self, side: int, role: str, features: Any) -> Self:
        with writing(self):
            snapshot = snapshot_of(self)
            history, model = snapshot.history, factor_model(snapshot.model)
            prior = model.factorization.priors[side]
            if prior is None or prior.encoding is None:
                raise ValueError(f"add_{role}s needs a model that was fitted with {role}_features.")
            names = snapshot.grading.layout.names_of(role)
            new = read_features(features, "features", names, prior.encoding)
            maps = [history.user_map, history.item_map]
            if len(known := new.ids[maps[side].find(new.ids, "features") >= 0]):
                raise ValueError(
                    f"add_{role}s takes new ids only, but the model already has {len(known)} of "
                    f"these; the first is {known[:1].tolist()[0]!r}."
                )
            maps[side] = maps[side].extended(new.ids, "features")
            snapshot = snapshot.with_core(model.with_new_ids(side, new.design))
            publish(self, replace(snapshot, history=history.extended(*maps)))
        return self
