"""From a snapshot and a request in the user's own ids, to a frame of lists."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.checks import check_count
from .._data.events import Events, Log
from .._data.ids import IdMap, known_rows, read_ids
from .._data.reading import split_argument
from .._rankers.protocol import UNKNOWN, Ranked, Rules, Skip
from .._threads import Workers
from .snapshot import Audience, Snapshot

Search = Callable[[np.ndarray, int, Rules, Workers], Ranked]


class Candidates(NamedTuple):
    """The fitted rows that a list may hold, if not all, and the unknown ids that it may hold."""

    allowed: np.ndarray | None
    unknown: np.ndarray

    @classmethod
    def of(cls, known: IdMap, items: Any, exclude: Any) -> "Candidates":
        """Read `recommend`'s two lists of ids."""
        unknown = known.ids[:0]
        if items is None and exclude is None:
            return cls(None, unknown)
        eligible = np.full(len(known), items is None)
        if items is not None:
            items = read_ids(items, "items")
            rows = known.find(items, "items")
            eligible[rows[rows != UNKNOWN]] = True
            unknown = np.unique(items[rows == UNKNOWN])
        if exclude is not None:
            exclude = read_ids(exclude, "exclude")
            rows = known.find(exclude, "exclude")
            eligible[rows[rows != UNKNOWN]] = False
            kept = np.ones(len(unknown), dtype=bool)
            places = IdMap.of_sorted(unknown).find(exclude, "exclude")
            kept[places[places != UNKNOWN]] = False
            unknown = unknown[kept]
        return cls(np.flatnonzero(eligible).astype(np.int32), unknown)


def recommendations(
    snapshot: Snapshot,
    users: Any,
    k: int,
    workers: Workers,
    *,
    exclude_seen: bool = True,
    items: Any = None,
    exclude: Any = None,
    recent: Log | None = None,
) -> pd.DataFrame:
    """Answer `recommend`; `recent` is its history, from `read_history`."""
    check_count(k, "k")
    users, history = read_ids(users, "users"), snapshot.history
    candidates, item_map = Candidates.of(history.item_map, items, exclude), history.item_map
    if len(candidates.unknown):
        item_map = item_map.extended(candidates.unknown, "items")

    def rank(audience: Audience) -> Ranked:
        audience = audience if exclude_seen else audience.having_seen(None)
        ranked = audience.top_k(k, workers, candidates.allowed)
        if len(candidates.unknown):
            added = np.arange(len(history.item_map), len(item_map))
            ranked = _with_unknown_items(ranked, audience, added, k, workers)
        return ranked

    rows = history.user_map.find(users, "users")
    if recent is None:
        ranked = rank(snapshot.audience(rows))
    else:
        places = recent.user_map.find(users, "users")
        given = places != UNKNOWN
        if not given.any() and (rows == UNKNOWN).any():
            warnings.warn("history has no row of these users, so it changes nothing.", stacklevel=3)
        fitted_rows = history.user_map.find(recent.user_map.ids, "history")
        folded = snapshot.folded_in(recent, fitted_rows, workers).take(places[given])
        ranked = _interleaved(given, rank(folded), rank(snapshot.audience(rows[~given])))
    return lay_out(ranked, ("user", "item"), users, item_map.ids, snapshot.link)


def read_history(snapshot: Snapshot, history: Any, owner: str, workers: Workers) -> Log | None:
    """Return all the rows of the users in `recommend`'s history, under the fitted item map."""
    if history is None:
        return None
    X, y = split_argument(history, "history")
    if not sparse.issparse(X) and len(X) == 0:  # a visitor with no events yet
        return None
    events = snapshot.grading.read(X, y, snapshot.history, owner, workers, needs_time=False)
    events = events.recoded(events.user_map, snapshot.history.item_map)
    given = events.take(events.items != UNKNOWN).merged(snapshot.grading.aggregate, workers)
    stored, _ = snapshot.history.of_users(given.user_map)
    if len(stored) == 0:
        return given
    stored = stored.take(~np.isin(stored.keys(), given.keys()))
    return Events.stacked([stored, given]).merged("max")


def neighbors(
    search: Search, ids: Any, k: int, known: IdMap, role: str, workers: Workers
) -> pd.DataFrame:
    """List the neighbours of known users or items, as `role` says, without themselves."""
    rows = known_rows(ids, known, role)
    check_count(k, "k")
    ranked = search(rows, k, Rules(skip=Skip.themselves(rows)), workers)
    return lay_out(ranked, (role, "neighbor"), known.ids[rows], known.ids)


def lay_out(
    ranked: Ranked,
    columns: tuple[str, str],
    query_ids: np.ndarray,
    candidate_ids: np.ndarray,
    link: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> pd.DataFrame:
    """Lay lists out as rows of query, candidate, ``rank`` and ``score``."""
    queries, places = np.nonzero(ranked.found >= 0)
    data = {
        columns[0]: query_ids[queries],
        columns[1]: candidate_ids[ranked.found[queries, places]],
        "rank": places + 1,
        "score": link(ranked.scores[queries, places]),
    }
    return pd.DataFrame(data, copy=False)


def _with_unknown_items(
    ranked: Ranked, audience: Audience, added: np.ndarray, k: int, workers: Workers
) -> Ranked:
    """Let items that the ranker does not know, numbered `added`, compete at its fallback score."""
    users, added = audience.users, added[:k]
    fallback = audience.ranker.scores(users, np.full(len(users), UNKNOWN), workers)
    found = np.hstack([ranked.found, np.tile(added, (len(users), 1))])
    scores = np.hstack([ranked.scores, fallback[:, None].repeat(len(added), axis=1)])
    return Ranked(found, scores).best(k)


def _interleaved(first: np.ndarray, these: Ranked, others: Ranked) -> Ranked:
    """Join two groups' lists; `first` marks the places of the first group's."""
    order = np.argsort(np.concatenate([np.flatnonzero(first), np.flatnonzero(~first)]))
    return Ranked(*(np.vstack(parts)[order] for parts in zip(these, others, strict=True)))
