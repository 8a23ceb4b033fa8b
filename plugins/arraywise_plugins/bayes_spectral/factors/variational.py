"""Fits the factor form by variational Bayes, regressing rows and columns on each other in turn.

The columns' loadings and means share a normal prior, which is itself fitted. Its variances find the
rank (Bishop 1999), and its mean makes a row's level one parameter (Salakhutdinov and Mnih 2008).
The updates, with their rotation, are those of Ilin and Raiko (2010).
"""

from dataclasses import dataclass, replace

import numpy as np

from arraywise_core import Block, Context, Floats, Matrix, RowBlocks
from arraywise_plugins.bayes_spectral.censoring import Censoring, CurveFit, gaps_of
from arraywise_plugins.bayes_spectral.factors.model import Factors, Regression, StandIns, quadratic
from arraywise_plugins.bayes_spectral.gaps import Columns, sample_rows
from arraywise_plugins.bayes_spectral.student import TAILS, row_scale, tail_likelihoods

# Converged when a round moves the fit by less than this share of a gap's sd. If every component
# is still in use at a multiple of that, more are added. Tuned.
_TOLERANCE, _GROWTH = 0.025, 4
# Shares of a column's variance that keep noise-free data within double precision.
_LEAST_NOISE, _EXACT = 1e-11, 1e-8
# Data with few distinct values may have many exact fits, among which the iteration wanders.
_ROUNDS_FOR_EXACT = 100
# For speed: the components to start with, and the cells that give their first directions.
_FIRST_RANK, _CELLS_FOR_START = 16, 1 << 22
# Where gaps are many, weak components would be dropped before they had found their directions. So
# the noise is held at this share of the variance, for this many rounds times the share missing.
# Rows with ample values need none. Tuned on the paper's experiment.
_FIRST_NOISE, _FIRST_ROUNDS, _AMPLE_VALUES = 0.01, 13, 100
# Variational Bayes counts the doubt about scores and loadings twice where there are many gaps, and
# then drops real components. The scores' doubt is cut by this much times the share missing,
# and by less where a column has over four values a component. Tuned on the paper's experiment.
_DISCOUNT = 0.52
# New components get this many rounds before the prior may shrink them. Against the strength that
# noise could give, they are dropped below the first height and in use above the second. Tuned.
_ROUNDS_OF_GRACE, _LEAST_HEIGHT, _CLEAR_HEIGHT = 3, 0.3, 2.0
# More are also added if the log of the noise has fallen this far since some were dropped. Tuned.
_FALL_OF_NOISE = 1.0
# The prior's variances lean toward zero, as if so many more columns lay at its mean (tuned on tiny
# matrices), but stay above this share of a loading's sampling variance.
_PRIOR_COLUMNS, _LEAST_SPREAD = 3, 0.01
# A row that lies mostly below its limit needs about ten of Newton's steps, and most rows one.
_NEWTON = (15, 0.2)


