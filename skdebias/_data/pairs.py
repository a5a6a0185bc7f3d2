"""Group the repeats among integer pairs."""

from dataclasses import dataclass

import numpy as np

from .._kernels import grouping
from .._threads import SERIAL, Workers

RULES = {"sum": grouping.SUM, "max": grouping.MAX, "mean": grouping.MEAN}
_BUCKET_SIZE = 1 << 15
_MAX_BUCKETS = 1 << 11
_CHUNK = 1 << 20
_KEY_BITS = 63


@dataclass(frozen=True)
class PairGroups:
    """Distinct pairs in sorted order; pair g came from ``order[starts[g]:starts[g + 1]]``."""

    rows: np.ndarray
    columns: np.ndarray
    order: np.ndarray
    starts: np.ndarray

    def counts(self) -> np.ndarray:
        """Return how often each pair occurs."""
        return np.diff(self.starts)

    def inverse(self) -> np.ndarray:
        """Return, for each entry of the input, the number of its pair."""
        result = np.empty(len(self.order), dtype=np.int32)
        result[self.order] = np.repeat(np.arange(len(self.rows), dtype=np.int32), self.counts())
        return result

    def reduce(self, values: np.ndarray, rule: str, workers: Workers = SERIAL) -> np.ndarray:
        """Return each pair's "sum", "max" or "mean" of one value per entry, as float64."""
        if values.strides == (0,) and len(values):  # one value, broadcast: nothing to gather
            return (
                self.counts() * values[0] if rule == "sum" else np.full(len(self.rows), values[0])
            )
        values = np.ascontiguousarray(values, dtype=np.float64).view()
        values.flags.writeable = False  # one compiled signature for every caller
        out = np.empty(len(self.rows))

        def reduce_part(part: slice) -> None:
            starts = self.starts[part.start : part.stop + 1]
            if len(out) == len(values):  # no pair is repeated
                values.take(self.order[part], out=out[part], mode="clip")  # "raise" would copy
            else:
                grouping.reduce_groups(values, self.order, starts, RULES[rule], out[part])

        workers.slices(reduce_part, len(out))
        return out


def group_pairs(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], workers: Workers = SERIAL
) -> PairGroups:
    """Sort int32 pairs, all within `shape`, by row and then column, and find their repeats.

    They are first scattered into buckets of consecutive rows, each of which is sorted in cache. A
    key packs the row within its bucket, the column and the position, so a plain sort is stable.
    """
    n = len(rows)
    if n >= 2**31:
        raise ValueError(f"{n:,} rows are more than one process can index; see skdebias.dask.")
    row_bits, column_bits, place_bits = (max(int(size) - 1, 0).bit_length() for size in (*shape, n))
    shift = max(row_bits - min(n // _BUCKET_SIZE, _MAX_BUCKETS).bit_length(), 0)
    shift = min(shift, _KEY_BITS - column_bits - place_bits)
    n_buckets = 1 << (row_bits - shift)

    counts = np.reshape(
        workers.slices(lambda part: sums_by(rows[part] >> shift, None, n_buckets), n, _CHUNK),
        (-1, n_buckets),
    ).astype(np.int64)
    edges = offsets(counts.sum(axis=0))
    cursors = edges[:-1] + counts.cumsum(axis=0) - counts
    keys, order = np.empty(n, dtype=np.int64), np.empty(n, dtype=np.int32)

    def scatter(part: slice) -> None:
        bits, cursor = (shift, column_bits, place_bits), cursors[part.start // _CHUNK]
        grouping.scatter_buckets(rows[part], columns[part], part.start, bits, cursor, keys)

    def sort(bucket: slice) -> int:
        """Move the positions from the keys to `order`, and count the distinct pairs."""
        keys[bucket].sort()
        order[bucket] = keys[bucket] & ((1 << place_bits) - 1)
        keys[bucket] >>= place_bits
        return int(np.count_nonzero(is_first(keys[bucket])))

    workers.slices(scatter, n, _CHUNK)
    buckets = [slice(edges[b], edges[b + 1]) for b in range(n_buckets)]
    slots = offsets(workers.map(sort, buckets))
    rows, columns, starts = (np.empty(slots[-1] + extra, dtype=np.int32) for extra in (0, 0, 1))
    starts[-1] = n

    def unpack(b: int) -> None:
        distinct, part = keys[buckets[b]], slice(slots[b], slots[b + 1])
        if len(distinct) == len(rows[part]):
            starts[part] = np.arange(edges[b], edges[b + 1], dtype=np.int32)
        else:
            firsts = np.flatnonzero(is_first(distinct))
            distinct, starts[part] = distinct.take(firsts), edges[b] + firsts
        rows[part], columns[part] = distinct >> column_bits, distinct & ((1 << column_bits) - 1)
        rows[part] += b << shift

    workers.map(unpack, range(n_buckets))
    return PairGroups(rows, columns, order, starts)


def is_first(sorted_keys: np.ndarray) -> np.ndarray:
    """Mark the first of each run of equal keys."""
    result = np.ones(len(sorted_keys), dtype=bool)
    np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=result[1:])
    return result


def places_in_runs(sorted_keys: np.ndarray) -> np.ndarray:
    """Return each key's place, from 0, among those equal to it."""
    places = np.arange(len(sorted_keys))
    return places - np.maximum.accumulate(places * is_first(sorted_keys))


def offsets(counts: np.ndarray | list[int]) -> np.ndarray:
    """Return the int64 boundaries of consecutive runs with these lengths."""
    result = np.zeros(len(counts) + 1, dtype=np.int64)
    np.add.accumulate(counts, dtype=np.int64, out=result[1:])
    return result


def row_offsets(sorted_rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the CSR ``indptr`` of sorted row numbers."""
    return sorted_rows.searchsorted(np.arange(n_rows + 1, dtype=sorted_rows.dtype))


def expand_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate ``arange(start, start + length)`` for every start and length."""
    edges = offsets(lengths)
    return np.arange(edges[-1]) + np.repeat(starts - edges[:-1], lengths)


def sums_by(codes: np.ndarray, values: np.ndarray | None, size: int) -> np.ndarray:
    """Return ``np.bincount``'s sums, as floats, without its 64-bit copies of both inputs."""
    result, ones = np.zeros(size), np.ones(min(len(codes), _BUCKET_SIZE))
    for start in range(0, len(codes), _BUCKET_SIZE):  # copies of one type need one compilation
        part = slice(start, start + _BUCKET_SIZE)
        own = ones if values is None else values[part].astype(np.float64)
        grouping.add_by_code(codes[part].astype(np.int32), own, result)
    return result


def look_up(values: np.ndarray, codes: np.ndarray, workers: Workers) -> np.ndarray:
    """Return ``values[codes]`` without the 64-bit copy of all codes that NumPy would make."""
    return workers.fill(np.empty(len(codes), values.dtype), lambda part: values.take(codes[part]))
