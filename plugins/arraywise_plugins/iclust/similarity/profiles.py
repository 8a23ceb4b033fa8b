"""The strength of the relation between rows of measurements, a strip of rows at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arraywise_core import Floats, Ints
from arraywise_plugins.iclust.arrays import Positions, Singles, by_chunks, chunks
from arraywise_plugins.iclust.information.bins import Sorted
from arraywise_plugins.iclust.information.counting import Binned
from arraywise_plugins.iclust.information.ranks import Ranks
from arraywise_plugins.iclust.similarity.correlation import UnitRows
from arraywise_plugins.jit import kernel

# The direct estimate counts only for what it has beyond this many of its own standard deviations.
_DIRECT_MARGIN = 2.5
# Two bins cannot see a U-shaped relation.
FEWEST_BINS = 3
_EVENED_ONE_IN = 8
# Keeps the information of two equal rows finite.
_LEAST_UNEXPLAINED = 1e-3
# The ranks of near copies differ by swaps of close values, which are no structure of their own.
_LEAST_UNEXPLAINED_BY_RANKS = 0.1
# A member whose statistic is past this has no need of the costly direct estimate.
_CLEARLY_MONOTONE = 6.0


class Profiles(NamedTuple):
    rows: UnitRows
    binned: Binned | None
    """Present when the similarity is information."""
    exhaustive: bool = True
    """Whether every pair is compared. Otherwise each row has a list of candidates."""
    spent: int = 0
    """The degrees of freedom that batches took from each row."""

    @classmethod
    def of(cls, values: Floats, by_information: bool, exhaustive: bool = True) -> "Profiles":
        if not by_information:
            return cls(UnitRows.of(values), None, exhaustive)
        return cls(UnitRows.of(Ranks.of(values).normal_scores()), _binned(values), exhaustive)

    def alike(self, scores: Floats | Singles) -> "Profiles":
        """For rows that are already on the scale of these, such as means of them."""
        binned = self.binned and _binned(scores)
        return self._replace(rows=UnitRows.of(scores), binned=binned)

    def take(self, rows: Ints | slice) -> "Profiles":
        binned = self.binned and Binned.of(self.binned.codes[rows])
        return self._replace(rows=self.rows.take(rows), binned=binned)

    @property
    def size(self) -> int:
        return len(self.rows.scores)

    def strengths(
        self, rows: Ints, others: "Profiles", enough: Floats, columns: Positions | None = None
    ) -> Singles:
        """From -1 to 1, negative where one row falls as the other rises.

        Information I is put on this scale as sqrt(1 - 4**-I). Two estimates of it are at hand.
        The Gaussian copula's is a lower bound with little variance, which sees monotone relations
        only; the direct one sees any relation. The larger is taken. A pair that shares fewer cells
        than are `enough` for its row has its correlation shrunk to that of equal significance.
        Each row is compared with all others, or with those that its row of `columns` lists.
        """
        own, binned = self.rows.take(rows), self.binned
        if columns is None:
            strip = own.correlations(others.rows, enough)
        else:
            strip = own.correlations_at(others.rows, columns, enough)
        if binned is None or others.binned is None:
            return strip
        if columns is None:
            return _larger(strip, binned.information(rows, 0, _DIRECT_MARGIN, others.binned))
        return _larger(strip, binned.information_at(rows, others.binned, columns, _DIRECT_MARGIN))

    def statistics(
        self, rows: Ints, others: "Profiles", columns: Positions | None = None
    ) -> Floats:
        """Each strength as the signed root of its likelihood ratio statistic, which is about
        standard normal for unrelated Gaussian rows. Half its square is the evidence in nats."""
        counts = self.rows.counts[rows]
        return self._statistic(self.strengths(rows, others, counts, columns), counts[:, None])

    def paired_statistics(
        self, rows: Ints, partners: Callable[[slice], Floats | Singles]
    ) -> Floats:
        """Each of `rows` against its own partner. Those are asked for a few rows at a time."""
        samples = self.rows.scores.shape[1]
        return by_chunks(lambda some: self._paired(rows[some], partners(some)), len(rows), samples)

    def _paired(self, rows: Ints, partners: Floats | Singles) -> Floats:
        counts = self.rows.counts[rows]
        strengths = self.rows.take(rows).paired(partners)
        unclear = np.flatnonzero(self._statistic(strengths, counts) < _CLEARLY_MONOTONE)
        if self.binned is not None and len(unclear):
            others = _binned(partners[unclear])
            own = np.arange(len(unclear), dtype=np.int32)[:, None]
            direct = self.binned.information_at(rows[unclear], others, own, _DIRECT_MARGIN)
            strengths[unclear] = _larger(strengths[None, unclear], direct.T)[0]
        return self._statistic(strengths, counts)

    def _statistic(self, strengths: Singles, counts: Floats) -> Floats:
        floor = _LEAST_UNEXPLAINED if self.binned is None else _LEAST_UNEXPLAINED_BY_RANKS
        freedom = np.maximum(counts - 2 - self.spent, counts > 2)
        return np.asarray(np.sign(strengths) * np.sqrt(2 * freedom * nats(strengths, floor)))

    def decorrelated(self) -> Singles:
        """Unit rows in which samples that repeat one another count for less.

        The leading eighth of the principal components are given equal weight, so that the few
        strongest trends no longer decide alone which rows are closest.
        """
        scores = self.rows.scores
        is_tall = len(scores) >= scores.shape[1]
        tall = scores if is_tall else scores.T
        parts = (tall[rows].astype(np.float64) for rows in chunks(*tall.shape))
        values, vectors = np.linalg.eigh(sum(part.T @ part for part in parts))
        values = np.maximum(values, 1e-6)
        weighted = vectors * np.sqrt(np.minimum(values, values[-1 - len(values) // _EVENED_ONE_IN]))

        def unit(rows: slice) -> Singles:
            found = scores[rows] @ (weighted / np.sqrt(values)) if is_tall else weighted[rows]
            lengths = np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-20)
            return np.asarray(found / lengths, np.float32)

        return by_chunks(unit, *scores.shape)


def _binned(values: Floats | Singles) -> Binned:
    rows = Sorted.of(values)
    return Binned.of(rows.codes(rows.automatic_bins(fewest=FEWEST_BINS)))


def nats(strengths: Singles, floor: float = _LEAST_UNEXPLAINED) -> Floats:
    """The information that a strength stands for."""
    unexplained = np.maximum(1 - strengths.astype(float) ** 2, 0)
    return np.asarray(0.5 * np.log((1 + floor) / (unexplained + floor)))


def _larger(correlations: Singles, bits: Singles) -> Singles:
    correlations = np.ascontiguousarray(correlations)
    _take_larger(correlations, np.exp(bits * np.float32(-np.log(4)), order="C"))
    return correlations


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
