"""The whole fit: from the matrix to orthonormal factors, flags and a model."""

from dataclasses import dataclass, replace

import numpy as np

from arraywise_core import Array, Bools, Context, Decomposition, Floats, LimitError, Matrix
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.alternation import Alternation
from arraywise_plugins.lts_rsvd.factors import Factors, scree
from arraywise_plugins.lts_rsvd.frame import Frame, Margin
from arraywise_plugins.lts_rsvd.outliers import Verdict, cell_cutoff, flag_cells
from arraywise_plugins.lts_rsvd.passes import Lines, lines_of, standardised_residuals
from arraywise_plugins.lts_rsvd.project import Reference
from arraywise_plugins.lts_rsvd.scores import Metric, score_distances
from arraywise_plugins.lts_rsvd.spread import Spread
from arraywise_plugins.lts_rsvd.start import robust_start

# The fit has converged when a pass moves its cells by this share of the noise variance.
_TOLERANCE = 1e-5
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


def decompose(matrix: Matrix, options: LtsOptions, context: Context) -> Decomposition:
    _check_memory(matrix, options, context)
    context.progress("start", 0.0)
    frame = Frame.of(matrix, options, context)
    fit, notes = robust_start(frame, options)
    done = 0.0

    def report(moved: float) -> None:
        nonlocal done
        done = max(done, min(1.0, np.log(max(moved, _TOLERANCE)) / np.log(_TOLERANCE)))
        context.progress("fit", float(done))

    converged = fit.run(_TOLERANCE, options.max_iterations, report)
    if not converged:
        notes.append(f"The fit was still moving after {fit.passes} passes; raise max_iterations.")

    typical = fit.basis.noise.typical
    long_lines = Lines.join(frame.blocks.map(lines_of, fit.basis))
    long, short = _judge_both(long_lines, fit, frame, options)
    rows, columns = (short, long) if frame.is_transposed else (long, short)
    factors = Factors.of(rows.lines, columns.lines, columns.members, frame, options)
    residuals = _residuals(fit, frame, long, short)
    cutoff = cell_cutoff(options.false_alarm_rate)
    spectrum = scree(fit, frame, factors, rows.lines.weight > 0, ~columns.verdict.outlying)
    rank = len(factors.d)
    sample_noise = typical if frame.is_transposed else 1.0
    reference = _reference(rows, columns, factors, fit, sample_noise, options)
    return Decomposition(
        factors.u,
        factors.d,
        factors.v,
        factors.center,
        flag_cells(residuals, cutoff),
        values={
            "iterations": fit.passes,
            "cell_cutoff": cutoff,
            **rows.verdict.values("row"),
            **columns.verdict.values("column"),
        },
        arrays={
            "row_markers": Array(factors.u * factors.d, ("row", "component")),
            "robust_d": Array(spectrum.d[:rank], ("component",)),
            "variance_share": Array(spectrum.share[:rank], ("component",)),
            "scale": Array(factors.scale, ("row",)),
            "noise": Array(rows.lines.scale * sample_noise * rows.margin.unit, ("row",)),
            "residuals": Array(residuals, ("row", "column")),
            **rows.verdict.arrays("row"),
            **columns.verdict.arrays("column"),
            "scree.component": Array(np.arange(1, len(spectrum.d) + 1), ("term",)),
            "scree.d": Array(spectrum.d, ("term",)),
            "scree.share": Array(spectrum.share, ("term",)),
        },
        notes=[*_notes_on_rows(matrix, frame), *notes],
        converged=converged,
        state=reference.arrays(),
    )


def _check_memory(matrix: Matrix, options: LtsOptions, context: Context) -> None:
    """Each line has a Gram matrix, so memory grows with the square of the rank."""
    rank = options.rank or 1
    lines_at_once = min(matrix.shape) + min(max(matrix.shape), 4000)
    if (needed := 8 * rank**2 * lines_at_once * (context.threads + 1)) > context.memory_limit:
        raise LimitError(
            f"rank {rank} needs about {needed / 2**30:.1f} GiB, and the limit is "
            f"{context.memory_limit / 2**30:.1f} GiB; choose a smaller rank",
            "rank",
        )


def _judge_both(
    long: Lines, fit: Alternation, frame: Frame, options: LtsOptions
) -> tuple[Side, Side]:
    typical, short = fit.basis.noise.typical, fit.short_lines()
    # Each side is judged on markers in the units of the standardised data.
    strength = np.sqrt(long.weight @ long.markers**2 / max(long.weight.sum(), 1e-12))
    ones = np.ones_like(strength)
    return (
        _judge(long, frame.long, ones, fit.basis.noise, 1.0, frame.floor, options),
        _judge(
            short,
            frame.short,
            strength,
            replace(fit.short_noise, typical=1.0),
            typical,
            frame.floor,
            options,
        ),
    )


