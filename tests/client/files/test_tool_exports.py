"""Each tool's export gives its samples and no other column, and what it knows reaches the fit."""

import io
import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import arraywise as aw
import lab_exports as lab
from arraywise.cli import main
from arraywise.files import cells_table, read_file, read_groups, write_table
from arraywise.inputs import as_input
from lab_exports import EXPORTS, GROUPS, IDS, LOGS, RAW, RUNS, each, table


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="x.txt"):
        (tmp_path / name).write_text(EXPORTS[text].text if text in EXPORTS else text)
        return tmp_path / name

    return saved


@pytest.mark.parametrize("tool", EXPORTS)
def test_export(saved, tool):
    export, found = EXPORTS[tool], read_file(saved(tool))
    for given in (found.as_input(), as_input(found.frame())):
        matrix = given.matrix
        assert_array_equal(matrix.values, export.values)
        assert (list(matrix.row_names), list(matrix.column_names)) == (export.rows, export.samples)
        assert (matrix.groups, matrix.batches) == (export.groups, export.batches)
        assert given.scale == export.scale
        assert list(given.shown("columns")) == export.short
        assert list(given.shown("rows")) == (export.labels or export.rows)
    assert "transpose" not in " ".join(found.notes)


@pytest.mark.parametrize("tool", sorted(set(EXPORTS) - {"Perseus", "Progenesis"}))
def test_a_completed_export_reads_back_with_the_same_samples(saved, tmp_path, tool):
    found = read_file(saved(tool))
    write_table(cells_table(found.matrix.values, found), tmp_path / "out.tsv")
    pd.testing.assert_frame_equal(aw.read_matrix(tmp_path / "out.tsv"), found.frame())


@pytest.mark.parametrize(
    "tool", [t for t in EXPORTS if t.startswith(("MaxQ", "FragP", "Proteome"))]
)
def test_headings_as_r_rewrites_them(saved, tool):
    header, body = EXPORTS[tool].text.split("\n", 1)
    frame = aw.read_matrix(saved(re.sub(r"[^\w\t]", ".", header) + "\n" + body))
    assert_array_equal(frame, EXPORTS[tool].values)


