"""bayes-spectral as a user calls it, against planted answers."""

import numpy as np
import pytest

import arraywise as aw
from arraywise_core import Matrix
from arraywise_core.calls import Request
from arraywise_engine.engine import Engine
from arraywise_engine.threads import ThreadExecutor


def plant(rows, columns, rank=3, noise=0.3, share=0.2, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, columns))
    x += noise * rng.standard_normal(x.shape)
    return x, np.where(rng.random(x.shape) < share, np.nan, x)


def proteome(rows=600, columns=12, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(25, 2, (rows, 1)) + rng.normal(0, 0.7, (rows, columns)), rng


def errors(completed, truth, given):
    return (completed - truth)[np.isnan(given) & ~np.isnan(completed)]


def rmse(*arguments):
    return np.sqrt(np.mean(errors(*arguments) ** 2))


@pytest.mark.parametrize("effort", ["default", "fast"])
@pytest.mark.parametrize("shape", [(800, 25), (25, 800), (90, 80)])
def test_reaches_the_noise_and_knows_it(shape, effort):
    x, y = plant(*shape)
    result = aw.impute(y, effort=effort)
    error = rmse(result.completed, x, y)
    assert error < 0.3 * 1.2
    assert (result.rank, result.converged, result.censored_share) == (3, True, 0)
    assert result.rank_posterior.probability.sum() == pytest.approx(1)
    assert result.expected_rmse == pytest.approx(error, rel=0.15)
    baseline = rmse(np.broadcast_to(np.nanmean(y, 1, keepdims=True), shape), x, y)
    assert result.baseline_rmse == pytest.approx(baseline, rel=0.08)
    assert (
        0.92 < np.mean(abs(errors(result.completed, x, y)) < 1.96 * result.sd[np.isnan(y)]) < 0.98
    )


@pytest.mark.parametrize(("shape", "share"), [((60, 12), 0.15), ((300, 60), 0.7)])
def test_noise_free_data_come_back_exactly(shape, share):
    x, y = plant(*shape, noise=0, share=share)
    result = aw.impute(y)
    assert result.converged
    assert rmse(result.completed, x, y) < 1e-4


def test_columns_in_mixed_units():
    (x, y), units = plant(400, 10), 10.0 ** np.arange(-4, 6)
    result = aw.impute((y + 3) * units)
    assert rmse(result.completed / units - 3, x, y) < 1.05 * rmse(aw.impute(y).completed, x, y)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (5, 1), (2, 2), (3, 2), (6, 4), (4, 6)])
def test_tiny_matrices(shape):
    x, y = plant(*shape, share=0)
    if min(shape) > 1:
        y[1, 1] = np.nan
    result = aw.impute(y)
    assert result.converged
    assert (abs(result.completed - x) <= 5 * result.sd).all()
    assert np.isfinite(result.draws(2)).all()


@pytest.mark.parametrize(("factor", "constant"), [(1e-6, 0), (1e9, 0), (1, 1000)])
@pytest.mark.parametrize("censored", [False, True])
def test_follows_a_change_of_units(factor, constant, censored):
    x, y = plant(150, 12)
    y[censored & (x < -1.5)] = np.nan
    plain, changed = (aw.impute(v, transform="none") for v in (y, y * factor + constant))
    np.testing.assert_allclose((changed.completed - constant) / factor, plain.completed, atol=1e-7)
    np.testing.assert_allclose(changed.sd / factor, plain.sd, atol=1e-7)


def test_any_number_of_threads_gives_the_same_bits():
    request = Request("impute", Matrix(plant(2500, 30)[1]))
    one, three = (Engine(executor=ThreadExecutor(n)).run(request).arrays for n in (1, 3))
    for name in ("completed", "sd"):
        np.testing.assert_array_equal(one[name].values, three[name].values)


def test_mixtures_find_clusters_with_their_own_structure():
    parts = [plant(400, 12, rank=2, seed=seed) for seed in range(4)]
    x, y = (np.vstack(side) for side in zip(*parts, strict=True))
    default, fast = (aw.impute(y, effort=effort).completed for effort in ("default", "fast"))
    assert rmse(default, x, y) < 0.8 * rmse(fast, x, y)


