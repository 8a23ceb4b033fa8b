"""Ordinary designs in which gaps are not random, each with a planted answer."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import arraywise as aw
from arraywise_plugins.bayes_spectral.absences import _other_splits
from arraywise_plugins.bayes_spectral.covariance.em import CovarianceFit


def intensities(rng, rows, columns, signal=0.5, noise=0.4):
    shared = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns)) / 3**0.5
    return rng.normal(20, 2, (rows, 1)) + signal * shared + rng.normal(0, noise, (rows, columns))


def below(rng, x, share):
    return x + rng.normal(0, 0.4, x.shape) < np.quantile(x, share)


class Trial:
    def __init__(self, x, hidden, **options):
        self.kept = ~hidden.all(axis=1)
        self.x, self.hidden = x[self.kept], hidden[self.kept]
        self.given = np.where(self.hidden, np.nan, self.x)
        self.result = aw.impute(self.given, **options)
        errors = (self.result.completed - self.x)[self.hidden]
        self.error, self.bias = np.sqrt(np.mean(errors**2)), errors.mean()
        self.coverage = np.mean(abs(errors) < 1.96 * self.result.sd[self.hidden])
        of_means = (np.nanmean(self.given, axis=1, keepdims=True) - self.x)[self.hidden]
        self.error_of_means = np.sqrt(np.mean(of_means**2))


@pytest.mark.parametrize("is_given", [False, True])
def test_a_loss_from_a_whole_plex_says_nothing_of_the_level(is_given):
    rng, plex = np.random.default_rng(1), np.arange(30) % 5
    x = intensities(rng, 600, 30)
    lost = x.mean(axis=1, keepdims=True) + rng.normal(0, 1.5, (600, 5)) < 18
    names = [f"plex {number}" for number in plex]
    trial = Trial(x, lost[:, plex], **({"batches": names} if is_given else {}))
    result = trial.result
    assert trial.error < 0.5
    assert abs(trial.bias) < 0.05
    assert trial.coverage > 0.92
    assert result.expected_rmse == pytest.approx(trial.error, rel=0.15)
    assert result.baseline_rmse == pytest.approx(trial.error_of_means, rel=0.15)
    assert list(result.block) == (names if is_given else [f"block {n + 1}" for n in plex])
    assert result.lost_share > 0.95
    assert len(result.absent) == lost[trial.kept].sum()
    assert (result.absent.cause == "lost").mean() > 0.95


@pytest.mark.parametrize("failed", [1, 3])
def test_failed_runs_do_not_hide_the_plexes(failed):
    rng = np.random.default_rng(10)
    plex = rng.permutation(np.repeat(np.arange(3), [6, 10, 11]))
    x = intensities(rng, 600, 27)
    hidden = (x.mean(axis=1, keepdims=True) + rng.normal(0, 1.5, (600, 3)) < 18)[:, plex]
    hidden[:, :failed] |= below(rng, x[:, :failed], 0.88)
    trial = Trial(x, hidden)
    found, planted = trial.result.block[failed:], plex[failed:]
    assert len(set(found)) == len(set(zip(found, planted, strict=True))) == 3
    assert trial.error < 0.6
    assert trial.coverage > 0.9
    assert trial.result.expected_rmse < 1.5 * trial.error


def test_batches_are_found_among_the_gaps_of_feature_limits():
    rng = np.random.default_rng(11)
    x, batch = intensities(rng, 150, 90), rng.integers(3, size=90)
    limits = x.mean(axis=1, keepdims=True) - rng.uniform(0, 1.2, (150, 1))
    trial = Trial(x, (x < limits) | (rng.random((150, 3)) < 0.08)[:, batch])
    assert trial.result.limit_of == "feature"
    assert trial.error < 0.45
    assert trial.coverage > 0.9


def test_a_lost_feature_of_a_wide_matrix_has_an_unknown_batch_effect():
    rng, plex = np.random.default_rng(12), np.arange(150) % 15
    x = intensities(rng, 100, 150) + rng.normal(0, 0.6, (100, 15))[:, plex]
    trial = Trial(x, (rng.random((100, 15)) < 0.2)[:, plex], batches=plex.astype(str))
    assert trial.coverage > 0.88
    assert trial.result.expected_rmse == pytest.approx(trial.error, rel=0.2)


def test_merged_studies_are_sure_with_batches_and_unsure_without():
    rng, study = np.random.default_rng(2), np.arange(16) // 8
    x = intensities(rng, 900, 16)
    lost = rng.choice(5, (900, 1)) == study
    hidden = lost | below(rng, x, 0.1)
    told, untold = Trial(x, hidden, batches=study.astype(str)), Trial(x, hidden)
    for trial in (told, untold):
        assert trial.error < 0.6
        assert trial.coverage > 0.92
    high = (lost & (x > 21))[told.kept]
    assert np.median(told.result.sd[high]) < 0.7
    assert np.median(untold.result.sd[high]) > 2
    draws = np.array(told.result.draws(20))
    assert abs(draws.mean(axis=0) - told.result.completed)[high].max() < 1


@pytest.mark.parametrize("shape", [(800, 10), (120, 150)])
def test_a_failed_run_is_named_and_filled_at_its_true_level(shape):
    x = intensities(np.random.default_rng(3), *shape)
    given = x.copy()
    given[x[:, 4] < np.quantile(x[:, 4], 0.88), 4] = np.nan
    result = aw.impute(pd.DataFrame(given).add_prefix("run"))
    errors = (result.completed.to_numpy() - x)[np.isnan(given)]
    assert np.sqrt(np.mean(errors**2)) < 0.7
    assert np.flatnonzero(result.failed_runs).tolist() == [4]
    assert any("may have failed for column 'run4'" in note for note in result.notes)
    assert result.detection_limit["run4"] == pytest.approx(np.nanmin(given[:, 4]), abs=0.3)


@pytest.mark.parametrize(("shape", "signal"), [((200, 40), 0.7), ((200, 40), 0), ((50, 200), 0.7)])
def test_each_feature_may_have_a_limit_of_its_own(shape, signal):
    rng = np.random.default_rng(4)
    x = intensities(rng, *shape, signal=signal, noise=0.6)
    limits = x.mean(axis=1, keepdims=True) - rng.uniform(0.1, 2, (len(x), 1))
    trial = Trial(x, x < limits)
    assert trial.result.limit_of == "feature"
    assert trial.error < 0.45 * trial.error_of_means
    assert trial.coverage > 0.9


@pytest.mark.parametrize(("shape", "options"), [((100, 300), {}), ((400, 120), {"rank": 4})])
def test_the_factor_form_fits_heavy_censoring(shape, options):
    rng = np.random.default_rng(5)
    x = intensities(rng, *shape, noise=0.6)
    hidden = below(rng, x, 0.6)
    hidden |= (~hidden).sum(axis=1, keepdims=True) < 8
    trial = Trial(x, hidden, **options)
    assert (trial.result.form, trial.result.limit_of) == ("factors", "sample")
    assert trial.result.converged
    assert trial.error < 0.62
    assert abs(trial.bias) < 0.1
    assert trial.coverage > 0.92


def test_a_pull_down_is_unsure_without_groups_and_off_with_them():
    rng = np.random.default_rng(6)
    x = intensities(rng, 800, 8, signal=0, noise=0.3)
    x[:60] = 23 + np.repeat([-9, 0], 4) + rng.normal(0, 0.3, (60, 8))
    hidden = below(rng, x, 0.2)
    plain = Trial(x, hidden).result
    assert plain.sd[:60, :4].min() > 2.5
    told = Trial(x, hidden, groups=["beads"] * 4 + ["bait"] * 4).result
    assert told.completed[:60, :4].max() < np.quantile(x[~hidden], 0.01)
    assert (
        np.mean(abs(told.completed - x[~hidden.all(axis=1)])[:60, :4] < 1.96 * told.sd[:60, :4])
        > 0.9
    )
    named = {str(row + 1) for row in range(60)}
    assert named <= set(plain.absent.query("cause == 'off or lost'").feature)
    assert named <= set(told.absent.query("cause == 'off' and block == 'beads'").feature)


@pytest.mark.parametrize("seed", range(3))
def test_labels_that_mean_nothing_move_no_fill(seed):
    """Runs share quirks at random, so some split of them always has the most absences."""
    rng = np.random.default_rng(seed)
    x = intensities(rng, 1500, 6)
    quirks = stats.t.rvs(3, size=(1500, 6), random_state=rng) @ rng.normal(0, 0.4, (6, 6))
    hidden = x + quirks + rng.normal(0, 1, (1500, 1)) < 18
    plain, grouped = Trial(x, hidden), Trial(x, hidden, groups=list("ababab"))
    np.testing.assert_allclose(grouped.result.completed, plain.result.completed)


def test_a_blank_run_gives_the_features_no_limits():
    rng = np.random.default_rng(19)
    x = intensities(rng, 1000, 9) - 5 * (is_blank := np.arange(9) == 8)
    trial = Trial(x, is_blank & (rng.random(x.shape) > 0.03), effort="fast")
    assert trial.result.limit_of == "none"
    assert trial.result.failed_runs.tolist() == is_blank.tolist()


def test_intervals_cover_where_low_values_are_noisier():
    rng = np.random.default_rng(7)
    level = rng.normal(20, 2, (2000, 1))
    x = level + 0.25 * np.exp(-0.25 * (level - 20)) * rng.standard_normal((2000, 6))
    trial = Trial(x, below(rng, x, 0.2))
    assert trial.coverage > 0.9
    assert trial.bias < 0.28


def test_intervals_cover_where_most_rows_are_seen_once():
    rng = np.random.default_rng(8)
    x = intensities(rng, 1500, 6)
    trial = Trial(x, below(rng, x, 0.5) | (rng.random(x.shape) < 0.75))
    assert np.median((~trial.hidden).sum(axis=1)) == 1
    assert trial.coverage > 0.88


def test_new_samples_allow_for_the_doubt_about_features_that_were_seldom_seen():
    rng = np.random.default_rng(13)
    x = intensities(rng, 1500, 9, signal=0.3) + rng.standard_t(3, (1500, 9)) * 0.3
    hidden = below(rng, x, 0.4)
    kept = ~hidden[:, :6].all(axis=1)
    given, truth, gaps = np.where(hidden, np.nan, x)[kept], x[kept, 6:], hidden[kept, 6:]
    new = aw.impute(given[:, :6]).model.impute(given[:, 6:])
    errors = (new.completed - truth)[gaps]
    assert np.mean(abs(errors) < 1.96 * new.sd[gaps]) > 0.86
    assert new.expected_rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.25)


def test_a_full_covariance_that_is_not_chosen_is_not_run_to_the_end(monkeypatch):
    rounds, run = [], CovarianceFit.run

    def counted(fit, *arguments):
        run(fit, *arguments)
        rounds.append(fit.iterations)

    monkeypatch.setattr(CovarianceFit, "run", counted)
    monkeypatch.setattr("arraywise_plugins.bayes_spectral.selection.are_noise", lambda *_: False)
    rng = np.random.default_rng(14)
    x = intensities(rng, 70, 100, noise=0.6)
    hidden = below(rng, x, 0.6)
    trial = Trial(x, hidden | ((~hidden).sum(axis=1, keepdims=True) < 5))
    assert (trial.result.form, trial.result.converged) == ("factors", True)
    assert max(rounds) <= 30


def test_the_summary_says_which_form_made_the_fills():
    rng = np.random.default_rng(9)
    x = np.where(rng.random((600, 8)) < 0.1, np.nan, intensities(rng, 600, 8))
    assert "from a full covariance." in repr(aw.impute(x))
    assert "from factors of rank 2." in repr(aw.impute(x, rank=2))


def test_a_small_panel_shows_its_limit():
    rng = np.random.default_rng(15)
    trials = [Trial(x, below(rng, x, 0.2)) for x in intensities(rng, 300, 12).reshape(6, 50, 12)]
    assert {trial.result.limit_of for trial in trials} == {"sample"}
    assert np.mean([trial.coverage for trial in trials]) > 0.88


def test_ratios_whose_skew_goes_with_their_gaps_are_not_censored():
    """Genes that are repressed have bright spots and few gaps; the others are symmetric."""
    rng = np.random.default_rng(16)
    is_bright = rng.random((600, 1)) < 0.5
    x = np.where(is_bright, 1 - rng.exponential(size=(600, 40)), rng.normal(size=(600, 40)))
    hidden = rng.random(x.shape) < np.where(is_bright, 0.005, 0.15)
    assert Trial(x, hidden, effort="fast").result.limit_of == "none"


def baits(sizes, bound=120, seed=17):
    """The first rows are on in one group after the first, and 4 to 8 lower in all others."""
    rng, group = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x = intensities(rng, 800, len(group), signal=0.2, noise=0.3)
    is_off = rng.integers(1, len(sizes), (bound, 1)) != group
    x[:bound] += 2 - is_off * rng.uniform(4, 8, (bound, 1))
    return x, (x + rng.normal(0, 0.4, x.shape) < 18.3) | (rng.random(x.shape) < 0.02), group


@pytest.mark.parametrize("sizes", [(2, 2), (9, 3), (3, 3, 3), (3, 3, 3, 3), (2,) * 5], ids=str)
def test_features_that_are_on_in_one_group(sizes):
    x, hidden, group = baits(sizes)
    plain, told = (Trial(x, hidden, groups=g, effort="fast") for g in (None, group.astype(str)))
    assert min(plain.coverage, told.coverage) > 0.9
    assert told.error < 0.55 * plain.error
    moved = (told.result.completed != plain.result.completed).any(axis=1)
    assert np.mean(np.flatnonzero(told.kept)[moved] >= 120) < 0.1


def test_a_few_features_that_are_off_make_no_block_and_are_still_unsure():
    x, hidden, _ = baits((3, 3, 3, 3), bound=12)
    trial = Trial(x, hidden, effort="fast")
    assert not any(trial.result.block)
    assert trial.coverage > 0.9
    assert np.median(trial.result.sd[12:][trial.hidden[12:]]) < 0.5
    assert trial.result.sd[:12][trial.hidden[:12]].mean() > 3
    assert any("often missing at a high level" in note for note in trial.result.notes)


def test_batches_settle_absences_only_if_the_groups_cross_them():
    x, hidden, batch = baits((4, 4))
    options = {"batches": batch.astype(str), "effort": "fast"}
    same, crossed = (
        Trial(x, hidden, groups=g, **options) for g in (options["batches"], [*"abab"] * 2)
    )
    np.testing.assert_allclose(same.result.completed, crossed.result.completed)
    assert same.coverage > 0.9
    assert crossed.result.sd.max() < 1.5


@pytest.mark.parametrize("shape", [(200, 40), (50, 120)])
def test_a_failed_run_among_feature_limits(shape):
    rng = np.random.default_rng(18)
    x = intensities(rng, *shape, signal=0.7, noise=0.6)
    hidden = x < x.mean(axis=1, keepdims=True) - rng.uniform(0.1, 2, (len(x), 1))
    hidden[:, 3] |= x[:, 3] < np.quantile(x[:, 3], 0.85)
    trial = Trial(x, hidden, effort="fast")
    assert trial.result.limit_of == "feature"
    again = trial.result.model.impute(trial.given[:, 3:4], axis="columns")
    for fills in (trial.result.completed[:, 3], again.completed[:, 0]):
        assert np.sqrt(np.mean((fills - trial.x[:, 3]) ** 2)) < 1.2


def test_a_limit_that_many_samples_share_is_not_the_features():
    rng = np.random.default_rng(20)
    x = intensities(rng, 100, 200, signal=1)
    hidden = below(rng, x, 0.05) | (rng.random(x.shape) < 0.03)
    assert Trial(x, hidden, effort="fast").result.limit_of == "sample"


def test_batch_effects_near_the_limit_are_not_losses():
    rng, day = np.random.default_rng(21), np.arange(6) // 3
    x = intensities(rng, 2000, 6, signal=0) + 0.5 * rng.standard_t(4, (2000, 2))[:, day]
    trial = Trial(x, below(rng, x, 0.2), effort="fast")
    assert not any("absent" in note for note in trial.result.notes)
    assert trial.bias < 0.3
    assert trial.result.expected_rmse == pytest.approx(trial.error, rel=0.35)


def test_a_feature_that_swings_below_the_limit_is_not_off():
    rng, time = np.random.default_rng(22), np.linspace(0, 3, 16)
    swing = rng.normal(0, 2, (1000, 1)) * (rng.random((1000, 1)) < 0.4)
    x = intensities(rng, 1000, 16, 0.1, 0.3) + swing * np.sin(time + rng.uniform(0, 6, (1000, 1)))
    trial = Trial(x, below(rng, x, 0.25), effort="fast")
    assert trial.coverage > 0.9
    assert trial.result.expected_rmse == pytest.approx(trial.error, rel=0.35)


def test_features_that_groups_call_off_get_no_second_note():
    x, hidden, group = baits((3, 3))
    notes = " ".join(Trial(x, hidden, groups=group.astype(str), effort="fast").result.notes)
    assert "taken to be off" in notes
    assert "give `batches`" not in notes


def test_groups_that_barely_lead_another_split_move_no_fill():
    rng = np.random.default_rng(23)
    x, group = intensities(rng, 1500, 8), np.arange(8) // 4
    x[:40] += 24 - x[:40].mean(axis=1, keepdims=True)
    hidden = below(rng, x, 0.15)
    hidden[:28], hidden[28:40] = group == 0, _other_splits(group, 20)[0] == 0
    plain, told = (Trial(x, hidden, groups=g, effort="fast") for g in (None, group.astype(str)))
    np.testing.assert_allclose(told.result.completed, plain.result.completed)


@pytest.mark.parametrize("shape", [(200, 40), (60, 120)])
def test_feature_limits_move_with_samples_that_were_scaled_after_detection(shape):
    rng = np.random.default_rng(24)
    x = intensities(rng, *shape, signal=0.7, noise=0.6)
    limits = x.mean(axis=1, keepdims=True) - rng.uniform(0.1, 2.5, (len(x), 1))
    trial = Trial(x, x + rng.normal(0, 0.7, shape[1]) < limits, effort="fast")
    assert trial.error < 0.65
    assert trial.coverage > 0.88
    again = trial.result.model.impute(
        trial.given, axis="rows" if shape[0] > shape[1] else "columns"
    )
    np.testing.assert_allclose(again.completed, trial.result.completed, atol=0.05)


def test_the_limit_of_a_blank_stays_among_its_values():
    rng = np.random.default_rng(26)
    x = intensities(rng, 1000, 12)
    x[:, 0] = rng.normal(12, 2, 1000)
    hidden = below(rng, x, 0.15)
    hidden[:, 0] = x[:, 0] < np.sort(x[:, 0])[-3]
    trial = Trial(x, hidden, effort="fast")
    assert trial.result.detection_limit[0] <= x[:, 0].max() + 1e-9
    assert trial.result.expected_rmse < 1.5 * trial.error


def test_a_metabolite_that_half_the_samples_lack_is_unsure():
    rng = np.random.default_rng(25)
    x = intensities(rng, 300, 20, signal=0.7, noise=0.6)
    limits = x.mean(axis=1, keepdims=True) - rng.uniform(0.3, 3, (300, 1))
    x[:30, ::2] -= rng.uniform(3, 7, (30, 1))
    trial = Trial(x, x < limits, effort="fast")
    assert trial.result.limit_of == "feature"
    assert trial.coverage > 0.9


@pytest.mark.parametrize("seed", range(4))
def test_limits_are_the_features_if_those_cut_more_sharply(seed):
    rng = np.random.default_rng(seed)
    x = intensities(rng, 200, 40, signal=0.7, noise=0.6)
    limits = 2 + 0.9 * x.mean(axis=1, keepdims=True) - rng.uniform(0.3, 2.5, (200, 1))
    trial = Trial(x, x + rng.normal(0, 0.4, 40) < limits, effort="fast")
    assert trial.result.limit_of == "feature"
