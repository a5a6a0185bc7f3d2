import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skdebias._clicks.coclick.calibration import Probe
from skdebias._clicks.coclick.pooling import PairBlocks, Pairs, hold_out, pool
from skdebias._clicks.coclick.rows import CoClicks
from skdebias._data.ids import IdMap, factorize
from skdebias._data.pairs import offsets
from skdebias._kernels import coclick
from skdebias._kernels.simd import padded
from skdebias._threads import SERIAL
from skdebias.datasets import make_coclick_log
from skdebias.preprocessing import coclick_pairs

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)


def random_pairs(rng, n_items, n_pairs):
    first = rng.integers(n_items, size=n_pairs)
    ends = np.column_stack([first, (first + rng.integers(1, n_items, n_pairs)) % n_items])
    shown = rng.integers(1, 9, n_pairs)
    sums = np.column_stack([shown, rng.binomial(shown, 0.3), rng.uniform(0.1, 1, n_pairs)])
    return Pairs(ends.astype(np.int32), sums.astype(np.float32))


def make_rows(anchors, items, clicks, counts=None):
    item_map = IdMap.of_sorted(np.arange(max(anchors.max(), items.max()) + 1))
    return CoClicks(
        item_map, anchors.astype(np.int32), items.astype(np.int32), clicks * 1.0, counts
    )


def squares(vectors, ends):
    return np.square(vectors[ends[:, 0]] - vectors[ends[:, 1]], dtype=float).sum(axis=1)


def pooled_loss(vectors, pairs):
    s, (n, k, e) = squares(vectors, pairs.ends), pairs.sums.T
    return np.sum(n * np.log1p(s) - (n - k) * np.log(s + 1 - e))


def descend_twin(vectors, steps, ends, sums, level):
    vectors = vectors.astype(float)
    for first in range(0, len(ends), coclick.BATCH):
        batch = slice(first, first + coclick.BATCH)
        s, (n, k, e) = squares(vectors, ends[batch]), sums[batch].T
        pulls = n / (1 + s) - (n - k) / (s + np.maximum(1 - level * e, coclick.MIN_GAP))
        for (i, j), pull in zip(ends[batch], pulls, strict=True):
            moves = np.clip(pull * steps[[i, j]], -coclick.MAX_MOVE, coclick.MAX_MOVE)
            vectors[[i, j]] += np.outer(moves * [-1, 1], vectors[i] - vectors[j])
    return vectors


@quick
@given(st.integers(0, 999), st.sampled_from([2, 16, 20]), st.integers(0, 150), st.booleans())
def test_descend_and_distances_match_their_twins(seed, n_components, n_pairs, clipped):
    rng = np.random.default_rng(seed)
    pairs = random_pairs(rng, 40, n_pairs)
    vectors = padded(rng.normal(size=(40, n_components)) / n_components**0.5)
    steps = rng.uniform(0, 0.5 if clipped else 0.02, 40).astype(np.float32)
    assert_allclose(
        coclick.squared_distances(vectors, pairs.ends), squares(vectors, pairs.ends), rtol=1e-5
    )
    expected = descend_twin(vectors, steps, *pairs, 0.8)
    coclick.descend(vectors, steps, *pairs, 0.8)
    assert_allclose(vectors, expected, atol=1e-4)
    assert not vectors[:, n_components:].any()


def test_a_small_step_follows_the_gradient_of_the_pooled_loss():
    rng = np.random.default_rng(0)
    pairs, start = random_pairs(rng, 5, 12), padded(rng.normal(size=(5, 2)))
    gradient = np.zeros(start.shape)
    for place in np.ndindex(5, 2):
        nudge = np.zeros(start.shape)
        nudge[place] = 1e-5
        gradient[place] = (
            pooled_loss(start + nudge, pairs) - pooled_loss(start - nudge, pairs)
        ) / 2e-5
    moved = padded(start)
    coclick.descend(moved, np.full(5, 1e-4, np.float32), *pairs, 1.0)
    assert_allclose((start - moved) / 1e-4, gradient / 2, rtol=0.01, atol=0.01)


