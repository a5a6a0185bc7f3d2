"""The relevance head on a cluster: priors from a sample, and items from every shard."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from .._data.events import Log
from .._data.history import History
from .._data.ids import IdMap
from .._graded.calibration import JudgedClicks
from .._solvers.factorization import Factorization
from .._solvers.heads import TwoHeads
from .._solvers.relevance import Parts, RelevanceHead
from .._solvers.variational import means_of
from .._threads import SERIAL, serial_blas
from ._cluster import Cluster
from ._prepare import Prepared
from ._shards import Shard, unknown_users

_SWEEPS = 2


class HeldClicks(NamedTuple):
    """The held-out clicks of all shards, with the click head's vectors from before it saw them."""

    grades: np.ndarray
    theta: np.ndarray
    users: np.ndarray
    items: np.ndarray


def two_heads(
    cluster: Cluster,
    data: Prepared,
    click_users: list[Future],
    click: Factorization,
    held: HeldClicks,
) -> TwoHeads:
    """Finish the head on all rows, and join it to the click head. The result knows no user."""
    shards, head, counts, aim = data.shards, data.relevance, data.item_rows, data.setting.aim
    assert head is not None
    typical = float(np.log(counts[counts > 0]).mean())
    head = replace(head, appeal_prior=replace(head.appeal_prior, typical=typical))

    def sweep(head: RelevanceHead, hold_out: bool) -> RelevanceHead:
        sums = cluster.total(_item_sums, shards, cluster.share(head), hold_out)[0]
        return head.with_item_sums(sums, counts)

    for _ in range(_SWEEPS):
        head = sweep(head, hold_out=True)
    unseen = cluster.gather(_unseen, shards, cluster.share(head))
    parts = Parts(*map(np.concatenate, zip(*unseen, strict=True)))
    head = sweep(head, hold_out=False)
    final = cluster.gather(_held_rows, shards, click_users, cluster.share(head))
    items, vectors, means = map(np.concatenate, zip(*final, strict=True))

    # The heads are judged and standardised on a log with one user for each held-out click.
    users, width = np.arange(len(items), dtype=np.int32), click.ranker.n_components
    log = Log(users, items, held.grades, IdMap.of_sorted(users), data.no_users.item_map)
    estimated = click.weigher.attributes()["propensity_"] is not None
    judged = JudgedClicks.of(
        log, held.grades, held.theta, parts, replace(head, users=means), estimated, True
    )
    sample = judged.sample(np.einsum("ij,ij->i", held.users, held.items), held.users, held.items)
    stand_in = replace(click, ranker=replace(click.ranker, users=vectors[:, :width].copy()))
    model = TwoHeads.of(stand_in, replace(head, users=means), sample, np.ones(len(users), bool))
    model = replace(model, trend=data.trend).aimed(
        model.automatic_aim if aim is None else aim, History.of(log, held.grades), SERIAL
    )
    offsets = None if model.ranker.offsets is None else model.ranker.offsets[-1:]
    ranker = replace(model.ranker, users=click.ranker.users, offsets=offsets)
    return replace(model, click=click, relevance=head, ranker=ranker)


def _user_moments(shard: Shard, head: RelevanceHead, hold_out: bool) -> tuple[Any, np.ndarray]:
    log = shard.history.log()
    entries = head.scale.entries(log, shard.history.grades)
    if hold_out:
        entries.weights[shard.objective.held] = 0
    with serial_blas():
        return entries, head.user_moments(entries, unknown_users(log))


def _item_sums(shard: Shard, head: RelevanceHead, hold_out: bool) -> tuple[np.ndarray]:
    entries, moments = _user_moments(shard, head, hold_out)
    return (entries.transposed().sums(len(head.item_moments), moments),)


def _unseen(shard: Shard, head: RelevanceHead) -> Parts:
    entries, moments = _user_moments(shard, head, hold_out=True)
    held = entries.take(shard.objective.held)
    return Parts.of(means_of(moments)[held.owners], head.items[held.others])


def _held_rows(shard: Shard, users: np.ndarray, head: RelevanceHead) -> tuple[np.ndarray, ...]:
    """Return each held-out click's item, and its user's final click vector and relevance mean."""
    entries, moments = _user_moments(shard, head, hold_out=False)
    held = entries.take(shard.objective.held)
    return held.others, users[held.owners], means_of(moments)[held.owners]
