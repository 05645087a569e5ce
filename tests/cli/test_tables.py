import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from leapfit import LeapfitError
from leapfit.cli.tables.read import Choice, read_table

ROWS = [[1234.5, -0.25], [2.0, 3.0], [0.5, 1500.0]]
FRAME = pd.DataFrame(ROWS, columns=["a", "b"])


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", wanted=None, **choice):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(Choice(tmp_path / name, **choice), wanted)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1234.5,-0.25\n2,3\n.5,1.5e3",
        "\ufeffa,b\r\n1234.5,-0.25\r\n\r\n,\r\n2,3\r\n0.5,1500\r\n",
        "a,b\r1234.5,-0.25\r2,3\r0.5,1500\r",
        " a , b ,\n 1234.5 , \u22120.25 ,\n+2,3,\n0.5,1.5D+03,\n",
        '"a","b"\n"1,234.5","-0.25"\n"2","3"\n"0.5","1,500"\n',
        "a;b\n1.234,5;-0,25\n2;3\n0,5;1.500\n",
        "sep=;\na;b\n1\u202f234,5;-0,25\n2;3\n0,5;1500\n",
        "a\tb\n1 234.5\t-0.25\n2\t3\n0.5\t1'500\n",
        "a|b\n1234.5|-0.25\n2|3\n0.5|1500\n",
        "# made on 3 May\n#   a     b\n  1234.5 \t-0.25\n# a note\n 2  3\n 0.5 1500\n",
        "# a b\n1234.5,-0.25\n2,3\n0.5,1500\n",
        "Results, 2024\nRows:,3\n\na,b\n1234.5,-0.25\n2,3\n0.5,1500\n",
        "Results,\na,b\n1234.5,-0.25\na,b\n2,3\n0.5,1500\n",
        ",a,b\n7,1234.5,-0.25\n1,2,3\n2,0.5,1500\n",
    ],
)
def test_text_as_people_save_it(read, text):
    table = read(text)
    assert (table.names, table.rows.tolist()) == (["a", "b"], ROWS)


@pytest.mark.parametrize(
    ("text", "choice", "names", "rows"),
    [
        ("1.5 2\n3 4\n", {}, ["x0", "x1"], [[1.5, 2], [3, 4]]),
        ("1.5,2\n3,4\n5,6\n", {}, ["x0", "x1"], [[1.5, 2], [3, 4], [5, 6]]),
        ("0,1\n1.5,2\n3,4\n", {}, ["0", "1"], [[1.5, 2], [3, 4]]),
        ("a,2020\n1.5,2\n3,4\n", {}, ["a", "2020"], [[1.5, 2], [3, 4]]),
        ("mass (kg)\n1,5\n2,25\n", {}, ["mass (kg)"], [[1.5], [2.25]]),
        ("1,5\n2,25\n", {"decimal": ","}, ["x0"], [[1.5], [2.25]]),
        ("a;b\n1,234;5\n", {"decimal": ","}, ["a", "b"], [[1.234, 5]]),
        ("'=1+1,b\n1,2\n", {}, ["=1+1", "b"], [[1, 2]]),
        ('id,A b,"c,d"\nx y,1,2\n', {"columns": '"c,d", a_B'}, ["c,d", "A b"], [[2, 1]]),
        ("run id\ta\tb\nrun 1\t2\t3\nrun 2\t4\t5\n", {"columns": "b"}, ["b"], [[3], [5]]),
        ('a,n\n1.5,"two\nlines, 2 of them"\n3,x\n', {"columns": "a"}, ["a"], [[1.5], [3]]),
        ("# of cells,mass\n1,2.5\n", {}, ["# of cells", "mass"], [[1, 2.5]]),
        ("#of cells\tmass\n1\t2.5\n", {}, ["#of cells", "mass"], [[1, 2.5]]),
        ("# live,# dead\n1.5,2\n", {}, ["# live", "# dead"], [[1.5, 2]]),
        ("# cells,mass\n1,2.5\n", {"columns": "# cells"}, ["cells"], [[1]]),
        ("#,body mass\n1,2.5\n", {}, ["body mass"], [[2.5]]),
        ("# results\n1 2.5\n", {}, ["x0", "x1"], [[1, 2.5]]),
        ("#\ta\tb\n1\t2.5\n", {}, ["a", "b"], [[1, 2.5]]),
        ("# a,b\n# two words\n1.5,2\n", {}, ["a", "b"], [[1.5, 2]]),
        ("# a b c\n# seed = 1\n1 2 3\n", {}, ["a", "b", "c"], [[1, 2, 3]]),
        ("# a b\n# after burn-in\n1 2\n", {"header": 1}, ["a", "b"], [[1, 2]]),
        ("# Source: lab\n1 2\n", {}, ["x0", "x1"], [[1, 2]]),
        ("# my data\n1 2\n", {"header": 0}, ["x0", "x1"], [[1, 2]]),
        ("0,1\n1.5,2\n", {"header": 0}, ["x0", "x1"], [[0, 1], [1.5, 2]]),
        ("A title\n1960,1980\n5,6\n", {"header": 2}, ["1960", "1980"], [[5, 6]]),
        ("1960,1980\n5.5,6\n", {"wanted": ["1980"]}, ["1980"], [[6]]),
        ("n,a\n#1,1\nx,2\n# y,3\n# note\n#z,4", {"columns": "a"}, ["a"], [[1], [2], [3], [4]]),
        ("n a\n#f00 1\n#0f0 2\n", {"columns": "a"}, ["a"], [[1], [2]]),
        ("#x,1.5\ny,2.5\n", {"columns": "x1"}, ["x1"], [[1.5], [2.5]]),
        ("# rows,2\nn,a\nx,1\ny,2\n", {"columns": "a"}, ["a"], [[1], [2]]),
        ('n,a\n"x\n#y",1\nz,2\n', {"columns": "a"}, ["a"], [[1], [2]]),
        ("n,a\naverage,1\ngood,2\naverage,3\n", {"columns": "a"}, ["a"], [[1], [2], [3]]),
        ("b,extra,A\n1,x,2\n", {"wanted": ["a", "b"]}, ["A", "b"], [[2, 1]]),
    ],
)
def test_headers_and_choices(read, text, choice, names, rows):
    table = read(text, **choice)
    assert (table.names, table.rows.tolist()) == (names, rows)


