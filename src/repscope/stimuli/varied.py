"""Designs of unlabelled photographs, varied as another camera would have taken them."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from repscope.errors import check_count
from repscope.stimuli.camera_effects import DAYLIGHT, CameraEffects, window
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath
from repscope.stimuli.image_folders import image_files
from repscope.stimuli.images import check_image, check_side, shared_bits
from repscope.stimuli.levels import (
    Factor,
    as_numbers,
    as_points,
    factor_names,
    given_levels,
    style_factor,
    used_levels,
)
from repscope.stimuli.photographs import without_masks

# In the order that is cheapest to draw, after style: the last two need no new resampling.
_FACTORS = {
    "rotation": Factor([-10.0, 0.0, 10.0], partial(as_numbers, low=-360, high=360), fixed=0.0),
    "scale": Factor([0.9, 1.0, 1.1], partial(as_numbers, low=0.25, high=4), fixed=1.0),
    "shift": Factor(
        [(-0.05, 0.0), (0.0, 0.0), (0.05, 0.0)],
        partial(as_points, low=-0.5, high=0.5),
        fixed=(0.0, 0.0),
    ),
    "blur": Factor([0.0, 1.0, 2.0], partial(as_numbers, low=0, high=64), fixed=0.0),
    "exposure": Factor([-1.0, 0.0, 1.0], partial(as_numbers, low=-10, high=10), fixed=0.0),
    "white_balance": Factor(
        [4500.0, DAYLIGHT, 11000.0], partial(as_numbers, low=2000, high=15000), fixed=DAYLIGHT
    ),
}


def variations(
    folder: AnyPath,
    vary: str | Iterable[str] | None = None,
    *,
    levels: Mapping[str, Any] | None = None,
    styles: int | None = None,
    size: int = 224,
) -> Design:
    """Photographs, each a style, varied in framing, focus and light. Every file is checked now.

    The frame is a square that lies inside the photograph at every level, so that no image has a
    filled border. The wider the ranges of rotation, scale and shift, the smaller it is.

    Parameters
    ----------
    folder
        Searched with its subfolders.
    vary
        Any of ``rotation`` (degrees anticlockwise), ``scale``, ``shift`` (right and up, as
        fractions of the frame), ``blur`` (a Gaussian's deviation in pixels), ``exposure`` (stops)
        and ``white_balance`` (the light's temperature in kelvin, for a camera set to 6500). By
        default all six. ``style`` varies wherever there are several photographs.
    levels
        Levels that replace the defaults, as lists or as text: ``{"exposure": "-2:2:5"}``. One
        level sets a factor that does not vary. Styles are chosen by name, with ``*`` for any text.
    styles
        How many photographs, evenly spaced among the files. By default all.
    size
        The image's side in pixels.
    """
    check_side(size)
    root = Path(folder).expanduser().absolute()
    base = root if root.is_dir() else root.parent
    files = {file.relative_to(base).as_posix(): file for file in without_masks(image_files(root))}
    if styles is not None:
        check_count("styles", styles)
    factors = {"style": style_factor(list(files))} | _FACTORS
    wanted = list(factors) if vary is None else ["style", *factor_names(vary)]
    used = used_levels(factors, given_levels(factors, levels), wanted, styles)
    varied = {name: values for name, values in used.items() if len(values) > 1}
    fixed = {name: values[0] for name, values in used.items() if name not in varied}
    files = {name: files[name] for name in used["style"]}
    for file in files.values():
        check_image(file)
    part = window(used["rotation"], used["scale"], used["shift"], max(used["blur"]) / size)
    return Design(
        varied,
        partial(
            CameraEffects(files, shared_bits(files.values()), part, max(used["scale"]), size).draw,
            **fixed,
        ),
        name=root.resolve().name if root.is_dir() else root.stem,
        thread_safe=True,
        settings={"fixed": fixed, "window": part, "size": size},
        files=list(files.values()),
    )
