"""The evidence of the observed cells and of the gaps, joined into one test."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from arraywise_core import Bools, Floats, Ints
from arraywise_plugins.differential.causes import are_losses
from arraywise_plugins.differential.design import Design
from arraywise_plugins.differential.gaps import Gaps
from arraywise_plugins.differential.observed import Observed


@dataclass(frozen=True)
class Tests:
    """Rows by comparisons."""

    difference: Floats
    se: Floats
    p_value: Floats
    on_off: Bools


def join(
    observed: Observed, gaps: Gaps | None, design: Design, is_low: bool | None
) -> tuple[Tests, Ints]:
    """The two scores add up, and so does their information.

    Unless `is_low` is None, absences that look like the losses of runs are no evidence. It says
    whether other gaps have shown a limit of detection. Their number by comparison is returned too.
    """
    difference, se, p_value = (
        a.copy() for a in (observed.difference, observed.se, observed.p_value)
    )
    on_off = np.zeros(se.shape, bool)
    lost = np.zeros(se.shape[1], np.int64)
    if gaps is None:
        return Tests(difference, se, _with_jumps(p_value, observed.jumps), on_off), lost
    for c in np.flatnonzero(design.is_relative):
        found = gaps.evidence(design.sides[:, c], design.adjusted_sides[:, c], observed.drift[c])
        absences = found, gaps.values, design.sides[:, c], difference[:, c]
        if is_low is not None and are_losses(*absences, is_low):
            lost[c] = found.on_off.sum()
            continue
        z = -np.sign(difference[:, c]) * ndtri(np.maximum(p_value[:, c] / 2, 1e-300))
        gain = 1 + found.information * se[:, c] ** 2
        p_value[:, c] = 2 * ndtr(-np.abs(z + found.score * se[:, c]) / np.sqrt(gain))
        # The score is taken at no difference, so it may move the estimate but not shrink it.
        difference[:, c] += found.score * se[:, c] ** 2 / gain
        at = found.on_off, c
        difference[at], se[at], p_value[at], on_off[at] = found.bound, found.se, found.p_value, True
    return Tests(difference, se, _with_jumps(p_value, observed.jumps), on_off), lost


def _with_jumps(p_value: Floats, jumps: Floats) -> Floats:
    return np.minimum(p_value + np.nan_to_num(jumps), 1)


def any_difference(observed: Observed, tests: Tests, has_gaps: Bools) -> Floats:
    """The F test knows no gaps, so in rows that have some it is joined with the comparisons."""
    if tests.p_value.shape[1] == 1:
        return tests.p_value[:, 0]
    by_f = _with_jumps(observed.p_any, np.fmin.reduce(observed.jumps, axis=1))
    return np.where(has_gaps, simes(np.column_stack([by_f, simes(tests.p_value)])), by_f)


def simes(p_values: Floats) -> Floats:
    """Simes's (1986) test that every hypothesis in a row holds, of those that were tested."""
    counts = np.count_nonzero(~np.isnan(p_values), axis=1, keepdims=True)
    scaled = np.sort(p_values, axis=1) * counts / np.arange(1, p_values.shape[1] + 1)
    return np.asarray(np.fmin.reduce(scaled, axis=1))
