"""Designs of existing images, labelled by their file names or by a table."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from repscope.errors import RepscopeError, unknown
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath, locate
from repscope.stimuli.images import SUFFIXES, check_image, image_files, read_image
from repscope.stimuli.levels import factor_names
from repscope.stimuli.tables import read_table

_MASK_FOLDERS = ("map", "maps", "mask", "masks")


def photos(folder: AnyPath, pattern: str, *, vary: str | Iterable[str] | None = None) -> Design:
    """Photographs whose file names give their levels.

    Gaps and repeats are allowed. A ``maps`` or ``masks`` folder whose files are named after the
    photographs beside it is skipped. Any other image that does not match is left out, with a
    warning. Every file is checked for damage.

    Parameters
    ----------
    folder
        Searched with its subfolders.
    pattern
        The end of each path, with ``{factor}`` for a level and ``*`` for text to ignore:
        ``"{style}-{view}"`` or ``"{category}/*_{view}"``. Each takes as little as it can, from the
        left, so the first reads ``cow1-022-090.jpg`` as style ``cow1`` and view ``022-090``.
        The extension may be left off.
    vary
        The factors to keep. By default, all that have more than one level.

    Returns
    -------
    Design
        An observed set, whose `files` has each row's path.
    """
    expression = _expression(pattern)
    with_suffix = Path(pattern).suffix.lower() in SUFFIXES
    files = without_masks(image_files(folder))
    matches = {
        path: expression.search((path if with_suffix else path.with_suffix("")).as_posix())
        for path in map(Path.absolute, files)
    }
    matched = {path: match for path, match in matches.items() if match}
    left_out = [path for path in matches if path not in matched]
    if not matched:
        raise RepscopeError(
            f"No image in {folder} matches {pattern!r}: their names look like {files[0].name}."
        )
    if left_out:
        warnings.warn(
            f"{len(left_out)} of {len(files)} images do not match {pattern!r} and are left out, "
            f"such as {left_out[0]}.",
            stacklevel=2,
        )
    columns = {name: [match[name] for match in matched.values()] for name in expression.groupindex}
    settings = {"pattern": pattern, "left_out": len(left_out)}
    return _design(Path(folder).resolve().name, list(matched), _choose(columns, vary), settings)


def table(path: AnyPath, *, vary: str | Iterable[str] | None = None) -> Design:
    """Images listed in a CSV file, with a ``path`` column and a column for each factor.

    Gaps and repeats are allowed. Levels are text. Every file is checked for damage.

    Parameters
    ----------
    path
        The table. The paths in it start from its own folder, unless they are absolute.
    vary
        The columns to use as factors. By default, all that have more than one level.

    Returns
    -------
    Design
        An observed set, whose `files` has each row's path.
    """
    source = Path(path).expanduser().absolute()
    rows = read_table(path, "path")
    columns = _choose({name: rows[name].tolist() for name in rows if name != "path"}, vary)
    for name in ["path", *columns]:
        if len(empty := rows.index[rows[name] == ""]):
            raise RepscopeError(
                f"Line {empty[0]} of {path} has no {name}: fill it in, or "
                + ("remove the row." if name == "path" else "name the factors with vary (--vary).")
            )
    files = []
    for line, name in rows["path"].items():
        file = locate(source.parent, name)
        if file is None:
            raise RepscopeError(
                f"Line {line} of {path} names {name}, but there is no such file "
                f"(paths start from {source.parent})."
            )
        files.append(file)
    return _design(source.stem, files, columns, {})


def _expression(pattern: str) -> re.Pattern[str]:
    names: list[str] = []
    pieces = []
    for piece in re.split(r"(\{[^{}]*\}|\*)", pattern.replace("\\", "/")):
        if piece in ("*", "{}"):
            pieces.append("[^/]*?")
        elif piece.startswith("{") and piece.endswith("}"):
            name = piece[1:-1]
            if not name.isidentifier():
                raise RepscopeError(f"Name a factor with letters, digits and _, not {piece}.")
            pieces.append(f"(?P={name})" if name in names else f"(?P<{name}>[^/]+?)")
            names.append(name)
        else:
            pieces.append(re.escape(piece))
    if not names:
        raise RepscopeError(f"The pattern {pattern!r} names no factor, as '{{style}}-*' would.")
    return re.compile("/" + "".join(pieces) + "$", re.IGNORECASE)


def without_masks(files: list[Path]) -> list[Path]:
    """Leave out the files of a ``masks`` folder that are named after the photographs beside it."""
    stems = defaultdict(set)
    for path in files:
        stems[path.parent].add(path.stem)

    def is_mask(path: Path) -> bool:
        # The name alone is not enough: "masks" could be a category of photographs.
        return path.parent.name.lower() in _MASK_FOLDERS and any(
            path.stem[: end + 1] in stems[path.parent.parent] for end in range(len(path.stem))
        )

    return [path for path in files if not is_mask(path)]


def _choose(
    columns: Mapping[str, list[str]], vary: str | Iterable[str] | None
) -> dict[str, list[str]]:
    """The columns that are factors."""
    if vary is not None:
        spelling = {name.casefold(): name for name in columns} | {name: name for name in columns}
        chosen = {}
        for name in factor_names(vary):
            column = spelling.get(name, spelling.get(name.casefold()))
            if column is None:
                raise unknown("factor", name, columns)
            chosen[column] = columns[column]
        return chosen
    varying = {name: cells for name, cells in columns.items() if len(set(cells)) > 1}
    if not varying:
        raise RepscopeError("These images have no factor with more than one level.")
    for name, cells in varying.items():
        if len(varying) > 1 and len(set(cells)) == len(cells):
            raise RepscopeError(
                f"Every image has its own {name}, which would explain all the variance by itself: "
                f"name the factors with vary (--vary), from {', '.join(varying)}."
            )
    return varying


def _design(
    name: str, files: list[Path], columns: Mapping[str, list[str]], settings: Mapping[str, Any]
) -> Design:
    factors = {factor: sorted(set(cells), key=_counting_order) for factor, cells in columns.items()}
    cells = np.empty((len(files), len(factors)), int)
    for axis, (factor, levels) in enumerate(factors.items()):
        index = {level: i for i, level in enumerate(levels)}
        cells[:, axis] = [index[level] for level in columns[factor]]
    for file in files:
        check_image(file)
    draw = partial(_read_row, files)
    return Design.observed(
        factors, cells, draw, name=name, thread_safe=True, settings=settings, files=files
    )


def _counting_order(level: str) -> tuple[list[Any], str]:
    """Sorts -30 before -10, 0.25 before 0.5, and cow2 before cow10."""
    parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", level)
    return [float(part) if i % 2 else part for i, part in enumerate(parts)], level


def _read_row(files: Sequence[Path], row: int) -> Image.Image:
    return read_image(files[row])
