"""A whole profile's page in Chromium: every unit, the address, saving, and accessibility."""

import io
import os
import sys
from pathlib import Path
from xml.etree.ElementTree import fromstring

import numpy as np
import pandas as pd
import pytest
from neurons import BRIEF, seeded
from PIL import Image
from playwright.sync_api import expect
from torch import nn

import repscope as rs
from repscope.report.survey import patches

AXE = Path(sys.prefix, "node_modules/axe-core/axe.min.js")


def network(name, pool):
    def build():
        late = nn.Sequential(pool(2), nn.Conv2d(4, 30, 3), nn.ReLU())
        return nn.Sequential(nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), late)

    return rs.Model(seeded(build), (3, 24, 24), mean=0.5, std=0.25, name=name)


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    models = [network("a", nn.MaxPool2d), network("b", nn.AvgPool2d)]
    design = rs.stimuli.meshes("cars", styles=4, levels={"rotation": "0:90:4"}, size=24)
    options = {"layers": ["0", "1"], "effort": BRIEF, "unit_count": 2, "design": design}
    return folder, rs.profile(models, folder, **options)


def choose(page, **menus):
    for label, value in menus.items():
        page.locator("#units").get_by_label(label.replace("_", " "), exact=True).select_option(
            value
        )


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return Path(download.value.path()).read_bytes()


def go_to(page, text):
    page.get_by_label("Go to unit").clear()
    page.get_by_label("Go to unit").press_sequentially(text)
    page.keyboard.press("Enter")


def test_every_unit_opens_with_its_photographs_and_tolerances(profiled, opened):
    folder, found = profiled
    survey = found.surveys[0].sel(layer="1")
    tolerances = survey.tolerance.sel(transformation="mirror").isel(level=0).to_series().round(2)
    with opened(folder) as page:
        expect(page.locator("section").first.locator(".stage")).to_have_count(2)
        choose(page, Layer="1", Sort_by="tolerance of mirror")
        expect(page.locator("#units .count")).to_contain_text("of 30 units, 2 drawn, 2 searched")
        page.locator(".items [role=option]").first.click()
        unit = int(page.locator(".item h3").inner_text().split()[1])
        assert tolerances[unit] == tolerances.max()
        expect(page.locator(".tolerances tr", has_text="mirror")).to_contain_text(
            f"{tolerances[unit]:.2f}"
        )
        expect(page.locator(".highest .tile").first).to_contain_text(
            survey.top_source.sel(unit=unit).data[0]
        )
        shown = Image.open(io.BytesIO(saved(page, page.locator(".highest .keep").first)))
        expected = patches(found.surveys[0], [unit], "1")[0][0]
        assert np.abs(np.array(shown.convert("RGB"), int) - np.array(expected)).max() <= 4
        expect(page.locator(".curves .chart").first).to_be_visible()
        choose(page, Show="searched")
        assert sorted(page.locator(".items .name").all_inner_texts()) == ["0", "15"]


def test_the_address_holds_what_is_open(profiled, opened):
    with opened(profiled[0]) as page:
        title, where = page.locator(".item h3"), page.locator(".item .where").first
        choose(page, Layer="1")
        go_to(page, "27")
        choose(page, Sort_by="sparseness", Model="b")
        go_to(page, "299")
        expect(title).to_have_text("Unit 27")
        page.get_by_role("link", name="Summary").click()
        page.reload()
        expect(title).to_have_text("Unit 27")
        expect(where).to_contain_text("b · 1")
        expect(page.locator("#summary h2")).to_be_in_viewport()
        expect(page.get_by_label("Sort by")).to_have_value("sparseness")
        page.go_back()
        page.go_back()
        expect(where).to_contain_text("a · 1")


def test_figures_and_tables_are_saved(profiled, opened):
    folder, found = profiled
    with opened(folder) as page:
        for place in ("#summary figure", ".item .diagram"):
            buttons = page.locator(f"{place} .save button")
            assert fromstring(saved(page, buttons.first)).tag.endswith("svg")
            assert (
                np.array(Image.open(io.BytesIO(saved(page, buttons.nth(1)))).convert("L")).std() > 5
            )
        table = pd.read_csv(
            io.BytesIO(saved(page, page.locator("#tuning .wide + .save button").first))
        )
        assert table["selectivity"][1] == pytest.approx(
            found[1].selectivity.mean().item(), abs=1e-3
        )
        expect(page.locator(".citation")).to_contain_text("@software{repscope,")


@pytest.mark.parametrize("size", ["laptop", "phone"])
def test_axe_finds_no_fault(profiled, opened, size):
    if not AXE.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("axe-core is not installed")
    with opened(profiled[0], size) as page:
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        page.evaluate(AXE.read_text("utf-8"))
        faults = page.evaluate("axe.run({preload: false})")["violations"]
        assert [(each["id"], each["nodes"][0]["html"]) for each in faults] == []
