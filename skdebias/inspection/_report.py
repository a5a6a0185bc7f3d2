"""What the correction changes and what it costs, in numbers and in words."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from .._data.events import PROPENSITY
from .._data.pairs import sums_by
from .._estimators.base import DebiasedRecommender
from .._methods.factors.part import Factors
from .._recommender.aim import CLICKS, RELEVANCE
from .._recommender.climb import COLUMNS
from .._recommender.snapshot import Snapshot
from .._serving.wrappers import unwrap
from .._state import snapshot_of
from .._threads import SERIAL
from .._weights.weighting import Weighting, inverse_propensity

_MOST_USERS, _STRONG_POWER = 1000, 0.5
# The recommended items' clicks, and their share of the clicked items', that are worth a word.
_FEW_CLICKS, _COLLAPSE, _SHIFT = 10, 0.25, 0.5
# Lists of this length have collapsed if so few items fill so much of them.
_K, _FEW_ITEMS, _NEARLY_ALL = 10, 30, 0.8


class _Lists(NamedTuple):
    """What some users' top tens hold."""

    median_clicks: float
    mean_grade: float
    coverage: float
    have_collapsed: bool


@dataclass(frozen=True, repr=False)
class PropensityReport:
    """The figures of :func:`propensity_report`; print it to read them."""

    n_clicks: int
    ips_power: float
    effective_sample_size: float
    full_effective_sample_size: float
    clipped_share: float
    weight_spread: float
    propensity_range: tuple[float, float]
    advice: tuple[str, ...]
    aim: float
    listed_clicks: float
    logged_clicks: float
    kept_clicks: float
    mean_grade: tuple[float, float]
    coverage: tuple[float, float]

    def __repr__(self) -> str:
        low, high = self.propensity_range
        lines = [
            f"{self.n_clicks:,} clicks, with propensities from {low:.2g} to {high:.2g} "
            "(1st to 99th percentile).",
            f"Effective sample size at ips_power={self.ips_power:g}: "
            f"{self.effective_sample_size:,.0f} ({self.effective_sample_size / self.n_clicks:.0%}"
            f"); fully corrected and unclipped: {self.full_effective_sample_size:,.0f} "
            f"({self.full_effective_sample_size / self.n_clicks:.1%}).",
            f"Weight spread: {self.weight_spread:.1f}-fold. Clipped: {self.clipped_share:.1%}.",
            f"At aim={self.aim:g}, the median recommended item has {self.listed_clicks:,.0f} "
            f"click(s); the median click is on an item with {self.logged_clicks:,.0f}.",
        ]
        if self.aim:
            (grade, aimed_grade), (coverage, aimed_coverage) = self.mean_grade, self.coverage
            lines.append(
                f"Against aim=0, the listed items' mean grade goes from {grade:.2f} to "
                f"{aimed_grade:.2f}, and coverage from {coverage:.1%} to {aimed_coverage:.1%}."
            )
        if self.aim and not np.isnan(self.kept_clicks):
            lines[-1] += f" Held-out clicks change by {self.kept_clicks - 1:+.1%}."
        return "\n".join([*lines, *(f"- {sentence}" for sentence in self.advice)])


