"""From a snapshot and a request in the user's own ids, to a frame of lists."""

from typing import Any

import numpy as np
import pandas as pd

from .._data.checks import check_count, warn
from .._data.events import Log
from .._data.ids import IdMap, known_rows, read_ids
from .._models.snapshot import Audience, Snapshot
from .._rankers.protocol import UNKNOWN, Rules, Search, Skip
from .._threads import Workers
from .eligibility import (
    Caps,
    Eligibility,
    neighbor_candidates,
    read_eligibility,
    read_shared_eligibility,
)
from .frames import lay_out
from .selection import Lists, select
from .visits import read_visit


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
        clickless, informed = (np.flatnonzero(of) for of in (folded.users < 0, folded.users >= 0))
        groups = [
            (given[informed], folded.take(informed)),
            (given[clickless], folded.take(clickless)._replace(ranker=snapshot.model.ranker)),
            (others, snapshot.audience(rows[others])),
        ]
        lists = Lists.joined(
            [(own, serve(group, rules.take(own))) for own, group in groups if len(own)]
        )
    return lay_out(lists, ("user", "item"), users, rules.item_map.ids, snapshot.model.link)


def visit_recommendations(
    snapshot: Snapshot, items: Any, k: int, workers: Workers, exclude_seen: bool, **given: Any
) -> pd.DataFrame:
    """Answer `recommend_for`; `given` has its other rules."""
    check_count(k, "k")
    item_map, (log, grades) = snapshot.history.item_map, read_visit(snapshot, items, "items")
    rules = read_shared_eligibility(item_map, given["among"], given["exclude"])
    rules = rules._replace(
        caps=Caps.of(given["item_groups"], given["max_per_group"], rules.item_map)
    )
    audience = snapshot.folded_in(log, np.array([UNKNOWN]), workers, grades)
    if not exclude_seen:
        audience = audience.having_seen(None)
    elif len(rules.item_map) > len(item_map):  # an offered item may be new, and yet in the visit
        own = np.unique(rules.item_map.find(read_ids(items, "items"), "items"))
        audience = audience.having_seen(Skip.for_all(own[own != UNKNOWN], 1))
    lists = select(audience, rules, len(item_map), k, workers)
    return lay_out(lists, ("item",), None, rules.item_map.ids, snapshot.model.link)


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
