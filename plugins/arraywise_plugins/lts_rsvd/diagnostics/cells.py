"""Which cells are outliers: those past the cutoff that no other sample replicates.

Samples replicate each other if they have the same label, or if they are `mates`.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from arraywise_core import Block, Bools, Floats, Ints, RowBlocks
from arraywise_plugins.lts_rsvd.diagnostics.distances import flag_cells
from arraywise_plugins.lts_rsvd.diagnostics.groups import SHARED, row_quantiles
from arraywise_plugins.lts_rsvd.diagnostics.mates import Mates
from arraywise_plugins.lts_rsvd.spread import row_medians

Reader: TypeAlias = Callable[[Block], tuple[Floats, Floats]]
"""Gives the values of a block of features, and their standardised residuals."""

# A feature follows the groups if its variance within them is at most this share of the whole.
_WITHIN_GROUPS = 0.3


class CellFlags(NamedTuple):
    cells: Bools
    follows_groups: Bools | None
    """For each feature, if there are groups."""


class CellRule(NamedTuple):
    read: Reader
    cutoff: float
    mates: Mates
    groups: list[Ints]

    def apply(self, blocks: RowBlocks, samples: int) -> CellFlags:
        """The blocks are of features, and their state has each one's `noise`."""
        cells = blocks.collect(_lone_cells, self, row_shape=(samples,), dtype=bool)
        follows = np.concatenate(blocks.map(_follows_groups, self)) if self.groups else None
        return CellFlags(cells, follows)


def _lone_cells(block: Block, rule: CellRule) -> Bools:
    (values, residuals), cutoff = rule.read(block), rule.cutoff
    flags = flag_cells(residuals, cutoff)
    rule.mates.excuse(block, values, residuals, flags)
    for members in rule.groups:
        rows, places = np.nonzero(flags[:, members])
        columns, cells = members[places], np.arange(len(rows))
        # A change shows in the residuals or, if the fit took up part of it, against the others.
        outside = np.delete(values, members, axis=1)
        level = row_medians(outside) if outside.size else np.full(len(values), np.nan)
        changes = (values[:, members] - level[:, None]) / block.state["noise"][:, None]
        is_shared = np.zeros(len(rows), bool)
        for deviations, least in ((residuals[:, members][rows], 0), (changes[rows], cutoff)):
            own = deviations[cells, places]
            deviations *= np.sign(own)[:, None]
            deviations[cells, places] = np.nan
            mates = row_quantiles(deviations, 1 / 4)
            is_shared |= (mates > np.maximum(SHARED * np.abs(own), least)) & (
                np.abs(own) > SHARED * mates
            )
        # One low value among replicates that went undetected is a change in them all.
        is_shared |= np.isnan(deviations).all(axis=1) & (residuals[rows, columns] < 0)
        flags[rows[is_shared], columns[is_shared]] = False
    return flags


def _follows_groups(block: Block, rule: CellRule) -> Bools:
    values, groups = np.where(_lone_cells(block, rule), np.nan, rule.read(block)[0]), rule.groups
    within, freedom = np.sum([_squares(values[:, members]) for members in groups], axis=0)
    whole, whole_freedom = _squares(values[:, np.concatenate(groups)])
    follows: Bools = within * whole_freedom < _WITHIN_GROUPS * whole * freedom
    return follows


def _squares(values: Floats) -> tuple[Floats, Floats]:
    """Each row's sum of squares about its mean, and their degrees of freedom."""
    counts = np.maximum(np.count_nonzero(values == values, axis=1), 1)
    means = np.nansum(values, axis=1) / counts
    return np.nansum((values - means[:, None]) ** 2, axis=1), counts - 1.0
