"""A large result from one server, into R and into Python. The R package must be installed.

The server's tools answer at once with arrays like those of each analysis, so this times the
transfer and the building of the result. A real fit adds the same time to both sides.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import arraywise as aw
from common import peak_memory, print_table, run_sections, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import trial_plugins
from servers import running_server

JOBS = {
    "imputation, 25,000 x 500": ((25_000, 500), "bulky", "impute"),
    "imputation, 250,000 x 50": ((250_000, 50), "bulky", "impute"),
    "robust SVD, 25,000 x 500": ((25_000, 500), "bulky", "robust_svd"),
    "robust SVD, 250,000 x 50": ((250_000, 50), "bulky", "robust_svd"),
    "information, 5,000 x 5,000": ((5_000, 50), "square"),
}
REPEATS = 3


def from_r(address: str, shape: tuple[int, int], *tool: str) -> tuple[float, float, float]:
    """The best time, R's mean CPU time, and its rise in memory over the size of the result."""
    script = Path(__file__).with_suffix(".R")
    command = ["Rscript", *map(str, [script, address, *shape, REPEATS, *tool])]
    calls = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as r:

        def step() -> str:
            print(file=r.stdin, flush=True)
            return r.stdout.readline()

        r.stdout.readline()
        for _ in range(REPEATS):
            line, rise = peak_memory(step, r.pid)
            seconds, cpu_seconds, result_bytes = map(float, line.split())
            calls.append((seconds, cpu_seconds, rise / result_bytes))
            step()
    if r.returncode:
        raise RuntimeError("the call from R failed")
    seconds, cpu_seconds, memory = np.transpose(calls)
    return seconds.min(), cpu_seconds.mean(), memory.max()


def large_results(data: Path) -> None:
    def measure(job: str) -> list[object]:
        shape, tool, *like = JOBS[job]
        rng = np.random.default_rng(0)
        names = ([f"{letter}{i}" for i in range(n)] for letter, n in zip("gs", shape, strict=True))
        x = pd.DataFrame(np.where(rng.random(shape) < 0.1, np.nan, rng.normal(size=shape)), *names)

        def from_python() -> list[object]:
            result = client.tool(x, tool, **dict(zip(["like"], like, strict=False)))
            return [getattr(result, field) for field in result.fields]

        from_python()
        start, own_start = server_seconds(), time.process_time()
        python_seconds = timed(from_python, REPEATS)[1]
        middle, python_cpu = server_seconds(), time.process_time() - own_start
        seconds, r_cpu, memory = from_r(server.address, shape, tool, *like)
        work = (REPEATS * r_cpu + server_seconds() - middle) / (python_cpu + middle - start)
        return [job, python_seconds, seconds, seconds / python_seconds, work, memory]

    def server_seconds() -> float:
        processes = [psutil.Process(server.process.pid), *server.workers()]
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(env=trial_plugins.install(Path(folder))) as server,
        aw.connect(server.address) as client,
    ):
        header = [
            "result of",
            "Python, s",
            "R, s",
            "R / Python (target 2)",
            "in CPU, with the server",
        ]
        print_table([*header, "R's memory / result"], map(measure, JOBS))


if __name__ == "__main__":
    run_sections(__doc__, {"large_results": large_results})
