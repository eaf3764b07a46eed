"""The page in Chromium, checked against the stored numbers."""

import base64
import io
import math
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import repscope as rs

LATE = "</script><b>\"$x$' (late.nc)"  # as optimal.nc has this layer too
both_sizes = pytest.mark.parametrize("size", ["laptop", "phone"])


def numbers(text):
    plain = text.replace("\N{MINUS SIGN}", "-")
    return [float(found) for found in re.findall(r"-?\d+\.?\d*(?:e[-+]\d+)?", plain)]


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))), float)


def likeness(image, stimulus):
    shown = pixels(image.get_attribute("src"))[..., :3].transpose(2, 0, 1)
    return np.corrcoef(shown.ravel(), np.ravel(stimulus))[0, 1]


def choose(section, **menus):
    for label, value in menus.items():
        section.get_by_label(label.replace("_", " "), exact=True).select_option(value)


def listed(section):
    return [int(name.split()[0]) for name in section.locator(".items .name").all_inner_texts()]


def shares(panel):
    rows = (row.split("\t") for row in panel.locator("tr").all_inner_texts())
    return {cells[0].strip(): numbers(cells[-1])[0] / 100 for cells in rows}


@both_sizes
def test_a_unit_is_picked_sorted_opened_and_shown_as_stored(stored, opened, size):
    result = stored["late"]
    ranked = result.invariance.to_series().dropna().sort_values(ascending=False).index.tolist()
    assert len(ranked) >= 3
    with opened(stored["folder"], size) as page:
        units = page.locator("#units")
        choose(units, Model="other")
        assert listed(units) == [1]
        choose(units, Model=result.model.item(), Layer=LATE, Sort_by="invariance")
        assert listed(units)[: len(ranked)] == ranked
        choose(units, Order="lowest first")
        assert listed(units)[: len(ranked)] == ranked[::-1]

        units.get_by_role("option", name=f"unit {ranked[1]},").click()
        unit = result.sel(unit=ranked[1])
        expect(units.locator(".item h3")).to_have_text(f"Unit {ranked[1]}")
        for name in ("invariance", "selectivity", "capacity", "complexity", "response"):
            shown = units.locator(f"[data-measure={name}] .value").inner_text()
            assert numbers(shown) == pytest.approx([float(unit[name])], rel=5e-3, abs=6e-4)
        explained = unit.explained.to_series().dropna().to_dict() | {
            "all together": 1 - float(unit.unexplained),
            "by chance": float(unit.explained_chance),
            "none of them": float(unit.unexplained),
        }
        assert shares(units.locator(".explained")) == pytest.approx(explained, abs=0.006)
        scenes = stored["factors"].unit_share.sel(layer=result.layer.item(), unit=ranked[1])
        expected = scenes.to_series().to_dict()
        assert shares(units.locator(".scenes")) == pytest.approx(expected, abs=0.006)
        patches = units.locator(".natural .tile")
        assert [text.split("\n")[-1] for text in patches.all_inner_texts()] == list(
            unit.natural_source.data
        )
        assert likeness(patches.first.locator("img"), unit.natural_top[0]) > 0.99
        expect(units.locator(".set img")).to_have_count(7)

        units.get_by_role("option", name="unit 2, silent").click()
        expect(units.locator(".item")).to_contain_text("Nothing drove this unit")
        expect(units.locator(".item .views, .item .diagram")).to_have_count(0)


