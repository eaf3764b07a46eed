import doctest
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from repscope.errors import RepscopeError
from repscope.stimuli import Design, design, levels, mesh_designs


def grey(a, b):
    return np.full((2, 3, 3), 10 * a + b, np.uint8)


def test_rows_run_through_the_grid_with_the_last_factor_fastest():
    grid = Design({"a": [1, 2], "b": range(3)}, grey)
    assert [grid.row(row)[0, 0, 0] for row in range(len(grid))] == [10, 11, 12, 20, 21, 22]
    assert [grid.cell(row) for row in range(6)] == list(map(tuple, grid.cells()))
    assert grid.is_grid and not grid.is_observed


def test_a_vast_grid_is_lazy_and_names_the_way_out():
    grid = Design({name: range(1000) for name in "abcdefg"}, draw=lambda **_: 1 / 0)
    assert grid.size == 10**21
    assert grid.cell(10**21 - 2) == (999,) * 6 + (998,)
    with pytest.raises(RepscopeError, match="samples"):
        grid.cells()


def test_an_observed_set_has_gaps_and_repeats():
    cells = [[0, 0], [1, 1], [1, 1], [0, 1]]
    seen = Design.observed({"a": ["x", "y"], "b": [5, 6]}, cells, lambda row: grey(0, row))
    assert len(seen) == 4 and seen.is_observed and not seen.is_grid
    assert seen.row(2)[0, 0, 0] == 2 and seen.image([1, 1])[0, 0, 0] == 1
    with pytest.raises(RepscopeError, match="a y, b 5"):
        seen.image([1, 0])
    with pytest.raises(RepscopeError, match="level indices"):
        Design.observed({"a": ["x"]}, [[1]], print)


def test_drawing_order_sorts_by_the_slowest_factor_first():
    grid = Design({"a": [1, 2], "b": [1, 2]}, grey, order=["b", "a"])
    assert grid.drawing_order(grid.cells()).tolist() == [0, 2, 1, 3]


@pytest.mark.parametrize(
    ("drawn", "expected"),
    [
        (Image.new("L", (3, 2), 7), [7, 7, 7]),
        (Image.new("RGBA", (3, 2), (9, 9, 9, 0)), [255, 255, 255]),
        (np.full((2, 3), 0.25), [0.25] * 3),
        (np.ones((2, 3), bool), [1, 1, 1]),
        (np.full((2, 3, 4), [1, 0, 0, 0.5]), [1, 0.5, 0.5]),
    ],
)
def test_whatever_is_drawn_becomes_rgb(drawn, expected):
    image = Design({"a": [0]}, lambda a: drawn).row(0)
    np.testing.assert_array_equal(image, np.broadcast_to(expected, (2, 3, 3)))


@pytest.mark.parametrize(
    "drawn", [None, np.zeros((3, 8, 8)), np.full((8, 8, 3), 255.0), np.full((8, 8, 3), np.nan)]
)
def test_an_ambiguous_drawing_is_refused(drawn):
    with pytest.raises(RepscopeError, match="draw must return"):
        Design({"a": [0]}, lambda a: drawn).row(0)


def test_labels_are_short_distinct_and_free_of_addresses():
    factors = {"a": np.array([0.1, 1 / 3]), "b": [(1, 2.0), np.sin], "c": [object(), np.eye(9)]}
    assert Design(factors | {"d": [1, 1.0]}, print).labels == {
        "a": ["0.1", "0.333333"],
        "b": ["1, 2", "sin"],
        "c": ["0", "1"],
        "d": ["1 (0)", "1 (1)"],
    }


def test_the_description_follows_the_code_and_the_files(tmp_path):
    def describe(draw):
        return json.dumps(Design({"a": [1], "b": [2]}, draw, files=[tmp_path / "f"]).describe())

    (tmp_path / "f").write_text("one")
    first = describe(grey)
    assert describe(grey) == first != describe(lambda a, b: grey(b, a))
    (tmp_path / "f").write_text("two")
    assert describe(grey) != first


def test_images_and_designs_import_nothing_heavy():
    code = (
        "import sys, repscope.stimuli.images, repscope.stimuli.design;"
        "assert not {'numba', 'trimesh', 'pandas', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("module", [design, levels, mesh_designs])
def test_the_examples_in_docstrings(module):
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed
