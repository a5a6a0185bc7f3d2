"""Judge settings on held-out pairs, each fit starting from the previous one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from .._data.features import Sides
from .._data.ids import IdMap
from .._data.splitting import deal_folds, held_out_pairs
from .._fitting import draw_seed
from .._serving.snapshot import Snapshot
from .._solvers.factorization import Factorization
from .._solvers.prior import priors_of
from .._solvers.training import train
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.weighers import InversePropensity
from ..metrics._heldout import HeldOut, Options
from ..metrics._lists import recommender_lists
from ..metrics._values import user_values
from ..model_selection import PairKFold
from .defaults import Setting
from .steps import complete, schedule_of, weigh

_HELD_SHARE = 0.2
_FEWEST_CLICKS = 20
_MOST_USERS = 10_000
_DEPTH = 50  # deeper than a served list, so that more held-out clicks have a say
_EPOCHS = 9

Start = tuple[np.ndarray, np.ndarray] | None


@dataclass
class _Fold:
    train: GradedLog
    held: HeldOut
    n_masked: int
    latest: Start = None
    best: Start = None


class Validation:
    """The folds of one cross-validated fit. Propensities come from the whole log."""

    def __init__(
        self,
        model: Any,
        data: GradedLog,
        weigher: InversePropensity,
        features: Sides,
        debias: str,
        seed: int,
        workers: Workers,
    ) -> None:
        self.model, self.weigher, self.features = model, weigher, features
        self.seed, self.workers = seed, workers
        self.options = Options(_DEPTH, debias=debias, max_weight=20.0)
        self.best_score, self.folds = -np.inf, []
        log, rng = data.log, np.random.default_rng(seed)
        if model.cv is None:
            masks = [held_out_pairs(log.users, _HELD_SHARE, seed)]
        else:
            cv = model.cv if isinstance(model.cv, PairKFold) else PairKFold(model.cv)
            fold_seed = seed if cv.random_state is None else draw_seed(cv.random_state)
            folds = deal_folds(log.users, cv.n_splits, fold_seed)
            masks = [folds == fold for fold in range(cv.n_splits)]
        sampled = rng.random(log.shape[0]) < _MOST_USERS / log.shape[0]
        for mask in masks:
            mask &= sampled[log.users]
            if min(np.count_nonzero(data.grades[side]) for side in (mask, ~mask)) >= _FEWEST_CLICKS:
                train = data.take(~mask)
                n_masked = int(np.count_nonzero(train.grades[sampled[train.log.users]]))
                self.folds.append(_Fold(train, self._held_out(data, mask, sampled), n_masked))

    def _held_out(self, data: GradedLog, mask: np.ndarray, sampled: np.ndarray) -> HeldOut:
        log = data.log.take(mask)
        ids = np.sort(log.user_map.ids[sampled])
        theta = self.weigher.theta(log)
        log = log.recoded(IdMap.of_sorted(ids), log.item_map)
        return HeldOut(log, data.grades[mask].astype(np.float64), theta)

    def scores(self, settings: list[Setting], from_best: bool = False) -> dict[Setting, float]:
        """Return each setting's mean debiased DCG; nothing if the log is too small to judge."""
        results = {}
        bar = tqdm(settings if self.folds else [], unit="setting", disable=not self.model.verbose)
        for setting in bar:
            score = float(np.mean([self._score(fold, setting, from_best) for fold in self.folds]))
            results[setting] = score
            if score > self.best_score:
                self.best_score = score
                for fold in self.folds:
                    fold.best = fold.latest
        return results

    def _score(self, fold: _Fold, setting: Setting, from_best: bool) -> float:
        model, workers = self.model, self.workers
        propensity = self.weigher.estimator
        weigher, objective = weigh(model, fold.train, propensity, setting.ips_power, workers)
        # The noise level, and with it the right ridge, grows with the root of the number of rows.
        share = len(objective) / (len(objective) + len(fold.held.log))
        objective = complete(objective, setting._replace(alpha=setting.alpha * share**0.5))
        n_epochs = _EPOCHS if fold.latest else 3 * _EPOCHS  # a cold start must not lose for that
        schedule = replace(schedule_of(model), max_iter=min(model.max_iter, n_epochs))
        start = fold.best if from_best else fold.latest
        priors = priors_of(objective, self.features, bool(model.fit_intercept))
        solution = train(objective, schedule, self.seed, workers, start=start, priors=priors)
        fold.latest = solution.user_vectors, solution.item_vectors
        snapshot = Snapshot.of(fold.train, Factorization.of(objective, solution, weigher, workers))
        lists = recommender_lists(self.options, snapshot, fold.held, workers)
        lists = lists._replace(n_idle_users=0, n_masked=fold.n_masked)  # the sampled users' alone
        return user_values(self.options, lists, ["dcg"])["dcg"].mean()
