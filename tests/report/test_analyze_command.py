"""`arraywise analyze`, from a file to its tables and page."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import adjusted_rand_score

import arraywise as aw
from arraywise.cli import main
from planted import named, planted, rmse
from servers import running_server

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*words, exit_code=0):
    outcome = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert outcome.exit_code == exit_code, outcome.output
    return outcome


def analyze(x, folder, *flags):
    """Writes into folder/out, and returns the findings by topic."""
    named(x).to_csv(folder / "x.tsv", sep="\t")
    outcome = run("analyze", folder / "x.tsv", "-o", folder / "out", "--json", *flags)
    return {topic: " ".join(said) for topic, said in json.loads(outcome.stdout)["findings"].items()}


def table(folder, name):
    return pd.read_csv(folder / f"{name}.tsv", sep="\t", index_col=0, float_precision="round_trip")


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    out = tmp_path_factory.mktemp("example")
    tables = ["--groups", EXAMPLES / "simulated.samples.tsv"]
    tables += ["--annotations", EXAMPLES / "simulated.terms.tsv"]
    flags = ["--seed", 7, "--columns", "control_*,treated_*", "--missing-values", 0, "--no-level"]
    outcome = run("analyze", EXAMPLES / "simulated.tsv", "-o", out, *tables, *flags)
    return out, " ".join(outcome.stdout.split())


def test_the_example_tells_what_was_planted_in_it(example):
    out, said = example
    assert "To act on treated_12 " in said
    assert "--exclude=treated_12" in said
    assert "follows the groups" in said
    assert table(out, "samples").loc["treated_12", ["group", "outlying"]].tolist() == [
        "treated",
        True,
    ]
    features = table(out, "features").query("gaps < 6")
    modules = table(EXAMPLES, "simulated.terms").loc[features.index, "term"]
    purity = pd.crosstab(features["cluster"], modules).max(axis=1).sum() / len(features)
    assert purity > 0.9
    assert set(table(out, "enrichment")["term"]) == set(modules)


def test_the_recorded_command_repeats_the_run_on_a_server(example, tmp_path, monkeypatch):
    out = example[0]
    command = json.loads((out / "parameters.json").read_text())["command"]
    monkeypatch.chdir(tmp_path)
    with running_server("--workers", 1) as server:
        run(*shlex.split(command)[1:], "-o", "again", "--server", server.address)
    assert server.address not in Path("again/parameters.json").read_text()
    for name in (path.stem for path in out.glob("*.tsv")):
        pd.testing.assert_frame_equal(table(Path("again"), name), table(out, name), atol=1e-5)
    assert "Methods" in Path("again/report.html").read_text()


def test_outliers_stay_out_of_the_fills_and_in_the_completed_matrix(tmp_path):
    x, signal, group = planted(rows=150)
    gaps = np.isnan(x)
    spikes = (np.random.default_rng(1).random(x.shape) < 0.04) & ~gaps
    x += 20 * spikes
    analyze(x, tmp_path, "-k", 3, "--no-level")
    out = tmp_path / "out"
    completed, cleaned, sd = (table(out, n).to_numpy() for n in ("completed", "cleaned", "sd"))
    assert rmse(completed[gaps], signal[gaps]) < 0.15  # below the noise of 0.2
    np.testing.assert_array_equal(completed[~gaps], x[~gaps])
    np.testing.assert_array_equal(sd > 0, gaps)
    assert rmse(cleaned[spikes], signal[spikes]) < 0.15
    cells = table(out, "outlying_cells").head(spikes.sum())
    assert set(zip(cells.index, cells["sample"], strict=True)) == {
        (f"g{i}", f"s{j}") for i, j in np.argwhere(spikes)
    }
    assert adjusted_rand_score(group, table(out, "features")["cluster"]) == 1


def test_a_complete_matrix_with_few_samples(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/completed.tsv").write_text("from another run")
    x, _, group = planted(columns=10, noise=0.05, missing=0)
    findings = analyze(x, tmp_path, "-k", 3)
    assert findings["Gaps"] == "No value is missing."
    assert adjusted_rand_score(group, table(tmp_path / "out", "features")["cluster"]) == 1
    assert (tmp_path / "out/completed.tsv").read_text() == "from another run"
    assert "Not from this run" in run("analyze", tmp_path / "x.tsv", "-o", tmp_path / "out").stdout


@pytest.mark.parametrize("shape", [(3, 3), (40, 2), (2, 30)])
def test_tiny_matrices(shape, tmp_path):
    x = np.random.default_rng(0).normal(size=shape)
    x[0, 0] = np.nan
    analyze(x, tmp_path)
    assert np.isfinite(table(tmp_path / "out", "completed").to_numpy()).all()


def test_a_transposed_file_is_written_back_as_it_came(tmp_path):
    x = planted(rows=30, columns=12)[0]
    analyze(x.T, tmp_path, "--transpose", "--format", "csv")
    assert aw.read_matrix(tmp_path / "out/completed.csv").shape == (12, 30)
    assert len(pd.read_csv(tmp_path / "out/features.csv")) == 30


def test_a_matrix_too_large_to_cluster_gets_the_rest(tmp_path):
    findings = analyze(planted()[0], tmp_path, "-k", 3, "--set", "max_items=50")
    assert "The clustering was not done: 90 items are too many" in findings["To act on"]
    assert "cluster" not in table(tmp_path / "out", "features")


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("cleaned.tsv", [], "would replace an input"),
        ("x.tsv", ["-k", 1000], "the largest possible k"),
        ("x.tsv", ["--rank", 0], "option --rank"),
        ("x.tsv", ["--exclude", "s99"], "no sample 's99'"),
        ("x.tsv", ["--set", "colour=red"], "no option 'colour'"),
    ],
)
def test_a_mistake_writes_nothing(name, flags, message, tmp_path):
    named(planted()[0]).to_csv(tmp_path / name, sep="\t")
    outcome = run("analyze", tmp_path / name, "-o", tmp_path, *flags, exit_code=2)
    assert message in outcome.stderr
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_command_and_the_function_agree_with_covariates_and_batches(tmp_path):
    x = named(planted()[0])
    design = pd.DataFrame(
        {"group": ["a", "b"] * 20, "plate": ["p"] * 20 + ["q"] * 20, "age": np.arange(40.0) % 7},
        x.columns.rename("sample"),
    )
    design.to_csv(path := tmp_path / "design.tsv", sep="\t")
    flags = ["--groups", path, "--group-column", "group", "--covariates", "age"]
    flags += ["--batches", path, "--batch-column", "plate", "--pair", "a,b", "--exclude", "s3"]
    analyze(x.to_numpy(), tmp_path, *flags)
    settings = {"batches": design.plate, "covariates": design[["age"]], "pair": ["a", "b"]}
    result = aw.analyze(x, design.group, exclude="s3", **settings)
    assert "adjusted for batch and age" in result.methods
    written = table(tmp_path / "out", "differences")
    assert set(written.index) == {"a - b"}
    np.testing.assert_allclose(written["p_value"], result.differences["p_value"])
    np.testing.assert_allclose(table(tmp_path / "out", "completed"), result.completed)


def test_a_steps_option_is_a_flag_and_fields_choose_the_tables(tmp_path):
    analyze(planted()[0], tmp_path, "--assign-all", "--center", "both", "--fields", "features")
    out = tmp_path / "out"
    assert {p.name for p in out.iterdir()} == {"features.tsv", "parameters.json", "report.html"}
    recorded = json.loads((out / "parameters.json").read_text())
    assert recorded["steps"]["cluster"]["options"]["assign_all"] is True
    assert recorded["steps"]["robust_svd"]["options"]["center"] == "both"
    assert {"--assign-all", "both", "--fields=features"} <= set(shlex.split(recorded["command"]))
