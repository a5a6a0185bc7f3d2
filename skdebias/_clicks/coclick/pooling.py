"""Hold out sessions, pool rows by unordered pair, and cut the pairs into blocks for threads."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..._data.ids import Coded
from ..._data.pairs import group_pairs, look_up, offsets, sums_by
from ..._kernels import coclick
from ..._threads import Workers
from .rows import CoClicks

MAX_PROBED_ROWS = 300_000
_HELD_SHARE, _SMALL_LOG_HELD_SHARE, _SMALL_LOG = 0.1, 0.2, 5_000
_MIN_SESSIONS = 4
_MIN_HELD_CLICKS = 10
_BLOCK_SIZE = 1 << 15
_MAX_GROUPS = 64


class Pairs(NamedTuple):
    """Each pair's two items (int32), and its impressions, clicks and mean examination (float32)."""

    ends: np.ndarray
    sums: np.ndarray

    def take(self, which: np.ndarray) -> "Pairs":
        """Return the pairs with these numbers."""
        return Pairs(self.ends.take(which, axis=0), self.sums.take(which, axis=0))

    def by_item(self, values: np.ndarray | None, n_items: int, workers: Workers) -> np.ndarray:
        """Add up one value per pair over each item's pairs."""
        return np.add(*(sums_by(side, values, n_items) for side in self.ends.T))


def hold_out(
    rows: CoClicks, session: Coded | None, seed: int, workers: Workers
) -> np.ndarray | None:
    """Mark the rows to validate on, or return None if either side would have too few clicks.

    One page yields both a-b and b-a, so whole sessions are held out, or else whole pairs.
    """
    distinct = rows.anchors != rows.items
    n_clicks = rows.clicks.sum(where=distinct)
    share = min(
        _SMALL_LOG_HELD_SHARE if n_clicks < _SMALL_LOG else _HELD_SHARE, MAX_PROBED_ROWS / len(rows)
    )
    if session is None or len(session.ids) < _MIN_SESSIONS:
        held = rows.draw(share, seed, workers)
    else:
        ranks = np.random.default_rng(seed).permutation(len(session.ids))
        held = look_up(ranks < max(round(share * len(ranks)), 1), session.codes, workers)
    held &= distinct
    held_clicks = rows.clicks[held].sum()
    return held if _MIN_HELD_CLICKS <= held_clicks <= n_clicks / 2 else None


def presentation_weights(
    rows: CoClicks, shown: np.ndarray | None, power: float, workers: Workers
) -> np.ndarray | None:
    """Weigh rows by the inverse of a logged propensity or of a power of their pair's count."""
    if shown is None and power > 0:
        ends = np.minimum(rows.anchors, rows.items), np.maximum(rows.anchors, rows.items)
        groups = group_pairs(*ends, (len(rows.item_map),) * 2, workers)
        shown = (groups.reduce(rows.impressions(), "sum", workers) ** power)[groups.inverse()]
    if shown is None:
        return None
    weights = shown.min() / shown
    return weights / np.average(weights, weights=rows.counts)


def pool(
    rows: CoClicks,
    examination: np.ndarray,
    weights: np.ndarray | None,
    held: np.ndarray | None,
    ips_scale: float | None,
    workers: Workers,
) -> tuple[Pairs, np.ndarray]:
    """Sum the rows of each pair, and tell which sums are of held-out rows.

    Both losses come out in the one form that the kernel minimises: the IPS loss, of this multiple
    of click and probability, or with None the likelihood.
    """
    low, high = np.minimum(rows.anchors, rows.items), np.maximum(rows.anchors, rows.items)
    high <<= 1
    if held is not None:
        high |= held
    n_items = len(rows.item_map)
    groups = group_pairs(low, high, (n_items, 2 * n_items), workers)
    del low, high

    def total(*factors: np.ndarray | None) -> np.ndarray:
        given = [factor for factor in (*factors, weights) if factor is not None]
        if not given:
            return groups.counts()
        return groups.reduce(reduce(np.multiply, given), "sum", workers)

    sums = np.empty((len(groups.rows), 3), dtype=np.float32)
    sums[:, 0] = total(rows.counts)
    if ips_scale is not None:
        sums[:, 1], sums[:, 2] = ips_scale * total(rows.clicks / examination), ips_scale
    else:
        sums[:, 1], sums[:, 2] = total(rows.clicks), total(rows.counts, examination) / sums[:, 0]
    pairs = Pairs(np.column_stack([groups.rows, groups.columns >> 1]), sums)
    held_pairs = (groups.columns & 1).astype(bool)
    distinct = pairs.ends[:, 0] != pairs.ends[:, 1]  # an item's distance from itself is fixed
    if distinct.all() or not sums[distinct, 1].any():
        return pairs, held_pairs
    return pairs.take(np.flatnonzero(distinct)), held_pairs[distinct]


@dataclass(frozen=True)
class PairBlocks:
    """Pairs in shuffled blocks, training pairs first; the blocks of a round share no item."""

    pairs: Pairs
    n_training: int
    starts: np.ndarray
    rounds: list[list[int]]

    @classmethod
    def of(
        cls, pairs: Pairs, held: np.ndarray, n_items: int, seed: int, workers: Workers
    ) -> "PairBlocks":
        """Deal items into groups of equal work; a block joins two groups, or one with itself."""
        n_groups = 1 << (int(np.sqrt(2 * len(held) / _BLOCK_SIZE)) or 1).bit_length() - 1
        n_groups = min(n_groups, _MAX_GROUPS)
        group = np.empty(n_items, dtype=np.int16)
        busiest = np.argsort(-pairs.by_item(None, n_items, workers), kind="stable")
        group[busiest] = np.resize(np.r_[:n_groups, n_groups - 1 : -1 : -1], n_items)
        blocks = np.empty(len(held), dtype=np.int16)

        def place(part: slice) -> None:
            a, b = group.take(pairs.ends[part, 0]), group.take(pairs.ends[part, 1])
            blocks[part] = (held[part] * np.int16(n_groups) + np.minimum(a, b)) * n_groups
            blocks[part] += np.maximum(a, b)

        workers.slices(place, len(held))
        starts = offsets(sums_by(blocks, None, 2 * n_groups**2).astype(np.int64))
        order = np.zeros(len(held), dtype=np.int32)
        coclick.deal(blocks, starts, seed, order)
        dealt = Pairs(np.empty_like(pairs.ends), np.empty_like(pairs.sums))

        def move(part: slice) -> None:
            dealt.ends[part], dealt.sums[part] = pairs.take(order[part])

        workers.slices(move, len(held), 1 << 16)
        # With a power of two of groups, each value of a XOR b matches every group exactly once.
        rounds = [
            [a * n_groups + (a ^ turn) for a in range(n_groups) if a <= a ^ turn]
            for turn in range(n_groups)
        ]
        return cls(dealt, int(starts[n_groups**2]), starts, rounds)

    def training(self) -> Pairs:
        """Return the pairs that are not held out."""
        return Pairs(*(array[: self.n_training] for array in self.pairs))

    def block(self, number: int, held: bool) -> Pairs:
        """Return a block's training or held-out pairs."""
        at = number + held * len(self.rounds) ** 2
        part = slice(self.starts[at], self.starts[at + 1])
        return Pairs(self.pairs.ends[part], self.pairs.sums[part])
