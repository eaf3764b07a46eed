import base64
import json
import struct

import numpy as np
import pytest
import trimesh
from PIL import Image

from repscope.errors import RepscopeError
from repscope.stimuli import meshes
from repscope.stimuli.geometry import mesh as mesh_module
from repscope.stimuli.geometry.load import read_mesh

# An L of area 3 that a fan from its first corner would overfill, and a triangle in its notch.
POINTS = [(2, 1, 0), (1, 1, 0), (1, 2, 0), (0, 2, 0), (0, 0, 0), (2, 0, 0), (2, 2, 0), (1.5, 2, 0)]
POLYGONS = [[0, 1, 2, 3, 4, 5], [0, 6, 7]]
AREA = 3.25 / 2  # The bounding sphere has radius sqrt(2).
POINT_LINES = "".join(f"{x} {y} {z}\n" for x, y, z in POINTS)
TINTED_LINES = "6 0 1 2 3 4 5 255 0 0\n3 0 6 7 0 0 255\n"
QUAD = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
QUARTERS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [0, 0, 0]]], np.uint8)


def ply(encoding):
    header = (
        f"ply\nformat {encoding} 1.0\nmade by a tool\nelement vertex 8\n"
        "property float x\nproperty float y\nproperty float32 z\nelement face 2\n"
        "property list uchar int vertex_indices\n"
        "property uchar red\nproperty uchar green\nproperty uchar blue\nend_header\n"
    ).encode()
    if encoding == "ascii":
        return header + (POINT_LINES + TINTED_LINES).encode()
    order = "<" if "little" in encoding else ">"
    faces = [
        struct.pack(f"{order}B{len(polygon)}i3B", len(polygon), *polygon, *color)
        for polygon, color in zip(POLYGONS, [(255, 0, 0), (0, 0, 255)], strict=True)
    ]
    return header + np.array(POINTS, order + "f4").tobytes() + b"".join(faces)


RED_AND_BLUE = {
    "fused.off": f"OFF8 2 0\n{POINT_LINES}{TINTED_LINES}".encode(),
    "notes.OFF": f"# é\r\nOFF\r\n\r\n8 2 0 # n\n{POINT_LINES}\n{TINTED_LINES}".encode("cp1252"),
    "text.ply": ply("ascii"),
    "deep.ply": ply("ascii").replace(b"255", b"65535").replace(b"ty uchar", b"ty ushort"),
    "little.ply": ply("binary_little_endian"),
    "big.ply": ply("binary_big_endian"),
    "a.obj": (
        "mtllib my colours.mtl\n"
        + "".join(f"v  {x} {y} {z} 1\n" for x, y, z in POINTS)
        + "usemtl dark red\nf 1//1 2//1 3//1 \\\n 4//1 5//1 6//1 # L\nl 1 2\nusemtl b\nf -8 -2 -1"
    ).encode(),
}


def load(folder, name, data, **options):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return read_mesh(folder / name, **options)


def areas(mesh):
    return trimesh.triangles.area(mesh.triangles)


def quarters(path):
    """Which channels are lit in each quarter of a square seen from the front."""
    image = meshes(path, levels={"rotation": 0, "elevation": 0}, size=32).row(0)
    return image[10:22:11, 10:22:11] > 100


def gltf(points, primitive=None, uv=(), **header):
    data = np.array(points, "<f4").tobytes() + np.array(uv, "<f4").tobytes()
    accessor = {"bufferView": 0, "componentType": 5126, "count": len(points)}
    accessors = [accessor | {"type": "VEC3"}]
    attributes = {"POSITION": 0}
    if len(uv):
        accessors.append(accessor | {"type": "VEC2", "byteOffset": 12 * len(points)})
        attributes["TEXCOORD_0"] = 1
    uri = "data:application/octet-stream;base64," + base64.b64encode(data).decode()
    document = {
        "asset": {"version": "2.0"},
        "buffers": [{"uri": uri, "byteLength": len(data)}],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "accessors": accessors,
        "meshes": [{"primitives": [{"attributes": attributes, "mode": 6} | (primitive or {})]}],
        "nodes": [{"mesh": 0}],
        "scenes": [{"nodes": [0]}],
    }
    return json.dumps(document | header)


@pytest.mark.parametrize("name", RED_AND_BLUE)
def test_mixed_and_concave_polygons_keep_their_area_and_colour(tmp_path, name):
    (tmp_path / "my colours.mtl").write_text("newmtl dark red\nKd 1 0 0\nnewmtl b\nKd 0 0 1")
    mesh, reading = load(tmp_path, name, RED_AND_BLUE[name])
    np.testing.assert_allclose(areas(mesh) @ mesh.colors[:, 0], [1.5, 0, AREA - 1.5], atol=1e-6)
    assert not reading.notes


