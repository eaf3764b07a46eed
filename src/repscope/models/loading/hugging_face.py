"""Models of Hugging Face's transformers, with the head that they were published with."""

import importlib.util
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from repscope.errors import RepscopeError
from repscope.models.loading import preprocessing
from repscope.models.loading.checkpoint import Checkpoint
from repscope.models.loading.hub import fetched

# These heads only serve training, and what they were trained for is the encoder.
TRAINING_HEADS = ("ForPreTraining", "ForMaskedImageModeling")
_SAFE: dict[str, Any] = {"trust_remote_code": False}


def build(
    name: str, published: bool, shape: tuple[int, ...] | None, checkpoint: Checkpoint | None
) -> tuple[nn.Module, dict[str, Any]]:
    if importlib.util.find_spec("transformers") is None:
        raise RepscopeError("Hugging Face models need transformers: install repscope's hf extra.")
    import transformers

    def source(file: str) -> str:
        """Settings that a trainer saved beside the weights win over the published ones."""
        is_own = checkpoint is not None and checkpoint.file.with_name(file).is_file()
        return str(checkpoint.file.parent) if checkpoint and is_own else name

    def fetch() -> tuple[Any, Any, Any]:
        config = transformers.AutoConfig.from_pretrained(source("config.json"), **_SAFE)
        processor = transformers.AutoImageProcessor.from_pretrained(
            source("preprocessor_config.json"), **_SAFE
        )
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0
        heads = [x for x in config.architectures or () if not x.endswith(TRAINING_HEADS)]
        offered = [getattr(transformers, x) for x in heads if hasattr(transformers, x)]
        kind: Any = offered[0] if offered else transformers.MODEL_MAPPING[type(config)]
        if not published:
            return kind(config), processor, {}
        module, loaded = kind.from_pretrained(name, config=config, output_loading_info=True)
        return module, processor, loaded

    module, processor, loaded = fetched(name, fetch, None if Path(name).is_dir() else name)
    if checkpoint:
        module, loaded = _with_weights(module, checkpoint)
    _check_whole(module, loaded, name)
    preprocess = preprocessing.of_hugging_face(processor)
    known = _inputs(module.config, preprocess, shape)
    known |= {"name": f"hf:{Path(name).resolve().name}"} if Path(name).is_dir() else {}
    is_named = published or source("config.json") != name
    is_classifier = "Classification" in type(module).__name__
    if is_named and is_classifier:
        labels = [label for _, label in sorted(module.config.id2label.items())]
        known |= {"class_names": labels} if len(labels) > 1 else {}
    return module if is_classifier else _image_tower(module), known


def _with_weights(module: Any, checkpoint: Checkpoint) -> tuple[Any, Mapping[str, Any]]:
    """Through transformers, whose files can name a weight otherwise than its module does."""
    keys = list(module.state_dict())
    state = checkpoint.state(lambda own: len({*keys} & {*own}), keys[:1])
    config, head = module.config, state.get("classifier.weight")
    if head is not None and len(head) != config.num_labels:
        config.num_labels = len(head)
    try:
        return type(module).from_pretrained(
            None, config=config, state_dict=state, output_loading_info=True
        )
    except RuntimeError as error:
        raise checkpoint.misfit(str(error)) from error


def _check_whole(module: Any, loaded: Mapping[str, Any], name: str) -> None:
    """transformers fills what the weights lack with random ones. A pooler can be left out."""
    missing = sorted(loaded.get("missing_keys", ()))
    if any(key.startswith("pooler.") for key in missing):
        module.pooler = None
    unused = ("pooler.", "mask_token", "num_batches_tracked")
    if lost := [key for key in missing if not any(part in key for part in unused)]:
        raise RepscopeError(f"The weights for {name} lack {lost[0]}, and {len(lost) - 1} others.")


def _inputs(
    config: Any, preprocess: preprocessing.Preprocess, shape: tuple[int, ...] | None
) -> dict[str, Any]:
    """Black, white and the order of colours are left for `Model` to read off the processor."""
    known: dict[str, Any] = {"input_shape": (3, *preprocess.size), "preprocess": preprocess}
    if frames := getattr(config, "num_frames", None):
        known |= {"input_shape": (frames, 3, *preprocess.size), "axes": "tcyx"}
    if config.model_type == "vit_mae":  # which would still shuffle its patches
        count = math.prod(side // config.patch_size for side in (shape or preprocess.size)[-2:])
        known["inputs"] = {"noise": torch.arange(float(count))[None]}
    return known


def _image_tower(module: Any) -> nn.Module:
    """Of a model for images and text, the part for images, and its projection if it has one."""
    tower = getattr(module, "vision_model", module)
    if projection := getattr(module, "visual_projection", None):
        tower.visual_projection = projection
        tower.register_forward_hook(_projected)
    return tower


def _projected(tower: Any, arguments: Any, output: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {"image_embeds": tower.visual_projection(output["pooler_output"]), **output}
