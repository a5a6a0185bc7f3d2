"""Warn where a few users or pages decide something for all the others."""

import numpy as np

from .checks import warn
from .events import Events
from .ids import Coded
from .pairs import sums_by

# An id dominates with this share of a total, if that is also this many times the others' mean.
_DOMINANT_SHARE, _TIMES_USUAL, _FEWEST_IDS = 0.05, 25, 20
_FEW_SHARE = 0.02  # of the users


def warn_of_dominant(role: str, owners: Coded, values: np.ndarray | None, unit: str) -> None:
    """Warn if one user or session has much of the rows' total of some values; None counts rows."""
    sums = sums_by(owners.codes, values, len(owners.ids))
    warn_of_largest_share(role, owners.ids, sums, unit, sums.sum(), len(sums))


def warn_of_largest_share(
    role: str, ids: np.ndarray, sums: np.ndarray, unit: str, total: float, n_ids: int
) -> None:
    """Do as `warn_of_dominant`, given the sums of only some of all `n_ids`."""
    most = sums.max()
    usual = max((total - most) / max(n_ids - 1, 1), 1)
    if n_ids >= _FEWEST_IDS and most > max(_DOMINANT_SHARE * total, _TIMES_USUAL * usual):
        warn(
            f"The {role} {ids[[sums.argmax()]].tolist()[0]!r} has {most / total:.0%} of the log's "
            f"{unit}, and so sways all results. Check those rows, and drop them if they are a "
            f"bot's, or a placeholder's for unknown {role}s."
        )


def warn_of_few_above(events: Events, limit: float, consequence: str) -> None:
    """Warn if the signal exceeds a limit, but only for a few users."""
    n_users = events.shape[0]
    n_above = np.count_nonzero(sums_by(events.users, events.signal > limit, n_users))
    if n_users >= _FEWEST_IDS and 0 < n_above <= max(_FEW_SHARE * n_users, 1):
        warn(
            f"Only {n_above} of {n_users:,} users have a y above {limit:g}, up to "
            f"{events.signal.max():g}, but {consequence}"
        )
