"""The independent units of each comparison, as in the strata of a split-plot analysis.

A comparison within subjects has the subject as a fixed effect. One between subjects is made on a
summary of each subject's samples. So each feature has a variance of its own in each stratum, and
no correlation has to be the same in all features.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from arraywise_core import Bools, Floats, InputError, Ints, Matrix
from arraywise_plugins.differential.design import Design, Model, is_hidden
from arraywise_plugins.differential.experiment import Experiment, listed
from arraywise_plugins.differential.regression import Noise, Regression
from arraywise_plugins.missingness.blocks import members_of

# Where fewer of a comparison's subjects are on both of its sides, the others say more than they do.
_LEAST_PAIRED = 0.25


@dataclass(frozen=True)
class Stratum:
    comparisons: Ints
    design: Design
    """Of the units."""
    shares: Floats
    """Samples by units: the weights of each unit's mean."""
    within: Model
    """The design, with the units as its blocks."""
    named_by: tuple[str, ...]
    """The covariates that define the units, if any do."""

    @property
    def has_samples_as_units(self) -> bool:
        return bool(np.array_equal(self.shares, np.eye(len(self.shares))))

    def of_units(self, matrix: Matrix) -> tuple[Matrix, Bools]:
        """The units' means in the rows that have any, and those rows."""
        if self.has_samples_as_units:
            return matrix, np.ones(len(matrix.values), bool)
        means, at_random, batches = self.means(matrix.values), None, None
        rows = np.asarray(~np.isnan(means).all(axis=1))
        if matrix.at_random is not None:
            at_random = ((matrix.at_random @ self.shares > 0) & np.isnan(means))[rows]
        if matrix.batches is not None:
            codes = _labels(np.unique(matrix.batches, return_inverse=True)[1], self.shares)
            batches = None if codes is None else tuple(map(str, codes))
        return Matrix(means[rows], at_random=at_random, batches=batches), rows

    def means(self, values: Floats) -> Floats:
        """A gap moves no mean by what the design says of that sample, such as its time or batch:
        this is Yates's missing plot."""
        if self.has_samples_as_units:
            return values
        is_gap, effects = np.isnan(values), np.zeros(values.shape)
        rows = is_gap.any(axis=1)
        if self.within.basis.size and rows.any():
            fits = Regression(self.within, Noise.independent(values.shape[1])).fit(values[rows])
            effects[rows] = fits.coefficients @ self.within.basis.T
        with np.errstate(invalid="ignore"):
            means = np.where(is_gap, 0, values - effects) @ self.shares / (~is_gap @ self.shares)
        return np.asarray(means + effects @ self.shares)


def strata_of(experiment: Experiment, replicates: Ints | None = None) -> list[Stratum]:
    """Samples with one number in `replicates` are one measurement, repeated."""
    size = len(experiment.tested)
    named_by = [_nested(experiment, c) for c in range(len(experiment.comparisons))]
    plans: dict[tuple[tuple[str, ...], bytes], tuple[Ints, Bools, list[int]]] = {}
    for c, names in enumerate(named_by):
        unit, taken = np.arange(size) if replicates is None else replicates, np.ones(size, bool)
        if names:
            members = np.hstack([members_of(experiment.categories[name]) for name in names])
            unit = connected_components(members @ members.T)[1].astype(np.int64)
            taken = _summarised(experiment, unit, experiment.sides[:, c])
        plans.setdefault((names, taken.tobytes()), (unit, taken, []))[2].append(c)
    return [_stratum(experiment, names, *plan) for (names, _), plan in plans.items()]


def _nested(experiment: Experiment, comparison: int) -> tuple[str, ...]:
    """The categories that lie within the sides of a comparison, all or nearly all of them."""
    side, weights = experiment.sides[:, comparison], experiment.weights[:, [comparison]]
    names = []
    for name, codes in experiment.categories.items():
        up, down = (set(codes[at]) for at in (side > 0, side < 0))
        if min(len(up - down), len(down - up)) > 1:
            is_nested = len(up & down) < _LEAST_PAIRED * len(up | down)
        else:
            is_nested = False
        if is_nested or is_hidden([experiment.tested, experiment.terms[name]], weights)[0]:
            names.append(name)
    return tuple(names)


