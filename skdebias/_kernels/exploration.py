"""Draw substitutes for the slots of lists, without listing any user's eligible items."""

import numpy as np

from .jit import helper, kernel


@helper
def _search(values: np.ndarray, low: int, high: int, value: int) -> int:
    """Return the first place in a range of rising integers whose value is not below this one."""
    if low < high and values[high - 1] - values[low] == high - 1 - low:  # none is missing
        return min(low + max(value - values[low], 0), high)
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _insert(taken: np.ndarray, size: int, place: int) -> None:
    while size > 0 and taken[size - 1] > place:
        taken[size] = taken[size - 1]
        size -= 1
    taken[size] = place


@kernel
def draw_substitutes(
    offered: tuple[np.ndarray, np.ndarray],
    barred: tuple[np.ndarray, np.ndarray],
    starts: np.ndarray,
    listed: np.ndarray,
    draws: np.ndarray,
    spares_listed: bool,
    taken: np.ndarray,
    out: tuple[np.ndarray, np.ndarray],
) -> None:
    """Give each slot whose entry of `draws` is below 1 a different item from its query's pool.

    The pool is the query's range of `offered` items, less its range of `barred` ones (both sorted)
    and, if it `spares_listed`, less its CSR row of `listed`. A pool that is shorter than the list
    is filled up with blanks. `out` takes each slot's substitute, which stays -1 for a blank, and
    each query's size of pool. `taken` is scratch space, for the barred items and twice a list.
    """
    offer_ranges, offers = offered
    barred_ranges, barred_items = barred
    substitutes, sizes = out
    for query in range(sizes.size):
        first, last, n_taken = offer_ranges[query, 0], offer_ranges[query, 1], 0
        place = first
        for n in range(barred_ranges[query, 0], barred_ranges[query, 1]):
            place = _search(offers, place, last, barred_items[n])
            if place < last and offers[place] == barred_items[n]:
                taken[n_taken] = place
                n_taken += 1
        for slot in range(starts[query], starts[query + 1] if spares_listed else 0):
            _insert(taken, n_taken, _search(offers, first, last, listed[slot]))
            n_taken += 1
        sizes[query] = last - first - n_taken
        n_tickets = max(sizes[query], starts[query + 1] - starts[query])
        for slot in range(starts[query], starts[query + 1]):
            if draws[slot] < 1:
                place = first + min(int(draws[slot] * n_tickets), n_tickets - 1)
                n_tickets -= 1
                for n in range(n_taken):  # count only the places that are free
                    place += taken[n] <= place
                if place < last:
                    substitutes[slot] = offers[place]
                    _insert(taken, n_taken, place)
                    n_taken += 1
