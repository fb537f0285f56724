"""Send a sweep's missing runs to workers, and store each one as it ends."""

import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from studykit.errors import InputError, StudyError, Unavailable
from studykit.runs import layout
from studykit.runs.grid import Call
from studykit.runs.keys import reads
from studykit.runs.keys.inputs import read_input
from studykit.runs.keys.key import Key, Keyer
from studykit.runs.keys.syntax import digest
from studykit.runs.progress import Progress, say
from studykit.runs.store import Entry, Store
from studykit.runs.workers import shipping
from studykit.runs.workers.feed import Listener, Point
from studykit.runs.workers.job import Job, Outcome


class Workers(Protocol):
    is_remote: bool

    def run(
        self, jobs: Iterable[Job], listen: Listener
    ) -> Generator[tuple[Job, Outcome], None, None]: ...

    def close(self) -> None: ...


class Training:
    def __init__(
        self, function: Callable[..., Any], keyer: Keyer, store: Store, present: reads.Present
    ) -> None:
        self.function, self.keyer, self.store, self.present = function, keyer, store, present
        self.written: set[str] = set()
        self._given = {f: sha for given in keyer.inputs.values() for f, sha in given.files.items()}
        self._is_file = cache(os.path.isfile)
        self._said: set[str] = set()
        self._stop: StudyError | None = None

    def run(
        self,
        missing: dict[str, tuple[Call, Key]],
        workers: Workers,
        progress: Progress,
        *,
        study: str,
        device: str,
    ) -> dict[str, Entry]:
        self.store.check_writable()
        entries, failures = {}, []

        def listen(job: str, points: list[Point]) -> None:
            if points:
                progress.hear(str(missing[job.partition("@")[0]][0]), points)

        with closing(workers.run(self._jobs(missing, device), listen)) as outcomes:
            for job, outcome in outcomes:
                call, key = missing[job.name.partition("@")[0]]
                outcome = self._checked(call, outcome)
                read = reads.from_the_root(outcome.reads, self.present.root)
                if outcome.error is None:
                    entry = _entry(study, call, key, outcome)
                    entries[key.name] = self.store.save(key.name, entry, outcome.weights, read)
                else:
                    failures.append((call, outcome))
                if workers.is_remote:
                    self._compare_with_worker(read)
                for message in outcome.warned:
                    self._say_once(f"{self.keyer.function} warns: {message}")
                progress.advance(str(call), failed=outcome.error is not None)
        if self._stop:
            raise self._stop
        if failures:
            raise _failure(self.keyer.function, failures, progress.total)
        return entries

    def check_nothing_changed(self, all_read: Iterable[reads.Reads], *, is_remote: bool) -> None:
        """Or the table would mix runs from before and after. Each is stored for what it read."""
        for path, before in self.keyer.inputs.items():
            if not path.exists() or read_input(path).sha256 != before.sha256:
                raise _changed(path)
        present = reads.Present(self.present.environment)
        for read in all_read:
            for entry, state in read.items():
                if entry.startswith(reads.CONTENT) and (now := present.state(entry)) != state:
                    path = Path(os.path.normpath(reads.place(entry)))
                    is_own = not self.written.isdisjoint(map(str, (path, *path.parents)))
                    if not is_own and not (is_remote and now is None):
                        raise _changed(path)

    def _checked(self, call: Call, outcome: Outcome) -> Outcome:
        """With an error if it cannot be stored. Others would fare no better, so none starts."""
        self.written.update(outcome.written)
        seen = {
            path: reads.path_state("file", path) for path in self._given.keys() & outcome.written
        }
        for entry, state in outcome.reads.items():
            if (path := entry.removeprefix("file:")) in self._given:
                seen.setdefault(path, state)
        changed = [*outcome.changed, *(path for path in seen if seen[path] != self._given[path])]
        try:
            if changed:
                raise _changed(Path(changed[0]))
            if outcome.unstorable:
                raise InputError(str(outcome.error))
            if outcome.error is None:
                layout.by_seed(self.keyer.function, call, outcome.rows)
        except StudyError as error:
            self._stop = self._stop or type(error)(f"{error}\nThe sweep stopped at: {call}")
            return replace(outcome, error=str(error))
        return outcome

    def _compare_with_worker(self, read: reads.Reads) -> None:
        for entry in self.present.differing(read):
            what = reads.describe(entry)
            if self.present.state(entry) is None and not entry.startswith("library:"):
                self._say_once(f"Only workers have {what}, so only --stored-only reuses its runs.")
                continue
            if entry.startswith("library:"):
                problem = f"has {what} {read[entry]}, and this machine {self.present.state(entry)}"
                remedy = "Install the same release on both"
            else:
                problem = f"cannot see {what}" if read[entry] is None else f"differs in {what}"
                remedy = "Pass a file as a Path and a value as an argument, which travel with a run"
            self._stop = self._stop or StudyError(f"A Dask worker {problem}. {remedy}.")

    def _jobs(self, missing: dict[str, tuple[Call, Key]], device: str) -> Iterator[Job]:
        # A checkpoint belongs to one cache, so that an empty cache really starts from nothing.
        place = digest(str(self.store.folder.resolve()))[:8]
        loaded = [name for name in self.keyer.sources if self.keyer.changes and name in sys.modules]
        changes, libraries = self._pack((loaded, self.keyer.changes)), self.keyer.other_libraries()
        for name, (call, _) in missing.items():
            if self._stop:
                return
            prints = self.keyer.prints(call)
            yield Job(
                name=f"{name}@{place}",
                payload=self._pack((self.function, call.arguments)),
                changes=changes,
                numerics=self.keyer.numerics,
                seed=call.arguments.get("seeds", call.seeds)[0],
                device=device,
                takes_device=call.takes_device,
                sources=self.keyer.sources,
                imports=sorted({name for fingerprint in prints for name in fingerprint.imports}),
                libraries=libraries,
                inputs=list({path: None for fingerprint in prints for path in fingerprint.paths}),
                named=[
                    word
                    for fingerprint in prints
                    for word in fingerprint.words
                    if self._is_file(word)
                ],
            )

    def _pack(self, value: Any) -> bytes:
        try:
            return shipping.pack(value)
        except Exception as error:
            raise InputError(
                f"Cannot send {self.keyer.function} to a worker: {error}. "
                "Build that object inside it."
            ) from error

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)


