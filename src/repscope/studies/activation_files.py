"""Responses as files in a study's folder, with a result that says how they were made."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from repscope.analyses.activations import activations, file_name
from repscope.errors import RepscopeError
from repscope.models.model import Model
from repscope.results import stamp
from repscope.results.catalogue import ANALYSES
from repscope.results.files import result_name
from repscope.stimuli.design import Design
from repscope.studies.jobs import Job


def activations_job(
    folder: Path,
    overwrite: bool,
    model: Model,
    images: Design,
    layers: Sequence[str],
    **options: Any,
) -> Job:
    """The files go in a subfolder that is named like the result."""
    name = result_name("activations", model.name, images.name)
    files = {layer: f"{name}/{file_name(layer)}" for layer in dict.fromkeys(layers)}
    if (folder / f"{name}.nc").exists() and not overwrite:
        for file in (file for file in files.values() if not (folder / file).exists()):
            raise RepscopeError(
                f"{folder} holds these images' activations, but not {file}. Choose another folder, "
                "or write them again with --overwrite."
            )

    def write(**arguments: Any) -> xr.Dataset:
        arrays = list(activations(**arguments, output=folder / name, overwrite=overwrite).values())
        columns = {
            "file": list(files.values()),
            "axes": [",".join(array.dims) for array in arrays],
            "shape": [" x ".join(map(str, array.shape)) for array in arrays],
        }
        variables = {key: ("layer", np.array(own, object)) for key, own in columns.items()}
        labels = {"layer": np.array(list(files), object), "model": model.name}
        how = {"design": images.name, "images": images.size, "precision": arrays[0].precision}
        return stamp(
            xr.Dataset(variables, labels, how), "activations", {"model": model.record()} | options
        )

    arguments = {"model": model, "images": images, "layers": list(files)} | options
    return Job(name, write, arguments, ANALYSES["activations"].algorithm)
