"""EASE as a part of a model, and its automatic settings."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..._data.events import Log
from ..._data.pairs import sums_by
from ..._data.ragged import SparseMatrix
from ..._fitting import Run
from ..._threads import Workers
from ..._weights.grading import GradedLog
from ..._weights.log_update import LogUpdate
from ..protocol import Method, Setting, Split
from .ease import MOST_EXACT_ITEMS, USUAL_NEIGHBORS, EASEParameters, solve_ease
from .ease_update import with_stale_items
from .part import ItemWeights, exposure_boosts

_LEAST_PRIOR = 15  # the prior ridge is this plus the rows per user
_MOST_EXACT_TRIAL_ITEMS, _FEWEST_TRIAL_NEIGHBORS = 2000, 50


@dataclass(frozen=True, eq=False)
class EASE(ItemWeights):
    """The weights, and the parameters by which an update solves them again."""

    kind = "ease"

    parameters: EASEParameters

    @classmethod
    def fit(
        cls, data: GradedLog, parameters: EASEParameters, workers: Workers, is_trial: bool = False
    ) -> Self:
        """Solve the weights, and divide each item's by a power of its exposure.

        A trial keeps fewer of them, and so is judged faster.
        """
        log, inputs = data.log, parameters.inputs(data.grades)
        weights, norms = solve_ease(log, inputs, parameters, workers, is_trial)
        boosts = exposure_boosts(log, parameters.ips_power)
        if parameters.ips_power:
            weights.data *= boosts[weights.indices]
        popularity = boosts * sums_by(log.items, inputs, log.shape[1]) / log.shape[0]
        return cls.of_weights(SparseMatrix.of(weights), norms, popularity, parameters=parameters)

    def attributes(self) -> dict[str, Any]:
        return {"alpha_": self.parameters.alpha}

    def inputs(self, log: Log, grades: np.ndarray, workers: Workers) -> np.ndarray:
        return self.parameters.inputs(grades)

    def updated(self, update: LogUpdate, workers: Workers) -> Self:
        """After a small update, solve only the largest weights from and to the stale items.

        Under an `ips_power`, every weight depends on the propensities, and all are solved again.
        """
        if update.regraded or self.parameters.ips_power:
            return self.fit(update.data(), self.parameters, workers)
        return with_stale_items(self, update, self.parameters) if len(update.stale_items) else self


class EASEMethod(Method):
    """A few neighbours are quicker than the exact solution, and on some logs better."""

    def __init__(self, run: Run, parameters: EASEParameters) -> None:
        super().__init__(run)
        self.parameters = parameters

    def settings(self, data: GradedLog) -> dict[str, Setting]:
        n_items, settings = int(np.count_nonzero(data.item_clicks())), {}
        self.parameters.check_memory(data.log, n_items, self.run.workers.count)
        if self.parameters.n_neighbors == "auto" and USUAL_NEIGHBORS < n_items <= MOST_EXACT_ITEMS:
            step = USUAL_NEIGHBORS / n_items
            settings["n_neighbors"] = Setting(n_items, step, steps=range(2))
        if self.parameters.alpha is None:
            prior = _LEAST_PRIOR + len(data.log) / int(data.has_rows().sum())
            settings["alpha"] = Setting(prior, step=3)
        return settings

    def trial(self, split: Split, values: dict[str, float]) -> EASE:
        """Take half the neighbours or, if exact, only the popular items, which decide."""
        train, counts, parameters = split.train, split.train.item_clicks(), self._with(values)
        if (n_neighbors := parameters.neighbors(int(np.count_nonzero(counts)))) is None:
            popular = np.argsort(-counts, kind="stable")[:_MOST_EXACT_TRIAL_ITEMS]
            train = train.take(np.isin(train.log.items, popular))
        else:
            n_neighbors = min(n_neighbors, max(n_neighbors // 2, _FEWEST_TRIAL_NEIGHBORS))
        parameters = replace(parameters, n_neighbors=n_neighbors)
        return EASE.fit(train, parameters, self.run.workers, is_trial=True)

    def fit(self, data: GradedLog, values: dict[str, float], best: Any) -> EASE:
        return EASE.fit(data, self._with(values), self.run.workers)

    def _with(self, values: dict[str, float]) -> EASEParameters:
        """Where the choice is the exact solution, it stays "auto", as the catalogue may grow."""
        parameters = replace(self.parameters, alpha=values.get("alpha", self.parameters.alpha))
        is_sparse = round(values.get("n_neighbors", 0)) == USUAL_NEIGHBORS
        return replace(parameters, n_neighbors=USUAL_NEIGHBORS) if is_sparse else parameters
