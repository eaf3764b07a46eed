"""glTF scenes, through trimesh, with the triangle fans and texture settings that it drops."""

import io
import json
import struct
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh

from repscope.stimuli.geometry.mesh import Part, check_face_count
from repscope.stimuli.geometry.polygons import fan, gather
from repscope.stimuli.geometry.reading import OPAQUE, Reading
from repscope.stimuli.geometry.textures import CLAMP, MIRROR, REPEAT, Texture
from repscope.stimuli.images import to_rgb

_STRIP, _FAN = 5, 6
_WRAPS = {33071: CLAMP, 33648: MIRROR}
_COMPRESSED = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")
_INSTANCED = "EXT_mesh_gpu_instancing"
_READ, _SCALED = ("POSITION", "COLOR_0", "TEXCOORD"), "_NORMALIZED"

_Json = dict[str, Any]


def read_gltf(reading: Reading) -> list[Part]:
    """Every mesh of a .gltf or .glb file's scene, where its node puts it."""
    header, files = _unpack(reading)
    _check(header)
    _mark(header)
    text = io.BytesIO(json.dumps(header).encode())
    scene = trimesh.load_scene(text, "gltf", resolver=files, process=False)  # type: ignore[arg-type]
    nodes = (scene.graph[node] for node in scene.graph.nodes_geometry)
    placed = [(matrix, scene.geometry[name]) for matrix, name in nodes]
    surfaces = [(matrix, mesh) for matrix, mesh in placed if isinstance(mesh, trimesh.Trimesh)]
    check_face_count(sum(len(mesh.faces) for _, mesh in surfaces))
    textures: dict[int, Texture] = {}
    parts = []
    for matrix, mesh in surfaces:
        faces = _fan_faces(mesh.faces) if "_FAN" in mesh.vertex_attributes else mesh.faces
        faces = faces[:, ::-1] if np.linalg.det(matrix) < 0 else faces  # a mirror turns them over
        part = Part(gather(trimesh.transform_points(_attribute(mesh, "POSITION"), matrix), faces))
        _paint(part, mesh, faces, header, textures, reading)
        parts.append(part)
    return parts


def _unpack(reading: Reading) -> tuple[_Json, dict[str, bytes]]:
    """The JSON, and the bytes of every file that it names."""
    data = reading.path.read_bytes()
    files = {}
    if data[:4] == b"glTF":
        total, length = struct.unpack_from("<II", data, 8)
        if len(data) < total:
            raise ValueError("it is cut off")
        data, files["chunk"] = data[20 : 20 + length], data[28 + length :]
    header = json.loads(data)
    if not str(header["asset"]["version"]).startswith("2"):
        raise ValueError("it is not glTF 2")
    for kind in ("buffers", "images"):
        for item in header.get(kind, []):
            uri = item.get("uri", "")
            if kind == "buffers" and not uri:
                item["uri"] = "chunk"
            elif uri and not uri.startswith("data:"):
                if path := reading.find(unquote(uri)):
                    files[uri] = path.read_bytes()
                elif kind == "buffers":
                    raise ValueError(f"its data file {uri} is missing")
    return header, files


