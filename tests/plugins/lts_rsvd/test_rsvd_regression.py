"""The batched regressions, against slow and plain ones."""

from itertools import combinations

import numpy as np
import pytest

from arraywise_plugins.lts_rsvd import kernels
from arraywise_plugins.lts_rsvd.regression import CONSISTENCY, Basis, squared_residuals
from arraywise_plugins.lts_rsvd.spread import Spread
from arraywise_plugins.lts_rsvd.trimmed import trimmed_start


def plain_basis(markers, coverage=0.5):
    cells, rank = markers.shape
    ones, no_prior = np.ones(cells), np.zeros((rank, rank))
    return Basis(markers, 0 * ones, ones, ones, no_prior, True, coverage, Spread(1, 0.1, 10), 1e-9)


@pytest.mark.parametrize("terms", [1, 4, 11])
def test_systems_are_solved_and_inverted(terms):
    rng = np.random.default_rng(0)
    designs, moments = rng.normal(size=(150, 30, terms)), rng.normal(size=(terms, 150))
    grams, lower = designs.mT @ designs, np.tril_indices(terms)
    packed = grams[:, *lower].T.copy()
    solutions = kernels.solve_all(packed, moments)
    np.testing.assert_allclose(solutions, np.linalg.solve(grams, moments.T[..., None])[..., 0])
    np.testing.assert_allclose(packed.T, np.linalg.inv(grams)[:, *lower])


def test_a_repeated_term_gets_no_coefficient():
    solution = kernels.solve_all(np.full((3, 1), 2.0), np.full((2, 1), 6.0))
    np.testing.assert_allclose(solution, [[3, 0]])


def test_residuals_are_those_of_leaving_each_cell_out():
    rng = np.random.default_rng(1)
    basis, y = plain_basis(rng.normal(size=(12, 2))), rng.normal(size=(1, 12))
    kept = (np.arange(12) > 1).astype(np.float32)[None]
    squares = squared_residuals(y, kept, np.ones(1), basis)[1][0]
    for cell in range(12):
        others = (kept[0] > 0) & (np.arange(12) != cell)
        design, row = basis.design[others], basis.design[cell]
        residual = y[0, cell] - row @ np.linalg.lstsq(design, y[0, others])[0]
        variance = 1 + row @ np.linalg.solve(design.T @ design, row)
        assert squares[cell] == pytest.approx(residual**2 / variance)


def test_the_weights_consistency_factor():
    from scipy.special import ndtri

    squares = ndtri((np.arange(100_000) + 0.5) / 100_000)[None] ** 2
    sums = kernels.weigh(squares, np.ones_like(squares), np.ones(100_000), np.ones(1))[1]
    assert sums[3, 0] / sums[2, 0] == pytest.approx(CONSISTENCY, abs=1e-3)


def test_trimming_finds_the_subset_that_exhaustive_search_finds():
    rng = np.random.default_rng(2)
    basis = plain_basis(rng.normal(size=(12, 2)), coverage=0.75)
    y = rng.normal(0, 3, (40, 3)) @ basis.design.T + rng.normal(0, 0.1, (40, 12))
    y += rng.permuted(np.tile(np.arange(12) < 3, (40, 1)), axis=1) * rng.uniform(5, 9, y.shape)
    subsets = np.array(list(combinations(range(12), 9)))
    losses = [np.linalg.lstsq(basis.design[subset], y[:, subset].T)[1] for subset in subsets]
    kept = trimmed_start(y, basis, 0.1)[0]
    best = subsets[np.argmin(losses, axis=0)]
    assert [np.flatnonzero(line).tolist() for line in kept] == best.tolist()
