"""A click head and a relevance head, served as one set of factors at some point between them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from .._algebra import CHUNK
from .._data.events import Log
from .._data.history import History, UserRows
from .._data.patched import whole
from .._rankers.factors import Factors
from .._threads import SERIAL, Workers, serial_blas
from .._weights.growth import Growth
from .._weights.remainder import Remainder
from .._weights.trend import relevance_damping
from .evidence import CLICKS, Evidence
from .factorization import Factorization
from .mixing import MOST_SAMPLED, Profiles, Projection, Standards
from .relevance import Parts, RelevanceHead
from .updates import ItemRows
from .variational import BIAS, TASTE, WIDTH, means_of


class Sample(NamedTuple):
    """Clicks by which to judge the heads, and each head's prediction for them."""

    log: Log
    grades: np.ndarray
    weights: tuple[np.ndarray, np.ndarray]  # to stand for all pairs, as each head judges that
    click_scores: np.ndarray
    parts: Parts
    unseen: bool  # whether the predictions are from before the heads saw these clicks


@dataclass(frozen=True)
class Calibration:
    """A `Sample` without its ids: enough to score it anywhere on the dial."""

    grades: np.ndarray
    weights: tuple[np.ndarray, np.ndarray]
    click_scores: np.ndarray
    standardised_clicks: np.ndarray  # in the units of the predicted grade, at the user's level
    predicted_grades: np.ndarray


