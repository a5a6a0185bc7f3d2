"""The baseline that infers exposure for every pair."""

from typing import Any, Self

import numpy as np

from .._data.checks import check_count, check_number
from .._data.limits import check_memory
from .._data.table import Column
from .._fitting import draw_seed, reporting
from .._graded.base import Recommender
from .._graded.defaults import LogSize
from .._serving.mixins import FactorsMixin
from .._serving.snapshot import Snapshot
from .._solvers.exposure_em import TILE, ExposureEM
from .._solvers.objective import Objective
from .._state import publish, writing
from .._threads import Workers
from .._weights.grading import GradedLog, read_graded
from .._weights.growth import Growth

_NOISE_LEVELS = 0.7  # the default ridge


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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Run EM on a log.

        Parameters
        ----------
        X, y
            As for :meth:`skdebias.GradedIPSMF.fit`.

        Returns
        -------
        self
        """
        with writing(self) as workers:
            publish(self, self._learn(read_graded(self, X, y, workers), workers))
        return self

    def _update(self, snapshot: Snapshot, growth: Growth, workers: Workers) -> Snapshot:
        return self._learn(growth.data(), workers)

    def _learn(self, data: GradedLog, workers: Workers) -> Snapshot:
        check_count(self.n_components, "n_components")
        check_count(self.max_iter, "max_iter")
        check_number(self.alpha, "alpha", closed=False, also=["auto"])
        check_number(self.precision, "precision", closed=False)
        check_number(self.initial_exposure, "initial_exposure", 0, 0.999, closed=False)
        log, k = data.log, self.n_components
        check_memory(sum(log.shape) + 2 * TILE * k, k)
        clicks = Objective.of(log.users, log.items, np.ones(len(log)), data.grades > 0, log.shape)
        auto = self.alpha == "auto"
        alpha = LogSize.of(clicks).ridge(_NOISE_LEVELS) if auto else float(self.alpha)
        em, seed = ExposureEM(self.precision, alpha), draw_seed(self.random_state)
        with reporting(self) as on_epoch:
            model, losses = em.fit(
                data, k, self.max_iter, self.initial_exposure, seed, workers, on_epoch
            )
        return Snapshot.of(data, model, alpha_=alpha, loss_curve_=losses, n_iter_=len(losses))
