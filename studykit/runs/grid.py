"""From a function, a grid and seeds to the list of calls that a sweep makes."""

import inspect
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from studykit.errors import InputError, check_count, suggest

MAX_RUNS = 100_000
Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Call:
    labels: dict[str, Any]  # how the grid's values appear in the table
    arguments: dict[str, Any]  # everything the function receives, defaults included
    seeds: tuple[int, ...]  # the seeds whose rows the sweep keeps

    def has(self, name: str, value: Any) -> bool:
        """Whether the call has this setting, given as the value or as its label in the table."""
        if name == "seed":
            return value in self.seeds
        if name not in self.arguments:
            raise InputError(f"The run has no argument {name!r}. {suggest(name, self.arguments)}")
        mine = self.arguments[name]
        is_data = isinstance(value, int | float | str | tuple | list | Path | np.generic)
        return value is mine or (
            is_data and _label(_plain(value)) == self.labels.get(name, _label(mine))
        )

    def __str__(self) -> str:
        seed = {name: self.arguments[name] for name in ("seed", "seeds") if name in self.arguments}
        return ", ".join(f"{name}={value}" for name, value in (self.labels | seed).items())


def stacked(size: int) -> Callable[[Function], Function]:
    """Mark a run function that takes `seeds`, a block of `size` seeds, and trains them together.

    Each row it returns names its `seed`. The blocks are always 0..size-1, size..2*size-1 and so
    on, so a seed's result never depends on how many others were asked for.
    """
    check_count("The size of a block of seeds", size)

    def mark(function: Function) -> Function:
        function.seeds_per_run = size  # type: ignore[attr-defined]
        return function

    return mark


def list_seeds(seeds: int | Iterable[int], first: int = 0) -> list[int]:
    """A count as the seeds from `first` upward, or a list of seeds once it has been checked."""
    if not isinstance(seeds, Iterable) or isinstance(seeds, str):
        check_count("seeds", seeds, most=MAX_RUNS)
        return list(range(first, first + int(seeds)))
    listed = list(itertools.islice(seeds, MAX_RUNS + 1))
    check_count("The number of seeds", len(listed), most=MAX_RUNS)
    for seed in listed:
        check_count("A seed", seed, least=0, most=2**32 - 1)
    if len(set(listed)) < len(listed):
        raise InputError("A seed is listed twice, and would be counted twice. List each once.")
    return [int(seed) for seed in listed]


def name_of(function: Any) -> str:
    if isinstance(function, partial):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def expand(
    function: Callable[..., Any],
    grid: Grid,
    fixed: Mapping[str, Any],
    seeds: Sequence[int],
    device: str,
) -> list[Call]:
    if not callable(function):
        raise InputError(f"A sweep takes a function first, not {type(function).__name__}.")
    blocks = _blocks(function, seeds)
    subgrids = [_axes(each) for each in ([grid] if isinstance(grid, Mapping) else grid)]
    count = len(blocks) * sum(math.prod(map(_length, axes.values())) for axes in subgrids)
    if count > MAX_RUNS:
        raise InputError(
            f"This sweep has {count:,} runs, and the limit is {MAX_RUNS:,}. Use fewer values or "
            "seeds, or loop over the cheapest axis inside the run function."
        )
    if not subgrids:
        raise InputError("The list of grids is empty. Pass {} for one run per seed.")
    calls = []
    for axes in subgrids:
        base = _base_arguments(function, axes, fixed, device, next(iter(blocks[0][0])))
        labelled = [_labelled(name, values) for name, values in axes.items()]
        for point in itertools.product(*labelled):
            labels = {name: label for name, (label, _) in zip(axes, point, strict=True)}
            values = {name: value for name, (_, value) in zip(axes, point, strict=True)}
            calls += [Call(labels, base | values | given, kept) for given, kept in blocks]
    return calls


def _blocks(function: Any, seeds: Sequence[int]) -> list[tuple[dict[str, Any], tuple[int, ...]]]:
    size = getattr(function, "seeds_per_run", None)
    if size is None:
        return [({"seed": seed}, (seed,)) for seed in seeds]
    kept: dict[int, list[int]] = {}
    for seed in seeds:
        kept.setdefault(seed // size * size, []).append(seed)
    return [({"seeds": tuple(range(at, at + size))}, tuple(kept[at])) for at in kept]


def _axes(grid: Any) -> dict[str, Any]:
    if not isinstance(grid, Mapping):
        raise InputError('A grid is a dict such as {"width": [32, 64]}, or a list of such dicts.')
    for name, values in grid.items():
        is_axis = isinstance(values, Sequence | Mapping) or getattr(values, "ndim", 0) == 1
        if not is_axis or isinstance(values, str | bytes) or not _length(values):
            raise InputError(
                f"The grid's {name!r} must be a list of one or more values, or a dict of named "
                f"ones, not {values!r:.60}. Pass a single value as a keyword: {name}=..."
            )
    return dict(grid)


def _length(values: Any) -> int:
    if isinstance(values, range):  # len() overflows on a huge one
        return max(0, -((values.start - values.stop) // values.step))
    return len(values)


def _base_arguments(
    function: Callable[..., Any],
    axes: Iterable[str],
    fixed: Mapping[str, Any],
    device: str,
    seed_name: str,
) -> dict[str, Any]:
    name = name_of(function)
    parameters = inspect.signature(function).parameters.values()
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    given = Counter([*axes, *fixed])
    if seed_name not in named and not takes_any:
        raise InputError(
            f"{name} must take `{seed_name}`, as in `def {name}(*, {seed_name}, ...)`. "
            "A function that takes a block of `seeds` is marked with @sk.stacked(size)."
        )
    for each, times in given.items():
        if each in ("seed", "seeds"):
            raise InputError("Seeds come from the Study, or from sweep(..., seeds=[0, 1]).")
        if times > 1:
            raise InputError(f"{each!r} is both in the grid and a keyword. Give it once.")
        if each not in named and not takes_any:
            raise InputError(f"{name} takes no argument {each!r}. {suggest(each, named)}")
    base = {each: p.default for each, p in named.items() if p.default is not p.empty}
    if "device" in named:
        base["device"] = device
    if missing := [each for each in named if each not in {*base, *given, seed_name}]:
        raise InputError(f"{name} needs {', '.join(missing)}. Add to the grid, or as a keyword.")
    return base | {each: _plain(value) for each, value in fixed.items()}


def _labelled(name: str, values: Any) -> list[tuple[Any, Any]]:
    if isinstance(values, Mapping):
        return [(_label(label), _plain(value)) for label, value in values.items()]
    plain = [_plain(value) for value in values]
    labels = [_label(value) for value in plain]
    times = Counter(labels)
    for label, value in zip(labels, plain, strict=True):
        if times[label] > 1 and isinstance(value, int | float | str | None):
            raise InputError(f"The grid's {name!r} has {label!r} twice. List each value once.")
    return [
        (label if times[label] == 1 else f"{label} #{place}", value)
        for place, (label, value) in enumerate(zip(labels, plain, strict=True), start=1)
    ]


def _label(value: Any) -> Any:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return str(value)  # as text, because pandas drops missing keys when it groups
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple | list):
        return tuple(_label(_plain(item)) for item in value)
    if isinstance(value, dict):
        return ", ".join(f"{key}={_label(item)}" for key, item in value.items())
    return value.name if isinstance(value, Path) else name_of(value)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
