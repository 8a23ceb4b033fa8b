"""Whether gaps are low values, and so evidence of a difference.

Absences from a whole group are what is tested, so they cannot vouch for themselves. The gaps among
replicates that have values decide.
"""

import numpy as np
from scipy.special import bdtr

from arraywise_core import Floats, Matrix
from arraywise_plugins.differential.design import TOLERANCE, Design
from arraywise_plugins.differential.gaps import GapEvidence
from arraywise_plugins.differential.observed import Observed
from arraywise_plugins.missingness.blocks import members_of
from arraywise_plugins.missingness.evidence import whose_limit
from arraywise_plugins.missingness.patterns import thinning

# Gaps in this many features would have shown a limit of detection, if there were one.
_ENOUGH_ROWS = 100
# Runs that pick features at random, as plexes do, each lose some that the others have: at least
# this many, and this share of all that are lost.
_FEWEST_LOST, _LEAST_SHARE = 10, 0.1
# They lose low features this many times as often as high ones. Changes that hid so many would
# also show as large differences where both sides have values, at least once for this many hidden.
_LOW_TO_HIGH, _HIDDEN_TO_SHOWN = 3, 5
# Runs of single samples lose features one by one, in many more rows than they lose whole sides.
_SCATTERED = 2
_CLEAR = 0.01
_NEAR_ZERO = 2  # in standard deviations of the noise


def are_low_values(matrix: Matrix, observed: Observed, design: Design) -> bool | None:
    """None if too few gaps lie among replicates to tell."""
    if _follow_differences(matrix, observed, design):
        return True
    step, sd = thinning(matrix.values), observed.sd
    values, members = matrix.values[::step], members_of(design.alike)
    seen = ~np.isnan(values)
    counts = seen @ members
    means = np.nan_to_num(values) @ members / np.maximum(counts, 1)
    weight = (counts > 0)[:, design.alike].astype(float)
    if matrix.at_random is not None:
        weight[matrix.at_random[::step] & ~seen] = 0
    level = np.nanmean(values, axis=1, keepdims=True)
    predicted = np.where(counts > 0, means, level)[:, design.alike]
    given = values, predicted, np.broadcast_to(sd[::step, None] ** 2, values.shape), weight
    # A low ratio is no faint signal. The features of a table of ratios all lie near 0.
    are_ratios = np.median(np.abs(level)) < _NEAR_ZERO * np.median(sd) and np.mean(level < 0) > 0.2
    if are_ratios:
        return False
    if whose_limit(*given, True, False) or whose_limit(*given, False, True):
        return True
    rows_with_gaps = np.count_nonzero((~seen & (weight > 0)).any(axis=1))
    return False if rows_with_gaps >= _ENOUGH_ROWS else None


def _follow_differences(matrix: Matrix, observed: Observed, design: Design) -> bool:
    """A sign test: where the observed cells clearly differ, the lower side has more of the gaps."""
    missed = np.isnan(matrix.values)
    if matrix.at_random is not None:
        missed &= ~matrix.at_random
    rows = missed.any(axis=1) & (observed.p_value < _CLEAR).any(axis=1)
    more_gaps = missed[rows] @ design.contrasts
    more_gaps[np.abs(more_gaps) < TOLERANCE] = 0
    signs = np.sign(more_gaps * observed.difference[rows])
    by_row = np.nansum(signs * (observed.p_value[rows] < _CLEAR), axis=1)
    lower, higher = np.count_nonzero(by_row < 0), np.count_nonzero(by_row > 0)
    return bool(lower > 3 * higher and bdtr(higher, lower + higher, 0.5) < _CLEAR / 2)


def are_losses(
    found: GapEvidence, values: Floats, side: Floats, difference: Floats, is_low: bool
) -> bool:
    """That the on/off rows of a comparison are the losses of runs that coincide with its sides.

    `is_low` says that the other gaps have shown a limit of detection.
    """
    is_clear = found.p_value < _CLEAR
    bound = found.bound[is_clear]
    by_each = min(np.sum(bound > 0), np.sum(bound < 0))
    if by_each < max(_FEWEST_LOST, _LEAST_SHARE * len(bound)):
        return False
    if not is_low:
        return True
    level = np.nanmean(values, axis=1)
    among_high = np.count_nonzero(level[found.on_off][is_clear] > np.median(level))
    shown = np.count_nonzero(np.abs(difference) > np.median(np.abs(bound)))
    shares = (np.isnan(values[:, at]).mean(axis=1) for at in (side > 0, side < 0))
    scattered = np.count_nonzero(np.any([(share > 0) & (share < 1) for share in shares], axis=0))
    limits = (_LOW_TO_HIGH + 1) * among_high, _HIDDEN_TO_SHOWN * shown, scattered / _SCATTERED
    # What one side lacks beyond the other is what a pull-down gives, and does not speak for losses.
    return bool(2 * by_each > max(limits))
