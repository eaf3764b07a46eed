"""Every kind of images gives the plain module's responses, in the order given."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset
from torchvision import datasets, transforms

import repscope as rs
from repscope.analyses import activations as module

NORMALISED = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])


def collated(items):
    return {"pixel_values": torch.stack([NORMALISED(image) for image, _ in items])}


def listed(folder):
    names = [file.relative_to(folder) for file in sorted(folder.rglob("*.png"))]
    pd.DataFrame({"path": names}).to_csv(folder / "list.csv")
    return folder / "list.csv"


KINDS = {
    "folder": lambda folder, x, inputs: folder,
    "table": lambda folder, x, inputs: listed(folder),
    "files": lambda folder, x, inputs: sorted(folder.rglob("*.png")),
    "design": lambda folder, x, inputs: rs.stimuli.photos(folder),
    "pillow": lambda folder, x, inputs: list(map(Image.fromarray, x)),
    "bytes": lambda folder, x, inputs: x,
    "floats": lambda folder, x, inputs: x / 255,
    "planar": lambda folder, x, inputs: torch.from_numpy(x).permute(0, 3, 1, 2),
    "inputs": lambda folder, x, inputs: inputs,
    "tensors": lambda folder, x, inputs: TensorDataset(inputs, torch.arange(12) // 4),
    "dataset": lambda folder, x, inputs: datasets.ImageFolder(folder),
    "normalised": lambda folder, x, inputs: datasets.ImageFolder(folder, NORMALISED),
    "shuffled": lambda folder, x, inputs: DataLoader(TensorDataset(inputs), 5, shuffle=True),
    "collated": lambda folder, x, inputs: DataLoader(
        datasets.ImageFolder(folder), 5, collate_fn=collated
    ),
}


@pytest.fixture(params=KINDS)
def images(request, classes, pictures, model):
    return KINDS[request.param](classes, pictures, model.inputs_from(pictures))


def plain(model, pictures, layer):
    return model.responses(model.inputs_from(pictures), layer)[layer].numpy()


def test_each_kind_gives_the_modules_responses(model, pictures, images):
    found = rs.activations(model, images, "3")
    assert found.dims == ("stimulus", "unit", "row", "column")
    np.testing.assert_allclose(found, plain(model, pictures, "3"), atol=1e-5)


def test_each_kind_serves_the_other_nouns(model, pictures, images):
    highest = plain(model, pictures, "output").max(0)
    surveyed = rs.survey(model, images=images, transformations=[])
    np.testing.assert_allclose(surveyed.highest, highest, atol=1e-5)
    brief = {"effort": rs.Effort(steps=2), "energy": 1.0}
    found = rs.optimal(model, units="all", images=images, **brief)
    np.testing.assert_allclose(found.natural_max, highest, atol=1e-5)
    assert rs.invert(model, "output", images, count=1, **brief).sizes["reference"] == 12
    assert rs.neighbors(model, rs.stimuli.colors(2), images, k=1).sizes["photo"] == 12
    assert model.shuffled(images=images).name == "tiny@shuffled"


def test_positions_and_several_layers(model, pictures):
    whole = plain(model, pictures, "3")
    pooled = rs.activations(model, pictures, ["3", "output"], position="mean")
    assert list(pooled) == ["3", "output"] and pooled["3"].dims == ("stimulus", "unit")
    np.testing.assert_allclose(pooled["3"], whole.mean((2, 3)), atol=1e-5)
    one = rs.activations(model, pictures, "3", position=(1, 4))
    np.testing.assert_allclose(one, whole[:, :, 1, 4], atol=1e-5)


def test_labels_come_along(model, classes, pictures):
    for images in (classes, datasets.ImageFolder(classes)):
        assert "".join(rs.activations(model, images)["class"].data) == "aaaabbbbcccc"
    assert rs.activations(model, classes).image[4] == "b/04.png"
    part = rs.activations(model, Subset(datasets.ImageFolder(classes), [9, 1]))
    assert part["class"].data.tolist() == [2, 0]


@pytest.mark.filterwarnings("ignore:.*(fork|worker process)")
@pytest.mark.parametrize("workers", [0, 1])
def test_a_loaders_sampler_chooses_the_images(model, pictures, workers):
    data = TensorDataset(model.inputs_from(pictures))
    found = rs.activations(model, DataLoader(data, 2, sampler=[7, 2, 5], num_workers=workers))
    assert found.image.data.tolist() == ["2", "5", "7"]
    np.testing.assert_allclose(found, plain(model, pictures[[2, 5, 7]], "output"), atol=1e-5)


def test_a_grid_keeps_its_rows_however_it_is_drawn(model):
    levels = {"a": [0.0, 0.2, 0.4], "b": [0.0, 0.5]}
    design = rs.Design(levels, lambda a, b: np.full((4, 4, 3), a + b), order=["b", "a"])
    found = rs.activations(model, design)
    expected = plain(model, np.array([design.row(row) for row in range(6)]), "output")
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert found.b.data.tolist() == [0, 0.5] * 3


def test_files_hold_the_same_and_replace_nothing(model, classes, tmp_path, monkeypatch):
    expected = rs.activations(model, classes, "3")
    monkeypatch.setattr(module, "IN_MEMORY", 0)
    waiting = rs.activations(model, classes, "3")
    assert isinstance(waiting.data, np.memmap) and waiting.equals(expected)
    assert rs.activations(model, classes, "3", output=tmp_path).equals(expected)
    np.testing.assert_array_equal(np.load(tmp_path / "3.npy"), expected)
    assert pd.read_csv(tmp_path / "stimuli.csv").iloc[4].tolist() == ["b/04.png", "b"]
    with pytest.raises(rs.RepscopeError, match="exists"):
        rs.activations(model, classes, "3", output=tmp_path)


class Stream(IterableDataset):
    def __iter__(self):
        yield torch.zeros(3, 16, 16)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda x: datasets.ImageFolder(x, transforms.ToTensor()), "lie from 0 to 1"),
        (lambda x: datasets.ImageFolder(x, lambda _: torch.randn(3, 16, 16)), "random steps"),
        (lambda x: DataLoader(Stream()), "IterableDataset"),
        (lambda x: torch.zeros(2, 3, 20, 20), r"shape \(3, 20, 20\)"),
        (lambda x: torch.full((2, 3, 16, 16), torch.nan), "NaN"),
        (lambda x: [], "no images"),
        (lambda x: 3, "not int"),
    ],
)
def test_what_cannot_be_meant_is_refused(model, classes, make, words):
    with pytest.raises(rs.RepscopeError, match=words):
        rs.activations(model, make(classes))


def test_a_series_of_files_keeps_its_order(model, classes):
    files = pd.Series(sorted(classes.rglob("*.png"))).sample(frac=1, random_state=0)
    np.testing.assert_array_equal(rs.activations(model, files), rs.activations(model, list(files)))
