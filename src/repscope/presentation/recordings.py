"""Responses that come with no model: trials, the stimuli that they repeat, and their levels."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
import xarray as xr

from repscope.errors import RepscopeError, unknown
from repscope.models.axes import plain_axes
from repscope.models.model import Model
from repscope.presentation.response_files import (
    IMAGE_COLUMNS,
    REPEAT_COLUMNS,
    SUFFIXES,
    check_units_alike,
    labelled,
    read_responses,
    with_factors,
)
from repscope.stimuli.design import Design
from repscope.stimuli.inputs import Inputs
from repscope.stimuli.levels import from_columns
from repscope.stimuli.tables import read_table
from repscope.stimuli.text import spelt_alike
from repscope.variance.layout import indicator

FINEST = 1e-4  # of their size: float32 keeps such differences to a thousandth


def is_recording(source: object) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() in SUFFIXES
    return isinstance(source, Recording | np.ndarray | torch.Tensor | xr.DataArray | pd.DataFrame)


@dataclass(frozen=True, eq=False)
class Recording:
    """Rows that agree in every level, and in their image if they name one, are repeats."""

    name: str
    trials: np.ndarray  # (trial, unit, ...), with NaN where a unit missed one
    stimuli: np.ndarray  # each trial's, numbered in the order that they first come
    levels: pd.DataFrame  # a row for each stimulus
    images: list[str]  # their names, if known
    units: list[str]  # the same

    @classmethod
    def of(cls, source: Any, levels: Any = None, shown: Design | None = None) -> Self:
        """From responses, and their levels: a table, a design, or names of their own columns.

        A bare matrix is turned round if only its columns match the levels, or the images
        that were `shown`. Columns that are named as a design's factors hold no responses.
        """
        if isinstance(source, cls):
            return source
        are_names = isinstance(levels, list | tuple) and all(isinstance(x, str) for x in levels)
        named = list(levels) if are_names else []
        is_file = isinstance(source, str | PathLike)
        array = read_responses(source, named) if is_file else labelled(source, named)
        design = levels if isinstance(levels, Design) else shown
        array = with_factors(array, design.names if design else ())
        if levels is None:
            check_units_alike(array)
        given = None if levels is None or are_names else as_table(levels)
        rows = (shown and shown.size) if given is None else len(given)
        if array.ndim == 2 and not array.coords and len(array) != rows == array.shape[1]:
            array = labelled(array.data.T).rename(array.name)
        table = _own_levels(array, named, is_alone=given is None)
        if given is not None and len(given) != len(array):
            raise RepscopeError(
                f"There are responses to {len(array):,} stimuli, and levels for {len(given):,}."
            )
        images = _images(table if given is None else given) or _images(table)
        if given is not None and _images(table) not in ([], images):
            raise RepscopeError("The responses and the levels list their images in other orders.")
        if isinstance(levels, Design):
            _check_same_levels(table, levels)
        table = _factors(table if given is None else given, named)
        texts = table.select_dtypes(exclude=["number", "bool"])
        table = table.assign(**{str(name): spelt_alike(table[name]) for name in texts})
        keys = table.assign(**{" image": images}) if images else table
        stimuli = np.arange(len(array))
        # Beside an axis of repeats, each row is a stimulus of its own.
        if images or (len(keys.columns) and "repeat" not in array.dims):
            stimuli = keys.groupby(list(keys), sort=False, observed=True).ngroup().to_numpy()
        firsts = np.unique(stimuli, return_index=True)[1]
        ids = list(map(str, array["unit"].data)) if "unit" in array.coords else []
        trials = array.data
        if "repeat" in array.dims:
            repeats = array.transpose("stimulus", "repeat", ...).data
            trials, stimuli = np.concatenate(repeats), stimuli.repeat(repeats.shape[1])
        if not (held := ~np.isnan(trials).all(tuple(range(1, trials.ndim)))).all():  # padding
            trials, stimuli = trials[held], stimuli[held]
        name = str(array.name or "responses")
        levels = table.iloc[firsts].reset_index(drop=True)
        return cls(name, trials, stimuli, levels, [images[i] for i in firsts if images], ids)

    def __post_init__(self) -> None:
        if not len(self.trials):
            raise RepscopeError(f"{self.name} holds nothing but NaN.")
        if np.isinf(self.trials).any():
            raise RepscopeError(f"{self.name} holds infinite values: a missing trial must be NaN.")

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def has_repeats(self) -> bool:
        return len(self.trials) > len(np.unique(self.stimuli))

    @cached_property
    def counts(self) -> np.ndarray:
        """How many trials each stimulus has in each unit."""
        return self._summed(~np.isnan(self.trials))

    @cached_property
    def means(self) -> np.ndarray:
        """(stimulus, unit, ...). A unit with no trial at all is 0 throughout."""
        if len(self.trials) == len(self) and not (self.has_repeats or np.isnan(self.trials).any()):
            return self.trials
        if len(gaps := np.argwhere((self.counts == 0) & self.counts.any(0))):
            stimulus, unit = gaps[0, :2]
            raise RepscopeError(
                f"Unit {self.units[unit] if self.units else unit} of {self.name} has no trial of "
                f"stimulus {self._stimulus_name(stimulus)}, so its mean is unknown ({len(gaps):,} "
                "such in all). Leave out those units, or those stimuli."
            )
        return self._summed(np.nan_to_num(self.trials)) / np.maximum(self.counts, 1)

    @cached_property
    def noise(self) -> np.ndarray:
        """The variance of each mean. With one trial, it is from the unit's other stimuli."""
        squares = self._summed(np.nan_to_num(self.trials - self.means[self.stimuli]) ** 2)
        freedom = np.maximum(self.counts - 1, 0)
        known = freedom.any(0) | ~self.counts.any(0)
        pooled = np.where(known, squares.sum(0) / np.maximum(freedom.sum(0), 1), np.nan)
        variance = np.where(freedom, squares / np.maximum(freedom, 1), pooled)
        return variance / np.maximum(self.counts, 1)

    def halves(self) -> list[np.ndarray]:
        """The means of every other trial, and of the rest. None unless each has every stimulus."""
        if not self.has_repeats or (self.counts[:, self.counts.any(0)] < 2).any():
            return []
        order, present = np.argsort(self.stimuli, kind="stable"), ~np.isnan(self.trials)
        is_odd = np.empty(present.shape, bool)
        is_odd[order] = present[order].cumsum(0) % 2
        return [
            self._summed(np.where(half, self.trials, 0)) / np.maximum(self._summed(half), 1)
            for half in (present & is_odd, present & ~is_odd)
        ]

    def filled(self) -> np.ndarray:
        """The trials, with a missing value at its unit's mean, which says nothing of its levels."""
        if not (missing := np.isnan(self.trials)).any():
            return self.trials
        means = np.nansum(self.trials, 0, float) / np.maximum((~missing).sum(0), 1)
        return np.where(missing, means, self.trials)

    def record(self) -> dict[str, Any]:
        digest = hashlib.sha256(np.ascontiguousarray(self.trials).data)
        digest.update(self.stimuli.tobytes() + self.levels.to_csv().encode())
        digest.update(ascii((self.images, self.units)).encode())
        return {"name": self.name, "shape": list(self.trials.shape), "hash": digest.hexdigest()}

    def factors(self) -> tuple[dict[str, list[Any]], np.ndarray]:
        """Each factor's levels, and each stimulus's cell."""
        if self.levels.columns.empty:
            raise RepscopeError(
                f"{self.name} has no factors: give a table with a row of levels for each stimulus "
                "(--table), or name the columns that hold them (--vary)."
            )
        return from_columns({str(name): column.tolist() for name, column in self.levels.items()})

    def as_design(self) -> Design:
        """Its stimuli, whose images are their mean responses."""
        spread = np.ptp(self.means.astype(float, copy=False), axis=0).max()
        if 0 < spread < FINEST * np.abs(self.means).max():
            raise RepscopeError(
                f"The responses of {self.name} vary by only {spread:.2g}, which would be lost in "
                "rounding beside their size. Subtract each unit's mean first."
            )
        options: dict[str, Any] = {
            "name": "recording",
            "settings": self.record(),
            "row_names": self.images,
        }
        design = Inputs.observed(*self.factors(), lambda row: self.means[row], **options)
        design.takes = self._model.mapping
        return design

    def as_model(self) -> Model:
        """One whose output is its input, to show that design to."""
        return self._model

    @cached_property
    def _model(self) -> Model:
        shape = self.trials.shape[1:]
        how: dict[str, Any] = {"axes": plain_axes(len(shape)), "channel_axes": {"output": 1}}
        return Model(torch.nn.Identity(), shape, name=self.name, device="cpu", **how)

    def _summed(self, values: np.ndarray) -> np.ndarray:
        sums = indicator(self.stimuli, len(self)) @ values.reshape(len(values), -1).astype(float)
        return sums.reshape(-1, *values.shape[1:])

    def _stimulus_name(self, number: int) -> str:
        levels = ", ".join(map(str, self.levels.iloc[number]))
        return self.images[number] if self.images else f"{number} ({levels})".removesuffix(" ()")


