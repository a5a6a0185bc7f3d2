"""The methods that read a fitted recommender, written once. Each takes the snapshot once."""

from typing import Any, cast

import numpy as np
import pandas as pd

from .._data.checks import check_count
from .._data.ids import known_rows, read_ids
from .._data.patched import whole
from .._data.reading import locate_pairs
from .._data.times import shown_span
from .._methods.item_weights.part import ItemWeights
from .._methods.protocol import Users
from .._rankers.protocol import UNKNOWN
from .._recommender.snapshot import Snapshot
from .._recommender.vectors import item_vectors, user_vectors
from .._state import handed_out, is_fitted, snapshot_of
from .._threads import Workers
from .explanations import explanation, read_explained, score_parts
from .exploration import Exploration
from .lists import neighbors, recommendations, visit_recommendations
from .visits import read_history


class ServingMixin:
    """Serves any estimator that publishes a `Snapshot`."""

    n_jobs: int | None
    _snapshot: Snapshot

    @property
    def user_ids_(self) -> np.ndarray:
        """The known users, in the order of any ``user_factors_``."""
        return handed_out(snapshot_of(self).history.user_map.ids)

    @property
    def item_ids_(self) -> np.ndarray:
        """The known items, in the order of any ``item_factors_``."""
        return handed_out(snapshot_of(self).history.item_map.ids)

    def __sklearn_is_fitted__(self) -> bool:
        return is_fitted(self)

    def predict(self, X: Any, *, aim: float | str | None = None) -> np.ndarray:
        """Predict the relevance of (user, item) pairs.

        An unknown user counts as the average user, and an unknown item as the average item.

        Parameters
        ----------
        X : frame or array
            One row per pair. A frame needs only the two id columns.
        aim : float, "clicks", "relevance" or "auto", default=None
            As for `recommend`.

        Returns
        -------
        ndarray
            The expected grade, which is also `recommend`'s ``score``. If the log has rows that were
            shown at random, one that is not clicked counts as 0. With equal grades, or a trend, the
            values are in [0, 1] but only rank.
        """
        snapshot = snapshot_of(self)
        users, owners, items = self._pairs(snapshot, X)
        with Workers(self.n_jobs) as workers:
            mix = snapshot.mix(users, snapshot.read_aim(aim), workers)
            return mix.linked(owners, mix.ranker.scores(owners, items, workers))

    def score_parts(self, X: Any, *, aim: float | str | None = None) -> pd.DataFrame:
        """Score (user, item) pairs by each part of the model, as features for a further ranker.

        Scores are standardised within the user, and so mean the same after a refit.

        Parameters
        ----------
        X, aim
            As for `predict`.

        Returns
        -------
        DataFrame
            A row for each of X. It has a column for each member, by its name, and ``relevance`` if
            the grades differ. With times, it has the item's ``trend``, and in a blend the chance of
            ``repeats``. ``total`` is the whole model's score, which orders a user's list.
        """
        snapshot = snapshot_of(self)
        users, owners, items = self._pairs(snapshot, X)
        with Workers(self.n_jobs) as workers:
            parts = score_parts(snapshot, users, (owners, items), snapshot.read_aim(aim), workers)
        return parts.set_axis(X.index) if isinstance(X, pd.DataFrame) else parts

    def _pairs(self, snapshot: Snapshot, X: Any) -> tuple[Users, np.ndarray, np.ndarray]:
        """Return some pairs' distinct users, and each pair's place among them and its item."""
        maps = snapshot.history.user_map, snapshot.history.item_map
        users, items = locate_pairs(X, snapshot.grading.layout, *maps, type(self).__name__)
        owners, rows = pd.factorize(users)
        return snapshot.users(rows), owners, items

    def recommend(
        self,
        users: Any,
        k: int = 10,
        *,
        exclude_seen: bool | str = True,
        items: Any = None,
        exclude: Any = None,
        item_groups: Any = None,
        max_per_group: int | None = None,
        history: Any = None,
        aim: float | str | None = None,
        explore: float = 0.0,
        examination: Any = None,
        random_state: Any = None,
    ) -> pd.DataFrame:
        """List each user's best items. Every rule applies before the cut to `k`.

        An unknown user without `history` gets the average user's list.

        Parameters
        ----------
        users : id or collection of ids
            Whom to serve.
        k : int, default=10
            The length of each list; it is shorter if fewer items are eligible.
        exclude_seen : bool or "clicked", default=True
            Leave out the items in the user's own rows, those with a signal of 0 included.
            "clicked" lets those come back, for a log of what was shown.
        items : collection of ids, or table of (user, item), default=None
            Choose among these only. A table gives each user their own, and one whom it does not
            list gets no rows. An unknown item counts as the average item, as in `predict`.
        exclude : collection of ids, or table of (user, item), default=None
            Never choose these.
        item_groups : Series or mapping, default=None
            Each item's group, such as its brand. An item that it lacks is not capped.
        max_per_group : int, default=None
            The most items of one group in a list.
        history : tuple (X, y), default=None
            Rows in the form of `fit`'s input, from which these users' vectors are solved on the
            spot; the model does not change. A known user keeps their fitted rows: with a y of None
            these events add to them, as in `partial_fit`, and otherwise they replace the pairs
            given again. Unknown items are ignored. Rows without times are the latest, in their
            order, and rows without propensities have a typical one.
        aim : float, "clicks", "relevance" or "auto", default=None
            Serve as a fit with this ``aim`` would; None keeps ``aim_``.
        explore : float in [0, 1], default=0.0
            The probability that a slot shows, in place of its own item, one drawn evenly from the
            eligible items that the list lacks. 1 draws whole lists from all eligible items. It
            cannot be combined with `item_groups`.
        examination : mapping or list of float, default=None
            The probability that each rank is looked at, such as a ``ClickModel``'s
            ``examination_``. None is 1 for every rank. It changes only the ``propensity``.
        random_state : int, RandomState, Generator or None, default=None
            Seeds the draws. None draws afresh, which a server must do: a fixed seed repeats them.

        Returns
        -------
        DataFrame
            Columns ``user``, ``item``, ``rank`` (from 1) and ``score``. With `explore` above 0,
            also ``propensity``, the probability over all draws that this user examines this item,
            and ``explored``, which marks the rows that were drawn.
        """
        snapshot = snapshot_of(self)
        rules = {"exclude_seen": exclude_seen, "items": items, "exclude": exclude}
        rules |= {"item_groups": item_groups, "max_per_group": max_per_group}
        rules["exploration"] = Exploration.of(explore, examination, random_state, item_groups)
        with Workers(self.n_jobs) as workers:
            rules["aim"] = snapshot.read_aim(aim)
            recent = read_history(snapshot, history, type(self).__name__, workers)
            return recommendations(snapshot, users, k, workers, recent=recent, **rules)

    def recommend_for(
        self,
        items: Any,
        k: int = 10,
        *,
        exclude_seen: bool | str = True,
        among: Any = None,
        exclude: Any = None,
        item_groups: Any = None,
        max_per_group: int | None = None,
        aim: float | str | None = None,
        explore: float = 0.0,
        examination: Any = None,
        random_state: Any = None,
    ) -> pd.DataFrame:
        """List the best items for a cart or a visit, with no user id. The model does not change.

        Parameters
        ----------
        items : id or collection of ids
            What the visitor has viewed or taken, oldest first. Unknown items are skipped, and an
            empty visit gets the unknown user's list. If the model was fitted on a signal y, each
            item counts as a typical click.
        k : int, default=10
            The length of the list; it is shorter if fewer items are eligible.
        exclude_seen : bool, default=True
            Leave out the visit's own items.
        among, exclude : collection of ids, default=None
            Choose among these only, as `recommend` does by its ``items``; and never these.
        item_groups, max_per_group, aim, explore, examination, random_state
            As for `recommend`.

        Returns
        -------
        DataFrame
            Columns ``item``, ``rank`` (from 1) and ``score``, and any that `explore` adds.
        """
        snapshot = snapshot_of(self)
        rules = {"exclude_seen": exclude_seen, "among": among, "exclude": exclude}
        rules |= {"item_groups": item_groups, "max_per_group": max_per_group}
        rules["exploration"] = Exploration.of(explore, examination, random_state, item_groups)
        with Workers(self.n_jobs) as workers:
            rules["aim"] = snapshot.read_aim(aim)
            return visit_recommendations(snapshot, items, k, workers, **rules)

    def similar_items(
        self, items: Any, k: int = 10, *, among: Any = None, exclude: Any = None
    ) -> pd.DataFrame:
        """List the items most like each given one: for factors, by the cosine of their vectors.

        An item that fewer than five users have clicked must be that much more similar to be
        chosen. Its ``score`` is still the plain similarity, by which the list is sorted.

        Parameters
        ----------
        items : id or collection of ids
            Known items.
        k : int, default=10
            The number of neighbours, the item itself left out.
        among, exclude : collection of ids, default=None
            Choose among these only, and never these. Unknown ids are ignored.

        Returns
        -------
        DataFrame
            Columns ``item``, ``neighbor``, ``rank`` (from 1) and ``score`` (the similarity).
        """
        snapshot = snapshot_of(self)
        search, known = snapshot.item_search(), snapshot.history.item_map
        with Workers(self.n_jobs) as workers:
            return neighbors(search, items, k, known, "item", workers, among, exclude)


