"""Read which items each list may hold: `items`, `exclude` and `item_groups`."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from .._data.checks import check_count, refuse_rows
from .._data.derived import derived
from .._data.ids import Coded, IdMap, as_list, factorize, read_ids
from .._data.pairs import group_pairs, places_in_runs
from .._data.reading import PAIR
from .._data.table import Layout, Table
from .._rankers.protocol import UNKNOWN, Skip
from .._threads import Workers

NO_GROUP = -1
_MOST_REMEMBERED = 4


class Caps(NamedTuple):
    """A list holds at most `limit` items of each group; an item may have `NO_GROUP`."""

    groups: np.ndarray
    limit: int

    @classmethod
    def of(cls, item_groups: Any, limit: Any, items: IdMap) -> "Caps | None":
        """Read `item_groups` and `max_per_group`, for the items of a map."""
        if item_groups is None and limit is None:
            return None
        if item_groups is None or limit is None:
            raise ValueError("Give item_groups and max_per_group together.")
        check_count(limit, "max_per_group")
        if not isinstance(item_groups, Mapping | pd.Series):
            raise TypeError(
                "item_groups must be a mapping, or a pandas Series indexed by item, not "
                f"{type(item_groups).__name__}."
            )
        if isinstance(item_groups, pd.Series):
            ids, labels = read_ids(item_groups.index, "item_groups"), item_groups
        else:
            ids, labels = read_ids(list(item_groups), "item_groups"), list(item_groups.values())
        try:
            codes = pd.factorize(pd.Series(labels))[0]  # a missing label gives NO_GROUP
        except TypeError as error:
            raise ValueError(f"item_groups must give each item one group: {error}.") from error
        rows, groups = items.find(ids, "item_groups"), np.full(len(items) + 1, NO_GROUP)
        groups[rows] = codes  # the last place takes the ids that the map lacks
        conflicts = (groups[rows] != codes) & (rows != UNKNOWN)
        refuse_rows(conflicts, "item_groups", "an item that is in two groups", ids)
        if len(ids) and (rows == UNKNOWN).all():
            raise ValueError("No id of item_groups is an item of the model: index it by item.")
        return cls(groups[:-1], limit)

    def obeyed(self, queries: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Mark the entries of lists, given best first, that come before their group is full."""
        groups = self.groups[items]
        keys = queries.astype(np.int64) * (groups.max(initial=0) + 2) + groups
        order = np.argsort(keys, kind="stable")
        earlier = np.empty(len(keys), dtype=np.int64)
        earlier[order] = places_in_runs(keys[order])
        return (earlier < self.limit) | (groups == NO_GROUP)

    def longest_list(self, items: np.ndarray) -> int:
        """Return how many of these items one list can hold."""
        return int(self.obeyed(np.zeros(len(items)), items).sum())


class Eligibility(NamedTuple):
    """The rules of one request, by query and by row of `item_map`.

    The map is the model's, followed by any unknown items that were offered. `allowed` items are
    open to all, and None is every item. If there are `offers`, each query has only its own.
    """

    item_map: IdMap
    allowed: np.ndarray | None = None
    offers: Skip | None = None
    barred: Skip | None = None
    caps: Caps | None = None

    def take(self, queries: np.ndarray) -> "Eligibility":
        """Keep some queries."""
        offers, barred = (own and own.take(queries) for own in (self.offers, self.barred))
        return self._replace(offers=offers, barred=barred)


class _Pairs(NamedTuple):
    """Items, each for its row's user alone."""

    items: Coded
    users: Coded

    @classmethod
    def read(cls, value: Any, name: str, layout: Layout, workers: Workers) -> "_Pairs":
        if len(value) == 0:
            nothing = factorize(np.arange(0), name)
            return cls(nothing, nothing)
        table = Table(list(value) if isinstance(value, set | frozenset) else value, name)
        user, item = (table.ids(column, workers) for column in _pair_columns(table, layout))
        return cls(item, user)

    def by_query(self, queries: np.ndarray, known: IdMap, name: str, workers: Workers) -> Skip:
        users, items = self.users.codes, known.locate(self.items, name)
        if (unknown := items == UNKNOWN).any():
            users, items = users[~unknown], items[~unknown]
        pairs = group_pairs(users, items, (len(self.users.ids), len(known)), workers)
        own = Skip.of_pairs(pairs.rows, pairs.columns, len(self.users.ids) + 1)  # the last is empty
        return own.take(IdMap.of_sorted(self.users.ids).find(queries, f"users, beside {name},"))


