"""The face task as a job."""

from repscope.analyses.faces import ALGORITHM, Matching
from repscope.studies.folder import result_name
from repscope.studies.jobs import Job


def matching_job(task: Matching) -> Job:
    """One layer's task, for this process."""
    record = task.record()
    name = result_name("faces", task.model.name, record["layer"])
    # The record identifies the job, and spares hashing the images for each layer.
    return Job(name, lambda progress, **record: task.run(progress), record, ALGORITHM)
