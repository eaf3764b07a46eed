"""Models by name: timm, torchvision, Hugging Face and the user's own files."""

import os
import runpy
import sys
from collections.abc import Callable
from contextlib import ExitStack
from copy import copy
from pathlib import Path
from typing import Any

import torch

from repscope.errors import RepscopeError, first_line, unknown
from repscope.models import colours, twin_names
from repscope.models.devices import true_float32
from repscope.models.freezing import hand_over
from repscope.models.inputs import MAPPING, InputMapping
from repscope.models.loading import hugging_face, preprocessing
from repscope.models.loading.checkpoint import Checkpoint
from repscope.models.loading.hub import fetched
from repscope.models.loading.random_networks import named_network
from repscope.models.loading.weights import read_torchscript
from repscope.models.model import Model, default_name

Built = tuple[Any, dict[str, Any]]  # a module, and what its source knows of its input
SAVED = (".pt", ".pth", ".ts", ".jit", ".torchscript")
CLIP_FRAMES = 16
TIMM_SETTINGS = ("mean", "std", "input_size", "img_size", "in_chans", "crop_pct", "interpolation")


@true_float32()
def load(
    name: str,
    *,
    weights: str | os.PathLike[str] | None = None,
    weights_entry: str | None = None,
    pretrained: bool = True,
    **options: Any,
) -> Model:
    """Load a model by name.

    Parameters
    ----------
    name
        A timm name (`"resnet18"`), `"torchvision:alexnet"`, `"hf:facebook/dinov2-small"`,
        `"random:deep:7"`, a TorchScript file (`"net.pt"`), or `"net.py:build"` for a function
        that returns a `Model` or a module. With `"@shuffled"` after it, its `Model.shuffled` twin.
    weights
        A state dict or a trainer's checkpoint (PyTorch or safetensors), or its folder, to use
        instead of the published weights. No pickled code is run. What it says of its inputs wins
        over the published settings.
    weights_entry
        Which weights to take, if it holds several, such as "state_dict_ema" or "teacher".
    pretrained
        False gives the architecture with seeded random weights.
    **options
        Arguments of `Model`, such as `input_shape` or `device`. They replace the source's.
    """
    name, seed = twin_names.split(name)
    if seed is not None:
        options |= {"weights": weights, "weights_entry": weights_entry, "pretrained": pretrained}
        return load(name, **options).shuffled(seed)
    if weights is None and weights_entry is not None:
        raise RepscopeError("weights_entry goes with a weights file.")
    checkpoint = None if weights is None else Checkpoint(Path(weights), weights_entry)
    options = {key: value for key, value in options.items() if value is not None}
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        torch.default_generator.manual_seed(0)
        module, known = _built(
            name, pretrained and not checkpoint, options.get("input_shape"), checkpoint
        )
    if isinstance(module, Model):
        if module.name == default_name(module.network.function):
            module = copy(module)
            module.name = known["name"]
        if not options and not checkpoint:
            return module
        module, known = module.arguments()
        if options.keys() & {"mean", "value_range"}:
            known = known | dict.fromkeys(("mean", "std", "value_range", "blank"))
    if checkpoint and not name.startswith("hf:"):
        checkpoint.load_into(module)
    suffix = f"@{checkpoint.name}" if checkpoint else "" if pretrained else "@untrained"
    known["name"] = known.get("name", name) + suffix
    if "input_shape" not in known | options:
        raise RepscopeError(f"{name} returns a module, so give its input shape, such as 3,224,224.")
    return Model(module, **_merged(known, options))


def is_own(name: str) -> bool:
    """Whether a name is that of the user's file, and not of a published model."""
    return ".py:" in name or twin_names.split(name)[0].lower().endswith(SAVED)


def _built(
    name: str, published: bool, shape: tuple[int, ...] | None, checkpoint: Checkpoint | None
) -> Built:
    source, _, rest = name.partition(":")
    if name.rpartition(":")[0].endswith(".py"):
        return _from_file(*name.rsplit(":", 1))
    if source.endswith(".py"):
        raise RepscopeError(f"Name the function that builds the model, as in {name}:build.")
    if name.lower().endswith(SAVED):
        return read_torchscript(Path(name)), {"name": Path(name).name}
    if rest and source not in SOURCES:
        raise unknown("model source", source, [*SOURCES, "FILE.py"])
    module, known = SOURCES[source if rest else "timm"](rest or name, published, shape, checkpoint)
    hand_over(module)
    return module, known


