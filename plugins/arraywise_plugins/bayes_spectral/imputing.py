"""The plugin's three operations. All work on the matrix turned so that it is tall."""

from dataclasses import replace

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
from arraywise_plugins.bayes_spectral import BayesSpectralOptions, blend, truncated
from arraywise_plugins.bayes_spectral.absences import Absences
from arraywise_plugins.bayes_spectral.fitting import REFERENCE_ROWS, fit
from arraywise_plugins.bayes_spectral.gaps import Columns, Gaps, Sample
from arraywise_plugins.bayes_spectral.gaussian import Gaussian
from arraywise_plugins.bayes_spectral.holdout import choose_folds
from arraywise_plugins.bayes_spectral.low_rank import LowRank
from arraywise_plugins.bayes_spectral.new_columns import ColumnModel, summary_axes
from arraywise_plugins.bayes_spectral.predictor import Parameters, Predictor
from arraywise_plugins.bayes_spectral.summaries import (
    Totals,
    baseline_rmse,
    detection_table,
    foot_of,
    notes_on,
    notes_on_stopping,
    rank_table,
)


def impute(matrix: Matrix, options: BayesSpectralOptions, context: Context) -> Imputation:
    is_wide = matrix.shape[1] > matrix.shape[0]
    tall = matrix.transposed() if is_wide else matrix
    count, size = tall.shape
    if options.rank is not None and options.rank >= size:
        raise InputError(
            f"a rank of {options.rank} leaves no room for noise in a matrix with "
            f"{matrix.shape[0]} usable rows and {matrix.shape[1]} usable columns; "
            f"the largest possible is {size - 1}",
            "rank",
        )
    blocks, sample = context.row_blocks(tall), Sample.of(tall)
    if options.estimate == "truncated":
        return _impute_by_truncation(blocks, count, sample, is_wide, options, context)

    fitted = fit(tall, blocks, sample, is_wide, options, context)
    parameters, foot = fitted.parameters, foot_of(sample, fitted.parameters)
    arrays = detection_table(sample, parameters.curve)
    del sample
    absences = Absences.of(matrix, foot, parameters.curve, is_wide, context)
    context.progress("filling", 0.0)
    totals = blocks.sum(_fill, Predictor.of(parameters, context), absences, is_wide)
    axes = summary_axes(parameters, count)
    summary = blocks.collect(_summarise, parameters.base.mean, axes, row_shape=(axes.shape[1] + 1,))
    if options.consistency:
        scores = blocks.collect(
            _consistency, parameters.base, parameters.calibration.factor, row_shape=(size,)
        )
        arrays["consistency"] = Array(scores.T if is_wide else scores, ("row", "column"))

    posterior = fitted.rank_posterior
    expected = totals.expected_rmse(fitted.error_factor, fitted.held_out_rmse)
    return replace(
        _completed(blocks, size, is_wide),
        values={
            "rank": options.rank or int(posterior.argmax()),
            "iterations": fitted.iterations,
            "expected_rmse": expected,
            "baseline_rmse": baseline_rmse(blocks, is_wide, expected),
            "censored_share": totals.censored_share,
            "tail_degrees_of_freedom": parameters.base.tail,
        },
        arrays={**rank_table(posterior), **arrays},
        notes=notes_on(parameters, totals, absences, is_wide)
        + notes_on_stopping(fitted.converged, options),
        converged=fitted.converged,
        state={
            **parameters.to_arrays(),
            "is_wide": np.array(is_wide),
            "error_factor": np.array(fitted.error_factor),
            "foot": foot,
            "row_summary": np.asarray(summary),
        },
    )


def impute_new(model: Model, matrix: Matrix, axis: Axis, context: Context) -> Imputation:
    turned = matrix.transposed() if axis == "columns" else matrix
    blocks, error_factor = context.row_blocks(turned), 1.0
    if (axis == "columns") == bool(model.arrays["is_wide"]):
        totals = blocks.sum(_fill, *_prepare(model, matrix, context))
        error_factor = model.arrays["error_factor"].item()
    else:
        columns = ColumnModel.from_arrays(model.arrays)
        absences = Absences.of(matrix, model.arrays["foot"], None, False, context)
        totals = blocks.sum(_fill_new_columns, columns, absences, axis == "columns")
    values = {"expected_rmse": totals.expected_rmse(error_factor, 0.0)}
    return replace(_completed(blocks, turned.shape[1], axis == "columns"), values=dict(values))


def draw(model: Model, matrix: Matrix, count: int, context: Context) -> Floats:
    predictor, absences, is_wide = _prepare(model, matrix, context)
    tall = matrix.transposed() if is_wide else matrix
    blocks = context.row_blocks(tall)
    blocks.sum(_fill, predictor, absences, is_wide)
    seed, plain = int(context.rng(3).integers(2**63)), replace(predictor, corrections=[])
    drawn = blocks.collect(_draw, plain, count, seed, row_shape=(count, tall.shape[1]))
    return drawn.transpose((1, 2, 0) if is_wide else (1, 0, 2))