@pytest.mark.parametrize(
    ("content", "choice", "message"),
    [
        (None, {}, "does not exist"),
        ("", {}, "no rows of numbers"),
        ("a,b\n1,2\n3,4\n5,6,7\n", {}, "Line 4 has 3 cells"),
        ("a b c\n1 2 3\n4 6\n7 8 9\n", {"columns": "a,b"}, "Line 3 has 2 cells"),
        ("a,b\nkg,m\n1,2\n", {}, "Line 1 and line 2 both look like its header"),
        ("a,b\noops,2\n3,4\n5,6\n", {}, "Line 1 and line 2"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "Line 1 is not a row of numbers, nor a header"),
        ("a;b\n1,234;5\n", {}, "may be 1234.0 or 1.234. Add --decimal"),
        ("a;b\n1.234;5\n", {}, "may be 1.234 or 1234.0"),
        ("a;b\n1.5;2,5\n", {}, "decimal points.*decimal commas"),
        ("1,5\n2,25\n", {}, "two columns of whole numbers, or one"),
        ("n,a\nx,1\ny,2\nTotal,3\n", {"columns": "a"}, "Line 4 says 'Total'"),
        ("n,a\nx,1\ny,2\nMean,1.5\nSD,0.7\n", {"columns": "a"}, "Line 4 says 'Mean'"),
        ("n,a\n1,1\n2,2\n3,3\nStd. dev.,1\n", {"columns": "a"}, "Line 5 says 'Std. dev.'"),
        ("n,a\nTotal,3\nx,1\ny,2\n", {"columns": "a"}, "Line 2 says 'Total'"),
        ("n,a,b\nx,1,2\n#y,inf,3\n", {"columns": "a"}, "line 3, column a is inf"),
        ("n,a,b\nx,1,2\n#y,oops,3\n", {"columns": "a"}, "line 3, column a is 'oops'"),
        ("# a b\n# after burn-in\n1 2\n", {}, "--header 1 or --header 2"),
        ("# my data\n1960 1980\n5.1 5.2\n", {}, "add --header 2"),
        ("a\n1.5,2\n", {"header": 1}, "Line 1 does not have a name for each of 2"),
        ("a,b\n1,2\n", {"name": "t.npy", "header": 1}, "Leave --header out"),
        ("n,a\nx,1\ny,2\n", {}, r"n \('x' in line 2\).*--columns a"),
        ('a,n\n1.5,x\n2,"y\n3,z\n', {"columns": "a"}, "quote in line 3 is not closed"),
        ('a,n\n1.5,x\n2,"\n3,"\n4,y\n', {"columns": "a"}, "quote in line 3 is not closed"),
        ("a,a\n1,2\n", {}, "'a' comes twice"),
        ("mass,b\n1,2\n", {"columns": "mas"}, "no column 'mas'. Did you mean 'mass'"),
        ("a,w\n1,2\n3,-1\n", {"weights": "w"}, "line 3, column w is -1.0"),
        ("# weight minuslogpost a\n1 2 3\n", {}, "--columns a --weights weight"),
        ("größe,b\n1,2\n".encode("cp1252"), {}, "not UTF-8"),
        ("a,b\n1,2\n".encode("utf-16"), {}, "not UTF-8"),
        ("a,b\n1,2\n", {"name": "t.xlsx"}, "not a sound .xlsx"),
        ("a,b\n1,2\n", {"name": "t.npy"}, "not a sound .npy"),
        ("a,b\n1,2\n", {"name": "t.parquet"}, "not a sound .parquet"),
    ],
)
def test_what_is_unclear_is_refused_with_the_cause(read, content, choice, message):
    with pytest.raises(LeapfitError, match=message):
        read(content, **choice)


