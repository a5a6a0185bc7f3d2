"""Sort integer pairs and reduce their repeats: a coarse scatter, then radix sorts in cache."""

import numpy as np

from .jit import kernel

SUM, MAX, MEAN = 0, 1, 2
_DIGIT_BITS = 9


@kernel
def count_buckets(rows: np.ndarray, shift: int, counts: np.ndarray) -> None:
    """Count the entries in each bucket of ``2**shift`` consecutive rows."""
    for n in range(rows.size):
        counts[np.uint32(rows[n] >> shift)] += 1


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
def sort_bucket(keys: np.ndarray, order: np.ndarray, n_bits: int) -> int:
    """Sort both arrays, stably, by the keys' lowest bits; return the number of distinct keys."""
    source_keys, source_order = keys, order
    target_keys, target_order = np.empty_like(keys), np.empty_like(order)
    cursors = np.empty(1 << _DIGIT_BITS, np.uint32)
    mask = (1 << _DIGIT_BITS) - 1
    for shift in range(0, n_bits, _DIGIT_BITS):
        for digit in range(cursors.size):
            cursors[digit] = 0
        for n in range(keys.size):
            cursors[(source_keys[n] >> shift) & mask] += 1
        start = 0
        for digit in range(cursors.size):
            cursors[digit], start = start, start + cursors[digit]
        for n in range(keys.size):
            digit = (source_keys[n] >> shift) & mask
            slot = cursors[digit]
            cursors[digit] += 1
            target_keys[slot], target_order[slot] = source_keys[n], source_order[n]
        source_keys, target_keys = target_keys, source_keys
        source_order, target_order = target_order, source_order
    distinct, previous = 0, -1
    for n in range(keys.size):
        key = source_keys[n]
        keys[n], order[n] = key, source_order[n]
        distinct += key != previous
        previous = key
    return distinct


@kernel
def unpack_distinct(
    keys: np.ndarray,
    first: int,
    column_bits: int,
    rows: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Write each distinct sorted key's row, column and first position."""
    slot, previous = 0, -1
    for n in range(keys.size):
        if keys[n] != previous:
            previous = keys[n]
            rows[slot] = previous >> column_bits
            columns[slot] = previous & ((1 << column_bits) - 1)
            starts[slot] = first + n
            slot += 1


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
def add_by_code(codes: np.ndarray, values: np.ndarray | None, out: np.ndarray) -> None:
    """Add each value, or 1 if there are none, to ``out[code]``."""
    for n in range(codes.size):
        out[np.uint32(codes[n])] += 1.0 if values is None else values[n]


@kernel
def mark_rows(indptr: np.ndarray, columns: np.ndarray, chosen: np.ndarray, out: np.ndarray) -> None:
    """Mark the rows of a CSR pattern that hold any `chosen` column."""
    row = 0
    for n in range(columns.size):
        if chosen[np.uint32(columns[n])]:
            while indptr[row + 1] <= n:
                row += 1
            out[row] = True
