"""Row-wise work on large arrays, a slab at a time.

The engine touches whole matrices only through these functions. That keeps its temporaries small,
and lets the same code serve a Dask array that no single process could hold.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arraywise_core.errors import LimitError
from arraywise_core.matrix import Matrix

T = TypeVar("T")

_CELLS_IN_SLAB = 1 << 17


def is_lazy(array: object) -> bool:
    return hasattr(array, "__dask_graph__")


def in_memory(matrix: Matrix, memory_limit: int) -> Matrix:
    if is_lazy(matrix.values) and matrix.values.nbytes > memory_limit:
        raise LimitError(
            f"this call needs the whole matrix in memory: {matrix.values.nbytes / 1e9:.1f} GB, "
            f"where at most {memory_limit / 1e9:.1f} GB fit",
            "matrix",
        )
    at_random = None if matrix.at_random is None else np.asarray(matrix.at_random)
    return replace(matrix, values=np.asarray(matrix.values), at_random=at_random)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """C-ordered and unwritable, without touching the flags of the caller's array."""
    if is_lazy(array):
        return array
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def scan_rows(function: Callable[..., T], *arrays: NDArray[Any]) -> list[T]:
    """`function` of each slab of the arrays, in row order."""
    if any(map(is_lazy, arrays)):
        from arraywise_server.dask.lazy import scan_lazy_rows

        return scan_lazy_rows(function, *arrays)
    return [function(*(a[rows] for a in arrays)) for rows in _slabs(*arrays)]


def map_rows(
    function: Callable[..., NDArray[Any]],
    *arrays: NDArray[Any],
    columns: int | None = None,
    dtype: DTypeLike = np.float64,
    reuse: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """Stack `function` of each slab. The output has the first array's shape, or `columns`.

    `reuse` is an array of that shape and type that is no longer needed, and may be overwritten.
    """
    shape = arrays[0].shape if columns is None else (len(arrays[0]), columns)
    if any(map(is_lazy, arrays)):
        from arraywise_server.dask.lazy import map_lazy_rows

        return map_lazy_rows(function, arrays, shape[1], dtype)
    stacked = reuse if reuse is not None and reuse.flags.writeable else np.empty(shape, dtype)
    for rows in _slabs(stacked, *arrays):
        stacked[rows] = function(*(a[rows] for a in arrays))
    return stacked


def all_finite(array: NDArray[Any]) -> bool:
    return all(scan_rows(lambda slab: bool(np.isfinite(slab).all()), array))


def _slabs(*arrays: NDArray[Any]) -> Iterator[slice]:
    rows = len(arrays[0])
    step = max(1, _CELLS_IN_SLAB * rows // max(1, *(a.size for a in arrays)))
    return (slice(start, start + step) for start in range(0, rows, step))