def test_a_long_file_is_read_to_the_last_bit_and_checked_to_the_end(read, tmp_path):
    rows = np.random.default_rng(0).normal(size=(3000, 2))
    np.savetxt(tmp_path / "chain.txt", rows, header="a b")
    assert_array_equal(read(None, "chain.txt").rows, rows)
    with pytest.raises(LeapfitError, match="line 3002, column a is '1,5'"):
        read((tmp_path / "chain.txt").read_text() + "1,5 2\n")


def lines_of(rows, label=""):
    return "".join(label + ",".join(map(str, row)) + "\n" for row in rows.tolist())


NEAR_FIVE = np.random.default_rng(0).normal(5, 1, (60, 3))


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("1960,1980,2000", NEAR_FIVE),
        ("1960,1980,2000", np.exp(1.5 * NEAR_FIVE).round()),
        ("4,5,6", NEAR_FIVE.round(2)),
        ("0.05,0.5,0.95", NEAR_FIVE),
        ("400.5,500.5,600.5", NEAR_FIVE.round(1)),
    ],
)
def test_a_header_of_numbers_is_asked_about(read, header, rows):
    with pytest.raises(LeapfitError, match=r"Line 1 is unlike.*--header 1.*--header 0"):
        read(f"{header}\n{lines_of(rows)}")
    table = read(None, header=1)
    assert (table.names, table.rows.tolist()) == (header.split(","), rows.tolist())
    assert len(read(None, header=0).rows) == 61
    assert_array_equal(read(lines_of(rows)).rows, rows)


def test_years_beside_a_column_of_labels(read):
    with pytest.raises(LeapfitError, match="--header 1"):
        read("country,1960,1980,2000\n" + lines_of(NEAR_FIVE, "Peru,"), columns="1980")
    assert_array_equal(read(None, columns="1980", header=1).rows, NEAR_FIVE[:, [1]])


def test_a_short_label_is_a_summary_only_if_its_numbers_are(read):
    table = "state,a,b,c\n" + lines_of(NEAR_FIVE, "SC,")
    assert len(read(table + "SD,5.1,4.2,6.3\n", columns="a,b").rows) == 61
    with pytest.raises(LeapfitError, match="Line 62 says 'SD'"):
        read(table + lines_of(NEAR_FIVE.std(0, keepdims=True).round(2), "SD,"), columns="a,b")


