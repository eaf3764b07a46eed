import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import repscope as rs
from repscope.cli.app import main
from repscope.models.strided import Strided, feature_count
from repscope.stats.svm import held_out_scores
from repscope.stimuli.pairs import read_pairs

FUNCTIONS = {
    "sqrt": lambda a, b: np.sqrt(abs(a - b)),
    "absolute": lambda a, b: abs(a - b),
    "squared": lambda a, b: (a - b) ** 2,
    "product": lambda a, b: a * b,
}


def by_scikit_learn(features, labels, folds, cost):
    scores, size = np.zeros(len(labels)), features.shape[1]
    for fold in np.unique(folds):
        test = folds == fold
        z = StandardScaler().fit(features[~test].astype(float)).transform(features.astype(float))
        machine = LinearSVC(C=cost / size, intercept_scaling=size**0.5, dual=False, tol=1e-9)
        scores[test] = machine.fit(z[~test], labels[~test]).decision_function(z[test])
    return scores


def problem(size):
    rng = np.random.default_rng(0)
    labels = rng.random(200) < 0.35
    features = rng.standard_normal((200, size)) + rng.standard_normal((200, 1)) + labels[:, None]
    features = (features + 50) * rng.lognormal(0, 3, size)
    features[:, 0] = 0.1
    return features.astype(np.float32), labels, np.arange(200) % 5


@pytest.mark.parametrize("size", [3, 400])
@pytest.mark.parametrize("cost", [0.01, 0.3, 30])
def test_the_svm_matches_scikit_learn(size, cost):
    data = problem(size)
    np.testing.assert_allclose(
        held_out_scores(*data, cost), by_scikit_learn(*data, cost), atol=0.01
    )


def test_nothing_is_fitted_on_a_test_fold():
    features, labels, folds = problem(50)
    before = held_out_scores(features, labels, folds, 1)
    others = np.flatnonzero(folds == 0)[1:]
    features[others], labels[others] = 1e3 * features[others], ~labels[others]
    assert held_out_scores(features, labels, folds, 1)[0] == pytest.approx(before[0], abs=1e-5)


@pytest.fixture(scope="module")
def model():
    return rs.load("random:deep:1", input_shape=(1, 48, 48))


@pytest.mark.parametrize("functions", [*([name] for name in FUNCTIONS), list(FUNCTIONS)])
def test_faces_matches_the_protocol_done_by_hand(lfw, model, functions):
    pairs = read_pairs(lfw)
    images = np.array([np.asarray(Image.open(file)) for file in pairs.images], np.float32)[:, None]
    images = (images - images.mean((2, 3), keepdims=True)) / images.std((2, 3), keepdims=True)
    responses = model.responses(images)["output"][:, :, ::6, ::6].flatten(1).numpy()
    a, b = responses[pairs.members.T]
    features = np.hstack([FUNCTIONS[name](a, b) for name in functions])
    scores = by_scikit_learn(features, pairs.same, pairs.fold, 0.3)
    by_fold = pd.Series((scores > 0) == pairs.same).groupby(pairs.fold).mean()

    result = rs.faces(model, lfw, function=functions, standardise=True, stride=6, float32=True)
    np.testing.assert_allclose(result["score"], scores, atol=0.01)
    assert result["accuracy"] == pytest.approx(by_fold.mean(), abs=0.009)
    assert result["standard_error"] == pytest.approx(result["fold_accuracy"].to_series().sem())


def test_bfloat16_is_refused_where_it_would_drown_the_signal(lfw):
    convolution = torch.nn.Conv2d(1, 32, 9)
    convolution.weight.data = rs.Family([[32]], sizes=[9]).draw(0).conv1.weight.data
    convolution.bias.data.fill_(20)
    assert rs.faces(rs.Model(convolution, (1, 48, 48)), lfw).attrs["precision"] == "float32"


def test_a_crop_takes_the_middle(lfw):
    pairs = read_pairs(lfw)
    whole = np.asarray(Image.open(pairs.images[0]))
    np.testing.assert_array_equal(pairs.in_grey((24, 24), 0.5).images[0], whole[12:36, 12:36])


def test_tokens_are_read_by_their_grid():
    options = {"img_size": 32, "patch_size": 8, "embed_dim": 12, "depth": 1}
    model = rs.Model(timm.create_model("vit_tiny_patch16_224", **options), (3, 32, 32))
    inputs, layer = model.mapping.probes(2), model.layer("blocks.0")
    tokens = model.responses(inputs, "blocks.0")["blocks.0"]
    expected = tokens[:, :, [1, 3, 9, 11, 0]].transpose(1, 2).flatten(1)
    np.testing.assert_allclose(Strided(model, layer, 2)(inputs)[0], expected, atol=1e-5)
    assert feature_count(layer, 2) == expected.shape[1]


def test_a_black_box_with_a_flat_output(lfw):
    model = rs.Model(lambda x: x.reshape(len(x), -1), (1, 24, 24), gradients=False)
    assert rs.faces(model, lfw)["accuracy"] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [({"function": "sum"}, "sqrt"), ({"crop": 0}, "crop"), ({"stride": 0}, "stride"),
     ({"cost": -1}, "cost"), ({"layer": "pool3"}, "pool2")],
)  # fmt: skip
def test_wrong_arguments_are_explained(lfw, model, options, message):
    with pytest.raises(rs.RepscopeError, match=message):
        rs.faces(model, lfw, **options)


def test_a_nan_response_names_its_image(lfw):
    with pytest.raises(rs.RepscopeError, match="Person_0_0_0001"):
        rs.faces(rs.Model(lambda x: (x - 2).sqrt(), (1, 8, 8)), lfw)


def test_the_command_stores_reuses_and_protects_its_result(lfw, tmp_path, capsys):
    def run(*more):
        command = ["faces", "random:shallow:0", str(lfw), "--input-shape", "1,32,32"]
        with pytest.raises(SystemExit) as stop:
            main([*command, "-o", str(tmp_path), *more])
        return stop.value.code

    assert run() == 0
    (file,) = tmp_path.glob("*.nc")
    (row,) = pd.read_csv(file.with_suffix(".csv")).itertuples()
    expected = rs.faces(rs.load("random:shallow:0", input_shape=(1, 32, 32)), lfw)
    assert (row.model, row.accuracy) == ("random:shallow:0", pytest.approx(expected["accuracy"]))
    assert "Face pair matching" in (tmp_path / "report.html").read_text()
    written = file.stat().st_mtime_ns
    assert run("--crop", "0.5") == 1
    assert "crop" in capsys.readouterr().err
    assert run() == 0
    assert file.stat().st_mtime_ns == written
