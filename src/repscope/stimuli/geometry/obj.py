"""OBJ files. trimesh fills concave polygons, and loses or invents textures without saying so."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np

from repscope.stimuli.geometry.mesh import Part, check_face_count, unit_colors
from repscope.stimuli.geometry.polygons import gather, triangulate
from repscope.stimuli.geometry.reading import OPAQUE, Reading, read_text
from repscope.stimuli.geometry.textures import Texture

_MAP_OPTION = re.compile(r"-(\w+)((?:\s+(?:on|off|[-+]?[\d.]+)(?=\s))+)\s+")


@dataclass
class _Material:
    color: np.ndarray | None = None
    image: str = ""
    scale: tuple[float, float] = (1, 1)
    offset: tuple[float, float] = (0, 0)
    transparent: bool = False


def read_obj(reading: Reading) -> list[Part]:
    """The polygons of an OBJ file, as one part for each material."""
    text = read_text(reading.path)
    check_face_count(text.count("\nf "))
    vertices: list[list[float]] = []
    uvs: list[list[float]] = []
    materials: dict[str, _Material] = {}
    # For each material: its faces' sizes, and their corners' vertex and texture indices.
    groups: dict[str, tuple[list[int], list[int], list[int]]] = {}
    sizes, vertex_indices, uv_indices = groups.setdefault("", ([], [], []))
    for keyword, rest in _statements(text.replace("\\\n", " ")):
        if keyword == "v":
            vertices.append(_vertex(rest))
        elif keyword == "vt":
            uvs.append([float(word) for word in [*_words(rest), "0"][:2]])
        elif keyword == "f":
            corners = [word.split("/") for word in _words(rest)]
            sizes.append(len(corners))
            vertex_indices += [_index(corner[0], len(vertices)) for corner in corners]
            uv_indices += [_index(c[1], len(uvs)) if len(c) > 1 and c[1] else -1 for c in corners]
        elif keyword == "usemtl":
            sizes, vertex_indices, uv_indices = groups.setdefault(rest, ([], [], []))
        elif keyword == "mtllib":
            materials |= _libraries(reading, rest)

    table = np.array(vertices).reshape(-1, 6)
    table[:, 3:] = unit_colors(table[:, 3:])
    uv_table = np.array([[0, 0], *uvs])  # Row 0 serves the corners that have none.
    parts = []
    for name, (sizes, vertex_indices, uv_indices) in groups.items():
        if not sizes:
            continue
        if name and materials and name not in materials:
            reading.note(f"the material {name} is not defined")
        material = materials.get(name, _Material())
        points = gather(table, np.array(vertex_indices))
        triangles, _ = triangulate(points[:, :3], np.array(sizes))
        part = Part(points[triangles, :3], material.color)
        part.texture = _texture(reading, material, mapped=max(uv_indices, default=-1) >= 0)
        if part.texture:
            uv = gather(uv_table, np.array(uv_indices) + 1)[triangles]
            # The texture replaces Kd, which many exporters leave black or grey beside one.
            part.uv, part.colors = uv * material.scale + material.offset, None
        elif not np.isnan(points[:, 3:]).all():
            part.colors = points[triangles, 3:]
        if material.transparent:
            reading.note(OPAQUE)
        parts.append(part)
    return parts


def _statements(text: str) -> Iterator[tuple[str, str]]:
    found = re.finditer(r"^[ \t]*(\w+)[ \t]+(.*)", text, re.MULTILINE)
    return ((match[1].lower(), match[2].strip()) for match in found)


def _words(text: str) -> list[str]:
    return text.partition("#")[0].split()


def _vertex(text: str) -> list[float]:
    """x, y, z, and a colour or NaN. A fourth number is a weight that only curves use."""
    values = [float(word) for word in _words(text)]
    if len(values) < 3:
        raise ValueError(f"the vertex {text!r} has fewer than three coordinates")
    return values[:6] if len(values) >= 6 else values[:3] + [np.nan] * 3


def _index(word: str, count: int) -> int:
    """Indices count from 1, or back from the latest vertex."""
    index = int(word)
    return index + count if index < 0 else index - 1


def _texture(reading: Reading, material: _Material, mapped: bool) -> Texture | None:
    if material.image and not mapped:
        name = PureWindowsPath(material.image).name
        reading.note(f"the texture {name} is on faces with no texture coordinates")
    return reading.texture(material.image) if material.image and mapped else None


def _libraries(reading: Reading, names: str) -> dict[str, _Material]:
    """The materials of an ``mtllib`` line: one name with spaces in it, or several names."""
    several = [name.replace("\\ ", " ") for name in re.split(r"(?<!\\)\s+", names)]
    whole = reading.find(names.strip('"'))
    found = [whole] if whole else [path for path in map(reading.find, several) if path]
    if not found:
        reading.note(f"the material file {PureWindowsPath(names).name} is missing")
    materials: dict[str, _Material] = {}
    material = _Material()
    for keyword, rest in _statements("\n".join(map(read_text, found))):
        if keyword == "newmtl":
            material = materials[rest] = _Material()
        elif keyword == "kd" and not rest[:1].isalpha():
            material.color = unit_colors(np.array(_words(rest)[:3], float))
        elif keyword == "map_kd":
            options = {key: values.split() for key, values in _MAP_OPTION.findall(rest)}
            material.image = _MAP_OPTION.sub("", rest).strip('"')
            material.scale = _pair(options.get("s", []), default=1)
            material.offset = _pair(options.get("o", []), default=0)
        elif keyword == "map_d" or (keyword in ("d", "tr") and _translucent(keyword, rest)):
            material.transparent = True
    return materials


def _translucent(keyword: str, text: str) -> bool:
    """`d` is opacity. `Tr` should be its opposite, but exporters write either 0 or 1 for opaque."""
    value = float(_words(text)[-1])
    return value < 1 and (keyword == "d" or value > 0)


def _pair(words: list[str], default: float) -> tuple[float, float]:
    first, second, *_ = [*map(float, words), default, default]
    return first, second
