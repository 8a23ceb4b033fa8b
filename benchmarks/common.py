"""What the benchmarks share: arguments, data, timing, peers in R, and tables."""

import argparse
import ctypes
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import psutil

T = TypeVar("T")

PEERS = Path(__file__).with_name("peers")


def run_sections(description: str | None, sections: Mapping[str, Callable[[Path], None]]) -> None:
    """The command line of a benchmark: a data folder, and the sections to run."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of public matrices")
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}; default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    for name in arguments.sections or sections:
        print(f"\n## {name}\n", flush=True)
        sections[name](arguments.data)


@cache
def load(data: Path, name: str) -> pd.DataFrame:
    return pd.read_csv(data / f"{name}.tsv.gz", sep="\t", index_col=0).astype(float)


def timed(function: Callable[[], T], repeats: int = 1) -> tuple[T, float]:
    """The result, and the best wall-clock time in seconds."""
    best = np.inf
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - started)
    return result, best


def peak_memory(function: Callable[[], T], pid: int | None = None) -> tuple[T, int]:
    """The result, and how far a process's resident bytes rose while `function` ran."""
    if platform.libc_ver()[0] == "glibc":
        # Freed memory that is still resident would be reused, and hide the rise.
        ctypes.CDLL(None).malloc_trim(0)
    process, done = psutil.Process(pid), threading.Event()
    readings = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            readings.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = function()
    finally:
        done.set()
        watcher.join()
    return result, max(*readings, process.memory_info().rss) - readings[0]


@cache
def has_r_package(package: str) -> bool:
    test = f'quit(status = !nzchar(system.file(package = "{package}")))'
    return bool(shutil.which("Rscript")) and subprocess.call(["Rscript", "-e", test]) == 0


def r_peer(script: str, peer: str, x: Any, *arguments: object) -> tuple[np.ndarray, float]:
    """Call `peer(x, ...)`, a function in `peers/SCRIPT.R`: its matrix, and R's own timing."""
    x = np.asarray(x, dtype=float)
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "matrix")
        np.concatenate([x.shape, x.ravel("F")]).tofile(exchange)
        command = [PEERS / "run.R", PEERS / f"{script}.R", peer, exchange, *arguments]
        subprocess.run(["Rscript", *map(str, command)], check=True, stdout=subprocess.DEVNULL)
        answer = np.fromfile(exchange)
    return answer[3:].reshape(answer[1:3].astype(int), order="F"), float(answer[0])


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In Markdown, a row as soon as it is known."""

    def show(cells: Sequence[object]) -> None:
        texts = (f"{c:.3g}" if isinstance(c, float) and abs(c) < 1000 else c for c in cells)
        print("|", " | ".join(f"{t:.0f}" if isinstance(t, float) else str(t) for t in texts), "|")
        sys.stdout.flush()

    show(header)
    show(["---"] * len(header))
    for row in rows:
        show(row)
    print()
