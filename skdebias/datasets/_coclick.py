"""Simulated impression logs whose embedding and position bias are known."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.utils import Bunch

from .._clicks.coclick.formulas import relevance_at
from .._data.checks import check_choice, check_count, check_number
from .._fitting import draw_seed

_SLOTS = 10
_LINE = np.column_stack([np.arange(4.0), np.zeros(4)])
_CHUNK = 1 << 14


class _Site(NamedTuple):
    """The true vectors, those behind the layout, each page's items, and P(pair shown)."""

    embedding: np.ndarray
    website: np.ndarray | None
    pages: np.ndarray
    presentation: np.ndarray | None


def make_coclick_log(
    scenario: str = "experiment2",
    *,
    n_pages: int = 10_000,
    n_items: int | None = None,
    beta: float = 1.0,
    level: float = 1.0,
    pairing: str = "first",
    ranking_noise: float | None = None,
    swap_share: float = 0.0,
    random_state: Any = None,
) -> Bunch:
    """Simulate pages of related items, with clicks that depend on similarity and position.

    Position 1 of each page holds an item that is always clicked. An item further down is clicked
    if it is examined, and then with probability ``1 / (1 + d²)``, where ``d`` is its distance
    from the anchor in the true embedding.

    Parameters
    ----------
    scenario : {"toy", "experiment1", "experiment2", "catalog"}, default="experiment2"
        The first three are from Singh and Joachims, "Learning item embeddings using biased
        feedback".

        - ``"toy"``: four items on a line, always shown in the order 2, 0, 3, 1.
        - ``"experiment1"``: the same four, ranked by a website that places them differently.
        - ``"experiment2"``: 160 items in four clusters in three dimensions. The website has 80%
          of them in the wrong cluster, and shows ten that it places near the first.
        - ``"catalog"``: `n_items` items around 50 topics in eight dimensions. A page shows ten,
          drawn by a Zipf popularity, about half of them from the first one's topic.
    n_pages : int, default=10000
        The number of pages.
    n_items : int or None, default=None
        The size of the ``"catalog"``, 5,000 by default. The other scenarios fix their own.
    beta : float, default=1.0
        The severity of position bias: position ``j`` is examined with probability
        ``level / j**beta``, or ``level / 2**(beta * (j - 1))`` in the toy.
    level : float, default=1.0
        The factor, in (0, 1], on the examination of every position but the first.
    pairing : {"first", "previous"}, default="first"
        Whether the anchor is the page's first item or the nearest click above. Pass the same
        value to :func:`~skdebias.preprocessing.coclick_pairs`.
    ranking_noise : float or None, default=None
        If given, pages are sorted by the logarithm of true relevance plus normal noise of this
        standard deviation, which confounds position with relevance.
    swap_share : float, default=0.0
        The share of pages on which position 2 trades places with a random later one.
    random_state : int, RandomState instance or None, default=None
        The seed.

    Returns
    -------
    data : :class:`~sklearn.utils.Bunch`
        With these attributes.

        log : pandas.DataFrame
            One row per impression: ``session``, ``item``, ``position`` and ``click``. The
            paper's scenarios add ``presentation``, the probability that a page has this first
            item and shows this item. Swaps add ``intended_position``.
        embedding : ndarray of shape (n_items, n_dimensions)
            The true vectors; item ids are row numbers.
        website_embedding : ndarray or None
            The vectors that the two experiments lay pages out by.
        examination : dict
            The true probability that each position is examined.

    Examples
    --------
    >>> from skdebias.datasets import make_coclick_log
    >>> data = make_coclick_log("toy", n_pages=100, random_state=0)
    >>> data.log["item"].head(4).tolist(), data.examination
    ([2, 0, 3, 1], {1: 1.0, 2: 0.5, 3: 0.25, 4: 0.125})
    """
    check_choice(scenario, "scenario", ("toy", "experiment1", "experiment2", "catalog"))
    check_choice(pairing, "pairing", ("first", "previous"))
    check_count(n_pages, "n_pages")
    check_number(beta, "beta")
    check_number(level, "level", high=1, closed=False)
    check_number(ranking_noise, "ranking_noise", also=(None,))
    check_number(swap_share, "swap_share", high=1)
    rng = np.random.default_rng(draw_seed(random_state))
    if scenario == "catalog":
        n_items = 5_000 if n_items is None else n_items
        check_count(n_items, "n_items", 2 * _SLOTS)
        site = _catalog(n_pages, n_items, rng)
    elif n_items is not None:
        raise ValueError(f"n_items applies to scenario='catalog' only, not to {scenario!r}.")
    elif scenario == "toy":
        site = _Site(_LINE.copy(), None, np.tile([2, 0, 3, 1], (n_pages, 1)), np.ones((4, 4)))
    else:
        site = (_experiment1 if scenario == "experiment1" else _experiment2)(n_pages, rng)

    pages, truth = site.pages, site.embedding
    positions = np.arange(1, pages.shape[1] + 1)
    examination = level * (2.0 ** (positions - 1) if scenario == "toy" else positions) ** -float(
        beta
    )
    examination[0] = 1.0
    if ranking_noise is not None:
        merit = np.log([_relevance(truth, pages[:, 0], slot) for slot in pages.T[1:]]).T
        merit += ranking_noise * rng.standard_normal(merit.shape)
        pages[:, 1:] = np.take_along_axis(pages[:, 1:], np.argsort(-merit, axis=1), axis=1)
    extra = {}
    if swap_share > 0:
        source = _swaps(pages.shape, swap_share, rng)
        pages = np.take_along_axis(pages, source, axis=1)
        extra["intended_position"] = source.ravel() + 1
    if site.presentation is not None:
        extra["presentation"] = site.presentation[pages[:, :1], pages].ravel()
    log = {
        "session": np.arange(n_pages).repeat(len(positions)),
        "item": pages.ravel(),
        "position": np.tile(positions, n_pages),
        "click": _clicks(truth, pages, examination, pairing, rng).ravel(),
    }
    return Bunch(
        log=pd.DataFrame(log | extra, copy=False),
        embedding=truth,
        website_embedding=site.website,
        examination=dict(zip(positions.tolist(), examination.tolist(), strict=True)),
    )


