"""Count co-click pairs on a Dask DataFrame, for the local `CoClickEmbedding`."""

from typing import Any

import dask
import numpy as np
import pandas as pd

from .._data.checks import check_choice, check_count
from .._data.table import Column, Table
from .._threads import SERIAL
from ..preprocessing._coclick import ROLES, paired
from ._frames import by_key, header

_KEYS = ["anchor", "item", "position", "session"]
_FAN_IN = 8


def coclick_pairs(
    log: Any,
    pairing: str = "all",
    *,
    session_col: Column = "session",
    item_col: Column = "item",
    position_col: Column = "position",
    click_col: Column = "click",
    n_buckets: int = 8,
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Pair and count on the workers, and return the pooled rows.

    Fit them with ``CoClickEmbedding(count_col="count")``. They must fit in the client's memory:
    at most one per anchor, item, position and bucket, however long the log is.

    Parameters
    ----------
    log : Dask DataFrame
        One row per impression, partitioned in any way.
    pairing, session_col, item_col, position_col, click_col
        As for :func:`skdebias.preprocessing.coclick_pairs`; positions are required.
    n_buckets : int, default=8
        Sessions are hashed into this many buckets, which validation holds out whole.

    Returns
    -------
    X : DataFrame
        Columns ``anchor``, ``item``, ``position``, ``session`` (the bucket) and ``count``.
    y : ndarray
        The number of clicks in each row.
    groups : ndarray
        The bucket, for ``GroupKFold``.
    """
    check_choice(pairing, "pairing", ("all", "first", "previous"))
    check_count(n_buckets, "n_buckets")
    table = header(log, "log")
    given = {"session": session_col, "item": item_col, "position": position_col, "click": click_col}
    positions = {role: table.position(column, f"{role}_col") for role, column in given.items()}
    pages = by_key(log, positions, "session")
    parts = [dask.delayed(_count)(part, pairing, n_buckets) for part in pages.to_delayed()]
    while len(parts) > 1:
        parts = [dask.delayed(_pool)(parts[n : n + _FAN_IN]) for n in range(0, len(parts), _FAN_IN)]
    if (pooled := parts[0].compute()) is None:
        raise ValueError("The log gives no pair: no page has a click beside another item.")
    return pooled[[*_KEYS, "count"]], pooled["clicks"].to_numpy(), pooled["session"].to_numpy()


def _count(pages: pd.DataFrame, pairing: str, n_buckets: int) -> pd.DataFrame | None:
    if pages.empty:
        return None
    columns = {role: role for role in ROLES}
    X, y, sessions = paired(Table(pages, "log"), pairing, columns, [], SERIAL)
    buckets = (pd.util.hash_array(sessions) % n_buckets).astype(np.int64)
    return _pool([X.assign(session=buckets, count=1, clicks=y.astype(np.int64))])


def _pool(parts: list[pd.DataFrame | None]) -> pd.DataFrame | None:
    frames = [part for part in parts if part is not None and len(part)]
    return pd.concat(frames).groupby(_KEYS, as_index=False).sum() if frames else None
