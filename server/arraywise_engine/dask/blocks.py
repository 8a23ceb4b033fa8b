"""Row blocks that stay on Dask workers."""

import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
import dask.array as da
import numpy as np
from dask.delayed import delayed
from distributed import futures_of
from numpy.typing import DTypeLike, NDArray

from arraywise_core.context import RowBlocks, add_parts
from arraywise_core.matrix import Matrix
from arraywise_engine.dask.cluster import Cluster
from arraywise_engine.dask.work import Partition, Sealed
from arraywise_engine.slabs import is_lazy

T = TypeVar("T")


class DaskBlocks(RowBlocks):
    """A pass is one task for each partition, and Dask runs it where that partition's rows are."""

    def __init__(self, cluster: Cluster, matrix: Matrix, most_rows: int | None) -> None:
        self._cluster = cluster
        self._is_lazy = is_lazy(matrix.values)
        self._partitions = cluster.partitions(matrix.shape, most_rows)
        self._values = self._place_rows(matrix.values)
        self._masks = self._place_rows(matrix.at_random)
        self._steps: list[Any] = [None] * len(self._partitions)

    def stream(self, function: Callable[..., T], *shared: Any) -> Iterator[T]:
        return self._pass(function, shared, add_up=False)

    def sum(self, function: Callable[..., T], *shared: Any) -> T:
        total: T = reduce(add_parts, self._pass(function, shared, add_up=True))
        return total

    def collect(
        self,
        function: Callable[..., NDArray[Any]],
        *shared: Any,
        row_shape: tuple[int, ...],
        dtype: DTypeLike = np.float64,
    ) -> NDArray[Any]:
        call, name = cloudpickle.dumps((function, shared)), f"arraywise-collect-{uuid4()}"
        # One task is one chunk. Each further step would let the workers run ahead of its consumer.
        graph: dict[Any, Any] = {}
        for i, (partition, *inputs) in enumerate(zip(*self._inputs(), strict=True)):
            key = (name, i, *[0] * len(row_shape))
            graph |= delayed(partition.collect)(*inputs, call, dtype, dask_key_name=key).dask
        heights = tuple(
            partition.rows.stop - partition.rows.start for partition in self._partitions
        )
        chunks, meta = (heights, *zip(row_shape)), np.empty((0,) * (1 + len(row_shape)), dtype)
        stacked: Any = da.Array(graph, name, chunks, meta=meta)
        return stacked if self._is_lazy else np.asarray(stacked)

    def assign(self, **arrays: NDArray[Any]) -> None:
        own = [Sealed({n: a[p.rows] for n, a in arrays.items()}) for p in self._partitions]
        self._steps = self._cluster.client.map(Partition.assign, *self._inputs(), own, pure=False)

    def _pass(
        self, function: Callable[..., Any], shared: tuple[Any, ...], add_up: bool
    ) -> Iterator[Any]:
        # The call travels inside each task. As a dependency, it would draw tasks, and so their
        # rows, to whichever worker held it.
        call, client = cloudpickle.dumps((function, shared)), self._cluster.client
        # Bound here, because `map` makes a large keyword a task whose key all passes would share.
        step = partial(Partition.step, call=call, add_up=add_up)
        self._steps = client.map(step, *self._inputs(), pure=False)
        # A second task picks out the answers, so that the states never leave their worker.
        answers = client.map(operator.itemgetter(1), self._steps, pure=False)
        for returned in self._cluster.results(answers, ahead=len(answers)):
            yield from returned

    def _inputs(self) -> tuple[list[Any], ...]:
        return self._partitions, self._values, self._masks, self._steps

    def _place_rows(self, array: Any) -> list[Any]:
        if array is None:
            return [None] * len(self._partitions)
        cluster, rows = self._cluster, [partition.rows for partition in self._partitions]
        if is_lazy(array):
            return sorted(futures_of(cluster.held(array, rows)), key=lambda future: future.key)
        homes = cluster.homes(len(rows))
        return [cluster.place(array[part], home) for part, home in zip(rows, homes, strict=True)]
