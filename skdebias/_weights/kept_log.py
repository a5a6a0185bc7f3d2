"""What is left of a stored log once some users and items are forgotten."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data.history import History
from .._data.kept import KeptIds
from .stored_log import StoredLog


@dataclass(frozen=True, eq=False)
class KeptLog(StoredLog):
    """Who and what stays of the history `before`. The grader is learned from their rows alone."""

    before: History
    users: KeptIds
    items: KeptIds

    @classmethod
    def of(cls, stored: StoredLog, users: KeptIds, items: KeptIds) -> Self:
        """Drop the rows of all other users and items."""
        before, log = stored.history, stored.history.log()
        log = log.take(users.mask[log.users] & items.mask[log.items])
        if not log.signal.any():
            raise ValueError("No click would be left after forgetting these ids: drop the model.")
        user_rows, item_rows = (np.cumsum(side.mask, dtype=np.int32) - 1 for side in (users, items))
        log = replace(log, users=user_rows[log.users], items=item_rows[log.items])
        log = log.extended(users.ids(log.user_map), items.ids(log.item_map))
        data = stored.grading.regraded(log)
        history = replace(data.history(), n_added=before.n_added)
        exposure = stored.exposure and stored.exposure.restricted(users, items)
        return cls(data.grading, history, exposure, before, users, items)
