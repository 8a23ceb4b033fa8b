"""Fits the model: first with some cells held out, to choose, weigh and calibrate, then on all."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from arraywise_core import Block, Context, Floats, Ints, Matrix, RowBlocks
from arraywise_plugins.bayes_spectral import BayesSpectralOptions, blend, residuals
from arraywise_plugins.bayes_spectral.corrections import Correction
from arraywise_plugins.bayes_spectral.detection import CurveFit, DetectionCurve, is_censored
from arraywise_plugins.bayes_spectral.em import GaussianFit, cells_for_curve
from arraywise_plugins.bayes_spectral.gaps import Columns, Gaps, Sample
from arraywise_plugins.bayes_spectral.gaussian import Gaussian
from arraywise_plugins.bayes_spectral.holdout import calibrate, choose_folds, positions_of
from arraywise_plugins.bayes_spectral.low_rank import LowRank
from arraywise_plugins.bayes_spectral.predictor import Parameters
from arraywise_plugins.bayes_spectral.rank import rank_posterior
from arraywise_plugins.bayes_spectral.slips import Slips
from arraywise_plugins.bayes_spectral.support import supported_rank
from arraywise_plugins.bayes_spectral.variational import LowRankFit
from arraywise_plugins.bayes_spectral.view import View

# Mixtures and neighbours come from at most this many rows, which keeps the time linear in rows.
REFERENCE_ROWS = 8192
# A full covariance costs a row the square of its length and the cube of its number of gaps. It is
# used if either the mean cost of a row or the cost of all is below these.
_MOST_COST_OF_ROW = 3e6
_MOST_COST_OF_ROUND = 4e9
_MOST_COLUMNS = 1200
# The factor form is tried as well if two columns share fewer rows than this times the columns.
_FEW_VALUES = {"default": 8, "fast": 3}
# From this cost, leaving the factor form out would not be faster.
_COST_OF_SLOW_ROW = 1e6
# It stands alone if its squared error is within this factor of everything else together.
# The corrections were weighed on the very cells that judge them, which gains about this many.
_SIMPLICITY = 1.02
_LUCK = 15
# With this many columns the factor form is far the cheaper, so it goes first and may be enough.
_COLUMNS_FOR_FACTORS_FIRST = 150
_MOST_RANK = 128
_MOST_RANK_BESIDE_GAUSSIAN = 32
_ROUNDS_BEFORE_CENSORING = 3
_ROUNDS_OF_CURVE = 6
_CELLS_FOR_CENSORING = 1 << 18
# After a first fold of this many cells, a form with so many times the other's loss is dropped.
_CELLS_TO_DROP_FORM = 50
_FAR_WORSE = 1.5
_MOST_FOLDS = 4
# In a small matrix the held-out cells may be what keeps a component alive, so the factor form
# starts again once it has them back.
_CELLS_FOR_FRESH_START = 20_000
# With no more than this share observed, the rank is checked against the residuals.
_SHARE_THAT_NEEDS_SUPPORT = 0.8

HeldOut: TypeAlias = dict[str, Floats]
"""What is known of the held-out cells, which run along the last axis of each entry."""


class Fitted(NamedTuple):
    parameters: Parameters
    rank_posterior: Floats
    iterations: int
    converged: bool
    error_factor: float
    """Turns the mean variance of some gaps into their mean squared error."""
    held_out_rmse: float


@dataclass
class _Fits:
    """The one or two forms of the model that are being fitted."""

    columns: Columns
    gaussian: GaussianFit | None
    low_rank: LowRankFit | None
    curve_fit: CurveFit | None = None
    uncensored: Gaussian | None = None

    def run(
        self, matrix: Matrix, rows: RowBlocks, sample: Sample, until: int, context: Context
    ) -> None:
        if self.gaussian:
            self.gaussian.run(rows, matrix.shape[0], self.curve_fit, until, context)
        if self.low_rank:
            self.low_rank.run(matrix, rows, sample.values, until, context)

    def parameters(self, sample: Sample | None, seed: int) -> Parameters:
        return Parameters(
            self.columns,
            self.gaussian.model if self.gaussian else None,
            self.low_rank.model if self.low_rank else None,
            self.curve_fit.curve if self.curve_fit else None,
            self.uncensored,
            sample.thinned(REFERENCE_ROWS) if sample and self.gaussian else None,
            seed=seed,
        )


class _Plan(NamedTuple):
    """Which parts to fit. `curve` is None until the data have been asked."""

    gaussian: bool
    low_rank: bool
    curve: bool | None

    @classmethod
    def of(cls, values: Floats, options: BayesSpectralOptions) -> "_Plan":
        (count, size), gap_counts = values.shape, np.isnan(values).sum(axis=1).astype(float)
        cost = np.mean(gap_counts**3) + size**2
        is_affordable = cost < _MOST_COST_OF_ROW or cost * count < _MOST_COST_OF_ROUND
        gaussian = options.rank is None and is_affordable and size <= _MOST_COLUMNS
        shared_rows = count * (1 - gap_counts.mean() / size) ** 2
        effort = options.effort if cost < _COST_OF_SLOW_ROW else "default"
        is_short = shared_rows < _FEW_VALUES[effort] * size and size > 2
        curve = None if options.censoring == "auto" else False
        return cls(bool(gaussian), bool(is_short or not gaussian), curve)


def fit(
    matrix: Matrix,
    rows: RowBlocks,
    sample: Sample,
    is_wide: bool,
    options: BayesSpectralOptions,
    context: Context,
) -> Fitted:
    """`matrix` has at least as many rows as columns; `is_wide` if it was transposed for that."""
    columns, plan = Columns.of(sample.values), _Plan.of(sample.values, options)
    is_fast, seed = options.effort == "fast", int(context.rng(1).integers(2**31))
    folds: list[HeldOut] = []
    factored = None
    hidden_cells = choose_folds(sample.values, 1 if is_fast else _MOST_FOLDS, context.rng(2))
    for hidden in hidden_cells:
        training = sample.without(hidden)
        blocks = context.row_blocks(training.matrix)
        fits = _fit_sample(training, blocks, columns, plan, is_wide, options, context)
        factored = fits.low_rank or factored
        context.progress("validating", 0.5)
        trial = fits.parameters(None if is_fast else training, seed)
        built = trial.corrections(blend.NAMES, context)
        parts = blocks.map(_predict_held_out, replace(trial, reference=None), built, hidden)
        folds.append({**_joined(parts), "truth": np.take(sample.values, hidden)})
        if len(folds) == 1 and len(hidden) > _CELLS_TO_DROP_FORM:
            _drop_far_worse(fits, folds[0])
        plan = _Plan(bool(fits.gaussian), bool(fits.low_rank), bool(fits.curve_fit))
        del training, blocks, trial, built

    errors, earlier, weights = _choose(fits, _joined(folds))
    if (tried := fits.low_rank) and sample.values.size <= _CELLS_FOR_FRESH_START:
        fits.low_rank = factored = LowRankFit.start(
            sample.values, columns, tried.most_rank, tried.is_rank_fixed, context
        )
    fits.run(matrix, rows, sample, options.max_iterations, context)
    parameters = fits.parameters(sample if weights else None, seed)
    stated = [
        part
        for hidden in hidden_cells
        for part in context.row_blocks(sample.without(hidden).matrix).map(
            _held_out_variance, parameters.base, parameters.curve, hidden
        )
    ]
    calibration, error_factor = calibrate(errors, earlier, *np.concatenate(stated, axis=1))
    base = fits.gaussian or fits.low_rank
    assert base is not None
    return Fitted(
        replace(parameters, weights=weights, calibration=calibration),
        _rank_posterior(base, factored, sample.values, matrix.shape[0]),
        base.iterations,
        base.converged,
        error_factor,
        float(np.sqrt(np.mean(errors**2) if len(errors) else np.mean(columns.sd**2))),
    )


def _rank_posterior(
    base: GaussianFit | LowRankFit, factored: LowRankFit | None, sample: Floats, count: int
) -> Floats:
    # With few rows, the noise in a full covariance passes for components.
    counted = factored if factored and factored.rank < factored.most_rank else base
    share, spectrum = 1 - np.isnan(sample).mean(), counted.spectrum()
    evidence = max(count * (share**2 if isinstance(counted, GaussianFit) else 1), len(spectrum))
    posterior = rank_posterior(spectrum, evidence, share)
    if share > _SHARE_THAT_NEEDS_SUPPORT:
        return posterior
    most_probable = int(posterior.argmax())
    rank = supported_rank(
        Slips.of(sample).hidden(sample), counted.columns, counted.model.factors(), most_probable
    )
    if rank == most_probable:
        return posterior
    spectrum[rank:] = spectrum[rank:].mean()
    return rank_posterior(spectrum, evidence, share)


def _fit_sample(
    sample: Sample,
    blocks: RowBlocks,
    columns: Columns,
    plan: _Plan,
    is_wide: bool,
    options: BayesSpectralOptions,
    context: Context,
) -> _Fits:
    size, until = len(columns.sd), options.max_iterations
    most_rank = _MOST_RANK_BESIDE_GAUSSIAN if plan.gaussian else _MOST_RANK
    rank, is_fixed = options.rank or max(min(most_rank, size - 1), 1), options.rank is not None

    def fit_factor_form() -> _Fits:
        alone = _Fits(
            columns, None, LowRankFit.start(sample.values, columns, rank, is_fixed, context)
        )
        alone.run(sample.matrix, blocks, sample, until, context)
        return alone

    def start_curve(fits: _Fits) -> CurveFit | None:
        if plan.curve is False:
            return None
        return _start_curve(sample, fits, is_wide, is_known=bool(plan.curve))

    factored = None
    if not plan.gaussian or (plan.low_rank and size >= _COLUMNS_FOR_FACTORS_FIRST):
        factored = fit_factor_form()
        assert factored.low_rank is not None
        if not plan.gaussian or residuals.are_noise(factored.low_rank, sample.values):
            factored.curve_fit = start_curve(factored)
            if not (plan.gaussian and factored.curve_fit):
                return factored
    fits = _Fits(columns, GaussianFit.start(sample.values, columns), None)
    fits.run(sample.matrix, blocks, sample, min(until, _ROUNDS_BEFORE_CENSORING), context)
    fits.curve_fit = start_curve(fits)
    fits.uncensored = fits.parameters(None, 0).gaussian if fits.curve_fit else None
    fits.run(sample.matrix, blocks, sample, until, context)
    # The factor form ignores censoring while it is fitted, so it would pull the fills up.
    if plan.low_rank and fits.curve_fit is None:
        fits.low_rank = (factored or fit_factor_form()).low_rank
    return fits


def _start_curve(sample: Sample, fits: _Fits, is_wide: bool, is_known: bool) -> CurveFit | None:
    """None if the gaps do not depend on the values."""
    thinned = sample.thinned(max(_CELLS_FOR_CENSORING // len(fits.columns.sd), 512))
    gaps = Gaps.of(*thinned)
    missed = np.isnan(gaps.values) & ~thinned.at_random
    base, across = fits.parameters(None, 0).base, is_wide and fits.columns.share_units
    if not missed.any() or not (is_known or is_censored(base.predicted(gaps), missed, across)):
        return None
    curve_fit = CurveFit(fits.columns, float(missed.mean()))
    # A Gaussian's own rounds go on improving the curve.
    for number in range(1 if fits.gaussian else _ROUNDS_OF_CURVE):
        found = base.condition(gaps, curve_fit.curve if number else None)
        curve_fit.improve(cells_for_curve(gaps, found.plain_fills, found.plain_variance, 1.0))
    return curve_fit


def _joined(parts: list[HeldOut]) -> HeldOut:
    return {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[-1]}


def _loss_of_low_rank(held_out: HeldOut, corrected: Floats | float = 0.0) -> float:
    """Its squared error over the Gaussian's, whose fills are moved by `corrected`."""
    truth, full, factored = (held_out[name] for name in ("truth", "gaussian", "low_rank"))
    # Dividing by the sd keeps a wild row or one column's units from deciding alone.
    sd = np.sqrt(full[1] + factored[1])
    other = np.sum((truth - full[0] - corrected) ** 2 / sd)
    return float(np.sum((truth - factored[0]) ** 2 / sd) / other) if other else np.inf


