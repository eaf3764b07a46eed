"""Files as cameras, spreadsheets and exporters really write them."""

import base64
import json
import struct
import unicodedata
import zlib

import numpy as np
import pytest
import tifffile
import trimesh
from PIL import Image, ImageCms

import repscope as rs
from repscope.models.readout import read_matrix
from repscope.stimuli import image_files, read_image, read_table
from repscope.stimuli.geometry.load import read_mesh

RAMP = np.arange(4096, dtype=np.uint16).reshape(64, 64)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("level", ["猫", "\N{MINUS SIGN}30", "é", "5°", "Ω"])
def test_a_short_table_keeps_its_letters(tmp_path, level, encoding):
    (file := tmp_path / "a.csv").write_text(f"name,n\n{level},1\nmug,2\n", encoding)
    assert read_table(file, "name").name.tolist() == [level, "mug"]


def test_levels_that_look_the_same_are_one(tmp_path):
    spellings = [
        ("café", unicodedata.normalize("NFD", "café"), "\ufeffcafé\u200b"),
        ("a b", "a\N{NO-BREAK SPACE}b", "a  b"),
        ("-30", "\N{MINUS SIGN}30", "\u200e-30"),
    ]
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")
    rows = "".join(f"a.png,{text}\n" for own in spellings for text in own)
    (tmp_path / "t.csv").write_text(f"path\u200b,kind\n{rows}", "utf-8")
    assert rs.stimuli.table(tmp_path / "t.csv").labels == {"kind": ["-30", "a b", "café"]}


@pytest.mark.parametrize(
    "text",
    [
        "0.5,\N{MINUS SIGN}1,2\n3,4,5.5",
        "0,5;-1;2\n3;4;5,5",
        "5e-1 -1 2\n3 4 5.5",
        "0,1,2\n0.5,-1,2\n3,4,5.5",
        "1,2,3\n0.5,-1,2\n3,4,5.5",
        ",7,8,9\n0,0.5,-1,2\n1,3,4,5.5",
        "cat,0.5,-1,2\ndog,3,4,5.5",
        "name,0,1,2\ncat,0.5,-1,2\ndog,3,4,5.5",
        '"","V1","V2","V3"\n"1",0.5,-1,2\n"2",3,4,5.5',
    ],
)
def test_a_read_out_keeps_every_row(tmp_path, text):
    (file := tmp_path / "m.csv").write_text(text, "utf-16")
    assert read_matrix(file).weight.tolist() == [[0.5, -1, 2], [3, 4, 5.5]]


@pytest.mark.parametrize(
    ("first", "cause"),
    [("1,,2", "gaps"), (",1,2.5", "gaps"), ("NA,1,2", "gaps"), ("0,1,2", "could be values")],
)
def test_a_first_row_in_doubt_is_never_dropped(tmp_path, first, cause):
    (file := tmp_path / "m.csv").write_text(f"{first}\n1,0,0\n1,1,0\n0,0,1")
    with pytest.raises(rs.RepscopeError, match=cause):
        read_matrix(file)


def png_16(file, values):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(
        ">IIBBBBB", *values.shape[1::-1], 16, 2 if values.ndim == 3 else 0, 0, 0, 0
    )
    parts = (b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")
    file.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts))


