"""All that a fitted co-click embedding knows, as one immutable value."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._data.ids import IdMap
from ..._data.ragged import SparseMatrix
from ..._data.table import Layout, Table
from ..._rankers.protocol import Ranked, Rules
from ..._threads import Workers
from .fit import EmbeddingFit
from .formulas import pair_relevance, saturated
from .neighbors import nearest
from .rows import CoClicks


@dataclass(frozen=True)
class EmbeddingSnapshot:
    """Each item's vector, and the examination that they were learned with.

    `base_rate` is the relevance of a pair with an unknown id. `corrects` says whether the
    examination by position took part in the fit.
    """

    layout: Layout
    item_map: IdMap
    vectors: np.ndarray  # (n_items, n_components)
    base_rate: float
    examination: dict[Any, float]
    corrects: bool
    losses: list[float]
    item_bias: np.ndarray | None = None
    anchor_bias: np.ndarray | None = None
    bonuses: SparseMatrix | None = None  # see `neighbors`

    @classmethod
    def of(cls, layout: Layout, rows: CoClicks, fit: EmbeddingFit, examination: Any) -> Self:
        """Freeze a fit that was made under this `examination` parameter."""
        trained, bias, factors, bonuses = fit
        mean_factor = 1.0 if factors is None else factors.items.mean() * factors.anchors.mean()
        return cls(
            layout,
            rows.item_map,
            trained.vectors,
            base_rate=min(bias.click_rate(rows) / mean_factor, 1.0),
            examination=bias.by_position(rows, examination),
            corrects=bias.position is not None and examination is not None,
            losses=trained.losses,
            item_bias=None if factors is None else factors.items,
            anchor_bias=None if factors is None else factors.anchors,
            bonuses=bonuses,
        )

    def attributes(self) -> dict[str, Any]:
        """Return the estimator's public fitted attributes."""
        return self.layout.attributes() | {
            "item_ids_": self.item_map.ids,
            "embedding_": self.vectors,
            "examination_": self.examination,
            "loss_curve_": self.losses,
            "n_iter_": len(self.losses),
            "item_bias_": self.item_bias,
            "anchor_bias_": self.anchor_bias,
        }

    def locate(self, table: Table, column: int) -> np.ndarray:
        """Return the row of each id in a column, or -1."""
        return self.item_map.locate(table.ids(column), table.label(column))

    def relevance(self, table: Table, anchor_at: int, item_at: int) -> np.ndarray:
        """Return the relevance of the pairs in two columns."""
        anchors, items = self.locate(table, anchor_at), self.locate(table, item_at)
        known = (anchors >= 0) & (items >= 0)
        relevance = np.where(known, pair_relevance(self.vectors, anchors, items), self.base_rate)
        if self.item_bias is None or self.anchor_bias is None:
            return relevance
        for factors, rows in (self.item_bias, items), (self.anchor_bias, anchors):
            relevance *= np.where(rows >= 0, factors[rows], factors.mean())
        return saturated(relevance)

    def similar_items(self, items: np.ndarray, k: int, rules: Rules, workers: Workers) -> Ranked:
        """Return each item's neighbours, scored by their relevance beside it."""
        return nearest(self.vectors, self.bonuses, items, k, rules, workers)
