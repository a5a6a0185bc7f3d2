"""Turn version 3's models of one method into parts, and measure some users' scores by them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.ragged import SparseMatrix
from .._rankers.item_weights import sketch_of
from .codec import Record

State = dict[str, Any]
_FOR_OWN_ITEMS = 1.8  # by which the deviation of item weights counts
_KINDS = {"Popularity": "popularity", "ExposureFactorization": "exposure_factors"}


class Measured(NamedTuple):
    """A part's fields, and the mean and the deviation of each of some users' scores."""

    part: State
    means: np.ndarray
    deviations: np.ndarray


def click_part(record: Record, snapshot: State, sketch: Any, users: np.ndarray) -> Measured:
    """Convert a model of clicks. Item weights may have had a `sketch` already."""
    state, ranker = record.fields, record.fields["ranker"]
    if "weights" in ranker:
        return _item_weights(record, snapshot["history"], sketch, users)
    known = ranker["items"].any(axis=1)
    part: State = {
        "kind": _KINDS.get(str(record.kind)),
        "users": {"vectors": ranker["users"], "average": ranker["average_user"]},
        "items": {"vectors": ranker["items"], "average": ranker["average_item"]},
        "spread": spread_of(ranker["items"][known] if known.any() else ranker["items"]),
    }
    if record.kind == "Factorization":
        part |= _factors(state, snapshot["report"])
    else:
        part |= {name: value for name, value in state.items() if name != "ranker"}
    return Measured(part, *_moments(ranker["users"][users], part["spread"]))


def relevance_part(head: State, evidence: State, history: State, users: np.ndarray) -> Measured:
    """Convert a relevance head."""
    line, width = head["appeal_prior"], head["users"].shape[1]
    rated = np.unique(history["rows"]["columns"]["items"])
    means = head["item_moments"][rated if len(rated) else slice(None), 1 : 1 + width]
    part = {
        "kind": "relevance",
        "scale": head["scale"],
        "users": {"vectors": head["users"], "average": np.zeros(width, dtype=np.float32)},
        "item_moments": head["item_moments"],
        "user_covariance": head["user_doubt"],
        "noise": head["noise"],
        "prior_covariances": head["spreads"],
        "item_bias_prior": {"mean_log_count": line["typical"]} | _only(line, "intercept", "slope"),
        "feature_priors": head["priors"],
        "interaction_weight": evidence["taste_weight"],
    }
    return Measured(part, *_moments(relevance_vectors(part, users), spread_of(means)))


def relevance_vectors(part: State, users: np.ndarray) -> np.ndarray:
    """Return some users' coefficients on the items' means."""
    factors = part["interaction_weight"] * part["users"]["vectors"][users, 1:]
    return np.column_stack([np.ones(len(users)), factors])


def repeats_part(repeats: State) -> State:
    """Convert the model of repeats."""
    own = _only(repeats, "coefficients", "horizon", "now", "trend")
    return own | {"kind": "repeats", "item_repeat_rates": repeats["item_habits"]}


def spread_of(items: np.ndarray) -> State:
    """Return the mean and the covariance of some vectors."""
    covariance = np.atleast_2d(np.cov(items.T, bias=True))
    return {"mean": items.mean(axis=0, dtype=float), "covariance": covariance}


def _factors(state: State, report: State) -> State:
    weigher = state["weigher"]
    equal_weights = {"power": 0.0, "zero_weight": 1.0}
    return {
        "kind": "relevance_factors" if "theta" in weigher else "factors",
        "weighting": weigher.get("weighting", weigher) or equal_weights,
        "equations": {k: value for k, value in state["terms"].items() if k != "solved_counts"},
        "priors": state["priors"],
        "report": {name: value for name, value in report.items() if name != "aim_"},
    }


def _item_weights(record: Record, history: State, sketch: Any, users: np.ndarray) -> Measured:
    state, ranker = record.fields, record.fields["ranker"]
    if sketch is None:
        sketch = sketch_of(SparseMatrix(**ranker["weights"]), ranker["popularity"])
    else:
        sketch = SparseMatrix.of_dense(sketch)
    part = _only(ranker, "weights", "norms", "popularity") | {"sketch": vars(sketch)}
    if record.kind == "Transitions":
        part |= _only(state, "parameters", "scaling")
        part |= {"kind": "transitions", "clicks": _first_and_last_clicks(history["rows"])}
    else:
        part |= {"kind": "ease", "parameters": state["recipe"]}
    inputs = SparseMatrix(**ranker["inputs"])[users].scipy(len(sketch))
    sums = (inputs @ sparse.csr_array(sketch.arrays()[::-1])).toarray()
    return Measured(part, sums[:, 0], _FOR_OWN_ITEMS * np.linalg.norm(sums[:, 1:], axis=1))


def _first_and_last_clicks(rows: State) -> State:
    """Return the only events whose times were stored."""
    columns = rows["columns"]
    times = np.column_stack([columns["first_time"], columns["time"]])
    kept = np.column_stack([times[:, 0] < times[:, 1], np.ones(len(times), bool)])
    kept &= columns["signal"][:, None] > 0
    counts = kept.sum(axis=1)
    clicks = {"items": columns["items"].repeat(counts), "time": times[kept]}
    return {"indptr": np.append(0, counts.cumsum())[rows["indptr"]], "columns": clicks}


def _moments(users: np.ndarray, spread: State) -> tuple[np.ndarray, np.ndarray]:
    variances = np.einsum("ij,ij->i", users @ spread["covariance"], users)
    return users @ spread["mean"], np.sqrt(abs(variances))


def _only(state: State, *names: str) -> State:
    return {name: state[name] for name in names}
