"""Replicates that no label names: samples that are far out together, in feature after feature.

A component can hold only so many patterns, and those only roughly. What it leaves of a shared
change is trimmed like any outlier, so the cells are checked against the data once more. Two samples
are mates if they are far from a feature's median, on the same side, much more often than
independent ones would be, and if one picks out the other: where some features are prone to
outliers, all samples are far out together. A flagged cell is no outlier if a mate's has moved too.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammainc

from arraywise_core import Block, Bools, Floats, Ints, RowBlocks
from arraywise_plugins.jit import frozen, kernel
from arraywise_plugins.lts_rsvd.diagnostics.groups import SHARED
from arraywise_plugins.lts_rsvd.factors import Factors
from arraywise_plugins.lts_rsvd.spread import MAD_TO_SD, row_medians

# In a feature's robust deviations. Gaussian components, however correlated, hardly reach so far.
_FAR = 4.0
# Mates are far out together this many times as often as by chance. A sample has a false mate with
# at most this probability.
_LIFT, _LEVEL = 3.0, 0.01
# A far cell splits one vote among the others of its feature, in whole parts so that sums are exact.
# An even split would give a mate its votes with at most this probability.
_VOTE, _LEVEL_OF_VOTES = 5040, 0.05
# A mate's cell has moved if it is this far out, or less far and with this residual as well.
_MOVED, _MOVED_WITH_RESIDUAL, _RESIDUAL = 3.0, 1.0, 1.5
# The pairs are counted among so many samples at most: the worst fitted.
_MOST_SAMPLES = 500


class Mates(NamedTuple):
    samples: Ints
    pairs: Bools
    """Among those samples."""
    loading: Floats
    terms: Floats
    """Those samples' markers, and then their centres."""

    @classmethod
    def find(
        cls,
        blocks: RowBlocks,
        factors: Factors,
        medians: Floats,
        loading: Floats,
        misfit: Floats,
    ) -> "Mates":
        """The blocks are of features, and their state has each one's `noise` and `is_usable`."""
        samples = np.sort(np.argsort(-misfit.astype(np.float32), stable=True)[:_MOST_SAMPLES])
        ones = np.ones(len(medians))
        blocks.assign(
            median=medians,
            loading_unit=factors.scale,
            terms=np.column_stack([factors.u, ones, factors.row_center - medians]),
        )
        together, votes, sides = blocks.sum(_count_far_cells, samples, loading)
        expected = sides.T @ sides / len(medians)
        pairs = together > _LIFT * expected
        # gammainc(k, mean) is the chance that a Poisson count reaches k.
        pairs[pairs] = gammainc(together[pairs], expected[pairs]) < _LEVEL / len(samples)
        even = (votes.sum(axis=0) + votes.sum(axis=1)) / max(len(samples) - 1, 1)
        even = np.minimum.outer(even, even)[pairs]
        pairs[pairs] = gammainc(votes[pairs] / _VOTE, even / _VOTE) < _LEVEL_OF_VOTES
        terms = np.column_stack(
            [factors.v * factors.d, factors.column_center, np.ones(len(misfit))]
        )
        return cls(samples, pairs | pairs.T, loading[samples], terms[samples])

    def excuse(self, block: Block, values: Floats, residuals: Floats, flags: Bools) -> None:
        """Clear the flags of the cells that a mate replicates."""
        own = (block.state[name] for name in ("median", "loading_unit", "spread", "terms"))
        parts = (frozen(np.ascontiguousarray(part)) for part in (values, residuals, *own))
        _excuse(flags, self, *parts)


def _count_far_cells(block: Block, samples: Ints, loading: Floats) -> tuple[Ints, Ints, Floats]:
    state = block.state
    # Beside the values there may be the residuals.
    deviations = np.outer(state["loading_unit"], -loading)
    deviations += block.values[:, : len(loading)]
    deviations -= state["median"][:, None]
    spread = np.maximum(MAD_TO_SD * row_medians(np.abs(deviations)), state["noise"])
    state["spread"] = np.where(state["is_usable"], spread, np.inf)
    return _count(deviations, _FAR * state["spread"], samples)


@kernel
def _count(deviations: Floats, bounds: Floats, samples: Ints) -> tuple[Ints, Ints, Floats]:
    """How often each pair is far out on one side, and its votes (lower triangles); and how often
    each sample is on each side."""
    size = len(samples)
    together, votes = np.zeros((size, size), np.int64), np.zeros((size, size), np.int64)
    sides, far = np.zeros((2, size)), np.empty(size, np.int64)
    for i in range(len(deviations)):
        for side in range(2):
            count = 0
            for j in range(size):
                far[count] = j
                count += (2 * side - 1) * deviations[i, samples[j]] > bounds[i]
            part = _VOTE // max(count - 1, 1)
            for a in range(count):
                sides[side, far[a]] += 1
                for b in range(a):
                    together[far[a], far[b]] += 1
                    votes[far[a], far[b]] += part
    return together, votes, sides


@kernel
def _excuse(
    flags: Bools,
    mates: Mates,
    values: Floats,
    residuals: Floats,
    median: Floats,
    unit: Floats,
    spread: Floats,
    terms: Floats,
) -> None:
    samples, pairs, loading, sample_terms = mates
    for j in range(len(samples)):
        others = np.flatnonzero(pairs[j])
        for i in range(len(values) if len(others) else 0):
            if not flags[i, samples[j]]:
                continue
            sign, level = np.sign(residuals[i, samples[j]]), unit[i] * loading[j]
            factor, fitted = sign / spread[i], -level
            for a in range(terms.shape[1]):
                fitted += terms[i, a] * sample_terms[j, a]
            own = (values[i, samples[j]] - median[i] - level) * factor
            for k in others:
                mate = (values[i, samples[k]] - median[i] - unit[i] * loading[k]) * factor
                has_residual = sign * residuals[i, samples[k]] > _RESIDUAL
                if (
                    mate > (_MOVED_WITH_RESIDUAL if has_residual else _MOVED)
                    and SHARED * own < mate < own / SHARED
                    and mate > (own + fitted * factor) / 2  # nearer to the cell than to its fit
                ):
                    flags[i, samples[j]] = False