def _own_levels(array: xr.DataArray, named: list[str], is_alone: bool) -> pd.DataFrame:
    """What an array's coordinates say of its rows."""
    own = {str(name): x.data for name, x in array.coords.items() if x.dims == ("stimulus",)}
    is_numbered = "stimulus" in own and own["stimulus"].dtype.kind not in "OU"
    # Row numbers matter only where nothing else says that the rows were reordered.
    is_reordered = is_numbered and is_alone and len(own) == 1 and any(np.diff(own["stimulus"]) < 0)
    if is_numbered and not is_reordered and "stimulus" not in named:
        del own["stimulus"]
    return pd.DataFrame(own, range(len(array)))


def _check_same_levels(own: pd.DataFrame, design: Design) -> None:
    table = level_table(design)
    for name in (name for name in design.names if name in own and name in table):
        if level_keys(own[[name]]) != level_keys(table[[name]]):
            raise RepscopeError(
                f"The responses have other levels of {name} than the design, row by row. "
                "To use their own, give the names of the factors instead of the design."
            )


def as_table(levels: Any, factors: Sequence[str] = ()) -> pd.DataFrame:
    """Levels in any form, with a row for each stimulus. Of a file's factors, only those named."""
    if isinstance(levels, str | PathLike):
        table = read_table(levels)
        return _factors(table, list(factors)).assign(
            **{"image": x} if (x := _images(table)) else {}
        )
    if isinstance(levels, Design):
        return level_table(levels)
    if isinstance(levels, pd.Series):
        return levels.to_frame(levels.name or "class")
    if not isinstance(levels, pd.DataFrame | Mapping):
        raise RepscopeError(
            "Give the levels as a DataFrame with a row for each stimulus and a column for each "
            f"factor, not {type(levels).__name__}."
        )
    try:
        return pd.DataFrame(levels).rename(columns=str)
    except ValueError as error:
        raise RepscopeError(f"Each factor needs a level for every stimulus ({error}).") from error


