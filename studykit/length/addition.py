"""Addition as text, in the papers' formats. Each is shown for 478 + 56 = 534.

plain             478+56=534.
reversed_answer   478+56=435.
reversed          874+65=435.
padded_plain      0478+0056=0534
padded            0478+0056=4350
hinted            a0b4c7d8+a0b0c5d6=d4c3b5a0

Padded and hinted numbers have one place more than the longer operand, so the sum's length is
known and it needs no end mark.
"""

import string
from collections.abc import Callable
from functools import partial

import numpy as np

from studykit.errors import InputError, check_choice
from studykit.length.tasks import GAP, Task

# For each format, how many of its three numbers start with their highest digit.
FORMATS = {
    "plain": 3,
    "reversed_answer": 2,
    "reversed": 0,
    "padded_plain": 3,
    "padded": 2,
    "hinted": 2,
}
PADDED = ("padded_plain", "padded", "hinted")
PLUS = 10
END = FIRST_HINT = 11  # no format has both
Operands = Callable[[np.random.Generator, int, int, int], np.ndarray]


def addition(
    form: str = "padded", *, pad_to: int = 0, hints: int = 52, carries: bool = False
) -> Task:
    """Sums whose operands both have `length` digits. In training, half have one shorter operand.

    `pad_to` pads shorter numbers further. Hints are a run from a random start in an alphabet of
    `hints` letters. With `carries`, one carry runs through every column of every test sum.
    """
    check_choice("format", form, FORMATS)
    letters = [*string.ascii_letters, *(f"h{k}" for k in range(52, hints))][:hints]
    extra = letters if form == "hinted" else [] if form in PADDED else ["."]
    draw = partial(_draw, form=form, pad_to=pad_to, hints=hints)
    return Task(
        partial(draw, operands=_carrying if carries else _operands),
        (*"0123456789+", *extra),
        end=None if form in PADDED else END,
        separators=(PLUS,),
        couple=partial(_significance, form=form, equals=PLUS + 1 + len(extra)),
        draw_training=partial(draw, operands=partial(_operands, mixed=True)),
    )


def write(
    first: np.ndarray, second: np.ndarray, form: str, hints: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Prompts and answers from digits of shape (count, places), lowest first and with a top 0."""
    total, carry = np.empty_like(first), 0
    for place in range(first.shape[1]):
        carry, total[:, place] = np.divmod(first[:, place] + second[:, place] + carry, 10)
    numbers = [first, second, total]
    if form not in PADDED:
        numbers = [_without_leading_zeros(number) for number in numbers]
    order = [slice(None, None, -1 if k < FORMATS[form] else 1) for k in range(3)]
    numbers = [number[:, way] for number, way in zip(numbers, order, strict=True)]
    if hints is not None:
        pairs = (np.dstack([hints[:, way], n]) for n, way in zip(numbers, order, strict=True))
        numbers = [pair.reshape(len(first), -1) for pair in pairs]
    plus, end = (np.full((len(first), 1), token) for token in (PLUS, END))
    answer = numbers[2] if form in PADDED else np.hstack([numbers[2], end])
    return np.hstack([numbers[0], plus, numbers[1]]), answer


def _draw(
    rng: np.random.Generator,
    count: int,
    digits: int,
    *,
    form: str,
    pad_to: int,
    hints: int,
    operands: Operands,
) -> tuple[np.ndarray, np.ndarray]:
    width = max(digits, pad_to) + 1
    first, second = operands(rng, count, digits, width)
    if form != "hinted":
        return write(first, second, form)
    if width > hints:
        raise InputError(
            f"{hints} hints cannot mark sums of {digits} digits. "
            f'Use addition("hinted", hints={width}), or a shorter length.'
        )
    starts = FIRST_HINT + rng.integers(hints - width + 1, size=(count, 1))
    return write(first, second, form, starts + np.arange(width)[::-1])


def _operands(
    rng: np.random.Generator, count: int, digits: int, width: int, mixed: bool = False
) -> np.ndarray:
    lengths = np.full((2, count, 1), digits)
    if mixed:
        shorter = np.where(rng.random(count) < 0.5, rng.integers(1, digits + 1, count), digits)
        lengths[rng.integers(2, size=count), np.arange(count), 0] = shorter
    places = np.arange(width)
    least = (places == lengths - 1) & (lengths > 1)  # a leading digit is not 0
    return rng.integers(least, 10, (2, count, width)) * (places < lengths)


def _carrying(rng: np.random.Generator, count: int, digits: int, width: int) -> np.ndarray:
    """The lowest column overflows and the others add up to 9. The first sum is 99...9 + 1."""
    places = np.arange(width)
    first = rng.integers((places == 0) | (places == digits - 1), 10, (count, width))
    first[0] = 9
    second = 9 - first
    second[:, 0] = rng.integers(10 - first[:, 0], 10)
    second[0, 0] = 1
    return np.stack([first, second]) * (places < digits)


def _without_leading_zeros(number: np.ndarray) -> np.ndarray:
    needed = np.cumsum(number[:, ::-1], axis=1)[:, ::-1] > 0
    needed[:, 0] = True
    return np.where(needed, number, GAP)


def _significance(tokens: np.ndarray, places: np.ndarray, *, form: str, equals: int) -> np.ndarray:
    """k + 1 at a digit worth 10^k and at its hint, and 0 at the marks between the numbers."""
    plus_at, equals_at = ((tokens == mark).argmax(1)[:, None] for mark in (PLUS, equals))
    at = np.arange(tokens.shape[1])
    sizes = plus_at - 1, equals_at - plus_at - 1
    # The sum's length must not leak, so a plain sum counts down as if it had an extra digit.
    answer_size = np.maximum(*sizes) + (form == "plain")
    size = np.select([at < plus_at, at < equals_at], sizes, answer_size)
    falling = (places > 0) & ((at > plus_at) * 1 + (at > equals_at) < FORMATS[form])
    columns = np.where(falling, size + 1 - places, places)
    return (columns + 1) // 2 if form == "hinted" else columns
