"""Row blocks that are worked through a slab at a time, so that temporaries stay in the cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arraywise_core import Block, RowBlocks
from arraywise_core.context import add_parts

T = TypeVar("T")

_CELLS_IN_SLAB = 110_000
# Each slab returns sums for the whole short side, which must not outweigh its own work.
_FEWEST_LINES_IN_SLAB = 200


@dataclass(frozen=True)
class Slabs(RowBlocks):
    """Each slab looks like a block to the function, and has a state of its own."""

    blocks: RowBlocks

    def stream(self, function: Callable[..., T], *shared: Any) -> Iterator[T]:
        return chain.from_iterable(self.blocks.stream(_each, function, *shared))

    def sum(self, function: Callable[..., T], *shared: Any) -> T:
        total: T = self.blocks.sum(_added, function, *shared)
        return total

    def collect(
        self,
        function: Callable[..., NDArray[Any]],
        *shared: Any,
        row_shape: tuple[int, ...],
        dtype: DTypeLike = np.float64,
    ) -> NDArray[Any]:
        return self.blocks.collect(_stacked, function, *shared, row_shape=row_shape, dtype=dtype)


def _cut(block: Block) -> list[Block]:
    count = min(-(-block.values.size // _CELLS_IN_SLAB), len(block.values) // _FEWEST_LINES_IN_SLAB)
    parts = np.array_split(block.values, max(count, 1))
    starts = block.start + np.cumsum([0, *map(len, parts[:-1])])
    states = block.state.get("slabs", [{}] * len(parts))
    return [
        Block(int(start), values, state=dict(state))
        for start, values, state in zip(starts, parts, states, strict=True)
    ]


def _each(block: Block, function: Callable[..., T], *shared: Any) -> list[T]:
    slabs = _cut(block)
    results = [function(slab, *shared) for slab in slabs]
    block.state["slabs"] = [slab.state for slab in slabs]
    return results


def _added(block: Block, function: Callable[..., Any], *shared: Any) -> Any:
    return reduce(add_parts, _each(block, function, *shared))


def _stacked(block: Block, function: Callable[..., NDArray[Any]], *shared: Any) -> NDArray[Any]:
    return np.concatenate([function(slab, *shared) for slab in _cut(block)])
