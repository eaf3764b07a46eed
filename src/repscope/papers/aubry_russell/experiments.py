"""The paper's sets of images."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from repscope.errors import RepscopeError, unknown
from repscope.stimuli.design import Design
from repscope.stimuli.image_folders import image_files
from repscope.stimuli.mesh_designs import meshes as scenes
from repscope.stimuli.photographs import photos as photographs
from repscope.stimuli.shapes import colors, rectangles, squares

CLASSES = ("chair", "car", "sofa", "toilet", "bed")
MESH_FACTORS = ("rotation", "position", "scale", "lighting", "foreground", "background")
PARTS = ("colors", "rectangles", "squares", *MESH_FACTORS, "eth80", "neighbors")
# Photographs are taken from several heights.
_ELEVATIONS = {"elevation": [0, 15, 30]}
# These factors' levels are themselves a grid, with this many axes.
_AXES = {"position": 2, "foreground": 3, "background": 3}


@dataclass(frozen=True)
class Sizes:
    """How far to cut the experiments down. None leaves one whole.

    Parameters
    ----------
    styles
        Meshes in a class.
    grid
        Style against each factor but rotation is cut to this many styles, by about this many levels
        over the same range. Rotation stays whole, as its dimensions depend on its size.
    squares
        Images of the squares' 15,625.
    views
        Views of a class that its photographs are compared with.
    """

    styles: int | None = None
    grid: int | None = None
    squares: int | None = None
    views: int | None = None


@dataclass(frozen=True)
class Experiment:
    """One set of images. With `photos`, it is searched for their neighbours."""

    part: str
    design: Design
    category: str = ""
    samples: int | None = None
    photos: tuple[Path, ...] = ()

    @property
    def images(self) -> int:
        """How many a model is shown."""
        return (self.samples or self.design.size) + len(self.photos)


def experiments(
    meshes: Path | None,
    eth80: Path | None,
    photos: Path | None,
    sizes: Sizes,
    only: Collection[str] = (),
) -> list[Experiment]:
    """The experiments that these folders allow, or `only` some of the `PARTS`."""
    missing = {"eth80": eth80 is None, "neighbors": photos is None}
    for part in only:
        if part not in PARTS:
            raise unknown("part", part, PARTS)
        if missing.get(part):
            folder = "--eth80" if part == "eth80" else "--queries"
            raise RepscopeError(f"The part {part} needs a folder: give it with {folder}.")
    parts = [part for part in PARTS if part in only or not only]
    found = [
        Experiment("colors", colors()),
        Experiment("rectangles", rectangles()),
        Experiment("squares", squares(), samples=_sample(squares(), sizes.squares)),
    ]
    found = [experiment for experiment in found if experiment.part in parts]
    classes = _classes(meshes)
    for factor in (part for part in parts if part in MESH_FACTORS):
        styles, levels = sizes.styles, {}
        if sizes.grid and factor != "rotation":
            styles = min(sizes.grid, styles or sizes.grid)
            levels = {factor: _thinned(factor, sizes.grid)}
        for kind, source in classes.items():
            found.append(Experiment(factor, _rendered(kind, source, styles, factor, levels), kind))
    if eth80 is not None and "eth80" in parts:
        found += _eth80(eth80)
    if photos is not None and "neighbors" in parts:
        for kind, files in _albums(photos, classes).items():
            design = _rendered(kind, classes[kind], sizes.styles, "rotation", _ELEVATIONS)
            found.append(Experiment("neighbors", design, kind, _sample(design, sizes.views), files))
    return found


def _sample(design: Design, wanted: int | None) -> int | None:
    """At least enough to show each level twice, or None if the whole grid is no more."""
    count = design.size if wanted is None else max(wanted, 2 * max(design.shape))
    return count if count < design.size else None


def _subfolders(root: Path) -> list[Path]:
    if not root.is_dir():
        raise RepscopeError(f"There is no folder {root}.")
    return sorted(path for path in root.glob("[!.]*") if path.is_dir())


def _classes(root: Path | None) -> dict[str, Path | str]:
    """Where each class's meshes come from."""
    if root is None:
        return {kind: f"{kind}s" for kind in CLASSES}
    folders = {path.name.casefold().removesuffix("s"): path for path in _subfolders(root)}
    if not folders.keys() & set(CLASSES):
        raise RepscopeError(f"{root} has no subfolder named {', '.join(CLASSES[:-1])} or bed.")
    return {kind: folders[kind] for kind in CLASSES if kind in folders}


def _thinned(factor: str, count: int) -> list[Any]:
    """About `count` of a factor's levels, evenly spread, with both ends of each axis."""
    levels, axes = scenes("chairs", [factor]).factors[factor], _AXES.get(factor, 1)
    side = round(len(levels) ** (1 / axes))
    kept = (
        np.linspace(0, side - 1, np.clip(round(count ** (1 / axes)), 2, side)).round().astype(int)
    )
    places = np.arange(len(levels)).reshape([side] * axes)
    return [levels[place] for place in places[np.ix_(*[kept] * axes)].flat]


def _rendered(
    kind: str, source: Path | str, styles: int | None, factor: str, levels: dict[str, Any]
) -> Design:
    vary = list(dict.fromkeys(["style", factor, *levels]))
    design = scenes(source, vary, levels=levels, styles=styles)
    if design.shape[0] < 2:
        raise RepscopeError(f"{source} holds one mesh, and style needs at least two.")
    design.name = f"{kind}s" if design.files else f"built-in {kind}s"
    return design


def _eth80(root: Path) -> Iterator[Experiment]:
    layout = "a folder for each category, with files such as apple/apple1/apple1-022-090.png"
    if not (categories := _subfolders(root)):
        raise RepscopeError(f"{root} must hold {layout}.")
    for folder in categories:
        design = photographs(folder, "{style}-{view}", vary=["style", "view"])
        if min(design.shape) < 2:
            raise RepscopeError(f"{folder} has only one object or view: ETH-80 has {layout}.")
        design.name = f"ETH-80 {folder.name}"
        yield Experiment("eth80", design, folder.name)


def _albums(root: Path, classes: Collection[str]) -> dict[str, tuple[Path, ...]]:
    """Each class's photographs: those in a folder with its name as a word, such as car_side."""
    albums: dict[str, list[Path]] = {kind: [] for kind in classes}
    for file in image_files(root):
        folders = f"{root.resolve().name}/{file.relative_to(root).parent}".casefold()
        for kind in classes:
            if re.search(rf"(?<![a-z]){kind}s?(?![a-z])", folders):
                albums[kind].append(file)
    if not any(albums.values()):
        raise RepscopeError(
            f"No photograph in {root} is in a folder named after a class ({', '.join(classes)})."
        )
    return {kind: tuple(files) for kind, files in albums.items() if files}
