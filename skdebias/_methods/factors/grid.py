"""Cut the entries into a grid of blocks that threads can work on without sharing a row."""

from collections.abc import Callable, Iterable

import numpy as np

from ..._data.pairs import look_up, offsets, sums_by
from ..._kernels.sgd import deal_to_blocks
from ..._threads import SERIAL, Workers
from .objective import Objective

_ENTRIES_PER_BLOCK = 150_000
_FEWEST_SHARED = 20_000  # fewer entries are not worth a second thread
_MAX_SIDE = 32


class BlockGrid:
    """Square blocks of about equal size, fixed by the data alone.

    A diagonal of blocks shares no user and no item, so its result is the same whichever threads
    run it, in whatever order.
    """

    def __init__(self, objective: Objective, seed: int, workers: Workers) -> None:
        n = len(objective)
        side = 2 ** round(np.log2(max(n / _ENTRIES_PER_BLOCK, 1)) / 2)
        self.side = min(max(side, 2 if n > _FEWEST_SHARED else 1), _MAX_SIDE)
        self.workers = workers
        counts, (indptr, items, *values) = objective.item_counts, objective.by_user
        block_of_item = ((counts.cumsum() - counts / 2) * self.side // n).astype(np.int32)
        block_of_item.clip(max=self.side - 1, out=block_of_item)
        cuts = indptr[indptr.searchsorted(np.arange(self.side + 1) * n // self.side)]
        source = objective.users, items, *values
        self.entries = tuple(np.empty_like(array) for array in source)
        self.edges = np.zeros((self.side, self.side + 1), dtype=np.int64)

        def fill(strip: int) -> None:
            start, stop = cuts[strip : strip + 2]
            blocks = look_up(block_of_item, items[start:stop], SERIAL)
            edges = start + offsets(sums_by(blocks, None, self.side).astype(np.int64))
            deal_to_blocks(source, start, blocks, seed, edges, np.zeros_like(edges), self.entries)
            self.edges[strip] = edges

        workers.map(fill, range(self.side))

    def sweep(self, visit: Callable[[int, int], float], diagonals: Iterable[int]) -> float:
        """Call ``visit(start, stop)`` on every block, and add up what it returns."""
        result = 0.0
        for diagonal in diagonals:
            columns = (np.arange(self.side) + diagonal) % self.side
            blocks = [edges[c : c + 2] for edges, c in zip(self.edges, columns, strict=True)]
            blocks.sort(key=lambda block: block[0] - block[1])  # the largest first
            result += sum(self.workers.map(lambda block: visit(*block), blocks))
        return result
