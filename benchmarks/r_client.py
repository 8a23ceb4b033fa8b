"""A matrix to the server and back, from R and from Python. The R package must be installed."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import arraywise as aw
from common import peak_memory, print_table, run_sections, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import trial_plugins
from servers import running_server

SHAPES = [(25_000, 500), (250_000, 50)]
REPEATS = 3


def from_r(address: str, shape: tuple[int, int]) -> tuple[float, float]:
    """The best time, and the most bytes held beyond the input and the result."""
    script = Path(__file__).with_suffix(".R")
    command = ["Rscript", *map(str, [script, address, *shape, REPEATS])]
    times, extras = [], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as r:

        def step() -> str:
            print(file=r.stdin, flush=True)
            return r.stdout.readline()

        r.stdout.readline()
        for _ in range(REPEATS):
            line, rise = peak_memory(step, r.pid)
            seconds, result_bytes = map(float, line.split())
            times.append(seconds)
            extras.append(rise - result_bytes)
            step()
    if r.returncode:
        raise RuntimeError("the round trip from R failed")
    return min(times), max(extras)


def round_trip(data: Path) -> None:
    def measure(shape: tuple[int, int]) -> list[object]:
        x = np.random.default_rng(0).normal(size=shape)
        _, python_seconds = timed(lambda: client.impute(x, "nothing", transform="none"), REPEATS)
        r_seconds, extra = from_r(server.address, shape)
        size = x.nbytes
        return [size / 1e6, python_seconds, r_seconds, r_seconds / python_seconds, extra / size]

    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(env=trial_plugins.install(Path(folder))) as server,
        aw.connect(server.address) as client,
    ):
        header = ["MB", "Python, s", "R, s", "R / Python (target 3)"]
        print_table([*header, "R's extra memory / matrix (target 1.5)"], map(measure, SHAPES))


if __name__ == "__main__":
    run_sections(__doc__, {"round_trip": round_trip})
