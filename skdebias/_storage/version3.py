"""Read format version 3."""

from typing import Any

import numpy as np

from .codec import Record

_ADDED_FIELDS: dict[str, dict[str, Any]] = {
    "Clock": {"in_baskets": False},
    "Encoding": {"usual_lengths": {}},
    "Layout": {"optional": ()},
}


def upgrade(record: Record) -> Record:
    """Convert one record, whose inner records are already converted."""
    kind, state = record.kind, record.fields
    if kind == "QuantileGrader" and (fitted := state["fitted"]):
        values = np.sort(fitted["_percentiles"].fields["groups"].fields["columns"]["values"])
        pooled = {"indptr": np.array([0, len(values)]), "columns": {"values": values}}
        fitted["_everyone"] = Record("Percentiles", {"groups": Record("Ragged", pooled)})
    return Record(kind, state | _ADDED_FIELDS.get(kind, {}))
