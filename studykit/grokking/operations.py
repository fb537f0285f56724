"""Power et al.'s binary operations, and the split of an operation's table into train and test.

An operation maps `(x, y, p)` to a symbol below p, or to None where it is not defined.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from studykit.errors import InputError, check_count

Operation = Callable[[int, int, int], int | None]
MAX_MODULUS = 500
PERMUTATIONS = list(itertools.permutations(range(5)))
PLACE = {permutation: place for place, permutation in enumerate(PERMUTATIONS)}


def add(x: int, y: int, p: int) -> int:
    return (x + y) % p


def subtract(x: int, y: int, p: int) -> int:
    return (x - y) % p


def multiply(x: int, y: int, p: int) -> int:
    return x * y % p


def divide(x: int, y: int, p: int) -> int | None:
    if any(p % factor == 0 for factor in range(2, math.isqrt(p) + 1)):
        raise InputError(f"Division needs a prime modulus, such as 53 or 97, and {p} is not one.")
    return x * pow(y, -1, p) % p if y else None


def squares(x: int, y: int, p: int) -> int:
    return (x * x + y * y) % p


def quadratic(x: int, y: int, p: int) -> int:
    return (x * x + x * y + y * y) % p


def quadratic_plus_x(x: int, y: int, p: int) -> int:
    return (x * x + x * y + y * y + x) % p


def cubic(x: int, y: int, p: int) -> int:
    return (x**3 + x * y) % p


def cubic_plus_y(x: int, y: int, p: int) -> int:
    return (x**3 + x * y * y + y) % p


def divide_or_subtract(x: int, y: int, p: int) -> int | None:
    return divide(x, y, p) if y % 2 else subtract(x, y, p)


def add_or_multiply(x: int, y: int, p: int) -> int:
    return multiply(x, y, p) if x % 2 else add(x, y, p)


def add_or_subtract(x: int, y: int, p: int) -> int:
    return subtract(x, y, p) if x % 2 else add(x, y, p)


def s5_compose(x: int, y: int, p: int) -> int:
    """x after y, with the permutations of five things numbered in dictionary order."""
    if p != len(PERMUTATIONS):
        raise InputError(f"S5 has 120 elements, so it needs the modulus 120, not {p}.")
    return PLACE[tuple(PERMUTATIONS[x][i] for i in PERMUTATIONS[y])]


def s5_conjugate(x: int, y: int, p: int) -> int:
    product = s5_compose(x, y, p)
    return s5_compose(product, PLACE[tuple(PERMUTATIONS[x].index(i) for i in range(5))], p)


def s5_sandwich(x: int, y: int, p: int) -> int:
    return s5_compose(s5_compose(x, y, p), x, p)


OPERATIONS: dict[str, Operation] = {
    operation.__name__: operation
    for operation in (
        *(add, subtract, multiply, divide, squares, quadratic, quadratic_plus_x),
        *(cubic, cubic_plus_y, divide_or_subtract, add_or_multiply, add_or_subtract),
        *(s5_compose, s5_conjugate, s5_sandwich),
    )
}


@dataclass(frozen=True)
class Examples:
    pairs: Tensor  # (count, 2)
    answers: Tensor

    def __len__(self) -> int:
        return len(self.answers)

    def __getitem__(self, rows: slice | Tensor) -> "Examples":
        return Examples(self.pairs[rows], self.answers[rows])

    def pick(self, table: Tensor) -> Tensor:
        """These pairs' logits, from a table of shape (x, y, answer)."""
        return table.to(self.pairs.device)[self.pairs[:, 0], self.pairs[:, 1]]

    def accuracy(self, logits: Tensor) -> float:
        """The share of right answers. Logits that are not finite count as wrong."""
        top, choice = logits.max(1)
        return ((choice == self.answers) & top.isfinite()).sum().item() / len(self)


def split_table(
    operation: Operation, modulus: int, share: float, *, seed: int
) -> tuple[Examples, Examples]:
    """A random `share` of the table to train on, and the rest. Shares of a seed are nested."""
    check_count("The modulus", modulus, least=2, most=MAX_MODULUS)
    rows: list[tuple[int, int, int]] = []
    for x, y in itertools.product(range(modulus), repeat=2):
        answer = operation(x, y, modulus)
        if answer is None:
            continue
        if not isinstance(answer, Integral) or not 0 <= int(answer) < modulus:
            raise InputError(
                f"The operation gives {answer!r} for ({x}, {y}). It must return a whole number "
                f"from 0 to {modulus - 1} (take it modulo p), or None where it is not defined."
            )
        rows.append((x, y, int(answer)))
    count = round(share * len(rows))
    if not 0 < count < len(rows):
        empty = "train on" if count <= 0 else "test"
        raise InputError(
            f"A training share of {share} of {len(rows)} pairs leaves none to {empty}. "
            "Choose a share nearer to 0.5, or a larger modulus."
        )
    table = torch.as_tensor(np.random.default_rng([seed, 0]).permutation(np.array(rows)))
    examples = Examples(table[:, :2].contiguous(), table[:, 2].contiguous())
    return examples[:count], examples[count:]
