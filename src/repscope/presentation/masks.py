"""The user's masks: where a stimulus may differ from the blank, and how strongly."""

import hashlib
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from repscope.errors import RepscopeError, first_line
from repscope.models.graph.layers import Layer
from repscope.models.inputs import InputMapping
from repscope.models.windows import Window
from repscope.presentation.selection import Ids, choose_units
from repscope.stimuli.images import read_image

type Mask = str | os.PathLike[str] | ArrayLike | Tensor | Mapping[Any, Any] | None
# A Gaussian never reaches zero. Below this it shows nothing, and would only hide energy.
FAINTEST = 1 / 512


class Masks:
    """One mask for all of a layer's units, or one for each."""

    def __init__(self, given: Mask, layer: Layer, mapping: InputMapping) -> None:
        self._size = mapping.frame[1:]
        self._each: dict[int | None, np.ndarray]
        if isinstance(given, Mapping):
            # Keys are ids where there are any, so that no key has two readings.
            numbers = choose_units((Ids if layer.ids else list)(given), layer)
            if len(numbers) < len(given):
                raise RepscopeError("Two of the masks are for the same unit.")
            self._each = dict(zip(numbers, map(self._checked, given.values()), strict=True))
            return
        array = _array(given)
        # For a clip, a stack of as many images as it has frames is one mask.
        is_stack = array.ndim >= 3 and array.shape != self._size
        if is_stack and len(array) == layer.shape[0] > 1:
            self._each = dict(enumerate(map(self._checked, array)))
        elif is_stack and len(array) > 1:
            raise RepscopeError(
                f"There are {len(array)} masks for the {layer.shape[0]} units of {layer.name!r}. "
                "Give one, one for every unit of the layer, or {unit: mask} for some."
            )
        else:
            self._each = {None: self._checked(array)}

    def record(self) -> dict[str, str]:
        return {"mask": self._digest}

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        for number in sorted(self._each):  # type: ignore[type-var]
            digest.update(str(number).encode() + self._each[number].astype(np.float32).tobytes())
        return digest.hexdigest()[:32]

    def _of(self, number: int | None) -> np.ndarray:
        """A unit's mask over the whole input, or with None the mask of them all."""
        if (found := self._each.get(None, self._each.get(number))) is not None:
            return found
        if number is None:
            raise RepscopeError("A population is shown one stimulus, so it takes a single mask.")
        raise RepscopeError(f"No mask was given for unit number {number}.")

    def within(self, number: int | None, *fields: Window) -> tuple[Window, Tensor]:
        """The smallest window around the mask in the first field that it meets, and that part."""
        whole = torch.tensor(self._of(number), dtype=torch.float32)
        whole[whole < FAINTEST] = 0
        for field in fields:
            if len(places := field.of(whole).nonzero()):
                starts, stops = places.amin(0).numpy(), places.amax(0).numpy() + 1
                window = Window.between(starts + field.corner, stops + field.corner)
                return window, window.of(whole).clone()
        raise RepscopeError(
            f"The mask lies outside the layer's receptive field, of {fields[-1]} at "
            f"{fields[-1].corner}."
        )

    def _checked(self, given: Any) -> np.ndarray:
        mask = _array(given)
        if mask.shape == self._size[-2:]:  # which serves every frame of a clip
            mask = np.broadcast_to(mask, self._size)
        if mask.squeeze().shape != tuple(size for size in self._size if size > 1):
            raise RepscopeError(
                f"A mask must have the input's rows and columns, {self._size}, not {mask.shape}."
            )
        if mask.dtype.kind not in "biuf" or not (mask.min() >= 0 and mask.max() <= 1):
            raise RepscopeError("A mask holds True and False, or numbers from 0 to 1.")
        if mask.max() < FAINTEST:
            raise RepscopeError("A mask is zero everywhere, so it leaves no room for a stimulus.")
        return mask.reshape(self._size)


def _array(given: Any) -> np.ndarray:
    if not isinstance(given, str | os.PathLike):
        return np.asarray(given.detach().cpu() if isinstance(given, Tensor) else given)
    file = Path(given).expanduser()
    if file.suffix.lower() != ".npy":
        grey = np.asarray(read_image(file).convert("L"))
        return grey if grey.max() <= 1 else grey / 255  # a label image holds 0 and 1
    try:
        return np.load(file, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise RepscopeError(f"The mask {given} cannot be read ({first_line(error)}).") from error
