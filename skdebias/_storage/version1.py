"""Read format version 1, in which a record held an object's attributes as they were.

This turns its records into those of version 2, and uses none of the package's classes, so no
change to them can reach it.
"""

from typing import Any

import numpy as np

from .codec import Record

State = dict[str, Any]

_COLUMNS = "grader aggregate user_col item_col"
_BASELINE = f"n_components alpha {_COLUMNS} max_iter n_jobs random_state verbose"
_GRADED = (
    f"n_components max_weight zero_weight fit_intercept loss solver {_COLUMNS} propensity "
    "propensity_col max_iter learning_rate tol n_jobs random_state verbose"
)
_PARAMETERS = {
    "GradedIPSMF": f"{_GRADED} ips_power unobserved_weight unobserved_power alpha early_stopping "
    "warm_start",
    "GradedIPSMFCV": f"{_GRADED} param_grid cv",
    "ExpoMF": f"{_BASELINE} precision initial_exposure",
    "ItemPop": f"{_COLUMNS} n_jobs",
    "NaiveMF": _BASELINE,
    "RelMF": f"{_BASELINE} propensity_power min_propensity",
    "PropensityEstimator": f"n_components model {_COLUMNS} random_state",
    "CoClickEmbedding": "n_components examination loss presentation_power anchor_col item_col "
    "position_col session_col count_col examination_col presentation_col max_iter learning_rate "
    "tol early_stopping n_jobs random_state verbose",
    "PositionBiasEstimator": "anchor_col item_col position_col count_col swap_col n_jobs",
    "ImplicitAdapter": "estimator",
    "PairKFold": "n_splits user_col item_col random_state",
    "QuantileGrader": "per_user epsilon",
    "RatingGrader": "epsilon max_rating",
    "SaturatingGrader": "midpoint",
    "WatchTimeGrader": "length_col n_bins epsilon",
}
_REPORTED = (
    *("ips_power_", "unobserved_weight_", "unobserved_power_", "alpha_"),
    *("loss_curve_", "validation_loss_curve_", "n_iter_"),
    *("debias_", "cv_results_", "best_params_", "best_score_"),
)
_FITTED = {
    *_REPORTED,
    *("n_features_in_", "feature_names_in_", "_layout", "aggregate_", "grader_", "_history"),
    *("user_factors_", "item_factors_", "_averages", "_link", "_terms", "_sides", "_weighting"),
    *("propensity_", "item_propensity_", "user_ids_", "item_ids_", "_maps", "_levels", "_mean"),
    *("_item_sums", "embedding_", "examination_", "_item_map", "_base_rate", "_corrects"),
    *("estimator_", "_users", "_percentiles", "max_rating_", "midpoint_", "length_power_"),
    "bin_edges_",
}


def upgrade(record: Record) -> Record:
    """Convert one record, whose inner records are already converted."""
    kind, state = record.kind, record.fields
    if kind == "Weighting":
        return Record(kind, state | {"grade_power": 1.0})
    if kind == "History":
        return _history(state)
    if kind == "Percentiles":
        values = {"values": state["table"]}
        return _record(kind, groups=_record("Ragged", indptr=state["indptr"], columns=values))
    if kind not in _PARAMETERS:
        return Record("FittedPrior" if kind == "Side" else kind, state)
    parameters = {name: state[name] for name in _PARAMETERS[kind].split()}
    if kind == "GradedIPSMF":  # what its only head did
        parameters |= {"aim": "clicks", "grade_power": 1.0}
    added = {name: state[name] for name in state.keys() - parameters.keys() - _FITTED}
    return _record(kind, parameters=parameters, fitted=_fitted(kind, state), added=added)


def _fitted(kind: str, state: State) -> Any:
    if not state.keys() & _FITTED:
        return None
    if "_history" in state:
        return _snapshot(kind, state)
    if kind == "PropensityEstimator":
        return _propensity_snapshot(state)
    if kind == "CoClickEmbedding":
        return _embedding_snapshot(state)
    if kind == "PositionBiasEstimator":
        return _position_snapshot(state)
    return {name: state[name] for name in state.keys() & _FITTED}


