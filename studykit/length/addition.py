"""Addition as text: zero-padded operands, then the sum with its lowest digit first."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from studykit.errors import check_count

VOCABULARY = "0123456789+=$"
PLUS, EQUALS, START = (VOCABULARY.index(symbol) for symbol in "+=$")


@dataclass(frozen=True)
class Sums:
    """A batch of sums of one length, such as `$0478+0056=4350`."""

    tokens: Tensor  # (batch, length)
    significance: np.ndarray  # (length,): k + 1 at a digit worth 10^k, and 0 at the other symbols
    answer_length: int

    def logits(self, model: nn.Module, ids: Tensor) -> Tensor:
        """The prediction of each digit of the sum, given the right ones before it."""
        return model(self.tokens[:, :-1], ids[:, :-1], last=self.answer_length)

    def loss(self, model: nn.Module, ids: Tensor) -> Tensor:
        answers = self.tokens[:, -self.answer_length :]
        return F.cross_entropy(self.logits(model, ids).flatten(0, 1), answers.flatten())

    @torch.no_grad()
    def score(self, model: nn.Module, ids: Tensor) -> dict[str, float]:
        """Exact match, which equals that of greedy decoding, and accuracy for each digit."""
        top, choice = self.logits(model, ids).max(-1)
        right = (choice == self.tokens[:, -self.answer_length :]) & top.isfinite()
        return {
            "exact": right.all(1).sum().item() / len(right),
            "per_digit": right.sum().item() / right.numel(),
        }


def addition(
    rng: np.random.Generator, count: int, digits: int, *, pad_to: int = 0, mixed: bool = False
) -> Sums:
    """Sums of two operands of `digits` digits. With `mixed`, half have one shorter operand.

    All three numbers are padded with zeros to one place more than `digits` or `pad_to`, so the
    sum's length is known and it needs no end mark.
    """
    check_count("digits", digits)
    width = max(digits, pad_to) + 1
    lengths = np.full((2, count, 1), digits)
    if mixed:
        shorter = np.where(rng.random(count) < 0.5, rng.integers(1, digits + 1, count), digits)
        lengths[rng.integers(2, size=count), np.arange(count), 0] = shorter
    places = np.arange(width)  # lowest first
    least = (places == lengths - 1) & (lengths > 1)  # a leading digit is not 0
    first, second = rng.integers(least, 10, (2, count, width)) * (places < lengths)
    total, carry = np.empty_like(first), 0
    for place in places:
        carry, total[:, place] = np.divmod(first[:, place] + second[:, place] + carry, 10)
    start, plus, equals = (np.full((count, 1), symbol) for symbol in (START, PLUS, EQUALS))
    tokens = np.hstack([start, first[:, ::-1], plus, second[:, ::-1], equals, total])
    significance = np.r_[0, places[::-1] + 1, 0, places[::-1] + 1, 0, places + 1]
    return Sums(torch.as_tensor(tokens), significance, width)


def spell(tokens: Tensor) -> str:
    return "".join(VOCABULARY[token] for token in tokens.tolist())
