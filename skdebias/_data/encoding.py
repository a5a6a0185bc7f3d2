"""Turn a table of side features into a float32 design matrix, the same way every time."""

import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler

from .checks import refuse_rows, warn
from .limits import check_bytes
from .text import vocabulary_of, words_of

_DENSE_WIDTH = 128
_OUTLIER = 6  # standard deviations; a linear map should not extrapolate without limit
_BYTES_PER_COLUMN = 1000
_OTHER_SPELLING = {"True": "1", "False": "0", "1": "True", "0": "False"}
_WHOLE_MATRIX = ""  # stands for a column's name, where the features are a sparse matrix
_CONSTANT = "it is missing or the same for every id"


@dataclass(frozen=True)
class Encoding:
    """How each column is encoded, kept as arrays so that a saved model needs no pickle.

    Numbers and vectors are standardised, and a missing one counts as the mean. Other columns get
    an indicator per category, tag or word; a missing or unseen one is none. A sparse matrix is only
    scaled. An id with more indicators than is usual in a column shares that many among them, so
    that a long description says no more than a short one.
    """

    numeric: list[str]
    means: np.ndarray
    scales: np.ndarray
    categories: dict[str, np.ndarray]
    words: dict[str, np.ndarray]  # the vocabulary of each column of plain text
    usual_lengths: dict[str, float]

    @classmethod
    def of(cls, table: Any) -> Self:
        """Learn from a frame or a CSR matrix, and warn of the columns that yield nothing."""
        if sparse.issparse(table):
            task = f"A matrix of {table.shape[1]:,} features"
            check_bytes(_BYTES_PER_COLUMN * table.shape[1], task, "Drop its empty columns.")
            largest = abs(table).max(axis=0).toarray().ravel()
            names, sizes = list(map(str, range(len(largest)))), np.where(largest > 0, largest, 1)
            return cls(names, 0 * sizes, sizes, {}, {}, {_WHOLE_MATRIX: _usual_length(table)})
        numeric = [name for name in table if _is_numeric(table[name])]
        means, scales, idle = [np.empty(0)], [np.empty(0)], {}
        for name in numeric:
            with np.errstate(all="ignore"):  # a column may be all missing
                scaler = StandardScaler().fit(_numbers(table[name]))
            means.append(np.nan_to_num(scaler.mean_))
            scales.append(np.nan_to_num(scaler.scale_, nan=1))
            if not (scaler.var_ > 0).any():
                idle[name] = _CONSTANT
        categories, words, lengths = {}, {}, {}
        for name in table.columns.difference(numeric, sort=False):
            labels, texts = _labels(table[name]), _texts(table[name])
            counts = pd.Series(
                [label for own in labels for label in own], dtype=object
            ).value_counts()
            # A category of one id says nothing about any other id.
            categories[name] = np.array(sorted(counts.index[counts > 1]), dtype=object)
            mostly_unique = counts[counts > 1].sum() < counts.sum() / 2
            if any(len(own) > 1 for own in texts) and len(
                known := vocabulary_of(texts, len(table))
            ):
                words[name], lengths[name] = known, _usual_length(_indicators(texts, known))
                categories[name] = known[:0] if mostly_unique else categories[name]
                continue
            lengths[name] = _usual_length(_indicators(labels, categories[name]))
            if (counts == len(table)).all():
                idle[name] = _CONSTANT
            elif mostly_unique:
                idle[name] = "most of its values belong to one id alone, and share no word"
        _warn_of_idle(idle)
        return cls(numeric, np.hstack(means), np.hstack(scales), categories, words, lengths)

    def design(self, table: Any, name: str) -> Any:
        """Encode a frame or a CSR matrix."""
        if sparse.issparse(table):
            if table.shape[1] != len(self.numeric) or self.categories or self.means.any():
                raise ValueError(f"{name} must have the form and the columns that it had in fit.")
            blocks = [self._shortened(table @ sparse.diags_array(1 / self.scales), _WHOLE_MATRIX)]
        else:
            if missing := [c for c in [*self.numeric, *self.categories] if c not in table]:
                raise ValueError(f"{name} lacks {len(missing)} column(s) from fit: {missing[:9]}.")
            blocks = [self._standardised(table, name)]
            blocks += [self._indicators_of(table[column]) for column in self.categories]
        if len(blocks) == 1 and not sparse.issparse(blocks[0]):
            return blocks[0].astype(np.float32, order="C")
        joined = sparse.hstack([sparse.csr_array(b) for b in blocks], "csr", np.float32)
        return joined.toarray() if joined.shape[1] <= _DENSE_WIDTH else joined

    def _standardised(self, table: pd.DataFrame, name: str) -> np.ndarray:
        numbers = np.hstack(
            [np.empty((len(table), 0)), *(_numbers(table[n]) for n in self.numeric)]
        )
        if numbers.shape[1] != len(self.means):
            raise ValueError(
                f"{name} has {numbers.shape[1]} numbers for each id, but it had {len(self.means)} "
                "in fit. Give vectors of the same length."
            )
        numbers -= self.means
        numbers /= self.scales
        numbers[np.isnan(numbers)] = 0
        return numbers.clip(-_OUTLIER, _OUTLIER, out=numbers)

    def _indicators_of(self, column: pd.Series) -> Any:
        labels, known = _labels(column), set(self.categories[column.name])
        respelled = {flag: other for flag, other in _OTHER_SPELLING.items() if flag not in known}
        given = [{respelled.get(label, label) for label in own} for own in labels]
        blocks = [_indicators(given, self.categories[column.name])]
        if column.name in self.words:
            texts = [words_of(" ".join(own)) for own in labels]
            blocks.append(_indicators(texts, self.words[column.name]))
        found = sparse.hstack([self._shortened(block, column.name) for block in blocks], "csr")
        if found.shape[1] and found.nnz == 0 and any(labels):
            example = min(next(filter(None, labels)))
            reason = f"none of its values, such as {example!r}, has a category or a word from fit"
            _warn_of_idle({column.name: reason})
        return found

    def _shortened(self, block: Any, column: str) -> Any:
        usual = self.usual_lengths.get(column, np.inf)
        return sparse.diags_array(np.minimum(usual / np.diff(block.indptr).clip(1), 1)) @ block


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype.kind in "mMc":
        raise ValueError(f"Feature {column.name!r} is of type {column.dtype}: make it a number.")
    if column.dtype.kind != "O":
        return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    cells = column.dropna().tolist()
    kinds = set(map(type, cells))
    if kinds and kinds <= {list, tuple, np.ndarray}:
        return _are_vectors(cells)
    is_plain = not isinstance(column.dtype, pd.CategoricalDtype)
    return is_plain and all(issubclass(kind, Real | Decimal) for kind in kinds) and kinds != {bool}


