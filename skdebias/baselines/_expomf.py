"""The baseline that infers exposure for every pair."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.checks import check_count, check_number
from .._data.events import Log
from .._data.history import History
from .._data.limits import check_memory
from .._data.patched import whole
from .._data.table import Column
from .._estimators.base import Recommender
from .._fitting import OnEpoch, draw_seed, reporting
from .._models.protocol import Model
from .._models.snapshot import Snapshot
from .._rankers.factors import Factors
from .._serving.mixins import FactorsMixin
from .._solvers.exposure_em import TILE, ExposureEM
from .._solvers.mf.log_size import LogSize
from .._solvers.mf.objective import Objective
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.kept_log import KeptLog
from .._weights.log_update import LogUpdate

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
class ExposureFactorization(Model):
    """The fitted factors, and each item's prior probability μ of being seen."""

    ranker: Factors
    em: ExposureEM
    mu: np.ndarray  # (n_items,)
    parameters: ExpoMFParameters
    losses: list[float]

    @classmethod
    def fit(
        cls,
        data: GradedLog,
        parameters: ExpoMFParameters,
        workers: Workers,
        on_epoch: OnEpoch = lambda loss: None,
    ) -> Self:
        """Run EM."""
        log, k, alpha = data.log, parameters.n_components, parameters.alpha
        check_memory(sum(log.shape) + 2 * TILE * k, k)
        clicks = Objective.of(log, np.ones(len(log)), data.grades > 0)
        ridge = LogSize.of(clicks).ridge(_NOISE_LEVELS) if alpha == "auto" else float(alpha)
        em = ExposureEM(parameters.precision, ridge)
        schedule = parameters.max_iter, parameters.initial_exposure, parameters.seed
        factors, mu, losses = em.fit(data, k, *schedule, workers, on_epoch)
        return cls(factors, em, mu, parameters, losses)

    def attributes(self) -> dict[str, Any]:
        epochs = {"loss_curve_": self.losses, "n_iter_": len(self.losses)}
        return {"item_propensity_": self.mu, "alpha_": self.em.ridge} | epochs

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Factors:
        """Solve each user of a log against the fixed items."""
        solved = self.em.solve_users(log, grades, whole(self.ranker.items), self.mu, workers)
        return self.ranker.for_users(rows, solved, np.diff(log.indptr()) > 0)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """Fit the whole log again."""
        return self.fit(update.data(), self.parameters, workers)

    def with_new_ids(self, side: int, history: History, design: Any) -> Self:
        mu = np.pad(self.mu, (0, len(history.item_map) - len(self.mu)), mode="minimum")
        return replace(self, ranker=self.ranker.padded_to(history), mu=mu)

    def restricted(self, kept: KeptLog) -> Self:
        return replace(self, ranker=self.ranker.restricted(kept), mu=kept.items.rows(self.mu))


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

    def __skdebias_fit__(self, data: GradedLog, workers: Workers) -> Snapshot:
        check_count(self.n_components, "n_components")
        check_count(self.max_iter, "max_iter")
        check_number(self.alpha, "alpha", closed=False, also=["auto"])
        check_number(self.precision, "precision", closed=False)
        check_number(self.initial_exposure, "initial_exposure", 0, 0.999, closed=False)
        given = self.n_components, self.alpha, self.precision, self.initial_exposure, self.max_iter
        parameters = ExpoMFParameters(*given, draw_seed(self.random_state))
        with reporting(self) as on_epoch:
            model = ExposureFactorization.fit(data, parameters, workers, on_epoch)
        return Snapshot.of(data, model, workers)
