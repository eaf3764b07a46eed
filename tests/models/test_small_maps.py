"""A small map's matrix gives what its function does."""

import pytest
import torch
from torch import nn

from repscope.small_maps import SmallMap


@pytest.mark.parametrize("gain", [1e-12, 1, 1e12])
def test_values_and_gradients_are_the_functions_own(gain):
    torch.manual_seed(0)
    convolution, calls = nn.Conv2d(4, 6, 3, 2, 1, groups=2).requires_grad_(False), []
    convolution.weight *= gain
    convolution.register_forward_hook(lambda *_: calls.append(1))
    batch = (torch.randn(3, 4, 5, 4) / gain).to(memory_format=torch.channels_last).requires_grad_()
    small = SmallMap(convolution, 80, 36)
    own, plain = small(batch).relu_(), convolution(batch).relu_()
    torch.testing.assert_close(own, plain)
    slopes = (torch.autograd.grad(each.square().sum(), batch)[0] / gain for each in (own, plain))
    torch.testing.assert_close(*slopes)
    calls.clear()
    small(batch)
    assert not calls
