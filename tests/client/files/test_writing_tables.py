"""What is written reads back exactly, here and in other readers."""

import csv
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

import arraywise as aw
from arraywise.files import MatrixFile, cells_table, read_file, tables_of, write_table
from arraywise_core import Array, Matrix
from arraywise_core.calls import Result


def source_of(values, rows=None, **settings):
    rows = rows or [f"g{i}" for i in range(len(values))]
    columns = tuple(f"s{i}" for i in range(values.shape[1]))
    return MatrixFile(Matrix(values, tuple(rows), columns), "test", "gene", **settings)


def written(source, path, **options):
    write_table(cells_table(source.matrix.values, source), path, **options)
    return path


@pytest.mark.parametrize("suffix", ["tsv", "csv", "csv.gz", "xlsx", "parquet", "h5ad", "npy"])
def test_every_bit_survives(tmp_path, suffix):
    if suffix == "h5ad":
        pytest.importorskip("anndata")
    rng = np.random.default_rng(0)
    values = rng.standard_normal((50, 4)) * 10.0 ** rng.integers(-300, 300, (50, 4))
    values[0] = [np.nan, 5e-324, -np.inf, 2.0**53 + 2]
    source = source_of(values, annotations=[("about", ('a, "b"\tc', "NA") * 25)])
    back = read_file(written(source, tmp_path / f"x.{suffix}"))
    assert_array_equal(back.matrix.values, values)
    if suffix != "npy":
        assert back.matrix.row_names == source.matrix.row_names
        assert back.matrix.column_names == source.matrix.column_names
        assert back.annotations == source.annotations


NAMES = st.text("ab1 ,;.\"'=+-@#é", min_size=1, max_size=6).filter(lambda n: n == n.strip())


@given(
    arrays(float, (4, 3), elements=st.floats(allow_nan=False), fill=st.nothing()),
    st.lists(NAMES, min_size=4, max_size=4),
    st.sampled_from(["tsv", "csv"]),
)
def test_any_names_and_numbers_survive(tmp_path_factory, values, names, suffix):
    path = tmp_path_factory.mktemp("any") / f"x.{suffix}"
    back = read_file(written(source_of(values, names), path)).matrix
    assert back.values.tobytes() == values.tobytes()
    assert back.row_names == tuple(names)


def test_many_slabs_agree_with_pandas(tmp_path):
    values = np.random.default_rng(1).standard_normal((30_000, 10))
    path = written(source_of(values), tmp_path / "x.tsv.gz")
    peer = pd.read_csv(path, sep="\t", index_col=0, float_precision="round_trip")
    assert_array_equal(peer, values)
    pd.testing.assert_frame_equal(aw.read_matrix(path), peer)


def test_formulas_stay_text(tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2+3", "+A1", "'=x", "-5", "-", "<r>&</r>"]
    source = source_of(np.ones((8, 2)) / 2, names)
    with written(source, tmp_path / "x.csv").open() as file:
        cells = [row[0] for row in csv.reader(file)][1:]
    assert cells == ["'" + name for name in names[:5]] + names[5:]
    assert list(aw.read_matrix(tmp_path / "x.csv").index) == names
    assert "\n=1+1," in written(source, tmp_path / "x.csv", verbatim=True).read_text()
    with zipfile.ZipFile(written(source, tmp_path / "x.xlsx")) as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert "<f>" not in sheet
    assert "<t>=1+1</t>" in sheet
    assert list(aw.read_matrix(tmp_path / "x.xlsx").index) == names


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "x.xlsx"
    path.write_text("old")
    with pytest.raises(aw.LimitError, match="too long for a sheet"):
        written(source_of(np.ones((1, 1)), ["x" * 40_000]), path)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("x.xlsx", "old")]


def test_any_result_becomes_tables(tmp_path):
    source = source_of(np.zeros((2, 3)), annotations=[("about", ("u", "v"))])
    fields = {
        "flags": Array(np.array([True, False]), ("row",)),
        "center": Array(np.array([[1.0, 2, 3]]), ("one", "column")),
        "level": Array(np.array([[0.5]]), ("one", "one")),
        "pairs": Array(np.eye(2), ("row", "row")),
        "cube": Array(np.arange(4.0).reshape(2, 2, 1), ("draw", "row", "side")),
        "hits.term": Array(np.array(["=a", "b"], dtype=object), ("hit",)),
        "hits.count": Array(np.array([3, 4], dtype=np.int32), ("hit",)),
        "none.count": Array(np.zeros(0), ("nothing",)),
    }
    result = Result("m", {}, 0, "0", [], {}, fields, {"side": ("left",)})
    texts = {}
    for name, table in tables_of(result, source).items():
        write_table(table, tmp_path / "t.csv")
        texts[name] = (tmp_path / "t.csv").read_text()
    assert texts == {
        "flags": "gene,about,flags\ng0,u,1\ng1,v,0\n",
        "center": "sample,center\ns0,1\ns1,2\ns2,3\n",
        "level": "level\n0.5\n",
        "pairs": "gene,g0,g1\ng0,1,0\ng1,0,1\n",
        "cube_1": "gene,about,left\ng0,u,0\ng1,v,1\n",
        "cube_2": "gene,about,left\ng0,u,2\ng1,v,3\n",
        "hits": "term,count\n'=a,3\nb,4\n",
        "none": "count\n",
    }


def test_a_transposed_file_is_written_as_it_was(tmp_path):
    text = "sample,site,x,y\ns1,north,1.5,2\ns2,south,3,4.5\ns3,east,5,6\n"
    (tmp_path / "in.csv").write_text(text)
    source = read_file(tmp_path / "in.csv", transpose=True)
    assert written(source, tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize("text", ["3,1.5\n2,8\n", "s1,s2\n3,1.5\n2,8\n", "x,3,1.5\ny,2,8\n"])
def test_a_file_without_names_gets_none(tmp_path, text):
    (tmp_path / "in.csv").write_text(text)
    source = read_file(tmp_path / "in.csv")
    assert written(source, tmp_path / "out.csv").read_text() == text
    for suffix in ("xlsx", "parquet"):
        assert_array_equal(
            aw.read_matrix(written(source, tmp_path / f"x.{suffix}")), [[3, 1.5], [2, 8]]
        )