@both_sizes
@pytest.mark.parametrize("name", ["late", "population"])
def test_the_stimulus_angle_and_response_follow_the_slider(stored, opened, size, name):
    result, item = stored[name], "unit" if name == "late" else "reference"
    own = result.isel({item: int(np.argmax(result.status.data == "ok"))})
    with opened(stored["folder"], size) as page:
        section = page.locator("#units" if name == "late" else "#population")
        choose(section, Layer=LATE if name == "late" else result.layer.item())
        slider, image = section.get_by_role("slider"), section.locator(".views img").first
        assert likeness(image, own["optimal" if item == "unit" else "stimulus"]) > 0.99

        def check(kind, curve, step):
            text = section.locator(".readout").inner_text()
            angle, response = float(own.angle[step]) / math.pi, float(own[curve][step])
            assert kind in text.lower()
            assert numbers(text) == pytest.approx([angle, response], abs=6e-4)
            assert numbers(slider.get_attribute("aria-valuetext")) == numbers(text)
            matches = [likeness(image, stimulus) for stimulus in own[f"{kind}_path"]]
            assert np.argmax(matches) == step

        slider.hover()
        box = slider.bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 1, box["y"] + box["height"] / 2, steps=4)
        check("invariant", "invariance_curve", 6)
        page.mouse.move(box["x"] + 1, box["y"] + box["height"] / 2, steps=4)
        page.mouse.up()
        check("selective", "selectivity_curve", 6)
        page.keyboard.press("ArrowRight")
        page.keyboard.press("ArrowRight")
        check("selective", "selectivity_curve", 4)


def test_every_point_of_the_diagram_is_where_its_numbers_put_it(stored, opened):
    result = stored["late"]
    unit = result.isel(unit=int(np.argmax(result.status.data == "ok")))
    points = {
        "invariant path": (unit.angle, unit.invariance_curve),
        "selective path": (unit.angle, unit.selectivity_curve),
        "random walk": (unit.angle, unit.random_curve),
    }
    for name in unit.transformation.data:
        own = unit.sel(transformation=name)
        points[name] = (own.transformation_angle, own.transformation_response)
    with opened(stored["folder"]) as page:
        choose(page.locator("#units"), Layer=LATE, Angles_up_to="π")
        chart = page.locator("#units .diagram .chart")
        # The cosine's ends, (0, 1) and (pi, -1), give the scale.
        cosine = chart.locator("[data-name^=linear] path").get_attribute("d")
        start, end = np.reshape(numbers(cosine), (-1, 2))[[0, -1]]
        for name, pair in points.items():
            marks = chart.locator(f"[data-name='{name}'] [transform]")
            places = marks.evaluate_all("all => all.map(one => one.getAttribute('transform'))")
            drawn = (np.array([numbers(place) for place in places]) - start) / (end - start)
            expected = np.column_stack([pair[0] / math.pi, (1 - pair[1]) / 2])
            expected = expected[expected[:, 0] > 0]
            assert len(drawn) == len(expected)
            assert np.abs(drawn[:, None] - expected).max(2).min(0).max() < 2e-3
        page.get_by_role("button", name="phase").first.press("Enter")
        expect(chart.locator("[data-name]:not(.faded)")).to_have_attribute("data-name", "phase")


def test_the_keyboard_reaches_and_moves_through_the_units(stored, opened):
    with opened(stored["folder"]) as page:
        units = page.locator("#units")
        page.get_by_role("button", name=f"Open unit 1 of {stored['early'].layer.item()}").focus()
        for key, number in (("Enter", 1), ("ArrowRight", 2), ("ArrowRight", 2), ("Home", 0)):
            page.keyboard.press(key)
            expect(units.locator(".item h3")).to_contain_text(f"Unit {number}")
            expect(units.locator(".items [aria-selected=true]")).to_be_focused()
        page.keyboard.press("Tab")
        expect(units.locator(".views button").first).to_be_focused()
        unnamed = "img:not([alt]), :is(canvas, svg):not([aria-label], [aria-hidden])"
        expect(page.locator(unnamed)).to_have_count(0)


@both_sizes
def test_pointing_at_an_embedding_shows_that_stimulus(stored, opened, size):
    result = stored["factors"]
    own = result.isel(level=result.level_factor == "<u>tone", layer=0)
    first = own.embedding.data[:, 0]
    with opened(stored["folder"], size) as page:
        section = page.locator("#embeddings")
        plane, preview = section.locator(".plane canvas").first, section.locator(".preview canvas")
        for level, across in ((first.argmax(), 0.9), (first.argmin(), 0.1)):
            side = plane.bounding_box()["width"]
            point = plane.tap if size == "phone" else plane.hover
            point(position={"x": across * side, "y": side / 2})
            expect(section.locator(".level")).to_have_text(
                f"<u>tone: {own.level_label.data[level]}"
            )
            shown = pixels(preview.evaluate("canvas => canvas.toDataURL()"))[128, 16, :3]
            assert shown == pytest.approx([60 * level, 0, 90], abs=12)
        plane.press("ArrowRight")
        expect(section.locator(".level")).to_contain_text(own.level_label.data[(level + 1) % 4])


