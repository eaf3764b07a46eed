from collections.abc import Iterator, Sequence

import xarray as xr

from repscope.report.findings.words import Finding


def findings(results: Sequence[xr.Dataset]) -> Iterator[Finding]:
    yield from ()
