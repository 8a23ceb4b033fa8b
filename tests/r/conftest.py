import subprocess

import pytest

import r_side
import trial_plugins
from servers import running_server


@pytest.fixture(scope="session")
def r_environment(tmp_path_factory):
    return r_side.install(tmp_path_factory.mktemp("r-library"))


@pytest.fixture(scope="session")
def trial_server(tmp_path_factory):
    with running_server(
        "--workers", 1, env=trial_plugins.install(tmp_path_factory.mktemp("site"))
    ) as server:
        yield server


@pytest.fixture
def start_r(r_environment, tmp_path):
    """Starts R on a script that has the package attached and a small matrix `x` with a gap."""
    started = []

    def start(code, **env):
        script = tmp_path / "script.R"
        script.write_text(f"library(arraywise)\nx <- matrix(c(1, 2, 3, NA, 5, 7), 2)\n{code}")
        process = subprocess.Popen(
            ["Rscript", script],
            cwd=tmp_path,
            env={**r_environment, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run_r(start_r):
    def run(code, **env):
        process = start_r(code, **env)
        printed = process.communicate(timeout=600)[0]
        assert process.returncode == 0, printed
        return printed

    return run
