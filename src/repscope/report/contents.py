"""A folder's results, read for the page, and gathered by layer for its browsers."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xarray as xr

from repscope import results
from repscope.inference.by_depth import without_earlier
from repscope.report import explorer, style, survey_layers, unit_data

EXPLORED = ("tuning", "optimal", "population")  # searches whose units or references can be opened
PICTURED = (*EXPLORED, "visualize")
# The bytes of searches' pictures in a page of up to that many results: one model's profile.
ALLOWANCE, PROFILE_FILES = 8e6, 12
LEAST_ALLOWANCE, MOST_ALLOWANCE = 0.3e6, 8e6
FOR_PHOTOGRAPHS = 6e6  # of all the surveys


@dataclass
class Content:
    """A result without its searches' stimuli, and those as pictures for each of its `layers`."""

    result: xr.Dataset
    layers: list[dict[str, Any]] = field(default_factory=list)
    photographs: list[Any] = field(default_factory=list)


def is_twin(result: xr.Dataset) -> bool:
    return "twin_of" in result.coords


def current(found: Collection[xr.Dataset]) -> list[xr.Dataset]:
    """Without the twins, and without checkpoints before the last."""
    return [each for each in without_earlier(found) if not is_twin(each)]


def allowances(numbers: dict[Path, xr.Dataset]) -> dict[Path, float]:
    """Each result's bytes of pictures: more for a large one, and more in all for several models."""
    shown = set(map(id, current(numbers.values())))
    kinds = {file: result.attrs["analysis"] for file, result in numbers.items()}
    surveys = [f for f in numbers if kinds[f] == "survey" and id(numbers[f]) in shown]
    weights = {f: math.sqrt(f.stat().st_size + 1) for f in numbers if kinds[f] in PICTURED}
    total = (
        ALLOWANCE * math.sqrt(max(len(weights) / PROFILE_FILES, 1)) / (sum(weights.values()) or 1)
    )
    each = {f: min(max(total * x, LEAST_ALLOWANCE), MOST_ALLOWANCE) for f, x in weights.items()}
    return dict.fromkeys(numbers, 0.0) | each | {f: FOR_PHOTOGRAPHS / len(surveys) for f in surveys}


def read(file: Path, allowance: float, each_whole: Callable[[xr.Dataset], None]) -> Content:
    """`each_whole` is given the result while it has its stimuli."""
    each_whole(result := results.open(file))
    analysis, content = result.attrs["analysis"], Content(result)

    def add(part: xr.Dataset, kind: str, data: Any) -> None:
        where = {"order": style.place_in_order(part), "file": file.name, "kind": kind}
        content.layers.append(unit_data.about(part) | where | {"data": data})

    if analysis == "survey" and allowance:
        content.photographs = unit_data.photographs(result, allowance)
        for part in survey_layers.layers(result):
            add(part, "survey", unit_data.surveyed(part) | {"file": file.name})
    elif analysis == "survey" and is_twin(result) and "tolerance" in result:
        for part in survey_layers.layers(result):
            own = part.assign_coords(model=result["twin_of"].item())
            add(own, "twin", unit_data.median_tolerances(part))
    elif analysis == "invert":
        for part in style.by_depth(result):
            add(part, "inversion", unit_data.inverted(part))
    elif analysis in PICTURED:
        for part in (parts := style.by_depth(result)):
            if analysis == "visualize":
                add(part, "pictures", unit_data.drawn(part, allowance / len(parts)))
            else:
                data = explorer.layer_data(part, allowance / len(parts)) | {"file": file.name}
                add(part, "references" if analysis == "population" else "search", data)
        stimuli = [name for name, array in result.items() if {"y", "x"} <= set(array.dims)]
        content.result = result.drop_vars(stimuli)
    return content


def entries(contents: Collection[Content], scenes: Sequence[xr.Dataset]) -> dict[str, list[Any]]:
    """For the browsers of units and of references, an entry for each layer or search."""
    layers = sorted((x for each in contents for x in each.layers), key=lambda x: x["order"])
    twins = {(x["model"], x["layer"]): x["data"] for x in layers if x["kind"] == "twin"}
    by_layer: dict[tuple[str, ...], dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for each in layers:
        by_layer[each["model"], each["layer"], each["fingerprint"]][each["kind"]].append(
            each["data"]
        )
    found: dict[str, list[Any]] = {"unit": [], "reference": []}
    for (model, layer, fingerprint), own in by_layer.items():
        about = {"model": model, "layer": layer, "fingerprint": fingerprint}
        found["reference"] += [about | {"search": each} for each in own["references"]]
        for index in range(max(len(own[kind]) for kind in ("search", "survey", "pictures"))):
            kinds = (kind for kind in ("search", "survey", "pictures", "inversion") if own[kind])
            entry: dict[str, Any] = {x: own[x][min(index, len(own[x]) - 1)] for x in kinds}
            units = sorted({unit for part in entry.values() for unit in part.get("numbers", ())})
            entry |= {"numbers": units, "scenes": unit_data.scenes(about, units, scenes)}
            found["unit"].append(about | entry | {"twin": twins.get((model, layer))})
    return found