def _prepare(
    model: Model, matrix: Matrix, context: Context
) -> tuple[Predictor, Absences | None, bool]:
    parameters, is_wide = Parameters.from_arrays(model.arrays), bool(model.arrays["is_wide"])
    tall = matrix.transposed() if is_wide else matrix
    if blend.ADJACENT in parameters.weights and not _is_fitted(tall, model, parameters):
        # A new row's fills must not depend on the rows that happen to come with it.
        weights = {n: pair for n, pair in parameters.weights.items() if n != blend.ADJACENT}
        parameters = replace(parameters, weights=weights)
    absences = Absences.of(matrix, model.arrays["foot"], parameters.curve, is_wide, context)
    return Predictor.of(parameters, context), absences, is_wide


def _is_fitted(tall: Matrix, model: Model, parameters: Parameters) -> bool:
    if parameters.reference is None or tall.shape[0] != len(model.arrays["row_summary"]):
        return False
    given = Sample.of(tall).thinned(REFERENCE_ROWS).values
    return np.array_equal(given, parameters.reference.values, equal_nan=True)


def _completed(blocks: RowBlocks, size: int, is_turned: bool) -> Imputation:
    completed, sd = (blocks.collect(part, row_shape=(size,)) for part in (_filled, _sd))
    return Imputation(completed.T, sd=sd.T) if is_turned else Imputation(completed, sd=sd)


def _fill(block: Block, predictor: Predictor, absences: Absences | None, is_turned: bool) -> Totals:
    gaps = Gaps.in_block(block)
    found = predictor.predict(gaps)
    block.state["scale"] = found.scale
    totals = _keep(block, gaps, found.fills, found.variance, absences, is_turned)
    return totals._replace(censored=float(predictor.censored(gaps, found).sum()))


def _fill_new_columns(
    block: Block, model: ColumnModel, absences: Absences | None, is_turned: bool
) -> Totals:
    gaps = Gaps.in_block(block)
    return _keep(block, gaps, *model.predict(block, gaps), absences, is_turned)


def _keep(
    block: Block,
    gaps: Gaps,
    fills: Floats,
    variance: Floats,
    absences: Absences | None,
    is_turned: bool,
) -> Totals:
    if absences is not None:
        fills, variance = absences.lower(block, gaps, is_turned, fills, variance)
    block.state["fills"], block.state["sd"] = fills, np.sqrt(variance)
    return Totals(len(fills), float(variance.sum()))


def _filled(block: Block) -> Floats:
    filled = block.values.copy()
    filled[np.isnan(filled)] = block.state["fills"]
    return filled


def _sd(block: Block) -> Floats:
    sd = np.zeros(block.values.shape)
    sd[np.isnan(block.values)] = block.state["sd"]
    return sd


def _summarise(block: Block, mean: Floats, axes: Floats) -> Floats:
    return np.column_stack([block.state["scale"], (_filled(block) - mean) @ axes])


def _consistency(block: Block, base: Gaussian | LowRank, variance_factor: float) -> Floats:
    scores: Floats = base.leave_one_out(Gaps.in_block(block)) / np.sqrt(variance_factor)
    return scores


def _draw(block: Block, predictor: Predictor, count: int, seed: int) -> Floats:
    gaps, drawn = Gaps.in_block(block), []
    for number in range(count):
        errors = predictor.standard_errors(gaps, np.random.default_rng([seed, block.start, number]))
        drawn.append(gaps.filled(block.state["fills"] + block.state["sd"] * errors))
    return np.stack(drawn, axis=1)


def _impute_by_truncation(
    blocks: RowBlocks,
    count: int,
    sample: Sample,
    is_wide: bool,
    options: BayesSpectralOptions,
    context: Context,
) -> Imputation:
    def run(rows: RowBlocks, count: int) -> truncated.Round:
        most = options.max_iterations
        *_, last = truncated.rounds(rows, count, columns.mean, options.rank, most, context)
        return last

    columns = Columns.of(sample.values)
    # The loop has no notion of its own error, so that is measured on held-out cells.
    hidden = choose_folds(sample.values, 1, context.rng(2))[0]
    training = context.row_blocks(sample.without(hidden).matrix)
    run(training, len(sample.values))
    filled = training.collect(_filled, row_shape=columns.sd.shape)
    errors = np.take(filled, hidden) - np.take(sample.values, hidden)
    variance = float(np.mean(errors**2) if len(errors) else np.mean(columns.sd**2))
    del training, filled
    last = run(blocks, count)
    blocks.map(_set_sd, variance**0.5)
    return replace(
        _completed(blocks, len(columns.sd), is_wide),
        values={
            "rank": options.rank or int(last.posterior.argmax()),
            "iterations": last.number,
            "expected_rmse": variance**0.5,
            "baseline_rmse": baseline_rmse(blocks, is_wide, variance**0.5),
            "censored_share": 0.0,
        },
        arrays={**rank_table(last.posterior), **detection_table(sample, None)},
        notes=notes_on_stopping(last.converged, options),
        converged=last.converged,
    )


def _set_sd(block: Block, sd: float) -> None:
    block.state["sd"] = sd
