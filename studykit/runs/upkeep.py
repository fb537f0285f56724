"""What a cache holds, and pruning it."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from studykit.runs.context import checkpoint_root
from studykit.runs.store import FORMAT, format_of

DAY = 86_400
OURS = re.compile(r"([0-9a-f]{24}-[0-9a-f]{24}-[0-9a-f]{8})\.(json|[0-9a-f]{16}\.safetensors)")


@dataclass(frozen=True)
class Stored:
    function: str
    files: list[Path]
    size: int
    idle_days: float
    newer: bool


def stored_runs(cache: Path) -> Iterator[Stored]:
    for folder in sorted(cache.glob("runs/*/")):
        runs: dict[str, list[Path]] = {}
        for path in folder.iterdir():
            if match := OURS.fullmatch(path.name):
                runs.setdefault(match[1], []).append(path)
        for files in runs.values():
            with suppress(FileNotFoundError):
                states = [path.stat() for path in files]
                idle = (time.time() - max(state.st_mtime for state in states)) / DAY
                newer = any(format_of(path) > FORMAT for path in files if path.suffix == ".json")
                yield Stored(folder.name, files, sum(s.st_size for s in states), idle, newer)


def prune(cache: Path, runs: list[Stored], days: float) -> list[Stored]:
    """Delete those of `runs` that have not been used for `days`, but none in a newer format."""
    doomed = [run for run in runs if run.idle_days >= days and not run.newer]
    for run in doomed:
        for path in sorted(run.files, key=lambda path: path.suffix != ".json"):
            path.unlink(missing_ok=True)
    # What killed processes left behind. Anything from the last day may still be in use.
    for path in [*cache.glob("runs/*/.*.tmp"), *checkpoint_root().glob("*")]:
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > max(days, 1) * DAY:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
    return doomed
