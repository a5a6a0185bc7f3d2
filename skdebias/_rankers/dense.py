"""The top-k of rankers that score the whole catalogue for a few queries at a time."""

from collections.abc import Callable

import numpy as np

from .._kernels import topk
from .._threads import SERIAL, Workers, serial_blas
from .protocol import UNKNOWN, Ranked, Rules, Skip, tie_keys

_BLOCK_SCORES = 1 << 20
_EVERY = np.empty(0, dtype=np.int32)

Fill = Callable[[np.ndarray, np.ndarray], None]
Exact = Callable[[np.ndarray, np.ndarray, Workers], np.ndarray]


def top_of_blocks(
    queries: np.ndarray,
    n_items: int,
    fill: Fill,
    exact: Exact,
    k: int,
    rules: Rules,
    workers: Workers,
) -> Ranked:
    """Select by what ``fill(queries, zeros)`` adds in float32; then score and sort by `exact`."""
    allowed, skip, tie_seeds = rules
    ranges, skipped = Skip.nothing(len(queries)) if skip is None else skip
    seeds = np.zeros(len(queries), np.int64) if tie_seeds is None else tie_seeds.astype(np.int64)
    shape = len(queries), min(int(k), n_items if allowed is None else len(allowed))
    found, scores = np.empty(shape, np.int32), np.empty(shape)
    if found.size == 0:
        return Ranked(found, scores)

    def rank(part: slice) -> None:
        own, values = found[part], scores[part]
        fill(queries[part], block := np.zeros((len(own), n_items), dtype=np.float32))
        filters = ranges[part], skipped, seeds[part]
        topk.select_from_rows(block, _EVERY if allowed is None else allowed, filters, (values, own))
        listed = own != UNKNOWN
        values[listed] = exact(queries[part].repeat(listed.sum(axis=1)), own[listed], SERIAL)
        ties = tie_keys(seeds[part].repeat(shape[1]), own.ravel()).reshape(own.shape)
        order = np.lexsort((ties, -values))
        own[:], values[:] = (np.take_along_axis(array, order, axis=1) for array in (own, values))

    with serial_blas():
        workers.slices(rank, len(queries), _BLOCK_SCORES // n_items + 1)
    return Ranked(found, scores)
