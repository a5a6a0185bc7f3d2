"""Read the columns and the clicks of a table whose rows are impressions."""

from typing import Any

import numpy as np

from .checks import check_probabilities, refuse_rows, warn
from .table import Column, Layout, Table, read_signal

_DEFAULT_SLOTS = {"anchor": 0, "item": 1, "position": 2, "session": 3}


def find_columns(table: Table, estimator: Any, roles: list[str]) -> Layout:
    """Resolve an estimator's ``<role>_col`` parameters, of which the defaults are lenient.

    A default name that X lacks means the usual place in an array. In a frame it means the first
    two columns for the anchor and the item, with a warning, and no column for the others.
    """
    columns: dict[str, Column | None] = {role: getattr(estimator, f"{role}_col") for role in roles}
    names = [name for name in table.names or [] if isinstance(name, str)]
    lenient = [r for r in roles if r in _DEFAULT_SLOTS and columns[r] == r and r not in names]
    taken = {
        table.position(column, f"{role}_col")
        for role, column in columns.items()
        if column is not None and role not in lenient
    }
    for role in lenient:
        slot = _DEFAULT_SLOTS[role]
        if slot >= 2:
            columns[role] = None if names or slot in taken or slot >= table.n_columns else slot
        elif not names or slot not in taken:
            columns[role] = slot
            if names and slot < table.n_columns:
                warn(
                    f"{table.label(slot)} is taken as the {role}, since no column is named "
                    f"{role!r}. Set {role}_col to the name of the right one."
                )
    return Layout.of(table, columns)


def check_any_click(clicks: np.ndarray, owner: str) -> None:
    """Refuse training rows without a click."""
    if not clicks.any():
        raise ValueError(
            f"y has no click in its {len(clicks)} sample(s); {owner} cannot learn from one class."
        )


def read_clicks(
    table: Table, count_at: int | None, y: Any, owner: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each row's clicks and, where rows are pooled, its impressions."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    clicks = read_signal(y, len(table))
    if count_at is None:
        if clicks.max() > 1:
            warn(
                "y has values above 1, which count as one click each. If a row stands for "
                "several impressions, name the column that counts them in count_col."
            )
            clicks = np.minimum(clicks, 1)
        return clicks, None
    counts = table.numbers(count_at)
    refuse_rows(counts <= 0, table.label(count_at), "a count that is not positive", counts)
    refuse_rows(clicks > counts, "y", "more clicks than count_col has impressions", clicks)
    return clicks, counts


def read_propensities(table: Table, position: int) -> np.ndarray:
    """Read a column of logged probabilities."""
    return check_probabilities(table.numbers(position), table.label(position))
