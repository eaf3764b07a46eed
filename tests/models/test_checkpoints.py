"""Checkpoints as trainers and people write them."""

import argparse
import collections
import json
import pathlib

import numpy as np
import pytest
import timm
import torch
import transformers
from neurons import seeded
from PIL import Image
from safetensors.torch import save_file

import repscope as rs
from repscope.profiling.checkpoints import checkpoint_files

NET = seeded(lambda: timm.create_model("test_resnet", zero_init_last=False))
STATE, X = NET.state_dict(), torch.randn(2, 3, 32, 32, generator=torch.manual_seed(0))
OTHER = {key: value + 1 for key, value in STATE.items()}


class Settings(dict):
    pass


class Callback:
    def __init__(self):
        self.best = torch.ones(1)


def prefixed(prefix, state=STATE):
    return {prefix + key: value for key, value in state.items()}


SAVED = {
    "timm": {"state_dict": STATE, "state_dict_ema": OTHER, "args": argparse.Namespace(lr=0.1)},
    "lightning": {
        "state_dict": prefixed("net.") | {"criterion.weight": torch.ones(3)},
        "hyper_parameters": Settings(lr=0.1, root=pathlib.Path("data")),
        "callbacks": {"early": Callback()},
    },
    "numpy": {"net": STATE, "acc": np.float64(0.7), "epoch": np.int32(3), "log": np.arange(3.0)},
    "nested": {
        "run": {"weights": prefixed("module._orig_mod.")},
        "log": collections.defaultdict(list),
    },
    "a loss's buffers": STATE | {"loss_fn.pos_weight": torch.ones(3)},
    "only averaged": {"ema": prefixed("module.") | {"n_averaged": torch.tensor(4)}},
    "averaged beside": prefixed("backbone.") | prefixed("ema_model.", OTHER),
    "with an optimiser": {"optimizer": {"state": {0: {"m": torch.ones(2)}}}, "student": STATE},
}


def loaded(path, **options):
    return rs.load("test_resnet", weights=path, input_shape=(3, 32, 32), **options)


def is_net(model):
    return torch.allclose(model.responses(X)["output"], NET(X), atol=1e-4)


@pytest.mark.parametrize("kind", SAVED)
def test_the_weights_are_found(kind, tmp_path):
    torch.save(SAVED[kind], tmp_path / "model_best.pth.tar")
    model = loaded(tmp_path / "model_best.pth.tar")
    assert is_net(model) and model.name == "test_resnet@model_best"


def test_a_folder_gives_its_one_weights_file(tmp_path):
    save_file(STATE, tmp_path / "model.safetensors")
    for name in ("optimizer.pt", "training_args.bin", "rng_state.pth"):
        torch.save({}, tmp_path / name)
    assert is_net(loaded(tmp_path))


def test_two_sets_of_weights_must_be_told_apart(tmp_path):
    torch.save(
        {"student": OTHER, "teacher": prefixed("backbone."), "ema": STATE}, tmp_path / "w.pt"
    )
    with pytest.raises(rs.RepscopeError, match=r"student, teacher\.backbone"):
        loaded(tmp_path / "w.pt")
    assert all(is_net(loaded(tmp_path / "w.pt", weights_entry=x)) for x in ("teacher", "ema"))
    with pytest.raises(rs.RepscopeError, match="pupil"):
        loaded(tmp_path / "w.pt", weights_entry="pupil")


