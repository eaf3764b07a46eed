"""Several searches, stored in one folder."""

from collections.abc import Sequence

import xarray as xr

from repscope.analyses.chunks import Chunked
from repscope.studies.folder import Folder, result_name
from repscope.studies.jobs import Bars, ChunkedJob, run_jobs


def run_searches(works: Sequence[Chunked], folder: Folder, bar: Bars) -> list[xr.Dataset]:
    """Complete each search in this process. A failure is raised once the others are stored."""
    jobs = []
    for work in works:
        record = work.record()
        name = result_name(work.analysis, record["model"]["name"], record["layer"])
        jobs.append(ChunkedJob(name, lambda work: work, {"work": work}))
    run_jobs(jobs, folder, bar=bar).check()
    return [folder.read(job.name) for job in jobs]
