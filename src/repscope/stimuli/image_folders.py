"""Which of a folder's files are images."""

import warnings
from collections import Counter
from functools import cache
from pathlib import Path

from PIL import Image

from repscope.errors import RepscopeError
from repscope.stimuli.files import AnyPath, find_files

SUFFIXES = (
    ".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png",
    ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp",
)  # fmt: skip
# Phones' and cameras' own formats, which Pillow does not read, or reads only a preview of.
_UNREAD = (".arw", ".cr2", ".cr3", ".dng", ".heic", ".heif", ".jxl", ".nef")
# Pillow knows these formats, but cannot draw them by itself.
_NOT_DRAWN = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")
_OPENED = 8  # of the files with each other suffix, which may be a million annotations


def image_files(folder: AnyPath) -> list[Path]:
    """The images in a folder and its subfolders, sorted, without hidden files.

    Warns of any other file that holds an image, unless a converted copy lies beside it.

    Raises
    ------
    RepscopeError
        If the folder is missing or holds no image.
    """
    files = find_files(folder, kind="images")
    usual = {file for file in files if file.suffix.lower() in SUFFIXES}
    converted, opened = {file.with_suffix("") for file in usual}, Counter[str]()
    unread, misnamed = [], []
    for file in files:
        suffix = file.suffix.lower()
        if file in usual or (suffix and file.with_suffix("") in converted):
            continue
        if suffix in _UNREAD:
            unread.append(file)
        elif not suffix or _formats().get(suffix) or file == Path(folder).expanduser():
            usual.update([file] if suffix or _is_image(file) else [])
        elif opened[suffix] < _OPENED:
            opened[suffix] += 1
            misnamed += [file] if _is_image(file) else []
    notes = [
        f"{len(unread)} of the images in {folder} are in a format that cannot be read, such as "
        f"{example.name}: convert them to JPEG or PNG."
        for example in unread[:1]
    ] + [
        f"Files in {folder} such as {example.name} hold images, but are not named as images are: "
        "give them their format's suffix."
        for example in misnamed[:1]
    ]
    if not usual:
        raise RepscopeError(" ".join(notes) or f"There are no images in {folder}.")
    for note in notes:
        warnings.warn(f"{note} They are left out.", stacklevel=2)
    return [file for file in files if file in usual]


@cache
def _formats() -> dict[str, str]:
    """Those that Pillow reads, by suffix."""
    known = Image.registered_extensions().items()
    return {suffix: name for suffix, name in known if name in Image.OPEN.keys() - _NOT_DRAWN}


def _is_image(file: Path) -> bool:
    # A format with no mark of its own would take many a file for one.
    marked = [name for name in {*_formats().values()} if Image.OPEN[name][1]]
    try:
        with Image.open(file, formats=marked):
            return True
    except Exception:  # Each of Pillow's decoders has its own kinds of error.
        return False


def named_images(folder: AnyPath) -> dict[str, Path]:
    """Those images, each under its path from the folder. A file's name alone may come twice."""
    root = Path(folder).expanduser()
    return {
        file.name if file == root else file.relative_to(root).as_posix(): file
        for file in image_files(folder)
    }
