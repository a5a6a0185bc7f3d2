"""Fit the few numbers that a whole embedding shares: examination level, scale and blend.

A click has probability ``level · examination · rank_effect**blend / (1 + scale · d²)``. The rank
effect is the click rate by position over the examination: rankers put better items first. The
model that ignores the embedding, scale 0 and blend 1, is thus one of the candidates.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize

from ..._kernels import coclick
from ..._kernels.coclick import MIN_GAP
from ..click_model.likelihood import log_likelihood
from .formulas import relevance_at

_OCTAVES = (-16, 16)
_BINS_PER_OCTAVE = 6
_N_BINS = (_OCTAVES[1] - _OCTAVES[0]) * _BINS_PER_OCTAVE + 1
_KINDS_PER_E_FOLD, _KEY_STRIDE = 32, 4096
_MAX_LOG_SCALE = 7.0
_MIN_LOG_LEVEL = -30.0
_BLEND_COST = 0.001
"""A full blend must lower the loss by this share, since it brings position bias back."""


class SharedFit(NamedTuple):
    """The shared numbers, and the total negative log-likelihood that they give."""

    level: float
    scale: float
    blend: float
    loss: float


@dataclass(frozen=True)
class Probe:
    """Pairs to measure vectors on; pair p has the examination and rank effect of ``kinds[p]``."""

    ends: np.ndarray
    impressions: np.ndarray
    clicks: np.ndarray
    kinds: np.ndarray
    examination: np.ndarray
    log_rank_effect: np.ndarray

    @classmethod
    def of(
        cls,
        ends: np.ndarray,
        impressions: np.ndarray,
        clicks: np.ndarray,
        examination: np.ndarray,
        log_rank_effect: np.ndarray | None = None,
    ) -> "Probe":
        """Sort pairs into kinds whose examination and rank effect agree to a few percent."""
        log_rank_effect = np.zeros(len(ends)) if log_rank_effect is None else log_rank_effect
        keys = np.round(_KINDS_PER_E_FOLD * np.log(examination)) * _KEY_STRIDE
        keys += np.round(_KINDS_PER_E_FOLD * log_rank_effect)
        kinds = np.unique(keys, return_inverse=True)[1]
        impressions, clicks = impressions.astype(np.float64), clicks.astype(np.float64)
        sizes = np.bincount(kinds, impressions)
        means = (
            np.bincount(kinds, impressions * v) / sizes for v in (examination, log_rank_effect)
        )
        return cls(ends, impressions, clicks, kinds, *means)

    def measure(self, vectors: np.ndarray) -> "Cells":
        """Tabulate clicks by kind and distance, so that a calibration costs next to nothing."""
        squares = coclick.squared_distances(vectors, self.ends)
        octaves = np.log2(squares.clip(2.0 ** _OCTAVES[0], 2.0 ** _OCTAVES[1])) - _OCTAVES[0]
        cell = self.kinds * _N_BINS + (octaves * _BINS_PER_OCTAVE).astype(np.intp)
        impressions = np.bincount(cell, self.impressions)
        used = np.flatnonzero(impressions)
        return Cells(
            impressions[used],
            np.bincount(cell, self.clicks)[used],
            np.bincount(cell, self.impressions * squares)[used] / impressions[used],
            self.examination[used // _N_BINS],
            self.log_rank_effect[used // _N_BINS],
        )


class Cells(NamedTuple):
    """Impressions and clicks at each mean squared distance, examination and rank effect."""

    impressions: np.ndarray
    clicks: np.ndarray
    squares: np.ndarray
    examination: np.ndarray
    log_rank_effect: np.ndarray

    def loss(self, level: float) -> float:
        """Return the total negative log-likelihood."""
        return self._loss_and_gradient(np.array([np.log(level), 0.0, 0.0]))[0]

    def calibrate(
        self,
        level: float,
        *,
        free_level: bool,
        free_blend: bool = False,
        level_penalty: float = 0.0,
    ) -> SharedFit:
        """Find the best scale and, where they are free, the best level (at most 1) and blend.

        The loss is charged `level_penalty` per click for each e-fold rise of the level.
        """
        start = np.array([np.log(level), 0.0, 0.0])
        bounds = [
            (_MIN_LOG_LEVEL, 0.0) if free_level else (start[0], start[0]),
            (-_MAX_LOG_SCALE, _MAX_LOG_SCALE),
            (0.0, float(free_blend)),
        ]
        unit = self.loss(level)
        costs = np.array([level_penalty * self.clicks.sum() / unit, 0.0, _BLEND_COST])

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._loss_and_gradient(point)
            return loss / unit + costs @ (point - start), gradient / unit + costs

        options = {"ftol": 1e-9, "gtol": 1e-6}
        best = minimize(objective, start, jac=True, bounds=bounds, options=options)
        log_level, log_scale, blend = best.x.tolist()
        return SharedFit(np.exp(log_level), np.exp(log_scale), blend, best.fun * unit)

    def relevance(self, scale: float) -> float:
        """Return the mean of ``1 / (1 + scale · d²)`` over examined impressions."""
        weights = self.impressions * self.examination
        return float(weights @ relevance_at(scale * self.squares) / weights.sum())

    def scale_for(self, relevance: float) -> float:
        """Return the scale that gives this mean relevance, or comes closest to it."""
        scales = np.exp([-_MAX_LOG_SCALE, _MAX_LOG_SCALE])
        target = np.clip(relevance, self.relevance(scales[1]), self.relevance(scales[0]))
        return brentq(lambda scale: self.relevance(scale) - target, *scales, rtol=1e-6)

    def _loss_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        near = relevance_at(np.exp(point[1]) * self.squares)
        seen = self.examination * np.exp(point[0] + point[2] * self.log_rank_effect)
        chance = np.minimum(seen, 1 - MIN_GAP) * near
        misses = self.impressions - self.clicks
        loss = -log_likelihood(chance, self.clicks, self.impressions).sum()
        excess = misses * chance / (1 - chance) - self.clicks
        return float(loss), np.array(
            [excess.sum(), excess @ (near - 1), excess @ self.log_rank_effect]
        )
