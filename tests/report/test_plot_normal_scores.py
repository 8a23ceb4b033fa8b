"""The ranks behind the search for non-linear pairs."""

import numpy as np
from scipy.stats import norm, rankdata

from arraywise.plots.dependence import _normal_scores


def test_normal_scores_match_scipy_with_ties_and_gaps():
    rng = np.random.default_rng(0)
    values = rng.integers(6, size=(40, 15)).astype(float)
    values[rng.random(values.shape) < 0.2] = np.nan
    ranks = rankdata(values, axis=1, nan_policy="omit")
    counts = np.isfinite(values).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(_normal_scores(values), norm.ppf(ranks / (counts + 1)))
