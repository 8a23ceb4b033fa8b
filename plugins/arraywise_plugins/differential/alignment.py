"""Whether the noise that replicates share is technical, or is the difference itself.

Replicates respond more or less strongly, so a response is also a pattern in the residuals, and to
remove it would remove every change. A batch puts every sample at one of two values, on both sides.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import fdtrc

from arraywise_core import Bools, Floats

NOTABLE = 0.01
# A pattern is judged from this p-value, or with no factor from this share of the differences.
_SUSPECT = 0.1
# A steady trend through one side and then the other varies 3 times as much between as within them,
# and its removal leaves a median |t| of twice the null's. These are clearly more.
_APART, _LEFT = 4, 2.5
# From this many degrees of freedom, drift cannot leave this multiple: most features differ.
_FEWEST_DF, _DENSE = 20, 1.4
# Below this |t|, a response explains under this part of what it does above. Noise explains as much.
_SMALL, _SPARED = 2, 0.65
_NULL_MEDIAN = 0.6745
# Two values leave under this share of the squares that the sides leave. A normal leaves 0.36.
_SHARP = 0.15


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
    influence, count = np.linalg.pinv(scores), np.count_nonzero(strengths > 1)
    slopes = influence @ t
    shared = scores @ slopes
    by_chance = (strengths - 1) ** 2 / (strengths * df)
    squares = slopes**2 / (by_chance + influence**2 @ (t - shared) ** 2)
    apart, spare = squares[:count].sum() / df, df - count + 1
    p_value = float(fdtrc(count, spare, apart * spare / count)) if count else 1.0
    if p_value > _SUSPECT if count else shared @ t <= _SUSPECT * (t @ t):
        return Alignment(p_value)
    if count and _is_batch(values, side, scores[:, :count] @ slopes[:count]):
        return Alignment(p_value, "batch")
    whole, rest = (np.median(np.abs(a)) / _NULL_MEDIAN for a in (t, t - shared))
    is_dense = df >= _FEWEST_DF and rest > max(_DENSE, whole / 2**0.5)
    is_no_trend = apart > _APART * (1 + 1 / df) or rest > _LEFT
    is_biology = is_dense or _is_response(t, shared, is_no_trend)
    return Alignment(p_value, "biology" if is_biology else "unknown")


def _is_response(t: Floats, shared: Floats, is_no_trend: bool) -> bool:
    """The clearest changes follow the pattern, which is no trend or spares the unchanged rows."""
    size, parts = np.abs(t), shared / np.where(t, t, np.inf)
    small, clearest = size < min(_SMALL, np.quantile(size, 0.9)), size >= np.quantile(size, 0.95)
    usual, products = np.median(parts[~small]), (shared * t)[small]
    spares = products.sum() + np.linalg.norm(products) < _SPARED * usual * (t[small] @ t[small])
    return bool(np.quantile(parts[clearest], 1 / 3) > usual / 2 and (is_no_trend or spares))


def _is_batch(values: Floats, side: Floats, loadings: Floats) -> bool:
    cells, is_up = values[:, side != 0], side[side != 0] > 0
    pattern = loadings @ np.nan_to_num(cells - np.nanmean(cells, axis=1, keepdims=True))
    is_high = min((pattern > cut for cut in np.sort(pattern)[:-1]), key=lambda h: _left(pattern, h))
    # If only one side is divided, it may be into those that respond and those that do not.
    is_crossed = len(set(zip(is_high, is_up, strict=True))) == 4
    return is_crossed and _left(pattern, is_high) < _SHARP * _left(pattern, is_up)


def _left(pattern: Floats, part: Bools) -> float:
    """The sum of squares about the means of `part` and of the rest."""
    return float(sum(np.var(pattern[at]) * at.sum() for at in (part, ~part) if at.any()))
