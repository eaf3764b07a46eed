"""Pairs of face photographs, in the layout of Labeled Faces in the Wild (LFW)."""

import hashlib
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from repscope.errors import RepscopeError
from repscope.stimuli.files import AnyPath, content_hash, folded, locate
from repscope.stimuli.image_folders import image_files
from repscope.stimuli.images import check_image, read_image, shared_bits
from repscope.stimuli.tables import read_text

Face = tuple[str, int]  # a person, and which of their photographs


@dataclass(frozen=True, eq=False)
class Pairs:
    """Images, and for each pair its two images' numbers, whether they match, and its fold."""

    images: list[Path] | np.ndarray  # files, or uint8 (image, y, x)
    members: np.ndarray  # (pair, 2)
    same: np.ndarray
    fold: np.ndarray
    bits: int = 16  # at which its 16-bit files are read

    @cached_property
    def digest(self) -> str:
        """A hash of the images and of the pairs."""
        digest = hashlib.sha256(np.column_stack([self.members, self.same, self.fold]).tobytes())
        if isinstance(self.images, np.ndarray):
            digest.update(np.ascontiguousarray(self.images).data)
        else:
            digest.update(content_hash(self.images).encode())
        return digest.hexdigest()[:32]

    def picture(self, number: int, size: tuple[int, ...], crop: float) -> Image.Image:
        """The middle `crop` of an image's height and width, resized to that height and width."""
        source = self.images[number]
        image = (
            read_image(source, self.bits) if isinstance(source, Path) else Image.fromarray(source)
        )
        (width, height), near, far = image.size, (1 - crop) / 2, (1 + crop) / 2
        box = (near * width, near * height, far * width, far * height)
        return image.resize((size[1], size[0]), Image.Resampling.BILINEAR, box).convert("RGB")

    def in_grey(self, size: tuple[int, int], crop: float) -> Pairs:
        """The same pairs with grey pictures in memory, for many models to read."""
        grey = np.empty((len(self.images), *size), np.uint8)
        for number in range(len(grey)):
            grey[number] = np.asarray(self.picture(number, size, crop).convert("L"))
        return replace(self, images=grey)


def read_pairs(folder: AnyPath, pairs: AnyPath | None = None) -> Pairs:
    """Read an LFW folder and its pairs file. Every image that it names is checked for damage.

    Parameters
    ----------
    folder
        Holds the images as Name_0001.jpg, in any subfolders.
    pairs
        By default pairs.txt, in the folder or beside it. A line gives the number of folds and of
        matched pairs in each. Then each fold has that many lines "Name 1 4", and as many
        mismatched ones, "Name 1 Other 2".
    """
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise RepscopeError(f"There is no folder {root}.")
    path = pairs or locate(root, "pairs.txt") or locate(root.absolute().parent, "pairs.txt")
    if path is None:
        raise RepscopeError(f"There is no pairs.txt in {root} or beside it: name the pairs file.")
    folds, lines = _parse(path)
    found: dict[Face, list[Path]] = {}
    for file in image_files(root):
        if match := re.fullmatch(r"(.+)_(\d+)", file.stem):
            found.setdefault(_face(*match.groups()), []).append(file)
    numbers: dict[Face, int] = {}
    for line, faces in lines.items():
        for face in faces:
            if len(files := found.get(face, [])) != 1:
                raise RepscopeError(
                    f"Line {line} of {path} names image {face[1]} of {face[0]}, "
                    + (f"which is both {files[0]} and {files[1]}." if files else f"not in {root}.")
                )
            numbers.setdefault(face, len(numbers))
    images = [found[face][0] for face in numbers]
    for image in images:
        check_image(image)
    return Pairs(
        images=images,
        members=np.array([[numbers[face] for face in faces] for faces in lines.values()]),
        same=np.array([a[0] == b[0] for a, b in lines.values()]),
        fold=np.repeat(np.arange(folds), len(lines) // folds),
        bits=shared_bits(images),
    )


def _face(person: str, number: str) -> Face:
    return folded(person), int(number)


def _parse(path: AnyPath) -> tuple[int, dict[int, tuple[Face, Face]]]:
    """The number of folds, and the pair on each line."""
    counts: list[int] = []
    lines = {}
    for line, text in enumerate(read_text(path).splitlines(), 1):
        # Where anything else separates the cells, a name may hold spaces.
        parts = re.split(r"[\t,;]", text) if re.search(r"[\t,;]", text) else text.split()
        # pandas writes 1 as 1.0 in a column with gaps.
        cells = [cell.removesuffix(".0") for part in parts if (cell := part.strip(' "'))]
        shape = "".join("9" if cell.isdecimal() else "a" for cell in cells)
        if not counts and shape in ("9", "99"):
            counts = [int(cell) for cell in cells]
        elif len(shape) == 3 and shape.endswith("99"):
            lines[line] = (_face(*cells[:2]), _face(cells[0], cells[2]))
        elif len(shape) == 4 and shape[1::2] == "99":
            lines[line] = (_face(*cells[:2]), _face(*cells[2:]))
        elif cells and lines:  # above the pairs, it is a title
            raise RepscopeError(
                f"Line {line} of {path} is neither 'Name 1 4' nor 'Name 1 Other 2': {text[:80]!r}."
            )
    if len(counts) != 2 or counts[0] < 2 or not counts[1]:
        raise RepscopeError(
            f"{path} must start with the number of folds (2 or more) and of matched pairs in "
            "each, such as '10 300'."
        )
    folds, each = counts
    if len(lines) != 2 * folds * each:
        raise RepscopeError(
            f"{path} promises {folds} folds of {2 * each} pairs, but holds {len(lines)} pairs."
        )
    matched = np.reshape([a[0] == b[0] for a, b in lines.values()], (folds, -1)).sum(1)
    for fold in np.flatnonzero(matched != each):
        raise RepscopeError(
            f"Fold {fold + 1} of {path} has {matched[fold]} matched pairs, not {each}."
        )
    return folds, lines
