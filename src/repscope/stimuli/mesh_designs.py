"""Designs of rendered meshes."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from repscope.errors import RepscopeError, check_count, unknown
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath, find_files
from repscope.stimuli.geometry.builtin import CLASSES, build
from repscope.stimuli.geometry.load import FORMATS, read_mesh
from repscope.stimuli.geometry.mesh import Mesh, upright
from repscope.stimuli.images import MAX_SIDE, check_side
from repscope.stimuli.levels import (
    MAX_LEVELS,
    Factor,
    as_colors,
    as_numbers,
    as_points,
    color_cube,
    factor_names,
    given_levels,
    rgb,
    spaced,
    style_factor,
    used_levels,
)
from repscope.stimuli.rendering.camera import Camera
from repscope.stimuli.rendering.view import View, look

BUILT_IN_STYLES = 40
MIXED = "objects"  # the built-in classes in turn

_MARGIN = 0.02
_LIGHT_ELEVATION = 35.0
_MESH_CACHE_BYTES = 256 * 2**20
_VIEW_CACHE_BYTES = 64 * 2**20


def _as_rotations(values: list[Any]) -> list[float]:
    angles = as_numbers(values)
    if len({round(angle % 360, 9) for angle in angles}) < len(set(angles)):
        raise ValueError("two are the same view (for a full turn, write 0:350:36)")
    return angles


def _as_lights(values: list[Any]) -> list[Any]:
    if all(np.ndim(value) == 0 for value in values):
        return as_numbers(values)
    return as_points(values, -360, 360)


# In the order that is cheapest to draw, after style: the last three need no new rasterising.
_FACTORS = {
    "rotation": Factor(spaced(0, 350, 36), _as_rotations, fixed=30.0),
    "elevation": Factor(spaced(0, 60, 7), partial(as_numbers, low=-90, high=90), fixed=20.0),
    "position": Factor(
        as_points(spaced(-0.15, 0.15, 6), -1, 1),
        partial(as_points, low=-0.45, high=0.45),
        fixed=(0.0, 0.0),
    ),
    "scale": Factor(
        np.geomspace(0.4, 1, 40).round(3).tolist(),
        partial(as_numbers, low=0.01, high=100),
        fixed=1.0,
    ),
    "lighting": Factor(spaced(-90, 90, 19), _as_lights, fixed=-20.0),
    "foreground": Factor(color_cube(5), as_colors, fixed=None),
    "background": Factor(color_cube(5), as_colors, fixed="#ffffff"),
}


def meshes(
    source: AnyPath = "chairs",
    vary: str | Iterable[str] | None = None,
    *,
    levels: Mapping[str, Any] | None = None,
    styles: int | None = None,
    up: str | None = None,
    size: int = 224,
    antialias: int = 2,
) -> Design:
    """Rendered views of 3-D models. Every file is read now, so that a damaged one is named early.

    Parameters
    ----------
    source
        A folder of meshes (searched with its subfolders), one mesh, or a built-in class:
        ``"chairs"``, ``"cars"``, ``"sofas"``, ``"toilets"``, ``"beds"``, or ``"objects"`` for all
        five. A folder of that name comes first.
    vary
        Any of ``style`` (which mesh), ``rotation``, ``elevation``, ``position``, ``scale``,
        ``lighting``, ``foreground`` and ``background``. By default style, rotation, and whatever
        `levels` gives several values. If style does not vary, the first mesh is drawn.
    levels
        Levels that replace the defaults, as lists or as text: ``{"rotation": "-30:30:7"}``. One
        level sets a factor that does not vary. Styles are chosen by name, with ``*`` for any text.
    styles
        How many meshes: evenly spaced among the files (default all), or built (default 40).
    up
        The files' vertical axis, such as ``"z"`` or ``"-y"``. By default z for OFF and STL, and y
        for OBJ, PLY and glTF.
    size
        The image's side in pixels.
    antialias
        Samples along each side of a pixel.

    Warns
    -----
    UserWarning
        If a material cannot be honoured. ``settings["notes"]`` lists them all.

    Examples
    --------
    >>> meshes("chairs", ["style", "rotation"], levels={"rotation": "-30:30:7"}, styles=5)
    <Design 'chairs': 5 style x 7 rotation, 35 images>
    """
    check_side(size)
    if antialias not in range(1, 9) or size * antialias > 2 * MAX_SIDE:
        raise RepscopeError(
            f"antialias must be from 1 to 8, and at most {2 * MAX_SIDE} when multiplied by size."
        )
    if styles is not None:
        check_count("styles", styles, 1, MAX_LEVELS)
    if up is not None:
        upright(up)  # Refuses an unknown axis before any file is read.
    name, models = _models(source, styles)
    factors = {"style": style_factor(list(models))} | _FACTORS
    given = given_levels(factors, levels)
    varied = ["style", "rotation", *given] if vary is None else factor_names(vary)
    used = used_levels(factors, given, varied, styles)
    if vary is None:
        varied = [key for key in used if len(used[key]) > 1] or ["rotation"]
    fixed = {key: values[0] for key, values in used.items() if key not in varied}
    models = {style: models[style] for style in used["style"]}
    files, notes, largest = _inspect(models, up)
    if notes:
        more = f", and {len(notes) - 1} more in the design's settings" if notes[1:] else ""
        warnings.warn(f"A material cannot be honoured in {notes[0]}{more}.", stacklevel=2)
    # The largest object at the farthest position just fits, whichever way it is turned.
    room = 1 - 2 * (_MARGIN + float(np.abs(used["position"]).max()))
    diameter = room / max(1, *used["scale"])
    renderer = _Renderer(models, up, diameter, size, antialias, _MESH_CACHE_BYTES // largest)
    settings = {"fixed": fixed, "diameter": diameter, "up": up, "size": size}
    return Design(
        {key: used[key] for key in varied},
        partial(renderer.draw, **fixed),
        name=name,
        thread_safe=True,
        order=[key for key in factors if key in varied],
        settings=settings | {"antialias": antialias, "notes": notes},
        files=files,
    )


# A mesh file, or a function that builds the mesh.
_Model = Path | Callable[[], Mesh]


class _Renderer:
    """Draws scenes, keeping recent meshes and poses. A pickled copy starts with none."""

    def __init__(
        self,
        models: Mapping[str, _Model],
        up: str | None,
        diameter: float,
        size: int,
        antialias: int,
        kept_meshes: int,
    ) -> None:
        self._arguments = (models, up, diameter, size, antialias, kept_meshes)
        self._diameter = diameter

        @lru_cache(max(kept_meshes, 1))
        def mesh(style: str) -> Mesh:
            model = models[style]
            return read_mesh(model, up)[0] if isinstance(model, Path) else model()

        # Enough for a thread each. A textured view holds up to 28 bytes for each sample.
        @lru_cache(min(max(_VIEW_CACHE_BYTES // (28 * (size * antialias) ** 2), 1), 16))
        def view(style: str, camera: Camera) -> View:
            return look(mesh(style), camera, size, antialias)

        self._view = view

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def draw(
        self,
        style: str,
        rotation: float,
        elevation: float,
        position: tuple[float, float],
        scale: float,
        lighting: float | tuple[float, float],
        foreground: str | None,
        background: str,
    ) -> np.ndarray:
        view = self._view(style, Camera(rotation, elevation, scale * self._diameter, position))
        light = lighting if isinstance(lighting, tuple) else (lighting, _LIGHT_ELEVATION)
        return view.shade(light, rgb(background), rgb(foreground) if foreground else None)


def _models(source: AnyPath, styles: int | None) -> tuple[str, dict[str, _Model]]:
    """The set's name, and its meshes by their style's label."""
    root = Path(source).expanduser()
    if not root.exists() and isinstance(source, str) and source.isalpha():
        kind = source.removesuffix("s")
        indices = range(styles or BUILT_IN_STYLES)
        if source == MIXED:
            turns = sorted(([*CLASSES][n % len(CLASSES)], n // len(CLASSES)) for n in indices)
            return MIXED, {f"{each}/{n}": partial(build, each, n) for each, n in turns}
        if kind not in CLASSES:
            known = [*(f"{key}s" for key in CLASSES), MIXED]
            raise unknown("folder or built-in class", source, known)
        return f"{kind}s", {f"{kind}_{index}": partial(build, kind, index) for index in indices}
    files = find_files(root, FORMATS, f"meshes ({', '.join(FORMATS)})")
    names = [file.relative_to(root if root.is_dir() else root.parent) for file in files]
    labels = [name.with_suffix("").as_posix() for name in names]
    if len(set(labels)) < len(labels):
        labels = [name.as_posix() for name in names]
    name = root.resolve().name if root.is_dir() else root.stem
    return name, {label: file.absolute() for label, file in zip(labels, files, strict=True)}


def _inspect(models: Mapping[str, _Model], up: str | None) -> tuple[list[Path], list[str], int]:
    """Read every file: all the paths used, notes on the materials, and the largest mesh's bytes."""
    files, notes, largest = [], [], 2**20
    for style, model in models.items():
        if isinstance(model, Path):
            mesh, reading = read_mesh(model, up)
            files += [model, *reading.sources]
            notes += [f"{style}: {note}" for note in reading.notes]
            largest = max(largest, mesh.nbytes)
    return files, notes, largest
