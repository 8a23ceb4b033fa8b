"""The shared noise that lies along a comparison, learnt from the rows that do not differ.

Replicates cannot show that part of the noise. Across rows, though, it makes the estimated
difference depend on the residuals (Wang, Zhao, Hastie and Owen 2017, Ann Stat 45:1863). What is
left of it is drift between the groups, which widens the null distribution (Efron 2004, JASA 99:96).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from arraywise_core import Floats, Ints

# The first normal is the null. The rows that differ are a mixture of the others, on either side.
# Their spacing was chosen on spike-ins: a shift nearer to zero could not be told from drift.
_SHIFTS = np.array([2.75, 4, 5.5, 7])
_MEANS = np.concatenate([np.zeros(5), _SHIFTS, -_SHIFTS])
_SDS = np.maximum(np.concatenate([[1, 2.2, 4, 8, 20], _SHIFTS / 5, _SHIFTS / 5]), 1)
_START = np.array([0.88, *[0.01] * 12])
_PRIOR_ROWS = 20
_BINS = np.linspace(-30, 30, 241)
_DENSITIES = np.exp(-0.5 * ((_BINS[:, None] - _MEANS) / _SDS) ** 2) / _SDS
_MOST_ROWS = 4000
_STEPS = 10
_CLEAR = 8.0  # as a normal score
# Many small changes look much like drift, so drift must raise each row's log likelihood by this
# much for each unit of log variance that it adds, and all rows' together by the second number.
_COST_OF_DRIFT, _LEAST_COST = 0.003, 5.0
# Less than the expected widening costs this many times as much, for each residual degree of
# freedom. At a third of it, three real runs against three gave more false discoveries.
_COST_OF_LESS = 0.75


@dataclass(frozen=True)
class Confounding:
    slopes: Floats
    """Of the difference on each predictor."""
    uncertainty: Floats
    """The covariance of the slopes."""
    relative: float
    """Drift adds this share of each row's own squared standard error,"""
    absolute: float
    """and this much to every row's."""


def fit_confounding(
    difference: Floats,
    se: Floats,
    df: Floats,
    predictors: Floats,
    largest: Floats,
    most_drift: float,
    blurs: Floats,
    residual_df: int,
) -> Confounding:
    """A regression of the differences in which the rows that truly differ are set aside.

    `largest` bounds each slope. `most_drift` bounds the variance of drift, as a multiple of a
    typical row's squared standard error. A row shows a factor only through its own noise, so the
    regression should leave `blurs` of that multiple for each squared slope.
    """
    rows = slice(None, None, -(-len(se) // _MOST_ROWS))
    difference, df, predictors = difference[rows], df[rows], predictors[rows]
    variance = se[rows] ** 2
    slopes, drift = np.zeros(predictors.shape[1]), (0.0, 0.0)
    for turn in range(3):
        scale = np.sqrt(variance * (1 + drift[0]) + drift[1])
        bounds = largest
        if turn == 0:
            # Shared noise may at first make every row look changed. A wide null would let a
            # one-sided change pull the intercept, so that waits.
            scale *= max(1.0, 1.4 * np.median(np.abs(difference) / scale))
            bounds = np.where(np.isinf(largest), 1e-9 * np.median(scale), largest)
        columns = predictors / scale[:, None]
        slopes, uncertainty = _regress(difference / scale, columns, df, slopes, bounds)
        blur = float(slopes**2 @ blurs)
        if turn and (most_drift or blur):
            drift = _drift(
                difference - predictors @ slopes, variance, df, most_drift, blur, residual_df
            )
    return Confounding(slopes, uncertainty, *drift)


def _regress(
    t: Floats, columns: Floats, df: Floats, slopes: Floats, bounds: Floats
) -> tuple[Floats, Floats]:
    shares, ridge = _START, np.diag(4 / bounds**2 + 1e-300)
    for _ in range(_STEPS):
        residuals = t - columns @ slopes
        bins = _bins(residuals, df)
        shares = _fit_shares(np.bincount(bins, minlength=len(_BINS)), shares, 10)
        is_null = (shares[0] * _DENSITIES[:, 0] / (_DENSITIES @ shares))[bins]
        weighted = columns.T * (is_null * (df + 1) / (df + residuals**2))
        information = weighted @ columns + ridge
        slopes = np.clip(np.linalg.solve(information, weighted @ t), -bounds, bounds)
    return slopes, np.asarray(np.linalg.inv(information), float)


def _drift(
    difference: Floats, variance: Floats, df: Floats, most: float, blur: float, residual_df: int
) -> tuple[float, float]:
    """The posterior mean over a grid of amounts, and of the share that is the same in every row.

    The prior is centred on `blur`. That rests on the factors' strengths, which few replicates
    measure poorly, so the rows may overrule it either way.
    """
    amounts, even = np.meshgrid(np.geomspace(1, 1 + max(most, blur), 16) - 1, [0, 0.5, 1])
    even = even * (1 - np.minimum(blur / (amounts + 1e-12), 1))  # blur is in each row's own scale
    relative = (amounts * (1 - even)).ravel()
    absolute = (amounts * even).ravel() * np.median(variance)
    widened = variance * (1 + relative[:, None]) + absolute[:, None]
    # How well the mixture fits the clearest changes must have no say.
    is_clear = np.abs(_normal_scores(difference / np.sqrt(variance), df)) > _CLEAR
    widened[:, is_clear] = variance[is_clear]
    t = difference / np.sqrt(widened)
    counts = np.array([np.bincount(bins, minlength=len(_BINS)) for bins in _bins(t, df)])
    shares = _fit_shares(counts, _START, 6 * _STEPS)
    # A difference's density is its normal score's, times the slope of that score.
    z = _normal_scores(t, df)
    slope = (np.abs(t) + 1e-9) / (np.abs(z) + 1e-9) / (df + t**2)
    logs = np.log(slope / np.sqrt(widened)).sum(axis=1)
    for i, density in enumerate(shares @ _DENSITIES.T):
        logs[i] += np.interp(z[i], _BINS, np.log(density)).sum()
    # Without the prior of its shares, the mixture would pass a wide null off as changed rows.
    logs += _PRIOR_ROWS * _START[0] * np.log(shares[:, 0])
    beyond = np.log1p(amounts.ravel()) - np.log1p(blur)
    costs = (_COST_OF_DRIFT * len(df) + _LEAST_COST) * np.maximum(
        beyond, -_COST_OF_LESS * residual_df * beyond
    )
    chances = softmax(logs - costs)
    return float(chances @ relative), float(chances @ absolute)


def _normal_scores(t: Floats, df: Floats) -> Floats:
    """Wallace's (1959) approximation of the normal deviate that has the same tail as t."""
    return np.asarray(np.sign(t) * np.sqrt(df * np.log1p(t**2 / df)) * (8 * df + 1) / (8 * df + 3))


def _bins(t: Floats, df: Floats) -> Ints:
    places = (_normal_scores(t, df) - _BINS[0]) / (_BINS[1] - _BINS[0])
    return np.asarray(np.rint(np.clip(places, 0, len(_BINS) - 1)), np.int64)


def _fit_shares(counts: Ints, shares: Floats, steps: int) -> Floats:
    """EM for the mixture's weights, from one histogram or from one in each row."""
    for _ in range(steps):
        shares = shares * ((counts / (shares @ _DENSITIES.T)) @ _DENSITIES) + _PRIOR_ROWS * _START
        shares /= shares.sum(axis=-1, keepdims=True)
    return shares
