"""`GradedIPSMF` on a Dask cluster."""

import copy
from functools import partial
from typing import Any, Self

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._data.ids import IdMap, concatenate_ids, read_ids
from .._data.log import Log
from .._data.table import Column
from .._fitting import draw_seed, progress, report_epoch, staged
from .._graded.estimator import GradedIPSMF
from .._propensity import PropensityEstimator
from .._threads import serial_blas
from ..preprocessing._grading import GradedLog
from ._cluster import Cluster
from ._prepare import prepare
from ._solve import solve

_ONLY = {
    "solver": "als",
    "loss": "squared",
    "fit_intercept": False,
    "early_stopping": False,
    "warm_start": False,
}
_SHARED = ["item_ids_", "item_factors_", "unobserved_weight_", "alpha_", "grader_", "aggregate_"]
_SHARED += ["loss_curve_", "n_iter_"]


class DaskGradedIPSMF(BaseEstimator):
    """:class:`~skdebias.GradedIPSMF`'s objective, minimised on the workers of a Dask cluster.

    The log is shuffled once by user, and stays on the workers with the users' vectors. The client
    holds only the items' side. A lost worker's tasks are simply run again.

    Parameters
    ----------
    n_components, ips_power, max_weight, unobserved_weight, unobserved_power, zero_weight, alpha
        As for :class:`~skdebias.GradedIPSMF`.
    aggregate, propensity_col, user_col, item_col, max_iter, tol, random_state, verbose
        As for :class:`~skdebias.GradedIPSMF`.
    grader : grader, "auto" or None, default="auto"
        It is fitted on whole users' rows, about 200,000 at most, and then grades every row.
    propensity : PropensityEstimator, default=None
        Any model but "mf".
    solver, loss, fit_intercept, early_stopping, warm_start
        Only their defaults are supported; `fit` refuses any other value.
    learning_rate, n_jobs
        For the model that `to_local` returns. On the cluster, each task uses one thread.

    Attributes
    ----------
    item_ids_, item_factors_ : ndarray
        The items' side.
    unobserved_weight_, alpha_, grader_, aggregate_, loss_curve_, n_iter_
        As for :class:`~skdebias.GradedIPSMF`.
    """

    def __init__(
        self,
        n_components: int = 64,
        *,
        ips_power: float = 0.25,
        max_weight: float | None = 20.0,
        unobserved_weight: float | str = "auto",
        unobserved_power: float = 0.0,
        zero_weight: float = 1.0,
        alpha: float | str = "auto",
        fit_intercept: bool = False,
        loss: str = "squared",
        solver: str = "als",
        grader: Any = "auto",
        aggregate: str = "auto",
        propensity: PropensityEstimator | None = None,
        propensity_col: Column | None = None,
        user_col: Column = 0,
        item_col: Column = 1,
        max_iter: int = 30,
        learning_rate: float = 0.6,
        tol: float | None = 1e-4,
        early_stopping: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.ips_power = ips_power
        self.max_weight = max_weight
        self.unobserved_weight = unobserved_weight
        self.unobserved_power = unobserved_power
        self.zero_weight = zero_weight
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.loss = loss
        self.solver = solver
        self.grader = grader
        self.aggregate = aggregate
        self.propensity = propensity
        self.propensity_col = propensity_col
        self.user_col = user_col
        self.item_col = item_col
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.tol = tol
        self.early_stopping = early_stopping
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any = None, *, user_features: Any = None, item_features: Any = None
    ) -> Self:
        """Learn from a log on the current client's cluster.

        Parameters
        ----------
        X : Dask DataFrame
            One row per interaction, with raw ids, partitioned in any way.
        y : Dask Series or str, default=None
            The signal, or the name of its column in X. None counts rows.
        user_features, item_features : None
            Not supported.

        Returns
        -------
        self
        """
        model = GradedIPSMF(**self.get_params(deep=False))
        model._check_parameters()
        refused = [f"{k}={getattr(self, k)!r}" for k, v in _ONLY.items() if getattr(self, k) != v]
        if self.propensity is not None and self.propensity.model == "mf":
            refused.append("a propensity with model='mf'")
        features = {"user_features": user_features, "item_features": item_features}
        if refused := refused + [name for name, value in features.items() if value is not None]:
            raise ValueError(f"DaskGradedIPSMF does not support {', '.join(refused)}.")

        cluster, seed = Cluster(), draw_seed(self.random_state)
        with staged(self) as draft, serial_blas(), progress(self, self.max_iter) as bar:
            data = prepare(cluster, model, X, y, seed)
            draft._parts = solve(cluster, model, data, seed, partial(report_epoch, bar))
            draft._items_only = model
            model.user_factors_ = np.empty((0, self.n_components), dtype=np.float32)
            for name in _SHARED:
                setattr(draft, name, getattr(model, name))
            model._layout.describe(draft)
        return self

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool = True,
        items: Any = None,
        exclude: Any = None,
    ) -> dd.DataFrame:
        """List users' best items, lazily.

        Parameters
        ----------
        users : collection of ids, default=None
            Whom to serve, each once and in no particular order. None is every user.
        k, exclude_seen, items, exclude
            As for :meth:`skdebias.GradedIPSMF.recommend`.

        Returns
        -------
        Dask DataFrame
            Columns ``user``, ``item``, ``rank`` and ``score``.
        """
        check_is_fitted(self)
        model = self._items_only
        serve = partial(_serve, k=k, exclude_seen=exclude_seen, items=items, exclude=exclude)
        if users is not None:
            users = np.unique(read_ids(users, "users"))
        # One stand-in user checks the options now, and gives the columns' types.
        anyone = np.array(["" if model.user_ids_.dtype == object else 0], model.user_ids_.dtype)
        meta = serve(model, anyone, known=False).iloc[:0]
        parts = [delayed(serve)(part, users) for part in self._parts]
        if users is not None:
            known = np.any(Cluster().gather(_knows, self._parts, users), axis=0)
            if not known.all():
                parts.append(delayed(serve)(model, users[~known], known=False))
        return dd.from_delayed(parts, meta=meta, verify_meta=False)

    def to_local(self, *, keep_history: bool = True) -> GradedIPSMF:
        """Gather the users' vectors into an ordinary, fitted model.

        Parameters
        ----------
        keep_history : bool, default=True
            Gather the merged rows too, at up to 16 bytes each. Without them the model cannot
            leave out seen items, explain, or `partial_fit`.

        Returns
        -------
        GradedIPSMF
        """
        check_is_fitted(self)
        model = copy.deepcopy(self._items_only)
        logs, grades, vectors = zip(
            *Cluster().gather(_users_part, self._parts, keep_history), strict=True
        )
        ids = concatenate_ids([log.user_map.ids for log in logs])
        order = np.argsort(ids)
        users = IdMap.of_sorted(ids[order])
        log = Log.stacked([log.recoded(users, log.item_map) for log in logs])
        rows = np.argsort(log.users, kind="stable")
        fitted = model._layout, model.aggregate_, model.grader_
        data = GradedLog(log.take(rows), np.concatenate(grades)[rows], *fitted)
        model._remember(data)
        model.user_factors_ = np.concatenate(vectors)[order]
        if keep_history:
            model._refresh(data)
        return model


def _serve(model: GradedIPSMF, users: Any, known: bool = True, **options: Any) -> pd.DataFrame:
    model = copy.copy(model).set_params(n_jobs=1)
    if known:
        users = model.user_ids_ if users is None else users[_knows(model, users)]
    return model.recommend(users, **options)


def _knows(model: GradedIPSMF, users: np.ndarray) -> np.ndarray:
    return model._history.user_map.find(users, "users") >= 0


def _users_part(model: GradedIPSMF, keep_history: bool) -> tuple[Log, np.ndarray, np.ndarray]:
    rows = slice(None if keep_history else 0)
    return model._history.log().take(rows), model._history.grades[rows], model.user_factors_
