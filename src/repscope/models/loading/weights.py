"""Weights files, read without running pickled code."""

import re
import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from repscope.errors import RepscopeError, first_line

WEIGHTS = (".pt", ".pth", ".ckpt", ".bin", ".safetensors", ".pth.tar", ".pt.tar")
# What trainers keep beside the weights.
_OTHERS = r"(optim(izer)?|(lr_)?scheduler|scaler|rng_state|random_states|training_args)([\W_].*)?"
# Functions that only build plain values.
_NUMPY: Any = (np.zeros(1).__reduce__()[0], np.float64().__reduce__()[0])
_PLAIN: list[Any] = [
    *(np.ndarray, np.dtype, *{type(np.dtype(code)) for code in np.typecodes["All"]}),
    *(
        (each, f"numpy.{core}.multiarray.{each.__name__}")
        for each in _NUMPY
        for core in ("core", "_core")
    ),
]
_INERT = (
    r"argparse.Namespace|collections.defaultdict|builtins.(dict|float|int|list|range|slice|str)"
)


def stem(file: Path) -> str:
    return Path(file.name.removesuffix(".tar")).stem


def holds_weights(file: Path) -> bool:
    return file.name.lower().endswith(WEIGHTS) and not re.fullmatch(_OTHERS, stem(file).lower())


def weights_file(path: Path) -> Path:
    """The file itself, or the one in a folder that holds weights."""
    if not path.exists():
        raise RepscopeError(f"There is no weights file {path}.")
    files = sorted(filter(holds_weights, path.iterdir())) if path.is_dir() else [path]
    if len(files) != 1:
        found = ", ".join(file.name for file in files[:6]) or "none"
        raise RepscopeError(f"{path} must hold one weights file, and has {found}: name the file.")
    return files[0]


def read_tensors(path: Path) -> Any:
    """What a PyTorch or safetensors file holds. An object becomes a dict of its attributes."""
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        is_listed = zipfile.is_zipfile(path)  # as the files of PyTorch 1.6 and later are
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_listed else []
        classes = [
            n for n in names if n.rpartition(".")[2][:1].isupper() or re.fullmatch(_INERT, n)
        ]
        stand_ins = [(_stand_in(), n) for n in {*classes, "argparse.Namespace"} if "numpy" not in n]
        with torch.serialization.safe_globals(_PLAIN + stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        if found := re.search(r"GLOBAL ([\w.]+)", str(error)):
            raise RepscopeError(
                f"{path} holds an entry that needs {found[1]}, and repscope runs no pickled code. "
                "Save module.state_dict() without it."
            ) from error
        raise RepscopeError(f"{path} is not a weights file ({first_line(error)}).") from error


def _stand_in() -> type:
    """For a pickled class. Whatever it is given, it makes an empty dict, and runs nothing."""
    return type("StandIn", (), {"__new__": lambda *_: OrderedDict()})


def load_torchscript(file: Path | BinaryIO) -> nn.Module:
    # PyTorch has deprecated the format, and has no public reader for it.
    from torch.jit._serialization import load

    with warnings.catch_warnings(action="ignore"):
        return load(file, map_location="cpu")


def read_torchscript(path: Path) -> nn.Module:
    if not path.is_file():
        raise RepscopeError(f"There is no file {path}.")
    try:
        return load_torchscript(path)
    except (RuntimeError, ValueError) as error:
        raise RepscopeError(
            f"{path} is not a TorchScript file. If it holds weights, name the architecture and "
            "pass it as the weights file."
        ) from error
