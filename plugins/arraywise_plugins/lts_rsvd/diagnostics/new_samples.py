"""The cutoffs for new samples, from the distances of fitted ones when they are held out.

A fit follows the noise of its own samples, and its features' scales are taken from them, so a new
sample lies farther off it than they do.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.lts_rsvd.diagnostics.distances import prediction_factor
from arraywise_plugins.lts_rsvd.diagnostics.verdict import Verdict
from arraywise_plugins.lts_rsvd.reference import Reference
from arraywise_plugins.lts_rsvd.scores import Metric
from arraywise_plugins.lts_rsvd.spread import CAP, LEAST_VARIATION, median
from arraywise_plugins.lts_rsvd.tall import pick

_FOLDS = 8
# Of the trace of a Gram matrix.
_ROUNDING = 1e-16
# What is cross-validated: enough features for a mean square, and enough samples that a fit to them
# is much like the fit to all.
_MOST_FEATURES, _FEWEST_SAMPLES, _SAMPLES_FOR_EACH_TERM = 1000, 48, 10


class HeldOut(NamedTuple):
    growth: Floats
    """Each sample's orthogonal distance when it is held out, over that when it is fitted."""
    squared_scores: Floats


class Rehearsal(NamedTuple):
    """Some sound samples, treated as new."""

    samples: Ints
    growth: Floats
    """Of their orthogonal distances, beyond what the errors of the row markers explain."""
    squared_scores: Floats


def with_dropped_samples_as_new(verdict: Verdict, rehearsal: Rehearsal) -> Verdict:
    """A sample without weight is held out of the fit, so it is allowed what a new one is.

    Otherwise, in a small set, each sample that is dropped makes the others fit better than it did,
    and the next one look noisy.
    """
    samples = verdict.samples
    allowance = max(median(rehearsal.growth), 1) ** np.maximum(1 - samples.fit.weight, 0)
    distances = replace(samples.distances, orthogonal=samples.distances.orthogonal / allowance)
    return replace(verdict, samples=replace(samples, distances=distances, allowance=allowance))


def reference_of(verdict: Verdict, rehearsal: Rehearsal, is_minority: Bools) -> Reference:
    """`is_minority` marks the samples that a component rests on. New ones like them are flagged."""
    features, samples, factors, options = (
        verdict.features,
        verdict.samples,
        verdict.factors,
        verdict.options,
    )
    metric, leverage = (
        Metric.of(verdict.column_markers[members], verdict.typical_noise * factors.unit)
        for members in (samples.members, samples.members | (samples.fit.weight > 0))
    )
    held, growth, squared_scores = rehearsal
    logs, rate = (
        np.log(np.maximum(samples.fit.distance[held], 0.1) * growth),
        options.false_alarm_rate / 2,
    )
    freedom = max(median(samples.fit.freedom), 1.0)
    variation = np.sqrt(
        max(np.var(logs) * len(logs) / max(len(logs) - 1, 1) - 0.5 / freedom, LEAST_VARIATION**2)
    )
    factor = prediction_factor(len(logs), rate)
    # Real scores have heavy tails, which the extreme samples of the fit show better than the rest.
    scores = samples.distances.score[held][~is_minority[held] | is_minority[held].all()]
    bounds = (
        (roots.mean() + factor * roots.std()) ** 1.5
        for roots in (np.cbrt(squared_scores), np.cbrt(scores**2))
    )
    # A scale from few cells is less sure, so new cells lie farther out against it.
    cells = np.maximum(features.fit.noise_freedom + features.noise.prior_freedom, 4)
    unsure = np.sqrt(cells / (cells - 2))
    weight = features.fit.weight + (not features.fit.weight.any())
    typical_growth = median(growth)
    return Reference(
        u=factors.u,
        center=factors.row_center,
        columns_have_level=options.center in ("column", "both"),
        row_unit=verdict.tall.features.unit,
        row_noise=features.fit.scale * unsure / median(unsure) * typical_growth,
        row_weight=weight / median(weight[weight > 0]),
        spare_samples=_spare_samples(verdict),
        marker_center=metric.center,
        marker_whitening=metric.whitening,
        score_cutoff=max(samples.distances.score_cutoff, *bounds),
        distance_spread=np.array([np.exp(logs.mean()) / typical_growth, variation, freedom]),
        cell_coverage=1.0 if verdict.tall.is_sparse else options.cell_coverage,
        false_alarm_rate=options.false_alarm_rate,
        orthogonal_cutoff=np.exp(min(factor * np.sqrt(variation**2 + 0.5 / freedom), 100)),
        cell_cutoff=-stdtrit(median(cells), rate) / median(unsure),
        row_median=verdict.tall.medians,
        level_bounds=verdict.level_bounds,
        count_bounds=verdict.count_bounds,
        leverage_center=leverage.center,
        leverage_whitening=leverage.whitening,
    )


