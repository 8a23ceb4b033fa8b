"""Reweighted regression of many lines at once on the markers of the other side.

A line is a row of the array at hand: a feature, or a sample if the matrix was transposed.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Floats, Ints
from arraywise_plugins.lts_rsvd import kernels
from arraywise_plugins.lts_rsvd.spread import Spread, order_statistic

Weights: TypeAlias = NDArray[np.float32]

# The weighted mean square of standard Gaussian noise under the weights of `kernels.weigh`.
CONSISTENCY = 0.968
LEAST_KEPT = 0.35


@cache
def triangle(terms: int) -> tuple[Ints, Ints]:
    rows, columns = np.tril_indices(terms)
    return rows, columns


def products(design: Floats) -> Floats:
    """The lower triangle of each row's outer product."""
    first, second = triangle(design.shape[1])
    return design[:, first] * design[:, second]


def with_level(markers: Floats, has_level: bool) -> Floats:
    return np.column_stack([markers, np.ones(len(markers))]) if has_level else markers


def solve(grams: Floats, moments: Floats, penalty: Floats, lost: Floats) -> Floats:
    """Solve normal equations, one to a column, and leave their inverses in `grams`.

    The markers' prior enters in proportion to the share of cells that a line has `lost`: a
    complete line gets plain least squares, and one with two cells gets modest markers.
    """
    packed = penalty[triangle(len(penalty))]
    grams[: len(packed)] += packed[:, None] * lost
    return kernels.solve_all(grams, np.ascontiguousarray(moments))


@dataclass(frozen=True)
class Basis:
    """One side of the fit, as the lines of the other side see it. Arrays run over their cells."""

    markers: Floats
    level: Floats
    scale: Floats
    """A cell's noise is this times its line's scale."""
    weight: Floats
    penalty: Floats
    """The noise variance times the inverse second moment of the lines' markers."""
    lines_have_level: bool
    cell_coverage: float
    noise: Spread
    """Of the lines' scales."""
    floor: float
    """Noise below this is rounding."""

    @cached_property
    def design(self) -> Floats:
        return with_level(self.markers, self.lines_have_level)

    @cached_property
    def products(self) -> Floats:
        return products(self.design)

    @property
    def rank(self) -> int:
        return int(self.markers.shape[1])

    def coverage_counts(self, y: Floats) -> tuple[Ints, Ints]:
        """How many cells each line has in use, and how many of them it must keep."""
        counts = np.count_nonzero((y == y) & (self.weight > 0), axis=1)
        covered = np.ceil(self.cell_coverage * counts).astype(np.int64)
        return counts, np.minimum(np.maximum(self.design.shape[1] + 1, covered), counts)

    def regress(self, y: Floats, kept: Weights) -> tuple[Floats, Floats]:
        """Weighted least squares: each line's coefficients, and the inverse of its Gram matrix."""
        weights, weighted = kernels.weighted(y, kept)
        grams = (self.products.T * self.weight) @ weights.T
        moments = (self.design.T * self.weight) @ weighted.T
        lost = np.maximum(1 - weights @ self.weight / self.weight.sum(), 0)
        return solve(grams, moments, self.penalty, lost), grams


class Scales(NamedTuple):
    """What the residuals say of each line."""

    noise: Floats
    noise_freedom: Floats
    distance: Floats
    """The root mean square residual, with large ones capped."""
    freedom: Floats

    @classmethod
    def of(cls, sums: Floats, scale: Floats) -> "Scales":
        """From the sums of `kernels.weigh`, which were standardised by `scale`."""
        freedom, capped, kept, squares = sums
        # A line that loses most of its cells has too small a scale; the share kept tells how much.
        shortfall = np.maximum(LEAST_KEPT * freedom / (kept + 1), 1)
        unseen = kernels.NO_WEIGHT * (shortfall**2 - 1)
        noise = np.sqrt(squares / np.maximum(kept, 1e-9) / CONSISTENCY + unseen)
        distance = np.sqrt(capped / np.maximum(freedom, 1e-9) + unseen)
        return cls(scale * noise, np.maximum(kept, LEAST_KEPT * freedom), scale * distance, freedom)


class Reweighted(NamedTuple):
    coefficients: Floats
    kept: Weights
    scales: Scales
    cell_sums: Floats
    """The sums of `kernels.weigh` across the lines."""


def squared_residuals(
    y: Floats, kept: Weights, scale: Floats, basis: Basis
) -> tuple[Floats, Floats, Floats, Floats]:
    """Regress, and return the coefficients and all that `kernels.studentise` finds."""
    coefficients, inverses = basis.regress(y, kept)
    first, second = triangle(basis.design.shape[1])
    leverage = inverses.T @ (basis.products * np.where(first == second, 1, 2)).T
    squares = coefficients @ basis.design.T
    small = kernels.studentise(y, squares, leverage, kept, basis.weight, basis.scale**-2, scale**2)
    return coefficients, squares, leverage, small


def reweight(y: Floats, kept: Weights, scale: Floats, votes: Floats, basis: Basis) -> Reweighted:
    """Fit with the weights `kept` and weigh the cells anew; those covered always stay."""
    covered = basis.coverage_counts(y)[1]
    coefficients, squares, freedom, small = squared_residuals(y, kept, scale, basis)
    in_use = basis.weight > 0
    if len(short := np.flatnonzero(small < covered)):
        excess = order_statistic(squares[short][:, in_use], covered[short]) / kernels.FULL_WEIGHT
        squares[short] /= excess[:, None]
        scale = scale.copy()
        scale[short] *= np.sqrt(excess)
    kept, along, across = kernels.weigh(squares, freedom, in_use.astype(np.float64), votes)
    return Reweighted(coefficients, kept, Scales.of(along, scale), across)
