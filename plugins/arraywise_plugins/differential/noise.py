"""The covariance of the noise between samples, learnt from the residuals of all the rows.

It is a variance for each sample, which weighs down poor runs (Ritchie et al. 2006, BMC
Bioinformatics 7:261), plus factors that samples share. The fit is EM for the restricted likelihood,
in which each row has a scale of its own.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.sparse.linalg import svds

from arraywise_core import Floats
from arraywise_plugins.differential.design import Model
from arraywise_plugins.differential.moderation import fit_prior
from arraywise_plugins.differential.regression import Noise, Regression

_MOST_ROWS = 2000
_MOST_FACTORS = 12
# The restricted likelihood takes time with the cube of the samples. Past this many degrees of
# freedom the design takes too small a share of them to matter, and principal components will do.
_MOST_FOR_LIKELIHOOD = 200
_STEPS = 4
_VARIANCE_STEPS = 8
# Each sample's variance is drawn toward the others' as if by this many rows, and by this share of
# all rows: no sample may seem to be free of noise because two of them agree.
_PRIOR_ROWS = 10
_PRIOR_SHARE = 0.03


@dataclass(frozen=True)
class SharedNoise:
    noise: Noise
    probes: Floats
    """Samples by directions. A complete row's `pulls @ probes` are independent, of variance 1."""
    strengths: Floats
    """The variance along each of those directions, over that of the samples' own noise."""

    @classmethod
    def none(cls, size: int) -> "SharedNoise":
        return cls(Noise.independent(size), np.empty((size, 0)), np.empty(0))

    def without_factors(self) -> "SharedNoise":
        """Only the samples' weights. What they share then counts in each row's own variance."""
        none = np.empty((len(self.probes), 0))
        return SharedNoise(Noise(self.noise.variances, none), none, np.empty(0))


def fit_noise(values: Floats, model: Model, trend: Floats) -> SharedNoise:
    rows = np.arange(len(values))[:: -(-len(values) // _MOST_ROWS)]
    values, trend = values[rows], trend[rows]
    seen, size = ~np.isnan(values), model.residual_df
    free = null_space(model.whole.T) if size <= _MOST_FOR_LIKELIHOOD else None
    noise = Noise.independent(values.shape[1])
    for _ in range(_STEPS):
        regression = Regression(model, noise)
        fits = regression.fit(values)
        usable = (fits.df > 0) & (fits.squares > 0)
        count = float(fits.df[usable].sum() / size)
        if count < 2 * _PRIOR_ROWS:
            return SharedNoise.none(values.shape[1])
        prior = fit_prior(fits.squares, fits.df, trend)
        # A row's weight has no more than 4 prior degrees of freedom, so that a few wild rows
        # cannot pass for shared noise.
        scale = (fits.squares + min(prior.df, 4) * prior.variance) / (fits.df + min(prior.df, 4))
        pulls = fits.pulls[usable] / np.sqrt(scale[usable, None])
        pulls *= np.sqrt(fits.df[usable].sum() / (fits.squares / scale)[usable].sum())
        if free is None:
            expected = fits.pull_variance[usable]
            noise, directions, strengths = _components(pulls, expected, noise, size, count)
            continue
        surprise = (pulls.T @ pulls - regression.total_precision(seen[usable])) / usable.sum()
        reach = noise.times(free).T
        scatter = reach @ free + reach @ surprise @ reach.T
        noise, directions, strengths = _factor(scatter, free, noise.variances, count)
    probes = noise.times(directions) / np.sqrt(strengths)
    return SharedNoise(noise, probes, strengths)


def _factor(
    scatter: Floats, free: Floats, variances: Floats, count: float
) -> tuple[Noise, Floats, Floats]:
    """Factor analysis of `scatter`, a covariance in the coordinates `free`, from `count` rows.

    Also gives the leading directions, as weights on the samples, and their variances.
    """
    size = free.shape[1]
    edge, prior = _edge(size, count), _PRIOR_ROWS / count + _PRIOR_SHARE
    for step in range(_VARIANCE_STEPS + 1):
        whiten = np.linalg.inv(np.linalg.cholesky((free.T * variances) @ free))
        found, vectors = np.linalg.eigh(whiten @ scatter @ whiten.T)
        found, directions = found[::-1], free @ whiten.T @ vectors[:, ::-1]
        above = int(np.count_nonzero(found > edge))
        rank = min(above, _MOST_FACTORS, size // 2) if step > 1 else 0
        strengths = np.concatenate([found[:rank], np.ones(size - rank)])
        if step < _VARIANCE_STEPS:
            observed = variances**2 * (directions**2 @ (found / strengths**2))
            expected = variances * (directions**2 @ (1 / strengths))
            typical = np.exp(np.log(variances).mean())
            variances = np.maximum((observed + prior * typical) / (expected + prior), 1e-6)
    return _with_factors(variances, directions, strengths, rank, size <= _MOST_FACTORS)


def _components(
    pulls: Floats, expected: Floats, noise: Noise, size: int, count: float
) -> tuple[Noise, Floats, Floats]:
    """As `_factor`, from the residuals' leading components. `expected` are the pulls' variances."""
    prior = (_PRIOR_ROWS + _PRIOR_SHARE * count) * expected.mean(axis=0) + 1e-12
    typical = np.exp(np.log(noise.variances).mean())
    own = noise.variances * (pulls**2).sum(axis=0)
    variances = np.maximum((own + prior * typical) / (expected.sum(axis=0) + prior), 1e-6)
    # At a gap, a residual is what the factors predict, and so lacks the sample's own noise.
    residuals = noise.times(pulls.T) / np.sqrt(variances[:, None] * len(pulls))
    vectors, sizes, _ = svds(residuals, _MOST_FACTORS, tol=1e-6, random_state=0)
    order = np.argsort(-sizes)
    strengths = sizes[order] ** 2 + 1 - count / len(pulls)
    rank = int(np.count_nonzero(strengths > _edge(size, count)))
    return _with_factors(
        variances, vectors[:, order] / np.sqrt(variances[:, None]), strengths, rank
    )


def _edge(size: int, count: float) -> float:
    """Marchenko and Pastur's: the largest variance that chance gives, with a margin."""
    return float((1 + np.sqrt(size / count)) ** 2 * (1 + 3 / np.sqrt(count * size)))


def _with_factors(
    variances: Floats, directions: Floats, strengths: Floats, rank: int, keep_all: bool = False
) -> tuple[Noise, Floats, Floats]:
    unit = np.median(variances)
    factors = variances[:, None] * directions[:, :rank] * np.sqrt((strengths[:rank] - 1) / unit)
    kept = len(strengths) if keep_all else rank
    return Noise(variances / unit, factors), directions[:, :kept] * np.sqrt(unit), strengths[:kept]
