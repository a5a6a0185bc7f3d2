"""Lay lists out as a frame. For one query, pandas would take longer than the search."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from .selection import Lists

try:
    from pandas.api.internals import create_dataframe_from_blocks
except ImportError:  # before pandas 3
    create_dataframe_from_blocks = None


def lay_out(
    lists: Lists,
    roles: tuple[str, ...],
    query_ids: np.ndarray | None,
    candidate_ids: np.ndarray,
) -> pd.DataFrame:
    """Return rows of query, candidate, ``rank`` and ``score``; `roles` name the columns of ids.

    Without `query_ids` there is one list, and no column for its query.
    """
    ids = [] if query_ids is None else [query_ids[lists.queries]]
    ids.append(candidate_ids[lists.items])
    columns = (*ids, lists.places + 1, lists.scores, *lists.further)
    labels = _labels(roles, explores=bool(lists.further))
    if create_dataframe_from_blocks is None:
        return pd.DataFrame(dict(zip(labels, columns, strict=True)), copy=False)
    blocks = [(_block(column), np.array([place])) for place, column in enumerate(columns)]
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(len(lists.items)), labels.view())


def _block(column: np.ndarray) -> Any:
    """Return a column as pandas would hold it."""
    if column.dtype == object and not isinstance(_text_type(), np.dtype):
        return pd.array(column, dtype=_text_type())
    return column[None]


@cache
def _text_type() -> Any:
    return pd.Series(["text"]).dtype


@cache
def _labels(roles: tuple[str, ...], explores: bool) -> pd.Index:
    return pd.Index([*roles, "rank", "score", *(["propensity", "explored"] if explores else [])])