def _drop_far_worse(fits: _Fits, held_out: HeldOut) -> None:
    if fits.gaussian and fits.low_rank:
        loss = _loss_of_low_rank(held_out)
        if loss > _FAR_WORSE:
            fits.low_rank = None
            held_out.pop(blend.FACTORED, None)
        elif loss < 1 / _FAR_WORSE**2:
            fits.gaussian = None


def _predict_held_out(
    block: Block, parameters: Parameters, corrections: dict[str, Correction], hidden: Ints
) -> HeldOut:
    """What each form and each correction says of this block's share of the `hidden` cells."""
    gaps = Gaps.in_block(block)
    at, record = positions_of(hidden, block, gaps), {}
    if parameters.low_rank:
        found = parameters.low_rank.condition(gaps, parameters.curve)
        record["low_rank"] = np.array([found.fills[at], found.variance[at]])
    if parameters.gaussian:
        view = View.of(parameters.gaussian, gaps, parameters.curve)
        record["gaussian"] = np.array([view.conditional.fills[at], view.conditional.variance[at]])
        record |= {name: blend.terms(one, view)[:, at] for name, one in corrections.items()}
    return record


def _held_out_variance(
    block: Block, base: Gaussian | LowRank, curve: DetectionCurve | None, hidden: Ints
) -> Floats:
    gaps = Gaps.in_block(block)
    at, found = positions_of(hidden, block, gaps), base.condition(gaps, curve)
    return np.array([found.variance[at], found.scale[gaps.rows[at]]])


def _choose(fits: _Fits, held_out: HeldOut) -> tuple[Floats, Floats, dict[str, Floats]]:
    """Drop what does not help from `fits`.

    Returns the held-out errors and variances of what is left, and the weights of its corrections.
    """
    corrected: Floats | float = 0.0
    weights, form = {}, "gaussian" if fits.gaussian else "low_rank"
    if fits.gaussian:
        proposed = {n: held_out[n] for n in blend.NAMES if n in held_out}
        weights = blend.weigh(proposed, held_out["truth"] - held_out[form][0], held_out[form][1])
        corrected = sum(pair @ proposed[name] for name, pair in weights.items())
    if fits.gaussian and fits.low_rank:
        if _loss_of_low_rank(held_out, corrected) < _SIMPLICITY + _LUCK / (
            len(held_out["truth"]) + _LUCK
        ):
            fits.gaussian, weights, form, corrected = None, {}, "low_rank", 0.0
        elif blend.FACTORED not in weights:
            fits.low_rank = None
    fills, variance = held_out[form]
    return held_out["truth"] - fills - corrected, variance, weights
