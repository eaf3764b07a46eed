"""PLY files. trimesh raises on mixed polygons, fills concave ones, and accepts cut-off files."""

import re
from typing import NamedTuple

import numpy as np

from repscope.stimuli.geometry.mesh import Part, check_face_count, unit_colors
from repscope.stimuli.geometry.polygons import gather, triangulate
from repscope.stimuli.geometry.reading import OPAQUE, Reading

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
_COLOURS = "red|green|blue|alpha"
_CUT_OFF = "it ends before the vertices and faces in its header do"

# Each property's values, row after row. A list also has its lengths, under "<name> sizes".
_Element = dict[str, np.ndarray]


class _Property(NamedTuple):
    name: str
    dtype: np.dtype
    size_dtype: np.dtype | None = None


_Layout = list[tuple[str, int, list[_Property]]]  # each element's name, rows and properties


def read_ply(reading: Reading) -> list[Part]:
    """The polygons of a text or binary PLY file, with their colours or texture."""
    data = reading.path.read_bytes()
    end = re.search(rb"end_header[ \t]*(\r\n|\n|\r)", data)
    if end is None:
        raise ValueError("it does not start with a PLY header")
    header = data[: end.start()].decode(errors="replace")
    elements = _elements(header, data[end.end() :], reading)
    if "tristrips" in elements:
        raise ValueError("it stores triangle strips, so export it again with faces")
    if "face" not in elements:
        return []
    vertex, face = elements["vertex"], elements["face"]
    key = "vertex_indices" if "vertex_indices" in face else "vertex_index"
    indices = face[key]
    points = gather(np.stack([vertex[axis] for axis in "xyz"], axis=1), indices).astype(float)
    corners, polygon = triangulate(points, face[f"{key} sizes"])
    part = Part(points[corners])

    channels = ["red green blue", "diffuse_red diffuse_green diffuse_blue"]
    if (colors := _columns(vertex, channels)) is not None:
        part.colors = gather(unit_colors(colors), indices)[corners]
    elif (colors := _columns(face, channels)) is not None:
        part.colors = unit_colors(colors)[polygon, None]
    if any((unit_colors(rows["alpha"]) < 1).any() for rows in (vertex, face) if "alpha" in rows):
        reading.note(OPAQUE)

    images = re.findall(r"comment TextureFile +(.*\S)", header, re.IGNORECASE)
    if (uv := _columns(vertex, ["s t", "u v", "texture_u texture_v"])) is not None:
        uv = gather(uv, indices)
    elif "texcoord" in face and len(face["texcoord"]) == 2 * len(indices):
        uv = face["texcoord"].reshape(-1, 2)
    if len(images) == 1 and uv is not None:
        part.texture = reading.texture(images[0])
        if part.texture:
            part.uv, part.colors = uv[corners], None
    elif images:
        reading.note("a PLY file is drawn with its texture only if one covers every face")
    return [part]


def _columns(element: _Element, spellings: list[str]) -> np.ndarray | None:
    for names in map(str.split, spellings):
        if all(name in element for name in names):
            return np.stack([element[name] for name in names], axis=1)
    return None


def _elements(header: str, body: bytes, reading: Reading) -> dict[str, _Element]:
    order = next((order for name, order in _BYTE_ORDERS.items() if f"format {name}" in header), "")

    def dtype(name: str) -> np.dtype:
        return np.dtype(order + np.dtype(_TYPES.get(name, name)).char if order else float)

    layout: _Layout = []
    for line in header.splitlines():
        match line.split():
            case ["element", name, rows]:
                if not rows.isdecimal():
                    raise ValueError(f"its header counts {rows} of {name}")
                layout.append((name, int(rows), []))
            case ["property", "list", size_type, value_type, name]:
                layout[-1][2].append(_Property(name, dtype(value_type), dtype(size_type)))
            case ["property", value_type, name]:
                layout[-1][2].append(_Property(name, dtype(value_type)))
    check_face_count(sum(count for name, count, _ in layout if name == "face"))
    layout = [(name, count, own) for name, count, own in layout if count and own]
    longer: set[str] = set()
    if not order:  # Text becomes a binary body in which every value is a double.
        values, longer = _without_surplus(body, layout)
        body = values.tobytes()

    elements, offset = {}, 0
    for name, count, properties in layout:
        elements[name], offset = _element(body, offset, count, properties)
    if body[offset:].strip(b"\0 \r\n" if order else b""):
        raise ValueError("it holds more values than its header lists")
    for name in longer:
        # The surplus may lie anywhere after the row's first values.
        reading.note(
            f"its {name} rows are longer than its header says, so their colours are unknown"
        )
        elements[name] = {k: v for k, v in elements[name].items() if not re.search(_COLOURS, k)}
    return elements


