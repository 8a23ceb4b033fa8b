"""A finished model: it fills rows and draws them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from arraywise_core import Context, Floats, Matrix
from arraywise_plugins.bayes_spectral.calibration import Calibration, covariates
from arraywise_plugins.bayes_spectral.censoring import Layout, explain_rows
from arraywise_plugins.bayes_spectral.covariance.model import FullCovariance
from arraywise_plugins.bayes_spectral.gaps import Columns, Gaps, Sample, sample_rows
from arraywise_plugins.bayes_spectral.refinements import stacking
from arraywise_plugins.bayes_spectral.refinements.stacking import Form, Refinements, Shift
from arraywise_plugins.bayes_spectral.refinements.view import View
from arraywise_plugins.bayes_spectral.student import variance_of_t
from arraywise_plugins.missingness.curve import Curve


class Blend(NamedTuple):
    weights: Mapping[str, Floats]
    calibration: Calibration


@dataclass(frozen=True)
class Parameters:
    is_wide: bool
    columns: Columns
    form: Form
    curve: Curve | None
    refinements: Refinements | None
    for_fitted_rows: Blend
    for_new_rows: Blend
    unseen_tail: float = 3.0
    """No held-out cell can test a censored fill, and the cells that fell below the limit are those
    that strayed furthest. Their variance is raised by this over the form's degrees of freedom, or
    by the rate at which errors grow toward low values if that is more."""
    shift_power: float = 0.25
    """A limit moves a fill in proportion to its sd. It follows the calibration halfway, in logs."""
    limit_rounds: int = 3
    """In which a row finds its own limit."""

    @property
    def usual_noise(self) -> float:
        """The median column's residual variance, in `columns.units`."""
        return float(np.median((self.form.residual_sd / self.columns.units) ** 2))

    def explain(self, gaps: Gaps, layout: Layout) -> tuple[Gaps, Curve | None]:
        gaps = replace(gaps, values=self.columns.winsorised(gaps.values))
        if self.curve is None:
            return gaps, None
        return explain_rows(gaps, self.curve, layout, self.form.condition, self.limit_rounds)

    def reference_in(self, matrix: Matrix, layout: Layout) -> tuple[Sample, Layout] | None:
        """The rows of the fitted matrix that refinements draw on."""
        if self.refinements is None:
            return None
        rows = sample_rows(matrix.shape[0], self.refinements.settings.reference_rows)
        return Sample.of(matrix, rows), layout.of_rows(rows)

    def view(self, sample: Sample, layout: Layout) -> View:
        assert isinstance(self.form, FullCovariance)
        return View(self.form, self.explain(Gaps.of(*sample), layout)[0])


class Prediction(NamedTuple):
    fills: Floats
    variance: Floats
    censored: Floats
    """About the chance that each gap is below its limit."""
    scale: Floats
    curve: Curve | None


@dataclass(frozen=True)
class Predictor:
    parameters: Parameters
    blend: Blend
    shifts: dict[str, Shift]

    @classmethod
    def of(
        cls,
        parameters: Parameters,
        blend: Blend,
        reference: tuple[Sample, Layout] | None,
        context: Context,
    ) -> "Predictor":
        form, refinements, shifts = parameters.form, parameters.refinements, {}
        if refinements and isinstance(form, FullCovariance):
            view = reference and parameters.view(*reference)
            shifts = refinements.build(blend.weights, form, parameters.columns.units, view, context)
        return cls(replace(parameters, refinements=None), blend, shifts)

    def predict(self, gaps: Gaps, layout: Layout) -> Prediction:
        parameters, (weights, calibration) = self.parameters, self.blend
        columns, (gaps, curve) = parameters.columns, parameters.explain(gaps, layout)
        found, terms = stacking.propose(parameters.form, gaps, self.shifts)
        fills = found.fills + sum(weights[name] @ terms[name] for name in sorted(terms))
        variance = calibration.apply(found.variance, covariates(found, gaps, columns))
        lowered = np.minimum(found.fills - found.plain_fills, 0)
        fills += ((variance / found.variance) ** parameters.shift_power - 1) * lowered
        censored, reach = np.zeros(len(fills)), columns.sd[gaps.columns] ** 2
        if curve and gaps.terms is not None:
            belief = (*layout.cells(gaps), found.beliefs[0], found.beliefs[1])
            censored = curve.detection.below(*belief) / curve.detection.missing(*belief)
            censored *= np.maximum(gaps.terms[3], 0)
            # A column with few values, all above its limit, is extrapolated to the gaps below.
            reach += censored * np.maximum(gaps.terms[0] - fills, 0) ** 2
        variance += np.maximum(calibration.ignorance, columns.ignorance)[gaps.columns] * reach
        unseen = max(parameters.unseen_tail / parameters.form.tail, -calibration.slopes[1])
        variance *= 1 + censored * unseen
        return Prediction(fills, variance, censored, found.scale, curve)


def draw_errors(form: Form, gaps: Gaps, rng: np.random.Generator) -> Floats:
    """One draw of each gap's error over its sd, correlated within a row as the model says."""
    simulated = form.simulate(len(gaps.values), rng)
    truth = np.take(simulated, gaps.flat)
    found = form.condition(replace(gaps, values=gaps.put(simulated, np.nan)))
    freedom = form.tail + gaps.observed
    # The simulated row is normal and of unit scale, which `found.variance` does not assume.
    unit = found.variance / (found.scale * variance_of_t(form.tail, gaps.observed))[gaps.rows]
    stretch = (freedom - 2) / rng.chisquare(freedom)
    errors: Floats = (truth - found.fills) * np.sqrt(stretch[gaps.rows] / unit)
    return errors
