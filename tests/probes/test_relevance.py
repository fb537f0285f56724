"""Relevance maps, against the closed forms of the basic rule."""

import pytest
import torch
from torch import nn

from studykit import InputError
from studykit.probes import relevance_map


@pytest.mark.parametrize("seed", range(3))
def test_without_biases_it_is_gradient_times_input_and_sums_to_the_logit(seed):
    torch.manual_seed(seed)
    layers = nn.Conv2d(1, 4, 3, bias=False), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Dropout()
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(36, 3, bias=False)).double()
    x, classes = torch.randn(5, 1, 8, 8).double().requires_grad_(), [0, 2, 1, 1, 0]
    maps = relevance_map(model, x, classes)
    assert model.training and all(weight.grad is None for weight in model.parameters())
    logits = model.eval()(x)[range(5), classes]
    torch.testing.assert_close(maps, x * torch.autograd.grad(logits.sum(), x)[0])
    torch.testing.assert_close(maps.sum((1, 2, 3)), logits)


def test_a_bias_keeps_its_share():
    layer = nn.Linear(2, 1)
    layer.load_state_dict({"weight": torch.tensor([[2.0, -1.0]]), "bias": torch.tensor([5.0])})
    assert relevance_map(nn.Sequential(layer), [[3.0, 1.0]], [0]).tolist() == [[6, -1]]
    with pytest.raises(InputError, match="Sequential"):
        relevance_map(layer, [[3.0, 1.0]], [0])
