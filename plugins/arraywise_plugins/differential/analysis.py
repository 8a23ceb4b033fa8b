"""The test from end to end: levels, the observed cells, the gaps, and the result."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Array, Bools, Findings, Floats, InputError, Ints, Matrix, ToolCall
from arraywise_core.multiple_testing import false_discovery_rates
from arraywise_plugins.differential.causes import are_low_values
from arraywise_plugins.differential.counts import Counts
from arraywise_plugins.differential.design import span
from arraywise_plugins.differential.experiment import Experiment, experiment_of
from arraywise_plugins.differential.gaps import Gaps
from arraywise_plugins.differential.joining import Tests, any_difference, join, simes
from arraywise_plugins.differential.levels import at_floor
from arraywise_plugins.differential.loading import Loading
from arraywise_plugins.differential.notes import on_alignment, on_gaps, on_loading, on_units
from arraywise_plugins.differential.observed import Observed, compare_observed
from arraywise_plugins.differential.options import DifferentialOptions
from arraywise_plugins.differential.replicates import find_replicates
from arraywise_plugins.differential.strata import Stratum, strata_of

_RATE = 0.05
# Drift may add this multiple of a typical squared standard error, over the residual degrees of
# freedom. Among many replicates it would show as shared noise, so there the rest is biology.
_MOST_DRIFT, _MOST_WITHOUT_GAPS = 12.0, 2.0
_ROWS_WITH_GAPS = 0.05


@dataclass(frozen=True)
class _Tested:
    """What a stratum says, in the rows and samples of the whole experiment."""

    tests: Tests
    p_any: Floats
    outlying: Bools
    observed: Observed
    are_gaps_random: bool
    lost: Ints
    """By comparison: the number of rows whose absence is put down to its run."""


def analyse(matrix: Matrix, options: DifferentialOptions, call: ToolCall) -> Findings:
    experiment = experiment_of(matrix, options)
    strata, used = strata_of(experiment), experiment.used
    values, notes = matrix.values[:, used], list(experiment.notes)
    seen = ~np.isnan(values)
    rows = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    if not rows.any():
        raise InputError("no row has two different values, so nothing can be tested", "matrix")
    counts = None
    if call.transform == "log2":
        counts = Counts.find(np.asarray(call.request.matrix.values), matrix.values)
    values, levels = values[rows], np.zeros(values.shape[1])
    # A count of zero has its share of noise, but a value that was raised to a floor has none.
    is_clipped = 2 * at_floor(values).sum(axis=1) >= seen[rows].sum(axis=1)
    is_clipped &= not (counts and counts.offset)
    loading = Loading(values, counts, call.transform == "log2" and _is_closed(values, counts))
    first = loading.among_replicates(experiment) if options.level else None
    if first is not None:
        levels, values = first, loading.without(first)
    if options.shared_noise and not all(stratum.named_by for stratum in strata):
        replicates = find_replicates(values, experiment.tested, span(experiment.columns))
        if replicates is not None:
            strata = strata_of(experiment, replicates)
    order = np.argsort(np.concatenate([stratum.comparisons for stratum in strata]))

    def by_comparison(parts: Iterable[NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate(list(parts), axis=-1)[..., order]

    variances = None
    if first is not None:
        offsets, variances, surprises = by_comparison(
            np.array(loading.between_sides(levels, stratum)) for stratum in strata
        )
        levels = levels + experiment.levels_for(offsets)
        values = loading.without(levels)
        notes += on_loading(surprises, levels, experiment)
    elif options.level:
        notes.append("So few features do not show the samples' levels, so none were removed.")
    notes += on_units(strata, experiment, matrix)

    part = _part(matrix, values, rows, used)
    most_drift = _most_drift(options, counts is not None, np.mean(~seen[rows].all(axis=1)))
    found = []
    for done, stratum in enumerate(strata):
        call.context.progress("testing", 0.1 + 0.8 * done / len(strata))
        own = None if variances is None else variances[stratum.comparisons]
        found.append(_test(part, stratum, options, most_drift, is_clipped, own))

    tests = Tests(*map(by_comparison, zip(*(vars(f.tests).values() for f in found), strict=True)))
    alignments = [alignment for f in found for alignment in f.observed.alignments]
    notes += on_alignment([alignments[c] for c in order], experiment)
    lost = by_comparison(f.lost for f in found)
    notes += on_gaps(any(f.are_gaps_random for f in found), lost, experiment)
    leftover = experiment.levels_for(by_comparison(f.observed.offsets for f in found))
    values, levels = values - leftover, levels + leftover

    arrays = _by_feature(tests, simes(np.column_stack([f.p_any for f in found])), rows, experiment)
    outlying = _among(_among(np.any([f.outlying for f in found], axis=0), rows).T, used).T
    levelled = matrix.values - np.nan_to_num(_among(levels, used))
    levelled[np.ix_(rows, used)] = values
    # A sample has the precision of its unit, in the strata that use it.
    members = np.hstack([stratum.shares > 0 for stratum in strata])
    precisions = 1 / np.concatenate([f.observed.sample_variances for f in found])
    weights = members @ precisions / np.maximum(members.sum(axis=1), 1)
    units = by_comparison(np.repeat(s.shares.shape[1], len(s.comparisons)) for s in strata)
    arrays |= {
        "levelled": Array(levelled, ("row", "column")),
        "average": Array(_among(np.nanmean(values, axis=1), rows), ("row",)),
        "seen": Array(seen.astype(np.int32) @ experiment.members, ("row", "group")),
        "outlying_cells": Array(outlying, ("row", "column")),
        "sample_levels": Array(_among(levels, used), ("column",)),
        "sample_weights": Array(_among(weights, used), ("column",)),
        "inflation": Array(by_comparison(f.observed.inflation for f in found), ("comparison",)),
        "units": Array(units, ("comparison",)),
    }
    is_single = len(experiment.comparisons) == 1
    return Findings(
        values={
            "groups": list(experiment.groups),
            "comparisons": list(experiment.comparisons),
            "comparison": experiment.comparisons[0] if is_single else "any difference",
            "discoveries": int((arrays["q_value"].values < _RATE).sum()),
        },
        arrays=arrays,
        names={"group": tuple(experiment.groups), "comparison": tuple(experiment.comparisons)},
        notes=notes,
    )


def _test(
    matrix: Matrix,
    stratum: Stratum,
    options: DifferentialOptions,
    most_drift: float,
    is_clipped: Bools,
    level_variances: Floats | None,
) -> _Tested:
    (units, rows), design = stratum.of_units(matrix), stratum.design
    most_drift /= design.model.residual_df
    observed = compare_observed(
        units.values, design, options, most_drift, is_clipped[rows], level_variances
    )
    has_gaps = np.asarray(np.isnan(units.values).any(axis=1))
    gaps, is_low = None, options.censored
    if has_gaps.any() and is_low is None:
        is_low = are_low_values(units, observed, design)
    if has_gaps.any() and is_low is not False and np.isfinite(observed.sd).all():
        gaps = Gaps.of(units, observed.sd, design)
    tests, lost = join(observed, gaps, design, None if options.censored else bool(is_low))
    outlying = _among(observed.outlying, rows)
    if not stratum.has_samples_as_units:
        outlying = (outlying @ stratum.shares.T > 0) & ~np.isnan(matrix.values)
    return _Tested(
        Tests(*(_among(array, rows) for array in vars(tests).values())),
        _among(any_difference(observed, tests, has_gaps), rows),
        outlying,
        observed,
        is_low is False and options.censored is None,
        lost,
    )


def _most_drift(options: DifferentialOptions, is_counts: bool, rows_with_gaps: float) -> float:
    """No data can tell drift from small changes in most features, so the kind of data decides.

    Drift is the mark of samples that are measured one by one, as in label-free mass spectrometry,
    and those have gaps. Sequenced or multiplexed samples are measured together.
    """
    if options.drift is not None:
        return _MOST_DRIFT * options.drift
    if is_counts or not options.shared_noise:
        return 0.0
    return float(np.interp(rows_with_gaps, [0, _ROWS_WITH_GAPS], [_MOST_WITHOUT_GAPS, _MOST_DRIFT]))


def _is_closed(values: Floats, counts: Counts | None) -> bool:
    totals = np.nansum(np.exp2(values) - (counts.offset if counts else 0), axis=0)
    return bool(np.ptp(totals) < 0.01 * totals.mean())


def _part(matrix: Matrix, values: Floats, rows: Bools, used: Bools) -> Matrix:
    """`values`, with what `matrix` says of the gaps in those rows and samples."""
    at_random, batches = matrix.at_random, matrix.batches
    return Matrix(
        values,
        at_random=None if at_random is None else at_random[rows][:, used],
        batches=batches and tuple(batches[j] for j in np.flatnonzero(used)),
    )


def _among(part: NDArray[Any], where: Bools) -> NDArray[Any]:
    """`part` in its place along the first axis, with NaN or False elsewhere."""
    whole = np.full((len(where), *part.shape[1:]), False if part.dtype == bool else np.nan)
    whole[where] = part
    return whole


def _by_feature(
    tests: Tests, p_any: Floats, rows: Bools, experiment: Experiment
) -> dict[str, Array]:
    difference, se, p_values, on_off, p_value = (
        _among(array, rows)
        for array in (tests.difference, tests.se, tests.p_value, tests.on_off, p_any)
    )
    best = np.arange(len(rows)), np.nan_to_num(p_values, nan=2).argmin(axis=1)
    main = {
        "difference": difference[best],
        "se": se[best],
        "p_value": p_value,
        "q_value": false_discovery_rates(p_value),
        "on_off": on_off[best],
    }
    if len(experiment.comparisons) > 1:
        names = np.array(experiment.comparisons, object)
        main["strongest"] = np.where(np.isnan(p_value), "", names[best[1]])
    each = {
        "differences": difference,
        "standard_errors": se,
        "p_values": p_values,
        "q_values": np.column_stack([false_discovery_rates(column) for column in p_values.T]),
        "on_offs": on_off,
    }
    return {
        **{name: Array(array, ("row",)) for name, array in main.items()},
        **{name: Array(array, ("row", "comparison")) for name, array in each.items()},
    }
