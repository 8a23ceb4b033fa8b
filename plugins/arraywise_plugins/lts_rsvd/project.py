"""Places new samples in a fit, by the same trimmed regression on the row markers."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Array, Block, Context, Findings, Floats, InputError, Matrix, Model
from arraywise_plugins.lts_rsvd import passes
from arraywise_plugins.lts_rsvd.frame import Margin
from arraywise_plugins.lts_rsvd.outliers import Verdict, cell_cutoff, flag_cells
from arraywise_plugins.lts_rsvd.passes import Lines, Step
from arraywise_plugins.lts_rsvd.regression import Basis
from arraywise_plugins.lts_rsvd.spread import Spread

# A fixed number, so that a sample's place does not depend on which others come with it.
_REWEIGHTING_STEPS = 10
# Of a sample's noise, relative to that of the fitted samples.
_FLOOR = 0.1


@dataclass(frozen=True)
class Reference:
    """The saved model. Its fields are the names of the arrays in a model file."""

    u: Floats
    center: Floats
    """For each row; zeros if the columns have levels."""
    columns_have_level: bool
    row_unit: Floats
    """What each row is divided by before the regression."""
    row_noise: Floats
    """In those units."""
    row_weight: Floats
    spare_samples: float
    """How many more samples than components a typical row was fitted to."""
    marker_center: Floats
    marker_whitening: Floats
    score_cutoff: float
    distance_spread: Floats
    """Of the fitted samples' residuals: typical size, variation of its log, degrees of freedom."""
    cell_coverage: float
    false_alarm_rate: float

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @classmethod
    def read(cls, model: Model) -> "Reference":
        names = [field.name for field in fields(cls)]
        if absent := [name for name in names if name not in model.arrays]:
            raise InputError(f"the model is incomplete: it has no array {absent[0]!r}", "model")
        arrays = (np.array(model.arrays[name]) for name in names)
        parts: list[Any] = [array if array.ndim else array.item() for array in arrays]
        return cls(*parts)

    def step(self) -> Step:
        rows = len(self.u)
        # The inverse of the markers' second moment, by Sherman and Morrison's formula.
        precision = self.marker_whitening @ self.marker_whitening.T
        pull = precision @ self.marker_center
        precision = precision - np.outer(pull, pull) / (1 + pull @ self.marker_center)
        basis = Basis(
            markers=self.u / self.row_unit[:, None],
            level=np.zeros(rows),
            scale=self.row_noise,
            weight=self.row_weight,
            penalty=precision * np.median(self.row_noise) ** 2,
            lines_have_level=self.columns_have_level,
            cell_coverage=self.cell_coverage,
            noise=Spread(1.0, *self.distance_spread[1:]),
            floor=_FLOOR,
        )
        return Step(basis, Margin(self.center, self.row_unit, self.row_weight > 0))


def project(model: Model, matrix: Matrix, context: Context) -> Findings:
    reference = Reference.read(model)
    step, rows = reference.step(), matrix.shape[0]
    blocks = context.row_blocks(matrix.transposed())
    parts, counts = zip(*blocks.map(_fit_samples, step), strict=True)
    lines, in_use = Lines.join(list(parts)), np.concatenate(counts)

    white = (lines.markers - reference.marker_center) @ reference.marker_whitening
    score = np.linalg.norm(white, axis=1)
    # The row markers have errors of their own, which weigh more on a sample far from the centre.
    inflation = np.sqrt(1 + (1 + score**2) / reference.spare_samples)
    spread = Spread(*reference.distance_spread)
    unplaced = np.where(in_use > 0, 0.0, np.nan)
    verdict = Verdict(
        score + unplaced,
        reference.score_cutoff,
        spread.distances(lines.distance / inflation, lines.freedom) + unplaced,
        spread.cutoff(reference.false_alarm_rate / 2),
    )
    blocks.assign(final_scale=np.minimum(lines.scale, inflation * verdict.orthogonal_cutoff))
    residuals = blocks.collect(passes.standardised_residuals, step, row_shape=(rows,)).T
    cutoff = cell_cutoff(reference.false_alarm_rate)
    notes = []
    if len(scant := np.flatnonzero(in_use <= step.basis.design.shape[1])):
        where = matrix.describe("columns", scant)
        notes.append(
            f"Too few of the model's sound rows are observed in {where} "
            "to check the fit: the markers lean toward zero, and are missing if there is none."
        )
    return Findings(
        values={"cell_cutoff": cutoff, **verdict.values("column")},
        arrays={
            "column_markers": Array(lines.markers + unplaced[:, None], ("column", "component")),
            "residuals": Array(residuals, ("row", "column")),
            "outlying_cells": Array(flag_cells(residuals, cutoff), ("row", "column")),
            **verdict.arrays("column"),
        },
        notes=notes,
    )


def _fit_samples(block: Block, step: Step) -> tuple[Lines, NDArray[np.int64]]:
    count = len(block.values)
    margin = Margin.neutral(count)
    block.state.update(margin=margin, reports=margin.usable, weight=np.ones(count))
    passes.restart(block, step, 1.0)
    y = step.values(block)
    for _ in range(_REWEIGHTING_STEPS):
        passes.refit(block, step, y)
    return passes.lines_of(block, step.basis), step.basis.coverage_counts(y)[0]
