"""`SequentialRecommender`'s automatic settings, measured on each user's last click."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from .._data.events import N_EVENTS
from .._data.ragged import SparseMatrix
from .._models.transitions import Transitions, sequences_of
from .._models.trended import Trended
from .._models.two_heads.summed import SummedHeads
from .._solvers.item_weights.transitions import Scaling, Sequences, TransitionParameters, all_counts
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.weighers import InversePropensity
from .aim import measured_aim
from .choice import climb
from .split import MOST_SEARCHED_ROWS, Split

# Each setting's prior, and the factor of a step from it, in the order of the search.
_SEARCHED = {
    "memory": (3.0, 2.2),
    "popularity_power": (0.2, 1.7),
    "backward": (0.7, 1.7),
    "reach": (5.5, 3.0),
    "repeat_weight": (0.3, 3.0),
}
_DEVIATION = 1.5  # of each prior, in steps


@dataclass(eq=False)
class SequenceDefaults:
    """Resolves what is "auto" for one log. With no split to measure on, the priors stand."""

    data: GradedLog
    weigher: InversePropensity
    seed: int
    workers: Workers
    _sequences: Sequences | None = None  # those of the split
    _counts: dict[tuple[float, float], SparseMatrix] = field(default_factory=dict)
    _inputs: dict[float, np.ndarray] = field(default_factory=dict)

    def resolved(self, given: TransitionParameters) -> TransitionParameters:
        """Search for the settings that order new items, and then for the weight of repeats."""
        if given.repeat_weight is None and self.data.log.extras[N_EVENTS].max() <= 1:
            given = replace(given, repeat_weight=0.0)
        names = [name for name in _SEARCHED if getattr(given, name) is None]
        parameters = replace(given, **{name: _SEARCHED[name][0] for name in names})
        parameters = self._search(parameters, [n for n in names if n != "repeat_weight"], False)
        return self._search(parameters, [n for n in names if n == "repeat_weight"], True)

    def takes_trend(self, parameters: TransitionParameters) -> bool:
        """Tell whether the log's trend helps: a user's last items may say enough of their time."""
        clock = self.data.grading.clock
        if not (clock and clock.decays and (split := self._split)):
            return False
        trial = self._trial(split, parameters)
        trended = Trended.of_history(trial, clock, split.history)
        return (
            split.measure(trended, self.workers).mean() > split.measure(trial, self.workers).mean()
        )

    def measured_aim(self, heads: SummedHeads, parameters: TransitionParameters) -> float | None:
        """Measure the automatic aim."""
        if (split := self._split) is None:
            return None
        return measured_aim(heads, self._trial(split, parameters), split, self.workers)

    def _search(
        self, prior: TransitionParameters, names: list[str], repeats: bool
    ) -> TransitionParameters:
        if not names or (split := self._split) is None:
            return prior

        def stepped(*steps: float) -> TransitionParameters:
            factors = {n: _SEARCHED[n][1] ** step for n, step in zip(names, steps, strict=True)}
            return replace(prior, **{n: getattr(prior, n) * factors[n] for n in names})

        choice = climb(
            lambda steps: self._trial(split, stepped(*steps)),
            lambda trial: split.measure(trial, self.workers, repeats),
            (_DEVIATION,) * len(names),
        )
        return stepped(*choice.steps)

    @cached_property
    def _split(self) -> Split | None:
        small = len(self.data.log) <= MOST_SEARCHED_ROWS
        return Split.of_last_clicks(self.data, self.seed) if small else None

    def _trial(self, split: Split, parameters: TransitionParameters) -> Transitions:
        """Fit the split. The last trial's counts and inputs serve again where they can."""
        train, workers, parameters = split.train, self.workers, replace(parameters, ips_power=0)
        if (key := (parameters.reach, parameters.backward)) not in self._counts:
            self._sequences = self._sequences or sequences_of(train, parameters, workers)
            scaling = Scaling.of(train.item_clicks(), 1, parameters)
            self._counts = {key: all_counts(self._sequences, parameters, scaling, workers)}
        if (memory := parameters.memory) not in self._inputs:
            self._inputs = {memory: parameters.inputs(train.log, train.grades, workers)}
        counts, inputs = self._counts[key], self._inputs[memory]
        return Transitions.of_counts(train, counts, inputs, parameters, self.weigher)
