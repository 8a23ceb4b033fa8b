"""Flags and help come from a plugin's schema, even if only a server has that plugin."""

import enum
import json
import logging
import socket
import sys
from typing import Literal

import click
import pytest
from click.testing import CliRunner
from pydantic import Field

import trial_plugins
from arraywise.cli import main
from arraywise.cli.outputs import in_folder
from arraywise.cli.progress import ProgressLine
from arraywise.cli.schema_flags import GIVEN_OPTIONS, flags_of
from arraywise_core import Options
from servers import running_server


class Colour(enum.StrEnum):
    RED = "red"
    NONE = "none"


class Varied(Options):
    k: int | None = Field(default=3, ge=1, description="How many.")
    penalty: float | Literal["auto"] = "auto"
    colour: Colour | None = None
    order: Literal[2, 3] = 2
    label: str = ""
    sizes: list[int] = Field(default=[1, 2])
    either: float | list[float] | None = None
    span: tuple[float, float] = (0, 1)
    is_exact: bool = True
    output: str = ""


def invoke(*args):
    @click.command(params=flags_of(Varied.model_json_schema(), "Options", ["--output"]))
    @click.pass_context
    def command(ctx):
        click.echo(json.dumps(ctx.meta.get(GIVEN_OPTIONS, {})))

    return CliRunner().invoke(command, args, catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("args", "given"),
    [
        ("", {}),
        ("-k 4", {"k": 4}),
        ("--k none", {"k": None}),
        ("--penalty auto", {"penalty": "auto"}),
        ("--penalty -1e-3", {"penalty": -0.001}),
        ("--colour none --order 3", {"colour": "none", "order": 3}),
        ("--label 007", {"label": "007"}),
        ("--sizes 5", {"sizes": [5]}),
        ("--sizes 5,6 --sizes 7", {"sizes": [5, 6, 7]}),
        ("--either 0", {"either": 0}),
        ("--either 0,-9.5", {"either": [0, -9.5]}),
        ("--span 0.5,2", {"span": [0.5, 2]}),
        ("--no-is-exact", {"is_exact": False}),
        ("--option-output x", {"output": "x"}),
    ],
)
def test_flags_become_options(args, given):
    assert json.loads(invoke(*args.split())) == given
    Varied.parse(given, "varied")


def test_help_shows_descriptions_defaults_and_choices():
    said = " ".join(invoke("--help").split())
    for part in ("How many. [default: 3; >=1]", "[NUMBER|auto]", "[red|none]", "[default: 1,2]"):
        assert part in said


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    env = {**trial_plugins.install(folder), "ARRAYWISE_TOKEN": "a-token-for-this-test"}
    with (folder / "trial_plugins-1.dist-info" / "entry_points.txt").open("a") as points:
        points.write("ruined = no_such_module\ntwice = trial_plugins\n")
    with running_server("--workers", 1, env=env) as server:
        yield {"ARRAYWISE_SERVER": server.address, "ARRAYWISE_TOKEN": env["ARRAYWISE_TOKEN"]}


@pytest.fixture
def run(served, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("id,a,b,c\nx,1,2,\ny,3,,5\n")

    def run(args, **env):
        return CliRunner().invoke(main, args.split(), env=served | env, catch_exceptions=False)

    return run


def test_a_plugin_that_only_the_server_has(run, tmp_path):
    assert "--act [fill|" in run("impute --method trial --help").stdout
    assert "--seconds NUMBER" in run("plugins trial").stdout
    result = run("impute in.csv --act fill --method trial -o out.csv --details d")
    assert result.exit_code == 0, result.output
    assert (tmp_path / "out.csv").read_text() == "id,a,b,c\nx,1,2,1.5\ny,3,4,5\n"
    assert {"cube_2.tsv", "words.tsv", "count.tsv"} < {p.name for p in (tmp_path / "d").iterdir()}
    assert run("impute in.csv --method trial -o out.csv", ARRAYWISE_SERVER=None).exit_code == 2


def test_broken_and_duplicate_plugins_are_reported(run):
    said = " ".join(run("plugins").stdout.split()).partition("Cannot be used")[2]
    assert "ruined ModuleNotFoundError" in said
    assert "already taken" in said
    assert "ruined" in {info["name"] for info in json.loads(run("plugins --json").stdout)}
    assert "did not load" in run("impute in.csv -o o.csv --method ruined").stderr


def test_exit_codes(run):
    assert run("impute in.csv -o o.csv --method trial --act raise").exit_code == 1
    assert run("impute in.csv -o o.csv --method trial --act refuse").exit_code == 2
    assert run("plugins", ARRAYWISE_TOKEN="wrong").exit_code == 3
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        flag = f"--server 127.0.0.1:{not_listening.getsockname()[1]}"
        assert run(f"svd in.csv -o s {flag}").exit_code == 3
        assert "cannot be shown" in run(f"svd --help {flag}").stdout


def test_a_result_cannot_name_a_file_outside_its_folder(tmp_path):
    assert list(in_folder(tmp_path, {"../up": None}, "tsv")) == [tmp_path / "___up.tsv"]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_bar_is_only_for_terminals_and_compiling_is_always_said(
    capsys, monkeypatch, is_terminal
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with ProgressLine() as progress:
        progress("fitting", 0.5)
        logging.getLogger("arraywise.compile").info("Compiling.")
    said = capsys.readouterr()
    assert ("50% fitting" in said.err) == is_terminal
    assert said.err.endswith("Compiling.\n")
    assert not said.out
