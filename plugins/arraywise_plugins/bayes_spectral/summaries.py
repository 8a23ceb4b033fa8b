"""What a result says about itself: errors, tables and notes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arraywise_core import Array, Block, Bools, Floats, Imputation, Matrix, RowBlocks
from arraywise_plugins.bayes_spectral import BayesSpectralOptions
from arraywise_plugins.bayes_spectral.absences import Absences
from arraywise_plugins.bayes_spectral.factors.model import Factors
from arraywise_plugins.bayes_spectral.gaps import Sample
from arraywise_plugins.bayes_spectral.selection import Fitted
from arraywise_plugins.bayes_spectral.truncated import Round
from arraywise_plugins.missingness.blocks import from_labels
from arraywise_plugins.missingness.curve import Curve
from arraywise_plugins.missingness.patterns import thinning

# A failed run has under this share of the median sample's values, and in the log of their number
# lies this many robust standard deviations below it.
_FAILED_SHARE, _FAILED_Z = 0.4, 4.0
_REFINEMENTS = {
    "coarse": "averaged mixtures",
    "fine": "averaged mixtures",
    "neighbours": "similar {rows}",
    "adjacent": "adjacent {rows} (their order carries information)",
    "huber": "a guard against outlying cells",
    "ridge": "a second noise level",
}
_CAUSES = np.array(["chance", "off or lost", "off", "lost"], object)
_UNSURE = (
    "The gaps cannot tell a feature that was lost from one that is switched off, so the fills "
    "assume no change and their sd allows for a large one."
)
_ASK = "If the samples are of several plexes or studies, give `batches`; of conditions, `groups`."


class Totals(NamedTuple):
    """Sums over the gaps of some rows, and each block's curve."""

    gaps: int
    variance: float
    censored: float
    lost: float
    curves: list[Curve]

    def expected_rmse(self, error_factor: float, without_gaps: float) -> float:
        return (error_factor * self.variance / self.gaps) ** 0.5 if self.gaps else without_gaps


