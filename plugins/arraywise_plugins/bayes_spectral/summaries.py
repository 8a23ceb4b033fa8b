"""What a result says about itself: errors, tables and notes."""

from typing import NamedTuple

import numpy as np

from arraywise_core import Array, Block, Floats, RowBlocks
from arraywise_plugins.bayes_spectral import BayesSpectralOptions
from arraywise_plugins.bayes_spectral.absences import Absences
from arraywise_plugins.bayes_spectral.detection import DetectionCurve
from arraywise_plugins.bayes_spectral.gaps import Sample
from arraywise_plugins.bayes_spectral.predictor import Parameters

_POINTS_ON_CURVE = 100
_CELLS_FOR_QUANTILES = 1 << 18
# A feature that is switched off is put at this quantile of the values.
_FOOT = 0.01

_DESCRIPTIONS = {
    "mixtures": "averaged mixtures",
    "neighbours": "similar {rows}",
    "adjacent": "adjacent {rows} (their order carries information)",
    "clipped": "a guard against outlying cells",
    "smoothed": "a second noise level",
    "uncensored": "a model of the detected values",
    "factored": "a factor model",
}


class Totals(NamedTuple):
    """Sums over the gaps of some rows."""

    gaps: int
    variance: float
    censored: float = 0.0

    def expected_rmse(self, error_factor: float, without_gaps: float) -> float:
        return (error_factor * self.variance / self.gaps) ** 0.5 if self.gaps else without_gaps

    @property
    def censored_share(self) -> float:
        return self.censored / max(self.gaps, 1)


def baseline_rmse(blocks: RowBlocks, is_wide: bool, expected_rmse: float) -> float:
    """The error expected of filling each gap with its feature's mean, given the blocks' fills."""
    means = None
    if is_wide:
        sums, counts = blocks.sum(_column_sums)
        means = sums / counts
    at_gaps, gap_count, at_values, value_count = blocks.sum(_distances_from_means, means)
    squared = at_gaps / gap_count + expected_rmse**2 if gap_count else at_values / value_count
    return float(np.sqrt(squared))


def _column_sums(block: Block) -> tuple[Floats, Floats]:
    return np.nansum(block.values, axis=0), (~np.isnan(block.values)).sum(axis=0)


def _distances_from_means(block: Block, means: Floats | None) -> tuple[float, int, float, int]:
    missing, fills = np.isnan(block.values), block.state["fills"]
    if means is None:
        means = np.mean(block.values, axis=1, where=~missing, keepdims=True)
    at_gaps = np.sum((fills - np.broadcast_to(means, missing.shape)[missing]) ** 2)
    at_values = 0.0 if len(fills) else np.sum((block.values - means) ** 2)
    return float(at_gaps), len(fills), float(at_values), missing.size - len(fills)


def _some_values(sample: Sample) -> Floats:
    values = sample.thinned(max(_CELLS_FOR_QUANTILES // sample.values.shape[1], 64)).values
    found: Floats = values[~np.isnan(values)]
    return found if len(found) else np.atleast_1d(np.nanmin(sample.values))


def foot_of(sample: Sample, parameters: Parameters) -> Floats:
    """The mean and sd of a value that is switched off."""
    sd = 2 * np.median(parameters.base.residual_sd)
    return np.array([np.quantile(_some_values(sample), _FOOT), sd])


def rank_table(posterior: Floats) -> dict[str, Array]:
    return {
        "rank_posterior.rank": Array(np.arange(len(posterior)), ("rank",)),
        "rank_posterior.probability": Array(posterior, ("rank",)),
    }


def detection_table(sample: Sample, curve: DetectionCurve | None) -> dict[str, Array]:
    """P(missing | value), averaged over the columns."""
    low, high = np.quantile(_some_values(sample), [0, 0.999])
    grid = np.linspace(low - 0.1 * (high - low), high, _POINTS_ON_CURVE)
    if curve is None:
        chances = np.full(len(grid), np.mean(np.isnan(sample.values) & ~sample.at_random))
    else:
        chances = curve.missing(np.arange(len(curve.limit)), grid[:, None]).mean(axis=1)
    return {
        "detection.value": Array(grid, ("level",)),
        "detection.probability": Array(chances, ("level",)),
    }


def notes_on(
    parameters: Parameters, totals: Totals, absences: Absences | None, is_wide: bool
) -> list[str]:
    notes = []
    if parameters.curve is not None:
        notes.append(
            f"Low values go missing more often: about {totals.censored_share:.0%} of the gaps are "
            "taken to be below a detection limit, and are filled accordingly. Mark gaps that are "
            "known not to be with at_random, or set censoring='none'."
        )
    if absences is not None and (count := int((absences.chances > 0.5).any(axis=1).sum())):
        features = "1 feature is" if count == 1 else f"{count} features are"
        notes.append(f"{features} absent from a whole group of samples, and filled low there.")
    if parameters.weights and totals.gaps:
        used = ", ".join(_DESCRIPTIONS[name] for name in parameters.weights)
        rows = "columns" if is_wide else "rows"
        notes.append(f"Held-out cells supported these refinements: {used.format(rows=rows)}.")
    return notes


def notes_on_stopping(converged: bool, options: BayesSpectralOptions) -> list[str]:
    note = f"The fit had not settled at max_iterations={options.max_iterations}; raise that limit."
    return [] if converged else [note]