def _summarised(experiment: Experiment, unit: Ints, side: Floats) -> Bools:
    """The samples in each unit's mean: those on one side of the comparison. A unit that is on
    neither still shows the noise, by the samples of its first group."""
    taken = np.zeros(len(unit), bool)
    smaller = min((side > 0, side < 0), key=lambda at: len(set(unit[at])))
    group = experiment.members.argmax(axis=1)
    for own in members_of(unit).T > 0:
        choices = own & smaller, own & (side != 0), own & (group == group[own].min())
        taken |= next(choice for choice in choices if choice.any())
    return taken


def _stratum(
    experiment: Experiment, named_by: tuple[str, ...], unit: Ints, taken: Bools, which: list[int]
) -> Stratum:
    shares = members_of(unit) * taken[:, None]
    shares /= shares.sum(axis=0)
    terms = {name: term for name, term in experiment.terms.items() if name not in named_by}
    columns = np.hstack([experiment.tested, *terms.values()])
    tested, weights = shares.T @ experiment.tested, experiment.weights[:, which]
    for c in np.flatnonzero(is_hidden([columns], weights)):
        at_fault = _at_fault(experiment.tested, terms, weights[:, [c]])
        raise _confounded(experiment.comparisons[which[c]], at_fault)
    # Means that should be 0 must be so exactly, or they would be scaled up into a column.
    terms = {name: _rounded_to_zero(shares.T @ term, term) for name, term in terms.items()}
    for c in np.flatnonzero(is_hidden([tested, *terms.values()], weights)):
        raise _confounded(experiment.comparisons[which[c]], list(named_by or terms), named_by)
    codes = (_labels(v, shares) for name, v in experiment.categories.items() if name in terms)
    design = Design.of(
        tested,
        np.hstack([tested[:, :0], *terms.values()]),
        weights,
        shares.T @ experiment.members > 0,
        [found for found in codes if found is not None],
    )
    if not design.model.residual_df:
        if named_by:
            raise _confounded(experiment.comparisons[which[0]], list(named_by), named_by)
        what = "columns of the design" if experiment.has_design else "groups"
        beside = f" and the covariates {listed(list(terms))}" if terms else ""
        raise InputError(
            f"there are no replicates: the {what} ({listed(experiment.names)}){beside} use up "
            f"all {len(tested)} samples, and leave none to measure the noise",
            "samples" if terms else "groups",
        )
    return Stratum(np.array(which), design, shares, Model.of(columns, unit), named_by)


def _rounded_to_zero(means: Floats, term: Floats) -> Floats:
    return np.where(np.abs(means) > 1e-10 * np.abs(term).max(initial=0), means, 0)


def _labels(codes: Ints, shares: Floats) -> Ints | None:
    first, (samples, units) = codes[shares.argmax(axis=0)], np.nonzero(shares)
    return first if np.array_equal(first[units], codes[samples]) else None


def _at_fault(tested: Floats, terms: dict[str, Floats], weights: Floats) -> list[str]:
    """A smallest set of covariates that hides the comparison."""
    at_fault = dict(terms)
    for name in terms:
        others = [columns for other, columns in at_fault.items() if other != name]
        if is_hidden([tested, *others], weights)[0]:
            del at_fault[name]
    return list(at_fault)


def _confounded(comparison: str, at_fault: list[str], units: tuple[str, ...] = ()) -> InputError:
    reason = "the design is confounded"
    if units:
        reason += f", with too few categories of {listed(units)} to serve as replicates"
    return InputError(
        f"{reason}: the comparison {comparison!r} cannot be told apart from {listed(at_fault)}",
        "samples",
    )