def test_the_order_of_rows_is_used_for_the_fitted_matrix_alone():
    x, y = plant(600, 15, noise=0.05)
    smooth = np.sin(np.arange(600)[:, None] / 6 * np.linspace(1, 2, 15) + np.arange(15))
    x, y = x + smooth, y + smooth
    result = aw.impute(y)
    assert any("adjacent rows" in note for note in result.notes)
    assert rmse(result.completed, x, y) < 0.7 * rmse(aw.impute(y, effort="fast").completed, x, y)
    np.testing.assert_allclose(result.impute(y, axis="rows").completed, result.completed)
    alone, together = (result.impute(y[:n], axis="rows").completed for n in (1, 50))
    np.testing.assert_allclose(alone[0], together[0])


def test_a_wild_cell_is_flagged_and_harms_no_other_row():
    x, y = plant(300, 12)
    clean = rmse(aw.impute(y).completed[1:], x[1:], y[1:])
    y[0, 3] = 1e8
    result = aw.impute(y, consistency=True)
    assert rmse(result.completed[1:], x[1:], y[1:]) < 1.05 * clean
    assert abs(errors(result.completed, x, y)).max() < 100
    assert np.nanargmax(abs(result.consistency)) == 3
    assert np.nanstd(result.consistency[1:]) == pytest.approx(1, abs=0.2)


# In a wide matrix each feature has its own mean, so one that is seldom detected stays too high.
@pytest.mark.parametrize(("shape", "most_bias"), [((600, 12), 0.25), ((80, 200), 0.6)])
def test_detection_limit(shape, most_bias):
    x, rng = proteome(*shape)
    below = x + 0.5 * rng.standard_normal(shape) < 23
    y = np.where(below | (rng.random(shape) < 0.05), np.nan, x)
    result, ignoring = aw.impute(y), aw.impute(y, censoring="none")
    error = rmse(result.completed, x, y)
    assert error < 0.85 * rmse(ignoring.completed, x, y)
    assert abs(errors(result.completed, x, y).mean()) < most_bias * error
    assert result.censored_share == pytest.approx(below[result.missing].mean(), abs=0.1)
    chances = np.interp([21, 23, 27], result.detection.value, result.detection.probability)
    np.testing.assert_allclose(chances, [1, 0.525, 0.05], atol=0.12)


def test_gaps_marked_at_random_are_not_pulled_down():
    x, rng = proteome()
    y = np.where(x < 23, np.nan, x)
    hidden = (rng.random(x.shape) < 0.1) & (x < 24) & ((x >= 23).sum(axis=1, keepdims=True) > 4)
    hidden &= x >= 23
    y[hidden] = np.nan
    marked, unmarked = (aw.impute(y, at_random=mask).completed for mask in (hidden, None))
    assert (marked - unmarked)[hidden].mean() > 0.5
    assert abs((marked - x)[hidden].mean()) < abs((unmarked - x)[hidden].mean())


def test_random_gaps_get_a_flat_curve():
    x, rng = proteome()
    result = aw.impute(np.where(rng.random(x.shape) < 0.3, np.nan, x))
    assert result.censored_share == 0
    np.testing.assert_allclose(result.detection.probability, 0.3, atol=0.02)


@pytest.mark.parametrize("shape", [(600, 12), (30, 40)])
def test_a_feature_absent_from_a_group_is_low_there(shape):
    x, rng = proteome(*shape)
    half = shape[1] // 2
    x[0] += 28 - x[0].mean()
    y = np.where(rng.random(shape) < 0.1, np.nan, x)
    y[0, :half] = np.nan
    plain, grouped = (aw.impute(y, groups=g) for g in (None, ["a"] * half + ["b"] * half))
    assert plain.completed[0, :half].min() > 26
    assert grouped.completed[0, :half].max() < np.nanquantile(y, 0.1)
    assert np.mean(grouped.draws(10), axis=0)[0, :half].max() < 24
    np.testing.assert_allclose(grouped.completed[1:], plain.completed[1:])


