"""Natural patches: random crops of the user's photographs, or of some that come installed."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from repscope.stimuli.design import Design
from repscope.stimuli.images import as_picture, read_image
from repscope.stimuli.inputs import Inputs

BUNDLED = {
    "skimage": (
        *("data/astronaut.png", "data/chelsea.png", "data/coffee.png"),
        *("data/motorcycle_left.png", "data/rocket.jpg"),
    ),
    "sklearn": ("datasets/images/china.jpg", "datasets/images/flower.jpg"),
}
MAX_PHOTOGRAPHS = 1000
PAN = 2  # the most pixels a frame, along each axis
SHORT_SIDE = 256  # about the scale of the photographs that networks are trained on
_DECODED: WeakKeyDictionary[Design, dict[Any, Photographs]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Photographs:
    """Images (y, x, channel) or clips (t, y, x, channel) to cut patches from, each with a name.

    A clip that is cut from an image pans across it.
    """

    images: Sequence[np.ndarray]
    names: Sequence[str]

    @cached_property
    def digest(self) -> str:
        """A hash of the pixels."""
        digest = hashlib.sha256()
        for image in self.images:
            digest.update(np.ascontiguousarray(image).data)
        return digest.hexdigest()[:32]

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array([image.shape[:-1] for image in self.images])

    def places(self, size: tuple[int, ...], count: int, seed: int = 0) -> np.ndarray:
        """Each patch's image and corner. A shorter list is the start of a longer one."""
        size = size[-self._sizes.shape[1] :]
        chance = np.random.default_rng(seed).random((count, len(size)))
        order = np.random.default_rng([seed, 1]).permutation(len(self.images))
        images = np.resize(order, count)
        room = self._sizes[images] - size + 1
        return np.column_stack([images, (chance * room).astype(int)])

    def crops(self, size: tuple[int, ...], count: int) -> Design:
        """Patches as a design, whose factor is the photograph that each is from."""
        places = self.places(size, count)
        names = [f"{self.names[image]} at {y}, {x}" for image, y, x in places.tolist()]

        def draw(row: int) -> np.ndarray:
            return next(self.cut(size, places[[row]]))[0]

        options: dict[str, Any] = {"name": "bundled", "thread_safe": True, "row_names": names}
        return Design.observed({"source": self.names}, places[:, :1], draw, **options)

    def cut(self, size: tuple[int, ...], places: np.ndarray) -> Iterator[np.ndarray]:
        """The patches at those places, in batches (n, ..., channel) of a few megabytes."""
        batch = max(500_000 // math.prod(size), 1)
        for first in range(0, len(places), batch):
            yield np.stack(
                [self._patch(size, *each) for each in places[first : first + batch].tolist()]
            )

    def _patch(self, size: tuple[int, ...], number: int, *corner: int) -> np.ndarray:
        image = self.images[number]
        if len(size) == len(corner):
            return image[*map(slice, corner, np.add(corner, size))]
        reach = np.random.default_rng([number, *corner]).uniform(-PAN, PAN, 2) * size[0]
        last = np.clip(corner + reach, 0, self._sizes[number] - size[1:])
        corners = np.linspace(corner, last, size[0]).round().astype(int).tolist()
        return np.stack([self._patch(size[1:], number, *each) for each in corners])

    def covers(self, size: tuple[int, ...]) -> bool:
        return bool((self._sizes[0] >= size[-self._sizes.shape[1] :]).all())


def photographs(
    design: Design | None, input_size: tuple[int, ...], most: int | None = None
) -> Photographs:
    """Some of a design's images, or the bundled ones, for inputs of that height and width.

    Pictures are scaled to suit. Inputs stay as they are.
    """
    if design is None:
        return _bundled(input_size)
    kept, key = _DECODED.get(design, {}), (input_size, most)
    if key not in kept:
        kept[key] = _decoded(design, input_size, most)
    return kept[key]


def decode_once(design: Design) -> Design:
    """The same design, whose `photographs` are now kept for as long as it is."""
    _DECODED.setdefault(design, {})
    return design


def _decoded(design: Design, input_size: tuple[int, ...], most: int | None) -> Photographs:
    rows = np.unique(np.linspace(0, design.size - 1, most or MAX_PHOTOGRAPHS, dtype=int)).tolist()
    drawn, names = map(design.row, rows), list(map(design.row_name, rows))
    if isinstance(design, Inputs):
        return Photographs([np.moveaxis(image, 0, -1) for image in drawn], names)
    return Photographs([_scaled(as_picture(image), input_size) for image in drawn], names)


@lru_cache(maxsize=4)
def _bundled(input_size: tuple[int, ...]) -> Photographs:
    # Found without importing either package, which would take longer than reading them.
    files = [
        Path(str(getattr(find_spec(package), "origin", ""))).parent / name
        for package, names in BUNDLED.items()
        for name in names
    ]
    return Photographs([_scaled(read_image(f), input_size) for f in files], [f.name for f in files])


def _scaled(image: Image.Image, input_size: tuple[int, ...]) -> np.ndarray:
    """Shrunk to the usual scale, and enlarged only if it would not cover the input."""
    covering = max(input_size[0] / image.height, input_size[1] / image.width)
    usual = max(SHORT_SIDE / min(image.size), covering * 8 / 7)
    scale = max(min(usual, 1), covering)
    size = (round(image.width * scale), round(image.height * scale))
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3))
