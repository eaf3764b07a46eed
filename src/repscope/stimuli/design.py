"""A set of images, each described by one level of every factor."""

import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import islice
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from repscope.errors import RepscopeError
from repscope.stimuli.files import content_hash
from repscope.stimuli.images import to_rgb
from repscope.stimuli.levels import MAX_LEVELS

MAX_CELLS = 10_000_000
"""The largest grid whose cells may be listed. A larger one can still be sampled."""

_PROBES = 8

Cell = Sequence[int] | np.ndarray


class Design:
    """Factors, their levels, and a way to draw any combination. Nothing is drawn until asked for.

    A *cell* is one level index for each factor, in the order of `factors`. A *row* numbers the
    images from 0: every cell once for a grid, last factor fastest, and the images that exist for
    an observed set (see `Design.observed`).

    Parameters
    ----------
    factors
        Each factor's name and its levels, which can be any objects.
    draw
        Takes one level of each factor as keyword arguments. Returns a Pillow image, or an
        (H, W, 3) array of uint8 or of floats from 0 to 1. Grey and RGBA arrays work too.
    name
        What results and reports call these stimuli.
    thread_safe
        Whether `image` and `row` may be called from several threads at once. True of every
        built-in design. It is not assumed of your `draw`, which may reuse a canvas.
    order
        The factors in the order that is cheapest to draw, slowest-changing first: by default as
        given. Any order gives the same images. Meshes want style first, then the pose, and the
        lights and colours last.
    settings
        Whatever else decides the images, for `describe`. It must be JSON-able.
    files
        The files that `draw` reads. `describe` hashes their contents.
    row_names
        What results call each image of an observed set. By default its levels.

    Examples
    --------
    >>> design = Design({"grey": [0.0, 0.5, 1.0]}, draw=lambda grey: np.full((8, 8, 3), grey))
    >>> len(design), design.labels, design.image([1]).shape
    (3, {'grey': ['0', '0.5', '1']}, (8, 8, 3))
    """

    workers = 0  # the processes that may draw it, as a DataLoader's do
    is_folder = False  # whether its order is only that of its files' names

    def __init__(
        self,
        factors: Mapping[str, Iterable[Any]],
        draw: Callable[..., Any],
        *,
        name: str = "custom",
        thread_safe: bool = False,
        order: Sequence[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        files: Sequence[Path] = (),
        row_names: Sequence[str] = (),
    ) -> None:
        if not factors:
            raise RepscopeError("A design needs at least one factor.")
        self.factors = {factor: _levels(factor, levels) for factor, levels in factors.items()}
        self.draw = draw
        self.name = name
        self.thread_safe = thread_safe
        self.order = tuple(order or factors)
        self.settings = dict(settings or {})
        self.files, self.row_names = tuple(files), row_names
        self._observed: np.ndarray | None = None
        if sorted(self.order) != sorted(self.factors):
            raise RepscopeError(f"order must name each factor once: {', '.join(self.factors)}.")

    @classmethod
    def observed(
        cls,
        factors: Mapping[str, Iterable[Any]],
        cells: ArrayLike,
        draw: Callable[[int], Any],
        **options: Any,
    ) -> Self:
        """A set that exists already, such as photographs: a cell may be empty or hold several.

        Parameters
        ----------
        factors, **options
            As for `Design`.
        cells
            An (images, factors) array: each image's level indices.
        draw
            Takes a row number and returns that image.
        """
        design = cls(factors, draw, **options)
        indices = np.array(cells)
        if (
            indices.dtype.kind not in "iu"
            or indices.shape[1:] != (len(design.shape),)
            or not len(indices)
            or ((indices < 0) | (indices >= design.shape)).any()
        ):
            raise RepscopeError(
                f"cells must be an (images, {len(design.shape)}) array of level indices "
                f"below {design.shape}."
            )
        design._observed = indices.astype(np.int64)
        design._observed.flags.writeable = False
        return design

    @classmethod
    def listed(cls, names: Sequence[Any], draw: Callable[[int], Any], **options: Any) -> Self:
        """Images with no factor but their names, ``photo``."""
        return cls.observed({"photo": names}, np.arange(len(names))[:, None], draw, **options)

    @property
    def names(self) -> tuple[str, ...]:
        """The factors' names."""
        return tuple(self.factors)

    @property
    def shape(self) -> tuple[int, ...]:
        """How many levels each factor has."""
        return tuple(len(levels) for levels in self.factors.values())

    @property
    def size(self) -> int:
        """How many images there are. Unlike `len`, it can pass 2**63."""
        return math.prod(self.shape) if self._observed is None else len(self._observed)

    @property
    def is_observed(self) -> bool:
        """Whether only the images in `cells()` exist, so that the set cannot be sampled freely."""
        return self._observed is not None

    @property
    def is_labelled(self) -> bool:
        """Whether it has factors, besides the names of its images."""
        return self.names != ("photo",)

    @cached_property
    def is_grid(self) -> bool:
        """Whether every cell has exactly one image. An observed set can be a grid."""
        if self._observed is None:
            return True
        return self.size == math.prod(self.shape) == len(np.unique(self._observed, axis=0))

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """Short text for each level of each factor, distinct within the factor."""
        return {factor: _labels(levels) for factor, levels in self.factors.items()}

    def cells(self) -> np.ndarray:
        """Every row's cell, as an (images, factors) array.

        Raises
        ------
        RepscopeError
            For a grid of more than `MAX_CELLS`.
        """
        if self._observed is not None:
            return self._observed
        if self.size > MAX_CELLS:
            raise RepscopeError(
                f"This grid has {self.size:,} cells, past the limit of {MAX_CELLS:,}: "
                "draw some of them with samples=5000 (--samples 5000), or use fewer levels."
            )
        return np.stack(np.unravel_index(np.arange(self.size), self.shape), axis=1)

    def spaced(self, most: int) -> Self:
        """A copy with at most so many evenly spaced images. A grid stays whole."""
        part = copy(self)
        if self._observed is not None and most < self.size:
            rows = (np.arange(most) * self.size // most).tolist()
            part.draw, part._observed = partial(_draw_row, self.draw, rows), self._observed[rows]
            part.row_names = list(map(self.row_name, rows))
            if len(self.files) == self.size:
                part.files = tuple(self.files[row] for row in rows)
            vars(part).pop("is_grid", None)
        return part

    def cell(self, row: int) -> tuple[int, ...]:
        """One row's level indices."""
        row = range(self.size)[row]
        if self._observed is not None:
            return tuple(self._observed[row].tolist())
        indices = []
        for count in reversed(self.shape):  # np.unravel_index stops at 2**63 cells.
            row, index = divmod(row, count)
            indices.append(index)
        return tuple(reversed(indices))

    def drawing_order(self, cells: np.ndarray) -> np.ndarray:
        """The permutation of an (n, factors) array of cells that is cheapest to draw."""
        return np.lexsort([cells[:, self.names.index(factor)] for factor in reversed(self.order)])

    def image(self, cell: Cell) -> np.ndarray:
        """Draw a cell, or an observed set's first image in it.

        Returns
        -------
        numpy.ndarray
            (H, W, 3): uint8, or float32 from 0 to 1 where `draw` gave floats.
        """
        if self._observed is None:
            chosen = zip(self.factors.items(), cell, strict=True)
            return _pixels(self.draw(**{factor: levels[i] for (factor, levels), i in chosen}))
        rows = np.flatnonzero((self._observed == np.asarray(cell)).all(axis=1))
        if not len(rows):
            raise RepscopeError(f"This set has no image with {self.cell_name(cell)}.")
        return self.row(int(rows[0]))

    def row(self, row: int) -> np.ndarray:
        """Draw a row, in the form that `image` returns."""
        if self._observed is None:
            return self.image(self.cell(row))
        return _pixels(self.draw(range(self.size)[row]))

    def row_name(self, row: int) -> str:
        return self.row_names[row] if self.row_names else self.cell_name(self.cell(row))

    def cell_name(self, cell: Cell) -> str:
        """Its levels, in words."""
        levels = zip(self.labels.items(), cell, strict=True)
        return ", ".join(f"{factor} {labels[level]}" for (factor, labels), level in levels)

    def picture(self, drawn: np.ndarray) -> np.ndarray:
        """What `row` returned, for a person to look at."""
        return drawn

    def describe(self) -> dict[str, Any]:
        """A JSON-able record that changes when the images do.

        It holds the name, the labels, the settings and `hash`, which covers the files' contents,
        an observed set's cells, and a few drawn images, since code can change under one name.
        """
        try:
            digest = hashlib.sha256(content_hash(self.files).encode())
        except OSError as error:
            raise RepscopeError(f"Cannot read {error.filename}: {error.strerror}.") from error
        if self._observed is not None:
            digest.update(self._observed.tobytes())
        for probe in range(_PROBES):
            # Each factor steps from its first level to its last.
            if self._observed is None:
                image = self.image([(n - 1) * probe // (_PROBES - 1) for n in self.shape])
            else:
                image = self.row((self.size - 1) * probe // (_PROBES - 1))
            digest.update(repr(image.shape).encode() + image.tobytes())
        return {
            "name": self.name,
            "factors": self.labels,
            "images": self.size,
            "settings": self.settings,
            "hash": digest.hexdigest(),
        }

    def __len__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        factors = " x ".join(f"{len(levels)} {factor}" for factor, levels in self.factors.items())
        return f"<Design {self.name!r}: {factors}, {self.size:,} images>"


def _draw_row(draw: Callable[[int], Any], rows: list[int], row: int) -> Any:
    return draw(rows[row])


def _levels(factor: str, levels: Iterable[Any]) -> tuple[Any, ...]:
    if not isinstance(factor, str):
        raise RepscopeError(f"A factor's name must be text, not {factor!r}.")
    if isinstance(levels, str) or not isinstance(levels, Iterable):
        raise RepscopeError(f"The levels of {factor} must be a list, not {levels!r}.")
    listed = tuple(islice(levels, MAX_LEVELS + 1))
    if len(listed) > MAX_LEVELS:
        raise RepscopeError(f"The factor {factor} is past the limit of {MAX_LEVELS:,} levels.")
    if not listed:
        raise RepscopeError(f"The factor {factor} has no levels.")
    return listed


def _labels(levels: Sequence[Any]) -> list[str]:
    labels = [_label(level) or str(index) for index, level in enumerate(levels)]
    if len(set(labels)) == len(labels):
        return labels
    return [f"{label} ({index})" for index, label in enumerate(labels)]


def _label(level: Any) -> str:
    """Text for a level, or nothing if it has no short form that is the same in every run."""
    if isinstance(level, np.ndarray | np.generic) and level.size <= 4:
        level = level.tolist()
    if isinstance(level, Real) and not isinstance(level, Integral):
        return f"{float(level):g}"
    if isinstance(level, tuple | list) and len(level) <= 4:
        parts = [_label(part) for part in level]
        return ", ".join(parts) if all(parts) else ""
    text = str(getattr(level, "__name__", level))
    return "" if " at 0x" in text or "\n" in text else text


def _pixels(drawn: Any) -> np.ndarray:
    """What `draw` returned, as (H, W, 3)."""
    image = np.asarray(to_rgb(drawn) if isinstance(drawn, Image.Image) else drawn)
    if image.ndim == 2:
        image = image[..., None]
    if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or not image.size:
        found = f"shape {image.shape}" if image.ndim else type(drawn).__name__
        raise RepscopeError(f"draw must return a Pillow image or an (H, W, 3) array, not {found}.")
    if image.dtype != np.uint8:
        low, high = image.min(), image.max()
        if not (low >= -1e-6 and high <= 1 + 1e-6):
            raise RepscopeError(
                "draw must return uint8, or floats from 0 to 1, "
                f"not {image.dtype} from {low:g} to {high:g}."
            )
        image = image.astype(np.float32).clip(0, 1)
    if image.shape[2] == 4:
        rgba = image / np.float32(255) if image.dtype == np.uint8 else image
        return 1 - rgba[..., 3:] * (1 - rgba[..., :3])
    return image.repeat(3, axis=2) if image.shape[2] == 1 else image
