"""Technical replicates and repeated measures: the subject is the unit."""

import numpy as np
import pytest
from scipy import stats

import arraywise as aw
from planted_differences import CHANGED, ROWS, assert_finds, censored, experiment, noise, run


def repeated(rng, x, counts, sd=0.2):
    subject = np.repeat(np.arange(x.shape[1]), counts)
    return x[:, subject] + rng.normal(0, sd, (len(x), len(subject))), subject


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize(
    ("size", "counts", "sd", "power"),
    [
        (3, 3, 0.1, 0.65),
        (2, 3, 0.3, 0.25),
        (4, 4, 0.5, 0.65),
        (4, [2, 3, 2, 1, 3, 2, 2, 4], 0.15, 0.7),
    ],
)
def test_technical_replicates_count_once(size, counts, sd, power, is_named):
    rng = np.random.default_rng(size)
    x, y = experiment(rng, size, size)
    x, subject = repeated(rng, x, counts, sd)
    covariates = {"mouse": subject.astype(str)} if is_named else None
    result = run(censored(rng, x), y[subject], covariates=covariates)
    assert_finds(result, power)
    assert result.units.item() == 2 * size
    assert any("counts once" in note for note in result.notes)


def test_one_feature_gets_students_t_of_the_subjects_means():
    x = np.random.default_rng(0).normal(size=(1, 18))
    result = run(x, np.arange(18) >= 9, covariates={"mouse": np.repeat(list("pqrstu"), 3)})
    means = x.reshape(2, 3, 3).mean(axis=2)
    assert result.p_value[0] == pytest.approx(stats.ttest_ind(*means).pvalue)


@pytest.mark.parametrize(("size", "sd"), [(4, 0.1), (2, 0), (3, 0)])
def test_a_sample_that_was_run_or_pasted_twice_counts_once(size, sd):
    rng = np.random.default_rng(1)
    x, y = experiment(rng, size, size)
    x, subject = repeated(rng, x, [2] + [1] * (2 * size - 1), sd)
    result = run(x, y[subject])
    assert result.units.item() == 2 * size
    assert "columns 1, 2" in result.notes[-1]


@pytest.mark.parametrize("cause", ["nothing", "batch", "poor runs"])
def test_independent_samples_are_not_merged(cause):
    rng = np.random.default_rng(2)
    x, y = experiment(rng, 6, 6)
    if cause == "batch":
        x += rng.normal(0, 0.6, (ROWS, 2))[:, np.arange(12) % 2]
    if cause == "poor runs":
        x[:, [0, 1, 6, 7]] += rng.normal(0, 1, (ROWS, 4))
    assert run(x, y).units.item() == 12


def test_comparisons_between_and_within_subjects():
    rng = np.random.default_rng(3)
    # Features differ widely in how far a subject's samples agree.
    x, subject = repeated(rng, noise(rng, 12, prior_df=3), 2)
    groups = np.array(["c0", "c1"] * 6 + ["t0", "t1"] * 6)
    x += np.outer(CHANGED * rng.choice([-1.5, 1.5], ROWS), groups == "t1")
    x += np.outer(rng.normal(0, 0.5, ROWS), np.arange(24) % 2)
    x[rng.random(x.shape) < 0.1] = np.nan
    contrasts = ["t1 - c1", "t1 - t0 - c1 + c0", "(t0 + t1 - c0 - c1) / 2", "t0 - c0"]
    result = aw.differential(
        x[:, 1:], groups[1:], contrasts=contrasts, covariates={"subject": subject[1:].astype(str)}
    )
    assert result.units.tolist() == [12, 23, 12, 12]
    for contrast, power in zip(contrasts, (0.75, 0.9, 0.2, 0), strict=True):
        assert np.mean(result.q_values[contrast][CHANGED] < 0.05) >= power
        assert 0.025 < np.mean(result.p_values[contrast][~CHANGED] < 0.05) < 0.07
    assert np.mean(result.p_value[~CHANGED] < 0.05) < 0.06


def test_technical_replicates_of_paired_samples():
    rng = np.random.default_rng(4)
    x, y = experiment(rng, 4, 4)
    x, sample = repeated(rng, x + np.tile(rng.normal(size=(ROWS, 4)), 2), 3)
    result = run(x, y[sample], covariates={"subject": (sample % 4).astype(str)})
    assert_finds(result, 0.85)
    assert result.units.item() == 8


def test_a_few_pairs_do_not_silence_the_unpaired_subjects():
    rng = np.random.default_rng(5)
    x, y = experiment(rng, 8, 8)
    subject = np.array([*range(8), 0, 1, *range(8, 14)])
    result = run(
        x + rng.normal(0, 0.3, (ROWS, 14))[:, subject], y, covariates={"s": subject.astype(str)}
    )
    assert_finds(result, 0.95)
