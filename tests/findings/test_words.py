"""The summary says what made-up results hold, and no more."""

import re

import numpy as np
import pytest
import torch
import xarray as xr
from made_up import at_step, course, decoded, explaining, scenes, searched

import repscope as rs
from repscope.inference.by_depth import latest
from repscope.inference.estimates import estimates
from repscope.papers.tsai_cox.findings import network_table
from repscope.report import depths, plots
from repscope.report.findings import as_text, summary

PATHS = ("invariance", "selectivity")


def said(results):
    return {finding.topic: finding.text for finding in summary(results)}


@pytest.mark.parametrize(
    ("means", "words"),
    [
        (
            [0.1, 0.3, 0.5, 0.7, 0.9],
            r"rises with depth, from 0.1\d ± 0.0\d at s0 to 0.9\d .* at s4",
        ),
        ([0.9, 0.7, 0.5, 0.3, 0.1], r"falls with depth"),
        ([0.1, 0.5, 0.9, 0.6, 0.4], r"rises from .* at s0 to .* at s2, then falls to .* at s4"),
        ([0.5, 0.2, 0.3, 0.4, 0.5], r"falls from .* at s0 to .* at s1, then rises to .* at s4"),
        ([0.1, 0.5, 0.3, 0.7, 0.9], r"rises with depth.*not do so at every stage: .* at s1, then"),
        ([0.0, 0.8, 0.83, 0.86, 0.9], r"rises with depth.*Most of that comes at once"),
        ([0.2, 0.6], r"at s1, higher than .* at s0"),
        ([0.5] * 5, r"no change with depth is established"),
        ([0.5], r"is 0.5\d ± 0.0\d at s0 \(8 units\)"),
    ],
)
def test_a_course_is_described_as_it_is(means, words):
    assert re.search(words, said(course(means))["Selectivity"])


def test_other_weights_under_one_name_are_another_model():
    early, late = course([0.1, 0.9])
    late.attrs["settings"] = late.settings.replace('"fingerprint": "net"', '"fingerprint": "new"')
    text = said([early, late])["Selectivity"]
    assert "higher" not in text and "In net net," in text and "In net new," in text


def test_a_difference_within_rounding_is_no_finding():
    text = said(course([0.0001, 0.0002, 0.0003], noise=1e-6))["Selectivity"]
    assert "rises" not in text and "p " not in text


def test_too_few_units_are_called_too_few():
    text = said(course([0.1, 0.9], count=3))["Selectivity"]
    assert "too few units" in text


def test_four_references_show_a_trend_within_each_reference():
    own = np.array([0.0, 0.2, 0.4, 0.6])  # references differ far more than stages do
    stages = [
        searched("net", f"s{n}", n / 5, "population", invertibility=own + 0.3 - 0.03 * n)
        for n in range(5)
    ]
    assert "falls with depth" in said(stages)["Invertibility"]


def test_silent_units_are_counted_and_left_out():
    status = ["silent", "silent", "unconverged", "ok", "ok"]
    first = searched("net", "a", 0.1, status=status, selectivity=[9, 9, 9, 0.2, 0.2])
    words = said([first, searched("net", "b", 0.9, status="silent", selectivity=[np.nan] * 2)])
    assert "is 0.20 at a (2 units)" in words["Selectivity"]
    assert (
        "4 silent and 1 unconverged left out, which leaves none at b" in words["What this rests on"]
    )


def test_models_are_compared_at_matched_stages():
    a, b = course([0.2, 0.4, 0.6], "a"), course([0.2, 0.1, 0.9], "b", seed=1)
    text = said(a + b)["b against a"]
    assert "lower in b than in a at 1 of 3 matched stages, at s1" in text
    assert "It is higher in b at 1 of 3 matched stages, at s2" in text
    assert "two sets of weights" in text


def test_models_with_other_energies_are_not_compared():
    words = said(course([0.2, 0.4], "a") + course([0.8, 0.9], "b", energy=11.0))
    assert "b against a" not in words and "not compared" in words["What limits the comparison"]


def test_unlike_windows_are_named_and_keep_populations_apart():
    results = [
        stage
        for model, side in (("a", 7), ("b", 224))
        for stage in course([0.5], model, side=side)
        + course([side / 300], model, "invertibility", 20, side=side, analysis="population")
    ]
    words = said(results)
    assert "nvertibility" not in words["b against a"]
    limits = words["What limits the comparison"]
    assert "7 x 7 pixels" in limits and limits.count("so they are not compared") == 1
    assert "The units' windows differ" in limits and "which can raise invariance" in limits


