"""Natural images and their patches, as one model takes them."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.fingerprint import signature
from repscope.models.inputs import InputMapping
from repscope.models.windows import Window
from repscope.presentation.preparing import as_inputs
from repscope.presentation.spaces import noise_images
from repscope.stimuli.design import Design
from repscope.stimuli.files import content_hash
from repscope.stimuli.image_sets import Images, as_design
from repscope.stimuli.inputs import Inputs
from repscope.stimuli.patches import Photographs, photographs

UNRELATED = 100


def input_array(name: str, images: Any, mapping: InputMapping) -> np.ndarray:
    """The user's array of inputs, checked, as frames."""
    given = images.detach().cpu().float() if isinstance(images, Tensor) else images
    array = np.asarray(given)
    if array.dtype.kind != "f" and not (array.dtype.kind in "iu" and mapping.value_range):
        raise RepscopeError(
            f"{name} must be a folder, or floats in the model's input values, not {array.dtype}. "
            "model.inputs_from(pictures) converts pictures."
        )
    array = array.astype(np.float32)
    if array.shape[1:] == mapping.shape:
        array = mapping.framed(torch.from_numpy(array)).numpy()
    if array.ndim != len(mapping.frame) + 1 or not len(array) or array.shape[1] != mapping.frame[0]:
        raise RepscopeError(
            f"{name} must be a folder, or an array of inputs of shape "
            f"(n, {', '.join(map(str, mapping.shape))}), not {np.shape(given)}."
        )
    if not np.isfinite(array).all():
        raise RepscopeError(f"{name} holds NaN or infinite values.")
    return array


def is_input_array(images: Any, mapping: InputMapping) -> bool:
    """Whether images are one array of input values, which need not fill the input."""
    if not isinstance(images, np.ndarray | Tensor):
        return False
    if images.dtype in (np.uint8, torch.uint8) and mapping.takes_pictures:
        fits = mapping.value_range and images.ndim and images.max() <= mapping.displayable.max()
        if not fits:
            return False
    has_colours_last = images.ndim == 4 and images.shape[3] in (1, 3, 4) and images.shape[1] > 4
    return tuple(images.shape[1:]) == mapping.shape or not has_colours_last


class NaturalImages:
    """Crops of the user's images, or of the bundled photographs."""

    def __init__(
        self,
        mapping: InputMapping,
        images: Images | None,
        preprocess: Callable[[Any], Tensor] | None = None,
    ) -> None:
        self._mapping, self._preprocess, self.are_given = mapping, preprocess, images is not None
        self._design: Design | None = None  # the user's images, if each makes a whole input
        # Units often share their best images, which are slow to read.
        self.whole = lru_cache(64)(self._whole)
        self.photographs: Photographs | None = None
        if is_input_array(images, mapping):
            array = input_array("images", images, mapping)
            names = [str(number) for number in range(len(array))]
            self.photographs = Photographs(list(np.moveaxis(array, 1, -1)), names)
            is_whole = array.shape[1:] == mapping.frame
            images = mapping.unframed(torch.from_numpy(array)) if is_whole else None
        if images is not None:
            self._design = as_design(images, mapping)
        self._are_inputs = self.photographs is not None or isinstance(self._design, Inputs)
        if self.photographs is None and (self._are_inputs or mapping.takes_pictures):
            self.photographs = photographs(self._design, mapping.frame[-2:])
        elif self.photographs is None and images is not None:
            raise RepscopeError(
                f"Image files do not fit an input of shape {mapping.shape}: "
                "give images as an array of inputs."
            )
        design = self._design
        self.whole_names = list(map(design.row_name, range(design.size))) if design else []

    def __bool__(self) -> bool:
        return self.photographs is not None

    def record(self) -> dict[str, Any]:
        return {"images": self._digest, "preprocessed": self._preprocessed}

    @cached_property
    def _digest(self) -> str | None:
        if self._design and self._design.files and self._design.is_observed:
            described = "\n".join([*self.whole_names, content_hash(self._design.files)])
            return hashlib.sha256(os.fsencode(described)).hexdigest()[:32]
        return None if self.photographs is None else self.photographs.digest

    @cached_property
    def _preprocessed(self) -> dict[str, list[float]] | None:
        """A record of the model's own preprocessing, where it makes the whole inputs."""
        is_used = self._design and self._preprocess and not self._are_inputs
        return signature([self.whole(0)]) if is_used else None

    @property
    def names(self) -> Sequence[str]:
        """The images that patches are cut from."""
        return self.photographs.names if self.photographs else []

    def covers(self, window: Window) -> bool:
        return self.photographs is None or self.photographs.covers(window.size)

    def _whole(self, number: int) -> Tensor:
        """One of the user's images as a frame."""
        assert self._design is not None
        drawn = self._design.row(number)
        return as_inputs(self._mapping, self._design, [drawn], self._preprocess)[0]

    def sources(self, window: Window, which: int | np.ndarray, seed: int = 0) -> np.ndarray:
        """The number of the image that each patch comes from."""
        return self._places(window, which, seed)[:, 0]

    def _places(self, window: Window, which: int | np.ndarray, seed: int) -> np.ndarray:
        assert self.photographs is not None
        numbers = np.arange(which) if isinstance(which, int) else which
        return self.photographs.places(window.size, int(numbers.max()) + 1, seed)[numbers]

    def batches(self, window: Window, which: int | np.ndarray, seed: int = 0) -> Iterator[Tensor]:
        """The first so many patches, or those with these numbers, as differences from the blank."""
        if self.photographs is None:
            return
        if not self.covers(window):
            raise RepscopeError(f"The images are smaller than the {window} field.")
        for batch in self.photographs.cut(window.size, self._places(window, which, seed)):
            if self._are_inputs:
                patches = torch.from_numpy(batch).movedim(-1, 1)
            else:
                patches = self._mapping.from_pictures(batch, resize=False)
            patches.sub_(window.of(self._mapping.blank))
            patches[:, list(self._mapping.fixed_channels)] = 0
            yield patches

    def map(
        self,
        function: Callable[[Tensor], Tensor],
        window: Window,
        which: int | np.ndarray,
        seed: int = 0,
    ) -> Tensor:
        """`function` of those batches, on the CPU, with a row for each patch."""
        count, done = which if isinstance(which, int) else len(which), 0
        # Into one array. Small results kept between the large batches would stop the allocator
        # reusing their memory, which for 10,000 whole inputs comes to gigabytes.
        for part in map(function, self.batches(window, which, seed)):
            if not done:
                rows = torch.empty(count, *part.shape[1:], dtype=part.dtype)
            rows[done : done + len(part)] = part
            done += len(part)
        return rows

    def patches(self, window: Window, which: int | np.ndarray, seed: int = 0) -> Tensor:
        return self.map(lambda batch: batch, window, which, seed)

    def unrelated(self, window: Window, count: int = UNRELATED) -> Tensor:
        """Patches to measure a layer's distances by, or noise where there are none."""
        shape = (self._mapping.frame[0], *window.size)
        return self.patches(window, count) if self else noise_images(count, shape, 0)
