"""The one multilayer perceptron."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn


class MLP(nn.Sequential):
    """Linear layers of the given sizes, inputs first, with ReLU between them."""

    def __init__(self, sizes: Sequence[int], *, bias: bool = True) -> None:
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(sizes):
            layers += [nn.Linear(inputs, outputs, bias=bias), nn.ReLU()]
        super().__init__(*layers[:-1])
