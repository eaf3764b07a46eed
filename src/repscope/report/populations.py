"""Pictures of what a layer keeps of an image."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from repscope.report.pictures import change_from, contrast_of
from repscope.report.sheets import Sheet, picture
from repscope.report.style import INVARIANT, SELECTIVE, Results, by_depth, styled
from repscope.results.stimuli import departures

MOST_REFERENCES, SAMPLES = 8, 4


@styled
def inversions(results: Results) -> Figure:
    """The first 8 references beside their best-matched inversion, with a row for each layer.

    Below an inversion are its SSIM, and its mismatch as a share of that of unrelated images.
    """
    listed = [r.isel(reference=slice(MOST_REFERENCES)) for r in by_depth(results, "inversion")]
    several = len({result["model"].item() for result in listed}) > 1
    labels = [(f"{r['model'].item()}\n" if several else "") + r["layer"].item() for r in listed]
    count = max(result.sizes["reference"] for result in listed)
    left = 0.2 + 0.08 * max(len(line) for label in labels for line in label.splitlines())
    sheet = Sheet(len(listed), 2.2 * count, left=left, top=0.25, captions=True)
    for column in range(count):
        sheet.label_columns(["reference", "inversion"], first=2.2 * column)
    for row, result in enumerate(listed):
        sheet.label_row(row, labels[row])
        pairs = zip(departures(result, "stimulus"), departures(result, "inversion"), strict=True)
        for index, (reference, rebuilt) in enumerate(pairs):
            own = result.isel(reference=index)
            best = int(np.argmin(own["inversion_mismatch"].data))
            ssim, mismatch = own["inversion_ssim"].data[best], own["inversion_mismatch"].data[best]
            caption = f"{ssim:.2f}" if own["status"].item() == "ok" else "failed"
            image = picture(rebuilt[best], result, contrast_of(reference))
            sheet.show(row, 2.2 * index, picture(reference, result))
            sheet.show(row, 2.2 * index + 1, image, f"{caption} · {mismatch:.0%}")
    return sheet.figure


@styled
def inversion_sets(result: xr.Dataset) -> Figure:
    """The first 8 references of `invert`, each beside its first 8 inversions, at one contrast.

    Below an inversion are its SSIM, and its mismatch as a share of that of unrelated images.
    """
    (result,) = by_depth(result, "inversion")
    result = result.isel(reference=slice(MOST_REFERENCES), sample=slice(2 * SAMPLES))
    rows, columns = result["inversion_ssim"].shape
    sheet = Sheet(rows, columns + 1.2, top=0.25, captions=True, cell=min(10 / (columns + 1.2), 2))
    sheet.label_columns(["reference"])
    sheet.text(-0.12, 1.2 + columns / 2, f"inversions of {result['layer'].item()}")
    pairs = zip(departures(result, "stimulus"), departures(result, "inversion"), strict=True)
    for row, (reference, rebuilt) in enumerate(pairs):
        own, contrast = result.isel(reference=row), contrast_of(reference)
        sheet.show(row, 0, picture(reference, result), str(own["source"].item())[-24:])
        numbers = zip(own["inversion_ssim"].data, own["inversion_mismatch"].data, strict=True)
        for column, (ssim, mismatch) in enumerate(numbers):
            image = picture(rebuilt[column], result, contrast)
            sheet.show(row, column + 1.2, image, f"{ssim:.2f} · {mismatch:.0%}")
    return sheet.figure


@styled
def directions(result: xr.Dataset) -> Figure:
    """The first 8 references, and changes to them that move the responses least and most."""
    (result,) = by_depth(result, "invariant_set")
    result = result.isel(reference=slice(MOST_REFERENCES), sample=slice(SAMPLES))
    sheet = Sheet(result.sizes["reference"], 2 * SAMPLES + 1.4, top=0.25)
    sheet.label_columns(["reference"])
    references = list(departures(result, "stimulus"))
    for row, reference in enumerate(references):
        sheet.show(row, 0, picture(reference, result))
    for kind, colour, first in (
        ("invariant", INVARIANT, 1.2),
        ("selective", SELECTIVE, SAMPLES + 1.4),
    ):
        sheet.text(-0.12, first + SAMPLES / 2, f"{kind} directions", color=colour, weight="bold")
        for row, stimuli in enumerate(departures(result, f"{kind}_set")):
            for column, stimulus in enumerate(stimuli):
                change = change_from(references[row], stimulus)
                sheet.show(row, first + column, picture(change, result))
    return sheet.figure
