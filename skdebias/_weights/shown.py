"""Rows that were logged with their propensity, whether they were clicked or not.

They alone say how likely an item is to be clicked once it is shown: an older row is in the log
only because it was a click.
"""

from dataclasses import replace

import numpy as np

from .._data.events import EXAMINATIONS, PROPENSITY, SHOWN, SHOWN_CLICKS, Events

_LEAST_UNCLICKED = 0.1  # fewer zeros are dislikes in a log of clicks
_FEWEST_SHOWN = 300  # fewer cannot take over from the other rows' grades, and count like those


def with_shown_marked(events: Events) -> Events:
    """Mark the events that have a known propensity, before any others get an estimate."""
    if PROPENSITY not in events.extras:
        return events
    # The grades of an impression log are rates already.
    is_shown = ~np.isnan(events.extras[PROPENSITY]) & (EXAMINATIONS not in events.extras)
    marks = {SHOWN: is_shown, SHOWN_CLICKS: is_shown & (events.signal > 0)}
    return replace(events, extras=events.extras | {k: v.astype("f4") for k, v in marks.items()})


def n_shown(log: Events) -> int:
    """Count the events that were shown; 0 if nearly all are clicks, or grades say more."""
    if SHOWN not in log.extras:
        return 0
    n_rows = int(log.extras[SHOWN].sum(dtype=float))
    if n_shown_clicks(log) > (1 - _LEAST_UNCLICKED) * n_rows:
        return 0
    others = log.signal[log.extras[SHOWN] == 0]
    return 0 if n_rows < _FEWEST_SHOWN and len(others) and np.ptp(others) else n_rows


def n_shown_clicks(log: Events) -> int:
    """Count the clicks among them."""
    return int(log.extras[SHOWN_CLICKS].sum(dtype=float))


def shown_grades(log: Events, grades: np.ndarray) -> np.ndarray:
    """Return each pair's mean grade per showing, where one without a click counts as 0."""
    return grades * log.extras[SHOWN_CLICKS] / np.maximum(log.extras[SHOWN], 1)
