"""`GradedIPSMFCV`'s search: measure candidates on debiased splits."""

from dataclasses import replace

import numpy as np
from tqdm import tqdm

from .._models.aim import CLICKS, RELEVANCE
from .._models.protocol import Model
from .._threads import Workers
from .._training.mf import MFParameters, MFTrainer, WeightedLog
from .._weights.propensity import PropensityEstimator
from .choice import standard_error
from .split import Split

_MOST_EPOCHS = 12
_AIMS = RELEVANCE, 0.75, 0.5, 0.25, CLICKS
_STANDARD_ERRORS = 3

Scores = dict[MFParameters, float]


class MFSearch:
    """The splits of one log, each with its trainer. Propensities come from the whole log."""

    def __init__(
        self,
        splits: list[Split],
        propensity: PropensityEstimator | None,
        shared: MFParameters,
        seed: int,
        workers: Workers,
        verbose: int,
    ) -> None:
        self.folds = [(s, MFTrainer(s.train, shared, seed, workers)) for s in splits]
        self.propensity, self.workers, self.verbose = propensity, workers, verbose

    def grid(self, candidates: list[MFParameters]) -> Scores:
        """Return each candidate's mean DCG; nothing if there is no split."""
        return {
            candidate: float(dcg.mean()) for candidate, dcg in self._measure(candidates).items()
        }

    def around(self, default: MFParameters) -> Scores:
        """Try the aims, then vary the click head at the best one; nothing if there is no split."""
        graded = any(trainer.relevance for _, trainer in self.folds)
        dcgs = self._measure([replace(default, aim=aim) for aim in (_AIMS if graded else [CLICKS])])
        if not dcgs:
            return {}
        scores = _cautious_means(dcgs)
        best = max(scores, key=scores.__getitem__)
        variants = [
            replace(best, ips_power=0.0),
            replace(best, unobserved_power=0.5),
            replace(best, grade_power=1.0),
            replace(best, unobserved_weight=0.25 * best.unobserved_weight),
            replace(best, alpha=0.6 * best.alpha),
            replace(best, alpha=1.6 * best.alpha),
        ]
        return _cautious_means(dcgs | self._measure(variants))

    def _measure(self, candidates: list[MFParameters]) -> dict[MFParameters, np.ndarray]:
        """Return each one's DCG by fold and user. Those that differ only in aim share a fit."""
        if not self.folds:
            return {}
        dcgs: dict[MFParameters, list[np.ndarray]] = {candidate: [] for candidate in candidates}
        by_fit: dict[MFParameters, list[MFParameters]] = {}
        for candidate in dcgs:
            by_fit.setdefault(replace(candidate, aim=None), []).append(candidate)
        for parameters in tqdm(by_fit, unit="setting", disable=not self.verbose):
            for split, trainer in self.folds:
                model = self._fit(split, trainer, parameters)
                for candidate in by_fit[parameters]:
                    aimed = model.aimed(candidate.aim, split.history, self.workers)
                    dcgs[candidate].append(split.measure(aimed, self.workers))
        return {candidate: np.concatenate(by_fold) for candidate, by_fold in dcgs.items()}

    def _fit(self, split: Split, trainer: MFTrainer, parameters: MFParameters) -> Model:
        share = len(split.train.log) / (len(split.train.log) + len(split.test))
        parameters = parameters.for_trial(share, _MOST_EPOCHS)
        weighted = WeightedLog.of(split.train, self.propensity, parameters, self.workers)
        return trainer.fit(weighted, parameters)[0]


def _cautious_means(dcgs: dict[MFParameters, np.ndarray]) -> Scores:
    """Lower each mean by some standard errors of its difference from the first candidate's.

    Debiased scores are noisy, so a candidate must beat the first by more than chance would.
    """
    first = next(iter(dcgs.values()))
    return {
        candidate: float(dcg.mean()) - _STANDARD_ERRORS * standard_error(dcg - first)
        for candidate, dcg in dcgs.items()
    }
