"""Displays for the user–item models."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data.pairs import sums_by
from .._serving.lists import recommendations
from .._serving.mixins import ServingMixin
from .._serving.wrappers import unwrap
from .._state import snapshot_of
from .._threads import Workers
from ._display import Display, plain
from ._report import click_propensities, debiased_snapshot, fitted_model

_MOST_USERS = 5000


class PropensityDisplay(Display):
    """A histogram of propensities, on a log scale.

    Parameters
    ----------
    propensities : ndarray
        One per click.
    """

    def __init__(self, propensities: Any) -> None:
        self.propensities = np.asarray(propensities)

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **kwargs: Any) -> Self:
        """Plot the propensities of a fitted recommender's training clicks."""
        return cls(click_propensities(debiased_snapshot(estimator))[0]).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        bins = np.geomspace(self.propensities.min() / 1.05, self.propensities.max() * 1.05, 41)
        ax.hist(self.propensities, **{"bins": bins} | style)
        ax.set(xscale="log", xlabel="Propensity of a click", ylabel="Clicks")


class ExposureDisplay(Display):
    """How the log's rows and the recommendations spread over items, most logged first.

    A model that repeats the log's exposure follows its curve, or concentrates even more.

    Parameters
    ----------
    logged, recommended : ndarray of shape (n_items,)
        Each item's number of rows in the log, and of places in the lists.
    name : str, default="Recommended"
        The label of the recommendations' curve.
    """

    def __init__(self, logged: Any, recommended: Any, *, name: str = "Recommended") -> None:
        self.logged, self.recommended, self.name = np.asarray(logged), np.asarray(recommended), name

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, k: int = 10, name: str | None = None, ax: Any = None, **kwargs: Any
    ) -> Self:
        """Plot a fitted recommender's top `k`, for up to 5,000 of its users."""
        model = fitted_model(estimator, ServingMixin, "recommender")
        snapshot = snapshot_of(model)
        users, known = snapshot.history.user_map.ids, snapshot.history.item_map
        with Workers(model.n_jobs) as workers:
            lists = recommendations(snapshot, users[:: -(-len(users) // _MOST_USERS)], k, workers)
        listed = known.find(lists["item"].to_numpy(), "items")
        counts = (sums_by(items, None, len(known)) for items in (snapshot.history.items, listed))
        return cls(*counts, name=name or type(model).__name__).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        order = np.argsort(-self.logged, kind="stable")
        x = np.linspace(0, 1, len(order) + 1)
        logged, recommended = (
            np.append(0, counts[order].cumsum()) / max(counts.sum(), 1)
            for counts in (self.logged, self.recommended)
        )
        if all(line.get_label() != "The log" for line in ax.lines):
            ax.plot(x, logged, color="0.4", linestyle="--", label="The log")
        ax.plot(x, recommended, **{"label": plain(self.name)} | style)
        ax.set(xlabel="Share of items, most logged first", ylabel="Cumulative share of rows")
        ax.legend(loc="lower right")


class LossCurveDisplay(Display):
    """The loss by epoch.

    Parameters
    ----------
    losses : list of float
        The training loss.
    validation_losses : list of float, default=None
        The held-out loss, if there is one.
    """

    def __init__(self, losses: Any, validation_losses: Any = None) -> None:
        self.losses, self.validation_losses = losses, validation_losses

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **kwargs: Any) -> Self:
        """Plot the ``loss_curve_`` of any fitted model, or of a blend's first member with one."""
        model, _ = unwrap(estimator)
        check_is_fitted(model)
        members = getattr(model, "estimators_", [])
        model = next((own for own in members if hasattr(own, "loss_curve_")), model)
        if not hasattr(model, "loss_curve_"):
            raise TypeError(f"{type(model).__name__} has no loss curve.")
        validation = getattr(model, "validation_loss_curve_", None)
        return cls(model.loss_curve_, validation).plot(ax, **kwargs)

    def _draw(self, ax: Any, style: dict[str, Any]) -> None:
        for label, values in ("Training", self.losses), ("Held out", self.validation_losses):
            if values is not None and len(values):
                ax.plot(np.arange(1, len(values) + 1), values, **{"label": label} | style)
        ax.set(xlabel="Epoch", ylabel="Loss")
        ax.xaxis.get_major_locator().set_params(integer=True)
        ax.legend()
