"""Jobs with known results, which workers import too."""

import os
import time
from pathlib import Path

import xarray as xr

from repscope.results import stamp


def note(log, text):
    with Path(log).open("a") as file:
        file.write(f"{text}\n")


def noted(log):
    return Path(log).read_text().split() if Path(log).exists() else []


def wait_for(condition):
    """The limit only ends a test that would otherwise hang."""
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError


def square(value, log, progress=None, **others):
    note(log, value)
    if value < 0:
        raise ArithmeticError(f"{value} is negative")
    return stamp(xr.Dataset({"square": value**2}), "toy", {})


def crash(progress=None):
    os._exit(1)


class Squares:
    """A chunk for each item. It stalls at `stall` until the file `log`.go exists."""

    dimension = "item"

    def __init__(self, items, log, power=2, stall=None, fail=None, earlier=None):
        self.items, self.log, self.power = list(items), log, power
        self.stall, self.fail = stall, fail

    def record(self):
        return {"power": self.power}

    def chunks(self, skip=(), progress=None):
        for item in (item for item in self.items if item not in skip):
            note(self.log, item)
            if item == self.fail:
                raise ArithmeticError(f"item {item}")
            if item == self.stall:
                note(f"{self.log}.pid", os.getpid())
                wait_for(Path(f"{self.log}.go").exists)
            variables = {"value": (("item", "y", "x"), [[[item**self.power]]])}
            yield stamp(xr.Dataset(variables, {"item": [item]}), "toy", self.record())
