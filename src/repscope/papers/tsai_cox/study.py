"""The paper's experiments, as jobs."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from repscope.analyses import faces
from repscope.analyses.population import Population
from repscope.analyses.tuning import Tuning
from repscope.errors import RepscopeError, unknown
from repscope.models.loading.load import load
from repscope.models.model import Model
from repscope.papers.tsai_cox import findings
from repscope.papers.tsai_cox.rotation import rotation_control
from repscope.presentation.selection import spaced
from repscope.progress import Bars
from repscope.results import stamp
from repscope.results.catalogue import ANALYSES
from repscope.results.files import result_name
from repscope.search.paths import PAPER_ANGLES
from repscope.stimuli.pairs import read_pairs
from repscope.studies.folder import Folder
from repscope.studies.jobs import ChunkedJob, Executor, Job, Outcome, run_jobs

# What the paper leaves open. docs/tsai-cox.md says how each was chosen, on seeds from 1000 up.
SIDE, CROP, STRIDE, SMOOTHNESS = 64, 0.6, 4, 1.0
UNITS, REFERENCES = 32, 16
OPTIMISERS = ("gradient", "cma")
PATCH_FACES = 1000  # the faces that patches are cut from
EXAMPLE_UNITS, EXAMPLE_REFERENCES = 4, 3
PICTURED = ("invertibility", "invariance_alignment", "selectivity_alignment")
# Rough shares of the time, for the progress bar.
COSTS = {"shallow": 1.0, "deep": 5.0}


class Reproduction:
    """Networks `random:deep:K` and `random:shallow:K` for K from 0, and what is asked of each.

    Without a `folder` of faces, only the units are measured, on the bundled photographs.
    The `optimiser` "cma" is the paper's, at its budget.
    """

    def __init__(
        self,
        folder: Path | None = None,
        pairs: Path | None = None,
        networks: int = 100,
        effort: str = "standard",
        seed: int = 0,
        device: str | None = None,
        optimiser: str = "gradient",
        units: int = UNITS,
    ) -> None:
        if optimiser not in OPTIMISERS:
            raise unknown("optimiser", optimiser, OPTIMISERS)
        if folder is None and pairs is not None:
            raise RepscopeError("A pairs file needs its folder of faces: give --faces too.")
        self.pairs, self.images = None, None
        if folder is not None:
            self.pairs = read_pairs(folder, pairs).in_grey((SIDE, SIDE), CROP)
            grey = np.asarray(self.pairs.images)
            chosen = torch.from_numpy(grey[spaced(len(grey), PATCH_FACES), None])
            self.images = faces.standardised(chosen.float()).numpy()
        self.seed, self._effort, self._optimiser = seed, effort, optimiser
        self._units = units
        self._search: dict[str, Any] = {
            "images": self.images,
            "effort": effort,
            "seed": seed,
            "angles": PAPER_ANGLES,
        }
        how: dict[str, Any] = {"device": device, "gradients": optimiser == "gradient"}
        self.models = {
            family: [
                load(f"random:{family}:{number}", input_shape=(1, SIDE, SIDE), **how)
                for number in range(networks)
            ]
            for family in ("deep", "shallow")
        }

    def jobs(self) -> list[Job | ChunkedJob]:
        """The long ones first, so that workers finish together."""
        jobs: list[Job | ChunkedJob] = []
        for family, models in self.models.items():
            for model in models:
                search, cost = {"model": model, "keep": "optimal", **self._search}, COSTS[family]
                units = search | {"units": spaced(model.layer().shape[0], self._units)}
                jobs.append(ChunkedJob(_name("tuning", model), Tuning, units, cost))
                if self.pairs is None:
                    continue
                task = {"model": model, "folder": self.pairs, "standardise": True, "stride": STRIDE}
                algorithm = ANALYSES["faces"].algorithm
                jobs.append(Job(_name("faces", model), faces.faces, task, algorithm, cost))
                if family == "deep":
                    search = search | {"references": REFERENCES, "smoothness": SMOOTHNESS}
                    jobs.append(ChunkedJob(_name("population", model), Population, search, cost))
        return jobs

    def run(
        self, folder: Folder, executor: Executor | None = None, bar: Bars | None = None
    ) -> tuple[xr.Dataset, Outcome]:
        """Do what is not stored yet, then write the tests and the summary, tsai-cox.nc."""
        outcome = run_jobs(self.jobs(), folder, executor, bar)
        stored = {name: folder.read(name) for name in outcome.finished}

        def results(analysis: str, family: str) -> dict[Model, xr.Dataset]:
            names = {model: _name(analysis, model) for model in self.models[family]}
            return {model: stored[name] for model, name in names.items() if name in stored}

        units = {family: results("tuning", family) for family in findings.FAMILIES}
        if min(map(len, units.values())) < 2:
            outcome.check()
        networks = findings.network_table(stored.values())
        tests = findings.tests(units, networks, self.seed)
        for name, test in tests.items():
            folder.write(f"tests/{name}", test)
        rotations = [rotation_control(model, result) for model, result in units["shallow"].items()]
        summary = findings.summary(units, networks, tests, rotations)

        examples = self._examples(networks, units)
        shown = run_jobs(list(dict.fromkeys(examples.values())), folder, executor, bar)
        made = {
            "networks": len(self.models["deep"]),
            "faces": self.pairs and self.pairs.digest,
            "choices": {"side": SIDE, "crop": CROP, "stride": STRIDE, "smoothness": SMOOTHNESS},
            "effort": self._effort,
            "optimiser": self._optimiser,
            "units": self._units,
            "seed": self.seed,
            "failed": list(outcome.failures),
            "tests": list(tests),
            "examples": {k: job.name for k, job in examples.items() if job.name in shown.finished},
        }
        summary = stamp(summary, "tsai_cox", made)
        folder.write("tsai-cox", summary)
        return summary, Outcome(
            outcome.finished + shown.finished, outcome.failures | shown.failures
        )

    def _examples(
        self, networks: pd.DataFrame, units: dict[str, dict[Model, xr.Dataset]]
    ) -> dict[str, ChunkedJob]:
        """Searches that keep all their stimuli, for the few networks that figures 3 and 6 show."""
        by_name = {model.name: model for models in self.models.values() for model in models}
        made: dict[str, ChunkedJob] = {}

        def job(kind: type[Tuning | Population], name: str, **options: Any) -> ChunkedJob:
            arguments = {"model": by_name[name], **self._search, **options}
            file = f"examples/{result_name(kind.analysis, name)}"
            return made.setdefault(file, ChunkedJob(file, kind, arguments))

        examples = {}
        for family, measured in units.items():
            accuracy = networks.loc[[model.name for model in measured], "accuracy"]
            best = accuracy.fillna(0).idxmax()  # without faces, the first
            chosen = spaced(by_name[best].layer().shape[0], min(EXAMPLE_UNITS, self._units))
            examples[family] = job(Tuning, best, units=chosen)
        for measure in PICTURED if networks["invertibility"].count() else ():
            # Lower alignment is better.
            merit = networks[measure] * (1 if measure == "invertibility" else -1)
            for verdict, name in (("good", merit.idxmax()), ("bad", merit.idxmin())):
                examples[f"{verdict} {measure}"] = job(
                    Population, name, references=EXAMPLE_REFERENCES, smoothness=SMOOTHNESS
                )
        return examples


def _name(analysis: str, model: Model) -> str:
    return f"networks/{result_name(analysis, model.name)}"
