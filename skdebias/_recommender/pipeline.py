"""The one way from a graded log to a fitted recommender.

    hold out once → search each member's settings → weigh the terms → calibrate → fit the whole log

`measure` takes the first four steps, with trials on a bounded sample of users. `fit` then gives the
trials' model parts that have had every row. A log too small to hold anything out keeps the priors.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

from .._data.events import N_EVENTS
from .._data.patched import whole
from .._fitting import Run
from .._methods.protocol import Method, Part, Users
from .._methods.relevance.fit import fit_relevance
from .._methods.relevance.part import Relevance
from .._methods.relevance.scale import grades_vary
from .._methods.repeats.part import Repeats
from .._methods.vectors import VectorPart
from .._weights.exposure import Exposure
from .._weights.grading import GradedLog
from .._weights.propensity import PropensityEstimator, estimated_exposure, with_propensities
from .._weights.shown import n_shown
from .._weights.stored_log import StoredLog
from .._weights.trend import Trend
from .aim import CLICKS, warn_if_aimless
from .calibration import Outcomes, with_relevance
from .climb import Trials
from .held_out import HeldOut
from .model import Model
from .search import Values, search, values_at
from .snapshot import Snapshot
from .term import RELEVANCE_TERM, REPEATS_TERM, TRENDED, UNTRENDED, Term
from .vectors import projected
from .weighing import measured_aim, with_cold_factor, with_measured_weights, with_repeats

TYPICAL_USERS = 1000


class Member(NamedTuple):
    """A method of predicting clicks, with its name in the model, and its given or prior weight."""

    name: str
    method: Method
    weight: float = 1.0


@dataclass(frozen=True)
class Recipe:
    """What an estimator asks of the pipeline."""

    members: list[Member]
    propensity: PropensityEstimator | None = None  # None if no method needs θ
    zero_weight: float | None = None  # for the relevance part; None if there is to be none
    aim: float | None = CLICKS  # None is "auto"
    has_vectors: bool = False
    measures_weights: bool = False
    estimators: tuple[tuple[str, Any], ...] = ()  # a blend's, by name

    @property
    def is_blend(self) -> bool:
        """Whether it also learns repeats, and names its settings by member."""
        return bool(self.estimators)


class Measured(NamedTuple):
    """Each member's settings, and the model of the best trials, if anything was held out."""

    values: dict[str, Values]
    model: Model | None
    trials: Trials


def fit(data: GradedLog, recipe: Recipe, run: Run) -> Snapshot:
    """Learn from a log."""
    workers, history = run.workers, run.workers.meanwhile(data.history)
    exposure = recipe.propensity and estimated_exposure(recipe.propensity, data, run.seed)
    run.expect(len(recipe.members))
    values, tried, trials = measure(data, exposure, recipe, run)

    data, best = with_propensities(data, exposure, workers), _parts_by_name(tried)
    relevance = _relevance(data, recipe, run, best.get(RELEVANCE_TERM))
    parts: dict[str, Part] = {}
    for name, method, _ in recipe.members:
        with run.step(f"fitting {name}"):
            parts[name] = method.fit(data, values[name], best.get(name))
    stored = StoredLog(data.grading, history(), exposure)
    if part := relevance(parts.values()):
        parts[RELEVANCE_TERM] = part
    if REPEATS_TERM in best:
        parts[REPEATS_TERM] = cast(Repeats, best[REPEATS_TERM]).up_to(stored)
    model = assembled(recipe, parts, tried, stored, run)
    described = len(data.log), trials.columns(), recipe.estimators
    return Snapshot(stored.grading, stored.history, exposure, model, *described)


def relearned(snapshot: Snapshot, recipe: Recipe, run: Run) -> Snapshot:
    """Fit the relevance part, the aim and the link afresh on the stored log. The members stay."""
    parts, history = _parts_by_name(snapshot.model), snapshot.history
    earlier, data = parts.pop(RELEVANCE_TERM, None), snapshot.data()
    priors = earlier.feature_priors if earlier else (None, None)
    sides = zip(priors, (history.user_map, history.item_map), strict=True)
    users, items = (prior and prior.as_features(known.ids) for prior, known in sides)
    relevance = _relevance(data._replace(features=(users, items)), recipe, run)(parts.values())
    if relevance is None:
        return snapshot
    relevance, model = relevance.after(priors), Model(snapshot.model.terms[: len(parts)])
    _, tried, trials = measure(data, snapshot.exposure, recipe, run)
    if tried and tried.has_relevance:
        model = replace(tried, terms=(*model.terms, tried.terms[-1]))
        trust = cast(Relevance, tried.terms[-1].part).interaction_weight
        relevance = replace(relevance, interaction_weight=trust)
    model = assembled(recipe, parts | {RELEVANCE_TERM: relevance}, model, snapshot, run)
    return replace(snapshot, model=model, trials=trials.in_place_of("aim", snapshot.trials))


