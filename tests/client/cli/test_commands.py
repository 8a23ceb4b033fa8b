"""The commands, run as a user runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import arraywise as aw
from arraywise.cli import COMMANDS, main
from arraywise.files import read_file


def run(*args, exit_code=0, env=None):
    result = CliRunner().invoke(main, list(map(str, args)), env=env, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def table(path):
    return pd.read_csv(path, sep="\t", index_col=0, float_precision="round_trip")


@pytest.fixture(autouse=True)
def x(tmp_path, monkeypatch):
    """Two planted groups of 20 rows, with gaps, saved as in.tsv with one annotation column."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ARRAYWISE_SERVER", raising=False)
    rng = np.random.default_rng(0)
    values = np.repeat(rng.standard_normal((2, 30)), 20, axis=0) * rng.uniform(1, 2, (40, 1))
    values += 0.05 * rng.standard_normal(values.shape)
    values[rng.random(values.shape) < 0.05] = np.nan
    rows = pd.Index([f"g{i}" for i in range(40)], name="gene")
    frame = pd.DataFrame(values, rows, [f"s{i}" for i in range(30)])
    frame.assign(about=[f"about {name}" for name in rows]).to_csv("in.tsv", sep="\t")
    Path("groups.csv").write_text("".join(f"s{i},{'ab'[i % 2]}\n" for i in reversed(range(30))))
    return frame


def test_impute_gives_what_python_gives(x):
    said = run("impute", "--rank", 2, "in.tsv", "-o", "new/out.csv.gz", "--seed", 3).stdout
    out = read_file("new/out.csv.gz")
    pd.testing.assert_frame_equal(out.frame(), aw.impute(x, rank=2, seed=3).completed, rtol=1e-9)
    assert_array_equal(out.frame().where(x.notna()), x)
    assert out.annotations[0][1][5] == "about g5"
    assert "40 x 30" in said
    assert "rank 2" in said


def test_draws_details_groups_and_json(x):
    flags = ["--draws", 2, "--details", "d", "--groups", "groups.csv", "--json"]
    record = json.loads(run("impute", "in.tsv", "-o", "o.tsv", *flags).stdout)
    assert record == json.loads(Path("d/result.json").read_text())
    assert record["input"]["missing"] == x.isna().sum().sum()
    assert {Path(path) for path in record["written"]} == {*Path().glob("o.*"), *Path("d").iterdir()}
    first, second = (aw.read_matrix(f"o.draw{i}.tsv") for i in (1, 2))
    assert_array_equal(first != second, x.isna())
    assert_array_equal(aw.read_matrix("d/sd.tsv") > 0, x.isna())


def test_a_saved_imputer_fills_new_rows(x):
    x[::2].to_csv("old.csv")
    x[1::2].to_csv("new.csv")
    run("impute", "old.csv", "-o", "o.tsv", "--save-model", "m")
    run("apply", "m", "new.csv", "-o", "filled.tsv")
    assert_allclose(table("filled.tsv"), aw.load_model("m").impute(x[1::2]).completed)
    assert (
        "cannot load a model"
        in run("apply", "old.csv", "new.csv", "-o", "f.tsv", exit_code=2).stderr
    )


def test_svd_and_projection(x):
    assert run("svd", "in.tsv", "-o", "s", "--rank", 2, "--save-model", "m", "-q").output == ""
    u, v = (aw.read_matrix(f"s/{name}.tsv").to_numpy() for name in "uv")
    fitted = table("s/center.tsv")[["center"]].to_numpy() + u * table("s/d.tsv").d.to_numpy() @ v.T
    assert_allclose(aw.read_matrix("s/fitted.tsv"), fitted, atol=1e-9)
    assert_allclose(fitted, aw.robust_svd(x, rank=2).fitted, atol=1e-9)
    run("apply", "m", "in.tsv", "-o", "p", "--format", "parquet")
    projected = aw.load_model("m").project(x).column_markers
    assert_allclose(aw.read_matrix("p/column_markers.parquet"), projected)


