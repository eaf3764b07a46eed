import os
import shutil
from collections import OrderedDict
from contextlib import contextmanager

import numpy as np
import pytest
from neurons import seeded
from playwright.sync_api import sync_playwright
from torch import nn

import repscope as rs

EFFORT = rs.Effort(steps=40)
SIZES = {"laptop": (1366, 768), "phone": (320, 700)}


def network(name):
    """Two layers with awkward names. Unit 2 of the second can never fire."""

    def build():
        early = nn.Sequential(nn.Conv2d(3, 6, 3), nn.Softplus())
        late = nn.Sequential(nn.Conv2d(6, 5, 3), nn.LPPool2d(2, 2), nn.Conv2d(5, 5, 1), nn.ReLU())
        late[2].bias.data[:] = 1
        late[2].weight.data.abs_()
        late[2].weight.data[2] = late[2].bias.data[2] = 0
        return nn.Sequential(OrderedDict([("=1+1 é", early), ("</script><b>\"$x$'", late)]))

    return rs.Model(seeded(build), (3, 12, 12), mean=[0.5] * 3, std=[0.25] * 3, name=name)


@pytest.fixture(scope="package")
def stored(tmp_path_factory):
    """A folder with a report, and its results by name."""
    model, folder = network("<i>net</i> & co"), tmp_path_factory.mktemp("report")
    early, late = "=1+1 é", "</script><b>\"$x$'"
    levels = {"<u>tone": ["<!--", "naïve", "=2", "$y$"], "width": [2, 5, 8]}

    def draw(**level):
        image = np.full((12, 12, 3), 255, np.uint8)
        image[:, : level["width"]] = (60 * levels["<u>tone"].index(level["<u>tone"]), 0, 90)
        return image

    found = {
        "early": rs.tuning(model, early, range(3), effort=EFFORT),
        "late": rs.tuning(model, late, "all", effort=EFFORT),
        "optimal": rs.optimal(model, late, "all", effort=EFFORT),
        "population": rs.population(model, late, 2, effort=EFFORT),
        "factors": rs.factors(model, rs.Design(levels, draw), [early, late]),
    }
    found["other"] = found["early"].isel(unit=[1]).assign_coords(model="other")
    for name, result in found.items():
        rs.save(result.assign_attrs(command="repscope profile '<b>'"), folder / f"{name}.nc")
    rs.report.write_report(folder)
    return {"folder": folder} | found


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        yield launched
        launched.close()


@pytest.fixture
def opened(browser):
    """Opens a folder's report, and fails on any console message, error or request."""

    @contextmanager
    def open_report(folder, size="laptop"):
        url, (width, height), heard = (folder / "report.html").as_uri(), SIZES[size], []
        with browser.new_context(
            viewport={"width": width, "height": height}, has_touch=size == "phone", offline=True
        ) as context:
            page = context.new_page()
            page.on("console", lambda message: heard.append(message.text))
            page.on("pageerror", lambda error: heard.append(error.stack))
            page.on("request", lambda request: heard.append(request.url))
            page.goto(url)
            yield page
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert {text.partition("#")[0] for text in heard} == {url}

    return open_report
