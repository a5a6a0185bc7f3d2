"""Turn a table of side features into a float32 design matrix, the same way every time."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import StandardScaler

from .checks import refuse_rows, warn
from .limits import check_bytes

_DENSE_WIDTH = 128
_OUTLIER = 6  # standard deviations; a linear map should not extrapolate without limit
_BYTES_PER_COLUMN = 1000
MOST_WORDS = 10_000  # for each column of text
_IDS_PER_CATEGORY, _FEW_CATEGORIES = 5, 50  # with more values than both allow, a column is text
_SAME_FLAG = {"True": "1", "False": "0", "1": "True", "0": "False"}


@dataclass(frozen=True)
class Encoding:
    """How each column is encoded, kept as arrays so that a saved model needs no pickle.

    Numbers are standardised, and a missing one counts as the mean. Other columns get an indicator
    per category, tag or word; a missing or unseen one is none. A sparse matrix is only scaled.
    """

    numeric: list[str]
    means: np.ndarray
    scales: np.ndarray
    categories: dict[str, np.ndarray]
    words: dict[str, np.ndarray]  # the vocabulary of each column of plain text

    @classmethod
    def of(cls, table: Any) -> Self:
        """Learn from a frame or a CSR matrix, and warn of the columns that yield nothing."""
        if sparse.issparse(table):
            task = f"A matrix of {table.shape[1]:,} features"
            check_bytes(_BYTES_PER_COLUMN * table.shape[1], task, "Drop its empty columns.")
            largest = abs(table).max(axis=0).toarray().ravel()
            names = [str(n) for n in range(table.shape[1])]
            return cls(names, np.zeros(len(names)), np.where(largest > 0, largest, 1), {}, {})
        numeric = [name for name in table if _is_numeric(table[name])]
        means = scales = np.empty(0)
        idle = {}
        if numeric:
            with np.errstate(all="ignore"):  # a column may be all missing
                scaler = StandardScaler().fit(_numbers(table, numeric))
            means, scales = np.nan_to_num(scaler.mean_), np.nan_to_num(scaler.scale_, nan=1)
            flat = np.array(numeric)[~(scaler.var_ > 0)].tolist()
            idle = dict.fromkeys(flat, "it is missing or the same for every id")
        categories, words = {}, {}
        for name in table.columns.difference(numeric, sort=False):
            counts = _labels(table[name]).value_counts()
            # A category of one id says nothing about any other id.
            categories[name] = np.array(sorted(counts.index[counts > 1]), dtype=object)
            if _is_text(table[name], counts) and len(vocabulary := _vocabulary(table[name])):
                words[name], categories[name] = vocabulary, vocabulary[:0]
            elif reason := _why_idle(counts, len(table)):
                idle[name] = reason
        _warn_of_idle(idle)
        return cls(numeric, means, scales, categories, words)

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
                if column in self.words:
                    blocks.append(_word_indicators(table[column], self.words[column]))
                elif len(known):
                    blocks.append(_indicators(table[column], known))
        if len(blocks) == 1 and not sparse.issparse(blocks[0]):
            return blocks[0].astype(np.float32, order="C")
        joined = sparse.hstack([sparse.csr_array(b) for b in blocks], "csr", np.float32)
        return joined.toarray() if joined.shape[1] <= _DENSE_WIDTH else joined


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype.kind in "mMc":
        raise ValueError(f"Feature {column.name!r} is of type {column.dtype}: make it a number.")
    if column.dtype == object:
        kinds = set(map(type, column.dropna()))
        return all(issubclass(kind, Real | Decimal) for kind in kinds) and kinds != {bool}
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _numbers(table: pd.DataFrame, names: list[str]) -> np.ndarray:
    numbers = np.empty((len(table), len(names)), order="F")
    for name, values in zip(names, numbers.T, strict=True):
        try:
            values[:] = table[name].to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Feature {name!r} was numeric in fit, but not now: {error}."
            ) from error
        refuse_rows(np.isinf(values), f"Feature {name!r}", "an infinite value")
    return numbers


def _labels(column: pd.Series) -> pd.Series:
    """Return each row's category, or its distinct tags, as text indexed by the row's number."""

    def label(value: Any) -> str:
        if not pd.api.types.is_scalar(value):
            raise ValueError(f"Feature {column.name!r} holds {value!r}: no category, nor a tag.")
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    rows, labels = [], []
    for row, cell in enumerate(column.astype(object)):
        tags = cell if isinstance(cell, list | tuple | set | frozenset | np.ndarray) else [cell]
        own = {label(tag) for tag in tags if pd.isna(tag) is not True}
        rows += [row] * len(own)
        labels += sorted(own)
    return pd.Series(labels, np.array(rows, dtype=np.int64), dtype=object)


def _indicators(column: pd.Series, known: np.ndarray) -> Any:
    places = {label: place for place, label in enumerate(known)}
    places = {_SAME_FLAG[flag]: places[flag] for flag in places.keys() & _SAME_FLAG} | places
    labels = _labels(column)
    found = labels.map(places).dropna()
    if len(labels) and found.empty:
        reason = f"none of its values, such as {labels.iloc[0]!r}, is a category from fit"
        _warn_of_idle({column.name: reason})
    entries = np.ones(len(found)), (found.index, found.to_numpy(np.int64))
    return sparse.csr_array(entries, shape=(len(column), len(known)))


def _is_text(column: pd.Series, counts: pd.Series) -> bool:
    """Tell plain text from categories: its values are strings that few ids share."""
    if isinstance(column.dtype, pd.CategoricalDtype) or infer_dtype(column) != "string":
        return False
    most_categories = max(counts.sum() / _IDS_PER_CATEGORY, _FEW_CATEGORIES)
    return _mostly_unique(counts) or len(counts) > most_categories


def _mostly_unique(counts: pd.Series) -> bool:
    """Tell from the number of ids with each value whether most have one of their own."""
    return bool(counts[counts > 1].sum() < counts.sum() / 2)


def _vocabulary(column: pd.Series) -> np.ndarray:
    """Return the commonest of the words that two ids or more have, but not all."""
    analyzer = CountVectorizer().build_analyzer()
    counts = Counter(word for text in column.dropna() for word in set(analyzer(text)))
    shared = [word for word, count in counts.items() if 1 < count < len(column)]
    shared.sort(key=lambda word: (-counts[word], word))
    return np.array(sorted(shared[:MOST_WORDS]), dtype=object)


def _word_indicators(column: pd.Series, vocabulary: np.ndarray) -> Any:
    texts = ["" if pd.isna(text) is True else str(text) for text in column]
    return CountVectorizer(vocabulary=vocabulary, binary=True).transform(texts)


def _why_idle(counts: pd.Series, n_ids: int) -> str | None:
    """Tell from the number of ids in each category why a column yields little, if it does."""
    if any("|" in label for label in counts.index):
        return "text joined by '|' is one category, so make lists of it with .str.split('|')"
    if counts.empty or (counts == n_ids).all():
        return "it is missing or the same for every id"
    if _mostly_unique(counts):
        return "most of its values belong to one id alone, and share no word"
    return None


def _warn_of_idle(reasons: dict[str, str]) -> None:
    if reasons:
        listed = "; ".join(f"{name!r}: {reason}" for name, reason in reasons.items())
        warn(f"Some features yield little or nothing. {listed}.")
