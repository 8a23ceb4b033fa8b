"""The search for the cells to trim in each row.

`_evaluate` is a row's part of the objective that the package's docstring states.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Bools, Floats
from arraywise_plugins.jit import inner_kernel, summing_kernel
from arraywise_plugins.lts_rsvd.alternation.regression import (
    Design,
    Row,
    new_row,
    place,
    regress,
    scratch,
)
from arraywise_plugins.lts_rsvd.spread import CAP

KEEP, IMPROVE, RESTART, SEARCH = range(4)
"""How hard a row looks for cells to trim: not at all, from those that it trims now, afresh from two
starts, or from random halves of its cells as well."""

# Past this many deviations, bad cells are taken to thin out as Cauchy's law does. So a huge cell
# costs more to trim, as a huge marker costs more to fit, and neither wins by its size alone.
_USUAL_OUTLIER = 20.0
_MOST_STEPS = 20
# Gains in the objective: one that is more than rounding, and one that is worth another step.
_ROUNDING, _WORTHWHILE = 1e-7, 0.2
# A cell is trimmed only along with those that are this much worse at most, in squares: the worst
# cells spoil the residuals of the others.
_BATCH = 3.0
# Among more cells than this, a few bad ones lack the leverage to hide.
_SHORT_ROW = 40
# A fit's surprise is what its cells and markers cost beyond those of an ordinary row, so only a
# large one leaves room for a better fit. In prices of a trimmed cell, these earn a short row a
# second start; the first few random ones; and, if it is very short, all of them.
_FIRST_STARTS, _SURPRISES = 10, (0.5, 1.0, 2.0)


class Rules(NamedTuple):
    prior_variance: Floats
    prior_freedom: Floats
    """Each marker has a Student prior, with this squared scale and these degrees of freedom."""
    cost: float
    """Of trimming a cell: the squared residual at which that pays."""
    coverage: float
    effort: int
    halves: Floats
    """The random starts of `SEARCH`."""
    lean: float = 0.0
    """What a cell below its fit costs more than one above it; if negative, the reverse."""


@inner_kernel
def _set_costs(design: Design, row: Row, rules: Rules, variance: float) -> None:
    huge, limit = 0, variance * _USUAL_OUTLIER**2
    for j in range(len(row.cost)):
        row.cost[j] = rules.cost
        huge += row.values[j] ** 2 > limit * design.variance[j]
    if huge:
        for j in range(len(row.cost)):
            size = row.values[j] ** 2 / (limit * design.variance[j])
            if size > 1:
                row.cost[j] += 2 * np.log(size)


@inner_kernel
def _cost(row: Row, j: int, lean: float) -> float:
    return float(row.cost[j] + (abs(lean) if row.residuals[j] * lean < 0 else 0.0))


@inner_kernel
def _evaluate(
    design: Design, rules: Rules, row: Row, kept: Floats, expected: Floats, variance: float
) -> float:
    """Fit the row, and return its part of the objective.

    The Student prior enters as the Gaussian one that bounds it at the `expected` squared markers.
    """
    objective = 0.0
    for a in range(len(expected)):
        freedom, prior = rules.prior_freedom[a], rules.prior_variance[a]
        row.penalty[a, a] = variance * (freedom + 1) / (freedom * prior + expected[a])
    log_determinant = regress(design, row, kept)
    for a in range(len(expected)):
        freedom, prior = rules.prior_freedom[a], rules.prior_variance[a]
        precision = row.penalty[a, a] / variance
        objective += precision * (row.coefficients[a] ** 2 + freedom * prior)
        objective -= (freedom + 1) * (np.log(precision * prior) + 1)
    for j in range(len(kept)):
        square, free, own = row.residuals[j] ** 2 / variance, row.freedom[j], design.variance[j]
        trimmed = (row.seen[j] - kept[j]) * _cost(row, j, rules.lean) * own
        objective += design.weight[j] * (kept[j] * square + trimmed)
        leverage = row.leverage[j] * (own if own < 1 else 1.0)
        row.squares[j] = row.seen[j] * square / (free * (free * own + leverage))
    return float(objective + log_determinant)


@inner_kernel
def _propose(
    design: Design, row: Row, kept: Floats, trial: Floats, rules: Rules, least: float, alone: bool
) -> int:
    """Flip each cell for which that would pay, or `alone` the best. Returns how many."""
    gains, cost = row.spare, rules.cost
    for j in range(len(kept)):
        # A kept cell also adds log(1 + its leverage among the others) to the log determinant.
        leverage = design.weight[j] * row.leverage[j]
        excess = row.squares[j] + 2 * leverage / (2 * row.freedom[j] + leverage)
        excess -= _cost(row, j, rules.lean)
        gains[j] = (2 * kept[j] - 1) * excess * row.seen[j] if design.weight[j] > 0 else 0.0
    flips, count = 0, 0.0
    for j in range(len(kept)):
        flips += gains[j] > 0
        count += kept[j] if design.weight[j] > 0 else 0.0
    if not flips:
        return 0
    worst, best, largest = 0.0, -1, 0.0
    for j in range(len(kept)):
        # The margin makes the first of equal cells win, whatever the rounding.
        if gains[j] > largest * (1 + 1e-6) and (count > least or not kept[j]):
            best, largest = j, gains[j]
        worst = max(worst, kept[j] * gains[j])
    if not alone:
        flips, bar = 0, (worst + cost) / _BATCH - cost
        for j in range(len(kept)):
            is_flipped = (gains[j] > 0) & ((gains[j] > bar) | (kept[j] == 0))
            trial[j] = 1 - kept[j] if is_flipped else kept[j]
            flips += is_flipped
            count += trial[j] - kept[j]
        if count >= least:
            return flips
    for j in range(len(kept)):
        trial[j] = 1 - kept[j] if j == best else kept[j]
    return int(best >= 0)


@inner_kernel
def _tighten_prior(rules: Rules, row: Row, expected: Floats, variance: float) -> float:
    """Set the `expected` squared markers from the fit. Returns about what that gains."""
    gain = 0.0
    for a in range(len(expected)):
        freedom, before = rules.prior_freedom[a], expected[a]
        expected[a] = row.coefficients[a] ** 2 + variance * row.inverse[place(a, a)]
        change = (expected[a] - before) / (
            freedom * rules.prior_variance[a] + min(before, expected[a])
        )
        gain += (freedom + 1) * change**2 / 2
    return gain


@inner_kernel
def _descend(
    design: Design,
    rules: Rules,
    row: Row,
    cells: Floats,
    expected: Floats,
    variance: float,
    least: float,
) -> float:
    """Lower the objective by flipping cells. `cells[0]` marks the kept ones; `row` fits them."""
    kept, trial = cells[0], cells[1]
    objective = _evaluate(design, rules, row, kept, expected, variance)
    if rules.effort == KEEP:
        return objective
    alone, is_settled = False, rules.effort == IMPROVE
    for _ in range(_MOST_STEPS):
        flips = _propose(design, row, kept, trial, rules, least, alone)
        if not flips and is_settled:
            break
        if _tighten_prior(rules, row, expected, variance) < _WORTHWHILE and not flips:
            break
        found = _evaluate(design, rules, row, trial if flips else kept, expected, variance)
        if flips and found > objective - _ROUNDING:
            objective = _evaluate(design, rules, row, kept, expected, variance)
            if flips == 1:
                break
            alone = True
            continue
        is_settled = flips > 0 or objective - found < _WORTHWHILE
        objective, alone = found, False
        for j in range(len(kept) if flips else 0):
            kept[j] = trial[j]
    return objective


@inner_kernel
def _restart(
    design: Design,
    rules: Rules,
    row: Row,
    cells: Floats,
    expected: Floats,
    variance: float,
    least: float,
) -> float:
    """Like `_descend`, but from several starts, of which the best is kept."""
    kept, best_kept, best_expected = cells[0], cells[2], cells[3]
    best, trimmed, winner, last, count, energy = np.inf, 0.0, 0, 0, 0.0, 0.0
    surprise = 0.0
    for j in range(len(kept)):
        count += row.seen[j]
        energy += row.values[j] ** 2
    for start in range(2 + (len(rules.halves) if rules.effort == SEARCH else 0)):
        bar = _SURPRISES[(start > 1) + (start >= _FIRST_STARTS)] * rules.cost
        if start < _FIRST_STARTS:
            is_doubtful = trimmed > count / 4 or (count <= _SHORT_ROW and surprise > bar)
        else:
            is_doubtful = count <= _SHORT_ROW / 2 and surprise > bar
        if start and not is_doubtful:
            break
        size = 0.0
        for j in range(len(kept)):
            if start == 1:
                # The cells near the row's median, as the prior has it.
                spread = variance * design.variance[j]
                for a in range(len(expected)):
                    spread += rules.prior_variance[a] * design.terms[a, j] ** 2
                kept[j] = row.seen[j] * (row.values[j] ** 2 < 2 * spread)
            elif start == 2 and rules.lean:
                # Bad cells of one sign pull the median toward them, so the other side is sound.
                kept[j] = row.seen[j] * (row.values[j] * rules.lean <= 0)
            else:
                kept[j] = row.seen[j] * (rules.halves[start - 2, j] if start else 1.0)
            size += kept[j] * (design.weight[j] > 0)
        if start and size < least:
            continue
        # With all its cells the prior starts wide, so that a row can join a rare pattern.
        width = 0.0 if start else energy / max(count, 1)
        for a in range(len(expected)):
            expected[a] = rules.prior_variance[a] + width
        objective, last = _descend(design, rules, row, cells, expected, variance, least), start
        if objective < best - _WORTHWHILE or start == 0:
            best, trimmed, winner = objective, count, start
            for j in range(len(kept)):
                trimmed -= kept[j]
                best_kept[j] = kept[j]
            surprise = 0.0
            for j in range(len(kept)):
                square = row.residuals[j] ** 2 / (variance * design.variance[j])
                surprise += kept[j] * (square - 1)
                surprise += (row.seen[j] - kept[j]) * _cost(row, j, rules.lean)
            for a in range(len(expected)):
                best_expected[a] = expected[a]
                # Under heavy tails a far marker is no surprise: the row has joined a rare pattern.
                square = row.coefficients[a] ** 2 / rules.prior_variance[a]
                surprise += min(square, rules.prior_freedom[a]) - 1
    if winner != last:
        _evaluate(design, rules, row, best_kept, best_expected[: len(expected)], variance)
    for j in range(len(kept)):
        kept[j] = best_kept[j]
    return best


@summing_kernel
def fit_rows(
    y: Floats,
    was_kept: Bools,
    expected: Floats,
    scale: Floats,
    votes: Floats,
    design: Design,
    rules: Rules,
) -> tuple[Bools, Floats, NDArray[np.float32], Floats, Floats, Floats]:
    """Fit each row, and put its standardised leave-one-out residuals in place of its values.

    Returns the kept cells; each row's coefficients, their covariance (a lower triangle) and its
    objective; and the sums of `Scales.of` along each row and, weighted by `votes`, each column.
    """
    terms, width = design.terms.shape
    row, cells = new_row(terms, width), scratch(4 * width).reshape(4, width)
    kept = cells[0]
    now_kept, objective = np.empty(y.shape, np.bool_), np.empty(len(y))
    coefficients = np.empty((len(y), terms))
    covariance = np.empty((len(y), len(design.gram)), np.float32)
    along, across = np.empty((4, len(y))), scratch(4 * width).reshape(4, width)
    for i in range(len(y)):
        count, variance = 0.0, scale[i] ** 2
        for j in range(width):
            is_seen = y[i, j] == y[i, j]
            row.values[j], row.seen[j] = y[i, j] if is_seen else 0.0, is_seen
            kept[j] = was_kept[i, j] & is_seen
            count += is_seen & (design.weight[j] > 0)
        _set_costs(design, row, rules, variance)
        least = np.ceil(rules.coverage * count - 1e-9)
        if rules.effort >= RESTART:
            objective[i] = _restart(design, rules, row, cells, expected[i], variance, least)
        else:
            objective[i] = _descend(design, rules, row, cells, expected[i], variance, least)
        for a in range(terms):
            coefficients[i, a] = row.coefficients[a]
        for e in range(len(row.inverse)):
            covariance[i, e] = variance * row.inverse[e]

        vote, cost = votes[i], rules.cost if rules.coverage < 1 else np.inf
        all_free = all_capped = kept_free = kept_squares = 0.0
        for j in range(width):
            square, free = row.squares[j], row.seen[j] * row.freedom[j]
            capped = square if square < CAP else CAP
            # A column without weight is no part of the search, but has its cells trimmed too.
            counts = 1.0 if design.weight[j] > 0 else 0.0
            keep = counts * kept[j] + (1 - counts) * row.seen[j] * (square < cost)
            kept[j] = keep
            all_free += counts * free
            all_capped += counts * free * capped
            kept_free += counts * keep * free
            kept_squares += counts * keep * free * square
            # Within a column a cell counts the same whether it is kept or not, or a column of
            # high leverage would seem to hold more than its share of bad cells.
            others = row.freedom[j] + design.weight[j] * row.leverage[j]
            row.spare[j], row.freedom[j] = capped, free / others
        for j in range(width):
            free, capped = vote * row.freedom[j], row.spare[j]
            across[0, j] += free
            across[1, j] += free * capped
            across[2, j] += free * kept[j]
            across[3, j] += free * kept[j] * capped
        for j in range(width):
            now_kept[i, j] = kept[j] > 0
            size = np.copysign(np.sqrt(row.squares[j]), row.residuals[j])
            y[i, j] = size if row.seen[j] else np.nan
        along[0, i], along[1, i], along[2, i] = all_free, all_capped, kept_free
        along[3, i] = kept_squares
    return now_kept, coefficients, covariance, objective, along, across
