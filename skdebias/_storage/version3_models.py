"""Flatten version 3's models into one sum of parts, whose lists are nearly the same.

Each of its methods had an aim of its own, and a blend divided each one's scores by a fixed scale.
The new weights are those that give a typical user the same sum.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._algebra import matrix_power
from .codec import Record
from .version3_parts import (
    Measured,
    State,
    click_part,
    relevance_part,
    relevance_vectors,
    repeats_part,
    spread_of,
)

_NAMES = {
    **{"GradedIPSMF": "mf", "GradedIPSMFCV": "mf", "GradedIPSEASE": "ease"},
    **{"SequentialRecommender": "sequence", "BlendedRecommender": "blend"},
    **{"ItemPop": "popularity", "NaiveMF": "naive_mf", "RelMF": "rel_mf", "ExpoMF": "expo_mf"},
}
_MOST_USERS, _FAINT, _TINY, _FAR = 2000, 0.25, 1e-9, 50.0
_HALF_RELIABLE, _STRONG_INTERACTION, _ODDS_PER_EXCESS = 0.015, 0.15, 20


class _Leaf(NamedTuple):
    """One method's snapshot, its click model, any two heads around that, and its weights."""

    name: str
    snapshot: State
    clicks: Record
    heads: State | None
    factors: np.ndarray  # as usual, and for visits

    @property
    def aim(self) -> float:
        return self.heads["aim"] if self.heads else 0.0

    @property
    def share(self) -> float:
        if not self.heads or self.aim in (0, 1):
            return self.aim
        return 1 / (1 + (1 - self.aim) / max(self.aim * _odds(self.heads["evidence"]), _TINY))

    @property
    def taste_weight(self) -> float:
        return self.heads["evidence"]["click_weight"] if self.heads else 0.0


