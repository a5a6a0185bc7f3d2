"""The pipeline on a cluster: one worker measures a sample, and the final parts get every shard."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from distributed import Future

from .._data.events import Log
from .._data.history import History
from .._data.patched import whole
from .._fitting import Run
from .._methods.factors.log_size import LogSize
from .._methods.factors.method import REPORTED, FactorMethod, weighting_of
from .._methods.factors.normal_equations import NormalEquations
from .._methods.factors.objective import item_mass
from .._methods.factors.parameters import FactorParameters
from .._methods.factors.part import Factors
from .._methods.factors.start import revived
from .._methods.factors.training import has_stalled
from .._methods.protocol import Part
from .._methods.relevance.part import Relevance
from .._rankers.factors import Embedding, Spread
from .._recommender import pipeline
from .._recommender.model import Model
from .._recommender.pipeline import Member
from .._recommender.snapshot import Snapshot
from .._recommender.vectors import item_vectors
from .._threads import SERIAL, serial_blas
from .._weights.grading import GradedLog, grade
from .._weights.stored_log import StoredLog
from .._weights.weighting import Weighting
from . import _passes, _shards
from ._als import ShardedALS
from ._cluster import Cluster
from ._prepare import Prepared

_ATTRIBUTES = "aim_", "unobserved_weight_", "alpha_", "loss_curve_", "n_iter_"
_RELEVANCE_SWEEPS = 3


class ShardedSnapshot(NamedTuple):
    """The items' side as a snapshot without users, and on the workers one with each shard's."""

    items_only: Snapshot
    parts: list[Future]

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        snapshot = self.items_only
        shown = {name: snapshot.attributes()[name] for name in _ATTRIBUTES}
        shown["item_ids_"] = snapshot.history.item_map.ids
        shown["item_factors_"] = item_vectors(snapshot.model)
        return snapshot.grading.attributes() | shown


class _Plan(NamedTuple):
    """What a sample has told: the whole log's settings, and a model to go on from."""

    parameters: FactorParameters
    weighting: Weighting
    loss_at_zero: float
    model: Model
    trials: dict[str, np.ndarray]


def solve(cluster: Cluster, data: Prepared, recipe: pipeline.Recipe, run: Run) -> ShardedSnapshot:
    """Fit a recipe whose only member is a `FactorMethod`."""
    shared, own_recipe = cluster.share(data.shared), cluster.share(recipe)
    counts = int(data.totals.rows.sum()), data.n_users, len(data.totals.rows)
    run.expect(2)
    with run.step("searching"):
        plan = cluster.fetch(cluster.run(_plan, data.sample, shared, own_recipe, counts, run.seed))
    with run.step("fitting"):
        shards = cluster.each(
            _shards.weighted, data.histories, shared, cluster.share(plan.weighting)
        )
        parts: list[Part] = [_factors(cluster, shards, data, plan, run)]
        parts += [
            _relevance(cluster, shards, data, cast(Relevance, t.part)) for t in plan.model.terms[1:]
        ]
    given = data.sample, shared, own_recipe, cluster.share((plan.model, parts))
    model = replace(cluster.fetch(cluster.run(_assembled, *given)), trend=data.trend)
    snapshot = Snapshot(
        **vars(data.shared), model=model, n_fitted_rows=counts[0], trials=plan.trials
    )
    return ShardedSnapshot(
        snapshot, cluster.each(_shards.snapshot, shards, cluster.share(snapshot))
    )


