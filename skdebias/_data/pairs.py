"""Group the repeats among integer pairs."""

from dataclasses import dataclass

import numpy as np

from .._kernels import grouping
from .._threads import SERIAL, Workers

RULES = {"sum": grouping.SUM, "max": grouping.MAX, "mean": grouping.MEAN}
_BUCKET_SIZE = 1 << 15
_MAX_BUCKETS = 1 << 11
_CHUNK = 1 << 20
_LOOK_UP_CHUNK = 1 << 17
_PACKED_BITS = 64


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
                out[part] = values.take(self.order[part])
            else:
                grouping.reduce_groups(values, self.order, starts, RULES[rule], out[part])

        workers.slices(reduce_part, len(out))
        return out


def group_pairs(
    rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], workers: Workers = SERIAL
) -> PairGroups:
    """Sort int32 pairs, all within `shape`, by row and then column, and find their repeats.

    They are first scattered into buckets of consecutive rows, each of which is sorted in cache.
    """
    n = len(rows)
    if n >= 2**31:
        raise ValueError(f"{n:,} rows are more than one process can index; see skdebias.dask.")
    row_bits, column_bits = (max(int(size) - 1, 0).bit_length() for size in shape)
    shift = max(row_bits - min(n // _BUCKET_SIZE, _MAX_BUCKETS).bit_length(), 0)
    n_buckets = 1 << (row_bits - shift)

    counts = np.reshape(
        workers.slices(lambda part: sums_by(rows[part] >> shift, None, n_buckets), n, _CHUNK),
        (-1, n_buckets),
    ).astype(np.int64)
    edges = offsets(counts.sum(axis=0))
    cursors = edges[:-1] + counts.cumsum(axis=0) - counts
    keys, order = np.empty(n, dtype=np.int64), np.empty(n, dtype=np.int32)

    def scatter(part: slice) -> None:
        cursor = cursors[part.start // _CHUNK]
        grouping.scatter_buckets(
            rows[part], columns[part], part.start, shift, column_bits, cursor, keys, order
        )

    workers.slices(scatter, n, _CHUNK)
    buckets = [slice(edges[b], edges[b + 1]) for b in range(n_buckets)]
    slots = offsets(workers.map(lambda b: _sort(keys[b], order[b], shift + column_bits), buckets))
    rows, columns, starts = (np.empty(slots[-1] + extra, dtype=np.int32) for extra in (0, 0, 1))
    starts[-1] = n

    def unpack(b: int) -> None:
        firsts, part = np.flatnonzero(_is_first(keys[buckets[b]])), slice(*slots[b : b + 2])
        distinct = keys[buckets[b]].take(firsts)
        rows[part], columns[part] = distinct >> column_bits, distinct & ((1 << column_bits) - 1)
        starts[part] = edges[b] + firsts

    workers.map(unpack, range(n_buckets))
    return PairGroups(rows, columns, order, starts)


def _sort(keys: np.ndarray, order: np.ndarray, key_bits: int) -> int:
    """Sort a bucket stably, in place, and count its distinct keys; only their low bits differ."""
    place_bits = len(keys).bit_length()
    if key_bits + place_bits < _PACKED_BITS:  # a plain sort is several times faster than argsort
        packed = (keys & ((1 << key_bits) - 1)) << place_bits | np.arange(len(keys))
        packed.sort()
        places = packed & ((1 << place_bits) - 1)
    else:
        places = keys.argsort(kind="stable")
    keys[:], order[:] = keys.take(places), order.take(places)
    return int(np.count_nonzero(_is_first(keys)))


def _is_first(sorted_keys: np.ndarray) -> np.ndarray:
    result = np.ones(len(sorted_keys), dtype=bool)
    result[1:] = sorted_keys[1:] != sorted_keys[:-1]
    return result


def offsets(counts: np.ndarray | list[int]) -> np.ndarray:
    """Return the int64 boundaries of consecutive runs with these lengths."""
    result = np.zeros(len(counts) + 1, dtype=np.int64)
    np.cumsum(counts, out=result[1:])
    return result


def row_offsets(sorted_rows: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the CSR ``indptr`` of sorted row numbers."""
    return np.searchsorted(sorted_rows, np.arange(n_rows + 1, dtype=sorted_rows.dtype))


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
    out = np.empty(len(codes), dtype=values.dtype)
    workers.slices(
        lambda part: np.copyto(out[part], values.take(codes[part])), len(out), _LOOK_UP_CHUNK
    )
    return out
