"""Exposure matrix factorisation, by EM over all pairs in tiles of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._data.events import Log
from .._fitting import Run
from .._threads import Workers
from .._weights.grading import GradedLog

TILE = 512
_SHOWN, _CLICKED = 1, 2
_FOLD_IN_STEPS = 5
_START_SPREAD = 0.1
_MU_MARGIN = 1e-9


@dataclass(frozen=True)
class ExposureEM:
    """The two steps of EM, for a click's inverse variance and a ridge."""

    precision: float
    ridge: float

    def fit(
        self,
        data: GradedLog,
        n_components: int,
        n_epochs: int,
        initial_exposure: float,
        run: Run,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[float]]:
        """Return both sides' vectors, each item's μ, and −log posterior per pair by epoch."""
        by_user = _states(data.log, data.grades)
        by_item = by_user.T.tocsr()
        rng, workers = np.random.default_rng(run.seed), run.workers
        P, Q = (_START_SPREAD * rng.standard_normal((n, n_components)) for n in data.log.shape)
        mu, losses = np.full(len(Q), float(initial_exposure)), []
        for _ in range(n_epochs):
            P = self._maximise(by_user, P, Q, mu[None, :], workers)
            Q = self._maximise(by_item, Q, P, mu[:, None], workers)
            viewers = self._expect(by_item, Q, P, mu, workers)[0]
            mu = (viewers / len(P)).clip(_MU_MARGIN, 1 - _MU_MARGIN)
            penalty = self.precision * self.ridge * (np.sum(P**2) + np.sum(Q**2)) / 2
            loss = self._expect(by_item, Q, P, mu, workers)[1].sum() + penalty
            losses.append(float(loss / len(P) / len(Q)))
            run.on_epoch(len(losses), n_epochs, losses[-1])
        return P, Q, mu, losses

    def solve_users(
        self, log: Log, grades: np.ndarray, items: np.ndarray, mu: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Run EM on a log's users alone."""
        Q, indptr = items.astype(np.float64), log.indptr()
        columns, ridge = np.ascontiguousarray(Q.T), self.ridge * np.eye(Q.shape[1])

        def solve(user: int) -> np.ndarray:
            own = slice(indptr[user], indptr[user + 1])
            state = np.zeros(len(Q), dtype=np.int8)
            state[log.items[own]] = np.where(grades[own] > 0, _CLICKED, _SHOWN)
            vector, sums = np.zeros(len(ridge)), Q[state == _CLICKED].sum(axis=0)
            for _ in range(_FOLD_IN_STEPS):
                posterior = self._posterior(state, vector @ columns, mu)[0]
                vector = np.linalg.solve(columns * posterior @ Q + ridge, sums)
            return vector

        return np.reshape(workers.map(solve, range(log.shape[0])), (-1, len(ridge)))

    def _posterior(
        self, state: np.ndarray, scores: np.ndarray, prior: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's posterior of being seen, and its marginal likelihood."""
        error = (state == _CLICKED) - scores
        seen = prior * np.sqrt(self.precision / 2 / np.pi) * np.exp(-self.precision / 2 * error**2)
        likelihood = np.maximum(seen + (state == 0) * (1 - prior), 1e-300)
        return np.where(state == 0, seen / likelihood, 1), likelihood

    def _tiles(
        self, states: Any, own: np.ndarray, other: np.ndarray, mu: np.ndarray, rows: slice
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield, tile by tile, its columns and their `_posterior`."""
        strip, mu = states[rows].tocsc(), np.broadcast_to(mu, states.shape)
        for start in range(0, len(other), TILE):
            columns = slice(start, start + TILE)
            state, scores = strip[:, columns].toarray(), own[rows] @ other[columns].T
            yield columns, *self._posterior(state, scores, mu[rows, columns])

    def _maximise(
        self, states: Any, own: np.ndarray, other: np.ndarray, mu: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Return one side's new vectors: a ridge regression per row, weighted by the posterior."""
        k = own.shape[1]

        def solve(rows: slice) -> np.ndarray:
            grams = np.tile(self.ridge * np.eye(k).ravel(), (rows.stop - rows.start, 1))
            for columns, posterior, _ in self._tiles(states, own, other, mu, rows):
                part = other[columns]
                grams += posterior @ (part[:, :, None] * part[:, None, :]).reshape(-1, k * k)
            sums = (states[rows] == _CLICKED) @ other
            return np.linalg.solve(grams.reshape(-1, k, k), sums[:, :, None])[:, :, 0]

        return np.vstack(workers.slices(solve, len(own), TILE))

    def _expect(
        self, by_item: Any, Q: np.ndarray, P: np.ndarray, mu: np.ndarray, workers: Workers
    ) -> np.ndarray:
        """Return each item's expected number of viewers, and its negative log-likelihood."""

        def add_up(rows: slice) -> np.ndarray:
            sums = np.zeros((2, rows.stop - rows.start))
            for _, posterior, likelihood in self._tiles(by_item, Q, P, mu[:, None], rows):
                sums += posterior.sum(axis=1), -np.log(likelihood).sum(axis=1)
            return sums

        return np.hstack(workers.slices(add_up, len(Q), TILE))


def _states(log: Log, grades: np.ndarray) -> Any:
    states = np.where(grades > 0, _CLICKED, _SHOWN).astype(np.int8)
    return sparse.csr_array((states, (log.users, log.items)), shape=log.shape)