@pytest.mark.parametrize("shape", [(400, 12), (40, 60)])
def test_draws_scatter_around_the_fills_by_their_sd(shape):
    y = plant(*shape)[1]
    result, gaps = aw.impute(y), np.isnan(y)
    draws = np.array(result.draws(40))
    assert (draws[:, ~gaps] == y[~gaps]).all()
    scores = (draws - result.completed)[:, gaps] / result.sd[gaps]
    assert scores.std() == pytest.approx(1, abs=0.05)
    assert scores.mean(axis=0).std() == pytest.approx(40**-0.5, rel=0.15)


@pytest.mark.parametrize("axis", ["rows", "columns"])
@pytest.mark.parametrize("shape", [(400, 40), (40, 400)])
def test_a_saved_model_fills_new_data(shape, axis, tmp_path):
    x, y = plant(*shape)
    is_new = np.arange(shape[axis == "columns"]) % 4 == 0
    new, old = ((m, ...) if axis == "rows" else (..., m) for m in (is_new, ~is_new))
    fitted = aw.impute(y[old])
    fitted.save(tmp_path / "model")
    result = aw.load_model(tmp_path / "model").impute(y[new], axis=axis)
    np.testing.assert_array_equal(result.completed, fitted.impute(y[new], axis=axis).completed)
    error = rmse(result.completed, x[new], y[new])
    assert error < 0.3 * 1.25
    assert result.expected_rmse == pytest.approx(error, rel=0.2)


def test_truncated_is_the_papers_loop():
    y = plant(60, 10)[1]
    expected = np.where(np.isnan(y), np.nanmean(y, axis=0), y)
    for _ in range(3):
        u, d, vt = np.linalg.svd(expected - expected.mean(axis=0), full_matrices=False)
        expected = np.where(np.isnan(y), expected.mean(axis=0) + u[:, :3] * d[:3] @ vt[:3], y)
    with pytest.warns(aw.ConvergenceWarning):
        result = aw.impute(y, estimate="truncated", rank=3, max_iterations=3)
    np.testing.assert_allclose(result.completed, expected)


@pytest.mark.parametrize("effort", ["default", "fast"])
@pytest.mark.parametrize(
    ("rows", "columns", "share"), [(300, 30, 0.5), (700, 70, 0.3), (1200, 60, 0.65), (60, 900, 0.5)]
)
def test_many_gaps_do_not_inflate_the_rank(rows, columns, share, effort):
    _, y = plant(rows, columns, rank=5, noise=1, share=share)
    result = aw.impute(y, effort=effort)
    assert result.rank == 5
    assert np.argmax(result.rank_posterior.probability) == 5


@pytest.mark.parametrize(("rank", "least", "most"), [(4, 4, 32), (40, 40, 44)])
def test_the_factor_form_grows_for_signal_but_not_for_censoring(rank, least, most, monkeypatch):
    monkeypatch.setattr("arraywise_plugins.bayes_spectral.selection._MOST_COLUMNS", 0)
    rng = np.random.default_rng(0)
    x = plant(900, 220, rank=rank)[0] / rank**0.5 + rng.normal(0, 1 if rank > 4 else 3, (900, 1))
    limit = np.quantile(x, 0.1 if rank > 4 else 0.5) + rng.normal(0, 0.3, x.shape)
    assert least <= aw.impute(np.where(x < limit, np.nan, x), effort="fast").rank <= most


@pytest.mark.parametrize("slip", [1e9, 1e30])
@pytest.mark.parametrize("shape", [(300, 60), (70, 400)])
def test_enormous_cells_do_not_upset_the_factor_form(shape, slip):
    x, y = plant(*shape, share=0.45)
    slipped = y.copy()
    slipped.flat[np.flatnonzero(~np.isnan(y))[::3001]] = slip
    assert rmse(aw.impute(slipped).completed, x, y) < 2 * rmse(aw.impute(y).completed, x, y)


