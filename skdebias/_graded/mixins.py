"""Methods that change a fitted factorisation, shared by the estimators that have one."""

from dataclasses import replace
from typing import Any, Self

from .._data.features import read_features
from .._serving.mixins import ExplainMixin, FactorsMixin
from .._serving.snapshot import Snapshot
from .._solvers.objective import ITEMS, USERS
from .._solvers.updates import stale_items
from .._state import publish, snapshot_of, writing
from .._threads import Workers
from .._weights.growth import Growth


class FactorizationMixin(FactorsMixin, ExplainMixin):
    """For estimators whose model is a `Factorization`, or `TwoHeads` around one."""

    def _update(self, snapshot: Snapshot, growth: Growth, workers: Workers) -> Snapshot:
        """Solve the touched users, then the items that are new or have grown."""
        model: Any = snapshot.model
        stale = stale_items(model.click, growth.history)
        return snapshot.updated(growth, model.resolved(growth, stale, workers))


class FeaturesMixin:
    """For estimators that take side features."""

    __metadata_request__fit = {"user_features": True, "item_features": True}  # noqa: RUF012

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
            history, prior = snapshot.history, snapshot.model.click.priors[side]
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
            model = snapshot.model.with_new_ids(side, new.design)
            publish(self, replace(snapshot, history=history.extended(*maps), model=model))
        return self
