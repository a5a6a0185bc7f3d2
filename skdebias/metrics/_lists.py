"""Rank once for every held-out user, with any model, and note where their held-out rows landed."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.checks import warn
from .._data.events import TIME, Log
from .._data.history import History
from .._data.pairs import sums_by
from .._data.reading import PAIR, split_argument
from .._data.splitting import held_out_pairs
from .._data.table import Table
from .._data.times import read_times
from .._rankers.protocol import UNKNOWN, Ranked, Rules, Skip, tie_keys
from .._recommender.snapshot import Snapshot
from .._serving.mixins import ServingMixin
from .._serving.wrappers import transformed, unwrap
from .._state import snapshot_of
from .._threads import Workers
from ._heldout import HeldOut, Options, Reader, read_held_out
from ._predictions import predictions
from ._warnings import warn_of_time_split

_HIDDEN_SHARE = 0.25
_UNKNOWN_TO_WARN, _UNKNOWN_IF_WRONG_SPLIT = 0.5, 0.9  # shares of the held-out rows
_PAIRS_PER_CALL = 1 << 18


class JudgedLists(NamedTuple):
    """One list per user of `held`."""

    held: HeldOut
    hits: np.ndarray  # the held-out row at each rank, or -1
    items: np.ndarray  # the catalogue's row at each rank, or -1
    judged: np.ndarray  # False for the users who are skipped as unknown
    popularity: np.ndarray  # each catalogue item's number of training rows
    held_items: np.ndarray  # the catalogue's row of each held-out row's item, or -1
    n_idle_users: int = 0  # known users without held-out rows
    n_masked: int = 0  # training clicks that are not among the held-out rows
    n_leaked: int = 0  # held-out rows that the model was trained on
    history: History | None = None  # the training rows, by which the catalogue is numbered
    served: np.ndarray | None = None  # `items` as `recommend` lists them, if that was asked for
    is_barred: Any = np.False_  # whether each held-out row is left out of the lists, as seen


def make_lists(
    options: Options, estimator: Any, X: Any, y: Any, sample_weight: Any, served: bool = False
) -> JudgedLists:
    """Rank with a recommender or any regressor, perhaps inside searches and Pipelines."""
    model, steps = unwrap(estimator)
    columns = {} if sample_weight is None else {"sample_weight": sample_weight}
    if not isinstance(model, ServingMixin):
        return _regressor_lists(options, estimator, X, y, columns)
    snapshot = snapshot_of(model)
    strangers, recent = sparse.issparse(X) and _holds_strangers(snapshot, X.shape), None
    reader = Reader(steps, snapshot.grading.layout, type(model).__name__)
    held = read_held_out(options, reader, X, y, columns, strangers)
    if (
        options.debias
        and options.interactions is None
        and TIME in snapshot.grading.layout.positions
    ):
        _warn_if_later(snapshot, reader, X)
    if strangers:
        hidden = held_out_pairs(held.log.users, _HIDDEN_SHARE, 1)
        recent = held.log.take(~hidden).recoded(held.log.user_map, snapshot.history.item_map)
        recent, held = recent.take(recent.items >= 0).merged("max"), held.take(hidden)
    with Workers(model.n_jobs) as workers:
        return recommender_lists(options, snapshot, held, workers, recent, served)


def _warn_if_later(snapshot: Snapshot, reader: Reader, X: Any) -> None:
    table = Table(transformed(reader.steps, X))
    if not reader.layout.lacks(table, TIME):
        position = reader.layout.find(table, [*PAIR, TIME], reader.owner)[-1]
        times = read_times(table.series(position), table.label(position))[0]
        warn_of_time_split(times, snapshot.history.extras[TIME])


def _holds_strangers(snapshot: Snapshot, shape: tuple[int, int]) -> bool:
    """Tell whether a matrix has another height than the model had in `fit`, or has now."""
    layout, history = snapshot.grading.layout, snapshot.history
    n_users, n_items = len(history.user_map), len(history.item_map)
    if shape[1] != n_items and (layout.n_matrix_rows is None or shape[1] != layout.n_columns):
        raise ValueError(f"X has {shape[1]} columns, but the model has {n_items} items.")
    if shape[0] in (n_users, layout.n_matrix_rows):
        return False
    if extras := [role for role in history.extras if role in layout.positions]:
        raise ValueError(f"New users need a column for {extras[0]}_col, which a sparse X lacks.")
    return True


def recommender_lists(
    options: Options,
    snapshot: Snapshot,
    held: HeldOut,
    workers: Workers,
    recent: Log | None = None,
    served: bool = False,
) -> JudgedLists:
    """Rank for the model's own users, or, given their `recent` rows, for strangers."""
    known, log = snapshot.history, held.log
    rows = known.user_map.find(log.user_map.ids, "the user column")
    items = known.item_map.find(log.item_map.ids, "the item column")[log.items]
    if recent is None:
        judged = judged_users(options, rows >= 0, log)
        audience = snapshot.audience(rows, workers)
        n_idle = len(known.user_map) - int(np.count_nonzero(rows >= 0))
    else:
        judged, n_idle = np.ones(len(rows), dtype=bool), 0
        audience = snapshot.folded_in(recent, np.full(len(rows), UNKNOWN), workers)
    n_items = len(known.item_map)
    masked_users, masked_items = audience.seen.pairs()
    scored = find_pairs(log.users, items, masked_users, masked_items, n_items) >= 0
    listed, is_barred = None, np.zeros(len(log), dtype=bool)
    if options.candidates == "observed":
        scores = audience.ranker.scores(audience.users[log.users], items, workers)
        hits = _rank_rows(log, scores, options.k)
        found = np.append(items, -1)[hits]
    else:
        only_repeats = np.count_nonzero(scored) == len(log)
        if not options.exclude_seen or (options.exclude_seen == "auto" and only_repeats):
            audience = audience.having_seen(None)
        is_barred = audience.seen.holds(log.users, items.clip(0))
        found = audience.top_k(options.k, workers, tie_seeds=np.arange(1, len(rows) + 1)).found
        hits = find_pairs(log.users, items, np.arange(len(rows))[:, None], found, n_items)
        listed = audience.top_k(options.k, workers).found if served else None
    n_masked = int(np.count_nonzero(known.grades) - np.count_nonzero(scored))
    popularity = sums_by(known.items, None, n_items)
    return JudgedLists(
        held,
        hits,
        found,
        judged,
        popularity,
        items,
        n_idle,
        max(n_masked, 0),
        int(scored.sum()),
        known,
        listed,
        is_barred,
    )


