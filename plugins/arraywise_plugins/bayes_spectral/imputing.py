"""The plugin's three operations. They turn a wide matrix, or a panel, to have samples in rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from arraywise_core import (
    Array,
    Axis,
    Block,
    Context,
    Floats,
    Imputation,
    InputError,
    Matrix,
    Model,
    RowBlocks,
)
from arraywise_plugins.bayes_spectral import BayesSpectralOptions, selection, summaries, truncated
from arraywise_plugins.bayes_spectral.absences import Absences, Off, Patterns
from arraywise_plugins.bayes_spectral.censoring import Layout, with_rows
from arraywise_plugins.bayes_spectral.formats.saving import Saved, fingerprint, read, write
from arraywise_plugins.bayes_spectral.gaps import Gaps, Sample, sample_rows
from arraywise_plugins.bayes_spectral.new_columns import RowSummary, predict_columns, summary_axes
from arraywise_plugins.bayes_spectral.predictor import (
    Parameters,
    Prediction,
    Predictor,
    draw_errors,
)
from arraywise_plugins.bayes_spectral.refinements.stacking import Form
from arraywise_plugins.bayes_spectral.summaries import Totals
from arraywise_plugins.missingness.blocks import from_labels

# In a panel of assays, a quarter of the pairs of features differ in spread by this factor; on the
# log scale it is about 3. Past this many features, turning the matrix would be slow.
_MIXED_UNITS, _MOST_FEATURES_IN_PANEL = 10.0, 16_384
_SHORTEST_SPECTRUM = 64
_NONE: Any = np.empty(0)

Predict = Callable[[Gaps, Layout], Prediction]


def impute(matrix: Matrix, options: BayesSpectralOptions, context: Context) -> Imputation:
    is_wide = matrix.shape[1] > matrix.shape[0]
    is_wide = is_wide or (options.estimate == "posterior" and _is_panel(matrix))
    tall = matrix.transposed() if is_wide else matrix
    count, size = tall.shape
    if options.rank is not None and options.rank >= min(count, size):
        raise InputError(
            f"a rank of {options.rank} leaves no room for noise in a matrix with "
            f"{matrix.shape[0]} usable rows and {matrix.shape[1]} usable columns; "
            f"the largest possible is {min(count, size) - 1}",
            "rank",
        )
    sample = Sample.of(tall)
    if options.estimate == "truncated":
        blocks, last, sd = truncated.fit(
            tall, sample, options.rank, options.max_iterations, context
        )
        report = summaries.Report(matrix, options, sample, is_wide, blocks)
        return report.of_truncation(_completed(blocks, size, is_wide), last, sd)

    off = Off.of(sample.values)
    patterns = Patterns.fit(matrix, off, None if is_wide else sample)
    absences = Absences.of(matrix, patterns, off, context)
    layout = Layout(is_wide, absences.lost, absences.block)
    fitted = selection.fit(
        tall, sample, layout.of_rows(Sample.rows_of(tall.shape)), options, context
    )
    parameters, blocks = fitted.parameters, context.row_blocks(tall)
    report = summaries.Report(matrix, options, sample, is_wide, blocks)
    del sample
    if parameters.curve is None:
        # Where the samples miss no value for being too low, they would miss none that is off.
        patterns = patterns and patterns._replace(off_share=0.0)
        absences = replace(absences, off_share=0.0)
    elif (patterns is not None) == (per_feature := parameters.curve.per_feature):
        # Feature limits change what found blocks mean; under the samples', lone features count too.
        patterns = Patterns.fit(matrix, off, is_censored=True, per_feature=per_feature)
        absences = Absences.of(matrix, patterns, off, context)
    context.progress("filling", 0.0)
    predictor = Predictor.of(
        parameters, parameters.for_fitted_rows, parameters.reference_in(tall, layout), context
    )
    totals = _fill_blocks(blocks, predictor.predict, absences, is_wide)
    del predictor
    axes = summary_axes(parameters, count, context.rng(4))
    # Where gaps are losses, the fitted noise is that within a batch, far below a new batch's.
    not_lost = 1 - totals.lost / max(totals.gaps, 1)
    weights = not_lost / (parameters.usual_noise * parameters.columns.units**2)
    summary = blocks.collect(
        _summarise, parameters.form.mean, weights, axes, row_shape=(axes.shape[1] + 1,)
    )
    curve = parameters.curve and with_rows(parameters.curve, totals.curves, is_wide)
    lags = parameters.refinements.lag_weights if parameters.refinements else np.empty(0)
    rows = RowSummary(np.asarray(summary), lags)
    saved = Saved(parameters, curve, patterns, off, rows, fingerprint(tall))
    result = report.of_posterior(_completed(blocks, size, is_wide), fitted, curve, totals, absences)
    if options.consistency:
        scores = blocks.collect(_consistency, parameters, row_shape=(size,))
        result.arrays["consistency"] = Array(scores.T if is_wide else scores, ("row", "column"))
    return replace(result, state=write(saved))


def impute_new(model: Model, matrix: Matrix, axis: Axis, context: Context) -> Imputation:
    saved, is_turned = model.derived(read), axis == "columns"
    if is_turned == saved.parameters.is_wide:
        blocks, totals, error_factor = _fill_rows(saved, matrix, context)
    else:
        blocks, error_factor = context.row_blocks(matrix.transposed() if is_turned else matrix), 1.0
        parameters = replace(saved.parameters, refinements=None)
        predict = partial(predict_columns, saved.rows, parameters, saved.curve_for_new_columns)
        absences = _absences(saved, matrix, not is_turned, context)
        totals = _fill_blocks(blocks, predict, absences, is_turned)
    completed = _completed(blocks, matrix.shape[not is_turned], is_turned)
    return replace(completed, values={"expected_rmse": totals.expected_rmse(error_factor, 0.0)})


def draw(model: Model, matrix: Matrix, count: int, context: Context) -> Floats:
    saved, seed = model.derived(read), int(context.rng(3).integers(2**63))
    blocks, form = _fill_rows(saved, matrix, context)[0], saved.parameters.form
    drawn = blocks.collect(_draw, form, count, seed, row_shape=(count, len(form.mean)))
    return drawn.transpose((1, 2, 0) if saved.parameters.is_wide else (1, 0, 2))


def _is_panel(matrix: Matrix) -> bool:
    """Whether each feature has units of its own. Only columns get a mean and a noise in theirs.

    A spectrum varies in spread too, but smoothly, so each of many is compared with the next.
    """
    if matrix.shape[0] > _MOST_FEATURES_IN_PANEL:
        return False
    values = Sample.of(matrix, sample_rows(matrix.shape[0], 256)).values
    spreads = np.nanstd(values[np.count_nonzero(~np.isnan(values), axis=1) > 1], axis=1)
    logs = np.log(spreads[spreads > 0])
    steps = np.abs(logs - np.roll(logs, len(logs) // 2 if len(values) < _SHORTEST_SPECTRUM else 1))
    return len(steps) > 0 and bool(np.quantile(steps, 0.75) > np.log(_MIXED_UNITS))


def _absences(saved: Saved, matrix: Matrix, has_same_samples: bool, context: Context) -> Absences:
    patterns = saved.patterns if has_same_samples else None
    if patterns and matrix.batches:
        is_same = np.array_equal(from_labels(matrix.batches)[0], patterns.missingness.block)
        patterns = patterns if is_same else None
    if patterns is None and (matrix.groups or matrix.batches):
        # No blocks are looked for, so that a new sample's fills do not depend on its company.
        labelled = replace(matrix, batches=matrix.batches or ("",) * matrix.shape[1])
        patterns = Patterns.fit(labelled, saved.off)
    return Absences.of(matrix, patterns, saved.off, context)


def _fill_rows(saved: Saved, matrix: Matrix, context: Context) -> tuple[RowBlocks, Totals, float]:
    parameters, is_wide = saved.parameters, saved.parameters.is_wide
    tall = matrix.transposed() if is_wide else matrix
    is_fitted, reference = saved.is_fitted_on(tall), saved.reference
    absences = _absences(saved, matrix, is_fitted or not is_wide, context)
    if is_fitted and reference is None:
        reference = parameters.reference_in(tall, Layout(is_wide, absences.lost, absences.block))
    blend = parameters.for_fitted_rows if is_fitted else parameters.for_new_rows
    predictor = Predictor.of(parameters, blend, reference, context)
    blocks = context.row_blocks(tall)
    totals = _fill_blocks(blocks, predictor.predict, absences, is_wide)
    return blocks, totals, blend.calibration.error_factor


def _fill_blocks(
    blocks: RowBlocks, predict: Predict, absences: Absences, is_turned: bool
) -> Totals:
    if not is_turned:
        # Each block gets only its own features, or a cluster's traffic would be quadratic in them.
        blocks.assign(**{name: getattr(absences, name) for name in Absences.BY_FEATURE})
        absences = replace(absences, **dict.fromkeys(Absences.BY_FEATURE, _NONE))
    return blocks.sum(_fill, predict, absences, is_turned)


def _fill(block: Block, predict: Predict, absences: Absences, is_turned: bool) -> Totals:
    """Leaves the fills, their sd, and what `_summarise` needs in the block."""
    gaps, rows = Gaps.of(block.values, block.at_random), block.rows
    if not is_turned:
        absences = replace(
            absences, **{name: block.state.pop(name) for name in Absences.BY_FEATURE}
        )
        rows = slice(0, len(block.values))
    whole = Layout(is_turned, absences.lost, absences.block)
    found = predict(gaps, whole.of_rows(rows))
    cells = whole.cells(gaps, rows.start)
    fills, variance = absences.adjust(*cells, gaps.at_random, found.fills, found.variance)
    block.state["fills"], block.state["sd"] = fills, np.sqrt(variance)
    not_lost = np.abs(whole.weight(gaps, rows.start))
    # The doubt about a lost cell is mostly its batch's effect, which a new column has for all rows.
    block.state["scale"], block.state["doubt"] = found.scale, found.variance * not_lost
    censored, lost = float(found.censored.sum()), float(np.sum(1 - not_lost))
    curves = [found.curve] if found.curve else []
    return Totals(len(fills), float(variance.sum()), censored, lost, curves)


def _completed(blocks: RowBlocks, size: int, is_turned: bool) -> Imputation:
    completed, sd = (blocks.collect(part, row_shape=(size,)) for part in (_filled, _sd))
    return Imputation(completed.T, sd=sd.T) if is_turned else Imputation(completed, sd=sd)


def _filled(block: Block) -> Floats:
    filled = block.values.copy()
    filled[np.isnan(filled)] = block.state["fills"]
    return filled


def _sd(block: Block) -> Floats:
    sd = np.zeros(block.values.shape)
    sd[np.isnan(block.values)] = block.state["sd"]
    return sd


def _summarise(block: Block, mean: Floats, weights: Floats, axes: Floats) -> Floats:
    """A row's level and scores rest partly on its fills, so their doubt adds to its variance."""
    rows, columns = np.nonzero(np.isnan(block.values))
    doubt = np.bincount(rows, block.state["doubt"] * weights[columns], len(block.values))
    variance = block.state["scale"] + doubt / len(mean)
    return np.column_stack([variance, (_filled(block) - mean) @ axes])


def _consistency(block: Block, parameters: Parameters) -> Floats:
    factor = parameters.for_fitted_rows.calibration.factor
    scores: Floats = parameters.form.leave_one_out(Gaps.of(block.values)) / np.sqrt(factor)
    return scores


def _draw(block: Block, form: Form, count: int, seed: int) -> Floats:
    gaps, drawn = Gaps.of(block.values), []
    for number in range(count):
        errors = draw_errors(form, gaps, np.random.default_rng([seed, block.start, number]))
        drawn.append(gaps.filled(block.state["fills"] + block.state["sd"] * errors))
    return np.stack(drawn, axis=1)