def read_eligibility(
    users: np.ndarray, known: IdMap, layout: Layout, items: Any, exclude: Any, workers: Workers
) -> Eligibility:
    """Read `recommend`'s `items` and `exclude`, each a collection of ids or a table of pairs."""
    if _is_table(items):
        offered = _Pairs.read(items, "items", layout, workers)
        item_map = known.extended(offered.items.ids, "items")
        rules = Eligibility(item_map, offers=offered.by_query(users, item_map, "items", workers))
    else:
        rules = _open_to_all(known, items, "items")
    if not _is_table(exclude):
        return _barred_to_all(rules, known, exclude, len(users))
    excluded = _Pairs.read(exclude, "exclude", layout, workers)
    return rules._replace(barred=excluded.by_query(users, rules.item_map, "exclude", workers))


def read_shared_eligibility(known: IdMap, among: Any, exclude: Any) -> Eligibility:
    """Read `recommend_for`'s `among` and `exclude`, each a collection of ids."""
    return _barred_to_all(_open_to_all(known, among, "among"), known, exclude, 1)


def _open_to_all(known: IdMap, items: Any, name: str) -> Eligibility:
    """Allow only these items. The last few lists are remembered, by their content."""
    if items is None:
        return Eligibility(known)
    listed, remembered = as_list(items), _last_lists(known)
    with suppress(TypeError, ValueError):  # a value that is no id, for `find_listed` to name
        for earlier, extended, allowed in tuple(remembered):
            if earlier == listed:
                return Eligibility(extended or known, allowed)
    rows, unknown = known.find_listed(items, name)
    allowed = np.r_[rows, len(known) + np.arange(len(unknown), dtype=np.int32)]
    extended = known.extended(unknown, name) if len(unknown) else None
    if listed is not None and len(allowed) > 2:  # [0, 1] equals a mask, which is refused
        remembered.appendleft((listed, extended, allowed))
    return Eligibility(extended or known, allowed)


@derived
def _last_lists(known: IdMap) -> deque[tuple[list[Any], IdMap | None, np.ndarray]]:
    """Hold each list, the map with its unknown items if it has any, and its rows."""
    return deque(maxlen=_MOST_REMEMBERED)


def _barred_to_all(rules: Eligibility, known: IdMap, exclude: Any, n_queries: int) -> Eligibility:
    if exclude is None:
        return rules
    rows, unknown = known.find_listed(exclude, "exclude")
    offered = rules.item_map.find(unknown, "exclude")
    rows = np.concatenate([rows, np.sort(offered[offered != UNKNOWN])])
    return rules._replace(barred=Skip.for_all(rows, n_queries))


def neighbor_candidates(known: IdMap, among: Any, exclude: Any) -> np.ndarray | None:
    """Return the rows that `similar_items` may list, or None for all. Unknown ids are ignored."""
    if among is None and exclude is None:
        return None
    eligible = np.full(len(known) + 1, among is None)  # the last place takes the unknown ids
    for ids, name, verdict in (among, "among", True), (exclude, "exclude", False):
        if ids is not None:
            eligible[known.find(read_ids(ids, name), name)] = verdict
    return np.flatnonzero(eligible[:-1]).astype(np.int32)


def _is_table(value: Any) -> bool:
    if value is None:
        return False
    if isinstance(value, list | tuple | set | frozenset):
        return isinstance(next(iter(value), None), list | tuple | np.ndarray)
    if isinstance(value, pd.MultiIndex):
        return True
    return len(getattr(value, "shape", ())) == 2 or nw.dependencies.is_into_dataframe(value)


def _pair_columns(table: Table, layout: Layout) -> list[int]:
    """Find the user and the item by name; of two columns, either one implies the other."""
    names, found = table.names or [], []
    for role in PAIR:
        known = [name for name in reversed(layout.names_of(role)) if name in names]
        found.append(table.position(known[0], f"{role}_col") if known else None)
    user, item = found
    if user is not None and item is not None:
        return [user, item]
    if table.n_columns != 2:
        raise ValueError(
            f"{table.name} must be a list of ids, or a table of two columns, user and item, not "
            f"of {table.n_columns}."
        )
    return [1, 0] if user == 1 or item == 0 else [0, 1]
