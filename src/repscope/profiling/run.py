"""A profile's jobs in rounds, from cheap to dear, with the report drawn after each."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import batched
from typing import Any

import xarray as xr

from repscope.console import messages, progress_bars
from repscope.errors import RepscopeError, check_count, unknown
from repscope.inference.by_depth import TWIN
from repscope.profiling import pass_jobs, search_jobs
from repscope.profiling.counts import counts_of
from repscope.profiling.namesakes import check_names
from repscope.profiling.stimuli import Meshes, Stimuli
from repscope.profiling.subjects import Checkpoint, Subject
from repscope.profiling.timing import in_words
from repscope.progress import Bars, Progress
from repscope.report.page import Report
from repscope.results import omissions
from repscope.stimuli.design import Design
from repscope.studies.folder import Folder
from repscope.studies.jobs import (
    ChunkedJob,
    Executor,
    Job,
    Outcome,
    Pending,
    discard,
    one_bar,
    parts_of,
    pending_of,
    run_pending,
)
from repscope.synthesis.chunks import collect

PARTS = (*pass_jobs.PARTS, *search_jobs.SEARCHES)
WORTH_SAYING = 20  # seconds
DRAFTS = 0.2  # the most of the time that goes to drawing the report so far
type Jobs = Sequence[Job | ChunkedJob]


class Run:
    """See `profile` for the arguments. `showing` has those for `factors`."""

    def __init__(
        self,
        models: tuple[Sequence[Subject], Sequence[Checkpoint]],
        parts: Iterable[str] | str | None,
        counts: Mapping[str, int | None],
        scenes: Design | Meshes | None,
        showing: Mapping[str, Any],
        options: Mapping[str, Any],
    ) -> None:
        self._main, self._earlier = models
        self._is_named = parts is not None
        self._parts = _checked_parts(parts, counts["references"] is not None)
        for name, number in counts.items():
            if number is not None:
                check_count(name, number)
        if not isinstance(scenes, Design | Meshes | None):
            raise RepscopeError("design takes an rs.Design. For a folder of meshes, use meshes=.")
        if (scenes is not None or any(showing.values())) and not {
            "factors",
            "decode",
        } & self._parts:
            raise RepscopeError("Stimuli and their options are for the part 'factors': add it.")
        mapping = self._main[0].model.mapping
        stimuli = Stimuli(scenes, options.get("images"), mapping, counts_of(options["effort"]))
        self._passes = pass_jobs.PassJobs(
            self._parts, stimuli, counts["samples"], showing, options, self._is_named
        )
        self._passes.check(self._main)
        given = {name: counts[name] for name in ("unit_count", "references")}
        self._searches = search_jobs.SearchJobs(
            self._parts, self._main, stimuli, given, options, self._is_named
        )

    @property
    def left_out(self) -> dict[str, str]:
        """Why a result is missing, by its name."""
        return self._passes.left_out | self._searches.left_out

    def in_memory(self) -> list[xr.Dataset]:
        found: list[xr.Dataset] = []
        with progress_bars() as bar:
            for title, jobs in self._rounds(None, 1, lambda jobs: sum(job.cost for job in jobs)):
                found += _computed(jobs, bar(title) if jobs else None)
        self._check_any(found)
        return found

    def in_folder(self, folder: Folder, where: Executor, report: Report) -> Outcome:
        """Do what the folder lacks. The caller draws the last report."""
        names = set(self._names()) if folder.overwrite else set()
        check_names(folder, [each.model for each in self._main], names)
        omissions.drop(folder.path, self._passes.omissions_of(self._main))
        if folder.overwrite:
            # All at once, so that no report shows a mixture of old and new.
            discard(folder, names)
        folder, outcome = Folder(folder.path), Outcome([], {})

        def left(jobs: Jobs) -> float:
            return sum(todo.cost for todo in pending_of(jobs, folder))

        with progress_bars() as bar, where.held() as held:
            is_stale, next_draft = False, 0.0
            for title, jobs in self._rounds(folder, where.side_by_side, left):
                omissions.add(folder.path, self.left_out)
                pending = pending_of(jobs, folder)
                if pending and is_stale and (start := time.monotonic()) > next_draft:
                    messages.print(f"Report so far: {report.write()}")
                    is_stale, next_draft = False, start + (time.monotonic() - start) / DRAFTS
                failures = self._run(title, pending, held, bar)
                outcome = outcome.with_more(jobs, failures)
                is_stale |= len(failures) < len(pending)
                del pending  # and with them their checkpoints
        self._check_any([*outcome.finished, *outcome.failures])
        if not outcome.finished:
            outcome.check()
        return outcome

    def _run(
        self, title: str, pending: Sequence[Pending], where: Executor, bar: Bars
    ) -> dict[str, str]:
        jobs = [todo.job for todo in pending]
        for todo, progress in zip(
            pending, one_bar(jobs, bar(title) if jobs else None), strict=True
        ):
            todo.progress = progress
        return run_pending(pending, where)

    def _rounds(
        self, folder: Folder | None, at_once: int, left: Callable[[Jobs], float]
    ) -> Iterator[tuple[str, Jobs]]:
        main, passes, searches = self._main, self._passes, self._searches
        yield "survey", [job for each in main for job in passes.of(each, ["survey"])]
        scenes = [job for each in main for job in passes.of(each, ["factors", "decode"])]
        yield "scenes", [*scenes, *passes.similarities(main)]
        searches.start(folder, [each.model.name for each in main] + [x.name for x in self._earlier])
        searched = list(searches.of(main))
        for group in batched(self._earlier, at_once, strict=False):
            loaded = [each.subject() for each in group]
            jobs: list[Job | ChunkedJob] = [j for each in loaded for j in passes.of(each, PARTS)]
            jobs += searches.of(loaded) if self._is_named else ()
            yield f"step {group[-1].step:,}", jobs
            loaded.clear()
            jobs.clear()
            gc.collect()  # a model's trace has cycles
        if (seconds := left(searched)) > WORTH_SAYING:
            messages.print(f"The searches will take about {in_words(seconds)}.")
        for title, parts in (
            ("pictures", ("visualize", "invert")),
            ("paths", ("tuning", "population")),
        ):
            yield title, [job for job in searched if job.name.startswith(parts)]

    def _names(self) -> Iterator[str]:
        """Of all the results that this run can make."""
        main = [(each.model.name, each) for each in self._main]
        for name, like in [*main, *((each.name, self._main[0]) for each in self._earlier)]:
            yield from self._searches.names(name, [*like.shown, *like.left_out])
            for own in (name, name + TWIN):
                yield from self._passes.names(own, like, self._main[0])

    def _check_any(self, found: Sequence[Any]) -> None:
        if not found:
            why = next(iter(self.left_out.values()), "")
            raise RepscopeError(f"There is nothing to measure. {why}")


def _computed(jobs: Jobs, overall: Progress | None) -> Iterator[xr.Dataset]:
    for job, progress in zip(jobs, one_bar(jobs, overall), strict=True):
        if isinstance(job, ChunkedJob):
            yield collect(job.function(**job.arguments), progress).assign_coords(job.coordinates)
        else:
            yield from parts_of(job, set(), progress)


def _checked_parts(parts: Iterable[str] | str | None, has_references: bool) -> set[str]:
    if parts is None:
        return {*PARTS} - (set() if has_references else {"population"})
    named = [parts] if isinstance(parts, str) else list(parts)
    for part in named or [""]:
        if part not in PARTS:
            raise unknown("part", part, PARTS)
    return set(named)