def propensity_report(estimator: Any) -> PropensityReport:
    """Report what a fitted model's correction changes, and what to do about it.

    Parameters
    ----------
    estimator : fitted recommender
        Any but a baseline. It may sit inside a search or a Pipeline.

    Returns
    -------
    report
        Print it, or read its fields. ``effective_sample_size`` is the number of equally weighted
        clicks that would be as informative as the ``n_clicks`` weighted ones, and
        ``full_effective_sample_size`` the same at full correction. ``clipped_share`` is the share
        of clicks capped by `max_weight`. ``weight_spread`` is the weights' 99th percentile over
        their 1st, and ``propensity_range`` those percentiles of θ. ``listed_clicks`` is
        the number of clicks of the median item in the model's top-10 lists at its ``aim``, and
        ``logged_clicks`` that of the item of the median click. ``mean_grade`` and
        ``coverage`` describe the items in up to 1,000 users' lists, at an aim of 0 and at the
        model's. ``kept_clicks`` is the ratio of the NDCGs at those two on the rows that the fit
        held out, or NaN if it held none. ``advice`` holds sentences.

    Examples
    --------
    >>> from skdebias import GradedIPSMF
    >>> from skdebias.datasets import make_graded_log
    >>> from skdebias.inspection import propensity_report
    >>> data = make_graded_log(300, 100, random_state=0)
    >>> report = propensity_report(GradedIPSMF(8).fit(data.X, data.y))
    >>> report.full_effective_sample_size < report.effective_sample_size < report.n_clicks
    True
    """
    snapshot = debiased_snapshot(estimator)
    theta, grades = click_propensities(snapshot)
    weighting = _weighting(snapshot)
    raw = inverse_propensity(theta, grades, weighting.power)
    weights = np.minimum(raw, weighting.cap)
    size, full_size = _effective(weights), _effective(inverse_propensity(theta, grades, 1))
    clipped = float(np.mean(raw > weighting.cap * (1 + 1e-6)))
    low, high = (float(value) for value in np.quantile(theta, [0.01, 0.99]))

    aim, history, advice = snapshot.model.aim, snapshot.history, []
    plain, lists = (_describe_lists(snapshot, own) for own in (CLICKS, aim))
    listed = lists.median_clicks
    logged = float(np.median(history.totals.clicks[history.items[history.grades > 0]]))
    if high < 3 * low:
        advice.append("Exposure is nearly even, so the correction will change little.")
    if listed < min(_FEW_CLICKS, _COLLAPSE * logged):
        advice.append(
            "The lists are full of items that hardly anybody has clicked, so they rest on next to "
            "no evidence and will find few clicks. Go back to a lower ips_power and to "
            "unobserved_weight='auto', and move toward relevance with aim instead."
        )
    elif lists.have_collapsed:
        remedy = "Lower aim." if aim and not plain.have_collapsed else "The log shows little taste."
        advice.append(
            f"The lists have collapsed: nearly everybody gets the same {_FEW_ITEMS} items. {remedy}"
        )
    elif size < 0.3 * len(theta):
        advice.append(
            "A few rarely shown clicks dominate the fit, which makes it noisy: lower ips_power "
            "or max_weight."
        )
    elif listed < (1 if weighting.power >= _STRONG_POWER else _SHIFT) * logged:
        advice.append(
            "The lists lean toward rarely clicked items, which costs held-out clicks. If that "
            "is not what you want, lower ips_power or aim; TradeOffDisplay shows what aim costs."
        )
    else:
        further = " To correct more, raise aim and not ips_power: TradeOffDisplay shows the cost."
        advice.append("The weights are safe." + (further if aim < RELEVANCE else ""))
    if clipped > 0.05:
        advice.append(
            "So many weights are clipped that rare items stay under-corrected: raise max_weight, "
            "or lower ips_power."
        )
    if full_size < 0.05 * len(theta):
        advice.append(
            "Debiased scores on this log rest on few clicks: use evaluate's intervals, and trust "
            "only large differences."
        )
    if np.ptp(grades) == 0:
        advice.append(
            "All grades are equal, so exposure cannot be told from relevance: pass plays, dwell "
            "time or stars as y if you have them."
        )
    spread = float(np.quantile(weights, 0.99) / np.quantile(weights, 0.01))
    return PropensityReport(
        len(theta),
        weighting.power,
        size,
        full_size,
        clipped,
        spread,
        (low, high),
        tuple(advice),
        aim,
        listed,
        logged,
        _kept_clicks(snapshot),
        (plain.mean_grade, lists.mean_grade),
        (plain.coverage, lists.coverage),
    )


def fitted_model(estimator: Any, kind: Any, description: str) -> Any:
    """Return the fitted model inside an estimator, which must be of this kind."""
    model, _ = unwrap(estimator)
    if not isinstance(model, kind):
        raise TypeError(f"This needs a fitted {description}, not {type(model).__name__}.")
    check_is_fitted(model)
    return model


def debiased_snapshot(estimator: Any) -> Snapshot:
    """Return the snapshot of the model inside an estimator, which must have propensities."""
    kinds = "recommender with propensities, such as GradedIPSMF"
    snapshot = snapshot_of(fitted_model(estimator, DebiasedRecommender, kinds))
    if snapshot.exposure is None and PROPENSITY not in snapshot.history.extras:
        raise TypeError("This blend has no member that uses propensities.")
    return snapshot


def click_propensities(snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """Return the propensity and the grade of each training click."""
    data = snapshot.data()
    clicks = data.take(data.grades > 0)
    return clicks.log.extras[PROPENSITY].astype(np.float64), clicks.grades.astype(np.float64)


def _weighting(snapshot: Snapshot) -> Weighting:
    """Return the rule of the member that corrects most. Item weights weigh no row."""
    parts = (term.part for term in snapshot.model.terms)
    rules = [part.weighting for part in parts if type(part) is Factors]
    return max(rules, key=lambda rule: rule.power, default=Weighting(0, 1))


def _describe_lists(snapshot: Snapshot, aim: float) -> _Lists:
    history, users = snapshot.history, snapshot.history.some_users(_MOST_USERS)
    found = snapshot.audience(users, SERIAL, aim).top_k(_K, SERIAL).found
    found, totals = found[found >= 0] if (found >= 0).any() else history.items, history.totals
    grades = sums_by(history.items, history.grades, len(totals.rows)) / totals.rows.clip(1)
    slots = np.sort(np.bincount(found, minlength=len(grades)))
    could_spread = min(len(users), len(grades) / _K) > _FEW_ITEMS
    have_collapsed = could_spread and slots[-_FEW_ITEMS:].sum() > _NEARLY_ALL * len(found)
    clicks, grade = float(np.median(totals.clicks[found])), float(grades[found].mean())
    return _Lists(clicks, grade, float(np.mean(slots > 0)), bool(have_collapsed))


def _kept_clicks(snapshot: Snapshot) -> float:
    trials = pd.DataFrame(snapshot.trials, columns=COLUMNS).query("setting == 'aim'")
    scores, aim = dict(zip(trials["value"], trials["score"], strict=True)), snapshot.model.aim
    return scores.get(aim, np.nan) / (scores.get(CLICKS) or np.nan) if aim else 1.0


def _effective(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))
