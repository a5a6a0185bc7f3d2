"""Measure how much each term counts: the members' weights, the repeats' weight, and the aim."""

from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np

from .._data.features import ITEMS
from .._data.patched import whole
from .._methods.protocol import Users
from .._methods.relevance.part import Relevance
from .._methods.relevance.scale import share_of_shown
from .._methods.repeats.part import Repeats
from .._rankers.dense import rough_scores
from .._rankers.factors import DotProducts, Embedding
from .._rankers.gains import discounted
from .._rankers.protocol import UNKNOWN, PartRanker, Ranker, Rules, Weights
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.shown import n_shown_clicks
from .aim import CLICKS, RELEVANCE
from .climb import Trials, climb, sure_lead
from .held_out import HeldOut, Judge
from .model import Model
from .term import REPEATS_TERM, UNTRENDED, Term

_SHORTLISTED, _LISTED = 40, 10  # from each ranker's list, and in a usual one
_WEIGHT_STEP = 2.5
_REPEATS_PRIOR, _REPEATS_STEP = 450.0, 3.0
_MOST_LOST_CLICKS = 0.01  # to the automatic aim: a share, beyond chance
_BACK_OFF = 0.7
# Clicks show no taste of their own if exposure times grade finds this share of what the members do,
# although the median user has enough clicks to show one.
_EXPLAINED_SHARE, _CLICKS_TO_SHOW_TASTE = 0.9, 5
_BOLDER = 2.5
_AMPLE_SHOWN_CLICKS = 600


class Shortlists(NamedTuple):
    """The items that any of some rankers puts near the top, which any mix of them then orders.

    Only the users for whom some ranker has `found` a click can tell the mixes apart.
    """

    judge: Judge
    found: np.ndarray
    scores: np.ndarray  # (n_rankers, n_found, n_shortlisted)
    barred: np.ndarray  # (n_found, n_shortlisted): 0, or -inf for padding
    gains: np.ndarray  # likewise

    @classmethod
    def of(cls, judge: Judge, rankers: list[Ranker], workers: Workers) -> Self:
        """Score each ranker's best items by all of them."""
        items = np.sort(np.hstack([judge.lists(r, _SHORTLISTED, workers) for r in rankers]))
        items[:, 1:][items[:, 1:] == items[:, :-1]] = UNKNOWN
        found = np.flatnonzero((gains := judge.gains_of(items)).any(axis=1))
        scores = np.array(
            [rough_scores(ranker, found, items[found], workers) for ranker in rankers]
        )
        barred = np.where(items[found] == UNKNOWN, np.float32(-np.inf), np.float32(0))
        return cls(judge, found, scores, barred, gains[found])

    def dcg(self, weights: np.ndarray) -> np.ndarray:
        """Return each judged user's DCG under a mix."""
        mixed = np.tensordot(weights.astype(np.float32), self.scores, 1) + self.barred
        best, dcg = np.argsort(-mixed)[:, : self.judge.depth], np.zeros(len(self.judge.baselines))
        dcg[self.found] = discounted(np.take_along_axis(self.gains, best, axis=1))
        return dcg


def with_measured_weights(model: Model, held: HeldOut, workers: Workers, trials: Trials) -> Model:
    """Search for the members' weights, starting from those that they have."""
    weights = _weights(model, held.usual, "weight", workers, trials)
    for_visits = weights
    if held.visits is not held.usual and any(term.part.follows_order for term in model.terms):
        for_visits = _weights(model, held.visits, "visit_weight", workers, trials)
    triples = zip(model.terms, weights.tolist(), for_visits.tolist(), strict=True)
    return replace(model, terms=tuple(replace(t, weight=w, visit_weight=v) for t, w, v in triples))


def _weights(
    model: Model, judge: Judge, label: str, workers: Workers, trials: Trials
) -> np.ndarray:
    """Search for each member's weight in turn. Of two, one decides the other."""
    rankers = model.rankers(judge.users, workers)
    scaled = [_sum(model, rankers, alone) for alone in np.eye(len(model.terms))]
    shortlists, steps, choices = Shortlists.of(judge, scaled, workers), np.zeros(len(scaled)), {}

    def weights_at(member: int, step: int) -> np.ndarray:
        weights = _WEIGHT_STEP ** np.where(np.arange(len(steps)) == member, step, steps)
        weights *= [term.weight for term in model.terms]
        return weights / weights.sum()

    # The last members go first: transitions may well outweigh all the others.
    for n in range(len(steps))[::-1] if len(steps) > 2 else [1]:
        choices[n] = climb(lambda step: shortlists.dcg(weights_at(n, step)))  # noqa: B023
        steps[n] = choices[n].step
    for n in sorted(choices):
        name = f"{model.terms[n].name}__{label}"
        trials.add_choice(name, choices[n], lambda step: weights_at(n, step)[n])  # noqa: B023
    return weights_at(0, int(steps[0]))


