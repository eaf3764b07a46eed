"""Whatever a result holds comes back from its file."""

import numpy as np
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import repscope as rs
from repscope.results import stamp

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.sampled_from(
    ["", "NA", "nan", "01", "=1+1", "a/b", "unconverged", " café "]
)
SETTINGS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
NUMBERS = ("bool", "uint8", "int32", "int64", "float32", "float64")


@st.composite
def results(draw):
    sizes = {name: draw(st.integers(0, 3)) for name in ("unit", "y", "x")}

    def variable(dimensions):
        shape = [sizes[name] for name in dimensions]
        if (dtype := draw(st.sampled_from([*NUMBERS, object]))) is object and 0 not in shape:
            cells = draw(st.lists(TEXT, min_size=(count := int(np.prod(shape))), max_size=count))
            return dimensions, np.array(cells, object).reshape(shape)
        return dimensions, draw(arrays(float if dtype is object else dtype, tuple(shape)))

    dimensions = st.lists(st.sampled_from(list(sizes)), unique=True)
    variables = {name: variable(draw(dimensions)) for name in ("a", "b")}
    labels = {"model": variable([]), "unit": variable(["unit"]), "unit_id": variable(["unit"])}
    made = draw(st.dictionaries(TEXT, SETTINGS, max_size=3))
    return stamp(xr.Dataset(variables, labels, {"command": draw(TEXT)}), "toy", made), made


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(results())
def test_values_types_and_settings_come_back(tmp_path_factory, drawn):
    (result, made), file = drawn, tmp_path_factory.getbasetemp() / "round trip é.nc"
    rs.save(result, file)
    back = rs.open(file)
    xr.testing.assert_identical(back, result)
    assert rs.settings(back) == made
    for name, variable in result.variables.items():
        assert back[name].dtype == variable.dtype or variable.dtype.kind in "OU"
