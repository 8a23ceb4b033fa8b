"""Clusterers are scored by their stability, and by what is known of the items if anything is.

Each must label every item, so that none gains by leaving the hard ones out. None sees the groups.
"""

from dataclasses import replace

import numpy as np
from sklearn.metrics import adjusted_rand_score

from arraywise_core import Axis, InputError, Ints, Matrix, ToolCall
from arraywise_core.calls import Result
from arraywise_plugins.tools.compare import CompareOptions
from arraywise_plugins.tools.compare.contest import Contest, Fit
from arraywise_plugins.tools.trials import part_of

# With fewer values in a profile, half of them say too little, so the items are resampled instead.
_FEWEST_VALUES_TO_HALVE = 12
_SHARE_RESAMPLED = 0.8


def contest_on(matrix: Matrix, options: CompareOptions, call: ToolCall) -> Contest:
    annotations, groups = call.request.annotations, np.array(matrix.groups or [""])
    axis: Axis = "columns" if any(groups) and not annotations else "rows"
    axis = axis if options.axis == "auto" else options.axis
    has_groups = axis == "columns" and any(groups)
    if has_groups and len(set(groups) - {""}) < 2:
        raise InputError("at least 2 different groups are needed to score agreement", "groups")
    k = options.k or (len(set(groups) - {""}) if has_groups else None)
    known = ["coherence"] * bool(annotations) + ["agreement"] * has_groups
    measure = [*known, "stability"][0]
    count, size = matrix.shape if axis == "rows" else matrix.shape[::-1]
    # Annotations find unnamed items by their positions from 0 in the caller's matrix.
    names = matrix.names(axis) or tuple(map(str, matrix.numbers(axis) - 1))
    matrix = replace(matrix, groups=None, **{f"{axis[:-1]}_names": names})  # type: ignore[arg-type]
    if annotations and not {pair[0] for pair in annotations} & set(names):
        raise InputError(
            f"no annotated item is among the {axis}, such as {names[0]!r}", "annotations"
        )

    def trial(fit: Fit, repeat: int) -> dict[str, float]:
        rng = call.context.rng(repeat)

        def cluster(items: Ints, values: Ints, **more: object) -> tuple[Ints, Result]:
            part = part_of(matrix, *((items, values) if axis == "rows" else (values, items)))
            result, labels = fit(part, k=k, axis=axis, assign_all=True, **more), np.full(count, -1)
            labels[items] = result.arrays["labels"].values
            return labels, result

        def some(whole: int) -> Ints:
            return np.sort(rng.permutation(whole)[: int(np.ceil(_SHARE_RESAMPLED * whole))])

        if size >= _FEWEST_VALUES_TO_HALVE:
            halves = [
                (np.arange(count), np.sort(h)) for h in np.array_split(rng.permutation(size), 2)
            ]
            resampled = (np.arange(count), some(size))
        else:
            *halves, resampled = [(some(count), np.arange(size)) for _ in range(3)]
        first, second = (cluster(*half)[0] for half in halves)
        scores = {"stability": _agreement(first, second), "k": (first.max() + second.max()) / 2 + 1}
        if known:
            labels, result = cluster(*resampled, annotations=annotations)
            if annotations:
                coherence = np.ma.masked_invalid(result.arrays["coherence"].values)
                scores["coherence"] = float(coherence.mean()) if coherence.count() else 0.0
            if has_groups:
                codes = np.unique(groups, return_inverse=True)[1]
                scores["agreement"] = _agreement(labels, np.where(groups == "", -1, codes))
        return {"score": scores[measure], **scores}

    halved = "disjoint halves of each item's values"
    notes = [
        f"The {axis} are clustered. Stability is the adjusted Rand index between the clusters of "
        f"{halved if size >= _FEWEST_VALUES_TO_HALVE else 'two samples of the items'}."
    ]
    if k is None:
        notes.append(
            "Each method chose its own k, which moves its score. Give `k` to hold it fixed."
        )
    return Contest(measure, True, trial, ("stability", *known, "k"), notes=notes)


def _agreement(first: Ints, second: Ints) -> float:
    """Over the items that both label. One cluster for all is no finding, however stable."""
    both = (first >= 0) & (second >= 0)
    if min(len(np.unique(labels[both])) for labels in (first, second)) < 2:
        return 0.0
    return float(adjusted_rand_score(first[both], second[both]))
