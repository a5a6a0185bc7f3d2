"""Choose each user's best items under a request's rules."""

from typing import NamedTuple

import numpy as np

from .._data.pairs import offsets, places_in_runs
from .._rankers.protocol import UNKNOWN, Ranked, Skip
from .._recommender.snapshot import Audience
from .._threads import SERIAL, Workers, serial_blas
from .eligibility import Caps, Eligibility

_OFFERS_PER_TASK = 1 << 16
_DEPTHS = 6, 24  # in lengths of a list: how deep to look while caps leave it short
_MOST_RANKED = 1 << 21  # entries that a deep search holds at once


class Lists(NamedTuple):
    """The entries of several queries' lists; each list's are together, best first.

    Lists that explore have two further columns: each entry's propensity, and whether it was drawn.
    """

    queries: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    places: np.ndarray
    further: tuple[np.ndarray, ...] = ()

    @classmethod
    def of(cls, ranked: Ranked) -> "Lists":
        """Drop the padding."""
        queries, places = np.nonzero(listed := ranked.found != UNKNOWN)
        return cls(queries, ranked.found[listed], ranked.scores[listed], places)

    @classmethod
    def joined(cls, parts: list[tuple[np.ndarray, "Lists"]]) -> "Lists":
        """Put together parts, each with the numbers that its queries have in the whole."""
        renumbered = [lists._replace(queries=numbers[lists.queries]) for numbers, lists in parts]
        nothing = np.arange(0), np.arange(0), np.empty(0), np.arange(0)
        queries, items, scores, places = map(
            np.concatenate, zip(nothing, *(lists[:-1] for lists in renumbered), strict=True)
        )
        further = map(np.concatenate, zip(*(lists.further for lists in renumbered), strict=True))
        whole = cls(queries, items, scores, places, tuple(further))
        return whole.take(np.argsort(whole.queries, kind="stable"))

    def take(self, entries: np.ndarray) -> "Lists":
        """Keep some entries."""
        own = self.queries[entries], self.items[entries], self.scores[entries], self.places[entries]
        return Lists(*own, tuple(values[entries] for values in self.further))

    def cut(self, k: int, caps: Caps | None) -> "Lists":
        """Keep each list's first k entries among those that obey the caps."""
        lists = self if caps is None else self.take(caps.obeyed(self.queries, self.items))
        places = places_in_runs(lists.queries)
        return lists._replace(places=places).take(places < k)


def select(audience: Audience, rules: Eligibility, n_known: int, k: int, workers: Workers) -> Lists:
    """Make the lists. The ranker knows the first `n_known` items, and takes others as unknown."""
    if rules.offers is not None:
        return _reranked(audience, rules, n_known, k, workers)
    audience, allowed = without_barred(audience, rules)
    if rules.caps is None:
        return Lists.of(_top(audience, allowed, n_known, k, workers))
    return _capped(audience, allowed, rules, n_known, k, workers)


def without_barred(audience: Audience, rules: Eligibility) -> tuple[Audience, np.ndarray | None]:
    """Return the audience and the allowed items, of which one takes over the `barred` ones."""
    allowed, n_items = rules.allowed, len(rules.item_map)
    if rules.barred is not None and rules.barred.is_shared():
        allowed = np.arange(n_items, dtype=np.int32) if allowed is None else allowed
        allowed = allowed[~np.isin(allowed, rules.barred.candidates)]
    elif rules.barred is not None:
        audience = audience.having_seen(audience.seen.union(rules.barred, n_items))
    return audience, allowed


def _capped(
    audience: Audience,
    allowed: np.ndarray | None,
    rules: Eligibility,
    n_known: int,
    k: int,
    workers: Workers,
) -> Lists:
    """Look for each list among its user's top items, and failing that among all."""
    assert rules.caps is not None
    everything = np.arange(len(rules.item_map)) if allowed is None else allowed
    k = min(k, rules.caps.longest_list(everything))
    parts, pending = [], np.arange(len(audience.users) if k else 0)
    for depth in (min(k * multiple, len(everything)) for multiple in _DEPTHS):
        short = [pending[:0]]
        for some in _batches(pending, depth):
            ranked = _top(audience.take(some), allowed, n_known, depth, workers)
            lists = Lists.of(ranked).cut(k, rules.caps)
            done = np.bincount(lists.queries, minlength=len(some)) == k
            done |= (ranked.found[:, -1] == UNKNOWN) | (depth == len(everything))
            parts.append((some, lists.take(done[lists.queries])))
            short.append(some[~done])
        pending = np.concatenate(short)

    def among_all(some: np.ndarray) -> tuple[np.ndarray, Lists]:
        own = audience.take(some)
        offers = _best_of_each_group(own, everything, rules, n_known, k)
        return some, _reranked(own, rules._replace(offers=offers, barred=None), n_known, k, SERIAL)

    with serial_blas():
        parts += workers.map(among_all, _batches(pending, len(rules.item_map)))
    return Lists.joined(parts)


