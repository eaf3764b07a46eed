"""Image files, read as a viewer would show them."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from repscope.errors import RepscopeError, first_line
from repscope.stimuli.files import AnyPath, find_files

SUFFIXES = (
    ".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
)  # fmt: skip


MAX_SIDE = 4096
"""The longest side, in pixels, that a built-in design draws."""


def check_side(size: int) -> None:
    """Refuse a size that cannot be drawn."""
    if not isinstance(size, Integral) or not 4 <= size <= MAX_SIDE:
        raise RepscopeError(f"size must be a whole number from 4 to {MAX_SIDE}, not {size!r}.")


def image_files(folder: AnyPath) -> list[Path]:
    """The images in a folder and its subfolders, sorted, without hidden files.

    Raises
    ------
    RepscopeError
        If the folder is missing or holds no image.
    """
    return find_files(folder, SUFFIXES, "images")


def read_image(path: AnyPath) -> Image.Image:
    """Read an image as upright 8-bit RGB, with anything transparent laid on white.

    Raises
    ------
    RepscopeError
        If the file is missing, damaged, or past Pillow's limit of 179 megapixels.
    """
    with _opened(path) as image:
        return to_rgb(ImageOps.exif_transpose(image))


def check_image(path: AnyPath) -> None:
    """Raise what `read_image` would raise for a damaged file, at less cost."""
    with _opened(path) as image:
        image.draft("L", (1, 1))  # A JPEG is read to its end, but decoded at an eighth of its size.
        image.load()


def to_rgb(image: Image.Image) -> Image.Image:
    """An image of any Pillow mode as 8-bit RGB, with anything transparent laid on white."""
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_8_bits(image)
    if not image.has_transparency_data:
        return image.convert("RGB")
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey, which `convert` would clip."""
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise RepscopeError(
            f"its values run from {values.min():g} to {values.max():g}, not within 0 to {white}"
        )
    grey = np.rint(values * np.float32(255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


@contextmanager
def _opened(path: AnyPath) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except FileNotFoundError as error:
        raise RepscopeError(f"There is no image {path}.") from error
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) / 1e6
        raise RepscopeError(
            f"The image {path} is past the limit of {limit:.0f} megapixels: scale it down first."
        ) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise RepscopeError(f"The image {path} cannot be read ({first_line(error)}).") from error
