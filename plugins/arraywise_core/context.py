"""What a plugin is given besides its data: a seed, progress, and parallel work.

Parallel work runs on threads here and on Dask workers on a cluster. A function handed over must
therefore be importable, take all it needs as arguments, and not use the context itself. BLAS has
one thread during a job, so that no result depends on the number of cores.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arraywise_core.calls import Progress
from arraywise_core.matrix import Bools, Floats, Matrix

T = TypeVar("T")

_FEWEST_CELLS_IN_BLOCK = 1 << 15
_MOST_CELLS_IN_BLOCK = 1 << 19
_USUAL_BLOCK_COUNT = 8


@dataclass
class Block:
    """Consecutive rows that stay where they are for a whole job."""

    start: int
    values: Floats
    """Read-only and C-ordered."""
    at_random: Bools | None = None
    state: dict[str, Any] = field(default_factory=dict)
    """Kept between calls. Replace an entry rather than write into an earlier call's array: a
    cluster repeats a call when it loses a worker."""

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + len(self.values))


class RowBlocks(ABC):
    """A matrix cut into blocks. Each method calls `function(block, *shared)` on all of them."""

    @abstractmethod
    def stream(self, function: Callable[..., T], *shared: Any) -> Iterator[T]:
        """Yield what the calls return, in row order. Read it to the end."""

    @abstractmethod
    def collect(
        self,
        function: Callable[..., NDArray[Any]],
        *shared: Any,
        row_shape: tuple[int, ...],
        dtype: DTypeLike = np.float64,
    ) -> NDArray[Any]:
        """Stack a result of `row_shape` for each row, without changing any state.

        This is for large outputs: for a lazy matrix it is a Dask array, still on the workers.
        """

    @abstractmethod
    def assign(self, **arrays: NDArray[Any]) -> None:
        """Put each block's own rows of these arrays into its state, under the same names.

        As a shared argument, an entry for every row would travel whole to every worker.
        """

    def map(self, function: Callable[..., T], *shared: Any) -> list[T]:
        return list(self.stream(function, *shared))

    def sum(self, function: Callable[..., T], *shared: Any) -> T:
        """Add up what the calls return: anything with `+`, or tuples of such things."""
        total: T = reduce(add_parts, self.stream(function, *shared))
        return total


def add_parts(left: Any, right: Any) -> Any:
    if not isinstance(left, tuple):
        return left + right
    parts = [add_parts(a, b) for a, b in zip(left, right, strict=True)]
    return type(left)(*parts) if hasattr(left, "_fields") else tuple(parts)


def block_slices(shape: tuple[int, int]) -> list[slice]:
    """Cut by shape alone, so that sums are the same on any number of threads or workers."""
    rows, cells = shape[0], shape[0] * shape[1]
    count = min(_USUAL_BLOCK_COUNT, cells // _FEWEST_CELLS_IN_BLOCK)
    count = min(max(count, -(-cells // _MOST_CELLS_IN_BLOCK)), rows)
    return even_slices(slice(0, rows), max(1, count - count % 2))


def subdivided(slices: Iterable[slice], most_rows: int | None) -> list[slice]:
    if most_rows is None:
        return list(slices)
    return [
        part for s in slices for part in even_slices(s, max(1, -((s.start - s.stop) // most_rows)))
    ]


def even_slices(whole: slice, count: int) -> list[slice]:
    bounds = (whole.start + (whole.stop - whole.start) * i // count for i in range(count + 1))
    return [slice(start, stop) for start, stop in pairwise(bounds)]


@dataclass
class Context(ABC):
    seed: int
    threads: int
    memory_limit: int
    """Bytes that this job may use. Raise `LimitError` before starting on more."""
    progress: Progress

    def rng(self, *keys: int) -> np.random.Generator:
        """A generator of its own for each tuple of keys, such as a restart's number."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=keys))

    @abstractmethod
    def stream(self, function: Callable[..., T], items: Iterable[Any], *shared: Any) -> Iterator[T]:
        """Yield `function(item, *shared)` in order, holding few results at a time.

        `shared` is read-only, and is sent to each worker once.
        """

    def map(self, function: Callable[..., T], items: Iterable[Any], *shared: Any) -> list[T]:
        return list(self.stream(function, items, *shared))

    @abstractmethod
    def row_blocks(self, matrix: Matrix, most_rows: int | None = None) -> RowBlocks:
        """Place the matrix for repeated passes. For column blocks, pass `matrix.transposed()`.

        `most_rows` makes the blocks smaller, such as to keep their temporaries in the cache.
        """

    def hold(self, matrix: Matrix) -> Matrix:
        """Compute a lazy matrix once, and keep it on the workers. The engine does so for input."""
        return matrix
