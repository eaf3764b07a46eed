"""Image files, read as a viewer would show them."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

import numpy as np
from PIL import Image, ImageCms, ImageOps

from repscope.errors import RepscopeError, check_count, first_line
from repscope.stimuli import bit_depth
from repscope.stimuli.files import AnyPath

_EIGHT_BITS = (".bmp", ".gif", ".jpeg", ".jpg", ".webp")  # which need not be opened to know it
_STACKS = ("GIF", "PNG", "TIFF", "WEBP")  # whose further frames are other images
MAX_SIDE = 4096
"""The longest side, in pixels, that a built-in design draws."""


def check_side(size: int) -> None:
    """Refuse a size that cannot be drawn."""
    check_count("size", size, 4, MAX_SIDE)


def read_image(path: AnyPath, bits: int | None = None) -> Image.Image:
    """Read an image as upright 8-bit sRGB, with anything transparent laid on white.

    `bits` is how many the camera used, for a 16-bit file that does not say.

    Raises
    ------
    RepscopeError
        If the file is missing, damaged, or past Pillow's limit of 179 megapixels. Without `bits`,
        also if it has 16 but its values would fit in 12.
    """
    return _read(path, bits, small=False)


def check_image(path: AnyPath) -> None:
    """Raise what `read_image` would raise for a damaged file, at less cost."""
    _read(path, 16, small=True)


def shared_bits(files: Iterable[AnyPath], bits: int | None = None) -> int:
    """The depth at which to read a set's 16-bit files: `bits`, or the least that holds them all."""
    if bits is not None:
        check_count("bits", bits, 8, 16)
        return bits

    def unstated() -> Iterator[np.ndarray]:
        for file in (file for file in files if not str(file).lower().endswith(_EIGHT_BITS)):
            with _opened(file) as image:
                if bit_depth.is_deep(image) and not bit_depth.stated_white(image):
                    yield bit_depth.values_of(partial(Image.open, file))

    if (bits := bit_depth.least_bits(unstated())) < 16:
        warnings.warn(
            f"These 16-bit images have no value above {2**bits - 1:,}, so they are read as "
            f"{bits}-bit, with that for white. If they are only dark, give them as "
            "rs.stimuli.photos(folder, bits=16), or convert them to 8 bits.",
            stacklevel=2,
        )
    return bits


def to_rgb(image: Image.Image) -> Image.Image:
    """An image of any Pillow mode as 8-bit sRGB, with anything transparent laid on white."""
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_8_bits(image, np.asarray(image), 1 if image.mode == "F" else None)
    is_clear = image.has_transparency_data
    shown = image.convert("RGBA" if is_clear else "RGB")
    mode = {"LA": "L", "L": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if (profile := shown.info.pop("icc_profile", None)) and (change := _to_srgb(profile, mode)):
        alpha, shown = shown.getchannel(len(shown.mode) - 1), change.apply(image.convert(mode))
        shown.info.clear()
        if is_clear:
            shown.putalpha(alpha)
    if not is_clear:
        return shown
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), shown).convert("RGB")


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a profile that changes nothing, or one that viewers ignore as it does not fit."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        change = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except OSError, ImageCms.PyCMSError:
        return None
    probe = Image.frombytes(mode, (256, 1), np.random.default_rng(0).bytes(256 * len(mode)))
    moved = np.asarray(change.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return change if np.abs(moved).max() > 2 else None


def _to_8_bits(image: Image.Image, values: np.ndarray, white: int | None) -> Image.Image:
    """Scale an image's deep values, which `convert` would clip."""
    if white is None and values.min() >= 0 and bit_depth.least_bits([values]) <= 12:
        raise RepscopeError(
            f"A 16-bit image has no value above {values.max()}, and would be almost black. Say how "
            "many bits it uses, as in rs.stimuli.read_image(path, bits=12), or give its folder"
        )
    is_clear = values.ndim == 3 and values.shape[2] == 4
    colours, white = values[..., :3] if is_clear else values, white or 65535
    if not (colours.min() >= 0 and colours.max() <= white):
        raise RepscopeError(
            f"its values run from {colours.min():g} to {colours.max():g}, not within 0 to {white}"
        )
    levels = np.rint(colours * np.float32(255 / white)).astype(np.uint8)
    if is_clear:  # which a camera fills to either top
        top = white if values[..., 3].max() <= white else 65535
        levels = np.dstack([levels, np.rint(values[..., 3] * (255 / top)).astype(np.uint8)])
    elif "transparency" in image.info:
        levels[(np.atleast_3d(values) == image.info["transparency"]).all(2)] = 255
    shown = Image.fromarray(levels)
    shown.info = {name: image.info[name] for name in image.info.keys() & {"icc_profile", "exif"}}
    return shown


def _read(path: AnyPath, bits: int | None, small: bool) -> Image.Image:
    with _opened(path) as image:
        if image.format in _STACKS and getattr(image, "is_animated", False):
            warnings.warn(f"Only the first of the frames in {path} is read.", stacklevel=2)
        if small:  # A JPEG is read to its end, but decoded at an eighth of its size.
            image.draft(None, (1, 1))
        if bit_depth.is_deep(image):
            white = bit_depth.stated_white(image) or (bits and 2**bits - 1)
            image = _to_8_bits(image, bit_depth.values_of(partial(Image.open, path)), white)
        ImageOps.exif_transpose(image, in_place=True)
        return to_rgb(image)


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
    except Warning:
        raise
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
