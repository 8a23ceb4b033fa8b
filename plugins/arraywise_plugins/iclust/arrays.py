"""Array types that the kernels share, and ways to go through many rows."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from arraywise_core import Ints
from arraywise_plugins.jit import frozen

Singles: TypeAlias = NDArray[np.float32]
Positions: TypeAlias = NDArray[np.int32]
Codes: TypeAlias = NDArray[np.int8]
"""Each cell's bin, or -1 where it is missing."""

_CACHE_LINE = 64
_CELLS_IN_CHUNK = 1 << 22


def aligned(codes: Codes) -> Codes:
    """A C-ordered copy that starts on a cache line, which makes vector loads faster."""
    buffer = np.empty(codes.size + _CACHE_LINE, np.int8)
    start = -buffer.ctypes.data % _CACHE_LINE
    copy = buffer[start : start + codes.size].reshape(codes.shape)
    copy[...] = codes
    return copy


def chunks(rows: int, width: int) -> Iterator[slice]:
    """At least one, and each small enough that its temporary arrays do not matter."""
    step = max(_CELLS_IN_CHUNK // max(width, 1), 1)
    return (slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step))


def by_chunks(function: Callable[[slice], NDArray[Any]], rows: int, width: int) -> NDArray[Any]:
    first, *others = chunks(rows, width)
    found = function(first)
    if not others:
        return found
    whole = np.empty((rows, *found.shape[1:]), found.dtype)
    whole[first] = found
    for part in others:
        whole[part] = function(part)
    return whole


def members_of(labels: NDArray[Any], k: int) -> list[Ints]:
    # numpy sorts short integers by radix, in linear time.
    order = np.argsort(labels.astype(np.int16) if k < 1 << 15 else labels, kind="stable")
    ends = np.searchsorted(labels[order], np.arange(k + 1)).tolist()
    return [order[start:end] for start, end in pairwise(ends)]


def parts_of(graph: csr_array) -> tuple[Ints, Positions, Singles]:
    """Where each row ends, and its links' columns and weights, in the types that kernels take."""
    return (
        frozen(graph.indptr.astype(np.int64)),
        frozen(graph.indices.astype(np.int32, copy=False)),
        frozen(graph.data.astype(np.float32, copy=False)),
    )
