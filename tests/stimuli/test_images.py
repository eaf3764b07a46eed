import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from repscope.errors import RepscopeError
from repscope.stimuli import image_files, read_image
from repscope.stimuli.files import locate
from repscope.stimuli.images import check_image

NOISE = np.random.default_rng(0).integers(256, size=(40, 64, 3), dtype=np.uint8)


def round_trip(path, image, **options):
    image.save(path, **options)
    return np.asarray(read_image(path))


def test_a_folder_is_searched_without_its_hidden_files(tmp_path):
    root = tmp_path / ".cache" / "café [1]"
    for name in ["b.JPG", "a/c d.png", "._b.JPG", ".thumbs/e.png", "notes.txt", "f.png/g.txt"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert image_files(root) == [root / "a/c d.png", root / "b.JPG"]
    with pytest.raises(RepscopeError, match="no images"):
        image_files(root / "f.png")
    with pytest.raises(RepscopeError, match="no file or folder"):
        image_files(root / "absent")


def test_a_link_back_up_repeats_no_image(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/b.png").touch()
    (tmp_path / "a/up").symlink_to(tmp_path)
    (tmp_path / "link").symlink_to(tmp_path / "a")
    assert image_files(tmp_path) == [tmp_path / "a/b.png", tmp_path / "link/b.png"]


def test_no_photograph_is_left_out_silently(tmp_path):
    (tmp_path / "a.HEIC").touch()
    with pytest.raises(RepscopeError, match=r"a\.HEIC: convert"):
        image_files(tmp_path)
    (tmp_path / "b.jfif").touch()
    with pytest.warns(UserWarning, match=r"a\.HEIC.*left out"):
        assert image_files(tmp_path) == [tmp_path / "b.jfif"]
    (tmp_path / "a.jpg").touch()
    assert image_files(tmp_path) == [tmp_path / "a.jpg", tmp_path / "b.jfif"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_that_could_not_be_stored_is_refused(tmp_path):
    (tmp_path / os.fsdecode("café.png".encode("latin-1"))).touch()
    with pytest.raises(RepscopeError, match=r"caf\\xe9\.png is not in UTF-8"):
        image_files(tmp_path)


def test_names_in_another_case_list_their_folder_once(tmp_path):
    for number in range(50):
        (tmp_path / f"é{number}.jpg").touch()
    with mock.patch.object(Path, "glob", autospec=True, side_effect=Path.glob) as listing:
        found = [locate(tmp_path, f"E\N{COMBINING ACUTE ACCENT}{n}.JPG") for n in range(50)]
    assert all(file.samefile(tmp_path / f"é{n}.jpg") for n, file in enumerate(found))
    assert listing.call_count <= 1


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned a quarter clockwise.
    read = round_trip(tmp_path / "a.png", Image.fromarray(NOISE), exif=exif)
    np.testing.assert_array_equal(read, np.rot90(NOISE, -1))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_grey_is_scaled(tmp_path, suffix):
    image = Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16))
    assert round_trip(tmp_path / f"a.{suffix}", image)[0, :, 1].tolist() == [0, 100, 255]


def test_float_images_run_to_one(tmp_path):
    assert round_trip(tmp_path / "a.tif", Image.new("F", (1, 1), 0.2)).tolist() == [[[51] * 3]]
    with pytest.raises(RepscopeError, match=r"b\.tif.*0 to 1"):
        round_trip(tmp_path / "b.tif", Image.new("F", (1, 1), 30))
    with pytest.raises(RepscopeError, match=r"b\.tif.*0 to 1"):
        check_image(tmp_path / "b.tif")


@pytest.mark.parametrize(
    ("mode", "color", "options", "expected"),
    [
        ("RGBA", (255, 0, 0, 0), {}, [255, 255, 255]),
        ("LA", (0, 51), {}, [204, 204, 204]),
        ("P", (255, 0, 0), {}, [255, 0, 0]),
        ("P", (255, 0, 0), {"transparency": 0}, [255, 255, 255]),
        ("I;16", 50000, {"transparency": 50000}, [255, 255, 255]),
        ("CMYK", (255, 0, 0, 0), {"format": "tiff"}, [0, 255, 255]),
    ],
)
def test_modes(tmp_path, mode, color, options, expected):
    read = round_trip(tmp_path / "a.png", Image.new(mode, (2, 2), color), **options)
    assert read[0, 0].tolist() == expected


@pytest.mark.parametrize("read", [read_image, check_image])
@pytest.mark.parametrize("name", ["cut.jpg", "cut.png", "cut.webp", "cut.tif"])
def test_a_damaged_file_is_named(tmp_path, read, name):
    path = tmp_path / name
    Image.fromarray(NOISE).save(path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(RepscopeError, match=name):
        read(path)


def test_too_many_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(RepscopeError, match="scale it down"):
        round_trip(tmp_path / "a.png", Image.fromarray(NOISE))
