"""Results that earlier versions stored still open whole, tabulate and draw."""

import tarfile
from pathlib import Path, PurePosixPath

import h5netcdf
import numpy as np
import pandas as pd
import pytest

import repscope as rs
from repscope.cli.app import main
from repscope.results import write_csv
from repscope.results.tables import has_table

ARCHIVES = sorted(Path(__file__).parent.glob("stored/*.tar.xz"))


def folders():
    for path in ARCHIVES:
        with tarfile.open(path) as archive:
            parts = [PurePosixPath(name).parts for name in archive.getnames()]
        for (name,) in (part for part in parts if len(part) == 1):
            yield pytest.param((path, name), id=f"{path.name.removesuffix('.tar.xz')}/{name}")


@pytest.fixture(scope="module", params=list(folders()))
def folder(request, tmp_path_factory):
    (path, name), root = request.param, tmp_path_factory.mktemp("stored")
    with tarfile.open(path) as archive:
        archive.extractall(root, filter="data")
    return root / name


def test_every_variable_opens(folder):
    files = list(folder.rglob("*.nc"))
    assert files
    for file in files:
        result = rs.open(file)
        assert isinstance(rs.settings(result), dict)
        with h5netcdf.File(file, decode_vlen_strings=True) as raw:
            for name, variable in raw.variables.items():
                np.testing.assert_array_equal(result[name].data, variable[...], err_msg=name)


def test_tables_keep_their_rows_and_columns(folder, tmp_path):
    for file in folder.rglob("*.nc"):
        if has_table(result := rs.open(file)):
            write_csv(rs.table(result), tmp_path / "now.csv")
            then, now = pd.read_csv(file.with_suffix(".csv")), pd.read_csv(tmp_path / "now.csv")
            pd.testing.assert_frame_equal(now[then.columns], then)


def test_the_report_is_drawn(folder):
    with pytest.raises(SystemExit) as stop:
        main(["report", str(folder)])
    assert stop.value.code == 0
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert all(file.name in page for file in folder.glob("*.nc"))
    assert "data:image/" in page
