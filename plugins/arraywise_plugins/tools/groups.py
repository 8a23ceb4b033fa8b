"""What the tools that work on labelled samples, or on their markers, share."""

from collections.abc import Sequence

import numpy as np

from arraywise_core import Bools, Floats, InputError, Ints, Matrix


def group_codes(matrix: Matrix, chosen: Sequence[str] | None = None) -> tuple[list[str], Ints]:
    """The groups in order of appearance, or as `chosen`, and each column's; -1 for none."""
    if matrix.groups is None:
        raise InputError("`groups` must be given, with one label for each column", "groups")
    present = [group for group in dict.fromkeys(matrix.groups) if group]
    if unknown := [group for group in chosen or () if group not in present]:
        listed = ", ".join(map(repr, present))
        raise InputError(f"there is no group {unknown[0]!r}; the groups are: {listed}", "groups")
    names = list(dict.fromkeys(chosen or present))
    if len(names) < 2:
        raise InputError(f"at least 2 different groups are needed, not {len(names)}", "groups")
    code = {name: i for i, name in enumerate(names)}
    return names, np.array([code.get(group, -1) for group in matrix.groups])


def read_markers(matrix: Matrix) -> tuple[Floats, Bools]:
    """Samples by components, and which samples have markers. The matrix has them transposed."""
    seen = ~np.isnan(matrix.values)
    placed = np.asarray(seen.any(axis=0))
    if len(partial := np.flatnonzero(placed & ~seen.all(axis=0))):
        raise InputError(
            f"there are gaps in {matrix.describe('columns', partial)}; this takes the column "
            "markers of a robust SVD, with one row for each component",
            "matrix",
        )
    return matrix.values.T, placed
