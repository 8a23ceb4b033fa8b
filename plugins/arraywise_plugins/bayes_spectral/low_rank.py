"""The model in factor form, by variational Bayes.

It wins where a full covariance has too few rows to learn from, and is the only form that is
affordable when both dimensions are large. Rows and columns are regressed on each other in turn.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from arraywise_core import Block, Context, Floats, RowBlocks
from arraywise_plugins.bayes_spectral.detection import DetectionCurve
from arraywise_plugins.bayes_spectral.gaps import Columns, Conditional, Gaps, sample_rows
from arraywise_plugins.bayes_spectral.gaussian import (
    TAILS,
    row_scale,
    tail_likelihoods,
    variance_of_t,
)
from arraywise_plugins.bayes_spectral.kernels import regress_rows, tilt_each

# Converged when a round moves the fit by less than this share of the noise.
_TOLERANCE = 0.015
_LEAST_NOISE = 1e-11
_FIRST_RANK = 16
# The noise is held down to this share of the variance for the first rounds. Otherwise weak
# components are dropped before they have found their directions.
_FIRST_NOISE = 0.01
_FIRST_ROUNDS = 8
# Variational Bayes counts the doubt about scores and loadings twice where there are many gaps, and
# then drops real components. The scores' doubt is cut by this much times the share missing,
# and by less where a row has many more values than components.
_DISCOUNT = 0.52
# New components get this many rounds before the prior may shrink them, and twice as many before
# more are added.
_ROUNDS_OF_GRACE = 3
# A component is dropped when less than this share of its loadings' second moment is signal,
# or its strength is below this share of the strongest that noise would give.
_LEAST_SIGNAL = 0.1
_LEAST_HEIGHT = 0.3
_CELLS_FOR_START = 1 << 22
_PROBED_CELLS = 2000


class _Regression(NamedTuple):
    """Row i of `coefficients` has about the covariance `doubts[i] * shared_doubt`."""

    coefficients: Floats
    doubts: Floats
    shared_doubt: Floats
    misfit: Floats
    """The weighted product of each row's values and residuals."""
    observed: Floats

    @classmethod
    def of(
        cls,
        deviations: Floats,
        design: Floats,
        weights: Floats,
        doubt: tuple[Floats, Floats],
        prior: Floats,
        noise: Floats,
        last: Floats,
    ) -> "_Regression":
        count, size = len(deviations), design.shape[1]
        coefficients, traces, total = (
            np.empty((count, size)),
            np.zeros(count),
            np.zeros((size,) * 2),
        )
        metric = (design.T * weights) @ design + np.diag(prior)
        relief = np.column_stack([last @ doubt[1], _quadratic(last, doubt[1])])
        given = (deviations, design, np.sqrt(weights), *doubt, prior, noise, relief)
        regress_rows(
            *(np.require(a, requirements="CW") for a in given), coefficients, metric, traces, total
        )
        seen = ~np.isnan(deviations)
        products = deviations - coefficients @ design.T
        products *= deviations
        misfit = np.where(seen, products, 0.0) @ weights
        return cls(coefficients, traces, total / traces.sum(), misfit, seen.sum(axis=1))

    @classmethod
    def joined(cls, parts: list["_Regression"]) -> "_Regression":
        coefficients, doubts, _, misfit, observed = map(np.concatenate, zip(*parts, strict=True))
        total = sum(part.shared_doubt * part.doubts.sum() for part in parts)
        return cls(coefficients, doubts, total / doubts.sum(), misfit, observed)


