"""What each axis of an input is: c for channels, t for time, y for rows and x for columns."""

import math
import re

from torch import Tensor

from repscope.errors import RepscopeError

ORDER = "ctyx"  # of a frame, which is how repscope holds every input


def plain_axes(rank: int) -> str:
    """Channels first, with no time."""
    return ("c" * rank + "yx")[-rank:]


def likely_axes(shape: tuple[int, ...]) -> str:
    """From the sizes alone. An image has one to four channels, and more rows than that."""
    if len(shape) == 3 and shape[2] in (1, 3, 4) and min(shape[:2]) > 4:
        return "yxc"
    if len(shape) == 4:
        layouts = {"ctyx": shape[0], "tcyx": shape[1], "tyxc": shape[3]}
        layouts = {x: n for x, n in layouts.items() if x == "ctyx" or shape[x.index("y")] > 4}
        return min(layouts, key=lambda axes: (layouts[axes] != 3, layouts[axes]))
    return plain_axes(len(shape))


def corrected(axes: str, shape: tuple[int, ...], roles: str) -> str:
    """Axes that were guessed, given the `roles` that the first convolution gives them."""
    in_frame = "".join(name for name in ORDER if name != "t" or name in axes)
    found = [roles[in_frame.index(name)] for name in axes]
    # Frames are often taken as more inputs. So, now and then, are the three colours.
    is_colour = "c" not in found and "b" in found and shape[found.index("b")] == 3
    found = [("c" if is_colour else "t") if name == "b" else name for name in found]
    spare = [name for name in axes if name not in found]
    kept = [
        old if new == "?" and old in spare else new for old, new in zip(axes, found, strict=True)
    ]
    spare = [name for name in spare if name not in kept]
    text = "".join(spare.pop(0) if name == "?" and spare else name for name in kept)
    return text if len({*text} & {*ORDER}) == len(text) and {*"yx"} <= {*text} else axes


def check_axes(axes: object, shape: tuple[int, ...]) -> None:
    is_text = isinstance(axes, str) and len(axes) == len(shape) and set(axes) <= set(ORDER)
    if not (is_text and re.fullmatch("c*t?y?x", "".join(sorted(str(axes), key=ORDER.index)))):
        raise RepscopeError(
            f"axes must have a letter for each axis of {shape}, as in 'yxc' or 'tcyx': c for "
            f"channels, t for time, y for rows and x for columns. Not {axes!r}."
        )


def frame_of(shape: tuple[int, ...], axes: str) -> tuple[int, ...]:
    """Channels, any frames, rows and columns. A vector is one row, of one channel."""
    sizes = {
        name: math.prod(n for n, own in zip(shape, axes, strict=True) if own == name)
        for name in ORDER
    }
    return tuple(size for name, size in sizes.items() if name != "t" or name in axes)


def order_of(axes: str) -> list[int]:
    """An input's axes, in the order of a frame's."""
    return sorted(range(len(axes)), key=lambda axis: ORDER.index(axes[axis]))


def framed(inputs: Tensor, shape: tuple[int, ...], axes: str) -> Tensor:
    """A batch of frames, from one in the model's own layout."""
    return inputs.permute(0, *(axis + 1 for axis in order_of(axes))).reshape(
        -1, *frame_of(shape, axes)
    )


def unframed(frames: Tensor, shape: tuple[int, ...], axes: str) -> Tensor:
    """The reverse, by operations that a unit's cone can pass through."""
    order = order_of(axes)
    frames = frames if "c" in axes else frames.select(1, 0)
    if frames.shape[1:] != (ordered := tuple(shape[axis] for axis in order)):
        frames = frames.reshape(-1, *ordered)
    if order == sorted(order):
        return frames
    return frames.permute(0, *(order.index(axis) + 1 for axis in range(len(axes)))).contiguous()
