"""A command's files appear together, or not at all."""

import errno
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from arraywise.atomic import Staging
from arraywise.cli import main, outputs


@pytest.fixture(autouse=True)
def matrix_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ARRAYWISE_SERVER", raising=False)
    values = np.random.default_rng(0).normal(size=(30, 8))
    pd.DataFrame(values, [f"g{i}" for i in range(30)], list("abcdefgh")).to_csv("in.csv")


def svd(rank, *flags):
    command = ["svd", "in.csv", "--rank", str(rank), "-o", "new/out", "--save-model", "m.awm"]
    return CliRunner().invoke(main, [*command, *flags])


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def failing_on_call(number, function, error):
    calls = []

    def wrapped(*arguments):
        calls.append(arguments)
        if len(calls) == number:
            raise error
        return function(*arguments)

    return wrapped


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("is_rerun", [False, True])
def test_a_failure_while_writing_changes_nothing(monkeypatch, is_rerun, error):
    if is_rerun:
        assert svd(1).exit_code == 0
    before = everything()
    monkeypatch.setattr(outputs, "write_table", failing_on_call(4, outputs.write_table, error))
    assert svd(2).exit_code
    assert everything() == before


def test_a_rerun_replaces_its_own_files_and_keeps_others():
    svd(1)
    Path("new/out/mine.txt").write_text("mine")
    before = everything()
    assert svd(2).exit_code == 0
    assert everything().keys() == before.keys()
    assert len(pd.read_table("new/out/d.tsv")) == 2


@pytest.mark.parametrize("move", range(1, 5))
def test_a_move_that_fails_is_undone(monkeypatch, move):
    """As on Windows, when one of the old files is open in a spreadsheet."""
    staging = Staging()
    for path in map(Path, "ab"):
        path.write_text("old")
        staging.path_for(path).write_text("new")
    monkeypatch.setattr(Path, "replace", failing_on_call(move, Path.replace, PermissionError()))
    with pytest.raises(PermissionError):
        staging.commit()
    assert [Path(name).read_text() for name in "ab"] == ["old", "old"]


def test_two_runs_may_make_the_same_parent_folder():
    runs = {name: Staging() for name in "ab"}
    for name, staging in runs.items():
        staging.path_for(Path("out", name, "file")).write_text(name)
    for staging in runs.values():
        staging.commit()
    assert [Path("out", name, "file").read_text() for name in runs] == ["a", "b"]


def test_fields_leave_the_main_output_whole():
    words = "impute in.csv -o o.tsv --method knn --details d --fields missing"
    assert CliRunner().invoke(main, words.split()).exit_code == 0
    assert {path.name for path in Path("d").iterdir()} == {"missing.tsv", "result.json"}
    assert Path("o.tsv").exists()


def test_fields_choose_the_tables():
    assert svd(2, "--fields", "d,column_markers").exit_code == 0
    names = {path.name for path in Path("new/out").iterdir()}
    assert names == {"d.tsv", "column_markers.tsv", "result.json"} and Path("m.awm").exists()