def _are_vectors(cells: list[Any]) -> bool:
    """Tell vectors from lists of numbered tags, which are whole, not negative, and distinct."""
    values = np.concatenate([np.asarray(cell, dtype=object).ravel() for cell in cells[:100]])
    if infer_dtype(values) not in ("integer", "floating", "mixed-integer-float"):
        return False
    if ((values < 0) | (values % 1 != 0)).any():
        return True
    return len(set(map(len, cells))) == 1 and any(len(set(cell)) < len(cell) for cell in cells)


def _numbers(column: pd.Series) -> np.ndarray:
    """Return a row of numbers for each id, with NaN where they are missing."""
    name, given = f"Feature {column.name!r}", column.notna().to_numpy()
    cells = column[given].tolist() if column.dtype.kind == "O" else column[given]
    try:
        values = np.asarray(cells, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, or vectors of one length: {error}.") from error
    values = values[:, None] if values.ndim == 1 else values.reshape(len(values), -1)
    numbers = np.full((len(column), values.shape[1]), np.nan)
    numbers[given] = values
    refuse_rows(np.isinf(numbers).any(axis=1), name, "an infinite value")
    return numbers


def _labels(column: pd.Series) -> list[set[str]]:
    """Return each row's category, or its tags, as text."""

    def label(value: Any) -> str:
        if not pd.api.types.is_scalar(value):
            raise ValueError(f"Feature {column.name!r} holds {value!r}: no category, nor a tag.")
        value = int(value) if isinstance(value, float) and value.is_integer() else value
        return unicodedata.normalize("NFC", str(value))

    def tags(cell: Any) -> Any:
        return cell if isinstance(cell, list | tuple | set | frozenset | np.ndarray) else [cell]

    cells = column.astype(object)
    return [{label(tag) for tag in tags(cell) if pd.isna(tag) is not True} for cell in cells]


def _texts(column: pd.Series) -> list[set[str]]:
    return [words_of(cell) if isinstance(cell, str) else set() for cell in column.astype(object)]


def _indicators(rows: list[set[str]], known: np.ndarray) -> Any:
    binarizer, kept = MultiLabelBinarizer(classes=known, sparse_output=True), set(known)
    return sparse.csr_array(binarizer.fit_transform([row & kept for row in rows]), dtype=float)


def _usual_length(block: Any) -> float:
    """Return the median number of entries in the rows that have any."""
    lengths = np.diff(block.indptr)
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0


def _warn_of_idle(reasons: dict[str, str]) -> None:
    if reasons:
        listed = "; ".join(f"{name!r}: {reason}" for name, reason in reasons.items())
        warn(f"Some features yield little or nothing. {listed}.")
