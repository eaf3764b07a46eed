"""The shuffled twin."""

import numpy as np
import pytest
import torch
from neurons import BRIEF, seeded, small_cnn
from PIL import Image
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

import repscope as rs
from repscope.cli.options import parse_model
from repscope.models.shuffling import natural_inputs


def model_of(module, **options):
    return rs.Model(module, (3, 12, 12), 0.5, 0.25, name="net", **options)


def test_each_tensor_keeps_its_values_in_another_order_and_the_model_is_untouched():
    model = model_of(small_cnn())
    twin, inputs = model.shuffled(), model.mapping.probes(2)
    pairs = zip(*(each.network.module.parameters() for each in (model, twin)), strict=True)
    for own, shuffled in pairs:
        assert torch.equal(own.flatten().sort().values, shuffled.flatten().sort().values)
        assert len(own.unique()) == 1 or not torch.equal(own, shuffled)
    assert torch.allclose(model.responses(inputs)["output"], small_cnn()(inputs))
    assert twin.layers().equals(model.layers()) and twin.name == "net@shuffled"


def test_the_seed_alone_decides_it():
    model, state = model_of(small_cnn()), torch.get_rng_state()
    first, same, other = (model.shuffled(seed=seed) for seed in (0, 0, 1))
    assert first.fingerprint == same.fingerprint != other.fingerprint
    assert other.name == "net@shuffled1" and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("norm", [nn.BatchNorm2d, FrozenBatchNorm2d])
@pytest.mark.parametrize("batch_size", [None, 2])
def test_batch_norms_standardise_natural_images_again(norm, batch_size):
    def build():
        return nn.Sequential(nn.Conv2d(3, 4, 3), norm(4), nn.ReLU(), nn.Conv2d(4, 4, 3), norm(4))

    twin = model_of(seeded(build), batch_size=batch_size).shuffled()
    for name, values in twin.responses(natural_inputs(twin.mapping), ["1", "4"]).items():
        variance, mean = torch.var_mean(values, (0, 2, 3))
        assert variance.sqrt() == pytest.approx(1, abs=0.1)
        assert mean == pytest.approx(twin.network.module.get_submodule(name).bias, abs=0.1)


def test_the_statistics_can_be_those_of_a_folder(tmp_path):
    Image.fromarray(np.full((12, 12, 3), 191, np.uint8)).save(tmp_path / "flat.png")
    twin = model_of(nn.Sequential(nn.BatchNorm2d(3))).shuffled(images=tmp_path)
    assert twin.network.module[0].running_mean == pytest.approx(1, abs=0.01)


def test_a_bare_function_is_refused():
    with pytest.raises(rs.RepscopeError, match="no weights"):
        model_of(lambda x: x.mean(1)).shuffled()


def test_a_name_asks_for_it():
    twin = rs.load("test_resnet@shuffled", pretrained=False)
    assert twin.fingerprint == rs.load("test_resnet", pretrained=False).shuffled().fingerprint
    other = rs.load(parse_model("test_resnet@shuffled2")[0], pretrained=False)
    assert other.name.endswith("@shuffled2") and other.fingerprint != twin.fingerprint
    assert parse_model("a@shuffled") == ("a@shuffled", None, True)
    name, weights, _ = parse_model("a@run.pt@shuffled")
    assert (name, weights.name) == ("a@shuffled", "run.pt")


def test_the_summary_says_when_branches_are_switched_off():
    def words(model):
        found = rs.tuning(model, "layer1", [0, 1], energy=5.0, effort=BRIEF)
        return " ".join(finding.text for finding in rs.report.summary(found))

    new = rs.load("test_resnet", pretrained=False, input_shape=(3, 32, 32))
    assert "4 batch norms with no gain" in words(new)
    module, options = new.arguments()
    for weights in module.parameters():
        weights += 0.01
    assert "no gain" not in words(rs.Model(module, **options))
