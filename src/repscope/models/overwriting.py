"""A backward pass through code that writes over values which that pass needs."""

from contextlib import AbstractContextManager
from typing import Any

from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks


class SavedValues:
    """Watches what one forward pass saves for its gradient, and with `copies` keeps it safe."""

    def __init__(self, copies: bool) -> None:
        self._copies = copies
        self._versions: list[tuple[Tensor, int]] = []

    def watched(self) -> AbstractContextManager[Any]:
        return saved_tensors_hooks(self._save, lambda saved: saved)

    def were_overwritten(self) -> bool:
        # Let go of them, as their graph holds this hook, and so would hold itself.
        versions, self._versions = self._versions, []
        return any(tensor._version != version for tensor, version in versions)

    def _save(self, tensor: Tensor) -> Tensor:
        if self._copies:
            return tensor.detach().clone()
        self._versions.append((tensor, tensor._version))
        return tensor.detach()
