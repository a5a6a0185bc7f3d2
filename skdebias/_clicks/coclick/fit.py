"""The steps of a co-click fit, from rows that have been read to vectors and an examination."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from ..._data.ids import Coded
from ..._data.ragged import SparseMatrix
from ..._threads import Workers
from .bias import Bias
from .item_bias import ItemBiases, fit_item_biases, recalibrated
from .neighbors import bonuses_of
from .pooling import MAX_PROBED_ROWS, PairBlocks, Pairs, hold_out, pool
from .rows import CoClicks
from .training import Descent, EmbeddingParameters, Trained


class CoClickLog(NamedTuple):
    """The training rows, and what else is known of each."""

    rows: CoClicks
    bias: Bias
    weights: np.ndarray | None  # (n_rows,): against presentation bias
    sessions: Coded | None


class EmbeddingFit(NamedTuple):
    """The vectors, the examination as the fit has fixed it, and any item factors and bonuses."""

    trained: Trained
    bias: Bias
    item_biases: ItemBiases | None
    bonuses: SparseMatrix | None


def fit_embedding(
    log: CoClickLog,
    parameters: EmbeddingParameters,
    stops_early: bool,
    seed: int,
    workers: Workers,
    progress: Callable[[], tqdm],
) -> EmbeddingFit:
    """Fit any item biases, then the vectors, and then whatever of the examination is still free."""
    rows, bias = log.rows, log.bias
    held = hold_out(rows, log.sessions, seed + 1, workers) if stops_early else None

    def train(under: Bias, loss: str) -> tuple[Trained, Pairs]:
        n_items = len(rows.item_map)
        ips_scale = parameters.ips_scale if loss == "ips" else None
        pooled = pool(rows, under.per_row, log.weights, held, ips_scale, workers)
        blocks = PairBlocks.of(*pooled, n_items, seed, workers)
        del pooled
        which = (
            rows.sample(MAX_PROBED_ROWS, seed, workers) if held is None else np.flatnonzero(held)
        )
        probe = under.probe(rows, which, log.weights)
        with progress() as bar:
            descent = Descent(blocks, n_items, under, parameters, seed, workers, bar)
            if held is None:
                return descent.converge(probe), blocks.pairs
            rate_correction = under.click_rate(rows) / under.click_rate(rows, which)
            return descent.stop_early(probe, rate_correction), blocks.pairs

    # The vectors are trained under each row's examination times its item biases.
    item_biases, training = None, bias
    if parameters.item_bias:
        item_biases = fit_item_biases(rows, bias, log.sessions, seed + 2)
        training = item_biases.training
        bias = replace(bias, log_rank_effect=training.log_rank_effect)
    if parameters.loss == "ips" and bias.free_level:  # only a likelihood can tell the level
        factors = training.per_row / bias.per_row
        bias = bias.settled(train(training, "likelihood")[0].level, 0.0, workers)
        training = replace(bias, per_row=bias.per_row * factors)

    trained, pairs = train(training, parameters.loss)
    bias = bias.settled(trained.level, trained.blend, workers)
    if item_biases is not None and item_biases.training.free_level:
        item_biases, bias = recalibrated(item_biases, bias, rows, trained.vectors, workers)
    return EmbeddingFit(trained, bias, item_biases, bonuses_of(pairs, trained))
