"""A study as a list of independent jobs, each with a stored result.

Running the same list again does only what is not stored yet. A stored result that does not match
stops the run before any job starts. A job that fails is reported, and loses no other.

On a cluster, only this process writes results. Functions and arguments are pickled, so give each
model, design and large array as an argument of its own, the same object to every job that needs
it: it then travels once. A `Model` is built again on the worker's device. A `Path`, even inside a
design, takes its files along. A path given as a string does not.
"""

import hashlib
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import xarray as xr

from repscope import results
from repscope.errors import RepscopeError, first_line
from repscope.models.model import Model
from repscope.presentation.recordings import Recording
from repscope.progress import Bars, Progress
from repscope.stimuli.design import Design
from repscope.stimuli.files import content_hash, find_files
from repscope.studies.folder import Folder
from repscope.studies.unfinished import UnfinishedPass
from repscope.synthesis.chunks import Chunked

# With more jobs than this, one bar stands for all.
MOST_BARS = 10


@dataclass(frozen=True, eq=False)
class Job:
    """An analysis that runs in one piece: ``function(**arguments, progress=progress)``.

    Parameters
    ----------
    name
        The result's file, without its suffix. It may start with a subfolder. See `result_name`.
    function
        Returns a stamped result.
    arguments
        They identify the result: a model by its fingerprint, a design, array or `Path` by its
        content, and anything else (JSON's types, or a dataclass of them) by its value.
    algorithm
        Raised whenever the same arguments would give other numbers.
    cost
        Its length, relative to the other jobs'. Workers take the longest first.
    resumable
        The function takes `resume`, with which a run in this process continues a stopped one.
    coordinates
        Those that the result gets.
    """

    name: str
    function: Callable[..., xr.Dataset]
    arguments: Mapping[str, Any]
    algorithm: int
    cost: float = 1.0
    resumable: bool = False
    coordinates: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ChunkedJob:
    """An analysis that is stored as it goes: ``function(**arguments)`` returns a `Chunked`.

    That analysis's ``record()`` identifies the result. It is made once to ask, and again to run.
    The function also takes an `earlier` record, of stored work or of the first time, and keeps
    any default that was calibrated there. The result gets the `coordinates`.
    """

    name: str
    function: Callable[..., Chunked]
    arguments: Mapping[str, Any]
    cost: float = 1.0
    coordinates: Mapping[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Pending:
    """A job with work left, and where its results go."""

    job: Job | ChunkedJob
    folder: Folder
    record: dict[str, Any]
    dimension: str = ""
    items: Sequence[Any] = ()
    stored: set[Any] = field(default_factory=set)
    progress: Progress | None = None

    @property
    def cost(self) -> float:
        """Of what is left."""
        left = len(set(self.items) - self.stored) / len(self.items) if self.items else 1
        return left * self.job.cost

    @property
    def unfinished(self) -> UnfinishedPass:
        return UnfinishedPass(self.folder, self.job.name)

    def store(self, parts: Iterator[xr.Dataset]) -> None:
        """Keep the job's result, or some of its chunks."""
        if isinstance(self.job, ChunkedJob):
            whole = self.folder.extend(
                self.job.name, self.record, parts, self.dimension, self.items
            )
            self.stored = set(whole[self.dimension].to_numpy().tolist())
        else:
            result = next(parts)
            settings = results.settings(result) | self.record
            labelled = results.stamp(result, result.attrs["analysis"], settings)
            self.folder.write(self.job.name, labelled.assign_attrs(versions=result.versions))
            self.unfinished.discard()


class Executor(Protocol):
    """Somewhere to run jobs."""

    @property
    def side_by_side(self) -> int:
        """About how many jobs it runs at once."""

    def run(self, pending: Sequence[Pending]) -> Iterator[tuple[Pending, Exception | None]]:
        """Run and store each job, and give it back as it ends, with its error if it failed."""

    def held(self) -> AbstractContextManager[Executor]:
        """The same, with any workers kept from one run to the next."""


class ThisProcess:
    """Runs jobs here, one after another."""

    side_by_side = 1

    def held(self) -> AbstractContextManager[Executor]:
        return nullcontext(self)

    def run(self, pending: Sequence[Pending]) -> Iterator[tuple[Pending, Exception | None]]:
        for todo in pending:
            job = todo.job
            if isinstance(job, Job) and job.resumable:
                job = replace(job, arguments={**job.arguments, "resume": todo.unfinished})
            try:
                todo.store(parts_of(job, todo.stored, todo.progress))
            except Exception as error:
                yield todo, error
            else:
                yield todo, None


@dataclass(frozen=True)
class Outcome:
    """The names of the jobs whose results are whole, in order, and why each other one failed."""

    finished: list[str]
    failures: dict[str, str]

    def with_more(self, jobs: Sequence[Job | ChunkedJob], failures: dict[str, str]) -> Outcome:
        finished = [job.name for job in jobs if job.name not in failures]
        return Outcome([*self.finished, *finished], self.failures | failures)

    def check(self) -> None:
        """Raise if a job failed. Call it once the others' results have been put to use."""
        total = len(self.finished) + len(self.failures)
        if self.failures and total == 1:
            raise RepscopeError(*self.failures.values())
        if self.failures:
            lines = [f"\n  {name}: {why}" for name, why in self.failures.items()]
            raise RepscopeError(
                f"{len(lines)} of {total} jobs failed. The same command tries them again, and "
                f"each one's NAME.error.txt has the details.{''.join(lines[:MOST_BARS])}"
            )


def run_jobs(
    jobs: Sequence[Job | ChunkedJob],
    folder: Folder,
    executor: Executor | None = None,
    bar: Bars | None = None,
) -> Outcome:
    """Do whatever part of `jobs` is not stored in `folder`, by default in this process.

    Raises
    ------
    RepscopeError
        Before any work, if a stored result clashes with a job. At once, if a result cannot be
        written. At the end, only if every job failed: otherwise the failures are in the outcome.
    """
    pending = pending_of(jobs, folder)
    if folder.overwrite:
        # All at once, so that a run that is stopped leaves no mixture of old and new.
        discard(folder, [todo.job.name for todo in pending])
    if bar:
        bars = (
            one_bar([todo.job for todo in pending], bar(f"{len(pending)} jobs"))
            if len(pending) > MOST_BARS
            else [bar(Path(todo.job.name).name) for todo in pending]
        )
        for todo, progress in zip(pending, bars, strict=True):
            todo.progress = progress
    outcome = Outcome([], {}).with_more(jobs, run_pending(pending, executor or ThisProcess()))
    if not outcome.finished:
        outcome.check()
    return outcome


def pending_of(jobs: Sequence[Job | ChunkedJob], folder: Folder) -> list[Pending]:
    """What is left of them. A stored result that clashes with one is an error."""
    for name, count in Counter(job.name.casefold() for job in jobs).items():
        if count > 1:
            raise RepscopeError(f"Two jobs would both be stored as {name}: give each its own name.")
    identities: dict[int, Any] = {}
    return [todo for job in jobs if (todo := _plan(job, folder, identities))]


def discard(folder: Folder, names: Iterable[str]) -> None:
    """Delete those results of a folder that may be overwritten, and any unfinished passes."""
    for name in (names := list(names)):
        folder.stored(name, {})  # refuses another program's file
    for name in names:
        folder.discard(name)
        UnfinishedPass(folder, name).discard()


def run_pending(pending: Sequence[Pending], executor: Executor) -> dict[str, str]:
    """Do them, and say why each one that failed did."""
    failures = {}
    for todo, error in executor.run(pending) if pending else ():
        details = todo.folder.path / f"{todo.job.name}.error.txt"
        details.unlink(missing_ok=True)
        if isinstance(error, results.WriteError):
            raise error  # Every later job's work would be lost as well.
        if error is not None:
            known = isinstance(error, RepscopeError)
            failures[todo.job.name] = str(error) if known else first_line(error)
            with results.atomic(details) as draft:
                draft.write_text("".join(traceback.format_exception(error)), encoding="utf-8")
        if todo.progress:
            todo.progress(1, 1)
    return failures


def parts_of(
    job: Job | ChunkedJob, stored: set[Any], progress: Progress | None = None
) -> Iterator[xr.Dataset]:
    """Compute a job's one result, or its chunks that are not `stored`."""
    if isinstance(job, ChunkedJob):
        chunks = job.function(**job.arguments).chunks(stored, progress)
        yield from (chunk.assign_coords(job.coordinates) for chunk in chunks)
    else:
        yield job.function(**job.arguments, progress=progress).assign_coords(job.coordinates)


def _plan(job: Job | ChunkedJob, folder: Folder, identities: dict[int, Any]) -> Pending | None:
    """What is left of a job, or None."""
    if isinstance(job, ChunkedJob):
        work = job.function(**{"earlier": folder.settings(job.name), **job.arguments})
        job = replace(job, arguments={**job.arguments, "earlier": (record := work.record())})
        todo = Pending(job, folder, record, work.dimension, work.items)
        if (earlier := folder.stored(job.name, todo.record)) is not None:
            todo.stored = set(earlier[work.dimension].to_numpy().tolist())
        return None if todo.stored.issuperset(work.items) else todo
    # Hundreds of jobs may share one large argument, which is hashed once.
    for value in job.arguments.values():
        if id(value) not in identities:
            identities[id(value)] = _identity(value)
    described = {name: identities[id(value)] for name, value in job.arguments.items()}
    record = {"job": described | {"algorithm": job.algorithm}}
    return Pending(job, folder, record) if folder.stored(job.name, record) is None else None


def _identity(value: Any) -> Any:
    """What stands for an argument in a stored result."""
    if isinstance(value, Model | Recording):
        return value.record()
    if isinstance(value, Design):
        return value.describe()
    if isinstance(value, Path):
        files = find_files(value)
        names = "\n".join(file.relative_to(value).as_posix() for file in files)
        return hashlib.sha256((names + content_hash(files)).encode()).hexdigest()
    if isinstance(value, np.ndarray) and value.dtype != object:
        digest = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
        return f"{value.dtype} {value.shape} {digest}"
    if is_dataclass(value) and not isinstance(value, type):
        return _identity({part.name: getattr(value, part.name) for part in fields(value)})
    if isinstance(value, Mapping):
        return {name: _identity(part) for name, part in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_identity(part) for part in value]
    return value


def one_bar(jobs: Sequence[Job | ChunkedJob], overall: Progress | None) -> list[Progress]:
    """A `progress` for each job, which moves one bar by the job's share of their cost."""
    done, total = [0.0] * len(jobs), sum(job.cost for job in jobs)

    def update(index: int, part: float, whole: float) -> None:
        done[index] = jobs[index].cost * (part / whole if whole else 1)
        if overall:
            overall(sum(done), total)

    return [partial(update, index) for index in range(len(jobs))]
