"""A stored result's stimuli: how they were presented, and showing them to a plain model."""

from collections.abc import Callable, Iterator

import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from repscope.models import devices
from repscope.models.graph.fields import is_noisy, plain_responses
from repscope.models.graph.layers import Site
from repscope.models.inputs import MAPPING, InputMapping
from repscope.models.model import Model, checked_model
from repscope.models.windows import Window
from repscope.presentation.fixed_energy import Aperture, FixedEnergy
from repscope.progress import Progress, counter
from repscope.results import settings
from repscope.results.stimuli import frames, listing

NOISY_REPEATS = 100


def mapping_of(result: xr.Dataset) -> InputMapping:
    """The input mapping of the model that made a result."""
    record = settings(result)["model"]
    return InputMapping.checked(**{name: record.get(name) for name in MAPPING})


def presentations(result: xr.Dataset) -> Iterator[FixedEnergy]:
    """That of each unit or reference."""
    space, mapping = settings(result)["space"], mapping_of(result)
    edges = result["window"].to_numpy().astype(int).reshape(len(result["window"]), 2, -1).tolist()
    for row, (corner, size) in enumerate(edges):
        window, mask = Window(tuple(corner), tuple(size)), None
        if "mask" in result:  # without its padding
            mask = window.inside(window).of(torch.tensor(result["mask"].to_numpy()[row]))
        yield FixedEnergy([Aperture(window, mask, float(result["energy"][row]))], space, mapping)


class PlainSite:
    """Reads one site of the plain module. With `channels`, only theirs."""

    @devices.measuring()
    def __init__(self, model: Model, site: Site, channels: list[int] | None = None) -> None:
        self._model, self._site, self._columns = checked_model(model), site, site.columns(channels)
        self.batch_size = devices.batch_size(model.device, 3 * max(model.trace.activation_bytes))
        self.is_noisy = is_noisy(model, self._once)

    @devices.measuring()
    def __call__(self, inputs: Tensor) -> Tensor:
        """Responses (input, unit), or a noisy model's mean responses."""
        repeats = NOISY_REPEATS if self.is_noisy else 1
        total = sum(self._once(inputs) for _ in range(repeats))
        return torch.as_tensor(total) / repeats

    def _once(self, inputs: Tensor) -> Tensor:
        parts = inputs.split(self.batch_size)
        responses = torch.cat([plain_responses(self._model, self._site, x).cpu() for x in parts])
        return responses[:, self._columns]


def scored(
    result: xr.Dataset,
    lines: pd.DataFrame,
    respond: Callable[[Tensor], Tensor],
    size: int,
    progress: Progress | None,
) -> Iterator[tuple[pd.DataFrame, Tensor, Tensor]]:
    """Some lines of a listing at a time, with their whole inputs and a number for each.

    That is its unit's response, or the distance of the responses from its reference's. `respond`
    gives those of the result's units or channels.
    """
    blank, count = mapping_of(result).blank.numpy(), counter(progress, len(lines))

    def batches(lines: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, Tensor]]:
        parts = (lines.iloc[first : first + size] for first in range(0, len(lines), size))
        return ((part, torch.from_numpy(frames(result, part, blank))) for part in parts)

    if has_goals := "reference" in result.dims:
        goals = torch.cat([respond(inputs) for _, inputs in batches(listing(result, "stimulus"))])
    for part, inputs in batches(lines):
        found, rows = respond(inputs), part["row"].tolist()
        scores = (found - goals[rows]).norm(dim=1) if has_goals else found[range(len(rows)), rows]
        yield part, inputs, scores
        count(len(part))
