"""Delimited text as people save it reads like a clean file, or is refused with its cause."""

import bz2
import gzip
import lzma

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import arraywise as aw
from arraywise.files import read_file

NAN = np.nan
VALUES = [[1.5, 2.25, NAN], [-3.5, 4, 1234.5], [0.125, NAN, 6.75]]
CLEAN = "gene\ta\tb\tc\ng1\t1.5\t2.25\tNA\ng2\t-3.5\t4\t1234.5\ng3\t0.125\tNA\t6.75\n"
HEADER, BODY = CLEAN.split("\n", 1)
CSV = CLEAN.replace("\t", ",")
EUROPEAN = CLEAN.replace("\t", ";").replace(".", ",")


def quoted(text, separator):
    lines = (line.split("\t") for line in text.splitlines())
    return "".join(separator.join(f'"{cell}"' for cell in line) + "\n" for line in lines)


@pytest.fixture
def read(tmp_path):
    def read(content, name="x.txt", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_file(path, **options)

    return read


SAME = {
    "tabs": CLEAN,
    "commas": CSV,
    "semicolons": CLEAN.replace("\t", ";"),
    "bars": CLEAN.replace("\t", "|"),
    "spaces": CLEAN.replace("\t", " "),
    "aligned": "".join(f"  {line}  \n" for line in CLEAN.replace("\t", "    ").splitlines()),
    "european": EUROPEAN,
    "tabs and decimal commas": CLEAN.replace(".", ","),
    "spaces and decimal commas": "gene a b c\ng1 1,5 2,25 NA\ng2 -3,5 4 1234,5\ng3 0,125 NA 6,75",
    "quoted decimal commas": quoted(CLEAN.replace(".", ","), ","),
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234", "1,234"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "quoted": quoted(CLEAN, ","),
    "quoted and padded": quoted(CLEAN, ", "),
    "padded": CSV.replace(",", " , "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "utf-8 mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "title": "Experiment 4, run 2\n\n" + CSV,
    "padded title": "Expression\t\t\t\nExported\t2024\t\t\n\t\t\t\n" + CLEAN,
    "title of four words": "# made by our pipeline\n" + CLEAN.replace("\t", " "),
    "groups above the names": "\tcontrol\t\t\n" + CLEAN,
    "comments": "# one\n# two\n" + CLEAN + "# end\n",
    "commented header": "#" + CLEAN,
    "excel hint": "sep=;\r\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\ng2", "\n\n \n\t\t\t\ng2") + "\t\t\t\n\n",
    "short header": "a\tb\tc\n" + BODY,
    "write.table": quoted("a\tb\tc", " ") + BODY.replace("\t", " "),
    "unnamed first column": "\ta\tb\tc\n" + BODY,
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators under the header": HEADER + "\n" + BODY.replace("\n", "\t\n"),
    "trailing separator in the header": HEADER + "\t\n" + BODY,
    "left margin": "".join(f"\t{line}\n" for line in CLEAN.splitlines()),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CSV.splitlines())),
    "totals": CLEAN + "Total\t-1.875\t6.25\t1241.25\n",
    "perseus": HEADER + "\n#!{Type}T\tE\tE\tE\n" + BODY,
}


@pytest.mark.parametrize("kind", SAME)
def test_reads_like_the_clean_file(read, kind):
    matrix = read(SAME[kind]).matrix
    assert_array_equal(matrix.values, VALUES)
    assert (matrix.row_names, matrix.column_names) == (("g1", "g2", "g3"), ("a", "b", "c"))


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed(read, module):
    name = "x.csv." + {gzip: "gz", bz2: "bz2", lzma: "xz"}[module]
    packed = module.compress(CSV.encode())
    assert_array_equal(read(packed, name).matrix.values, VALUES)
    with pytest.raises(aw.InputError, match="not a whole"):
        read(packed[:-12], name)


@pytest.mark.parametrize(
    "word", ["", " ", "NaN", "n/a", "NULL", "#N/A", "#NUM!", "#DIV/0!", "Filtered", "<LOD", "-"]
)
def test_spellings_of_missing(read, word):
    assert_array_equal(read(CLEAN.replace("NA", word)).matrix.values, VALUES)


def test_declared_missing_values(read):
    assert_array_equal(read(CLEAN.replace("NA", "lost"), missing_text="Lost").matrix.values, VALUES)
    assert_array_equal(read(CLEAN.replace("NA", "-9"), missing_text="-9").matrix.values, VALUES)
    assert_array_equal(read(CLEAN.replace("NA", "0"), missing_values=0).matrix.values, VALUES)
    assert read(CLEAN.replace("NA", "0")).matrix.values[0, 2] == 0
    assert read(CLEAN.replace("NA", "-Inf")).matrix.values[0, 2] == -np.inf


