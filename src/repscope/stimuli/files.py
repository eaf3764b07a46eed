"""Finding files, and telling whether they have changed."""

import glob
import hashlib
import unicodedata
from collections.abc import Collection, Iterable
from os import PathLike
from pathlib import Path

from repscope.errors import RepscopeError

AnyPath = str | PathLike[str]


def find_files(folder: AnyPath, suffixes: Collection[str] = (), kind: str = "files") -> list[Path]:
    """The files under `folder` that have one of `suffixes` (if any) in any letter case, sorted.

    A path to one file gives that file. `kind` names the files in the error for an empty folder.
    """
    root = Path(folder).expanduser()
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise RepscopeError(f"There is no file or folder {root}.")
    # Unlike Path.rglob, this skips hidden names and follows links to folders.
    paths = (root / name for name in glob.iglob("**/*", root_dir=root, recursive=True))  # noqa: PTH207
    wanted = (path for path in paths if not suffixes or path.suffix.lower() in suffixes)
    found = sorted(path for path in wanted if not path.is_dir())
    if not found:
        raise RepscopeError(f"There are no {kind} ({', '.join(suffixes) or 'at all'}) in {root}.")
    return found


def locate(folder: Path, name: str) -> Path | None:
    """The file that `name` means from `folder`, or None if there is none.

    Names written on Windows or macOS have backslashes, any letter case, or accents composed
    another way.
    """
    path = folder / name.replace("\\", "/")
    if path.is_file():
        return path
    found = Path(path.anchor)
    for part in path.relative_to(found).parts:
        if (found / part).exists():
            found /= part
            continue
        alike = [entry for entry in found.glob("*") if folded(entry.name) == folded(part)]
        if len(alike) != 1:
            return None
        found = alike[0]
    return found if found.is_file() else None


def folded(name: str) -> str:
    """A name without its letter case, and with its accents composed one way."""
    return unicodedata.normalize("NFC", name).casefold()


def content_hash(paths: Iterable[Path]) -> str:
    """One SHA-256 of the files' bytes, in order. Moving or renaming them does not change it."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
