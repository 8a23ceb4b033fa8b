"""Which data are logged, what values are possible, and which features are worth filling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import arraywise as aw
from arraywise_core import Matrix
from arraywise_engine.survey import survey
from arraywise_engine.transform import Transform, choose_transform


def logs(rng, rows, columns, level, between, within=0.5):
    shared = rng.normal(size=(rows, 2)) @ rng.normal(size=(2, columns)) / 2
    noise = rng.normal(0, 0.7, (rows, columns))
    return rng.normal(level, between, (rows, 1)) + within * (shared + noise)


def bulk_counts(rng):
    silent = np.where(rng.random((4000, 1)) < 0.4, -9, 0)
    return rng.poisson(2 ** (logs(rng, 4000, 6, 8, 2.5) + silent))


def single_cells(rng):
    sizes = 2 ** rng.normal(0, 0.5, 80)
    return rng.poisson(sizes * 2 ** logs(rng, 1500, 80, -3, 2.2)), sizes


def over_a_background(rng, level, floor):
    return np.log2(
        2 ** logs(rng, 5000, 10, level, 3.5) + floor * rng.lognormal(0, 0.04, (5000, 10))
    )


def betas(rng):
    return special.expit(rng.choice([-3, 0, 3], (600, 1)) + logs(rng, 600, 16, 0, 0.7, 0.8))


def with_blanks(rng):
    """The highest features are the most precise, and the blanks skew them to the left."""
    level = rng.lognormal(0, 2, (1500, 1))
    x = level * rng.lognormal(0, 0.6 * level**-0.2, (1500, 60))
    x[:, :6] *= rng.lognormal(-7, 2, (1500, 6))
    return x


def microbes(rng):
    present = rng.random((800, 40)) < 0.4
    shares = present * rng.lognormal(rng.normal(0, 2, (800, 1)), 2, present.shape)
    return rng.poisson(20_000 * shares / shares.sum(axis=0))


def cytometry(rng):
    is_on = (rng.random((30, 6)) < 0.3)[:, np.arange(300) % 6]
    background = np.maximum(rng.exponential(1.5, is_on.shape) - 0.7, 0)
    return np.where(is_on, rng.lognormal(4, 0.7, is_on.shape), background)


def gappy(rng, x):
    return np.where(rng.random(x.shape) < 0.1, np.nan, x)


RAW = {
    "intensities": lambda rng: 2 ** logs(rng, 500, 6, 22, 2.5),
    "metabolites in a narrow range": lambda rng: 2 ** logs(rng, 80, 24, 12, 0.7, 0.7),
    "a few analytes": lambda rng: 2 ** logs(rng, 12, 200, 10, 2),
    "a scanner that saturates": lambda rng: np.minimum(2 ** logs(rng, 4000, 8, 9, 2.8) + 40, 65535),
    "counts": bulk_counts,
    "counts per million": lambda rng: (c := bulk_counts(rng)) / c.sum(axis=0) * 1e6,
    "low counts": lambda rng: rng.poisson(2 ** logs(rng, 600, 20, 1, 1.2)),
    "pure counting noise": lambda rng: rng.poisson(rng.lognormal(3, 1.4, (900, 1)), (900, 10)),
    "single cells": lambda rng: single_cells(rng)[0],
    "metabolites with blanks": with_blanks,
    "relative abundances of microbes": lambda rng: microbes(rng) / 20_000,
    "mass cytometry": cytometry,
}
NOT_RAW = {
    "log intensities": lambda rng: logs(rng, 500, 6, 22, 2.5),
    "log2(CPM + 1)": lambda rng: np.log2((c := bulk_counts(rng)) / c.sum(axis=0) * 1e6 + 1),
    "logcounts of single cells": lambda rng: np.log2(np.divide(*single_cells(rng)) + 1),
    "log microarrays": lambda rng: over_a_background(rng, 6, 30),
    "the same, mostly at the floor and rounded": lambda rng: over_a_background(rng, 1, 5).round(2),
    "logs of microbes' counts": lambda rng: np.log10(microbes(rng) + 1),
    "arcsinh of mass cytometry": lambda rng: np.arcsinh(cytometry(rng) / 5),
    "methylation": betas,
    "methylation of islands": lambda rng: special.expit(
        rng.choice([-3.5, 2], (900, 1), p=[0.93, 0.07]) + logs(rng, 900, 16, 0, 0.5)
    ),
    "spectra with even noise": lambda rng: (
        1 + 500 * np.sin(np.arange(600) / 20)[:, None] ** 400 + rng.normal(0, 0.1, (600, 20))
    ),
    "genotypes": lambda rng: rng.binomial(2, rng.uniform(0.05, 0.5, (400, 1)), (400, 50)),
}


@pytest.mark.parametrize("kind", [*RAW, *NOT_RAW])
def test_raw_values_are_logged_and_others_are_not_in_any_units(kind):
    for seed, factor in enumerate((1.0, 1e-6, 1e9)):
        rng = np.random.default_rng(seed)
        x = gappy(rng, (RAW | NOT_RAW)[kind](rng) * factor)
        chosen = choose_transform(survey(Matrix(x)), "auto")[0]
        assert chosen.name == ("log2" if kind in RAW else "none")


@pytest.mark.parametrize("whole", [1, 100])
def test_proportions_stay_possible_unless_the_bounds_are_lifted(whole, tmp_path):
    rng = np.random.default_rng(0)
    x = gappy(rng, whole * betas(rng))
    fit = aw.impute(x[:500], effort="fast")
    fit.save(tmp_path / "model")
    new = aw.load_model(tmp_path / "model").impute(x[500:], axis="rows").completed
    for values in (fit.completed, *fit.draws(1), new, aw.robust_svd(x, rank=2).cleaned):
        assert 0 <= values.min() <= values.max() <= whole
    assert np.min(aw.impute(x[:500], effort="fast", bounds="none").draws(1)) < 0
    assert fit.impute(x[500:] - whole, axis="rows").completed[np.isnan(x[500:])].min() < 0


def test_logit_fills_proportions_as_their_log_odds_would_be_filled():
    rng = np.random.default_rng(1)
    x = gappy(rng, betas(rng))
    fit, direct = aw.impute(100 * x, transform="logit"), aw.impute(special.logit(x))
    np.testing.assert_allclose(fit.completed, 100 * special.expit(direct.completed), rtol=1e-4)
    np.testing.assert_allclose(fit.logit_sd, direct.sd, rtol=1e-3)
    cell = tuple(np.argwhere(np.isnan(x))[0])
    drawn = special.expit(rng.normal(direct.completed[cell], direct.sd[cell], 100_000))
    assert fit.sd[cell] == pytest.approx(100 * drawn.std(), rel=0.03)


def test_logit_takes_both_ends_and_names_what_is_no_proportion():
    x = np.array([[0, 0.5, np.nan, 1], [0.1, 0.4, 0.3, 0.9], [0.2, 0.6, 0.5, 1]])
    assert 0 < aw.impute(x, transform="logit").completed[0, 2] < 1
    with pytest.raises(aw.InputError, match=r"logit of 200 in row 1 .*column 4"):
        aw.impute(200 * x, transform="logit")


@given(st.sampled_from(["log2", "logit"]), st.floats(1e-4, 0.1), st.floats(0, 1))
def test_the_inverse_undoes_a_transform(name, offset, value):
    found, transform = survey(Matrix(np.array([[value]]))), Transform(name, offset, (0.0, 1.0))
    back = transform.inverse(transform.forward(found, found.matrix).values)
    assert back.item() == pytest.approx(value, abs=1e-12)


def test_features_with_too_few_values_stay_missing():
    x = logs(np.random.default_rng(0), 60, 6, 20, 2)
    x[0, [0, 1, 3, 4]] = x[1, :4] = x[2, 1:] = x[3, 0] = np.nan
    x[4] = [7, 7, np.nan, 7, np.nan, np.nan]

    def unfilled(result):
        return np.flatnonzero(np.isnan(result.completed).any(axis=1)).tolist()

    groups = list("aaabbb")
    assert unfilled(aw.impute(x, min_values=2)) == [2]
    assert unfilled(aw.impute(x, min_values=2, groups=groups, min_values_in="all")) == [2]
    assert unfilled(aw.impute(x, min_values=3, groups=groups)) == [0, 1, 2, 4]
    fit = aw.impute(x, min_values=2, groups=groups)
    assert unfilled(fit) == unfilled(fit.impute(x[:9], axis="rows", groups=groups)) == [0, 2]
    np.testing.assert_array_equal(fit.completed[[0, 2]], x[[0, 2]])
    np.testing.assert_array_equal(np.isnan(fit.draws(1)[0]), np.isnan(fit.completed))
    assert any("min_values are observed in rows 1, 3" in note for note in fit.notes)
    with pytest.raises(aw.InputError, match="no row has min_values=4 observed values in one"):
        aw.impute(x, min_values=4, groups=groups)


def test_each_sample_and_feature_has_its_share_filled_and_its_error():
    rng = np.random.default_rng(0)
    x = gappy(rng, 2 ** logs(rng, 80, 8, 20, 2))
    x[5] = np.nan
    fit = aw.impute(x)
    fills = np.isnan(x) & ~np.isnan(fit.completed)
    squares = np.ma.masked_array(fit.log2_sd**2, ~fills)
    for table, axis in ((fit.by_sample, 0), (fit.by_feature, 1)):
        np.testing.assert_allclose(table.filled, fills.mean(axis=axis))
        np.testing.assert_allclose(table.expected_error**2, squares.mean(axis=axis).filled(np.nan))
