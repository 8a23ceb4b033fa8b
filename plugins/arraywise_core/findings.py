"""What a plugin returns. Only the positional fields of each class are required."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from arraywise_core.matrix import Bools, Floats
from arraywise_core.options import Value

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Array:
    """Doubles, integers, booleans or text, with a name for each dimension.

    Dimensions called "row" and "column" run over the input's rows and columns: the engine puts
    back those that it set aside, and clients attach their names. "one" has length 1 and is there
    for broadcasting. Any other name is free.
    """

    values: NDArray[Any]
    dims: tuple[str, ...]


def field_of(name: str, array: Array) -> str:
    """An array's own name, unless it is one-dimensional and named "table.column"."""
    return name.partition(".")[0] if len(array.dims) == 1 else name


def table(
    name: str, dim: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]
) -> dict[str, Array]:
    """The arrays that reach clients as one data frame."""
    return {
        f"{name}.{column}": Array(np.array(entries), (dim,))
        for column, entries in zip(columns, zip(*rows, strict=True), strict=True)
    }


@dataclass(kw_only=True)
class Findings:
    """Anything beyond the core of a result. It reaches every client under the same name."""

    values: dict[str, Value] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    """One-dimensional arrays named "table.column" become the columns of a data frame."""
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Names along dimensions of the plugin's own."""
    notes: list[str] = field(default_factory=list)
    """What was set aside or decided, and why, in sentences for the user."""
    converged: bool = True
    state: dict[str, NDArray[Any]] = field(default_factory=dict)
    """What the plugin needs in order to work on new data. It comes back as `Model.arrays`."""


@dataclass
class Imputation(Findings):
    completed: Floats
    """The matrix with every gap filled. The engine restores the observed cells."""
    sd: Floats | None = None
    """The standard deviation of each fill."""


@dataclass
class Decomposition(Findings):
    """The fit is `center + u @ diag(d) @ v.T`."""

    u: Floats
    d: Floats
    v: Floats
    center: Floats | None = None
    """Of shape (rows, 1), (1, columns) or (1, 1)."""
    outlying_cells: Bools | None = None
    outlying_rows: Bools | None = None
    outlying_columns: Bools | None = None
    column_center: Floats | None = None
    """A level for each column, where `center` has one for each row as well."""


@dataclass
class Clustering(Findings):
    membership: "Floats | csr_array"
    """Items by clusters; each row sums to 1, or for an item in no cluster is all NaN, or if sparse
    empty. Where there are no clusters, it has no columns."""
    profiles: Floats | None = None
    """The matrix as it was clustered, if the plugin corrected it. The summaries then use this."""