def test_units_that_were_searched_apart_are_counted_together():
    first = searched("net", "a", 0.5, selectivity=[0.2, 0.2])
    more = searched("net", "a", 0.5, selectivity=[0.2, 0.5]).assign_coords(unit=[1, 7])
    assert re.search(r"is 0.30 .*\(3 units\)", said([first, more])["Selectivity"])
    stronger = more.assign(energy=2 * more.energy)
    assert "is 0.20 at a (2 units)" in said([first, stronger])["Selectivity"]


def test_some_terms_of_a_result_have_a_summary():
    some = scenes(style=[0.1, 0.5], light=[0.3, 0.1]).sel(term=["style", "light"])
    assert said(some)["Scene factors"].endswith("At s0, light takes 30%.")


def test_a_searched_twin_is_not_said_to_be_missing():
    assert "No twin" in said(own := course([0.2, 0.8]))["Selectivity"]
    assert "No twin" not in said(own + course([0.2, 0.8], "net@shuffled"))["Selectivity"]


def test_many_models_are_said_to_be_compared_with_one():
    models = [scenes(name, style=[0.1]) for name in "abcde"]
    assert "Pairs of models" in said(models) and "Pairs of models" not in said(models[:4])


def test_decodings_that_hold_out_other_things_are_not_compared():
    category, item = np.repeat([0, 1], 30), np.repeat(range(12), 5)
    responses = np.eye(12)[item] + np.random.default_rng(0).normal(0, 0.01, (60, 12))
    levels = {"category": category, "object": item, "view": np.arange(60) % 5}
    a, b = (rs.decode(responses, levels, hold_out=way) for way in (None, "stimuli"))
    assert b.accuracy[0, 0] - a.accuracy[0, 0] > 0.3
    assert "b against a" not in said([a.assign_coords(model="a"), b.assign_coords(model="b")])


