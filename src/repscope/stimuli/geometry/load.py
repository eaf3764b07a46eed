"""Any mesh file, read into a standard pose."""

from pathlib import Path

from repscope.errors import RepscopeError, first_line
from repscope.stimuli.files import AnyPath
from repscope.stimuli.geometry.gltf import read_gltf
from repscope.stimuli.geometry.mesh import Mesh, assemble
from repscope.stimuli.geometry.obj import read_obj
from repscope.stimuli.geometry.off import read_off
from repscope.stimuli.geometry.ply import read_ply
from repscope.stimuli.geometry.reading import Reading
from repscope.stimuli.geometry.stl import read_stl

MAX_BYTES = 2 * 10**9

# Each format's reader, and the axis that is usually up in it.
FORMATS = {
    ".glb": (read_gltf, "y"),
    ".gltf": (read_gltf, "y"),
    ".obj": (read_obj, "y"),
    ".off": (read_off, "z"),
    ".ply": (read_ply, "y"),
    ".stl": (read_stl, "z"),
}


def read_mesh(path: AnyPath, up: str | None = None) -> tuple[Mesh, Reading]:
    """Read a mesh, upright and centred in the unit sphere.

    Parameters
    ----------
    path
        A file in one of `FORMATS`.
    up
        The file's vertical axis, such as ``"z"`` or ``"-y"``. By default, its format's habit.

    Returns
    -------
    mesh
    reading
        The other files that it used, and notes on materials that cannot be honoured.
    """
    reading = Reading(Path(path))
    if reading.path.suffix.lower() not in FORMATS:
        raise RepscopeError(f"{path} is not a mesh: the formats are {', '.join(FORMATS)}.")
    read, habit = FORMATS[reading.path.suffix.lower()]
    try:
        # Text formats do not say how many faces they have until they are read.
        if (size := reading.path.stat().st_size) > MAX_BYTES:
            raise ValueError(
                f"it takes {size / 1e9:.1f} GB, past the limit of {MAX_BYTES / 1e9:g} GB, "
                "so decimate it first"
            )
        return assemble(read(reading), up or habit), reading
    except RepscopeError:
        raise
    except Exception as error:  # On a damaged file, trimesh raises errors of every kind.
        reason = str(error).rstrip(".") if type(error) is ValueError else first_line(error)
        raise RepscopeError(f"The mesh {path} cannot be read: {reason}.") from error
