"""Find the rows of an impression log that repeat a slot: one position of one page."""

import numpy as np

from .._threads import Workers
from .checks import warn
from .ids import Coded
from .outliers import warn_of_dominant
from .pairs import PairGroups, group_pairs


def in_page_order(session: Coded, position: Coded) -> bool:
    """Tell whether rows are sorted by page and position, with no slot twice."""
    pages, positions = session.codes, position.codes
    same_page = pages[1:] == pages[:-1]
    return bool(((pages[1:] > pages[:-1]) | (same_page & (positions[1:] > positions[:-1]))).all())


def warn_of_shared_slots(session: Coded, position: Coded, workers: Workers) -> None:
    """Warn if rows share a slot, for a reader that keeps them all."""
    if (slots := _shared_slots(session, position, workers)) is not None:
        warn(
            f"{len(slots.order) - len(slots.rows):,} row(s) share their session and position with "
            "another, and each counts as an impression on one page. Drop any that only repeat a "
            "click, and give each page an id of its own in session_col."
        )


def distinct_impressions(
    session: Coded, position: Coded, shown: list[Coded], clicks: np.ndarray, workers: Workers
) -> np.ndarray | slice:
    """Return the rows to keep: of those that show the same thing in one slot, a clicked one.

    `shown` has the columns that say what a row showed, such as its item and its context. Slots
    that hold different things are kept, with a warning.
    """
    warn_of_dominant("session", session, clicks, "clicks")
    if (slots := _shared_slots(session, position, workers)) is None:
        return slice(None)
    groups = slots
    for column in shown:
        shape = len(groups.rows), len(column.ids)
        groups = group_pairs(groups.inverse(), column.codes, shape, workers)
    if n_shared := len(groups.rows) - len(slots.rows):
        warn(
            f"{n_shared:,} row(s) share their session and position with another item, so a session "
            "seems to hold several pages. Give each page an id of its own in session_col."
        )
    if n_repeats := len(clicks) - len(groups.rows):
        warn(
            f"{n_repeats:,} row(s) repeat a session, position and item, as when a click is logged "
            "as a second row, and count as one impression. If they are separate pages, give each "
            "an id of its own in session_col."
        )
    # Within each group, the last row by clicks.
    return np.sort(np.lexsort((clicks, groups.inverse()))[groups.starts[1:] - 1])


def _shared_slots(session: Coded, position: Coded, workers: Workers) -> PairGroups | None:
    """Group the rows by slot; None if each has its own."""
    if in_page_order(session, position):
        return None
    shape = len(session.ids), len(position.ids)
    slots = group_pairs(session.codes, position.codes, shape, workers)
    return slots if len(slots.rows) < len(slots.order) else None
