"""What is particular to clusters of samples.

A sample that does not depart from the mean is no stray but a control, so no sample has to prove
its tie to a profile. Their clusters are tested whole, with the features as independent trials.
"""

import numpy as np
from scipy.special import gammaln, log_ndtr, ndtri, stdtr

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.iclust.similarity.relations import Relations
from arraywise_plugins.kmeans import sums_by_label

# A sample is like no other if it varies about the mean this many times more than most do, and
# correlates less than this with each of them.
FOREIGN_VARIANCE, _LEAST_CORRELATION = 3.0, 0.1
_ROUNDS, _SHUFFLES, _FEWEST_OTHERS = 12, 9, 3
# A few wild cells must not set a sample's level: they are clipped at this many times
# this quantile, which is 4 sd if the noise is Gaussian.
_WILD, _BULK = 2.0, 0.95


def are_foreign(relations: Relations) -> Bools:
    variances = np.nanvar(relations.values, axis=1)
    is_alone = relations.links.strengths.max(axis=1) < _LEAST_CORRELATION
    return np.asarray(is_alone & (variances > FOREIGN_VARIANCE * np.median(variances)))


def log_p_of_samples(values: Floats, labels: Ints, rng: np.random.Generator) -> Floats:
    """That each cluster differs from the other samples no more than any set of its size might.

    The better of two tests is doubled, and corrected for all such sets.
    """
    values, labels = values[labels >= 0], labels[labels >= 0]
    # Once the samples are levelled, constant features would all show the same pattern.
    values = values[:, np.fmin.reduce(values) < np.fmax.reduce(values)]
    if not values.size:
        return np.zeros(labels.max() + 1)
    (deviations, weights), sizes = _about_weighted_means(values), np.bincount(labels)
    z = np.maximum(
        _z_of_squares(deviations, weights, labels, rng),
        _z_of_products(deviations, weights > 0, labels),
    )
    z = np.maximum(z, _z_of_outliers(deviations, weights > 0, labels))
    sets = gammaln(len(labels) + 1) - gammaln(sizes + 1) - gammaln(len(labels) - sizes + 1)
    return np.asarray(np.minimum(log_ndtr(-z) + np.log(2) + sets, 0))


def set_apart(values: Floats, count: int) -> Ints:
    """Labels from 1 for the samples that are furthest from the others, and 0 for the rest."""
    values = values[:, np.fmin.reduce(values) < np.fmax.reduce(values)]
    labels = np.zeros(len(values), np.int64)
    if values.size:
        deviations, weights = _about_weighted_means(values)
        furthest = np.argsort(-_log_variances(deviations, weights > 0), kind="stable")[:count]
        labels[furthest] = 1 + np.arange(count)
    return labels


def _log_variances(deviations: Floats, seen: Bools) -> Floats:
    """Of the samples, with each feature counted alike, so that no wild cell decides."""
    shares = deviations**2 * seen.sum(axis=0) / np.maximum((deviations**2).sum(axis=0), 1e-300)
    return np.asarray(np.log(np.maximum(shares.sum(axis=1), 1e-300) / seen.sum(axis=1).clip(1)))


def _z_of_outliers(deviations: Floats, seen: Bools, labels: Ints) -> Floats:
    """A lone sample has no replicate to show its noise. It stands apart if it is further off than
    the spread of the others' noise allows, which is Grubbs's (1950) test of their log variances."""
    variances, z = _log_variances(deviations, seen), np.full(labels.max() + 1, -np.inf)
    is_alone = np.bincount(labels)[labels] == 1
    if (count := np.sum(~is_alone)) >= _FEWEST_OTHERS:
        others = variances[~is_alone]
        error = max(others.std(ddof=1), 1e-9) * np.sqrt(1 + 1 / count)
        tails = stdtr(count - 1, (others.mean() - variances[is_alone]) / error)
        z[labels[is_alone]] = -ndtri(tails)
    return z


