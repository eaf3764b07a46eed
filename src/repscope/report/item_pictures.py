"""The pictures of one result's units or references, within an allowance of bytes."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from repscope.report import pictures
from repscope.results.catalogue import ANALYSES
from repscope.results.stimuli import departures, shown

# Each size in pixels and JPEG quality, from the best. Pictures shrink before any are left out.
GRADES = ((256, 93), (256, 82), (224, 72), (160, 72), (128, 68), (96, 68))
COVER_SIDES = (256, 128, 96, 64, 48, 32)
WINDOW_SIDE = 72
ALWAYS = 8  # items that have all their pictures, whatever the allowance
INVERSIONS, SET_MEMBERS = 3, 4


class ItemPictures:
    """Every item has a cover: its optimum or reference. As many as fit have their other stimuli."""

    def __init__(self, result: xr.Dataset) -> None:
        self.result = result
        self.analysis = ANALYSES[result.attrs["analysis"]]
        self.is_units = self.analysis.item == "unit"
        self.centres = list(departures(result, self.analysis.centre))
        # What a silent unit's search ended on means nothing.
        self.rows = np.flatnonzero(result["status"].data != "silent").tolist()
        self.boxes = {row: self._box(self.centres[row]) for row in self.rows}

    def within(self, allowance: float) -> dict[str, Any]:
        """`covers` and `boxes` (top, left, height, width) by row, and the `details` that fit."""
        covers = self._covers(0.5 * allowance)
        details = self._details(allowance - sum(map(len, covers.values())))
        boxes = {
            row: [y.start, x.start, y.stop - y.start, x.stop - x.start]
            for row, (y, x) in self.boxes.items()
        }
        return {"covers": covers, "boxes": boxes, "details": details}

    def _box(self, centre: np.ndarray) -> tuple[slice, slice]:
        if self.is_units and len(shown(self.result)) in (1, 3):
            return pictures.focus(centre)
        return slice(0, centre.shape[-2]), slice(0, centre.shape[-1])

    def _covers(self, allowance: float) -> dict[int, str]:
        def cover(row: int, side: int) -> str:
            return self._url(self.centres[row][..., *self.boxes[row]], (side, 90))

        probes = self.rows[:: len(self.rows) // 4 + 1]
        for side in COVER_SIDES:
            if all(len(cover(row, side)) * len(self.rows) <= allowance for row in probes):
                break
        return {row: cover(row, side) for row in self.rows}

    def _details(self, allowance: float) -> dict[int, dict[str, Any]]:
        details, grades = {}, list(GRADES)
        for done, row in enumerate(self._most_telling_first()):
            fair_share = allowance / (len(self.rows) - done)
            detail = self._detail(row, grades[0])
            while (size := len(json.dumps(detail))) > fair_share and grades[1:]:
                del grades[0]
                detail = self._detail(row, grades[0])
            if size > allowance and done >= ALWAYS:
                break
            details[row], allowance = detail, allowance - size
        return details

    def _most_telling_first(self) -> list[int]:
        """The rows that a sort by some measure would put at either end, and then the rest."""
        names = self.analysis.measures or ("response",)
        values = pd.DataFrame({n: self.result[n].data for n in names if n in self.result})
        ends = [values.iloc[self.rows].rank(method="first", ascending=up) for up in (True, False)]
        return pd.concat(ends, axis=1).min(axis=1).sort_values(kind="stable").index.tolist()

    def _url(self, stimulus: np.ndarray, grade: tuple[int, int], contrast: float = 0) -> str:
        pixels = pictures.rgb(stimulus, self.result, contrast)
        return pictures.data_url(pixels, *grade)

    def _detail(self, row: int, grade: tuple[int, int]) -> dict[str, Any]:
        """All of an item's pictures, cut to its box. A path shares the contrast of its centre."""
        own = self.result.isel({self.analysis.item: [row]})
        centre, box = self.centres[row], (..., *self.boxes[row])
        contrast, small = pictures.contrast_of(centre[box]), (grade[0] * 3 // 4, grade[1])
        is_cut = centre[box].shape != centre.shape

        def stored(*names: str) -> Iterator[tuple[str, np.ndarray]]:
            for name in names:
                # An unconverged unit has no paths and no set.
                if name in own and np.isfinite(stimuli := next(departures(own, name))).any():
                    yield name, stimuli

        def frame(stimulus: np.ndarray, angle: float) -> dict[str, str] | None:
            if np.isnan(stimulus).any():
                return None
            views = {"stimulus": self._url(stimulus[box], grade, contrast)}
            if angle:
                views["change"] = self._url(
                    pictures.change_from(centre, stimulus, angle)[box], small
                )
            if is_cut:
                views["window"] = self._url(stimulus, (WINDOW_SIDE, grade[1]), contrast)
            return views

        detail: dict[str, Any] = {"centre": frame(centre, 0)}
        for name, path in stored("invariant_path", "selective_path"):
            detail[name] = list(map(frame, path, own["angle"].data))
        for name, members in stored("invariant_set", "selective_set"):
            if self.is_units:
                found = pictures.main_directions(centre, members)
                detail[name] = [[self._url(one[box], small), share] for one, share in found]
            else:
                changes = pictures.change_from(centre, members[:SET_MEMBERS])
                detail[name] = [[self._url(one, small), None] for one in changes]
        for name, patches in stored("natural_top"):
            detail[name] = [
                pictures.data_url(pictures.photograph(patch[box], own), *small)
                if np.isfinite(patch).all()
                else None
                for patch in patches
            ]
        for name, inversions in stored("inversion"):
            best = np.argsort(own["inversion_mismatch"].data[0])[:INVERSIONS].tolist()
            detail[name] = [
                [self._url(inversions[start], grade, contrast), start] for start in best
            ]
        return detail
