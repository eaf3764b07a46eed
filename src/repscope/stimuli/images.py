"""Image files, read as a viewer would show them."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from repscope.errors import RepscopeError, check_count, first_line
from repscope.stimuli.files import AnyPath, find_files

SUFFIXES = (
    ".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png",
    ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp",
)  # fmt: skip
# Phones' and cameras' own formats, which Pillow does not read.
_UNREAD = (".arw", ".cr2", ".cr3", ".dng", ".heic", ".heif", ".jxl", ".nef")

MAX_SIDE = 4096
"""The longest side, in pixels, that a built-in design draws."""


def check_side(size: int) -> None:
    """Refuse a size that cannot be drawn."""
    check_count("size", size, 4, MAX_SIDE)


def image_files(folder: AnyPath) -> list[Path]:
    """The images in a folder and its subfolders, sorted, without hidden files.

    Raises
    ------
    RepscopeError
        If the folder is missing or holds no image.
    """
    files = find_files(folder, SUFFIXES + _UNREAD, "images")
    readable = [file for file in files if file.suffix.lower() not in _UNREAD]
    converted = {file.with_suffix("") for file in readable}
    if lost := [file for file in files if file.with_suffix("") not in converted]:
        text = (
            f"{len(lost)} of the images in {folder} are in a format that cannot be read, such as "
            f"{lost[0].name}: convert them to JPEG or PNG."
        )
        if not readable:
            raise RepscopeError(text)
        warnings.warn(f"{text} They are left out.", stacklevel=2)
    return readable


def named_images(folder: AnyPath) -> dict[str, Path]:
    """Those images, each under its path from the folder. A file's name alone may come twice."""
    root = Path(folder).expanduser()
    return {
        file.name if file == root else file.relative_to(root).as_posix(): file
        for file in image_files(folder)
    }


def read_image(path: AnyPath) -> Image.Image:
    """Read an image as upright 8-bit RGB, with anything transparent laid on white.

    Raises
    ------
    RepscopeError
        If the file is missing, damaged, or past Pillow's limit of 179 megapixels.
    """
    return _read(path, small=False)


def check_image(path: AnyPath) -> None:
    """Raise what `read_image` would raise for a damaged file, at less cost."""
    _read(path, small=True)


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


def _read(path: AnyPath, small: bool) -> Image.Image:
    try:
        with Image.open(path) as image:
            if small:  # A JPEG is read to its end, but decoded at an eighth of its size.
                image.draft(None, (1, 1))
            ImageOps.exif_transpose(image, in_place=True)
            return to_rgb(image)
    except FileNotFoundError as error:
        raise RepscopeError(f"There is no image {path}.") from error
    except Image.DecompressionBombError as error:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) / 1e6
        raise RepscopeError(
            f"The image {path} is past the limit of {limit:.0f} megapixels: scale it down first."
        ) from error
    except Exception as error:  # Each of Pillow's decoders has its own kinds of error.
        reason = error if isinstance(error, RepscopeError) else first_line(error)
        raise RepscopeError(f"The image {path} cannot be read ({reason}).") from error


def as_picture(image: np.ndarray) -> Image.Image:
    """A drawn image in 8 bits."""
    return Image.fromarray(
        image if image.dtype == np.uint8 else np.rint(image * 255).astype(np.uint8)
    )


def thumbnail(image: np.ndarray, side: int) -> np.ndarray:
    """A drawn image, resized whole to a small uint8 square."""
    return np.asarray(as_picture(image).resize((side, side), Image.Resampling.BOX))
