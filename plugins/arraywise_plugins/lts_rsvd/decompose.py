"""The whole fit: the start, the alternation, and then the diagnostics."""

import numpy as np

from arraywise_core import Array, Context, Decomposition, LimitError, Matrix
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.diagnostics.new_samples import (
    reference_of,
    rehearse,
    with_dropped_samples_as_new,
)
from arraywise_plugins.lts_rsvd.diagnostics.verdict import Verdict
from arraywise_plugins.lts_rsvd.factors import scree
from arraywise_plugins.lts_rsvd.start.growth import Start, robust_start
from arraywise_plugins.lts_rsvd.tall import Tall

# The fit has converged when a pass moves its cells by this share of the noise variance for each
# term. A term's own error is that variance over the number of rows.
_TOLERANCE = 1e-5
_INFLATION = 1.5


def decompose(matrix: Matrix, options: LtsOptions, context: Context) -> Decomposition:
    _check_memory(matrix, options, context)
    context.progress("start", 0.0)
    tall = Tall.of(matrix, options, context)
    start = robust_start(tall, options)
    fit, done = start.fit, 0.0
    tolerance = _TOLERANCE * max(fit.basis.rank, 1)

    def report(moved: float) -> None:
        nonlocal done
        done = max(done, min(1.0, np.log(max(moved, tolerance)) / np.log(tolerance)))
        context.progress("fit", float(done))

    converged = fit.descend(tolerance, options.max_iterations - fit.passes, report)
    verdict = Verdict.of(matrix, tall, start, options)
    rehearsal = rehearse(verdict)
    verdict = with_dropped_samples_as_new(verdict, rehearsal)
    factors, (found, cells) = verdict.factors, verdict.findings(context)
    # A row with large markers is no less sound for that; a sample is.
    samples = verdict.samples.distances
    sound = ~(samples.fits_badly | samples.is_extreme) | (options.coverage == 1)
    # Without its samples, a minority's component would seem to hold nothing.
    minorities = found.arrays["minority_columns"].values
    sound |= minorities[:, minorities.sum(axis=0) > 1].any(axis=1)
    spectrum = scree(fit.basis, tall, factors, verdict.features.fit.weight > 0, sound)
    rank = len(factors.d)

    notes = [*_notes_on_rows(matrix, tall), *_notes_on_rank(start, rank, options), *found.notes]
    if not converged:
        notes.append(f"The fit was still moving after {fit.passes} passes. Raise `max_iterations`.")
    if factors.d[0] > _INFLATION * spectrum.d[0] > 0:
        notes.append(
            "Outlying rows or columns with large markers make up much of d. robust_d and "
            "variance_share leave them out."
        )
    by_column = options.center == "column"
    return Decomposition(
        factors.u,
        factors.d,
        factors.v,
        factors.column_center[None] if by_column else factors.row_center[:, None],
        cells,
        column_center=factors.column_center if options.center == "both" else None,
        values={"iterations": fit.passes, "effective_rank": start.effective_rank, **found.values},
        arrays={
            "row_markers": Array(factors.u * factors.d, ("row", "component")),
            "robust_d": Array(spectrum.d[:rank], ("component",)),
            "variance_share": Array(spectrum.share[:rank], ("component",)),
            "scale": Array(factors.scale, ("row",)),
            **found.arrays,
            "scree.component": Array(np.arange(1, len(spectrum.d) + 1), ("term",)),
            "scree.d": Array(spectrum.d, ("term",)),
            "scree.share": Array(spectrum.share, ("term",)),
        },
        notes=notes,
        converged=converged,
        state=reference_of(verdict, rehearsal, minorities.sum(axis=1) > 0).arrays(),
    )


def _check_memory(matrix: Matrix, options: LtsOptions, context: Context) -> None:
    """Each row has a Gram matrix, so memory grows with the square of the rank."""
    rank = options.rank or 1
    rows_at_once = min(matrix.shape) + min(max(matrix.shape), 4000)
    if (needed := 8 * rank**2 * rows_at_once * (context.threads + 1)) > context.memory_limit:
        raise LimitError(
            f"rank {rank} needs about {needed / 2**30:.1f} GiB, and the limit is "
            f"{context.memory_limit / 2**30:.1f} GiB; choose a smaller rank",
            "rank",
        )


def _notes_on_rank(start: Start, rank: int, options: LtsOptions) -> list[str]:
    effective = start.effective_rank
    if options.rank is not None and effective < rank:
        return [f"The effective rank is {effective}: the other components asked for are noise."]
    if options.rank is not None:
        return ["Further components stand above the noise, and are left out."] * start.is_cut_short
    if not effective:
        return ["No component stands above the noise. The rank is taken as 1."]
    if not start.is_cut_short:
        return [f"The rank, {rank}, is the number of components above the noise."]
    limit = "`max_rank`" if rank == options.max_rank else "half the shorter side"
    return [f"More than {rank} components stand above the noise. The rank stops at {limit}."]


def _notes_on_rows(matrix: Matrix, tall: Tall) -> list[str]:
    notes = []
    if tall.is_sparse:
        notes.append(
            "Most rows hold one value in most of their cells, as sparse counts do. Trimming would "
            "leave only that value, so no cell is trimmed; rows and columns still are."
        )
    if len(flat := np.flatnonzero(~tall.features.usable)):
        notes.append(
            f"There is no robust spread in {matrix.describe('rows', flat)}: fitted, but with no "
            "influence on the other rows."
        )
    return notes
