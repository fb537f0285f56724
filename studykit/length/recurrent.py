"""Deletang et al.'s recurrent networks, each holding several seeds that train as one stack.

Every weight has the seeds as its first axis, and a seed's weights depend on that seed alone.
"""

import math
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

CELL = 8  # the width of one entry of a stack or tape


class RNN(nn.Module):
    """h = relu(W x + U h + b), read out by a linear layer.

    It maps tokens (seeds, batch, length) to logits (seeds, batch, length, vocabulary). With one
    seed that axis may be left out, which makes it an ordinary sequence model.
    """

    gates, reads = 1, 0
    actions: tuple[str, ...] = ()

    def __init__(
        self, vocabulary: int, hidden: int = 32, seeds: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        self.vocabulary, self.hidden = vocabulary, hidden
        self.seeds = [int(torch.randint(2**31, (), device="cpu"))] if seeds is None else list(seeds)
        generators = [torch.Generator("cpu").manual_seed(seed) for seed in self.seeds]
        self.weights, self.biases = nn.ParameterDict(), nn.ParameterDict()
        for name, (inputs, outputs) in self.layers().items():
            drawn = [torch.randn(inputs, outputs, generator=g, device="cpu") for g in generators]
            weight = torch.stack(drawn).to(torch.get_default_device()) / math.sqrt(inputs)
            self.weights[name] = nn.Parameter(weight / 2 if name == "state" else weight)
            if name != "state":
                self.biases[name] = nn.Parameter(torch.zeros(len(generators), 1, outputs))
        # A memory that starts by storing its input is far likelier to be put to use.
        for place, action in enumerate(self.actions):
            self.biases["action"].data[..., place] = 2.5 * (action in ("push", "right"))

    def layers(self) -> dict[str, tuple[int, int]]:
        return {
            "input": (self.vocabulary, self.gates * self.hidden),
            "state": (self.hidden + self.reads, self.gates * self.hidden),
            "output": (self.hidden, self.vocabulary),
        }

    def forward(self, tokens: Tensor) -> Tensor:
        if tokens.ndim == 2:
            return self(tokens[None])[0]
        states = torch.stack([state for state, _ in self.unroll(tokens)], dim=2)
        return self.linear("output", states.flatten(1, 2).relu()).unflatten(1, tokens.shape[1:])

    def unroll(self, tokens: Tensor) -> Iterator[tuple[Tensor, Tensor | None]]:
        """At each step, the state and the probabilities of the memory's actions, if it has one."""
        drives, state = self.begin(tokens)
        for drive in drives:
            state = torch.baddbmm(drive, state, self.weights["state"]).relu()
            yield state, None

    def begin(self, tokens: Tensor) -> tuple[tuple[Tensor, ...], Tensor]:
        """W x + b for each step, and the first state."""
        symbols = F.one_hot(tokens, self.vocabulary).to(self.weights["input"].dtype)
        drives = self.linear("input", symbols.flatten(1, 2)).unflatten(1, tokens.shape[1:])
        return drives.unbind(2), drives.new_zeros(*tokens.shape[:2], self.hidden)

    def linear(self, name: str, x: Tensor) -> Tensor:
        return torch.baddbmm(self.biases[name], x, self.weights[name])


class LSTM(RNN):
    """The standard cell, with 1 added to the forget gate."""

    gates = 4

    def unroll(self, tokens: Tensor) -> Iterator[tuple[Tensor, Tensor | None]]:
        drives, state = self.begin(tokens)
        cell = state
        for drive in drives:
            enter, forget, value, leave = torch.baddbmm(drive, state, self.weights["state"]).chunk(
                4, 2
            )
            cell = torch.addcmul((forget + 1).sigmoid() * cell, enter.sigmoid(), value.tanh())
            state = leave.sigmoid() * cell.tanh()
            yield state, None


class StackRNN(RNN):
    """An RNN that also reads the top of a stack, and then mixes a push, a keep and a pop."""

    reads = CELL
    actions = ("push", "keep", "pop")

    def layers(self) -> dict[str, tuple[int, int]]:
        return super().layers() | {"value": (self.hidden, CELL), "action": (self.hidden, 3)}

    def unroll(self, tokens: Tensor) -> Iterator[tuple[Tensor, Tensor | None]]:
        drives, state = self.begin(tokens)
        empty = state.new_zeros(2, *state.shape[:2], CELL)
        stack = empty[:1]  # (depth, seeds, batch, CELL)
        for step, drive in enumerate(drives):
            state = torch.baddbmm(
                drive, torch.cat([state, stack[0]], 2), self.weights["state"]
            ).relu()
            action = self.linear("action", state).softmax(2)
            push, keep, pop = action.split(1, 2)
            # Deeper rows are still empty, or can no longer come back to the top in time.
            depth = min(step + 1, len(drives) - step)
            rows = torch.cat([self.linear("value", state)[None], stack, empty])
            stack = (push * rows[:depth]).addcmul(keep, rows[1 : depth + 1])
            stack = stack.addcmul(pop, rows[2 : depth + 2])
            yield state, action


class TapeRNN(RNN):
    """An RNN that reads a circular tape, overwrites that cell, and then mixes five moves.

    It is handed the length n of the prompt, as the size of its jumps. The tape has 2 length + 1
    cells. It is kept as a Fourier transform, in which a mix of moves is one product.
    """

    reads = CELL
    actions = ("stay", "left", "right", "jump left", "jump right")

    def layers(self) -> dict[str, tuple[int, int]]:
        extra = {"inner": (self.hidden, self.hidden), "value": (self.hidden, CELL)}
        return super().layers() | extra | {"action": (self.hidden, 5)}

    def unroll(self, tokens: Tensor) -> Iterator[tuple[Tensor, Tensor | None]]:
        drives, state = self.begin(tokens)
        cells, blank = 2 * len(drives) + 1, self.vocabulary - 2
        n = (tokens >= blank).int().argmax(2).amax(1)[:, None, None]  # (seeds, 1, 1)
        moves = tokens.new_tensor([[0], [-1], [1], [0], [0]]) + n * tokens.new_tensor(
            [[0], [0], [0], [-1], [1]]
        )
        waves = torch.arange(len(drives) + 1, device=tokens.device)
        angles = (moves * waves % cells).to(state.dtype) * (2 * math.pi / cells)
        turns = torch.stack([angles.cos(), angles.sin()], dim=3).flatten(2)  # (seeds, 5, 2 waves)
        real = torch.stack([(1 + (waves > 0)).to(state.dtype) / cells, 0 * waves], dim=1).flatten()
        under_head = state.new_zeros(*state.shape[:2], CELL)
        tape = torch.complex(under_head, under_head)[..., None]  # (seeds, batch, CELL, waves)
        for drive in drives:
            state = torch.baddbmm(
                drive, torch.cat([state, under_head], 2), self.weights["state"]
            ).relu()
            value = self.linear("value", self.linear("inner", state).relu())
            action = self.linear("action", state).softmax(2)
            turn = torch.view_as_complex((action @ turns).unflatten(2, (1, -1, 2)))
            tape = (tape + (value - under_head)[..., None]) * turn
            under_head = torch.view_as_real(tape).flatten(3) @ real
            yield state, action


RECURRENT = {"rnn": RNN, "lstm": LSTM, "stack_rnn": StackRNN, "tape_rnn": TapeRNN}
