"""Tells raw intensities and counts from values that are already logs, by how their spread grows.

If a row's standard deviation goes as its mean to the power b, then b is 1 for multiplicative noise
and 1/2 for pure counting noise (Tukey 1977, Exploratory Data Analysis). Logs level off to 0, though
at the bottom, where a background or a pseudocount squeezes them, they grow as raw values do. So b
is taken from the highest rows. Nothing here depends on the units.
"""

from typing import NamedTuple

import numpy as np

from arraywise_core import Floats

# The highest rows are those within this factor of the top, but at most half of all.
_FOLD_BELOW_TOP = 6
_FEWEST_ROWS = 40
# What real logs show though no transform is wanted: this much drift in log sd from one level to
# another, and this much skewness within rows. Over a narrow range, either passes for a large b.
_DRIFT_OF_LOGS = 0.14
_SKEWNESS_OF_LOGS = 0.3
# b is known well enough if 0 and 1 are three standard errors apart.
_LARGEST_ERROR = 1 / 3
_SMALL_ERROR = 0.2
# Logs of sparse counts come close to 1/2. Counts themselves never go below it, and are whole.
_LEAST_POWER = 0.55
_LEAST_POWER_OF_COUNTS = 0.35
# The logs of a power law are exponential, and then the highest 5% hold 0.05 (1 + ln 20) of the sum.
_TAIL, _TAIL_OF_LOGS = 0.05, 0.2
_MANY_ZEROS = 1 / 3


class _Power(NamedTuple):
    b: float = 0.0
    error: float = np.inf


def spread_grows_with_level(values: Floats) -> bool:
    """For rows with no negative value. Where they cannot say, the answer is no."""
    rows = _varying(values / np.nanmax(values))
    if len(rows) < 2:
        return False
    means = _means(rows)
    near_top = int(np.count_nonzero(means > _quantile(means, 0.995) / _FOLD_BELOW_TOP))
    count = min(max(near_top, _FEWEST_ROWS), max(len(rows) // 2, _FEWEST_ROWS // 2))
    rows = rows[np.argsort(-means, kind="stable")[:count]]
    within = _within_rows(rows)
    between = _between_rows(rows, is_crowded=near_top > count)
    estimates = np.array([between, within])
    weights = estimates[:, 1] ** -2
    if not weights.any():
        return False
    b, error = weights @ estimates[:, 0] / weights.sum(), weights.sum() ** -0.5
    if error < _SMALL_ERROR and _are_multiples(values):
        return bool(b > _LEAST_POWER_OF_COUNTS)
    tail = _share_in_tail(values)
    # These are no logs, however their rows are skewed: a few blanks skew them all to the left.
    if tail > 2 * _TAIL_OF_LOGS and between.b > max(_LEAST_POWER, 2 * between.error):
        return True
    # Switching between zero and a level gives b of 1/2 or more on any scale, so the tail must tell.
    if tail < _TAIL_OF_LOGS and np.mean(rows[~np.isnan(rows)] == 0) > _MANY_ZEROS:
        return False
    # Rows that swing by a large part of their level are seldom logs, so less evidence will do.
    largest_error = 2 * _LARGEST_ERROR if within.error < 1 else _LARGEST_ERROR
    return bool(error < largest_error and b > max(_LEAST_POWER, _LARGEST_ERROR + error))


def _between_rows(rows: Floats, is_crowded: bool) -> _Power:
    means = _means(rows)
    level, spread = np.log(means), np.log(_means((rows - means[:, None]) ** 2, lost=1)) / 2
    whole = _resistant_slope(level, spread, _DRIFT_OF_LOGS)
    if not is_crowded:
        return whole
    # Most rows are near the top, as with logs over a background. Then the spread must go on
    # growing within the highest third.
    top = _resistant_slope(level[: len(rows) // 3], spread[: len(rows) // 3], _DRIFT_OF_LOGS / 6)
    return _Power(min(whole.b, top.b), whole.error) if top.error < _SMALL_ERROR else whole


def _resistant_slope(level: Floats, spread: Floats, drift: float) -> _Power:
    """Of Tukey's line through the medians of the outer thirds."""
    third = len(level) // 3
    if third < 2 or (run := _quantile(level[:third]) - _quantile(level[-third:])) < 1e-9:
        return _Power()
    b = (_quantile(spread[:third]) - _quantile(spread[-third:])) / run
    residuals = spread - b * level
    sd = 1.4826 * _quantile(np.abs(residuals - _quantile(residuals)))
    noise = sd * np.sqrt(np.pi / third)  # Of a difference of two medians.
    return _Power(b, np.hypot(noise, drift) / run)


def _within_rows(rows: Floats) -> _Power:
    """The share of the way to the log at which the rows become symmetric (Hinkley 1975)."""
    rows = _varying(np.where(rows > 0, rows, np.nan))
    if len(rows) < 2:
        return _Power()
    raw, logged = _skewness(rows), _skewness(np.log(rows))
    if (change := np.mean(raw - logged)) < 1e-6:
        return _Power()
    noise = np.std(raw) / np.sqrt(len(rows))
    return _Power(float(np.mean(raw) / change), np.hypot(noise, _SKEWNESS_OF_LOGS) / change)


def _share_in_tail(values: Floats) -> float:
    """Of the sum of the positive values, in the highest of them."""
    positive = np.sort(values[values > 0]) / np.nanmax(values)
    return float(positive[int((1 - _TAIL) * len(positive)) :].sum() / positive.sum())


def _varying(values: Floats) -> Floats:
    lowest, highest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    rows: Floats = values[highest - lowest > 1e-9 * highest]
    return rows


def _skewness(rows: Floats) -> Floats:
    deviations = rows - _means(rows)[:, None]
    squares = deviations**2
    skewness: Floats = _means(squares * deviations) / _means(squares) ** 1.5
    return skewness


def _means(rows: Floats, lost: int = 0) -> Floats:
    """Of the observed cells. On a small matrix, numpy's `nanmean` would be most of a call."""
    seen = rows == rows
    means: Floats = np.where(seen, rows, 0).sum(axis=1) / (seen.sum(axis=1) - lost)
    return means


def _quantile(values: Floats, share: float = 0.5) -> float:
    """As numpy's, in a tenth of its time on short vectors."""
    return float(np.interp(share * (len(values) - 1), np.arange(len(values)), np.sort(values)))


def _are_multiples(values: Floats) -> bool:
    """Of one step, starting near it, as counts are in any units. Rounded logs start far above."""
    distinct = np.unique(values[values >= 0])
    steps = distinct / np.diff(distinct).min()
    starts_low = steps[steps > 0][0] < 10
    return bool(starts_low and steps[-1] < 1e9 and np.abs(steps - steps.round()).max() < 1e-3)
