"""A network, as repscope measures it."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from repscope.errors import RepscopeError, Unmeasurable, check_count, unknown
from repscope.models import colours, devices, identity, plain, shuffling, twin_names
from repscope.models.axes import corrected, likely_axes
from repscope.models.fingerprint import fingerprint, signature
from repscope.models.first_pass import first_pass
from repscope.models.freezing import hand_over
from repscope.models.graph.fields import receptive_fields
from repscope.models.graph.finding import find_layers
from repscope.models.graph.geometry import roles
from repscope.models.graph.layers import Layer
from repscope.models.graph.stages import stages
from repscope.models.inputs import InputMapping, checked_shape
from repscope.models.network import Network, Tap, module_of
from repscope.models.readout import FeatureMap, read_out
from repscope.stimuli.image_sets import Images

REPEATS = 32


class Model:
    """A PyTorch module, or any function from a batch of inputs to responses.

    A module is copied, so the caller's keeps its mode, device, dtype, gradients and hooks.

    Parameters
    ----------
    module
        Takes a batch, and returns a tensor or a tuple or dict of them.
    input_shape
        The shape of one input, without the batch, such as (channel, y, x).
    axes
        What each of those is, such as "yxc" or "tcyx": c for channels, t for time, y for rows and
        x for columns. By default it is read from the first convolution, or else from the sizes.
    mean, std
        The normalisation that turns an image from 0 to 1 into an input. That of `preprocess`
        takes its place, where there is one.
    channel_order
        Such as "bgr". The same holds for it. By default "rgb".
    blank
        The input that shows nothing: a number, one for each channel, or a whole input.
        By default mid-grey. That is zero where the range is unknown, or has zero well inside it.
    value_range
        The input values of black and white, for a model without `mean` and `std`: one pair, or one
        for each channel.
    fixed_channels
        Channels that no stimulus changes, such as those for behaviour. They stay at the blank.
    repeats
        A layer with noise is measured by its mean over this many draws.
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
    batch_size
        The only batch size that the model takes, if it has one that repscope does not find.
    unit_ids
        Your own id for each unit of the output, or `{layer: ids}`: whole numbers, or text.
    class_names
        The name of each unit of the output, by which it can be chosen. Synonyms follow commas.
    preprocess
        The model's own way from a PIL image to one input.
    readouts
        `{name: (layer, matrix or module)}`, as `with_readout` adds them.
    """

    def __init__(
        self,
        module: Callable[..., Any],
        input_shape: tuple[int, ...] | int,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        *,
        blank: ArrayLike | None = None,
        value_range: ArrayLike | None = None,
        axes: str | None = None,
        channel_order: str | None = None,
        fixed_channels: Iterable[int] | None = None,
        repeats: int = REPEATS,
        inputs: Mapping[str, Any] | None = None,
        gradients: bool = True,
        device: str | torch.device | None = None,
        name: str | None = None,
        channel_axes: Mapping[str, int] | None = None,
        batch_size: int | None = None,
        unit_ids: Iterable[Any] | Mapping[str, Iterable[Any]] | None = None,
        class_names: Iterable[str] | None = None,
        preprocess: Callable[[Any], Tensor] | None = None,
        readouts: Mapping[str, tuple[str, FeatureMap]] | None = None,
    ) -> None:
        if preprocess is not None and not callable(preprocess):
            raise RepscopeError("preprocess must be a function from a PIL image to one input.")
        self.preprocess = preprocess
        if not callable(module):
            raise RepscopeError(f"A model is a module or a function, not {type(module).__name__}.")
        is_module = module_of(module) is not None
        self.name: str = name or default_name(module)
        self.gradients = gradients
        self._named_device = device
        best = device or (None if is_module else "cpu")
        self.device = devices.choose(best if gradients else "cpu")
        check_count("repeats", repeats)
        self.repeats, self._channel_axes = int(repeats), dict(channel_axes or {})
        shape = checked_shape(input_shape)
        given: dict[str, Any] = {"mean": mean, "std": std, "value_range": value_range}
        given |= {"blank": blank, "fixed_channels": fixed_channels, "channel_order": channel_order}
        with devices.measuring():
            self.network = Network(module, self.device, inputs or {}, not (gradients or is_module))
            self._record(shape, axes or likely_axes(shape), given, batch_size)
            if axes is None and len(shape) in (3, 4):
                found = corrected(self.mapping.axes, shape, roles(self.trace))
                if found != self.mapping.axes:
                    self._record(shape, found, given, batch_size)
            self._layers = find_layers(self.trace, self._channel_axes)
        if class_names is not None:
            self._name_classes(class_names)
        for readout, (source, features) in (readouts or {}).items():
            self._add_readout(readout, source, features)
        self._name_units(unit_ids if isinstance(unit_ids, Mapping) else {"output": unit_ids})

    def _record(
        self, shape: tuple[int, ...], axes: str, given: dict[str, Any], batch_size: int | None
    ) -> None:
        """Settle the input's mapping, and trace the network on it."""
        self.mapping = InputMapping.checked(shape, axes=axes, **given)
        if self.preprocess:
            found = colours.measured(self.preprocess, self.mapping)
            self.mapping = InputMapping.checked(shape, axes=axes, **given | found)
        self.trace = first_pass(self.network, self.mapping, self.name, batch_size, self.gradients)

    def __copy__(self) -> Model:
        """It shares the frozen network and its trace, as nothing changes them."""
        model = object.__new__(type(self))
        vars(model).update(vars(self), _layers=dict(self._layers))
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        module, options = self.arguments()
        return partial(type(self), **options), (module,), self.hashes()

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
        if name == "output" and name not in self._layers:
            raise Unmeasurable(
                f"The output of {self.name} is not a row of numbers for each input. Name a layer, "
                f"such as {self.stages()[-1]!r}."
            )
        if not isinstance(name, str) or name not in self._layers:
            raise unknown("layer", name, self._layers)
        if self.gradients and (cause := self.trace.unsteady.get(self._layers[name].tap)):
            raise Unmeasurable(
                f"Layer {name!r} of {self.name} responds differently to the same input: {cause}."
            )
        return self._layers[name]

    def is_averaged(self, layer: Layer) -> bool:
        """Whether a layer has noise, so that its response is its mean over `repeats` draws."""
        return layer.tap in self.trace.noisy

    def stages(self) -> list[str]:
        """The last layer at each resolution, or about five blocks where there is only one."""
        return [layer.name for layer in stages([x for x in self._layers.values() if not x.source])]

    @devices.measuring()
    def shuffled(self, seed: int = 0, images: Images | None = None) -> Model:
        """The control: this architecture, with the entries of each weight tensor permuted.

        Its batch norms are then measured again, on `images` or on the bundled
        photographs. So every layer keeps its scale, and loses what was learned.
        """
        check_count("seed", seed, 0)
        function, options = self.arguments()
        network = Network(function, self.device, self.network.inputs, False)
        if network.module is None or next(network.module.parameters(), None) is None:
            raise RepscopeError(f"{self.name} has no weights to shuffle: give Model its module.")
        shuffling.permute_weights(network.module, int(seed))
        if norms := shuffling.batch_norms(network.module):
            inputs = self.as_batch(shuffling.natural_inputs(self.mapping, images))
            network.batch_size, network.layout = self.network.batch_size, self.network.layout
            with shuffling.measuring_statistics(norms):
                for batch in inputs.split(size := network.batch_size or shuffling.BATCH):
                    network.run(batch[torch.arange(size) % len(batch)], lambda *_: None, ())
        hand_over(network.module)
        options["name"] = self.name + twin_names.suffix(seed)
        twin = type(self)(network.function, **options)
        if images is None:  # Its batch norms hold this machine's rounding errors.
            twin._network_hash = fingerprint(None, (), f"{self._network_hash} {int(seed)}")
        return twin

    def with_readout(
        self,
        name: str,
        layer: str | None,
        matrix_or_module: FeatureMap,
        *,
        unit_ids: Iterable[Any] | None = None,
    ) -> Model:
        """A model with one more layer, which maps the channels of `layer` at each position.

        Parameters
        ----------
        name
            The new layer's name.
        layer
            The layer that it reads, which may itself be a read-out.
        matrix_or_module
            A (features, channels) matrix, a vector, or a module or function from (..., channels)
            to (..., features), such as a sparse autoencoder's encoder. A module is copied.
        unit_ids
            Your own id for each feature.
        """
        model = copy(self)
        model._add_readout(name, layer, matrix_or_module)
        model._name_units({name: unit_ids})
        return model

    @devices.measuring()
    def _add_readout(self, name: str, source: str | None, features: FeatureMap) -> None:
        if not isinstance(name, str) or not name or name in self._layers:
            raise RepscopeError(f"A read-out needs a name that no layer has, not {name!r}.")
        self._layers[name] = layer = read_out(name, self.layer(source), features, self.device)
        self.trace = replace(self.trace, nodes=[*self.trace.nodes, layer.node])

    def _name_units(self, unit_ids: Mapping[str, Any]) -> None:
        for name, ids in unit_ids.items():
            if ids is not None:
                self._layers[name] = self.layer(name).with_ids(ids)

    def _name_classes(self, given: Iterable[str]) -> None:
        """In the output, and in each layer that returns the very same values."""
        output, is_list = self.layer(), not isinstance(given, str | set | Mapping)
        if not is_list or len(names := tuple(map(str, given))) != output.shape[0]:
            raise RepscopeError(
                f"class_names must list the output's {output.shape[0]} units, in order."
            )
        for name, layer in self._layers.items():
            if layer.node is output.node:
                self._layers[name] = replace(layer, names=names)

    def _readouts(self) -> list[tuple[str, str, Any]]:
        """Each read-out's name, the layer that it reads, and its operation."""
        return [(x.name, x.source.name, x.node.op) for x in self._layers.values() if x.source]

    @devices.true_float32()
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
            found = plain.returned(self, self.mapping.framed(batch), wanted)
            return {x.name: x.arrange(tensor) for x, tensor in zip(wanted, found, strict=True)}

    @devices.true_float32()
    def inputs_from(self, images: ArrayLike) -> Tensor:
        """Inputs from (n, y, x, 3) images, uint8 or 0 to 1: resized whole, and normalised."""
        return self.mapping.unframed(self.mapping.from_pictures(images))

    def as_batch(self, frames: Tensor) -> Tensor:
        """Frames of the type, and in the place, that the network takes."""
        return frames.to(self.device, torch.float32)

    @property
    def fingerprint(self) -> str:
        """A hash of the weights and the operations, or of a black box's code."""
        digest = self._network_hash
        for name, source, readout in self._readouts():
            digest = fingerprint(readout.network.module, (), repr((digest, name, source)))
        return digest

    @cached_property
    def _network_hash(self) -> str:
        return identity.network_hash(self, self._repeatable)

    @cached_property
    def _repeatable(self) -> list[Tap]:
        return identity.repeatable(self, [x.tap for x in self._layers.values() if not x.source])

    @property
    def signature(self) -> dict[str, list[float]]:
        """Of every layer's responses to fixed inputs, which show what the fingerprint cannot."""
        readouts = [signature([readout.probed])["about"] for *_, readout in self._readouts()]
        return {"about": [x for own in (self._network_signature, *readouts) for x in own]}

    @cached_property
    def _network_signature(self) -> list[float]:
        return identity.network_signature(self, self._repeatable)

    def hashes(self) -> dict[str, Any]:
        """The attributes by which a copy that is built elsewhere counts as this very model."""
        return {"_network_hash": self._network_hash, "_network_signature": self._network_signature}

    def record(self) -> dict[str, Any]:
        """What a result stores about its model."""
        hashes = {"fingerprint": self.fingerprint, "signature": self.signature}
        return identity.record(self, hashes, self.arguments()[1])

    def arguments(self) -> tuple[Callable[..., Any], dict[str, Any]]:
        """The module and the keyword arguments that would make this model again."""
        mapping = self.mapping
        return self.network.function, {
            **mapping.record(),
            "input_shape": mapping.shape,
            "axes": mapping.axes,
            "blank": mapping.unframed(mapping.blank[None])[0].numpy(),
            "repeats": self.repeats,
            "inputs": self.network.inputs,
            "gradients": self.gradients,
            "device": self._named_device,
            "name": self.name,
            "channel_axes": self._channel_axes,
            "batch_size": self.network.batch_size,
            "unit_ids": {name: list(x.ids) for name, x in self._layers.items() if x.ids},
            "class_names": next((x.names for x in self._layers.values() if x.names), None),
            "preprocess": self.preprocess,
            "readouts": {
                name: (source, readout.network.function)
                for name, source, readout in self._readouts()
            },
        }


def default_name(module: Callable[..., Any]) -> str:
    return getattr(module, "__name__", type(module).__name__).strip("<>")


def checked_model(model: Model) -> Model:
    if not isinstance(model, Model):
        raise RepscopeError("Make the model with rs.load(name) or rs.Model(module, input_shape).")
    return model
