"""Stimuli as a monitor shows them: 8 bits on one scale, and the responses to just that."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.models.graph.layers import site
from repscope.models.inputs import MAPPING
from repscope.models.model import Model, checked_model
from repscope.presentation.stored import PlainSite, mapping_of, scored
from repscope.progress import Progress
from repscope.results import settings
from repscope.results.identity import same
from repscope.results.provenance import as_json
from repscope.results.stimuli import listing

ROUNDING = 1e-5  # a value this near the range is not counted as clipped
# The parts of a model's record that decide its responses, and their names in a message.
IDENTITY = {
    **{name: name for name in MAPPING},
    "channel_axes": "channel_axes",
    "inputs": "side inputs",
    "fingerprint": "weights or forward pass",
    "signature": "their responses",
}


@dataclass(frozen=True)
class Display:
    """Level n of 255 shows black + (white - black) (n / 255)^gamma, in a model's input values."""

    black: Tensor  # (channel, 1, 1)
    white: Tensor
    gamma: float
    shown_channels: list[int]

    def levels(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The 8-bit images, and the share of each one's pixels that is clipped in any channel."""
        light = (inputs - self.black) / (self.white - self.black)
        clipped = (
            ((light < -ROUNDING) | (light > 1 + ROUNDING))[:, self.shown_channels]
            .any(1)
            .flatten(1)
            .float()
            .mean(1)
        )
        return (255 * light.clamp(0, 1) ** (1 / self.gamma)).round().to(torch.uint8), clipped

    def shown(self, levels: Tensor) -> Tensor:
        return self.black + (self.white - self.black) * (levels / 255) ** self.gamma


class Displayed:
    """A result's stimuli on a display. See `export` for the parameters."""

    def __init__(
        self,
        result: xr.Dataset,
        model: Model,
        kinds: Iterable[str] | str | None,
        gamma: float,
        value_range: tuple[float, float] | None,
    ) -> None:
        self._result, self._lines = result, listing(result, kinds)
        made, self._mapping = settings(result), mapping_of(result)
        if "y" not in self._mapping.axes or len(self._mapping.shown) > 3:
            raise RepscopeError(f"An input of shape {self._mapping.shape} is not an image.")
        if not isinstance(gamma, int | float | np.floating) or not 0 < gamma < math.inf:
            raise RepscopeError(f"gamma must be a positive number, such as 2.2, not {gamma!r}.")
        _check_same(checked_model(model), made["model"])
        layer, position = model.layer(made["layer"]), made["position"] or None
        units = result["unit"].data.tolist() if "unit" in result.dims else made["units"]
        self._site = PlainSite(model, site(layer, position), units)
        black, white = self._ends(value_range)
        self.display = Display(black, white, float(gamma), self._mapping.shown)
        self.blank = self.display.levels(self._mapping.blank[None])[0][0, self._mapping.shown]

    def _ends(self, value_range: tuple[float, float] | None) -> Tensor:
        mapping = self._mapping
        if value_range is not None:
            if (
                np.shape(value_range) != (2,)
                or not -math.inf < value_range[0] < value_range[1] < math.inf
            ):
                raise RepscopeError(f"value_range must be (black, white), not {value_range}.")
            return torch.tensor(value_range, dtype=torch.float32).view(2, *[1] * len(mapping.frame))
        if mapping.mean is None and mapping.value_range is None:
            stimuli = self._result[list(set(self._lines["kind"]))]
            if any(each.min() < 0 or each.max() > 1 for each in stimuli.values()):
                raise RepscopeError(
                    "The model does not say which input values are black and white, and its "
                    "stimuli leave 0 to 1. Give them as value_range."
                )
        return mapping.limits

    def batches(self, progress: Progress | None) -> Iterator[tuple[pd.DataFrame, Tensor]]:
        """A few lines of the table at a time, with their 8-bit frames' shown channels."""
        result, read, display = self._result, self._site, self.display
        dimension = str(result["window"].dims[0])
        labels = [name for name in (dimension, "unit_id", "unit_name", "source") if name in result]
        mapping = self._mapping

        def respond(inputs: Tensor) -> Tensor:
            return read(display.shown(display.levels(inputs)[0]).where(mapping.free, inputs))

        baseline = respond(mapping.blank[None])[0]
        for lines, inputs, scores in scored(
            result, self._lines, respond, read.batch_size, progress
        ):
            rows, (levels, clipped) = lines["row"].tolist(), display.levels(inputs)
            table = pd.DataFrame({name: result[name].to_numpy()[rows] for name in labels})
            table = table.join(lines.drop(columns="row").reset_index(drop=True))
            if dimension == "unit":
                table = table.assign(response=scores.numpy(), baseline=baseline[rows].numpy())
            else:
                table["distance"] = scores.numpy()
            yield table.assign(clipped=clipped.numpy()), levels[:, mapping.shown]


def _check_same(model: Model, made: dict[str, object]) -> None:
    record = json.loads(as_json(model.record()))
    if "signature" not in made:  # Its fingerprint was of another kind, so only its name can tell.
        hashes = ("fingerprint", "signature") if made["name"] == model.name else ()
        made = made | {name: record[name] for name in hashes}
    for name, what in IDENTITY.items():
        if not same(made.get(name), record[name]):
            raise RepscopeError(
                f"This is not the model that made the result: they differ in {what}. "
                "To show its stimuli to another model, use evaluate."
            )