@pytest.mark.parametrize("kind", ["off", "obj", "ply", "stl", "stl_ascii", "glb"])
def test_every_format_gives_the_same_solid(tmp_path, kind):
    torus = trimesh.creation.torus(3, 1, 12, 6)
    mesh, _ = load(tmp_path, f"a.{kind[:3]}", torus.export(file_type=kind), up="y")
    np.testing.assert_allclose(mesh.triangles, torus.triangles / 4, atol=1e-6)


@pytest.mark.parametrize("kind", ["off", "ply", "stl", "stl_ascii", "glb"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.9])
def test_a_cut_off_file_is_named(tmp_path, kind, kept):
    data = trimesh.creation.icosphere(1).export(file_type=kind)
    with pytest.raises(RepscopeError, match=rf"cut\.{kind[:3]}"):
        load(tmp_path, f"cut.{kind[:3]}", data[: int(kept * len(data))])


@pytest.mark.parametrize("kind", ["off", "obj", "ply", "stl", "stl_ascii", "glb"])
def test_too_many_faces(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(mesh_module, "MAX_FACES", 11)
    with pytest.raises(RepscopeError, match=r"12 faces.*decimate"):
        load(tmp_path, f"a.{kind[:3]}", trimesh.creation.box().export(file_type=kind))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.off", "4OFF\n1 1 0\n0 0 0 0\n1 0", "three-dimensional"),
        ("a.off", f"OFF\n8 1 0\n{POINT_LINES}3 0 1 8", "names a vertex"),
        ("a.off", f"OFF\n8 1 0\n{POINT_LINES}4 0 1 2", "fewer vertices"),
        ("a.obj", QUAD + "l 1 2 3", "no surface"),
        ("a.obj", QUAD + "f 1 2 2", "no surface"),
        ("a.obj", QUAD + "f 0 1 2", "names a vertex"),
        ("a.obj", QUAD + "v nan 0 0\nf 1 2 5", "not finite"),
        ("a.gltf", gltf(POINTS, {"mode": 0}), "no surface"),
        ("a.gltf", gltf(POINTS, buffers=[{"uri": "a.bin"}]), "a.bin is missing"),
        ("a.gltf", gltf(POINTS, extensionsRequired=["KHR_draco_mesh_compression"]), "compressed"),
        ("a.gltf", gltf(POINTS, extensionsUsed=["EXT_mesh_gpu_instancing"]), "repeats parts"),
        ("a.gltf", gltf(POINTS, accessors=[{"count": 8, "sparse": {}}]), "sparse"),
        ("a.gltf", gltf(POINTS, accessors=[{"count": 3 * 10**9}]), "1,000,000,000 faces"),
        ("a.off", f"OFF\n{10**12} 1 0\n{POINT_LINES}", "ends before"),
        ("a.ply", ply("ascii").decode().replace("vertex 8", f"vertex {10**12}"), "ends before"),
        ("a.ply", ply("ascii").decode().replace("vertex 8", "vertex -8"), "counts -8"),
        ("a.ply", ply("ascii").decode().replace("6 0 1", f"{10**10} 0 1"), "row is shorter"),
        ("a.fbx", "", "formats are"),
    ],
    ids=lambda value: value[:14],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, name, data, message):
    with pytest.raises(RepscopeError, match=f"{name}.*{message}"):
        load(tmp_path, name, data)


def test_too_large_a_file_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr("repscope.stimuli.geometry.load.MAX_BYTES", 10)
    with pytest.raises(RepscopeError, match=r"past the limit.*decimate"):
        load(tmp_path, "a.obj", f"{QUAD}f 1 2 3")


def test_a_padded_stl_file(tmp_path):
    mesh, _ = load(tmp_path, "a.stl", trimesh.creation.box().export(file_type="stl") + b"\r\n")
    assert areas(mesh).sum() == pytest.approx(8)  # a cube in the unit sphere


@pytest.mark.parametrize(
    ("line", "reported"), [("d 0.5", 1), ("Tr 0.5", 1), ("d 1", 0), ("Tr 0", 0), ("Tr 1", 0)]
)
def test_transparency_is_reported(tmp_path, line, reported):
    (tmp_path / "a.mtl").write_text(f"newmtl m\n{line}")
    _, reading = load(tmp_path, "a.obj", f"mtllib a.mtl\n{QUAD}usemtl m\nf 1 2 3")
    assert len(reading.notes) == reported


