"""The optimisation: a spectral start, epochs until held-out loss stalls, and then annealing.

To anneal is to let the step size fall linearly to zero.
"""

from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..._kernels import coclick
from ..._kernels.simd import padded
from ..._threads import Workers
from .bias import Bias
from .calibration import Cells, Probe, SharedFit
from .formulas import squared_distance_for
from .pooling import PairBlocks, Pairs
from .start import spectral_start

AMPLE_CLICKS = 10
"""With this many clicks per parameter a model hardly overfits, and nothing need be held out."""

_STEP_CLICKS = 30.0
"""Items with fewer clicks than this take equal steps; busier ones take shorter steps."""
_NEGATIVES = 4
_NEGATIVE_CLICKS = 2.0
"""Each epoch pairs each item with `_NEGATIVES` random ones, which weigh this many clicks in all."""
_UNSHOWN_RELEVANCE = 0.25
_RELEVANCE_CEILING = 0.9
_START_RELEVANCE = 0.5
_MAX_RELEVANCE = 0.7
"""A free level starts at the first mean relevance, and stays high enough for the second."""
_FLAT = 0.99
"""The mean relevance of vectors that predict nothing; they keep enough spread to be ranked."""
_ANNEALING_STEP_SCALE = 2.5
"""A run that anneals throughout starts with longer steps, to escape folded local minima."""
_PATIENCE = 4
_MIN_GAIN = 4.0
"""A gain in held-out log-likelihood of fewer nats than this is chance: co-clicks count twice."""
_MIN_ANNEALING_EPOCHS = 4
_MAX_PROBED = 200_000


class EmbeddingParameters(NamedTuple):
    """`CoClickEmbedding`'s parameters of the same names."""

    n_components: int
    item_bias: bool
    loss: str
    ips_scale: float
    prior_weight: float
    max_iter: int
    learning_rate: float
    tol: float | None


class Trained(NamedTuple):
    """Centred vectors, the examination's level and blend, and the loss after each epoch."""

    vectors: np.ndarray  # (n_items, n_components)
    level: float
    blend: float
    losses: list[float]


def count_parameters(n_items: int, n_components: int) -> float:
    """Count the coordinates, or the distances if those are fewer."""
    return n_items * min(n_components, n_items / 2)


