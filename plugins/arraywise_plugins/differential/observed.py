"""What the observed cells say of each comparison."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import qr
from scipy.special import stdtrit

from arraywise_core import Bools, Floats, InputError
from arraywise_plugins.differential.alignment import Alignment, alignment_of
from arraywise_plugins.differential.confounding import fit_confounding
from arraywise_plugins.differential.design import Design
from arraywise_plugins.differential.levels import sample_levels
from arraywise_plugins.differential.moderation import Variances, moderate, trend_columns
from arraywise_plugins.differential.noise import SharedNoise, fit_noise
from arraywise_plugins.differential.options import DifferentialOptions
from arraywise_plugins.differential.outliers import set_outliers_aside
from arraywise_plugins.differential.regression import UNKNOWN, Regression, RowFits

# With fewer rows than this, those that do not differ cannot be told from the rest.
_FEWEST_ROWS = 50
# A factor lies along a comparison by chance up to this quantile. Any more of it is a difference.
_BY_CHANCE = 0.9995
_ALL_OF_IT = 100


@dataclass(frozen=True)
class Observed:
    """The first four are rows by comparisons, with NaN where a row cannot tell."""

    difference: Floats
    se: Floats
    p_value: Floats
    jumps: Floats
    """The chance of such a difference from a row that jumps between two states."""
    p_any: Floats
    """For any difference; only with several comparisons."""
    sd: Floats
    """Each row's noise, moderated."""
    outlying: Bools
    sample_variances: Floats
    inflation: Floats
    """By comparison: a typical row's squared standard error, over what it is without drift."""
    drift: Floats
    """By comparison: the variance of drift in a typical row."""
    offsets: Floats
    """By comparison: what was left of the samples' levels, and taken off every difference."""
    alignments: list[Alignment]
    """By comparison."""


def compare_observed(
    values: Floats,
    design: Design,
    options: DifferentialOptions,
    most_drift: float,
    is_clipped: Bools,
    level_variances: Floats | None,
) -> Observed:
    """Every row of `values` has a cell. One that `is_clipped` lies mostly at a floor, so its
    variance says nothing of the other rows'. `level_variances` are those of each comparison's
    difference in level, if the levels were removed."""
    trend = trend_columns(np.nanmean(values, axis=1), np.isnan(values).mean(axis=1))
    shared = SharedNoise.none(values.shape[1])
    if options.shared_noise:
        # Levels that are to stay must not be taken for shared noise, here or in the scores below.
        levelled = values - sample_levels(values) if level_variances is None else values
        shared = fit_noise(levelled, design.model, trend)
    given = values, design, trend, most_drift, is_clipped, level_variances
    found = _compare(shared, *given)
    is_biology = np.array([alignment.cause == "biology" for alignment in found.alignments])
    if not is_biology.any():
        return found
    plain = _compare(shared.without_factors(), *given)
    own = ("difference", "se", "p_value", "jumps", "inflation", "drift", "offsets")
    chosen = {name: np.where(is_biology, vars(plain)[name], vars(found)[name]) for name in own}
    return replace(plain, **chosen, alignments=found.alignments)


