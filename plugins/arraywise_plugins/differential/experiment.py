"""The experiment as the caller described it: groups and covariates, or a design matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arraywise_core import Bools, Floats, InputError, Ints, LimitError, Matrix
from arraywise_plugins.differential.contrasts import read_contrasts
from arraywise_plugins.differential.design import TOLERANCE, lengths, sides_of
from arraywise_plugins.differential.options import MOST_COMPARISONS, DifferentialOptions
from arraywise_plugins.tools.groups import group_codes


@dataclass(frozen=True)
class Experiment:
    """Everything here is about the samples that are `used`."""

    used: Bools
    groups: list[str]
    members: Bools
    """Samples by groups."""
    has_design: bool
    names: list[str]
    tested: Floats
    """Samples by `names`: the groups, or the columns of the design."""
    comparisons: list[str]
    weights: Floats
    """`names` by comparisons."""
    sides: Floats
    """Samples by comparisons: how far each sample moves when the difference grows by 1."""
    terms: dict[str, Floats]
    """Each covariate's columns."""
    categories: dict[str, Ints]
    """The codes of the covariates that are not numbers."""
    notes: list[str]

    @property
    def columns(self) -> Floats:
        return np.hstack([self.tested, *self.terms.values()])

    def levels_for(self, differences: Floats) -> Floats:
        """The samples' levels, with mean 0, that best give these in the comparisons."""
        contrasts = self.sides / (self.sides**2).sum(axis=0)
        levels = np.linalg.lstsq(contrasts.T, differences, rcond=TOLERANCE)[0]
        return np.asarray(levels - levels.mean())


def experiment_of(matrix: Matrix, options: DifferentialOptions) -> Experiment:
    used = np.asarray(~np.isnan(matrix.values).all(axis=0))
    notes = _left_out(matrix, ~used, "Nothing is observed in")
    table = dict(matrix.samples or {})
    groups, codes = ["all"], np.zeros(len(used), np.int64)
    if matrix.groups is not None or options.design is None:
        groups, codes = _groups(matrix, options)
        notes += _left_out(matrix, used & (codes < 0), "No group is given for")
        used &= codes >= 0
    members = codes[used, None] == np.arange(len(groups))

    if options.design is None:
        if empty := [g for g, size in zip(groups, members.sum(axis=0), strict=True) if not size]:
            raise InputError(f"nothing is observed in the group {empty[0]!r}", "groups")
        names, tested = groups, members.astype(float)
    else:
        names = options.design
        tested = np.column_stack([_design_column(matrix, table, n, used) for n in names])
        _refuse_dependent(names, tested)
    if matrix.batches is not None:
        table["batches" + "_" * ("batches" in table)] = np.array(matrix.batches, dtype=object)
    terms = {name: _term(matrix, name, table[name], used, notes) for name in sorted(table)}
    comparisons, weights = _comparisons(names, options)
    return Experiment(
        used,
        groups,
        members,
        options.design is not None,
        names,
        tested,
        comparisons,
        weights,
        sides_of(tested, weights),
        terms,
        {
            name: np.unique(table[name][used], return_inverse=True)[1]
            for name in terms
            if table[name].dtype.kind != "f"
        },
        notes,
    )


def _left_out(matrix: Matrix, which: Bools, reason: str) -> list[str]:
    if not which.any():
        return []
    return [f"{reason} {matrix.describe('columns', np.flatnonzero(which))}: left out."]


def _groups(matrix: Matrix, options: DifferentialOptions) -> tuple[list[str], Ints]:
    present = group_codes(matrix)[0]
    if options.pair is not None:
        group_codes(matrix, options.pair)
    first = [group for group in options.order or () if group in present]
    return group_codes(matrix, [*first, *present])


def _comparisons(names: list[str], options: DifferentialOptions) -> tuple[list[str], Floats]:
    """Their names, and their weights on the groups or on the columns of the design."""
    unit = np.eye(len(names))
    if options.contrasts is not None:
        return read_contrasts(options.contrasts, options.contrast_names, names)
    if options.pair is not None:
        if unknown := [name for name in options.pair if name not in names]:
            raise InputError(f"the design has no column {unknown[0]!r}", "pair")
        pairs = [(names.index(options.pair[1]), names.index(options.pair[0]))]
    elif options.design is not None:
        return [names[-1]], unit[:, -1:]
    elif len(names) * (len(names) - 1) // 2 > MOST_COMPARISONS:
        raise LimitError(
            f"{len(names)} groups make more than {MOST_COMPARISONS} pairs; choose with the "
            "option `pair` or `contrasts`",
            "groups",
        )
    else:
        pairs = list(combinations(range(len(names)), 2))
    weights = np.column_stack([unit[later] - unit[earlier] for earlier, later in pairs])
    return [f"{names[later]} - {names[earlier]}" for earlier, later in pairs], weights


def _design_column(
    matrix: Matrix, table: dict[str, NDArray[Any]], name: str, used: Bools
) -> Floats:
    if name not in table:
        raise InputError(f"the table of samples has no column {name!r} for the design", "design")
    entries = table.pop(name)
    if entries.dtype.kind != "f":
        raise InputError(f"the column {name!r} of the design must hold numbers", "design")
    _refuse_unknown(matrix, name, used & ~np.isfinite(entries))
    return np.asarray(entries[used], float)


def _term(
    matrix: Matrix, name: str, entries: NDArray[Any], used: Bools, notes: list[str]
) -> Floats:
    """A covariate's columns: a number about its mean, or each category but the first."""
    is_number = entries.dtype.kind == "f"
    _refuse_unknown(matrix, name, used & (~np.isfinite(entries) if is_number else entries == ""))
    distinct, codes, sizes = np.unique(entries[used], return_inverse=True, return_counts=True)
    if not is_number or len(distinct) == 1:
        return np.asarray(codes[:, None] == np.arange(1, len(distinct)), float)
    if len(distinct) > 2 and sizes.min() > 1 and (distinct % 1 == 0).all():
        notes.append(
            f"The covariate {name!r} holds numbers, so it is fitted as a slope. If they are "
            "labels, give them as text."
        )
    return np.asarray(entries[used] - entries[used].mean(), float)[:, None]


def _refuse_unknown(matrix: Matrix, name: str, unknown: Bools) -> None:
    if unknown.any():
        where = matrix.describe("columns", np.flatnonzero(unknown))
        raise InputError(f"{name!r} has no usable value for {where}", "samples")


def _refuse_dependent(names: Sequence[str], columns: Floats) -> None:
    from scipy.linalg import null_space

    ties = null_space(columns / lengths(columns), rcond=TOLERANCE)
    if at_fault := [name for name, tie in zip(names, ties, strict=True) if tie @ tie > TOLERANCE]:
        raise InputError(
            f"the design is confounded: its columns {listed(at_fault)} are linearly dependent",
            "design",
        )


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return ", ".join(map(repr, names[:10])) + more
