"""Fit the transitions, with settings that are measured on each user's last click."""

from dataclasses import replace
from typing import Any

from ..._data.events import N_EVENTS
from ..._data.ragged import Ragged, SparseMatrix
from ..._fitting import Run
from ..._weights.grading import GradedLog
from ..protocol import Method, Setting, Split
from .counts import Sequences, TransitionParameters, all_counts
from .part import Transitions, clicks_of, sequences_of

_SETTINGS = {
    "memory": Setting(3.0, step=2.2),
    "popularity_power": Setting(0.2, step=1.7),
    "backward": Setting(0.7, step=1.7),
    "reach": Setting(5.5, step=3.0),
    "repeat_weight": Setting(0.3, step=3.0, for_repeats=True),
}


class TransitionMethod(Method):
    """A user's last items may say enough of their time, so the trend may be left to be measured."""

    reads_order = True

    def __init__(
        self, run: Run, parameters: TransitionParameters, takes_trend: bool | None
    ) -> None:
        super().__init__(run)
        self.parameters, self.takes_trend = parameters, takes_trend
        # What the trials share: their clicks in order, and the counts by reach and backward.
        self._ordered: tuple[Ragged, Sequences] | None = None
        self._counts: dict[tuple[float, float], SparseMatrix] = {}

    def settings(self, data: GradedLog) -> dict[str, Setting]:
        auto = {name: own for name, own in _SETTINGS.items() if vars(self.parameters)[name] is None}
        if "repeat_weight" in auto and data.log.extras[N_EVENTS].max() <= 1:
            auto["repeat_weight"] = auto["repeat_weight"]._replace(prior=0.0)
        return auto

    def trial(self, split: Split, values: dict[str, float]) -> Transitions:
        train = split.train
        workers = self.run.workers
        parameters = replace(self.parameters, **values)
        if self._ordered is None:
            clicks = clicks_of(train.events or train.log, workers)
            self._ordered = clicks, sequences_of(train, clicks, parameters, workers)
        (clicks, sequences), key = self._ordered, (parameters.reach, parameters.backward)
        if key not in self._counts:
            self._counts[key] = all_counts(sequences, parameters, train.item_clicks(), workers)
        return Transitions.of_counts(train, clicks, self._counts[key], parameters)

    def fit(self, data: GradedLog, values: dict[str, float], best: Any) -> Transitions:
        self._ordered, self._counts, workers = None, {}, self.run.workers
        clicks = clicks_of(data.events or data.log, workers)
        return Transitions.fit(data, clicks, replace(self.parameters, **values), workers)