def _regressor_lists(
    options: Options, estimator: Any, X: Any, y: Any, columns: dict
) -> JudgedLists:
    """Rank by `predict`; the training rows are taken to be `interactions` less the held-out."""
    observed = options.candidates == "observed"
    if observed:
        columns = columns | {"prediction": predictions(estimator, X)}
    elif options.interactions is None:
        raise ValueError(
            f"To rank the catalogue with {type(estimator).__name__}, which is not a skdebias "
            "recommender, pass the whole log as interactions=(X, y)."
        )
    held = read_held_out(options, None, X, y, columns)
    log, whole = held.log, held.whole or held.log
    n_users, n_items = log.shape[0], whole.shape[1]
    items = whole.item_map.find(log.item_map.ids, "the item column")[log.items]
    users = log.user_map.find(whole.user_map.ids, "interactions")[whole.users]
    train = find_pairs(log.users, items, users, whole.items, n_items) < 0
    if observed:
        hits = _rank_rows(log, log.extras["prediction"], options.k)
        found = np.append(items, -1)[hits]
    else:
        own = train & (users >= 0) & bool(options.exclude_seen)
        seen = sparse.csr_array((own[own], (users[own], whole.items[own])), (n_users, n_items))
        found = _rank_catalogue(options, estimator, log, seen)
        hits = find_pairs(log.users, items, np.arange(n_users)[:, None], found, n_items)
    popularity = sums_by(whole.items, train, n_items)
    n_idle, n_masked = max(whole.shape[0] - n_users, 0), int((whole.signal[train] > 0).sum())
    return JudgedLists(
        held, hits, found, np.ones(n_users, bool), popularity, items, n_idle, n_masked
    )


