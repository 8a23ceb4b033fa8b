"""Plugins that do nothing, or misbehave on request, for the server's tests and benchmarks."""

import ctypes
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Literal

import numpy as np

from arraywise_core import (
    Array,
    Findings,
    Imputation,
    ImputeOptions,
    Imputer,
    InputError,
    Options,
    Output,
    Tool,
    hookimpl,
)


def install(folder: Path) -> dict[str, str]:
    """The environment in which a server finds these plugins."""
    info = folder / "trial_plugins-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: trial-plugins\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[arraywise]\ntrial = trial_plugins\n")
    (folder / "trial_plugins.py").symlink_to(__file__)
    return {"PYTHONPATH": str(folder)}


class Nothing(Imputer):
    """Returns its input."""

    name = "nothing"

    def impute(self, matrix, options, context):
        return Imputation(matrix.values)


class TrialOptions(ImputeOptions):
    act: Literal[
        "fill",
        "crash",
        "exit",
        "hang",
        "work",
        "grow",
        "raise",
        "refuse",
        "spawn",
        "breed",
        "wait",
        "scatter",
    ] = "fill"
    claim: int = 0
    """The MiB that it says it needs."""
    seconds: float = 0
    text: str = ""


class Trial(Imputer):
    """Fills gaps with row means, after doing what `act` says."""

    name = "trial"
    options = TrialOptions

    def working_memory(self, shape, options, threads):
        return options.claim << 20 or super().working_memory(shape, options, threads)

    def impute(self, matrix, options, context):
        context.progress(f"pid {os.getpid()}", 0)
        values = getattr(self, f"_{options.act}")(options, context) or {}
        means = np.nanmean(matrix.values, axis=1)
        return Imputation(
            np.where(np.isnan(matrix.values), means[:, None], matrix.values),
            values={"mixed": [1, 2.5, "é", None, [True], []], "seed": str(context.seed), **values},
            arrays={
                "cube": Array(context.rng().normal(size=(2, 3, 4)), ("a", "b", "c")),
                "words": Array(np.array([["a", "β", ""], ["d", "e", "f"]]), ("a", "b")),
                "count": Array(np.array(-7), ()),
                "none": Array(np.empty((0, 3)), ("z", "b")),
                "groups": Array(np.array(matrix.groups or (), dtype=object), ("group",)),
                "marked": Array(np.argwhere(matrix.at_random), ("cell", "axis")),
            },
            state={"means": means, "grid": np.arange(6).reshape(2, 3)},
        )

    def impute_new(self, model, matrix, axis, context):
        means = model.arrays["means"][:, None] + model.arrays["grid"][0, 1]
        return Imputation(np.where(np.isnan(matrix.values), means, matrix.values))

    def _fill(self, options, context):
        time.sleep(options.seconds)

    def _crash(self, options, context):
        ctypes.string_at(0)

    def _exit(self, options, context):
        sys.exit(3)

    def _hang(self, options, context):
        # PyDLL keeps the GIL, as a stuck extension would.
        ctypes.PyDLL(None).sleep(120)

    def _work(self, options, context):
        """Reports how many pieces ran at once, as the job went on."""
        running, counts = set(), []

        def piece(_):
            running.add(threading.get_ident())
            time.sleep(0.01)
            counts.append(len(running))
            running.discard(threading.get_ident())

        end = time.monotonic() + options.seconds
        while time.monotonic() < end:
            context.map(piece, range(8))
        return {"at_once": counts}

    def _grow(self, options, context):
        held = []
        for _ in range(100):
            held.append(np.ones(2 << 20))
            time.sleep(0.02)

    def _scatter(self, options, context):
        """Work that a cluster can take."""
        context.map(time.sleep, [0.02] * int(50 * options.seconds))

    def _breed(self, options, context):
        hog = "import time; held = b'x' * (700 << 20); time.sleep(120)"
        subprocess.run([sys.executable, "-c", hog])

    def _wait(self, options, context):
        """Until the file named by `text` exists."""
        while not Path(options.text).exists():
            context.progress("waiting for a file", 0)
            time.sleep(0.02)

    def _raise(self, options, context):
        raise KeyError(options.text)

    def _refuse(self, options, context):
        raise InputError(options.text, options.text[:50])

    def _spawn(self, options, context):
        child = subprocess.Popen(["sleep", "120"])
        context.progress(f"child {child.pid}", 0)
        child.wait()


class Square(Tool):
    """Answers for each pair of rows."""

    name = "square"
    outputs = (Output("square", "row row", "double", "Ones."),)

    def run(self, matrix, options, call):
        return Findings(arrays={"square": Array(np.ones((matrix.shape[0],) * 2), ("row", "row"))})


class BulkyOptions(Options):
    like: Literal["impute", "robust_svd"] = "impute"


class Bulky(Tool):
    """Answers at once, with as much to carry as the default imputer or decomposer has."""

    name = "bulky"
    options = BulkyOptions

    def run(self, matrix, options, call):
        x, is_svd = matrix.values, options.like == "robust_svd"
        gaps = np.isnan(x)
        filled = np.where(gaps, 0, x)
        cells = {"completed": filled, "sd": filled, "missing": gaps}
        if is_svd:
            cells = {"fitted": filled, "cleaned": x, "residuals": x, "outlying_cells": gaps}
        arrays = {name: Array(values, ("row", "column")) for name, values in cells.items()}
        arrays |= {f"by_row.{i}": Array(filled[:, i], ("row",)) for i in range(20 if is_svd else 2)}
        if is_svd:
            arrays["row_reason"] = Array(np.full(len(x), "", object), ("row",))
        return Findings(arrays=arrays)


@hookimpl
def arraywise_plugins():
    return [Nothing(), Trial(), Square(), Bulky()]
