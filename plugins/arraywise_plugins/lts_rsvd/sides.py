"""Judges the rows and the columns of a converged fit."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from arraywise_core import Bools, Floats
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.alternation import Alternation
from arraywise_plugins.lts_rsvd.frame import Frame, Margin
from arraywise_plugins.lts_rsvd.outliers import Verdict
from arraywise_plugins.lts_rsvd.passes import Lines
from arraywise_plugins.lts_rsvd.scores import score_distances
from arraywise_plugins.lts_rsvd.spread import Spread

# With fewer degrees of freedom, a line cannot tell which of its cells is bad.
_SPARE_CELLS = 1.5


@dataclass(frozen=True)
class Side:
    """The rows or the columns of a finished fit."""

    lines: Lines
    margin: Margin
    noise: Spread
    distances: Spread
    verdict: Verdict
    members: Bools
    """The lines whose markers define the score distance."""


class _Units(NamedTuple):
    """The factors that bring one side's numbers to the units of the standardised data."""

    markers: Floats
    scale: float
    inflation: Floats
    """From each line's distance to the size of its residuals."""
    floor: float


def judge_sides(
    long: Lines, fit: Alternation, frame: Frame, options: LtsOptions
) -> tuple[Side, Side]:
    """The long side and the short one."""
    noise, short = fit.basis.noise, fit.short_lines()
    strength = np.sqrt(long.weight @ long.markers**2 / max(long.weight.sum(), 1e-12))
    # A trimmed short line's distance discounts the error of predicting so far out.
    leverage = np.vecdot(short.markers, short.markers) / short.weight.sum() * (short.weight == 0)
    long_units = _Units(np.ones_like(strength), 1.0, np.ones(1), frame.floor)
    short_units = _Units(strength, noise.typical, np.sqrt(1 + leverage), fit.relative_floor)
    return (
        _judge(long, frame.long, noise, long_units, options),
        _judge(short, frame.short, replace(fit.short_noise, typical=1.0), short_units, options),
    )


def _judge(lines: Lines, margin: Margin, noise: Spread, units: _Units, options: LtsOptions) -> Side:
    rate, usable, rank = options.false_alarm_rate / 2, margin.usable, len(units.markers)
    spread = Spread.of(lines.distance[usable], lines.freedom[usable], units.floor)
    orthogonal = spread.distances(lines.distance, lines.freedom)
    fits_badly = orthogonal > spread.cutoff(rate)
    markers = _without_chance(lines, fits_badly & (options.coverage < 1), units)

    error = noise.typical * units.scale / np.sqrt(spread.freedom + rank + 1)
    eligible = usable & ~fits_badly
    score, cutoff, members = score_distances(
        markers * units.markers,
        eligible if eligible.any() else usable,
        options.coverage,
        rate,
        error,
    )
    # In a line with no cells to spare, a bad cell goes straight into the markers.
    is_unchecked = lines.freedom < min(_SPARE_CELLS, spread.freedom / 2 - 0.5)
    markers /= np.where(is_unchecked, np.maximum(score / cutoff / 2, 1), 1)[:, None]
    verdict = Verdict(score, cutoff, orthogonal, spread.cutoff(rate))
    return Side(lines._replace(markers=markers), margin, noise, spread, verdict, members)


def _without_chance(lines: Lines, is_bad: Bools, units: _Units) -> Floats:
    """Shrink what a bad line's own noise explains of its markers: it would distort u, d and v."""
    markers, rank = lines.markers.copy(), len(units.markers)
    squares = (markers * units.markers) ** 2
    usual = lines.weight @ squares / max(lines.weight.sum(), 1e-12)
    noise = (lines.distance * units.scale * units.inflation)[is_bad]
    error = noise**2 / (lines.freedom[is_bad] + rank + 1)
    # Chance stays below this even for trimmed regression; what lies beyond is the line's own.
    proven = np.maximum(squares[is_bad].sum(axis=1) - (10 * rank + 50) * error, 0)
    prior = usual + proven[:, None]
    markers[is_bad] *= prior / (prior + error[:, None])
    return markers