def _relevance(truth: np.ndarray, anchors: np.ndarray, items: np.ndarray) -> np.ndarray:
    return relevance_at(np.square(truth[anchors] - truth[items]).sum(axis=1))


def _clicks(
    truth: np.ndarray,
    pages: np.ndarray,
    examination: np.ndarray,
    pairing: str,
    rng: np.random.Generator,
) -> np.ndarray:
    clicks, anchors = np.ones(pages.shape, dtype=np.int8), pages[:, 0]
    for slot in range(1, pages.shape[1]):
        chance = examination[slot] * _relevance(truth, anchors, pages[:, slot])
        clicks[:, slot] = rng.random(len(pages)) < chance
        if pairing == "previous":
            anchors = np.where(clicks[:, slot], pages[:, slot], anchors)
    return clicks


def _swaps(shape: tuple[int, ...], share: float, rng: np.random.Generator) -> np.ndarray:
    """Return the slot that each slot's item was meant for."""
    source = np.tile(np.arange(shape[1]), (shape[0], 1))
    swapped = np.flatnonzero(rng.random(shape[0]) < share)
    partner = rng.integers(2, shape[1], len(swapped))
    source[swapped, 1], source[swapped, partner] = partner, 1
    return source


def _experiment1(n_pages: int, rng: np.random.Generator) -> _Site:
    website = _LINE[[2, 3, 1, 0]]
    distances = cdist(website, website)[rng.integers(4, size=n_pages)]
    pages = np.argsort(distances + 0.5 * rng.random(distances.shape), axis=1)  # random ties
    return _Site(_LINE.copy(), website, pages, np.full((4, 4), 0.25))


def _experiment2(n_pages: int, rng: np.random.Generator) -> _Site:
    centres = np.array([[0, 0, 0], [1, 1, 0], [0, 1, 1], [1, 0, 1]])
    truth = centres.repeat(40, axis=0) + rng.normal(scale=np.sqrt(0.05), size=(160, 3))
    # Of each cluster's 40 items, 32 take the place of an item of one of the other three.
    movers = rng.permuted(np.arange(160).reshape(4, 40), axis=1)[:, :32]
    website = truth.copy()
    for column in range(32):
        website[movers[:, column]] = truth[np.roll(movers[:, column], 1 + column % 3)]
    weights = 1 / (1 + cdist(website, website)) ** 2
    np.fill_diagonal(weights, 0)

    # Sampling without replacement is a race of exponential clocks, which the first ten win.
    pages = np.empty((n_pages, 1 + _SLOTS), dtype=np.int64)
    pages[:, 0] = rng.integers(160, size=n_pages)
    for start in range(0, n_pages, _CHUNK):
        part = pages[start : start + _CHUNK]
        speeds = weights[part[:, 0]] / rng.standard_exponential((len(part), 160))
        part[:, 1:] = np.argsort(-speeds, axis=1)[:, :_SLOTS]
    return _Site(truth, website, pages, _inclusion(weights) / 160)


def _inclusion(weights: np.ndarray) -> np.ndarray:
    """Approximate each item's chance to be drawn, by stopping the race when ten are expected."""
    time = np.zeros((len(weights), 1))
    for _ in range(20):  # Newton's method on a concave function, from below
        waiting = np.exp(-weights * time)
        time += ((_SLOTS - (1 - waiting).sum(axis=1)) / (weights * waiting).sum(axis=1))[:, None]
    return 1 - np.exp(-weights * time) + np.eye(len(weights))


def _catalog(n_pages: int, n_items: int, rng: np.random.Generator) -> _Site:
    topic = np.sort(rng.integers(50, size=n_items))
    truth = rng.normal(scale=0.7, size=(50, 8))[topic] + rng.normal(scale=0.35, size=(n_items, 8))
    edges = np.concatenate([[0], np.cumsum(1 / (10 + rng.permutation(n_items)))])
    bounds = edges[np.searchsorted(topic, np.arange(51))]

    def draw(low: Any, high: Any, size: int) -> np.ndarray:
        found = edges.searchsorted(rng.uniform(low, high, size), side="right") - 1
        return np.minimum(found, n_items - 1)

    pages = np.empty((n_pages, 1 + _SLOTS), dtype=np.int64)
    pages[:, 0] = draw(0, edges[-1], n_pages)
    for slot in range(1, 1 + _SLOTS):
        todo = np.arange(n_pages)
        while len(todo):  # an item that the page already has is drawn again
            own, related = topic[pages[todo, 0]], rng.random(len(todo)) < 0.5
            low, high = bounds[own] * related, np.where(related, bounds[own + 1], edges[-1])
            pages[todo, slot] = draw(low, high, len(todo))
            todo = todo[(pages[todo, :slot] == pages[todo, slot, None]).any(axis=1)]
    return _Site(truth, None, pages, None)
