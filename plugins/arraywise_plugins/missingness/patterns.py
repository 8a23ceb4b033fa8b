"""The likelihood of a feature's whole pattern of gaps.

Gaps come in clumps. Part of the curve's width is an offset u that all cells of a feature share,
which is integrated out by Gauss-Hermite quadrature, and a block can be lost in one event. An
*erratic* feature ignores the curve: it has its own rate of gaps, uniform between 0 and 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import betaln

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.missingness.blocks import (
    absent_blocks,
    find_blocks,
    from_labels,
    members_of,
    renumbered,
)
from arraywise_plugins.missingness.curve import Cells, Curve
from arraywise_plugins.missingness.detection import Detection

_NODES, _WEIGHTS = hermegauss(11)
_LOG_WEIGHTS = np.log(_WEIGHTS / _WEIGHTS.sum())[:, None]
_CLUMPINGS = (0.0, 0.1, 0.25, 0.45, 0.65, 0.85)
_CELLS_FOR_CLUMPING = 6000
_CELLS_FOR_FIT, _FEWEST_FEATURES = 1 << 17, 400
# A found block is kept if its losses raise the log likelihood by this much.
_LEAST_EVIDENCE = 15.0
# Of a feature's variance, the share that the width does not yet hold. Tuned on time courses.
_OWN_SHARE = 0.25


def thinning(values: Floats) -> int:
    """One feature in this many is enough to fit the account."""
    return max(1, min(values.size // _CELLS_FOR_FIT, len(values) // _FEWEST_FEATURES))


def residual_variance(values: Floats, offsets: Floats | None = None) -> Floats:
    """Of each feature about the additive fit; 0 for one that was seen once."""
    squares = np.nansum((values - np.add.outer(*additive_fit(values, offsets))) ** 2, axis=1)
    return np.asarray(squares / np.maximum(np.count_nonzero(~np.isnan(values), axis=1) - 1, 1))


def additive_fit(values: Floats, offsets: Floats | None = None) -> tuple[Floats, Floats]:
    """Each feature's level and each sample's offset, by alternating least squares."""
    seen = ~np.isnan(values)
    weights, known = seen.astype(float), np.where(seen, values, 0.0)
    row_sums, row_counts = known.sum(axis=1), np.maximum(weights.sum(axis=1), 1)
    column_sums, column_counts = known.sum(axis=0), np.maximum(weights.sum(axis=0), 1)
    if offsets is None:
        offsets = np.zeros(values.shape[1])
        for _ in range(8):
            levels = (row_sums - weights @ offsets) / row_counts
            offsets = (column_sums - levels @ weights) / column_counts
    return (row_sums - weights @ offsets) / row_counts, offsets


@dataclass(frozen=True)
class Missingness:
    """In every method, features are in rows, and `mean` and `variance` broadcast to the cells."""

    detection: Detection
    clumping: float
    """The share of the squared width that is the feature's own offset."""
    block: Ints
    """Each sample's, or -1."""
    loss_rate: Floats
    """The share of the features that each block has lost."""

    @classmethod
    def fit(
        cls,
        values: Floats,
        mean: Floats,
        variance: Floats | float = 0.0,
        batches: Sequence[str] | None = None,
        at_random: Bools | None = None,
    ) -> "Missingness":
        """Given a normal prediction of every cell. Without `batches`, blocks are found."""
        missed = np.isnan(values) if at_random is None else np.isnan(values) & ~at_random
        step = thinning(values)
        means, variances = (np.broadcast_to(a, values.shape)[::step] for a in (mean, variance))
        values, missed = values[::step], missed[::step]
        block = find_blocks(missed) if batches is None else from_labels(batches)[0]
        return cls.of_blocks(values, means, variances, missed, block, batches is None)

    @classmethod
    def of_blocks(
        cls,
        values: Floats,
        mean: Floats,
        variance: Floats | float,
        missed: Bools,
        block: Ints,
        are_candidates: bool,
    ) -> "Missingness":
        """Blocks that `are_candidates` are kept only if they have lost features."""
        means, variances = (np.broadcast_to(a, values.shape) for a in (mean, variance))
        curve = Curve.start(values, per_feature=False)
        cells = Cells.of(means.astype(float), missed, per_feature=False)
        cells = cells._replace(variance=variances[cells.feature, cells.sample].astype(float))
        some = slice(None, None, max(1, values.size // _CELLS_FOR_CLUMPING))
        lost: Floats = np.where(absent_blocks(missed, block), 0.9, 0.0)
        for _ in range(2 if lost.any() else 1):
            weight = cells.weight * (1 - _spread(lost, block)[cells.feature, cells.sample])
            curve = curve.improved(cells._replace(weight=weight), steps=15)[0]
            trials = [cls(curve.detection, c, block, lost.mean(axis=0)) for c in _CLUMPINGS]
            given = (missed[some], means[some], variances[some])
            found = trials[int(np.argmax([t.log_likelihood(*given).sum() for t in trials]))]
            is_absent, by_chance = found.absences(missed, means, variances)
            by_chance = np.maximum(by_chance, are_candidates * found.by_drift(values, means))
            rate = found.loss_rate
            for _ in range(30):
                lost = is_absent * posterior_of(rate, by_chance)
                rate = lost.mean(axis=0)
            if are_candidates:
                gains = np.where(is_absent, np.log1p(rate * (1 / by_chance - 1)), np.log1p(-rate))
                kept = gains.sum(axis=0) > _LEAST_EVIDENCE
                block, lost, rate = renumbered(block, kept), lost[:, kept], rate[kept]
        return replace(found, block=block, loss_rate=rate)

    def log_likelihood(self, missed: Bools, mean: Floats, variance: Floats | float = 0.0) -> Floats:
        """Of each feature's pattern of gaps."""
        logs, rate = self.cell_logs(missed, mean, variance), self.loss_rate
        by_block = logs @ members_of(self.block) + np.log(1 - rate + 1e-300)
        if_lost = np.where(absent_blocks(missed, self.block), np.log(rate + 1e-300), -np.inf)
        return integrate(np.logaddexp(by_block, if_lost).sum(axis=2) + logs @ (self.block < 0))

    def lost(self, missed: Bools, mean: Floats, variance: Floats | float = 0.0) -> Floats:
        """The chance that each cell was lost with its whole block."""
        is_absent, by_chance = self.absences(missed, mean, variance)
        return _spread(is_absent * posterior_of(self.loss_rate, by_chance), self.block)

    def absences(
        self, missed: Bools, mean: Floats, variance: Floats | float = 0.0
    ) -> tuple[Bools, Floats]:
        """Whether each feature is absent from each block, and the chance of that without a loss,
        given its gaps where it is present."""
        is_absent, members = absent_blocks(missed, self.block), members_of(self.block)
        rows, by_chance = np.flatnonzero(is_absent.any(axis=1)), np.ones(is_absent.shape)
        beliefs = (np.broadcast_to(a, missed.shape)[rows] for a in (mean, variance))
        logs = self.cell_logs(missed[rows], *beliefs)
        present = np.einsum("kij,ij->ki", logs, 1 - is_absent[rows] @ members.T)
        with_block = integrate((present[..., None] + logs @ members).reshape(len(logs), -1))
        given = with_block.reshape(by_chance[rows].shape) - integrate(present)[:, None]
        by_chance[rows] = np.exp(np.maximum(given, -200))
        return is_absent, by_chance

    def by_drift(self, values: Floats, mean: Floats) -> Floats:
        """The chance that a batch effect takes each feature below each block's limit. Features
        that are seen both in and outside the block show how large such effects are."""
        seen, members = ~np.isnan(values), members_of(self.block)
        residuals, counts = np.where(seen, values - mean, 0.0), seen @ members
        sums, rest = residuals @ members, seen.sum(axis=1, keepdims=True) - counts
        outside = (residuals.sum(axis=1, keepdims=True) - sums) / np.maximum(rest, 1)
        drifts = np.where(counts * rest > 0, abs(sums / np.maximum(counts, 1) - outside), np.nan)
        heights = (mean - self.detection.limit) @ members / members.sum(axis=0)
        smaller = list(map(np.searchsorted, np.sort(drifts.T), heights.T))
        count = np.count_nonzero(counts * rest, axis=0)
        return np.asarray((count - np.reshape(smaller, heights.T.shape).T) / (2 * count + 1))

    def cell_logs(self, missed: Bools, mean: Floats, variance: Floats | float) -> Floats:
        """Offsets u by features by samples: the log chance of what became of each cell."""
        offsets = _NODES[:, None, None] * self.detection.width * np.sqrt(self.clumping)
        missing = self._given_offset(mean - offsets, variance)
        return np.log(np.where(missed, missing, 1 - missing) + 1e-12)

    def against_erratic(self, values: Floats, offsets: Floats, gaps: Floats) -> Floats:
        """The likelihood ratio of each feature's number of gaps, under an additive fit. A feature
        that varies widely is that much nearer to the limit."""
        limit, width = self.detection.limit - offsets, self.detection.width.mean()
        seen, levels = ~np.isnan(values), additive_fit(values, offsets)[0]
        spread = np.sqrt(width**2 + _OWN_SHARE * residual_variance(values, offsets))
        levels = np.median(limit) + (levels - np.median(limit)) * width / spread
        grid = np.linspace(limit.min() - 5 * width, limit.max() + 5 * width, 64)
        rates = self._given_offset(grid[:, None] + offsets, 0.0).mean(axis=1).clip(1e-9, 1 - 1e-9)
        rates = np.interp(levels - _NODES[:, None] * width * np.sqrt(self.clumping), grid, rates)
        logs = integrate(gaps.sum(axis=1) * np.log(rates) + seen.sum(axis=1) * np.log1p(-rates))
        return np.exp(np.clip(logs - log_erratic(gaps, seen), -200, 200))

    def _given_offset(self, mean: Floats, variance: Floats | float) -> Floats:
        whole, samples = self.detection, np.arange(len(self.block))
        own = replace(whole, width=whole.width * np.sqrt(1 - self.clumping))
        return own.missing(samples, samples, mean, variance)


def integrate(logs: Floats) -> Floats:
    """Over the offsets u, which run along the first axis."""
    most = logs.max(axis=0)
    integral: Floats = most + np.log(np.exp(logs - most + _LOG_WEIGHTS).sum(axis=0))
    return integral


def log_erratic(gaps: Floats, seen: Bools) -> Floats:
    logs: Floats = betaln(gaps.sum(axis=1) + 1, seen.sum(axis=1) + 1)
    return logs


def posterior_of(prior: Floats | float, ratio: Floats) -> Floats:
    """Of an account, where the data are `ratio` times as likely without it."""
    return prior / (prior + (1 - prior) * ratio)


def _spread(by_block: Floats, block: Ints) -> Floats:
    return np.pad(by_block, [(0, 0), (0, 1)])[:, block]
