"""From the pilot to a fit of the whole matrix that has all its terms."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from arraywise_core import Bools, Floats
from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.alternation import blocks, kernels
from arraywise_plugins.lts_rsvd.alternation.passes import Alternation
from arraywise_plugins.lts_rsvd.start.columns import restart_columns
from arraywise_plugins.lts_rsvd.start.patterns import shared_patterns
from arraywise_plugins.lts_rsvd.start.pilot import MOST_PASSES, ROUGH, Pilot
from arraywise_plugins.lts_rsvd.start.spectrum import leftover
from arraywise_plugins.lts_rsvd.tall import Tall

# Room for the directions of minorities: beyond a given rank, so that they can be told apart, and
# within a chosen one, so that weak terms do not crowd them out.
_SPARE_TERMS = 3


class Start(NamedTuple):
    fit: Alternation
    effective_rank: int
    """How many of its terms stand above the noise."""
    is_full: bool
    """Whether they leave no room for another."""
    is_cut_short: bool
    """Whether further ones were seen."""
    minority_columns: Bools
    """Those whose own direction got no term."""


def robust_start(tall: Tall, options: LtsOptions) -> Start:
    pilot = Pilot(tall, options)
    # A chosen rank leaves each row half of its cells to check the others by.
    most = options.rank or min(options.max_rank, max(len(tall.columns.usable) // 2, 1))
    if options.rank:
        pilot.grow(most, _SPARE_TERMS)
    else:
        pilot.grow(most - min(_SPARE_TERMS, most // 3), 0)
    minority, found = np.zeros(len(tall.columns.usable), bool), pilot.rank
    if found > most or (options.rank and pilot.has_patterns):
        minority = pilot.reduce(most)
    most = min(most, pilot.most_terms)

    fit = replace(pilot.fit, total=tall.blocks.sum, passes=0)
    fit.change(floor=tall.floor, lean=pilot.lean())
    fit.is_growing = fit.basis.rank < most
    tall.blocks.assign(**tall.rows._asdict())
    tall.blocks.sum(blocks.begin, fit.basis, np.count_nonzero(tall.rows.usable))
    _search(fit)
    _grow(fit, most, options.rank is not None)
    if (effective := fit.basis.rank) > pilot.rank:
        # New terms start under heavy tails, which let a thin row pass bad cells off as markers.
        fit.adapt(ROUGH, MOST_PASSES, kernels.SEARCH)
    if (lacking := min(options.rank or 1, most) - effective) > 0:
        _add(fit, leftover(fit).directions(fit, lacking), lacking)
    if fit.is_growing:
        fit.stop_growing(ROUGH, MOST_PASSES)
    is_cut_short = found > most or (
        effective == most and options.rank is None and leftover(fit).significant > 0
    )
    return Start(
        fit, effective, effective == most, is_cut_short, minority & (fit.basis.weight == 0)
    )


def _grow(fit: Alternation, most: int, majority_first: bool) -> None:
    tried = np.zeros((len(fit.basis.scale), 0))
    while (room := most - fit.basis.rank) > 0:
        found = leftover(fit)
        count = min(found.significant, room)
        patterns = shared_patterns(fit, 0 if count and majority_first else room)
        # A pattern that a term did not take up would be found again and again.
        patterns /= np.linalg.norm(patterns, axis=0) + 1e-300
        patterns = patterns[:, (np.abs(tried.T @ patterns) < 0.7).all(axis=0)]
        if patterns.size:
            directions, count = patterns, patterns.shape[1]
            tried = np.column_stack([tried, patterns])
        elif count:
            directions = found.directions(fit, count)
        if not count or not _add(fit, directions, count):
            return


def _add(fit: Alternation, directions: Floats, count: int) -> int:
    before = fit.basis.rank
    fit.basis = fit.basis.extended(directions, count)
    _search(fit)
    return fit.basis.rank - before


def _search(fit: Alternation) -> None:
    """Choose the cells afresh, in the rows and then in the columns."""
    fit.adapt(ROUGH, MOST_PASSES, kernels.SEARCH)
    if restart_columns(fit):
        fit.adapt(ROUGH, MOST_PASSES, kernels.SEARCH)
