"""The context that runs a plugin's parallel work on a Dask cluster.

Everything on a worker is the result of a task, and nothing is scattered. The scheduler can
therefore rebuild whatever a lost worker held, by running its tasks again.
"""

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.sizeof import sizeof
from distributed import Client, Future, KilledWorker, futures_of
from numpy.typing import DTypeLike, NDArray

from arraywise_core.calls import Progress
from arraywise_core.context import Context, RowBlocks, add_parts, block_slices
from arraywise_core.errors import InputError, LimitError, UnavailableError
from arraywise_core.matrix import Matrix
from arraywise_server.dask.lazy import CELLS_IN_CHUNK, in_row_chunks
from arraywise_server.dask.work import Partition, Sealed, run_item, unseal
from arraywise_server.slabs import is_lazy
from arraywise_server.threads import single_threaded_blas, usable_memory

T = TypeVar("T")

_SECONDS_TO_FIND_CLUSTER = 10
_SECONDS_BETWEEN_CHECKS = 0.1
# Dask pauses a worker at 80% of its memory, and a task needs room besides its input.
_SHARE_OF_WORKER_FOR_ONE_VALUE = 0.6


class DaskExecutor:
    def __init__(self, cluster: Client | str) -> None:
        if not isinstance(cluster, Client | str):
            raise InputError("dask must be a distributed.Client or a scheduler's address", "dask")
        self._cluster = cluster

    @contextmanager
    def context(
        self, seed: int, progress: Progress, check: Callable[[], None]
    ) -> Iterator[Context]:
        client = self._connected()
        workers = client.scheduler_info(n_workers=-1)["workers"]
        threads = sum(worker["nthreads"] for worker in workers.values())
        # The blocks of a matrix in memory go through the scheduler on purpose; see above.
        quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})
        with client.as_current(), quiet, single_threaded_blas:
            try:
                yield DaskContext(seed, threads, usable_memory(), progress, client, workers, check)
            except KilledWorker as error:
                raise UnavailableError(
                    "several Dask workers died on one piece of the job; they may need more memory"
                ) from error

    def _connected(self) -> Client:
        try:
            if isinstance(self._cluster, str):
                self._cluster = Client(
                    self._cluster, timeout=_SECONDS_TO_FIND_CLUSTER, set_as_default=False
                )
            if self._cluster.status == "closed":
                raise OSError("its client is closed")
            self._cluster.wait_for_workers(1, timeout=_SECONDS_TO_FIND_CLUSTER)
        except OSError as error:
            raise UnavailableError(f"the Dask cluster cannot be used: {error}", "dask") from error
        return self._cluster


@dataclass
class DaskContext(Context):
    client: Client
    workers: dict[str, dict[str, Any]]
    check: Callable[[], None]

    def stream(self, function: Callable[..., T], items: Iterable[Any], *shared: Any) -> Iterator[T]:
        call = self.place((function, shared))
        tasks = (self.submit(run_item, Sealed(item), call) for item in items)
        return self.results(tasks, ahead=4 * self.threads)

    def row_blocks(self, matrix: Matrix, min_rows: int = 1) -> RowBlocks:
        return _DaskBlocks(self, matrix, min_rows)

    def submit(
        self, function: Callable[..., Any], *args: Any, worker: str | None = None
    ) -> Future[Any]:
        return self.client.submit(
            function, *args, pure=False, workers=worker, allow_other_workers=worker is not None
        )

    def place(self, value: Any, worker: str | None = None) -> Future[Any]:
        """Send a value to the cluster once, for any number of tasks."""
        smallest = min(worker["memory_limit"] or np.inf for worker in self.workers.values())
        if (size := sizeof(value)) > _SHARE_OF_WORKER_FOR_ONE_VALUE * smallest:
            raise LimitError(
                f"each Dask worker would hold {size / 1e6:.0f} MB for this job, and the smallest "
                f"has a limit of {smallest / 1e6:.0f} MB; it needs at least "
                f"{size / _SHARE_OF_WORKER_FOR_ONE_VALUE / 1e6:.0f} MB",
                "matrix",
            )
        return self.submit(unseal, Sealed(value), worker=worker)

    def results(self, tasks: Iterable[Future[Any]], ahead: int) -> Iterator[Any]:
        """In order, with at most `ahead` tasks submitted and unread. Leaving cancels the rest."""
        pending: deque[Future[Any]] = deque()
        try:
            for task in tasks:
                pending.append(task)
                if len(pending) >= ahead:
                    yield self._first_result(pending)
            while pending:
                yield self._first_result(pending)
        finally:
            if pending:
                self.client.cancel(list(pending))

    def _first_result(self, pending: deque[Future[Any]]) -> Any:
        self.check()
        while not pending[0].done():
            with suppress(TimeoutError):
                pending[0].exception(timeout=_SECONDS_BETWEEN_CHECKS)
            self.check()
        return pending.popleft().result()


