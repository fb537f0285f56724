"""Runs done, runs reused and time left, as plain text that suits a notebook and a terminal."""

import sys
import time

PREFIX = "[studykit] "  # marks the lines that are left out of a notebook's committed copy


def say(message: str) -> None:
    sys.stdout.write("".join(f"{PREFIX}{line}\n" for line in message.splitlines()))
    sys.stdout.flush()


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Progress:
    def __init__(self, name: str, total: int, reused: int) -> None:
        self.name, self.total, self.reused = name, total, reused
        self.trained = self.failed = 0
        self.started = self.shown = time.monotonic()

    def advance(self, *, failed: bool) -> None:
        self.failed += failed
        self.trained += not failed
        now, ended = time.monotonic(), self.trained + self.failed
        left = self.total - self.reused - ended
        # Ever rarer, so that a long sweep does not flood the page.
        if left and now - self.shown >= min(60, max(2, (now - self.started) / 5)):
            self.shown = now
            self.show(f"about {duration((now - self.started) / ended * left)} left")

    def show(self, note: str) -> None:
        failed = f", {self.failed} failed" if self.failed else ""
        done = self.reused + self.trained
        say(f"{self.name}: {done}/{self.total} runs done, {self.reused} reused{failed}; {note}")

    def finish(self) -> None:
        spent = duration(time.monotonic() - self.started)
        self.show(f"trained {self.trained} in {spent}" if self.trained else "nothing trained")
