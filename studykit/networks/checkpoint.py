"""Let a long training loop continue where it was stopped, with the results of an unbroken one."""

import io
import math
import os
import random
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from studykit.errors import StudyError
from studykit.files import write_atomic
from studykit.runs.context import StartAgain, checkpoint_files

PROOF_STEPS = 3


class Checkpoint:
    """Saves a loop's state now and then, with the losses of the next few steps as proof.

    A loss function or optimizer may keep state that a checkpoint cannot see. The resumed loop
    then fails to repeat those losses, and the run starts again instead of drifting unnoticed.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: torch.optim.Optimizer,
        callbacks: Iterable[Callable[..., Any] | None],
    ) -> None:
        files = checkpoint_files.get()
        self.path = next(files) if files else None
        self.model, self.optimizer = model, optimizer
        self.device = next(model.parameters()).device
        self.callbacks = list(callbacks)
        self.captured = self._captured()
        self.interval = float(os.environ.get("STUDYKIT_CHECKPOINT_SECONDS", 30))
        self.due = time.monotonic() + self.interval
        self.snapshot: bytes | None = None
        self.proof: list[float] = []
        self.expected: list[float] = []

    def restore(self) -> tuple[int, list[dict[str, Any]]]:
        """The step to continue from, and the records before it."""
        if self.path is None or not self.path.exists():
            return 0, []
        try:
            saved = torch.load(self.path)
            state = torch.load(io.BytesIO(saved["state"]), map_location="cpu")
            self.model.load_state_dict(state["model"])
            self.optimizer.load_state_dict(state["optimizer"])
        except Exception as error:
            raise StartAgain from error
        self._set_generators(state["generators"])
        self.expected = saved["proof"]
        return state["step"], state["records"]

    def before_step(self, step: int, records: list[dict[str, Any]]) -> None:
        if self.path is None or self.snapshot or self.expected or time.monotonic() < self.due:
            return
        if self._captured() != self.captured:
            self.path = None  # a callback collects things of its own, which a resume would lose
            return
        state = {
            "step": step,
            "records": records,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "generators": self._generators(),
        }
        try:
            self.snapshot, self.proof = _serialize(state), []
        except Exception:
            self.path = None

    def after_step(self, loss: float) -> None:
        tolerance = 0.0 if self.device.type == "cpu" else 1e-4  # GPU sums vary in their last bits
        if self.expected and not math.isclose(loss, self.expected.pop(0), rel_tol=tolerance):
            raise StartAgain
        if self.path is None or self.snapshot is None:
            return
        self.proof.append(loss)
        if len(self.proof) == PROOF_STEPS:
            with suppress(StudyError):  # no room for a checkpoint is no reason to stop training
                write_atomic(self.path, _serialize({"state": self.snapshot, "proof": self.proof}))
            self.snapshot, self.due = None, time.monotonic() + self.interval

    def _captured(self) -> list[Any]:
        """The identity of what the callbacks close over, one level deep."""
        found: list[Any] = []
        for callback in self.callbacks:
            for cell in getattr(callback, "__closure__", None) or ():
                with suppress(ValueError):  # a variable that is not bound yet
                    value = cell.cell_contents
                    items = value.values() if isinstance(value, dict) else value
                    is_container = isinstance(value, dict | list | set)
                    found.append([id(item) for item in items] if is_container else id(value))
        return found

    def _generators(self) -> dict[str, Any]:
        legacy: Any = np.random.get_state()
        states = {
            "torch": torch.get_rng_state(),
            "python": random.getstate(),
            "numpy": (legacy[0], legacy[1].tolist(), *legacy[2:]),
        }
        if self.device.type != "cpu":
            states["device"] = torch.get_device_module(self.device).get_rng_state(self.device)
        return states

    def _set_generators(self, states: dict[str, Any]) -> None:
        torch.set_rng_state(states["torch"])
        random.setstate(states["python"])
        np.random.set_state(states["numpy"])
        if "device" in states:
            torch.get_device_module(self.device).set_rng_state(states["device"], self.device)


def _serialize(state: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()
