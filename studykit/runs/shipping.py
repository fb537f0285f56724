"""Carry a call to a worker, with the very source and input files that its key was made from."""

import importlib.abc
import importlib.util
import io
import linecache
import pickle
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from studykit.runs.inputs import files_under
from studykit.runs.modules import Source

Files = dict[str, dict[str, bytes]]  # for each input, its files by relative name


def pack(value: Any) -> bytes:
    class Packer(cloudpickle.Pickler):
        def persistent_id(self, item: Any) -> str | None:
            return str(item.absolute()) if isinstance(item, Path) else None

    buffer = io.BytesIO()
    Packer(buffer).dump(value)
    return buffer.getvalue()


def unpack(payload: bytes, moved: Mapping[str, Path]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, name: str) -> Path:
            return moved.get(name, Path(name))

    return Unpacker(io.BytesIO(payload)).load()


def read_files(paths: Sequence[Path]) -> Files:
    return {
        str(path): {name: file.read_bytes() for name, file in files_under(path)} for path in paths
    }


def write_files(files: Files, folder: Path) -> dict[str, Path]:
    """Lay the inputs out under `folder`, and say where each one went."""
    moved = {}
    for number, (original, contents) in enumerate(files.items()):
        moved[original] = folder / str(number) / original.replace("\\", "/").rpartition("/")[2]
        if not contents:
            moved[original].mkdir(parents=True)
        for name, content in contents.items():
            (moved[original] / name).parent.mkdir(parents=True, exist_ok=True)
            (moved[original] / name).write_bytes(content)
    return moved


class SourceImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports the user's modules from shipped text: never from a later edit or a stale .pyc."""

    def __init__(self) -> None:
        self.sources: Mapping[str, Source] = {}

    def use(self, sources: Mapping[str, Source]) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        # Imported afresh for each run, so that no run sees what another left in a module.
        for name in {*self.sources, *sources}:
            sys.modules.pop(name, None)
        self.sources = sources

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        source = self.sources.get(name)
        if source is None:
            return None
        inside = [str(Path(source.path).parent)] if source.is_package else None
        return importlib.util.spec_from_file_location(
            name, source.path, loader=self, submodule_search_locations=inside
        )

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        lines = source.text.splitlines(keepends=True)
        linecache.cache[source.path] = (len(source.text), None, lines, source.path)
        exec(compile(source.text, source.path, "exec"), vars(module))
