"""Fits the model: first with some cells held out, to choose, weigh and calibrate, then on all."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from arraywise_core import Block, Context, Floats, Ints, Matrix
from arraywise_plugins.bayes_spectral import BayesSpectralOptions
from arraywise_plugins.bayes_spectral.adequacy import are_noise
from arraywise_plugins.bayes_spectral.calibration import HeldOut, choose_cells, gross_variance
from arraywise_plugins.bayes_spectral.censoring import Censoring, CurveFit, Layout, without_rows
from arraywise_plugins.bayes_spectral.covariance.em import CovarianceFit
from arraywise_plugins.bayes_spectral.factors.variational import FactorFit
from arraywise_plugins.bayes_spectral.gaps import Columns, Gaps, Sample, sample_rows
from arraywise_plugins.bayes_spectral.predictor import Blend, Parameters
from arraywise_plugins.bayes_spectral.rank import rank_posterior, without_noise
from arraywise_plugins.bayes_spectral.refinements import stacking
from arraywise_plugins.bayes_spectral.refinements.stacking import Form, Refinements
from arraywise_plugins.bayes_spectral.refinements.view import Settings, View
from arraywise_plugins.missingness.curve import Curve
from arraywise_plugins.missingness.evidence import whose_limit

# A full covariance costs a row the square of its length and the cube of its number of gaps. It is
# affordable, as timed, below this mean cost. At fast effort the gaps count tenfold.
_MOST_COST_OF_ROW, _MOST_COLUMNS = 3e6, 1200
# Factors are tried as well if two columns share fewer rows than this times the columns. Tuned.
_FEW_ROWS = {"default": 8, "fast": 3}
# They stand alone below this many cells, of which too few are held out to choose by.
_CELLS_FOR_CHOICE = 500
# For speed, as a round costs the square of the rank.
_MOST_RANK, _MOST_RANK_BESIDE_COVARIANCE = 128, 32
# Where most cells are censored, a full covariance can crawl for hundreds of costly rounds. It is
# compared with the factors after this many, and goes on only if it is chosen.
_ROUNDS_BESIDE_FACTORS = 30
# At fast effort, factors that stand alone are found from this many values a column, at a cost of
# under 1% of the error for every ten components. Held-out cells stay out if they are this share.
_FAST_VALUES, _SLIGHT_SHARE = 600, 0.05
# A small matrix that is mostly gaps may carry more components once it has all its cells.
_CELLS_FOR_NEW_START = 1 << 14
# For speed, the gaps are tested for censoring after so many rounds, on about so many cells.
_ROUNDS_BEFORE_TEST, _CELLS_FOR_TEST = 3, 1 << 18

Fit: TypeAlias = CovarianceFit | FactorFit


class Fitted(NamedTuple):
    parameters: Parameters
    rank_posterior: Floats
    iterations: int
    converged: bool
    held_out_rmse: float


def _forms_to_try(values: Floats, options: BayesSpectralOptions) -> tuple[bool, bool]:
    """Whether to fit a full covariance, and whether to fit factors."""
    (count, size), gap_counts = values.shape, np.isnan(values).sum(axis=1).astype(float)
    cost = np.mean(gap_counts**3) * (10 if options.effort == "fast" else 1) + size**2
    if options.rank or cost > _MOST_COST_OF_ROW or size > _MOST_COLUMNS or size > count:
        return False, True
    shared_rows = count * (1 - gap_counts.mean() / size) ** 2
    is_short = bool(shared_rows < _FEW_ROWS[options.effort] * size and size > 2)
    return not is_short or values.size >= _CELLS_FOR_CHOICE, is_short


@dataclass
class _Fitter:
    """Runs either form. The first one to run finds out whether the gaps are censored."""

    columns: Columns
    layout: Layout
    options: BayesSpectralOptions
    context: Context
    is_tested: bool
    curve: Curve | None = None

    def fit_forms(self, sample: Sample, covariance: bool, factors: bool) -> list[Fit]:
        fits: list[Fit] = []
        if factors:
            most = _MOST_RANK_BESIDE_COVARIANCE if covariance else _MOST_RANK
            fits.append(found := self.start_factors(sample, most))
            self.run(found, sample)
            covariance = covariance and not are_noise(found, *sample)
        if covariance:
            fits.append(CovarianceFit.start(sample.values, self.columns))
            self.run(fits[-1], sample, _ROUNDS_BESIDE_FACTORS if factors else None)
        return fits

    def start_factors(self, sample: Sample, most: int) -> FactorFit:
        rank, is_given = self.options.rank, bool(self.options.rank)
        rank = rank or max(min(most, min(sample.values.shape) - 1), 1)
        return FactorFit.start(sample.values, self.columns, rank, is_given, self.context)

    def run(self, fit: Fit, sample: Sample, most_rounds: int | None = None) -> None:
        until = min(self.options.max_iterations, most_rounds or self.options.max_iterations)
        if not self.is_tested:
            # While their noise is held down, factors predict values better than gaps. That would
            # pass for censoring, and takes about as long to wear off.
            held = 2 * fit.first_rounds if isinstance(fit, FactorFit) else 0
            fit.run(sample.matrix, min(until, held + _ROUNDS_BEFORE_TEST), self.context)
            self.curve, self.is_tested = self._test(fit.model, sample), True
        if curve := fit.curve_fit.censoring.curve if fit.curve_fit else self.curve:
            fit.curve_fit = CurveFit.start(sample, Censoring(curve, self.layout))
        fit.run(sample.matrix, until, self.context)
        self.curve = fit.curve_fit.censoring.curve if fit.curve_fit else None

    def run_on_all(self, fit: Fit, matrix: Matrix, sample: Sample) -> None:
        """Under a limit, only on the sample: its curve has limits for no other rows."""
        if self.curve or len(sample.values) == matrix.shape[0]:
            self.run(fit, sample)
            return
        blocks = self.context.row_blocks(matrix)
        if blocks.sum(_has_gross_errors, self.columns):
            values = blocks.collect(_winsorised, self.columns, row_shape=(matrix.shape[1],))
            matrix = self.context.hold(Matrix(values))
        del blocks
        fit.run(matrix, self.options.max_iterations, self.context)

    def _test(self, form: Form, sample: Sample) -> Curve | None:
        rows = sample_rows(len(sample.values), max(_CELLS_FOR_TEST // len(self.columns.sd), 512))
        gaps, layout = Gaps.of(*Sample.of(sample.matrix, rows)), self.layout.of_rows(rows)
        if gaps.at_random.all():
            return None
        variance = gaps.put(np.zeros(gaps.values.shape), form.condition(gaps).variance)
        weight = gaps.put(np.ones(gaps.values.shape), layout.weight(gaps))
        cells = (gaps.values, form.predicted(gaps), variance, weight)
        values, predicted, variance, weight = map(layout.upright, cells)
        is_shared = self.columns.share_units
        units = (is_shared, True) if layout.is_turned else (True, is_shared)
        owner = whose_limit(values, predicted, variance, weight, *units)
        return owner and Curve.start(layout.upright(sample.values), owner == "feature", units[1])

    def refine(self, fit: CovarianceFit, sample: Sample) -> tuple[Refinements, View]:
        rows = sample_rows(len(sample.values), Settings().reference_rows)
        gaps = Gaps.of(*Sample.of(sample.matrix, rows))
        if fit.curve_fit:
            gaps = fit.curve_fit.censoring.explain(gaps, rows)
        reference, seed = View(fit.model, gaps), int(self.context.rng(1).integers(2**31))
        return Refinements.learn(reference, self.columns.units, seed, self.context), reference

    def validate(
        self, fit: Fit, training: Sample, hidden: Ints, truth: Floats, refined: bool = False
    ) -> HeldOut:
        shifts = {}
        if refined and isinstance(fit, CovarianceFit):
            refinements, reference = self.refine(fit, training)
            units = self.columns.units
            shifts = refinements.build(stacking.NAMES, fit.model, units, reference, self.context)
        censoring = fit.curve_fit.censoring if fit.curve_fit else None
        blocks = self.context.row_blocks(training.matrix)
        return HeldOut.of(blocks, hidden, truth, self.columns, fit.model, censoring, shifts)


def fit(
    matrix: Matrix, sample: Sample, layout: Layout, options: BayesSpectralOptions, context: Context
) -> Fitted:
    """`layout` is that of `sample`, some of the rows of `matrix`."""
    forms, is_fast = _forms_to_try(sample.values, options), options.effort == "fast"
    share = 1 - np.isnan(sample.values).mean()
    if is_fast and not forms[0]:
        rows = sample_rows(len(sample.values), int(_FAST_VALUES / share))
        sample, layout = Sample.of(sample.matrix, rows), layout.of_rows(rows)
    columns = Columns.of(given := sample.values)
    sample = sample._replace(values=columns.winsorised(given))
    fitter = _Fitter(columns, layout, options, context, is_tested=options.censoring == "none")
    hidden = choose_cells(sample.values, context.rng(2), layout)
    training, truth = sample.without(hidden), np.take(sample.values, hidden)
    *rivals, final = fitter.fit_forms(training, *forms)

    context.progress("validating", 0.5)
    held_out = fitter.validate(final, training, hidden, truth, refined=not is_fast)
    weights = [held_out.weigh(names) for names in (stacking.NAMES, stacking.FOR_NEW_ROWS)]
    for factors in rivals:
        other = fitter.validate(factors, training, hidden, truth)
        if other.is_as_good_as(held_out, weights[0]):
            final, held_out, weights = factors, other, [{}, {}]

    if isinstance(final, FactorFit) and share < 0.5 and given.size <= _CELLS_FOR_NEW_START:
        final = fitter.start_factors(sample, final.most_rank)
    is_slight = len(hidden) < _SLIGHT_SHARE * share * given.size
    if not (is_fast and is_slight and final.converged):
        fitter.run_on_all(final, matrix, sample)
    stated = held_out if is_slight else fitter.validate(final, training, hidden, truth)
    gross, errors = gross_variance(given, sample.values, columns), held_out.errors_with(weights[0])
    fitted, new = (Blend(chosen, held_out.calibrate(chosen, stated, gross)) for chosen in weights)
    refinements = None
    if isinstance(final, CovarianceFit) and any(weights):
        refinements = fitter.refine(final, sample)[0]
    curve = final.curve_fit.censoring.curve if final.curve_fit else None
    curve = curve and without_rows(curve, layout.is_turned)
    return Fitted(
        Parameters(layout.is_turned, columns, final.model, curve, refinements, fitted, new),
        _rank_posterior(final, matrix.shape[0], share, errors, hidden),
        final.iterations,
        final.converged,
        float(np.sqrt(np.mean((errors if len(hidden) else columns.sd) ** 2) + gross)),
    )


def _winsorised(block: Block, columns: Columns) -> Floats:
    return columns.winsorised(block.values)


def _has_gross_errors(block: Block, columns: Columns) -> bool:
    return columns.winsorised(block.values) is not block.values


def _rank_posterior(fit: Fit, count: int, share: float, errors: Floats, cells: Ints) -> Floats:
    """For `count` rows with this share observed. `errors` are those of the held-out `cells`."""
    # A spare component can take one column's noise, and would stand out in units of that noise.
    is_shared = isinstance(fit, FactorFit) and fit.columns.share_units
    units = fit.columns.units if is_shared else fit.model.residual_sd
    spectrum, size = fit.spectrum(units), len(units)
    if size > count:
        # The evidence is that of the transposed matrix, whose components stand out less.
        spectrum = 1 + (spectrum[:count] - 1) * count / size
    shared_rows = max(count, size) * share**2
    if len(errors):
        noise = float(np.mean((errors / units[cells % size]) ** 2))
        spectrum = without_noise(spectrum, noise, shared_rows)
    return rank_posterior(spectrum, max(shared_rows, len(spectrum)), share)
