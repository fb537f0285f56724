"""The 15 tasks of Deletang et al. (arXiv 2207.02098), by their level in the Chomsky hierarchy.

Where their text and their released code disagree, these follow the code. Lengths too short for
a task give its shortest proper instance, where theirs give a dummy.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from studykit.length.tasks import Task

Rows = tuple[Any, Any]
ARITHMETIC = "01234+-*()x="
MODULUS = 5
END = 2


def _uniform(rng: Generator, count: int, n: int, *, size: int, rule: Callable[..., Any]) -> Rows:
    prompts = rng.integers(size, size=(count, n))
    return prompts, rule(prompts)


def even_pairs(x: np.ndarray) -> np.ndarray:
    return x[:, :1] ^ x[:, -1:]


def parity_check(x: np.ndarray) -> np.ndarray:
    return x.sum(1, keepdims=True) % 2


def cycle_navigation(x: np.ndarray) -> np.ndarray:
    """0, 1 and 2 move by -1, 0 and +1 on a cycle of five places."""
    return (x - 1).sum(1, keepdims=True) % 5


def reverse_string(x: np.ndarray) -> np.ndarray:
    return x[:, ::-1]


def duplicate_string(x: np.ndarray) -> np.ndarray:
    return np.hstack([x, x])


def odds_first(x: np.ndarray) -> np.ndarray:
    return np.hstack([x[:, 1::2], x[:, ::2]])


def modular_arithmetic(rng: Generator, count: int, n: int) -> Rows:
    """Digits between + - and *, modulo 5, where * binds first. An even length is lowered by one."""
    prompts = rng.integers(MODULUS, size=(count, n - 1 + n % 2))
    prompts[:, 1::2] = MODULUS + rng.integers(3, size=prompts[:, 1::2].shape)
    total, term = np.zeros(count, int), prompts[:, 0]
    for sign, digit in zip(prompts[:, 1::2].T - MODULUS, prompts[:, 2::2].T, strict=True):
        total = np.where(sign == 2, total, total + term)
        term = np.choose(sign, [digit, -digit, term * digit]) % MODULUS
    return prompts, (total + term)[:, None] % MODULUS


def bracketed_arithmetic(rng: Generator, count: int, n: int) -> Rows:
    drawn = [_expression(iter(row), n, "+-*") for row in rng.random((count, n)).tolist()]
    return _tokens([text for text, _ in drawn]), np.array([[value] for _, value in drawn])


def solve_equation(rng: Generator, count: int, n: int) -> Rows:
    """One digit is hidden as x. There are no products, so only one value fits."""
    n, texts, answers = max(n, 3), [], []
    for *draws, where in rng.random((count, n + 1)).tolist():
        text, value = _expression(iter(draws), n - 2, "+-")
        first = int(where * len(text))
        at = next(k for k in (*range(first, len(text)), *range(first)) if text[k].isdigit())
        texts.append(f"{text[:at]}x{text[at + 1 :]}={value}")
        answers.append([int(text[at])])
    return _tokens(texts), np.array(answers)


def stack_manipulation(rng: Generator, count: int, n: int) -> Rows:
    """A stack from the bottom, then 2 to pop, 3 to push 0 and 4 to push 1. Answer top first."""
    is_action = np.arange(n) >= rng.integers(1, max(n, 2), size=(count, 1))
    bits, actions = rng.integers(2, size=(count, n)), rng.integers(2, 5, size=(count, n))
    prompts, answers = np.where(is_action, actions, bits), []
    for row in prompts.tolist():
        stack: list[int] = []
        for token in row:
            if token == 2:
                del stack[-1:]
            else:
                stack.append(token % 3)
        answers.append(_ended(stack[::-1], n + 1))
    return prompts, np.array(answers)


def missing_duplicate(rng: Generator, count: int, n: int) -> Rows:
    """A string written twice, with one bit hidden by 2. An odd length ends in the filler 3."""
    half = rng.integers(2, size=(count, max(1, n // 2)))
    prompts = np.hstack([half, half, np.full((count, n % 2 if n > 1 else 0), 3)])
    hidden = np.arange(count), rng.integers(2 * half.shape[1], size=count)
    answers, prompts[hidden] = prompts[hidden][:, None], 2
    return prompts, answers


def _binary(
    rng: Generator, count: int, n: int, *, rule: Callable[[int, int], int], room: int
) -> Rows:
    """Two numbers above 0, lowest bit first, around the separator 2."""
    n, answers = max(n, 3), []
    prompts = rng.integers(2, size=(count, n))
    for row, split in zip(prompts, rng.integers(1, n - 1, size=count), strict=True):
        row[split] = 2
        numbers = [_number(_not_zero(rng, part)[::-1]) for part in (row[:split], row[split + 1 :])]
        answers.append(_ended(list(map(int, f"{rule(*numbers):b}"[::-1])), n + room))
    return prompts, np.array(answers)


def compute_sqrt(rng: Generator, count: int, n: int) -> Rows:
    """Highest bit first, rounded down."""
    prompts = rng.integers(2, size=(count, n))
    roots = (math.isqrt(_number(_not_zero(rng, row))) for row in prompts)
    answers = np.array([list(map(int, f"{root:0{(n + 1) // 2}b}")) for root in roots])
    return prompts, answers


def _expression(draws: Any, n: int, signs: str) -> tuple[str, int]:
    if n < 5:
        digit = int(next(draws) * MODULUS)
        text = ("{}", "-{}", "({})", "(-{})")[n - 1].format(digit)
        return text, (digit if n % 2 else -digit) % MODULUS
    size, sign = 1 + int(next(draws) * (n - 4)), signs[int(next(draws) * len(signs))]
    (left, a), (right, b) = _expression(draws, size, signs), _expression(draws, n - 3 - size, signs)
    return f"({left}{sign}{right})", {"+": a + b, "-": a - b, "*": a * b}[sign] % MODULUS


def _tokens(texts: list[str]) -> np.ndarray:
    return np.array([[ARITHMETIC.index(symbol) for symbol in text] for text in texts])


def _not_zero(rng: Generator, bits: np.ndarray) -> list[int]:
    """Redraws the bits in place until one is set."""
    while 1 not in (listed := bits.tolist()):
        bits[:] = rng.integers(2, size=len(bits))
    return listed


def _number(bits: list[int]) -> int:
    return int("".join(map(str, bits)), 2)


def _ended(bits: list[int], size: int) -> list[int]:
    """Zeros after the end mark keep the answer's length from showing in the number of blanks."""
    return [*bits, END, *[0] * (size - len(bits) - 1)]