def _z_of_products(deviations: Floats, seen: Bools, labels: Ints) -> Floats:
    """The squared distance between a cluster's mean and the rest's, from the products of distinct
    samples alone (Chen and Qin, 2010), over the root of the sum of the features' squared terms.

    No sample's noise enters it. Weights by precision take a small cluster that is far off for
    noisy samples, and so miss it.
    """
    parts = seen.astype(float), deviations, deviations**2
    inside = np.array([sums_by_label(part, labels, labels.max() + 1) for part in parts])
    counts, sums, squares = np.stack([inside, inside.sum(axis=1, keepdims=True) - inside], axis=1)
    within = (sums**2 - squares) / np.maximum(counts * (counts - 1), 1)
    across = (sums / np.maximum(counts, 1)).prod(axis=0)
    terms = np.where((counts > 1).all(axis=0), within.sum(axis=0) - 2 * across, 0)
    return np.asarray(terms.sum(axis=1) / np.maximum(np.linalg.norm(terms, axis=1), 1e-300))


def _z_of_squares(
    deviations: Floats, weights: Floats, labels: Ints, rng: np.random.Generator
) -> Floats:
    """Each feature gives the cluster's sum of squares over its mean square, with the samples
    weighted by their precision. That is 1 on average by chance, and its variance is taken from
    shuffled labels. The sum over features is tested as a scaled chi-squared.
    """
    total, freedom = weights.sum(axis=0), np.count_nonzero(weights, axis=0) - 1
    mean_squares = (weights * deviations**2).sum(axis=0) / np.maximum(freedom, 1)

    def ratios(labels: Ints) -> tuple[Floats, Bools]:
        sums, inside = (
            sums_by_label(t, labels, labels.max() + 1) for t in (weights * deviations, weights)
        )
        shares = inside / np.maximum(total, 1e-300)
        is_known = (shares > 0) & (shares < 1 - 1e-9) & (mean_squares > 0)
        expected = np.where(is_known, inside * (1 - shares) * mean_squares, 1)
        return np.where(is_known, sums**2 / expected, 1), is_known

    shuffled = (ratios(rng.permutation(labels))[0] for _ in range(_SHUFFLES))
    variances = np.median([((found - 1) ** 2).sum(axis=1) for found in shuffled], axis=0)
    found, is_known = ratios(labels)
    counts = np.maximum(is_known.sum(axis=1), 1)
    mean, error = (found * is_known).sum(axis=1) / counts, np.sqrt(variances + 1e-12) / counts
    # The cube root of a chi-squared is close to normal (Wilson and Hilferty, 1931).
    return np.asarray((np.cbrt(mean) - 1 + error**2 / 9) / (error / 3))


def _about_weighted_means(values: Floats) -> tuple[Floats, Floats]:
    """Each cell less its feature's mean and its sample's level, and its weight; 0 in a gap."""
    seen, filled = ~np.isnan(values), np.nan_to_num(values)
    weights, counts = seen.astype(float), np.maximum(seen.sum(axis=1, keepdims=True), 1)
    for _ in range(_ROUNDS):
        shares = weights / np.maximum(weights.sum(axis=0), 1e-300)
        deviations = seen * (filled - (shares * filled).sum(axis=0))
        limit = _WILD * np.quantile(np.abs(deviations[seen]), _BULK)
        levels = deviations.clip(-limit, limit).sum(axis=1, keepdims=True) / counts
        filled, deviations, used = filled - levels, seen * (deviations - levels), weights
        # Each feature counts alike, as it does in the test; else the errors of the weights bias it.
        mean_squares = (weights * deviations**2).sum(axis=0) / np.maximum(seen.sum(axis=0) - 1, 1)
        squares = (deviations**2 / np.maximum(mean_squares, 1e-300)).sum(axis=1)
        variances = squares / np.maximum((seen - shares).sum(axis=1), 1e-9)
        weights = seen / np.maximum(variances / (variances.max() or 1), 1e-6)[:, None]
    return deviations, used
