"""The regressions and the objective, against slow and plain ones."""

from itertools import product

import numpy as np
import pytest
from scipy.special import ndtri

from arraywise_core import Matrix
from arraywise_engine.threads import ThreadExecutor
from arraywise_plugins.lts_rsvd import LtsOptions, project, spread
from arraywise_plugins.lts_rsvd.alternation import algebra, kernels
from arraywise_plugins.lts_rsvd.alternation.basis import COST, design_of, halves, with_level
from arraywise_plugins.lts_rsvd.start.growth import robust_start
from arraywise_plugins.lts_rsvd.tall import Tall
from rsvd_data import contaminated


def plain_design(terms):
    ones = np.ones(len(terms))
    return design_of(terms, ones, ones, ones * np.inf)


def fit_rows(y, kept, terms, effort, prior=1e12):
    """In unit noise, with a level and a Gaussian prior on the markers."""
    rank, ones = terms.shape[1] - 1, np.ones(len(y))
    priors = np.full(rank, prior), np.full(rank, 1e6)
    rules = kernels.Rules(*priors, COST, 0.4, effort, halves(len(terms)))
    residuals, expected = y.copy(), np.full((len(y), rank), prior)
    found = kernels.fit_rows(residuals, kept, expected, ones, ones, plain_design(terms), rules)
    return residuals, *found[:2]


@pytest.mark.parametrize("rank", [1, 3, 10])
def test_residuals_are_those_of_leaving_each_cell_out(rank):
    rng = np.random.default_rng(1)
    terms, y = with_level(rng.normal(size=(20, rank)), True), rng.normal(size=(1, 20))
    kept = np.arange(20) > 1
    residuals, _, coefficients = fit_rows(y, kept[None], terms, kernels.KEEP)
    np.testing.assert_allclose(coefficients[0], np.linalg.lstsq(terms[kept], y[0, kept])[0], 1e-6)
    for cell in range(20):
        others = kept & (np.arange(20) != cell)
        design, row = terms[others], terms[cell]
        residual = y[0, cell] - row @ np.linalg.lstsq(design, y[0, others])[0]
        variance = 1 + row @ np.linalg.solve(design.T @ design, row)
        assert residuals[0, cell] == pytest.approx(residual / np.sqrt(variance), rel=1e-5)


@pytest.mark.parametrize("is_centred", [False, True])
def test_markers_are_made_orthonormal_even_if_they_have_fallen_together(is_centred):
    rng = np.random.default_rng(0)
    markers, share = rng.normal(size=(9, 4)), rng.dirichlet(np.ones(9))
    markers[:, 2] = markers[:, 0] - markers[:, 1]
    unit, factors = algebra.orthonormalised(markers, share, is_centred)
    np.testing.assert_allclose((unit.T * share) @ unit, np.eye(4), atol=1e-12)
    np.testing.assert_allclose(unit @ factors, markers - share @ markers * is_centred, atol=1e-12)


def test_the_consistency_factors():
    z = ndtri((np.arange(100_000) + 0.5) / 100_000)
    assert np.mean(z[z**2 < COST] ** 2) == pytest.approx(spread.CONSISTENCY, abs=1e-3)
    design, one = plain_design(np.ones((len(z), 1))), np.ones(1)
    sums = project.reweight(
        z[None], np.ones((1, len(z))), one, np.ones(1, int), design, 0 * one[None]
    )[1]
    assert sums[3, 0] / sums[2, 0] == pytest.approx(project.CONSISTENCY, abs=1e-3)


def test_trimming_finds_the_cells_that_exhaustive_search_finds():
    rng = np.random.default_rng(2)
    terms = with_level(rng.normal(size=(10, 2)), True)
    y = rng.normal(0, 2, (60, 2)) @ terms[:, :2].T + rng.normal(size=(60, 10))
    y += rng.permuted(np.tile(np.arange(10) < 2, (60, 1)), axis=1) * rng.uniform(8, 12, y.shape)
    subsets = np.array([kept for kept in product([False, True], repeat=10) if sum(kept) >= 4])

    def objective(kept):
        gram = terms[kept].T @ terms[kept] + np.diag([1 / 4, 1 / 4, 0])
        moments = y[:, kept] @ terms[kept]
        squares = np.sum(y[:, kept] ** 2, axis=1) - np.vecdot(
            moments @ np.linalg.inv(gram), moments
        )
        return squares + np.linalg.slogdet(gram)[1] + COST * np.sum(~kept)

    best = subsets[np.argmin([objective(kept) for kept in subsets], axis=0)]
    kept = fit_rows(y, y == y, terms, kernels.SEARCH, prior=4.0)[1]
    assert np.mean((kept == best).all(axis=1)) >= 0.95


def spoil(block, rng):
    block.state["kept"] = rng.random(block.values.shape) < 0.9
    return 0


@pytest.mark.parametrize("center", ["row", "column", "both", "grand", "none"])
@pytest.mark.parametrize("shape", [(300, 12), (40, 200)], ids=["thin", "wide"])
def test_each_pass_lowers_the_objective(shape, center):
    rng, options = np.random.default_rng(3), LtsOptions(rank=3, center=center)
    x = contaminated(shape, cells=0.08, noise=np.exp(rng.normal(0, 0.4, (shape[0], 1)))).x
    with ThreadExecutor(1).context(0, lambda *_: None, lambda: None) as context:
        tall = Tall.of(Matrix(x), options, context)
        fit = robust_start(tall, options).fit
        # Away from the optimum, so that markers must move and cells flip.
        moved = fit.basis.markers + rng.normal(0, 0.3, fit.basis.markers.shape)
        fit.next_step = fit.next_step._replace(markers=moved, moved=1.0)
        tall.blocks.sum(spoil, rng)
        objectives = []
        fit.descend(0, 25, lambda _: objectives.append(fit.objective))
    falls = -np.diff(objectives[1:])
    assert falls.sum() > 0.01 * abs(objectives[-1])
    assert falls.min() > -1e-6 * falls.sum()
