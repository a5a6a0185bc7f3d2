"""What `GradedIPSMF` and its cross-validated form share: propensities, features, calibration."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.checks import check_choice, check_count, check_flag, check_memory, check_number
from .._data.features import Encoding, Sides, join_features, read_features
from .._data.log import Log
from .._data.pairs import sums_by
from .._fitting import draw_seed
from .._propensity import PropensityEstimator, fit_nested, inverse_grades
from .._serving.link import Link
from .._serving.ranking import pair_scores
from .._solvers.objective import Objective
from .._solvers.prior import Prior
from .._solvers.training import Plan, Solution
from .._threads import Workers
from ..preprocessing._grading import GradedLog, read_graded
from .calibration import calibrate, held_clicks, self_selection
from .defaults import Setting
from .weighted import WeightedRecommender
from .weights import Weighting

_ROWS_FOR_MEAN_USER = 5


@dataclass(frozen=True)
class Side:
    """One side's fitted prior: a new id gets ``design·coef + cold``; rows shrink to `centers`."""

    encoding: Encoding | None
    coef: np.ndarray
    cold: np.ndarray
    offset: np.ndarray  # the centre of an id without features
    centers: np.ndarray

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Return the centres of these rows; -1, or a row added since, has no features."""
        listed = (rows >= 0) & (rows < len(self.centers))
        return np.where(listed[:, None], self.centers[np.where(listed, rows, 0)], self.offset)


class DebiasedRecommender(WeightedRecommender):
    """Weights clicks by inverse propensity. Subclasses supply the `Setting`."""

    __metadata_request__fit = {"user_features": True, "item_features": True}  # noqa: RUF012

    n_components: int
    max_weight: float | None
    zero_weight: float
    fit_intercept: bool
    loss: str
    solver: str
    propensity: PropensityEstimator | None
    propensity_col: Any
    max_iter: int
    learning_rate: float
    tol: float | None
    random_state: Any

    def fit(
        self, X: Any, y: Any = None, *, user_features: Any = None, item_features: Any = None
    ) -> Self:
        """Learn from a log. If this fails, the previous model stays as it was.

        Parameters
        ----------
        X : frame, array or sparse matrix
            One row per interaction: a pandas or polars frame, an Arrow table or an array, with
            integer or string ids. Or a sparse users × items matrix that holds the signal.
        y : array-like, default=None
            The signal of each row, at least 0: grades, plays, seconds or stars. 0 means shown and
            not wanted. None counts rows.
        user_features, item_features : DataFrame or tuple (ids, matrix), default=None
            A pandas frame indexed by id, with numeric and categorical columns, or ids with a
            dense or sparse matrix. Ids that only they list join the model.

        Returns
        -------
        self
        """
        self._check_parameters()
        with self._changing() as (draft, workers):
            data = read_graded(self, X, y, workers)
            log, sides = join_features(data.log, data.layout, user_features, item_features)
            check_memory(sum(log.shape), self.n_components)
            draft._fit(data._replace(log=log), workers, sides)
        return self

    def add_items(self, features: Any) -> Self:
        """Add items that have no rows, with vectors from their features alone.

        Parameters
        ----------
        features : DataFrame or tuple (ids, matrix)
            New ids only, in the form of `fit`'s ``item_features``.

        Returns
        -------
        self
        """
        return self._add(1, "item", features)

    def add_users(self, features: Any) -> Self:
        """Add users who have no rows, with vectors from their features alone.

        Parameters
        ----------
        features : DataFrame or tuple (ids, matrix)
            New ids only, in the form of `fit`'s ``user_features``.

        Returns
        -------
        self
        """
        return self._add(0, "user", features)

    @abstractmethod
    def _fit(self, data: GradedLog, workers: Workers, sides: Sides = (None, None)) -> None:
        """Choose a `Setting`, and end with `_solve`."""

    def _check_parameters(self) -> None:
        check_count(self.n_components, "n_components")
        check_count(self.max_iter, "max_iter")
        check_number(self.max_weight, "max_weight", 1, also=[None])
        check_number(self.zero_weight, "zero_weight")
        check_number(self.learning_rate, "learning_rate", closed=False)
        check_number(self.tol, "tol", also=[None])
        check_flag(self.fit_intercept, "fit_intercept")
        check_choice(self.loss, "loss", ["squared", "log"])
        check_choice(self.solver, "solver", ["sgd", "als"])
        if self.propensity is not None and self.propensity_col is not None:
            raise ValueError("Give propensity or propensity_col, not both.")

    def _plan(self) -> Plan:
        return Plan(self.n_components, self.solver, self.max_iter, self.learning_rate, self.tol)

    def _fit_propensity(self, data: GradedLog, sides: Sides) -> int:
        """Set ``propensity_``, and return the seed for the rest of the fit."""
        seed = draw_seed(self.random_state)
        known = "propensity" in data.log.extras
        self.propensity_ = None if known else fit_nested(self.propensity, data, seed, sides)
        return seed

    def _theta(self, log: Log, rows: Any = slice(None)) -> np.ndarray:
        """Return θ for rows of the log that ``propensity_`` was fitted on."""
        if self.propensity_ is None:
            return log.extras["propensity"][rows]
        return self.propensity_._theta(log.users[rows], log.items[rows])

    def _weighted(self, data: GradedLog, ips_power: float, workers: Workers) -> Objective:
        """Fix the weighting for this power, and return the entries' term of the objective."""
        log, grades = data.log, data.grades
        weights = np.ones(len(log), dtype=np.float32)  # holds θ at first, to save memory

        def fill(values: Callable[[slice], np.ndarray]) -> None:
            workers.slices(lambda part: np.copyto(weights[part], values(part)), len(log), 1 << 16)

        self._weighting = Weighting(ips_power, self.zero_weight)
        if ips_power:
            fill(lambda part: self._theta(log, part))
            self._weighting = self._weighting.fitted(weights, grades, self.max_weight)
        if ips_power or not grades.all():
            fill(lambda part: self._weighting(weights[part], grades[part]))
        objective = Objective.of(log.users, log.items, weights, grades, log.shape)
        return replace(objective, log_loss=self.loss == "log")

    def _solve(
        self,
        data: GradedLog,
        objective: Objective,
        setting: Setting,
        plan: Plan,
        sides: Sides,
        seed: int,
        workers: Workers,
        start: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> None:
        """Train under a setting, calibrate, and publish."""
        self._use(setting)
        varied = np.ptp(data.grades if data.grades.all() else data.grades[data.grades > 0]) > 0
        held = held_clicks(data.grades, seed) if varied or plan.early_stopping else np.arange(0)
        objective = complete(objective, setting)
        objective.weights[held] *= -1
        priors = self._priors(objective, sides)
        solution = self._train(objective, plan, seed, workers, start=start, priors=priors)
        self.validation_loss_curve_ = solution.validation_losses if plan.early_stopping else None
        link = self._calibrate(data, held, solution) if varied else Link()
        self._adopt(data, objective, solution, link, workers)
        self._sides = [
            None if prior is None else self._fitted_side(side, prior, sides, workers)
            for side, prior in enumerate(priors)
        ]

    def _use(self, setting: Setting) -> None:
        self.ips_power_, self.unobserved_weight_, self.unobserved_power_, self.alpha_ = setting

    def _priors(self, objective: Objective, sides: Sides) -> tuple[Prior | None, Prior | None]:
        def prior(side: int, mass: np.ndarray) -> Prior | None:
            features = sides[side]
            if features is None and not self.fit_intercept:
                return None
            design = np.empty((len(mass), 0), np.float32) if features is None else features.design
            # Through the mean user, item features can predict how well an item is liked overall.
            # With very few rows per user, though, that mean would flatten the items' popularity.
            optional = (
                side == 0 and len(objective) >= _ROWS_FOR_MEAN_USER * objective.active_shape[0]
            )
            return Prior(design, mass, bool(self.fit_intercept) or (None if optional else False))

        return prior(0, objective.user_mass), prior(1, objective.item_mass)

    def _fitted_side(self, side: int, prior: Prior, sides: Sides, workers: Workers) -> Side:
        """Freeze a prior, and give the ids that have no rows the vectors that it predicts."""
        vectors, features = (self.user_factors_, self.item_factors_)[side], sides[side]
        k = vectors.shape[1]
        centers = np.ascontiguousarray(prior.centers(workers)[:, :k])
        offset, cold = prior.offset[:k].astype(np.float32), prior.cold[:k].astype(np.float32)
        vectors[prior.mass == 0] = centers[prior.mass == 0] + (cold - offset)
        encoding = None if features is None else features.encoding
        return Side(encoding, prior.coef[:, :k].astype(np.float32), cold, offset, centers)

    def _calibrate(self, data: GradedLog, held: np.ndarray, solution: Solution) -> Link:
        """Fit the link on clicks that training had not yet seen."""
        log, scores = data.log, solution.held_scores
        if len(held) == 0:  # too small a log to spare any
            held = np.flatnonzero(data.grades)
            scores = pair_scores(*solution[:2], log.users[held], log.items[held])
        grades = data.grades[held].astype(np.float64)
        if self.propensity_ is None:
            return calibrate(scores, grades, self._theta(log, held), 0)
        users, items = log.users[held], log.items[held]
        user_sums = sums_by(log.users, inverse_grades(data.grades), log.shape[0])[users]
        theta = self._theta(log, held) * self.propensity_._share_of_others(user_sums, items, grades)
        vectors = solution.user_vectors[users], solution.item_vectors[items]
        return calibrate(scores, grades, theta, self_selection(scores, grades, *vectors))

    def _theta_of(self, log: Log, grades: np.ndarray) -> np.ndarray:
        """Return θ for any log that holds all its users' rows."""
        if self.propensity_ is None or self.propensity_._knows(log):
            return self._theta(log)
        return self.propensity_._theta_of_newcomers(log, grades)

    def _weigh(self, log: Log, grades: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grades = grades.astype(np.float32, copy=False)
        return self._weighting(self._theta_of(log, grades).astype(np.float32), grades), grades

    def _refresh(self, data: GradedLog) -> np.ndarray:
        if self.propensity_ is not None:
            self.propensity_ = fit_nested(self.propensity_, data, 1)
        if not self.unobserved_power_:
            return super()._refresh(data)
        items, n_items = data.log.items, data.log.shape[1]
        exposure = sums_by(items, inverse_grades(data.grades), n_items)
        return item_mass(exposure, sums_by(items, None, n_items), self.unobserved_power_)

    def _centers(self, side: int, rows: np.ndarray) -> np.ndarray | None:
        fitted = self._sides[side]
        return None if fitted is None else fitted.at(rows)

    def _add(self, side: int, role: str, features: Any) -> Self:
        fitted = self._snapshot()._sides[side]
        if fitted is None or fitted.encoding is None:
            raise ValueError(f"add_{role}s needs a model that was fitted with {role}_features.")
        new = read_features(features, "features", self._layout.names_of(role), fitted.encoding)
        maps = [self._history.user_map, self._history.item_map]
        if len(known := new.ids[maps[side].find(new.ids, "features") >= 0]):
            raise ValueError(
                f"add_{role}s takes new ids only, but the model already has {len(known)} of "
                f"these; the first is {known[:1].tolist()[0]!r}."
            )
        with self._changing() as (draft, _):
            shifts = np.asarray(new.design @ fitted.coef, dtype=np.float32)
            centers = np.vstack([fitted.at(np.arange(len(maps[side]))), shifts + fitted.offset])
            draft._sides = [*self._sides]
            draft._sides[side] = replace(fitted, centers=centers)
            name = f"{role}_factors_"
            setattr(draft, name, np.vstack([getattr(self, name), shifts + fitted.cold]))
            maps[side] = maps[side].extended(new.ids, "features")
            draft._history = self._history.extended(*maps)
            draft._terms = self._terms.grown(len(maps[1]))
        return self


def complete(objective: Objective, setting: Setting) -> Objective:
    """Add a setting's unclicked term and ridge to the entries' term."""
    mass, counts = objective.item_mass, objective.item_counts
    if setting.unobserved_power:
        exposure = sums_by(objective.items, inverse_grades(objective.targets), len(mass))
        mass = item_mass(exposure, counts, setting.unobserved_power)
    return replace(
        objective, unobserved=setting.unobserved_weight, ridge=setting.alpha, item_mass=mass
    )


def item_mass(exposure: np.ndarray, counts: np.ndarray, power: float) -> np.ndarray:
    """Return c: a power of each item's Σ 1/γ, of mean 1 over the items that have rows, else 0."""
    mass = (exposure + 1) ** power * (counts > 0)
    return (mass / mass[counts > 0].mean()).astype(np.float32)