class _DaskBlocks(RowBlocks):
    """Each pass is a task for each partition, which runs where that partition's rows are."""

    def __init__(self, context: DaskContext, matrix: Matrix, min_rows: int) -> None:
        self._context = context
        self._is_lazy = is_lazy(matrix.values)
        slices = block_slices(matrix.shape, min_rows)
        rounds = -(-matrix.values.size // (CELLS_IN_CHUNK * context.threads))
        count = min(len(slices), rounds * context.threads)
        bounds = [len(slices) * i // count for i in range(count + 1)]
        self._partitions = [Partition(slices[a:b]) for a, b in pairwise(bounds)]
        slots = [name for name, w in context.workers.items() for _ in range(w["nthreads"])]
        # The chunks of a lazy matrix are where the scheduler computed them, and tasks follow them.
        self._homes = [None if self._is_lazy else slots[i % len(slots)] for i in range(count)]
        self._values = self._place_rows(matrix.values)
        self._masks = self._place_rows(matrix.at_random)
        self._steps: list[Future[Any] | None] = [None] * count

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
        call = self._context.place((function, shared))
        pieces = [
            da.from_delayed(
                delayed(partition.collect)(*inputs, call, dtype),
                (partition.rows.stop - partition.rows.start, *row_shape),
                meta=np.empty((0,) * (1 + len(row_shape)), dtype),
            )
            for partition, *inputs in self._inputs()
        ]
        stacked: NDArray[Any] = da.concatenate(pieces)
        return stacked if self._is_lazy else np.asarray(stacked)

    def _pass(
        self, function: Callable[..., Any], shared: tuple[Any, ...], add_up: bool
    ) -> Iterator[Any]:
        context = self._context
        call = context.place((function, shared))
        self._steps = [
            context.submit(partition.step, *inputs, call, add_up, worker=home)
            for (partition, *inputs), home in zip(self._inputs(), self._homes, strict=True)
        ]
        # A second task picks out the answers, so that the states never leave their worker.
        answers = [
            context.submit(operator.itemgetter(1), step, worker=home)
            for step, home in zip(self._steps, self._homes, strict=True)
        ]
        for returned in context.results(answers, ahead=len(answers)):
            yield from returned

    def _inputs(self) -> Iterator[tuple[Any, ...]]:
        return zip(self._partitions, self._values, self._masks, self._steps, strict=True)

    def _place_rows(self, array: Any) -> list[Any]:
        if array is None:
            return [None] * len(self._partitions)
        rows = [partition.rows for partition in self._partitions]
        if is_lazy(array):
            chunked = in_row_chunks(array, tuple(r.stop - r.start for r in rows))
            return sorted(futures_of(self._context.client.persist(chunked)), key=lambda f: f.key)
        return [
            self._context.place(array[r], home) for r, home in zip(rows, self._homes, strict=True)
        ]