def _judge(
    lines: Lines,
    margin: Margin,
    strength: Floats,
    noise: Spread,
    unit: float,
    floor: float,
    options: LtsOptions,
) -> Side:
    """`strength` and `unit` bring the lines' markers and scales to the units of the data."""
    rate, usable = options.false_alarm_rate / 2, margin.usable
    spread = Spread.of(lines.distance[usable], lines.freedom[usable], floor / unit)
    orthogonal = spread.distances(lines.distance, lines.freedom)
    fits_badly = orthogonal > spread.cutoff(rate)

    lines = lines._replace(markers=_without_chance(lines, fits_badly, strength, unit))

    error = noise.typical * unit / np.sqrt(spread.freedom + len(strength))
    eligible = usable & ~fits_badly
    score, cutoff, members = score_distances(
        lines.markers * strength, eligible, options.coverage, rate, error
    )
    verdict = Verdict(score, cutoff, orthogonal, spread.cutoff(rate))
    # In a line with no cells to spare, a bad cell goes straight into the markers.
    is_unchecked = lines.freedom < min(_SPARE_CELLS, spread.freedom / 2 - 0.5)
    excess = np.where(is_unchecked, np.maximum(score / cutoff / 2, 1), 1)
    lines = lines._replace(markers=lines.markers / excess[:, None])
    return Side(lines, margin, noise, spread, verdict, members)


def _without_chance(lines: Lines, fits_badly: Bools, strength: Floats, unit: float) -> Floats:
    """Shrink what a bad line's own noise explains of its markers: it would distort u, d and v."""
    markers, rank = lines.markers.copy(), len(strength)
    squares = (markers * strength) ** 2
    usual = lines.weight @ squares / max(lines.weight.sum(), 1e-12)
    error = (lines.distance[fits_badly] * unit) ** 2 / (lines.freedom[fits_badly] + rank)
    # Chance rarely takes the sum of squares past this; what lies beyond it is the line's own.
    proven = np.maximum(squares[fits_badly].sum(axis=1) - (3 * rank + 10) * error, 0)
    prior = usual + proven[:, None]
    markers[fits_badly] *= prior / (prior + error[:, None])
    return markers


def _residuals(fit: Alternation, frame: Frame, long: Side, short: Side) -> Floats:
    """A row may be as noisy as it is; a column only as noisy as a sound one can be."""
    long_scale, basis = long.lines.scale, fit.basis
    if frame.is_transposed:
        long_scale = np.minimum(long_scale, long.noise.typical * long.verdict.orthogonal_cutoff)
    else:
        basis = replace(basis, scale=np.minimum(basis.scale, short.verdict.orthogonal_cutoff))
    step, width = replace(fit.step, basis=basis), len(basis.scale)
    residuals = frame.blocks.collect(standardised_residuals, step, long_scale, row_shape=(width,))
    return residuals.T if frame.is_transposed else residuals


def _reference(
    rows: Side,
    columns: Side,
    factors: Factors,
    fit: Alternation,
    sample_noise: float,
    options: LtsOptions,
) -> Reference:
    unit, lines = rows.margin.unit, rows.lines
    markers = (factors.v * factors.d)[columns.members]
    metric = Metric.of(markers, fit.basis.noise.typical * factors.unit)
    # A new sample had no part in the rows' scales, so it looks noisier against them.
    freedom = np.maximum(lines.noise_freedom + rows.noise.prior_freedom, 4)
    noise = lines.scale * sample_noise * np.sqrt(freedom / (freedom - 2))
    has_column_level = options.center == "column"
    return Reference(
        u=factors.u,
        center=np.broadcast_to(0.0 if has_column_level else factors.center[:, 0], len(unit)).copy(),
        columns_have_level=has_column_level,
        row_unit=unit,
        row_noise=noise,
        row_weight=lines.weight,
        samples_per_row=float(np.median(lines.freedom)) + len(factors.d) + 1,
        marker_center=metric.center,
        marker_whitening=metric.whitening,
        score_cutoff=columns.verdict.score_cutoff,
        distance_spread=np.array(
            [
                columns.distances.typical / sample_noise,
                columns.distances.variation,
                columns.distances.freedom,
            ]
        ),
        cell_coverage=fit.basis.cell_coverage,
        false_alarm_rate=options.false_alarm_rate,
    )


def _notes_on_rows(matrix: Matrix, frame: Frame) -> list[str]:
    notes = []
    if frame.is_sparse:
        notes.append(
            "Most rows hold one value in most of their cells, as sparse counts do. Trimming would "
            "leave only that value, so no cell is trimmed; rows and columns still are."
        )
    if len(flat := np.flatnonzero(~frame.rows.usable)):
        notes.append(
            f"There is no robust spread in {matrix.describe('rows', flat)}: fitted, but with no "
            "influence on the other rows."
        )
    return notes
