"""A click head and a relevance head, served at an aim."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from ..._data.encoding import Encoding
from ..._data.events import Log
from ..._data.history import History, ItemRows
from ..._rankers.protocol import Ranker
from ..._solvers.relevance.head import RelevanceHead
from ..._threads import Workers
from ..._weights.kept_log import KeptLog
from ..._weights.log_update import LogUpdate
from ..aim import CLICKS
from ..protocol import ClickHead, Explained, Model
from ..trended import relevance_damping
from .evidence import Evidence

Clicks = TypeVar("Clicks", bound=ClickHead)
Mix = TypeVar("Mix")
NO_ROWS = np.arange(0)


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoHeads(ClickHead, Generic[Clicks, Mix]):
    """Wraps any model of clicks. A subclass says how to serve the mix for its kind of ranker.

    It keeps what it needs for that in `mix`: a `Projection` or a `Sketch`. At an aim of `CLICKS`
    there is none, and `ranker` is the click head's own.
    """

    clicks: Clicks
    relevance: RelevanceHead
    evidence: Evidence
    ranker: Ranker
    aim: float = CLICKS
    mix: Mix | None = None
    trend: np.ndarray | None = None  # that of any `Trended` around this

    @property
    def share(self) -> float:
        """The relevance head's share of the mix."""
        return self.evidence.relevance_share(self.aim)

    @property
    def automatic_aim(self) -> float:
        measured = self.evidence.measured_aim
        return self.evidence.prior_aim if measured is None else measured

    def feature_encoding(self, side: int) -> Encoding | None:
        return self.clicks.feature_encoding(side)

    def uses_features(self, side: int) -> bool:
        return self.clicks.uses_features(side)

    def with_new_ids(self, side: int, history: History, design: Any) -> Self:
        clicks = self.clicks.with_new_ids(side, history, design)
        return self.with_heads(clicks, self.relevance.with_new_ids(side, design))

    @property
    def takes_trend(self) -> bool:
        return self.clicks.takes_trend

    @property
    def follows_order(self) -> bool:
        return self.clicks.follows_order

    def attributes(self) -> dict[str, Any]:
        return self.clicks.attributes() | {"aim_": self.aim}

    def aimed(self, aim: float | None, history: History, workers: Workers) -> Self:
        """Mix the same heads afresh."""
        aim = self.automatic_aim if aim is None else aim
        if aim == CLICKS:
            return replace(self, aim=aim, mix=None, ranker=self.clicks.ranker)
        return self._mixed(aim, history, workers)

    def under_trend(self, trend: np.ndarray) -> Self:
        """Mix every item again, with its new `damping`."""
        all_items = np.arange(self.ranker.n_items)
        return replace(self, trend=trend).with_heads(self.clicks, self.relevance, items=all_items)

    def damping(self) -> np.ndarray:
        """Return the factor on each item's (bᵢ, qᵢ) in the mix, (n_items,): 1 without a trend."""
        return relevance_damping(self.trend, self.aim, self.clicks.ranker.n_items)

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Ranker:
        """Solve a log's users in both heads, and mix them as the fitted ones are."""
        clicks = self.clicks.fold_in(log, grades, rows, workers)
        if self.mix is None:
            return clicks
        means = self.relevance.fold_in(log, grades, rows)
        return self._mixed_ranker(self.mix, clicks, means, log, rows, workers)

    def stale_items(self, update: LogUpdate) -> ItemRows:
        return self.clicks.stale_items(update)

    def solved_again(self, update: LogUpdate, stale: ItemRows, workers: Workers) -> Self:
        """Solve the touched users and the stale items in both heads, and mix those again."""
        clicks = self.clicks.solved_again(update, stale, workers)
        relevance = self.relevance.solved_again(update, stale)
        return self.with_heads(clicks, relevance, update.touched.users, stale.items)

    def with_heads(
        self,
        clicks: Clicks,
        relevance: RelevanceHead,
        users: np.ndarray = NO_ROWS,
        items: np.ndarray = NO_ROWS,
    ) -> Self:
        """Take on heads in which these users and items have changed, and any have been appended."""
        heads = replace(self, clicks=clicks, relevance=relevance)
        if self.mix is None:
            return replace(heads, ranker=clicks.ranker)
        return heads.remixed(self.mix, users, items)

    def restricted(self, kept: KeptLog) -> Self:
        """Drop the forgotten ids; all other scores stay."""
        heads = replace(
            self,
            clicks=self.clicks.restricted(kept),
            relevance=self.relevance.restricted(kept),
            trend=None if self.trend is None else kept.items.rows(self.trend),
        )
        if self.mix is None:
            return replace(heads, ranker=heads.clicks.ranker)
        return heads.with_restricted_mix(self.mix, kept)

    def contributions(self, score: Explained) -> np.ndarray:
        """Split a score over a user's rows, which share equally what anyone would score."""
        if self.mix is None:
            return self.clicks.contributions(score)
        return self._mixed_contributions(self.mix, score)

    def with_other_heads(
        self, clicks: Clicks, relevance: RelevanceHead, active: np.ndarray
    ) -> Self:
        """Take another fit's heads, aimed at clicks; `active` marks the users who have rows."""
        heads = replace(self, clicks=clicks, relevance=relevance)
        return replace(heads, aim=CLICKS, mix=None, ranker=clicks.ranker)

    def with_measured_aim(self, aim: float | None) -> Self:
        """Set the value of ``aim="auto"``; None leaves it to the prior."""
        return replace(self, evidence=replace(self.evidence, measured_aim=aim))

    @abstractmethod
    def remixed(self, mix: Mix, users: np.ndarray, items: np.ndarray) -> Self:
        """Bring `ranker` up to date with heads that have changed as `with_heads` says."""

    @abstractmethod
    def with_restricted_mix(self, mix: Mix, kept: KeptLog) -> Self:
        """Drop from `mix` and `ranker` the ids that the heads have lost."""

    @abstractmethod
    def _mixed(self, aim: float, history: History, workers: Workers) -> Self:
        """Set `aim`, which is above `CLICKS`, and with it `mix` and `ranker`."""

    @abstractmethod
    def _mixed_ranker(
        self, mix: Mix, clicks: Any, means: np.ndarray, log: Log, rows: np.ndarray, workers: Workers
    ) -> Ranker:
        """Mix a log's users, given the click head's ranker of them and their relevance means."""

    @abstractmethod
    def _mixed_contributions(self, mix: Mix, score: Explained) -> np.ndarray:
        """Split a mixed score."""


def click_head(model: Model) -> Any:
    """Unwrap a model of clicks, from any second head too."""
    return core.clicks if isinstance(core := model.core, TwoHeads) else core
