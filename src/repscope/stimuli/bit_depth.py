"""Images of more than eight bits a value, where a camera's 10 or 12 may lie in a file's 16."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from PIL import Image

DEPTHS = (8, 10, 12, 14, 16)
_BITS_PER_SAMPLE, _MAX_SAMPLE_VALUE = 258, 281  # TIFF's tags
_ORDERS = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}  # and their reverse
Opener = Callable[[], Image.Image]


def is_deep(image: Image.Image) -> bool:
    """Of colour, this shows only until it is loaded, as Pillow keeps the upper eight bits."""
    return image.mode.startswith("I") or any(
        ";16" in _layout(x) for x in getattr(image, "tile", ())
    )


def stated_white(image: Image.Image) -> int | None:
    """The value of white, if the file gives it."""
    if image.format == "PPM":  # which Pillow scales by its header
        return 65535
    tags = getattr(image, "tag_v2", {})
    bits, most = (np.max(tags.get(tag, 0)) for tag in (_BITS_PER_SAMPLE, _MAX_SAMPLE_VALUE))
    return 2 ** int(bits) - 1 if 8 < bits < 16 else int(most) if 255 < most < 65535 else None


def values_of(opener: Opener) -> np.ndarray:
    """All the bits of a deep image: (y, x), or (y, x, channel)."""
    with opener() as upper:
        if upper.mode.startswith("I"):
            return np.asarray(upper)
        with opener() as lower:
            lower.tile = [_reversed(tile) for tile in lower.tile]  # type: ignore[attr-defined]
            return np.asarray(upper).astype(np.uint16) << 8 | np.asarray(lower)


def least_bits(images: Iterable[np.ndarray]) -> int:
    """The least usual depth that holds every value. Eight bits that were widened count as 16."""
    peak, is_widened = 0, True
    for values in images:
        colours = values[..., :3] if values.ndim == 3 else values
        peak = max(peak, int(colours.max()))
        if peak >= 2 ** DEPTHS[-2]:
            return DEPTHS[-1]
        is_widened = is_widened and not (colours % 257).any()
    return DEPTHS[-1] if is_widened else next(bits for bits in DEPTHS if peak < 2**bits)


def _layout(tile: tuple) -> str:
    """Pillow's name for how the values are stored, such as RGB;16B."""
    layout = tile[3][0] if isinstance(tile[3], tuple) and tile[3] else tile[3]
    return (
        layout if isinstance(layout, str) and layout[-1:] in _ORDERS and layout[:3] == "RGB" else ""
    )


def _reversed(tile: Any) -> Any:
    """Read in the other byte order, a value's lower half is what Pillow keeps."""
    layout = _layout(tile)[:-1] + _ORDERS[_layout(tile)[-1]]
    return tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
