"""What runs on a Dask worker."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arraywise_core.context import Block, add_parts
from arraywise_core.matrix import Bools, Floats
from arraywise_server.slabs import read_only
from arraywise_server.threads import single_threaded_blas

States: TypeAlias = list[dict[str, Any]]


@dataclass(frozen=True)
class Sealed:
    """Keeps Dask from reading a plugin's tuples and lists as parts of a task graph."""

    content: Any


def unseal(sealed: Sealed) -> Any:
    return sealed.content


def run_item(item: Sealed, call: tuple[Callable[..., Any], tuple[Any, ...]]) -> Any:
    function, shared = call
    with single_threaded_blas:
        return function(item.content, *shared)


class Partition:
    """Consecutive blocks that one task handles, so that a pass costs few messages."""

    def __init__(self, slices: Sequence[slice]) -> None:
        self.slices = slices

    @property
    def rows(self) -> slice:
        return slice(self.slices[0].start, self.slices[-1].stop)

    def step(
        self,
        values: Floats,
        at_random: Bools | None,
        previous: tuple[States, Any] | None,
        call: bytes,
        add_up: bool,
    ) -> tuple[States, list[Any]]:
        """The blocks' new states, and what the function returned for them."""
        function, shared = pickle.loads(call)
        blocks = self._blocks(values, at_random, previous)
        with single_threaded_blas:
            returned = (function(block, *shared) for block in blocks)
            answers = [reduce(add_parts, returned)] if add_up else list(returned)
        return [block.state for block in blocks], answers

    def collect(
        self,
        values: Floats,
        at_random: Bools | None,
        previous: tuple[States, Any] | None,
        call: bytes,
        dtype: DTypeLike,
    ) -> NDArray[Any]:
        _, answers = self.step(values, at_random, previous, call, add_up=False)
        return np.concatenate(answers).astype(dtype, copy=False)

    def _blocks(
        self, values: Floats, at_random: Bools | None, previous: tuple[States, Any] | None
    ) -> list[Block]:
        blocks = []
        for i, rows in enumerate(self.slices):
            local = slice(rows.start - self.rows.start, rows.stop - self.rows.start)
            mask = None if at_random is None else read_only(at_random[local])
            # A copy, because Dask may run this step again from the same previous state.
            state = dict(previous[0][i]) if previous else {}
            blocks.append(Block(rows.start, read_only(values[local]), mask, state))
        return blocks