def with_repeats(model: Model, held: HeldOut, workers: Workers, trials: Trials) -> Model:
    """Add a term for the users' own items, if those recur, and search for its weight."""
    if (
        not (held.later and (judge := held.repeats))
        or (part := Repeats.fit(held.train, held.later)) is None
    ):
        return model
    weights = np.array([term.weight for term in model.terms])
    members = _sum(model, model.rankers(judge.users, workers), weights)
    shortlists = Shortlists.of(judge, [members, part.ranker(judge.users, workers)], workers)

    def weight_at(step: int) -> float:
        return _REPEATS_PRIOR * _REPEATS_STEP**step

    choice = climb(lambda step: shortlists.dcg(np.array([1, weight_at(step)])))
    trials.add_choice(f"{REPEATS_TERM}__weight", choice, weight_at)
    weight = weight_at(choice.step)
    term = Term(REPEATS_TERM, part, weight, weight, trend_range=UNTRENDED)
    return replace(model, terms=(*model.terms, term))


def with_cold_factor(model: Model, users: Users, workers: Workers) -> Model:
    """Let an item that only features tell of be listed about as often as by those members alone.

    Their best scores are higher than those of a mean of members that err apart. So the factor is
    the ratio of the scores that it takes to reach a list.
    """
    members = Model(tuple(model.members), model.trend)
    weights = np.array([term.weight for term in members.terms])
    informed = weights * [term.part.uses_features(ITEMS) for term in members.terms]
    if not 0 < informed.sum() < weights.sum():
        return model
    rankers, places = members.rankers(users, workers), np.arange(len(users.rows))
    rules = Rules(skip=users.seen())

    def last_listed(weights: np.ndarray) -> float:
        ranker = _sum(members, rankers, weights / weights.sum())
        return float(np.median(ranker.top_k(places, _LISTED, rules, workers).scores[:, -1]))

    by_all, by_informed = last_listed(weights), last_listed(informed)
    return replace(model, cold_factor=by_all / by_informed if 0 < by_all < by_informed else 1.0)


def _sum(model: Model, rankers: list[PartRanker], weights: np.ndarray) -> Ranker:
    """Add up a model's scaled and trended terms, under other weights."""
    by_term = zip(weights, model.terms, model.trends(), strict=True)
    return model.total(rankers, [Weights(w / t.deviation, None, own) for w, t, own in by_term], 0)


def measured_aim(
    model: Model,
    data: GradedLog,
    given: float | None,
    judge: Judge,
    workers: Workers,
    trials: Trials,
) -> float:
    """Back off from the model's automatic aim, until it costs few of the held-out clicks.

    Where clicks show no taste beyond the grades, an aim gives up only clicks that exposure has
    caused. Those are what it is meant to give up, so it then grows instead. It also
    grows as far as relevance rests on the log's shown rows. A `given` aim is tried for the record.
    """
    dcgs: dict[float, np.ndarray] = {}

    def dcg_at(aim: float) -> np.ndarray:
        if aim not in dcgs:
            dcgs[aim] = judge.dcg(model.mix(judge.users, aim, workers).ranker, workers)
        return dcgs[aim]

    aim, by_clicks = model.automatic_aim, dcg_at(CLICKS)
    if _only_exposure(part := cast(Relevance, model.terms[-1].part), by_clicks, judge, workers):
        aim = round(_BOLDER * aim, 2)
    else:
        while aim and sure_lead(by_clicks, dcg_at(aim)) > _MOST_LOST_CLICKS * by_clicks.mean():
            aim = int(100 * _BACK_OFF * aim) / 100
    if part.scale.n_shown:
        enough = min(n_shown_clicks(data.log) / _AMPLE_SHOWN_CLICKS, 1) ** 2
        trust = enough * share_of_shown(data.log, part.scale.entries(data.log, data.grades))
        aim = round(aim + trust * (RELEVANCE - aim), 2)
    in_use = aim if given is None else given
    for tried in sorted({*dcgs, in_use}):
        trials.add("aim", tried, dcg_at(tried), chosen=tried == in_use)
    return aim


def _only_exposure(part: Relevance, by_clicks: np.ndarray, judge: Judge, workers: Workers) -> bool:
    """Tell whether θᵢ·γᵤᵢ, the paper's chance of a click, is about as good as the members."""
    _, log, grades = judge.users.own
    if np.median(np.bincount(log.users, grades > 0, log.shape[0])) < _CLICKS_TO_SHOW_TASTE:
        return False
    ranker = part.ranker(judge.users, workers)
    levels = ranker.levels + np.float32(part.scale.mean / part.scale.deviation)
    items = np.pad(whole(ranker.items.vectors), ((0, 0), (0, 1)), constant_values=1)
    items *= judge.users.history.totals.inverse_grades[:, None]
    chances = DotProducts(np.c_[ranker.users, levels], Embedding(items, items[0]))
    return sure_lead(judge.dcg(chances, workers), _EXPLAINED_SHARE * by_clicks) > 0
