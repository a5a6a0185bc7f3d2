"""The base of the recommenders that take side features."""

from typing import Any, Self

from .._data.features import ITEMS, USERS, is_empty, read_features
from .._state import publish, snapshot_of, writing
from .base import DebiasedRecommender


class FeatureRecommender(DebiasedRecommender):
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
            self._fit(
                self._read(X, y, workers).with_features(user_features, item_features), workers
            )
        return self

    def add_items(self, features: Any) -> Self:
        """Set or replace some items' features. A new item is served by these alone.

        Parameters
        ----------
        features : DataFrame or tuple (ids, matrix)
            In the form of `fit`'s ``item_features``.

        Returns
        -------
        self
        """
        return self._add(ITEMS, "item", features)

    def add_users(self, features: Any) -> Self:
        """Set or replace some users' features. A new user is served by these alone.

        Parameters
        ----------
        features : DataFrame or tuple (ids, matrix)
            In the form of `fit`'s ``user_features``.

        Returns
        -------
        self
        """
        return self._add(USERS, "user", features)

    def _add(self, side: int, role: str, features: Any) -> Self:
        with writing(self) as workers:
            snapshot = snapshot_of(self)
            if (encoding := snapshot.feature_encoding(side)) is None:
                raise ValueError(f"add_{role}s needs a model that was fitted with {role}_features.")
            if is_empty(features):
                return self
            names = snapshot.grading.layout.names_of(role)
            new = read_features(features, "features", names, encoding)
            publish(self, snapshot.described(side, new, workers))
        return self
