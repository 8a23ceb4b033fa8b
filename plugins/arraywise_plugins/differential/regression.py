"""Generalised least squares on the observed cells of every row.

A row is `basis @ coefficients + factors @ scores + noise`, with standard normal scores and
independent noise, both times the row's own scale. Henderson's mixed-model equations then need one
small inverse for each pattern of gaps. Blocks, such as many subjects, are absorbed: each column is
taken about its mean in the observed cells of each block.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.differential.design import Model
from arraywise_plugins.differential.equations import explain, solve
from arraywise_plugins.jit import frozen

# A coefficient that a row's cells cannot determine gets this variance, in place of an infinite one.
_VAGUE = 1e8
UNKNOWN = 1e4
"""A variance above this, for a combination of unit length, means that it is not estimable."""
_CELLS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Noise:
    """The covariance between samples is `diag(variances) + factors @ factors.T`."""

    variances: Floats
    factors: Floats

    @classmethod
    def independent(cls, size: int) -> "Noise":
        return cls(np.ones(size), np.empty((size, 0)))

    def times(self, columns: Floats) -> Floats:
        """The covariance times `columns`."""
        return self.variances[:, None] * columns + self.factors @ (self.factors.T @ columns)


@dataclass
class RowFits:
    """Variances are in units of the row's own."""

    coefficients: Floats
    pulls: Floats
    """P y, where P is the precision that is left once the design is fitted; 0 at gaps."""
    pull_variance: Floats
    """The diagonal of P."""
    squares: Floats
    """y' P y."""
    df: Floats
    covariance: Floats
    """Rows by combinations by combinations, of those that were asked for."""
    probed: Floats
    """Rows by probes by probes: the covariance of `pulls @ probes`."""


@dataclass(frozen=True)
class Regression:
    model: Model
    noise: Noise
    combinations: Floats | None = None
    """Weights on the coefficients, whose covariance is wanted."""
    probes: Floats | None = None

    def fit(self, values: Floats) -> RowFits:
        size, rows = self.model.basis.shape[1], len(values)
        asked = np.empty((size, 0)) if self.combinations is None else self.combinations
        probes = np.empty((values.shape[1], 0)) if self.probes is None else self.probes
        fits = RowFits(
            np.empty((rows, size)),
            *np.empty((2, *values.shape)),
            *np.empty((2, rows)),
            *(np.empty((rows, a.shape[1], a.shape[1])) for a in (asked, probes)),
        )
        solve(
            frozen(np.ascontiguousarray(values)),
            _by_pattern(np.isnan(values)),
            *self._equations(probes),
            np.ascontiguousarray(asked.T),
            tuple(vars(fits).values()),
        )
        return fits

    def total_precision(self, seen: Bools) -> Floats:
        """The sum of P over rows."""
        size, is_complete = seen.shape[1], seen.all(axis=1)
        equations = precisions, columns, _, blocks = self._equations(np.empty((size, 0)))
        total, step = np.diag(seen.sum(axis=0) * precisions), _CELLS_AT_ONCE // columns.size + 1
        rest = np.ascontiguousarray(seen[~is_complete])
        parts = [(rest[start : start + step], 1) for start in range(0, len(rest), step)]
        for part, times in [*parts, (np.ones((1, size), bool), is_complete.sum())]:
            by_columns, by_blocks = np.empty((len(part), *columns.shape)), np.empty(part.shape)
            explain(part, *equations, by_columns, by_blocks)
            stacked = by_columns.reshape(-1, size)
            total -= times * (stacked.T @ stacked)
            if len(blocks):
                total -= times * (by_blocks.T @ by_blocks) * np.equal.outer(blocks, blocks)
        return total

    @cached_property
    def complete(self) -> RowFits:
        """The fit of one row without gaps, for its covariances."""
        return self.fit(np.zeros((1, len(self.model.basis))))

    def _equations(self, probes: Floats) -> tuple[Floats, Floats, Floats, Ints]:
        basis, factors, blocks = self.model.basis, self.noise.factors, self.model.blocks
        return (
            1 / self.noise.variances,
            np.ascontiguousarray(np.hstack([basis, factors, probes]).T),
            np.repeat([1 / _VAGUE, 1], [basis.shape[1], factors.shape[1]]),
            np.empty(0, np.int64) if blocks is None else np.ascontiguousarray(blocks, np.int64),
        )


def _by_pattern(is_gap: Bools) -> Ints:
    """An order in which rows with the same gaps are neighbours."""
    return np.argsort(is_gap @ np.sqrt(np.arange(is_gap.shape[1]) + np.pi))
