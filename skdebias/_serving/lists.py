"""From a snapshot and a request in the user's own ids, to a frame of lists."""

from typing import Any

import numpy as np
import pandas as pd

from .._data.checks import check_choice, check_count, warn
from .._data.events import Log
from .._data.ids import IdMap, known_rows, read_ids
from .._rankers.protocol import UNKNOWN, Rules, Search, Skip
from .._recommender.snapshot import Audience, Snapshot
from .._threads import Workers
from .eligibility import (
    Caps,
    Eligibility,
    neighbor_candidates,
    read_eligibility,
    read_shared_eligibility,
)
from .exploration import Exploration
from .frames import lay_out
from .selection import Lists, select
from .visits import read_visit


def recommendations(
    snapshot: Snapshot,
    users: Any,
    k: int,
    workers: Workers,
    *,
    exclude_seen: bool | str = True,
    items: Any = None,
    exclude: Any = None,
    item_groups: Any = None,
    max_per_group: int | None = None,
    recent: Log | None = None,
    aim: float | None = None,
    exploration: Exploration | None = None,
) -> pd.DataFrame:
    """Answer `recommend`; `recent` is its history, from `read_history`."""
    check_count(k, "k")
    users, history, layout = read_ids(users, "users"), snapshot.history, snapshot.grading.layout
    users = users if len(users) else history.user_map.ids[:0]  # so that the column has their type
    rules = read_eligibility(users, history.item_map, layout, items, exclude, workers)
    rules = rules._replace(caps=Caps.of(item_groups, max_per_group, rules.item_map))
    only_clicks = _excludes_only_clicks(exclude_seen)

    def serve(audience: Audience, own: Eligibility) -> Lists:
        audience = audience if exclude_seen else audience.having_seen(None)
        return _lists(audience, own, len(history.item_map), k, exploration, workers)

    def fitted(rows: np.ndarray) -> Audience:
        audience = snapshot.audience(rows, workers, aim)
        return audience.having_seen(_clicks(history.of_rows(rows).log)) if only_clicks else audience

    rows = history.user_map.find(users, "users")
    if recent is None or len(users) == 0:
        lists = serve(fitted(rows), rules)
    else:
        places = recent.user_map.find(users, "users")
        given, others = np.flatnonzero(places != UNKNOWN), np.flatnonzero(places == UNKNOWN)
        if len(recent) and len(given) == 0 and (rows == UNKNOWN).any():
            warn("history has no row of these users, so it changes nothing.")
        folded = snapshot.folded_in(
            recent, history.user_map.find(recent.user_map.ids, "history"), workers, aim
        )
        folded = folded.having_seen(_clicks(recent)) if only_clicks else folded
        lists = serve(folded.take(places[given]), rules.take(given))
        if len(others):
            lists = Lists.joined(
                [(given, lists), (others, serve(fitted(rows[others]), rules.take(others)))]
            )
    return lay_out(lists, ("user", "item"), users, rules.item_map.ids)


def visit_recommendations(
    snapshot: Snapshot,
    items: Any,
    k: int,
    workers: Workers,
    *,
    exclude_seen: bool | str,
    among: Any,
    exclude: Any,
    item_groups: Any,
    max_per_group: int | None,
    aim: float,
    exploration: Exploration | None,
) -> pd.DataFrame:
    """Answer `recommend_for`."""
    check_count(k, "k")
    _excludes_only_clicks(exclude_seen)  # which all of a visit's items are
    items = items if isinstance(items, set | frozenset) else read_ids(items, "items")
    item_map, (log, grades) = snapshot.history.item_map, read_visit(snapshot, items, "items")
    rules = read_shared_eligibility(item_map, among, exclude)
    rules = rules._replace(caps=Caps.of(item_groups, max_per_group, rules.item_map))
    audience = snapshot.folded_in(log, np.array([UNKNOWN]), workers, aim, grades)
    if not exclude_seen:
        audience = audience.having_seen(None)
    elif len(rules.item_map) > len(item_map):  # an offered item may be new, and yet in the visit
        own = np.unique(rules.item_map.find(read_ids(items, "items"), "items"))
        audience = audience.having_seen(Skip.for_all(own[own != UNKNOWN], 1))
    lists = _lists(audience, rules, len(item_map), k, exploration, workers)
    return lay_out(lists, ("item",), None, rules.item_map.ids)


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


def _lists(
    audience: Audience,
    rules: Eligibility,
    n_known: int,
    k: int,
    exploration: Exploration | None,
    workers: Workers,
) -> Lists:
    lists = select(audience, rules, n_known, k, workers)
    lists = exploration.applied(lists, audience, rules, n_known, workers) if exploration else lists
    return lists._replace(scores=audience.mix.linked(audience.users[lists.queries], lists.scores))


def _excludes_only_clicks(exclude_seen: bool | str) -> bool:
    if isinstance(exclude_seen, str):
        check_choice(exclude_seen, "exclude_seen, if not True or False,", ["clicked"])
    return isinstance(exclude_seen, str)


def _clicks(log: Log) -> Skip:
    clicks = log.signal > 0
    return Skip.of_pairs(log.users[clicks], log.items[clicks], log.shape[0])
