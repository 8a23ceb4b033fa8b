"""Jobs on a Dask scheduler with worker processes on loopback, on simulated matrices."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import psutil
import zarr
from dask import delayed
from distributed import Client, LocalCluster

import arraywise as aw
from common import peak_memory, print_table, run_sections, timed
from product import COMPONENTS, simulate

JOBS: dict[str, tuple[Callable[..., Any], str]] = {
    "impute": (aw.impute, "completed"),
    "robust_svd": (partial(aw.robust_svd, rank=COMPONENTS), "fitted"),
    "cluster": (partial(aw.cluster, k=20), "membership"),
}
SHAPES = [
    ("impute", (300_000, 150)),
    ("robust_svd", (160_000, 600)),
    ("cluster", (40_000, 100)),
]
# A shared machine's speed drifts, so one and two workers take turns, and the best time counts.
ROUNDS = 2
MISSING = 0.2
CHUNK_ROWS = 20_000


@contextmanager
def cluster_of(workers: int, memory_limit: str = "auto") -> Iterator[Client]:
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        for call, _ in JOBS.values():  # Each worker loads the kernels before any timing.
            call(simulate(1500, 50, MISSING), dask=client)
        yield client


def lazy_matrix(rows: int, columns: int, missing: float) -> da.Array:
    chunks = (
        da.from_delayed(
            delayed(simulate)(CHUNK_ROWS, columns, missing, seed=seed), (CHUNK_ROWS, columns), float
        )
        for seed in range(rows // CHUNK_ROWS)
    )
    return da.concatenate(list(chunks))


def speed_up(data: Path) -> None:
    """Imputation and SVD start from a Dask array and leave their large results on the workers."""

    def lines() -> Iterator[list[object]]:
        for name, shape in SHAPES:
            call, field = JOBS[name]
            x = (simulate if name == "cluster" else lazy_matrix)(*shape, MISSING)
            local, seconds = timed(partial(call, np.asarray(x)))
            expected, times = getattr(local, field)[::100].copy(), {1: [], 2: []}
            del local
            for workers in (1, 2) * ROUNDS:
                with cluster_of(workers) as client:
                    spread, elapsed = timed(partial(call, x, dask=client))
                    difference = np.abs(np.asarray(getattr(spread, field)[::100]) - expected).max()
                times[workers].append(elapsed)
            listed = (", ".join(f"{t:.1f}" for t in runs) for runs in times.values())
            gain = min(times[1]) / min(times[2])
            yield [name, x.shape, seconds, *listed, gain, f"{difference:.0e}"]

    header = ["job", "shape", "threads, s", "1 worker, s", "2 workers, s"]
    print_table([*header, "speed-up (target 1.6)", "difference (target 1e-6)"], lines())


def traffic(data: Path) -> None:
    """Between the last two progress reports of an imputation's fit, which come once a round."""

    def lines(client: Client) -> Iterator[list[object]]:
        for shape in ((60_000, 1000), (120_000, 1000)):
            marks: list[tuple[float, int]] = []

            def mark(stage: str, share: float, marks: list[Any] = marks) -> None:
                if stage == "fitting":
                    sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
                    marks.append((time.perf_counter(), sent))

            x = lazy_matrix(*shape, 0.05)
            result = aw.impute(x, dask=client, progress=mark)
            seconds, sent = np.subtract(marks[-1], marks[-2])
            yield [shape, x.nbytes / 1e6, result.iterations, seconds, sent / 1e6]

    with cluster_of(2) as client:
        header = ["shape", "matrix, MB", "iterations", "s each", "MB each"]
        print_table(header, lines(client))


def store(x: da.Array, path: Path) -> None:
    target = zarr.create_array(
        path, shape=x.shape, chunks=(CHUNK_ROWS, x.shape[1]), dtype=float, compressors=None
    )
    x.rechunk(target.chunks, method="tasks").store(target, lock=False)


def larger_than_memory(data: Path) -> None:
    """A Zarr store in, a Zarr store out. Neither the caller nor a worker could hold it."""
    limit = "1200MB"

    def run_and_store(name: str, x: da.Array, path: Path, **options: str) -> None:
        call, field = JOBS[name]
        store(getattr(call(x, **options), field), path)

    def lines(client: Client, folder: Path) -> Iterator[list[object]]:
        store(lazy_matrix(1_600_000, 100, 0.05), folder / "x.zarr")
        x, workers = da.from_zarr(folder / "x.zarr"), client.run(os.getpid)
        for name, options in (("impute", {"effort": "fast"}), ("robust_svd", {})):
            job = partial(run_and_store, name, x, folder / f"{name}.zarr", **options)
            (_, seconds), peak = peak_memory(partial(timed, job))
            restarted = len(set(workers.values()) - set(client.run(os.getpid).values()))
            yield [name, x.nbytes / 1e6, limit, seconds, peak / 1e6, restarted]

    with cluster_of(2, limit) as client, tempfile.TemporaryDirectory() as folder:
        header = ["job", "matrix, MB", "worker's limit", "s", "caller's rise, MB", "workers lost"]
        print_table(header, lines(client, Path(folder)))


if __name__ == "__main__":
    sections = {"speed-up": speed_up, "traffic": traffic, "larger-than-memory": larger_than_memory}
    run_sections(__doc__, sections)
