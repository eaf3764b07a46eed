"""Several searches, stored in one folder."""

from collections.abc import Callable, Sequence

import xarray as xr

from repscope.analyses.chunks import Chunked, Progress
from repscope.studies.folder import Folder, result_name

Bars = Callable[[str], Progress | None]  # makes a progress bar with that description


def run_searches(works: Sequence[Chunked], folder: Folder, bar: Bars) -> list[xr.Dataset]:
    """Complete each search in turn. A clash with a stored result is found before any starts."""
    names = []
    for work in works:
        record = work.record()
        names.append(result_name(work.analysis, record["model"]["name"], record["layer"]))
        folder.stored(names[-1], record)
    bars = [bar(f"{work.analysis} {work.record()['layer']}") for work in works]
    return [folder.complete(*job) for job in zip(names, works, bars, strict=True)]
