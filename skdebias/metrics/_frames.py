"""Judge ready-made lists, from any library, as if a model had ranked them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._data.checks import refuse_rows, warn
from .._data.history import History
from .._data.ids import Coded, IdMap
from .._data.pairs import sums_by
from .._data.table import Table
from .._rankers.protocol import UNKNOWN
from .._serving.wrappers import unwrap
from ._heldout import HeldOut, Options
from ._lists import JudgedLists, find_pairs, judged_users

_STRAY_SHARE = 0.001  # lists with fewer training items than this were meant to have none


def is_frame(model: Any) -> bool:
    """Tell ready-made lists from a model."""
    return hasattr(model, "shape") and not hasattr(model, "predict")


def by_name(models: Any, caller: str) -> Mapping[Any, Any]:
    """Name a model or frame, or each of a list of them."""
    if isinstance(models, Mapping):
        return models
    if hasattr(models, "shape") and "rank" not in _column_names(models):
        raise TypeError(f"{caller} takes the models first, then X and y.")
    models = list(models) if isinstance(models, list | tuple) else [models]
    names = ["lists" if is_frame(m) else type(unwrap(m)[0]).__name__ for m in models]
    return {
        name if names.count(name) == 1 else f"{name}-{names[: n + 1].count(name)}": model
        for n, (name, model) in enumerate(zip(names, models, strict=True))
    }


def _column_names(table: Any) -> list[Any]:
    return list(
        getattr(table, "column_names", getattr(table, "columns", []))
    )  # Arrow's, or others'


def read_lists(frame: Any, name: Any) -> tuple[Coded, Coded, np.ndarray]:
    """Read the users, items and ranks of a frame that has one list for each user."""
    table = Table(frame, f"the lists of {name!r}")
    if not {"user", "item", "rank"} <= set(table.names or []):
        raise ValueError(f"The lists of {name!r} need the columns user, item and rank.")
    at = {role: table.position(role, "column") for role in ("user", "item", "rank")}
    user, item, ranks = table.ids(at["user"]), table.ids(at["item"]), read_ranks(table, at["rank"])
    for role, codes in ("item", item.codes), ("rank", np.unique(ranks, return_inverse=True)[1]):
        repeated = np.ones(len(table), dtype=bool)
        repeated[np.unique(user.codes.astype(np.int64) << 32 | codes, return_index=True)[1]] = False
        refuse_rows(repeated, table.label(at[role]), f"a repeated {role} in one user's list")
    return user, item, ranks


def read_ranks(table: Table, position: int) -> np.ndarray:
    """Read a column of ranks."""
    ranks = table.numbers(position)
    bad = (ranks < 1) | (ranks != np.floor(ranks))
    refuse_rows(bad, table.label(position), "no whole rank that counts from 1", ranks)
    return ranks.astype(np.int64)


def frame_lists(
    options: Options, frame: Any, name: Any, held: HeldOut, beside: History | None
) -> JudgedLists:
    """Read lists. Their history is `interactions` less the held-out rows, or a model's `beside`."""
    if options.candidates == "observed":
        raise ValueError(
            f"candidates='observed' needs scores for given pairs, but {name!r} is lists."
        )
    log, (user, item, ranks) = held.log, read_lists(frame, name)
    history = _history(options, held, beside, item)
    users = log.user_map.locate(user, f"the user column of {name!r}")
    kept = (users != UNKNOWN) & (ranks <= options.k)
    places = (users[kept], ranks[kept] - 1)
    shape = (log.shape[0], int(ranks[kept].max(initial=1)))
    hits, found = np.full(shape, -1), np.full(shape, -1)
    among_held, in_catalogue = (
        known.locate(item, f"the item column of {name!r}")[kept]
        for known in (log.item_map, history.item_map)
    )
    hits[places] = find_pairs(log.users, log.items, users[kept], among_held, log.shape[1])
    found[places] = in_catalogue

    known = history.user_map.find(log.user_map.ids, "the user column") != UNKNOWN
    judged = judged_users(options, known, log)
    if n_missing := np.count_nonzero(
        judged & (np.bincount(users[kept], minlength=len(known)) == 0)
    ):
        warn(f"{name!r} has no list for {n_missing} of {judged.sum()} held-out users, who score 0.")
    seen, _ = history.of_users(log.user_map)
    items = history.item_map.find(log.item_map.ids, "the item column")[log.items]
    n_leaked = int(
        np.count_nonzero(find_pairs(log.users, items, seen.users, seen.items, seen.shape[1]) >= 0)
    )
    popularity = sums_by(history.items, None, seen.shape[1])
    n_idle = len(history.user_map) - int(known.sum())
    n_masked = max(int(np.count_nonzero(history.grades)) - n_leaked, 0)
    return JudgedLists(
        held, hits, found, judged, popularity, items, n_idle, n_masked, n_leaked, history
    )


def shared_rule(exclude_seen: bool | str, frames: dict[Any, JudgedLists]) -> bool:
    """Return the `exclude_seen` under which estimators compete fairly with ready-made lists."""
    keeping = [name for name, lists in frames.items() if _share_seen(lists) > _STRAY_SHARE]
    excluding = [name for name in frames if name not in keeping]
    if exclude_seen == "auto":
        exclude_seen = not keeping
    if unlike := keeping if exclude_seen else excluding:
        warn(
            f"The lists of {unlike[0]!r} {'hold' if exclude_seen else 'leave out'} their users' "
            f"training items, but the estimators are judged with exclude_seen={exclude_seen}, so "
            "the comparison is not like for like. Make all the lists under one rule."
        )
    return bool(exclude_seen)


def _share_seen(lists: JudgedLists) -> float:
    """Return the share of the listed items that are in their user's training rows."""
    assert lists.history is not None
    seen, _ = lists.history.of_users(lists.held.log.user_map)
    users = np.arange(len(lists.items))[:, None]
    places = find_pairs(seen.users, seen.items, users, lists.items, seen.shape[1])
    return int((places >= 0).sum()) / max(int((lists.items >= 0).sum()), 1)


def _history(options: Options, held: HeldOut, beside: History | None, listed: Coded) -> History:
    if (train := held.training()) is not None:
        users, items = (
            IdMap.of_sorted(known.ids[np.unique(codes)])
            for known, codes in ((train.user_map, train.users), (train.item_map, train.items))
        )
        return History.of(train.recoded(users, items), train.signal)
    if beside is not None:
        return beside
    if options.debias:
        raise ValueError("Debiasing lists alone needs the whole log: pass interactions=(X, y).")
    nothing = held.log.take(np.arange(0))
    catalogue = nothing.item_map.extended(listed.ids, "the lists' item column")
    return History.of(nothing.extended(nothing.user_map, catalogue), nothing.signal)
