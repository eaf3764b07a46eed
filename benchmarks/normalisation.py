"""Does local normalisation give Tsai and Cox's gap in complexity, or their correlations?

Each variant of their random family gets the settings of `repscope reproduce tsai-cox`.

- `complexity` is that of the optima of four units in each network.
- `correlations` gives Spearman's rho of each population measure against accuracy, over the deep
  networks.

    python benchmarks/normalisation.py FACES complexity [--seeds 1000:1012] [--variants none/both]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import repscope as rs
from repscope.measures.units import complexity
from repscope.models.loading.random_networks import FAMILIES
from repscope.papers.tsai_cox import study
from repscope.papers.tsai_cox.findings import network_table
from repscope.process import keep_freed_memory
from repscope.studies.jobs import ChunkedJob, Job, parts_of
from repscope.synthesis.chunks import join

# At the input, and after each level.
VARIANTS = "none/none subtractive/none divisive/none both/none none/divisive none/both both/both"


def networks(family: str, variant: str, seeds: range) -> list[rs.Model]:
    first, later = ([None if kind == "none" else kind] for kind in variant.split("/"))
    drawn = replace(FAMILIES[family], input_norm=first, level_norm=later)
    shape = (1, study.SIDE, study.SIDE)
    return [
        rs.Model(drawn.draw(seed), shape, value_range=(-1, 1), name=f"random:{family}:{seed}")
        for seed in seeds
    ]


def complexities(paper: study.Reproduction, variant: str, seeds: range) -> str:
    cells = []
    for family in ("shallow", "deep"):
        found = [
            rs.optimal(model, units=range(4), images=paper.images).optimal.data
            for model in networks(family, variant, seeds)
        ]
        values = complexity(np.concatenate(found))
        cells.append(f"{family} {values.mean():.2f} ± {values.std():.2f}")
    return ", ".join(cells)


def result_of(job: Job | ChunkedJob) -> xr.Dataset:
    parts = list(parts_of(job, set()))
    return join(parts, "reference", []) if parts[1:] else parts[0]


def correlations(paper: study.Reproduction, variant: str, seeds: range) -> str:
    paper.models = {"deep": networks("deep", variant, seeds)}
    jobs = [job for job in paper.jobs() if "tuning" not in job.name]
    table = network_table(map(result_of, jobs))
    table = table.select_dtypes("number").dropna(axis=1)
    rhos = table.corr("spearman")["accuracy"].drop("accuracy")
    return pd.concat([table[["accuracy"]].mean(), rhos]).round(2).to_json()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("faces", type=Path)
    parser.add_argument("part", choices=["complexity", "correlations"])
    parser.add_argument("--seeds", default="1000:1012")
    parser.add_argument("--variants", nargs="*", default=VARIANTS.split())
    given = parser.parse_args()
    keep_freed_memory()
    paper = study.Reproduction(given.faces, networks=0)
    measure = complexities if given.part == "complexity" else correlations
    for variant in given.variants:
        print(
            variant, measure(paper, variant, range(*map(int, given.seeds.split(":")))), flush=True
        )


if __name__ == "__main__":
    main()