def test_what_nested_factors_share_counts_as_explained():
    rng, (item, view) = np.random.default_rng(0), np.divmod(range(24), 3)
    responses = 9 * np.eye(2, 5)[item // 4] + rng.normal(size=(3, 5))[view]
    late = rs.factors(responses, {"category": item // 4, "object": item, "view": view})
    early = late.assign_coords(layer=["early"], depth=("layer", [0.1]))
    text = said([early, late])["Scene factors"]
    assert "the factors' overlap takes" in text and "explain 100% at every layer" in text


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_share_of_noise_is_given_beside_chance(is_recorded):
    noise, classes = np.random.default_rng(0).random((200, 8, 8, 3)), np.arange(200) // 4
    if is_recorded:
        result = rs.factors(noise.reshape(200, -1), {"class": classes})
    else:
        design = rs.Design.observed({"class": range(50)}, classes[:, None], noise.__getitem__)
        result = rs.factors(rs.Model(lambda x: 2 * x, (3, 8, 8), 0.5, 0.5), design)
    text = said(result)["Scene factors"]
    share, chance = map(int, re.search(r"takes (\d+)%.*would give class (\d+)%", text).groups())
    assert share == pytest.approx(chance, abs=2) and chance >= 24  # 49 / 199, or all of the means


def test_shares_are_given_beside_the_twin_and_within_their_range():
    own = scenes(margin=0.03, style=[0.1, 0.2, 0.5], light=[0.3, 0.12, -0.01])
    twin = scenes("net twin", 0.03, style=[0.1, 0.1, 0.2], light=[0.3, 0.3, 0.4])
    (finding,) = summary([own, twin.assign_coords(twin_of="net")])
    assert "style takes about 50% of the variance and light 0%, against 20% and 40%" in finding.text
    assert "from 32% at s1 to 49% at s2" in finding.text
    assert finding.table[["low", "high"]].stack().between(0, 1).all()


def test_models_shares_are_compared():
    a = scenes("a", 0.02, style=[0.1, 0.2], light=[0.3, 0.10])
    b = scenes("b", 0.02, style=[0.1, 0.5], light=[0.3, 0.12])
    text = said([a, b])["b against a"]
    assert "a higher share of style (50% against 20%, at s1)" in text and "light" not in text


@pytest.mark.parametrize(
    ("twin", "words"),
    [
        ([0.3, 0.45, 0.3], r"at best 45% from its shuffled twin.* twin's best at s1\.$"),
        (
            [0.3, 0.85, 0.3],
            r"at best 85% from its shuffled twin.*lead over the twin is not sure\.$",
        ),
        ([0.3, 0.89, 0.3], r"at best 89% from its shuffled twin.*which shows no learning\.$"),
    ],
)
def test_decoding_counts_only_beyond_the_twins_best_layer(twin, words):
    assert re.search(words, said(decoded([0.4, 0.7, 0.9], twin))["What can be read out"])


def test_what_is_lost_and_what_the_twin_has_too_are_named():
    words = said(decoded([0.9, 0.95, 0.3], [0.9, 0.8, 0.7]))
    assert "best from s1 (95%), and falls to 30% at s2" in words["What it discards"]
    assert "class (90% against 95%)" in words["What the architecture does alone"]


def test_training_says_when_it_happened():
    scores = {0: 0.2, 10: 0.25, 20: 0.6, 40: 0.88, 80: 0.9}
    text = said([at_step(decoded([0.2, x], [0.2, 0.2]), n) for n, x in scores.items()])
    assert "half of that has come by step 20, and nine tenths by step 40" in text["Training of net"]


def test_no_trend_rests_on_a_linear_stage():
    first, *rest = course([0.0, 0.8, 0.8, 0.8])
    curves = {f"{name}_curve": (("unit", "angle"), np.full((8, 1), 0.9)) for name in PATHS}
    text = said([first.assign(curves), *rest])["Selectivity"]
    assert "apart from s0, whose units are linear" in text and "rises" not in text


def test_no_difference_between_models_rests_on_a_linear_stage():
    (first, *rest), other = course([0.0, 0.8, 0.8], "a"), course([0.8, 0.8, 0.8], "b", seed=1)
    curves = {f"{name}_curve": (("unit", "angle"), np.full((8, 1), 0.9)) for name in PATHS}
    assert "is higher" in said([first, *rest, *other])["b against a"]
    assert "is higher" not in said([first.assign(curves), *rest, *other])["b against a"]


def test_an_interval_stays_within_its_measures_range():
    text = said(searched("net", "a", 0.5, capacity=[0.1, 0.6]))["Capacity"]
    assert "0.35 (0.00 to 1.00)" in text


def test_the_transformation_that_explains_is_named():
    early, late = course([0.5, 0.5])
    text = said([explaining(early, phase=0.9), explaining(late)])["What units are invariant to"]
    assert "at s0, phase 90" in text and "rotation" not in text and "s1 tolerate is none" in text


def test_checkpoints_are_described_without_a_test():
    results = [
        at_step(result, step)
        for step, value in ((1000, 0.5), (20, 0.8), (3, 0.1))
        for result in (*course([value]), scenes(style=[value]))
    ]
    words = said(results)
    text = words["Training of net"]
    assert "share of style at s0 goes from 10% to 50%, by way of 80% at step 20" in text
    assert "From step 3 to step 1,000" in text and "p =" not in text and "p <" not in text
    assert not any("against" in topic for topic in words)
    lines = depths.across_steps(results).axes[0].containers[0].lines[0]
    assert lines.get_xydata().tolist() == [[3, 0.1], [20, 0.8], [1000, 0.5]]


@pytest.mark.parametrize(
    "results",
    [
        [],
        course([np.nan, np.nan], status="silent"),
        course([0.1, 0.5, 0.9], count=1) + course([0.1], "other", count=1),
        [scenes(style=[np.nan, np.nan])],
        [scenes(style=[0.2]), scenes("dead", style=[np.nan])],
        [at_step(r, step) for step in (0, 1) for r in course([np.nan], status="silent")],
    ],
)
def test_any_folder_has_words_and_figures(results):
    assert "nan" not in as_text(summary(results))
    for draw in (depths.across_depth, depths.shares_across_depth, depths.across_steps):
        if figure := draw(results):
            figure.draw_without_rendering()


@pytest.mark.parametrize("steps", [(2, 10, 100), (0, 10, 1000), (1, 2, 3)])
def test_steps_have_plain_ticks(steps):
    results = [at_step(r, step) for step in steps for r in (*course([0.5]), scenes(style=[0.5]))]
    figure = depths.across_steps(results)
    figure.draw_without_rendering()
    for axes in figure.axes:
        ticks = [t for t in axes.get_xticklabels(which="both") if t.get_text()]
        assert all(float(t.get_text()) == t.get_position()[0] >= 0 for t in ticks)


def test_no_figure_counts_an_unconverged_reference():
    status = ["ok", "ok", "unconverged"]
    result = searched("net", "a", 0.5, "population", status=status, invariance=[0.2, 0.4, 0.9])
    (axes,) = (axes for axes in plots.depth(result).axes if axes.get_title() == "invariance")
    assert axes.containers[0].lines[0].get_ydata().astype(float) == pytest.approx([0.3])


def test_a_concatenation_says_what_its_parts_do():
    parts = course([0.1, 0.5, 0.9])
    whole = xr.concat(parts, "layer", data_vars="all", coords="different", compat="equals")
    assert said(whole) == said(parts)


def test_the_half_angle_leads_where_a_result_has_one():
    results = [x.assign(half_angle=1 - x.selectivity) for x in course([0.2, 0.4, 0.9])]
    older = [x.drop_vars("half_angle") for x in results]
    for own, topic, words in ((results, "Half angle", "radians"), (older, "Selectivity", "rises")):
        assert words in next(x.text for x in summary(own) if x.topic == topic and not x.is_detail)
        assert depths.across_depth(own).axes[0].get_title().startswith(topic.lower())


def test_the_figure_shows_means_and_the_stars_of_the_tests():
    results = course([0.2, 0.4, 0.6], "a") + course([0.2, 0.4, 0.9], "b", seed=1)
    lead, axes, *_ = depths.across_depth(results).axes
    assert lead.get_title() == "half angle"
    means = [float(result.selectivity.mean()) for result in results[3:]]
    assert axes.containers[1].lines[0].get_ydata().astype(float) == pytest.approx(means)
    starred = [text.get_position()[0] for text in axes.texts if "*" in text.get_text()]
    assert starred == [pytest.approx(0.9)]


def test_a_networks_mean_leaves_out_an_unconverged_reference():
    status = ["ok", "unconverged"]
    result = searched("random:deep:0", "a", 1, "population", status=status, invariance=[0.2, 0.9])
    assert network_table([result])["invariance"].item() == pytest.approx(0.2)


def test_the_layer_that_is_unlike_the_others_is_named():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(20, 20, bias=False) for _ in range(3)]
    for layer in layers:
        torch.nn.init.orthogonal_(layer.weight)
    layers[2].weight.data[1:] = 0  # only this one loses anything
    a, b = (rs.Model(torch.nn.Sequential(*layers), 20, name=name) for name in "ab")
    compared = {"images": torch.randn(400, 20), "layers": ["0", "1", "2"], "measures": "cka"}
    within = said(rs.similarity(a, **compared))["Layers of a"]
    assert "from layer 1 to layer 2, whose CKA is 0.2" in within
    across = said(rs.similarity(a, b, layers_b=["0", "1"], **compared))["Layers of a and b"]
    assert "Nothing in b is much like layer 2 of a: at best 0.2" in across


def test_six_findings_lead_and_what_could_not_be_tested_is_said():
    results = []
    for model in "ab":
        own = decoded([0.9, 0.95, 0.3], [0.9, 0.8, 0.7]).assign_coords(model=model)
        results += [own, scenes(model, style=[0.1, 0.2]), *course([0.2, 0.5], model, count=1)]
    results += [scenes("c", style=[0.1, 0.9])]
    found = summary(results, ["No pictures."])
    *leading, missing = (finding for finding in found if not finding.is_detail)
    assert len(leading) == 6 and "Selectivity" in [x.topic for x in found if x.is_detail]
    assert missing.text.startswith("No pictures. Too few units were searched for any difference")


def test_many_models_leave_room_for_what_each_learned():
    own = decoded([0.4, 0.7, 0.9], [0.3, 0.89, 0.3])
    text = as_text(summary([own.assign_coords(model=name) for name in "abcd"]))
    assert text.count("is not shown to be read better") == 2
    assert "shows no learning. The evidence has 1 more model." in text


def test_two_sources_of_one_name_are_not_taken_for_one():
    x, y = np.random.default_rng(0).normal(size=(2, 30, 4))
    (finding,) = summary(rs.similarity({"v1": x, "v4": y}, {"v1": y + x, "v4": x}))
    assert "v1 of the first responses and v4 of the second" in finding.text


def test_surveys_of_two_models_of_one_name_are_both_kept():
    models = (rs.Model(torch.nn.Conv2d(3, 2, 3), (3, 8, 8), 0.5, 0.5) for _ in "ab")
    found = [rs.survey(each, transformations={"shift": [2, 2]}, samples=9) for each in models]
    assert found[0].sizes["level"] == 1 and estimates(latest(found))["model"].nunique() == 2
