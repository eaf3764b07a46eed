"""Whatever users give as images, as a design: folders, lists, arrays, datasets and loaders."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate, default_convert

from repscope.errors import RepscopeError
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath, short_names, without_folders
from repscope.stimuli.image_folders import named_images
from repscope.stimuli.images import check_image, read_image, shared_bits
from repscope.stimuli.inputs import Inputs, Takes
from repscope.stimuli.levels import from_columns
from repscope.stimuli.photographs import (
    folder_levels,
    listed_files,
    read_row,
    table,
    unlabelled,
    without_masks,
)
from repscope.stimuli.tables import read_table

type Images = (
    AnyPath
    | Design
    | Image.Image
    | Sequence[Any]
    | np.ndarray
    | torch.Tensor
    | Dataset
    | DataLoader
)
_PROBES = 8
_CHECKED_FIRST = 2000  # files: a longer pass should not end on a damaged one


def as_design(images: Images, takes: Takes, labelled: bool = False) -> Design:
    """The images in their own order. If `labelled`, any subfolders or labels are factors."""
    if isinstance(images, Design):
        return images
    if isinstance(images, str | PathLike):
        is_table = Path(images).suffix.lower() == ".csv"
        return _table(images, labelled) if is_table else _folder(images, labelled)
    items = _Items([images] if isinstance(images, Image.Image) else images)
    probes = [items.image(row) for row in range(0, len(items), math.ceil(len(items) / _PROBES))]
    if np.asarray(probes[0]).tobytes() != np.asarray(items.image(0)).tobytes():
        raise RepscopeError(
            "This dataset gives another image each time that it is read: take the random steps "
            "out of its transform."
        )
    options: dict[str, Any] = {"name": "images", "row_names": items.names, "files": items.files}
    columns = items.labels() if labelled else {}
    kind = Inputs if _are_inputs(probes, takes, items.is_dataset) else Design
    design = _observed(kind, columns, items.image, thread_safe=not items.is_dataset, **options)
    design.workers = items.workers
    if isinstance(design, Inputs):
        design.takes = takes
    return design


def labelled_design(images: Images, takes: Takes) -> Design:
    """The same, for an analysis that needs factors."""
    design = as_design(images, takes, labelled=True)
    if design is not images and not design.is_labelled:
        raise unlabelled(images if isinstance(images, str | PathLike) else "this set")
    return design


def _table(path: AnyPath, labelled: bool) -> Design:
    rows = read_table(path, "path")
    if labelled and (rows.drop(columns="path").nunique() > 1).any():
        return table(path)
    files, names = listed_files(path, rows), rows["path"].tolist()
    return _files(Path(path).stem, files, _shareable(names, files), {})


def _shareable(names: list[str], files: list[Path]) -> list[str]:
    """The names as they were given, unless they lead from outside."""
    return names if names == list(map(without_folders, names)) else short_names(files)


def _folder(folder: AnyPath, labelled: bool) -> Design:
    named = named_images(folder)
    files = without_masks(list(named.values()))
    kept = set(files)
    names = [name for name, file in named.items() if file in kept]
    columns = folder_levels(names) if labelled else {}
    design = _files(Path(folder).resolve().name, files, names, columns)
    design.is_folder = True
    return design


def _files(name: str, files: list[Path], names: list[str], columns: Mapping[str, Any]) -> Design:
    for file in files if len(files) > _CHECKED_FIRST else ():
        check_image(file)
    options = {"name": name, "row_names": names, "files": files}
    return _observed(
        Design, columns, partial(read_row, files, shared_bits(files)), thread_safe=True, **options
    )


def _observed(
    kind: type[Design], columns: Mapping[str, Any], draw: Callable[[int], Any], **options: Any
) -> Design:
    if columns:
        return kind.observed(*from_columns(columns), draw, **options)
    return kind.listed(options["row_names"], draw, **options)


def _are_inputs(probes: list[Any], takes: Takes, is_dataset: bool) -> bool:
    """Whether these are a model's inputs, and not pictures that have yet to be made into them."""
    first = probes[0]
    if isinstance(first, Image.Image):
        return False
    is_picture = first.ndim == 2 or (first.ndim == 3 and first.shape[2] in (1, 3, 4))
    if first.shape not in (takes.shape, takes.frame) or (is_picture and first.dtype == np.uint8):
        if is_picture:
            return False
        raise RepscopeError(
            f"An image must be a Pillow image, a picture of shape (y, x, 3), or an input of shape "
            f"{takes.shape}, not an array of shape {first.shape}."
        )
    if first.dtype.kind != "f":
        raise RepscopeError(
            f"Inputs must be floats in the model's values, and pictures uint8, not {first.dtype}."
        )
    low, high = min(each.min() for each in probes), max(each.max() for each in probes)
    if (
        (is_dataset or is_picture)
        and 0 <= low < high <= 1
        and not np.allclose(takes.displayable.T, (0, 1))
    ):
        black, white = takes.displayable[:, 0]
        raise RepscopeError(
            f"These images' values lie from 0 to 1, but the model's inputs run from {black:.3g} "
            f"to {white:.3g}. Normalise them, or give them as Pillow images or as uint8."
        )
    return True


