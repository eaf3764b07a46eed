"""From drawn images to a model's inputs."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
import torch
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.fingerprint import signature
from repscope.models.inputs import InputMapping
from repscope.models.model import Model
from repscope.stimuli.design import Design
from repscope.stimuli.images import as_picture
from repscope.stimuli.inputs import Inputs

Preprocess = Callable[[Any], Tensor]


def as_inputs(
    mapping: InputMapping,
    design: Design,
    drawn: Sequence[np.ndarray],
    preprocess: Preprocess | None = None,
) -> Tensor:
    """A batch of frames. Pictures go through `preprocess`, or else are resized whole."""
    if isinstance(design, Inputs):
        if design.takes.frame != mapping.frame:
            raise RepscopeError(
                f"These inputs have shape {design.takes.shape}, and a model takes "
                f"{mapping.shape}: give pictures instead, which each model can resize."
            )
        return torch.from_numpy(np.stack(drawn))
    if preprocess:
        return torch.stack([mapping.one_frame(preprocess(as_picture(x))) for x in drawn])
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
        one = model.mapping.one_frame(own_preprocessing(model)(as_picture(probe)))
        record["preprocessed"] = signature([one])
    return record


def describe_briefly(design: Design, model: Model, preprocess: bool) -> dict[str, Any]:
    """The same without the levels and the images' names, which its hash then covers."""
    record = describe(design, model, preprocess)
    labels = ascii((record["hash"], record.pop("factors"), design.row_names))
    return record | {"factors": list(design.names), "hash": sha256(labels.encode()).hexdigest()}
