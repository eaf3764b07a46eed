import numpy as np
import pandas as pd
import pytest

from repscope.errors import RepscopeError
from repscope.results import write_csv
from repscope.stimuli.tables import numbers, read_table
from repscope.studies.sources import read_performance, read_sources


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "path,kind\ncafé.png,NA\nb.png,01",
        "sep=;\r\nPATH;kind;\r\ncafé.png;NA;\r\n;;\r\nb.png;01;\r\n",
        "Each path, by kind\n\nPath\tkind\ncafé.png\tNA\n\nb.png\t01\n",
        ',"path", kind\r0, "café.png", NA \r1,b.png,01\r',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    rows = read_table(tmp_path / "t.csv", "path")
    assert rows.to_dict("list") == {"path": ["café.png", "b.png"], "kind": ["NA", "01"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,kind\na,b", "no column called 'path'"),
        ("path,kind\n", "no rows"),
        ("path,a,a\n1,2,3", "two columns"),
        ("title\npath,a\n\nx,0,5", "Line 4"),
        ('path,a\nx,"open\ny,2', "quote"),
        ("PK\3\4\0\0", "not text"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(RepscopeError, match=message):
        read_table(tmp_path / "t.csv", "path")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,200.5", "1,234", "11,689,512"], [1200.5, 1234, 11689512]),
        (["1.200,5", "1.234", "1,234"], [1200.5, 1234, 1.234]),
        (["1\N{NO-BREAK SPACE}200,5", "1'200"], [1200.5, 1200]),
        (["1.234", "7"], [1.234, 7]),
        (["0,123", "1,234"], [0.123, 1.234]),
    ],
)
def test_a_column_shows_its_own_marks(cells, expected):
    assert numbers(pd.Series(cells), "t").tolist() == expected


def test_names_come_back_from_our_own_tables(tmp_path):
    names = ["-0.1, 0.1", "=a", "'b"]
    write_csv(pd.DataFrame({"path": names}), tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv", "path").path.tolist() == names


@pytest.mark.parametrize(("name", "cause"), [("Total", "called 'Total'"), ("", "has no model")])
def test_a_row_that_is_no_observation_is_named(tmp_path, name, cause):
    (file := tmp_path / "t.csv").write_text(f"model,top1\na,1\nb,2\n{name},3")
    with pytest.raises(RepscopeError, match=f"Line 4 .*{cause}"):
        read_sources([file], [], [])
    with pytest.raises(RepscopeError, match=f"Line 4 .*{cause}"):
        read_performance(file, "model", None)


def test_labels_in_another_letter_case_are_not_measures(tmp_path):
    (file := tmp_path / "t.csv").write_text("Model;Layer;UNIT;Size\na;x [1];0;0,5\na;x1;1;2")
    (rows,) = read_sources([file], ["x [*"], [])
    assert rows.to_dict("records") == [{"model": "a", "layer": "x [1]", "unit": "0", "Size": 0.5}]


def test_numbers():
    cells = pd.Series(["0,5", "71.5 %", "\N{MINUS SIGN}2", "1e3", "", "n/a"])
    np.testing.assert_array_equal(numbers(cells, "t"), [0.5, 71.5, -2, 1000, np.nan, np.nan])
    with pytest.raises(RepscopeError, match="decimals or thousands"):
        numbers(pd.Series(["1,234", "7"]), "t")
    with pytest.raises(RepscopeError, match="line 3 of t, top1 is 'good'"):
        numbers(pd.Series(["good"], index=[3], name="top1"), "t")
