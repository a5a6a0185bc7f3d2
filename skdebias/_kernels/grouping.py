"""Loops over grouped entries that NumPy has no fast form of."""

import numpy as np

from .jit import kernel

SUM, MAX, MEAN = 0, 1, 2
_SCANNED = 128  # so few values are counted faster than they are searched


@kernel
def scatter_buckets(
    rows: np.ndarray,
    columns: np.ndarray,
    first: int,
    bits: tuple[int, int, int],
    cursors: np.ndarray,
    keys: np.ndarray,
) -> None:
    """Write each entry's key at its bucket's cursor. The entries are numbered from `first`.

    The key holds so many `bits` of the row, the column and the number. The row's others are the
    bucket.
    """
    row_bits, column_bits, place_bits = bits
    for n in range(np.uint64(rows.size)):
        bucket, row = np.uint32(rows[n] >> row_bits), rows[n] & ((1 << row_bits) - 1)
        slot = np.uint64(cursors[bucket])
        cursors[bucket] += 1
        keys[slot] = ((row << column_bits | columns[n]) << place_bits) | (first + np.int64(n))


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
        below, upto, size, value = start, start, stop - start, values[n]
        while size > _SCANNED:  # two binary searches in step, without branches
            half = size >> 1
            below += half * (table[np.uint64(below + half)] < value)
            upto += half * (table[np.uint64(upto + half)] <= value)
            size -= half
        n_below = n_upto = np.int32(0)
        for step in range(np.uint64(size)):
            n_below = np.int32(n_below + (table[np.uint64(below) + step] < value))
            n_upto = np.int32(n_upto + (table[np.uint64(upto) + step] <= value))
        below, upto = below + n_below, upto + n_upto
        out[n] = (below + upto - 2 * start + (upto > below)) / (2 * (stop - start))


@kernel
def add_by_code(codes: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Add each value to ``out[code]``."""
    for n in range(np.uint64(codes.size)):
        out[np.uint32(codes[n])] += values[n]


@kernel
def mark_rows(indptr: np.ndarray, columns: np.ndarray, chosen: np.ndarray, out: np.ndarray) -> None:
    """Mark the rows of a CSR pattern that hold any `chosen` column."""
    row = 0
    for n in range(columns.size):
        if chosen[np.uint32(columns[n])]:
            while indptr[row + 1] <= n:
                row += 1
            out[row] = True


@kernel
def copy_ranges(
    starts: np.ndarray, indptr: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """Fill each CSR row of `out` with the values from its own start on."""
    for row in range(starts.size):
        first, place = np.uint64(starts[row]), np.uint64(indptr[row])
        for n in range(np.uint64(indptr[row + 1] - indptr[row])):
            out[place + n] = values[first + n]