def test_the_page_has_the_findings_and_ends_with_how_it_was_made(stored, opened):
    findings = rs.report.summary([rs.open(file) for file in sorted(stored["folder"].glob("*.nc"))])
    with opened(stored["folder"]) as page:
        first, last = page.locator("#summary"), page.locator("section").last
        for finding in findings:
            assert finding.text in first.text_content()
        evidence = first.locator("details").first
        expect(evidence.locator("table")).to_be_hidden()
        evidence.locator("summary").click()
        expect(evidence.locator("table")).to_be_visible()
        expect(last.locator("pre").first).to_have_text("repscope profile '<b>'")
        expect(last).to_contain_text(f"numpy {np.__version__}")
        expect(page.locator("h1")).to_have_text("<i>net</i> & co, other")
        expect(page.locator("main :is(i, u), #units b, #provenance b")).to_have_count(0)


def test_two_thousand_units_are_all_there_and_what_is_left_out_is_said(
    stored, opened, tmp_path, monkeypatch
):
    monkeypatch.setattr("repscope.report.contents.MOST_ALLOWANCE", 1e6)
    real = stored["late"].drop_dims("sample")
    result = real.isel(unit=np.resize(np.flatnonzero(real.status == "ok"), 2000))
    ids = np.array([f"cell <{number}>" for number in range(2000)], object)
    result = result.assign_coords(unit=range(2000), unit_id=("unit", ids))
    result["capacity"] = ("unit", np.random.default_rng(0).permutation(2000) / 4000)
    rs.save(result, tmp_path / "many.nc")
    assert rs.report.write_report(tmp_path).stat().st_size < 6e6
    ranked = np.argsort(-result.capacity.data).tolist()
    with opened(tmp_path) as page:
        units = page.locator("#units")
        choose(units, Sort_by="capacity")
        assert listed(units) == ranked[:24]
        units.locator(".items [role=option]").first.click()
        expect(units.locator(".natural img").first).to_be_visible()
        expect(units.locator(".count")).to_contain_text("of 2,000 units. To keep the page small")
        units.get_by_role("button", name="Next").click()
        assert listed(units) == ranked[24:48]
        units.get_by_label("Go to unit").fill(f"cell <{ranked[1000]}>")
        page.keyboard.press("Enter")
        expect(units.locator(".item h3")).to_contain_text(f"Unit {ranked[1000]} (cell <")
        expect(units.locator(".item .notice")).to_contain_text("pictures are left out")
        expect(units.locator(".item .diagram")).to_be_visible()


def test_results_with_fewer_variables_are_drawn_whole(stored, opened, tmp_path):
    """As the first release stored them, with `keep="optimal"`, and with a unit unconverged."""
    result = stored["late"].drop_dims(["transformation", "level", "rank", "gain"])
    result = result.drop_vars(["unexplained", "explained_chance", "natural_ratio"])
    result = result.drop_vars(["invariant_path", "selective_path", "invariant_set"]).copy(deep=True)
    result["status"].loc[4] = "unconverged"
    for name in ("invariance_curve", "selectivity_curve", "random_curve", "invariance"):
        result[name].loc[4] = np.nan
    rs.save(result, tmp_path / "old.nc")
    rs.report.write_report(tmp_path)
    with opened(tmp_path) as page:
        item = page.locator(".item")
        page.get_by_role("slider").press("End")
        expect(item).to_contain_text("The paths' stimuli were not kept")
        expect(item.locator(".legend button")).to_have_count(4)
        page.get_by_role("option", name="unit 4, unconverged").click()
        expect(item.locator(".badge")).to_have_text("unconverged")
        assert likeness(item.locator(".views img"), result.optimal.sel(unit=4)) > 0.99
