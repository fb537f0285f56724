"""Swap a finished folder of results in for the old one, and keep whatever else was there."""

import filecmp
import json
import os
import re
import shutil
import socket
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from studykit.files import project_root, safe_name, writing_to
from studykit.report.manifest import read_json
from studykit.runs.progress import PREFIX

HOST = safe_name(socket.gethostname() + "?")[-6:]  # a hash, to tell whose process id a folder has


@contextmanager
def staging(final: Path) -> Iterator[Path]:
    """A hidden folder beside `final`, so that a rename can put it in place."""
    _tidy_after_killed_commands(final)
    kit_files(final)  # results in a newer format are refused before any training
    holder = final.with_name(f".staging-{HOST}-{os.getpid()}-{uuid.uuid4().hex[:6]}")
    with writing_to(final.parent):
        (holder / "new").mkdir(parents=True)
    try:
        yield holder / "new"
    finally:
        _restore(holder, final)
        shutil.rmtree(holder, ignore_errors=True)


def swap_in(stage: Path, final: Path) -> None:
    with writing_to(final):
        _carry_over(final, stage)
        for attempt in range(5, -1, -1):  # another command may be swapping the same folder
            old = stage.with_name("old") / final.name
            shutil.rmtree(old, ignore_errors=True)
            old.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                final.rename(old)
            try:
                stage.rename(final)
                return
            except OSError:
                if not attempt:
                    raise


def kit_files(folder: Path) -> set[str]:
    manifest = folder / "manifest.json"
    return set(read_json(manifest).get("files", [])) if manifest.exists() else set()


def cleaned(notebook: Any, private: list[str]) -> str:
    """The executed notebook without timings, progress, warnings or this machine's paths."""
    notebook.metadata.pop("papermill", None)
    for cell in notebook.cells:
        for key in ("papermill", "execution"):
            cell.metadata.pop(key, None)
        if "injected-parameters" in cell.metadata.get("tags", []) and "id" in cell:
            cell["id"] = "injected-parameters"
            cell["source"] = _without_paths(cell["source"], private)
        if "outputs" in cell:
            cell["outputs"] = _clean_outputs(cell["outputs"], private)
    return json.dumps(notebook, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


def _clean_outputs(outputs: list[Any], private: list[str]) -> list[Any]:
    kept: list[Any] = []
    for output in outputs:
        if output["output_type"] != "stream":
            data = output.get("data", {})
            data.update({k: _without_paths(v, private) for k, v in data.items() if "text/" in k})
            kept.append(output)
        elif output["name"] == "stdout" and kept and kept[-1]["output_type"] == "stream":
            kept[-1]["text"] += output["text"]
        elif output["name"] == "stdout":
            kept.append(output)
    for output in kept:
        if "text" in output:
            lines = output["text"].splitlines(keepends=True)
            shown = "".join(line for line in lines if PREFIX not in line and line[-1] != "\r")
            output["text"] = _without_paths(shown, private)
    return [output for output in kept if output.get("text") != ""]


def _without_paths(text: str, private: list[str]) -> str:
    places = [*private, project_root(), sys.prefix, tempfile.gettempdir(), Path.home()]
    for place in sorted(
        {str(each) for each in places if len(str(each)) > 3}, key=len, reverse=True
    ):
        for spelling in {place, place.replace("\\", "\\\\"), place.replace("\\", "/")}:
            text = re.sub(rf"(?<![\w.]){re.escape(spelling)}(?![\w-])", ".", text)
    return text


def _carry_over(old: Path, stage: Path) -> None:
    """Put every file that the kit did not write into the new folder too."""
    ours = kit_files(old)
    for folder, subfolders, names in os.walk(old):
        inside = Path(folder).relative_to(old)
        if not (subfolders or names):
            (stage / inside).mkdir(parents=True, exist_ok=True)
        for name in [*names, *(each for each in subfolders if Path(folder, each).is_symlink())]:
            source, target = Path(folder, name), stage / inside / name
            if (inside / name).as_posix() in ours:
                continue
            if target.exists() and _same(source, target):
                continue
            while target.exists():  # it has the name of a new result
                target = target.with_stem(f"{target.stem}.kept")
            target.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy2(source, target, follow_symlinks=False)


def _same(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return filecmp.cmp(first, second, shallow=False)
    return False


def _tidy_after_killed_commands(final: Path) -> None:
    for holder in final.parent.glob(f".staging-{HOST}-*"):
        if not psutil.pid_exists(int(holder.name.split("-")[2])):
            for old in (holder / "old").glob("*"):
                _restore(holder, final.with_name(old.name))
            shutil.rmtree(holder, ignore_errors=True)


def _restore(holder: Path, final: Path) -> None:
    """Undo a swap that stopped between its two renames."""
    if (holder / "old" / final.name).exists() and not final.exists():
        (holder / "old" / final.name).rename(final)