def _compare(
    shared: SharedNoise,
    values: Floats,
    design: Design,
    trend: Floats,
    most_drift: float,
    is_clipped: Bools,
    level_variances: Floats | None,
) -> Observed:
    is_levelled, residual_df = level_variances is not None, design.model.residual_df
    contrasts = design.model.basis.T @ design.contrasts
    independent, triangle, _ = qr(contrasts, mode="economic", pivoting=True)
    independent = independent[:, np.abs(np.diag(triangle)) > 1e-8 * np.abs(triangle[0, 0])]
    weights = independent.T @ contrasts
    regression = Regression(design.model, shared.noise, independent, shared.probes)
    fits = regression.fit(values)
    # A factor may leave the rows' variances only if it can also be taken out of their differences.
    counts = _is_known(fits, regression, weights).sum(axis=0)
    is_adjusted = design.is_relative & (counts >= _FEWEST_ROWS)
    if len(shared.strengths) and not is_adjusted[counts > 0].all():
        given = values, design, trend, most_drift, is_clipped, level_variances
        return _compare(shared.without_factors(), *given)
    if not (fits.squares > 1e-16 * np.nanvar(values, axis=1)).any():
        raise InputError(
            "no row has replicates that differ, so the noise cannot be measured", "matrix"
        )
    outlying = set_outliers_aside(values, design, regression, fits, trend)
    # With many samples, most rows have an outlier, and it changes their variance little.
    typical = outlying.sum(axis=1) <= np.median(outlying.sum(axis=1)) * 2
    if (typical & ~is_clipped).sum() >= _FEWEST_ROWS:
        typical &= ~is_clipped
    variances = moderate(fits.squares, fits.df, trend, typical)
    variance, df = variances.variance, variances.df

    estimates, complete = fits.coefficients @ contrasts, regression.complete
    unscaled, [least] = _unscaled(fits, weights), _unscaled(complete, weights)
    known = _is_known(fits, regression, weights) & (variance > 0)[:, None]
    nominal = np.where(known, variance[:, None] * unscaled, np.nan)
    errors, inflation = nominal.copy(), np.ones(len(least))
    drifts, offsets = np.zeros((2, len(least)))
    alignments = [Alignment()] * len(least)

    scores = fits.pulls @ shared.probes
    predictors = np.column_stack([scores - np.median(scores, axis=0), np.ones(len(values))])
    by_chance = stdtrit(residual_df, _BY_CHANCE) * np.sqrt(shared.strengths / residual_df)
    blurs = np.append((shared.strengths > 1) / np.maximum(shared.strengths - 1, 1), 0)
    for c in np.flatnonzero(is_adjusted & known.any(axis=0)).tolist():
        rows = known[:, c]
        se = np.sqrt(nominal[rows, c])
        centre = 0 if is_levelled else np.median(estimates[rows, c])
        t = (estimates[rows, c] - centre) / se
        standardised = predictors[rows, :-1] * np.sqrt(least[c]) / se[:, None]
        alignments[c] = alignment_of(
            values[rows], design.sides[:, c], t, standardised, shared.strengths, residual_df
        )
        reach = _ALL_OF_IT if alignments[c].cause == "batch" else 1
        largest = np.append(reach * by_chance * np.sqrt(least[c]), np.inf)
        found = fit_confounding(
            estimates[rows, c] - centre,
            se,
            df[rows],
            predictors[rows],
            largest,
            most_drift,
            blurs / least[c],
            residual_df,
        )
        offsets[c] = found.slopes[-1] * is_levelled
        estimates[:, c] -= predictors[:, :-1] @ found.slopes[:-1] + offsets[c]
        drifted = found.relative * nominal[:, c] + found.absolute
        # A row with gaps shows less of the shared noise, so less of it is removed.
        slopes = found.slopes[:-1]
        unseen = np.maximum((complete.probed @ slopes - fits.probed @ slopes) @ slopes, 0)
        errors[:, c] += variance * unseen + drifted
        errors[:, c] += ((predictors @ found.uncertainty) * predictors).sum(axis=1)
        drifts[c] = np.median(drifted[rows]) if most_drift else 0
        inflation[c] += drifts[c] / np.median(nominal[rows, c])

    if level_variances is not None:
        errors += level_variances
    cells = (~np.isnan(values)).astype(np.int64) @ (design.sides != 0)
    p_value, jumps = np.empty((2, *errors.shape))
    for c, f in enumerate((estimates**2 / errors).T):
        p_value[:, c] = variances.p_value(f)
        jumps[:, c] = variances.chance_of_a_jump(f * variance, cells[:, c])
    p_any = np.empty(0)
    if len(least) > 1:
        p_any = _any_difference(estimates, weights, fits, variances, errors / nominal)
    return Observed(
        np.where(known, estimates, np.nan),
        np.sqrt(errors),
        p_value,
        jumps,
        p_any,
        np.sqrt(variance),
        outlying,
        shared.noise.variances,
        inflation,
        drifts,
        offsets,
        alignments,
    )


def _unscaled(fits: RowFits, weights: Floats) -> Floats:
    """Rows by comparisons: the variance of each difference, in units of the row's own."""
    return np.asarray(np.einsum("rac,ac->rc", fits.covariance @ weights, weights))


def _is_known(fits: RowFits, regression: Regression, weights: Floats) -> Bools:
    least = _unscaled(regression.complete, weights)
    return np.asarray((_unscaled(fits, weights) < UNKNOWN * least) & (fits.df > 0)[:, None])


def _any_difference(
    estimates: Floats, weights: Floats, fits: RowFits, variances: Variances, widening: Floats
) -> Floats:
    """The moderated F test of all the comparisons that a row can make."""
    sizes, axes = np.linalg.eigh(fits.covariance)
    along = ((estimates @ np.linalg.pinv(weights, rcond=1e-8))[:, None, :] @ axes)[:, 0]
    count = (sizes < UNKNOWN).sum(axis=1).astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = variances.variance * np.nansum(widening, axis=1) / np.isfinite(widening).sum(axis=1)
        return variances.p_value((along**2 / sizes).sum(axis=1) / count / scale, count)