def flat_snapshot(kind: str, record: Record) -> State:
    """Convert the snapshot of an estimator of some kind."""
    snapshot, history = record.fields, record.fields["history"]
    sizes, core = np.diff(history["rows"]["indptr"]), _core(snapshot)
    users = np.flatnonzero(sizes) if sizes.any() else np.arange(len(sizes))
    leaves = list(_leaves("" if core.kind == "Blend" else _NAMES[kind], snapshot, np.ones(2)))
    model = _model(snapshot, leaves, users[:: len(users) // _MOST_USERS + 1])
    estimators = (leaf.clicks.fields.get("weigher", {}).get("estimator") for leaf in leaves)
    return {
        "grading": snapshot["grading"],
        "history": history,
        "exposure": (estimator := next(filter(None, estimators), None))
        and _exposure(estimator, history),
        "model": model,
        "n_fitted_rows": snapshot["n_fitted_rows"],
        "estimators": _named(core),
    }


def _model(snapshot: State, leaves: list[_Leaf], users: np.ndarray) -> State:
    aim, core = max(leaf.aim for leaf in leaves), _core(snapshot)
    graded = [leaf.heads for leaf in leaves if leaf.heads]
    parts = [click_part(leaf.clicks, leaf.snapshot, _sketch(leaf), users) for leaf in leaves]
    typical = np.array([max(part.deviations.mean(), _TINY) for part in parts])
    model: State = {"aim": aim, "trend": None}
    factors, shares, tastes = map(
        np.array, zip(*((x.factors, x.share, x.taste_weight) for x in leaves), strict=True)
    )
    is_mixed, spans = np.array([leaf.aim > 0 for leaf in leaves]), typical * np.hypot(1, _FAINT)
    if graded:
        heads = graded[0]
        relevance = relevance_part(
            heads["relevance"], heads["evidence"], snapshot["history"], users
        )
        spans = np.where(is_mixed, np.hypot(relevance.deviations.mean(), tastes), spans)
    # The old sum's coefficients on each standardised member, and on the predicted grade.
    on_members, on_grade = factors.T * (1 - shares + _TINY) * spans, factors[:, 0] @ shares
    weights, shift, stretch = on_members / on_members.sum(axis=1)[:, None], 0.0, factors[:, 0].sum()
    terms = [
        _term(
            leaf.name,
            part.part,
            *own,
            deviation,
            (0.0, np.inf) if leaf.clicks.fields.get("takes_trend", True) else (1.0, 1.0),
        )
        for leaf, part, own, deviation in zip(leaves, parts, weights.T, typical, strict=True)
    ]
    if repeats := core.fields.get("repeats"):
        own = repeats["weight"] * (1 - aim**4) * np.hypot(1, _FAINT) / on_members.sum(axis=1)
        terms.append(_term("repeats", repeats_part(repeats), *own, 1.0, (1.0, 1.0)))
    if graded:
        taste = factors[:, 0] * shares @ tastes / on_grade if on_grade else tastes.max()
        span = max(np.hypot(relevance.deviations.mean(), taste), _TINY)
        on_clicks = on_members[0].sum() / span
        odds = on_grade / on_clicks * (1 - aim) / aim if 0 < aim < 1 else _odds(heads["evidence"])
        odds = max(odds, _TINY)
        terms.append(_term("relevance", relevance.part, odds, odds, span, (0.0, 1.0)))
        automatic = max(_automatic_aim(own["evidence"]) for own in graded)
        model |= {"automatic_aim": automatic, "taste_weight": taste}
        shift = is_mixed @ on_members[0] * relevance.means.mean() / span
        shift += factors[:, 0] * ~is_mixed @ [part.means.mean() for part in parts]
        stretch = on_grade + on_clicks
        if core.kind == "TwoHeads":
            model["projection"] = _projection(parts[0], relevance, odds / span, taste, users)
    if (outer := snapshot["model"]).kind == "Trended":
        n_new = len(snapshot["history"]["item_map"]["ids"]) - len(trend := outer.fields["trend"])
        model["trend"] = {"values": np.pad(trend, (0, n_new), constant_values=1) ** (1 - aim**4)}
        outer = outer.fields["model"]
    return model | {"terms": tuple(terms), "link": _link(outer.fields["link"], shift, stretch)}


def _core(snapshot: State) -> Record:
    model = snapshot["model"]
    while model.kind in ("Trended", "Calibrated"):
        model = model.fields["model"]
    return model


def _leaves(name: str, snapshot: State, factors: np.ndarray) -> Iterator[_Leaf]:
    core = _core(snapshot)
    if core.kind != "Blend":
        clicks = core.fields.get("click", core.fields.get("clicks"))
        yield _Leaf(name, snapshot, clicks or core, clicks and core.fields, factors)
        return
    blend = core.fields
    weights = np.array([blend["weights"], blend["visit_weights"] or blend["weights"]])
    heads = [own for own in (_core(m.fields).fields for m in blend["members"]) if "evidence" in own]
    if blend["relevance_weights"] and heads:  # to which the weights moved, above the automatic aim
        usual = max(_automatic_aim(own["evidence"]) for own in heads)
        moved = max(min(own["aim"] for own in heads) - usual, 0) / max(1 - usual, _TINY)
        weights = (1 - moved) * weights + moved * np.array(blend["relevance_weights"])
    for (own, _), member, scaled in zip(
        _named(core), blend["members"], (weights / blend["scales"]).T, strict=True
    ):
        yield from _leaves(f"{name}__{own}" if name else own, member.fields, factors * scaled)


def _named(core: Record) -> tuple[tuple[str, Record], ...]:
    """Name a blend's estimators. One that is a blend itself lists its own likewise."""
    named, counts = [], Counter[str]()
    for estimator, member in zip(
        *(core.fields.get(key, ()) for key in ("estimators", "members")), strict=True
    ):
        counts[name := _NAMES[estimator.kind]] += 1
        if inner := _named(_core(member.fields)):
            estimator.fields["parameters"]["estimators"] = list(inner)
        named.append((name if counts[name] == 1 else f"{name}{counts[name]}", estimator))
    return tuple(named)


def _term(name: str, part: State, *values: Any) -> State:
    fields = "weight", "visit_weight", "deviation", "trend_range"
    plain = (value if isinstance(value, tuple) else float(value) for value in values)
    return {"name": name, "part": part, "mainstream": 1.0} | dict(zip(fields, plain, strict=True))


def _sketch(leaf: _Leaf) -> np.ndarray | None:
    return ((leaf.heads or {}).get("mix") or {}).get("vectors")


def _reliability(evidence: State) -> float:
    return evidence["explained"] ** 2 / (evidence["explained"] ** 2 + _HALF_RELIABLE**2)


def _odds(evidence: State) -> float:
    excess = max(evidence["explained_by_taste"] - _STRONG_INTERACTION, 0)
    return _reliability(evidence) * (1 + _ODDS_PER_EXCESS * excess)


def _automatic_aim(evidence: State) -> float:
    measured = evidence["measured_aim"]
    return round(_reliability(evidence) / 3, 2) if measured is None else measured


def _projection(
    factors: Measured, relevance: Measured, on_grades: float, taste: float, users: np.ndarray
) -> State:
    """Measure the users' joint vectors at aims of 0 and 1, and the items'."""
    own, items = factors.part["users"], factors.part["items"]["vectors"]
    typical = max(factors.deviations.mean(), _TINY)
    sizes, grades = factors.deviations[:, None] / typical, relevance_vectors(relevance.part, users)
    scales, vectors = 1 / (typical * np.hypot(sizes, _FAINT)), own["vectors"][users]
    personal = taste * scales * (vectors - sizes * own["average"])
    ends = np.hstack([scales * vectors, 0 * grades, on_grades * personal, on_grades * grades])
    joint = np.hstack([items, relevance.part["item_moments"][:, 1 : 1 + grades.shape[1]]])
    known, j = items.any(axis=1), joint.shape[1]
    root = matrix_power(spread_of(joint[known] if known.any() else joint)["covariance"], 0.5)
    return {"item_root": root, "user_gram": (ends.T @ ends / len(users)).reshape(2, j, 2, j)}


def _link(link: State, shift: float, stretch: float) -> State:
    """Convert a link whose scores were  shift + stretch·(the new ones)."""
    knots, slopes = np.array([-_FAR, *link["knots"], _FAR]), np.array(link["slopes"])
    logits = link["offset"] - _FAR * slopes[0] + np.append(0, np.cumsum(slopes * np.diff(knots)))
    center, scale = (link["center"] - shift) / stretch, link["scale"] / stretch
    return {"center": float(center), "scale": float(scale), "knots": knots, "logits": logits[None]}


def _exposure(estimator: Record, history: State) -> State:
    """Take the levels out of a `PropensityEstimator`, which may have lacked the latest ids."""
    exposure = estimator.fields["attributes"]["_snapshot"]["exposure"].copy()
    for side in "user", "item":
        n_ids, levels = len(history[f"{side}_map"]["ids"]), exposure[f"{side}_levels"]
        exposure[f"{side}_levels"] = np.pad(levels, ((0, n_ids + 1 - len(levels)), (0, 0)), "edge")
    n_items, sums = len(history["item_map"]["ids"]), exposure["item_sums"]
    exposure["item_sums"] = np.pad(sums, (0, n_items - len(sums)))
    return exposure | {"rank": estimator.fields["parameters"]["n_components"]}
