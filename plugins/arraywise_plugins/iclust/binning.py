"""Ranks, and the equal-population bins and normal scores that follow from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Floats, Ints
from arraywise_plugins.iclust.counting import Codes, Singles


class Ranks(NamedTuple):
    """All that is used of the data, so no monotone transform of a row changes any result."""

    centred: NDArray[np.int32]
    """Observed values below a cell minus those above it; 0 in a gap."""
    level: NDArray[np.int32]
    """Distinct values below a cell; -1 in a gap."""
    counts: Ints

    @classmethod
    def of(cls, values: Floats) -> "Ranks":
        order = np.argsort(values, axis=1)
        ordered = np.take_along_axis(values, order, 1)
        observed = ~np.isnan(ordered)
        counts = observed.sum(axis=1)
        place = np.arange(values.shape[1], dtype=np.int32)
        is_first = np.ones(values.shape, bool)
        is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        first = np.maximum.accumulate(is_first * place, axis=1)
        last_or_end = np.where(np.roll(is_first, -1, axis=1), place, place[-1])
        last = np.minimum.accumulate(last_or_end[:, ::-1], axis=1)[:, ::-1]
        centred, level = np.empty((2, *values.shape), np.int32)
        np.put_along_axis(centred, order, (first + last + 1 - counts[:, None]) * observed, 1)
        np.put_along_axis(level, order, is_first.cumsum(axis=1, dtype=np.int32) * observed - 1, 1)
        return cls(centred, level, counts)

    @property
    def observed(self) -> NDArray[np.bool_]:
        return self.level >= 0

    @property
    def levels(self) -> NDArray[np.int32]:
        """The number of distinct values in each row."""
        highest: NDArray[np.int32] = self.level.max(axis=1)
        return highest + 1

    def codes(self, bins: int, most_levels: int = 0) -> Codes:
        """Bins of equal population. Ties stay together, and a discrete row keeps its levels."""
        # Cutting outward from the median gives a row and its negative the same bins.
        counts = np.maximum(self.counts, 1)[:, None]
        outward = (np.abs(self.centred) * bins + counts * (bins % 2) - 1) // (2 * counts)
        outward = np.maximum(outward, 0)
        codes = np.where(self.centred >= 0, bins // 2 + outward, (bins - 1) // 2 - outward)
        is_discrete = self.levels <= max(bins, most_levels)
        return np.where(is_discrete[:, None] | ~self.observed, self.level, codes).astype(np.int8)

    def normal_scores(self) -> Singles:
        """Each row as Gaussian quantiles, centred and of unit length, with 0 in the gaps."""
        from scipy.special import ndtri

        scores = ndtri(0.5 + self.centred / (2 * self.counts[:, None] + 2))
        scores -= scores.sum(axis=1, keepdims=True) / np.maximum(self.counts, 1)[:, None]
        scores *= self.observed
        lengths = np.linalg.norm(scores, axis=1, keepdims=True)
        unit: Singles = (scores / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        return unit
