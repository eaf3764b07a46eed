"""Do the bounds of a layer's mean measures hold the means of a search ten times as long?

A case is one measure of one layer, at one effort and seed. The targets: the bounds hold in nine
cases of ten; at standard effort they are at most 0.1 apart in layer1 and layer2; and the half angle
is within 10% of the long search's. The long searches take an hour, so FOLDER keeps them.

    python benchmarks/convergence.py [ANALYSIS:MODEL:LAYER:COUNT ...] [--folder FOLDER] [--seeds 1]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
import xarray as xr

import repscope as rs
from repscope.presentation.selection import spaced
from repscope.results.catalogue import ANALYSES
from repscope.search.effort import EFFORTS

CASES = (
    "tuning:resnet18:layer1:8",
    "tuning:resnet18:layer2:4",
    "tuning:resnet18:layer3:3",
    "tuning:resnet18:layer4:2",
    "tuning:vit_tiny_patch16_224:blocks.5:2",
    "population:resnet18:layer1:4",
    "population:resnet18:layer2:2",
    "population:resnet18:layer3:1",
)


def searched(case: str, effort: rs.Effort, seed: int, folder: Path) -> xr.Dataset:
    """A population's references are those of seed 0, whatever the seed of its search."""
    path = folder / f"{case.replace(':', '-')}-{effort.steps}-{seed}.nc"
    if not path.exists():
        analysis, name, layer, count = case.split(":")
        model, earlier = rs.load(name), sorted(folder.glob(f"{case.replace(':', '-')}-*.nc"))
        options = {"like": rs.open(earlier[0])} if earlier else {}
        options |= {"effort": effort, "seed": seed, "keep": "optimal"}
        if analysis == "tuning":
            items = spaced(model.layer(layer).shape[0], int(count) + 1)[1:]
        else:
            items, options["seed"] = int(count), 0
        rs.save(getattr(rs, analysis)(model, layer, items, **options), path)
    return rs.open(path)


def compared(case: str, effort: str, seed: int, folder: Path) -> pd.DataFrame:
    both = ((EFFORTS[effort], seed), (EFFORTS[effort].longer(10), 0))
    short, long = (rs.table(searched(case, *each, folder)) for each in both)
    ok = (short["status"] == "ok") & (long["status"] == "ok")
    short, long = (table[ok].mean(numeric_only=True) for table in (short, long))
    return pd.DataFrame(
        {"case": case, "effort": effort, "measure": name, "value": short[name], "long": long[name]}
        | {end: short[f"{name}_{end}"] for end in ("low", "high")}
        | {"evaluations": short["evaluations"]}
        for name in ANALYSES[case.split(":")[0]].measures
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.mkdtemp()))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    table = pd.concat(
        compared(case, effort, seed, options.folder)
        for case in options.cases
        for effort in ("quick", "standard")
        for seed in (options.seeds if case.startswith("tuning") else [0])
    )
    table["holds"] = table["long"].between(table["low"], table["high"])
    print(table.round(3).to_string(index=False))
    print(
        table.groupby([table["case"].str.partition(":")[0], "effort"])["holds"].agg(["sum", "size"])
    )


if __name__ == "__main__":
    main()
