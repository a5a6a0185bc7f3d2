"""From prepared shards to a fitted model: the epochs, the relevance head and the trend."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from .._algebra import balancing
from .._fitting import OnEpoch
from .._rankers.factors import Factors
from .._serving.aiming import link_of
from .._serving.link import Link
from .._serving.snapshot import Snapshot
from .._solvers.evidence import CLICKS
from .._solvers.factorization import Factorization, Terms
from .._solvers.stopping import RankingWatch, probed_users, stalled
from .._solvers.training import HOLD_OUT_EPOCHS
from . import _passes, _shards
from ._als import Epoch, ShardedALS
from ._cluster import Cluster
from ._prepare import Prepared
from ._relevance import HeldClicks, two_heads

_SHOWN = "aim_", "unobserved_weight_", "alpha_", "loss_curve_", "n_iter_"


class ShardedSnapshot(NamedTuple):
    """The items' side as a snapshot without users, and on the workers one with each shard's."""

    items_only: Any
    parts: list[Future]

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        snapshot = self.items_only
        shown = {name: snapshot.attributes()[name] for name in _SHOWN}
        shown["item_ids_"] = snapshot.history.item_map.ids
        shown["item_factors_"] = snapshot.ranker.scaled_items()
        return snapshot.grading.attributes() | shown


def solve(
    cluster: Cluster, model: Any, data: Prepared, seed: int, on_epoch: OnEpoch
) -> ShardedSnapshot:
    """Minimise the objective and calibrate, as the parameters of `model` say."""
    solver = ShardedALS(cluster, data, model.n_components, seed)
    losses, held = _train(solver, model.max_iter, model.tol, on_epoch)
    users, _ = solver.solve_users()
    fitted, norm = _click_head(solver, users)
    report = {"loss_curve_": losses, "n_iter_": len(losses), "validation_loss_curve_": None}
    report |= data.setting.attributes()
    if held is None or len(held.grades) == 0 or data.relevance is None:
        snapshot = Snapshot(data.grading, data.no_users, fitted, Link(), report | {"aim_": CLICKS})
        if data.setting.aim:
            warnings.warn(
                f"aim={model.aim!r} needs more clicks with varied grades: serving aim='clicks'.",
                stacklevel=3,
            )
    else:
        # Scores grow once the held-out clicks rejoin; theirs are put on the final scale.
        heads = two_heads(cluster, data, users, fitted, held._replace(users=norm * held.users))
        snapshot = Snapshot(data.grading, data.no_users, heads, link_of(heads), report)
    snapshot = replace(snapshot, trend=data.trend)
    parts = cluster.each(_shards.snapshot, data.shards, users, cluster.share(snapshot))
    return ShardedSnapshot(snapshot, parts)


def _train(
    solver: ShardedALS, max_iter: int, tol: float | None, on_epoch: OnEpoch
) -> tuple[list[float], HeldClicks | None]:
    """Run the epochs, and return their losses and the clicks that the first ones did not see."""
    cluster, data = solver.cluster, solver.data
    watch = RankingWatch(tol, int(data.item_rows.sum()))
    n_holding = min(HOLD_OUT_EPOCHS, max_iter) if data.varied else 0
    losses: list[float] = []
    held = None
    while len(losses) < max_iter and not stalled(losses[n_holding:], tol):
        epoch = solver.epoch(hold_out=len(losses) < n_holding)
        losses.append(epoch.loss)
        on_epoch(epoch.loss)
        some_users = cluster.fetch(cluster.run(probed_users, epoch.users[0]))
        settled = watch.has_settled(some_users, epoch.items)
        if settled and len(losses) > n_holding:
            break
        if settled or len(losses) == n_holding:
            held, n_holding = _held_clicks(cluster, data, epoch), len(losses)
    return losses, held


def _held_clicks(cluster: Cluster, data: Prepared, epoch: Epoch) -> HeldClicks:
    """Gather the held-out clicks, with scores as shares of the spectrum's norm."""
    shared = cluster.share(epoch.items), cluster.share(data.weigher)
    parts = cluster.gather(_shards.held_out, data.shards, epoch.users, *shared)
    held = HeldClicks(*(np.concatenate(arrays, dtype=float) for arrays in zip(*parts, strict=True)))
    return held._replace(users=held.users / max(np.linalg.norm(epoch.spectrum), 1e-30))


def _click_head(solver: ShardedALS, users: list[Future]) -> tuple[Factorization, float]:
    """Return the click head without its users, and the norm of its spectrum."""
    data, k, item_gram = solver.data, solver.n_components, solver.item_gram()
    user_gram, user_sum = solver.cluster.total(_passes.user_moments, users)
    items = np.ascontiguousarray(solver.items[:, :k])
    mean_user = (user_sum[:k] / data.n_users).astype(np.float32)
    factors = Factors(items[:0], items, mean_user, items.mean(axis=0))
    settings = solver.unobserved, data.setting.unobserved_power, solver.ridge
    terms = Terms(*settings, False, data.item_mass, item_gram, data.item_rows)
    spectrum = balancing(user_gram[:k, :k], item_gram)[2]
    return Factorization(factors, data.weigher, terms), float(np.linalg.norm(spectrum))
