"""Displays for the co-click models."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from .._clicks.click_model.estimator import ClickModel
from .._clicks.coclick.estimator import CoClickEmbedding
from .._clicks.position.estimator import PositionBiasEstimator
from .._recommender.vectors import item_vectors
from .._serving.mixins import FactorsMixin
from .._state import snapshot_of
from ._display import Display, plain
from ._report import fitted_model

_MOST_GROUPS = 10  # as many as there are default colours


class PositionBiasDisplay(Display):
    """The probability of examination by position.

    Parameters
    ----------
    examination : dict
        From position to probability.
    intervals : dict, default=None
        From position to (low, high), drawn as a band.
    name : str, default=None
        The curve's label.
    """

    def __init__(
        self,
        examination: Mapping[Any, float],
        *,
        intervals: Mapping[Any, Any] | None = None,
        name: str | None = None,
    ) -> None:
        self.examination, self.intervals, self.name = examination, intervals, name

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, name: str | None = None, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Plot the ``examination_`` of any model that has one, with its intervals."""
        kinds = ClickModel | CoClickEmbedding | PositionBiasEstimator
        model = fitted_model(
            estimator, kinds, "ClickModel, CoClickEmbedding or PositionBiasEstimator"
        )
        if not model.examination_:
            raise ValueError("This model has no examination by position to plot.")
        intervals = getattr(model, "examination_interval_", None)
        return cls(model.examination_, intervals=intervals, name=name).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        positions = [plain(p) if isinstance(p, str) else p for p in self.examination]
        style = {"marker": "o", "label": self.name and plain(self.name)} | style
        (line,) = ax.plot(positions, list(self.examination.values()), **style)
        if self.intervals:
            low, high = zip(*(self.intervals[p] for p in self.examination), strict=True)
            ax.fill_between(positions, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        ax.set(xlabel="Position", ylabel="Examination")
        ax.autoscale(axis="y")
        ax.set_ylim(bottom=0)
        if self.name:
            ax.legend()


class EmbeddingDisplay(Display):
    """A map of the items.

    Parameters
    ----------
    points : ndarray of shape (n_items, 2)
        The coordinates.
    item_ids : ndarray of shape (n_items,)
        The id of each point.
    groups : dict or Series, default=None
        A category by item id, shown by colour; beyond the 10 largest, categories are grey.
    labels : list, dict or Series, default=None
        The items to name on the map: their ids, or a text by id.
    """

    def __init__(
        self, points: Any, item_ids: Any, *, groups: Any = None, labels: Any = None
    ) -> None:
        self.points, self.item_ids = np.asarray(points), np.asarray(item_ids)
        self.groups = groups
        self.labels = {item: item for item in labels} if isinstance(labels, list) else labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        groups: Any = None,
        labels: Any = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot a fitted model's item vectors; more than two dimensions are projected by PCA."""
        model = fitted_model(estimator, CoClickEmbedding | FactorsMixin, "embedding or recommender")
        snapshot = snapshot_of(model)
        if isinstance(model, CoClickEmbedding):
            points, ids = snapshot.vectors, snapshot.item_map.ids
        else:
            points, ids = item_vectors(snapshot.model), snapshot.history.item_map.ids
        if min(points.shape) > 2:
            points = np.asarray(PCA(2, random_state=0).fit_transform(points))
        points = np.pad(points, ((0, 0), (0, 1)))[:, :2]
        return cls(points, ids, groups=groups, labels=labels).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        style = {"s": float(np.clip(4000 / len(self.points), 4, 40)), "linewidths": 0} | style
        if self.groups is None:
            ax.scatter(*self.points.T, **style)
        else:
            groups = self._by_item(self.groups, "groups")
            shown = sorted(groups.value_counts().index[:_MOST_GROUPS], key=str)
            ax.scatter(*self.points[~groups.isin(shown)].T, **style | {"color": "0.8"})
            handles = [ax.scatter(*self.points[groups == group].T, **style) for group in shown]
            ax.legend(handles, [plain(group) for group in shown])
        if self.labels is not None:
            for point, text in zip(self.points, self._by_item(self.labels, "labels"), strict=True):
                if not pd.isna(text):
                    ax.annotate(plain(text), point, (3, 3), textcoords="offset points", size=8)
        ax.set(xticks=[], yticks=[])
        ax.set_aspect("equal", adjustable="datalim")

    def _by_item(self, values: Any, name: str) -> pd.Series:
        if not isinstance(values, Mapping | pd.Series):
            raise TypeError(f"{name} must be a dict or a Series keyed by item id.")
        result = pd.Series(values, dtype=object).reindex(self.item_ids)
        if result.isna().all():
            raise ValueError(f"No key of {name} is an item id, such as {self.item_ids[0]!r}.")
        return result
