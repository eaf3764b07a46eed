"""What results say, in plain words. No sentence is stronger than the test behind it."""

from collections.abc import Iterable

import xarray as xr

from repscope.inference.by_depth import latest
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

__all__ = ["Finding", "as_text", "not_measured", "summary"]


def summary(results: xr.Dataset | Iterable[xr.Dataset]) -> list[Finding]:
    """Findings from any of the results that a profile makes, the most informative first."""
    listed = [results] if isinstance(results, xr.Dataset) else list(results)
    table = estimates(latest(listed))
    found = [
        *training.findings(listed),
        *between.differences(table),
        *models.findings(listed, is_alone=table["model"].nunique() < 2),
        *learned.findings(table),
        *shares.findings(table),
        *between.similarities(listed),
        *depth.findings(listed),
        *invariances.findings(listed),
        *limits.findings(listed),
    ]
    return sorted(found, key=lambda finding: finding.is_detail)


def not_measured(reasons: Iterable[str]) -> list[Finding]:
    """The finding that says what a study left out, if it left out anything."""
    text = " ".join(dict.fromkeys(reasons))
    return [Finding("Not measured", text)] if text else []


def as_text(findings: Iterable[Finding]) -> str:
    """A paragraph for each finding that is no detail, led by its topic."""
    return "\n\n".join(f"{each.topic}. {each.text}" for each in findings if not each.is_detail)