def _batches(queries: np.ndarray, width: int) -> list[np.ndarray]:
    """Cut queries into batches whose rows of this width are not too many to hold at once."""
    size = max(_MOST_RANKED // max(width, 1), 1)
    return [queries[start : start + size] for start in range(0, len(queries), size)]


def _best_of_each_group(
    audience: Audience, allowed: np.ndarray, rules: Eligibility, n_known: int, k: int
) -> Skip:
    """Offer each user the known items of their capped list, and every allowed unknown item."""
    n_users, n_items = len(audience.users), len(rules.item_map)
    scores = np.zeros((n_users, n_known), dtype=np.float32)
    audience.ranker.add_scores(audience.users, scores)
    queries, seen = audience.seen.pairs()
    scores[queries[seen < n_known], seen[seen < n_known]] = -np.inf
    known = allowed[allowed < n_known]
    items = known[np.argsort(-scores[:, known], axis=1, kind="stable")].ravel()
    queries = np.arange(n_users).repeat(len(known))
    best = Lists(queries, items, scores[queries, items], queries).cut(k, rules.caps)
    own = Skip.of_pairs(best.queries.astype(np.int32), best.items.astype(np.int32), n_users)
    return own.union(Skip.for_all(allowed[allowed >= n_known].astype(np.int32), n_users), n_items)


def _top(
    audience: Audience, allowed: np.ndarray | None, n_known: int, k: int, workers: Workers
) -> Ranked:
    """Rank the known items, and let unknown ones compete at the ranker's fallback score."""
    if allowed is None or allowed.max(initial=0) < n_known:
        return audience.top_k(k, workers, allowed)
    ranked, users = audience.top_k(k, workers, allowed[allowed < n_known]), audience.users
    queries, skipped = audience.seen.pairs()
    most_skipped = int(np.bincount(queries[skipped >= n_known]).max(initial=0))
    unknown = np.tile(allowed[allowed >= n_known][: k + most_skipped], (len(users), 1))
    barred = audience.seen.holds(np.arange(len(users))[:, None], unknown)
    fallback = audience.ranker.scores(users, np.full(len(users), UNKNOWN), workers)
    found = np.hstack([ranked.found, np.where(barred, UNKNOWN, unknown)])
    scores = np.hstack([ranked.scores, np.where(barred, -np.inf, fallback[:, None])])
    return Ranked(found, scores).best(k)


def _reranked(
    audience: Audience, rules: Eligibility, n_known: int, k: int, workers: Workers
) -> Lists:
    """Score only each user's own offers, so that the size of the catalogue does not matter."""
    offers: Skip = rules.offers  # type: ignore[assignment]

    def rerank(some: np.ndarray) -> tuple[np.ndarray, Lists]:
        queries, items = offers.take(some).pairs()
        for never in filter(None, (audience.seen, rules.barred)):
            kept = ~never.take(some).holds(queries, items)
            queries, items = queries[kept], items[kept]
        rows = np.where(items < n_known, items, UNKNOWN)
        scores = audience.ranker.scores(audience.users[some][queries], rows, SERIAL)
        order = np.lexsort((-scores, queries))
        return some, Lists(queries, items[order], scores[order], order).cut(k, rules.caps)

    ends = offsets(offers.ranges[:, 1] - offers.ranges[:, 0])
    cuts = np.unique(ends.searchsorted(np.arange(_OFFERS_PER_TASK, ends[-1], _OFFERS_PER_TASK)))
    return Lists.joined(workers.map(rerank, np.split(np.arange(len(audience.users)), cuts)))
