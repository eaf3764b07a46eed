"""What a layer is held against: the pixels, and the same layer of the shuffled twin."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch

from repscope.errors import RepscopeError
from repscope.models.forward import Forward
from repscope.models.model import Model
from repscope.presentation.passes import Pass


def controls(show: Pass, seed: int) -> dict[str, Pass]:
    """Passes like this one, for ``pixels`` and, where the model has a twin, for ``shuffled``."""
    model = show.forward.model
    options: dict[str, Any] = model.mapping.record() | {"axes": model.mapping.axes, "blank": None}
    options |= {"preprocess": model.preprocess, "device": model.device, "name": "pixels"}
    pixels = Model(torch.nn.Identity(), **options)
    passes = {"pixels": replace(show, forward=Forward(pixels, [pixels.layer()]), sites=())}
    with suppress(RepscopeError):  # it has no weights that can be shuffled
        twin = model.shuffled(seed)
        layers = [twin.layer(layer.name) for layer in show.forward.layers]
        passes["shuffled"] = replace(show, forward=Forward(twin, layers))
    return passes
