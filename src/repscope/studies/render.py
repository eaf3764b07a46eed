"""A design's images as files, with their table and a contact sheet."""

from pathlib import Path

import numpy as np
import pandas as pd

from repscope import results
from repscope.errors import RepscopeError
from repscope.presentation.passes import drawn_in_batches
from repscope.presentation.trials import Trials
from repscope.progress import Progress
from repscope.report.markup import file_of
from repscope.report.thumbnails import contact_sheet
from repscope.results.ownership import write_own
from repscope.stimuli.design import Design
from repscope.stimuli.images import as_picture, thumbnail
from repscope.studies.folder import Folder

TABLE, SHEET = "images.csv", "sheet.png"
ROWS, COLUMNS = 8, 12


def render(
    design: Design,
    folder: Path,
    samples: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> tuple[int, Path]:
    """Write images/NUMBER.png, images.csv and a sheet. Give the number of images, and the sheet."""
    folder = folder.expanduser()
    trials = Trials.of(design, samples, seed)
    if "path" in design.names:
        raise RepscopeError("No factor can be called 'path', which is the table's first column.")
    if any(file.resolve().is_relative_to((folder / "images").resolve()) for file in design.files):
        raise RepscopeError(f"These stimuli are read from {folder}: choose another folder.")
    with Folder(folder).held():
        if not overwrite and ((folder / TABLE).exists() or any(folder.glob("images/*"))):
            raise RepscopeError(
                f"{folder} holds images already. Choose another folder, or add --overwrite."
            )
        # The table goes first and comes last, so that a stopped run cannot be taken for whole.
        for file in [folder / TABLE, *folder.glob(f"images/{6 * '[0-9]'}.png")]:
            file.unlink(missing_ok=True)
        return len(trials), _write(design, trials, folder, progress)


def _write(design: Design, trials: Trials, folder: Path, progress: Progress | None) -> Path:
    (folder / "images").mkdir(exist_ok=True)
    paths = [f"images/{index:06d}.png" for index in range(len(trials))]

    def write(index: int) -> int:
        picture = as_picture(trials[index])
        with results.writing(folder / paths[index]):
            picture.save(folder / paths[index], compress_level=3)
        return index + 1

    for written in drawn_in_batches(write, len(paths), 16, ahead=design.thread_safe):
        if progress:
            progress(written[-1], len(paths))
    labels = zip(design.labels.items(), trials.cells.T, strict=True)
    levels = pd.DataFrame({name: np.array(texts)[cells] for (name, texts), cells in labels})
    rows = [
        [(thumbnail(trials[i], 128), list(levels.iloc[i])) for i in row]
        for row in _sheet_rows(trials)
    ]
    sheet = write_own(folder / SHEET, file_of(contact_sheet(rows), "png", 150))
    levels.insert(0, "path", paths)
    results.write_csv(levels, folder / TABLE)
    return sheet


def _sheet_rows(trials: Trials) -> list[np.ndarray]:
    """Evenly spaced images, with a row for each of some levels of the first factor."""
    first = trials.cells[:, 0]
    if len(np.unique(first)) * 2 > len(first):
        chosen = _spaced(np.arange(len(first)), ROWS * COLUMNS)
        return np.split(chosen, range(COLUMNS, len(chosen), COLUMNS))
    levels = _spaced(np.unique(first), ROWS)
    return [_spaced(np.flatnonzero(first == level), COLUMNS) for level in levels]


def _spaced(values: np.ndarray, most: int) -> np.ndarray:
    count = min(len(values), most)
    return values[np.arange(count) * len(values) // count]