@pytest.mark.parametrize(
    "names",
    [
        ("007", "1E5", "1.10"),
        ("NA", "null", "nan"),
        ("SEPT2", "1-Mar", "TRUE"),
        ("dup", "dup", "αβγ"),
        ("P1;P2", "P3;P4", "P5;P6"),
        ("#1", "5' end", 'a 3" disk'),
    ],
)
@pytest.mark.parametrize("separator", "\t,")
def test_identifiers_stay_as_typed(read, names, separator):
    text = CLEAN.replace("\t", separator)
    for old, new in zip(("g1", "g2", "g3"), names, strict=True):
        text = text.replace(old, new)
    matrix = read(text).matrix
    assert matrix.row_names == names
    assert_array_equal(matrix.values, VALUES)


def test_annotation_columns_are_carried_and_not_analysed(read):
    found = read(
        "probe,symbol,chr,Entrez ID,a,call,b,patient,p.value\n"
        '1_at,NA,1,007,1.5,P,2,3.5,0.01\n2_at,"x, y",X,12,2.5,A,,4.5,0.2\n'
    )
    assert found.matrix.column_names == ("a", "b", "patient")
    assert dict(found.annotations) == {
        "symbol": ("NA", "x, y"),
        "chr": ("1", "X"),
        "Entrez ID": ("007", "12"),
        "call": ("P", "A"),
        "p.value": ("0.01", "0.2"),
    }
    assert found.annotation_frame().loc["2_at", "chr"] == "X"


def test_empty_rows_and_samples_keep_their_place(read):
    matrix = read("id,a,b,c\nx,1.5,,2\ny,,,\nz,3,,4\n").matrix
    assert_array_equal(matrix.values, [[1.5, NAN, 2], [NAN] * 3, [3, NAN, 4]])
    matrix = read("s1,s2\n1.5,2\n,\n3,4\n,\n").matrix
    assert_array_equal(matrix.values, [[1.5, 2], [NAN] * 2, [3, 4]])


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("gene,0,10,20\nx,1,2,3\ny,4,5,6\n", ("x", "y"), ("0", "10", "20")),
        (",0,1,2\n0,1.5,2.5,3.5\n1,4.5,5.5,6.5\n", ("0", "1"), ("0", "1", "2")),
        ("what,7,3,5\nx,1.5,2.5,3.5\ny,4.5,5.5,6.5\n", ("x", "y"), ("7", "3", "5")),
        ("Entrez,a,b,c\n7157,1.5,2,3\n672,4.5,5.5,6.5\n", ("7157", "672"), ("a", "b", "c")),
        ("s1,s2,s3\n7,1.5,2\n9,4.5,5\n", None, ("s1", "s2", "s3")),
        ("# a b c\n1.5 2 3\n4.5 5 6\n", None, ("a", "b", "c")),
        ("1.5e0 2 3\n4.5 5 6\n", None, None),
        ("x,1.5,0.5,3\ny,4.5,5,6\n", ("x", "y"), None),
        ("a,b,c,gene\n1.5,2,3,x\n4.5,5,6,y\n", ("x", "y"), ("a", "b", "c")),
    ],
)
def test_numbers_as_names_and_missing_names(read, text, rows, columns):
    matrix = read(text).matrix
    assert (matrix.row_names, matrix.column_names, matrix.shape) == (rows, columns, (2, 3))


def test_a_first_column_of_steps_or_codes_is_names(read):
    lines = "".join(f"{1100 + i / 2},{i % 3}.5,{i % 2}.25\n" for i in range(10))
    assert read("nm,a,b\n" + lines).matrix.row_names[:2] == ("1100.0", "1100.5")
    lines = "".join(f"{i * 37 % 100},{i % 3}.5,{i % 2}.25\n" for i in range(10))
    assert read("code,a,b\n" + lines).matrix.row_names[:2] == ("0", "37")


def test_choosing_columns_and_transposing(read):
    found = read(CLEAN, columns="a,c")
    assert found.matrix.column_names == ("a", "c")
    assert found.annotations == [("b", ("2.25", "4", "NA"))]
    assert found.matrix.row_names == ("g1", "g2", "g3")
    assert read(CLEAN, columns="*").matrix.column_names == ("a", "b", "c")
    assert read(CLEAN, annotation_columns=["b"]).matrix.column_names == ("a", "c")
    frame = read(CLEAN, transpose=True).frame()
    assert_array_equal(frame, np.transpose(VALUES))
    assert (list(frame.index), frame.columns.name) == (["a", "b", "c"], "gene")


