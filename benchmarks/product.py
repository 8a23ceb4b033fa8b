"""Times each feature through each interface, on simulated matrices of many shapes.

Each line gives seconds and peak memory for embedded Python, a server, the command line and R, and
the embedded time of the quickest usual peer. The command line's figures include starting Python and
reading and writing files. Memory is the rise in the caller's process (for the command line, its
whole process); for the server it is the rise in its worker.
FEATURES=impute,cluster in the environment runs only those.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

import arraywise as aw
from common import has_r_package, peak_memory, print_table, r_peer, run_sections, timed

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from servers import RunningServer, running_server

COMPONENTS = 6
SHAPES = {  # rows, columns, share missing, and whether low values go missing first
    "tiny": [(70, 16, 0.1, False)],
    "usual": [
        (7000, 8, 0.3, True),
        (4500, 72, 0.02, False),
        (4500, 72, 0.6, False),
        (110, 3000, 0.2, False),
        (600, 500, 0.3, False),
    ],
    "large": [
        (90000, 36, 0.3, True),
        (14000, 120, 0.7, False),
        (2400, 520, 0.5, True),
        (220, 10000, 0.01, False),
        (1500, 1500, 0.7, False),
    ],
}
# Past these, a feature's output or its peer's time is out of proportion to a routine benchmark.
MOST_ROWS_FOR_PAIRS = 10_000
MOST_ROWS_FOR_TRIPLETS = 2000
MOST_ROWS_IN_WRITTEN_PAIRS = 2000


@dataclass(frozen=True)
class Feature:
    name: str
    call: Callable[[Any, np.ndarray], Any]
    command: list[str]
    """GROUPS stands for a file of the samples' groups."""
    peer_name: str = ""
    peer: Callable[[np.ndarray], float] = lambda x: np.nan
    most_rows: float = np.inf


def python_peer(function: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], float]:
    """These peers take no gaps, so they get zeros there."""
    return lambda x: timed(partial(function, np.nan_to_num(x)))[1]


def ppca_seconds(x: np.ndarray) -> float:
    return r_peer("product", "ppca", x)[1] if has_r_package("pcaMethods") else np.nan