@dataclass
class FactorFit:
    """`model` always has a component; `rank` may be 0 if that one holds nothing."""

    columns: Columns
    model: Factors
    most_rank: int
    is_rank_fixed: bool
    first_rounds: int
    first_noise: float
    ratios: Floats
    """The columns' units over their sds: the shape of a loading that they all share."""
    origin: Floats | None
    """Their common level, if they share their units."""
    rank: int = 0
    iterations: int = 0
    converged: bool = False
    tried_rank: int = 0
    grace_ends: int = 0
    noise_at_pruning: float = np.inf
    """The least mean log noise at which components have been dropped or added."""
    mean_doubt: float = 1.0
    """The summed variances of the columns' means, in units of their sds."""
    curve_fit: CurveFit | None = None

    @classmethod
    def start(
        cls, sample: Floats, columns: Columns, most_rank: int, is_rank_fixed: bool, context: Context
    ) -> "FactorFit":
        size, missing = len(columns.mean), np.isnan(sample).mean()
        is_ample = size * (1 - missing) >= _AMPLE_VALUES
        # Rows may differ far more in level than anything else does.
        steps = np.diff((sample[:1024] - columns.mean) / columns.sd, axis=1) ** 2 / 2
        noise = _FIRST_NOISE * np.clip(np.nansum(steps) / (np.sum(steps >= 0) or 1), _EXACT, 1)
        nothing = (np.empty((size, 0)), noise * columns.sd**2, np.zeros(size), np.eye(0))
        empty = Factors(columns.mean, *nothing, float(TAILS[-1]), *_NEWTON)
        first_rounds = 0 if is_ample else round(_FIRST_ROUNDS * missing)
        origin = np.full(size, columns.mean.mean()) if columns.share_units else None
        shared = (columns.units / columns.sd, origin)
        fit = cls(columns, empty, most_rank, is_rank_fixed, first_rounds, noise, *shared)
        # With more than half as many components as columns, the noise could start at zero and stay.
        first_rank = min(most_rank, _FIRST_RANK, max(min(sample.shape) // 2, 1))
        fit._grow(sample, most_rank if is_rank_fixed else first_rank, context)
        return fit

    def run(self, matrix: Matrix, until: int, context: Context) -> None:
        """Go on up to round number `until`."""
        rows, columns = context.row_blocks(matrix), context.row_blocks(matrix.transposed())
        last_fit: Floats | float = np.inf
        self.converged, noise = False, 0.0
        while self.iterations < until and not self.converged:
            context.progress("fitting", self.iterations / (self.iterations + 10))
            self.iterations += 1
            fit, variance = self._probe(*self._round(rows, columns))
            last_noise, noise = noise, np.log(variance).sum() / len(variance)
            step = max(np.sqrt(np.mean((fit - last_fit) ** 2 / variance)), last_noise - noise)
            last_fit, age = fit, self.iterations - self.grace_ends
            self.converged = step < _TOLERANCE and age > 0
            if age == 1:
                self.noise_at_pruning = min(self.noise_at_pruning, noise)
            is_full = self.rank == self.tried_rank and age > 0 and step < _GROWTH * _TOLERANCE
            rank = self.model.loadings.shape[1]
            if rank < self.most_rank and (
                is_full or (self.converged and noise < self.noise_at_pruning - _FALL_OF_NOISE)
            ):
                self._grow(matrix.values, min(max(rank, 4), self.most_rank - rank), context)
                self.converged, self.noise_at_pruning = False, min(self.noise_at_pruning, noise)

    def spectrum(self, units: Floats) -> Floats:
        """With the noise made equal in all columns."""
        values = np.linalg.svd(self.model.loadings / units[:, None], compute_uv=False) ** 2
        noise = float(np.mean(self.model.noise / units**2))
        return np.append(values + noise, np.full(len(units) - len(values), noise))

    def _round(self, rows: RowBlocks, columns: RowBlocks) -> tuple[Floats, Floats]:
        """Returns the scores and their mean covariance."""
        model, sd = self.model, self.columns.sd
        censoring = self.curve_fit and self.curve_fit.censoring
        parts, beliefs = zip(*rows.map(_regress_rows, model, censoring), strict=True)
        found = Regression.joined(list(parts))
        if self.curve_fit:
            self.curve_fit.improve(list(beliefs))
            censoring = self.curve_fit.censoring.transposed()
        tail = float(TAILS[tail_likelihoods(found.misfit, found.observed).argmax()])
        weights = 1 / row_scale(tail, found.misfit, found.observed)
        count, share = len(weights), found.observed.mean() / len(sd)
        weights *= count / weights.sum()

        # Centring and whitening the scores takes the steps that plain updates would crawl along.
        centre = weights @ found.coefficients / count
        scores, mean = found.coefficients - centre, model.mean + model.loadings @ centre
        moment = (scores.T * weights) @ scores + found.shared_doubt * found.doubts.sum()
        turn, back = self._rotation(np.linalg.cholesky(moment / count), count, share)
        design = np.ones((count, turn.shape[1] + 1))
        design[:, :-1] = scores @ turn
        shared, doubt = np.zeros((2, design.shape[1], design.shape[1]))
        shared[:-1, :-1] = turn.T @ found.shared_doubt @ turn
        doubt[:-1, :-1] = back.T @ model.shared_doubt @ back * (model.doubts @ sd**-2)

        # From here on, each column is in units of its sd.
        origin = mean if self.origin is None else self.origin
        last = np.column_stack([model.loadings @ back, mean - origin]) / sd[:, None]
        noise = model.noise / sd**2
        expected, prior = self._prior(last, doubt, noise / count)
        crowding = min(1, 4 * len(prior) / (share * count))
        doubts = (1 - _DISCOUNT * crowding * (1 - share)) * found.doubts / weights
        own, given = np.column_stack([noise, expected, last]), (weights, (doubts, shared), prior)
        fit = Regression.joined(
            columns.map(_regress_columns, origin, sd, own, design, given, censoring)
        )
        used = len(prior) - fit.doubts * np.vdot(prior, fit.shared_doubt)
        penalty = np.einsum("ij,ij->i", fit.coefficients @ prior, fit.coefficients - expected)
        energy = np.maximum(fit.misfit - noise * penalty, 0) + noise * np.maximum(used, 0)
        noise = _pooled_noise(energy, fit.observed, sd)
        if self.iterations <= self.first_rounds:
            noise = np.minimum(noise, self.first_noise)
        self.mean_doubt = fit.shared_doubt[-1, -1] * fit.doubts.sum()
        self.model = replace(
            model,
            mean=origin + sd * fit.coefficients[:, -1],
            loadings=sd[:, None] * fit.coefficients[:, :-1],
            noise=noise * sd**2,
            doubts=fit.doubts * sd**2,
            shared_doubt=fit.shared_doubt[:-1, :-1],
            tail=tail,
        )
        return design[:, :-1], shared[:-1, :-1] * found.doubts.sum() / count

    def _rotation(self, root: Floats, count: int, share: float) -> tuple[Floats, Floats]:
        """What takes the scores, and the loadings, to the principal components that are kept."""
        model, sd = self.model, self.columns.sd
        loadings = model.loadings / sd[:, None]
        spread = loadings.T @ loadings + model.shared_doubt * (model.doubts @ sd**-2)
        axes = np.linalg.eigh(root.T @ spread @ root)[1]
        if self.is_rank_fixed:
            self.rank = self.most_rank
        elif self.iterations > self.grace_ends:
            # Pure noise gives components up to the edge of the Marchenko-Pastur law.
            edge = (len(sd) / count + 2 * np.sqrt(len(sd) / count)) / share
            height = 1 / model.noise @ (model.loadings @ root @ axes) ** 2 / edge
            self.rank, kept = int(np.sum(height > _CLEAR_HEIGHT)), height >= _LEAST_HEIGHT
            kept[-1] = True
            axes = axes[:, kept]
        return np.linalg.solve(root.T, axes), root @ axes

    def _prior(self, last: Floats, doubt: Floats, noise: Floats) -> tuple[Floats, Floats]:
        """Of the columns' loadings and means: each column's prior mean, and their precision."""
        if self.iterations <= self.grace_ends:
            return last * (np.arange(len(doubt)) == len(doubt) - 1), np.eye(len(doubt))
        expected = np.outer(self.ratios, self.ratios @ last / (self.ratios @ self.ratios))
        doubt[-1, -1] = len(last) if self.origin is None else self.mean_doubt
        spread = ((last - expected).T @ (last - expected) + doubt) / (len(last) + _PRIOR_COLUMNS)
        spread.flat[:: len(spread) + 1] += _LEAST_SPREAD * noise.mean() + _LEAST_NOISE
        precision: Floats = np.linalg.inv(spread).astype(float)
        return expected, precision

    def _probe(self, scores: Floats, doubt: Floats) -> tuple[Floats, Floats]:
        """The fit at a grid of about 64 rows and 64 columns, and its variance in those columns."""
        model, at = self.model, slice(None, None, len(self.columns.sd) // 64 + 1)
        fit = scores[:: len(scores) // 64 + 1] @ model.loadings[at].T + model.mean[at]
        variance = self.columns.sd[at] ** 2
        shares = (model.noise[at] + quadratic(model.loadings[at], doubt)) / variance
        # A column that another one duplicates never stops losing noise.
        least = _EXACT if self.iterations < _ROUNDS_FOR_EXACT else _FIRST_NOISE
        return fit, variance * np.maximum(shares, max(np.sort(shares)[len(shares) // 2], least))

    def _grow(self, sample: Floats, count: int, context: Context) -> None:
        """Add the leading directions of the residuals, found by power iteration."""
        model, sd, rank = self.model, self.columns.sd, self.model.loadings.shape[1]
        rows = sample_rows(len(sample), max(_CELLS_FOR_START // len(sd), 4 * count))
        values = np.asarray(sample[rows])
        residuals = values - model.mean
        if rank:
            residuals -= model.regress(values).coefficients @ model.loadings.T
        missing = np.isnan(residuals)
        residuals = np.where(missing, 0.0, residuals / sd)
        directions = context.rng(0, rank).standard_normal((len(sd), count))
        for _ in range(3):
            directions = np.linalg.qr(residuals.T @ (residuals @ directions))[0]
        strengths = np.sqrt(np.mean((residuals @ directions) ** 2, axis=0) + _LEAST_NOISE)
        added = sd[:, None] * directions * strengths / (1 - missing.mean())
        doubt = np.pad(model.shared_doubt, (0, count))
        self.model = replace(model, loadings=np.hstack([model.loadings, added]), shared_doubt=doubt)
        self.tried_rank = rank + count
        self.grace_ends = max(self.iterations + _ROUNDS_OF_GRACE, self.first_rounds)


def _regress_rows(
    block: Block, model: Factors, censoring: Censoring | None
) -> tuple[Regression, Floats | None]:
    """Under a limit, also the mean and variance of each gap."""
    if censoring is None:
        return model.regress(block.values), None
    gaps = gaps_of(block, censoring)
    if "fit" in block.state:
        found, fit = model.regress_censored(gaps, block.state["fit"], block.state["scale"])
    else:
        found, fit = model.settle(gaps)
    scale = model.scale_of(found)
    block.state["fit"], block.state["scale"] = fit, scale
    return found, np.array([fit, scale[gaps.rows] * model.noise[gaps.columns]])


def _regress_columns(
    block: Block,
    origin: Floats,
    sd: Floats,
    own: Floats,
    design: Floats,
    given: tuple[Floats, tuple[Floats, Floats], Floats],
    censoring: Censoring | None,
) -> Regression:
    """`own`, `design` and `given` (weights, doubt, prior) are as `Regression.of` takes them."""
    origin, sd, own = origin[block.rows, None], sd[block.rows, None], own[block.rows]
    if censoring is None:
        return Regression.of((block.values - origin) / sd, np.empty((0, 0)), design, *given, own)
    gaps, weights = gaps_of(block, censoring), given[0]

    def fit_at(coefficients: Floats) -> Floats:
        fit: Floats = np.take(sd * coefficients @ design.T, gaps.flat) + origin[gaps.rows, 0]
        return fit

    variance = (own[:, 0] * sd[:, 0] ** 2)[gaps.rows] / weights[gaps.columns]
    standing = StandIns.of(gaps, fit_at(own[:, -design.shape[1] :]), variance)
    values, shares = standing.dense()
    found = Regression.of((values - origin) / sd, shares, design, *given, own)
    excess = standing.excess(fit_at(found.coefficients), weights) / sd[:, 0] ** 2
    return found._replace(misfit=found.misfit - excess)


def _pooled_noise(energy: Floats, observed: Floats, sd: Floats) -> Floats:
    """Each column's noise over its variance, shrunk by empirical Bayes toward a power of its sd.

    The power is -2 if the columns share one noise level, and 0 if their units are mixed.
    """
    counts = observed + 1e-3
    own, shares = np.maximum(energy / counts, _LEAST_NOISE), counts / counts.sum()
    logs, sizes = (a - shares @ a for a in (np.log(own), np.log(sd)))
    trend = sizes * min(max(counts @ (logs * sizes) / (counts @ sizes**2 + 1e-9), -2), 0)
    sampling = 2 / counts
    between = max(shares @ ((logs - trend) ** 2 - sampling), 1e-3)
    pooled = np.exp(trend + (logs - trend) * between / (between + sampling))
    noise: Floats = np.maximum(pooled * (shares @ (own / pooled)), _LEAST_NOISE)
    return noise
