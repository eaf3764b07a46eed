import math

import numpy as np
import pytest
import torch
from neurons import BRIEF, basis, known, pasted, small_cnn
from PIL import Image

import repscope as rs
from repscope.measures import populations as measures

REFERENCES = np.random.default_rng(0).standard_normal((2, 1, 6, 6))
NOISE = np.random.default_rng(1).standard_normal((3000, 1, 6, 6))


def fitness_of_a_rotation(result):
    """An orthonormal layer's distances are chords. Unrelated images give the scale."""
    chords = 2 * np.sin(result.angle.data / 2)
    return np.exp(-chords / math.sqrt(2))


@pytest.mark.parametrize("gradients", [True, False], ids=["gradients", "cma"])
def test_a_lossless_layer_is_invertible_and_prefers_no_direction(gradients):
    model, budget = known(lambda c, xp: c, gradients), None if gradients else 2000
    result = rs.population(model, references=REFERENCES[:1], images=NOISE, energy=2, budget=budget)
    assert result.invertibility.item() > 0.99 and result.mismatch.item() < 0.02
    expected = fitness_of_a_rotation(result)
    for curve in (result.invariance_curve, result.selectivity_curve, result.random_curve):
        assert curve.data[0] == pytest.approx(expected, abs=0.01)
    mean = np.trapezoid([1, *expected], [0, *result.angle.data]) / (math.pi / 2)
    assert result.invariance.item() == pytest.approx(mean, abs=0.01)
    assert result.selectivity.item() == pytest.approx(1 - mean, abs=0.01)
    assert result.capacity.item() == pytest.approx(0.49, abs=0.02)


def test_a_lossy_layer_is_matched_but_not_inverted():
    result = rs.population(known(lambda c, xp: c[:, :2]), None, REFERENCES, images=NOISE)
    assert (result.status == "ok").all() and (result.mismatch < 0.01).all()
    assert (result.invertibility < 0.3).all() and (result.invariance > 0.99).all()


def test_chosen_units_equal_a_layer_of_just_those():
    chosen = rs.population(known(lambda c, xp: c), None, REFERENCES, units=[0, 1], effort=BRIEF)
    alone = rs.population(known(lambda c, xp: c[:, :2]), None, REFERENCES, effort=BRIEF)
    assert chosen.selectivity_curve.data == pytest.approx(alone.selectivity_curve.data, abs=1e-3)


def test_a_failed_search_is_not_read_as_a_lossy_layer():
    # Nothing is lost, but the responses are too jagged to climb.
    mix = torch.randn(36, 500, generator=torch.manual_seed(0))
    model = known(lambda c, xp: torch.sin(10 * c @ mix))
    result = rs.population(model, references=REFERENCES, energy=20, effort=BRIEF)
    assert (result.status == "unconverged").all() and (result.mismatch > 0.5).all()
    assert result.invertibility.isnull().all()


@pytest.mark.parametrize(("position", "space"), [(None, "pixel"), ("all", "natural")])
def test_stimuli_keep_their_constraints_and_give_their_fitness(position, space):
    module, shape = small_cnn(), (3, 16, 16)
    model = rs.Model(module, shape, mean=0.5, std=0.25)
    result = rs.population(
        model, "5", 2, units=[1, 4, 6], position=position, space=space, effort=BRIEF
    )
    energy = result.energy.data[:, None]
    centres = rs.coordinates(result, "stimulus").data.reshape(2, 1, -1).astype(float)
    path = rs.coordinates(result, "selective_path").data.reshape(2, 7, -1).astype(float)
    assert np.abs(np.arccos((path * centres).sum(-1) / energy**2) - result.angle.data).max() < 1e-4

    def responses(stimuli, variable):
        maps = module[:6](pasted(stimuli, shape, variable)).detach()[:, [1, 4, 6]]
        return maps.flatten(1) if position else maps[..., 4, 4]

    goal = responses(result, "stimulus")
    far = (responses(result.isel(angle=4), "selective_path") - goal).norm(dim=1).numpy()
    near = (responses(result.isel(start=0), "inversion") - goal).norm(dim=1).numpy()
    scales = far / -np.log(result.selectivity_curve.data[:, 4])
    assert scales[0] == pytest.approx(scales[1], rel=1e-3)
    assert near / scales == pytest.approx(result.inversion_mismatch.data[:, 0], abs=1e-3)


