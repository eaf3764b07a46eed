"""Models by name: timm, torchvision, Hugging Face and the user's own files."""

import importlib.util
import os
import runpy
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from repscope.errors import RepscopeError, first_line, unknown
from repscope.models.freezing import hand_over
from repscope.models.loading import preprocessing
from repscope.models.loading.hub import fetched
from repscope.models.loading.random_networks import named_network
from repscope.models.loading.weights import load_state, read_torchscript, read_weights
from repscope.models.model import SHUFFLED, Model

Built = tuple[Any, dict[str, Any]]  # a module, and what its source knows of its input
SAVED = (".pt", ".pth", ".ts", ".jit", ".torchscript")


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
        `"random:deep:7"`, a TorchScript file (`"net.pt"`), or `"net.py:build"` for a function
        that returns a `Model` or a module. With `"@shuffled"` after it, its `Model.shuffled` twin.
    weights
        A state dict (PyTorch or safetensors) to use instead of the published weights. No pickled
        code is run.
    pretrained
        False gives the architecture with seeded random weights.
    **options
        Arguments of `Model`, such as `input_shape` or `device`. They replace the source's.
    """
    if name.endswith(SHUFFLED):
        trained = name.removesuffix(SHUFFLED)
        return load(trained, weights=weights, pretrained=pretrained, **options).shuffled()
    source, _, rest = name.partition(":")
    state = None if weights is None else read_weights(Path(weights))
    published = pretrained and weights is None
    options = {key: value for key, value in options.items() if value is not None}
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        torch.default_generator.manual_seed(0)
        if name.rpartition(":")[0].endswith(".py"):
            module, known = _from_file(*name.rsplit(":", 1))
        elif source.endswith(".py"):
            raise RepscopeError(f"Name the function that builds the model, as in {name}:build.")
        elif name.lower().endswith(SAVED):
            module, known = read_torchscript(Path(name)), {"name": Path(name).name}
        elif rest and source not in SOURCES:
            raise unknown("model source", source, [*SOURCES, "FILE.py"])
        else:
            build = SOURCES[source if rest else "timm"]
            module, known = build(rest or name, published, options.get("input_shape"))
            hand_over(module)
    if isinstance(module, Model):
        if not options and state is None:
            return module
        module, known = module.arguments()
    if weights is not None:
        load_state(module, state, Path(weights))
    suffix = f"@{Path(weights).stem}" if weights is not None else "" if pretrained else "@untrained"
    known["name"] = known.get("name", name) + suffix
    if "input_shape" not in known | options:
        raise RepscopeError(f"{name} returns a module, so give its input shape, such as 3,224,224.")
    model = Model(module, **known | options)
    changed = any(key in options for key in ("input_shape", "mean", "std"))
    if changed and isinstance(own := model.preprocess, preprocessing.Preprocess):
        model.preprocess = own.following(model.mapping.record())
    return model


def _from_timm(name: str, published: bool, shape: tuple[int, ...] | None) -> Built:
    import timm

    tagged = timm.list_pretrained() if "." in name else timm.list_models()
    if name not in tagged:
        raise unknown("timm model", name, tagged)
    config = timm.models.get_pretrained_cfg(name)
    fixed = config is not None and config.fixed_input_size
    size: dict[str, Any] = {"img_size": shape[-2:]} if shape and fixed else {}
    repository = (config.hf_hub_id or "").partition("@")[0] if config and published else None
    module = fetched(name, lambda: timm.create_model(name, published, **size), repository)
    data = timm.data.resolve_model_data_config(module)
    takes = _takes(preprocessing.of_timm(data), data["mean"], data["std"], data["input_size"][0])
    if published and (subset := timm.data.infer_imagenet_subset(module)):
        takes["class_names"] = timm.data.ImageNetInfo(subset).label_descriptions()
    return module, takes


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
    module = fetched(name, lambda: models.get_model(name, weights=chosen, **extra))
    transforms = weights.transforms()
    if not hasattr(transforms, "mean"):
        raise RepscopeError(f"torchvision's {name} does not take a batch of images.")
    takes = _takes(preprocessing.of_torchvision(transforms), transforms.mean, transforms.std)
    if published and name in models.list_models(models):
        from timm.data import ImageNetInfo

        # The same classes, spelt as the other sources spell them, so that they can be matched.
        takes["class_names"] = ImageNetInfo().label_descriptions()
    return module, takes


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

    module, processor = fetched(name, fetch, None if Path(name).is_dir() else name)
    normalises = getattr(processor, "do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalises else (0.0, 1.0)
    takes = _takes(preprocessing.of_hugging_face(processor), mean, std)
    module = getattr(module, "vision_model", module)
    if published and "ForImageClassification" in type(module).__name__:
        takes["class_names"] = [name for _, name in sorted(module.config.id2label.items())]
    return module, takes


def _takes(
    preprocess: preprocessing.Preprocess, mean: Any, std: Any, channels: int = 3
) -> dict[str, Any]:
    shape = (channels, *preprocess.size)
    return {"input_shape": shape, "mean": mean, "std": std, "preprocess": preprocess}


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
