"""A training run's checkpoints: which files they are, and the step of each."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from repscope.errors import RepscopeError
from repscope.models.loading.weights import WEIGHTS, holds_weights, stem
from repscope.stimuli.files import find_files

_NUMBER = r"(\d+(?:\.\d+)?)([km](?![a-z]))?"
# Where a checkpoint's name has its step, from the surest place to the least.
_STEPS = (
    rf"(?:step|iter(?:ation)?)s?[\W_]?{_NUMBER}",
    rf"(?:epoch|(?<![a-z])ep?)s?[\W_]?{_NUMBER}",
    rf"(?:checkpoint|ckpt)[\W_]?{_NUMBER}",
    rf"(?<![a-z\d.]){_NUMBER}$",
)


def checkpoint_files(places: Iterable[str], needs_steps: bool = True) -> list[Path]:
    """The weights that each file, folder or pattern names: in the order given, then of numbers.

    Of a folder, what a trainer keeps beside the weights is left out. So are copies such as best.pt,
    if the run `needs_steps` from its names.
    """
    files: list[Path] = []
    for place in places:
        path = Path(place).expanduser()
        matches = [path] if path.exists() else glob.glob(str(path))  # noqa: PTH207 (absolute)
        if not matches:
            raise RepscopeError(f"No checkpoint matches {place}.")
        found = [file for match in matches for file in find_files(match, WEIGHTS, "checkpoints")]
        if not path.is_file():
            found = [file for file in found if holds_weights(file)]
            numbered = [file for file in found if not _is_copy(file)]
            found = numbered if needs_steps and numbered else found
        files += sorted(found, key=lambda f: re.sub(r"\d+", lambda n: n[0].zfill(20), str(f)))
    if not files:
        raise RepscopeError(f"There are no checkpoints in {', '.join(places)}.")
    return files


def _is_copy(file: Path) -> bool:
    """Whether it has no step of its own, and is named as the best, the last or the final model."""
    name = file.name.lower()
    if re.search(r"best|last|latest|final|recovery", name):
        return _step(file) is None or "recovery" in name or not re.search(r"\d", name)
    return _step(file) is None and name in ("model.safetensors", "pytorch_model.bin")


def step_in(file: Path) -> float:
    """The step in a checkpoint's name, or else in its folder's, as in checkpoint-500/model.bin.

    Examples
    --------
    >>> [step_in(Path(name)) for name in ("resnet18_e3.pt", "epoch=2-step=900.ckpt", "20k.pt")]
    [3, 900, 20000]
    """
    if (step := _step(file)) is not None:
        return step
    raise RepscopeError(
        f"The name of {file} shows no step. Leave it out, as with --checkpoints 'run/step*.pt', "
        "or name each file and give --steps."
    )


def _step(file: Path) -> float | None:
    # A folder's bare number is more often a run's than a step.
    for name, patterns in ((stem(file), _STEPS), (file.parent.name, _STEPS[:-1])):
        for pattern in patterns:
            if found := re.search(pattern, name.lower()):
                step = float(found[1]) * {None: 1, "k": 1e3, "m": 1e6}[found[2]]
                return int(step) if step.is_integer() else step
    return None
