"""Builds the wheel, and installs the example plugins. .ci/lowest installs and runs the project.

Dependencies come from the environment that runs the tests; pip fetches only the build backend.
"""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def install(source, target):
    """The environment variables that put the installed package first on the path."""
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--target", target, source], check=True)
    return {**os.environ, "PYTHONPATH": str(target)}


def python(code, env, cwd):
    return subprocess.check_output([sys.executable, "-c", code], env=env, cwd=cwd, text=True)


def test_the_wheel_holds_each_file_of_our_packages_and_no_other_name(tmp_path):
    # By way of the source distribution, so that it is checked too.
    subprocess.run([sys.executable, "-m", "build", "-q", "--outdir", tmp_path, ROOT], check=True)
    held = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    assert all(name.startswith("arraywise") for name in held)
    packages = [
        *ROOT.glob("clients/python/arraywise"),
        *(
            p
            for folder in ("plugins", "proto", "server")
            for p in ROOT.glob(f"{folder}/arraywise_*")
        ),
    ]
    wanted = {
        file.relative_to(package.parent).as_posix()
        for package in packages
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert "arraywise/files/known_tools.toml" in wanted
    assert wanted - held == set()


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
