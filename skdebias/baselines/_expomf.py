"""Exposure matrix factorisation, by EM over all pairs in tiles of bounded size."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._data.checks import check_count, check_memory, check_number
from .._data.log import Log
from .._data.table import Column
from .._fitting import draw_seed, progress, report_epoch
from .._graded.base import BaseRecommender
from .._graded.defaults import LogSize
from .._serving.link import Link
from .._solvers.objective import Objective
from .._threads import Workers
from ..preprocessing._grading import GradedLog

_SHOWN, _CLICKED = 1, 2
_TILE = 512
_FOLD_IN_STEPS = 5


class ExpoMF(BaseRecommender):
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

    def _fit(self, data: GradedLog, workers: Workers) -> None:
        check_count(self.n_components, "n_components")
        check_count(self.max_iter, "max_iter")
        check_number(self.alpha, "alpha", closed=False, also=["auto"])
        check_number(self.precision, "precision", closed=False)
        check_number(self.initial_exposure, "initial_exposure", 0, 0.999, closed=False)
        log, k = data.log, self.n_components
        check_memory(sum(log.shape) + 2 * _TILE * k, k)
        clicks = Objective.of(log.users, log.items, np.ones(len(log)), data.grades > 0, log.shape)
        self.alpha_ = (
            LogSize.of(clicks).ridge(0.7) if isinstance(self.alpha, str) else float(self.alpha)
        )
        by_user = _states(log, data.grades)
        by_item = by_user.T.tocsr()
        rng = np.random.default_rng(draw_seed(self.random_state))
        P, Q = (0.1 * rng.standard_normal((size, k)) for size in log.shape)
        mu, self.loss_curve_ = np.full(log.shape[1], float(self.initial_exposure)), []
        with progress(self, self.max_iter) as bar:
            for _ in range(self.max_iter):
                P = self._maximise(by_user, P, Q, mu[None, :], workers)
                Q = self._maximise(by_item, Q, P, mu[:, None], workers)
                mu = (self._expect(by_item, Q, P, mu, workers)[0] / len(P)).clip(1e-9, 1 - 1e-9)
                penalty = self.precision * self.alpha_ * (np.sum(P**2) + np.sum(Q**2)) / 2
                loss = self._expect(by_item, Q, P, mu, workers)[1].sum() + penalty
                self.loss_curve_.append(float(loss / len(P) / len(Q)))
                report_epoch(bar, self.loss_curve_[-1])
        self.item_propensity_, self.n_iter_ = mu, self.max_iter
        self._publish(data, P, Q, Link())

    def _solve_users(
        self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers
    ) -> np.ndarray:
        states, Q = _states(log, grades), self.item_factors_.astype(np.float64)
        P = np.zeros((len(rows), Q.shape[1]))
        for _ in range(_FOLD_IN_STEPS):
            P = self._maximise(states, P, Q, self.item_propensity_[None, :], workers)
        return P

    def _tiles(
        self, states: Any, own: np.ndarray, other: np.ndarray, mu: np.ndarray, rows: slice
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield, tile by tile, each pair's posterior of being seen and its marginal likelihood."""
        strip, mu = states[rows].tocsc(), np.broadcast_to(mu, states.shape)
        for start in range(0, len(other), _TILE):
            columns = slice(start, start + _TILE)
            state, prior = strip[:, columns].toarray(), mu[rows, columns]
            error = (state == _CLICKED) - own[rows] @ other[columns].T
            seen = (
                prior * np.sqrt(self.precision / 2 / np.pi) * np.exp(-self.precision / 2 * error**2)
            )
            likelihood = np.maximum(seen + (state == 0) * (1 - prior), 1e-300)
            yield columns, np.where(state == 0, seen / likelihood, 1), likelihood

    def _maximise(
        self, states: Any, own: np.ndarray, other: np.ndarray, mu: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Return one side's new vectors: a ridge regression per row, weighted by the posterior."""
        k = own.shape[1]

        def solve(rows: slice) -> np.ndarray:
            grams = np.tile(self.alpha_ * np.eye(k).ravel(), (rows.stop - rows.start, 1))
            for columns, posterior, _ in self._tiles(states, own, other, mu, rows):
                part = other[columns]
                grams += posterior @ (part[:, :, None] * part[:, None, :]).reshape(-1, k * k)
            sums = (states[rows] == _CLICKED) @ other
            return np.linalg.solve(grams.reshape(-1, k, k), sums[:, :, None])[:, :, 0]

        return np.vstack(workers.slices(solve, len(own), _TILE))

    def _expect(
        self, by_item: Any, Q: np.ndarray, P: np.ndarray, mu: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Return each item's expected number of viewers, and its negative log-likelihood."""

        def add_up(rows: slice) -> np.ndarray:
            sums = np.zeros((2, rows.stop - rows.start))
            for _, posterior, likelihood in self._tiles(by_item, Q, P, mu[:, None], rows):
                sums += posterior.sum(axis=1), -np.log(likelihood).sum(axis=1)
            return sums

        return np.hstack(workers.slices(add_up, len(Q), _TILE))


def _states(log: Log, grades: np.ndarray) -> Any:
    states = np.where(grades > 0, _CLICKED, _SHOWN).astype(np.int8)
    return sparse.csr_array((states, (log.users, log.items)), shape=log.shape)
