"""What results say, in plain words. No sentence is stronger than the test behind it."""

from collections.abc import Iterable
from dataclasses import replace

import xarray as xr

from repscope.inference.by_depth import latest
from repscope.inference.contrasts import model_tests
from repscope.inference.estimates import estimates
from repscope.report.findings import (
    between,
    depth,
    invariances,
    learned,
    limits,
    models,
    shares,
    training,
)
from repscope.report.findings.words import Finding

__all__ = ["Finding", "as_text", "summary"]
MOST, MOST_PAIRS = 6, 2  # findings that are not details, and of those the ones that compare models


def summary(
    results: xr.Dataset | Iterable[xr.Dataset], left_out: Iterable[str] = ()
) -> list[Finding]:
    """Findings from any of the results that a profile makes, the most informative first.

    `left_out` has a sentence on each thing that the study did not measure.
    """
    listed = [results] if isinstance(results, xr.Dataset) else list(results)
    table = estimates(latest(listed))
    tests = model_tests(listed)
    pairs = [
        *between.differences(table),
        *models.findings(tests, is_alone=table["model"].nunique() < 2),
    ]
    found = [
        *training.findings(listed),
        *_leading(pairs, MOST_PAIRS),
        *learned.findings(table),
        *between.similarities(listed),
        *shares.findings(table),
        *depth.findings(listed),
        *invariances.findings(listed),
    ]
    found = [*_leading(found, MOST), *limits.findings(listed)]
    if missing := " ".join(dict.fromkeys([*left_out, *models.untestable(tests)])):
        found.append(Finding("Not measured", missing))
    return sorted(found, key=lambda finding: finding.is_detail)


def _leading(found: list[Finding], most: int) -> list[Finding]:
    """The same, with all but so many as details."""
    spare = [finding for finding in found if not finding.is_detail][most:]
    return [replace(finding, is_detail=True) if finding in spare else finding for finding in found]


def as_text(findings: Iterable[Finding]) -> str:
    """A paragraph for each finding that is no detail, led by its topic."""
    return "\n\n".join(f"{each.topic}. {each.text}" for each in findings if not each.is_detail)
