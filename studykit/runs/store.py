"""Finished runs on disk: one immutable JSON file each, with safetensors beside it for weights.

There is no lock and no index, so a cache can be shared, copied or merged like any folder.
"""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from studykit.errors import StudyError
from studykit.files import safe_name, write_atomic

FORMAT = 1
Entry = dict[str, Any]


class Damaged(Exception):
    pass


class NewerFormat(StudyError):
    pass


class Store:
    """The stored runs of every function with one name."""

    def __init__(self, cache: Path, function: str, warn: Callable[[str], None]) -> None:
        self.folder = cache / "runs" / safe_name(function)
        self.warn = warn
        self._listed: dict[str, list[Path]] | None = None

    def load(self, name: str, *, any_setting: bool = False) -> Entry | None:
        """With `any_setting`, a run from another device or torch release will do."""
        exact = self.folder / f"{name}.json"
        others = self._by_arguments().get(name.split("-")[0], []) if any_setting else []
        stem = name.rpartition("-")[0]
        for path in [exact, *(p for p in others if p.name.startswith(stem) and p != exact)]:
            try:
                entry = read_entry(path)
            except FileNotFoundError:
                continue
            except Damaged:
                self.warn(f"Warning: stored run {path.name} is damaged and must be retrained.")
                continue
            with suppress(OSError):  # pruning goes by last use; a read-only cache still loads
                os.utime(path)
            return entry
        return None

    def save(self, name: str, entry: Entry, weights: bytes | None) -> Entry:
        path = self.folder / f"{name}.json"
        with suppress(FileNotFoundError, Damaged):
            return read_entry(path)  # another command was first
        entry = entry | {"name": name, "weights": None}
        if weights is not None:
            # Named by content, so that two writers can never pair one's numbers with the other's.
            entry["weights"] = f"{name}.{sha256(weights).hexdigest()[:16]}.safetensors"
            write_atomic(self.folder / entry["weights"], weights)
        body = json.dumps(entry)
        checksum = sha256(body.encode()).hexdigest()
        write_atomic(path, f'{{"format": {FORMAT}, "sha256": "{checksum}", "run": {body}}}\n')
        return entry

    def neighbours(self, names: list[str], most: int = 100) -> list[Entry]:
        """Entries to compare a missing run with: those with its arguments, and the latest."""
        listed = self._by_arguments()
        paths = [path for name in names for path in listed.get(name.split("-")[0], [])]
        paths += sorted((p for group in listed.values() for p in group), key=_last_used)[-most:]
        entries = []
        for path in dict.fromkeys(paths):
            with suppress(OSError, Damaged, NewerFormat):
                entries.append(read_entry(path))
        return entries

    def _by_arguments(self) -> dict[str, list[Path]]:
        if self._listed is None:
            self._listed = {}
            for path in sorted(self.folder.glob("*.json")):
                self._listed.setdefault(path.name.split("-")[0], []).append(path)
        return self._listed


def format_of(path: Path) -> int:
    """Read from the first bytes alone: a newer format need not be valid in any other way."""
    try:
        with path.open("rb") as file:
            version = re.search(rb'"format":\s*(\d+)', file.read(200))
    except NotADirectoryError:
        raise FileNotFoundError(path) from None
    return int(version[1]) if version else 0


def read_entry(path: Path) -> Entry:
    if (version := format_of(path)) > FORMAT:
        raise NewerFormat(
            f"Stored run {path} has format {version}, and this studykit reads up to {FORMAT}. "
            "It was left untouched. Upgrade studykit, or set STUDYKIT_CACHE to another folder."
        )
    content = path.read_bytes()
    try:
        outer = json.loads(content)
        entry = outer["run"]
        whole = sha256(json.dumps(entry).encode()).hexdigest() == outer["sha256"]
        if whole and entry["weights"]:
            weights = path.with_name(entry["weights"]).read_bytes()
            whole = sha256(weights).hexdigest()[:16] == entry["weights"].split(".")[1]
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise Damaged(path) from error
    if not whole:
        raise Damaged(path)
    return entry


def _last_used(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0
