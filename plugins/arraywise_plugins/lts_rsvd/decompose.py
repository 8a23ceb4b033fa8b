"""The whole fit: from the matrix to orthonormal factors, flags and a model."""

from dataclasses import replace

import numpy as np

from arraywise_core import Array, Context, Decomposition, Floats, LimitError, Matrix
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.alternation import Alternation
from arraywise_plugins.lts_rsvd.factors import Factors, scree
from arraywise_plugins.lts_rsvd.frame import Frame
from arraywise_plugins.lts_rsvd.outliers import cell_cutoff, flag_cells
from arraywise_plugins.lts_rsvd.passes import Lines, lines_of, standardised_residuals
from arraywise_plugins.lts_rsvd.project import Reference
from arraywise_plugins.lts_rsvd.scores import Metric
from arraywise_plugins.lts_rsvd.sides import Side, judge_sides
from arraywise_plugins.lts_rsvd.start import robust_start

# The fit has converged when a pass moves its cells by this share of the noise variance.
_TOLERANCE = 1e-5
_INFLATION = 1.5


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
    long, short = judge_sides(long_lines, fit, frame, options)
    rows, columns = (short, long) if frame.is_transposed else (long, short)
    factors = Factors.of(rows.lines, columns.lines, columns.members, frame, options)
    residuals = _residuals(fit, frame, long, short)
    cutoff = cell_cutoff(options.false_alarm_rate)
    # A row with large markers is no less sound for that; a sample is.
    sound = (rows.lines.weight > 0, ~columns.verdict.outlying | (options.coverage == 1))
    spectrum = scree(fit, frame, factors, *sound)
    rank = len(factors.d)
    if factors.d[0] > _INFLATION * spectrum.d[0] > 0:
        notes.append(
            "Outlying rows or columns with large markers make up much of d. robust_d and "
            "variance_share leave them out."
        )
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


def _residuals(fit: Alternation, frame: Frame, long: Side, short: Side) -> Floats:
    """A row may be as noisy as it is; a column only as noisy as a sound one can be."""
    long_scale, basis = long.lines.scale, fit.basis
    if frame.is_transposed:
        long_scale = np.minimum(long_scale, long.noise.typical * long.verdict.orthogonal_cutoff)
    else:
        basis = replace(basis, scale=np.minimum(basis.scale, short.verdict.orthogonal_cutoff))
    step, width = replace(fit.step, basis=basis), len(basis.scale)
    frame.blocks.assign(final_scale=long_scale)
    residuals = frame.blocks.collect(standardised_residuals, step, row_shape=(width,))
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
        spare_samples=float(np.median(lines.freedom)) + 1,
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
