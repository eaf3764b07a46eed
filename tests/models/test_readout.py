import pickle

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import timm
import torch
from neurons import BRIEF, pasted, seeded, small_cnn
from torch import nn

import repscope as rs
from repscope.models.readout import read_matrix

MATRIX = torch.randn(3, 8, generator=torch.Generator().manual_seed(0))


class TopK(nn.Linear):
    def encode(self, x):
        values, indices = self(x).relu().topk(3)
        return torch.zeros(*x.shape[:-1], self.out_features).scatter(-1, indices, values), indices


class Last(nn.Module):
    def forward(self, x):
        return x.permute(0, 2, 3, 1)


def cnn():
    return rs.Model(small_cnn(), (3, 16, 16))


def vit():
    module = seeded(lambda: timm.models.VisionTransformer(16, 4, embed_dim=8, depth=1, num_heads=2))
    return rs.Model(module, (3, 16, 16))


def channels_last():
    return rs.Model(seeded(lambda: nn.Sequential(nn.Conv2d(3, 8, 3), Last())), (3, 10, 10))


@pytest.mark.parametrize(
    ("build", "layer", "position", "method"),
    [
        (cnn, "4", (2, 5), "cone"),
        (cnn, "4", "mean", "graph"),
        (cnn, "output", None, "graph"),
        (channels_last, "output", (1, 6), "cone"),
        (vit, "blocks.0", (0, 3), "graph"),
        (vit, "blocks.0", "cls", "graph"),
    ],
)
def test_a_readout_that_picks_one_channel_equals_that_channel(build, layer, position, method):
    model = build().with_readout("picked", layer, torch.eye(8))
    options = {"position": position, "effort": BRIEF, "energy": 4}
    own, read = (rs.optimal(model, name, [5], **options) for name in (layer, "picked"))
    assert read.evaluator == own.evaluator == method
    assert read.window.equals(own.window.assign_coords(layer="picked"))
    assert read.response.data == pytest.approx(own.response.data, rel=1e-3)
    inputs = pasted(read, model.input_shape)
    found = model.with_readout("one", layer, np.eye(8)[5]).responses(inputs, [layer, "one"])
    assert torch.equal(found["one"][:, 0], found[layer][:, 5])


def test_a_top_k_encoder_keeps_the_cone_and_stacks():
    encoder, base = seeded(lambda: TopK(8, 12)), cnn()
    sparse = base.with_readout("features", "4", encoder.encode)
    model = sparse.with_readout("sum", "features", np.ones(12))
    result = rs.optimal(model, "sum", effort=BRIEF)
    maps = small_cnn()[:5](pasted(result, (3, 16, 16)))
    assert result.evaluator == "cone" and result.window.data.tolist() == [[5, 5, 8, 8]]
    expected = encoder.encode(maps[0, :, 4, 4])[0].sum().item()
    assert result.response.item() == pytest.approx(expected, rel=1e-4)
    assert model.layers().loc["features"].tolist() == [(12, 8, 8), (8, 8), (8, 8)]
    assert model.stages() == base.stages() and "features" not in base.layers().index
    other = base.with_readout("features", "4", seeded(lambda: TopK(8, 13)).encode)
    assert len({m.fingerprint for m in (base, sparse, model, other)}) == 4


def test_every_analysis_takes_a_readout():
    model = cnn().with_readout("all", "4", torch.eye(8))
    own, read = (rs.factors(model, rs.stimuli.colors(3), [name]) for name in ("4", "all"))
    assert read.share.data == pytest.approx(own.share.data, abs=1e-4)
    references = model.mapping.probes(1).numpy()
    assert rs.population(model, "all", references=references, effort=BRIEF).evaluator != "module"
    assert rs.tuning(model, "all", [1], effort=BRIEF).evaluator == "cone"


def test_readouts_and_ids_survive_pickling():
    model = rs.Model(small_cnn(), (3, 16, 16), unit_ids=np.arange(8.0) + 100, preprocess=np.asarray)
    model = model.with_readout("probe", "4", MATRIX, unit_ids=pd.Series(["cat", "dog", "NA"]))
    again = pickle.loads(pickle.dumps(model))
    assert again.record() == model.record() and again.preprocess is np.asarray
    assert again.layer().ids == tuple(range(100, 108)) and again.layer("4").ids is None
    assert again.record()["unit_ids"]["probe"] == ["cat", "dog", "NA"]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (range(7), "8 units, and unit_ids has 7"),
        ([*range(7), 3], "3 comes 2 times"),
        ([*range(7), "a"], "all whole numbers or all text"),
        ("abcdefgh", "an id for each unit"),
        ({"9": range(8)}, "no layer '9'"),
    ],
)
def test_wrong_ids_are_refused(ids, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.Model(small_cnn(), (3, 8, 8), unit_ids=ids)


@pytest.mark.parametrize(
    ("name", "reader", "message"),
    [
        ("new", MATRIX.T, r"\(features, 8\), not \(8, 3\)\. Transpose"),
        ("new", MATRIX * torch.inf, "finite"),
        ("new", "probe.npy", "real numbers"),
        ("new", nn.Sequential(nn.Linear(5, 2)), r"must map \(n, 8\)"),
        ("new", lambda x: x - x.mean(0), "rest of its batch"),
        ("output", MATRIX, "a name that no layer has"),
    ],
)
def test_wrong_readouts_are_refused(name, reader, message):
    with pytest.raises(rs.RepscopeError, match=message):
        cnn().with_readout(name, "4", reader)


WRITERS = {
    "m.npy": lambda path, m: np.save(path, m.double().numpy()),
    "m.pt": lambda path, m: torch.save(m, path),
    "m.safetensors": lambda path, m: safetensors.torch.save_file({"W": m.contiguous()}, path),
    "bare.csv": lambda path, m: np.savetxt(path, m, delimiter=","),
    "pandas.csv": lambda path, m: pd.DataFrame(m).to_csv(path),
    "counted.csv": lambda path, m: pd.DataFrame(m).to_csv(path, index=False),
    "excel.CSV": lambda path, m: (
        pd.DataFrame(m, index=[f"f{i}" for i in range(len(m))])
        .add_prefix("c")
        .to_csv(path, sep=";", decimal=",", encoding="utf-8-sig", index_label="name")
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_matrix_files(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path, MATRIX)
    assert torch.equal(read_matrix(path).weight, MATRIX)
    WRITERS[name](path, MATRIX[:, :3])
    with pytest.raises(rs.RepscopeError, match="square"):
        read_matrix(path)


def test_a_linear_layers_file_keeps_its_bias_and_may_be_square(tmp_path):
    probe = seeded(lambda: nn.Sequential(nn.Linear(8, 8)))
    torch.save(probe.state_dict(), tmp_path / "probe.pt")
    assert torch.equal(read_matrix(tmp_path / "probe.pt")(MATRIX), probe(MATRIX))
    torch.save({"W_enc": MATRIX, "W_dec": MATRIX}, tmp_path / "sae.pt")
    with pytest.raises(rs.RepscopeError, match="W_enc, W_dec"):
        read_matrix(tmp_path / "sae.pt")
