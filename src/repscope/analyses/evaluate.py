"""Do the stimuli found for one model work on another?"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from repscope.errors import RepscopeError
from repscope.measures import populations
from repscope.measures import units as measures
from repscope.models.class_names import first_name, named
from repscope.models.devices import measuring
from repscope.models.graph.layers import Layer, Position, site
from repscope.models.inputs import InputMapping
from repscope.models.model import Model, checked_model
from repscope.presentation.natural import NaturalImages
from repscope.presentation.objectives import median_distance
from repscope.presentation.selection import Ids, Numbers, Units, choose_units
from repscope.presentation.stored import PlainSite, mapping_of, presentations, scored
from repscope.progress import Progress
from repscope.results import settings, stamp
from repscope.results.catalogue import ANALYSES
from repscope.results.stimuli import corners_of, listing
from repscope.results.tables import unit_names
from repscope.stimuli.image_sets import Images
from repscope.synthesis.units import ROUNDING

# The variable that holds the responses to each kind of stimulus.
RESPONSES = {
    "invariant_path": "invariance_curve",
    "selective_path": "selectivity_curve",
    "invariant_set": "invariant_set_response",
    "selective_set": "selective_set_response",
    "diverse_set": "diverse_set_response",
    "natural_top": "natural_response",
    "inversion": "inversion_mismatch",
}


@measuring()
def evaluate(
    result: xr.Dataset,
    model: Model,
    layer: str | None = None,
    units: Units = None,
    *,
    position: Position = None,
    images: Images | None = None,
    progress: Progress | None = None,
) -> xr.Dataset:
    """Show a result's stimuli to another model, as the same pictures in its own input values.

    Parameters
    ----------
    result
        Of `optimal`, `visualize`, `tuning`, `diverse`, `population` or `invert`.
    layer, position
        By default the result's. In another layer, or with another size of input, the position
        is by default the centre.
    units
        This model's unit for each of the result's, in order. By default the one with the same id,
        or else class name, or else number. For a population, the channels to read.
    images
        For a population or inversions: the natural images of its search, if they were your own.

    Returns
    -------
    xarray.Dataset
        Over the result's units or references.

        - ``response``, ``baseline``: this model's, to the optimum or picture and to the blank.
        - ``transfer``: its gain over the blank, divided by the searched model's. It assumes that
          both respond on one scale.
        - ``status``: "silent" where the optimum does not drive this model's unit.
        - The curves and the sets' responses, normalised by this model's response to the optimum, so
          they can pass 1.
        - ``invariance``, ``selectivity``: the areas of those curves. A search of this model would
          find better paths.
        - ``natural_response``: to the result's top natural images.
        - ``source_response``, ``source_invariance`` and so on: the result's own values.

    Notes
    -----
    For a population, the curves and ``mismatch`` come from the distance to this model's responses
    to each reference.
    """
    lines, made, source = listing(result), settings(result), mapping_of(result)
    target = checked_model(model).layer(made["layer"] if layer is None else layer)
    is_alike = target.name == made["layer"] and model.mapping.frame[1:] == source.frame[1:]
    if position is None and (is_alike or isinstance(made["position"], str)):
        position = made["position"] or None
    place, is_population = site(target, position), "reference" in result.dims
    if is_population:
        natural = _natural_images(made, source, images)
        chosen = made["units"] if target.name == made["layer"] else None
        chosen = units if units is not None else chosen and Numbers(chosen)
        numbers = None if chosen is None else choose_units(chosen, target)
    elif place.position == "all":
        raise RepscopeError('A unit has one position: give (row, column), "cls" or "mean".')
    else:
        numbers = _matched(result, units, target)
    read = PlainSite(model, place, numbers)

    def view(inputs: Tensor) -> Tensor:
        return read(converted(inputs, source, model.mapping))

    scores = torch.cat(
        [part for *_, part in scored(result, lines, view, read.batch_size, progress)]
    )
    if is_population:
        scores /= _scales(result, source, natural, view)[lines["row"].tolist()]
    lines["score"], found = scores.numpy(), {}
    for kind, own in lines.groupby("kind"):
        found[kind] = corners_of(result, str(kind)) * np.nan
        found[kind].data.reshape(len(found[kind]), -1)[own["row"], own["index"]] = own["score"]
    if is_population:
        measured = _of_population(result, found)
    else:
        response = found.pop(ANALYSES[result.attrs["analysis"]].centre)
        baseline = response.copy(data=view(source.blank[None])[0].numpy())
        measured = _of_units(result, response, found, baseline).assign(
            matched_unit=("unit", numbers)
        )
    before = {f"source_{name}": result[name] for name in measured if name in result}
    if unit_names(result):
        measured["unit_name"] = result["unit_name"]
    labels = {"model": model.name, "layer": target.name, "depth": target.depth}
    labels |= {"source_model": made["model"]["name"], "source_layer": made["layer"]}
    record: dict[str, Any] = {
        "model": model.record(),
        "layer": target.name,
        "position": place.position,
    }
    record |= {"units": numbers, "source": made, "algorithm": ANALYSES["evaluate"].algorithm}
    return stamp(measured.assign(before).assign_coords(labels), "evaluate", record)


def converted(inputs: Tensor, source: InputMapping, target: InputMapping) -> Tensor:
    """One model's inputs as another's: the same light, unclipped, and resized whole."""
    if source.frame == target.frame and source.shown == target.shown:
        if np.array_equal(source.displayable, target.displayable):
            return inputs
        (low, high), (black, white) = source.limits, target.limits
        return (black + (white - black) * (inputs - low) / (high - low)).where(
            target.free, target.blank
        )
    fits = not source.has_time or source.frame[1:-2] == target.frame[1:-2]
    if not (source.takes_pictures and target.takes_pictures and fits):
        raise RepscopeError(f"Inputs of shape {source.shape} cannot be made into {target.shape}.")
    light = source.light(inputs).movedim(1, -1)
    return target.from_pictures(light.expand(*light.shape[:-1], 3).numpy())


def _matched(result: xr.Dataset, units: Units, layer: Layer) -> list[int]:
    if units is None and "unit_id" in result.coords and layer.ids:
        units = Ids(result["unit_id"].to_numpy().tolist())
    elif units is None and unit_names(result) and layer.names:
        # A number whose class has the same name is kept, as two classes can share one.
        pairs = unit_names(result).items()
        names = dict(enumerate(map(first_name, layer.names)))
        try:
            units = Numbers(
                n if names.get(n) == name else named(name, layer.names) for n, name in pairs
            )
        except RepscopeError as error:
            raise RepscopeError(
                f"The classes do not match by name, so give units=. {error}"
            ) from None
    numbers = choose_units(Numbers(result["unit"].data) if units is None else units, layer)
    if len(numbers) != result.sizes["unit"]:
        raise RepscopeError(
            f"units must name a different unit for each of the result's {result.sizes['unit']}, "
            f"not {len(numbers)}."
        )
    return numbers


def _of_units(
    result: xr.Dataset,
    response: xr.DataArray,
    found: dict[Any, xr.DataArray],
    baseline: xr.DataArray,
) -> xr.Dataset:
    gain = response - baseline
    own_gain = result["response"] - result["baseline"]
    # Only the highest response is meant to drive a unit.
    driven = (gain > ROUNDING * abs(baseline)) | (settings(result).get("goal", "max") != "max")
    measured = xr.Dataset({"response": response, "baseline": baseline})
    measured["transfer"] = gain / own_gain.where((result["status"] != "silent") & (own_gain != 0))
    measured["status"] = xr.where(driven, "ok", "silent").astype(object)
    for kind, values in found.items():
        is_raw = kind == "natural_top"
        measured[RESPONSES[kind]] = values if is_raw else (values - baseline) / gain.where(driven)
    if "invariant_path" in found:
        angles = result["angle"].to_numpy().tolist()
        for name in ("invariance", "selectivity"):
            area = getattr(measures, name)(measured[f"{name}_curve"].to_numpy(), angles)
            measured[name] = ("unit", area)
    return measured


def _of_population(result: xr.Dataset, found: dict[Any, xr.DataArray]) -> xr.Dataset:
    del found["stimulus"]
    measured = xr.Dataset({"mismatch": found["inversion"].mean(found["inversion"].dims[1:])})
    for kind, distances in found.items():
        measured[RESPONSES[kind]] = distances if kind == "inversion" else np.exp(-distances)
    if "invariant_path" in found:
        angles = result["angle"].to_numpy().tolist()
        kept, lost = (
            populations.mean_fitness(measured[f"{name}_curve"].to_numpy(), angles)
            for name in ("invariance", "selectivity")
        )
        measured = measured.assign(
            invariance=("reference", kept), selectivity=("reference", 1 - lost)
        )
    return measured.assign_coords(source=result["source"])


def _natural_images(
    made: dict[str, Any], mapping: InputMapping, images: Images | None
) -> NaturalImages:
    natural = NaturalImages(mapping, images)
    if made.get("own_images") and natural.record()["images"] != made["images"]:
        raise RepscopeError(
            "This result's distances are measured against your own natural images. Give the same "
            "ones again, as images= (--images)."
        )
    return natural


def _scales(
    result: xr.Dataset, mapping: InputMapping, natural: NaturalImages,
    view: Callable[[Tensor], Tensor],
) -> Tensor:  # fmt: skip
    """For each reference, the median distance between natural patches when shown as it is."""
    by_energy = {}
    for shown in presentations(result):
        if shown.energies[0] not in by_energy:
            stimuli = shown.as_shown(natural.unrelated(shown.frame), 0)
            inputs = mapping.blank + shown.frame.within(mapping.window, stimuli)
            by_energy[shown.energies[0]] = median_distance(view(inputs))
    if not all(scale > 0 for scale in by_energy.values()):
        raise RepscopeError("This layer gives NaN, or the same response to every natural image.")
    return torch.tensor([by_energy[energy] for energy in result["energy"].data.tolist()])