@dataclass(frozen=True)
class LowRank:
    """Rows are `mean + loadings @ scores` plus noise, all on a Student t scale of their own."""

    mean: Floats
    loadings: Floats
    noise: Floats
    doubts: Floats
    shared_doubt: Floats
    """The loadings of column j have the covariance `doubts[j] * shared_doubt`."""
    tail: float

    @property
    def residual_sd(self) -> Floats:
        return np.sqrt(self.noise)

    def regress(self, values: Floats) -> _Regression:
        found = _Regression.of(
            values - self.mean,
            self.loadings,
            1 / self.noise,
            (self.doubts, self.shared_doubt),
            np.ones(self.loadings.shape[1]),
            np.ones(len(values)),
            np.zeros((len(values), self.loadings.shape[1])),
        )
        return found._replace(misfit=np.maximum(found.misfit, 0))

    def condition(self, gaps: Gaps, curve: DetectionCurve | None = None) -> Conditional:
        sd = np.sqrt(self.noise + np.sum(self.loadings**2, axis=1))
        found = self.regress(gaps.tamed(self.mean, sd).values)
        fills = np.take(found.coefficients @ self.loadings.T, gaps.flat) + self.mean[gaps.columns]
        scale = row_scale(self.tail, found.misfit, gaps.observed)
        variance = np.take(self._variance(found, scale), gaps.flat)
        if curve is None:
            return Conditional(fills, variance, scale, fills, variance)
        slope, curvature = tilt_each(curve.limits(gaps, fills), np.zeros(len(fills)), variance)
        tilted = fills + variance * slope, variance * (1 - variance * curvature)
        return Conditional(*tilted, scale, fills, variance)

    def leave_one_out(self, gaps: Gaps) -> Floats:
        found = self.regress(gaps.values)
        scale = row_scale(self.tail, found.misfit, gaps.observed)
        residuals = gaps.values - self.mean - found.coefficients @ self.loadings.T
        leverage = np.minimum(self._from_scores(found) / self.noise, 0.9)
        scores: Floats = residuals / np.sqrt(scale[:, None] * self.noise * (1 - leverage))
        return scores

    def predicted(self, gaps: Gaps) -> Floats:
        """About each cell's prediction from the rest of its row."""
        found = self.regress(gaps.values)
        fit = self.mean + found.coefficients @ self.loadings.T
        leverage = np.minimum(self._from_scores(found) / self.noise, 0.9)
        return fit - gaps.put(gaps.values - fit, 0.0) * leverage / (1 - leverage)

    def factors(self) -> Floats:
        return self.loadings

    def simulate(self, count: int, rng: np.random.Generator) -> Floats:
        signal = rng.standard_normal((count, self.loadings.shape[1])) @ self.loadings.T
        return self.mean + signal + np.sqrt(self.noise) * rng.standard_normal(signal.shape)

    def _from_scores(self, found: _Regression) -> Floats:
        return np.outer(found.doubts, _quadratic(self.loadings, found.shared_doubt))

    def _variance(self, found: _Regression, scale: Floats) -> Floats:
        variance = self._from_scores(found) + self.noise
        variance *= (scale * variance_of_t(self.tail + found.observed))[:, None]
        return variance + np.outer(_quadratic(found.coefficients, self.shared_doubt), self.doubts)


