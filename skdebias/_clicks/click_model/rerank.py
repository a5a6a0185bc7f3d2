"""Order each session's rows: by appeal alone, or starting from today's order."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._data.ids import Coded
from ..._data.pairs import group_pairs, row_offsets
from ..._data.table import Layout, Table
from ..._kernels.rerank import cautious_order
from ..._threads import Workers
from ..position.lookup import read_positions
from .evidence import ClickEvidence


def shown_order(table: Table, layout: Layout, session: Coded) -> np.ndarray:
    """Sort the rows by session, and then by their fitted column of positions if they have it."""
    keys = [session.codes]
    if "position" in layout.positions:
        if named := [name for name in layout.names_of("position") if name in (table.names or [])]:
            keys.insert(0, read_positions(table, table.position(named[-1], "current")).codes)
        elif table.names is None and table.n_columns == layout.n_columns:
            keys.insert(0, read_positions(table, layout.positions["position"]).codes)
    return np.lexsort(keys)


def todays_order(table: Table, column: int, session: Coded, workers: Workers) -> np.ndarray:
    """Sort the rows by session, and then by a column whose values are distinct within each."""
    values, name = table.series(column), table.label(column)
    numbers = pd.to_numeric(values, errors="coerce")  # as text, "10" would sort above "2"
    codes, labels = pd.factorize(
        values if numbers.isna().sum() > values.isna().sum() else numbers, sort=True
    )
    _refuse_sessions(codes < 0, session, f"{name}, today's order, has a missing value")
    slots = group_pairs(
        session.codes, codes.astype(np.int32), (len(session.ids), len(labels)), workers
    )
    if len(slots.rows) < len(table):
        repeated = (slots.counts() > 1)[slots.inverse()]
        _refuse_sessions(repeated, session, f"{name}, today's order, has a repeated value")
    return slots.order


def improved_order(
    evidence: ClickEvidence,
    cells: np.ndarray,
    sessions: np.ndarray,
    confidence: float,
    max_move: int | None,
) -> np.ndarray:
    """Return the new order of rows that are given in today's, by their cells and sessions."""
    starts, order = row_offsets(sessions, int(sessions[-1]) + 1), np.arange(len(cells))
    means, variances = evidence.posterior(cells, order - starts[sessions])
    reach = len(order) if max_move is None else min(int(max_move), len(order))
    cautious_order(starts, means, variances, float(ndtri(confidence)), reach, order)
    return order


def ranked_frame(
    table: Table, order: np.ndarray, session: Coded, scores: np.ndarray
) -> pd.DataFrame:
    """Lay rows out in an order that is by session. A column in the way gets another name."""
    frame, sessions = table.to_pandas().iloc[order].reset_index(drop=True), session.codes[order]
    ranks = np.arange(1, len(order) + 1) - row_offsets(sessions, len(session.ids))[sessions]
    for name in "rank", "score":
        free = name
        while free in frame.columns:
            free = f"original_{free}"
        frame = frame.rename(columns={name: free})
    return frame.assign(rank=ranks, score=scores[order])


def _refuse_sessions(bad: np.ndarray, session: Coded, problem: str) -> None:
    if bad.any():
        first, n_sessions = int(bad.argmax()), len(np.unique(session.codes[bad]))
        raise ValueError(
            f"{problem} in {n_sessions} session(s); the first is session "
            f"{session.ids[session.codes[first : first + 1]].tolist()[0]!r}, at row {first}."
        )