def test_factors_find_components_of_ever_smaller_strength(monkeypatch):
    monkeypatch.setattr("arraywise_plugins.bayes_spectral.selection._MOST_COLUMNS", 0)
    rng = np.random.default_rng(3)
    x = (rng.normal(size=(150, 14)) * 0.45 ** np.arange(14)) @ rng.normal(size=(14, 60))
    y = np.where(rng.random(x.shape) < 0.4, np.nan, x + rng.normal(0, 1e-5, x.shape))
    assert rmse(aw.impute(y).completed, x, y) < 2e-4


@pytest.mark.parametrize("seed", range(2))
def test_many_random_gaps_in_skewed_quiet_data_are_not_censored(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 1, (200, 6)) @ rng.lognormal(0, 1, (6, 80))
    y = np.where(rng.random(x.shape) < 0.8, np.nan, x + rng.normal(0, 0.05, x.shape))
    assert aw.impute(y, transform="none", effort="fast").limit_of == "none"


def test_a_given_rank():
    x, y = plant(200, 10)
    too_few, enough = (rmse(aw.impute(y, rank=rank).completed, x, y) for rank in (1, 3))
    assert enough < 0.5 * too_few
    with pytest.raises(aw.InputError, match="the largest possible is 9"):
        aw.impute(y, rank=10)


@pytest.mark.parametrize("shape", [(12, 12), (12, 60), (60, 20), (900, 15)])
def test_features_in_units_of_their_own(shape, tmp_path):
    x, y = plant(*shape, rank=2, share=0.15)
    units = 10 ** np.random.default_rng(1).uniform(-2, 4, (len(x), 1))
    units = np.sort(units, axis=0) if len(x) == 60 else units
    result = aw.impute((y + 3) * units, transform="none")
    assert result.converged
    assert rmse(result.completed / units - 3, x, y) < 1.3 * rmse(aw.impute(y).completed, x, y)
    assert np.median((result.sd / units)[result.missing]) < 1.5 * x.std()
    assert len(x) < 20 or result.rank == 2
    result.save(tmp_path / "model")
    again = aw.load_model(tmp_path / "model").impute((y[:, :3] + 3) * units, axis="columns")
    np.testing.assert_allclose(again.completed, result.completed[:, :3], rtol=1e-6)


@pytest.mark.parametrize("shape", [(10, 5), (12, 12)])
def test_a_tiny_matrix_of_levels_and_noise_is_filled_as_well_as_by_row_means(shape):
    ours, means = [], []
    for seed in range(10):
        x, rng = proteome(*shape, seed)
        y = np.where((rng.random(shape) < 0.2) & (np.arange(shape[1]) > 0), np.nan, x)
        ours.append(rmse(aw.impute(y).completed, x, y))
        means.append(rmse(np.broadcast_to(np.nanmean(y, 1, keepdims=True), shape), x, y))
    assert np.mean(ours) < 1.06 * np.mean(means)


def test_rows_far_below_the_limit_are_filled_there():
    x, _ = plant(500, 200, rank=2)
    x = x / 2 + np.random.default_rng(1).normal(0, 2, (500, 1))
    y = np.where(x + np.random.default_rng(2).normal(0, 0.5, x.shape) < 0, np.nan, x)
    result, deep = aw.impute(y), np.isnan(y).mean(axis=1) > 0.9
    assert result.form == "factors"
    assert abs(errors(result.completed[deep], x[deep], y[deep]).mean()) < 0.3


@pytest.mark.parametrize(("count", "least", "most"), [(1, 0.25, 0.4), (120, 2, 9)])
def test_expected_error_counts_gross_errors_that_recur(count, least, most):
    y, rng = plant(600, 20, rank=1)[1], np.random.default_rng(1)
    y.flat[rng.choice(np.flatnonzero(~np.isnan(y)), count)] = 60
    assert least < aw.impute(y).expected_rmse < most


def test_the_rank_of_a_wide_matrix_whose_features_differ_in_noise():
    x, y = plant(40, 1500, noise=0)
    noise = np.random.default_rng(1).normal(size=x.shape) * np.geomspace(0.2, 1, 40)[:, None]
    assert aw.impute(y + noise, effort="fast").rank == 3
