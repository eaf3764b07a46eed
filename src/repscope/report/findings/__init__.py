"""What results say, in plain words. No sentence is stronger than the test behind it."""

from collections.abc import Iterable

import xarray as xr

from repscope.report.findings import depth, invariances, limits, models, shares, training
from repscope.report.findings.words import Finding

__all__ = ["Finding", "as_text", "not_measured", "summary"]


def summary(results: xr.Dataset | Iterable[xr.Dataset]) -> list[Finding]:
    """Findings from any results of `tuning`, `population` and `factors`. Others are ignored."""
    listed = [results] if isinstance(results, xr.Dataset) else list(results)
    parts = (training, models, depth, invariances, shares, limits)
    return [finding for part in parts for finding in part.findings(listed)]


def not_measured(reasons: Iterable[str]) -> list[Finding]:
    """The finding that says what a study left out, if it left out anything."""
    text = " ".join(dict.fromkeys(reasons))
    return [Finding("Not measured", text)] if text else []


def as_text(findings: Iterable[Finding]) -> str:
    """A paragraph for each finding, led by its topic."""
    return "\n\n".join(f"{finding.topic}. {finding.text}" for finding in findings)
