"""Similarities between rows of measurements, a strip of rows at a time."""

from typing import NamedTuple

import numpy as np

from arraywise_core import Floats
from arraywise_plugins.iclust.arrays import Singles
from arraywise_plugins.iclust.counting import Binned
from arraywise_plugins.iclust.ranks import Ranks, unit_rows
from arraywise_plugins.jit import kernel

# The direct estimate counts only for what it has beyond this many of its own standard deviations.
_DIRECT_MARGIN = 2.5
# Two bins cannot see a U-shaped relation.
FEWEST_BINS = 3


class Profiles(NamedTuple):
    scores: Singles
    """Unit rows, whose products are correlations."""
    counts: Floats
    binned: Binned | None
    """Present when the similarity is information."""

    @classmethod
    def for_information(cls, ranks: Ranks) -> "Profiles":
        binned = Binned.of(ranks.codes(ranks.automatic_bins(fewest=FEWEST_BINS)))
        return cls(unit_rows(ranks.normal_scores()), ranks.counts.astype(float), binned)

    @classmethod
    def for_correlation(cls, values: Floats) -> "Profiles":
        return cls(unit_rows(values), (~np.isnan(values)).sum(axis=1).astype(float), None)

    def strengths(self, rows: slice) -> Singles:
        """From -1 to 1, negative where one row falls as the other rises.

        Information I is put on this scale as sqrt(1 - 4**-I). Two estimates of it are at hand.
        The Gaussian copula's is a lower bound with little variance, which sees monotone relations
        only; the direct one sees any relation. The larger is taken.
        """
        strip = self.scores[rows] @ self.scores.T
        if self.binned is not None:
            positions = np.arange(len(self.scores))[rows]
            direct = self.binned.information(positions, margin=_DIRECT_MARGIN)
            _take_larger(strip, np.exp(direct * np.float32(-np.log(4))))
        return strip

    def decorrelated(self) -> Singles:
        """Unit rows in which samples that repeat one another count for less.

        Each singular value is replaced by its root, so that the few strongest trends no longer
        decide alone which rows are closest.
        """
        scores = self.scores.astype(np.float64)
        if len(scores) >= scores.shape[1]:
            values, vectors = np.linalg.eigh(scores.T @ scores)
            coordinates = scores @ (vectors * np.maximum(values, 1e-6) ** -0.25)
        else:
            values, vectors = np.linalg.eigh(scores @ scores.T)
            coordinates = vectors * np.maximum(values, 0) ** 0.25
        coordinates /= np.maximum(np.linalg.norm(coordinates, axis=1, keepdims=True), 1e-20)
        return np.asarray(coordinates, np.float32)


@kernel
def _take_larger(correlations: Singles, direct_unexplained: Singles) -> None:
    """The second argument is 4**-I, which for Gaussians is 1 - r**2. NaN leaves r as it is."""
    one = np.float32(1)
    for row in range(len(correlations)):
        for j in range(correlations.shape[1]):
            r, direct = correlations[row, j], direct_unexplained[row, j]
            copula = one - r * r
            # A relation is opposite if a falling trend carries at least half of its information.
            sign = -one if (r < 0) & (copula * copula <= direct) else one
            correlations[row, j] = sign * np.sqrt(abs(one - direct)) if direct < copula else r