@dataclass(frozen=True, eq=False)
class TwoHeads:
    """`ranker` serves the mix at `aim`. Without a `projection` it is the click head's own."""

    click: Factorization
    relevance: RelevanceHead
    standards: Standards
    evidence: Evidence
    calibration: Calibration
    aim: float
    projection: Projection | None
    ranker: Factors
    trend: np.ndarray | None = None

    @classmethod
    def of(
        cls, click: Factorization, relevance: RelevanceHead, sample: Sample, active: np.ndarray
    ) -> Self:
        """Join the heads, aimed at clicks; `active` marks the users who have rows."""
        factors, rated = click.ranker, click.terms.item_mass > 0
        joint_items = np.hstack([factors.items[rated], relevance.items[rated]])
        standards = Standards.of(factors.users[_some(active)], joint_items, SERIAL)

        users, items = sample.log.users, sample.log.items
        clicks, personal, scales = standards.standardised(factors.users[users])
        mean_item = standards.item_mean[:-WIDTH]
        click_z = sample.click_scores * scales - clicks @ mean_item
        shared_z = np.einsum("ij,ij->i", clicks - personal, factors.items[items] - mean_item)
        parts, personal_z = sample.parts, click_z - shared_z
        targets = (sample.grades - relevance.scale.mean) / relevance.scale.deviation
        evidence = Evidence.of(parts, personal_z, targets, sample.unseen)

        means = relevance.users[users]
        means[:, BIAS] = parts.generosity
        profiles = standards.profiles(factors.users[users], means, evidence)
        predicted = parts.generosity + parts.appeal + evidence.taste_weight * parts.taste
        calibration = Calibration(
            sample.grades,
            sample.weights,
            sample.click_scores,
            profiles.level + profiles.deviation * click_z,
            predicted + evidence.click_weight * personal_z,
        )
        return cls(click, relevance, standards, evidence, calibration, CLICKS, None, factors)

    @property
    def share(self) -> float:
        """The relevance head's share of the mix."""
        return self.evidence.relevance_share(self.aim)

    @property
    def has_user_features(self) -> bool:
        """Whether users' vectors lean on their features."""
        return self.click.has_user_features

    @property
    def automatic_aim(self) -> float:
        """The value of ``aim="auto"``."""
        return self.evidence.automatic_aim()

    def aimed(self, aim: float, history: History, workers: Workers) -> Self:
        """Return the same heads, served at another point of the dial."""
        if aim == CLICKS:
            return replace(self, aim=aim, projection=None, ranker=self.click.ranker)
        factors, relevance = self.click.ranker, self.relevance
        some = history.some_users(MOST_SAMPLED)
        share = self.evidence.relevance_share(aim)
        mixed = self._profiles(factors.users[some], relevance.users[some]).mixed(share)
        projection = Projection.of(mixed, self.standards, factors.n_components)

        serve = partial(self._served_users, projection, share)
        users, offsets = serve(whole(factors.users), whole(relevance.users), workers)
        average_user, offset = serve(factors.average_user[None], np.zeros((1, WIDTH), np.float32))
        items = self._served_items(projection, aim, self.click, relevance, slice(None), workers)
        average_item = projection.items(factors.average_item[None], relevance.average_item[None])
        ranker = Factors(users, items, average_user[0], average_item[0], np.append(offsets, offset))
        return replace(self, aim=aim, projection=projection, ranker=ranker)

    def with_trend(self, trend: np.ndarray) -> Self:
        """Return the same heads, mixed for serving under this trend."""
        every_item = np.arange(len(self.ranker.items))
        return replace(self, trend=trend).with_heads(
            self.click, self.relevance, every_item[:0], every_item
        )

    def held_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the calibration's clicks as `ranker` would have scored them, and their weights."""
        held, share = self.calibration, self.share
        if self.projection is None:
            return held.click_scores, held.weights[0]
        scores = share * held.predicted_grades + (1 - share) * held.standardised_clicks
        return scores, held.weights[1]

    def attributes(self) -> dict[str, Any]:
        """Return the fitted attributes that describe this."""
        return self.click.attributes() | {"aim_": self.aim}

    def fold_in(self, log: Log, grades: np.ndarray, rows: np.ndarray, workers: Workers) -> Factors:
        """Solve each user of a log in both heads, against the fixed items."""
        clicks = self.click.fold_in(log, grades, rows, workers)
        if self.projection is None:
            return clicks
        means = self.relevance.fold_in(log, grades, rows)
        users, offsets = self._served_users(
            self.projection, self.share, whole(clicks.users), means, workers
        )
        return self.ranker.for_users(rows, users, np.diff(log.indptr()) > 0, offsets)

    def contributions(self, log: Log, grades: np.ndarray, user: int, item: int) -> np.ndarray:
        """Return the share of each of a fitted user's rows in their dot product with an item."""
        return self._split(
            log, grades, user, item, self.click.ranker.users[user], self.relevance.users[user]
        )[0]

    def split_score(
        self, log: Log, grades: np.ndarray, item: int, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `contributions` for an unknown user, and the click head's Hessian."""
        unknown = np.array([-1])
        vector = self.click.fold_in(log, grades, unknown, workers).users[0]
        return self._split(
            log, grades, -1, item, vector, self.relevance.fold_in(log, grades, unknown)[0]
        )

    def resolved(self, growth: Growth, items: ItemRows, workers: Workers) -> Self:
        """Solve a grown log's touched users, then these items."""
        click = self.click.resolved(growth, items, workers)
        relevance = self.relevance.resolved(growth, items)
        return self.with_heads(click, relevance, growth.touched.users, items.items)

    def with_users(self, new: UserRows, n_users: int, workers: Workers) -> Self:
        """Replace or add users, who are solved as unknown ones."""
        click = self.click.with_users(new, n_users, workers)
        means = self.relevance.fold_in(new.log, new.grades, np.full(len(new.users), -1))
        relevance = self.relevance.with_users(new.users, means, n_users)
        return self.with_heads(click, relevance, new.users, np.arange(0))

    def restricted(self, left: Remainder) -> Self:
        """Drop the forgotten ids; all other vectors stay."""
        click = self.click.restricted(left)
        return replace(
            self,
            click=click,
            relevance=self.relevance.restricted(left),
            ranker=click.ranker if self.projection is None else self.ranker.restricted(left),
            trend=None if self.trend is None else left.items.rows(self.trend),
        )

    def with_new_ids(self, side: int, design: Any) -> Self:
        """Append users or items that have only features."""
        click = self.click.with_new_ids(side, design)
        relevance = self.relevance.with_new_ids(side, design)
        return self.with_heads(click, relevance, np.arange(0), np.arange(0))

    def _profiles(self, click_users: np.ndarray, means: np.ndarray) -> Profiles:
        return self.standards.profiles(click_users, means, self.evidence)

    def _served_users(
        self,
        projection: Projection,
        share: float,
        click_users: np.ndarray,
        means: np.ndarray,
        workers: Workers = SERIAL,
    ) -> tuple[np.ndarray, np.ndarray]:
        vectors, offsets = np.empty_like(click_users), np.empty(len(means), dtype=np.float32)

        def serve(rows: slice) -> None:
            profiles = self._profiles(click_users[rows], means[rows])
            vectors[rows], offsets[rows] = projection.users(profiles, share, self.standards)

        workers.slices(serve, len(vectors), CHUNK)
        return vectors, offsets

    def with_heads(
        self, click: Factorization, relevance: RelevanceHead, users: np.ndarray, items: np.ndarray
    ) -> Self:
        """Take on heads in which these rows have changed, and any have been appended."""
        model = replace(self, click=click, relevance=relevance, ranker=click.ranker)
        if self.projection is None:
            return model
        old, new = self.ranker, click.ranker
        users = np.union1d(users, np.arange(len(old.users), len(new.users)))
        items = np.union1d(items, np.arange(len(old.items), len(new.items)))
        served = self._served_users(
            self.projection, self.share, new.users[users], relevance.users[users]
        )
        vectors = self._served_items(self.projection, self.aim, click, relevance, items)
        ranker = old.with_users(users, len(new.users), *served)
        return replace(model, ranker=ranker.with_items(items, len(new.items), vectors))

    def _served_items(
        self,
        projection: Projection,
        aim: float,
        click: Factorization,
        relevance: RelevanceHead,
        rows: np.ndarray | slice,
        workers: Workers = SERIAL,
    ) -> np.ndarray:
        """Project some items. One with neither rows nor features keeps its vector of zeros."""
        clicks = click.ranker.items[rows]
        known = (click.terms.item_mass[rows] > 0) | clicks.any(axis=1)
        damping = known * relevance_damping(aim, self.trend, len(click.ranker.items))[:-1][rows]
        means = means_of(relevance.item_moments[rows])
        return projection.items(clicks, means * damping[:, None], workers)

    def _split(
        self,
        log: Log,
        grades: np.ndarray,
        user: int,
        item: int,
        vector: np.ndarray,
        mean: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Split a dot product over a user's rows, which share equally what anyone would score."""
        if self.projection is None:
            return self.click.split(log, grades, user, vector, self.ranker.items[item])
        evidence, share = self.evidence, self.share
        with serial_blas():
            joint = self.projection.user_map @ self.ranker.items[item]
            profile = self._profiles(vector[None], mean[None])
            by_clicks = (1 - share) * profile.deviation + share * evidence.click_weight
            by_clicks = by_clicks * profile.click_scale * joint[:-WIDTH]
            by_taste = share * evidence.taste_weight * joint[-WIDTH:][TASTE]
            shares, hessian = self.click.split(log, grades, user, vector, by_clicks)
            shares = shares + self.relevance.pulls(log, grades)[:, TASTE] @ by_taste
        common = profile.mixed(share)[0] @ joint - vector @ by_clicks - mean[TASTE] @ by_taste
        return shares + common / max(len(log), 1), hessian


def _some(active: np.ndarray) -> np.ndarray:
    """Return evenly spaced rows among the marked ones."""
    rows = np.flatnonzero(active)
    return rows[:: len(rows) // MOST_SAMPLED + 1]
