"""Finding files, and telling whether they have changed."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from repscope.errors import RepscopeError
from repscope.stimuli.text import as_seen

AnyPath = str | os.PathLike[str]
# From the start of a path that is absolute or leads upwards, to its last separator.
_OUTSIDE = re.compile(r"(^|(?<=[=@])|(?<=^hf:)|(?<=^-\w))(?=~|(\.\.|[A-Za-z]:)?[/\\]).*[/\\](?=.)")


def find_files(folder: AnyPath, suffixes: Collection[str] = (), kind: str = "files") -> list[Path]:
    """The files under `folder` that have one of `suffixes` (if any) in any letter case, sorted.

    A path to one file gives that file. `kind` names the files in the error for an empty folder.
    """
    root = Path(folder).expanduser()
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise RepscopeError(f"There is no file or folder {root}.")
    found = sorted(
        path for path in _walk(root) if not suffixes or path.name.lower().endswith(tuple(suffixes))
    )
    if not found:
        raise RepscopeError(f"There are no {kind} in {root}.")
    for path in found:
        # Such a name would fail only when it is stored, after all the work.
        if (name := os.fsencode(path).decode(errors="backslashreplace")) != str(path):
            raise RepscopeError(f"The name {name} is not in UTF-8: rename it.")
    return found


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file that is not hidden. Links are followed, unless they lead back up."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError as error:  # Skipping it would silently leave its images out.
        raise RepscopeError(f"The folder {folder} cannot be read: {error.strerror}.") from error
    for entry in entries:
        if entry.is_dir():
            yield from _walk(folder / entry.name, above | {real})
        else:
            yield folder / entry.name


def locate(folder: Path, name: str) -> Path | None:
    """The file that `name` means from `folder`, or None if there is none.

    Names written on Windows or macOS have backslashes, any letter case, or accents composed
    another way.
    """
    path = folder / name.replace("\\", "/")
    if path.is_file():
        return path
    path = path.absolute()
    found = Path(path.anchor)
    for part in path.relative_to(found).parts:
        if (found / part).exists():
            found /= part
            continue
        alike = _spellings(found, found.stat().st_mtime_ns).get(folded(part), [])
        if len(alike) != 1:
            return None
        found = alike[0]
    return found if found.is_file() else None


@lru_cache(maxsize=256)
def _spellings(folder: Path, modified: int) -> dict[str, list[Path]]:
    """A folder's entries by folded name. Kept, as every row of a table may ask."""
    entries: dict[str, list[Path]] = {}
    for entry in folder.glob("*"):
        entries.setdefault(folded(entry.name), []).append(entry)
    return entries


def folded(name: str) -> str:
    """A name as it looks, without its letter case."""
    return as_seen(name).casefold()


def without_folders(text: str) -> str:
    """An argument with any path from outside cut to its last part, as the rest may name a person.

    Examples
    --------
    >>> [without_folders(x) for x in ("/home/ann/m.csv", "net@~/run/5.pt", "photos/cats")]
    ['.../m.csv', 'net@.../5.pt', 'photos/cats']
    """
    return _OUTSIDE.sub(".../", text)


def shared_folders(paths: Sequence[Sequence[str]]) -> int:
    """How many of their first parts they have in common."""
    alike = (len(set(parts)) == 1 for parts in zip(*paths, strict=False))
    return sum(takewhile(bool, alike))


def short_names(files: Sequence[Path]) -> list[str]:
    """Each file's path from the folder that they all lie under, or else from their own folders."""
    parts = [Path(os.path.abspath(file.expanduser())).parts for file in files]  # noqa: PTH100
    shared = shared_folders([each[:-1] for each in parts])
    # Any higher, and a name could hold the user's.
    home = Path.home().parts
    return [
        "/".join(each[max(shared, len(home) if each[: len(home)] == home else 1) :])
        for each in parts
    ]


def content_hash(paths: Iterable[Path]) -> str:
    """One SHA-256 of the files' bytes, in order. Moving or renaming them does not change it."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
