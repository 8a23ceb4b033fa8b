"""The robust start and the rank.

Terms are added while the residuals hold more than noise. A minority of rows or columns that is
shifted along a direction of its own then has a term to itself, and stands out in the markers.
It is set aside, and the terms that the majority supports remain.
"""

from dataclasses import replace

import numpy as np

from arraywise_plugins.lts_rsvd import LtsOptions
from arraywise_plugins.lts_rsvd.alternation import Alternation
from arraywise_plugins.lts_rsvd.frame import Frame
from arraywise_plugins.lts_rsvd.passes import begin, refit
from arraywise_plugins.lts_rsvd.pilot import Pilot
from arraywise_plugins.lts_rsvd.scores import foreign_lines

# Room beyond the rank for the directions of outlying minorities.
_SPARE_TERMS = 3
# Where the terms never sink into noise, the chosen ones hold this share of all that were fitted.
_SHARE_EXPLAINED = 0.9
_FEW_TERMS = 4
_SMALL_SAMPLE = 20_000
# Lines with less weight are too noisy to have a say in which terms remain.
_LEAST_WEIGHT = 0.1


def robust_start(frame: Frame, options: LtsOptions) -> tuple[Alternation, list[str]]:
    """An alternation over the whole matrix that is ready to run, and notes on the rank."""
    pilot = Pilot(frame, options)
    _grow(pilot, (options.rank or options.max_rank) + _SPARE_TERMS)
    notes = _reduce(pilot, options)
    basis = pilot.whole_basis()
    step = replace(pilot.fit.step, basis=basis, short=frame.short)
    fit = replace(pilot.fit, total=frame.blocks.sum, step=step, passes=0)
    frame.blocks.assign(**frame.long._asdict())
    frame.blocks.sum(begin, np.count_nonzero(frame.long.usable))
    fit.restart(basis.noise.typical)
    # The long lines are weighed first, so that bad ones never count against a short line.
    frame.blocks.sum(refit, step)
    return fit, notes


def _grow(pilot: Pilot, most: int) -> None:
    most = min(most, *pilot.free_shape)
    while (before := pilot.rank) < most:
        directions, count, traces = pilot.leftover()
        # In a small matrix, bad cells can pass for noise and hide terms until those are fitted.
        if not (count := count or traces * (pilot.block.values.size <= _SMALL_SAMPLE)):
            return
        pilot.add_terms(directions, min(count, most - before))
        weights = pilot.lines.weight, pilot.fit.basis.weight
        if (supported := pilot.supported_terms(*weights)) < pilot.rank:
            pilot.keep_terms(supported, *weights)
            pilot.converge()
        if pilot.rank <= before:
            return


def _reduce(pilot: Pilot, options: LtsOptions) -> list[str]:
    fit, lines, found = pilot.fit, pilot.lines, pilot.rank
    long, short = lines.weight.copy(), fit.basis.weight.copy()
    for weight, markers, cells in (
        (long, lines.markers, len(short)),
        (short, fit.basis.markers * fit.strength, len(long)),
    ):
        error = fit.basis.noise.typical / np.sqrt(cells)
        weight[weight < _LEAST_WEIGHT * weight.max()] = 0
        weight[foreign_lines(markers, weight > 0, options.coverage, error)] = 0
    supported = pilot.supported_terms(long, short)

    rank, notes = options.rank or supported or found or 1, []
    if options.rank is None:
        rank, note = _choose_rank(pilot, rank, options.max_rank)
        notes.append(note)
    if rank <= supported < found:
        notes.append(
            "A minority of the rows or columns shares a pattern that the rest lack. It is treated "
            "as outlying; set coverage=1 to fit it as a component."
        )

    if min(rank, supported) < found:
        fit.gentle = rank > supported
        pilot.keep_terms(min(rank, supported), long, short)
        pilot.settle()
    # Terms that the majority does not need go to whatever is strongest, a minority's included.
    if pilot.rank < rank:
        pilot.add_terms(pilot.leftover().directions, rank - pilot.rank)
    if fit.gentle:
        fit.gentle = False
        pilot.converge()
    return notes


def _choose_rank(pilot: Pilot, terms: int, most: int) -> tuple[int, str]:
    if not pilot.rank:
        rank = int(np.clip(pilot.leftover().traces, 1, most))
        return rank, f"No component stands well above the noise. The rank is taken as {rank}."
    if terms <= most and (terms <= _FEW_TERMS or not pilot.leftover().traces):
        return terms, f"The rank, {terms}, is the number of components above the noise."
    variances = pilot.fit.strength[:terms] ** 2
    enough = int(np.searchsorted(np.cumsum(variances), _SHARE_EXPLAINED * variances.sum())) + 1
    rank = min(max(enough, _FEW_TERMS), most)
    return rank, (
        f"At least {terms} components stand above the noise, with no clear end. The rank, {rank}, "
        f"is the least that holds {_SHARE_EXPLAINED:.0%} of their variation, kept from "
        f"{_FEW_TERMS} up to max_rank."
    )
