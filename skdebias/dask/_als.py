"""Alternating least squares across shards. Only arrays of the item factors' size ever travel."""

from typing import NamedTuple

import numpy as np
from distributed import Future

from .._algebra import balancing, gramian, leading_axes, project
from .._kernels.simd import padded
from .._solvers.mf.rows import FixedSide
from .._solvers.mf.start import curvatures, item_subspace
from .._threads import SERIAL
from . import _passes
from ._cluster import Cluster
from ._prepare import Prepared

_USER_STEPS, _LAST_USER_STEPS, _MOST_ITEM_STEPS = 3, 6, 3  # of conjugate gradients
_SHARE_LEFT = 0.1  # of the items' squared residual, which is not worth another pass
_START_OVER_RIDGE = 10  # the first items are so long that the ridge hardly shrinks the users
_TINY = np.float32(1e-20)


class Epoch(NamedTuple):
    """The users that an epoch solved, and the items after it, in the same basis."""

    users: list[Future]
    items: np.ndarray
    spectrum: np.ndarray
    loss: float


class ShardedALS:
    """The client's side of the fit: the items' vectors, padded."""

    def __init__(self, cluster: Cluster, data: Prepared, n_components: int, seed: int) -> None:
        self.cluster, self.data, self.n_components = cluster, data, n_components
        self.unobserved, self.ridge = data.parameters.unobserved_weight, data.parameters.alpha
        self.items = self._spectral_start(np.random.default_rng(seed))
        net_weights = cluster.total(_passes.net_weights, data.shards)[0]
        self.net_per_user = (net_weights.clip(0) / data.n_users).astype(np.float32)[:, None]

    def item_gram(self) -> np.ndarray:
        """Return the items' weighted Gramian."""
        return gramian(self.items, self.data.item_mass)[: self.n_components, : self.n_components]

    def solve_users(
        self, hold_out: bool = False, n_steps: int = _LAST_USER_STEPS
    ) -> tuple[list[Future], Future]:
        """Turn the items to their principal axes, send them, and solve the users."""
        spectrum, axes = np.linalg.eigh(self.item_gram())
        self.items = project(self.items, axes[:, ::-1])
        gram, terms = np.diag(spectrum[::-1].clip(0)), (self.unobserved, self.ridge)
        fixed = self.cluster.share(FixedSide(self.items, self.data.item_mass, gram, *terms))
        shards = self.data.shards
        return self.cluster.each(_passes.solve_users, shards, fixed, hold_out, n_steps), fixed

    def epoch(self, hold_out: bool) -> Epoch:
        """Solve the users, and then the items.

        The items are solved in the balanced basis, while the users stay as they are on the workers.
        Each item has its own conjugate-gradient run; they share every pass over the shards.
        """
        cluster, shards, k = self.cluster, self.data.shards, self.n_components
        users, fixed = self.solve_users(hold_out, _USER_STEPS)
        descent, loss, gram = cluster.total(_passes.gradient, shards, users, fixed, hold_out)
        user_map, item_map, spectrum = balancing(gram[:k, :k], self.item_gram())
        items, by_axis = project(self.items, item_map), padded(spectrum[None])

        decay = self.data.item_mass[:, None] * (self.unobserved * by_axis + self.ridge) + _TINY
        decay = decay.astype(np.float32)
        diagonal = decay + self.net_per_user * by_axis
        residual = project(descent, user_map) - decay * items
        direction, previous = np.zeros_like(items), np.zeros((len(items), 1), np.float32)
        enough = _SHARE_LEFT * _row_dots(residual, residual / diagonal).sum()
        for _ in range(_MOST_ITEM_STEPS):
            size = _row_dots(residual, residual / diagonal)
            if size.sum() < enough:
                break
            direction = residual / diagonal + _ratio(size, previous) * direction
            shared = cluster.share(project(direction, user_map.T))
            descent = cluster.total(_passes.curvature, shards, users, shared, hold_out)[0]
            product = decay * direction - project(descent, user_map)
            step, previous = _ratio(size, _row_dots(direction, product)), size
            items, residual = items + step * direction, residual - step * product
        self.items, n_rows = items, self.data.item_rows.sum()
        loss += self.unobserved * spectrum @ spectrum + 2 * self.ridge * spectrum.sum()
        return Epoch(users, project(items, user_map.T), spectrum, float(loss / n_rows))

    def _spectral_start(self, rng: np.random.Generator) -> np.ndarray:
        """Return the leading item vectors of the weighted targets. No user leaves the workers."""
        data = self.data
        curvature = curvatures(self.unobserved * data.n_users * data.item_mass, data.item_rows)

        def power_step(items: np.ndarray) -> np.ndarray:
            product = self.cluster.total(_passes.power_step, data.shards, self.cluster.share(items))
            return product[0] / curvature[:, None]

        k, active = self.n_components, data.item_rows > 0
        items = power_step(item_subspace(power_step, curvature, active, k, rng, SERIAL))
        items /= max(np.abs(items).max(), 1e-30)
        items = project(items, leading_axes(gramian(items, curvature), k))
        density = data.item_rows.sum() / data.n_users / len(items)
        wanted = max(_START_OVER_RIDGE * self.ridge / (self.unobserved + density), 1)
        largest = np.linalg.eigvalsh(gramian(items, data.item_mass))[-1]
        return items * np.float32(np.sqrt(wanted / max(largest, 1e-30)))


def _row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, right)[:, None]


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-30)