REFUSED = {
    "word": (CLEAN.replace("2.25", "oops"), "line 2, column 'b' holds 'oops'"),
    "word after blank lines": ("t\n\n" + CLEAN.replace("\ng3\t0.125", "\n\ng3\t1x"), "line 7, col"),
    "broken formula": (CLEAN.replace("6.75", "#REF!"), "line 4, column 'c' holds '#REF!'"),
    "mostly marks": ("id,a,b\nx,low,1\ny,low,2\nz,2.5,3\n", "line 2, column 'a' holds 'low'"),
    "units": ("id,a,b\nx,5 mg,1\ny,6 mg,2\n", "line 2, column 'a' holds '5 mg'"),
    "two decimal marks": (CLEAN.replace("1.5", "1,5"), "line 2, column 'a'.*decimal mark"),
    "thousands or decimals": ("id\ta\tb\nx\t1,234\t5\ny\t7\t12,500\n", "line 2.*decimal="),
    "points among semicolons": ("id;a;b\nx;1.234;5\ny;7;12.500\n", "line 2.*decimal="),
    "short row": (CLEAN.replace("\t1234.5", ""), "line 3 has 3 cells"),
    "long row": (CLEAN.replace("1234.5", "1\t2"), "line 3 has 5 cells"),
    "cut short": (CLEAN[:-9], "line 4 has 2 cells"),
    "open quote": (CLEAN.replace("g1", '"g1').replace("g3", 'g3"'), "quotation mark on line 2"),
    "two headers": ("\tko\tko\twt\n" + CLEAN, "lines 1 and 2.*header_line="),
    "header far too short": ("b\tc\n" + BODY, "line 2.*header_line="),
    "header too long": (HEADER + "\td\n" + BODY, "header on line 1 has 5 cells"),
    "which name is missing": ("gene\tb\tc\n" + BODY, "one cell short"),
    "unnamed sample": ("gene\ta\t\tc\n" + BODY, "column 3 holds numbers but has no name"),
    "counts or header": ("x,5,3,9\ny,1,2,3\nz,4,5,6\n", "line 1.*header_line="),
    "counts or names": ("code,a,b\n7157,1,2\n672,4,5\n", "column 'code'.*id_column="),
    "long table": ("gene,run,value\nx,a,1\nx,b,2\ny,a,3\ny,b,4\n", "pivot it"),
    "no numbers": ("id,a\nx,y\nz,w\n", "no column of samples holds numbers"),
    "only a header": (HEADER, "no rows of data"),
    "empty": ("\n\n", "empty"),
    "windows code page": (CLEAN.replace("g2", "µ").encode("cp1252"), "line 3.*encoding="),
    "utf-16 without a mark": (CLEAN.encode("utf-16-le"), "encoding="),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_refused_with_line_and_cause(read, kind):
    content, message = REFUSED[kind]
    with pytest.raises(aw.InputError, match=rf"x\.txt: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("kind", "options", "first_row"),
    [
        ("thousands or decimals", {"decimal": "."}, [1234, 5]),
        ("thousands or decimals", {"decimal": ","}, [1.234, 5]),
        ("points among semicolons", {"decimal": ","}, [1234, 5]),
        ("points among semicolons", {"decimal": "."}, [1.234, 5]),
        ("two headers", {"header_line": 1}, VALUES[0]),
        ("two headers", {"header_line": 2}, VALUES[0]),
        ("counts or header", {"header_line": 0}, [5, 3, 9]),
        ("counts or header", {"header_line": 1}, [1, 2, 3]),
        ("counts or names", {"id_column": 1}, [1, 2]),
        ("counts or names", {"id_column": 0}, [7157, 1, 2]),
        ("mostly marks", {"missing_text": "low"}, [NAN, 1]),
        ("units", {"annotation_columns": "a"}, [1]),
        ("windows code page", {"encoding": "cp1252"}, VALUES[0]),
    ],
)
def test_the_advice_in_a_refusal_works(read, kind, options, first_row):
    assert_array_equal(read(REFUSED[kind][0], **options).matrix.values[0], first_row)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "z*"}, "no column matches 'z\\*'; the columns are 'gene', 'a'"),
        ({"id_column": "z"}, "no column 'z'"),
        ({"encoding": "klingon"}, "no text encoding"),
        ({"separator": "ab"}, "one ASCII character"),
        ({"header_line": 99}, "empty from line 99"),
        ({"sep": ","}, "no option 'sep'.*separator"),
    ],
)
def test_wrong_options(read, options, message):
    with pytest.raises(aw.InputError, match=message):
        read(CLEAN, **options)


def test_missing_file_and_folder(tmp_path):
    for path in (tmp_path / "none.tsv", tmp_path):
        with pytest.raises(aw.InputError, match=path.name):
            aw.read_matrix(path)


def test_late_trouble_in_a_long_file_is_placed(read):
    rows = [f"g{i}\t{i}\t{i + 1}" for i in range(5000)]
    rows[4000] = "g\t0,5\t1"
    assert read("id\ta\tb\n" + "\n".join(rows)).matrix.values[4000, 0] == 0.5
    rows[4500] = "g\t1\toops"
    with pytest.raises(aw.InputError, match="line 4502, column 'b'"):
        read("id\ta\tb\n" + "\n".join(rows))
