"""Two heads around item weights, whose mix is served as a sum of the two heads' rankers.

Item weights have no short vectors by which to standardise a user's scores. So a user's *click
vector* (see `mixing`) is a sketch of their scores: the mean, and some random projections, whose
length is about the deviation. It is linear in the user's rows, and costs only as much as they do.
"""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.linalg import block_diag

from ..._algebra import CHUNK
from ..._data.derived import derived
from ..._data.events import Log
from ..._data.history import History, ItemRows
from ..._data.patched import SparseTable, Vectors, whole, with_values
from ..._rankers.factors import Factors
from ..._rankers.item_weights import ItemWeights
from ..._rankers.protocol import Ranker
from ..._rankers.weighted_sum import WeightedSum
from ..._solvers.relevance.head import RelevanceHead, with_unknown_user
from ..._solvers.relevance.posterior import BIAS, FACTORS, WIDTH
from ..._threads import SERIAL, Workers
from ..._weights.grading import click_grades_vary
from ..._weights.kept_log import KeptLog
from ..._weights.log_update import LogUpdate
from ..calibrated import distilled_link
from ..link import Link
from ..protocol import ClickHead, Explained
from .evidence import Evidence
from .heads import TwoHeads
from .held_out import HeldOutClicks, uncalibrated_link
from .mixing import Standardizer, deviation_floor

_N_PROJECTIONS = 32  # they give a user's deviation to about an eighth
# A factorisation's deviation includes its high scores for the user's own items, which a zero
# diagonal lacks. Counting the deviation this many times makes an aim mean about the same for both.
_FOR_OWN_ITEMS = 1.8


@dataclass(frozen=True)
class Sketch:
    """The click vector that each item gives its users, and last the one of popularity."""

    vectors: np.ndarray  # (n_items + 1, 1 + _N_PROJECTIONS)
    standardizer: Standardizer

    @classmethod
    def of(cls, clicks: ItemWeights, relevance: RelevanceHead, workers: Workers) -> Self:
        """Measure both heads over the items that have clicks."""
        rated = np.flatnonzero(clicks.popularity[:-1])
        random = np.random.default_rng(0).standard_normal((len(rated), _N_PROJECTIONS), np.float32)
        directions = np.zeros((clicks.n_items, 1 + _N_PROJECTIONS), dtype=np.float32)
        directions[rated, 0] = 1 / len(rated)
        directions[rated, 1:] = (random - random.mean(axis=0)) / random.size**0.5
        by_item = _product(clicks.weights, directions, workers)
        one_click_deviations = _FOR_OWN_ITEMS * np.linalg.norm(by_item[rated, 1:], axis=1)

        # The first column is all mean, and the others are independent and all deviation.
        is_mean, means = np.arange(1 + _N_PROJECTIONS) == 0, relevance.item_means[rated]
        covariance = block_diag(np.diag(~is_mean * _FOR_OWN_ITEMS**2), np.cov(means.T, bias=True))
        standardizer = Standardizer(
            item_mean=np.r_[is_mean, means.mean(axis=0)],
            item_covariance=covariance.astype(np.float32),
            deviation_floor=deviation_floor(one_click_deviations),
            mean_user=np.zeros(len(is_mean), dtype=np.float32),  # g has no click term here
        )
        return cls(np.vstack([by_item, clicks.popularity[:-1] @ directions]), standardizer)

    def click_vectors(self, clicks: ItemWeights, workers: Workers) -> np.ndarray:
        """Return those of a ranker's users, and last of an unknown one."""
        vectors = np.outer(clicks.popularity_weights, self.vectors[-1])
        vectors[:-1] += _product(clicks.inputs, self.vectors[:-1], workers)
        return vectors


