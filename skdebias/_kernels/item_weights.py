"""Item–item models: rows of a Gram matrix or of transitions, a regression per item, and scores.

Sparse matrices come as CSR tuples of (indptr, columns, values).
"""

import numpy as np

from .jit import helper, kernel
from .scalars import larger, smaller
from .simd import LANES, fma, load, padded_zeros, prefetch_entry, reaches, splat, store

N_BUCKETS, _BUCKET_SHIFT = 2048, 19  # positive floats up to 1, by exponent and four further bits
_AHEAD = 3  # users
_GROUPS_PER_KEPT = 3
_SCAN_COST = 16  # a scan of the whole row costs this many times less per item than a second walk
_TINY = np.finfo(np.float32).tiny
_MOST_STEPS, _TOLERANCE = 40, 1e-7


def row_scratch(n_items: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Return the `sums`, `found` and `buckets` that `gram_rows` and `transition_rows` work in."""
    found = np.empty(n_items + 1, dtype=np.int32), np.empty(n_items + 1, dtype=np.float32)
    return np.zeros(n_items, np.float32), found, np.empty(N_BUCKETS, np.int32)


def gram_scratch(n_items: int, n_kept: int) -> tuple:
    """Return `row_scratch`, and after it the `sums` again, folded into a padded matrix."""
    width = -(-max(_GROUPS_PER_KEPT * n_kept, 1) // LANES) * LANES
    folded = padded_zeros(-(-n_items // width), width)
    return folded.ravel(), *row_scratch(folded.size)[1:], folded


@helper
def _bucket(cosine: np.float32) -> int:
    return min(int(np.float32(cosine).view(np.int32)) >> _BUCKET_SHIFT, N_BUCKETS - 1)


@helper
def _lowest_bucket(cosines: np.ndarray, size: int, buckets: np.ndarray, room: int) -> tuple:
    """Return the bucket of the `room`-th largest of `size` values, and the room left for it."""
    if size <= room:
        return 0, room
    for bucket in range(N_BUCKETS):
        buckets[bucket] = 0
    for n in range(size):
        buckets[np.uint32(_bucket(cosines[n]))] += 1
    lowest = N_BUCKETS - 1
    while buckets[lowest] < room:
        room -= buckets[lowest]
        lowest -= 1
    return lowest, room


@helper
def _collect_large(folded: np.ndarray, found: tuple, buckets: np.ndarray, room: int) -> int:
    """Move a superset of the `room` largest positive sums to `found`, and zero all the sums.

    The `room`-th largest of the columns' maxima is a floor, which few vectors of sums reach.
    """
    (columns, cosines), (height, width), size = found, folded.shape, 0
    for column in range(width):
        cosines[column] = 0
    for row in range(height):
        for column in range(width):
            cosines[column] = larger(cosines[column], folded[row, column])
    lowest = _lowest_bucket(cosines, width, buckets, room)[0]
    floor = larger(np.int32(lowest << _BUCKET_SHIFT).view(np.float32), _TINY)
    for row in range(height):
        for d in range(0, width, LANES):
            if reaches(load(folded, row, d), splat(floor)):
                # Each place is overwritten until it holds a large sum, which takes no branch.
                for column in range(np.uint64(d), np.uint64(d + LANES)):
                    place, value = np.uint64(size), folded[row, column]
                    columns[place], cosines[place] = row * width + np.int64(column), value
                    size += value >= floor
            store(folded, row, d, splat(0))
    return size


@helper
def _keep_largest(found: tuple, size: int, buckets: np.ndarray, kept: tuple, row: int) -> None:
    """Copy as many of the first `size` entries as fit. Values within 6% may count as equal."""
    columns, cosines = found
    lowest, room = _lowest_bucket(cosines, size, buckets, kept[0].shape[1])
    place = 0
    for n in range(size):
        bucket = _bucket(cosines[n])
        if bucket > lowest or (bucket == lowest and room > 0):
            room -= bucket == lowest
            kept[0][row, place], kept[1][row, place] = columns[n], cosines[n]
            place += 1


@kernel
def gram_rows(
    first: int,
    by_item: tuple[np.ndarray, np.ndarray, np.ndarray],
    by_user: tuple[np.ndarray, np.ndarray, np.ndarray],
    head: np.ndarray,
    kept: tuple[np.ndarray, np.ndarray],
    sums: np.ndarray,
    found: tuple[np.ndarray, np.ndarray],
    buckets: np.ndarray,
    folded: np.ndarray,
) -> None:
    """Compute rows of XᵀX from item `first` on, without the diagonal; X's columns have norm ≤ 1.

    The leading items' block goes to `head`, and each row's largest entries to its row of `kept`,
    as columns and values. The rest is `gram_scratch`, in which `sums` is zero before and after.
    """
    (item_starts, users, own), (user_starts, items, values) = by_item, by_user
    room, last = kept[0].shape[1], users.size - 1
    for row in range(kept[0].shape[0]):
        item, work, size = first + row, 0, 0
        for n in range(item_starts[item], item_starts[item + 1]):
            # The users' rows lie all over the log, so waiting for them would take most of the time.
            prefetch_entry(user_starts, users[smaller(n + 2 * _AHEAD, last)])
            coming = users[smaller(n + _AHEAD, last)]
            for m in range(user_starts[coming], user_starts[coming + 1] + LANES - 1, LANES):
                prefetch_entry(items, m)
                prefetch_entry(values, m)
            start, stop, value = user_starts[users[n]], user_starts[users[n] + 1], own[n]
            work += stop - start
            for m in range(np.uint64(start), np.uint64(stop)):
                sums[np.uint32(items[m])] += value * values[m]
        sums[item] = 0
        if item < head.shape[0]:
            for other in range(head.shape[0]):
                head[item, other] = sums[other]
        if _SCAN_COST * work > sums.size:
            size = _collect_large(folded, found, buckets, larger(room, 1))
        else:
            for n in range(item_starts[item], item_starts[item + 1]):
                for m in range(user_starts[users[n]], user_starts[users[n] + 1]):
                    found[0][size], found[1][size] = items[m], sums[items[m]]
                    size += sums[items[m]] > 0
                    sums[items[m]] = 0
        if room:
            _keep_largest(found, size, buckets, kept, row)


@kernel
def transition_rows(
    occurrences: tuple[np.ndarray, np.ndarray],
    events: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    by_lag: np.ndarray,
    earlier: tuple[np.ndarray, np.ndarray, np.ndarray],
    priorities: np.ndarray,
    kept: tuple[np.ndarray, np.ndarray],
    sums: np.ndarray,
    found: tuple[np.ndarray, np.ndarray],
    buckets: np.ndarray,
) -> None:
    """Count, for each of some source items, the other items near it in the users' sequences.

    `occurrences` has a CSR row of event numbers for each source, and `earlier` one of counts to
    start from. `events` are in order, as items, weights, places in half steps, and whether they are
    new. Two that are not both old add their weights' product times `by_lag`, whose middle is a lag
    of 0. The counts that are largest times their items' `priorities` go to the source's row of
    `kept`. The rest is scratch space, in which `sums` is zero before and after.
    """
    (starts, numbers), (items, weights, places, is_new) = occurrences, events
    reach = by_lag.size // 2
    for row in range(kept[0].shape[0]):
        size = 0
        for n in range(earlier[0][row], earlier[0][row + 1]):
            found[0][size], sums[earlier[1][n]] = earlier[1][n], earlier[2][n]
            size += 1
        for n in range(starts[row], starts[row + 1]):
            event = numbers[n]
            for direction in -1, 1:
                other = event
                for _ in range(reach // 2):
                    other += direction
                    if not 0 <= other < items.size or abs(places[other] - places[event]) > reach:
                        break
                    item = np.uint32(items[np.uint64(other)])
                    lag = np.uint64(reach + places[np.uint64(other)] - places[event])
                    if item != items[event] and by_lag[lag] and (is_new[event] or is_new[other]):
                        found[0][size] = item
                        size += sums[item] == 0
                        sums[item] += weights[event] * weights[np.uint64(other)] * by_lag[lag]
        largest = np.float32(0)
        for n in range(size):
            found[1][n] = sums[found[0][n]] * priorities[found[0][n]]
            largest = max(largest, found[1][n])
        for n in range(size):
            found[1][n] /= largest
        _keep_largest(found, size, buckets, kept, row)
        for n in range(min(size, kept[0].shape[1])):
            kept[1][row, n] = sums[kept[0][row, n]]
        for n in range(size):
            sums[found[0][n]] = 0


@helper
def _conjugate_gradients(system: np.ndarray, size: int, work: np.ndarray) -> None:
    """Solve (I + system)·x = work[1] into work[0]; stop where the system is not positive."""
    solution, residual, direction, product = work[0], work[1], work[2], work[3]
    first = previous = np.float32(0)
    for step in range(_MOST_STEPS):
        length = np.float32(0)
        for a in range(size):
            length += residual[a] * residual[a]
        first = max(first, length)
        if not length > _TOLERANCE * first:
            break
        momentum, previous, bending = length / previous if step else 0, length, np.float32(0)
        for a in range(size):
            direction[a] = residual[a] + momentum * direction[a]
            product[a] = direction[a]
        for d in range(0, size, LANES):
            even, odd = load(work, 3, d), splat(0)
            for a in range(0, size, 2):
                even = fma(splat(direction[a]), load(system, a, d), even)
                odd = fma(splat(direction[a + 1]), load(system, a + 1, d), odd)
            store(work, 3, d, fma(splat(1), even, odd))
        for a in range(size):
            bending += direction[a] * product[a]
        if not bending > 0:
            break
        for a in range(size):
            solution[a] += length / bending * direction[a]
            residual[a] -= length / bending * product[a]


@kernel
def regress_on_neighbors(
    neighbors: np.ndarray,
    cosines: np.ndarray,
    head: np.ndarray,
    tail: tuple[np.ndarray, np.ndarray, np.ndarray],
    places: np.ndarray,
    system: np.ndarray,
    work: np.ndarray,
    matches: np.ndarray,
) -> None:
    """Replace each item's `cosines` with its `neighbors` by its coefficients on them.

    A row of `neighbors` is ascending, and then -1. The Gram matrix has a unit diagonal, `head` as
    its leading block, and the sparse rows of `tail` for the other items. `places` is -1 before and
    after; `system` (square) and `work` (four rows) are padded scratch space, and `matches` has room
    for one more than a row of `neighbors`.
    """
    starts, columns, values = tail
    for row in range(neighbors.shape[0]):
        size = 0
        while size < neighbors.shape[1] and neighbors[row, size] >= 0:
            places[neighbors[row, size]] = size
            size += 1
        for d in range(0, size, LANES):
            for a in range(size + size % 2):
                store(system, a, d, splat(0))
            for a in range(4):
                store(work, a, d, splat(0))
        for a in range(size):
            item, work[1, a] = neighbors[row, a], cosines[row, a]
            if item < head.shape[0]:
                for b in range(a):
                    cosine = head[item, neighbors[row, b]]
                    system[a, b], system[b, a] = cosine, cosine
            else:
                coming, n_matches = neighbors[row, smaller(a + 1, size - 1)], np.uint64(0)
                for n in range(starts[coming], starts[coming + 1], LANES):
                    prefetch_entry(columns, n)
                for n in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                    matches[n_matches] = n  # overwritten until it is a match, which takes no branch
                    n_matches += np.uint64(places[np.uint32(columns[n])] >= 0)
                for match in range(n_matches):
                    entry = np.uint64(matches[match])
                    place = np.uint32(places[np.uint32(columns[entry])])
                    system[a, place], system[place, a] = values[entry], values[entry]
        _conjugate_gradients(system, size, work)
        for a in range(size):
            cosines[row, a], places[neighbors[row, a]] = work[0, a], -1


@helper
def _row(weights: tuple, item: int) -> tuple:
    """Return the range of an item's row, and the columns and values in which that lies."""
    places, base, patch = weights[0], weights[1:4], weights[4:]
    place, n_base = places[item] if places.size else item, base[0].size - 1
    (starts, columns, values), row = (base, place) if place < n_base else (patch, place - n_base)
    return starts[row], starts[row + 1], columns, values


@kernel
def add_rows(
    rows: np.ndarray,
    indptr: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    weights: tuple,
    out: np.ndarray,
) -> None:
    """Add x·B to each row of `out`, where x is one of these `rows` of a CSR matrix.

    B comes as a `Patched` table's places, then its base's arrays and its patch's. With no places,
    it is the base.
    """
    for row in range(out.shape[0]):
        for n in range(indptr[rows[row]], indptr[rows[row] + 1]):
            value = values[n]
            start, stop, columns, entries = _row(weights, items[n])
            for m in range(np.uint64(start), np.uint64(stop)):
                out[row, np.uint32(columns[m])] += value * entries[m]


@kernel
def pair_sums(
    rows: np.ndarray,
    indptr: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    targets: np.ndarray,
    weights: tuple,
    lows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add (x·B)[target] for each pair, in double precision; B's rows must be sorted.

    A run of pairs with the same x searches each row of B in step, so that no search waits for its
    own last load. `lows` is scratch space for where each has got to.
    """
    first = 0
    for last in range(out.size):
        if last + 1 < out.size and rows[last + 1] == rows[last]:
            continue
        run = np.uint64(first), np.uint64(last + 1)
        for n in range(indptr[rows[last]], indptr[rows[last] + 1]):
            start, stop, columns, entries = _row(weights, items[n])
            span = stop - start
            for pair in range(*run):
                lows[pair] = start
            while span > 1:
                half = span >> 1
                for pair in range(*run):
                    lows[pair] += half * (columns[np.uint64(lows[pair] + half)] <= targets[pair])
                span -= half
            for pair in range(*run):
                if span and columns[np.uint64(lows[pair])] == targets[pair]:
                    out[pair] += np.float64(values[n]) * entries[np.uint64(lows[pair])]
        first = last + 1
