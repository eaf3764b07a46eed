"""A softened gradient is the mean slope over a width, and changes no response."""

import pytest
import torch
from neurons import seeded
from torch import nn

import repscope as rs
from repscope.models.evaluator import Evaluator


def slopes(evaluator, stimuli, **options):
    stimuli = stimuli.clone().requires_grad_()
    responses = evaluator(stimuli, evaluator.model.mapping.window, **options)
    return responses.detach(), torch.autograd.grad(responses.sum(), stimuli)[0]


@pytest.mark.parametrize("activation", [nn.ReLU, nn.ReLU6, nn.Hardswish, nn.SiLU])
def test_it_is_the_mean_of_the_true_slopes_around_each_value(activation):
    module = nn.Sequential(activation(), nn.AvgPool2d(6, divisor_override=1), nn.Flatten())
    evaluator = Evaluator(rs.Model(module, (1, 6, 6)))
    gains = torch.tensor([1.0, 5.0]).view(2, 1, 1, 1)
    stimuli = gains * torch.randn(2, 1, 6, 6, generator=torch.Generator().manual_seed(0))
    responses, soft = slopes(evaluator, stimuli, softness=1.5)
    assert torch.equal(responses, slopes(evaluator, stimuli)[0])
    width = 1.5 * stimuli.abs().mean((1, 2, 3), keepdim=True)
    around = (
        stimuli + width * torch.linspace(-0.5, 0.5, 2001).view(-1, 1, 1, 1, 1)
    ).requires_grad_()
    true = torch.autograd.grad(activation()(around).sum(), around)[0]
    torch.testing.assert_close(soft, true.mean(0), atol=2e-3, rtol=0)


def test_eight_bits_are_softened_alike():
    def block(inputs):
        return nn.Conv2d(inputs, 64, 3), nn.ReLU()

    module = seeded(lambda: nn.Sequential(*block(3), *block(64), *block(64), nn.AvgPool2d(10)))
    evaluator = Evaluator(rs.Model(module, (3, 16, 16)))
    if "int8" not in evaluator.precisions:
        pytest.skip("This processor gains nothing from bytes.")
    stimuli = torch.randn(2, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    rough = slopes(evaluator, stimuli, precision="int8", softness=3.0)[1]
    soft, hard = (slopes(evaluator, stimuli, softness=softness)[1] for softness in (3.0, 0.0))
    assert (rough - soft).norm() < 0.1 * soft.norm() < 0.5 * (rough - hard).norm()
