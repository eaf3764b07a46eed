"""`in_range` in the natural space, where the range bounds no single value of a point."""

import numpy as np
import pytest
import torch
from neurons import BRIEF, small_cnn
from scipy.optimize import minimize

import repscope as rs
from repscope.presentation.spaces import SPACES, NaturalSpace

SHAPE = (3, 6, 6)


@pytest.mark.parametrize("energy", [2, 4, 7])
def test_a_linear_unit_reaches_the_answer_of_a_general_solver(energy):
    weights = torch.randn(108, generator=torch.Generator().manual_seed(0)) + 0.7
    model = rs.Model(lambda x: x.flatten(1) @ weights[:, None], SHAPE, 0.5, 0.5)
    result = rs.optimal(model, energy=energy, in_range=True)
    shown = (
        NaturalSpace(SHAPE, 0.75, SPACES["natural"]["colour_gains"])
        .patterns(torch.eye(108))
        .flatten(1)
        .T.numpy()
    )
    slope = (weights.numpy() @ shown).astype(float)
    room = {
        "type": "ineq",
        "fun": lambda z: np.r_[1 - shown @ z, 1 + shown @ z, energy**2 - z @ z],
        "jac": lambda z: np.r_[-shown, shown, -2 * z[None]],
    }
    best = minimize(lambda z: -slope @ z, 0 * slope, jac=lambda z: -slope, constraints=room)
    assert rs.settings(result)["space"]["name"] == "natural"
    assert 0.985 < result.response.item() / -best.fun < 1.001
    assert np.linalg.norm(rs.coordinates(result, "optimal")) == pytest.approx(energy, rel=1e-4)


@pytest.mark.parametrize("is_masked", [False, True])
def test_paths_keep_their_energy_and_angle_inside_the_range(is_masked):
    model = rs.Model(small_cnn(), (3, 12, 12), 0.5, 0.5)
    rows, columns = np.indices(model.input_shape[1:])
    mask = np.minimum(1, (rows + columns) % 4 / 2) if is_masked else None
    options = {"energy": 9.0, "mask": mask, "effort": BRIEF}
    free = rs.optimal(model, "4", [0, 1], **options)
    held = rs.tuning(model, "4", [0, 1], in_range=True, **options)
    assert abs(free.optimal).max() > 1.2 and (held.status == "ok").all()
    centres = np.asarray(rs.coordinates(held, "optimal")).reshape(2, -1, 1) / 9
    for kind in ("invariant_path", "selective_path"):
        assert abs(held[kind]).max() <= 1
        points = np.asarray(rs.coordinates(held, kind)).reshape(2, held.sizes["angle"], -1) / 9
        assert np.linalg.norm(points, axis=2) == pytest.approx(1, abs=1e-3)
        assert (points @ centres)[..., 0] - np.cos(held.angle.data) == pytest.approx(0, abs=1e-3)


def test_an_energy_that_cannot_fit_is_refused():
    model = rs.Model(lambda x: x.sum((1, 2)), SHAPE, 0.5, 0.5)
    with pytest.raises(rs.RepscopeError, match="Lower the energy"):
        rs.optimal(model, energy=1000, in_range=True)
