"""Side features: read a table keyed by id, and align it with a log's ids."""

from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from .arrow import plain_arrow
from .checks import refuse_rows
from .encoding import Encoding
from .events import Log
from .ids import IdMap, factorize, read_ids
from .table import Layout, Table, has_no_rows

USERS, ITEMS = 0, 1  # the places of the two sides, in any pair of values


class Features(NamedTuple):
    """Encoded features, with one row per id."""

    ids: np.ndarray
    design: Any
    encoding: Encoding

    def aligned(self, known: IdMap, name: str) -> Self:
        """Give every known id a row, in order; an id without features gets zeros."""
        rows = known.find(self.ids, name)
        placing = sparse.csr_array(
            (np.ones(len(rows), np.float32), (rows, np.arange(len(rows)))), (len(known), len(rows))
        )
        return self._replace(ids=known.ids, design=placing @ self.design)


Sides = tuple[Features | None, Features | None]
NO_FEATURES: Sides = None, None


def read_features(
    features: Any, name: str, id_names: list[str], encoding: Encoding | None = None
) -> Features:
    """Read a frame indexed by id, or ``(ids, matrix)``; the result is sorted by id.

    `id_names` are what an id column would be called if the frame had been left unindexed.
    """
    if isinstance(features, pd.Series):  # whatever its name, it is the only column of the fit
        fitted = [] if encoding is None else [*encoding.numeric, *encoding.categories]
        features = features.to_frame(fitted[0]) if len(fitted) == 1 else features.to_frame()
    if isinstance(features, pd.DataFrame):
        ids, table = features.index, features
        for column in id_names:
            if column in table and ids.name is None and not np.array_equal(table[column], ids):
                raise ValueError(f"{name} must be indexed by id: call .set_index({column!r}).")
    elif isinstance(features, tuple | list) and len(features) == 2:
        ids, table = features
        table = sparse.csr_array(table, dtype=float) if sparse.issparse(table) else table
    else:
        raise TypeError(
            f"{name} must be a pandas frame indexed by id, or a tuple (ids, matrix), "
            f"not {type(features).__module__.partition('.')[0]}.{type(features).__name__}."
        )
    if not sparse.issparse(table):
        if nw.dependencies.is_into_dataframe(table) and len(table):
            table = Table(table, name).to_pandas()
        table = plain_arrow(pd.DataFrame(table)).infer_objects().rename(columns=str)
        if table.columns.has_duplicates:
            raise ValueError(f"{name} has repeated column names: {list(table.columns)}.")
    elif not np.isfinite(table.data).all():
        raise ValueError(f"The sparse matrix of {name} holds NaN or infinity.")
    ids = read_ids(ids, f"The index of {name}")
    if len(ids) != table.shape[0] or 0 in table.shape:
        raise ValueError(
            f"{name} has {len(ids)} ids for a table of shape {table.shape}; it needs one row "
            "per id, and at least one row and column."
        )
    coded = factorize(ids, name)
    refuse_rows(pd.Index(coded.codes).duplicated(), name, "a duplicate id, listed twice", ids)
    encoding = encoding or Encoding.of(table)
    return Features(coded.ids, encoding.design(table, name)[np.argsort(coded.codes)], encoding)


def is_empty(features: Any) -> bool:
    """Tell whether features, in any form, list no id."""
    return has_no_rows(features[0] if isinstance(features, tuple | list) and features else features)


def join_features(
    log: Log, layout: Layout, n_rows: int, user_features: Any, item_features: Any
) -> tuple[Log, Sides]:
    """Add the ids that only the features list to a log, read from `n_rows`, and align the two."""
    maps, sides = [log.user_map, log.item_map], []
    for side, (role, given) in enumerate([("user", user_features), ("item", item_features)]):
        name = f"{role}_features"
        features = None
        if given is not None:
            features = read_features(given, name, layout.names_of(role))
            n_described = np.count_nonzero(maps[side].find(features.ids, f"{name}'s index") >= 0)
            is_table = isinstance(given, pd.DataFrame | pd.Series)
            if is_table and len(given) == n_rows and 0 < n_described < len(maps[side]):
                raise ValueError(
                    f"{name} has as many rows as X, and lacks some of its ids: a search may have "
                    f"cut it like X. Pass it as a tuple, {name}=(table.index, table)."
                )
            if n_described == 0:
                raise ValueError(
                    f"No id of {name} occurs in X. Index the table by id, as in "
                    "frame.set_index('id')."
                )
            maps[side] = maps[side].extended(features.ids, name)
            features = features.aligned(maps[side], name)
        sides.append(features)
    return log.extended(*maps), (sides[0], sides[1])
