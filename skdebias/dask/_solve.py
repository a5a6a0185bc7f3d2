"""Alternating least squares across shards. Only arrays of the item factors' size ever travel."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from .._algebra import balancing, gramian, project
from .._fitting import OnEpoch
from .._kernels.simd import padded
from .._rankers.factors import Factors
from .._serving.aiming import link_of
from .._serving.link import Link
from .._serving.snapshot import Snapshot
from .._solvers.evidence import CLICKS
from .._solvers.factorization import Factorization, Terms
from .._solvers.rows import FixedSide
from .._solvers.stopping import stalled
from .._solvers.training import HOLD_OUT_EPOCHS
from . import _shards
from ._cluster import Cluster
from ._prepare import Prepared
from ._relevance import HeldClicks, two_heads

_START_SPREAD = 0.1
_ITEM_STEPS = 3


class ShardedSnapshot(NamedTuple):
    """The items' side as a snapshot without users, and on the workers one with each shard's."""

    items_only: Any
    parts: list[Future]

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        snapshot, shown = (
            self.items_only,
            ("aim_", "unobserved_weight_", "alpha_", "loss_curve_", "n_iter_"),
        )
        items = {"item_ids_": snapshot.history.item_map.ids}
        items["item_factors_"] = snapshot.model.ranker.items
        return (
            snapshot.grading.attributes()
            | items
            | {name: snapshot.attributes()[name] for name in shown}
        )


def solve(
    cluster: Cluster, model: Any, data: Prepared, seed: int, on_epoch: OnEpoch
) -> ShardedSnapshot:
    """Minimise the objective and calibrate, as the parameters of `model` say."""
    k, shards = model.n_components, data.shards
    a, ridge, mass = data.setting.unobserved_weight, data.setting.alpha, data.item_mass
    items = padded(_START_SPREAD * np.random.default_rng(seed).standard_normal((len(mass), k)))
    n_holding = min(HOLD_OUT_EPOCHS, model.max_iter) if data.varied else 0
    losses: list[float] = []
    held, held_norm = None, 1.0

    def solve_users(hold_out: bool) -> tuple[list[Future], np.ndarray, np.ndarray]:
        gram = gramian(items, mass)[:k, :k]
        fixed = cluster.share(FixedSide(items, mass, gram, a, ridge))
        users = cluster.each(_shards.solve_users, shards, fixed, hold_out)
        return users, cluster.total(_shards.user_moments, users)[0][:k, :k], gram

    while len(losses) < model.max_iter and not stalled(losses[n_holding:], model.tol):
        hold_out = len(losses) < n_holding
        users, *grams = solve_users(hold_out)
        user_map, item_map, spectrum = balancing(*grams)
        users, items = cluster.each(_shards.rebased, users, user_map), project(items, item_map)
        shared = cluster.share(items)
        if len(losses) + 1 == n_holding:
            weigher = cluster.share(data.weigher)
            parts = cluster.gather(_shards.held_out, shards, users, shared, weigher)
            held = [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
            held_norm = max(float(np.linalg.norm(spectrum)), 1e-30)

        # Each item has its own conjugate-gradient run; they share every pass over the shards.
        residual, diagonal, loss = cluster.total(_shards.gradient, shards, users, shared, hold_out)
        decay = mass[:, None] * padded((a * spectrum + ridge)[None]) + np.float32(1e-20)
        residual, diagonal = residual - decay * items, diagonal + decay
        direction, previous = np.zeros_like(items), np.zeros((len(items), 1), np.float32)
        for _ in range(_ITEM_STEPS):
            size = _row_dots(residual, residual / diagonal)
            direction = residual / diagonal + _ratio(size, previous) * direction
            shared = cluster.share(direction)
            product = cluster.total(_shards.curvature, shards, users, shared, hold_out)[0]
            product = product + decay * direction
            step, previous = _ratio(size, _row_dots(direction, product)), size
            items, residual = items + step * direction, residual - step * product
        loss += a * spectrum @ spectrum + 2 * ridge * spectrum.sum()
        losses.append(float(loss / data.item_rows.sum()))
        on_epoch(losses[-1])

    users, user_gram, item_gram = solve_users(False)
    items = np.ascontiguousarray(items[:, :k])
    mean_user = cluster.total(_shards.user_moments, users)[1][:k] / data.n_users
    factors = Factors(items[:0], items, mean_user.astype(np.float32), items.mean(axis=0))
    terms = Terms(a, data.setting.unobserved_power, ridge, False, mass, item_gram, data.item_rows)
    growth = np.linalg.norm(balancing(user_gram, item_gram)[2]) / held_norm
    report = {"loss_curve_": losses, "n_iter_": len(losses), "validation_loss_curve_": None}
    report |= data.setting.attributes()
    fitted: Any = Factorization(factors, data.weigher, terms)
    if held is None or len(held[0]) == 0 or data.relevance is None:
        link, report["aim_"] = Link(), CLICKS
        if data.setting.aim:
            warnings.warn(
                f"aim={model.aim!r} needs more clicks with varied grades: serving aim='clicks'.",
                stacklevel=3,
            )
    else:
        clicks = HeldClicks(*(array.astype(np.float64) for array in held))
        clicks = clicks._replace(users=growth * clicks.users)
        heads = fitted, data.relevance, clicks, data.no_users.item_map, data.setting.aim
        fitted = two_heads(cluster, shards, users, *heads)
        link = link_of(fitted)
    snapshot = Snapshot(data.grading, data.no_users, fitted, link, report)
    parts = cluster.each(_shards.snapshot, shards, users, cluster.share(snapshot))
    return ShardedSnapshot(snapshot, parts)


def _row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, right)[:, None]


def _ratio(top: np.ndarray, bottom: Any) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-30)
