import numpy as np
import pytest

from repscope.errors import RepscopeError
from repscope.stimuli import colors, parse_levels, rectangles, squares


def test_colors_fill_the_cube():
    design = colors(size=4)
    images = np.array([design.row(row) for row in range(len(design))])
    assert (images == images[:, :1, :1]).all()
    assert len(np.unique(images[:, 0, 0], axis=0)) == 1331
    np.testing.assert_allclose(np.unique(images), np.arange(11) * 25.5, atol=0.5)


def test_a_square_is_centred_and_half_as_wide():
    assert squares().shape == (125, 125)
    image = squares(levels={"foreground": "red", "background": [(0, 0, 1)]}).row(0)
    inside = np.pad(np.ones((112, 112), bool), 56)
    assert (image[inside] == [255, 0, 0]).all() and (image[~inside] == [0, 0, 255]).all()


def test_rectangles_are_on_the_published_grid():
    design = rectangles()
    assert design.shape == (60, 13)
    for i, k in design.cells():
        rows, columns = np.nonzero(design.image([i, k])[..., 0] == 0)
        height, width = (2 * round(20 * 2 ** (sign * (k - 6) / 6)) for sign in (1, -1))
        assert (np.ptp(rows) + 1, np.ptp(columns) + 1, len(rows)) == (height, width, height * width)
        assert (rows.mean() + 0.5, columns.mean() + 0.5) == (45 + 6 * (i // 6), 45 + 6 * (i % 10))


def test_level_text():
    assert parse_levels(["a = -0.3:0.3:7", "b=007,train/x,1/.5", "b=2"]) == {
        "a": [-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3],
        "b": ["007", "train/x", (1, 0.5), 2],
    }


@pytest.mark.parametrize("text", ["a", "a=", "a=0:9", "a=0:9:0", "a=0:9:1.5", "a=0:9:99999999999"])
def test_bad_level_text(text):
    with pytest.raises(RepscopeError, match="Write"):
        parse_levels(text)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("0:1:3", ("#000000", "#808080", "#ffffff")),
        ("255/0/0,0/0/1", ("#ff0000", "#000001")),
        (np.array([[1, 0.2, 0]]), ("#ff3300",)),
        ("navy,#fff", ("#000080", "#ffffff")),
    ],
)
def test_colours_can_be_written_in_several_ways(given, expected):
    assert colors(levels={"color": given}).factors["color"] == expected


@pytest.mark.parametrize(
    ("make", "levels", "message"),
    [
        (colors, {"colour": "red"}, "no factor 'colour'"),
        (colors, {"color": "reddish"}, "reddish"),
        (colors, {"color": "red,#f00"}, "repeat"),
        (rectangles, {"position": [10]}, "leave"),
        (rectangles, {"aspect": [-1]}, "outside"),
    ],
)
def test_bad_levels(make, levels, message):
    with pytest.raises(RepscopeError, match=message):
        make(levels=levels)
