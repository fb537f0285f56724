"""Run notebooks one after another. One that fails leaves its old results, and the rest go on."""

import json
import sys
import time
from pathlib import Path

from studykit import settings
from studykit.cli import kernel, publish
from studykit.cli.notebooks import SHIPPED
from studykit.cli.plan import Task
from studykit.errors import InputError, StudyError, Unavailable
from studykit.files import (
    cache_folder,
    from_root,
    portable,
    project_root,
    safe_name,
    write_atomic,
    writing_to,
)
from studykit.report import manifest
from studykit.runs.progress import duration


def run_all(tasks: list[Task], cache: Path | None = None) -> list[int | None]:
    """Each notebook's exit status, or None if it was skipped."""
    return [_attempt(task, cache or cache_folder()) for task in tasks]


def results_of(task: Task) -> Path:
    return task.out / safe_name(task.notebook.name)


def _attempt(task: Task, cache: Path) -> int | None:
    name, started = task.notebook.name, time.monotonic()
    beside = from_root(settings.SCRATCH) if task.out == from_root("results") else task.out
    partial = beside / f"{safe_name(name)}.partial.ipynb"
    print(f"== {name}", flush=True)
    try:
        _run(task, partial, cache)
    except (StudyError, KeyboardInterrupt) as error:
        if isinstance(error, Unavailable) and task.notebook.optional:
            print(f"{name} is skipped: {error}", file=sys.stderr, flush=True)
            partial.unlink(missing_ok=True)
            return None
        stopped = isinstance(error, KeyboardInterrupt)
        print(f"{name} was interrupted." if stopped else f"{name} failed: {error}", file=sys.stderr)
        kept = f" The cells that ran are in {partial}" if partial.exists() else ""
        print(f"Its earlier results are unchanged.{kept}", file=sys.stderr, flush=True)
        if stopped:
            raise
        return 2 if isinstance(error, InputError) else 1
    partial.unlink(missing_ok=True)
    # Imported late: it loads pandas, which a refused command should not wait for.
    from studykit.report.index import write_index

    write_index(task.out, print)
    print(f"{name} took {duration(time.monotonic() - started)}: {results_of(task)}", flush=True)
    return 0


def _run(task: Task, partial: Path, cache: Path) -> None:
    source, root = task.notebook.path, project_root()
    with publish.staging(results_of(task)) as stage, writing_to(partial):
        partial.parent.mkdir(parents=True, exist_ok=True)
        told = task.options | {"name": task.notebook.name, "folder": str(stage), "root": str(root)}
        environment = {settings.OVERRIDES: json.dumps(told), "STUDYKIT_CACHE": str(cache)}
        # A notebook runs in its own folder, as in JupyterLab, unless that is the installation.
        shipped = source.is_relative_to(SHIPPED.resolve()) and not SHIPPED.is_relative_to(root)
        folder = root if shipped else source.parent
        executed = kernel.execute(source, partial, task.parameters, folder, environment)
        if not (stage / "manifest.json").exists():
            raise StudyError("It ended without calling study.finish(). Make that its last cell.")
        values = {name: each.default for name, each in task.notebook.parameters.items()}
        changed = [name for name, value in task.parameters.items() if value != values[name]]
        values |= task.parameters
        outside = [Path(v) for v in values.values() if isinstance(v, str) and Path(v).is_absolute()]
        private = [str(path.parent) for path in outside] + [str(stage), str(cache)]
        write_atomic(stage / "notebook.ipynb", publish.cleaned(executed, private))
        record = manifest.read_json(stage / "manifest.json")
        record["notebook"] = source.name if shipped else portable(source)
        record["parameters"] = manifest.recorded_parameters(values)
        record["parameters_set"] = changed
        record["files"] = sorted({*record["files"], "notebook.ipynb"})
        manifest.write_json(stage / "manifest.json", record)
        publish.swap_in(stage, results_of(task))
