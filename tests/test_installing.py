"""Installs the project and the example plugins for real, away from the checkout.

Dependencies come from the environment that runs the tests; pip fetches only the build backend.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples" / "simulated.tsv"


def install(source, target):
    """The environment variables that put the installed package first on the path."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", target, source], check=True)
    return {**os.environ, "PYTHONPATH": str(target)}


def python(code, env, cwd):
    return subprocess.check_output([sys.executable, "-c", code], env=env, cwd=cwd, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    # By way of the source distribution, so that it is checked too.
    subprocess.run([sys.executable, "-m", "build", "--quiet", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_only_our_names(wheel):
    assert all(name.startswith("arraywise") for name in zipfile.ZipFile(wheel).namelist())


def test_installed_from_the_wheel_the_command_imputes_a_file(wheel, tmp_path):
    site = tmp_path / "site"
    env = install(wheel, site)
    assert python("import arraywise; print(arraywise.__file__)", env, tmp_path).startswith(
        str(site)
    )
    command = [site / "bin" / "arraywise", "impute", EXAMPLE, "-o", "filled.tsv"]
    subprocess.run(command, env=env, cwd=tmp_path, check=True)
    given, filled = (pd.read_table(p, index_col=0) for p in (EXAMPLE, tmp_path / "filled.tsv"))
    observed = given.notna().to_numpy()
    np.testing.assert_array_equal(filled.to_numpy()[observed], given.to_numpy()[observed])
    assert filled[observed.any(axis=1)].notna().all(axis=None)


@pytest.fixture(scope="module")
def with_examples(tmp_path_factory):
    return install(ROOT / "examples" / "plugins", tmp_path_factory.mktemp("site"))


CHECK_EXAMPLE = """
import arraywise as aw
from arraywise.conformance import check_plugin

check_plugin({name!r})
x = [[1, 2, 3, 4, None], [1, 2, 3, 5, 10], [1, 2, 3, 3, 20], [50, 60, 70, 80, 90]]
print(aw.impute(x, method={name!r}, neighbours=2).completed[0, 4])
"""


@pytest.mark.parametrize("name", ["sklearn-knn", "bioconductor-knn"])
def test_example_plugin_conforms_and_averages_the_two_neighbours(name, with_examples, tmp_path):
    if name == "bioconductor-knn":
        probe = ["Rscript", "-e", "library(impute)"]
        if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
            pytest.skip("R's impute package is not installed; run: make r-dev")
        pytest.importorskip("rpy2")
    printed = python(CHECK_EXAMPLE.format(name=name), with_examples, tmp_path)
    assert float(printed.split()[-1]) == 15
