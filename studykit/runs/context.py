"""What a worker tells the code that it runs, and the one thing that code can tell it back."""

import getpass
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

from studykit.files import safe_name

# Yields one file name for each training loop of the current run, in the order they start.
checkpoint_files: ContextVar[Iterator[Path] | None] = ContextVar("checkpoint_files", default=None)


class StartAgain(BaseException):
    """A checkpoint does not reproduce its run, so the worker drops it and starts the run afresh.

    Not an Exception, so that a run function's own `except Exception` lets it through.
    """


def checkpoint_root() -> Path:
    user = "shared"
    with suppress(OSError, KeyError):
        user = safe_name(getpass.getuser())
    return Path(tempfile.gettempdir(), f"studykit-checkpoints-{user}")
