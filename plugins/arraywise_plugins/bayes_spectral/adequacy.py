"""Whether the factor form has left anything in the data for a costlier model to find."""

import numpy as np

from arraywise_core import Bools, Floats
from arraywise_plugins.bayes_spectral.factors.variational import FactorFit
from arraywise_plugins.bayes_spectral.gaps import Gaps
from arraywise_plugins.bayes_spectral.refinements.residuals import autocorrelations

# Doubt about a row's scores, which clusters could lessen, is about this share of a gap's variance.
# Strong clusters gain under 1% of the error there.
_MOST_RANK_PER_VALUE = 0.15
# Past this, a guard against outlying cells may pay. A normal has 3.
_MOST_KURTOSIS = 4.0
# The shares of a residual's variance that may be left to adjacent rows, and to all other rows or
# columns. The second is an upper bound, as it takes their correlations as known.
_MOST_ADJACENT = 0.002
_MOST_SHARED = 0.02
# Chance does not correlate any pair of columns by this many standard errors.
_MOST_PAIR_Z = 6.0


def are_noise(fit: FactorFit, values: Floats, at_random: Bools) -> bool:
    """If the residuals look independent and normal, and the rows' scores are well known."""
    gaps, (count, size), model = Gaps.of(values, at_random), values.shape, fit.model
    if fit.rank == fit.most_rank or fit.rank > _MOST_RANK_PER_VALUE * gaps.observed.mean():
        return False
    if fit.curve_fit:
        gaps = fit.curve_fit.censoring.explain(gaps)
    scores, share = model.residual_scores(gaps), gaps.observed.mean() / size
    squares = scores**2
    total = squares.sum()
    seen = squares[~np.isnan(values)]
    if np.mean(seen**2) >= _MOST_KURTOSIS * seen.mean() ** 2:
        return False
    if 2 * np.sum(autocorrelations(scores) ** 2) > _MOST_ADJACENT:
        return False
    products, by_chance = np.tril(scores.T @ scores, -1) ** 2, np.tril(squares.T @ squares, -1)
    if np.any(products > _MOST_PAIR_Z**2 * by_chance):
        return False
    # Pairs of rows add up to the same sum as pairs of columns, so this finds like rows too.
    excess = 2 * np.sum(products - by_chance) / total**2
    # Taking out the components itself correlates the residuals.
    induced = fit.rank * (1 / size**2 + 1 / count**2)
    return bool((excess - induced) * count / share**2 < _MOST_SHARED)
