"""The optimisation: a spectral start, epochs until held-out loss stalls, and a cooling phase."""

from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from .._kernels import coclick
from .._kernels.simd import padded
from .._threads import Workers
from .calibration import Calibration, Cells, Probe
from .formulas import squared_distance_for
from .pooling import PairBlocks, Pairs
from .start import spectral_start

AMPLE_CLICKS = 10
"""With this many clicks per parameter a model hardly overfits, and nothing need be held out."""

_STEP_CLICKS = 30.0
"""Items with fewer clicks than this take equal steps; busier ones take shorter steps."""
_STRANGERS = 4
_STRANGER_CLICKS = 2.0
"""Each epoch pairs each item with `_STRANGERS` random ones, which weigh this many clicks in all."""
_UNSHOWN_RELEVANCE = 0.25
_RELEVANCE_CEILING = 0.9
_START_RELEVANCE = 0.5
_MAX_RELEVANCE = 0.7
"""A free level starts at the first mean relevance, and stays high enough for the second."""
_FLAT = 0.99
"""The mean relevance of vectors that predict nothing; they keep enough spread to be ranked."""
_ANNEALING_STEP_SCALE = 2.5
"""A run that cools throughout starts with longer steps, which shake flat maps out of folds."""
_PATIENCE = 4
_MIN_GAIN = 4.0
"""A gain in held-out log-likelihood of fewer nats than this is chance: co-clicks count twice."""
_MIN_COOLING = 4
_MAX_PROBED = 200_000


class Settings(NamedTuple):
    """The settings of one run."""

    n_items: int
    n_components: int
    max_iter: int
    learning_rate: float
    tol: float | None
    free_level: bool
    free_blend: bool
    seed: int


class Trained(NamedTuple):
    """Centred vectors, the examination's level and blend, and the loss after each epoch."""

    vectors: np.ndarray
    level: float
    blend: float
    losses: list[float]


def count_parameters(n_items: int, n_components: int) -> float:
    """Count the coordinates, or the distances if those are fewer."""
    return n_items * min(n_components, n_items / 2)


