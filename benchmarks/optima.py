"""How near `optimal` comes to the best response known for each unit of a fixed bench.

optima.json holds each case's energy, and each unit's best gain over the blank. `--improve` raises
those with long searches from new starts. Every third unit is held out: no constant of the search
was chosen on it. The target is for those alone: a median of 0.95, or 0.8 where the layer has no
cone, and no unit under one half whose status is "ok".

    python benchmarks/optima.py [--v4 FOLDER] [--effort NAME] [--improve SEED] [MODEL:LAYER ...]

FOLDER holds neuron0.pt and the other models of Cowley et al.'s session 190923.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd
import v4
from filelock import FileLock

import repscope as rs
from repscope.presentation.selection import spaced

BEST = Path(__file__).with_suffix(".json")
# The units of each layer, its target, and the steps of a long search.
LAYERS = {
    "resnet18:layer1": (12, 0.95, 4096),
    "resnet50:layer1": (12, 0.95, 4096),
    "resnet18:layer2": (12, 0.95, 2047),
    "resnet18:layer3": (6, 0.95, 2047),
    "resnet18:layer4": (6, 0.8, 2047),
    "mobilenetv3_small_100:blocks.4": (6, 0.8, 2047),
    "vit_tiny_patch16_224:blocks.5": (6, 0.8, 1024),
    "v4:output": (6, 0.8, 2047),
}


def searched(case: str, options: argparse.Namespace) -> pd.DataFrame:
    """A row for each space and unit, with its share of the best known gain."""
    (name, layer), (count, _, steps), rows = case.split(":"), LAYERS[case], []
    if name == "v4":
        models = [(v4.load(options.v4 / f"neuron{n}.pt"), None, [0]) for n in range(count)]
    else:
        model = rs.load(name)
        models = [(model, layer, spaced(model.layer(layer).shape[0], count))]
    effort = rs.Effort(tolerance=0, steps=steps) if options.improve else options.effort
    for space in ("pixel", "natural"):
        for model, layer, units in models:
            key = f"{model.name} {layer or 'output'} {space}"
            own = {"space": space, "effort": effort, "seed": options.improve, "keep": "optimal"}
            energy = json.loads(BEST.read_text()).get(key, {}).get("energy")
            result = rs.optimal(model, layer, units, energy=energy, **own)
            table = rs.table(result).assign(gain=lambda t: t["response"] - t["baseline"])
            rows.append(table.assign(share=table["gain"] / best_known(key, table)))
    return pd.concat(rows, ignore_index=True)


def best_known(key: str, table: pd.DataFrame) -> list[float]:
    """Any search that does better is written down."""
    with FileLock(Path(tempfile.gettempdir(), "repscope-optima.lock")):
        known = json.loads(BEST.read_text())
        own = known.setdefault(key, {"energy": float(table["energy"].iloc[0]), "gains": {}})
        for unit, gain in zip(table["unit"].map(str), table["gain"], strict=True):
            own["gains"][unit] = max(own["gains"].get(unit, 0), float(f"{gain:.4g}"))
        lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in sorted(known.items()))
        BEST.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return [own["gains"][str(unit)] for unit in table["unit"]]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--v4", type=Path)
    parser.add_argument("--effort", default="standard")
    parser.add_argument("--improve", type=int, default=0)
    options = parser.parse_args()
    print(
        "| layer | evaluations | median, other units | median, held out (target) "
        "| least that is ok | not ok |\n" + "| --- " * 6 + "|"
    )
    for case in options.cases or [each for each in LAYERS if options.v4 or "v4" not in each]:
        table = searched(case, options)
        held = table[table.index % 3 == 2]
        print(
            f"| {case.replace(':', ' ')} | {table['evaluations'].mean():.0f} "
            f"| {table['share'].drop(held.index).median():.2f} "
            f"| {held['share'].median():.2f} ({LAYERS[case][1]}) "
            f"| {held['share'][held['status'] == 'ok'].min():.2f} "
            f"| {(held['status'] != 'ok').sum()} of {len(held)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
