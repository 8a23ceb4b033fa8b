"""Shared factors that differ between the sides of a comparison by more than chance.

Such a factor is a batch that mostly follows the groups, or biology that also varies among
replicates, such as purity. A batch puts every sample at one of two values, with some of each side
at both. Where most features differ even without the factors, the groups are different kinds of
sample, and would differ along the axes of their own biology too.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import fdtrc

from arraywise_core import Bools, Floats

NOTABLE = 0.01
# Most features differ if the median |t| is this multiple of the null's, and the factors explain
# under half of its square. With fewer degrees of freedom than the second number, drift could be
# the cause.
_DENSE, _FEWEST_DF = 1.4, 20
_NULL_MEDIAN = 0.6745
# Two values leave under this share of the squares that the sides leave. A normal leaves 0.36.
_SHARP = 0.15
_MOST_ROWS = 2000


@dataclass(frozen=True)
class Alignment:
    p_value: float = 1.0
    """That the factors would lie as far along the comparison in groups drawn at random."""
    cause: Literal["chance", "batch", "biology", "unknown"] = "chance"


def alignment_of(
    values: Floats, side: Floats, t: Floats, scores: Floats, strengths: Floats, df: int
) -> Alignment:
    """Hotelling's test of the factors' group means, which are the slopes of all the rows' `t` on
    their standardised `scores`. `strengths` are as in `SharedNoise`, from `df` residuals."""
    count = np.count_nonzero(strengths > 1)
    if not count:
        return Alignment()
    scores, strengths = scores[:, :count], strengths[:count]
    influence = np.linalg.pinv(scores)
    slopes = influence @ t
    by_chance = (strengths - 1) ** 2 / (strengths * df)
    squares = slopes**2 / (by_chance + influence**2 @ (t - scores @ slopes) ** 2)
    spare = df - count + 1
    p_value = float(fdtrc(count, spare, squares.mean() * spare / df))
    if p_value > NOTABLE:
        return Alignment(p_value)

    some = slice(None, None, -(-len(values) // _MOST_ROWS))
    cells = values[some][:, side != 0]
    cells = np.nan_to_num(cells - np.nanmean(cells, axis=1, keepdims=True))
    pattern, is_up = scores[some] @ slopes @ cells, side[side != 0] > 0
    is_high = min((pattern > cut for cut in np.sort(pattern)[:-1]), key=lambda h: _left(pattern, h))
    # If only one side is divided, it may be into those that respond and those that do not.
    is_crossed = len(set(zip(is_high, is_up, strict=True))) == 4
    if is_crossed and _left(pattern, is_high) < _SHARP * _left(pattern, is_up):
        return Alignment(p_value, "batch")
    whole, rest = (np.median(np.abs(a)) for a in (t, t - scores @ slopes))
    is_dense = rest > _DENSE * _NULL_MEDIAN and rest**2 > whole**2 / 2
    return Alignment(p_value, "biology" if is_dense and df >= _FEWEST_DF else "unknown")


def _left(pattern: Floats, part: Bools) -> float:
    """The sum of squares about the means of `part` and of the rest."""
    return float(sum(np.var(pattern[at]) * at.sum() for at in (part, ~part) if at.any()))
