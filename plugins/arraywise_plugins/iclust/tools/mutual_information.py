"""The tool mutual_information.

This is the direct estimator: bins of equal population, the samples that both rows have, and
extrapolation to infinite sample size. A pair with too few shared samples is NaN.
"""

import numpy as np
from pydantic import Field

from arraywise_core import Array, Findings, Matrix, Options, Output, Tool, ToolCall
from arraywise_core.options import MissingValues

# Shuffled rows should average within 0.01 bits of zero; this leaves room for the check's own error.
_SHUFFLE_TOLERANCE = 0.008


class MutualInformationOptions(Options):
    bins: int | None = Field(
        default=None,
        ge=2,
        le=32,
        description="Bins for each row. Chosen from the number of shared samples if not given.",
    )
    missing_values: MissingValues = None


class MutualInformation(Tool[MutualInformationOptions]):
    """The mutual information between each pair of rows, in bits."""

    name = "mutual_information"
    options = MutualInformationOptions
    outputs = (
        Output(
            "information", "row row", "double", "In bits; NaN where a pair shares too few samples."
        ),
        Output("bins", "", "integer", "The median number of bins of a row."),
        Output("shuffled_mean", "", "double", "The mean estimate for shuffled rows, ideally 0."),
        Output("shuffled_sd", "", "double", "Its standard deviation: the noise of an estimate."),
    )

    def working_memory(
        self, shape: tuple[int, int], options: MutualInformationOptions, threads: int
    ) -> int:
        """The ranks and their codes, and a strip of the result for each thread."""
        return shape[0] * (40 * shape[1] + 2500 * threads)

    def run(self, matrix: Matrix, options: MutualInformationOptions, call: ToolCall) -> Findings:
        from arraywise_plugins.iclust.information.bins import Sorted
        from arraywise_plugins.iclust.information.counting import Binned
        from arraywise_plugins.iclust.information.pairs import ShuffleCheck, information_matrix
        from arraywise_plugins.iclust.limits import check_memory

        (rows, columns), context = matrix.shape, call.context
        each = self.working_memory((1, columns), options, context.threads)
        check_memory(rows, lambda n: n * (8 * n + each), context)
        values, seen = matrix.values, ~np.isnan(matrix.values)
        ordered = Sorted.of(values)
        bins = np.full(rows, options.bins) if options.bins else ordered.automatic_bins()
        codes, varies, counts = ordered.codes(bins), ordered.levels > 1, ordered.counts
        del ordered
        shuffled = ShuffleCheck.of(codes[varies] if varies.any() else codes, context.rng())

        notes, offset = (
            matrix.notes_on_empty(
                counts, np.asarray(seen.any(axis=0)), "it has no part in any estimate"
            ),
            0.0,
        )
        if abs(shuffled.mean) > _SHUFFLE_TOLERANCE:
            if options.bins:
                outcome = "fewer bins would have less bias"
            else:
                offset, outcome = shuffled.mean, "that much was subtracted from every estimate"
            notes.append(f"Shuffled rows average {shuffled.mean:.3f} bits: {outcome}.")
        information = information_matrix(Binned.of(codes), np.float64, context, offset)
        if offset:
            # A constant row carries exactly no information, and has no bias to take off.
            information[~varies] *= 0
            information[:, ~varies] *= 0
        if np.isnan(shuffled.mean) or not seen.all():
            unknown = sum(np.count_nonzero(np.isnan(row[:i])) for i, row in enumerate(information))
            if unknown:
                notes.append(f"{unknown} pairs share too few samples for an estimate, and are NaN.")
        return Findings(
            values={
                "bins": int(np.median(bins[varies])) if varies.any() else 1,
                "shuffled_mean": None if np.isnan(shuffled.mean) else shuffled.mean - offset,
                "shuffled_sd": None if np.isnan(shuffled.sd) else shuffled.sd,
            },
            arrays={"information": Array(information, ("row", "row"))},
            notes=notes,
        )
