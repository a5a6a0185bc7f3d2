"""From prepared shards to a fitted model: the epochs, the relevance head and the trend."""

from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from .._algebra import balancing
from .._data.checks import warn
from .._fitting import OnEpoch
from .._models.calibrated import Calibrated
from .._models.factorization import Factorization, factor_model
from .._models.protocol import Model
from .._models.snapshot import Snapshot
from .._models.trended import Trended
from .._rankers.factors import Factors
from .._solvers.mf.normal_equations import NormalEquations
from .._solvers.mf.stopping import HOLD_OUT_EPOCHS, StoppingRule, probed_users
from .._solvers.mf.training import Schedule
from .._threads import SERIAL
from . import _passes, _shards
from ._als import Epoch, ShardedALS
from ._cluster import Cluster
from ._prepare import Prepared
from ._relevance import GatheredClicks, join_heads

_SHOWN = "aim_", "unobserved_weight_", "alpha_", "loss_curve_", "n_iter_"


class ShardedSnapshot(NamedTuple):
    """The items' side as a snapshot without users, and on the workers one with each shard's."""

    items_only: Snapshot
    parts: list[Future]

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        snapshot = self.items_only
        shown = {name: snapshot.attributes()[name] for name in _SHOWN}
        shown["item_ids_"] = snapshot.history.item_map.ids
        shown["item_factors_"] = snapshot.factors.scaled_items()
        return snapshot.grading.attributes() | shown


def solve(cluster: Cluster, data: Prepared, seed: int, on_epoch: OnEpoch) -> ShardedSnapshot:
    """Solve both heads, and end as a local fit does."""
    parameters = data.parameters
    solver = ShardedALS(cluster, data, parameters.schedule.n_components, seed)
    losses, held = _train(solver, parameters.schedule, on_epoch)
    users, _ = solver.solve_users()
    clicks, norm = _click_head(solver, users)
    if held is None or len(held.grades) == 0 or data.relevance is None:
        if parameters.aim:
            warn(
                f"aim={parameters.aim:g} needs more clicks with varied grades: serving "
                "aim='clicks'."
            )
        model, by_head = _wrapped(clicks, data.trend), [users]
    else:
        # Scores grow once the held-out clicks rejoin; theirs are put on the final scale.
        held = held._replace(users=norm * held.users)
        heads, stand_ins, means = join_heads(cluster, data, users, clicks, held)
        heads = heads.with_measured_aim(data.measured_aim)
        model = _wrapped(heads, data.trend).aimed(parameters.aim, stand_ins, SERIAL)
        model, by_head = model.with_core(factor_model(model).without_users()), [users, means]

    report = {"loss_curve_": losses, "n_iter_": len(losses), "validation_loss_curve_": None}
    report |= parameters.attributes()
    snapshot = Snapshot(data.grading, data.no_users, model, report, int(data.item_rows.sum()))
    parts = cluster.each(_shards.snapshot, data.shards, cluster.share(snapshot), *by_head)
    return ShardedSnapshot(snapshot, parts)


def _wrapped(model: Model, trend: np.ndarray | None) -> Model:
    """Wrap a model as `Snapshot.of` does, under a trend that the shards have added up."""
    return Calibrated(model) if trend is None else Trended.of(Calibrated(model), trend)


def _train(
    solver: ShardedALS, schedule: Schedule, on_epoch: OnEpoch
) -> tuple[list[float], GatheredClicks | None]:
    """Run the epochs, and return their losses and the clicks that the first ones did not see."""
    cluster, data = solver.cluster, solver.data
    rule = StoppingRule(schedule.tol, int(data.item_rows.sum()))
    losses, held = rule.losses, None
    n_holding = min(HOLD_OUT_EPOCHS, schedule.max_iter) if data.varied else 0
    while len(losses) < schedule.max_iter and not rule.has_stalled(n_holding):
        epoch = solver.epoch(hold_out=len(losses) < n_holding)
        losses.append(epoch.loss)
        on_epoch(epoch.loss)
        some_users = cluster.fetch(cluster.run(probed_users, epoch.users[0]))
        settled = rule.has_settled(some_users, epoch.items)
        if settled and len(losses) > n_holding:
            break
        if settled or len(losses) == n_holding:
            held, n_holding = _held_clicks(cluster, data, epoch), len(losses)
    return losses, held


def _held_clicks(cluster: Cluster, data: Prepared, epoch: Epoch) -> GatheredClicks:
    """Gather the held-out clicks, with scores as shares of the spectrum's norm."""
    shared = cluster.share(epoch.items), cluster.share(data.weigher)
    parts = cluster.gather(_shards.held_out, data.shards, epoch.users, *shared)
    held = GatheredClicks(
        *(np.concatenate(arrays, dtype=float) for arrays in zip(*parts, strict=True))
    )
    return held._replace(users=held.users / max(np.linalg.norm(epoch.spectrum), 1e-30))


def _click_head(solver: ShardedALS, users: list[Future]) -> tuple[Factorization, float]:
    """Return the click head without its users, and the norm of its spectrum."""
    data, k, item_gram = solver.data, solver.n_components, solver.item_gram()
    user_gram, user_sum = solver.cluster.total(_passes.user_moments, users)
    items = np.ascontiguousarray(solver.items[:, :k])
    mean_user = (user_sum[:k] / data.n_users).astype(np.float32)
    factors = Factors(items[:0], items, mean_user, items.mean(axis=0))
    penalties = solver.unobserved, data.parameters.unobserved_power, solver.ridge
    equations = NormalEquations(*penalties, False, data.item_mass, item_gram, data.item_rows)
    spectrum = balancing(user_gram[:k, :k], item_gram)[2]
    return Factorization(factors, data.weigher, equations), float(np.linalg.norm(spectrum))
