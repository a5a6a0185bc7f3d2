"""Find the columns that "auto" stands for: the one of dates, and the one named "propensity"."""

import re
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from .events import PROPENSITY, TIME
from .table import Column, Layout, Table
from .times import holds_dates

AUTO = "auto"
_DATE_AS_TEXT = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d)([ T]|$)"
)


def find_layout(table: Table, columns: dict[str, Column | None]) -> Layout:
    """Resolve a recommender's ``<role>_col`` parameters."""
    named = {role: column for role, column in columns.items() if column != AUTO}
    ids = Layout.of(table, named).positions
    found = {}
    if columns.get(PROPENSITY) == AUTO and PROPENSITY in (table.names or []):
        found[PROPENSITY] = table.position(PROPENSITY, "propensity_col")
    if (
        columns.get(TIME) == AUTO
        and (time := date_column(table, [ids["user"], ids["item"]])) is not None
    ):
        found[TIME] = time
    layout = Layout.of(table, dict.fromkeys(columns) | named | found)
    return replace(layout, optional=tuple(found))


def date_column(table: Table, id_columns: Iterable[int]) -> int | None:
    """Return the position of the only column of dates beside the ids, if there is one."""
    head, others = table.head(), sorted(set(range(table.n_columns)) - set(id_columns))
    columns = {position: head.series(position) for position in others}
    dated = [position for position, values in columns.items() if holds_dates(values)]
    if len(dated) > 1:
        names = [table.names[position] if table.names else position for position in dated]
        raise ValueError(
            f"{table.name} has {len(dated)} columns of dates, {names}. Name the one that says when "
            "each row happened in time_col, or pass time_col=None to ignore them."
        )
    for position, values in columns.items():
        if not dated and _spells_dates(values):
            raise ValueError(
                f"{table.label(position)} holds dates as text. Convert it with pd.to_datetime, or "
                "pass time_col=None to ignore it."
            )
    return dated[0] if dated else None


def _spells_dates(values: pd.Series) -> bool:
    texts = values.dropna().tolist()
    return bool(texts) and all(
        isinstance(text, str) and _DATE_AS_TEXT.match(text) for text in texts
    )
