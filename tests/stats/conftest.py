import numpy as np
import pytest
import xarray as xr

from repscope.results import stamp

NAMES = {
    "tuning": ("unit", ["complexity", "invariance", "selectivity", "capacity"]),
    "population": ("reference", ["invertibility", "invariance"]),
}


@pytest.fixture
def made():
    """Make a result whose measures are noise around `shift`, without running a search."""
    rng = np.random.default_rng(0)

    def make(model="net", layer="layer1", *, analysis="tuning", n=8, shift=0.0, silent=0, **given):
        item, measures = NAMES[analysis]
        depth = given.get("depth", 0.5)
        status = np.array(["silent"] * silent + ["ok"] * (n - silent), dtype=object)
        values = np.where(status == "ok", rng.normal(shift, 1, (len(measures), n)), np.nan)
        result = xr.Dataset(
            {name: (item, row) for name, row in zip(measures, values, strict=True)},
            coords={item: np.arange(n), "model": model, "layer": layer, "depth": depth},
        ).assign(status=(item, status), energy=(item, np.full(n, given.get("energy", 10.0))))
        settings = {
            "model": {"name": model, "fingerprint": given.get("fingerprint", f"print-{model}")},
            "layer": layer,
            "space": {"name": given.get("space", "pixel")},
            "angles": given.get("angles", [0.3, 0.6]),
        }
        return stamp(result, analysis, settings)

    return make
