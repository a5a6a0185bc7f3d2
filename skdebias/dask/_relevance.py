"""The relevance head on a cluster: priors from a sample, and items from every shard."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from distributed import Future

from .._data.events import Log
from .._data.history import History
from .._data.ids import IdMap
from .._models.factorization import Factorization
from .._models.two_heads.held_out import HeldOutClicks
from .._models.two_heads.projected import ClickPredictions, ProjectedHeads
from .._solvers.relevance.head import GradeTerms, RelevanceHead
from .._solvers.relevance.posterior import Entries, means_of
from .._threads import serial_blas
from ._cluster import Cluster
from ._prepare import Prepared
from ._shards import Shard, unknown_users

_SWEEPS = 2


class GatheredClicks(NamedTuple):
    """The held-out clicks of all shards, with the click head's vectors from before it saw them."""

    grades: np.ndarray  # (n_held,)
    theta: np.ndarray  # (n_held,)
    users: np.ndarray  # (n_held, padded n_components)
    items: np.ndarray  # likewise


class Joined(NamedTuple):
    """Both heads with a user for each held-out click, their rows, and the shards' users' means."""

    heads: ProjectedHeads
    history: History
    user_means: list[Future]


def join_heads(
    cluster: Cluster,
    data: Prepared,
    click_users: list[Future],
    clicks: Factorization,
    gathered: GatheredClicks,
) -> Joined:
    """Finish the relevance head on all rows, and join it to a click head that knows no user.

    The users of the held-out clicks stand in for all users, who never leave the workers.
    """
    head, terms = _finished_head(cluster, data)
    user_means = cluster.each(_user_means, data.shards, cluster.share(head))
    parts = cluster.gather(_held_rows, data.shards, click_users, user_means)
    items, vectors, means = map(np.concatenate, zip(*parts, strict=True))

    users, grades = np.arange(len(items), dtype=np.int32), gathered.grades
    estimated = data.weigher.estimator is not None
    scores = np.einsum("ij,ij->i", gathered.users, gathered.items)
    heads = ProjectedHeads.of(
        clicks.with_user_vectors(vectors),
        replace(head, user_means=means),
        HeldOutClicks(users, items, grades, gathered.theta, terms, estimated, were_held_out=True),
        ClickPredictions(scores, gathered.users, gathered.items),
        active=np.ones(len(users), dtype=bool),
    )
    log = Log(users, items, grades, IdMap.of_sorted(users), data.no_users.item_map)
    return Joined(heads, History.of(log, grades), user_means)


def _finished_head(cluster: Cluster, data: Prepared) -> tuple[RelevanceHead, GradeTerms]:
    """Solve every item under the sample's priors. Return the held-out clicks' terms too."""
    assert data.relevance is not None
    head, counts = data.relevance.head, data.item_rows
    mean_log_count = float(np.log(counts[counts > 0]).mean())
    head = replace(
        head, item_bias_prior=replace(head.item_bias_prior, mean_log_count=mean_log_count)
    )

    def sweep(head: RelevanceHead, hold_out: bool) -> RelevanceHead:
        sums = cluster.total(_item_sums, data.shards, cluster.share(head), hold_out)[0]
        return replace(head, item_moments=head.solve_items(np.arange(len(sums)), sums, counts))

    for _ in range(_SWEEPS):
        head = sweep(head, hold_out=True)
    parts = cluster.gather(_held_terms, data.shards, cluster.share(head))
    return sweep(head, hold_out=False), GradeTerms(*map(np.concatenate, zip(*parts, strict=True)))


def _solve_users(shard: Shard, head: RelevanceHead, hold_out: bool) -> tuple[Entries, np.ndarray]:
    log = shard.history.log()
    entries = head.scale.entries(log, shard.history.grades)
    if hold_out:
        entries.weights[shard.objective.held] = 0
    with serial_blas():
        return entries, head.solve_users(entries, unknown_users(log))


def _item_sums(shard: Shard, head: RelevanceHead, hold_out: bool) -> tuple[np.ndarray]:
    entries, moments = _solve_users(shard, head, hold_out)
    return (entries.transposed().sums(len(head.item_moments), moments),)


def _held_terms(shard: Shard, head: RelevanceHead) -> GradeTerms:
    entries, moments = _solve_users(shard, head, hold_out=True)
    held = entries.take(shard.objective.held)
    return GradeTerms.of(means_of(moments)[held.owners], head.item_means[held.others])


def _user_means(shard: Shard, head: RelevanceHead) -> np.ndarray:
    return means_of(_solve_users(shard, head, hold_out=False)[1]).copy()


def _held_rows(shard: Shard, vectors: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each held-out click's item, and its user's final click vector and relevance mean."""
    objective = shard.objective
    users = objective.users[objective.held]
    return objective.items[objective.held], vectors[users], means[users]
