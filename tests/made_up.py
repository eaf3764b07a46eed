"""Results with chosen values, and no search behind them."""

import numpy as np
import xarray as xr

from repscope.measures import TRANSFORMATIONS
from repscope.results import stamp
from repscope.results.catalogue import ANALYSES


def searched(model, layer, depth, analysis="tuning", energy=10.0, side=9, status="ok", **measures):
    """A stage with these measures. The others are constant."""
    count = len(next(iter(measures.values())))
    item = "unit" if analysis == "tuning" else "reference"
    values = dict.fromkeys(ANALYSES[analysis].measures, np.full(count, 0.4)) | measures
    variables = {name: (item, np.asarray(column, float)) for name, column in values.items()}
    variables["energy"] = (item, np.full(count, energy))
    variables["status"] = (item, np.broadcast_to(status, count).astype(object))
    variables["window"] = ((item, "edge"), np.tile([0, 0, side, side], (count, 1)))
    if analysis == "population":
        variables["source"] = (item, [f"{number}.png" for number in range(count)])
    coords = {item: range(count), "model": model, "layer": layer, "depth": depth}
    made = {"model": {"name": model, "fingerprint": model}, "space": {"name": "pixel"}}
    return stamp(xr.Dataset(variables, coords), analysis, made | {"angles": [0.3]})


def course(means, model="net", measure="selectivity", count=8, noise=0.02, seed=0, **options):
    """Stages named s0, s1 and so on, whose units scatter about these means."""
    rng, depths = np.random.default_rng(seed), np.linspace(0.1, 0.9, len(means))
    return [
        searched(model, f"s{n}", depth, **options, **{measure: rng.normal(mean, noise, count)})
        for n, (mean, depth) in enumerate(zip(means, depths, strict=True))
    ]


def explaining(result, **shares):
    """A stage whose units' invariant sets these transformations explain."""
    count = result.sizes["unit"]
    jitter = np.linspace(0, 0.01, count)[:, None]
    each = np.array([shares.get(name, 0.0) for name in TRANSFORMATIONS]) + jitter
    return result.assign_coords(transformation=list(TRANSFORMATIONS)).assign(
        explained=(("unit", "transformation"), each),
        unexplained=("unit", 1 - each.max(1)),
        explained_chance=("unit", np.full(count, 0.01)),
    )


def scenes(model="net", margin=None, **shares):
    """Each factor's share in layers s0, s1 and so on: exact, or sampled with this margin."""
    table = np.array([*shares.values(), 1 - np.sum(list(shares.values()), 0)]).T
    ends = {} if margin is None else {"share_low": table - margin, "share_high": table + margin}
    variables = {name: (("layer", "term"), x) for name, x in ({"share": table} | ends).items()}
    coords = {"layer": [f"s{n}" for n in range(len(table))], "term": [*shares, "residual"]}
    coords |= {"model": model, "depth": ("layer", np.linspace(0.1, 0.9, len(table)))}
    result = xr.Dataset(variables, coords, {"design": "chairs", "images": 500})
    return stamp(result, "factors", {"design": {"name": "chairs"}})


def decoded(scores, twin, margin=0.05):
    """The accuracy of five classes in layers s0, s1 and so on, and in the twin's."""
    both, variables = ("layer", "term"), {}
    for name, values in (("accuracy", scores), ("accuracy_shuffled", twin)):
        for end, step in (("", 0), ("_low", -margin), ("_high", margin)):
            variables[name + end] = (both, np.array(values)[:, None] + step)
    variables["chance"] = (both, np.full((len(scores), 1), 0.2))
    variables |= {"kind": ("term", ["category"]), "held_out": ("term", ["stimuli"])}
    coords = {"layer": [f"s{n}" for n in range(len(scores))], "term": ["class"], "model": "net"}
    coords["depth"] = ("layer", np.linspace(0.1, 0.9, len(scores)))
    result = xr.Dataset(variables, coords, {"design": "digits"})
    return stamp(result, "decode", {"design": {"name": "digits"}})


def at_step(result, step):
    return result.assign_coords(model=f"{result.model.item()} step {step}", step=step)