def _rank_catalogue(options: Options, estimator: Any, log: Log, seen: Any) -> np.ndarray:
    """Predict every item for a few users at a time, in tables shaped like `interactions`."""
    source = split_argument(options.interactions, "interactions")[0]
    table = Table(source)
    users = table.ids(table.position(options.user_col, "user_col"))
    items = table.ids(table.position(options.item_col, "item_col"))
    user_rows, item_rows = (np.unique(side.codes, return_index=True)[1] for side in (users, items))
    if not np.isin(log.user_map.ids, users.ids).all():
        raise ValueError("interactions must be the whole log, held-out users included.")
    wanted = user_rows[users.ids.searchsorted(log.user_map.ids)]
    # A column that is constant within users describes the user; any other is the item's.
    codes = (pd.factorize(np.asarray(table.column(n)))[0] for n in range(table.n_columns))
    of_user = [(column == column[user_rows][users.codes]).all() for column in codes]
    of_user[table.position(options.item_col, "item_col")] = False

    n_items, parts = len(item_rows), []
    for start in range(0, len(wanted), step := _PAIRS_PER_CALL // n_items + 1):
        batch = np.arange(start, min(start + step, len(wanted)))
        rows = np.tile(item_rows, len(batch)), wanted[batch].repeat(n_items)
        scores = predictions(estimator, table.gathered([rows[int(side)] for side in of_user]))
        rules = Rules(skip=Skip.of_rows(seen.indptr, seen.indices, batch), tie_seeds=batch + 1)
        parts.append(Ranked.of_scores(scores.reshape(len(batch), n_items), options.k, rules).found)
    return np.vstack(parts)


def judged_users(options: Options, known: np.ndarray, log: Log) -> np.ndarray:
    """Mark the held-out users who count, given which of them are known."""
    if options.unknown_users == "score":
        return np.ones(len(known), dtype=bool)
    share = 1 - known[log.users].mean() if options.unknown_users == "raise" else 0
    finding = f"{share:.0%} of the held-out rows are from users whom the model has not seen"
    advice = (
        "After a split by time, pass unknown_users='skip' or 'score'. Otherwise split within "
        "users, with cv=PairKFold() (and shuffle=True in a learning curve)."
    )
    if share > _UNKNOWN_IF_WRONG_SPLIT:
        raise ValueError(f"{finding}. {advice}")
    if share >= _UNKNOWN_TO_WARN:
        warn(f"{finding}, and are skipped. {advice}")
    return known


def _rank_rows(log: Log, scores: np.ndarray, k: int) -> np.ndarray:
    """Return each user's best rows, with ties in random order."""
    order = np.lexsort((tie_keys(log.users + 1, log.items), -scores, log.users))
    places = np.arange(len(log)) - log.indptr()[log.users]
    hits = np.full((log.shape[0], min(k, places.max(initial=0) + 1)), -1)
    hits[log.users[places < k], places[places < k]] = order[places < k]
    return hits


def find_pairs(
    users: np.ndarray, items: np.ndarray, wanted_users: Any, wanted_items: Any, n_items: int
) -> np.ndarray:
    """Return the position of each wanted pair among the given ones, or -1; -1 matches nothing."""
    keys = np.append(np.where(items >= 0, users.astype(np.int64) * n_items + items, -2), -2)
    wanted = wanted_users.astype(np.int64) * n_items + wanted_items
    wanted[(wanted_items < 0) | (wanted_users < 0)] = -1
    order = np.argsort(keys, kind="stable")
    positions = order[keys[order].searchsorted(wanted).clip(max=len(keys) - 1)]
    return np.where(keys[positions] == wanted, positions, -1)