def test_olink_in_a_workbook_and_in_parquet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "x.xlsx", {"nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(lab.OLINK_ROWS):
            sheet.write_row(number, 0, row)
    pd.read_csv(io.StringIO(EXPORTS["Olink, long"].text), sep=";").to_parquet(tmp_path / "x.pq")
    for name in ("x.xlsx", "x.pq"):
        assert_array_equal(aw.read_matrix(tmp_path / name), LOGS)
        assert_array_equal(aw.read_matrix(tmp_path / name, transpose=True), LOGS)


def test_olink_controls_that_are_on_every_plate(saved):
    text = "SampleID,PlateID,OlinkID,NPX\ns,p1,OID1,1.5\nctl,p1,OID1,2.5\nctl,p2,OID1,3.5\n"
    assert aw.read_matrix(saved(text)).loc["OID1"].to_dict() == {
        "s": 1.5,
        "ctl_p1": 2.5,
        "ctl_p2": 3.5,
    }


def test_htseq_as_it_writes_it(saved):
    frame = aw.read_matrix(saved("g1\t5\ng2\t0\ng3\t71\n__no_feature\t900\n__ambiguous\t80\n"))
    assert frame[0].to_dict() == {"g1": 5, "g2": 0, "g3": 71}


def test_text_that_its_tool_names_xls(saved):
    assert_array_equal(aw.read_matrix(saved("Spectronaut pivot", "report.xls")), RAW)


def test_samples_in_rows(saved):
    frame = pd.DataFrame(lab.ZEROED.T, pd.Index(RUNS, name="Patient ID"), lab.GENES)
    frame.insert(0, "Muscle loss", GROUPS)
    path = saved(frame.to_csv())
    assert "transpose=True" in read_file(path).notes[-1]
    found = read_file(path, transpose=True)
    assert_array_equal(found.matrix.values, lab.ZEROED)
    assert found.matrix.groups == GROUPS
    assert "transpose=True" not in " ".join(found.notes)


def test_another_quantity(saved):
    counts = aw.read_matrix(saved("FragPipe proteins"), quantity="Spectral count")
    assert_array_equal(counts, lab.COUNTS)
    precursors = aw.read_matrix(saved("DIA-NN report"), quantity="Precursor.Quantity")
    assert precursors.shape == (24, 4)
    assert precursors.loc["AEPTIDEK3", "wt_2"] == lab.OTHER[0, 1] + 1
    with pytest.raises(aw.InputError, match="it has 'LFQ intensity', 'intensity'"):
        aw.read_matrix(saved("MaxQuant LFQ"), quantity="iBAQ")
    with pytest.raises(aw.InputError, match="no table of a known tool"):
        aw.read_matrix(saved("id,a,b\nx,1,2\n"), quantity="iBAQ")


LONG = "gene,site,run,value,p\nx,1,r1,1.5,.1\nx,1,r2,2.5,.2\ny,1,r2,3.5,.3\ny,1,r2,3.5,.4\n"


def test_a_long_table_by_three_named_columns(saved):
    with pytest.raises(aw.InputError, match="pivot='gene,run,"):
        aw.read_matrix(saved(LONG))
    frame = aw.read_matrix(saved(LONG), pivot="gene,run,value")
    assert_array_equal(frame, [[1.5, 2.5], [np.nan, 3.5]])
    assert (list(frame.index), list(frame.columns)) == (["x", "y"], ["r1", "r2"])
    conflicting = saved(LONG + "x,2,r1,9,.5\n")
    with pytest.raises(aw.InputError, match=r"line 2 and line 6 give 'x' .* 'r1': 1\.5 and 9"):
        aw.read_matrix(conflicting, pivot="gene,run,value")
    frame = aw.read_matrix(conflicting, pivot=["gene+site", "run", "value"])
    assert list(frame.index) == ["x_1", "y_1", "x_2"]
    with pytest.raises(aw.InputError, match="three different columns"):
        aw.read_matrix(conflicting, pivot="gene,gene,value")


def test_pivoting_agrees_with_pandas(saved):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(40, 7))).rename(index="f{}".format, columns="s{}".format)
    rows = wide.stack().sample(200, random_state=0).rename_axis(["f", "s"]).reset_index(name="v")
    frame = aw.read_matrix(saved(rows.to_csv(index=False)), pivot="f,s,v")
    assert_array_equal(frame, rows.pivot(index="f", columns="s").v.loc[frame.index, frame.columns])


BESIDE = {
    "n_peptides": lab.COUNTS[:, 0] + 1,
    "Localisation probability": lab.SHARES[:, 0],
    "mzmed": lab.MZ,
    "rtmed": lab.RT,
    "conf": lab.SHARES[:, 1],
    "Avg. signal": np.nanmean(RAW, axis=1),
    "KEGG": "",
}


@pytest.mark.parametrize("values", [RAW, LOGS], ids=["raw", "logged"])
@pytest.mark.parametrize("samples", [RUNS, ["liver", "lung", "heart", "skin"]])
@pytest.mark.parametrize("extra", [*BESIDE, "all"])
def test_an_unknown_table_gives_its_evident_samples(saved, extra, samples, values):
    beside = BESIDE if extra == "all" else {extra: BESIDE[extra]}
    text = table({"name": IDS, "about": "text"}, beside, each("{}", values, samples))
    found = read_file(saved(text))
    assert list(found.matrix.column_names) == samples
    assert all(repr(name) in " ".join(found.notes) for name in beside if name != "KEGG")


@pytest.mark.parametrize("name", ["wt_3", "Blank", "S9", "RT_1"])
def test_an_odd_sample_is_still_a_sample(saved, name):
    odd = RAW[:, 1] * 1.1 if name == "RT_1" else RAW[::-1, 1] / 3000
    found = read_file(saved(table({"name": IDS}, each("{}", RAW), {name: odd})))
    assert list(found.matrix.column_names) == [*RUNS, name]