def test_a_summary_in_a_parquet_file(read, tmp_path):
    FRAME.set_axis(["x", "y", "mean"]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(LeapfitError, match="Row 2 says 'mean'"):
        read(None, "t.parquet")


@pytest.mark.parametrize(
    ("text", "choice", "note"),
    [
        ("a,Weight\n1,2\n", {"columns": "a"}, "is not used; if it weighs the rows, add --weights"),
        ("a,weights\n1,2\n", {"wanted": ["a"]}, "add --weights weights"),
        ("a,weight\n1,2\n", {}, "taken as a quantity"),
        ("a,weight\n1,2\n", {"columns": "a", "weights": "weight"}, ""),
        (
            "n,a\nx,1\n#y,2\n",
            {"columns": "a"},
            "read as rows, since the first column holds labels: 3",
        ),
        ("a,b\n1,2\n#3,4\n5,6\n", {}, "left out as comments: 3"),
    ],
)
def test_what_may_not_be_meant_is_noted(read, capsys, text, choice, note):
    read(text, **choice)
    said = capsys.readouterr().err
    assert note in said
    assert bool(note) == bool(said)


def test_a_getdist_chain_gives_its_sampled_parameters_whatever_its_comments(read, tmp_path):
    (tmp_path / "run.paramnames").write_text("a  \\alpha\nfixed\nb\ns* a+b\n")
    (tmp_path / "run.ranges").write_text("a 0 N\nfixed 1 1\nb 0 360 periodic\n")
    table = read("# a comment of just six words\n2 9.5 1.5 1 3 4.5\n", "run_1.txt")
    assert (table.names, table.rows.tolist(), table.weights) == (["a", "b"], [[1.5, 3]], [2])
    assert (table.ranges["a"], table.ranges["b"]) == ((0, np.inf, False), (0, 360, True))


def test_a_getdist_chain_takes_its_names_from_beside_it(read, tmp_path):
    (tmp_path / "run.paramnames").write_text("a  \\alpha\nb* \\beta\n")
    table = read("2 9.5 1.5 3\n1 8.5 2.5 4\n", "run_1.txt", columns="a,b", weights="weight")
    assert (table.rows.tolist(), table.weights.tolist()) == ([[1.5, 3], [2.5, 4]], [2, 1])


@pytest.mark.parametrize(
    ("name", "write", "names"),
    [
        ("t.parquet", lambda path: FRAME.set_axis([5, 3, 9]).to_parquet(path), ["a", "b"]),
        ("t.XLSX", lambda path: FRAME.to_excel(path, startrow=2, engine="openpyxl"), ["a", "b"]),
        ("t.npy", lambda path: np.save(path, FRAME.to_records(index=False)), ["a", "b"]),
        ("t.npy", lambda path: np.save(path, np.array(ROWS, ">f8")), ["x0", "x1"]),
        ("t.npy", lambda path: np.save(path, np.reshape(ROWS, (3, 1, 2))), ["x0", "x1"]),
    ],
)
def test_binary_formats(read, tmp_path, name, write, names):
    write(tmp_path / name)
    table = read(None, name)
    assert (table.names, table.rows.tolist()) == (names, ROWS)


def test_a_workbook_with_several_tables_needs_a_choice(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for title, value in ("Old", 1.234), ("New", 2.345):
        sheet = book.create_sheet(title)
        sheet.append(["a"])
        sheet.append([value])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(LeapfitError, match=r"Old, New\. Choose one with --sheet"):
        read(None, "t.xlsx")
    assert read(None, "t.xlsx", sheet="new").rows.tolist() == [[2.345]]


@pytest.mark.parametrize("text", ["a,b\n\n#N/A,2\n3.5,4\n5,6\n", "NA,2\n3.5,4\n5,6\n"])
def test_a_first_row_with_a_gap_is_a_row(read, text):
    assert_array_equal(read(text).rows, [[np.nan, 2], [3.5, 4], [5, 6]])


def with_gaps(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    return read_table(Choice(tmp_path / "t.csv", "y"), model_texts=()).rows[:, 0]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("t,y\n1,0.5\n2,0.7\nMeasured at noon\n", [0.5, 0.7]),
        ("t,y\n1,0.5\n2,0.7\n,\n* estimated,\n1) Measured at noon,\n", [0.5, 0.7]),
        ("t;y;z\n1;0,5;1\n2;0,7;1\nBelow the limit; see the text\n", [0.5, 0.7]),
        ("t y\n1 0.5\n2 0.7\nMeasured at high tide\n", [0.5, 0.7]),
        ("site,y\nDee,0.5\nWye,0.7\nSource: the agency,\n", [0.5, 0.7]),
        ("t,y\n1,\n2,0.7\n3,0.5\n4,\n", [np.nan, 0.7, 0.5, np.nan]),
        ("site,y\nDee,0.5\nUsk,\nTay,0.7\nWye,NA\n", [0.5, np.nan, 0.7, np.nan]),
        ("day,y\n2001-03-01,0.5\n2001-03-02,0.7\n2001-03-03,\n", [0.5, 0.7, np.nan]),
        ("site,y\n101,0.5\n102,0.7\n103A,0.9\n", [0.5, 0.7, 0.9]),
    ],
)
def test_a_footnote_is_skipped_and_a_missing_value_is_kept(tmp_path, text, values):
    assert_array_equal(with_gaps(tmp_path, text), values)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("t,y\nd,-\n1,0.5\n2,0.7\n", 2),
        ("t,y\ndays,\n1,0.5\n2,0.7\n", 2),
        ("t,y\n-,-\n1,0.5\n2,0.7\n", 2),
        ("t,y\nd,1\n1,0.5\n2,0.7\n", 2),
        ("site,t,y\n,(d),\nDee,1,0.5\nWye,2,0.7\n", 2),
        ("site,y\nDee,0.5\nWye,0.7\npreliminary,\n", 4),
        ("t,y\n1,0.5\n2,0.7\n3,0.8\nSource: the agency,2019\n", 5),
        ("t,y\n1,0.5\n2,0.7\nSecond field trip,\n3,0.8\n4,0.8\n", 4),
    ],
)
def test_units_or_a_note_never_pass_for_a_row(tmp_path, text, line):
    with pytest.raises(LeapfitError, match=f"(?i)line {line}"):
        with_gaps(tmp_path, text)
