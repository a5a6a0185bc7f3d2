"""What held-out grades say of the relevance part: how far to trust it, and the link.

A link must hold for all pairs, and clicks are a biased sample of them. So each gets the weight
1/(θ·γ^(1 + β)): Eq. 4's, with a further power β for exposure that follows relevance. Rows
that were shown, clicked or not, need only 1/θ.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from .._data.events import PROPENSITY, SHOWN
from .._data.history import History
from .._data.splitting import evenly
from .._methods.protocol import Users
from .._methods.relevance.part import GradeTerms, Relevance
from .._methods.relevance.posterior import FACTORS
from .._methods.relevance.scale import grades_vary
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.shown import shown_grades
from .._weights.weighting import inverse_propensity
from .aim import CLICKS, RELEVANCE
from .link import Link
from .model import Model
from .term import ONLY_FALLING, RELEVANCE_TERM, Term

_MOST_CLICKS, _SHARES = 10_000, np.linspace(0, 1, 3)
# The prior mean and deviation of each term's weight. A variational fit overstates the interaction.
# A click's odds are in proportion to relevance, so a personal click score should count for it.
_ITEM_BIAS_PRIOR, _INTERACTION_PRIOR, _TASTE_PRIOR = (1.0, 0.5), (0.8, 0.25), (0.2, 0.05)
_LEAST_ERROR = 1e-3
_USUAL_WEIGHT, _USUAL_AIM = 1.4, 1 / 3  # for reliable grades; the aim until it is measured
# The reliability is a half if this share of the grades' variance is explained. Noise gets less
# than half as far.
_HALF_RELIABLE, _TINY = 0.015, 1e-9
_LOW_GRADE, _N_BETAS = 0.02, 11
_CAP = 50  # times the median weight
# A grade far below its prediction is more likely noise than a click against the odds. And at the
# top of a list, exposure is near its limit and grows little more.
_LEAST_SHARE_OF_PREDICTED, _MOST_BETA = 1 / 3, 0.5


class Outcomes(NamedTuple):
    """Some graded rows. They are a fair test if they were held out, and their grades differ."""

    data: GradedLog
    users: Users
    owners: np.ndarray  # each row's place among the users
    are_fair: bool

    @classmethod
    def of(cls, data: GradedLog, part: Relevance, history: History, were_held_out: bool) -> Self:
        """Take the rows that were shown, if the part rests on such, and else some clicks."""
        if part.scale.n_shown:
            data = data._replace(grades=shown_grades(data.log, data.grades))
            data = data.take(data.log.extras[SHOWN] > 0)
        else:
            rows = np.flatnonzero((data.grades > 0) & history.has_rows(data.log.users))
            data = data.take(rows[evenly(len(rows), _MOST_CLICKS)])
        users, owners = np.unique(data.log.users, return_inverse=True)
        are_fair = were_held_out and grades_vary(data.grades, zero_weight=1)
        return cls(data, Users(users, history), owners, are_fair)


def with_relevance(
    model: Model, part: Relevance, rows: Outcomes, estimated: bool, workers: Workers
) -> Model:
    """Add the relevance term, and fit the link. θ may have been `estimated`.

    The grades are regressed on the part's terms, and on the members' personal scores.
    """
    log, grades = rows.data.log, rows.data.grades.astype(float)
    part, terms = replace(part, interaction_weight=1.0), part.terms(log.users, log.items)
    term = Term(RELEVANCE_TERM, part)
    plain = Model((*model.members, term), taste_weight=1.0)
    by_clicks, by_both = (_as_grades(plain, rows, aim, workers) for aim in (CLICKS, RELEVANCE))
    inputs = np.stack([terms.item_bias, terms.interaction, by_both - terms.predicted()])
    weights, deviations = np.array([_ITEM_BIAS_PRIOR, _INTERACTION_PRIOR, _TASTE_PRIOR]).T
    if rows.are_fair:
        outputs = part.scale.targets(grades) - terms.user_bias
        weights = _regressed(inputs, outputs, weights, deviations)
    bias_weight, interaction_weight, taste_weight = weights.tolist()
    explained = min(bias_weight, 1) * inputs[0].var() + np.var(interaction_weight * inputs[1])
    reliability = float(explained**2 / (explained**2 + _HALF_RELIABLE**2))
    part, weight = replace(part, interaction_weight=interaction_weight), _USUAL_WEIGHT * reliability
    deviation = np.hypot(part.ranker(rows.users, workers).moments()[1].mean(), taste_weight)
    weight, deviation = max(weight, _TINY), max(float(deviation), _TINY)
    term = Term(RELEVANCE_TERM, part, weight, weight, deviation, ONLY_FALLING)
    aim = round(_USUAL_AIM * reliability, 2)
    model = replace(model, terms=(*model.terms, term), automatic_aim=aim, taste_weight=taste_weight)
    if np.ptp(grades) == 0:  # only zeros make them vary
        return replace(model, link=Link().on_scale(part.scale.mean, part.scale.deviation))
    weights = _weights_for_all_pairs(part, terms, rows.data, estimated)
    ends = deviation * (by_clicks - terms.user_bias), [1, interaction_weight, taste_weight] @ inputs
    scores = terms.user_bias + np.c_[1 - _SHARES, _SHARES] @ ends
    return replace(model, link=Link.fit(scores, grades, weights))


def _as_grades(model: Model, rows: Outcomes, aim: float, workers: Workers) -> np.ndarray:
    """Return what the link would take for each row."""
    mix = model.mix(rows.users, aim, workers)
    return mix.as_grades(rows.owners, mix.ranker.scores(rows.owners, rows.data.log.items, workers))


def _regressed(
    inputs: np.ndarray, outputs: np.ndarray, means: np.ndarray, deviations: np.ndarray
) -> np.ndarray:
    """Return the weight of each row of `inputs`, under normal priors, and at least 0."""
    inputs, outputs = inputs - inputs.mean(axis=1)[:, None], outputs - outputs.mean()
    error = np.mean((outputs - np.linalg.lstsq(inputs.T, outputs)[0] @ inputs) ** 2)
    ridge = max(error, _LEAST_ERROR) / deviations**2
    hessian = inputs @ inputs.T + np.diag(ridge)
    return np.linalg.solve(hessian, inputs @ outputs + ridge * means).clip(0)


def _weights_for_all_pairs(
    part: Relevance, terms: GradeTerms, clicks: GradedLog, estimated: bool
) -> np.ndarray:
    """A known θ already says how exposure follows relevance, and so needs no β."""
    log, grades = clicks.log, clicks.grades.astype(float)
    if part.scale.n_shown:
        weights = 1 / log.extras[PROPENSITY]
        return np.minimum(weights, _CAP * np.median(weights))
    vectors = part.users[log.users][:, FACTORS], part.items()[log.items][:, FACTORS]
    beta = min(estimated * self_selection(terms.interaction, grades, *vectors), _MOST_BETA)
    predicted = part.scale.mean + part.scale.deviation * terms.predicted()
    credible = np.maximum(grades, _LEAST_SHARE_OF_PREDICTED * predicted)
    weights = inverse_propensity(log.extras[PROPENSITY], credible, 1)
    return (
        np.minimum(weights, _CAP * np.median(weights)) * np.maximum(credible, _LOW_GRADE) ** -beta
    )


def self_selection(
    scores: np.ndarray, grades: np.ndarray, user_vectors: np.ndarray, item_vectors: np.ndarray
) -> float:
    """Estimate the power β of relevance with which exposure grows, from held-out clicks.

    People are shown, or seek out, what they like, which user and item levels of θ cannot express.
    Under weights γ^-(1+β) with the right β, clicks pair users and items at random: their mean
    score is that of the mean user for the mean item. β is averaged over [0, 1] by that fit.
    """
    betas, middle = np.linspace(0, 1, _N_BETAS), _N_BETAS // 2
    weights = np.maximum(grades, _LOW_GRADE) ** -(1 + betas[:, None])
    weights /= weights.sum(axis=1, keepdims=True)
    mean_users, mean_items = weights @ user_vectors, weights @ item_vectors
    gaps = weights @ scores - np.sum(mean_users * mean_items, axis=1)
    personal = scores - user_vectors @ mean_items[middle] - item_vectors @ mean_users[middle]
    variance = weights[middle] ** 2 @ (personal - weights[middle] @ personal) ** 2
    misfit = gaps**2 / (2 * max(variance, 1e-30))
    return float(np.average(betas, weights=np.exp(misfit.min() - misfit)))
