"""OFF files. trimesh raises on mixed polygons, drops colours, and accepts cut-off files."""

import re

import numpy as np

from repscope.stimuli.geometry.mesh import Part, check_face_count, unit_colors
from repscope.stimuli.geometry.polygons import gather, triangulate
from repscope.stimuli.geometry.reading import OPAQUE, Reading, read_text

# No space is needed after the keyword: ModelNet has files that start "OFF490 518 0".
_HEADER = re.compile(
    r"\s*(?:(?:ST)?(?P<colors>C)?(?P<normals>N)?(?P<dimensions>4|n|4n)?OFF)?\s*"
    r"(?P<binary>BINARY)?(?:(?P<vertices>\d+)\s+(?P<faces>\d+).*)?"
)


def read_off(reading: Reading) -> list[Part]:
    """The polygons of an OFF file, with the colours of their faces or vertices."""
    text = re.sub("#.*", "", read_text(reading.path))
    header = _HEADER.match(text)
    if header and header["dimensions"]:
        raise ValueError("its vertices are not three-dimensional")
    if not header or header["binary"] or not header["faces"]:
        raise ValueError("it does not start with the header of a text OFF file")
    vertex_count, face_count = int(header["vertices"]), int(header["faces"])
    check_face_count(face_count)
    if not vertex_count or not face_count:
        return []
    lines = list(filter(str.strip, text[header.end() :].splitlines()))
    if len(lines) < vertex_count + face_count:
        raise ValueError(f"it ends before its {vertex_count} vertices and {face_count} faces do")

    vertices = np.loadtxt(lines[:vertex_count], ndmin=2)
    sizes, indices, extras = _faces(lines[vertex_count : vertex_count + face_count])
    points = gather(vertices, indices)
    corners, polygon = triangulate(points[:, :3], sizes)

    colors = None
    if header["colors"]:
        first = 6 if header["normals"] else 3
        colors = unit_colors(points[:, first : first + 4])[corners]
    elif not np.isnan(extras[:, 2]).all():
        colors = unit_colors(np.where(np.isnan(extras[:, 2:3]), np.nan, extras))[polygon, None]
    elif not np.isnan(extras[:, 0]).all():
        reading.note("its colours are indices into a colour map that it does not hold")
    if colors is not None and (colors[..., 3:] < 1).any():
        reading.note(OPAQUE)
    return [Part(points[corners, :3], None if colors is None else colors[..., :3])]


def _faces(lines: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each face's size, all their vertex indices, and up to four numbers after them (or NaN)."""
    lengths = np.array([len(line.split()) for line in lines])
    values = np.loadtxt([" ".join(lines)], ndmin=1)
    starts = np.cumsum(lengths) - lengths
    sizes = values[starts].astype(np.int64)
    if ((sizes < 0) | (sizes >= lengths)).any():
        raise ValueError("a face has fewer vertices than it says")
    face = np.repeat(np.arange(len(lines)), lengths)
    past_indices = np.arange(len(values)) - (starts + 1 + sizes)[face]
    is_extra = (past_indices >= 0) & (past_indices < 4)
    extras = np.full((len(lines), 4), np.nan)
    extras[face[is_extra], past_indices[is_extra]] = values[is_extra]
    is_index = past_indices < 0
    is_index[starts] = False
    return sizes, values[is_index], extras
