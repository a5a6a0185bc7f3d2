"""Alternating least squares across shards. Only arrays of the item factors' size ever travel."""

import numpy as np
from distributed import Future

from .._algebra import balancing, gramian, project
from .._kernels.simd import padded
from .._methods.factors.parameters import FactorParameters
from .._methods.factors.rows import FixedSide
from . import _passes
from ._cluster import Cluster

_MOST_ITEM_STEPS = 3  # of conjugate gradients
_SHARE_LEFT = 0.1  # of the items' squared residual, which is not worth another pass
_TINY = np.float32(1e-20)


class ShardedALS:
    """The client's side of the fit: the items' vectors, padded, and their mass."""

    def __init__(
        self,
        cluster: Cluster,
        shards: list[Future],
        parameters: FactorParameters,
        items: np.ndarray,
        mass: np.ndarray,
        counts: np.ndarray,
        n_users: int,
    ) -> None:
        self.cluster, self.shards, self.items, self.mass = cluster, shards, items, mass
        self.unobserved, self.ridge = parameters.unobserved_weight, parameters.alpha
        self.n_components = parameters.schedule.n_components
        net = cluster.total(_passes.item_weights, shards)[0] - self.unobserved * mass * counts
        self.net_per_user = (net.clip(0) / n_users).astype(np.float32)[:, None]

    def item_gram(self) -> np.ndarray:
        """Return the items' weighted Gramian."""
        return gramian(self.items, self.mass)[: self.n_components, : self.n_components]

    def epoch(self) -> float:
        """Solve the users, and then the items. Return the loss between the two.

        The items are solved in the balanced basis, while the users stay as they are on the workers.
        Each item has its own conjugate-gradient run; they share every pass over the shards.
        """
        cluster, shards, k = self.cluster, self.shards, self.n_components
        spectrum, axes = np.linalg.eigh(self.item_gram())
        self.items, gram = project(self.items, axes[:, ::-1]), np.diag(spectrum[::-1].clip(0))
        fixed = cluster.share(FixedSide(self.items, self.mass, gram, self.unobserved, self.ridge))
        users = cluster.each(_passes.solve_users, shards, fixed)
        descent, loss, gram = cluster.total(_passes.gradient, shards, users, fixed)
        user_map, item_map, spectrum = balancing(gram[:k, :k], self.item_gram())
        items, by_axis = project(self.items, item_map), padded(spectrum[None])

        decay = self.mass[:, None] * (self.unobserved * by_axis + self.ridge) + _TINY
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
            descent = cluster.total(_passes.curvature, shards, users, fixed, shared)[0]
            product = decay * direction - project(descent, user_map)
            step, previous = _ratio(size, _row_dots(direction, product)), size
            items, residual = items + step * direction, residual - step * product
        self.items = items
        return float(loss + self.unobserved * spectrum @ spectrum + 2 * self.ridge * spectrum.sum())


def _row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", left, right)[:, None]


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 1e-30)
