"""The kernels and formulas of bayes-spectral, against slow plain references."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from arraywise_plugins.bayes_spectral.calibration import choose_cells
from arraywise_plugins.bayes_spectral.covariance.model import FullCovariance
from arraywise_plugins.bayes_spectral.factors.model import Factors
from arraywise_plugins.bayes_spectral.gaps import Gaps, sample_rows
from arraywise_plugins.bayes_spectral.rank import log_evidence, rank_posterior
from arraywise_plugins.missingness import Detection

NORMAL = 1e12  # Degrees of freedom.
cases = st.tuples(st.integers(0, 999), st.integers(1, 30), st.integers(2, 25), st.floats(0, 0.9))


def draw_case(seed, rows, columns, share):
    rng = np.random.default_rng(seed)
    loadings, noise = rng.standard_normal((columns, 3)), rng.uniform(0.2, 1, columns)
    mean, covariance = rng.standard_normal(columns), loadings @ loadings.T + np.diag(noise)
    x = rng.multivariate_normal(mean, covariance, rows)
    x[rng.random(x.shape) < share] = np.nan
    full = FullCovariance(mean, np.linalg.inv(covariance), NORMAL)
    factored = Factors(mean, loadings, noise, np.zeros(columns), np.zeros((3, 3)), NORMAL)
    return x, covariance, full, factored


def condition_plainly(row, mean, covariance):
    gaps = np.isnan(row)
    across = covariance[~gaps][:, gaps]
    slopes = np.linalg.solve(covariance[~gaps][:, ~gaps], across)
    return mean[gaps] + (row - mean)[~gaps] @ slopes, covariance[gaps][:, gaps] - across.T @ slopes


@given(cases)
def test_both_forms_give_the_conditional_normal(case):
    x, covariance, full, factored = draw_case(*case)
    means, blocks = zip(*(condition_plainly(r, full.mean, covariance) for r in x), strict=True)
    spread = np.zeros_like(covariance)
    for row, block in zip(x, blocks, strict=True):
        spread[np.ix_(np.isnan(row), np.isnan(row))] += block
    solution = full.solve(Gaps.of(x))
    np.testing.assert_allclose(solution.conditional.fills, np.concatenate(means), atol=1e-9)
    variances = np.concatenate([np.diag(block) for block in blocks])
    np.testing.assert_allclose(solution.conditional.variance, variances, rtol=1e-8)
    np.testing.assert_allclose(solution.spread, np.tril(spread), atol=1e-9)
    fills = factored.condition(Gaps.of(x)).fills
    np.testing.assert_allclose(fills, np.concatenate(means), atol=1e-9)


def test_leave_one_out_equals_hiding_each_cell():
    x, covariance, full, _ = draw_case(1, 6, 8, 0.3)
    scores = full.leave_one_out(Gaps.of(x))
    assert (np.isnan(scores) == np.isnan(x)).all()
    for row, column in np.argwhere(~np.isnan(x)):
        hidden = np.where(np.arange(8) == column, np.nan, x[row])
        mean, block = condition_plainly(hidden, full.mean, covariance)
        at = np.isnan(hidden[:column]).sum()
        expected = (x[row, column] - mean[at]) / np.sqrt(block[at, at])
        assert scores[row, column] == pytest.approx(expected)


@pytest.mark.parametrize("detected", [False, True])
def test_a_censored_gap_matches_quadrature(detected):
    covariance = np.array([[1.0, 0.6], [0.6, 2.0]])
    model = FullCovariance(np.zeros(2), np.linalg.inv(covariance), NORMAL)
    curve = Detection(np.full(2, -0.3), np.full(2, 0.5), np.full(2, 0.1))
    gaps = Gaps.of(np.array([[0.5, np.nan]]), np.array([[False, detected]]))
    grid = np.linspace(-12, 12, 20001)
    missing = 0.1 + 0.9 * ndtr((-0.3 - grid) / 0.5)
    weights = np.exp(-((grid - 0.3) ** 2) / (2 * 1.64)) * (1 - missing if detected else missing)
    mean = np.average(grid, weights=weights)
    terms = curve.terms(gaps.rows, gaps.columns, np.array([-1.0 if detected else 1.0]))
    found = model.condition(replace(gaps, terms=terms))
    assert found.fills[0] == pytest.approx(mean)
    assert found.variance[0] == pytest.approx(np.average((grid - mean) ** 2, weights=weights))


def test_evidence_is_minkas():
    reference = pytest.importorskip("sklearn.decomposition._pca")._assess_dimension
    spectrum = np.sort(np.random.default_rng(0).gamma(1, size=12))[::-1]
    expected = [reference(spectrum, rank, 80) for rank in range(1, 12)]
    np.testing.assert_allclose(log_evidence(spectrum, 80)[1:], expected)


def test_a_flat_tail_holds_no_component():
    assert rank_posterior(np.array([9.0, 5.0, *[1.0] * 8]), 200, 1.0).argmax() == 2


@given(cases)
def test_held_out_cells_leave_every_row_and_column_a_value(case):
    x = draw_case(*case)[0]
    x[0, 0] = 1.0
    hidden, seen = choose_cells(x, np.random.default_rng(0)), ~np.isnan(x)
    assert seen.flat[hidden].all()
    seen.flat[hidden] = False
    for axis in (0, 1):
        assert (seen.any(axis) == (~np.isnan(x)).any(axis)).all()


@given(st.integers(1, 5000), st.integers(1, 700))
def test_sampled_rows_are_distinct_and_in_range(count, most):
    rows = sample_rows(count, most)
    assert 0 < len(rows) <= most
    assert (np.diff(rows) > 0).all()
    assert rows[-1] < count


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_are_mostly_gaps_agree_with_the_plain_formulas(seed):
    """Full, middling, sparse and empty rows together, so that both ways of solving are taken."""
    x, covariance, full, _ = draw_case(seed, 150, 37, 0)
    x[np.random.default_rng(seed).random(x.shape) < np.linspace(-0.1, 1.1, 150)[:, None]] = np.nan
    gaps = Gaps.of(x)
    assert 16 < full._first_sparse(gaps, gaps.order) < 120
    means, blocks = zip(*(condition_plainly(r, full.mean, covariance) for r in x), strict=True)
    spread, distances = np.zeros_like(covariance), []
    for row, block in zip(x - full.mean, blocks, strict=True):
        seen = ~np.isnan(row)
        spread[np.ix_(~seen, ~seen)] += block
        distances.append(row[seen] @ np.linalg.solve(covariance[seen][:, seen], row[seen]))

    for found in (full.solve(gaps), full.solve(gaps, with_variances=False)):
        np.testing.assert_allclose(found.conditional.fills, np.concatenate(means), atol=1e-9)
        np.testing.assert_allclose(found.distance, distances, atol=1e-9)
        np.testing.assert_allclose(found.spread, np.tril(spread), atol=1e-9)

    shifts, places = np.empty((1, len(gaps.flat))), np.zeros(len(x), int)
    deviations = gaps.filled(3.0)[gaps.order] - full.mean
    distance, log_determinant = full.shift(gaps, gaps.order, deviations, shifts, places)
    np.testing.assert_allclose(3 + shifts[0], np.concatenate(means), atol=1e-9)
    np.testing.assert_allclose(distance, np.array(distances)[gaps.order], atol=1e-8)
    expected = np.array([-np.linalg.slogdet(block)[1] for block in blocks])
    np.testing.assert_allclose(log_determinant, expected[gaps.order], atol=1e-8)