def _record(kind: str, /, **fields: Any) -> Record:
    return Record(kind, fields)


def _history(state: State) -> Record:
    columns = {name: state[name] for name in ("items", "signal", "grades")} | state["extras"]
    return _record(
        "History",
        rows=_record("Ragged", indptr=state["indptr"], columns=columns),
        user_map=state["user_map"],
        item_map=state["item_map"],
        counted=state["counted"],
        n_added=len(state["items"]),  # so that the first update finds the sums that are not stored
    )


def _grading(state: State) -> Record:
    binary = state["grader_"] is None and state["grader"] is not None and "_history" in state
    return _record(
        "Grading",
        layout=state["_layout"],
        aggregate=state["aggregate_"],
        grader=state["grader_"],
        binary=binary
        and bool((state["_history"].fields["rows"].fields["columns"]["grades"] == 1).all()),
        clock=None,
    )


def _snapshot(kind: str, state: State) -> Record:
    report = {name: state[name] for name in _REPORTED if name in state}
    if kind.startswith("GradedIPSMF"):
        report |= {"aim_": 0.0, "grade_power_": 1.0}
    return _record(
        "Snapshot",
        grading=_grading(state),
        history=state["_history"],
        model=_model(kind, state),
        link=state["_link"],
        report=report,
        trend=None,
    )


def _model(kind: str, state: State) -> Record:
    ranker = _record(
        "Factors",
        users=state["user_factors_"],
        items=state["item_factors_"],
        average_user=state["_averages"][0],
        average_item=state["_averages"][1],
        offsets=None,
        multipliers=None,
    )
    if kind == "ItemPop":
        return _record("Popularity", ranker=ranker)
    if kind == "ExpoMF":
        em = _record("ExposureEM", precision=state["precision"], ridge=state["alpha_"])
        return _record("ExposureFactorization", ranker=ranker, em=em, mu=state["item_propensity_"])
    power = state.get("unobserved_power_", 0.0)
    return _record(
        "Factorization",
        ranker=ranker,
        weigher=_weigher(kind, state),
        terms=_record("Terms", unobserved_power=power, user_gram=None, **state["_terms"].fields),
        priors=tuple(state.get("_sides", (None, None))),
    )


def _weigher(kind: str, state: State) -> Record:
    if kind == "NaiveMF":
        return _record("EqualWeights")
    if kind == "RelMF":
        return _record(
            "ClickOverPopularity",
            power=state["propensity_power"],
            floor=state["min_propensity"],
            theta=state["item_propensity_"],
        )
    return _record(
        "InversePropensity", estimator=state["propensity_"], weighting=state["_weighting"]
    )


def _propensity_snapshot(state: State) -> Record:
    (user_levels, item_levels), (user_map, item_map) = state["_levels"], state["_maps"]
    exposure = _record(
        "Exposure",
        model=state["model"],
        user_levels=user_levels,
        item_levels=item_levels,
        user_sums=np.empty(0),  # not stored, so fold-in takes each level from the user's rows alone
        item_sums=state["_item_sums"],
        mean=state["_mean"],
    )
    return _record(
        "PropensitySnapshot",
        grading=_grading(state),
        user_map=user_map,
        item_map=item_map,
        exposure=exposure,
    )


def _embedding_snapshot(state: State) -> Record:
    return _record(
        "EmbeddingSnapshot",
        layout=state["_layout"],
        item_map=state["_item_map"],
        vectors=state["embedding_"],
        base_rate=state["_base_rate"],
        examination=state["examination_"],
        corrects=state["_corrects"],
        losses=state["loss_curve_"],
        item_bias=None,
        anchor_bias=None,
    )


def _position_snapshot(state: State) -> Record:
    names = state["feature_names_in_"].tolist() if "feature_names_in_" in state else None
    # The columns' positions were not stored, and nothing reads them after the fit.
    layout = _record(
        "Layout", positions={}, names=names, n_columns=state["n_features_in_"], n_matrix_rows=None
    )
    return _record(
        "PositionBiasSnapshot", layout=layout, examination=state["examination_"], intervals={}
    )