def test_cluster_directly_and_from_information(x):
    Path("t.gmt").write_text(
        "first\t\t" + "\t".join(x.index[:20]) + "\nlast\t\t" + "\t".join(x.index[20:])
    )
    run("cluster", "in.tsv", "-k", 2, "-o", "c", "--annotations", "t.gmt")
    assert set(table("c/enrichment.tsv").term) == {"first", "last"}
    run("information", "in.tsv", "-o", "mi.tsv")
    assert_allclose(table("mi.tsv"), aw.mutual_information(x))
    run("cluster", "mi.tsv", "-k2", "-o", "p", "--similarity", "precomputed")
    for folder in "cp":
        labels = table(f"{folder}/labels.tsv")["labels"].to_numpy()
        assert_array_equal(labels == labels[0], np.arange(40) < 20)


def test_compare_and_tool():
    flags = ["--methods", "bayes-spectral", "--hidden", 0.05]
    record = json.loads(run("compare", "in.tsv", *flags, "--json").stdout)
    [row] = record["tables"]["ranking"]
    assert row["random_error"] < 0.3
    assert "random_error" in run("tool", "compare", "in.tsv", "-o", "t", *flags).stdout
    assert table("t/ranking.tsv").random_error["bayes-spectral"] == pytest.approx(
        row["random_error"]
    )
    assert "--hidden" in run("tool", "compare", "--help").stdout


def test_inspect():
    said = run("inspect", "in.tsv", "--columns", "s1?", "--separator", "tab", "--transpose").stdout
    assert "10 x 40" in said
    record = json.loads(run("inspect", "in.tsv", "--id-column", "about", "--json").stdout)
    assert (record["samples"][-1], record["annotation_columns"]) == ("s29", ["gene"])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("impute none.tsv -o o.tsv", "does not exist"),
        ("impute in.tsv -o in.tsv", "would replace an input"),
        ("impute in.tsv -o link.tsv", "would replace an input"),
        ("impute in.tsv -o new/../in.tsv", "would replace an input"),
        ("impute in.tsv -o groups.csv --groups groups.csv", "would replace an input"),
        ("impute in.tsv -o o.tsv --save-model in.tsv", "would replace an input"),
        ("impute in.tsv -o o.tsv --save-model ./o.tsv", "two outputs"),
        ("impute in.tsv -o o.doc", "must end in one of .tsv"),
        ("impute in.tsv -o in.tsv/o.tsv", "not a folder"),
        ("impute in.tsv -o o.tsv --method magic", "the choices are: bayes-spectral"),
        ("impute in.tsv -o o.tsv --rnak 2", "--rank"),
        ("impute in.tsv -o o.tsv --rank two", "option --rank"),
        ("impute in.tsv -o o.tsv --seed -1", "seed must be"),
        ("impute in.tsv -o o.tsv --columns about", "line 2, column 'about'"),
        ("svd in.tsv -o s --rank 99", "largest possible rank"),
        ("svd in.tsv -o in.tsv", "is a file"),
        ("svd cleaned.tsv -o . --rank 1", "would replace an input"),
        ("cluster in.tsv -o c --axis diagonal", "'rows' or 'columns'"),
        ("tool magic in.tsv -o t", "there is no tool 'magic'"),
        ("plugins magic", "the choices are: "),
        ("magic", "No such command"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(args, message):
    os.symlink("in.tsv", "link.tsv")
    Path("cleaned.tsv").write_bytes(Path("in.tsv").read_bytes())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(*args.split(), exit_code=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_timeout_has_its_own_exit_code():
    assert (
        "did not finish" in run("svd", "in.tsv", "-o", "s", "--timeout", 1e-9, exit_code=4).stderr
    )


def test_no_convergence_warns_even_when_quiet():
    result = run("svd", "in.tsv", "-o", "s", "--rank", 2, "--max-iterations", 1, "-q")
    assert "before it converged" in result.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    assert f"Usage: arraywise {command}" in run(command, "--help").stdout


def imported_by(*args):
    command = [sys.executable, "-X", "importtime", "-m", "arraywise", *args]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


def test_commands_import_only_what_they_need():
    assert not imported_by("--help") & {"numpy", "pydantic"}
    assert not imported_by("svd", "--help") & {"numba", "polars", "grpc"}
    assert not imported_by("svd", "in.tsv", "-o", "s") & {"pandas", "grpc", "matplotlib"}
