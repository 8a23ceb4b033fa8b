"""Robust SVD by alternating least trimmed squares (Hawkins, Liu and Young, 2001)."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from arraywise_core import (
    Context,
    Decomposer,
    Decomposition,
    Findings,
    Matrix,
    Model,
    Plugin,
    Stored,
    SvdOptions,
    hookimpl,
)
from arraywise_core.outputs import CONVERGED, TRANSFORM
from arraywise_plugins.lts_rsvd import declarations


class LtsOptions(SvdOptions):
    center: Literal["row", "column", "both", "grand", "none"] = Field(
        default="row",
        description="What to remove first: a level for each row, each column or both, or one.",
    )
    scale: bool = Field(
        default=False, description="Give each row the same robust spread, as for mixed units."
    )
    coverage: float = Field(
        default=0.75,
        ge=0.5,
        le=1,
        description="The share of rows, and of columns, taken to be sound. 1 trims cells only.",
    )
    cell_coverage: float = Field(
        default=0.4,
        ge=0.4,
        le=1,
        description="The least share of a row's or column's cells that is kept. 1 trims no cell.",
    )
    false_alarm_rate: float = Field(
        default=0.005,
        ge=1e-9,
        le=0.2,
        description="The share of sound cells, rows and columns that may be flagged.",
    )
    max_rank: int = Field(
        default=20, ge=1, le=1000, description="The largest rank that may be chosen."
    )
    max_iterations: int = Field(
        default=300, ge=1, le=100_000, description="The most passes over the data."
    )

    def largest_rank(self, shape: tuple[int, int]) -> int:
        rows, columns = shape
        return min(
            rows - (self.center in ("column", "both")), columns - (self.center in ("row", "both"))
        )


class LtsRsvd(Decomposer[LtsOptions]):
    """Robust SVD by alternating least trimmed squares, for bad cells, rows, columns and gaps."""

    name = "lts-rsvd"
    options = LtsOptions
    outputs = (*declarations.OUTPUTS, TRANSFORM, CONVERGED)
    model_version = 3
    blockwise = True

    def model_arrays(self, model: Model) -> Iterable[Stored]:
        return declarations.FORMATS[model.format_version]

    def working_memory(self, shape: tuple[int, int], options: LtsOptions, threads: int) -> int:
        """A wide matrix is held transposed as well."""
        short, long = sorted(shape)
        terms = min(options.rank or options.max_rank, short) + 2
        copies = 2.7 + (shape[1] > shape[0])
        # Each row has a covariance, and each column a Gram matrix for every thread.
        squares = terms**2 * (long / 4 + (short + min(long, 4000)) * (threads + 1))
        return int(8 * (copies * short * long + squares)) + (24 << 20)

    def decompose(self, matrix: Matrix, options: LtsOptions, context: Context) -> Decomposition:
        from arraywise_plugins.lts_rsvd.decompose import decompose

        return decompose(matrix, options, context)

    def project(self, model: Model, matrix: Matrix, context: Context) -> Findings:
        from arraywise_plugins.lts_rsvd.project import project

        return project(model, matrix, context)


@hookimpl
def arraywise_plugins() -> list[Plugin]:
    return [LtsRsvd()]
