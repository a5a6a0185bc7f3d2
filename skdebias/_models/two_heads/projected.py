"""Two heads around a factorisation, whose mix is served as vectors of the same length.

The mix is a dot product of joint vectors (see `mixing`), which are longer than `n_components`.
They are projected onto the directions that keep most of the mixed scores' variance.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..._algebra import CHUNK, balancing, gramian
from ..._data.events import Log
from ..._data.history import History, UserRows
from ..._data.patched import whole
from ..._rankers.factors import Factors
from ..._rankers.protocol import UNKNOWN
from ..._solvers.relevance.head import RelevanceHead
from ..._solvers.relevance.posterior import BIAS, FACTORS, WIDTH, means_of
from ..._threads import SERIAL, Workers, serial_blas
from ..._weights.kept_log import KeptLog
from ..._weights.weighers import Weigher
from ..factorization import Factorization, FactorModel
from ..link import Link
from ..protocol import Explained
from .evidence import Evidence
from .heads import TwoHeads
from .held_out import HeldOutClicks, uncalibrated_link
from .mixing import Standardizer, UserTerms, deviation_floor, score_deviations

_MOST_SAMPLED_USERS = 20_000


@dataclass(frozen=True)
class Projection:
    """The maps from joint vectors to served ones."""

    user_map: np.ndarray  # (n_components + WIDTH, n_components)
    item_map: np.ndarray  # likewise


class ClickPredictions(NamedTuple):
    """A factorisation's score for each held-out click, from before it saw them, and its vectors."""

    scores: np.ndarray  # (n_held,)
    user_vectors: np.ndarray  # (n_held, n_components)
    item_vectors: np.ndarray  # likewise


@dataclass(frozen=True)
class HeldOutScores:
    """The held-out clicks without their ids: enough to score them, and so calibrate, at any aim."""

    grades: np.ndarray  # (n_held,), as are the others
    weights: tuple[np.ndarray, np.ndarray]  # to stand for all pairs: without a mix, and with one
    click_scores: np.ndarray
    standardised_clicks: np.ndarray  # level + σ·z
    predicted_grades: np.ndarray  # g


