"""The vectors of a model whose one member has vectors: their dot products are its scores."""

from dataclasses import replace
from typing import cast

import numpy as np

from .._algebra import project
from .._data.derived import derived
from .._data.patched import whole
from .._methods.protocol import Users
from .._methods.vectors import VectorPart
from .._rankers.factors import DotProducts, Spread
from .._threads import Workers, serial_blas
from .aim import CLICKS, RELEVANCE
from .model import Model, Units
from .projection import Projection, joint_users


def projected(model: Model, users: Users, workers: Workers) -> Model:
    """Measure the `Projection` of a model that has a relevance part, on some typical users."""
    rankers, ends = model.rankers(users, workers), []
    for aim in CLICKS, RELEVANCE:
        weights, units = model.weights(rankers, users, aim)
        sizes = cast(Units, units).units  # by which to divide, so that all users count alike
        ends.append(joint_users(rankers, weights) * (sizes.mean() / sizes)[:, None])
    items = whole(replace(model, trend=None).joint_items().vectors)
    known = whole(_member(model).items.vectors).any(axis=1)
    covariance = Spread.of(items[known] if known.any() else items).covariance
    return replace(model, projection=Projection.of(covariance, np.hstack(ends)))


def user_vectors(model: Model, users: Users, workers: Workers) -> np.ndarray:
    """Return some users' vectors, at the fitted aim."""
    with serial_blas():
        vectors = cast(DotProducts, model.mix(users, model.aim, workers).ranker).users
        maps = _maps(model)
        return vectors if maps is None else (vectors @ maps[0]).astype(np.float32)


@derived
def item_vectors(model: Model) -> np.ndarray:
    """Return every item's vector, at the fitted aim and times its trend."""
    if (maps := _maps(model)) is None:
        vectors, trend = whole(_member(model).items.vectors), model.trends()[0]
        return vectors if trend is None else vectors * trend[:-1, None]
    with serial_blas():
        vectors = project(whole(model.joint_items().vectors), maps[1])
    return np.ascontiguousarray(vectors[:, : maps[1].shape[1]])


def _member(model: Model) -> VectorPart:
    return cast(VectorPart, model.terms[0].part)


def _maps(model: Model) -> tuple[np.ndarray, np.ndarray] | None:
    return model.projection.maps(model.aim) if model.projection and model.aim else None
