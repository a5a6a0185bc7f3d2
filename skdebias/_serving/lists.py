"""From a snapshot and a request in the user's own ids, to a frame of lists."""

from typing import Any

import numpy as np
import pandas as pd

from .._data.checks import check_count, warn
from .._data.events import Events, Log
from .._data.ids import IdMap, known_rows, read_ids
from .._data.reading import split_argument
from .._data.table import has_no_rows
from .._models.snapshot import Audience, Snapshot
from .._rankers.protocol import UNKNOWN, Rules, Search, Skip
from .._threads import Workers
from .eligibility import Caps, Eligibility, neighbor_candidates, read_eligibility
from .frames import lay_out
from .selection import Lists, select


def recommendations(
    snapshot: Snapshot,
    users: Any,
    k: int,
    workers: Workers,
    *,
    exclude_seen: bool = True,
    items: Any = None,
    exclude: Any = None,
    item_groups: Any = None,
    max_per_group: int | None = None,
    recent: Log | None = None,
) -> pd.DataFrame:
    """Answer `recommend`; `recent` is its history, from `read_history`."""
    check_count(k, "k")
    users, history, layout = read_ids(users, "users"), snapshot.history, snapshot.grading.layout
    rules = read_eligibility(users, history.item_map, layout, items, exclude, workers)
    rules = rules._replace(caps=Caps.of(item_groups, max_per_group, rules.item_map))

    def serve(audience: Audience, own: Eligibility) -> Lists:
        audience = audience if exclude_seen else audience.having_seen(None)
        return select(audience, own, len(history.item_map), k, workers)

    rows = history.user_map.find(users, "users")
    if recent is None:
        lists = serve(snapshot.audience(rows), rules)
    else:
        places = recent.user_map.find(users, "users")
        given, others = np.flatnonzero(places != UNKNOWN), np.flatnonzero(places == UNKNOWN)
        if len(given) == 0 and (rows == UNKNOWN).any():
            warn("history has no row of these users, so it changes nothing.")
        fitted_rows = history.user_map.find(recent.user_map.ids, "history")
        folded = snapshot.folded_in(recent, fitted_rows, workers).take(places[given])
        groups = (given, folded), (others, snapshot.audience(rows[others]))
        lists = Lists.joined([(own, serve(group, rules.take(own))) for own, group in groups])
    return lay_out(lists, ("user", "item"), users, rules.item_map.ids, snapshot.model.link)


def read_history(snapshot: Snapshot, history: Any, owner: str, workers: Workers) -> Log | None:
    """Return all the rows of the users in `recommend`'s history, under the fitted item map."""
    if history is None:
        return None
    X, y = split_argument(history, "history")
    if has_no_rows(X):  # a visitor with no events yet
        return None
    grading = snapshot.grading
    events = grading.read(X, y, snapshot.history, owner, workers, lenient=True)
    events = events.recoded(events.user_map, snapshot.history.item_map)
    given = events.take(events.items != UNKNOWN).merged(grading.aggregate, workers)
    stored, _ = snapshot.history.of_users(given.user_map)
    if len(stored) == 0:
        return given
    if not given.counted:  # a y states the pair's whole signal, where a bare event adds to it
        stored = stored.take(~np.isin(stored.keys(), given.keys()))
    return Events.stacked([stored, given]).merged(grading.aggregate)


def neighbors(
    search: Search,
    ids: Any,
    k: int,
    known: IdMap,
    role: str,
    workers: Workers,
    among: Any = None,
    exclude: Any = None,
) -> pd.DataFrame:
    """List the neighbours of known users or items, as `role` says, without themselves."""
    rows = known_rows(ids, known, role)
    check_count(k, "k")
    rules = Rules(neighbor_candidates(known, among, exclude), Skip.themselves(rows))
    lists = Lists.of(search(rows, k, rules, workers))
    return lay_out(lists, (role, "neighbor"), known.ids[rows], known.ids)
