import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import repscope as rs
from repscope.report import markup, pictures
from repscope.report.provenance import provenance


def texts(figure):
    found = figure.findobj(lambda artist: hasattr(artist, "get_text"))
    return {artist.get_text() for artist in found}


def test_one_function_shows_any_result_or_list(stored):
    a, b = np.random.default_rng(0).normal(size=(2, 8))
    layers = [stored["early"], stored["late"]]
    both = xr.concat(layers, "layer", "all", "different", "equals", join="outer")
    cases = [
        (stored["late"], "best natural patches"),
        (stored["late"].sel(unit=[2]), "unit 2 silent"),
        (stored["optimal"], "unit 2 silent"),
        (stored["population"], "inversion"),
        (stored["factors"], "residual"),
        (layers, "linear unit"),
        (both, "linear unit"),
        (rs.correlation(pd.DataFrame({"size": a}), b, permutations=99), "size"),
    ]
    for given, text in cases:
        assert text in texts(rs.report.figure(given))
    stacked = rs.report.figure([stored["optimal"], rs.compare(a, b, permutations=99)])
    assert len(stacked.axes) == 2 and stacked._repr_png_().startswith(b"\x89PNG")
    for wrong, units in (([], None), (xr.Dataset(), None), ("r.nc", None), (stored["factors"], -1)):
        with pytest.raises(rs.RepscopeError):
            rs.report.figure(wrong, units)


def test_a_units_figure_has_its_transformations(stored):
    result = stored["late"]
    unit = result.isel(unit=int(np.argmax(result.status.data == "ok")))
    *_, diagram, bars = rs.report.figure(result, int(unit.unit)).axes
    lines = {line.get_label(): line for line in diagram.lines}
    for name in unit.transformation.data:
        own = unit.sel(transformation=name)
        np.testing.assert_allclose(lines[name].get_xdata() * np.pi, own.transformation_angle, 1e-5)
        np.testing.assert_allclose(lines[name].get_ydata(), own.transformation_response)
    np.testing.assert_allclose([bar.get_width() for bar in bars.patches][:7], unit.explained)


def test_a_close_up_finds_the_detail_under_a_wash_of_colour():
    y, x = np.mgrid[:200, :200]
    gabor = np.exp(-((y - 60) ** 2 + (x - 130) ** 2) / (2 * 12**2)) * np.cos(x)
    rows, columns = pictures.focus((gabor + 0.2 + x / 2000)[None])
    assert np.square(gabor[rows, columns]).sum() > 0.9 * np.square(gabor).sum()
    assert rows.stop - rows.start == columns.stop - columns.start < 50
    noise = np.random.default_rng(0).normal(size=(3, 200, 120))
    assert pictures.focus(noise) == (slice(0, 200), slice(0, 120))


def test_what_results_share_is_said_once(stored):
    made = provenance({name: stored[name] for name in ("early", "late")}).analyses["tuning"]
    assert made.common["seed"] == "0" and "seed" not in made.differing
    assert list(made.differing["layer"]) == [stored[n].layer.item() for n in ("early", "late")]


def test_a_table_keeps_text_as_text_and_never_rounds_a_p_value_to_zero():
    frame = pd.DataFrame({"<b>{}": ["<i>{0}", None], "pvalue": [3e-11, 0], "mean": [-1e-17, 0.25]})
    cells = re.findall(r"<t[dh](?: [^>]*)?>(.*?)</t[dh]>", markup.tabulated(frame))
    assert cells[::3] == ["&lt;b&gt;{}", "&lt;i&gt;{0}", "-"]
    assert cells[4:6] + cells[7:] == ["3e-11", "0.000", "&lt; 1e-12", "0.250"]


def test_figures_are_saved_as_files(stored, tmp_path):
    rs.save(stored["late"].isel(unit=[0]).assign_coords(model="m", layer="a"), tmp_path / "a.nc")
    rs.report.write_report(tmp_path, "svg")
    saved = {file.stem for file in (tmp_path / "figures").glob("*.svg")}
    assert {"units-of-m-a", "paths-of-m-a", "unit-response-against-angle"} <= saved


def test_a_report_needs_no_torch_and_optimal_stimuli_no_matplotlib(stored, tmp_path):
    shutil.copy(stored["folder"] / "optimal.nc", tmp_path)
    whole = shutil.copytree(stored["folder"], tmp_path / "whole")
    script = """
import sys
from repscope.report import write_report
write_report(sys.argv[1])
assert "matplotlib" not in sys.modules
write_report(sys.argv[2])
import repscope.report.tsai_cox, repscope.report.main_figure, repscope.report.publication
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path, whole], check=True)
