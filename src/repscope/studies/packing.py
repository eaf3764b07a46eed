"""A job's arguments, packed for another process, which may have another disk and device."""

import copy
import io
import os
import pickle
from pathlib import Path
from typing import Any

import cloudpickle
from torch import Tensor
from torch.utils._pytree import tree_map_only

from repscope.errors import RepscopeError
from repscope.models.graph.trace import agree
from repscope.models.model import Model
from repscope.stimuli.files import find_files

# Between devices, float32 responses differ by far less than this.
TOLERANCE = 1e-2


def pack(value: Any, with_files: bool) -> tuple[bytes, bytes]:
    """A value, and the files that its paths name if the other side cannot read them."""
    buffer = io.BytesIO()
    packer = _Packer(buffer, with_files)
    packer.dump(value)
    files = {_inside(file): file.read_bytes() for file in sorted(packer.files)}
    return buffer.getvalue(), pickle.dumps(files) if files else b""


def unpack(value: bytes, files: bytes, folder: Path, device: str | None) -> Any:
    """The value again, with its files below `folder` and its models on `device`."""
    for name, content in pickle.loads(files).items() if files else ():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return _Unpacker(io.BytesIO(value), folder, device).load()


class _Packer(cloudpickle.Pickler):
    def __init__(self, buffer: io.BytesIO, with_files: bool) -> None:
        super().__init__(buffer)
        self.files: set[Path] = set()
        self._with_files = with_files

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, Model):
            module, options = value.arguments()
            if value.device.type != "cpu" and value.network.module is not None:
                # Copied together, as `module` may be a method of its owner.
                module, owner = copy.deepcopy((module, value.network.module))
                owner.cpu()
            options = tree_map_only(Tensor, Tensor.cpu, options)
            del options["device"]  # the worker has its own
            movable = value.gradients and value.network.module is not None
            return "model", module, options, movable, value.fingerprint, _probed(value)
        if isinstance(value, Path) and self._with_files and value.expanduser().exists():
            self.files.update(find_files(value))
            return "path", _inside(value.expanduser())
        return None


class _Unpacker(pickle.Unpickler):
    def __init__(self, buffer: io.BytesIO, folder: Path, device: str | None) -> None:
        super().__init__(buffer)
        self._folder, self._device = folder, device

    def persistent_load(self, packed: tuple[Any, ...]) -> Path | Model:
        if packed[0] == "path":
            return self._folder / packed[1]
        _, module, options, movable, fingerprint, responses = packed
        model = Model(module, **options, device=self._device if movable else None)
        if not agree(_probed(model), responses, TOLERANCE):
            raise RepscopeError(
                f"{model.name} responds differently on a worker: install the same libraries there."
            )
        # Another device's rounding could tip the hash of what is the same model.
        model.fingerprint = fingerprint
        return model


def _probed(model: Model) -> Tensor:
    return model.responses(model.mapping.probes(2))["output"].cpu()


def _inside(path: Path) -> str:
    """A path without its root, so that files keep their places relative to each other."""
    # Not `resolve`: following links would move a mesh away from its textures.
    return "/".join(Path(os.path.abspath(path)).parts[1:])  # noqa: PTH100