def level_table(design: Design) -> pd.DataFrame:
    """Each image's name, and its level of each factor: a number, or else its label."""
    table = pd.DataFrame({"image": list(map(design.row_name, range(design.size)))})
    for name, cells in zip(design.names, design.cells().T, strict=True):
        levels = pd.Series(design.factors[name])
        if design.is_labelled:
            labels = levels if levels.dtype.kind in "fiu" else pd.Series(design.labels[name])
            table[name] = labels.to_numpy()[cells]
    return table


def level_keys(levels: pd.DataFrame) -> list[tuple[str, ...]]:
    """Each row as text, in which 15 and 15.0 are one level."""
    numbers = levels.apply(pd.to_numeric, errors="coerce").astype(float)
    text = numbers.map("{:.6g}".format).where(numbers.notna(), levels.astype(str))
    return list(text.itertuples(index=False, name=None))


def _images(table: pd.DataFrame) -> list[str]:
    names = [name for name in table if name.lower() in IMAGE_COLUMNS]
    return table[names[0]].astype(str).tolist() if names else []


def _factors(table: pd.DataFrame, named: list[str]) -> pd.DataFrame:
    """The columns that are named, or else all that describe the stimuli."""
    for name in (name for name in named if name not in table):
        raise unknown("factor", name, table)
    others = (*IMAGE_COLUMNS, *REPEAT_COLUMNS)
    table = table[named or [name for name in table if name.lower() not in others]]
    for row, column in np.argwhere((table.isna() | (table.astype(object) == "")).to_numpy()):
        raise RepscopeError(f"Row {row} has no {table.columns[column]}: fill it in, or remove it.")
    return table.reset_index(drop=True)