def measure(data: GradedLog, exposure: Exposure | None, recipe: Recipe, run: Run) -> Measured:
    """Choose all that is "auto"."""
    settings = {name: method.settings(data) for name, method, _ in recipe.members}
    methods, trials = [member.method for member in recipe.members], Trials()
    clock, has_grades = data.grading.clock, _has_grades(data, recipe)
    has_repeats = bool(recipe.is_blend and clock and data.log.extras[N_EVENTS].max() > 1)
    has_trend = bool(clock and clock.decays)
    needs = [has_grades, has_repeats, recipe.measures_weights, *settings.values()]
    needs += [own.needs_trial or (has_trend and own.takes_trend is None) for own in methods]
    by_time = has_trend or has_repeats or any(method.reads_order for method in methods)
    if not (held := any(needs) and HeldOut.of(data, exposure, by_time, run.seed)):
        return Measured({name: values_at(own, {}) for name, own in settings.items()}, None, trials)

    run.expect(sum(map(len, settings.values())) + 1)
    workers = run.workers
    relevance = _relevance((held.shown or held.split).train, recipe, run)
    values, terms = {}, []
    for member in recipe.members:
        found = search(member.method, settings[member.name], held, run)
        values[member.name] = found.values
        trials.extend(found.trials, f"{member.name}__" if recipe.is_blend else "")
        terms.append(_term(member, found.best, found.takes_trend).scaled(held.usual.users, workers))
    with run.step("weighing"):
        model = Model(tuple(terms), held.trend)
        if recipe.measures_weights:
            model = with_measured_weights(model, held, workers, trials)
        if has_repeats:
            model = with_repeats(model, held, workers, trials)
        if part := relevance(term.part for term in terms):
            model = calibrated(model, part, held, recipe.has_vectors, run)
            aim = measured_aim(model, data, recipe.aim, held.usual, workers, trials)
            model = replace(model, automatic_aim=aim)
    return Measured(values, model, trials)


def calibrated(
    model: Model, relevance: Relevance, held: HeldOut, has_vectors: bool, run: Run
) -> Model:
    """Add a relevance part to a model of trials."""
    history, (train, test) = held.train.history, held.shown or held.split
    rows = Outcomes.of(test, relevance, history, were_held_out=True)
    if len(rows.owners) == 0:  # such as when all that was held out were repeats
        rows = Outcomes.of(train, relevance, history, were_held_out=False)
    model = with_relevance(model, relevance, rows, held.train.exposure is not None, run.workers)
    return projected(model, held.usual.users, run.workers) if has_vectors else model


def assembled(
    recipe: Recipe, parts: dict[str, Part], tried: Model | None, stored: StoredLog, run: Run
) -> Model:
    """Put the final parts in the trials' place, and scale them by some of a log's users."""
    history, workers = stored.history, run.workers
    users, relevance = Users(history.some_users(TYPICAL_USERS), history), parts.get(RELEVANCE_TERM)
    model = tried or Model(
        tuple(_term(m, parts[m.name], m.method.takes_trend) for m in recipe.members)
    )
    terms = [replace(term, part=parts[term.name]) for term in model.terms]
    terms = [term.scaled(users, workers) if term.is_member else term for term in terms]
    model = replace(model, terms=tuple(terms), trend=Trend.of(stored.grading.clock, history))
    model = with_cold_factor(model, users, workers)
    if not isinstance(relevance, Relevance):
        warn_if_aimless(recipe.aim)
        return model
    if not model.has_relevance:
        rows = Outcomes.of(stored.data(), relevance, history, were_held_out=False)
        model = with_relevance(model, relevance, rows, stored.exposure is not None, workers)
    model = replace(model, aim=model.automatic_aim if recipe.aim is None else recipe.aim)
    return projected(model, users, workers) if recipe.has_vectors else model


def _term(member: Member, part: Part, takes_trend: bool | None) -> Term:
    trend_range = TRENDED if takes_trend else UNTRENDED
    return Term(member.name, part, member.weight, member.weight, trend_range=trend_range)


def _relevance(
    data: GradedLog, recipe: Recipe, run: Run, start: Relevance | None = None
) -> Callable[[Iterable[Part]], Relevance | None]:
    """Return a call that takes the members' parts, and gives any relevance part.

    That is fitted beside them, unless it has rows that were shown, and so needs their vectors.
    """

    def fitted(members: Iterable[Part] = ()) -> Relevance | None:
        if recipe.zero_weight is None or not _has_grades(data, recipe):
            return None
        vectors = (whole(own.items.vectors) for own in members if isinstance(own, VectorPart))
        return fit_relevance(data, recipe.zero_weight, run, start, next(vectors, None))

    if n_shown(data.log):
        return fitted
    result = run.workers.meanwhile(fitted)
    return lambda members: result()


def _has_grades(data: GradedLog, recipe: Recipe) -> bool:
    return recipe.zero_weight is not None and grades_vary(data.grades, recipe.zero_weight)


def _parts_by_name(model: Model | None) -> dict[str, Any]:
    return {} if model is None else {term.name: term.part for term in model.terms}
