"""Put each user's events in order. Events with the same time share their mean place."""

from typing import NamedTuple, Self

import numpy as np

from .._threads import SERIAL, Workers
from .events import TIME, Events
from .pairs import group_pairs, is_first, row_offsets

_FEW_EVENTS = 1000  # which NumPy sorts faster


class Order(NamedTuple):
    """Events sorted by user and time; those that tie keep the order in which they came."""

    rows: np.ndarray  # (n_events,): the event at each place
    half_steps: np.ndarray  # (n_events,): twice each place, or the mean of that over a tie

    @classmethod
    def of(cls, events: Events, workers: Workers = SERIAL) -> Self:
        """Sort events. Without times, all of a user's events tie."""
        users, times = events.users, events.extras.get(TIME, np.zeros(len(events)))
        if len(events) <= _FEW_EVENTS:
            rows = np.lexsort((times, users))
            firsts = is_first(users[rows]) | is_first(times[rows])
            starts = np.append(np.flatnonzero(firsts), len(rows))
        else:
            ranks = np.unique(times, return_inverse=True)[1].astype(np.int32)
            ties = group_pairs(users, ranks, (events.shape[0], len(events)), workers)
            rows, starts = ties.order, ties.starts.astype(np.int64)
        return cls(rows, (starts[:-1] + starts[1:] - 1).repeat(np.diff(starts)))

    def steps_back(self, users: np.ndarray) -> np.ndarray:
        """Return how far each event, in its first order, lies before its user's last."""
        users, steps = users[self.rows], np.empty(len(users), dtype=np.float32)
        indptr = row_offsets(users, users.max(initial=0) + 1)
        last_places = self.half_steps[indptr[1:][users] - 1]
        steps[self.rows] = (last_places - self.half_steps) / 2
        return steps
