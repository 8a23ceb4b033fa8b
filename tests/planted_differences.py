"""Experiments with known differences between groups."""

import numpy as np
from scipy import stats

import arraywise as aw

ROWS = 2000
CHANGED = np.arange(ROWS) < ROWS // 10


def noise(rng, columns, prior_df=8):
    sd = 0.3 * np.sqrt(prior_df / rng.chisquare(prior_df, (ROWS, 1)))
    return rng.normal(22, 2, (ROWS, 1)) + sd * rng.normal(size=(ROWS, columns))


def experiment(rng, first, second, size=1.5):
    y = np.arange(first + second) >= first
    effects = CHANGED * rng.choice([-size, size], ROWS)
    return noise(rng, len(y)) + np.outer(effects, y), y


def censored(rng, x, share=0.2, width=0.4):
    return np.where(x + rng.normal(0, width, x.shape) < np.quantile(x, share), np.nan, x)


def run(x, y, **options):
    return aw.differential(x, np.where(y, "b", "a"), pair=["b", "a"], **options)


def assert_finds(result, power, changed=CHANGED):
    found = result.q_value < 0.05
    assert found[changed].mean() >= power
    assert found[~changed].sum() <= 0.1 * found.sum()
    null = result.p_value[~changed & ~np.isnan(result.p_value)]
    assert np.mean(null < 0.05) < 0.07
    assert stats.kstest(null, "uniform").statistic < 0.08
