"""Judge settings on held-out pairs."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from .._data.features import Sides
from .._data.ids import IdMap
from .._data.splitting import deal_folds, held_out_pairs
from .._fitting import draw_seed
from .._serving.snapshot import Snapshot
from .._solvers.heads import TwoHeads
from .._solvers.relevance_fit import RelevanceFit, fit_relevance, predictability
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.weighers import InversePropensity
from ..metrics._heldout import HeldOut, Options
from ..metrics._lists import recommender_lists
from ..metrics._values import user_values
from ..model_selection import PairKFold
from .defaults import LogSize, Setting
from .steps import complete, hold_out, join, schedule_of, solve_clicks, weigh

_HELD_SHARE = 0.2
_FEWEST_CLICKS = 20
_MOST_USERS = 10_000
_DEPTH = 50  # deeper than a served list, so that more held-out clicks have a say
_EPOCHS = 12


class _Fold(NamedTuple):
    train: GradedLog
    held: HeldOut
    n_masked: int
    inner: np.ndarray  # the training clicks that a fit holds out for itself
    relevance: RelevanceFit | None  # no setting changes it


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
        self.schedule = replace(schedule_of(model), max_iter=min(model.max_iter, _EPOCHS))
        self.folds: list[_Fold] = []
        log = data.log
        if model.cv is None:
            masks = [held_out_pairs(log.users, _HELD_SHARE, seed)]
        else:
            cv = model.cv if isinstance(model.cv, PairKFold) else PairKFold(model.cv)
            fold_seed = seed if cv.random_state is None else draw_seed(cv.random_state)
            folds = deal_folds(log.users, cv.n_splits, fold_seed)
            masks = [folds == fold for fold in range(cv.n_splits)]
        rng = np.random.default_rng(seed).spawn(1)[0]  # apart from the draws that split the pairs
        sampled = rng.random(log.shape[0]) < _MOST_USERS / log.shape[0]
        for mask in masks:
            mask &= sampled[log.users]
            if min(np.count_nonzero(data.grades[side]) for side in (mask, ~mask)) >= _FEWEST_CLICKS:
                self.folds.append(self._fold(data, mask, sampled))

    def sized(self, setting: Setting, data: GradedLog) -> Setting:
        """Resolve a setting as a fit on the whole log would."""
        objective = weigh(self.model, data, self.weigher.estimator, setting, self.workers)[1]
        relevance = self.folds[0].relevance if self.folds else None
        return setting.sized(LogSize.of(objective), predictability(relevance))

    def user_scores(self, settings: list[Setting]) -> dict[Setting, np.ndarray]:
        """Return each setting's debiased DCG by fold and user; nothing if the log is too small."""
        results: dict[Setting, list[np.ndarray]] = {}
        click_settings = list(dict.fromkeys(s._replace(aim=None) for s in settings))
        for click_setting in tqdm(click_settings, unit="setting", disable=not self.model.verbose):
            for fold in self.folds:
                model = self._fit(fold, click_setting)
                for setting in dict.fromkeys(settings):
                    if setting._replace(aim=None) == click_setting:
                        results.setdefault(setting, []).append(
                            self._score(fold, model, setting.aim)
                        )
        return {s: np.concatenate(results[s]) for s in settings if s in results}

    def _fold(self, data: GradedLog, mask: np.ndarray, sampled: np.ndarray) -> _Fold:
        timeless = replace(data.grading, clock=None)  # a random split cannot judge a trend
        train, seed = data.take(~mask)._replace(grading=timeless), self.seed
        n_masked = int(np.count_nonzero(train.grades[sampled[train.log.users]]))
        inner, zero_weight = hold_out(self.schedule, train, seed), self.model.zero_weight
        relevance = fit_relevance(train, inner, self.features, zero_weight, seed, self.workers)
        return _Fold(train, self._held_out(data, mask, sampled), n_masked, inner, relevance)

    def _held_out(self, data: GradedLog, mask: np.ndarray, sampled: np.ndarray) -> HeldOut:
        log = data.log.take(mask)
        ids = np.sort(log.user_map.ids[sampled])
        theta = self.weigher.theta(log)
        log = log.recoded(IdMap.of_sorted(ids), log.item_map)
        return HeldOut(log, data.grades[mask].astype(np.float64), theta)

    def _fit(self, fold: _Fold, setting: Setting) -> Any:
        propensity, train = self.weigher.estimator, fold.train
        weigher, objective = weigh(self.model, train, propensity, setting, self.workers)
        # The noise level, and with it the right ridge, grows with the root of the number of rows.
        share = len(objective) / (len(objective) + len(fold.held.log))
        setting = setting._replace(alpha=setting.alpha * share**0.5)
        problem = complete(objective, train, setting, fold.inner), self.schedule, weigher
        click, solution = solve_clicks(self.model, *problem, self.features, self.seed, self.workers)
        if fold.relevance is None:
            return click
        return join(train, click, solution, fold.relevance, fold.inner)

    def _score(self, fold: _Fold, model: Any, aim: float | None) -> np.ndarray:
        snapshot = Snapshot.of(fold.train, model)
        if isinstance(model, TwoHeads):
            aim = model.automatic_aim if aim is None else aim
            snapshot = replace(snapshot, model=model.aimed(aim, snapshot.history, self.workers))
        lists = recommender_lists(self.options, snapshot, fold.held, self.workers)
        lists = lists._replace(n_idle_users=0, n_masked=fold.n_masked)  # the sampled users' alone
        return user_values(self.options, lists, ["dcg"])["dcg"].values
