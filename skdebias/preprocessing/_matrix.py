"""From a users × items matrix to one row per pair."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.ids import read_ids
from .._data.reading import PAIR, matrix_entries


def pairs_from_matrix(
    matrix: Any, *, user_ids: Any = None, item_ids: Any = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Turn a users × items matrix into the `X, y` that splitters and scorers work with.

    Parameters
    ----------
    matrix : sparse matrix, 2-d array or pandas frame
        The signal. A sparse matrix gives its stored entries, zeros included; a dense one gives
        the cells that are neither 0 nor NaN.
    user_ids, item_ids : array-like, default=None
        The ids of the rows and the columns: by default a frame's labels, or else their numbers.

    Returns
    -------
    X : DataFrame
        Columns ``user`` and ``item``.
    y : ndarray
        The signal of each row.

    Examples
    --------
    >>> from skdebias.preprocessing import pairs_from_matrix
    >>> X, y = pairs_from_matrix([[0, 3], [5, 0]], user_ids=["ann", "bo"])
    >>> X.assign(plays=y)
      user  item  plays
    0  ann     1    3.0
    1   bo     0    5.0
    """
    if isinstance(matrix, pd.DataFrame):
        user_ids = matrix.index if user_ids is None else user_ids
        item_ids = matrix.columns if item_ids is None else item_ids
    if not sparse.issparse(matrix):
        cells = np.asarray(matrix, dtype=np.float64)
        matrix = sparse.coo_array(np.where(np.isnan(cells), 0, cells))
    *numbers, signal = matrix_entries(matrix)
    columns = {}
    for role, codes, given, size in zip(
        PAIR, numbers, (user_ids, item_ids), matrix.shape, strict=True
    ):
        ids = None if given is None else read_ids(given, f"{role}_ids")
        if ids is not None and len(ids) != size:
            raise ValueError(f"{role}_ids has {len(ids)} ids, but the matrix has {size} {role}s.")
        columns[role] = codes.astype(np.int64) if ids is None else ids[codes]
    return pd.DataFrame(columns), signal.copy()