@dataclass(frozen=True, eq=False, kw_only=True)
class SummedHeads(TwoHeads[ClickHead, Sketch]):
    """The click head's ranker must be `ItemWeights`. `grade_link` calibrates the other head."""

    grade_link: Link

    @classmethod
    def of(cls, clicks: ClickHead, relevance: RelevanceHead, held: HeldOutClicks) -> Self:
        """Judge the relevance head by held-out clicks, and join the two."""
        evidence = Evidence.of(held.terms, None, relevance.scale.targets(held.grades), held.unseen)
        if click_grades_vary(held.grades):
            predicted = held.terms.predicted(evidence.interaction_weight)
            link = Link.fit(predicted, held.grades, held.relevance_weights(relevance))
        else:
            link = uncalibrated_link(relevance)
        return cls(
            clicks=clicks,
            relevance=relevance,
            evidence=evidence,
            ranker=clicks.ranker,
            grade_link=link,
        )

    def fit_link(self, history: History, workers: Workers) -> Link:
        """Follow the relevance head, as no clicks were held out of the item weights."""
        grades = self.relevance.ranker(self.evidence.interaction_weight)

        def teacher(users: np.ndarray, items: np.ndarray) -> np.ndarray:
            return self.grade_link(grades.scores(users, items, workers))

        return distilled_link(self.ranker, teacher, history, workers)

    def remixed(self, mix: Sketch, users: np.ndarray, items: np.ndarray) -> Self:
        """Mix only these users again. The sketch stays, and has zeros for new items."""
        clicks, (old_clicks, old_grades) = self._item_weights, _parts(self.ranker)
        n_users, n_new = len(clicks.inputs), clicks.n_items - old_clicks.n_items
        if n_new:
            vectors = np.insert(mix.vectors, [old_clicks.n_items] * n_new, 0, axis=0)
            mix = replace(mix, vectors=vectors)
        users = np.union1d(users, np.arange(len(old_clicks.inputs), n_users))
        mixed = self._sum(mix, clicks.of_users(users), self.relevance.user_means[users])
        new_clicks, new_grades = _parts(mixed)
        assert new_grades.offsets is not None
        scales = with_values(old_clicks.scales, users, new_clicks.scales[:-1], n_users)
        grades = old_grades.with_users(
            users, n_users, whole(new_grades.users), new_grades.offsets[:-1]
        )
        parts = _scaled(clicks, scales), replace(grades, items=new_grades.items)
        return replace(self, mix=mix, ranker=replace(mixed, parts=parts))

    def solved_again(self, update: LogUpdate, stale: ItemRows, workers: Workers) -> Self:
        """Sketch the weights afresh as well, if they have all been solved again."""
        heads = super().solved_again(update, stale, workers)
        return heads.aimed(self.aim, update.history, workers) if update.refreshes_all else heads

    def with_restricted_mix(self, mix: Sketch, kept: KeptLog) -> Self:
        return self.with_sketch(replace(mix, vectors=kept.items.rows_and_last(mix.vectors)))

    def with_sketch(self, sketch: Sketch, workers: Workers = SERIAL) -> Self:
        """Mix all the fitted users."""
        ranker = self._sum(sketch, self._item_weights, self.relevance.user_means, workers)
        return replace(self, mix=sketch, ranker=ranker)

    @property
    def _item_weights(self) -> ItemWeights:
        return cast(ItemWeights, self.clicks.ranker)

    def _mixed(self, aim: float, history: History, workers: Workers) -> Self:
        sketch = Sketch.of(self._item_weights, self.relevance, workers)
        return replace(self, aim=aim).with_sketch(sketch, workers)

    def _mixed_ranker(
        self,
        mix: Sketch,
        clicks: ItemWeights,
        means: np.ndarray,
        log: Log,
        rows: np.ndarray,
        workers: Workers,
    ) -> WeightedSum:
        return self._sum(mix, clicks, means, workers)

    @derived
    def _damped_item_means(self) -> np.ndarray:
        return self.relevance.item_means * self.damping()[:, None]

    def _sum(
        self, sketch: Sketch, clicks: ItemWeights, means: Vectors, workers: Workers = SERIAL
    ) -> WeightedSum:
        """Mix some users, given the click head's ranker of them and their relevance means."""
        standardizer, share, relevance = sketch.standardizer, self.share, self.relevance
        click_vectors, means = sketch.click_vectors(clicks, workers), with_unknown_user(means)

        def mix(rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            terms = standardizer.user_terms(click_vectors[rows], means[rows], self.evidence)
            mixed, scales = terms.mixed(share), terms.click_multiplier(share, self.evidence)
            return mixed[:, -WIDTH:].copy(), scales, terms.level - mixed @ standardizer.item_mean

        chunks = zip(*workers.slices(mix, len(means), CHUNK), strict=True)
        (users, scales, offsets), items = map(np.concatenate, chunks), self._damped_item_means()
        parts = (
            _scaled(clicks, scales),
            Factors(users[:-1], items, users[-1], relevance.average_item, offsets),
        )
        return WeightedSum(parts, (float(share < 1), 1.0), clicks.n_items)

    def _mixed_contributions(self, mix: Sketch, score: Explained) -> np.ndarray:
        log, grades, user, item, folded_in = score
        ranker, row = (self.fold_in(*score.rows, SERIAL), 0) if folded_in else (self.ranker, user)
        by_clicks = _parts(ranker)[0].scales[row] * self.clicks.contributions(score)
        mean = self.relevance.item_means[item]
        interaction = self.relevance.contributions(log, grades) @ mean[FACTORS]
        by_grades = self.evidence.interaction_weight * interaction + mean[BIAS] / max(len(log), 1)
        return by_clicks + self.share * self.damping()[item] * by_grades


def _product(table: SparseTable, dense: np.ndarray, workers: Workers) -> np.ndarray:
    """Multiply a sparse matrix by a dense one."""
    if len(matrix := whole(table)) == 1:  # SciPy would take longer to start
        return matrix.values[None] @ dense[matrix.columns]

    def multiply(rows: slice) -> np.ndarray:
        return matrix.run_of_rows(rows).scipy(len(dense)) @ dense

    return np.vstack([dense[:0], *workers.slices(multiply, len(matrix), CHUNK)])


def _scaled(clicks: ItemWeights, scales: np.ndarray) -> ItemWeights:
    return replace(clicks, scales=scales, popularity_weights=scales * clicks.popularity_weights)


def _parts(mixed: Ranker) -> tuple[ItemWeights, Factors]:
    """Return the scaled click head and the scaled relevance head, of which a mix is the sum."""
    return cast(tuple[ItemWeights, Factors], cast(WeightedSum, mixed).parts)
