"""Move items up a page only where their clicks leave little doubt."""

import numpy as np

from .jit import kernel


@kernel
def cautious_order(
    starts: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    margin: float,
    max_move: int,
    order: np.ndarray,
) -> None:
    """Rearrange `order`, which starts as 0, 1, 2, …, within each page's CSR range.

    Each slot, from the top, goes to the first row that is left, unless others lead it by `margin`
    standard deviations of their difference: then to the best of those. No row ends more than
    `max_move` places from where it was.
    """
    for page in range(starts.size - 1):
        for slot in range(starts[page], starts[page + 1]):
            first, best = order[slot], slot
            if slot - first < max_move:
                for place in range(slot + 1, starts[page + 1]):
                    other = order[place]
                    if other - slot > max_move:
                        break
                    lead = means[other] - means[first]
                    if means[other] > means[order[best]] and lead * lead > margin * margin * (
                        variances[other] + variances[first]
                    ):
                        best = place
            chosen = order[best]
            for place in range(best, slot, -1):
                order[place] = order[place - 1]
            order[slot] = chosen