def _merged(known: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """A source's arguments with the user's. Its preprocessing then follows the user's mapping."""
    own, merged = known.get("preprocess"), known | options
    if "preprocess" in options or not isinstance(own, preprocessing.Preprocess):
        return (
            (merged | {"mean": None, "std": None} | options)
            if own and "preprocess" in options
            else merged
        )
    if known.get("mean") is None:  # the processor's own
        source = InputMapping.checked(known["input_shape"], axes=known.get("axes"))
        merged = merged | colours.measured(own, source) | options
    if "value_range" in options and "mean" not in options:
        merged |= {"mean": None, "std": None}
    if options.keys() & {*MAPPING} - {"blank"}:
        given = {name: merged.get(name) for name in MAPPING}
        merged["preprocess"] = own.following(InputMapping.checked(**given))
    return merged


def _from_timm(
    name: str, published: bool, shape: tuple[int, ...] | None, checkpoint: Checkpoint | None
) -> Built:
    import timm

    tagged = timm.list_pretrained() if "." in name else timm.list_models()
    if name not in tagged:
        raise unknown("timm model", name, tagged)
    trained = checkpoint.settings() if checkpoint else {}
    # A trainer takes its inputs from the tag that it was given, unless told otherwise.
    if (
        str(trained.get("model")).startswith(f"{name}.")
        and trained["model"] in timm.list_pretrained()
    ):
        name = trained["model"]
    config = timm.models.get_pretrained_cfg(name)
    said = {key: trained[key] for key in TIMM_SETTINGS if trained.get(key)}
    data = timm.data.resolve_data_config(said, config.to_dict() if config else {"": None})
    sized = (shape or data["input_size"])[-2:] if config and config.fixed_input_size else None
    extra: dict[str, Any] = {"img_size": sized} if sized and (shape or said) else {}
    extra |= {"in_chans": data["input_size"][0]} if said else {}
    repository = (config.hf_hub_id or "").partition("@")[0] if config and published else None
    module = fetched(name, lambda: timm.create_model(name, published, **extra), repository)
    takes = _takes(preprocessing.of_timm(data), data["mean"], data["std"], data["input_size"][0])
    if data["input_size"][0] != 3:
        takes["preprocess"] = _fitted(takes)
    if published and (subset := timm.data.infer_imagenet_subset(module)):
        takes["class_names"] = timm.data.ImageNetInfo(subset).label_descriptions()
    return module, takes


def _from_torchvision(
    name: str, published: bool, shape: tuple[int, ...] | None, checkpoint: Checkpoint | None
) -> Built:
    from torchvision import models

    if name not in models.list_models():
        raise unknown("torchvision model", name, models.list_models())
    weights = models.get_model_weights(name)["DEFAULT"]
    transforms, extra = weights.transforms(), {}
    if name in models.list_models(models.detection):
        return _detector(name, weights if published else None, shape)
    if not hasattr(transforms, "mean"):
        raise RepscopeError(f"torchvision's {name} does not take a batch of images.")
    if name in ("googlenet", "inception_v3"):
        # Published weights imply this input transform, and the default initialisation warns.
        extra = {"transform_input": True, "init_weights": False}
    chosen = weights if published else None
    more = {"weights_backbone": None} if name in models.list_models(models.segmentation) else extra
    module = fetched(name, lambda: models.get_model(name, weights=chosen, **more))
    takes = _takes(preprocessing.of_torchvision(transforms), transforms.mean, transforms.std)
    if name in models.list_models(models.video):
        takes |= {"input_shape": (3, CLIP_FRAMES, *transforms.crop_size), "axes": "ctyx"}
        takes["preprocess"] = _fitted(takes)
        takes["class_names"] = weights.meta["categories"] if published else None
    elif published and name in models.list_models(models):
        from timm.data import ImageNetInfo

        # The same classes, spelt as the other sources spell them, so that they can be matched.
        takes["class_names"] = ImageNetInfo().label_descriptions()
    return module, takes


def _detector(name: str, weights: Any, shape: tuple[int, ...] | None) -> Built:
    """It normalises its own inputs, and would resize them too. They are given that size instead."""
    from torchvision import models

    module = fetched(name, lambda: models.get_model(name, weights=weights, weights_backbone=None))
    own = module.transform
    if shape and not own.fixed_size:
        own.min_size, own.max_size = (min(shape[-2:]),), max(shape[-2:])
    size = own.fixed_size or (own.min_size[-1],) * 2
    return module, {"input_shape": (3, *size), "mean": 0.0, "std": 1.0}


def _takes(
    preprocess: preprocessing.Preprocess, mean: Any, std: Any, channels: int = 3
) -> dict[str, Any]:
    shape = (channels, *preprocess.size)
    return {"input_shape": shape, "mean": mean, "std": std, "preprocess": preprocess}


def _fitted(takes: dict[str, Any]) -> preprocessing.Preprocess | None:
    """The source's resize and crop, for an input that is not one colour image."""
    mapping = InputMapping.checked(**{name: takes.get(name) for name in MAPPING})
    return takes["preprocess"].following(mapping) if mapping.takes_pictures else None


SOURCES: dict[str, Callable[[str, bool, tuple[int, ...] | None, Checkpoint | None], Built]] = {
    "timm": _from_timm,
    "torchvision": _from_torchvision,
    "hf": hugging_face.build,
    "random": lambda name, published, shape, _: named_network(name, published, shape),
}


def _from_file(file: str, function: str) -> Built:
    path = Path(file)
    if not path.is_file():
        raise RepscopeError(f"There is no file {file}.")
    with ExitStack() as undo:
        # As when Python runs the file, it can import its neighbours.
        sys.path.insert(0, str(path.resolve().parent))
        undo.callback(sys.path.remove, sys.path[0])
        try:
            names = runpy.run_path(str(path), run_name=path.stem)
            if not callable(names.get(function)):
                ours = [n for n, v in names.items() if getattr(v, "__module__", "") == path.stem]
                raise unknown(f"function in {file} called", function, ours)
            return names[function](), {"name": f"{path.name}:{function}"}
        except RepscopeError:
            raise
        except Exception as error:
            raise RepscopeError(f"{file}:{function} failed ({first_line(error)}).") from error
