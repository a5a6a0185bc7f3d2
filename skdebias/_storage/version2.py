"""Read format version 2, in which a snapshot held its link and its trend beside its model.

This turns its records into those of version 3, and uses none of the package's classes, so no
change to them can reach it. A later format gets a step of its own, from version 3.
"""

from typing import Any

import numpy as np
from scipy.linalg import block_diag

from .codec import Record

State = dict[str, Any]

_EXPO_MF_PARAMETERS = "n_components", "alpha", "precision", "initial_exposure", "max_iter"
_DEVIATION_MULTIPLE = 1.8  # by which the item model's mix multiplied each user's deviation
_ADDED_FIELDS: dict[str, State] = {
    "ClickSnapshot": {"evidence": None, "state_factors": None},
    "Clock": {"chosen_on": None},  # whether its half-life was "auto" was not stored, so it stays
    "EmbeddingSnapshot": {"bonuses": None},
    "Encoding": {"words": {}},
    "Evidence": {"measured_aim": None},
    "WeightedSum": {"untrended": ()},
}


def upgrade(record: Record) -> Record:
    """Convert one record, whose inner records are already converted."""
    kind, state = record.kind, record.fields
    if kind == "Snapshot":
        return _snapshot(state)
    if kind == "ItemModel":
        return _item_model(state)
    if kind == "ExpoMF":
        _complete_expo_mf(record, state["fitted"])
    if kind == "Blend":
        return _blend(state)
    return Record(kind, state | _ADDED_FIELDS[kind]) if kind in _ADDED_FIELDS else record


def _snapshot(state: State) -> Record:
    model = Record("Calibrated", {"model": state["model"], "link": state["link"]})
    if state["trend"] is not None:
        model = Record("Trended", {"model": model, "trend": state["trend"]})
    n_rows = int(state["history"].fields["rows"].fields["indptr"][-1])
    return Record("Snapshot", state | {"model": model, "n_fitted_rows": n_rows})


def _blend(state: State) -> Record:
    """Read the members' scales off its ranker, which had each weight over its scale."""
    for estimator, snapshot in zip(state["estimators"], state["members"], strict=True):
        if estimator.kind == "ExpoMF":
            _complete_expo_mf(estimator, snapshot)
    pairs = zip(state["weights"], state["ranker"].fields["weights"], strict=False)
    scales = tuple(weight / scaled if scaled else 1.0 for weight, scaled in pairs)
    added = {"scales": scales, "visit_weights": None, "relevance_weights": None}
    return Record("Blend", state | added)


def _item_model(state: State) -> Record:
    if state["relevance"] is None:
        return state["clicks"]
    relevance = state["relevance"].fields
    heads = {
        "relevance": relevance["head"],
        "evidence": Record("Evidence", relevance["evidence"].fields | {"click_weight": 0.0}),
        "mix": state["mix"] and _sketch(state["mix"].fields),
        "grade_link": relevance["link"],
    }
    return Record("SummedHeads", state | heads)


def _sketch(mix: State) -> Record:
    is_mean = np.arange(mix["sketch"].shape[1]) == 0
    covariance = block_diag(np.diag(~is_mean * _DEVIATION_MULTIPLE**2), mix["item_covariance"])
    standards = {
        "item_mean": np.r_[is_mean, mix["item_mean"]],
        "item_covariance": covariance.astype(np.float32),
        "faint": _DEVIATION_MULTIPLE * mix["faint"],
        "popularity": np.zeros(len(is_mean), dtype=np.float32),
    }
    standardizer = Record("Standards", standards)
    return Record("Sketch", {"vectors": mix["sketch"], "standardizer": standardizer})


def _complete_expo_mf(estimator: Record, snapshot: Record | None) -> None:
    """Give the model the parameters by which it refits, which only its estimator used to have."""
    if snapshot is None:
        return
    model, given = snapshot.fields["model"], estimator.fields["parameters"]
    while model.kind != "ExposureFactorization":
        model = model.fields["model"]
    random_state = given["random_state"] if isinstance(given["random_state"], int) else 0
    seed = int(np.random.RandomState(random_state).randint(1, 2**31 - 1))
    parameters = {name: given[name] for name in _EXPO_MF_PARAMETERS} | {"seed": seed}
    model.fields["parameters"] = Record("ExpoMFParameters", parameters)
    model.fields["losses"] = snapshot.fields["report"]["loss_curve_"]
