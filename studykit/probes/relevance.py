"""Which inputs a network's decision rests on."""

from typing import Any

import torch
from torch import Tensor, nn

from studykit.errors import InputError
from studykit.probes.modes import beside, evaluating


def relevance_map(model: nn.Sequential, x: Any, classes: Any) -> Tensor:
    """Each input's share of the logit of its row's class, by layer-wise relevance propagation.

    This is Bach et al.'s basic rule: a layer hands R_j back as R_i = sum_j a_i w_ij R_j / z_j, with
    z_j its output. It suits linear, convolutional, pooling and ReLU layers. Biases keep a share
    for themselves, and without them the map sums to the logit.
    """
    if not isinstance(model, nn.Sequential):
        raise InputError("A relevance map goes layer by layer. Give the model as an nn.Sequential.")
    inputs, outputs = [], [beside(model, x)]
    with evaluating(model), torch.enable_grad():
        for layer in model:
            inputs.append(outputs[-1].detach().requires_grad_())
            outputs.append(layer(inputs[-1].clone()))
        chosen = nn.functional.one_hot(beside(model, classes).long(), outputs[-1].shape[1])
        relevance = outputs[-1].detach() * chosen
        for a, z in zip(inputs[::-1], outputs[:0:-1], strict=True):
            shares = torch.where(z != 0, relevance / z.detach(), 0)
            relevance = a.detach() * torch.autograd.grad(z, a, shares)[0]
    return relevance
