"""Single-threaded worker processes on this machine."""

import os
import signal
import threading
import time
from collections.abc import Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import loky
import psutil

from studykit.errors import StudyError
from studykit.runs.devices import default_workers
from studykit.runs.job import Job, Outcome, execute, identity
from studykit.runs.modules import kit_digest

THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
WORKER_ENVIRONMENT = dict.fromkeys(THREAD_LIMITS, "1") | {
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take importing torch for a leak
    "PYTHONHASHSEED": "0",  # so that every worker walks a set in the same order
    "MPLBACKEND": "agg",
    # Or glibc hands each step's large tensors back to the system, and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


class LocalWorkers:
    """Each worker is a pool of its own, so one that dies takes only its own run with it."""

    # Shared, so that running a notebook's set-up again does not leave idle workers behind.
    _pools: ClassVar[dict[int, loky.ProcessPoolExecutor]] = {}

    def __init__(self, workers: int | None, device: str) -> None:
        self.size = workers or default_workers(device)

    def run(self, jobs: Iterable[Job]) -> Generator[tuple[Job, Outcome], None, None]:
        """Yield each job's outcome as it ends."""
        if kit_digest() != identity()["studykit code"]:
            raise StudyError("studykit's code changed after it was imported. Restart the kernel.")
        waiting = iter(jobs)
        idle = list(reversed(range(self.size)))
        running: dict[Future[Outcome], tuple[Job, int]] = {}
        try:
            while True:
                while idle and (job := next(waiting, None)):
                    rank = idle.pop()
                    running[self._submit(job, rank)] = (job, rank)
                if not running:
                    return
                # The timeout lets an interrupt through on Windows.
                for future in wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done:
                    job, rank = running.pop(future)
                    idle.append(rank)
                    yield job, self._outcome(future, rank)
        finally:
            if running:
                self.close()

    def close(self) -> None:
        while self._pools:
            self._pools.popitem()[1].shutdown(kill_workers=True)

    def _submit(self, job: Job, rank: int) -> Future[Outcome]:
        task = (_work, job, rank, identity(), Path.cwd())
        if rank in self._pools:
            with suppress(loky.BrokenProcessPool):  # it died while idle
                return self._pools[rank].submit(*task)
        self._pools[rank] = loky.ProcessPoolExecutor(
            1, initializer=_start_worker, initargs=(os.getpid(),), env=WORKER_ENVIRONMENT
        )
        return self._pools[rank].submit(*task)

    def _outcome(self, future: Future[Outcome], rank: int) -> Outcome:
        try:
            return future.result()
        except loky.BrokenProcessPool as error:
            self._pools.pop(rank).shutdown(kill_workers=True)
            codes = str(error).partition("The exit codes of the workers are ")[2].split("\n")[0]
            return Outcome(
                error=f"Its worker process died {codes}. If memory ran out, use fewer workers."
            )


def _work(job: Job, rank: int, expected: dict[str, str], folder: Path) -> Outcome:
    if identity() != expected:
        return Outcome(error="studykit or torch changed during the sweep. Restart and run again.")
    os.chdir(folder)
    return execute(job, rank)


def _start_worker(parent_id: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what an interrupt stops

    def watch() -> None:
        with suppress(psutil.Error):
            parent = psutil.Process(parent_id)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
