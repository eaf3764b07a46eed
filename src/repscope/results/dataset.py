"""The type of a result."""

import importlib

import xarray as xr


class Dataset(xr.Dataset):
    """An xarray dataset that a notebook shows with its figure."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        # By name, as results must load without the report, which is built on them.
        drawn = importlib.import_module("repscope.report.main_figure").as_html(self)
        return drawn + super()._repr_html_()


def as_result(dataset: xr.Dataset) -> Dataset:
    # From the variables, whose order is that of a table's columns.
    return Dataset(dataset.variables, attrs=dataset.attrs).set_coords(list(dataset.coords))
