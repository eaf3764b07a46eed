import pandas as pd
import pytest
import xarray as xr
from neurons import BRIEF, known

import repscope as rs
from repscope.results import write_csv


@pytest.fixture(scope="module")
def result():
    return rs.tuning(known(lambda c, xp: c[:, :2]), effort=BRIEF)


def test_a_result_comes_back_whole(result, tmp_path):
    rs.save(result, tmp_path / "r.nc")
    back = rs.open(tmp_path / "r.nc")
    xr.testing.assert_identical(back, result)
    back["status"][0] = "unconverged"
    rs.save(back, tmp_path / "r.nc")
    assert rs.open(tmp_path / "r.nc").status[0] == "unconverged"


def test_a_failed_write_leaves_the_old_file(result, tmp_path):
    rs.save(result, tmp_path / "r.nc")
    with pytest.raises(TypeError):
        rs.save(result.assign_attrs(bad={}), tmp_path / "r.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["r.nc"]
    xr.testing.assert_identical(rs.open(tmp_path / "r.nc"), result)


def test_truncated_foreign_and_newer_files_are_named(result, tmp_path):
    rs.save(result.assign_attrs(format_version=99), tmp_path / "newer.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "newer.nc").read_bytes()[:3000])
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    causes = {
        "newer": "newer repscope",
        "cut": "damaged",
        "foreign": "not a repscope",
        "no": "no file",
    }
    for name, cause in causes.items():
        with pytest.raises(rs.RepscopeError, match=cause):
            rs.open(tmp_path / f"{name}.nc")


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_csv(
        pd.DataFrame({"name": ["=1+1", "-30", "a,b"], "value": [-1, 2, 3]}), tmp_path / "t.csv"
    )
    assert (tmp_path / "t.csv").read_text().split() == [
        "name,value",
        "'=1+1,-1",
        "-30,2",
        '"a,b",3',
    ]