WRITERS = {
    "a.png": png_16,
    "a.tif": tifffile.imwrite,
    "big.tif": lambda file, values: tifffile.imwrite(file, values, byteorder=">"),
    "zip.tif": lambda file, values: tifffile.imwrite(file, values, compression="zlib"),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("values", [RAMP, np.dstack([RAMP, RAMP.T, RAMP // 3])])
def test_a_cameras_twelve_bits_are_read_on_one_scale(tmp_path, name, values):
    for folder, gain in (("bright", 1), ("dim", 8)):
        (tmp_path / folder).mkdir()
        WRITERS[name](tmp_path / folder / name, values // gain)
    with pytest.warns(UserWarning, match="read as 12-bit"):
        design = rs.stimuli.photos(tmp_path)
    for row, gain in enumerate((1, 8)):
        assert np.abs(design.row(row) - np.atleast_3d(values // gain) * 255.0 / 4095).max() < 0.51
    assert rs.stimuli.photos(tmp_path, bits=16).row(0).max() == 16
    with pytest.raises(rs.RepscopeError, match="bits=12"):
        read_image(tmp_path / "bright" / name)


def test_a_file_that_states_its_depth_is_believed(tmp_path):
    tifffile.imwrite(file := tmp_path / "a.tif", RAMP // 8, extratags=[(281, "H", 1, 1023)])
    assert np.asarray(read_image(file)).max() == round(511 * 255 / 1023)


def profile_with(change):
    """sRGB's, with the entries of its table of tags renamed."""
    data = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return data[:128] + change(data[128:400]) + data[400:]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_colour_profile_is_honoured(tmp_path, mode):
    def swapped(tags):
        return tags.replace(b"rXYZ", b"?").replace(b"bXYZ", b"rXYZ").replace(b"?", b"bXYZ")

    image = Image.new("RGB", (4, 4), (204, 51, 0)).convert(mode)
    for profile, shown in (
        (profile_with(swapped), (0, 51, 204)),
        (profile_with(bytes), (204, 51, 0)),
        (b"damaged", (204, 51, 0)),
    ):
        image.save(tmp_path / "a.png", icc_profile=profile)
        assert read_image(tmp_path / "a.png").getpixel((0, 0)) == pytest.approx(shown, abs=2)


def test_no_image_is_passed_over_in_silence(tmp_path):
    image = Image.new("RGB", (16, 16))
    for name, kind in {"a.png": "png", "b.pcx": "pcx", "c": "jpeg", "a.sgi": "sgi"}.items():
        image.save(tmp_path / name, kind)
    for name in ("README", "notes.txt", "responses.h5"):
        (tmp_path / name).write_text("words")
    assert [file.name for file in image_files(tmp_path)] == ["a.png", "b.pcx", "c"]
    image.save(tmp_path / "d.download", "jpeg")
    with pytest.warns(UserWarning, match=r"d\.download"):
        image_files(tmp_path)
    image.save(tmp_path / "stack.tif", save_all=True, append_images=[image])
    with pytest.warns(UserWarning, match="Only the first of the frames"):
        read_image(tmp_path / "stack.tif")


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("outline", ["1 2 3 4", "2 3 5 4 1", "3 5 4 1 2"])
def test_faces_back_to_back_show_their_own_colours(tmp_path, order, outline):
    sides = [f"usemtl red\nf {outline}\n", f"usemtl blue\nf {outline[::-1]}\n"][::order]
    points = "v -1 -1 0\nv 1 -1 0\nv 1 1 0\nv -1 1 0\nv 0 0.5 0\n"
    (tmp_path / "a.mtl").write_text("newmtl red\nKd 1 0 0\nnewmtl blue\nKd 0 0 1\n")
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\n{points}{''.join(sides)}")
    levels = {"rotation": [0, 70, 110, 180], "background": "black"}
    design = rs.stimuli.meshes(tmp_path / "a.obj", ["rotation"], levels=levels, size=32)
    seen = [design.row(row).any((0, 1)).tolist() for row in range(4)]
    assert seen == 2 * [[True, False, False]] + 2 * [[False, False, True]]


def test_a_text_ply_with_longer_rows_keeps_its_shape(tmp_path):
    ball, file = trimesh.creation.icosphere(1), tmp_path / "ball.ply"

    def written(tail, count=None):
        lines = ["ply", "format ascii 1.0", f"element vertex {len(ball.vertices)}"]
        lines += [f"property float {axis}" for axis in "xyz"]
        lines += [
            f"element face {count or len(ball.faces)}",
            "property list uchar int vertex_index",
        ]
        lines += [*(f"property uchar {name}" for name in ("red", "green", "blue")), "end_header"]
        lines += [" ".join(map(str, row)) for row in ball.vertices]
        file.write_text("\n".join(lines + [f"3 {a} {b} {c} {tail}" for a, b, c in ball.faces]))
        return read_mesh(file)

    mesh, reading = written("9 1 1 1 1 1 1 1 1 1")
    np.testing.assert_allclose(mesh.triangles, ball.triangles, atol=1e-6)
    assert "longer than its header" in reading.notes[0]
    for arguments, cause in ((("1 1",), "shorter"), (("1 1 1", 40), "more values")):
        with pytest.raises(rs.RepscopeError, match=cause):
            written(*arguments)


@pytest.mark.parametrize("normalized", [True, False])
def test_quantised_positions_keep_their_places(tmp_path, normalized):
    corners = np.array([[0, 0, 0, 0], [32767, 0, 0, 0], [0, 32767, 0, 0]], "<i2")
    uri = "data:application/octet-stream;base64," + base64.b64encode(corners.tobytes()).decode()
    scale = [1 if normalized else 1 / 32767] * 3
    accessor = {"bufferView": 0, "componentType": 5122, "count": 3, "type": "VEC3"}
    header = {
        "asset": {"version": "2.0"},
        "buffers": [{"uri": uri, "byteLength": 24}],
        "bufferViews": [{"buffer": 0, "byteLength": 24, "byteStride": 8}],
        "accessors": [accessor | {"normalized": normalized}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
        "nodes": [{"mesh": 0, "scale": scale, "translation": [x, 0, 0]} for x in (0, 3)],
        "scenes": [{"nodes": [0, 1]}],
    }
    (tmp_path / "a.gltf").write_text(json.dumps(header))
    width, height, _ = np.ptp(read_mesh(tmp_path / "a.gltf")[0].triangles, axis=(0, 1))
    assert width / height == pytest.approx(4, 1e-3)