@dataclass
class LowRankFit:
    """`model` always has a component; `rank` may be 0 if that one holds nothing."""

    columns: Columns
    model: LowRank
    prior: Floats
    """The precision of each component's loadings, in units of the columns' sd."""
    most_rank: int
    is_rank_fixed: bool
    rank: int = 0
    iterations: int = 0
    converged: bool = False
    tried_rank: int = 0
    grace_ends: int = 0
    noise_at_pruning: float = 0.0

    @classmethod
    def start(
        cls, sample: Floats, columns: Columns, most_rank: int, is_rank_fixed: bool, context: Context
    ) -> "LowRankFit":
        size = len(columns.mean)
        empty = LowRank(
            columns.mean,
            np.empty((size, 0)),
            columns.sd**2,
            np.zeros(size),
            np.empty((0, 0)),
            float(TAILS[5]),
        )
        fit = cls(columns, empty, np.empty(0), most_rank, is_rank_fixed)
        fit._grow(sample, most_rank if is_rank_fixed else min(most_rank, _FIRST_RANK), context)
        return fit

    def run(
        self, rows: RowBlocks, columns: RowBlocks, sample: Floats, until: int, context: Context
    ) -> None:
        """Go on up to round number `until`. `columns` holds the transpose of `rows`."""
        last_fit, last_sd = np.full(_PROBED_CELLS, np.inf), np.ones(_PROBED_CELLS)
        self.converged = False
        while self.iterations < until and not self.converged:
            context.progress("fitting", self.iterations / (self.iterations + 10))
            self.iterations += 1
            fit, sd = self._probe(*self._round(rows, columns))
            moved = np.sqrt(np.mean(((fit - last_fit) / sd) ** 2))
            step = max(moved, 2 * abs(np.median(np.log(sd / last_sd))))
            last_fit, last_sd = fit, sd
            self.converged = step < _TOLERANCE and self.iterations > self.grace_ends
            if self.iterations == self.grace_ends + 1:
                self.noise_at_pruning = float(np.mean(np.log(self.model.noise)))
            room = self.most_rank - len(self.prior)
            if room and self._wants_more():
                self._grow(sample, min(max(len(self.prior), 4), room), context)
                self.converged = False

    def spectrum(self) -> Floats:
        """With the noise made equal in all columns."""
        values = np.ones(len(self.model.noise))
        whitened = self.model.loadings / np.sqrt(self.model.noise)[:, None]
        values[: whitened.shape[1]] += np.linalg.svd(whitened, compute_uv=False) ** 2
        return values

    def _wants_more(self) -> bool:
        """If every component is in use, or some were dropped when the noise seemed far larger."""
        if self.iterations == self.grace_ends + _ROUNDS_OF_GRACE or self.converged:
            fall = self.noise_at_pruning - np.mean(np.log(self.model.noise))
            return self.rank == self.tried_rank or bool(self.converged and fall > 1)
        return False

    def _round(self, rows: RowBlocks, columns: RowBlocks) -> tuple[Floats, Floats]:
        """Returns the scores and their mean covariance."""
        model, sd = self.model, self.columns.sd
        found = _Regression.joined(rows.map(_regress_rows, model))
        tail = float(TAILS[tail_likelihoods(found.misfit, found.observed).argmax()])
        weights = 1 / row_scale(tail, found.misfit, found.observed)
        weights /= weights.mean()
        observed_share = found.observed.mean() / len(sd)

        # Centring and whitening the scores takes the steps that plain updates would crawl along.
        centre = weights @ found.coefficients / len(weights)
        scores = found.coefficients - centre
        moment = (scores.T * weights) @ scores + found.shared_doubt * found.doubts.sum()
        root = np.linalg.cholesky(moment / len(scores))
        loadings = model.loadings / sd[:, None]
        spread = loadings.T @ loadings + model.shared_doubt * (model.doubts / sd**2).sum()
        strengths, axes = np.linalg.eigh(root.T @ spread @ root / len(sd))
        kept = np.ones(len(axes), bool)
        self.prior = np.ones(len(axes))
        if self.iterations > self.grace_ends:
            self.prior = 1 / np.maximum(strengths, 1e-30)
            signal = np.mean((loadings @ root @ axes) ** 2, axis=0) * self.prior
            # Pure noise gives components up to the edge of the Marchenko-Pastur law.
            aspect = len(sd) / len(scores)
            edge = (aspect + 2 * np.sqrt(aspect)) / observed_share
            height = 1 / model.noise @ (model.loadings @ root @ axes) ** 2 / edge
            kept = (signal >= _LEAST_SIGNAL) & (height >= _LEAST_HEIGHT) | self.is_rank_fixed
            kept[-1] = True
            self.rank = int(np.sum((height > 1) | self.is_rank_fixed))
            self.prior = self.prior[kept]
        turn = np.linalg.solve(root.T, axes[:, kept])
        scores, mean = scores @ turn, model.mean + model.loadings @ centre

        prior, noise = np.append(self.prior, 1.0), model.noise / sd**2
        design = np.column_stack([scores, np.ones(len(scores))])
        crowding = min(1, 2 * len(self.prior) / found.observed.mean())
        discount = 1 - _DISCOUNT * crowding * (1 - observed_share)
        doubt = (
            discount * found.doubts / weights,
            np.pad(turn.T @ found.shared_doubt @ turn, (0, 1)),
        )
        last = np.pad(loadings @ root @ axes[:, kept], [(0, 0), (0, 1)])
        fit = _Regression.joined(
            columns.map(_regress_columns, mean, sd, noise, last, design, weights, doubt, prior)
        )
        used = len(prior) - fit.doubts * (prior @ np.diag(fit.shared_doubt))
        energy = np.maximum(fit.misfit - noise * (fit.coefficients**2 @ prior), 0)
        noise = _pooled_noise(energy + noise * np.maximum(used, 0), fit.observed, sd)
        if self.iterations <= _FIRST_ROUNDS:
            noise = np.minimum(noise, _FIRST_NOISE)
        self.model = LowRank(
            mean + sd * fit.coefficients[:, -1],
            sd[:, None] * fit.coefficients[:, :-1],
            noise * sd**2,
            fit.doubts * sd**2,
            fit.shared_doubt[:-1, :-1],
            tail,
        )
        return scores, doubt[1][:-1, :-1] * found.doubts.mean()

    def _probe(self, scores: Floats, doubt: Floats) -> tuple[Floats, Floats]:
        """The fit and its sd at a fixed scatter of cells."""
        model, variance = self.model, self.columns.sd**2
        rows = np.arange(_PROBED_CELLS) * len(scores) // _PROBED_CELLS
        at = np.arange(_PROBED_CELLS) % len(model.mean)
        fit = np.einsum("ij,ij->i", scores[rows], model.loadings[at]) + model.mean[at]
        # A column that another one duplicates never stops losing noise.
        shares = (model.noise + _quadratic(model.loadings, doubt)) / variance
        return fit, np.sqrt(variance * np.maximum(shares, np.median(shares)))[at]

    def _grow(self, sample: Floats, count: int, context: Context) -> None:
        """Add the leading directions of the residuals, found by power iteration."""
        model, sd = self.model, self.columns.sd
        values = sample[sample_rows(len(sample), max(_CELLS_FOR_START // len(sd), 4 * count))]
        residuals = values - model.mean
        if len(self.prior):
            residuals -= model.regress(values).coefficients @ model.loadings.T
        missing = np.isnan(residuals)
        residuals[missing] = 0.0
        residuals /= sd
        directions = context.rng(0, len(self.prior)).standard_normal((len(sd), count))
        for _ in range(3):
            directions = np.linalg.qr(residuals.T @ (residuals @ directions))[0]
        strengths = np.sqrt(np.mean((residuals @ directions) ** 2, axis=0) + _LEAST_NOISE)
        added = sd[:, None] * directions * strengths / (1 - missing.mean())
        self.model = replace(
            model,
            loadings=np.hstack([model.loadings, added]),
            noise=model.noise * (0.5 if len(self.prior) else _FIRST_NOISE),
            shared_doubt=np.pad(model.shared_doubt, (0, count)),
        )
        self.tried_rank = len(self.prior) + count
        self.prior = np.ones(self.tried_rank)
        self.grace_ends = max(self.iterations + _ROUNDS_OF_GRACE, _FIRST_ROUNDS)


def _regress_rows(block: Block, model: LowRank) -> _Regression:
    return model.regress(block.values)


def _regress_columns(
    block: Block,
    mean: Floats,
    sd: Floats,
    noise: Floats,
    last: Floats,
    design: Floats,
    weights: Floats,
    doubt: tuple[Floats, Floats],
    prior: Floats,
) -> _Regression:
    deviations = (block.values - mean[block.rows, None]) / sd[block.rows, None]
    return _Regression.of(
        deviations, design, weights, doubt, prior, noise[block.rows], last[block.rows]
    )


def _pooled_noise(energy: Floats, observed: Floats, sd: Floats) -> Floats:
    """Each column's noise over its variance, shrunk toward a power of its sd.

    The power is -2 if the columns share one noise level, and 0 if their units are mixed.
    """
    counts = observed + 1e-3
    own = np.maximum(energy / counts, _LEAST_NOISE)
    logs, sizes = (a - np.average(a, weights=counts) for a in (np.log(own), np.log(sd)))
    trend = sizes * np.clip(counts @ (logs * sizes) / (counts @ sizes**2 + 1e-9), -2, 0)
    sampling = 2 / counts
    between = max(np.average((logs - trend) ** 2 - sampling, weights=counts), 1e-3)
    pooled = np.exp(trend + (logs - trend) * between / (between + sampling))
    return np.maximum(pooled * np.average(own / pooled, weights=counts), _LEAST_NOISE)


def _quadratic(rows: Floats, matrix: Floats) -> Floats:
    forms: Floats = np.einsum("ij,ij->i", rows @ matrix, rows)
    return forms
