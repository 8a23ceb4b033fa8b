"""The context that runs a plugin's parallel work on a Dask cluster.

Everything on a worker is the result of a task, and nothing is scattered. The scheduler can
therefore rebuild whatever a lost worker held, by running its tasks again.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future, KilledWorker

from arraywise_core.calls import Progress
from arraywise_core.context import Context, RowBlocks
from arraywise_core.errors import InputError, LimitError, UnavailableError
from arraywise_core.matrix import Matrix
from arraywise_server.dask.blocks import DaskBlocks
from arraywise_server.dask.work import Sealed, run_item, unseal
from arraywise_server.threads import single_threaded_blas, usable_memory

T = TypeVar("T")

_SETTINGS = {
    # The blocks of a matrix in memory go through the scheduler on purpose; see above.
    "distributed.admin.large-graph-warning-threshold": "1 PB",
    # A job's graphs share the input's chunks, and fusing would give one key several meanings.
    "optimization.fuse.active": False,
}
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
        with client.as_current(), dask.config.set(_SETTINGS), single_threaded_blas:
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
        tasks = (self.client.submit(run_item, Sealed(item), call, pure=False) for item in items)
        return self.results(tasks, ahead=4 * self.threads)

    def row_blocks(self, matrix: Matrix, min_rows: int = 1) -> RowBlocks:
        return DaskBlocks(self, matrix, min_rows)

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
        where = {"workers": worker, "allow_other_workers": True} if worker else {}
        future: Future[Any] = self.client.submit(unseal, Sealed(value), pure=False, **where)
        return future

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