@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize("name", ["Max", "Min", "total", "Total RNA"])
def test_a_total_or_an_extreme_is_told_from_a_sample_by_its_values(saved, name, logged):
    rng = np.random.default_rng(0)
    values = rng.normal(20, 2, (200, 1)) + rng.normal(0, 0.3, (200, 5))
    frame = pd.DataFrame(values if logged else 2**values, columns=["Ann", "Bo", name, "Cy", "Di"])
    frame.index = [f"g{i}" for i in range(200)]
    assert list(aw.read_matrix(saved(frame.to_csv()))) == list(frame)
    others = frame.drop(columns=name)
    for summed in (others, others[["Ann", "Bo"]]):
        frame[name] = summed.agg(name.lower() if len(name) == 3 else "sum", axis="columns")
        assert list(aw.read_matrix(saved(frame.to_csv()))) == list(others)


def test_a_total_of_signed_values_or_of_mixed_units_is_no_sample(saved):
    ratios = np.random.default_rng(0).normal(size=(12, 4))
    for values in (ratios, np.abs(ratios) * [1, 1e2, 1e4, 1e6]):
        text = table({"name": IDS}, each("{}", values, "abcd"), {"Total": values.sum(axis=1)})
        assert list(aw.read_matrix(saved(text))) == list("abcd")


def test_replicates_beside_a_score_for_their_group_are_no_quantities(saved):
    scores = each("{} score", lab.SHARES, ["wt", "ko"])
    assert list(aw.read_matrix(saved(table({"name": IDS}, each("{}", RAW), scores)))) == RUNS


def test_weak_treatments_and_failed_replicates_are_still_samples(saved):
    ratios = np.random.default_rng(0).normal(size=(12, 4))
    weak = {"30C vs. 33C time 1": ratios[::-1, 0] / 5}
    assert aw.read_matrix(saved(table({"name": IDS}, each("{}", ratios), weak))).shape == (12, 5)
    failing = {"mix1": RAW[:, 1] / 50, "mix2": RAW[::-1, 1] / 5000, "mzmed": lab.MZ}
    assert aw.read_matrix(saved(table({"name": IDS}, each("{}", RAW), failing))).shape == (12, 6)


def test_mixed_units_are_read_whole(saved):
    from sklearn import datasets

    for frame in (
        datasets.load_iris(as_frame=True).data,
        datasets.load_wine(as_frame=True).data,
        datasets.load_breast_cancer(as_frame=True).data,
        datasets.load_diabetes(as_frame=True, scaled=False).data,
    ):
        assert_array_equal(aw.read_matrix(saved(frame.to_csv())), frame)


@pytest.mark.parametrize(
    ("parts", "columns", "width"),
    [
        ([each("{}_area", RAW), each("{}_height", RAW / 3)], "*_area", 4),
        ([each("{}_PSMs", lab.COUNTS), each("{}_xic", RAW), each("{}_frag", RAW * 2)], "*_xic", 4),
        ([each("{}_obs", RAW), each("{}_adj", RAW / 2.7)], "*_obs", 4),
        ([each("{}_foo", RAW), each("{}_bar", RAW[::-1] * 1.3)], "*_foo", 4),
        ([each("{} apex", RAW), each("{} noise", RAW / 1e5)], "* apex", 4),
        ([{"peptides": lab.COUNTS[:, 0], "m/z ratio": lab.MZ, "signal": RAW[:, 1]}], "signal", 1),
    ],
)
def test_an_unclear_table_is_refused_with_the_columns_that_settle_it(saved, parts, columns, width):
    path = saved(table({"name": IDS}, *parts))
    with pytest.raises(aw.InputError, match=re.escape(f"columns={columns!r}")):
        aw.read_matrix(path)
    assert aw.read_matrix(path, columns=columns).shape == (12, width)
    assert aw.read_matrix(path, columns="*").shape == (12, sum(map(len, parts)))


