"""Each row's variance, moderated toward a trend (Smyth 2004, Stat Appl Genet Mol Biol 3:3).

The prior is a scaled inverse chi-square. Its scale follows the row's level and its share of gaps.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import digamma, expit, fdtrc, gammaln, logit, softmax, zeta

from arraywise_core import Bools, Floats, Ints

_MOST_PRIOR_DF = 1e4
_ROWS_PER_KNOT = 150
_MOST_KNOTS = 8
_MOST_ROWS = 5000
# As in limma, a variance of zero counts as this share of the median.
_LEAST_SHARE = 1e-5
# In real label-free runs, 2 to 7% of the rows are noisy. A second prior that takes more describes
# the spread of ordinary rows, which do not jump.
_MOST_JUMPING = 0.07


@dataclass(frozen=True)
class Prior:
    variance: Floats
    df: float

    def posterior(self, squares: Floats, df: Floats) -> Floats:
        total = df + self.df
        pooled = (squares + self.df * self.variance) / np.where(total > 0, total, 1)
        return np.where(total > 0, pooled, self.variance)


def trend_columns(level: Floats, missing: Floats) -> Floats:
    """A broken line in the level, with knots at its quantiles, and a line in the share missing."""
    count = min(_MOST_KNOTS, len(level) // _ROWS_PER_KNOT + 1)
    if count == 1:
        return np.ones((len(level), 1))
    knots = np.unique(np.quantile(level, np.linspace(0.01, 0.99, count)))
    hats = [np.interp(level, knots, unit) for unit in np.eye(len(knots))]
    return np.column_stack([*hats, missing - missing.mean()])


def fit_prior(squares: Floats, df: Floats, trend: Floats) -> Prior:
    """Match the mean and variance of the log variances, as in section 6.2 of the paper."""
    usable = (df > 0) & (squares > 0)
    if not usable.any():
        return Prior(np.full(len(df), np.nan), 0.0)
    half, columns = df[usable] / 2, trend[usable]
    variances = squares[usable] / df[usable]
    logs = np.log(np.maximum(variances, _LEAST_SHARE * np.median(variances)))
    distinct, which = np.unique(half, return_inverse=True)
    logs += (np.log(distinct) - digamma(distinct))[which]
    sampling = zeta(2, distinct)[which]  # the trigamma function

    centre, weights = logs.mean(), 1 / (sampling + 0.5)
    weighted = columns.T * weights
    ridge = 1e-2 * np.eye(trend.shape[1])  # for a knot that has no usable row
    slopes = np.linalg.solve(weighted @ columns + ridge, weighted @ (logs - centre))
    expected = centre + trend @ slopes
    spare = len(logs) - trend.shape[1]
    if spare < 2:
        return Prior(np.exp(expected), 0.0)
    scatter = (logs - expected[usable]) ** 2 * len(logs) / spare
    excess = float(np.average(scatter - sampling, weights=weights**2))
    # The prior cannot know more than all the rows together.
    prior_df = min(_inverse_trigamma(excess) * 2, float(df[usable].sum()))
    return Prior(np.exp(expected + digamma(prior_df / 2) - np.log(prior_df / 2)), prior_df)


def _inverse_trigamma(value: float) -> float:
    if value <= 2.01 / _MOST_PRIOR_DF:
        return _MOST_PRIOR_DF / 2
    return float(brentq(lambda x: zeta(2, x) - value, 1e-3, _MOST_PRIOR_DF / 2, rtol=1e-10))


@dataclass(frozen=True)
class Variances:
    """Each row's posterior: a mixture of scaled inverse chi-squares, as components by rows."""

    chance: Floats
    scale: Floats
    dfs: Floats
    noisy: Prior | None = None
    noisy_share: Floats | float = 0.0

    @property
    def variance(self) -> Floats:
        """The inverse of the mean precision. Statistics are scaled by this."""
        with np.errstate(divide="ignore"):
            return np.asarray(1 / (self.chance / self.scale).sum(axis=0))

    @property
    def df(self) -> Floats:
        """Of the single component that has the same mean and variance of the precision."""
        with np.errstate(divide="ignore", invalid="ignore"):
            precisions = self.variance / self.scale
            square = (self.chance * precisions**2 * (1 + 2 / self.dfs)).sum(axis=0)
            return np.asarray(2 / (square - 1))

    def p_value(self, f: Floats, count: Floats | int = 1) -> Floats:
        """Of each row's F statistic with `count` degrees of freedom: for 1, the square of t."""
        with np.errstate(divide="ignore", invalid="ignore"):
            tails = fdtrc(count, self.dfs, f * self.variance / self.scale)
        return np.asarray(np.minimum((self.chance * tails).sum(axis=0), 1))

    def chance_of_a_jump(self, squares: Floats, cells: Ints) -> Floats:
        """That a row's noise has this sum of squares along a comparison, unseen by its replicates.

        A noisy row often jumps between two states, as when a protein is now and then mistaken for
        another. With few `cells`, the states may follow the groups by chance.
        """
        if self.noisy is None:
            return np.zeros(len(cells))
        with np.errstate(divide="ignore", invalid="ignore"):
            tail = fdtrc(1, self.noisy.df, squares / cells / self.noisy.variance)
        return np.asarray(self.noisy_share * 0.5 ** (cells - 1) * tail)