@dataclass(frozen=True, eq=False, kw_only=True)
class ProjectedHeads(TwoHeads[Factorization, Projection], FactorModel):
    """The `standardizer` stays that of the fit, so an update mixes only the ids that it changes."""

    ranker: Factors
    standardizer: Standardizer
    held_out: HeldOutScores

    @classmethod
    def of(
        cls,
        clicks: Factorization,
        relevance: RelevanceHead,
        held: HeldOutClicks,
        predicted: ClickPredictions,
        active: np.ndarray,
    ) -> Self:
        """Judge the heads by held-out clicks, and join them; `active` marks users who have rows."""
        factors, standardizer = clicks.ranker, _standardizer(clicks, relevance, active)
        users, mean_item = factors.users[held.users], standardizer.item_mean[:-WIDTH]
        scaled, personal, scales = standardizer.standardised(users)
        z = predicted.scores * scales - scaled @ mean_item
        shared_z = np.einsum("ij,ij->i", scaled - personal, factors.items[held.items] - mean_item)
        personal_z, targets = z - shared_z, relevance.scale.targets(held.grades)
        evidence = Evidence.of(held.terms, personal_z, targets, held.unseen)

        means = relevance.user_means[held.users]
        means[:, BIAS] = held.terms.user_bias  # from before these clicks were seen
        terms = standardizer.user_terms(users, means, evidence)
        grades = held.terms.predicted(evidence.interaction_weight)
        scores = HeldOutScores(
            held.grades,
            (held.click_weights(*predicted), held.relevance_weights(relevance)),
            click_scores=predicted.scores,
            standardised_clicks=terms.level + terms.deviation * z,
            predicted_grades=grades + evidence.click_weight * personal_z,
        )
        return cls(
            clicks=clicks,
            relevance=relevance,
            evidence=evidence,
            ranker=factors,
            standardizer=standardizer,
            held_out=scores,
        )

    def fit_link(self, history: History, workers: Workers) -> Link:
        """Fit the link to the held-out clicks, scored as `ranker` would have."""
        held, share = self.held_out, self.share
        if np.ptp(held.grades) == 0:
            return Link() if self.mix is None else uncalibrated_link(self.relevance)
        if self.mix is None:
            return Link.fit(held.click_scores, held.grades, held.weights[0])
        scores = share * held.predicted_grades + (1 - share) * held.standardised_clicks
        return Link.fit(scores, held.grades, held.weights[1])

    @property
    def relevance_uses_clicks(self) -> bool:
        return True

    @property
    def factorization(self) -> Factorization:
        return self.clicks

    def with_other_heads(
        self, clicks: Factorization, relevance: RelevanceHead, active: np.ndarray
    ) -> Self:
        heads = super().with_other_heads(clicks, relevance, active)
        return replace(heads, standardizer=_standardizer(clicks, relevance, active))

    def with_weigher(self, weigher: Weigher) -> Self:
        return replace(self, clicks=self.clicks.with_weigher(weigher))

    def with_users(self, new: UserRows, n_users: int, workers: Workers) -> Self:
        clicks = self.clicks.with_users(new, n_users, workers)
        means = self.relevance.fold_in(new.log, new.grades, np.full(len(new.users), UNKNOWN))
        relevance = self.relevance.with_users(new.users, means, n_users)
        return self.with_heads(clicks, relevance, new.users)

    def user_vectors_by_head(self) -> tuple[np.ndarray, ...]:
        return whole(self.clicks.ranker.users), whole(self.relevance.user_means)

    def with_user_vectors(self, *by_head: np.ndarray) -> Self:
        click_vectors, means = by_head
        clicks = self.clicks.with_user_vectors(click_vectors)
        return self.with_heads(clicks, replace(self.relevance, user_means=means))

    def without_users(self) -> Self:
        clicks = self.clicks.without_users()
        relevance = replace(self.relevance, user_means=self.relevance.user_means[:0])
        return replace(self, clicks=clicks, relevance=relevance, ranker=self.ranker.without_users())

    def split_score(
        self, log: Log, grades: np.ndarray, item: int, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.mix is None:
            return self.clicks.split_score(log, grades, item, workers)
        unknown = np.array([UNKNOWN])
        vector = self.clicks.fold_in(log, grades, unknown, workers).users[0]
        mean = self.relevance.fold_in(log, grades, unknown)[0]
        return self._split(self.mix, log, grades, UNKNOWN, item, vector, mean)

    def remixed(self, mix: Projection, users: np.ndarray, items: np.ndarray) -> Self:
        served, clicks = self.ranker, self.clicks.ranker
        users = np.union1d(users, np.arange(len(served.users), len(clicks.users)))
        items = np.union1d(items, np.arange(served.n_items, clicks.n_items))
        vectors, offsets = self.project_users(
            mix, clicks.users[users], self.relevance.user_means[users]
        )
        served = served.with_users(users, len(clicks.users), vectors, offsets)
        served = served.with_items(items, clicks.n_items, self.project_items(mix, items))
        return replace(self, ranker=served)

    def with_restricted_mix(self, mix: Projection, kept: KeptLog) -> Self:
        return replace(self, ranker=self.ranker.restricted(kept))

    def project_users(
        self,
        mix: Projection,
        click_vectors: np.ndarray,
        means: np.ndarray,
        workers: Workers = SERIAL,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return users' served vectors, and the offsets that bring their scores to their level."""
        vectors, offsets = np.empty_like(click_vectors), np.empty(len(means), dtype=np.float32)
        mean_item = self.standardizer.item_mean @ mix.item_map

        def project(rows: slice) -> None:
            terms = self._user_terms(click_vectors[rows], means[rows])
            vectors[rows] = terms.mixed(self.share) @ mix.user_map
            offsets[rows] = terms.level - vectors[rows] @ mean_item

        workers.slices(project, len(vectors), CHUNK)
        return vectors, offsets

    def project_items(
        self, mix: Projection, items: np.ndarray | slice, workers: Workers = SERIAL
    ) -> np.ndarray:
        """Return items' served vectors. One with neither rows nor features keeps its zeros."""
        clicks = self.clicks.ranker.items[items]
        known = (self.clicks.equations.item_mass[items] > 0) | clicks.any(axis=1)
        factors = known * self.damping()[items]
        means = means_of(self.relevance.item_moments[items]) * factors[:, None]
        vectors = np.empty_like(clicks)

        def project(rows: slice) -> None:
            np.matmul(np.hstack([clicks[rows], means[rows]]), mix.item_map, out=vectors[rows])

        workers.slices(project, len(vectors), CHUNK)
        return vectors

    def _mixed(self, aim: float, history: History, workers: Workers) -> Self:
        heads, clicks, relevance = replace(self, aim=aim), self.clicks.ranker, self.relevance
        some = history.some_users(_MOST_SAMPLED_USERS)
        sample = self._user_terms(clicks.users[some], relevance.user_means[some]).mixed(heads.share)
        mix = _leading_directions(sample, self.standardizer, clicks.n_components)

        click_vectors, means = self.user_vectors_by_head()
        users, offsets = heads.project_users(mix, click_vectors, means, workers)
        no_grades = np.zeros((1, WIDTH), dtype=np.float32)
        average_user, average_offset = heads.project_users(
            mix, clicks.average_user[None], no_grades
        )
        ranker = Factors(
            users,
            heads.project_items(mix, slice(None), workers),
            average_user[0],
            np.r_[clicks.average_item, relevance.average_item] @ mix.item_map,
            np.append(offsets, average_offset),
        )
        return replace(heads, mix=mix, ranker=ranker)

    def _mixed_ranker(
        self,
        mix: Projection,
        clicks: Factors,
        means: np.ndarray,
        log: Log,
        rows: np.ndarray,
        workers: Workers,
    ) -> Factors:
        vectors, offsets = self.project_users(mix, whole(clicks.users), means, workers)
        return self.ranker.for_users(rows, vectors, np.diff(log.indptr()) > 0, offsets)

    def _mixed_contributions(self, mix: Projection, score: Explained) -> np.ndarray:
        log, grades, user, item, folded_in = score
        relevance = self.relevance
        mean = relevance.fold_in(*score.rows)[0] if folded_in else relevance.user_means[user]
        return self._split(mix, log, grades, user, item, self.clicks.user_vector(score), mean)[0]

    def _split(
        self,
        mix: Projection,
        log: Log,
        grades: np.ndarray,
        user: int,
        item: int,
        vector: np.ndarray,
        mean: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Split a served dot product by row, given the user's click `vector` and relevance `mean`.

        It is linear in the vector and in pᵤ, which each head can split. The rest is shared equally.
        """
        evidence, share = self.evidence, self.share
        with serial_blas():
            joint = mix.user_map @ self.ranker.items[item]
            terms = self._user_terms(vector[None], mean[None])
            on_vector = terms.click_multiplier(share, evidence) * joint[:-WIDTH]
            on_factors = share * evidence.interaction_weight * joint[-WIDTH:][FACTORS]
            shares, hessian = self.clicks.split(log, grades, user, vector, on_vector)
            shares = shares + self.relevance.contributions(log, grades) @ on_factors
        rest = terms.mixed(share)[0] @ joint - vector @ on_vector - mean[FACTORS] @ on_factors
        return shares + rest / max(len(log), 1), hessian

    def _user_terms(self, click_vectors: np.ndarray, means: np.ndarray) -> UserTerms:
        return self.standardizer.user_terms(click_vectors, means, self.evidence)


def _standardizer(
    clicks: Factorization, relevance: RelevanceHead, active: np.ndarray
) -> Standardizer:
    """Measure the items that have rows, and a sample of the `active` users."""
    rated, users = clicks.equations.item_mass > 0, np.flatnonzero(active)
    joint = np.hstack([clicks.ranker.items[rated], relevance.item_means[rated]])
    mean = joint.mean(axis=0, dtype=np.float64).astype(np.float32)
    covariance = (gramian(joint - mean, np.ones(len(joint))) / len(joint)).astype(np.float32)
    vectors = clicks.ranker.users[users[:: len(users) // _MOST_SAMPLED_USERS + 1]]
    deviations = score_deviations(vectors, covariance)
    floor = deviation_floor(deviations)
    mean_user = (1 / np.hypot(deviations, floor)) @ vectors / len(vectors)
    return Standardizer(mean, covariance, floor, mean_user)


def _leading_directions(
    coefficients: np.ndarray, standardizer: Standardizer, n_components: int
) -> Projection:
    """Truncate the SVD of some users' centred scores for all items, given their coefficients."""
    user_gram = gramian(coefficients, np.ones(len(coefficients))) / len(coefficients)
    maps = balancing(user_gram, standardizer.item_covariance.astype(np.float64))[:2]
    return Projection(*(np.ascontiguousarray(m[:, :n_components], np.float32) for m in maps))
