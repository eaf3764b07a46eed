import pickle
import socket

import numpy as np
import pytest
import safetensors.torch
import torch
from neurons import BRIEF
from PIL import Image

import repscope as rs

SOURCE = """
import repscope
from torch import nn
from widths import WIDTH

def module():
    return nn.Sequential(nn.Conv2d(1, WIDTH, 3), nn.ReLU())

def model():
    return repscope.Model(module(), (1, 6, 6), mean=0.5, std=0.5, blank=0.25)

def broken():
    raise KeyError("width")
"""


@pytest.fixture
def net(tmp_path):
    (tmp_path / "widths.py").write_text("WIDTH = 2")
    (tmp_path / "my net.py").write_text(SOURCE)
    return tmp_path / "my net.py"


def test_a_file_gives_a_module_or_a_model(net):
    assert rs.load(f"{net}:module", input_shape=(1, 8, 9)).layer().shape == (2, 6, 7)
    model = rs.load(f"{net}:model", device="cpu")
    assert model.record()["blank"] == [0.25] and model.record()["mean"] == [0.5]
    assert model.fingerprint == rs.load(f"{net}:model").fingerprint


@pytest.mark.parametrize("form", ["plain", "checkpoint", "safetensors"])
def test_weights_files(net, tmp_path, form):
    state = {"0.weight": torch.ones(2, 1, 3, 3), "0.bias": torch.zeros(2)}
    path = tmp_path / ("w.safetensors" if form == "safetensors" else "w.pt")
    if form == "safetensors":
        safetensors.torch.save_file(state, path)
    else:
        wrapped = {"epoch": 3, "state_dict": {f"module.{k}": v for k, v in state.items()}}
        torch.save(state if form == "plain" else wrapped, path)
    model = rs.load(f"{net}:model", weights=path)
    assert (model.responses(torch.ones(1, 1, 6, 6))["output"] == 9).all()


def test_a_weights_file_runs_no_code(net, tmp_path):
    class Leaves:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"0.weight": Leaves()}, tmp_path / "w.pt")
    with pytest.raises(rs.RepscopeError, match="no pickled code"):
        rs.load(f"{net}:model", weights=tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()


def test_weights_that_do_not_fit_are_refused(net, tmp_path):
    torch.save({"0.weight": torch.ones(2, 1, 3, 3)}, tmp_path / "w.pt")
    with pytest.raises(rs.RepscopeError, match=r"do not fit.*0\.bias"):
        rs.load(f"{net}:model", weights=tmp_path / "w.pt")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet81", "nearest are: .*resnet18"),
        ("resnet18.a9_in1k", "resnet18.a1_in1k"),
        ("torchvision:alexnett", "alexnet"),
        ("torchvison:alexnet", "torchvision"),
        ("missing.py:build", "no file missing.py"),
        ("{net}", "Name the function"),
        ("{net}:modle", "module, model, broken"),
        ("{net}:module", "input shape"),
        ("{net}:broken", "KeyError: 'width'"),
    ],
)
def test_wrong_names_get_a_hint(net, name, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.load(name.format(net=net))


@pytest.mark.parametrize(
    "name", ["test_resnet.r160_in1k", "torchvision:squeezenet1_1", "hf:facebook/dinov2-small"]
)
def test_without_a_network_one_attempt_ends_in_a_clear_message(name, tmp_path, monkeypatch):
    def unreachable(*arguments, **options):
        raise socket.gaierror("no network")

    monkeypatch.setattr(socket, "create_connection", unreachable)
    monkeypatch.setattr(socket, "getaddrinfo", unreachable)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("time.sleep", lambda seconds: pytest.fail("it waited to try again"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with pytest.raises(rs.RepscopeError, match=r"network.*--weights.*--untrained"):
        rs.load(name)


def test_torchvision():
    model = rs.load("torchvision:squeezenet1_1", pretrained=False)
    assert model.input_shape == (3, 224, 224)
    assert model.record()["mean"] == pytest.approx([0.485, 0.456, 0.406])


@pytest.mark.parametrize(
    ("name", "options", "kept"),
    [
        ("test_resnet", {}, 0.95),
        ("torchvision:squeezenet1_1", {}, 0.875),
        ("torchvision:squeezenet1_1", {"input_shape": (3, 70, 70), "mean": 0.5, "std": 2}, 0.875),
    ],
)
def test_preprocessing_resizes_crops_and_normalises_as_published(name, options, kept):
    model = rs.load(name, pretrained=False, **options)
    found = pickle.loads(pickle.dumps(model.preprocess))(ramp())
    black, white = torch.tensor(model.mapping.displayable)[:, :, None]
    assert found.shape == model.input_shape
    # The central square of a picture twice as wide as high.
    ends = (found[:, 9, [0, -1]] - black) / (white - black)
    assert ends.numpy() == pytest.approx(0.5 + np.array([[-kept, kept]] * 3) / 4, abs=0.008)


def ramp():
    return Image.fromarray(np.tile(np.linspace(0, 255, 800).round().astype(np.uint8), (400, 1)))


def test_hugging_face(tmp_path):
    import transformers as hf

    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    module = hf.ViTModel(hf.ViTConfig(image_size=24, patch_size=8, intermediate_size=16, **sizes))
    module.save_pretrained(tmp_path)
    hf.ViTImageProcessor(size={"height": 24, "width": 24}).save_pretrained(tmp_path)
    model = rs.load(f"hf:{tmp_path}")
    result = rs.optimal(model, units=[2], energy=5, effort=BRIEF)
    expected = module.eval()(torch.tensor(result.optimal.data)).last_hidden_state[0, 1 + 4, 2]
    assert result.response.item() == pytest.approx(expected.item(), rel=1e-4)
    whole = model.inputs_from(np.array(ramp().convert("RGB"))[None])[0]
    assert torch.allclose(pickle.loads(pickle.dumps(model.preprocess))(ramp()), whole, atol=0.01)