def test_two_conditions_of_each_sample_are_no_two_quantities(saved):
    path = saved(table({"name": IDS}, each("{}_foo", RAW), each("{}_bar", RAW * 2)))
    assert aw.read_matrix(path).shape == (12, 8)


def test_a_known_scale_reaches_the_fit_unless_the_caller_or_the_values_say_otherwise(saved):
    path = saved("TMT-Integrator")
    frame = aw.read_matrix(path)
    for x in (path, frame, frame.iloc[2:, ::-1]):
        assert aw.robust_svd(x, rank=1).options["transform"] == "none"
    assert aw.robust_svd(frame, rank=1, transform="auto").options["transform"] == "auto"
    assert aw.mutual_information(frame.T).shape == (4, 4)  # which has no such option
    assert as_input(2 ** (frame / 5)).scale is None
    raw = aw.read_matrix(saved("MaxQuant LFQ"))
    assert (as_input(raw).scale, as_input(np.log2(raw)).scale) == ("intensity", None)
    path = saved("TMT-Integrator")
    printed = CliRunner().invoke(main, ["svd", str(path), "--json", "-o", str(path.parent / "o")])
    assert json.loads(printed.stdout)["options"]["transform"] == "none"


def test_the_files_design_is_used_unless_the_caller_gives_another(saved, tmp_path):
    path = saved("MS-DIAL")
    frame = aw.read_matrix(path)

    def design(x, **given):
        matrix = aw.robust_svd(x, rank=1, **given).input.matrix
        return matrix.groups, matrix.batches

    assert design(path) == design(frame) == (GROUPS, ("1", "2", "1", "2"))
    assert design(frame.iloc[:, :0:-1])[0] == ("ko", "ko", "wt")
    assert design(frame, groups=list("abab"), batches=False) == (tuple("abab"), None)
    assert design(aw.read_matrix(path, ignore_design=True)) == (None, None)
    frame.to_parquet(tmp_path / "x.parquet")
    assert design(pd.read_parquet(tmp_path / "x.parquet"))[0] == GROUPS
    printed = CliRunner().invoke(main, ["differential", str(path), "-o", str(tmp_path / "d")])
    assert printed.exit_code == 0, printed.output


def test_samples_go_by_their_short_names(saved):
    groups = saved(lab.lines(*zip(RUNS, "abab", strict=True)), "groups.tsv")
    samples = EXPORTS["MZmine"].samples
    assert read_groups(groups, samples) == dict(zip(samples, "abab", strict=True))
    frame = aw.read_matrix(saved("mzTab"))
    for given in (groups, dict(zip(RUNS, "abab", strict=True))):
        assert aw.robust_svd(frame, rank=1, groups=given).input.matrix.groups == tuple("abab")
    fit = aw.robust_svd(frame, rank=1)
    fit.raw.arrays["outlying_columns"].values[:] = [False, False, True, False]
    assert "outlying: ko_1" in repr(fit)
    frame.iloc[:, 0] = np.nan
    assert "column 'wt_1'" in " ".join(aw.robust_svd(frame, rank=1).notes)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
@pytest.mark.parametrize("stray", ["XFD1048576", "DA1048576", "A1048576"])
def test_a_stray_cell_is_refused_within_little_memory(tmp_path, stray):
    with xlsxwriter.Workbook(tmp_path / "x.xlsx") as book:
        sheets = book.add_worksheet("strewn"), book.add_worksheet("tidy")
        for sheet in sheets:
            for number, row in enumerate([["id", "a", "b"], ["x", 1.5, 2], ["y", 3, 4.5]]):
                sheet.write_row(number, 0, row)
        sheets[0].write(stray, 1)
    script = """
import resource, sys, arraywise as aw
print(aw.read_matrix(sys.argv[1], sheet="tidy").shape)
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
try:
    aw.read_matrix(sys.argv[1])
except aw.InputError as error:
    print(error)
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "x.xlsx"], text=True
    )
    assert re.match(r"\(2, 2\)\n.*1048576.*stray cell", printed)