@quick
@given(st.lists(st.integers(0, 3), max_size=40), st.integers(1, 99))
def test_deal_matches_its_twin(blocks, seed):
    def hashed(index):
        x = ((seed << 32) + index + 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
        return (x ^ (x >> 27)) * 0x94D049BB133111EB % 2**64 >> 32

    decks = [[] for _ in range(4)]
    for pair, block in enumerate(blocks):
        deck = decks[block]
        deck.append(pair)
        slot = hashed(pair) * len(deck) >> 32
        deck[-1], deck[slot] = deck[slot], deck[-1]
    order = np.zeros(len(blocks), dtype=np.int32)
    coclick.deal(np.array(blocks, np.int16), offsets([len(deck) for deck in decks]), seed, order)
    assert order.tolist() == [pair for deck in decks for pair in deck]


def test_grid_holds_each_pair_once_and_a_round_never_shares_an_item():
    rng = np.random.default_rng(0)
    pairs = random_pairs(rng, 500, 300_000)
    held = rng.random(300_000) < 0.1
    blocks = PairBlocks.of(pairs, held, 500, 1, SERIAL)
    assert len(blocks.rounds) > 2
    for flag in (False, True):
        dealt = np.vstack(
            [np.hstack(blocks.block(b, flag)) for turn in blocks.rounds for b in turn]
        )
        wanted = np.hstack(pairs)[held == flag]
        assert_array_equal(dealt[np.lexsort(dealt.T)], wanted[np.lexsort(wanted.T)])
    for turn in blocks.rounds:
        used = [
            np.unique([*blocks.block(b, False).ends.flat, *blocks.block(b, True).ends.flat])
            for b in turn
        ]
        assert np.bincount(np.concatenate(used)).max() == 1


@quick
@given(st.integers(0, 999))
def test_pooling_keeps_the_likelihood_of_equally_examined_rows(seed):
    rng = np.random.default_rng(seed)
    ends, clicks = random_pairs(rng, 6, 80).ends, rng.random(80) < 0.4
    weights, held, vectors = rng.uniform(0.5, 2, 80), rng.random(80) < 0.3, rng.normal(size=(6, 3))
    rows = make_rows(*ends.T, clicks)
    pairs, held_pairs = pool(rows, np.full(80, 0.6), weights, held, None, SERIAL)
    chance = 0.6 / (1 + squares(vectors, ends))
    # The kernel's loss leaves out the constant -k log(e).
    losses = weights * (clicks * np.log(0.6) - np.log(np.where(clicks, chance, 1 - chance)))
    for flag in (False, True):
        part = pairs.take(np.flatnonzero(held_pairs == flag))
        assert pooled_loss(vectors, part) == pytest.approx(losses[held == flag].sum(), rel=1e-4)


@pytest.mark.parametrize("scale", [0.9, 1.0])
def test_ips_loss_is_unbiased_under_both_biases(scale):
    """Over many logs its mean is the loss on all pairs, examined; either correction alone errs."""
    rng = np.random.default_rng(0)
    truth, candidate = rng.normal(size=(2, 6, 2))
    ends = np.array([(a, b) for a in range(6) for b in range(6) if a != b])
    relevance, s = 1 / (1 + squares(truth, ends)), squares(candidate, ends)
    target = scale * relevance
    ideal = np.sum(np.log1p(s) - (1 - target) * np.log(s + 1 - scale))
    presentation = np.where(s > np.median(s), 0.8, 0.2)
    variants = {"both": (1, 1), "position": (1, 0), "system": (0, 1)}
    losses = {name: [] for name in variants}
    for _ in range(400):
        pair = np.nonzero(rng.random((20, len(ends))) < presentation)[1]  # twenty visits
        examination = 1 / rng.integers(1, 6, len(pair))
        rows = make_rows(*ends[pair].T, rng.random(len(pair)) < examination * relevance[pair])
        for name, (position, system) in variants.items():
            weights = presentation[pair] ** -float(system)
            pairs, _ = pool(rows, examination**position, weights, None, scale, SERIAL)
            losses[name].append(pooled_loss(candidate, pairs) / 20)
    error = {name: abs(np.mean(values) - ideal) for name, values in losses.items()}
    standard_error = np.std(losses["both"]) / 20
    assert error["both"] < 3 * standard_error < 0.03 * ideal
    assert min(error["position"], error["system"]) > 10 * standard_error


@pytest.mark.parametrize("by_session", [True, False])
def test_hold_out_never_splits_the_two_directions_of_a_co_click(by_session):
    X, y, groups = coclick_pairs(make_coclick_log(n_pages=500, random_state=0).log)
    rows = make_rows(X["anchor"].to_numpy(), X["item"].to_numpy(), y)
    held = hold_out(rows, factorize(groups, "session") if by_session else None, 1, SERIAL)
    ends = np.sort(X[["anchor", "item"]], axis=1)
    unit = groups if by_session else ends @ [1000, 1]
    assert 0.1 < held.mean() < 0.3
    assert not set(unit[held]) & set(unit[~held])


def test_calibration_recovers_a_planted_level_scale_and_blend():
    rng = np.random.default_rng(0)
    vectors, ends = padded(rng.normal(size=(50, 3))), random_pairs(rng, 50, 5_000).ends
    examination = 1 / rng.integers(1, 6, 5_000)
    log_rank_effect = np.log(examination)
    chance = 0.6 * examination**1.5 / (1 + 0.3 * squares(vectors, ends))
    cells = Probe.of(ends, np.ones(5_000), chance, examination, log_rank_effect).measure(vectors)
    fit = cells.calibrate(1.0, free_level=True, free_blend=True)
    assert fit[:3] == pytest.approx((0.6, 0.3, 0.5), rel=0.05)
    assert cells.relevance(cells.scale_for(0.4)) == pytest.approx(0.4)