def _without_surplus(body: bytes, layout: _Layout) -> tuple[np.ndarray, set[str]]:
    """A text's values, without any that end a line unlisted, and the elements that had such."""
    values = np.fromstring(body, sep=" ")
    lengths = np.array([n for n in map(len, map(bytes.split, body.splitlines())) if n], int)
    if len(lengths) != sum(count for _, count, _ in layout) or lengths.sum() != len(values):
        return values, set()  # Its rows are not its lines.
    ends, row = lengths.cumsum(), 0
    reached, longer = ends - lengths, set()
    for name, count, properties in layout:
        at, own_ends = reached[row : row + count], ends[row : row + count]
        for each in properties:
            if (at >= own_ends).any():
                raise ValueError(f"a {name} row is shorter than its header says")
            at += 1 if each.size_dtype is None else 1 + values[at].clip(0, len(values)).astype(int)
        if (at > own_ends).any():
            raise ValueError(f"a {name} row is shorter than its header says")
        longer |= {name} if (at < own_ends).any() else set()
        row += count
    return values[np.arange(len(values)) < reached.repeat(lengths)], longer


def _element(
    body: bytes, offset: int, count: int, properties: list[_Property]
) -> tuple[_Element, int]:
    """Read `count` rows, taking each run of rows whose lists have the same lengths in one step."""
    lists = [p.name for p in properties if p.size_dtype is not None]
    runs, window = [], count
    while count:
        dtype = _row_dtype(body, offset, properties)
        available = min(count, window, (len(body) - offset) // dtype.itemsize)
        if not available:
            raise ValueError(_CUT_OFF)
        rows = np.frombuffer(body, dtype, available, offset)
        for name in lists:
            changes = np.flatnonzero(rows[f"{name} sizes"] != rows[f"{name} sizes"][0])
            rows = rows[: changes[0]] if len(changes) else rows
        runs.append(rows)
        # Looking only a little past the last run keeps the time linear when sizes alternate.
        offset, count, window = offset + rows.nbytes, count - len(rows), 2 * len(rows) + 16
    element = {p.name: np.concatenate([run[p.name].ravel() for run in runs]) for p in properties}
    for name in (f"{name} sizes" for name in lists):
        element[name] = np.concatenate([run[name] for run in runs]).astype(np.int64)
    return element, offset


def _row_dtype(body: bytes, offset: int, properties: list[_Property]) -> np.dtype:
    """The layout of the row at `offset`."""
    fields: list[tuple[str, np.dtype, tuple[int, ...]]] = []
    for name, dtype, size_dtype in properties:
        size = 1
        if size_dtype is not None:
            if offset + size_dtype.itemsize > len(body):
                raise ValueError(_CUT_OFF)
            size = int(np.frombuffer(body, size_dtype, 1, offset)[0])
            if not 0 <= size * dtype.itemsize <= len(body) - offset:
                raise ValueError(_CUT_OFF)
            fields.append((f"{name} sizes", size_dtype, ()))
            offset += size_dtype.itemsize
        fields.append((name, dtype, (size,)))
        offset += size * dtype.itemsize
    return np.dtype(fields)
