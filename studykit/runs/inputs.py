"""Files and folders that a run reads: their content, and whether it has changed since."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from studykit.errors import InputError
from studykit.runs.syntax import digest

MAX_FILES = 200_000


@dataclass(frozen=True)
class Input:
    path: Path
    sha256: str
    stamp: str

    def changed(self) -> bool:
        return _stamp(self.path) != self.stamp


def read_input(path: Path) -> Input:
    stamp = _stamp(path)
    hashes = [(name, _hash(file)) for name, file in files_under(path)]
    whole = hashlib.sha256(ascii(hashes).encode()).hexdigest() if path.is_dir() else hashes[0][1]
    return Input(path, whole, stamp)


def files_under(path: Path) -> list[tuple[str, Path]]:
    """A file, or a folder's files by relative name, without hidden ones such as `.DS_Store`."""
    if not path.is_dir():
        return [("", path)]
    found = []
    for folder, subfolders, names in os.walk(path, followlinks=True):
        subfolders[:] = [name for name in subfolders if not name.startswith((".", "__pycache__"))]
        files = [Path(folder, name) for name in names if not name.startswith(".")]
        found += [(file.relative_to(path).as_posix(), file) for file in files if file.is_file()]
        if len(found) > MAX_FILES:
            raise InputError(f"{path} holds over {MAX_FILES:,} files. Pass a smaller folder.")
    return sorted(found)


def _stamp(path: Path) -> str:
    states = [(name, file.stat()) for name, file in files_under(path) if file.exists()]
    return digest([(name, state.st_size, state.st_mtime_ns) for name, state in states])


def _hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
