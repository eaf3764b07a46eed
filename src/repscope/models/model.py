"""A network, as repscope measures it."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from repscope.errors import RepscopeError, first_line, unknown
from repscope.models import devices
from repscope.models.fields import receptive_fields
from repscope.models.inputs import InputMapping
from repscope.models.layers import Layer, find_layers
from repscope.models.network import Network, Tap, module_of
from repscope.models.stages import stages
from repscope.models.trace import BATCHES, trace


class Model:
    """A PyTorch module, or any function from a batch of inputs to responses.

    A module is copied, so the caller's keeps its mode, device, dtype, gradients and hooks.

    Parameters
    ----------
    module
        Takes a batch, and returns a tensor or a tuple or dict of them.
    input_shape
        The shape of one input, without the batch: (channel, y, x) for images.
    mean, std
        The normalisation that turns an image from 0 to 1 into an input.
    blank
        The input that shows nothing: a number, one for each channel, or a whole input.
        Zero by default.
    value_range
        The input values of black and white, for a model without `mean` and `std`.
    inputs
        Other keyword arguments of the forward pass. A tensor whose first axis has length 1 is
        repeated for each input of a batch.
    gradients
        False for a black box, which is searched with CMA-ES. A function then takes NumPy arrays.
    device
        By default the best one for a module, and the CPU for a function. A black box always
        runs on the CPU.
    name
        Its name in results and reports.
    channel_axes
        The axis that holds the units, for layers where the operations do not show it.
    """

    def __init__(
        self,
        module: Callable[..., Any],
        input_shape: tuple[int, ...] | int,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        *,
        blank: ArrayLike | None = None,
        value_range: tuple[float, float] | None = None,
        inputs: Mapping[str, Any] | None = None,
        gradients: bool = True,
        device: str | torch.device | None = None,
        name: str | None = None,
        channel_axes: Mapping[str, int] | None = None,
    ) -> None:
        if not callable(module):
            raise RepscopeError(f"A model is a module or a function, not {type(module).__name__}.")
        is_module = module_of(module) is not None
        self.name: str = name or getattr(module, "__name__", type(module).__name__).strip("<>")
        self.gradients = gradients
        self._named_device = device
        best = device or (None if is_module else "cpu")
        self.device = devices.choose(best if gradients else "cpu")
        with devices.measuring():
            self.mapping = InputMapping.checked(input_shape, mean, std, blank, value_range)
            takes_numpy = not (gradients or is_module)
            self.network = Network(module, self.device, inputs or {}, takes_numpy)
            probes = self.as_batch(self.mapping.probes(max(BATCHES)))
            self._probe_outputs: dict[Tap, Tensor] = {}
            try:
                # This pass also fills any cache that the trace should not see.
                self.network.run(probes[: min(BATCHES)], self._probe_outputs.__setitem__, paths=())
                self.trace = trace(self.network, probes)
            except Exception as error:
                raise RepscopeError(
                    f"{self.name} failed on a batch of inputs of shape {self.input_shape} "
                    f"({first_line(error)}). Check input_shape, and that it takes any batch size. "
                    "For a NumPy function, pass gradients=False."
                ) from error
        self._channel_axes = channel_axes or {}
        self._layers = find_layers(self.trace, self.mapping.frame[1:], self._channel_axes)
        if not self._layers:
            raise RepscopeError(
                f"{self.name} must return floating-point responses with a row for each input."
            )

    def __repr__(self) -> str:
        return f"<Model {self.name}: input {self.input_shape}, {len(self._layers)} layers>"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.mapping.shape

    def layers(self) -> pd.DataFrame:
        """Each layer's `shape` (units first), `grid` of positions and `receptive_field`.

        The field is the height and width of the input that the central position sees.
        """
        found = list(self._layers.values())
        columns = {
            "shape": [layer.shape for layer in found],
            "grid": [layer.grid for layer in found],
            "receptive_field": receptive_fields(self, found),
        }
        return pd.DataFrame(columns, index=pd.Index(list(self._layers), name="layer"))

    def layer(self, name: str | None = None) -> Layer:
        """One layer, by default the model's output."""
        name = "output" if name is None else name
        if not isinstance(name, str) or name not in self._layers:
            raise unknown("layer", name, self._layers)
        if self.gradients and self._layers[name].tap in self.trace.unsteady:
            raise RepscopeError(
                f"Layer {name!r} of {self.name} responds differently to the same input: it is "
                "random, or depends on the rest of its batch. For real noise, pass gradients=False."
            )
        return self._layers[name]

    def stages(self) -> list[str]:
        """The last layer at each resolution, or about five blocks where there is only one."""
        return [layer.name for layer in stages(list(self._layers.values()))]

    def responses(
        self, inputs: ArrayLike | Tensor, layers: Iterable[str] | str | None = None
    ) -> dict[str, Tensor]:
        """The plain module's float32 responses, with inputs on axis 0 and units on axis 1."""
        batch = inputs if isinstance(inputs, Tensor) else torch.tensor(inputs)
        if tuple(batch.shape[1:]) not in (self.input_shape, self.mapping.frame):
            raise RepscopeError(
                f"Inputs must have shape (n, {', '.join(map(str, self.input_shape))}), "
                f"not {tuple(batch.shape)}."
            )
        names = [layers] if layers is None or isinstance(layers, str) else layers
        wanted = [self.layer(name) for name in names]
        with torch.set_grad_enabled(batch.requires_grad and torch.is_grad_enabled()):
            found = zip(wanted, self.returned(batch, wanted), strict=True)
            return {layer.name: layer.arrange(tensor) for layer, tensor in found}

    def returned(self, frames: Tensor, layers: list[Layer]) -> list[Tensor]:
        """What the layers return in the plain module, in its own layout."""
        batch = self.as_batch(frames)
        # A pass that squeezes would drop a batch axis of length 1 with the others.
        doubled = len(batch) == 1 and any(node.name == "squeeze" for node in self.trace.nodes)
        taps = {layer.tap for layer in layers}
        found = self.network.read(torch.cat([batch, batch]) if doubled else batch, taps)
        return [found[layer.tap].narrow(layer.axes[0], 0, len(batch)) for layer in layers]

    def inputs_from(self, images: ArrayLike) -> Tensor:
        """Inputs from (n, y, x, 3) images, uint8 or 0 to 1: resized whole, and normalised."""
        return self.mapping.from_pictures(images).reshape(-1, *self.input_shape)

    def as_batch(self, frames: Tensor) -> Tensor:
        """Inputs in the shape, type and place that the network takes."""
        return frames.to(self.device, torch.float32).reshape(-1, *self.input_shape)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weights and of the responses to fixed inputs."""
        digest = hashlib.sha256()
        module = self.network.module
        for tensor in module.state_dict().values() if module is not None else ():
            if isinstance(tensor, Tensor):
                values = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
                digest.update(values.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        for output in self._probe_outputs.values():
            responses = output.cpu().double().flatten().nan_to_num(0, 0, 0)
            # Sums of like sign, rounded well above float32's error: threads change the last bits.
            weights = torch.linspace(0, 1, len(responses), dtype=torch.float64)
            sums = (responses.abs().sum(), responses.relu() @ weights, responses**2 @ weights**2)
            digest.update(" ".join(f"{float(total):.3e}" for total in sums).encode())
        return digest.hexdigest()[:32]

    def record(self) -> dict[str, Any]:
        """What a result stores about its model."""
        sides = {
            name: value.tolist() if hasattr(value, "tolist") else repr(value)
            for name, value in self.network.inputs.items()
        }
        identity = {"name": self.name, "fingerprint": self.fingerprint}
        return identity | self.mapping.record() | {"inputs": sides, "gradients": self.gradients}

    def arguments(self) -> tuple[Callable[..., Any], dict[str, Any]]:
        """The module and the keyword arguments that would make this model again."""
        mapping = self.mapping
        return self.network.function, {
            "input_shape": mapping.shape,
            "mean": mapping.mean,
            "std": mapping.std,
            "blank": mapping.blank.numpy(),
            "value_range": mapping.value_range,
            "inputs": self.network.inputs,
            "gradients": self.gradients,
            "device": self._named_device,
            "name": self.name,
            "channel_axes": self._channel_axes,
        }
