"""RASP-L programs for the tasks that have a known one.

Each maps a row of `$ prompt = answer` to the next token at every place of the answer.
"""

from operator import eq, ge

from numpy import ndarray

from studykit.length.addition import FIRST_HINT, PLUS
from studykit.length.rasp import full, indices, kqv, sel_width, select, seq_map, tok_map
from studykit.length.tasks import Task

NOTHING = 255  # no task's token


def count(x: ndarray, task: Task) -> ndarray:
    before = shift(x)
    final = kqv(x, full(x, task.equals), before, eq)
    following = seq_map(x, final, lambda token, last: _end(task) if token == last else token + 1)
    return where(equal(x, task.equals), shift(before), following)


def mode(x: ndarray, task: Task) -> ndarray:
    so_far = sel_width(select(x, x, eq))
    most = kqv(x, x, so_far, lambda key, query: key >= 0, reduction="max")
    return kqv(so_far, most, x, eq, reduction="min")  # the marks are the largest tokens


def copy_unique(x: ndarray, task: Task) -> ndarray:
    wanted = tok_map(x, lambda token: task.start if token == task.equals else token)
    following = kqv(shift(x), wanted, x, eq)
    return tok_map(following, lambda token: _end(task) if token == task.equals else token)


def sort(x: ndarray, task: Task) -> ndarray:
    least = tok_map(x, lambda token: 0 if token == task.equals else token + 1)
    return tok_map(kqv(x, least, x, ge, reduction="min"), lambda token: min(token, _end(task)))


def parity_hinted(x: ndarray, task: Task) -> ndarray:
    before = shift(x)
    marked = where(equal(x, 1), before, full(x, 0))  # the hint of each 1
    least = tok_map(before, lambda hint: 2 if hint >= task.equals else hint + 1)
    next_hint = kqv(marked, least, marked, ge, _end(task), "min")
    flipped = seq_map(x, before, lambda token, so_far: token != task.equals and so_far == 0)
    return where(tok_map(x, lambda token: token < 2), next_hint, flipped)


def addition_hinted(x: ndarray, task: Task) -> ndarray:
    before = shift(x)
    part = sel_width(select(x, x, lambda key, query: (key == PLUS) | (key == task.equals)))
    hints = [where(equal(part, k), before, full(x, NOTHING)) for k in (0, 1)]
    first, second = (kqv(hint, x, x, eq) for hint in hints)
    column = seq_map(first, second, lambda a, b: (a + b) % 256)
    # The digit just written is smaller than its column's sum exactly when that column overflowed.
    carry = seq_map(shift(shift(column)), before, lambda total, digit: digit < total and digit < 10)
    digit = seq_map(column, carry, lambda total, extra: (total + extra) % 10)
    lowest = shift(before)
    next_hint = where(equal(x, task.equals), lowest, tok_map(before, lambda hint: max(hint - 1, 0)))
    return where(tok_map(x, lambda token: FIRST_HINT <= token < task.equals), digit, next_hint)


def shift(x: ndarray) -> ndarray:
    """The token before."""
    return kqv(indices(x).successor(), indices(x), x, eq, NOTHING)


def equal(x: ndarray, value: int) -> ndarray:
    return tok_map(x, lambda token: token == value)


def where(condition: ndarray, yes: ndarray, no: ndarray) -> ndarray:
    kept = seq_map(condition, yes, lambda true, value: value if true else 0)
    return seq_map(kept, seq_map(condition, no, lambda true, value: 0 if true else value), max)


def _end(task: Task) -> int:
    return task.equals - 1


PROGRAMS = {
    program.__name__: program
    for program in (count, mode, copy_unique, sort, parity_hinted, addition_hinted)
}
