"""The test against planted answers, closed forms and limma."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import arraywise as aw
from arraywise_plugins.differential.design import Model
from arraywise_plugins.differential.levels import sample_levels
from arraywise_plugins.differential.regression import Noise, Regression
from planted_differences import CHANGED, ROWS, assert_finds, censored, experiment, noise, run
from r_side import need


def test_the_regression_is_generalised_least_squares():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(9, 3)))[0]
    shared = Noise(rng.uniform(0.5, 2, 9), rng.normal(size=(9, 2)))
    x = np.where(rng.random((30, 9)) < 0.15, np.nan, rng.normal(20, 1, (30, 9)))
    fits = Regression(Model(basis), shared, np.eye(3)).fit(x)
    for i, seen in enumerate(~np.isnan(x)):
        precision = np.linalg.inv(shared.times(np.eye(len(seen)))[np.ix_(seen, seen)])
        covariance = np.linalg.inv(basis[seen].T @ precision @ basis[seen])
        coefficients = covariance @ basis[seen].T @ precision @ x[i, seen]
        residuals = x[i, seen] - basis[seen] @ coefficients
        np.testing.assert_allclose(fits.coefficients[i], coefficients, rtol=1e-6)
        np.testing.assert_allclose(fits.covariance[i], covariance, rtol=1e-5)
        assert fits.squares[i] == pytest.approx(residuals @ precision @ residuals)
        assert fits.df[i] == seen.sum() - 3


def test_absorbed_blocks_are_fitted_as_their_columns_are():
    rng, blocks = np.random.default_rng(20), np.arange(12) // 3
    columns = np.hstack([rng.normal(size=(12, 2)), np.eye(4)[blocks]])
    shared = Noise(rng.uniform(0.5, 2, 12), rng.normal(size=(12, 2)))
    probes = rng.normal(size=(12, 3))
    x = np.where(rng.random((60, 12)) < 0.3, np.nan, rng.normal(20, 1, (60, 12)))
    x[:5] = rng.normal(size=(5, 12))
    plain, absorbed = (
        Regression(Model.of(columns, given), shared, probes=probes) for given in (None, blocks)
    )
    for name in ("pulls", "pull_variance", "squares", "df", "probed"):
        expected = getattr(plain.fit(x), name)
        np.testing.assert_allclose(getattr(absorbed.fit(x), name), expected, atol=1e-4)
    total = absorbed.total_precision(~np.isnan(x))
    np.testing.assert_allclose(total, plain.total_precision(~np.isnan(x)), atol=1e-4)
    np.testing.assert_allclose(np.diag(total), plain.fit(x).pull_variance.sum(axis=0), atol=1e-4)


def test_it_agrees_with_limma_on_complete_independent_samples(tmp_path):
    need("limma")
    rng = np.random.default_rng(1)
    x = noise(rng, 12) + np.outer(CHANGED * rng.normal(0, 1.5, ROWS), np.arange(12) >= 8)
    np.savetxt(tmp_path / "x.txt", x)
    script = """
        fit <- limma::lmFit(as.matrix(read.table("x.txt")), model.matrix(~ gl(3, 4)))
        fit <- limma::eBayes(fit[, 2:3], trend = TRUE)
        write.table(cbind(fit$coefficients[, 2], fit$p.value[, 2], fit$F.p.value), "limma.txt")
    """
    subprocess.run(["Rscript", "-e", script], cwd=tmp_path, check=True)
    difference, p_pair, p_any = pd.read_table(tmp_path / "limma.txt", sep=" ").to_numpy().T
    groups = np.repeat(list("abc"), 4)
    for options, tolerance in (({}, 0.1), ({"level": False, "shared_noise": False}, 0.03)):
        ours = aw.differential(x, groups, **options)
        assert np.abs(ours.differences["c - a"] - difference).mean() < tolerance / 4
        for p, theirs in ((ours.p_values["c - a"], p_pair), (ours.p_value, p_any)):
            assert np.abs(stats.norm.isf(p / 2) - stats.norm.isf(theirs / 2)).mean() < tolerance


@pytest.mark.parametrize(
    ("first", "second", "power"), [(2, 2, 0.3), (3, 3, 0.65), (3, 12, 0.75), (60, 60, 0.8)]
)
def test_censored_designs_of_any_size(first, second, power):
    rng = np.random.default_rng(first + second)
    x, y = experiment(rng, first, second)
    assert_finds(run(censored(rng, x), y), power)


def test_a_poor_run_and_shared_noise_cost_little():
    rng = np.random.default_rng(2)
    x, y = experiment(rng, 5, 5)
    x[:, 0] += rng.normal(0, 1.5, ROWS)
    x += rng.normal(size=(ROWS, 1)) * rng.normal(0, 1, 10)
    result = run(x, y)
    assert_finds(result, 0.9)
    assert result.sample_weights[0] < 0.15 < 0.6 < result.sample_weights[1:].min()
    assert run(x, y, shared_noise=False).discoveries < 0.7 * result.discoveries


def test_shared_noise_in_a_panel_too_small_to_remove_it():
    rng, y, p_values = np.random.default_rng(15), np.arange(40) >= 20, []
    for _ in range(20):
        x = noise(rng, 40)[:40] + rng.normal(0, 0.3, (40, 4)) @ rng.normal(size=(4, 40))
        p_values.extend(run(x, y).p_value)
    assert np.mean(np.array(p_values) < 0.05) < 0.09


def test_shared_noise_in_ratios_that_are_tested_against_zero():
    rng, p_values = np.random.default_rng(16), []
    for _ in range(20):
        x = rng.normal(0, 0.3, (500, 12)) + rng.normal(0, 0.3, (500, 3)) @ rng.normal(size=(3, 12))
        x[:50] += 2
        result = aw.differential(x, design=pd.DataFrame({"mean": np.ones(12)}))
        assert np.mean(result.q_value[:50] < 0.05) > 0.9
        p_values.extend(result.p_value[50:])
    assert np.mean(np.array(p_values) < 0.05) < 0.08


def test_a_factor_that_differs_between_the_groups_is_noted():
    rng = np.random.default_rng(19)
    x, y = experiment(rng, 20, 20)
    loadings, batch = rng.normal(0, 0.5, (ROWS, 1)), np.arange(40) % 20 < np.where(y, 17, 3)

    def is_noted(scores, **options):
        return any(
            "by more than chance" in n for n in run(x + loadings * scores, y, **options).notes
        )

    assert is_noted(batch)
    assert is_noted(y + rng.normal(0, 0.4, 40))
    assert not is_noted(batch, batches=batch.astype(int))
    assert not any(is_noted(rng.normal(size=40)) for _ in range(4))


@pytest.mark.parametrize(("size", "strays"), [(20, 1), (20, 3), (50, 5)])
def test_an_unrecorded_batch_that_mostly_follows_the_groups_is_removed(size, strays):
    rng = np.random.default_rng(size)
    x, y = experiment(rng, size, size)
    batch = np.arange(2 * size) % size < np.where(y, size - strays, strays)
    result = run(x + np.outer(rng.normal(0, 0.5, ROWS), batch), y)
    assert_finds(result, 0.95)
    assert "removed as a batch" in result.notes[-1]


def test_groups_that_differ_densely_keep_their_biology():
    rng, y = np.random.default_rng(21), np.arange(40) >= 20
    pathways, activity = rng.normal(0, 0.1, (ROWS, 8)), rng.normal(size=(8, 40)) + 0.9 * y
    own = rng.normal(0, 0.4, ROWS)
    result = run(noise(rng, 40) + pathways @ activity + np.outer(own, y), y)
    through_pathways = 0.9 * pathways.sum(axis=1)
    assert np.polyfit(through_pathways, result.difference - own, 1)[0] > 0.8


def test_two_runs_from_another_day_do_not_hide_every_change():
    rng = np.random.default_rng(22)
    x, y = experiment(rng, 3, 3, size=2.5)
    x[:, 4:] += rng.normal(0, 0.9, (ROWS, 1)) + rng.normal(0, 0.3, (ROWS, 2))
    assert_finds(run(x, y), 0.8)


def test_a_wide_spread_of_variances_is_not_taken_for_jumps():
    rng, y = np.random.default_rng(17), np.arange(6) >= 3
    sd = np.where(np.arange(ROWS) % 2, 0.1, 0.4)[:, None]
    x = rng.normal(22, 2, (ROWS, 1)) + sd * rng.normal(size=(ROWS, 6))
    assert_finds(run(x + np.outer(CHANGED * rng.choice([-0.7, 0.7], ROWS), y), y), 0.35)


def test_single_outliers_are_set_aside():
    rng = np.random.default_rng(3)
    x, y = experiment(rng, 6, 6)
    wild = np.zeros(x.shape, bool)
    wild[np.arange(0, ROWS, 8), rng.integers(12, size=ROWS // 8)] = True
    result, clean = run(x + 7 * wild, y), run(x, y)
    assert result.outlying_cells[wild].mean() > 0.95 > 0.001 > result.outlying_cells[~wild].mean()
    assert np.abs(result.difference - clean.difference)[::8].mean() < 0.1
    assert (result.q_value[CHANGED & wild.any(axis=1)] < 0.05).mean() > 0.7


def test_a_value_like_the_other_groups_is_no_outlier():
    x, y = experiment(np.random.default_rng(4), 4, 4)
    x[-1] = [20.1, 19.9, 20, 20.05, 26, 26.1, 25.9, 20]
    result = run(x, y)
    assert not result.outlying_cells[-1].any()
    assert result.p_value[-1] > 1e-4


@pytest.mark.parametrize("size", [1.2, 3])
def test_levels_hold_when_a_quarter_moves_one_way(size):
    rng = np.random.default_rng(5)
    y, moved, levels = np.arange(8) >= 4, np.arange(ROWS) < ROWS // 4, rng.normal(0, 0.7, 8)
    x = noise(rng, 8) + levels + size * np.outer(moved, y)
    result = run(x, y)
    assert_finds(result, 0.85, moved)
    np.testing.assert_allclose(result.sample_levels, levels - levels.mean(), atol=0.04)
    np.testing.assert_allclose(sample_levels(x), levels - levels.mean(), atol=0.06)
    left = run(x, y, level=False)
    assert not left.sample_levels.any()
    assert np.median(left.difference[~moved]) == pytest.approx(
        levels[y].mean() - levels[~y].mean(), abs=0.1
    )


@pytest.mark.parametrize(("size", "loading", "power"), [(3, 0, 0.55), (10, 0.7, 0.7), (10, 2, 0.7)])
def test_a_floor_does_not_move_with_the_loading(size, loading, power):
    rng = np.random.default_rng(18)
    x, y = experiment(rng, size, size, size=1.2)
    result = run(np.maximum(2 ** (x + loading * y), 2**20), y)
    found = result.q_value < 0.05
    assert found[CHANGED].mean() > power
    assert found[~CHANGED].sum() < 0.08 * found.sum()


def test_counts_at_unequal_depths():
    rng = np.random.default_rng(6)
    y = np.arange(12) >= 6
    level = np.where(CHANGED, 8, rng.normal(2, 3, ROWS))[:, None]
    means = 2 ** (level + np.outer(CHANGED * rng.choice([-1, 1], ROWS), y)) * np.where(y, 4, 1)
    result = run(rng.poisson(means * rng.gamma(25, 1 / 25, means.shape)), y)
    assert_finds(result, 0.95)
    assert np.ptp(result.sample_levels) == pytest.approx(2, abs=0.1)
    assert abs(np.nanmedian(result.difference[level[:, 0] < 0])) < 0.1


@pytest.mark.parametrize("drift", [0.3, 0.45])
def test_drift_between_groups_is_not_a_discovery(drift):
    rng = np.random.default_rng(7)
    x, y = experiment(rng, 3, 3, size=4)
    x += np.outer(rng.normal(0, drift, ROWS), y)
    x[-200:, 0] = np.nan
    result = run(x, y)
    assert_finds(result, 0.9)
    assert "drift=False" in repr(result)
    assert np.mean(run(x, y, drift=False).p_value[~CHANGED] < 0.05) > 0.12


def test_on_off_features_are_found_with_a_bound():
    rng = np.random.default_rng(8)
    x, y = noise(rng, 6), np.arange(6) >= 3
    x[CHANGED] += np.where(y, 1, -7)
    result = run(censored(rng, x), y)
    on = CHANGED & (result.seen.to_numpy() == [0, 3]).all(axis=1)
    assert_finds(result, 0.8)
    assert on.sum() > 150 and result.on_off[on].all()
    assert np.mean((result.difference[on] > 0) & (result.difference[on] < 8)) > 0.95
    assert np.median(result.difference[on]) > 2
    assert np.isnan(result.p_value[result.seen.sum(axis=1) < 2]).all()


def test_gaps_add_to_the_evidence_unless_they_are_random():
    rng = np.random.default_rng(9)
    x, y = experiment(rng, 10, 10, size=0.5)
    x = censored(rng, x, share=0.4, width=0.2)
    partly = CHANGED & (np.abs(np.isnan(x).mean(axis=1) - 0.5) < 0.3)
    with_gaps, without = run(x, y), run(x, y, at_random=np.isnan(x))
    assert np.nanmedian(with_gaps.p_value[partly]) < np.nanmedian(without.p_value[partly]) / 5
    assert not without.on_off.any()


def test_gaps_that_some_runs_share_are_no_switch():
    rng = np.random.default_rng(10)
    x, y = censored(rng, noise(rng, 6), width=1.5), np.arange(6) >= 3
    x[:100, [1, 3, 4, 5]] = np.nan
    assert run(x, y).discoveries <= 2


@pytest.mark.parametrize("is_given", [False, True])
def test_a_lost_plex_is_one_event(is_given):
    rng = np.random.default_rng(11)
    plex = np.arange(32) // 8
    y = np.arange(32) % 8 < np.array([1, 1, 7, 7])[plex]
    x = noise(rng, 32) + np.outer(CHANGED * rng.choice([-1, 1], ROWS), y)
    x[(x.mean(axis=1, keepdims=True) + rng.normal(0, 1.5, (ROWS, 4)) < 20)[:, plex]] = np.nan
    assert_finds(run(x, y, batches=plex if is_given else None), 0.7)


@pytest.mark.parametrize("covariate", ["subject", "batch", "age"])
def test_covariates_hold_under_censoring(covariate):
    rng = np.random.default_rng(12)
    x, y = experiment(rng, 12, 12)
    entries = {
        "subject": np.arange(24) % 12,
        "batch": (np.arange(24) % 12 < np.where(y, 9, 3)).astype(int),
        "age": rng.normal(size=24) + y,
    }[covariate]
    if covariate == "age":
        x += np.outer(rng.normal(0, 0.5, ROWS), entries)
    else:
        x, entries = x + rng.normal(size=(ROWS, 12))[:, entries], entries.astype(str)
    assert_finds(run(censored(rng, x), y, covariates={covariate: entries}), 0.75)


def test_any_difference_among_several_groups():
    rng = np.random.default_rng(13)
    groups = np.repeat(list("abcd"), 3)
    x = noise(rng, 12) + np.outer(CHANGED * rng.choice([-2, -8], ROWS), groups == "a")
    result = aw.differential(censored(rng, x), groups)
    assert result.comparisons == ["b - a", "c - a", "d - a", "c - b", "d - b", "d - c"]
    assert_finds(result, 0.65)
    assert (result.q_values["d - c"] < 0.05).sum() <= 2
    strong = CHANGED & (result.q_value < 0.001)
    assert all(name.endswith("- a") for name in result.strongest[strong])


def test_units_and_order_change_nothing():
    rng = np.random.default_rng(14)
    x, y = experiment(rng, 4, 4)
    x = censored(rng, x)
    result, order = run(x, y), rng.permutation(8)
    for other, unit in (
        (run(x * 1e-6, y, transform="none"), 1e-6),
        (run(x - 1000, y), 1),
        (run(2**x * 1e9, y), 1),
    ):
        np.testing.assert_allclose(other.p_value, result.p_value, atol=1e-4)
        np.testing.assert_allclose(other.difference / unit, result.difference, atol=1e-3)
    # The detection curve is fitted to a sample of the cells, which follows their order.
    np.testing.assert_allclose(run(x[:, order], y[order]).p_value, result.p_value, atol=0.05)


def test_a_large_cohort_gains_from_its_shared_noise_and_holds_its_error_rate():
    rng, rows, size = np.random.default_rng(5), 600, 700
    y, changed = np.arange(size) >= size // 2, np.arange(rows) < 60
    x = rng.normal(20, 2, (rows, 1)) + rng.normal(size=(rows, 3)) @ rng.normal(size=(3, size))
    x += rng.normal(size=x.shape) * rng.lognormal(0, 0.4, size)
    x += 0.35 * np.outer(changed * rng.choice([-1, 1], rows), y)
    x[rng.random(x.shape) < 0.2] = np.nan
    assert_finds(run(x, y), 0.85, changed)
    assert (run(x, y, shared_noise=False).q_value[changed] < 0.05).mean() < 0.5
