"""Side features: from a table keyed by id to a float32 design matrix, the same way every time."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from .checks import refuse_rows
from .events import Log
from .ids import IdMap, factorize, read_ids
from .table import Layout

_DENSE_WIDTH = 128
_OUTLIER = 6  # standard deviations; a linear map should not extrapolate without limit


@dataclass(frozen=True)
class Encoding:
    """What scikit-learn's encoders learned, kept as arrays so that a saved model needs no pickle.

    Numbers are standardised, and a missing one counts as the mean. Other columns are one-hot; a
    missing or unseen category is no category. A sparse matrix only has its columns scaled.
    """

    numeric: list[str]
    means: np.ndarray
    scales: np.ndarray
    categories: dict[str, np.ndarray]

    @classmethod
    def of(cls, table: Any) -> Self:
        """Learn from a frame or a CSR matrix."""
        if sparse.issparse(table):
            largest = abs(table).max(axis=0).toarray().ravel()
            names = [str(n) for n in range(table.shape[1])]
            return cls(names, np.zeros(len(names)), np.where(largest > 0, largest, 1), {})
        numeric = [name for name in table if _is_numeric(table[name])]
        means = scales = np.empty(0)
        if numeric:
            with np.errstate(all="ignore"):  # a column may be all missing
                scaler = StandardScaler().fit(_numbers(table, numeric))
            means, scales = np.nan_to_num(scaler.mean_), np.nan_to_num(scaler.scale_, nan=1)
        categories = {}
        for name in table.columns.difference(numeric, sort=False):
            counts = _labels(table[name]).value_counts()
            # A category of one id says nothing about any other id.
            categories[name] = np.array(sorted(counts.index[counts > 1]), dtype=object)
        return cls(numeric, means, scales, categories)

    def design(self, table: Any, name: str) -> Any:
        """Encode a frame or a CSR matrix."""
        if sparse.issparse(table):
            if table.shape[1] != len(self.numeric) or self.categories or self.means.any():
                raise ValueError(f"{name} must have the form and the columns that it had in fit.")
            blocks = [table @ sparse.diags_array(1 / self.scales)]
        else:
            if missing := [c for c in [*self.numeric, *self.categories] if c not in table]:
                raise ValueError(f"{name} lacks {len(missing)} column(s) from fit: {missing[:9]}.")
            numbers = _numbers(table, self.numeric)
            numbers -= self.means
            numbers /= self.scales
            numbers[np.isnan(numbers)] = 0
            blocks = [numbers.clip(-_OUTLIER, _OUTLIER, out=numbers)]
            for column, known in self.categories.items():
                if len(known):
                    labels = _labels(table[column]).fillna("\0").to_numpy(object)[:, None]
                    encoder = OneHotEncoder(categories=[known], handle_unknown="ignore")
                    blocks.append(encoder.fit_transform(labels))
        if len(blocks) == 1 and not sparse.issparse(blocks[0]):
            return blocks[0].astype(np.float32, order="C")
        joined = sparse.hstack([sparse.csr_array(b) for b in blocks], "csr", np.float32)
        return joined.toarray() if joined.shape[1] <= _DENSE_WIDTH else joined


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
    if isinstance(features, pd.Series):
        features = features.to_frame()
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
        table = pd.DataFrame(table).infer_objects().rename(columns=str)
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


def join_features(
    log: Log, layout: Layout, user_features: Any, item_features: Any
) -> tuple[Log, Sides]:
    """Add to a log the ids that only the features list, and align the features with its ids."""
    maps, sides = [log.user_map, log.item_map], []
    for side, (role, given) in enumerate([("user", user_features), ("item", item_features)]):
        name = f"{role}_features"
        features = None
        if given is not None:
            features = read_features(given, name, layout.names_of(role))
            if (maps[side].find(features.ids, name) < 0).all():
                raise ValueError(
                    f"No id of {name} occurs in X. Index the table by id, as in "
                    "frame.set_index('id')."
                )
            maps[side] = maps[side].extended(features.ids, name)
            features = features.aligned(maps[side], name)
        sides.append(features)
    return log.extended(*maps), (sides[0], sides[1])


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype.kind in "mMc":
        raise ValueError(f"Feature {column.name!r} is of type {column.dtype}: make it a number.")
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _numbers(table: pd.DataFrame, names: list[str]) -> np.ndarray:
    try:
        numbers = table[names].astype(np.float64).to_numpy(copy=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A feature that was numeric in fit is not now: {error}.") from error
    if (infinite := np.isinf(numbers)).any():
        column = int(infinite.any(axis=0).argmax())
        refuse_rows(infinite[:, column], f"Feature {names[column]!r}", "an infinite value")
    return numbers


def _labels(column: pd.Series) -> pd.Series:
    def label(value: Any) -> str:
        if not pd.api.types.is_scalar(value):
            raise ValueError(
                f"Feature {column.name!r} holds {value!r}; pass lists of tags as "
                "(ids, sparse matrix), for example from MultiLabelBinarizer."
            )
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    return column.astype(object).map(label, na_action="ignore").astype(object)
