"""What a notebook shows for a result."""

import base64
import html
import io
import pickle
import re

import numpy as np
import pytest
import xarray as xr
from neurons import BRIEF, small_cnn
from PIL import Image

import repscope as rs


@pytest.fixture(scope="module")
def result():
    return rs.optimal(rs.Model(small_cnn(), (3, 12, 12), 0.5, 0.25), "4", [0, 1], effort=BRIEF)


def shown(dataset):
    found = re.search(r"data:image/png;base64,([^\"]+)", dataset._repr_html_())
    return found and np.asarray(Image.open(io.BytesIO(base64.b64decode(found[1]))))


def test_a_result_shows_its_figure_above_its_variables(result, tmp_path):
    expected = np.asarray(Image.open(io.BytesIO(rs.report.figure(result)._repr_png_())))
    rs.save(result, tmp_path / "r.nc")
    for same in (result, rs.open(tmp_path / "r.nc"), pickle.loads(pickle.dumps(result))):
        assert np.array_equal(shown(same), expected)
    assert "natural_ratio" in result._repr_html_() and isinstance(result, xr.Dataset)


def test_one_unit_shows_its_figure_and_other_parts_their_variables(result):
    assert np.array_equal(shown(result.sel(unit=1)), shown(result.sel(unit=[1])))
    for part in (result[["response"]], result.response.to_dataset(), result.isel(x=0)):
        assert shown(part) is None and "response" in part._repr_html_()


def test_an_optimum_stands_beside_the_photographs_that_drive_its_unit(result):
    def images(dataset):
        return [image.get_array() for image in rs.report.figure(dataset).axes[0].images]

    side, photographs = result.sizes["x"], images(result)[1]
    best = result.natural_top.data[0, 0].transpose(1, 2, 0) * 0.25 + 0.5
    assert np.asarray(photographs[:side, :side]) / 255 == pytest.approx(best, abs=0.003)
    undriven = result.assign(natural_response=result.baseline + 0 * result.natural_response)
    assert (len(images(result)), len(images(undriven))) == (4, 2)


def test_a_profile_shows_its_figure_and_its_findings():
    model = rs.Model(small_cnn(), (3, 12, 12), 0.5, 0.25, name="<i>")
    found = rs.profile(model, layers=["0", "4"], unit_count=2, parts="tuning", effort=BRIEF)
    assert shown(found) is not None and html.escape(repr(found)) in found._repr_html_()
