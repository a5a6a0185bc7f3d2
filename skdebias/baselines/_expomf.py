"""The baseline that infers exposure for every pair."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.checks import check_count, check_number
from .._data.history import UserRows
from .._data.limits import check_memory
from .._data.patched import whole
from .._data.table import Column
from .._estimators.base import Recommender
from .._fitting import Run
from .._methods.factors.log_size import LogSize
from .._methods.protocol import Method, Split
from .._methods.vectors import VectorPart
from .._recommender.pipeline import Member, Recipe
from .._serving.mixins import FactorsMixin
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate
from ._exposure_em import TILE, ExposureEM

_NOISE_LEVELS = 0.7  # the default ridge


@dataclass(frozen=True)
class ExpoMFParameters:
    """`ExpoMF`'s parameters of the same names, and the seed that it drew."""

    n_components: int
    alpha: float | str
    precision: float
    initial_exposure: float
    max_iter: int
    seed: int


@dataclass(frozen=True, eq=False)
class ExposureFactors(VectorPart):
    """The fitted vectors, and each item's prior probability μ of being seen."""

    kind = "exposure_factors"

    em: ExposureEM
    mu: np.ndarray  # (n_items,)
    parameters: ExpoMFParameters
    losses: list[float]

    @classmethod
    def fit(cls, data: GradedLog, parameters: ExpoMFParameters, run: Run) -> Self:
        """Run EM."""
        log, k, alpha = data.log, parameters.n_components, parameters.alpha
        check_memory(sum(log.shape) + 2 * TILE * k, k)
        ridge = LogSize.of(log, data.grades > 0).ridge(_NOISE_LEVELS) if alpha == "auto" else alpha
        em = ExposureEM(parameters.precision, float(ridge))
        users, items, mu, losses = em.fit(
            data, k, parameters.max_iter, parameters.initial_exposure, run
        )
        own = {"em": em, "mu": mu, "parameters": parameters, "losses": losses}
        return cls.of_vectors(users, items, data.has_rows(), **own)

    def attributes(self) -> dict[str, Any]:
        epochs = {"loss_curve_": self.losses, "n_iter_": len(self.losses)}
        return {"item_propensity_": self.mu, "alpha_": self.em.ridge} | epochs

    def fold_in(self, rows: UserRows, workers: Workers) -> np.ndarray:
        items = whole(self.items.vectors)
        return self.em.solve_users(rows.log, rows.grades, items, self.mu, workers)

    def padded_to(self, n_users: int, n_items: int) -> Self:
        mu = np.pad(self.mu, (0, n_items - len(self.mu)), mode="minimum")
        return replace(super().padded_to(n_users, n_items), mu=mu)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Fit the whole log again."""
        return self.fit(update.data(), self.parameters, Run(workers, self.parameters.seed))

    def restricted(self, kept: KeptLog) -> Self:
        return replace(super().restricted(kept), mu=kept.items.rows(self.mu))


class _ExpoMFMethod(Method):
    def __init__(self, run: Run, parameters: ExpoMFParameters) -> None:
        super().__init__(run)
        self.parameters = parameters

    def trial(self, split: Split, values: dict[str, float]) -> ExposureFactors:
        return ExposureFactors.fit(split.train, self.parameters, self.run.silent())

    def fit(self, data: GradedLog, values: dict[str, float], best: Any) -> ExposureFactors:
        return ExposureFactors.fit(data, self.parameters, self.run)


class ExpoMF(FactorsMixin, Recommender):
    """Exposure matrix factorisation (Liang et al., WWW 2016).

    Each pair was seen with its item's prior probability μ, and if seen, its click is Gaussian
    around pᵤ·qᵢ. EM weights each unclicked pair by the probability that it was seen. Grades are
    not used; a row with y = 0 counts as certainly seen. Memory is bounded, but an epoch takes time
    in proportion to users × items × n_components².

    Parameters
    ----------
    n_components : int, default=16
        The length of each vector.
    alpha : float or "auto", default="auto"
        The ridge. "auto" sets it by the log's noise level.
    precision : float, default=1.0
        The inverse variance of a seen pair's click.
    initial_exposure : float in (0, 1), default=0.1
        Where every item's μ starts.
    grader, aggregate, user_col, item_col, n_jobs, random_state, verbose
        As for :class:`~skdebias.GradedIPSMF`.
    max_iter : int, default=10
        The number of EM epochs. The rare items' μ keeps falling, so more is not always better.

    Attributes
    ----------
    user_factors_, item_factors_ : ndarray of shape (n_ids, n_components)
        Their dot product is the predicted preference; `predict` passes it through a fixed link.
    item_propensity_ : ndarray
        μ for each of ``item_ids_``.
    alpha_ : float
        The ridge in use.
    loss_curve_ : list of float
        The negative log posterior per pair after each epoch, which EM never raises.

    Examples
    --------
    >>> from skdebias.baselines import ExpoMF
    >>> X = [["ann", "a"], ["ann", "b"], ["bo", "a"], ["cy", "c"]]
    >>> ExpoMF(random_state=0).fit(X).recommend("bo", k=1)["item"].tolist()
    ['b']
    """

    __skdebias_name__ = "expo_mf"
    _keeps_settings = False

    def __init__(
        self,
        n_components: int = 16,
        *,
        alpha: float | str = "auto",
        precision: float = 1.0,
        initial_exposure: float = 0.1,
        grader: Any = "auto",
        aggregate: str = "auto",
        user_col: Column = 0,
        item_col: Column = 1,
        max_iter: int = 10,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.precision = precision
        self.initial_exposure = initial_exposure
        self.grader = grader
        self.aggregate = aggregate
        self.user_col = user_col
        self.item_col = item_col
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def __skdebias_recipe__(self, data: GradedLog, run: Run) -> Recipe:
        check_count(self.n_components, "n_components")
        check_count(self.max_iter, "max_iter")
        check_number(self.alpha, "alpha", closed=False, also=["auto"])
        check_number(self.precision, "precision", closed=False)
        check_number(self.initial_exposure, "initial_exposure", 0, 0.999, closed=False)
        given = self.n_components, self.alpha, self.precision, self.initial_exposure, self.max_iter
        method = _ExpoMFMethod(run, ExpoMFParameters(*given, run.seed))
        return Recipe([Member(self.__skdebias_name__, method)])
