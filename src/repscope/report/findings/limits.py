"""What the searches measured, and what limits the words about them."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import pandas as pd
import xarray as xr

from repscope.inference.by_depth import Stage, latest, stages_by_model
from repscope.inference.contrasts import (
    MOST_PAIRED,
    TESTED,
    alike_windows,
    matched_stages,
    model_pairs,
)
from repscope.inference.measured import count
from repscope.report.findings.words import Finding, listing, place
from repscope.report.survey_layers import layers
from repscope.results import settings
from repscope.results.catalogue import MEASURED

STATUSES = ("ok", "silent", "unconverged")
# Two models show a stimulus alike, up to this ratio of its contrasts.
SAME_CONTRAST = 1.25
SAME_DEPTH = 0.25


def findings(results: Sequence[xr.Dataset]) -> Iterator[Finding]:
    if sentences := list(dict.fromkeys(_switched_off(results))):
        yield Finding("No control", " ".join(sentences))
    if sentences := list(_dead(latest(results))):
        yield Finding("Dead layers", " ".join(sentences))
    yield from _unpaired(latest(results))
    found = {analysis: stages_by_model(latest(results), analysis) for analysis in TESTED}
    stages = [stage for models in found.values() for stage in chain(*models.values())]
    if not stages:
        return
    unequal = [
        sentence
        for models in found.values()
        for a, b in model_pairs(list(models))
        for sentence in _unequal(models[a], models[b])
    ]
    if unequal:
        yield Finding(
            "What limits the comparison", " ".join(dict.fromkeys(unequal)), is_detail=True
        )
    sentences = [_census(analysis, models) for analysis, models in found.items() if models]
    sentences.append(
        "A ± is a 95% interval for a stage's mean, and each p is from a permutation test with "
        "Holm's correction. A search can stop short, most of all in deep layers, so each test "
        "takes the means as close together as the bounds of their searches allow."
    )
    if any(
        len({s.energy for s in own}) > 1 for models in found.values() for own in models.values()
    ):
        sentences.append(
            "The stages differ in energy and window, so a change with depth includes theirs."
        )
    yield Finding("What this rests on", " ".join(sentences), pd.DataFrame(map(_row, stages)), True)


def _unpaired(results: Sequence[xr.Dataset]) -> Iterator[Finding]:
    own = (x["model"] for x in results if "twin_of" not in x.coords)
    if len(names := {name for each in own for name in each.data.flat}) > MOST_PAIRED:
        text = (
            f"Each of the {len(names)} models is compared only with the first by name. For another "
            "pair, give rs.report.summary the results of those two."
        )
        yield Finding("Pairs of models", text, is_detail=True)


def _dead(results: Sequence[xr.Dataset]) -> Iterator[str]:
    for result in results:
        if result.attrs.get("analysis") == "survey" and "twin_of" not in result.coords:
            dead = [place(part["layer"].item()) for part in layers(result) if part["dead"].all()]
            if dead:
                yield f"In {result['model'].item()}, no image changes {listing(dead)}."


def _switched_off(results: Sequence[xr.Dataset]) -> Iterator[str]:
    for result in results:
        is_read = (
            result.attrs.get("analysis") in (*MEASURED, "factors")
            and "twin_of" not in result.coords
        )
        if is_read and (off := (model := settings(result).get("model", {})).get("switched_off")):
            yield (
                f"{model['name']} has {count(off, 'batch norm')} with no gain, as a new residual "
                "network does. Those branches add nothing, so its stages are shallower than a "
                "trained network's. For a control, use the trained model's shuffled twin."
            )


def _row(stage: Stage) -> dict[str, object]:
    names = {"analysis": stage.analysis, "model": stage.model, "layer": stage.layer}
    place = {"depth": stage.depth, "energy": stage.energy, "window": _window(stage)}
    return names | place | {name: int((stage.result["status"] == name).sum()) for name in STATUSES}


def _named(stage: Stage) -> str:
    return f"{place(stage.layer)} of {stage.model}"


def _window(stage: Stage) -> str:
    return "{} x {}".format(*stage.window)


def _census(analysis: str, models: dict[str, list[Stage]]) -> str:
    item, parts = MEASURED[analysis].item, []
    for model, stages in models.items():
        table = pd.DataFrame(map(_row, stages))
        totals = table[list(STATUSES)].sum()
        part = f"{totals.sum():,} at {count(len(stages), 'layer')} of {model}"
        if lost := [f"{totals[name]:,} {name}" for name in STATUSES[1:] if totals[name]]:
            empty = table.loc[table["ok"] == 0, "layer"].map(place).tolist()
            none = f", which leaves none at {listing(empty)}" if empty else ""
            part += f" ({listing(lost)} left out{none})"
        parts.append(part)
    return f"{item.capitalize()}s searched: {listing(parts)}."


def _unequal(a: Sequence[Stage], b: Sequence[Stage]) -> Iterator[str]:
    """Where two models were not measured alike, or could not be."""
    kind = "units" if a[0].item == "unit" else "populations"
    names = f"{a[0].model} and {b[0].model}"
    if not (pairs := matched_stages(a, b)):
        yield (
            f"The {kind} of {names} are not compared, as no two stages share their space, energy, "
            "angles and effort. Profiling them together gives them the same."
        )
        return
    paired = set(chain(*pairs))
    for own in (a, b):
        if spare := [place(stage.layer) for stage in own if stage not in paired]:
            yield f"Between {names}, nothing matches {listing(spare)} of {own[0].model}."
    one, other = max(pairs, key=lambda pair: abs(pair[0].depth - pair[1].depth))
    if abs(one.depth - other.depth) > SAME_DEPTH:
        yield (
            f"The stages match only roughly: {_named(one)} lies at a depth of "
            f"{one.depth:.2f}, and {_named(other)} at {other.depth:.2f}."
        )
    if unlike := [pair for pair in pairs if not alike_windows(*pair)]:
        small, large = max(
            (sorted(pair, key=lambda stage: math.prod(stage.window)) for pair in unlike),
            key=lambda pair: math.prod(pair[1].window) / math.prod(pair[0].window),
        )
        effect = (
            "The energy is the same, but a larger window lets it spread, or rest where the unit "
            "hardly looks, which can raise invariance. Complexity is not compared there."
            if kind == "units"
            else "The same energy gives their references other contrasts, so they are not compared."
        )
        yield (
            f"The {kind}' windows differ at {len(unlike)} of {count(len(pairs), 'matched stage')}, "
            f"most where {_named(small)} sees {_window(small)} pixels and "
            f"{_named(large)} sees {_window(large)}. {effect}"
        )
    if kind == "populations":
        for own in (a, b):
            if any(stage.made.get("mask") for stage in own if stage in paired):
                yield (
                    f"The populations of {own[0].model} were shown only part of their fields, "
                    "as a larger window would leave the same energy too faint."
                )
    faint, strong = sorted(pairs[0], key=lambda stage: stage.shown_energy)
    if (ratio := strong.shown_energy / faint.shown_energy) > SAME_CONTRAST:
        yield (
            f"Energy is in each model's own input values, so on a display the stimuli of "
            f"{strong.model} have {ratio:.1f} times the contrast of those of {faint.model}."
        )
