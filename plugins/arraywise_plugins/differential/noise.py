"""The covariance of the noise between samples, learnt from the residuals of all the rows.

It is a variance for each sample, which weighs down poor runs (Ritchie et al. 2006, BMC
Bioinformatics 7:261), plus factors that samples share. The fit is EM for the restricted likelihood,
in which each row has a scale of its own.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space

from arraywise_core import Floats
from arraywise_plugins.differential.design import Model
from arraywise_plugins.differential.moderation import fit_prior
from arraywise_plugins.differential.regression import Noise, Regression

_MOST_ROWS = 2000
_MOST_FACTORS = 12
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
    seen, free = ~np.isnan(values), null_space(model.whole.T)
    noise = Noise.independent(len(free))
    for _ in range(_STEPS):
        regression = Regression(model, noise)
        fits = regression.fit(values)
        usable = (fits.df > 0) & (fits.squares > 0)
        count = float(fits.df[usable].sum() / free.shape[1])
        if count < 2 * _PRIOR_ROWS:
            return SharedNoise.none(len(free))
        prior = fit_prior(fits.squares, fits.df, trend)
        # A row's weight has no more than 4 prior degrees of freedom, so that a few wild rows
        # cannot pass for shared noise.
        scale = (fits.squares + min(prior.df, 4) * prior.variance) / (fits.df + min(prior.df, 4))
        pulls = fits.pulls[usable] / np.sqrt(scale[usable, None])
        pulls *= np.sqrt(fits.df[usable].sum() / (fits.squares / scale)[usable].sum())
        surprise = (pulls.T @ pulls - regression.total_precision(seen[usable])) / usable.sum()
        reach = free.T @ noise.covariance
        scatter = reach @ free + reach @ surprise @ reach.T
        noise, directions, strengths = _factor(scatter, free, noise.variances, count)
    probes = noise.covariance @ directions / np.sqrt(strengths)
    return SharedNoise(noise, probes, strengths)


def _factor(
    scatter: Floats, free: Floats, variances: Floats, count: float
) -> tuple[Noise, Floats, Floats]:
    """Factor analysis of `scatter`, a covariance in the coordinates `free`, from `count` rows.

    Also gives the leading directions, as weights on the samples, and their variances.
    """
    size = free.shape[1]
    # Marchenko and Pastur's edge: the largest variance that chance gives, with a margin.
    edge = (1 + np.sqrt(size / count)) ** 2 * (1 + 3 / np.sqrt(count * size))
    prior = _PRIOR_ROWS / count + _PRIOR_SHARE
    for step in range(_VARIANCE_STEPS + 1):
        whiten = np.linalg.inv(np.linalg.cholesky((free.T * variances) @ free))
        found, vectors = np.linalg.eigh(whiten @ scatter @ whiten.T)
        found, directions = found[::-1], free @ whiten.T @ vectors[:, ::-1]
        rank = min(np.count_nonzero(found > edge), _MOST_FACTORS, size // 2) if step > 1 else 0
        strengths = np.concatenate([found[:rank], np.ones(size - rank)])
        if step < _VARIANCE_STEPS:
            observed = variances**2 * (directions**2 @ (found / strengths**2))
            expected = variances * (directions**2 @ (1 / strengths))
            typical = np.exp(np.log(variances).mean())
            variances = np.maximum((observed + prior * typical) / (expected + prior), 1e-6)
    unit = np.median(variances)
    factors = variances[:, None] * directions[:, :rank] * np.sqrt((strengths[:rank] - 1) / unit)
    kept = size if size <= _MOST_FACTORS else rank
    return Noise(variances / unit, factors), directions[:, :kept] * np.sqrt(unit), strengths[:kept]
