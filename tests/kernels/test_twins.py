"""Each kernel against its plain NumPy twin."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

from skdebias._algebra import balancing
from skdebias._data.events import Log
from skdebias._data.ids import IdMap
from skdebias._data.pairs import sums_by
from skdebias._kernels import sgd
from skdebias._kernels.als import add_item_descent, multiply_rows
from skdebias._kernels.grouping import copy_ranges, mark_rows
from skdebias._kernels.simd import padded, padded_zeros, width_hint
from skdebias._methods.factors.grid import BlockGrid
from skdebias._methods.factors.objective import Objective, SparseRows
from skdebias._methods.factors.rows import NO_CENTERS, FixedSide
from skdebias._threads import Workers
from skdebias.preprocessing._percentiles import Percentiles


def random_entries(rng, n, shape):
    users, items = (rng.integers(size, size=n, dtype="i4") for size in shape)
    return users, items, rng.uniform(0.2, 3, n).astype("f4"), rng.random(n, dtype="f4")


def numpy_descend(entries, factors, centers, rates, profile, log_loss):
    (P, Q), (scale, decay, pull), loss = factors, profile, 0
    for first in range(0, len(entries[0]), sgd.BATCH):
        u, i, w, t = (array[first : first + sgd.BATCH] for array in entries)
        s, unclicked = np.sum(P[u] * Q[i], axis=1), rates[1][i, 2]
        fitted = expit(4 * s - 2) if log_loss else s
        entropy = -(t * np.log(fitted) + (1 - t) * np.log(1 - fitted)) / 2 if log_loss else 0
        loss += np.sum(w * (entropy if log_loss else (t - s) ** 2) - unclicked * s**2)
        reach = rates[0][u, 0] * (Q[i] ** 2 @ scale) + rates[1][i, 0] * (P[u] ** 2 @ scale)
        forces = w * (t - fitted) + unclicked * s
        for a, b, force, damping in zip(u, i, forces, 1 / (1 + w * reach), strict=True):
            p, q = P[a].copy(), Q[b].copy()
            step, share, _ = damping * rates[0][a]
            item_step, item_share, _ = damping * rates[1][b]
            P[a] += scale * (step * force * q - share * (decay * p - pull * centers[0][a]))
            Q[b] += scale * (
                item_step * force * p - item_share * (decay * q - pull * centers[1][b])
            )
    return loss


@pytest.mark.parametrize("width", [16, 160])
@pytest.mark.parametrize("log_loss", [False, True])
@pytest.mark.parametrize("extras", [False, True], ids=["plain", "centers"])
def test_descend(width, log_loss, extras):
    rng, shape = np.random.default_rng(0), (9, 7)
    entries = random_entries(rng, 103, shape)
    factors = tuple(padded(rng.normal(0, 0.1, (size, width))) for size in shape)
    centers = tuple(padded(rng.normal(0, 0.1, (size, width)) * extras) for size in shape)
    rates = tuple(rng.uniform(0.01, 0.2, (size, 3)).astype("f4") for size in shape)
    profile = padded(rng.uniform(0.2, 1, (3, width)))
    twin = tuple(side.astype(float) for side in factors)
    expected = numpy_descend(entries, twin, centers, rates, profile, log_loss)
    given = centers if extras else (NO_CENTERS, NO_CENTERS)
    scratch = np.empty((2, sgd.BATCH), "f4"), width_hint(profile)
    loss = sgd.descend(entries, 0, 103, factors, given, rates, profile, log_loss, *scratch)
    assert loss == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(np.vstack(factors), np.vstack(twin), atol=1e-5)


def test_multiply_rows():
    rng = np.random.default_rng(0)
    rows, *entries = random_entries(rng, 300, (9, 7))
    rows.sort()
    other = padded(rng.normal(size=(7, 32)))
    out = padded(np.ones((9, 32)))
    scales = rng.random(9, "f4")
    multiply_rows(
        rows.searchsorted(np.arange(10)), tuple(entries), scales, other, out, width_hint(out)
    )
    matrix = sparse.coo_array((entries[1] * entries[2], (rows, entries[0])), (9, 7))
    np.testing.assert_allclose(out, scales[:, None] * (matrix @ other), atol=1e-4)


def test_grid_holds_each_entry_once_and_a_diagonal_shares_no_row():
    rng, shape = np.random.default_rng(0), (900, 400)
    users, items = np.int32(np.nonzero(rng.random(shape) < 0.1))
    weights, targets = rng.random((2, len(users)), dtype="f4")
    log = Log(users, items, targets, *map(IdMap.of_strangers, shape))
    grid = BlockGrid(Objective.of(log, weights, targets, Workers(1)), 1, Workers(1))
    before, after = np.c_[users, items, weights, targets], np.column_stack(grid.entries)
    np.testing.assert_array_equal(before[np.lexsort(before.T)], after[np.lexsort(after.T)])
    assert grid.side > 1 and (np.diff(grid.entries[0][:200]) < 0).any()
    for diagonal in range(grid.side):
        blocks = []
        grid.sweep(lambda *ends, blocks=blocks: blocks.append(slice(*ends)) or 0, [diagonal])
        for ids in grid.entries[:2]:
            owned = np.concatenate([np.unique(ids[block]) for block in blocks])
            assert len(owned) == len(set(owned))


@pytest.mark.parametrize("k", [3, 20])
def test_solve_rows(k):
    rng = np.random.default_rng(k)
    pattern = sparse.random_array((12, 40), density=0.2, format="csr", random_state=rng)
    weights, targets = rng.uniform(0.1, 2, (2, pattern.nnz)).astype("f4")
    Q, centers = rng.normal(0, 0.4, (40, k)).astype("f4"), rng.normal(size=(12, k)).astype("f4")
    c, mass, a, ridge = *(rng.uniform(0.5, 2, n).astype("f4") for n in (40, 12)), 0.3, 0.7
    rows = SparseRows(pattern.indptr.astype("i8"), pattern.indices.astype("i4"), weights, targets)
    solved = FixedSide(Q, c, Q.T * c @ Q, a, ridge).solve(rows, mass, centers=centers)
    for row in range(12):
        own = slice(*pattern.indptr[row : row + 2])
        w, t = a * mass[row] * c, np.zeros(40)
        w[pattern.indices[own]], t[pattern.indices[own]] = weights[own], targets[own]
        hessian = Q.T * w @ Q + ridge * mass[row] * np.eye(k)
        best = np.linalg.solve(hessian, Q.T @ (w * t) + ridge * mass[row] * centers[row])
        np.testing.assert_allclose(solved[row, :k], best, atol=1e-4)


def test_percentiles():
    rng = np.random.default_rng(0)
    groups, values = rng.integers(30, size=400), rng.integers(1, 9, 400).astype(float)
    table = Percentiles.of(groups, values, 30)
    expected = pd.Series(values).groupby(groups).rank(pct=True)
    np.testing.assert_allclose(table.rank(groups, values), expected)
    between = [np.mean(values[groups == 0] < value) for value in (0.5, 4.5, 99)]
    np.testing.assert_allclose(table.rank(np.zeros(3, int), np.array([0.5, 4.5, 99])), between)


def test_sums_by():
    rng = np.random.default_rng(0)
    codes, values = rng.integers(9, size=99), rng.random(99)
    np.testing.assert_allclose(sums_by(codes, values, 11), np.bincount(codes, values, 11))
    np.testing.assert_array_equal(sums_by(codes, None, 11), np.bincount(codes, minlength=11))


@pytest.mark.parametrize("rank", [6, 2])
def test_balancing_keeps_scores_and_diagonalises_even_when_rank_is_lost(rank):
    rng = np.random.default_rng(0)
    P, Q = rng.normal(size=(30, rank)) @ rng.normal(size=(rank, 6)), rng.normal(size=(20, 6))
    left, right, spectrum = balancing(P.T @ P, Q.T @ Q)
    new_P, new_Q = P @ left, Q @ right
    np.testing.assert_allclose(new_P @ new_Q.T, P @ Q.T, atol=1e-8)
    for side in new_P, new_Q:
        np.testing.assert_allclose(side.T @ side, np.diag(spectrum), atol=2e-3 * spectrum[0])


def test_mark_rows():
    rng = np.random.default_rng(0)
    cells, chosen = rng.random((50, 30)) < 0.05, rng.random(30) < 0.2
    pattern, marks = sparse.csr_array(cells), np.zeros(50, dtype=bool)
    mark_rows(pattern.indptr.astype("i8"), pattern.indices.astype("i4"), chosen, marks)
    np.testing.assert_array_equal(marks, cells[:, chosen].any(axis=1))


@pytest.mark.parametrize("with_targets", [False, True])
def test_add_item_descent(with_targets):
    rng = np.random.default_rng(0)
    users, items, weights, targets = random_entries(rng, 200, (9, 7))
    users.sort()
    P = padded(rng.normal(size=(9, 20)))
    Q = padded(rng.normal(size=(7, 20)))
    out = padded_zeros(7, 20)
    indptr, unclicked = users.searchsorted(np.arange(10)), rng.random(7, dtype="f4")
    given = (items, weights, targets), P, Q, unclicked, with_targets
    loss = add_item_descent(indptr, *given, out, width_hint(out))
    s, t = np.sum(P[users] * Q[items], axis=1), targets * with_targets
    pulls = sparse.coo_array((weights * (t - s) + unclicked[items] * s, (items, users)), (7, 9))
    np.testing.assert_allclose(out, pulls @ P, rtol=1e-4, atol=1e-3)
    assert loss == pytest.approx(np.sum(weights * (t - s) ** 2 - unclicked[items] * s**2), rel=1e-4)


def test_copy_ranges():
    rng = np.random.default_rng(0)
    values, starts, lengths = rng.integers(99, size=50, dtype="i4"), *rng.integers(20, size=(2, 9))
    out = np.empty(lengths.sum(), "i4")
    copy_ranges(starts, np.r_[0, lengths.cumsum()], values, out)
    assert out.tolist() == [
        v for a, n in zip(starts, lengths, strict=True) for v in values[a : a + n]
    ]
