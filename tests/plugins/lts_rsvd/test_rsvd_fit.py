"""The fit, against planted answers and the plain SVD."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import arraywise as aw
from arraywise.embedded import EmbeddedSession
from arraywise_engine.engine import Engine
from arraywise_engine.threads import ThreadExecutor
from planted import planted
from rsvd_data import contaminated

pytestmark = pytest.mark.filterwarnings("error")

CENTERS = ["row", "column", "both", "grand", "none"]
TALL_AND_WIDE = pytest.mark.parametrize("shape", [(400, 50), (50, 400)], ids=["tall", "wide"])


@TALL_AND_WIDE
@pytest.mark.parametrize(
    "damage",
    [
        {},
        {"cells": 0.2},
        {"columns": 0.15},
        {"rows": 0.15},
        {"columns": 0.15, "shifted": False},
        {"rows": 0.15, "shifted": False},
        {"cells": 0.1, "columns": 0.1, "rows": 0.1},
    ],
    ids=str,
)
def test_error_is_near_the_oracles_and_the_damage_is_flagged(shape, damage):
    data = contaminated(shape, **damage)
    minorities = len(damage.keys() & {"rows", "columns"}) * damage.get("shifted", True)
    assert aw.robust_svd(data.x, center="none").rank == 3 + minorities
    fit = aw.robust_svd(data.x, rank=3, center="none")
    assert data.error(fit.fitted) < 1.05 * data.oracle_error()
    assert fit.outlying_rows[data.rows].all()
    assert fit.outlying_columns[data.columns].all()
    assert fit.outlying_rows[~data.rows].mean() < 0.05
    assert fit.outlying_columns[~data.columns].mean() < 0.05
    observed = ~np.isnan(data.x[data.good])
    assert (fit.outlying_cells != data.cells)[data.good][observed].mean() < 0.015


@pytest.mark.parametrize(
    ("shape", "cells", "sign"), [((400, 90), 0.38, 1), ((300, 70), 0.35, -1), ((80, 300), 0.35, 1)]
)
def test_a_third_of_the_cells_may_be_bad_on_one_side(shape, cells, sign):
    for seed in range(2):
        data = contaminated(shape, cells=cells, seed=seed)
        fitted = sign * aw.robust_svd(sign * data.x, rank=3).fitted
        # By chance, half the cells of an odd row are bad, and that row is lost.
        assert data.error(fitted) < 2 * data.oracle_error()


def test_thin_matrices_are_near_the_oracle_too():
    draws = [contaminated((2000, 12), cells=0.1, gaps=0.1, seed=seed) for seed in range(4)]
    fits = [aw.robust_svd(data.x, center="none") for data in draws]
    errors = [data.error(fit.fitted) for data, fit in zip(draws, fits, strict=True)]
    assert np.linalg.norm(errors) < 1.1 * np.linalg.norm([data.oracle_error() for data in draws])


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_column_recovers_from_a_marker_that_made_a_whole_module_look_bad(seed):
    x, signal, _ = planted(rows=150)
    x += 20 * (np.random.default_rng(seed).random(x.shape) < 0.04)
    assert np.abs(aw.robust_svd(x).fitted - signal).max() < 0.6


@TALL_AND_WIDE
@pytest.mark.parametrize("axis", ["rows", "columns"])
def test_a_shift_in_three_tenths_does_not_crowd_out_a_strong_component(shape, axis):
    data = contaminated(shape, **{axis: 0.3})
    fit = aw.robust_svd(data.x, rank=3, center="none")
    assert data.error(fit.fitted) < 1.1 * data.oracle_error()
    assert getattr(fit, f"left_out_{axis}")[getattr(data, axis)].mean() > 0.9


def test_three_treated_of_ten_come_before_weak_components():
    rng, treated = np.random.default_rng(0), np.arange(10) < 3
    x = rng.normal(0, 0.6, (2000, 3)) @ rng.normal(size=(3, 10)) + rng.normal(size=(2000, 10))
    x[:, treated] += rng.normal(0, 5, (2000, 1))
    assert np.corrcoef(aw.robust_svd(x, rank=2).column_markers[:, 0], treated)[0, 1] ** 2 > 0.9


def test_the_component_of_a_few_features_adds_no_noise_to_the_others():
    data = contaminated((1000, 60), rows=0.15)
    fit = aw.robust_svd(data.x, center="none")
    assert fit.rank == 4
    assert data.error(fit.fitted) < 1.04 * data.oracle_error()
    assert np.nanstd((data.x - fit.fitted)[data.rows]) < 1.1


def test_smooth_spectra_are_not_flagged_for_their_faintest_components():
    rng, axis = np.random.default_rng(0), np.linspace(0, np.pi, 250)
    waves = np.cos(np.outer(axis, np.arange(60))) * 0.6 ** np.arange(60)
    x = waves @ rng.standard_t(4, (60, 40)).clip(-3.5, 3.5)
    x[:, 5] += np.sin(7.3 * axis**2) / 2
    assert np.flatnonzero(aw.robust_svd(x).outlying_columns).tolist() == [5]


def test_low_coverage_withstands_a_large_minority():
    data = contaminated(columns=0.4)
    fit = aw.robust_svd(data.x, rank=3, center="none", coverage=0.5)
    assert data.error(fit.fitted) < 1.1 * data.oracle_error()


@TALL_AND_WIDE
@pytest.mark.parametrize("center", ["row", "column", "none"])
def test_without_trimming_it_is_the_plain_svd(shape, center):
    x = contaminated(shape, gaps=0).x + 2
    axis = {"row": 1, "column": 0}.get(center)
    mean = 0 if axis is None else x.mean(axis=axis, keepdims=True)
    u, d, vt = np.linalg.svd(x - mean, full_matrices=False)
    fit = aw.robust_svd(x, rank=3, center=center, coverage=1, cell_coverage=1)
    np.testing.assert_allclose(fit.d, d[:3], rtol=2e-3)
    np.testing.assert_allclose(fit.fitted, mean + u[:, :3] * d[:3] @ vt[:3], atol=0.05)
    np.testing.assert_allclose(fit.variance_share, d[:3] ** 2 / np.sum(d**2), rtol=0.01)
    np.testing.assert_allclose(fit.scree["d"], d[: len(fit.scree)], rtol=0.03)


@TALL_AND_WIDE
@pytest.mark.parametrize("center", CENTERS)
def test_exact_data_are_recovered_exactly(shape, center):
    data = contaminated(shape, cells=0.05, gaps=0.4, noise=0)
    rng = np.random.default_rng(1)
    level = {
        "row": rng.normal(20, 5, (shape[0], 1)),
        "column": rng.normal(20, 5, (1, shape[1])),
        "both": rng.normal(20, 5, (shape[0], 1)) + rng.normal(0, 5, shape[1]),
        "grand": 20,
        "none": 0,
    }[center]
    fit = aw.robust_svd(data.x + level, center=center)
    assert fit.rank == 3
    np.testing.assert_allclose(fit.fitted, data.signal + level, atol=1e-5)
    assert np.array_equal(fit.outlying_cells, data.cells & ~np.isnan(data.x))
    np.testing.assert_allclose(fit.cleaned, data.signal + level, atol=1e-5)


@pytest.mark.parametrize("shape", [(600, 40), (600, 15), (40, 600)])
def test_flags_are_calibrated_when_features_differ_in_noise(shape):
    data = contaminated(shape, noise=np.exp(np.random.default_rng(2).normal(0, 0.7, (shape[0], 1))))
    fit = aw.robust_svd(data.x)
    assert fit.rank == 3
    assert fit.outlying_columns.mean() <= 0.03
    assert fit.outlying_cells.mean() <= 0.015
    assert 0.85 < np.nanstd(fit.residuals) < 1.1
    assert np.array_equal(fit.outlying_cells, np.abs(fit.residuals) > fit.cell_cutoff)


@pytest.mark.parametrize("rank", [1, 6, 12])
def test_the_rank_is_found(rank):
    assert aw.robust_svd(contaminated((300, 60), rank=rank, cells=0.03).x).rank == rank


def test_a_sample_far_along_a_component_is_flagged_by_its_score():
    data = contaminated()
    data.x[:, 7] += 15 * data.signal[:, 7]
    fit = aw.robust_svd(data.x, rank=3)
    assert fit.column_score_distance[7] > fit.column_score_cutoff
    assert fit.column_orthogonal_distance[7] < fit.column_orthogonal_cutoff
    clean = aw.robust_svd(contaminated().x, rank=3)
    np.testing.assert_allclose(fit.robust_d, clean.d, rtol=0.1)


def test_wild_rows_and_columns_do_not_inflate_the_singular_values():
    data, rng = contaminated(), np.random.default_rng(3)
    clean = aw.robust_svd(data.x, rank=3)
    data.x[:, :2] = rng.normal(0, 1e6, (400, 2))
    data.x[:10] = rng.normal(0, 1e6, (10, 50))
    data.x[10] = np.nan
    data.x[10, 5:8] = 1, 2, 1e9
    np.testing.assert_allclose(aw.robust_svd(data.x, rank=3).d, clean.d, rtol=0.08)


@pytest.mark.parametrize(("groups", "size"), [(2, 10), (4, 3), (6, 5)])
def test_equal_groups_are_structure_and_not_outliers(groups, size):
    rng = np.random.default_rng(4)
    x = np.repeat(rng.normal(0, 2, (500, groups)), size, axis=1)
    fit = aw.robust_svd(x + rng.normal(size=x.shape))
    assert fit.rank == groups - 1
    assert not fit.outlying_columns.any()


def test_a_minority_gets_a_component_that_the_majority_does_not_need():
    data = contaminated(rows=0.1)
    fit = aw.robust_svd(data.x, rank=4)
    assert np.nanstd((data.x - fit.fitted)[data.rows]) < 1.1


@TALL_AND_WIDE
def test_constant_and_nearly_empty_rows_do_no_harm(shape):
    data = contaminated(shape)
    extra = np.full((30, shape[1]), 7.0)
    extra[10:20, :4] = 90
    extra[20:, 2:], extra[20:, 1], extra[25:, 0] = np.nan, 9, np.nan
    fit = aw.robust_svd(np.vstack([data.x, extra]), rank=3)
    alone = aw.robust_svd(data.x, rank=3)
    assert data.error(fit.fitted[: shape[0]]) < 1.02 * data.error(alone.fitted)
    np.testing.assert_allclose(fit.fitted[-30:-10], 7, atol=1e-6)
    assert fit.outlying_cells[-20:-10, :4].all()
    assert np.abs(fit.fitted[-10:] - 8).max() < 10


def test_sparse_counts_are_not_trimmed_to_zero():
    rng = np.random.default_rng(5)
    rate = np.exp(-1.5 + rng.normal(0, 0.7, (400, 1)) @ rng.normal(size=(1, 60)))
    fit = aw.robust_svd(rng.poisson(rate), rank=1)
    assert np.corrcoef(fit.fitted.ravel(), rate.ravel())[0, 1] > 0.7
    assert any("sparse" in note for note in fit.notes)


@TALL_AND_WIDE
def test_scaling_frees_the_markers_from_the_rows_units(shape):
    x = contaminated(shape, cells=0.05).x
    units = 10 ** np.random.default_rng(6).uniform(-4, 4, (shape[0], 1))
    plain, mixed = (aw.robust_svd(values, scale=True) for values in (x, x * units))
    np.testing.assert_allclose(mixed.column_markers, plain.column_markers, atol=1e-6)
    np.testing.assert_allclose(mixed.fitted / units, plain.fitted, atol=1e-6)
    u = mixed.u / mixed.scale[:, None]
    np.testing.assert_allclose(u.T @ u, np.eye(3), atol=1e-10)


@given(
    rows=st.integers(8, 70),
    columns=st.integers(8, 70),
    center=st.sampled_from(CENTERS),
    factor=st.sampled_from([1e-6, 1e9]),
    seed=st.integers(0, 1000),
)
def test_factors_are_well_formed_and_follow_the_units(rows, columns, center, factor, seed):
    x = contaminated((rows, columns), rank=2, cells=0.03, seed=seed).x
    shift = 0 if center == "none" else 1000
    fit, moved = (aw.robust_svd(y, rank=2, center=center) for y in (x, (x + shift) * factor))
    np.testing.assert_allclose(fit.u.T @ fit.u, np.eye(2), atol=1e-10)
    np.testing.assert_allclose(fit.v.T @ fit.v, np.eye(2), atol=1e-10)
    assert fit.d[0] >= fit.d[1] > 0
    np.testing.assert_allclose(fit.center + fit.u * fit.d @ fit.v.T, fit.fitted, atol=1e-9)
    np.testing.assert_allclose(moved.fitted / factor - shift, fit.fitted, atol=1e-5)
    np.testing.assert_allclose(moved.u, fit.u, atol=1e-6)
    assert np.array_equal(moved.outlying_cells, fit.outlying_cells)


def test_threads_change_nothing():
    x = contaminated((2500, 60), cells=0.05, columns=0.1).x
    one, four = (
        EmbeddedSession(Engine(executor=ThreadExecutor(threads))).robust_svd(x)
        for threads in (1, 4)
    )
    for name, array in one.raw.arrays.items():
        np.testing.assert_array_equal(array.values, four.raw.arrays[name].values)


def test_rows_outside_the_pilots_sample_are_judged_too():
    data = contaminated((700, 450), columns=0.15, rows=0.1)
    fit = aw.robust_svd(data.x, rank=3, center="none")
    assert data.error(fit.fitted) < 1.1 * data.oracle_error()
    assert fit.outlying_columns[data.columns].all()


@pytest.mark.parametrize(
    ("center", "largest"), [("row", 5), ("column", 6), ("both", 5), ("none", 6)]
)
def test_the_largest_rank_is_stated_and_reproduces_the_data(center, largest):
    x = np.random.default_rng(7).normal(size=(20, 6))
    with pytest.raises(aw.InputError, match=f"largest possible rank is {largest}$"):
        aw.robust_svd(x, rank=largest + 1, center=center)
    np.testing.assert_allclose(aw.robust_svd(x, rank=largest, center=center).fitted, x, atol=1e-6)


def test_a_constant_matrix_has_a_singular_value_of_zero():
    fit = aw.robust_svd(np.full((9, 5), 3.0))
    assert fit.d == pytest.approx([0])
    np.testing.assert_allclose(fit.fitted, 3)


def test_stopping_early_is_reported():
    with pytest.warns(aw.ConvergenceWarning):
        assert not aw.robust_svd(contaminated().x, max_iterations=1).converged


def test_the_bits_do_not_depend_on_where_arrays_are_allocated():
    rng, held, answers = np.random.default_rng(0), [], set()
    x = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 12)) + rng.normal(0, 0.1, (40, 12))
    allocate = numba.njit(lambda size: np.zeros(size))
    for _ in range(12):
        held.append([allocate(size) for size in rng.integers(2, 40, 400)][:: rng.integers(1, 4)])
        answers.add(aw.robust_svd(x, rank=2).u.tobytes())
    assert len(answers) == 1