def _spare_samples(verdict: Verdict) -> float:
    return median(verdict.features.fit.freedom) + 1


def rehearse(verdict: Verdict) -> Rehearsal:
    tall, factors, fit = verdict.tall, verdict.factors, verdict.features.fit
    rows, columns = (np.arange(size) for size in verdict.matrix.shape)
    values = tall.sample.T if tall.is_transposed else tall.sample
    rows, columns = (rows, tall.sampled) if tall.is_transposed else (tall.sampled, columns)
    has_weight, is_sound = fit.weight[rows] > 0, ~verdict.samples.distances.fits_badly[columns]
    most = max(_FEWEST_SAMPLES, _SAMPLES_FOR_EACH_TERM * len(factors.d))
    some_rows = pick(has_weight | ~has_weight.any(), _MOST_FEATURES)
    some_columns = pick(is_sound | ~is_sound.any(), most)
    rows, columns, values = (
        rows[some_rows],
        columns[some_columns],
        values[some_rows][:, some_columns],
    )
    values = values - factors.row_center[rows, None] - factors.column_center[columns]
    fitted = factors.u[rows] @ verdict.column_markers[columns].T
    used = (values - fitted) ** 2 < CAP * verdict.noise[rows, None] ** 2
    unit = tall.features.unit[rows] / np.sqrt(np.maximum(fit.weight[rows], 1e-6))
    found = cross_validate(
        np.where(used, values, fitted) / unit[:, None],
        used.astype(float),
        len(factors.d),
        verdict.options.center in ("row", "both"),
        verdict.features.noise.prior_freedom,
    )
    inflation = Reference.inflation(found.squared_scores, _spare_samples(verdict))
    return Rehearsal(columns, found.growth / inflation, found.squared_scores)


def cross_validate(
    values: Floats, used: Floats, rank: int, has_row_level: bool, prior_freedom: float
) -> HeldOut:
    """`values` are features by samples, with the fit in the cells that are not `used`.

    Outliers are gone from them, so each fold is a plain SVD.
    """
    count = values.shape[1]
    gram, folds = values.T @ values, np.arange(count) % _FOLDS
    growth, squared_scores = np.ones(count), np.zeros(count)
    if count < 3:
        return HeldOut(growth, squared_scores)
    least = max(_ROUNDING * np.trace(gram), 1e-100)

    def fitted_to(train: Floats) -> tuple[Floats, Floats]:
        """The mean squared standardised residual and the squared score distance of every sample."""
        size = int(train.sum())
        centring = np.eye(count) - np.outer(train / size, np.ones(count)) * has_row_level
        products = centring.T @ gram @ centring
        variances, vectors = np.linalg.eigh(products * np.outer(train, train))
        terms = slice(count - max(min(rank, size - 1 - has_row_level), 0), count)
        variances, vectors = np.maximum(variances[terms], least), vectors[:, terms]
        scores = products @ vectors / variances
        squares = used * (values @ (centring - centring @ vectors @ scores.T)) ** 2
        leverage = np.vecdot(scores, scores)
        free = np.maximum(1 - train * (leverage + has_row_level / size), 1e-6)
        sums, freedom = squares @ train, used @ (free * train)
        typical = median(sums / np.maximum(freedom, 1e-6)) + least / values.size
        noise = (sums + prior_freedom * typical) / (freedom + prior_freedom)
        return (1 / noise) @ squares / free, leverage * (size - has_row_level)

    inside = fitted_to(np.ones(count))[0]
    for fold in range(min(_FOLDS, count)):
        held = folds == fold
        outside, scores = fitted_to(1.0 - held)
        growth[held] = np.sqrt((outside[held] + 1e-9) / (inside[held] + 1e-9))
        squared_scores[held] = scores[held]
    return HeldOut(growth, squared_scores)