class TimeMixin:
    """For estimators that take `time_col` and `half_life`."""

    @property
    def half_life_(self) -> Any:
        """The half-life in use: a Timedelta or a number, as the times are; None without them."""
        clock = snapshot_of(self).grading.clock
        return shown_span(clock.half_life, clock.kind) if clock and clock.is_real else None


class FactorsMixin:
    """For estimators whose one member has vectors."""

    n_jobs: int | None

    @property
    def user_factors_(self) -> np.ndarray:
        """A vector for each of ``user_ids_``."""
        return handed_out(snapshot_of(self).user_directions().vectors)

    @property
    def item_factors_(self) -> np.ndarray:
        """A vector for each of ``item_ids_``."""
        return handed_out(item_vectors(snapshot_of(self).model))

    def user_vectors(self, users: Any, history: Any = None) -> np.ndarray:
        """Return queries for a vector index of ``item_factors_``, for new users too.

        Parameters
        ----------
        users : id or collection of ids
            An unknown one without `history` gets the average user's vector.
        history : tuple (X, y), default=None
            As for `recommend`.

        Returns
        -------
        ndarray of shape (n_users, n_components)
        """
        snapshot, users = snapshot_of(self), read_ids(users, "users")
        model, known = snapshot.model, snapshot.history.user_map
        with Workers(self.n_jobs) as workers:
            vectors = user_vectors(model, snapshot.users(known.find(users, "users")), workers)
            if log := read_history(snapshot, history, type(self).__name__, workers):
                visitors = snapshot.visitors(log, known.find(log.user_map.ids, "history"))
                given = (places := log.user_map.find(users, "users")) != UNKNOWN
                vectors[given] = user_vectors(model, visitors, workers)[places[given]]
        return vectors

    def similar_users(self, users: Any, k: int = 10) -> pd.DataFrame:
        """List the users whose vectors point the same way as each given user's.

        Parameters
        ----------
        users : id or collection of ids
            Known users.
        k : int, default=10
            The number of neighbours, the user themself left out.

        Returns
        -------
        DataFrame
            Columns ``user``, ``neighbor``, ``rank`` (from 1) and ``score`` (the cosine).
        """
        snapshot = snapshot_of(self)
        search, known = snapshot.user_directions().neighbors, snapshot.history.user_map
        with Workers(self.n_jobs) as workers:
            return neighbors(search, users, k, known, "user", workers)


