"""What a test for differences found, in sentences."""

import numpy as np

from arraywise.answer import Answer
from arraywise.dialect import option
from arraywise.display.words import array_of, counted, listed

_RATE = 0.05
_POOR_WEIGHT = 0.4
_NOTABLE_INFLATION = 1.25


def findings(result: Answer) -> list[str]:
    return [*_discoveries(result), *_samples(result), *_inflation(result)]


def _discoveries(result: Answer) -> list[str]:
    q, difference, on_off = (array_of(result, n) for n in ("q_value", "difference", "on_off"))
    if q is None or difference is None or on_off is None:
        return []
    found, tested = q < _RATE, np.count_nonzero(~np.isnan(q))
    head = f"{found.sum():,} of {counted(tested, 'feature')} differ at a false discovery rate of 5%"
    if len(result.comparisons) == 1:
        up, down = (np.count_nonzero(found & (sign * difference > 0)) for sign in (1, -1))
        sentences = [f"{result.comparison}: {head} ({up:,} higher, {down:,} lower)."]
    else:
        sentences = [f"In any comparison, {head}."]
        if (each := array_of(result, "q_values")) is not None:
            counts = zip(result.comparisons, (each < _RATE).sum(axis=0), strict=True)
            sentences.append(f"By comparison: {listed([f'{c}: {n:,}' for c, n in counts])}.")
    if switched := np.count_nonzero(found & on_off):
        sentences.append(f"On/off among them: {switched:,}. The difference of those is a bound.")
    if untested := len(q) - tested:
        sentences.append(f"No p-value for {counted(untested, 'feature')} with too little data.")
    return sentences


def _samples(result: Answer) -> list[str]:
    levels, weights = array_of(result, "sample_levels"), array_of(result, "sample_weights")
    sentences = []
    if not result.options["level"]:
        sentences.append("The samples' levels were left as they are.")
    elif levels is not None and np.nanmax(levels) > 0:
        units = "" if result.transform == "none" else f" ({result.transform})"
        span = f"from {np.nanmin(levels):.2f} to {np.nanmax(levels):.2f}{units}"
        sentences.append(f"The samples' levels, {span}, were removed.")
    if weights is not None and len(poor := np.flatnonzero(weights < _POOR_WEIGHT)):
        where = result.input.describe("columns", poor[np.argsort(weights[poor])])
        sentences.append(f"Noisier than the rest, and weighed down: {where}.")
    if (cells := array_of(result, "outlying_cells")) is not None and cells.any():
        sentences.append(f"Set aside: {counted(cells.sum(), 'outlying cell')}.")
    return sentences


def _inflation(result: Answer) -> list[str]:
    inflation = array_of(result, "inflation")
    if inflation is None or inflation.max() < _NOTABLE_INFLATION:
        return []
    factor = f"{'up to ' * (len(inflation) > 1)}{np.sqrt(inflation.max()):.2f}"
    return [
        f"The bulk of the features differs {factor} times as much as replicates would explain. "
        "That is taken for drift between the groups, and the standard errors allow for it. "
        f"If most features truly differ, set {option('drift', False)}."
    ]