def test_what_does_not_fit_or_would_run_is_named(tmp_path):
    class Runs:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    faults = {
        r"adapter\.weight": STATE | {"adapter.weight": X},
        r"io\.open": {"a": STATE, "b": Runs()},
    }
    for words, content in (faults | {"whole module": NET}).items():
        torch.save(content, tmp_path / "w.pt")
        with pytest.raises(rs.RepscopeError, match=words):
            loaded(tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()


def test_a_checkpoints_own_settings_win(tmp_path):
    args = argparse.Namespace(mean=[0.3] * 3, std=[0.1] * 3, img_size=48, input_size=None)
    torch.save({"state_dict": STATE, "args": args}, tmp_path / "w.pt")
    model = rs.load("test_resnet", weights=tmp_path / "w.pt")
    assert model.input_shape == (3, 48, 48) and model.mapping.mean == pytest.approx(0.3)
    assert model.preprocess(Image.new("RGB", (60, 60))).unique().item() == pytest.approx(-3)
    assert loaded(tmp_path / "w.pt", mean=0.5, std=0.5).mapping.mean == pytest.approx(0.5)


def test_a_runs_folder_gives_only_its_checkpoints(tmp_path):
    kept = ["checkpoint-2.pth.tar", "checkpoint-10/model.safetensors", "epoch=3-step=30.ckpt"]
    others = ["best.pt", "last.ckpt", "model_best.pth.tar", "model.safetensors", "optimizer.pt"]
    (tmp_path / "checkpoint-10").mkdir()
    for name in (*kept, *others, "checkpoint-10/scheduler.pt", "checkpoint-10/rng_state_0.pth"):
        (tmp_path / name).touch()
    assert [x.relative_to(tmp_path).as_posix() for x in checkpoint_files([str(tmp_path)])] == kept


SMALL = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
VIT = SMALL | {"image_size": 32, "patch_size": 8}
PICTURE = Image.fromarray(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8))


def published(folder, kind, processor="ViT", processing=None, **config):
    architecture = getattr(transformers, kind)
    module = seeded(lambda: architecture(architecture.config_class(**config)))
    module.save_pretrained(folder)
    own = {"image_processor_type": f"{processor}ImageProcessor", "do_center_crop": False}
    own |= {"size": {"height": 32, "width": 32}} | (processing or {})
    (folder / "preprocessor_config.json").write_text(json.dumps(own))
    return module, rs.load(f"hf:{folder}")


@pytest.mark.parametrize(
    ("processor", "processing"),
    [("MobileViT", {}), ("EfficientNet", {}), ("ViT", {"do_rescale": False})],
)
def test_a_processors_mapping_is_what_it_does(processor, processing, tmp_path):
    _, model = published(tmp_path, "ViTModel", processor, processing, **VIT)
    ours, theirs = model.inputs_from(np.asarray(PICTURE)[None])[0], model.preprocess(PICTURE)
    assert (ours - theirs).abs().max() < 1e-3 * theirs.std()
    assert model.mapping.light(model.mapping.blank[None]).mean() == pytest.approx(0.5, abs=0.3)


def test_heads_and_projections_are_kept_and_no_pooler_is_invented(tmp_path):
    module, model = published(
        tmp_path / "a", "CLIPModel", vision_config=VIT, text_config=SMALL, projection_dim=5
    )
    expected = module.visual_projection(module.vision_model(X).pooler_output)
    torch.testing.assert_close(model.responses(X)["output"], expected.detach())
    module, model = published(tmp_path / "b", "DeiTForImageClassificationWithTeacher", **VIT)
    torch.testing.assert_close(model.responses(X)["output"], module(X).logits.detach())
    _, model = published(tmp_path / "c", "ViTForMaskedImageModeling", **VIT, encoder_stride=8)
    assert not [name for name in model.layers().index if "pooler" in name]


def test_a_masked_autoencoder_sees_its_whole_input_in_order(tmp_path):
    _, model = published(tmp_path, "ViTMAEForPreTraining", **VIT, decoder_num_hidden_layers=1)
    assert model.layer().grid == (4, 4) and not model.trace.noisy
    result = rs.optimal(model, "embeddings", [0], position=(1, 2), effort=rs.Effort(steps=2))
    assert result.window.data.tolist() == [[8, 16, 8, 8]]


def test_a_trainers_folder_brings_its_weights_labels_and_processor(tmp_path):
    published(tmp_path / "base", "ViTModel", **VIT)
    labels = {"id2label": dict(enumerate("abc"))}
    tuned, _ = published(
        tmp_path / "checkpoint-5",
        "ViTForImageClassification",
        "ViT",
        {"image_mean": [0.3] * 3},
        **VIT,
        **labels,
    )
    model = rs.load(f"hf:{tmp_path / 'base'}", weights=tmp_path / "checkpoint-5")
    torch.testing.assert_close(model.responses(X)["output"], tuned(X).logits.detach())
    assert model.layer().names == ("a", "b", "c") and model.mapping.mean == pytest.approx(0.3)
