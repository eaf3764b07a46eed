"""Textures, packed into flat arrays that a Numba kernel can read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

REPEAT, CLAMP, MIRROR = range(3)

LEVELS = 12
"""Each texture is kept at this many sizes, halving from at most 2048 pixels."""


@dataclass(frozen=True, eq=False)
class Texture:
    """An RGB image, and what lies past its edges along u and v."""

    image: Image.Image
    wrap: tuple[int, int] = (REPEAT, REPEAT)


class Atlas(NamedTuple):
    """All the textures of a mesh, and where its faces lie on them."""

    texels: np.ndarray
    """(texels, rgb) uint8: every level of every texture, bottom row first."""
    layout: np.ndarray
    """(texture, level, 3): first texel, width and height."""
    wrap: np.ndarray
    """(texture, 2)."""
    texture: np.ndarray
    """(faces,): each face's texture, or -1."""
    uv: np.ndarray
    """(faces, corner, 2)."""

    @classmethod
    def pack(cls, textures: Sequence[Texture], texture: np.ndarray, uv: np.ndarray) -> Atlas:
        """Build every texture's levels. Without them, fine detail would flicker between views."""
        texels, layout, start = [], [], 0
        for source in textures:
            image = source.image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
            image.thumbnail((2 ** (LEVELS - 1),) * 2)
            for _ in range(LEVELS):
                texels.append(np.asarray(image).reshape(-1, 3))
                layout.append((start, image.width, image.height))
                start += image.width * image.height
                half = (max(image.width // 2, 1), max(image.height // 2, 1))
                image = image.resize(half, Image.Resampling.BOX)
        return cls(
            np.concatenate(texels),
            np.array(layout, np.int64).reshape(-1, LEVELS, 3),
            np.array([source.wrap for source in textures], np.int64),
            texture.astype(np.int32),
            uv.astype(np.float32),
        )

    @property
    def nbytes(self) -> int:
        """The memory that it holds."""
        return sum(array.nbytes for array in self)
