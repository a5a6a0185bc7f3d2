"""Turn the `examination` options into a probability for every row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._data.checks import warn
from ..._data.ids import Coded, read_ids
from ..._data.impressions import read_propensities
from ..._data.pairs import look_up
from ..._data.table import Table
from ..._threads import Workers
from ..position.estimate import Impressions, estimate_curves
from ..position.estimator import PositionBiasEstimator
from ..position.lookup import examination_at, is_given_curve, read_examination
from .calibration import Probe
from .rows import CoClicks

_MAX_CURVE_ROWS = 1_500_000


@dataclass(frozen=True)
class Bias:
    """The examination of each row, which unless it was logged comes from a `curve` by position.

    With `free_level` it is known only up to a factor. `log_rank_effect` leads from the curve to
    the click rate by position, if training may move that way.
    """

    per_row: np.ndarray
    position: Coded | None
    curve: np.ndarray | None = None
    free_level: bool = False
    log_rank_effect: np.ndarray | None = None

    def probe(self, rows: CoClicks, which: np.ndarray, weights: np.ndarray | None) -> Probe:
        """Prepare some rows for measuring vectors on."""
        distinct = rows.anchors[which] != rows.items[which]
        which, rank_effect = which[distinct] if rows.clicks[which[distinct]].any() else which, None
        if self.log_rank_effect is not None and self.position is not None:
            rank_effect = self.log_rank_effect[self.position.codes[which]]
        ends = np.column_stack([rows.anchors[which], rows.items[which]])
        weight = 1.0 if weights is None else weights[which]
        sums = weight * rows.impressions(which), weight * rows.clicks[which]
        return Probe.of(ends, *sums, self.per_row[which], rank_effect)

    def settled(self, level: float, blend: float, workers: Workers) -> "Bias":
        """Fix what training was free to choose."""
        if not self.free_level or self.curve is None or self.position is None:
            return self
        curve = (
            self.curve
            if self.log_rank_effect is None
            else self.curve * np.exp(blend * self.log_rank_effect)
        )
        curve = np.minimum(level * curve, 1)
        return Bias(look_up(curve, self.position.codes, workers), self.position, curve)

    def click_rate(self, rows: CoClicks, which: Any = slice(None)) -> float:
        """Return these rows' clicks per examined impression."""
        examination = self.per_row[which]
        examined = examination.sum() if rows.counts is None else examination @ rows.counts[which]
        return float(rows.clicks[which].sum() / examined)

    def by_position(self, rows: CoClicks, given: Any) -> dict[Any, float]:
        """Return the examination by position: a `given` mapping whole, a logged one averaged."""
        if is_given_curve(given):
            labels, values = zip(*given.items(), strict=True)
            positions = read_ids(list(labels), "The keys of examination")
            return dict(zip(positions.tolist(), map(float, values), strict=True))
        if self.position is None:
            return {}
        codes, positions = self.position
        curve = self.curve
        if curve is None:
            shown = rows.impressions()
            curve = np.bincount(codes, shown * self.per_row) / np.bincount(codes, shown)
        return dict(zip(positions.tolist(), curve.tolist(), strict=True))


def read_bias(
    examination: Any,
    X: Any,
    table: Table,
    at: dict[str, int],
    rows: CoClicks,
    seed: int,
    workers: Workers,
) -> Bias:
    """Resolve the `examination` parameter, given where each role's column is `at`."""
    auto = isinstance(examination, str) and examination == "auto"
    if not (
        auto or examination is None or is_given_curve(examination) or hasattr(examination, "fit")
    ):
        raise ValueError(
            "examination must be 'auto', None, a mapping from position to probability or a "
            f"PositionBiasEstimator, not {examination!r}."
        )
    position = table.ids(at["position"], workers) if "position" in at else None
    if "examination" in at:
        if not auto and examination is not None:
            raise ValueError("examination and examination_col are both set; set only one of them.")
        return Bias(read_propensities(table, at["examination"]), position)
    if examination is None:
        return Bias(np.ones(len(rows)), position)
    if position is None:
        if not auto:
            raise ValueError("examination needs positions, but X has none: set position_col.")
        warn(
            "X has no position column, so position bias is not corrected. Name it in "
            "position_col, or pass examination=None. If X is a raw impression log, turn it into "
            "pairs with skdebias.preprocessing.coclick_pairs first."
        )
        return Bias(np.ones(len(rows)), None)
    rank_effect = None
    if auto:
        which = rows.sample(_MAX_CURVE_ROWS, seed, workers)
        ends = rows.anchors[which], rows.items[which]
        # The embedding gives a-b and b-a one relevance, so its curve must too.
        keys = np.minimum(*ends), np.maximum(*ends)
        compared = Impressions(
            keys, position.codes[which], rows.impressions(which), rows.clicks[which]
        )
        curve, click_rate, _ = estimate_curves(
            position, rows.counts, rows.clicks, compared, workers, intervals=False
        )
        rank_effect = np.log(click_rate / curve)
    elif is_given_curve(examination):
        curve = read_examination(examination, position.ids)
    else:
        estimator = clone(examination)  # a FrozenEstimator stays as it is, and ignores `fit`
        if isinstance(estimator, PositionBiasEstimator):
            roles = ("anchor", "item", "position", "count")
            columns = {f"{role}_col": at.get(role) for role in roles}
            estimator.set_params(n_jobs=workers.count, **columns)
        curve = examination_at(estimator.fit(X, rows.clicks).examination_, position.ids)
        curve /= curve.max()
    free_level = not is_given_curve(examination)
    return Bias(look_up(curve, position.codes, workers), position, curve, free_level, rank_effect)
