"""Units chosen and labelled by the names of their classes."""

import pickle

import numpy as np
import pytest
import timm
import torch
import transformers
import xarray as xr
from neurons import BRIEF
from torch import nn

import repscope as rs
from repscope.cli.options import parse_units
from repscope.presentation.selection import choose_units

NAMES = ["Cardigan, corgi", "cardigan", "crane", "crane", "tabby, tabby cat", "cat, tabby"]


@pytest.fixture(scope="module")
def model():
    net = nn.Sequential(nn.Flatten(), nn.Linear(48, 6), nn.Linear(6, 6))
    return rs.Model(net, (3, 4, 4), 0.5, 0.25, class_names=NAMES)


@pytest.mark.parametrize(
    ("units", "numbers"),
    [("corgi", [0]), (["cardigan", 3], [1, 3]), ([" Tabby Cat", "tabby", 4, "cat"], [4, 5])],
)
def test_a_name_or_a_synonym_chooses_a_unit(model, units, numbers):
    assert choose_units(units, model.layer()) == numbers


@pytest.mark.parametrize(
    ("units", "message"),
    [("crane", r"2 \(crane\), 3 \(crane\)"), ("CARDIGAN", "Several"), ("corgy", "corgi")],
)
def test_a_doubtful_name_is_refused(model, units, message):
    with pytest.raises(rs.RepscopeError, match=message):
        choose_units(units, model.layer())


def test_a_number_that_is_another_unit_s_name_is_refused():
    layer = rs.Model(nn.Linear(2, 4), 2, class_names=["0", "1", "10", "2"]).layer()
    assert choose_units([1, "2"], layer) == choose_units(parse_units("name:1,2"), layer) == [1, 3]
    with pytest.raises(rs.RepscopeError, match="name:2 or number:2"):
        choose_units(parse_units("2"), layer)


@pytest.mark.parametrize("names", [NAMES[:5], "abcdef", set("abcdef")])
def test_names_must_list_every_unit(names):
    with pytest.raises(rs.RepscopeError, match="6 units"):
        rs.Model(nn.Linear(2, 6), 2, class_names=names)


def test_only_the_layers_that_return_the_output_have_names_and_a_copy_keeps_them(model):
    copy = pickle.loads(pickle.dumps(model))
    assert [copy.layer(name).names for name in ("1", "2", "output")] == [None, *2 * [tuple(NAMES)]]


@pytest.mark.parametrize("noun", [rs.optimal, rs.tuning, rs.diverse, rs.visualize])
def test_tables_and_figures_name_their_units(model, noun, tmp_path):
    rs.save(noun(model, units=["corgi", 2], effort=BRIEF), tmp_path / "r.nc")
    result = rs.open(tmp_path / "r.nc")
    assert rs.table(result)["unit_name"].tolist() == ["Cardigan", "crane"]
    figure = rs.report.figure(result, units="Crane")
    texts = " ".join(text.get_text() for text in figure.findobj(lambda x: hasattr(x, "get_text")))
    assert "crane" in texts and "Cardigan" not in texts


def test_a_layer_with_names_concatenates_with_one_without(model):
    parts = [rs.optimal(model, layer, [0, 1], effort=BRIEF) for layer in ("1", "2")]
    both = xr.concat(parts, "layer", data_vars="all", coords="different", compat="equals")
    assert rs.table(both)["unit_name"].fillna("").tolist() == ["", "", "Cardigan", "cardigan"]
    texts = rs.report.gallery(both.sel(layer="1")).axes[0].texts
    assert [text.get_text() for text in texts] == ["unit 0", "unit 1"]
    assert rs.evaluate(parts[1], model).unit_name.data.tolist() == ["Cardigan", "cardigan"]


def test_masks_populations_and_factors_know_them_too(model):
    mask = np.eye(4, dtype=bool)
    assert (rs.optimal(model, units=0, mask={"corgi": mask}, effort=BRIEF).mask == mask).all()
    rebuilt = rs.invert(model, "output", 1, units=["cat", "corgi"], count=1, effort=BRIEF)
    assert rs.settings(rebuilt)["units"] == [5, 0]
    design = rs.Design({"light": [0.2, 0.7]}, draw=lambda light: np.full((4, 4, 3), light))
    names = rs.factors(model, design, ["1", "output"]).unit_name.sel(unit=4)
    assert names.data.tolist() == ["", "tabby"]


def test_timm_s_published_weights_bring_their_names_and_others_do_not(monkeypatch, tmp_path):
    create = timm.create_model
    monkeypatch.setattr("repscope.models.loading.hub._check_connection", lambda *_: None)
    monkeypatch.setattr(timm, "create_model", lambda name, _: create(name))
    assert choose_units(["zebra", "goldfish"], rs.load("test_convnext").layer()) == [340, 1]
    torch.save(create("test_convnext").state_dict(), tmp_path / "own.pt")
    assert rs.load("test_convnext", weights=tmp_path / "own.pt").layer().names is None


def test_a_hugging_face_classifier_brings_its_labels(tmp_path):
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1, "image_size": 32}
    config = transformers.ViTConfig(id2label={1: "sick", 0: "well"}, intermediate_size=8, **sizes)
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    assert rs.load(f"hf:{tmp_path}").layer().names == ("well", "sick")


def test_an_image_tower_keeps_its_classifier(tmp_path):
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1, "image_size": 32}
    config = transformers.SiglipConfig(vision_config=sizes | {"intermediate_size": 8})
    transformers.SiglipForImageClassification(config).save_pretrained(tmp_path)
    transformers.SiglipImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    assert rs.load(f"hf:{tmp_path}").layer().names == ("LABEL_0", "LABEL_1")