class Report:
    def __init__(
        self,
        matrix: Matrix,
        options: BayesSpectralOptions,
        sample: Sample,
        is_wide: bool,
        blocks: RowBlocks,
    ) -> None:
        self.matrix, self.options, self.is_wide = matrix, options, is_wide
        values, at_random = sample.every(thinning(sample.values))
        low, high = np.nanquantile(sample.values if np.isnan(values).all() else values, [0, 0.999])
        self.levels = np.linspace(low - 0.1 * (high - low), high, 100)
        self.missed_share = np.mean(np.isnan(values) & ~at_random)
        parts = blocks.map(_moments, is_wide, np.nanmedian(values))
        by_feature, by_sample = zip(*parts, strict=True)
        moments = np.sum(by_feature, axis=0) if is_wide else np.hstack(by_feature)
        self.counts = np.concatenate(by_sample) if is_wide else np.sum(by_sample, axis=0)
        self.row_mean_error = _error_of_row_means(moments, matrix.shape[1])

    def of_truncation(self, result: Imputation, last: Round, sd: float) -> Imputation:
        result = replace(result, converged=last.converged)
        result.values |= {"form": "truncated SVD", "refinements": "", "iterations": last.number}
        result.values |= {"censored_share": 0.0, "lost_share": 0.0}
        result.arrays["block"] = Array(np.full(len(self.counts), "", object), ("column",))
        return self._finish(result, last.posterior, None, sd, sd)

    def of_posterior(
        self,
        result: Imputation,
        fitted: Fitted,
        curve: Curve | None,
        totals: Totals,
        absences: Absences,
    ) -> Imputation:
        form, (weights, calibration) = fitted.parameters.form, fitted.parameters.for_fitted_rows
        used = ", ".join(dict.fromkeys(_REFINEMENTS[name] for name in weights))
        used = used.format(rows="columns" if self.is_wide else "rows")
        censored, lost = (part / max(totals.gaps, 1) for part in (totals.censored, totals.lost))
        result = replace(result, converged=fitted.converged)
        result.values |= {
            "form": "factors" if isinstance(form, Factors) else "full covariance",
            "refinements": used,
            "iterations": fitted.iterations,
            "tail_degrees_of_freedom": form.tail,
            "censored_share": censored,
            "lost_share": lost,
        }
        if curve is not None:
            result.notes.append(
                f"Low values go missing more often: about {censored:.0%} of the gaps are taken to "
                f"be below their {'feature' if curve.per_feature else 'sample'}'s detection limit, "
                "and are filled accordingly. To take all gaps as random, set `censoring='none'`."
            )
        self._add_absences(result, absences)
        if used and totals.gaps:
            result.notes.append(f"Held-out cells supported these refinements: {used}.")
        expected = totals.expected_rmse(calibration.error_factor, fitted.held_out_rmse)
        return self._finish(result, fitted.rank_posterior, curve, expected, fitted.held_out_rmse)

    def _finish(
        self,
        result: Imputation,
        posterior: Floats,
        curve: Curve | None,
        expected: float,
        held_out: float,
    ) -> Imputation:
        # Row means are measured on observed cells. What makes the gaps harder for the model than
        # such cells is no easier for them.
        baseline = np.sqrt(self.row_mean_error + max(expected**2 - held_out**2, 0))
        # Under a limit that is only a lower bound, as the observed cells are the mild ones.
        baseline = baseline if curve is None else max(baseline, expected)
        chances = np.full(len(self.levels), self.missed_share)
        limits = np.full(len(self.counts), np.nan)
        if curve is not None:
            detection = replace(curve.detection, floor=None, shift=None)
            owners = np.arange(0, len(detection.limit), len(detection.limit) // 500 + 1)
            below = detection.below(owners, owners, self.levels[:, None]).mean(axis=1)
            chances = below + detection.chance.mean() * (1 - below)
            limits = limits if curve.per_feature else detection.limit
        failed = _failed_runs(self.counts)
        result.values |= {
            "rank": self.options.rank or int(posterior.argmax()),
            "expected_rmse": expected,
            "baseline_rmse": float(baseline),
            "limit_of": "none" if curve is None else "feature" if curve.per_feature else "sample",
        }
        result.arrays |= {
            "rank_posterior.rank": Array(np.arange(len(posterior)), ("rank",)),
            "rank_posterior.probability": Array(posterior, ("rank",)),
            "detection.value": Array(self.levels, ("level",)),
            "detection.probability": Array(chances, ("level",)),
            "detection_limit": Array(limits, ("column",)),
            "failed_runs": Array(failed, ("column",)),
        }
        if failed.any():
            named = self.matrix.describe("columns", np.flatnonzero(failed))
            result.notes.append(
                f"The run may have failed for {named}: at most {self.counts[failed].max():,} "
                f"values are there, where the median sample has {np.median(self.counts):,.0f}. "
                "Such a sample is mostly fills; consider leaving it out."
            )
        if not result.converged:
            most = self.options.max_iterations
            result.notes.append(
                f"The fit had not settled at `max_iterations={most}`; raise that limit."
            )
        return result

    def _add_absences(self, result: Imputation, absences: Absences) -> None:
        matrix, block = self.matrix, absences.block
        blocks = [f"block {number + 1}" for number in range(block.max() + 1)]
        blocks = from_labels(matrix.batches)[1] if matrix.batches else blocks
        groups = from_labels(matrix.groups)[1] if matrix.groups else []
        result.arrays["block"] = Array(np.array([*blocks, ""], object)[block], ("column",))
        is_lost, is_off = absences.lost > 0.5, absences.moves[:, None] * absences.in_group > 0
        is_unsure = absences.off_share > 0.1
        # Each cause as its place in `_CAUSES`.
        of_groups = is_off * 1 + (absences.chance_off[:, None] > 0.5)
        causes = np.hstack([of_groups, is_lost * (1 if is_unsure else 3)])
        rows, at = np.nonzero(np.hstack([absences.in_group, absences.in_block]))
        if len(rows):
            names = np.array(matrix.row_names or matrix.numbers("rows").astype(str), object)
            sets = np.array([*groups, "", *blocks], object)
            table = {"feature": names[rows], "block": sets[at], "cause": _CAUSES[causes[rows, at]]}
            result.arrays |= {f"absent.{key}": Array(a, ("absence",)) for key, a in table.items()}
        if is_off.any():
            note = "taken to be off in a group of samples, and filled low there"
            result.notes.append(f"{_features(is_off)} {note}; see the table absent.")
            is_lost = is_lost & ~is_off.any(axis=1, keepdims=True)
        unsure = _UNSURE if matrix.batches or groups else f"{_UNSURE} {_ASK}"
        if is_lost.any():
            where = "batch" if matrix.batches else "block of samples that share their gaps"
            meaning = unsure if is_unsure else "That is taken to say nothing of the level."
            result.notes.append(
                f"{_features(is_lost)} absent from a whole {where}, beyond what chance explains; "
                f"see the table absent. {meaning}"
            )
        elif is_unsure and not groups and (is_erratic := absences.erratic[:, None] > 0.5).any():
            result.notes.append(f"{_features(is_erratic)} often missing at a high level. {unsure}")


def _features(table: Bools) -> str:
    count = np.count_nonzero(table.any(axis=1))
    return "1 feature is" if count == 1 else f"{count:,} features are"


def _moments(block: Block, is_wide: bool, centre: float) -> tuple[Floats, Floats]:
    """Each feature's number of values, sum and sum of squares, and each sample's number."""
    values = block.values.T if is_wide else block.values
    seen = ~np.isnan(values)
    values = np.where(seen, values - centre, 0.0)
    moments = [seen.sum(axis=1), values.sum(axis=1), np.einsum("ij,ij->i", values, values)]
    return np.array(moments), seen.sum(axis=0)


def _error_of_row_means(moments: Floats, samples: int) -> float:
    """The mean over the gaps of the squared error of their feature's mean at one more value."""
    counts, sums, squares = moments
    squares = np.maximum(squares - sums**2 / counts, 0)
    pooled = squares.sum() / max(np.sum(counts - 1), 1)
    variance = np.where(counts > 1, squares / np.maximum(counts - 1, 1), pooled)
    gaps = samples - counts
    return float(np.average(variance * (1 + 1 / counts), weights=gaps if gaps.any() else None))


def _failed_runs(counts: Floats) -> Bools:
    median = np.median(counts)
    logs = np.log(counts / median)
    # With few features, chance alone spreads the counts.
    spread = max(1.4826 * np.median(np.abs(logs)), median**-0.5)
    failed: Bools = logs < min(np.log(_FAILED_SHARE), -_FAILED_Z * spread)
    return failed