class _Items:
    """A list, an array, a dataset, or the part of a dataset that a loader reads."""

    def __init__(self, source: Any) -> None:
        loader = source if isinstance(source, DataLoader) else None
        source = source if loader is None else loader.dataset
        source = source.tolist() if isinstance(source, pd.Series | pd.Index) else source
        self._source: Any = source
        if isinstance(source, IterableDataset):
            raise RepscopeError(
                "An IterableDataset cannot be read by number: give a list of its items, as in "
                "list(itertools.islice(dataset, 1000))."
            )
        is_listed = hasattr(source, "__len__") and hasattr(source, "__getitem__")
        if not is_listed or isinstance(source, Mapping | pd.DataFrame):
            raise RepscopeError(
                "Give images as a folder, a design, a list, an array, a Dataset or a DataLoader, "
                f"not {type(source).__name__}."
            )
        self._numbers: Sequence[int] = range(len(source))
        self._collate: Callable[..., Any] | None = None
        self.workers = 0
        if loader is not None:
            # In the dataset's order, so that shuffling changes nothing.
            with torch.random.fork_rng(devices=[]):
                chosen: Any = loader.sampler
                if loader.batch_sampler is not None and loader.batch_size is None:
                    chosen = (number for batch in loader.batch_sampler for number in batch)
                self._numbers = sorted(set(map(int, chosen)))
            self.workers = loader.num_workers
            if loader.collate_fn not in (default_collate, default_convert):
                self._collate = loader.collate_fn
        if not self._numbers:
            raise RepscopeError("There are no images.")
        self.is_dataset = not isinstance(source, Sequence | np.ndarray | torch.Tensor)
        are_files = isinstance(source, Sequence) and isinstance(source[0], str | PathLike)
        self.files = list(map(Path, source)) if are_files else []
        names = _shareable([file.as_posix() for file in self.files], self.files)
        self.names = names or list(map(str, self._numbers))
        if are_files:  # as paths, they travel to a cluster's workers
            self._source = self.files
        self._bits = shared_bits(self.files) if are_files else None

    def __len__(self) -> int:
        return len(self._numbers)

    def image(self, row: int) -> Any:
        item = self._source[self._numbers[row]]
        # A loader's own way of joining items may be what makes the inputs.
        image = _parts(self._collate([item]))[0][0] if self._collate else _parts(item)[0]
        if isinstance(image, str | PathLike):
            return read_image(image, self._bits)
        if isinstance(image, Image.Image):
            return image
        if isinstance(image, torch.Tensor):
            image = (image.float() if image.is_floating_point() else image).numpy(force=True)
        image = np.asarray(image)
        is_planar = image.ndim == 3 and image.shape[0] in (1, 3, 4) and image.shape[2] > 4
        return image.transpose(1, 2, 0) if is_planar and image.dtype == np.uint8 else image

    def labels(self) -> dict[str, list[Any]]:
        """The factor ``class``, if each item has one label."""
        source, first = self._source, _parts(self._source[self._numbers[0]])[1]
        if first is None or np.ndim(first):
            return {}
        targets = getattr(source, "targets", ())  # which spares reading every image
        is_known = len(targets) == len(source) and getattr(source, "target_transform", None) is None
        label = targets.__getitem__ if is_known else partial(_label, source)
        labels = [np.asarray(label(number)).item() for number in self._numbers]
        classes = (getattr(source, "classes", None) or ()) if is_known else ()
        are_places = all(isinstance(each, int) and 0 <= each < len(classes) for each in labels)
        return {"class": [classes[each] for each in labels] if are_places else labels}


def _label(source: Any, number: int) -> Any:
    return _parts(source[number])[1]


def _parts(item: Any) -> tuple[Any, Any]:
    """An item's image, and its label or None."""
    if isinstance(item, Mapping):
        images = [item[key] for key in ("pixel_values", "image", "img") if key in item]
        if not images:
            raise RepscopeError(f"An item needs an image or pixel_values, not only {list(item)}.")
        return images[0], next((item[k] for k in ("label", "labels", "target") if k in item), None)
    image, label, *_ = (*item, None) if isinstance(item, tuple | list) else (item, None)
    return image, label
