"""Tables, pages and figures in a user's folder, which never replace a file of the user's.

A hidden list in each folder has a hash of everything that repscope wrote there.
"""

import hashlib
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from repscope.results.files import WriteError, atomic

LIST = ".repscope"
Recognise = Callable[[bytes], bool]  # whether content that is not in the list is ours even so


def write_own(path: Path, content: bytes, recognise: Recognise | None = None) -> Path:
    """Write to `path`, or beside it if the file there is another's, was edited, or is in use."""
    for number in count():
        mark = f"-repscope{number if number > 1 else ''}" if number else ""
        target = path.with_stem(path.stem + mark)
        if target.exists() and not is_own(target, recognise):
            continue
        try:
            with atomic(target) as draft:
                draft.write_bytes(content)
                # First, so that whatever a kill leaves behind is in the list.
                with (target.parent / LIST).open("ab") as listed:
                    listed.write(_line(target, content))
        except WriteError as error:
            # Windows refuses to replace a file that is open, as in Excel.
            if isinstance(error.__cause__, PermissionError) and target.exists():
                continue
            raise
        break
    if target != path:
        warnings.warn(
            f"{path} is not as repscope wrote it, or is open in another program. It is left as it "
            f"is, and {target.name} is written beside it.",
            stacklevel=2,
        )
    return target


def is_own(file: Path, recognise: Recognise | None = None) -> bool:
    try:
        content = file.read_bytes()
    except OSError:
        return False
    listed = file.parent / LIST
    is_listed = listed.exists() and _line(file, content) in listed.read_bytes()
    return is_listed or bool(recognise and recognise(content))


def remove_own(file: Path, recognise: Recognise | None = None) -> None:
    """Delete a file, unless it is another's, was edited, or is in use."""
    with suppress(PermissionError):
        if is_own(file, recognise):
            file.unlink()


def _line(file: Path, content: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(file.name) + content).hexdigest()[:24].encode() + b"\n"
