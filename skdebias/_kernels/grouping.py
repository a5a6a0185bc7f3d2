"""Loops over grouped entries that NumPy has no fast form of."""

import numpy as np

from .jit import kernel

SUM, MAX, MEAN = 0, 1, 2


@kernel
def scatter_buckets(
    rows: np.ndarray,
    columns: np.ndarray,
    first: int,
    shift: int,
    column_bits: int,
    cursors: np.ndarray,
    keys: np.ndarray,
    order: np.ndarray,
) -> None:
    """Write each entry's packed key and position at its bucket's cursor."""
    for n in range(rows.size):
        bucket = np.uint32(rows[n] >> shift)
        slot = np.uint64(cursors[bucket])
        cursors[bucket] += 1
        keys[slot] = (np.int64(rows[n]) << column_bits) | columns[n]
        order[slot] = first + n


@kernel
def reduce_groups(
    values: np.ndarray, order: np.ndarray, starts: np.ndarray, rule: int, out: np.ndarray
) -> None:
    """Reduce ``values[order[starts[g]:starts[g + 1]]]`` to ``out[g]``."""
    for group in range(out.size):
        start, stop = np.uint32(starts[group]), np.uint32(starts[group + 1])
        result = values[np.uint32(order[start])]
        if stop - start > 1:
            for n in range(start + 1, stop):
                value = values[order[n]]
                result = max(result, value) if rule == MAX else result + value
            if rule == MEAN:
                result /= stop - start
        out[group] = result


@kernel
def rank_in_groups(
    indptr: np.ndarray, table: np.ndarray, groups: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Write each value's percentile among its group's sorted `table` entries; ties share theirs."""
    for n in range(out.size):
        start, stop = indptr[groups[n]], indptr[groups[n] + 1]
        below, upto, size = start, start, stop - start
        while size > 1:  # two binary searches in step, without branches
            half = size >> 1
            below += half * (table[np.uint64(below + half)] < values[n])
            upto += half * (table[np.uint64(upto + half)] <= values[n])
            size -= half
        below += table[below] < values[n]
        upto += table[upto] <= values[n]
        out[n] = (below + upto - 2 * start + (upto > below)) / (2 * (stop - start))


@kernel
def mark_rows(indptr: np.ndarray, columns: np.ndarray, chosen: np.ndarray, out: np.ndarray) -> None:
    """Mark the rows of a CSR pattern that hold any `chosen` column."""
    row = 0
    for n in range(columns.size):
        if chosen[np.uint32(columns[n])]:
            while indptr[row + 1] <= n:
                row += 1
            out[row] = True
