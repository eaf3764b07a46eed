"""The responses themselves, as a labelled array and as files."""

import math
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import xarray as xr

from repscope.errors import RepscopeError
from repscope.models.class_names import first_name
from repscope.models.devices import measuring
from repscope.models.graph.layers import Layer, Position
from repscope.models.model import Model, checked_model
from repscope.presentation.passes import Layers, Pass
from repscope.presentation.recordings import level_table
from repscope.presentation.trials import Trials
from repscope.progress import Progress, counter
from repscope.results import atomic, write_csv, writing
from repscope.results.files import result_name
from repscope.stimuli.files import AnyPath
from repscope.stimuli.image_sets import Images, as_design

TABLE = "stimuli.csv"
IN_MEMORY = 2**28  # bytes: more responses than this wait in a temporary file


@measuring()
def activations(
    model: Model,
    images: Images,
    layers: Layers = None,
    *,
    position: Position = None,
    preprocess: bool = False,
    output: AnyPath | None = None,
    overwrite: bool = False,
    precision: str = "float32",
    progress: Progress | None = None,
) -> Any:
    """Show images to a model, and give its responses.

    Parameters
    ----------
    images
        A folder, a CSV table with a ``path`` column, a design, a list of files or Pillow images,
        an array, or a torch Dataset or DataLoader. Pictures are uint8, or (y, x, 3) floats from 0
        to 1. Floats in the model's input shape are taken as its inputs, and are shown as they are.
    layers
        One name, by default the model's output, or a list of them.
    position
        "cls", "mean" or (row, column) gives one value for each unit. By default it has them all.
    preprocess
        Use the model's own resize and crop, instead of resizing images whole.
    output, overwrite
        A folder in which to write LAYER.npy for each layer, and stimuli.csv with a row for each
        image, and whether to replace files of those names.
    precision
        "auto" runs a long job in faster arithmetic, if a check finds that close. The values are
        stored as float32 either way.
    progress
        Called with the images done and their total.

    Returns
    -------
    xarray.DataArray
        (stimulus, unit), and then row and column, or token, for a whole layer. Its coordinates
        give each stimulus's ``image`` and levels. A list of layers gives a dict of these. Large
        arrays stay on disk, and are read as they are used.

    Examples
    --------
    >>> model = Model(lambda x: x.mean((2, 3)), input_shape=(3, 4, 4))
    >>> activations(model, [np.full((8, 8, 3), (255, 0, 0), np.uint8)]).values
    array([[1., 0., 0.]], dtype=float32)
    """
    design = as_design(images, checked_model(model).mapping, labelled=True)
    trials, table = Trials.up_to(design, design.size), level_table(design)
    show = Pass.of(model, layers, position, preprocess=preprocess)
    shapes = [(len(trials), *layer.shape) for layer in show.layers]
    paths = _paths(output, show.layers, overwrite) if output is not None else []
    size = 4 * sum(map(math.prod, shapes))
    if paths or size > IN_MEMORY:
        _check_room(paths[0].parent if paths else Path(tempfile.gettempdir()), size)
    show = replace(show.at_precision(precision, trials), count=counter(progress, len(trials)))
    with ExitStack() as stack:
        if paths:
            files = [stack.enter_context(stack.enter_context(atomic(x)).open("wb+")) for x in paths]
        elif size > IN_MEMORY:
            stack.enter_context(writing("a temporary file"))
            files = [
                stack.enter_context(tempfile.TemporaryFile(prefix="repscope-")) for _ in shapes
            ]
        else:
            files = []
        stores: list[Any] = list(map(_File, files, shapes)) or [
            np.empty(shape, np.float32) for shape in shapes
        ]
        numbers = trials.numbers
        for first, drawn, _, responses in show(trials):
            for store, values in zip(stores, responses, strict=True):
                store[numbers[first : first + len(drawn)]] = values.cpu().float().numpy()
        arrays = [] if paths else [x.mapped() if isinstance(x, _File) else x for x in stores]
    if paths:
        write_csv(table, paths[0].parent / TABLE)
        arrays = [np.load(path, mmap_mode="c") for path in paths]
    how = {"model": model.name, "precision": show.forward.precision}
    found = {
        layer.name: _labelled(values, layer, table).assign_attrs(how)
        for layer, values in zip(show.layers, arrays, strict=True)
    }
    return found.popitem()[1] if layers is None or isinstance(layers, str) else found


def file_name(layer: str) -> str:
    return f"{result_name(layer)}.npy"


class _File:
    """A .npy file that takes rows in any order, and keeps none in memory."""

    def __init__(self, file: IO[bytes], shape: tuple[int, ...]) -> None:
        header = {"descr": np.dtype(np.float32).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        self._file, self._shape, self._start = file, shape, file.tell()

    def __setitem__(self, numbers: np.ndarray, rows: np.ndarray) -> None:
        for number, row in zip(numbers.tolist(), rows, strict=True):
            self._file.seek(self._start + number * row.nbytes)
            self._file.write(np.ascontiguousarray(row).data)

    def mapped(self) -> np.ndarray:
        self._file.flush()
        return np.memmap(self._file, np.float32, "c", self._start, self._shape)


def _paths(output: AnyPath, layers: Sequence[Layer], overwrite: bool) -> list[Path]:
    folder = Path(output).expanduser()
    paths = [folder / file_name(layer.name) for layer in layers]
    if len({path.name.casefold() for path in paths}) < len(paths):
        raise RepscopeError("Two of these layers would have one file name: write them apart.")
    for path in (path for path in (*paths, folder / TABLE) if path.exists() and not overwrite):
        raise RepscopeError(f"{path} exists. Choose another folder, or replace it with overwrite.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return paths


def _check_room(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise RepscopeError(
            f"These responses take {size / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} free. "
            'Pool them with position="mean", or take fewer layers.'
        )


def _labelled(values: np.ndarray, layer: Layer, table: pd.DataFrame) -> xr.DataArray:
    places = {1: ["token"], 2: ["row", "column"], 3: ["frame", "row", "column"]}.get(
        values.ndim - 2
    )
    places = ["frame"] if len(layer.grid) == 1 else places
    axes = ["stimulus", "unit", *(places or [f"axis_{n}" for n in range(2, values.ndim)])]
    labels: dict[str, Any] = {"unit": np.arange(layer.shape[0]), "layer": layer.name}
    for name, column in table.items():
        labels[f"{name}_level" if name in (*axes, "layer") else str(name)] = (
            "stimulus",
            column.to_numpy(),
        )
    if layer.ids:
        labels["unit_id"] = ("unit", list(layer.ids))
    if layer.names:
        labels["unit_name"] = ("unit", np.array(list(map(first_name, layer.names)), object))
    return xr.DataArray(values, labels, axes, layer.name)
