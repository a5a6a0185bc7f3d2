"""Read a blend's members and weights, and show a member of a fitted blend as an estimator."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from .._data.checks import check_choice, check_number
from .._data.derived import derived
from .._recommender.model import Model
from .._recommender.pipeline import TYPICAL_USERS
from .._recommender.snapshot import Snapshot
from .._recommender.term import RELEVANCE_TERM, REPEATS_TERM, Term
from .._recommender.vectors import projected
from .._serving.mixins import FactorsMixin
from .._state import copy_with
from .._threads import SERIAL, serial_blas
from .base import DebiasedRecommender, Recommender
from .ease import GradedIPSEASE
from .mf import GradedIPSMF

IF_TIMED, DROP = "auto", "drop"
_RESERVED = RELEVANCE_TERM, REPEATS_TERM, "trend", "total"  # columns of `score_parts`

Named = list[tuple[str, Any]]


def named_members(estimators: Any, parameters: Any = ()) -> Named:
    """Read the `estimators` of a blend that has these other parameters. Some may be words."""
    if estimators is None:
        return [("mf", GradedIPSMF()), ("ease", GradedIPSEASE()), ("sequence", IF_TIMED)]
    if not isinstance(estimators, list | tuple) or not estimators:
        raise TypeError(f"estimators must be None or a list of recommenders, not {estimators!r}.")
    named: Named = []
    counts = Counter[str]()
    for entry in estimators:
        is_named = isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[0], str)
        name, member = entry if is_named else (None, entry)
        if not (isinstance(member, Recommender) or (is_named and member in (IF_TIMED, DROP))):
            raise TypeError(f"estimators holds {member!r}, which is not a skdebias recommender.")
        if name is None:
            counts[kind := member.__skdebias_name__] += 1
            name = kind if counts[kind] == 1 else f"{kind}{counts[kind]}"
        if "__" in name or name in (*_RESERVED, *parameters, *dict(named)):
            raise ValueError(
                f"A member cannot be called {name!r}: that name is taken, or has '__'."
            )
        named.append((name, member))
    return named


def given_weights(weights: Any, members: Named) -> np.ndarray:
    """Return the weights of the members that are not dropped; "auto" starts from equal ones."""
    if isinstance(weights, str):
        check_choice(weights, "weights, if not a list,", ["auto"])
        weights = [1] * len(members)
    if np.shape(weights) != (len(members),):
        raise ValueError(f"weights must be 'auto' or {len(members)} numbers, not {weights!r}.")
    for weight in weights:
        check_number(weight, "Each of weights")
    if not (kept := np.array(weights, float)[[own != DROP for _, own in members]]).any():
        raise ValueError("weights must not all be 0, nor all the members dropped.")
    return kept / kept.sum()


def terms_of(model: Model, name: str) -> list[Term]:
    """Return a member's terms: one, unless it is a blend itself."""
    return [term for term in model.members if term.name.partition("__")[0] == name]


@derived
def fitted_members(snapshot: Snapshot) -> dict[str, Any]:
    """Return each member as a fitted estimator, which shares the blend's log and parts."""
    return {name: copy_with(own, _alone(snapshot, name, own)) for name, own in snapshot.estimators}


def _alone(snapshot: Snapshot, name: str, estimator: Any) -> Snapshot:
    model, terms = snapshot.model, terms_of(snapshot.model, name)
    totals = np.sum([(term.weight, term.visit_weight) for term in terms], axis=0)
    for n, term in enumerate(terms):
        own = np.where(
            totals > 0, [term.weight, term.visit_weight] / totals.clip(1e-300), 1 / len(terms)
        )
        terms[n] = replace(
            term, name=term.name.partition("__")[2] or name, weight=own[0], visit_weight=own[1]
        )
    if model.has_relevance and isinstance(estimator, DebiasedRecommender):
        model = replace(model, terms=(*terms, model.terms[-1]))
        if isinstance(estimator, FactorsMixin):
            with serial_blas():
                model = projected(
                    model, snapshot.users(snapshot.history.some_users(TYPICAL_USERS)), SERIAL
                )
    else:
        model = Model(tuple(terms), model.trend)
    inner = tuple(vars(estimator).get("estimators") or ())
    return replace(snapshot, model=model, trials={}, estimators=inner)