class Descent:
    """The vectors and the examination level, and the two schedules that improve them."""

    def __init__(
        self,
        blocks: PairBlocks,
        n_items: int,
        bias: Bias,
        parameters: EmbeddingParameters,
        seed: int,
        workers: Workers,
        bar: tqdm,
    ) -> None:
        self.blocks, self.n_items, self.parameters = blocks, n_items, parameters
        self.free_level, self.free_blend = bias.free_level, bias.log_rank_effect is not None
        self.workers, self.bar, self.rng = workers, bar, np.random.default_rng(seed)
        self.losses: list[float] = []
        self.click_rate, self.steps = _step_sizes(
            blocks.pairs, n_items, parameters.learning_rate, workers
        )
        n_clicks = float(blocks.pairs.sums[:, 1].sum(dtype=np.float64))
        self.clicks_per_parameter = n_clicks / count_parameters(
            self.n_items, parameters.n_components
        )
        self.level = min(self.click_rate / _START_RELEVANCE, 1.0) if self.free_level else 1.0
        pairs, shape = blocks.training(), (self.n_items, parameters.n_components)
        start = spectral_start(pairs, self.level, shape, self.rng, workers)
        self.vectors = padded(start * (squared_distance_for(self._relevance()) / 2) ** 0.5)
        sample = pairs.take(np.arange(0, len(pairs.ends), 1 + len(pairs.ends) // _MAX_PROBED))
        self.sample = Probe.of(sample.ends, *sample.sums.T)

    def converge(self, probe: Probe) -> Trained:
        """Anneal over all `max_iter` epochs; `probe` samples the training rows."""
        parameters = self.parameters
        # A higher level fits noise better, so it is charged for that as in Akaike's criterion.
        level_penalty = (0.5 + 1 / parameters.n_components) / max(
            self.clicks_per_parameter, AMPLE_CLICKS
        )
        for epoch in range(parameters.max_iter):
            cells = self._epoch(
                _ANNEALING_STEP_SCALE * (1 - epoch / parameters.max_iter), everything=True
            )
            if self.free_level:
                fit = cells.calibrate(self.level, free_level=True, level_penalty=level_penalty)
                self._rescale(fit.level, fit.scale)
        if not self.free_level:
            return self._result(0.0)
        fit = self._calibrate(probe.measure(self.vectors), level_penalty)
        self._rescale(fit.level, fit.scale)
        return self._result(fit.blend)

    def stop_early(self, probe: Probe, rate_correction: float) -> Trained:
        """Train until the loss on the held-out rows, in `probe`, stalls. Then anneal on all rows.

        Last, scale the vectors to the mean relevance that suited the held-out rows at the best
        epoch. `rate_correction` is the whole log's click rate over that of the held-out rows.
        """
        parameters = self.parameters
        best, relevance, best_epoch = self._train_to_best_epoch(probe, rate_correction)
        # The more clicks per parameter, the more of the remaining error is the optimiser's.
        n_epochs = max(
            best_epoch // 2,
            _MIN_ANNEALING_EPOCHS,
            int(_MIN_ANNEALING_EPOCHS * self.clicks_per_parameter),
        )
        n_epochs = min(n_epochs, parameters.max_iter - len(self.losses))
        for epoch in range(n_epochs):
            self._epoch(1 - epoch / n_epochs, everything=True)
        # Annealing has changed the scale, so the best one is carried over as a mean relevance.
        rate = best.level * relevance * rate_correction
        level = min(rate / min(relevance, _FLAT), 1.0) if self.free_level else 1.0
        self._rescale(level, probe.measure(self.vectors).scale_for(min(rate / level, _FLAT)))
        return self._result(best.blend)

    def _train_to_best_epoch(
        self, probe: Probe, rate_correction: float
    ) -> tuple[SharedFit, float, int]:
        """Go to the best state; return its calibration, calibrated mean relevance and epoch."""
        parameters, lowest = self.parameters, np.inf
        for epoch in range(2 * parameters.max_iter // 3 + 1):
            if epoch > 0:
                self._epoch(1.0, everything=False)
            cells = probe.measure(self.vectors)
            fit = self._calibrate(cells)
            if self.free_level and epoch == 0:  # the start, too, must beat having no vectors
                flat = self._calibrate(cells._replace(squares=0 * cells.squares))
                fit = fit if flat.loss - fit.loss > _MIN_GAIN else flat._replace(scale=0.0)
            elif self.free_level:
                level = min(max(fit.level * rate_correction, self.click_rate / _MAX_RELEVANCE), 1.0)
                self._rescale(level, cells.scale_for(cells.relevance(1) * self.level / level))
            if epoch == 0 or lowest - fit.loss > max((parameters.tol or 0) * lowest, _MIN_GAIN):
                lowest, best = fit.loss, (fit, cells.relevance(fit.scale), epoch)
                state = self.vectors.copy(), self.level
            elif parameters.tol is not None and epoch - best[2] >= _PATIENCE:
                break
        self.vectors[:], self.level = state
        return best

    def _calibrate(self, cells: Cells, level_penalty: float = 0.0) -> SharedFit:
        free = {"free_level": self.free_level, "free_blend": self.free_blend}
        return cells.calibrate(self.level, level_penalty=level_penalty, **free)

    def _epoch(self, step_scale: float, *, everything: bool) -> Cells:
        """Visit the training pairs, or all pairs, once, and measure a sample of the first."""
        steps = self.steps * np.float32(step_scale / self._relevance())  # d² grows as 1 / relevance

        def run(block: int) -> None:
            for held in (False, True)[: 1 + everything]:
                coclick.descend(self.vectors, steps, *self.blocks.block(block, held), self.level)

        coclick.descend(self.vectors, steps, *self._negative_samples(), 1.0)
        for turn in self.rng.permutation(len(self.blocks.rounds)):
            self.workers.map(run, self.blocks.rounds[turn])
        if not np.abs(self.vectors).max() < 1e15:
            raise ValueError(
                f"The fit diverged; lower learning_rate from {self.parameters.learning_rate}."
            )
        cells = self.sample.measure(self.vectors)
        self.losses.append(cells.loss(self.level) / float(cells.impressions.sum()))
        self.bar.update()
        return cells

    def _negative_samples(self) -> Pairs:
        """Draw random pairs as a prior, or unclicked items drift off and unrelated ones overlap.

        A pair that a log never shows is taken to be a quarter as relevant as one that it does.
        """
        n_items = self.n_items
        ends = np.empty((_NEGATIVES * n_items, 2), dtype=np.int32)
        ends[:, 0] = np.tile(np.arange(n_items, dtype=np.int32), _NEGATIVES)
        ends[:, 1] = self.rng.integers(n_items, size=len(ends), dtype=np.int32)
        shown = min(2 * self.blocks.n_training / max(n_items * (n_items - 1), 1), 1.0)
        relevance = self._relevance() * (shown + (1 - shown) * _UNSHOWN_RELEVANCE)
        clicks, examination = _NEGATIVE_CLICKS / _NEGATIVES, self.level / 2
        sums = np.array([clicks / (relevance * examination), clicks, examination], np.float32)
        sums[:2] *= self.parameters.prior_weight
        return Pairs(ends, np.tile(sums, (len(ends), 1)))

    def _relevance(self) -> float:
        return min(self.click_rate / self.level, _RELEVANCE_CEILING)

    def _rescale(self, level: float, scale: float) -> None:
        self.level = float(level)
        self.vectors *= np.float32(scale**0.5)

    def _result(self, blend: float) -> Trained:
        vectors = self.vectors[:, : self.parameters.n_components]
        centre = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        return Trained(vectors - centre, self.level, blend, self.losses)


def _step_sizes(
    pairs: Pairs, n_items: int, learning_rate: float, workers: Workers
) -> tuple[float, np.ndarray]:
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
    load = pairs.by_item(size, n_items, workers)
    return click_rate, (learning_rate / np.sqrt(load + _STEP_CLICKS)).astype(np.float32)
