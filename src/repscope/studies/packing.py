"""A job's arguments, packed for another process, which may have another disk and device."""

import io
import os
import pickle
from pathlib import Path
from typing import Any

import cloudpickle
import torch

from repscope.errors import RepscopeError
from repscope.models.model import Model
from repscope.results.identity import same
from repscope.stimuli.files import find_files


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
            named = options.pop("device")
            movable = value.gradients and value.network.module is not None
            # A worker on this machine keeps to a device that was named, as cuda:1 or cpu is.
            is_kept = not self._with_files and named is not None and str(named) != "cuda"
            place = (str(named) if is_kept else None) if movable else "cpu"
            return "model", module, options, place, value.hashes()
        if isinstance(value, Path) and self._with_files and value.expanduser().exists():
            self.files.update(find_files(value))
            return "path", _inside(value.expanduser())
        return None

    def reducer_override(self, value: Any) -> Any:
        """Every tensor goes on the CPU, which every worker has, wherever its owner keeps it."""
        if isinstance(value, torch.Tensor) and not value.is_cpu:
            plain = value.detach().cpu()
            if isinstance(value, torch.nn.Parameter):
                return torch.nn.Parameter, (plain, False)
            return torch.as_tensor, (plain,)
        return super().reducer_override(value)


class _Unpacker(pickle.Unpickler):
    def __init__(self, buffer: io.BytesIO, folder: Path, device: str | None) -> None:
        super().__init__(buffer)
        self._folder, self._device = folder, device

    def persistent_load(self, packed: tuple[Any, ...]) -> Path | Model:
        if packed[0] == "path":
            return self._folder / packed[1]
        _, module, options, place, identity = packed
        model = Model(module, **options, device=place or self._device)
        signature = model.signature
        vars(model).update(identity)
        if not same(model.signature, signature):
            raise RepscopeError(
                f"{model.name} responds differently on a worker: install the same libraries there."
            )
        return model


def _inside(path: Path) -> str:
    """A path without its root, so that files keep their places relative to each other."""
    # Not `resolve`: following links would move a mesh away from its textures.
    return "/".join(Path(os.path.abspath(path)).parts[1:])  # noqa: PTH100