class Descent:
    """The vectors and the examination level, and the two schedules that improve them."""

    def __init__(self, blocks: PairBlocks, settings: Settings, workers: Workers, bar: tqdm) -> None:
        self.blocks, self.settings, self.workers, self.bar = blocks, settings, workers, bar
        self.rng = np.random.default_rng(settings.seed)
        self.losses: list[float] = []
        self.click_rate, self.steps = _step_sizes(blocks.pairs, settings, workers)
        n_clicks = float(blocks.pairs.sums[:, 1].sum(dtype=np.float64))
        self.support = n_clicks / count_parameters(settings.n_items, settings.n_components)
        self.level = min(self.click_rate / _START_RELEVANCE, 1.0) if settings.free_level else 1.0
        pairs, shape = blocks.training(), (settings.n_items, settings.n_components)
        start = spectral_start(pairs, self.level, shape, self.rng, workers)
        self.vectors = padded(start * (squared_distance_for(self._relevance()) / 2) ** 0.5)
        sample = pairs.take(np.arange(0, len(pairs.ends), 1 + len(pairs.ends) // _MAX_PROBED))
        self.sample = Probe.of(sample.ends, *sample.sums.T)

    def converge(self, probe: Probe) -> Trained:
        """Cool over all `max_iter` epochs; `probe` samples the training rows."""
        settings = self.settings
        # A higher level fits noise better, so it is charged for that as in Akaike's criterion.
        level_penalty = (0.5 + 1 / settings.n_components) / max(self.support, AMPLE_CLICKS)
        for epoch in range(settings.max_iter):
            cells = self._epoch(
                _ANNEALING_STEP_SCALE * (1 - epoch / settings.max_iter), everything=True
            )
            if settings.free_level:
                fit = cells.calibrate(self.level, free_level=True, level_penalty=level_penalty)
                self._rescale(fit.level, fit.scale)
        if not settings.free_level:
            return self._result(0.0)
        fit = self._calibrate(probe.measure(self.vectors), level_penalty)
        self._rescale(fit.level, fit.scale)
        return self._result(fit.blend)

    def stop_early(self, probe: Probe, rate_correction: float) -> Trained:
        """Train while held-out rows gain, let them rejoin to cool, and shrink as they advise.

        `rate_correction` is the whole log's click rate over theirs, as all rows tell it best.
        """
        settings = self.settings
        best, relevance, best_epoch = self._search(probe, rate_correction)
        # The more clicks per parameter, the more of the remaining error is the optimiser's.
        n_epochs = max(best_epoch // 2, _MIN_COOLING, int(_MIN_COOLING * self.support))
        n_epochs = min(n_epochs, settings.max_iter - len(self.losses))
        for epoch in range(n_epochs):
            self._epoch(1 - epoch / n_epochs, everything=True)
        # Cooling has changed the scale, so the advice is carried over as a mean relevance.
        rate = best.level * relevance * rate_correction
        level = min(rate / min(relevance, _FLAT), 1.0) if settings.free_level else 1.0
        self._rescale(level, probe.measure(self.vectors).scale_for(min(rate / level, _FLAT)))
        return self._result(best.blend)

    def _search(self, probe: Probe, rate_correction: float) -> tuple[Calibration, float, int]:
        """Go to the best state; return its calibration, calibrated mean relevance and epoch."""
        settings, lowest = self.settings, np.inf
        for epoch in range(2 * settings.max_iter // 3 + 1):
            if epoch > 0:
                self._epoch(1.0, everything=False)
            cells = probe.measure(self.vectors)
            fit = self._calibrate(cells)
            if settings.free_level and epoch == 0:  # the start, too, must beat having no vectors
                flat = self._calibrate(cells._replace(squares=0 * cells.squares))
                fit = fit if flat.loss - fit.loss > _MIN_GAIN else flat._replace(scale=0.0)
            elif settings.free_level:
                level = min(max(fit.level * rate_correction, self.click_rate / _MAX_RELEVANCE), 1.0)
                self._rescale(level, cells.scale_for(cells.relevance(1) * self.level / level))
            if epoch == 0 or lowest - fit.loss > max((settings.tol or 0) * lowest, _MIN_GAIN):
                lowest, best = fit.loss, (fit, cells.relevance(fit.scale), epoch)
                state = self.vectors.copy(), self.level
            elif settings.tol is not None and epoch - best[2] >= _PATIENCE:
                break
        self.vectors[:], self.level = state
        return best

    def _calibrate(self, cells: Cells, level_penalty: float = 0.0) -> Calibration:
        free = {"free_level": self.settings.free_level, "free_blend": self.settings.free_blend}
        return cells.calibrate(self.level, level_penalty=level_penalty, **free)

    def _epoch(self, step_scale: float, *, everything: bool) -> Cells:
        """Visit the training pairs, or all pairs, once, and measure a sample of the first."""
        steps = self.steps * np.float32(step_scale / self._relevance())  # d² grows as 1 / relevance

        def run(block: int) -> None:
            for held in (False, True)[: 1 + everything]:
                coclick.descend(self.vectors, steps, *self.blocks.block(block, held), self.level)

        coclick.descend(self.vectors, steps, *self._strangers(), 1.0)
        for turn in self.rng.permutation(len(self.blocks.rounds)):
            self.workers.map(run, self.blocks.rounds[turn])
        if not np.abs(self.vectors).max() < 1e15:
            raise ValueError(
                f"The fit diverged; lower learning_rate from {self.settings.learning_rate}."
            )
        cells = self.sample.measure(self.vectors)
        self.losses.append(cells.loss(self.level) / float(cells.impressions.sum()))
        self.bar.update()
        return cells

    def _strangers(self) -> Pairs:
        """Draw the prior's pairs, without which unclicked items drift off and strangers overlap.

        A pair that a log never shows is taken to be a quarter as relevant as one that it does.
        """
        n_items = self.settings.n_items
        ends = np.empty((_STRANGERS * n_items, 2), dtype=np.int32)
        ends[:, 0] = np.tile(np.arange(n_items, dtype=np.int32), _STRANGERS)
        ends[:, 1] = self.rng.integers(n_items, size=len(ends), dtype=np.int32)
        shown = min(2 * self.blocks.n_training / max(n_items * (n_items - 1), 1), 1.0)
        relevance = self._relevance() * (shown + (1 - shown) * _UNSHOWN_RELEVANCE)
        clicks, examination = _STRANGER_CLICKS / _STRANGERS, self.level / 2
        sums = np.array([clicks / (relevance * examination), clicks, examination], np.float32)
        return Pairs(ends, np.tile(sums, (len(ends), 1)))

    def _relevance(self) -> float:
        return min(self.click_rate / self.level, _RELEVANCE_CEILING)

    def _rescale(self, level: float, scale: float) -> None:
        self.level = float(level)
        self.vectors *= np.float32(scale**0.5)

    def _result(self, blend: float) -> Trained:
        vectors = self.vectors[:, : self.settings.n_components]
        centre = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        return Trained(vectors - centre, self.level, blend, self.losses)


def _step_sizes(pairs: Pairs, settings: Settings, workers: Workers) -> tuple[float, np.ndarray]:
    """Return the clicks per unit of examination, and each item's step.

    The steps are AdaGrad's, with the sum of squared gradients foreseen from the clicks that each
    pair has and is expected to have, which keeps square roots out of the kernel.
    """
    shown, clicks, examination = pairs.sums.T
    size = shown * examination
    click_rate = max(float(clicks.sum(dtype=np.float64) / size.sum(dtype=np.float64)), 1e-9)
    size *= click_rate
    size += clicks
    size /= 2
    size *= np.maximum(size, 1)
    load = pairs.by_item(size, settings.n_items, workers)
    return click_rate, (settings.learning_rate / np.sqrt(load + _STEP_CLICKS)).astype(np.float32)
