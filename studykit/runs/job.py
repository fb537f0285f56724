"""One run, as a worker carries it out. The same code serves local processes and Dask."""

import itertools
import platform
import random
import shutil
import threading
import time
import traceback
import warnings
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from studykit.errors import InputError
from studykit.runs import records, shipping
from studykit.runs.context import StartAgain, checkpoint_files, checkpoint_root
from studykit.runs.devices import device_for, device_type
from studykit.runs.keys import torch_release
from studykit.runs.modules import Source, kit_digest

LOADED_KIT = kit_digest()  # as this process found it; the files may be edited later
TORCH = torch_release()
IMPORTER = shipping.SourceImporter()
ONE_AT_A_TIME = threading.Lock()  # threads would share torch's generator


@dataclass(frozen=True)
class Job:
    name: str
    payload: bytes  # the function and its arguments
    seed: int
    device: str
    sources: dict[str, Source]
    inputs: list[Path]


@dataclass(frozen=True)
class Outcome:
    rows: list[records.Row] = field(default_factory=list)
    weights: bytes | None = None
    made_on: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    warned: list[str] = field(default_factory=list)
    error: str | None = None
    bad_input: bool = False


def identity() -> dict[str, str]:
    """What a worker must share with its client. Functions travel between equal Pythons only."""
    python = ".".join(platform.python_version_tuple()[:2])
    return {"studykit code": LOADED_KIT, "torch": TORCH, "Python": python}


def execute(job: Job, rank: int, moved: dict[str, Path] | None = None) -> Outcome:
    checkpoints = checkpoint_root() / job.name
    with ONE_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        started = time.perf_counter()
        try:
            try:
                rows, weights = _call(job, rank, moved or {}, checkpoints)
            except StartAgain:
                shutil.rmtree(checkpoints, ignore_errors=True)
                rows, weights = _call(job, rank, moved or {}, checkpoints / "again")
        except InputError as error:
            return Outcome(error=str(error), bad_input=True)
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            return Outcome(error=_describe(error))
    shutil.rmtree(checkpoints, ignore_errors=True)
    warned = sorted({f"{each.category.__name__}: {each.message}" for each in caught})
    return Outcome(rows, weights, _made_on(job.device), time.perf_counter() - started, warned)


def _call(
    job: Job, rank: int, moved: dict[str, Path], checkpoints: Path
) -> tuple[list[records.Row], bytes | None]:
    import torch

    # Nothing that an earlier run set may reach this one, or results would depend on the order.
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float32)
    torch.set_grad_enabled(True)
    torch.set_float32_matmul_precision("highest")
    torch.set_flush_denormal(True)  # decayed weights otherwise slow a step several times over
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = False
    device = device_for(job.device, rank)
    if device.startswith("cuda"):
        torch.cuda.set_device(device)
    IMPORTER.use(job.sources)
    _seed(job.seed)
    function, arguments = shipping.unpack(job.payload, moved)
    if "device" in arguments:
        arguments["device"] = device
    _seed(job.seed)  # again, because an import may have drawn numbers
    checkpoint_files.set(checkpoints / f"{number}.pt" for number in itertools.count())
    with nullcontext() if device == "cpu" else torch.device(device):
        return records.split(function(**arguments))


def _seed(seed: int) -> None:
    import torch

    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def _made_on(device: str) -> dict[str, str]:
    import torch

    kind = device_type(device)
    chip = torch.backends.cpu.get_cpu_capability() if kind == "cpu" else kind
    return {
        "device": kind,
        "hardware": torch.cuda.get_device_name()
        if kind == "cuda"
        else f"{platform.machine()} {chip}",
        "python": platform.python_version(),
        "torch": TORCH,
    }


def _describe(error: BaseException) -> str:
    frames: Any = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
