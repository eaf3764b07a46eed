"""Presentations of any number of axes, and random ones."""

import numpy as np
import pytest
import torch
from scipy.fft import dctn

import repscope as rs
from repscope.models.evaluator import Evaluator
from repscope.models.windows import Window
from repscope.presentation.landscape import Landscape, Presentation
from repscope.presentation.objectives import Response
from repscope.presentation.spaces import SPACES, MaskedSpace, NaturalSpace, Space
from repscope.search.ascent import Ascent
from repscope.search.problem import Task
from repscope.search.sphere import Sphere, unit

SHAPES = [(2, 7), (3, 5, 6), (3, 4, 5, 6)]


def make_space(shape, name, **parameters):
    return Space(shape) if name == "pixel" else NaturalSpace(shape, **parameters)


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", SPACES)
@pytest.mark.parametrize("is_masked", [False, True])
def test_a_space_has_an_inverse_and_a_true_gradient(shape, name, is_masked):
    space, points = make_space(shape, **SPACES[name]), noise(2, *shape)
    if is_masked:
        masks = noise(2, *shape[1:], seed=1).sigmoid() * (noise(2, *shape[1:], seed=2) > -0.5)
        space, points = MaskedSpace(space, masks[:, None]), points * (masks[:, None] > 0)
    points = points.flatten(1).requires_grad_()
    patterns, weights = space.patterns(points), noise(2, *shape, seed=3)
    torch.testing.assert_close(space.points(patterns.detach()), points, atol=1e-3, rtol=0)
    # The map is linear, so its gradient times any point is its value there.
    (gradient,) = torch.autograd.grad(space.masked(patterns), points, weights)
    other = noise(*points.shape, seed=4)
    expected = (space.masked(space.patterns(other)) * weights).sum()
    assert (gradient * other).sum().item() == pytest.approx(expected.item(), abs=1e-4)


def test_the_natural_space_of_a_clip_falls_off_along_time_too():
    shape = (1, 8, 8, 8)
    pattern = make_space(shape, **SPACES["natural"]).patterns(torch.ones(512))
    amplitudes = dctn(pattern[0].numpy(), norm="ortho")
    assert amplitudes[4, 0, 0] / amplitudes[1, 0, 0] == pytest.approx(4**-0.75, rel=1e-4)
    assert amplitudes[3, 4, 0] == pytest.approx(amplitudes[0, 0, 5], rel=1e-4)


def test_a_window_of_three_axes_is_cut_and_put_back():
    clip, whole, part = (
        noise(2, 4, 5, 6),
        Window((0, 0, 0), (4, 5, 6)),
        Window((1, 0, 2), (2, 5, 3)),
    )
    expected = torch.zeros_like(clip)
    expected[:, 1:3, :, 2:5] = clip[:, 1:3, :, 2:5]
    assert torch.equal(part.within(whole, part.of(clip)), expected)
    assert Window.around([part, Window((0, 1, 1), (1, 1, 1))]) == ((0, 0, 1), (3, 5, 4))


class Jittered(Presentation):
    """Each view is shifted round by up to one place."""

    frame, views, rng = Window((0, 0), (1, 12)), 200, np.random.default_rng(0)

    def __call__(self, points, targets):
        shifts = self.rng.integers(-1, 2, len(points)).tolist()
        return torch.stack(list(map(torch.roll, points, shifts)))[:, None, None]


def test_a_random_presentation_is_climbed_to_its_best_mean():
    weights, targets = noise(12), torch.zeros(1, dtype=torch.long)
    evaluator = Evaluator(rs.Model(lambda x: x @ weights, 12))
    landscape = Landscape(Jittered(), evaluator, Response(targets))
    start, ascent = unit(noise(1, 12, seed=1))[None], Ascent(rs.Effort(tolerance=0, steps=800))
    point = ascent.climb(landscape, Sphere(), start, targets, Task.OPTIMUM).points
    mean = (weights.roll(-1) + weights + weights.roll(1)) / 3
    assert point[0] @ unit(mean) > 0.97
    assert abs(landscape.value(point, targets) - point @ mean) < landscape.margin(point, targets)
