"""From drawn images to a model's inputs."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.fingerprint import fingerprint
from repscope.models.inputs import InputMapping
from repscope.models.model import Model
from repscope.stimuli.design import Design, Inputs
from repscope.stimuli.images import as_picture

Preprocess = Callable[[Any], Tensor]


def as_inputs(
    mapping: InputMapping,
    design: Design,
    drawn: Sequence[np.ndarray],
    preprocess: Preprocess | None = None,
) -> Tensor:
    """A batch (n, channel, y, x). Pictures go through `preprocess`, or else are resized whole."""
    if isinstance(design, Inputs):
        if design.frame != mapping.frame:
            raise RepscopeError(
                f"These inputs have shape {design.frame}, and a model takes {mapping.shape}: give "
                "pictures instead, which each model can resize."
            )
        return torch.from_numpy(np.stack(drawn))
    if preprocess:
        return torch.stack([_preprocessed(mapping, preprocess, image) for image in drawn])
    if len({(image.shape, image.dtype) for image in drawn}) == 1:
        return mapping.from_pictures(np.stack(drawn))
    return torch.cat([mapping.from_pictures(image[None]) for image in drawn])


def own_preprocessing(model: Model) -> Preprocess:
    if model.preprocess is None:
        raise RepscopeError(
            f"{model.name} has no preprocessing of its own: give it one with "
            "Model(..., preprocess=transform), or leave preprocess out to resize images whole."
        )
    return model.preprocess


def describe(design: Design, model: Model, preprocess: bool) -> dict[str, Any]:
    """A record of the stimuli, which changes with the preprocessing too, if that is used."""
    record = design.describe()
    if preprocess:
        probe = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
        one = _preprocessed(model.mapping, own_preprocessing(model), probe)
        record["preprocessed"] = fingerprint(None, [one.reshape(1, *model.input_shape)])
    return record


def describe_briefly(design: Design, model: Model, preprocess: bool) -> dict[str, Any]:
    """The same without the levels and the images' names, which its hash then covers."""
    record = describe(design, model, preprocess)
    labels = ascii((record["hash"], record.pop("factors"), design.row_names))
    return record | {"factors": list(design.names), "hash": sha256(labels.encode()).hexdigest()}


def _preprocessed(mapping: InputMapping, preprocess: Preprocess, image: np.ndarray) -> Tensor:
    one = torch.as_tensor(preprocess(as_picture(image)))
    if one.shape not in (mapping.shape, mapping.frame):
        raise RepscopeError(
            f"The model's preprocessing gave an input of shape {tuple(one.shape)}, "
            f"not {mapping.shape}."
        )
    return one.float().reshape(mapping.frame)