def moderate(squares: Floats, df: Floats, trend: Floats, typical: Bools) -> Variances:
    """Real data hold a few rows far noisier than one prior allows, and it would shrink their
    variances too much. Where the data show them, they get a second prior.

    The priors are fitted to the `typical` rows.
    """
    single = fit_prior(squares, df * typical, trend)
    alone = Variances(
        np.ones((1, len(df))), single.posterior(squares, df)[None], (df + single.df)[None]
    )
    rows = np.flatnonzero((df > 0) & (squares > 0) & typical)
    if len(rows) < _ROWS_PER_KNOT:
        return alone
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    ratios = squares / single.variance
    missing = trend[:, -1] if trend.shape[1] > 1 else np.zeros(len(df))
    sample = np.maximum(ratios, _LEAST_SHARE * df)[rows], df[rows], missing[rows]
    # See `_components` for the parameters. The last two give the log odds of being noisy.
    start = np.log([0.9, min(1.5 * single.df, 50), 4, 4, 0.05, 1])
    bounds = [(-3, 1), (0, np.log(_MOST_PRIOR_DF)), (0, 8), (0, 4), (-9, 0), (-9, 9)]
    found = minimize(
        _deviance, start, sample, "L-BFGS-B", jac=True, bounds=bounds, options={"ftol": 1e-6}
    )
    gain = _deviance(np.log([1, single.df, 1, single.df, 1, 1]), *sample)[0] - found.fun
    if not gain * len(rows) > 4 * np.log(len(rows)):  # Schwarz's criterion
        return alone
    scales, dfs, logs = _components(found.x, ratios, df, missing)
    scale = (squares + dfs * scales * single.variance) / (df + dfs)
    noisy = Prior(scales[1] * single.variance, float(dfs[1, 0]))
    share = expit(min(found.x[4], logit(_MOST_JUMPING)) + found.x[5] * missing)
    return Variances(softmax(logs, axis=0), scale, df + dfs, noisy, share)


def _components(
    parameters: Floats, ratios: Floats, df: Floats, missing: Floats
) -> tuple[Floats, Floats, Floats]:
    """The two priors' scales and degrees of freedom, and each row's log likelihood under each."""
    scale, prior_df, factor, noisy_df = np.exp(parameters[:4])
    scales, dfs = np.array([[scale], [scale * factor]]), np.array([[prior_df], [noisy_df]])
    log_odds, counts = parameters[4] + parameters[5] * missing, np.arange(df.max() + 1)
    constants = gammaln((dfs + counts) / 2) - gammaln(dfs / 2) - counts / 2 * np.log(dfs * scales)
    logs = constants[:, df.astype(int)] - (dfs + df) / 2 * np.log1p(ratios / (dfs * scales))
    logs[1] += log_odds
    return scales, dfs, logs - np.log1p(np.exp(log_odds))


def _deviance(
    parameters: Floats, ratios: Floats, df: Floats, missing: Floats
) -> tuple[float, Floats]:
    """Per row, and its gradient."""
    scales, dfs, logs = _components(parameters, ratios, df, missing)
    total = np.logaddexp(*logs)
    chances, excess = np.exp(logs - total), ratios / (dfs * scales)
    by_scale = ((dfs + df) * excess / (1 + excess) - df) / 2
    steps = digamma((dfs + np.arange(df.max() + 1)) / 2) - digamma(dfs / 2)
    by_df = by_scale + dfs / 2 * (steps[:, df.astype(int)] - np.log1p(excess))
    on_scales, on_dfs = ((chances * slope).sum(axis=1) for slope in (by_scale, by_df))
    by_odds = chances[1] - expit(parameters[4] + parameters[5] * missing)
    slopes = [on_scales.sum(), on_dfs[0], on_scales[1], on_dfs[1], by_odds.sum(), by_odds @ missing]
    return float(-2 * total.mean()), -2 * np.array(slopes) / len(df)
