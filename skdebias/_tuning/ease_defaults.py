"""`GradedIPSEASE`'s automatic ridge and aim, measured by trial fits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._models.item_model import ItemModel
from .._models.two_heads.summed import SummedHeads
from .._solvers.item_weights.ease import EASEParameters
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.weighers import InversePropensity
from .aim import measured_aim
from .choice import climb
from .split import Split

_LEAST_PRIOR = 15  # the prior ridge is this plus the rows per user
_RIDGE_STEP, _RIDGE_DEVIATION = 3.0, 1.5  # a factor; and the prior's, in steps
_MOST_EXACT_ITEMS = 2000


@dataclass(eq=False)
class EASEDefaults:
    """Resolves what is "auto" for one log. With no split to measure on, the priors stand."""

    data: GradedLog
    weigher: InversePropensity
    seed: int
    workers: Workers
    _best_trial: ItemModel | None = None

    def resolved(self, given: EASEParameters) -> EASEParameters:
        """Search for `alpha` if it is "auto"."""
        if given.alpha is not None:
            return given
        prior = _LEAST_PRIOR + len(self.data.log) / int(self.data.has_rows().sum())
        if (split := self._split) is None:
            return replace(given, alpha=prior)

        def stepped(steps: float) -> EASEParameters:
            return replace(given, alpha=prior * _RIDGE_STEP**steps)

        choice = climb(
            lambda steps: self._trial(split, replace(stepped(*steps), ips_power=0)),
            lambda trial: split.measure(trial, self.workers),
            (_RIDGE_DEVIATION,),
        )
        self._best_trial = choice.fitted
        return stepped(*choice.steps)

    def measured_aim(
        self, heads: SummedHeads, parameters: EASEParameters, aim: float | None
    ) -> float | None:
        """Measure the automatic aim; if an `aim` is given, only where it takes no further trial."""
        trial = self._best_trial
        if (aim is not None and trial is None) or (split := self._split) is None:
            return None
        return measured_aim(heads, trial or self._trial(split, parameters), split, self.workers)

    @cached_property
    def _split(self) -> Split | None:
        return Split.for_search(self.data, self.seed)

    def _trial(self, split: Split, parameters: EASEParameters) -> ItemModel:
        return trial_fit(
            split.train, self.data.item_clicks(), parameters, self.weigher, self.workers
        )


def trial_fit(
    train: GradedLog,
    counts: np.ndarray,
    parameters: EASEParameters,
    weigher: InversePropensity,
    workers: Workers,
) -> ItemModel:
    """Fit a part of a log whose items have these numbers of clicks.

    An exact fit takes only the popular items, which decide, and invert far faster.
    """
    n_neighbors = parameters.neighbors(int(np.count_nonzero(counts)))
    if n_neighbors is None:
        popular = np.argsort(-counts, kind="stable")[:_MOST_EXACT_ITEMS]
        train = train.take(np.isin(train.log.items, popular))
    parameters = replace(parameters, n_neighbors=n_neighbors)
    return ItemModel.fit(train, parameters, weigher, workers, is_trial=True)