def _check(header: _Json) -> None:
    """Refuse what trimesh would get silently wrong, or fill the memory with."""
    required = header.get("extensionsRequired", [])
    for name in _COMPRESSED:
        if name in required:
            raise ValueError(f"it is compressed with {name}, so export it again without that")
    if _INSTANCED in required + header.get("extensionsUsed", []):
        raise ValueError(f"it repeats parts with {_INSTANCED}, so export it again without that")
    accessors = header.get("accessors", [])
    check_face_count(max((accessor["count"] for accessor in accessors), default=0) // 3)
    for mesh in header.get("meshes", []):
        for primitive in mesh["primitives"]:
            if any("sparse" in accessors[index] for index in primitive["attributes"].values()):
                raise ValueError("its vertices are sparse, so export it again without that")


def _mark(header: _Json) -> None:
    """Edit the JSON so that what trimesh drops can be recovered from what it keeps."""
    for index, material in enumerate(header.get("materials", [])):
        material["name"] = str(index)
    for mesh in header.get("meshes", []):
        for primitive in mesh["primitives"]:
            attributes = primitive["attributes"]
            # Attributes whose names start with _ come through untouched.
            if primitive.get("mode") == _FAN:
                primitive["mode"] = _STRIP
                attributes["_FAN"] = attributes["POSITION"]
            for name in [name for name in attributes if name.startswith(_READ)]:
                index = attributes[name] if name == "POSITION" else attributes.pop(name)
                is_scaled = name == "COLOR_0" or header["accessors"][index].get("normalized")
                attributes[f"_{name}{_SCALED if is_scaled else ''}"] = index


def _fan_faces(strip: np.ndarray) -> np.ndarray:
    """The fan through the same points as a strip, in which every other triangle is reversed."""
    last = strip[-1, 2 if len(strip) % 2 else 0]
    order = np.r_[strip[0, 0], strip[:, 1], last]
    return order[fan(len(order))]


def _paint(
    part: Part,
    mesh: trimesh.Trimesh,
    faces: np.ndarray,
    header: _Json,
    textures: dict[int, Texture],
    reading: Reading,
) -> None:
    """Give a part its base colour: the product of a factor, vertex colours and a texture."""
    tint = _attribute(mesh, "COLOR_0")
    linear = None if tint is None else tint[faces, :3]
    if isinstance(mesh.visual, trimesh.visual.TextureVisuals):
        loaded: Any = mesh.visual.material
        material = header["materials"][int(loaded.name)]
        glossy = material.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
        base = material.get("pbrMetallicRoughness", {})
        factor = glossy.get("diffuseFactor", base.get("baseColorFactor", [1, 1, 1]))
        linear = np.array(factor[:3]) * (1 if linear is None else linear)
        if material.get("alphaMode", "OPAQUE") != "OPAQUE":
            reading.note(OPAQUE)
        if use := glossy.get("diffuseTexture", base.get("baseColorTexture")):
            uv = _attribute(mesh, f"TEXCOORD_{use.get('texCoord', 0)}")
            if uv is None or loaded.baseColorTexture is None:
                reading.note("a texture is missing, unreadable or has no coordinates")
            else:
                if use["index"] not in textures:
                    wrap = _wrap(header, use["index"])
                    textures[use["index"]] = Texture(to_rgb(loaded.baseColorTexture), wrap)
                part.texture, part.uv = textures[use["index"]], _placed(uv, use)[faces]
    if linear is not None:  # glTF stores light, and images store sRGB.
        part.colors = np.where(
            linear > 0.0031308, 1.055 * np.abs(linear) ** (1 / 2.4) - 0.055, 12.92 * linear
        )


def _attribute(mesh: trimesh.Trimesh, name: str) -> Any:
    """Its values or None. Whole numbers may stand for shares of their type's largest."""
    scaled: Any = mesh.vertex_attributes.get(f"_{name}{_SCALED}")
    if scaled is None:
        return mesh.vertex_attributes.get(f"_{name}")
    return scaled if scaled.dtype.kind == "f" else (scaled / np.iinfo(scaled.dtype).max).clip(-1)


def _wrap(header: _Json, texture: int) -> tuple[int, int]:
    index = header["textures"][texture].get("sampler")
    sampler = {} if index is None else header["samplers"][index]
    return _WRAPS.get(sampler.get("wrapS", 0), REPEAT), _WRAPS.get(sampler.get("wrapT", 0), REPEAT)


def _placed(uv: np.ndarray, use: _Json) -> np.ndarray:
    """Texture coordinates after KHR_texture_transform, with v counted from the bottom."""
    transform = use.get("extensions", {}).get("KHR_texture_transform", {})
    cos, sin = np.cos(transform.get("rotation", 0)), np.sin(transform.get("rotation", 0))
    moved = uv * transform.get("scale", 1) @ [[cos, -sin], [sin, cos]] + transform.get("offset", 0)
    return moved * [1, -1] + [0, 1]