def _entry(study: str, call: Call, key: Key, outcome: Outcome) -> Entry:
    return {
        "function": key.function,
        "study": study,
        "settings": str(call),
        "labels": call.all_labels(),
        "arguments": key.arguments,
        "code": key.code,
        "setting": key.setting,
        "made_on": outcome.made_on,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": outcome.seconds,
        "rows": outcome.rows,
    }


def _changed(path: Path) -> StudyError:
    return StudyError(f"{path} changed during the sweep. Run again.")


def _failure(name: str, failures: list[tuple[Call, Outcome]], total: int) -> StudyError:
    causes: dict[str, list[tuple[Call, Outcome]]] = {}
    for call, outcome in sorted(failures, key=lambda failure: str(failure[0])):
        kind = str(outcome.error).splitlines()[-1].partition(":")[0]
        causes.setdefault(kind, []).append((call, outcome))
    message = f"{len(failures)} of {total} runs of {name} failed. The others are stored."
    for group in list(causes.values())[: layout.LISTED]:
        calls = layout.listing([call for call, _ in group])
        message += f"\nFailed:{calls}\nCause: {group[0][1].error}"
    if all(outcome.unavailable for _, outcome in failures):
        return Unavailable(str(failures[0][1].error))
    bad_input = all(outcome.bad_input for _, outcome in failures)
    return InputError(message) if bad_input else StudyError(message)
