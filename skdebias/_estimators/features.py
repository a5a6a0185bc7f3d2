"""The base of the recommenders that take side features."""

from typing import Any, Self

from .._data.features import ITEMS, USERS, is_empty, read_features
from .._state import publish, snapshot_of, writing
from .base import Recommender


class FeatureRecommender(Recommender):
    """Takes features in `fit`, and new ids by their features."""

    __metadata_request__fit = {"user_features": True, "item_features": True}  # noqa: RUF012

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
            A pandas frame indexed by id, with columns of numbers, categories, tags or plain text;
            or ids with a dense or sparse matrix. Ids that only they list join the model.

        Returns
        -------
        self
        """
        with writing(self) as workers:
            data = self._read(X, y, workers).with_features(user_features, item_features)
            publish(self, self.__skdebias_fit__(data, workers))
        return self

    def add_items(self, features: Any) -> Self:
        """Add items that have no rows, to be served by their features alone.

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
        """Add users who have no rows, to be served by their features alone.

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
            history, encoding = snapshot.history, snapshot.model.feature_encoding(side)
            if encoding is None:
                raise ValueError(f"add_{role}s needs a model that was fitted with {role}_features.")
            if is_empty(features):
                return self
            names = snapshot.grading.layout.names_of(role)
            new = read_features(features, "features", names, encoding)
            maps = [history.user_map, history.item_map]
            if len(known := new.ids[maps[side].find(new.ids, "features") >= 0]):
                raise ValueError(
                    f"add_{role}s takes new ids only, but the model already has {len(known)} of "
                    f"these; the first is {known[:1].tolist()[0]!r}."
                )
            maps[side] = maps[side].extended(new.ids, "features")
            publish(self, snapshot.with_new_ids(side, history.extended(*maps), new.design))
        return self
