"""A finished model: it fills rows, draws them, and turns into plain arrays and back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Context, Floats
from arraywise_plugins.bayes_spectral import blend
from arraywise_plugins.bayes_spectral.corrections import Correction
from arraywise_plugins.bayes_spectral.detection import DetectionCurve
from arraywise_plugins.bayes_spectral.gaps import Columns, Conditional, Gaps, Sample
from arraywise_plugins.bayes_spectral.gaussian import Gaussian, variance_of_t
from arraywise_plugins.bayes_spectral.holdout import Calibration
from arraywise_plugins.bayes_spectral.low_rank import LowRank
from arraywise_plugins.bayes_spectral.view import Source, View

# A censored fill's variance is raised by this over the degrees of freedom of the rows.
_UNSEEN_TAIL = 3.0


@dataclass(frozen=True)
class Parameters:
    """Everything that is saved. The Gaussian fills the gaps if there is one."""

    columns: Columns
    gaussian: Gaussian | None
    low_rank: LowRank | None
    curve: DetectionCurve | None
    uncensored: Gaussian | None = None
    """Fitted before the curve, as if every gap were random."""
    reference: Sample | None = None
    """The rows that mixtures and neighbours are taken from."""
    weights: Mapping[str, Floats] = field(default_factory=dict)
    calibration: Calibration = field(default_factory=Calibration)
    seed: int = 0

    @property
    def base(self) -> Gaussian | LowRank:
        base = self.gaussian or self.low_rank
        assert base is not None
        return base

    def corrections(self, names: Iterable[str], context: Context) -> dict[str, Correction]:
        if self.gaussian is None or self.reference is None:
            return {}
        view = View.of(self.gaussian, Gaps.of(*self.reference), self.curve)
        return blend.build(
            names,
            Source(view, self.columns.units, self.seed, context),
            self.low_rank,
            self.uncensored,
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {
            "seed": np.array(self.seed),
            **{f"weights/{name}": pair for name, pair in self.weights.items()},
        }
        for name in (
            "columns",
            "gaussian",
            "low_rank",
            "curve",
            "uncensored",
            "reference",
            "calibration",
        ):
            if (part := getattr(self, name)) is not None:
                keys = getattr(part, "_fields", None) or [f.name for f in fields(part)]
                arrays |= {f"{name}/{key}": np.asarray(getattr(part, key)) for key in keys}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Parameters":
        def part(name: str) -> dict[str, Any]:
            found = {k.partition("/")[2]: a for k, a in arrays.items() if k.startswith(f"{name}/")}
            return {key: a if a.ndim else a.item() for key, a in found.items()}

        def optional(kind: Any, name: str) -> Any:
            return kind(**part(name)) if part(name) else None

        return cls(
            Columns(**part("columns")),
            optional(Gaussian, "gaussian"),
            optional(LowRank, "low_rank"),
            optional(DetectionCurve, "curve"),
            optional(Gaussian, "uncensored"),
            optional(Sample, "reference"),
            dict(sorted(part("weights").items())),
            Calibration(**part("calibration")),
            arrays["seed"].item(),
        )


@dataclass(frozen=True)
class Predictor:
    base: Gaussian | LowRank
    curve: DetectionCurve | None
    corrections: list[tuple[Floats, Correction]]
    calibration: Calibration
    columns: Columns

    @classmethod
    def of(cls, parameters: Parameters, context: Context) -> "Predictor":
        built = parameters.corrections(sorted(parameters.weights), context)
        weighted = [(parameters.weights[name], built[name]) for name in built]
        return cls(
            parameters.base, parameters.curve, weighted, parameters.calibration, parameters.columns
        )

    def predict(self, gaps: Gaps) -> Conditional:
        if isinstance(self.base, Gaussian) and len(gaps.flat):
            view = View.of(self.base, gaps, self.curve)
            found = view.conditional
            fills = found.fills + sum(pair @ blend.terms(c, view) for pair, c in self.corrections)
        else:
            found = self.base.condition(gaps, self.curve)
            fills = found.fills
        variance = self.calibration.apply(found.variance, found.scale[gaps.rows])
        ignorance = np.maximum(self.calibration.ignorance, self.columns.ignorance)
        variance += (ignorance * self.columns.sd**2)[gaps.columns]
        return found._replace(fills=fills, variance=variance * self._allowance(gaps, found))

    def censored(self, gaps: Gaps, found: Conditional) -> Floats:
        """About the chance that each gap is below its detection limit."""
        if self.curve is None:
            return np.zeros(len(gaps.flat))
        belief = (gaps.columns, found.fills, found.variance)
        return self.curve.below(*belief) / self.curve.missing(*belief) * ~gaps.at_random

    def _allowance(self, gaps: Gaps, found: Conditional) -> Floats:
        """No held-out cell can test a censored fill, and in heavy-tailed data the cells that fell
        below the limit are the ones that strayed furthest."""
        return 1 + self.censored(gaps, found) * _UNSEEN_TAIL / self.base.tail

    def standard_errors(self, gaps: Gaps, rng: np.random.Generator) -> Floats:
        """One draw of each gap's error over its sd, correlated within a row as the model says."""
        simulated = self.base.simulate(len(gaps.values), rng)
        truth = np.take(simulated, gaps.flat)
        found = self.base.condition(replace(gaps, values=gaps.put(simulated, np.nan)))
        freedom = self.base.tail + gaps.observed
        # The simulated row is normal and of unit scale, which `found.variance` does not assume.
        unit = (
            found.variance / (found.scale * variance_of_t(self.base.tail, gaps.observed))[gaps.rows]
        )
        stretch = (freedom - 2) / rng.chisquare(freedom)
        errors: Floats = (truth - found.fills) * np.sqrt(stretch[gaps.rows] / unit)
        return errors
