"""Read format version 3, in which every object was a record, and models lay inside models.

This turns its records into the plain fields of version 4. `version3_models` flattens the models.
"""

from typing import Any

import numpy as np

from .codec import Record
from .version3_models import flat_snapshot

# Those that stay records until their estimator is converted.
_MODELS = (
    *("Snapshot", "Trended", "Calibrated", "Blend", "TwoHeads", "SummedHeads", "Factorization"),
    *("ClickWeights", "Transitions", "Popularity", "ExposureFactorization"),
)
_PUBLISHERS = "ClickModel", "CoClickEmbedding", "PositionBiasEstimator", "PropensityEstimator"
_ADDED_FIELDS: dict[Any, dict[str, Any]] = {
    "Clock": {"in_baskets": False},
    "Encoding": {"usual_lengths": {}},
    "Layout": {"optional": ()},
}


def upgrade(record: Record) -> Any:
    """Convert one record, whose inner records are already converted."""
    kind, state = record.kind, record.fields
    if kind in _MODELS:
        return record
    if kind == "History" and "propensity" in (columns := state["rows"]["columns"]):
        # It did not note which propensities were known.
        for role in "shown", "shown_clicks":
            columns[role] = np.zeros(len(columns["items"]), dtype=np.float32)
    if "fitted" not in state:
        return state | _ADDED_FIELDS.get(kind, {})
    fitted = state["fitted"] or {}
    if isinstance(fitted, Record):
        fitted = {"_snapshot": flat_snapshot(str(kind), fitted)}
    elif fitted and kind in _PUBLISHERS:
        fitted = {"_snapshot": fitted}
    elif fitted and kind == "QuantileGrader":
        values = np.sort(fitted["_percentiles"]["groups"]["columns"]["values"])
        pooled = {"indptr": np.array([0, len(values)]), "columns": {"values": values}}
        fitted["_everyone"] = {"groups": pooled}
    return Record(kind, {"parameters": state["parameters"], "attributes": state["added"] | fitted})