def _plan(
    sample: Log, shared: StoredLog, recipe: pipeline.Recipe, counts: tuple[int, int, int], seed: int
) -> _Plan:
    """Run the pipeline on the sample, with the whole log's priors."""
    (name, method, _), stored = recipe.members[0], _stored(sample, shared)
    parameters = cast(FactorMethod, method).parameters
    grades = stored.history.grades
    run = Run(SERIAL, seed)
    size = LogSize(*counts, *LogSize.of(sample, grades, parameters.grade_power)[3:])
    method = FactorMethod(run, parameters, size=size, full_trials=True)  # the fit goes on from one
    recipe = replace(recipe, members=[Member(name, method)])
    data = GradedLog(sample, grades, shared.grading, sample if shared.grading.clock else None)
    with serial_blas():
        values, model, trials = pipeline.measure(data, shared.exposure, recipe, run)
        model = model or pipeline.fit(data, recipe, run).model
    _, log, _ = _shards.rows_of(stored.history, shared)
    weighting = weighting_of(data._replace(log=log), parameters)
    weights, targets = weighting.entries(log, grades)
    parameters = parameters.with_values(values[name])
    return _Plan(
        parameters,
        weighting,
        float(np.mean(weights * targets**2)),
        _without_users(model),
        trials.columns(),
    )


def _factors(
    cluster: Cluster, shards: list[Future], data: Prepared, plan: _Plan, run: Run
) -> Factors:
    """Go on from the sample's item vectors. The result has no users yet."""
    parameters = plan.parameters
    totals = data.totals
    trial = cast(Factors, plan.model.terms[0].part)
    mass = item_mass(totals.inverse_grades, totals.rows, parameters.unobserved_power)
    schedule = parameters.schedule
    start = revived(whole(trial.items.vectors), np.random.default_rng(run.seed))
    solver = ShardedALS(cluster, shards, parameters, start, mass, totals.rows, data.n_users)
    losses: list[float] = []
    while len(losses) < schedule.max_iter and not has_stalled(
        losses, schedule.tol, plan.loss_at_zero
    ):
        losses.append(solver.epoch() / totals.rows.sum())
        run.on_epoch(len(losses), schedule.max_iter, losses[-1])
    items = solver.items[:, : schedule.n_components]
    terms = parameters.unobserved_weight, parameters.unobserved_power, parameters.alpha
    report = {f"{name}_": vars(parameters)[name] for name in REPORTED}
    report |= {"loss_curve_": losses, "n_iter_": len(losses), "validation_loss_curve_": None}
    equations = NormalEquations(*terms, False, mass, solver.item_gram())
    own: dict[str, Any] = {"weighting": plan.weighting, "equations": equations, "report": report}
    return replace(trial, items=Embedding.of(items, mass > 0), spread=Spread.of(items), **own)


def _relevance(
    cluster: Cluster, shards: list[Future], data: Prepared, part: Relevance
) -> Relevance:
    """Solve every item from all its rows, under the sample's priors."""
    counts = data.totals.rows
    line = replace(part.item_bias_prior, mean_log_count=float(np.log(counts).mean()))
    part = replace(part, item_bias_prior=line)
    for _ in range(_RELEVANCE_SWEEPS):
        sums = cluster.total(_passes.relevance_sums, shards, cluster.share(part))[0]
        part = replace(part, item_moments=part.solve_items(np.arange(len(sums)), sums, counts))
    return part


def _assembled(
    sample: Log, shared: StoredLog, recipe: pipeline.Recipe, given: tuple[Model, list[Any]]
) -> Model:
    """End as the pipeline does. The sample's users stand in for all, who stay on the workers."""
    (tried, parts), stored = given, _stored(sample, shared)
    rows = _shards.rows_of(stored.history, shared)
    with serial_blas():
        vectors = [np.ascontiguousarray(part.fold_in(rows, SERIAL)) for part in parts]
        parts = list(map(_shards.with_own_users, parts, vectors))
        parts[0] = replace(parts[0], users=Embedding.of(vectors[0], np.ones(len(vectors[0]), bool)))
        by_name = {term.name: part for term, part in zip(tried.terms, parts, strict=True)}
        return _without_users(pipeline.assembled(recipe, by_name, tried, stored, Run(SERIAL, 0)))


def _stored(sample: Log, shared: StoredLog) -> StoredLog:
    grades = grade(shared.grading.grader, sample).astype(np.float32)
    return replace(shared, history=History.of(sample, grades))


def _without_users(model: Model) -> Model:
    none = np.arange(0)
    return _shards.with_users(model, [cast(Any, term.part).users[none] for term in model.terms])
