"""Designs of existing images, labelled by their file names or by a table."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from repscope.errors import RepscopeError, unknown
from repscope.stimuli.design import Design
from repscope.stimuli.files import AnyPath, locate, shared_folders, short_names
from repscope.stimuli.image_folders import SUFFIXES, image_files
from repscope.stimuli.images import check_image, read_image, shared_bits
from repscope.stimuli.levels import factor_names, from_columns
from repscope.stimuli.tables import read_table

_MASK_FOLDERS = ("map", "maps", "mask", "masks")


def photos(
    folder: AnyPath,
    pattern: str | None = None,
    *,
    vary: str | Iterable[str] | None = None,
    bits: int | None = None,
) -> Design:
    """Photographs whose file names or folders give their levels.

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
        The extension may be left off. With no pattern, each subfolder is a level of ``class``,
        and any subfolders of those are the levels of ``object``.
    vary
        The factors to keep. By default, all that have more than one level.
    bits
        How many bits the camera used, for 16-bit files that do not say. By default the least of
        8, 10, 12, 14 and 16 that holds every image's values.

    Returns
    -------
    Design
        An observed set, whose `files` has each row's path.
    """
    files, name = without_masks(image_files(folder)), Path(folder).resolve().name
    if pattern is None:
        root = Path(folder).expanduser()
        if not (columns := folder_levels([file.relative_to(root).as_posix() for file in files])):
            raise unlabelled(folder)
        return _design(name, files, _choose(columns, vary), {}, bits)
    expression = _expression(pattern)
    with_suffix = Path(pattern).suffix.lower() in SUFFIXES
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
    return _design(name, list(matched), _choose(columns, vary), settings, bits)


def folder_levels(paths: Sequence[str]) -> dict[str, list[str]]:
    """The ``class`` and the ``object`` of each path, as far as all of them have such folders."""
    parts = [path.split("/")[:-1] for path in paths]
    # Folders that all share, such as images/, say nothing.
    start = shared_folders(parts)
    columns: dict[str, list[str]] = {}
    for end, name in zip(range(start + 1, min(map(len, parts)) + 1), ("class", "object")):  # noqa: B905
        columns[name] = ["/".join(each[start:end]) for each in parts]
    if "object" in columns and len(set(columns["object"])) == len(set(columns["class"])):
        del columns["object"]
    return columns


def unlabelled(source: object) -> RepscopeError:
    return RepscopeError(
        f"The images in {source} have no labels. Put each in the subfolder of its class, or give a "
        "pattern (--pattern) such as '{style}-{view}', or a table. For photographs without labels, "
        "use variations (--variations)."
    )


def table(
    path: AnyPath, *, vary: str | Iterable[str] | None = None, bits: int | None = None
) -> Design:
    """Images listed in a CSV file, with a ``path`` column and a column for each factor.

    Gaps and repeats are allowed. Levels are text. Every file is checked for damage.

    Parameters
    ----------
    path
        The table. The paths in it start from its own folder, unless they are absolute.
    vary
        The columns to use as factors. By default, all that have more than one level.
    bits
        As in `photos`.

    Returns
    -------
    Design
        An observed set, whose `files` has each row's path.
    """
    rows = read_table(path, "path")
    columns = _choose({name: rows[name].tolist() for name in rows if name != "path"}, vary)
    for name in columns:
        for line in rows.index[rows[name] == ""]:
            raise RepscopeError(
                f"Line {line} of {path} has no {name}: fill it in, or name the factors with vary "
                "(--vary)."
            )
    return _design(Path(path).stem, listed_files(path, rows), columns, {}, bits)


def listed_files(path: AnyPath, rows: pd.DataFrame) -> list[Path]:
    """The files in the ``path`` column of the table at `path`."""
    folder, files = Path(path).expanduser().absolute().parent, []
    for line, name in rows["path"].items():
        if not name:
            raise RepscopeError(
                f"Line {line} of {path} has no path: fill it in, or remove the row."
            )
        if (file := locate(folder, name)) is None:
            raise RepscopeError(
                f"Line {line} of {path} names {name}, but there is no such file "
                f"(paths start from {folder})."
            )
        files.append(file)
    return files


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
    name: str,
    files: list[Path],
    columns: Mapping[str, list[str]],
    settings: Mapping[str, Any],
    bits: int | None,
) -> Design:
    for file in files:
        check_image(file)
    options: dict[str, Any] = {
        "name": name,
        "settings": settings,
        "files": files,
        "row_names": short_names(files),
    }
    draw = partial(read_row, files, shared_bits(files, bits))
    return Design.observed(*from_columns(columns), draw, thread_safe=True, **options)


def read_row(files: Sequence[Path], bits: int, row: int) -> Image.Image:
    return read_image(files[row], bits)