def limma_seconds(x: np.ndarray) -> float:
    if not has_r_package("limma"):
        return np.nan
    return r_peer("differential", "limma", x[~np.isnan(x).all(axis=1)], x.shape[1] // 2)[1]


def halves(x: np.ndarray) -> list[str]:
    return ["first" if column < x.shape[1] // 2 else "second" for column in range(x.shape[1])]


def k_means(x: np.ndarray) -> None:
    from sklearn.cluster import KMeans

    KMeans(COMPONENTS, n_init=10, random_state=0).fit(x)


FEATURES = [
    Feature("impute", lambda api, x: api.impute(x), ["impute"], "ppca", ppca_seconds),
    Feature(
        "impute_fast",
        lambda api, x: api.impute(x, effort="fast"),
        ["impute", "--effort", "fast"],
        "ppca",
        ppca_seconds,
    ),
    Feature(
        "impute_groups",
        lambda api, x: api.impute(x, groups=halves(x)),
        ["impute", "--groups", "GROUPS"],
        "ppca",
        ppca_seconds,
    ),
    Feature(
        "robust_svd",
        lambda api, x: api.robust_svd(x),
        ["svd"],
        "plain SVD",
        python_peer(partial(np.linalg.svd, full_matrices=False)),
    ),
    Feature(
        "differential",
        lambda api, x: api.differential(x, halves(x)),
        ["differential", "--groups", "GROUPS"],
        "limma",
        limma_seconds,
    ),
    Feature(
        "information",
        lambda api, x: api.mutual_information(x),
        ["information"],
        "corrcoef",
        python_peer(np.corrcoef),
        MOST_ROWS_FOR_PAIRS,
    ),
    Feature("cluster", lambda api, x: api.cluster(x), ["cluster"], "k-means", python_peer(k_means)),
    Feature(
        "cluster_k",
        lambda api, x: api.cluster(x, k=COMPONENTS),
        ["cluster", "-k", str(COMPONENTS)],
        "k-means",
        python_peer(k_means),
    ),
    Feature(
        "cluster_samples",
        lambda api, x: api.cluster(x, axis="columns"),
        ["cluster", "--axis", "columns"],
        "k-means",
        python_peer(lambda x: k_means(x.T)),
    ),
    Feature(
        "triplet",
        lambda api, x: api.cluster(x, k=COMPONENTS, method="iclust-triplet"),
        ["cluster", "-k", str(COMPONENTS), "--method", "iclust-triplet"],
        "k-means",
        python_peer(k_means),
        MOST_ROWS_FOR_TRIPLETS,
    ),
    Feature(
        "analyze",
        lambda api, x: api.analyze(x, groups=halves(x)),
        ["analyze", "--groups", "GROUPS"],
    ),
]


def simulate(
    rows: int, columns: int, missing: float, censored: bool = False, seed: int = 0
) -> np.ndarray:
    """Modules of rows with overlapping profiles, and noise that differs between rows."""
    rng = np.random.default_rng([rows, columns, seed])
    loadings = np.eye(COMPONENTS)[rng.integers(COMPONENTS, size=rows)]
    loadings += rng.normal(0, 0.2, loadings.shape)
    x = loadings @ np.random.default_rng(columns).normal(size=(COMPONENTS, columns))
    x += rng.normal(size=x.shape) * rng.lognormal(-1, 0.3, (rows, 1))
    if censored:
        x += rng.normal(0, 2, (rows, 1))
        detected = x + rng.normal(0, 0.5, x.shape)
        return np.where(detected < np.quantile(detected, missing), np.nan, x.round(4))
    return np.where(rng.random(x.shape) < missing, np.nan, x.round(4))


def figures(seconds: float, peak_bytes: float) -> str:
    return f"{seconds:.3g} s, {peak_bytes / 1e6:.0f} MB"


def measure_call(call: Callable[[], Any], pid: int | None = None) -> tuple[float, int]:
    (_, seconds), peak = peak_memory(lambda: timed(call), pid)
    return (timed(call, repeats=3)[1] if seconds < 0.2 else seconds), peak


def measure_command(feature: Feature, path: Path) -> tuple[float, int]:
    output = path.with_name(feature.name + (".tsv" if feature.command[0][0] == "i" else ""))
    words = [path.with_name("groups.tsv") if w == "GROUPS" else w for w in feature.command]
    command = [sys.executable, "-m", "arraywise", *words, path, "-o", output, "--quiet"]
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        assert process.returncode == 0, command
    return time.perf_counter() - started, peak


def measure_r(feature: Feature, x: np.ndarray, server: RunningServer) -> str:
    if not has_r_package("arraywise"):
        return "not installed"
    os.environ["BENCHMARK_SERVER"] = server.address
    megabytes, seconds = r_peer("product", "client", x, feature.name, COMPONENTS)
    return figures(seconds, 1e6 * megabytes.item())


def lines(size: str, server: RunningServer, folder: Path) -> Iterator[list[object]]:
    only = os.environ.get("FEATURES", "").split(",")
    features = [f for f in FEATURES if f.name in only] or FEATURES
    with aw.connect(server.address) as client:
        for feature in features:  # Compiling and importing are paid once, before any timing.
            warm_up = simulate(*SHAPES["tiny"][0])
            feature.call(aw, warm_up), feature.call(client, warm_up), feature.peer(warm_up)
        for rows, columns, missing, censored in SHAPES[size]:
            x, path = simulate(rows, columns, missing, censored), folder / "x.tsv"
            frame = pd.DataFrame(x).add_prefix("s").rename(index="g{}".format)
            frame.to_csv(path, sep="\t", na_rep="NA", index_label="id")
            groups = pd.Series(halves(x), frame.columns, name="group")
            groups.to_csv(folder / "groups.tsv", sep="\t", index_label="sample")
            for feature in (f for f in features if rows <= f.most_rows):
                embedded = measure_call(partial(feature.call, aw, x))
                served = measure_call(partial(feature.call, client, x), server.workers()[0].pid)
                is_written = feature.name != "information" or rows <= MOST_ROWS_IN_WRITTEN_PAIRS
                yield [
                    f"{rows} x {columns}, {missing:.0%}{' censored' * censored}",
                    feature.name,
                    figures(*embedded),
                    figures(*served),
                    figures(*measure_command(feature, path)) if is_written else "",
                    measure_r(feature, x, server),
                    feature.peer_name
                    and f"{embedded[0] / feature.peer(x):.3g}x {feature.peer_name}",
                ]


def section(size: str, data: Path) -> None:
    header = ["matrix, missing", "feature", "Python", "served", "command line", "R", "time / peer"]
    with running_server("--workers", 1) as server, tempfile.TemporaryDirectory() as folder:
        print_table(header, lines(size, server, Path(folder)))


if __name__ == "__main__":
    run_sections(__doc__, {size: partial(section, size) for size in SHAPES})