def test_units_silent_for_the_reference_are_woken_on_the_selective_path():
    model = known(lambda c, xp: torch.relu(c[:, :1] - 0.6))
    result = rs.population(model, None, basis()[5].reshape(1, 1, 6, 6), images=NOISE, energy=2)
    drive = np.maximum(2 * np.sin(result.angle.data) - 0.6, 0)
    distance = -np.log(result.selectivity_curve.data[0])
    assert distance / distance[-1] == pytest.approx(drive / drive[-1], abs=0.01)


def test_a_rectified_layer_is_matched_though_its_units_start_silent():
    result = rs.population(
        known(lambda c, xp: torch.relu(c[:, :8] - 0.1)), None, REFERENCES, images=NOISE
    )
    assert (result.mismatch < 0.01).all() and (result.invariance > 0.99).all()


def test_references_come_from_a_folder(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 6), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a [1].png")
    result = rs.population(known(lambda c, xp: c), references=tmp_path, energy=2, effort=BRIEF)
    assert result.source.item() == "a [1].png"
    assert result.stimulus.data[0, 0] == pytest.approx(
        2.0 * pixels / np.linalg.norm(pixels), abs=1e-4
    )


def test_the_smoothness_penalty_smooths_inversions():
    model = known(lambda c, xp: c[:, :4])
    plain, smooth = (
        rs.population(model, None, REFERENCES, smoothness=s, effort="quick") for s in (0, 0.3)
    )
    assert (
        np.abs(smooth.inversion.diff("x")).mean() < 0.7 * np.abs(plain.inversion.diff("x")).mean()
    )


def test_bad_references_and_dead_layers_are_named():
    with pytest.raises(rs.RepscopeError, match="Reference 0 is blank"):
        rs.population(known(lambda c, xp: c), references=np.zeros((1, 1, 6, 6)))
    with pytest.raises(rs.RepscopeError, match="whole inputs"):
        rs.population(known(lambda c, xp: c), references=np.ones((1, 1, 5, 5)))
    with pytest.raises(rs.RepscopeError, match="same response"):
        rs.population(known(lambda c, xp: 0 * c), references=REFERENCES)


def test_ssim_does_not_take_a_negative_for_a_copy():
    image = np.random.default_rng(0).standard_normal((1, 21, 21)).cumsum(2)
    assert measures.ssim(image, image) == pytest.approx(1)
    assert measures.ssim(image, -image) < 0
    assert measures.ssim(image[:, :4, :4], image[:, :4, :4]) == pytest.approx(1)


def test_alignment_ranks_noise_last_even_with_few_components():
    rng = np.random.default_rng(0)
    patches = (rng.standard_normal((30, 3)) * [9, 3, 1]) @ basis(400)[:3]
    components = measures.principal_components(patches.astype(np.float32))
    assert len(components) == 3
    assert measures.spread(components[0], components) == pytest.approx(1 / 20, abs=1e-3)
    noise = measures.spread(rng.standard_normal((50, 400)), components).mean()
    assert noise == pytest.approx(math.sqrt(2 / math.pi), abs=0.01)


def test_a_population_keeps_to_its_mask_and_range():
    shape, mask = (3, 20, 24), np.zeros((20, 24))
    mask[6:14, 8:15], mask[6, 8] = 1, 0
    model = rs.Model(small_cnn(), shape, blank=0.5, value_range=(0, 1))
    result = rs.population(model, "5", 2, mask=mask, in_range=True, effort=BRIEF)
    for name in ("stimulus", "inversion", "invariant_path", "selective_set"):
        assert result[name].min() >= 0 and result[name].max() <= 1
        lengths = np.sqrt((rs.coordinates(result, name) ** 2).sum(["channel", "y", "x"]))
        assert lengths.data == pytest.approx(result.energy.data[0], rel=1e-4)
    assert (pasted(result, shape, "stimulus", 0.5).numpy()[..., mask == 0] == 0.5).all()
