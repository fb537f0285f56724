"""Prefix sums, and Bansal et al.'s recurrent network with recall.

A network is built from `(width, depth)`. It maps `(bits, iterations, state=None)` to logits of
shape (batch, 2, length) and the state to continue from.
"""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn


def prefix_sums(rng: np.random.Generator, count: int, length: int) -> tuple[Tensor, Tensor]:
    """Uniform random bits of shape (count, length), and the parity of each prefix."""
    bits = rng.integers(2, size=(count, length))
    return torch.as_tensor(bits), torch.as_tensor(bits.cumsum(1) % 2)


class Recurrent(nn.Module):
    """One block, applied again and again. It sees the input each time, which is the recall."""

    recurrent = True

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.project = _convolution(1, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(1 if self.recurrent else depth))
        self.head = nn.Sequential(
            _convolution(width, width),
            nn.ReLU(),
            _convolution(width, width // 2),
            nn.ReLU(),
            _convolution(width // 2, 2),
        )

    def forward(
        self, bits: Tensor, iterations: int, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        # Centred, because with no biases a 0 would look like the padding.
        x = (bits.to(self.project.weight.dtype) - 0.5)[:, None, None]  # (batch, 1, 1, length)
        hidden = _channels_last(self.project(x).relu()) if state is None else state
        for block in self.blocks:
            hidden = block(hidden, x, iterations if self.recurrent else 1)
        return self.head(hidden)[:, :, 0], hidden


class FeedForward(Recurrent):
    """The control: `depth` blocks with weights of their own, whatever the iterations asked for."""

    recurrent = False


class Block(nn.Module):
    """A convolution over the state and the input together, then two residual pairs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_state, self.from_input = _convolution(width, width), _convolution(1, width)
        nn.init.uniform_(self.from_input.weight, -0.3, 0.3)
        self.first = nn.ModuleList(_convolution(width, width) for _ in range(2))
        self.second = nn.ModuleList(_convolution(width, width) for _ in range(2))

    def forward(self, state: Tensor, x: Tensor, iterations: int) -> Tensor:
        recalled = _channels_last(self.from_input(x))  # the same at every iteration
        for _ in range(iterations):
            state = (self.from_state(state) + recalled).relu_()
            for first, second in zip(self.first, self.second, strict=True):
                state = (state + second(first(state).relu_())).relu_()
        return state


def thinking_loss(
    network: nn.Module,
    bits: Tensor,
    answers: Tensor,
    rng: np.random.Generator,
    *,
    depth: int,
    frontier: bool,
) -> Tensor:
    """The progressive loss: iterate n times without gradients, k times with them, then score.

    As published, n is uniform below `depth` and k uniform up to `depth` - n. With `frontier`,
    n + k lies in the upper half of `depth`, k in its lowest third, and a string is scored only
    up to its second wrong bit: the later ones are guesses, and their gradient is noise.
    """
    if frontier:
        graded = int(rng.integers(1, max(1, depth // 3) + 1))
        free = max(0, int(rng.integers(depth // 2, depth + 1)) - graded)
    else:
        free = int(rng.integers(depth))
        graded = int(rng.integers(1, depth - free + 1))
    state = None
    if free and getattr(network, "recurrent", True):
        with torch.no_grad():
            _, state = network(bits, free)
    logits, _ = network(bits, graded, state)
    losses = F.cross_entropy(logits, answers, reduction="none")
    if not frontier:
        return losses.mean()
    counted = (logits.argmax(1) != answers).cumsum(1) <= 1
    return (losses * counted).sum() / counted.sum()


@torch.no_grad()
def solved(
    network: nn.Module, bits: Tensor, answers: Tensor, iterations: Iterable[int]
) -> dict[int, float]:
    """The share of strings with every bit right, after each of these numbers of iterations."""
    counts = sorted(set(iterations))
    right = dict.fromkeys(counts, 0)
    rows = max(1, 4096 // bits.shape[1])  # few enough for the state to stay in the CPU's cache
    for some_bits, some_answers in zip(bits.split(rows), answers.split(rows), strict=True):
        state, done = None, 0
        for count in counts:
            if state is None or getattr(network, "recurrent", True):
                logits, state = network(some_bits, count - done, state)
            correct = (logits.argmax(1) == some_answers) & logits.isfinite().all(1)
            right[count], done = right[count] + int(correct.all(1).sum()), count
    return {count: right[count] / len(bits) for count in counts}


NETWORKS = {"recurrent": Recurrent, "feed-forward": FeedForward}


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    # Two dimensions with a height of 1: only that form has the faster channels-last kernels.
    layer = nn.Conv2d(inputs, outputs, (1, 3), padding=(0, 1), bias=False)
    layer.weight.data = _channels_last(layer.weight.data)
    return layer


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)
