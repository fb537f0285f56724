"""RASP-L (Zhou et al., arXiv 2310.16028): programs that a causal Transformer can express.

A sequence is an array of whole numbers from 0 to 255. Indices are a type of their own, because
they may only be compared or moved by one.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from studykit.errors import InputError, check_choice

COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
Predicate = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Indices:
    values: np.ndarray

    def successor(self) -> "Indices":
        return Indices(self.values + 1)

    def predecessor(self) -> "Indices":
        return Indices(self.values - 1)


Sequence = np.ndarray | Indices


def indices(x: np.ndarray) -> Indices:
    return Indices(np.arange(len(x)))


def full(x: np.ndarray, value: int) -> np.ndarray:
    return _checked(np.full(len(x), value))


def tok_map(x: np.ndarray, function: Callable[[int], int]) -> np.ndarray:
    return _checked([function(a) for a in _checked(x).tolist()])


def seq_map(x: np.ndarray, y: np.ndarray, function: Callable[[int, int], int]) -> np.ndarray:
    pairs = zip(_checked(x).tolist(), _checked(y).tolist(), strict=True)
    return _checked([function(a, b) for a, b in pairs])


def select(keys: Sequence, queries: Sequence, predicate: Predicate) -> np.ndarray:
    """The matrix whose entry (i, j) is `predicate(keys[j], queries[i])` for j <= i."""
    if isinstance(keys, Indices) and isinstance(queries, Indices) and predicate in COMPARISONS:
        k, q = keys.values, queries.values
    else:
        k, q = _checked(keys), _checked(queries)
    return np.tril(np.broadcast_to(predicate(k[None, :], q[:, None]), (len(q), len(k))))


def sel_width(selection: np.ndarray) -> np.ndarray:
    return _checked(selection.sum(1))


def aggr(
    selection: np.ndarray, values: np.ndarray, default: int = 0, reduction: str = "mean"
) -> np.ndarray:
    """Each row's mean (rounded down), max or min of the selected values, or else `default`."""
    check_choice("reduction", reduction, ["mean", "max", "min"])
    chosen = np.ma.array(np.tile(_checked(values), (len(selection), 1)), mask=~selection)
    return _checked(getattr(chosen, reduction)(1).filled(default).astype(int))


def kqv(
    keys: Sequence,
    queries: Sequence,
    values: np.ndarray,
    predicate: Predicate,
    default: int = 0,
    reduction: str = "mean",
) -> np.ndarray:
    """One attention head."""
    return aggr(select(keys, queries, predicate), values, default, reduction)


def _checked(values: object) -> np.ndarray:
    if isinstance(values, Indices):
        raise InputError("RASP-L only moves indices by one, or compares them with other indices.")
    array = np.asarray(values)
    if array.dtype.kind not in "biu" or array.min() < 0 or array.max() > 255:
        raise InputError("RASP-L values are whole numbers from 0 to 255.")
    return array.astype(int)
