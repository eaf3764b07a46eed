"""STL files, through trimesh."""

import io

import numpy as np
import trimesh

from repscope.stimuli.geometry.mesh import Part, check_face_count
from repscope.stimuli.geometry.reading import Reading

_HEADER_BYTES, _FACE_BYTES = 84, 50


def read_stl(reading: Reading) -> list[Part]:
    """The triangles of a text or binary STL file. The format has no standard for colour."""
    data = reading.path.read_bytes()
    count = int.from_bytes(data[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    binary_size = _HEADER_BYTES + count * _FACE_BYTES
    # Text would count over 150 million faces. Some exporters pad a binary file.
    if count and len(data) >= binary_size:
        data = data[:binary_size]
    else:
        text = data.lower()
        if text.rfind(b"endsolid") <= text.rfind(b"facet"):
            raise ValueError("it is cut off, or is not an STL file")
        count = text.count(b"endfacet")
    check_face_count(count)
    scene = trimesh.load_scene(io.BytesIO(data), "stl", process=False)
    return [Part(np.asarray(solid.triangles)) for solid in scene.geometry.values()]
