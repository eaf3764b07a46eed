"""Natural patches: random crops of the user's photographs, or of some that come installed."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from repscope.stimuli.design import Design, Inputs
from repscope.stimuli.images import as_picture, read_image

BUNDLED = {
    "skimage": (
        *("data/astronaut.png", "data/chelsea.png", "data/coffee.png"),
        *("data/motorcycle_left.png", "data/rocket.jpg"),
    ),
    "sklearn": ("datasets/images/china.jpg", "datasets/images/flower.jpg"),
}
MAX_PHOTOGRAPHS = 1000
SHORT_SIDE = 256  # about the scale of the photographs that networks are trained on


@dataclass(frozen=True)
class Photographs:
    """Images (y, x, channel) to cut patches from, each with a name."""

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
        return np.array([image.shape[:2] for image in self.images])

    def places(self, size: tuple[int, ...], count: int, seed: int = 0) -> np.ndarray:
        """Each patch's image, top and left. A shorter list is the start of a longer one."""
        chance = np.random.default_rng(seed).random((count, 2))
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
        """The patches at those places, in batches (n, y, x, channel) of a few megabytes."""
        height, width = size
        batch = max(500_000 // (height * width), 1)
        for first in range(0, len(places), batch):
            chosen = places[first : first + batch].tolist()
            yield np.stack([self.images[i][y : y + height, x : x + width] for i, y, x in chosen])


def photographs(
    design: Design | None, input_size: tuple[int, int], most: int | None = None
) -> Photographs:
    """Some of a design's images, or the bundled ones, for inputs of that height and width.

    Pictures are scaled to suit. Inputs stay as they are.
    """
    if design is None:
        return _bundled(input_size)
    rows = np.unique(np.linspace(0, design.size - 1, most or MAX_PHOTOGRAPHS, dtype=int)).tolist()
    drawn, names = map(design.row, rows), list(map(design.row_name, rows))
    if isinstance(design, Inputs):
        return Photographs([image.transpose(1, 2, 0) for image in drawn], names)
    return Photographs([_scaled(as_picture(image), input_size) for image in drawn], names)


@lru_cache(maxsize=4)
def _bundled(input_size: tuple[int, int]) -> Photographs:
    # Found without importing either package, which would take longer than reading them.
    files = [
        Path(str(getattr(find_spec(package), "origin", ""))).parent / name
        for package, names in BUNDLED.items()
        for name in names
    ]
    return Photographs([_scaled(read_image(f), input_size) for f in files], [f.name for f in files])


def _scaled(image: Image.Image, input_size: tuple[int, int]) -> np.ndarray:
    """Shrunk to the usual scale, and enlarged only if it would not cover the input."""
    covering = max(input_size[0] / image.height, input_size[1] / image.width)
    usual = max(SHORT_SIDE / min(image.size), covering * 8 / 7)
    scale = max(min(usual, 1), covering)
    size = (round(image.width * scale), round(image.height * scale))
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3))
