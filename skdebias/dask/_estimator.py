"""`GradedIPSMF` on a Dask cluster."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from sklearn.base import BaseEstimator

from .._data.events import Log
from .._data.ids import IdMap, concatenate_ids, read_ids
from .._data.patched import whole
from .._data.table import Column
from .._data.times import shown_span
from .._estimators.base import debiased_recipe, warn_of_idle_propensities
from .._estimators.mf import GradedIPSMF
from .._fitting import Run, draw_seed, progress
from .._methods.factors.method import FactorMethod
from .._methods.factors.parameters import FactorParameters
from .._recommender.snapshot import Snapshot
from .._serving.exploration import Exploration
from .._serving.lists import recommendations
from .._state import publish, snapshot_of, writing
from .._threads import SERIAL
from .._weights.grading import GradedLog, is_per_event
from .._weights.propensity import PropensityEstimator
from ._cluster import Cluster
from ._prepare import prepare
from ._shards import with_users
from ._solve import solve

_SUPPORTED = {
    "solver": "als",
    "loss": "squared",
    "fit_intercept": False,
    "early_stopping": False,
    "warm_start": False,
}


class DaskGradedIPSMF(BaseEstimator):
    """:class:`~skdebias.GradedIPSMF`'s objective, minimised on the workers of a Dask cluster.

    The log is shuffled once by user, and stays on the workers with the users' vectors. The client
    holds only the items' side. A lost worker's tasks are simply run again.

    Parameters
    ----------
    n_components, ips_power, max_weight, unobserved_weight, unobserved_power, zero_weight, alpha
        As for :class:`~skdebias.GradedIPSMF`.
    aim, grade_power, aggregate, propensity_col, user_col, item_col, max_iter, tol, random_state
        As for :class:`~skdebias.GradedIPSMF`.
    verbose : int, default=0
        Show a progress bar.
    grader : grader, "auto" or None, default="auto"
        It is fitted on whole users' rows, about 500,000 at most, and then grades every row.
    propensity : PropensityEstimator, default=None
        Any model but "mf".
    time_col, half_life
        As for :class:`~skdebias.GradedIPSMF`. "auto" is judged on the grader's sample.
    solver, loss, fit_intercept, early_stopping, warm_start
        Only their defaults are supported; `fit` refuses any other value.
    learning_rate, n_jobs
        For the model that `to_local` returns. On the cluster, each task uses one thread.

    Attributes
    ----------
    item_ids_, item_factors_ : ndarray
        The items' side.
    aim_, unobserved_weight_, alpha_, grader_, aggregate_, loss_curve_, n_iter_
        As for :class:`~skdebias.GradedIPSMF`.
    """

    __skdebias_name__ = "mf"

    def __init__(
        self,
        n_components: int = 64,
        *,
        aim: float | str = "auto",
        ips_power: float = 0.25,
        max_weight: float | None = 20.0,
        unobserved_weight: float | str = "auto",
        unobserved_power: float = 0.0,
        grade_power: float | str = "auto",
        zero_weight: float = 1.0,
        alpha: float | str = "auto",
        fit_intercept: bool = False,
        loss: str = "squared",
        solver: str = "als",
        grader: Any = "auto",
        aggregate: str = "auto",
        propensity: PropensityEstimator | None = None,
        propensity_col: Column | None = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        time_col: Column | None = "auto",
        half_life: Any = "auto",
        max_iter: int = 30,
        learning_rate: float = 0.6,
        tol: float | None = 0.005,
        early_stopping: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.aim = aim
        self.ips_power = ips_power
        self.max_weight = max_weight
        self.unobserved_weight = unobserved_weight
        self.unobserved_power = unobserved_power
        self.grade_power = grade_power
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
        self.time_col = time_col
        self.half_life = half_life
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
        seed = draw_seed(self.random_state)
        method = FactorMethod(Run(SERIAL, seed).silent(), FactorParameters.of(vars(self)))
        recipe = debiased_recipe(self, method, self.aim, has_vectors=True)
        warn_of_idle_propensities(self.propensity_col, [self])
        given = self.get_params(deep=False)
        refused = [
            f"{name}={given[name]!r}" for name, only in _SUPPORTED.items() if given[name] != only
        ]
        if self.propensity is not None and self.propensity.model == "mf":
            refused.append("a propensity with model='mf'")
        if is_per_event(self.grader):
            refused.append("a grader of single events")
        features = {"user_features": user_features, "item_features": item_features}
        if refused := refused + [name for name, value in features.items() if value is not None]:
            raise ValueError(f"DaskGradedIPSMF does not support {', '.join(refused)}.")

        cluster = Cluster()
        with writing(self), progress(self, unit="step") as bar:
            data = prepare(cluster, self, X, y)
            publish(self, solve(cluster, data, recipe, Run(SERIAL, seed, bar)))
        return self

    @property
    def half_life_(self) -> Any:
        """The half-life in use: a Timedelta or a number, as the times are; None without them."""
        clock = snapshot_of(self).items_only.grading.clock
        return None if clock is None else shown_span(clock.half_life, clock.kind)

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        exclude_seen: bool | str = True,
        items: Any = None,
        exclude: Any = None,
        item_groups: Any = None,
        max_per_group: int | None = None,
        explore: float = 0.0,
        examination: Any = None,
        random_state: Any = None,
    ) -> dd.DataFrame:
        """List users' best items, lazily.

        Parameters
        ----------
        users : collection of ids, default=None
            Whom to serve, each once and in no particular order. None is every user.
        k, exclude_seen, items, exclude, item_groups, max_per_group
            As for :meth:`skdebias.GradedIPSMF.recommend`.
        explore, examination, random_state
            As for :meth:`skdebias.GradedIPSMF.recommend`.

        Returns
        -------
        Dask DataFrame
            Columns ``user``, ``item``, ``rank`` and ``score``, and any that `explore` adds.
        """
        (items_only, shards), cluster = snapshot_of(self), Cluster()
        cluster.check_held(shards)
        serve = partial(_serve, k=k, exclude_seen=exclude_seen, items=items, exclude=exclude)
        serve = partial(serve, item_groups=item_groups, max_per_group=max_per_group)
        if exploration := Exploration.of(explore, examination, random_state, item_groups):
            # A caller's generator must move on, though the draws are made elsewhere and later.
            exploration = exploration._replace(rng=exploration.rng.spawn(1)[0])
        serve = partial(serve, exploration=exploration)
        if users is not None:
            users = np.unique(read_ids(users, "users"))
        # One stand-in user checks the options now, and gives the columns' types.
        id_type = items_only.history.user_map.ids.dtype
        anyone = np.array(["" if id_type.hasobject else 0], id_type)
        meta = serve(items_only, anyone, known=False).iloc[:0]
        parts = [delayed(serve)(shard, users, part=n) for n, shard in enumerate(shards, start=1)]
        if users is not None:
            known = np.any(cluster.gather(_knows, shards, users), axis=0)
            if not known.all():
                parts.append(delayed(serve)(cluster.share(items_only), users[~known], known=False))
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
        (items_only, shards), cluster = snapshot_of(self), Cluster()
        cluster.check_held(shards)
        parts = cluster.gather(_users_part, shards, keep_history)
        logs, grades, *by_part = zip(*parts, strict=True)
        ids = concatenate_ids([log.user_map.ids for log in logs])
        order = np.argsort(ids)
        users = IdMap.of_sorted(ids[order])
        log = Log.stacked([log.recoded(users, log.item_map) for log in logs])
        data = GradedLog(log, np.concatenate(grades), items_only.grading)
        data = data.take(np.argsort(log.users, kind="stable"))
        snapshot = copy.deepcopy(items_only)
        fitted = with_users(snapshot.model, [np.concatenate(own)[order] for own in by_part])
        snapshot = replace(snapshot, history=data.history(), model=fitted)
        if keep_history and snapshot.exposure:  # the propensities can now know the users
            snapshot = replace(snapshot, exposure=snapshot.exposure.refitted(data.log, data.grades))
        model = GradedIPSMF(**copy.deepcopy(self.get_params(deep=False)))
        publish(model, snapshot)
        return model


def _serve(
    snapshot: Snapshot,
    users: Any,
    k: int,
    exploration: Exploration | None,
    part: int = 0,
    known: bool = True,
    **filters: Any,
) -> pd.DataFrame:
    """Serve a shard's users, or else unknown ones. Each `part` of the result has its own draws."""
    if exploration:
        exploration = exploration._replace(rng=copy.deepcopy(exploration.rng).spawn(part + 1)[-1])
    if known:
        users = snapshot.history.user_map.ids if users is None else users[_knows(snapshot, users)]
    return recommendations(snapshot, users, k, SERIAL, exploration=exploration, **filters)


def _knows(snapshot: Snapshot, users: np.ndarray) -> np.ndarray:
    return snapshot.history.user_map.find(users, "users") >= 0


def _users_part(snapshot: Snapshot, keep_history: bool) -> tuple[Any, ...]:
    """Return a shard's log, its grades, and its users' vectors in each part."""
    history, rows = snapshot.history, slice(None if keep_history else 0)
    by_part = (whole(cast(Any, term.part).users.vectors) for term in snapshot.model.terms)
    return history.log().take(rows), history.grades[rows], *by_part
