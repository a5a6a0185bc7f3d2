"""Show random items in some slots, with the exact probability that each listed item is examined.

A list has m slots, whose ranks are examined with probabilities e. Its *pool* is the n eligible
items that it lacks. Each slot, with probability ε, draws one of max(n, m) tickets, which no other
slot then can: an item of the pool, or a blank that leaves the slot as it is. So the propensity is::

    (1 − ε·n / max(n, m))·e[rank]        for an item of the list
    ε·Σ e / max(n, m)                    for an item of the pool

At ε = 1 the list's own items join the pool, as they would otherwise have no chance.
"""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from .._clicks.position.lookup import examination_by_rank
from .._data.checks import check_number
from .._fitting import draw_seed
from .._kernels.exploration import draw_substitutes
from .._rankers.protocol import UNKNOWN, Skip
from .._rankers.topk import column_names
from .._recommender.snapshot import Audience
from .._threads import Workers
from .eligibility import Eligibility
from .selection import Lists, without_barred


class Exploration(NamedTuple):
    """ε, the curve as the user gave it, and the source of the draws."""

    share: float
    examination: Any
    rng: np.random.Generator

    @classmethod
    def of(cls, explore: Any, examination: Any, random_state: Any, item_groups: Any) -> Self | None:
        """Read a request's options; None if it does not explore."""
        if type(explore) is not float or not 0 <= explore <= 1:
            check_number(explore, "explore", 0, 1)
        if explore == 0:
            return None
        if item_groups is not None:
            raise ValueError(
                "explore cannot be combined with item_groups: under a cap on groups, the "
                "propensities would not be exact. Narrow the choice by items or exclude."
            )
        if not (random_state is None or isinstance(random_state, Integral | np.random.Generator)):
            random_state = draw_seed(random_state)
        return cls(float(explore), examination, np.random.default_rng(random_state))

    def applied(
        self, lists: Lists, audience: Audience, rules: Eligibility, n_known: int, workers: Workers
    ) -> Lists:
        """Explore in an audience's lists. The ranker knows the first `n_known` items."""
        queries, n_queries = lists.queries, len(audience.users)
        starts = queries.searchsorted(np.arange(n_queries + 1))
        lengths = starts[1:] - starts[:-1]
        examined = examination_by_rank(self.examination, lengths.max(initial=0))[lists.places]
        substitutes, sizes = self._substitutes(lists, starts, audience, rules)

        explored = substitutes != UNKNOWN
        per_ticket = self.share / np.maximum(sizes, lengths)[queries]
        of_pool = per_ticket * np.bincount(queries, examined, n_queries)[queries]
        propensities = np.where(explored, of_pool, (1 - per_ticket * sizes[queries]) * examined)
        items, scores = np.where(explored, substitutes, lists.items), lists.scores.copy()
        if len(drawn := substitutes[explored]):
            rows = np.where(drawn < n_known, drawn, UNKNOWN)
            scores[explored] = audience.ranker.scores(
                audience.users[queries[explored]], rows, workers
            )
        return Lists(queries, items, scores, lists.places, (propensities.clip(max=1), explored))

    def _substitutes(
        self, lists: Lists, starts: np.ndarray, audience: Audience, rules: Eligibility
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each slot's substitute, or -1, and the size of each query's pool."""
        n_queries, n_items = len(audience.users), len(rules.item_map)
        if (offered := rules.offers) is None:
            audience, allowed = without_barred(audience, rules)
            allowed = column_names(n_items, None) if allowed is None else allowed
            offered = Skip.for_all(allowed, n_queries)
        elif rules.barred is not None:
            audience = audience.having_seen(audience.seen.union(rules.barred, n_items))
        barred, listed = audience.seen, lists.items.astype(np.int32)
        n_barred, lengths = barred.ranges[:, 1] - barred.ranges[:, 0], starts[1:] - starts[:-1]
        room = (n_barred + 2 * lengths).max(initial=0)
        draws = self.rng.random(len(listed)) / self.share  # uniform again, where it is below 1
        out = np.full(len(listed), UNKNOWN, dtype=np.int32), np.empty(n_queries, dtype=np.int64)
        given = tuple(offered), tuple(barred), starts, listed, draws, self.share < 1
        draw_substitutes(*given, np.empty(room, dtype=np.int64), out)
        return out
