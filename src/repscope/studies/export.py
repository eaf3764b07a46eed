"""A result's stimuli as image files, with the response predicted for each."""

import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import torch
import xarray as xr
from PIL import Image
from torch import Tensor

from repscope import results
from repscope.errors import RepscopeError
from repscope.models import devices
from repscope.models.model import Model
from repscope.presentation.display import Displayed
from repscope.progress import Progress
from repscope.results.provenance import as_json
from repscope.studies.folder import Folder, unit_file_name

TABLE, SCALE, BLANK, IMAGES = "stimuli.csv", "display.json", "blank.png", "stimuli"


@devices.measuring()
def export(
    result: xr.Dataset,
    model: Model,
    folder: str | os.PathLike[str],
    *,
    kinds: Iterable[str] | str | None = None,
    gamma: float = 1.0,
    value_range: tuple[float, float] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Write a result's stimuli as full-frame, 8-bit PNGs on one scale, and a table of them.

    Parameters
    ----------
    result, model
        The result of any search, such as `tuning`, and the model that made it.
    folder
        Gets ``stimuli/*.png``, blank.png, stimuli.csv and display.json. A clip is a PNG for each
        frame, and its `file` has ``%03d`` for their number. Two channels, such as a retina's
        green and ultraviolet, are written as red and green.
    kinds
        The stimulus variables to write, such as "optimal". By default all that the result holds.
    gamma
        The monitor's, if the model's input is linear in light and the monitor is not. The files
        then hold the light to the power 1 / gamma.
    value_range
        The input values to show as black and white. By default the model's own.
    overwrite
        Replace an earlier export in that folder.

    Returns
    -------
    pandas.DataFrame
        The table: each file's unit, `kind` and `angle`, the `response` to it and the `baseline`
        to the blank as they are written, and the share of its pixels that were `clipped`. For a
        population, the `distance` of the responses from those to the reference's file.
    """
    displayed = Displayed(result, model, kinds, gamma, value_range)
    with Folder(folder).held() as held:
        root, display = held.path, displayed.display
        earlier = [root / name for name in (TABLE, SCALE, BLANK) if (root / name).exists()]
        for dimension in ("unit", "reference"):
            earlier += (root / IMAGES).glob(f"{dimension}{4 * '[0-9]'}*-*.png")
        if earlier and not overwrite:
            raise RepscopeError(
                f"{earlier[0]} exists. Choose another folder, or replace that export with "
                "overwrite=True or --overwrite."
            )
        # The table goes first and comes last, so that a stopped run cannot be taken for whole.
        for file in earlier:
            file.unlink()
        is_clip = displayed.blank.ndim == 4
        _save(displayed.blank[:, 0] if is_clip else displayed.blank, root / BLANK)
        parts = []
        for lines, images in displayed.batches(progress):
            files = [_name(line) for line in lines.to_dict("records")]
            if is_clip:
                files = [name.removesuffix(".png") + "-frame%03d.png" for name in files]
            for name, image in zip(files, images, strict=True):
                for number, frame in enumerate(image.unbind(1) if is_clip else [image]):
                    _save(frame, root / name.replace("%03d", f"{number:03d}"))
            lines.insert(list(lines).index("angle") + 1, "file", files)
            parts.append(lines)
        ends = {"black": display.black.flatten(), "white": display.white.flatten()}
        scale = ends | {"gamma": display.gamma, "settings": results.settings(result)}
        with results.atomic(root / SCALE) as draft:
            draft.write_text(as_json(scale), encoding="utf-8")
        table = pd.concat(parts, ignore_index=True)
        results.write_csv(table, root / TABLE)
    return table


def _name(line: dict) -> str:
    index = [] if line["kind"] in ("optimal", "picture", "stimulus") else [f"{line['index']:02d}"]
    return f"{IMAGES}/{unit_file_name(line, line['kind'], *index)}.png"


def _save(levels: Tensor, file: Path) -> None:
    if len(levels) == 2:
        levels = torch.cat([levels, torch.zeros_like(levels[:1])])
    with results.writing(file):
        file.parent.mkdir(exist_ok=True)
        Image.fromarray(levels.permute(1, 2, 0).squeeze(2).numpy()).save(file, compress_level=3)
