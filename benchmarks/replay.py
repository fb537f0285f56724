"""Time some runs of a notebook's own sweep, in whichever release of the kit is on the path.

The notebook's cells run with sweeps that only note what they were asked for. So a benchmark has no
copy of a recipe, which could fall behind.
"""

import contextlib
import io
import itertools
import json
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch

import studykit as sk

Planned = tuple[Any, dict[str, Any], dict[str, Any]]  # a run function, its labels, its arguments


def planned(notebook: Path) -> list[list[Planned]]:
    """The runs of each sweep that rests on no earlier result."""
    sweeps = []

    def note(_: Any, run: Any, grid: Any = None, /, *, seeds: Any = None, **fixed: Any) -> Any:
        grids = grid if isinstance(grid, list) else [grid or {}]
        sweeps.append([(run, a, b | fixed) for one in grids for a, b in _points(one)])
        return pd.DataFrame()

    sk.Study.sweep = note  # type: ignore[method-assign]
    names: dict[str, Any] = {"__name__": "__main__"}
    cells = json.loads(notebook.read_bytes())["cells"]
    sources = (("".join(cell["source"]), cell["cell_type"]) for cell in cells)
    for source, kind in itertools.takewhile(lambda cell: "## Verdicts" not in cell[0], sources):
        # The cells that read a sweep's results fail, as there are none.
        with contextlib.suppress(Exception), contextlib.redirect_stdout(io.StringIO()):
            exec(source if kind == "code" else "", names)
    return sweeps


def _points(grid: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    axes = (axis.items() if isinstance(axis, dict) else zip(axis, axis) for axis in grid.values())  # noqa: B905
    for point in itertools.product(*axes):
        labels, values = zip(*point, strict=True) if point else ((), ())
        yield dict(zip(grid, labels, strict=True)), dict(zip(grid, values, strict=True))


def replay(
    notebook: str, functions: list[str], where: Any, nth: int, changes: Any, seeds: list[int]
) -> Any:
    """Of the `nth` sweep of one of `functions` that has runs with the labels `where`."""
    torch.set_flush_denormal(True)
    torch.optim.Adam([torch.zeros(1)])  # the first optimizer imports for seconds
    matching = (
        [run for run in sweep if run[0].__name__ in functions and where.items() <= run[1].items()]
        for sweep in planned(Path(notebook))
    )
    rows, seconds = [], 0.0
    for run, labels, arguments in list(filter(None, matching))[nth]:
        size = getattr(run, "seeds_per_run", None)
        for seed in seeds[:: size or 1]:
            own: Any = {"seeds": tuple(range(seed, seed + size))} if size else {"seed": seed}
            torch.manual_seed(seed)
            began = time.process_time()
            returned = run(**arguments | changes, **own)
            seconds += time.process_time() - began
            records = returned[0] if isinstance(returned, tuple) else returned
            rows += [labels | {"seed": seed} | row for row in records]
    return {"seconds": seconds, "rows": rows}


if __name__ == "__main__":
    json.dump(replay(**json.loads(sys.argv[1])), sys.stdout, default=float)
