"""The formats of particular tools, workbooks, binary files, and the tables beside a matrix."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

import arraywise as aw
from arraywise.files import read_annotations, read_file, read_groups

NAN = np.nan
FRAME = pd.DataFrame([[1.5, NAN], [0.1 + 0.2, -4.0]], ["007", "x"], ["a", "b"])


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="x.txt"):
        (tmp_path / name).write_text(text.replace("|", "\t"), encoding="utf-8")
        return tmp_path / name

    return saved


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "d-mmm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    if isinstance(cell, str) and cell.startswith("#"):
                        sheet.write_formula(number, column, "=NA()", None, cell)
                    else:
                        sheet.write(number, column, cell)
    return path


GCT = "#1.2\n2|2\nName|Description|a|b\n1|10|1.5|\n2|na|3|4\n"
GEO = (
    '!Series_title|"A 5" study, of one"\n\n!Sample_title|"x"|"y"\n!series_matrix_table_begin\n'
    '"ID_REF"|"a"|"b"\n1|1.5|null\n2|3|4\n!series_matrix_table_end\n'
)


@pytest.mark.parametrize(
    ("text", "annotations"),
    [
        (GCT, ["Description"]),
        ("#1.2|||\n2|2||\nName|Description|a|b\n1|u|1.5|\n2|v|3|4\n|||\n", ["Description"]),
        ("#1.3\n2|2|1|2\nid|size|a|b\ndose|na|5|6\ntype|na|u|v\n1|0.5|1.5|\n2|8|3|4\n", ["size"]),
        ("UID|NAME|GWEIGHT|a|b\nEWEIGHT|||1|1\n1|u|1|1.5|\n2||0.5|3|4\n", ["NAME", "GWEIGHT"]),
        (GEO, []),
    ],
)
def test_expression_formats(saved, text, annotations):
    found = read_file(saved(text))
    assert_array_equal(found.matrix.values, [[1.5, NAN], [3, 4]])
    assert (found.matrix.row_names, found.matrix.column_names) == (("1", "2"), ("a", "b"))
    assert [name for name, _ in found.annotations] == annotations


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GCT.replace("2|2", "3|2"), "promises 3 rows, but there are 2"),
        (GCT.replace("2|2", "2|5"), "promises 5 samples"),
        (GEO.replace("!series_matrix_table_end\n", ""), "cut short"),
        (GEO.replace("1|1.5|null\n2|3|4\n", ""), "no rows of data"),
    ],
)
def test_incomplete_formats(saved, text, message):
    with pytest.raises(aw.InputError, match=message):
        read_file(saved(text))


MAXQUANT = (
    "Protein IDs|Score|Intensity|Intensity a|Intensity b|LFQ intensity a|LFQ intensity b|Reverse"
    "|Potential contaminant|Evidence IDs\n"
    f"P1;P2|3.5|3|1|2|10|0|||{'1;' * 100_000}\n"
    "REV__P3|1|3|1|2|5|5|+||1\nCON__P4|1|3|1|2|5|5||+|2\nP5|2|7|0|7|30|40|||3\n"
)


def test_maxquant(saved):
    frame = aw.read_matrix(saved(MAXQUANT))
    assert_array_equal(frame, [[10, NAN], [30, 40]])
    assert list(frame.index) == ["P1;P2", "P5"]
    assert list(frame.columns) == ["LFQ intensity a", "LFQ intensity b"]
    assert "1 decoys and 1 contaminants of 4 rows" in frame.attrs["notes"][0]
    assert_array_equal(aw.read_matrix(saved(MAXQUANT + "Total|||||50|50|||\n")), frame)
    assert len(aw.read_matrix(saved(MAXQUANT), keep_contaminants=True)) == 4
    assert_array_equal(aw.read_matrix(saved(MAXQUANT), columns="Intensity *"), [[1, 2], [NAN, 7]])
    assert_array_equal(aw.read_matrix(saved(MAXQUANT.replace(" ", "."))), frame)
    with pytest.raises(aw.InputError, match="line 5, column 'LFQ intensity b'"):
        aw.read_matrix(saved(MAXQUANT.replace("|40|", "|x|")))


def test_diann(saved):
    runs = r"D:\raw\a.raw|D:\raw\b.raw"
    groups = aw.read_matrix(
        saved(
            "Protein.Group|Protein.Names|Genes|First.Protein.Description|N.Sequences"
            f"|N.Proteotypic.Sequences|{runs}\nP1|A_HUMAN|A||3|2|1.5e+06|\nP2||||1|1|0|4\n"
        )
    )
    assert_array_equal(groups, [[1.5e6, NAN], [NAN, 4]])
    precursors = aw.read_matrix(
        saved(f"Protein.Group|Proteotypic|Precursor.Charge|Precursor.Id|{runs}\nP1|1|2|AK2|5|6\n")
    )
    assert (list(precursors.index), precursors.shape) == (["AK2"], (1, 2))


TABLE = [["gene", "a", 2], ["007", 1.5, "#N/A"], [12, "2.5", 4], ["x", None, 1e-7]]


def test_workbook(tmp_path):
    rows = [[], [None, "A title"], *([None, *row] for row in TABLE)]
    frame = aw.read_matrix(workbook(tmp_path / "x.xlsx", about=[["Made in", 2024]], data=rows))
    assert_array_equal(frame, [[1.5, NAN], [2.5, 4], [NAN, 1e-7]])
    assert (list(frame.index), list(frame.columns)) == (["007", "12", "x"], ["a", "2"])


def test_workbook_trouble(tmp_path, saved):
    path = workbook(tmp_path / "x.xlsx", one=TABLE, two=[[], *TABLE, ["y", "#REF!", 1]])
    for options, message in [
        ({}, "'one', 'two' each hold a table"),
        ({"sheet": "three"}, "the sheets are 'one', 'two'"),
        ({"sheet": "two"}, "line 6, column 'a' holds '#REF!'"),
    ]:
        with pytest.raises(aw.InputError, match=message):
            aw.read_matrix(path, **options)
    path = workbook(path, one=[*TABLE, [datetime.date(2020, 9, 2), 1, 2]])
    assert "SEPT2" in read_file(path).notes[0]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npy", "h5ad", "rds"])
def test_text_under_a_binary_name(saved, suffix):
    with pytest.raises(aw.InputError, match=f"x.{suffix}: "):
        aw.read_matrix(saved("id|a\nx|1\n", f"x.{suffix}"))


def test_parquet(tmp_path):
    path = tmp_path / "x.parquet"
    FRAME.assign(kind=pd.Categorical(["u", None]), c=pd.array([1, None])).to_parquet(path)
    found = read_file(path)
    pd.testing.assert_frame_equal(found.frame(), FRAME.assign(c=[1, NAN]))
    assert found.annotations == [("kind", ("u", ""))]
    FRAME.reset_index().to_parquet(path)
    assert list(aw.read_matrix(path).index) == ["007", "x"]
    pd.DataFrame([[1, 2], [3, 4]]).to_parquet(path)
    assert_array_equal(aw.read_matrix(path), [[1, 2], [3, 4]])


def test_npy(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.asfortranarray(FRAME))
    assert_array_equal(aw.read_matrix(path), FRAME)
    for array in (np.zeros(3), np.array([[{}]])):
        np.save(path, array)
        with pytest.raises(aw.InputError):
            aw.read_matrix(path)


def test_h5ad_has_samples_in_rows(tmp_path):
    anndata, sparse = pytest.importorskip("anndata"), pytest.importorskip("scipy.sparse")
    data = anndata.AnnData(FRAME.T, layers={"counts": sparse.csr_matrix([[0, 1], [2, 0]])})
    data.var["kind"] = ["u", "v"]
    data.write_h5ad(path := tmp_path / "x.h5ad")
    pd.testing.assert_frame_equal(aw.read_matrix(path), FRAME)
    assert read_file(path).annotations == [("kind", ("u", "v"))]
    assert_array_equal(aw.read_matrix(path, layer="counts"), [[0, 2], [1, 0]])
    with pytest.raises(aw.InputError, match="its layers are: 'counts'"):
        aw.read_matrix(path, layer="raw")


@pytest.mark.parametrize(
    "text",
    [
        "sample|group\nb|none\na|ko 1\nz|other\n",
        "a|ko 1\nb|none\n",
        "Design\n\nsample;replicate;Condition\na;1;ko 1\nb;2;none\n",
        "kind,run\nko 1,a\nnone,b\n",
        '"kind"\n"a" "ko 1"\n"b" "none"\n',
        '"","run","kind"\n"1","a","ko 1"\n"2","b","none"\n',
    ],
)
def test_groups(saved, text):
    assert list(read_groups(saved(text), ["a", "b"]).items()) == [("a", "ko 1"), ("b", "none")]


def test_groups_by_short_names_and_by_column(saved, tmp_path):
    samples = ["LFQ intensity a", r"D:\raw\b.raw"]
    path = saved("sample|dose|day\na|5|1\nb|NA|2\n")
    assert read_groups(path, samples, column="dose") == dict(zip(samples, ["5", ""], strict=True))
    assert read_groups(workbook(tmp_path / "g.xlsx", s=[["sample", "g"], ["a", 1]])) == {"a": "1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample|dose|day\na|5|1\nb|6|2\n", "column=...\\): 'dose', 'day'"),
        ("sample|group\na|x\n", "not listed, such as 'b'"),
        ("sample|group\nu|x\n", "no column names the matrix's samples"),
        ("a|x\nb|y\na|z\n", "line 3 puts 'a' in a second group"),
        ("a\nb\n", "two columns"),
    ],
)
def test_wrong_groups(saved, text, message):
    with pytest.raises(aw.InputError, match=message):
        read_groups(saved(text), ["a", "b"])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("gene|term\n007|cell wall\nNA|cell wall\n007|t2\nx|\n", "x.tsv"),
        ("007,cell wall\nNA,cell wall\n007,t2\n", "x.csv"),
        ("ORF|evidence|go_id\n007|a|cell wall\nNA|b|cell wall\n007|c|t2\n", "x.tsv"),
        ("ORF|symbol|phase\n007|a|cell wall\nNA|b|cell wall\n007|c|t2\n", "x.tsv"),
        ("cell wall|about|007|NA|\nt2||007\n", "x.gmt"),
    ],
)
def test_annotations(saved, text, name):
    expected = [("007", "cell wall"), ("NA", "cell wall"), ("007", "t2")]
    assert read_annotations(saved(text, name)) == expected
