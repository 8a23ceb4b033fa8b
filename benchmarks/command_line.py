"""How fast the command line starts, files are read and written beside pandas, and a report opens.

Run as `python benchmarks/command_line.py DATA [SECTION...]`.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import arraywise as aw
from arraywise.files import MatrixFile, cells_table, read_matrix, write_table
from arraywise_core import Matrix
from common import print_table, run_sections, timed

COMMAND = str(Path(sys.executable).with_name("arraywise"))
EXAMPLES = {
    word: str(Path(__file__).parents[1] / "examples" / f"simulated{kind}.tsv")
    for word, kind in {"FILE": "", "SAMPLES": ".samples", "TERMS": ".terms"}.items()
}
SHAPES = [(50_000, 100), (500_000, 6), (200, 20_000)]


def start_up(data: Path) -> None:
    """The best of four runs, so a first run that compiles does not count."""
    targets = {
        "--help": "0.3",
        "impute --help": "",
        "inspect FILE": "2",
        "impute FILE -o out.tsv": "2",
        "svd FILE -o out": "2",
        "cluster FILE -k 4 -o out": "2",
        "analyze FILE -o report --groups SAMPLES --annotations TERMS": "2",
    }

    def row(line: str, folder: str) -> tuple[str, float, str]:
        args = [COMMAND, *(EXAMPLES.get(word, word) for word in line.split())]
        run = partial(subprocess.run, args, cwd=folder, check=True, capture_output=True)
        return f"`arraywise {line}`", timed(run, 4)[1], targets[line]

    with tempfile.TemporaryDirectory() as folder:
        rows = (row(line, folder) for line in targets)
        print_table(["command (FILE is 300 x 24)", "seconds", "target"], rows)


def files(data: Path) -> None:
    """pandas' default parser is not exact in the last digit, so both of its parsers are shown."""

    def rows(path: Path) -> Iterator[list[object]]:
        rng = np.random.default_rng(0)
        for height, width in SHAPES:
            values = rng.standard_normal((height, width)).round(6)
            values[rng.random(values.shape) < 0.1] = np.nan
            names = (tuple(f"{c}{i}" for i in range(n)) for c, n in (("g", height), ("s", width)))
            source = MatrixFile(Matrix(values, *names), "simulated", "gene")
            theirs = timed(partial(source.frame().to_csv, path, sep="\t", na_rep="NA"))[1]
            ours = timed(partial(write_table, cells_table(values, source), path), 2)[1]
            frame, reading = timed(partial(read_matrix, path), 2)
            np.testing.assert_array_equal(frame, values)
            peer = partial(pd.read_csv, path, sep="\t", index_col=0)
            exact = timed(partial(peer, float_precision="round_trip"))[1]
            yield [f"{height} x {width}", reading, timed(peer, 2)[1], exact, ours, theirs]

    with tempfile.TemporaryDirectory() as folder:
        header = ["TSV", "read, s", "pandas", "pandas, exact", "write, s", "pandas"]
        print_table(header, rows(Path(folder, "x.tsv")))


def long_table(data: Path) -> None:
    """A Spectronaut report of 20,000 proteins in 50 runs, beside pandas' read and pivot."""
    rng, (runs, proteins) = np.random.default_rng(0), np.divmod(np.arange(1_000_000), 20_000)
    columns = {
        "R.Condition": [f"c{run % 2}" for run in runs],
        "R.FileName": [f"run_{run}" for run in runs],
        "PG.ProteinGroups": [f"P{protein:05}" for protein in proteins],
        "PG.Genes": [f"G{protein}" for protein in proteins],
        "PG.Qvalue": rng.random(len(runs)) / 100,
        "PG.Quantity": np.exp2(rng.normal(20, 2, len(runs))).round(3),
    }
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(columns).to_csv(path := Path(folder, "x.tsv"), sep="\t", index=False)
        keys = {"index": "PG.ProteinGroups", "columns": "R.FileName", "values": "PG.Quantity"}
        frame, ours = timed(partial(read_matrix, path), 2)
        pivoted, theirs = timed(lambda: pd.read_csv(path, sep="\t").pivot(**keys), 2)
    np.testing.assert_allclose(frame, pivoted[frame.columns])
    print_table(["TSV", "read, s", "pandas"], [["1,000,000 lines", ours, theirs]])


def report(data: Path) -> None:
    """The page of a large experiment, with 29% of its values below a limit of detection."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from browser import start_browser

    rng, (height, width), groups = np.random.default_rng(0), (20_000, 200), 8
    activity = np.repeat(rng.normal(0, 0.5, (40, groups)), width // groups, axis=1)
    activity += rng.normal(0, 0.5, activity.shape)
    log2 = activity[rng.integers(40, size=height)] * (rng.random((height, 1)) < 0.4)
    log2 += rng.normal(24, 2, (height, 1)) + rng.normal(0, 0.4, log2.shape)
    log2[log2 + rng.normal(size=log2.shape) < 22.7] = np.nan
    x = pd.DataFrame(2**log2, [f"ENSG{number:011}" for number in rng.permutation(height)])
    result, seconds = timed(partial(aw.analyze, x, np.arange(width) * groups // width))
    rows: list[list[object]] = [["`analyze`, s", seconds, ""]]
    rows.append(["the page, MB", len(result.page.encode()) / 1e6, "15"])
    with tempfile.TemporaryDirectory() as folder, start_browser(folder) as browser:
        result.save_report(path := Path(folder, "report.html"))
        browser.get(path.as_uri())
        for what, selector, target in (
            ("first figure drawn, s", ".main-svg", "3"),
            ("every figure and table drawn, s", "[aria-busy=false]", ""),
        ):
            script = f"return document.querySelector('{selector}') && performance.now() / 1000"
            while not (since_opening := browser.execute_script(script)):
                time.sleep(0.02)
            rows.append([what, since_opening, target])
    print_table([f"report of {height:,} x {width}", "measured", "target"], rows)


if __name__ == "__main__":
    run_sections(
        __doc__, {section.__name__: section for section in (start_up, files, long_table, report)}
    )