class ExplainMixin:
    """For estimators whose parts can `split` a score."""

    def explain(
        self,
        user: Any,
        item: Any,
        k: int = 10,
        *,
        history: Any = None,
        aim: float | str | None = None,
    ) -> pd.DataFrame:
        """List the user's past items that contribute most to an item's score.

        The score before the link, for factors the dot product, splits exactly into one term per
        past item. These share equally what the item scores by its mean grade, or by the user's
        features.

        Parameters
        ----------
        user : id or None
            A known user, or one who has rows in `history`. None explains `recommend_for`.
        item : id
            A known item.
        k : int, default=10
            How many past items to list.
        history : tuple (X, y), or collection of ids, default=None
            As for `recommend`; or, if `user` is None, the items of the visit.
        aim : float, "clicks", "relevance" or "auto", default=None
            As for `recommend`.

        Returns
        -------
        DataFrame
            Columns ``item``, ``rank`` (from 1) and ``contribution``, largest first. A
            ``SequentialRecommender``, or a blend with one, adds ``reason``: "history" for another
            item; and for the item itself, "repeat" if the user has had it, or "trend" for its rise.
        """
        snapshot = snapshot_of(self)
        check_count(k, "k")
        if len(items := known_rows(item, snapshot.history.item_map, "item")) != 1:
            raise ValueError("explain takes one user and one item.")
        explained = read_explained(snapshot, user, history, type(self).__name__)
        return explanation(snapshot.model, *explained, items[0], snapshot.read_aim(aim), k)


class ItemWeightsMixin:
    """For estimators whose one member is `ItemWeights`."""

    @property
    def item_weights_(self) -> Any:
        """A sparse array: row j holds what item j of ``item_ids_`` adds to each item's score."""
        part = cast(ItemWeights, snapshot_of(self).model.terms[0].part)
        return whole(part.weights).scipy(len(part.norms)).copy()
