import numpy as np
import pandas as pd
import pytest

from repscope.errors import RepscopeError
from repscope.stimuli.tables import numbers, read_table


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


def test_numbers():
    cells = pd.Series(["0,5", "71.5 %", "\N{MINUS SIGN}2", "1e3", "", "n/a"])
    np.testing.assert_array_equal(numbers(cells, "t"), [0.5, 71.5, -2, 1000, np.nan, np.nan])
    with pytest.raises(RepscopeError, match="decimals or thousands"):
        numbers(pd.Series(["1,234", "7"]), "t")
    with pytest.raises(RepscopeError, match="line 3 of t, top1 is 'good'"):
        numbers(pd.Series(["good"], index=[3], name="top1"), "t")
