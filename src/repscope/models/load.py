"""Models by name: timm, torchvision, Hugging Face and the user's own files."""

import importlib.util
import os
import pickle
import runpy
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import nn

from repscope.errors import RepscopeError, first_line, unknown
from repscope.models.model import Model
from repscope.models.random_networks import named_network

Built = tuple[Any, dict[str, Any]]  # a module, and what its source knows of its input


def load(
    name: str,
    *,
    weights: str | os.PathLike[str] | None = None,
    pretrained: bool = True,
    **options: Any,
) -> Model:
    """Load a model by name.

    Parameters
    ----------
    name
        A timm name (`"resnet18"`), `"torchvision:alexnet"`, `"hf:facebook/dinov2-small"`,
        `"random:deep:7"`, or `"net.py:build"` for a function that returns a `Model` or a module.
    weights
        A state dict (PyTorch or safetensors) to use instead of the published weights. No pickled
        code is run.
    pretrained
        False gives the architecture with seeded random weights.
    **options
        Arguments of `Model`, such as `input_shape` or `device`. They replace the source's.
    """
    source, _, rest = name.partition(":")
    state = None if weights is None else _read_weights(Path(weights))
    published = pretrained and weights is None
    options = {key: value for key, value in options.items() if value is not None}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        if name.rpartition(":")[0].endswith(".py"):
            module, known = _from_file(*name.rsplit(":", 1))
        elif source.endswith(".py"):
            raise RepscopeError(f"Name the function that builds the model, as in {name}:build.")
        elif rest and source not in SOURCES:
            raise unknown("model source", source, [*SOURCES, "FILE.py"])
        else:
            build = SOURCES[source if rest else "timm"]
            module, known = build(rest or name, published, options.get("input_shape"))
    if isinstance(module, Model):
        if not options and state is None:
            return module
        module, known = module.arguments()
    if weights is not None:
        _load_state(module, state, Path(weights))
    suffix = f"@{Path(weights).stem}" if weights is not None else "" if pretrained else "@untrained"
    known["name"] = known.get("name", name) + suffix
    if "input_shape" not in known | options:
        raise RepscopeError(f"{name} returns a module, so give its input shape, such as 3,224,224.")
    return Model(module, **known | options)


def _fetched(name: str, fetch: Callable[[], Any]) -> Any:
    try:
        return fetch()
    except Exception as error:  # each hub client has its own family of errors
        raise RepscopeError(
            f"Could not load {name} ({first_line(error)}). Check the name and the network "
            "connection, or name a weights file."
        ) from error


def _from_timm(name: str, published: bool, shape: tuple[int, ...] | None) -> Built:
    import timm

    tagged = timm.list_pretrained() if "." in name else timm.list_models()
    if name not in tagged:
        raise unknown("timm model", name, tagged)
    config = timm.models.get_pretrained_cfg(name)
    fixed = config is not None and config.fixed_input_size
    size: dict[str, Any] = {"img_size": shape[-2:]} if shape and fixed else {}
    module = _fetched(name, lambda: timm.create_model(name, pretrained=published, **size))
    data = timm.data.resolve_model_data_config(module)
    return module, {"input_shape": data["input_size"], "mean": data["mean"], "std": data["std"]}


def _from_torchvision(name: str, published: bool, shape: tuple[int, ...] | None) -> Built:
    from torchvision import models

    if name not in models.list_models():
        raise unknown("torchvision model", name, models.list_models())
    weights = models.get_model_weights(name)["DEFAULT"]
    # Published weights imply this input transform, and the default initialisation warns.
    inception = {"transform_input": True, "init_weights": False}
    extra: dict[str, Any] = inception if name in ("googlenet", "inception_v3") else {}
    if name not in models.list_models(models):
        extra = {"weights_backbone": None}
    chosen = weights if published else None
    module = _fetched(name, lambda: models.get_model(name, weights=chosen, **extra))
    transforms = weights.transforms()
    if not hasattr(transforms, "mean"):
        raise RepscopeError(f"torchvision's {name} does not take a batch of images.")
    side = (getattr(transforms, "crop_size", None) or transforms.resize_size)[0]
    return module, {"input_shape": (3, side, side), "mean": transforms.mean, "std": transforms.std}


def _from_hugging_face(name: str, published: bool, shape: tuple[int, ...] | None) -> Built:
    if importlib.util.find_spec("transformers") is None:
        raise RepscopeError("Hugging Face models need transformers: install repscope's hf extra.")
    import transformers

    def fetch() -> tuple[Any, Any]:
        safe: dict[str, Any] = {"trust_remote_code": False}
        config = transformers.AutoConfig.from_pretrained(name, **safe)
        # A classifier is loaded as one, so that its output is its logits.
        classifies = any("ForImageClassification" in a for a in config.architectures or ())
        auto: Any = (
            transformers.AutoModelForImageClassification if classifies else transformers.AutoModel
        )
        module = auto.from_pretrained(name, **safe) if published else auto.from_config(config)
        return module, transformers.AutoImageProcessor.from_pretrained(name, **safe)

    module, processor = _fetched(name, fetch)
    # The processor's own output shows the size, whichever way its settings give it.
    sample = processor(images=torch.zeros(3, 256, 256, dtype=torch.uint8), return_tensors="pt")
    normalises = getattr(processor, "do_normalize", False)
    return getattr(module, "vision_model", module), {
        "input_shape": tuple(sample["pixel_values"].shape[1:]),
        "mean": processor.image_mean if normalises else 0.0,
        "std": processor.image_std if normalises else 1.0,
    }


SOURCES: dict[str, Callable[[str, bool, tuple[int, ...] | None], Built]] = {
    "timm": _from_timm,
    "torchvision": _from_torchvision,
    "hf": _from_hugging_face,
    "random": named_network,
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


def _read_weights(path: Path) -> dict[str, torch.Tensor]:
    if not path.is_file():
        raise RepscopeError(f"There is no weights file {path}.")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise RepscopeError(
            f"{path} is not a plain state dict, and repscope runs no pickled code. "
            "Save module.state_dict() instead."
        ) from error
    except Exception as error:
        raise RepscopeError(f"{path} is not a weights file ({first_line(error)}).") from error
    # Training checkpoints keep the weights under one of these keys.
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(state, dict) and isinstance(state.get(key), dict):
            state = state[key]
    if not isinstance(state, dict):
        raise RepscopeError(f"{path} holds a {type(state).__name__}, not a state dict.")
    return state


def _load_state(module: Any, state: Any, path: Path) -> None:
    if not isinstance(module, nn.Module):
        raise RepscopeError("A weights file needs a torch.nn.Module to load into.")
    for wrapper in ("module.", "_orig_mod.", "model."):
        if state.keys() != module.state_dict().keys() and all(k.startswith(wrapper) for k in state):
            state = {key.removeprefix(wrapper): value for key, value in state.items()}
    # DataParallel may have wrapped one part, and the head may be for other classes, as for Places.
    if not any(".module." in key for key in module.state_dict()):
        state = {key.replace(".module.", "."): value for key, value in state.items()}
    for place, head in [(n, m) for n, m in module.named_modules() if isinstance(m, nn.Linear)][-1:]:
        weight = state.get(f"{place}.weight", head.weight)
        if weight.shape[1:] == head.weight.shape[1:] and len(weight) != head.out_features:
            module.set_submodule(
                place, nn.Linear(head.in_features, len(weight), head.bias is not None)
            )
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        cause = " ".join(str(error).split("\n\t")[1:2])[:200]
        raise RepscopeError(f"The weights in {path} do not fit the model: {cause}") from error