def _on_strings(rule: Callable[..., Any], size: int = 2, symbols: str = "01") -> Task:
    return Task(partial(_uniform, size=size, rule=rule), symbols)


LEVELS = {
    "regular": {
        "even_pairs": _on_strings(even_pairs),
        "parity_check": _on_strings(parity_check),
        "cycle_navigation": _on_strings(cycle_navigation, 3, "01234"),
        "modular_arithmetic": Task(modular_arithmetic, ARITHMETIC[:8]),
    },
    "context-free": {
        "stack_manipulation": Task(stack_manipulation, "01234", end=END),
        "reverse_string": _on_strings(reverse_string),
        "bracketed_arithmetic": Task(bracketed_arithmetic, ARITHMETIC[:10]),
        "solve_equation": Task(solve_equation, ARITHMETIC),
    },
    "context-sensitive": {
        "duplicate_string": _on_strings(duplicate_string),
        "missing_duplicate": Task(missing_duplicate, "0123"),
        "odds_first": _on_strings(odds_first),
        "binary_addition": Task(partial(_binary, rule=operator.add, room=1), "012", end=END),
        "binary_multiplication": Task(partial(_binary, rule=operator.mul, room=0), "012", end=END),
        "compute_sqrt": Task(compute_sqrt, "01"),
        "bucket_sort": _on_strings(np.sort, 5, "01234"),
    },
}
