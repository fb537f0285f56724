"""One run, as a process of its own carries it out, on this machine or on a cluster."""

import importlib
import os
import platform
import random
import shutil
import sys
import time
import traceback
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from studykit.errors import InputError, Unavailable
from studykit.recipes import built
from studykit.runs import context, records
from studykit.runs.context import StartAgain, checkpoint_root, checkpoints, unrecorded
from studykit.runs.devices import device_for, device_type
from studykit.runs.keys import libraries, numerics
from studykit.runs.keys.modules import Source, SourceImporter
from studykit.runs.keys.reads import Reads
from studykit.runs.workers import importing, shipping, watching
from studykit.runs.workers.feed import Sender
from studykit.runs.workers.recorder import SPOOL, Recorder
from studykit.runs.workers.resuming import Resuming

PYTHON, MACHINE = platform.python_version(), platform.machine()


@dataclass(frozen=True)
class Job:
    name: str
    payload: bytes  # the function and its arguments
    changes: bytes  # what the notebook has changed in modules
    numerics: dict[str, str]
    seed: int
    device: str
    takes_device: bool
    sources: dict[str, Source]
    imports: list[str]  # the modules of the kit and of libraries that its code names
    libraries: tuple[str, ...]  # modules of other libraries, which the whole sweep imports anyway
    inputs: list[Path]
    named: list[str]  # texts in it that are the names of files
    rank: int = 0
    feed: str = ""  # where its prints and steps go
    moved: dict[str, str] = field(default_factory=dict)  # where its inputs lie on this machine
    again: bool = False


@dataclass(frozen=True)
class Outcome:
    rows: list[records.Row] = field(default_factory=list)
    weights: bytes | None = None
    made_on: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    warned: list[str] = field(default_factory=list)
    reads: Reads = field(default_factory=dict)
    packages: dict[str, str | None] = field(default_factory=dict)  # each with its first file
    written: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # files that changed after it read them
    error: str | None = None
    bad_input: bool = False
    unstorable: bool = False
    unavailable: bool = False
    start_again: bool = False


def execute(job: Job, packages: Iterable[str] = ()) -> Outcome:
    """It leaves the process unfit for another run. `packages` were loaded for it beforehand."""
    context.watcher = Sender(job.feed)
    folder = checkpoint_root() / job.name
    recorder = Recorder(os.environ)
    os.environ[SPOOL] = recorder.spool
    recorder.packages.update(packages)
    resuming = Resuming(folder / "again" if job.again else folder, recorder)
    checkpoints.set(resuming)
    unrecorded.set(recorder.paused)
    started = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        outcome = _attempt(job, recorder)
    seconds = time.perf_counter() - started
    # A file of its own may lack what the steps before the checkpoint wrote, or hold it twice.
    start_again = outcome.start_again or (resuming.resumed and bool(recorder.reread))
    if (start_again or outcome.error is None) and resuming.is_used:
        shutil.rmtree(folder, ignore_errors=True)
    if start_again:
        return Outcome(start_again=True)
    reads, changed = recorder.finish()
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in recorder.packages}
    warned = sorted({f"{warning.category.__name__}: {warning.message}" for warning in caught})
    details: dict[str, Any] = {"reads": reads, "changed": changed, "written": [*recorder.written]}
    return replace(outcome, seconds=seconds, warned=warned, packages=files, **details)


def _attempt(job: Job, recorder: Recorder) -> Outcome:
    try:
        returned = _call(job, recorder)
    except StartAgain:
        return Outcome(start_again=True)
    except InputError as error:
        return Outcome(error=str(error), bad_input=True, unavailable=isinstance(error, Unavailable))
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        watching.recorder = None
        return Outcome(error=_describe(error))
    finally:
        watching.recorder = None
    try:
        return Outcome(*records.split(returned), _made_on(job.device))
    except Exception as error:
        return Outcome(error=str(error), bad_input=True, unstorable=True)


def _call(job: Job, recorder: Recorder) -> Any:
    device = device_for(job.device, job.rank)
    importing.when_imported("torch", partial(_set_up_torch, job, device))
    importing.when_imported("numpy.random", lambda legacy: legacy.seed(job.seed))
    sys.meta_path.insert(0, SourceImporter(job.sources))
    named = {libraries.top(name) for name in job.imports}
    recorder.packages |= named - sys.stdlib_module_names - {*job.sources, *importing.CARRIERS}
    for name in job.named:
        recorder.named(recorder.locate(name))
    _seed(job.seed)
    watching.recorder = recorder
    _apply(*shipping.unpack(job.changes, job.moved))
    function, arguments = shipping.unpack(job.payload, job.moved)
    arguments = {name: built(value) for name, value in arguments.items()}
    if job.takes_device:
        arguments["device"] = device
    _seed(job.seed)  # again, because an import or a recipe may have drawn numbers
    with nullcontext() if device == "cpu" else sys.modules["torch"].device(device):
        return function(**arguments)


def _apply(loaded: list[str], changes: dict[tuple[str, str], Any]) -> None:
    for module in loaded:  # first, as what they took with `from` did not change with it
        importlib.import_module(module)
    for (module, name), value in changes.items():
        *holders, last = name.split(".")
        setattr(reduce(getattr, holders, importlib.import_module(module)), last, value)


def _set_up_torch(job: Job, device: str, torch: ModuleType) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # decayed weights otherwise slow a step several times over
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = False
    numerics.apply(job.numerics)
    if device.startswith("cuda"):
        torch.cuda.set_device(device)
    torch.manual_seed(job.seed)


def _seed(seed: int) -> None:
    random.seed(seed)
    if legacy := sys.modules.get("numpy.random"):
        legacy.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)


def _made_on(device: str) -> dict[str, str]:
    kind, torch = device_type(device), sys.modules.get("torch")
    chip = torch.backends.cpu.get_cpu_capability() if torch and kind == "cpu" else kind
    gpu = torch.cuda.get_device_name() if torch and kind == "cuda" else None
    hardware = gpu or f"{MACHINE} {chip}"
    return {"device": kind, "hardware": hardware, "python": PYTHON}


def _describe(error: BaseException) -> str:
    frames: Any = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
