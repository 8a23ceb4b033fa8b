"""The columns' half of a fit, on which every row is regressed."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from arraywise_core import Floats
from arraywise_plugins.lts_rsvd.alternation.algebra import (
    leverages,
    orthonormalised,
    outer_products,
)
from arraywise_plugins.lts_rsvd.alternation.kernels import Rules
from arraywise_plugins.lts_rsvd.alternation.regression import Design
from arraywise_plugins.lts_rsvd.spread import Spread
from arraywise_plugins.lts_rsvd.tall import Margin

# Twice the log odds of a sound cell at the centre of its noise against a bad one, if a tenth are
# bad and lie anywhere within 20 standard deviations. It trims 0.16% of Gaussian noise.
COST = 10.0

# For short rows, and for long ones.
_RANDOM_STARTS = (64, 8)


def with_level(markers: Floats, has_level: bool) -> Floats:
    terms = np.empty((len(markers), markers.shape[1] + has_level))
    terms[:, : markers.shape[1]], terms[:, markers.shape[1] :] = markers, 1
    return terms


def design_of(terms: Floats, weight: Floats, scale: Floats, leverage: Floats) -> Design:
    outer = outer_products(np.ascontiguousarray(terms))
    return Design(terms.T.copy(), outer, weight @ outer, weight.copy(), scale**2, leverage)


@dataclass(frozen=True)
class Basis:
    margin: Margin
    markers: Floats
    level: Floats
    scale: Floats
    """A cell's noise is this times its row's."""
    weight: Floats
    prior_variance: Floats
    prior_freedom: Floats
    """Of the Student prior of the rows' markers. A pattern of few rows has few degrees."""
    rows_have_level: bool
    cell_coverage: float
    noise: Spread
    """Of the rows."""
    floor: float
    """Noise below this is rounding."""
    cost: float = COST
    lean: float = 0.0

    @property
    def rank(self) -> int:
        return int(self.markers.shape[1])

    @cached_property
    def terms(self) -> Floats:
        return with_level(self.markers, self.rows_have_level)

    @cached_property
    def design(self) -> Design:
        return design_of(self.terms, self.weight, self.scale, leverages(self.terms, self.weight))

    def rules(self, effort: int) -> Rules:
        # With no column to spare, no cell can be told from the rest.
        coverage = self.cell_coverage if self.weight.size > self.terms.shape[1] + 1 else 1.0
        starts = halves(len(self.weight))
        prior = self.prior_variance, self.prior_freedom
        return Rules(*prior, self.cost, float(coverage), effort, starts, self.lean)

    def extended(self, directions: Floats, count: int) -> "Basis":
        """With the first `count` of the directions that it does not span yet as further terms."""
        # Trimmed columns come back in, because the new terms may be what they lacked.
        weight = np.where(self.weight > 0, self.weight, np.maximum(self.scale, 1) ** -2)
        weight *= self.margin.usable
        share = weight / weight.sum()
        root = np.sqrt(share)[:, None]
        spanned, added = np.linalg.qr(root * self.terms)[0], 0
        for direction in (root * directions).T:
            rest = direction - spanned @ (spanned.T @ direction)
            if np.linalg.norm(rest) > 1e-3 * np.linalg.norm(direction):
                spanned, added = np.column_stack([spanned, rest / np.linalg.norm(rest)]), added + 1
            if added == count:
                break
        new = spanned[:, spanned.shape[1] - added :] / np.where(root > 0, root, np.inf)
        # The rows of a new pattern may lie far out on the old terms too, so all tails start heavy.
        return replace(
            self,
            markers=np.column_stack([self.markers, new]),
            weight=weight,
            prior_variance=np.append(self.prior_variance, np.full(added, self.noise.typical**2)),
            prior_freedom=np.ones(self.rank + added),
        )


@lru_cache(maxsize=8)
def halves(cells: int) -> Floats:
    """Random halves of the cells, the same on every run."""
    count = _RANDOM_STARTS[cells > 100]
    alternate = np.tile(np.arange(cells) % 2.0, (count // 2, 1))
    first = np.random.default_rng(0).permuted(alternate, axis=1)
    return np.stack([first, 1 - first], axis=1).reshape(count, cells)


def principal_axes(
    markers: Floats, moments: Floats, weight: Floats, is_centred: bool
) -> tuple[Floats, Floats, Floats]:
    """Turn a fit, whose row markers have these second `moments`, to its principal axes.

    Returns column markers of unit weighted mean square, the mean square of each term, and the
    matrix that takes the row markers along.
    """
    unit, onward = orthonormalised(np.ascontiguousarray(markers), weight / weight.sum(), is_centred)
    variances, rotation = np.linalg.eigh(onward @ moments @ onward.T)
    rotation = rotation[:, ::-1]
    return unit @ rotation, np.maximum(variances[::-1], 0), onward.T @ rotation
