"""What a result says about how it was made."""

import json
import os
import shlex
import sys
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr

from repscope.errors import RepscopeError
from repscope.results.dataset import as_result
from repscope.stimuli.files import without_folders

FORMAT_VERSION = 1
LIBRARIES = ("repscope", "torch", "timm", "numpy", "scipy", "xarray")


@cache
def _versions() -> str:
    return json.dumps({name: version(name) for name in LIBRARIES})


def as_json(settings: Mapping[str, Any]) -> str:
    """Settings as they are stored, with arrays as lists."""
    return json.dumps(settings, default=lambda array: array.tolist())


def stamp(dataset: xr.Dataset, analysis: str, settings: Mapping[str, Any]) -> xr.Dataset:
    """Mark a dataset as a result of `analysis`, made with `settings`."""
    return as_result(dataset).assign_attrs(
        analysis=analysis,
        format_version=FORMAT_VERSION,
        # One JSON string, as netCDF attributes cannot hold None, booleans or nesting.
        settings=as_json(settings),
        versions=_versions(),
    )


def with_command(result: xr.Dataset) -> xr.Dataset:
    """The result with this process's command line, if the process is the repscope command."""
    marked, program = result.copy(), Path(sys.argv[0])
    marked.attrs.pop("command", None)  # that of a run which this one continues
    if program.stem == "repscope" or program.parts[-2:] == ("repscope", "__main__.py"):
        line = shlex.join(["repscope", *map(without_folders, sys.argv[1:])])
        marked.attrs["command"] = os.fsencode(line).decode(errors="backslashreplace")
    return marked


def settings(result: xr.Dataset) -> dict[str, Any]:
    """The settings that made a result, the model's input mapping and fingerprint among them."""
    if "settings" not in result.attrs:
        raise RepscopeError("This dataset is not a repscope result: it has no settings.")
    return json.loads(result.attrs["settings"])