def test_brackets_in_a_style_are_text(tmp_path):
    for name in ("a [1] x", "a [1] y", "a 1 z"):
        (tmp_path / f"{name}.obj").write_text(f"{QUAD}f 1 2 3")
    design = meshes(tmp_path, levels={"style": "a [1]*"})
    assert design.labels["style"] == ["a [1] x", "a [1] y"]


def test_a_small_model_far_away_with_a_stray_sliver(tmp_path):
    lines = "".join(f"{x / 1000 + 5e6} {y / 1000} {z}\n" for x, y, z in POINTS)
    mesh, _ = load(tmp_path, "a.off", f"OFF\n9 3 0\n{lines}0 0 0\n{TINTED_LINES}3 0 8 8")
    assert areas(mesh).sum() == pytest.approx(AREA, rel=1e-5)


@pytest.mark.parametrize("count", [3, 4, 5, 6])
def test_gltf_fans(tmp_path, count):
    angles = np.arange(count) * np.pi / 3
    points = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    mesh, _ = load(tmp_path, "a.gltf", gltf(points))
    expected = trimesh.triangles.area([points[[0, i, i + 1]] for i in range(1, count - 1)])
    np.testing.assert_allclose(areas(mesh) / areas(mesh)[0], expected / expected[0], rtol=1e-5)


def test_gltf_nodes_and_linear_colour(tmp_path):
    nodes = [{"children": [1], "mesh": 0}, {"mesh": 0, "scale": [2, 2, 2]}]
    materials = [{"pbrMetallicRoughness": {"baseColorFactor": [0.2159, 0, 1, 1]}}]
    text = gltf(POINTS[:3], {"material": 0}, nodes=nodes, materials=materials)
    mesh, _ = load(tmp_path, "a.gltf", text)
    assert areas(mesh).max() / areas(mesh).min() == pytest.approx(4)
    np.testing.assert_allclose(mesh.colors[0, 0] * 255, [128, 0, 255], atol=0.1)


def test_textures_are_upright_in_every_format(tmp_path):
    (tmp_path / "maps").mkdir()
    Image.fromarray(QUARTERS.repeat(8, 0).repeat(8, 1)).save(tmp_path / "maps/my skin.png")
    (tmp_path / "a.mtl").write_text("newmtl m\nKd 0 0 0\nmap_Kd -s 1 1 1 .\\Maps\\My Skin.PNG")
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\n{QUAD}usemtl m\nf 1/1 2/2 3/3 4/4")
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    (tmp_path / "a.ply").write_text(
        "ply\nformat ascii 1.0\ncomment TextureFile maps/my skin.png\nelement vertex 4\n"
        + "".join(f"property float {name}\n" for name in "xyzst")
        + "element face 1\nproperty list uchar int vertex_index\nend_header\n"
        + "".join(f"{x} {y} 0 {x} {y}\n" for x, y in corners)
        + "4 0 1 2 3"
    )
    document = gltf(
        [(x, y, 0) for x, y in corners],
        {"material": 0},
        uv=[(x, 1 - y) for x, y in corners],
        materials=[{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}],
        textures=[{"source": 0}],
        images=[{"uri": "maps/my%20skin.png"}],
    )
    (tmp_path / "a.gltf").write_text(document)
    for name in ["a.obj", "a.ply", "a.gltf"]:
        np.testing.assert_array_equal(quarters(tmp_path / name), QUARTERS > 0)
        assert tmp_path / "maps/my skin.png" in meshes(tmp_path / name).files

    (tmp_path / "maps/my skin.png").unlink()
    with pytest.warns(UserWarning, match="texture.*missing.*2 more"):
        assert len(meshes(tmp_path).settings["notes"]) == 3


def test_bare_texture_coordinates_invent_no_texture(tmp_path):
    mesh, reading = load(tmp_path, "a.obj", f"{QUAD}f 1/1 2/2 3/3")
    assert mesh.atlas is None and not reading.notes


@pytest.mark.parametrize("kind", ["obj", "ply", "glb"])
def test_vertex_colours(tmp_path, kind):
    colors = 255 * np.eye(3, dtype=np.uint8)
    source = trimesh.Trimesh(POINTS[:3], [[0, 1, 2]], vertex_colors=colors)
    mesh, _ = load(tmp_path, f"a.{kind}", source.export(file_type=kind))
    np.testing.assert_allclose(mesh.colors[0], np.eye(3), atol=1e-6)
