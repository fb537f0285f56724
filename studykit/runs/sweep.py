"""Look each run up, train the missing ones, and lay all of them out as one tidy table."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from studykit.errors import InputError, StudyError
from studykit.runs import records, shipping
from studykit.runs.devices import device_type
from studykit.runs.grid import Call, Grid, expand
from studykit.runs.job import Job, Outcome
from studykit.runs.keys import Key, Keyer, explain
from studykit.runs.progress import Progress, say
from studykit.runs.store import Entry, Store
from studykit.runs.syntax import digest

LISTED = 20  # settings named in one message


class Workers(Protocol):
    def run(self, jobs: Iterable[Job]) -> Generator[tuple[Job, Outcome], None, None]: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Run:
    call: Call
    entry: Entry
    reused: bool


class Sweep:
    def __init__(
        self,
        function: Callable[..., Any],
        grid: Grid,
        fixed: Mapping[str, Any],
        *,
        seeds: Sequence[int],
        device: str,
        cache: Path,
    ) -> None:
        self.function, self.device, self.cache = function, device, cache
        calls = expand(function, grid, fixed, seeds, device)
        self.keyer = Keyer(function, device_type(device))
        self.name = self.keyer.function
        self.planned = [(call, self.keyer.key(call)) for call in calls]
        self.store = Store(cache, self.name, say)
        self.runs: list[Run] = []

    def complete(self, workers: Workers | None) -> None:
        """Load what is stored and train the rest. With no workers, all of it must be stored."""
        unique = {key.name: (call, key) for call, key in self.planned}
        loaded = {name: self.store.load(name, any_setting=workers is None) for name in unique}
        entries = {name: entry for name, entry in loaded.items() if entry}
        missing = {name: unique[name] for name in unique if name not in entries}
        progress = Progress(self.name, len(unique), len(entries))
        if missing:
            sample = list(missing.values())[:: 1 + len(missing) // LISTED]
            why = explain(sample, self.store.neighbours([key.name for _, key in sample]))
            if workers is None:
                raise StudyError(
                    f"{len(missing)} of {len(unique)} runs of {self.name} are not stored ({why}):"
                    f"{_listing([call for call, _ in missing.values()])}\n"
                    "Copy the cache that holds them, or run without --stored-only to train them."
                )
            progress.show(f"training {len(missing)}, because {why}")
            entries |= self._train(missing, workers, progress)
        progress.finish()
        self.runs = [Run(c, entries[k.name], k.name not in missing) for c, k in self.planned]

    def frame(self) -> pd.DataFrame:
        """One row for each row that a run returned, after the grid's values and the seed."""
        rows, diverged = [], []
        axes = {name: None for run in self.runs for name in run.call.labels}
        for run in self.runs:
            labels = {name: run.call.labels.get(name, "default") for name in axes}
            for seed, own in _by_seed(run.call, run.entry["rows"]).items():
                if flag := records.diverged(own):
                    diverged.append(run.call)
                _check_columns(self.name, run.call, own)
                start = labels | {"seed": seed}
                rows += [start | row | start | {"diverged": flag} for row in own]
        frame = pd.DataFrame(rows)
        flags = frame.pop("diverged")
        if diverged:
            say(f"Diverged, and marked so in the column `diverged`:{_listing(diverged)}")
            frame["diverged"] = flags
        return frame

    def weights(self, settings: Mapping[str, Any]) -> dict[str, Any] | None:
        """The tensors of the one run with these settings, or None if no run has them."""
        found = [r for r in self.runs if all(r.call.has(k, v) for k, v in settings.items())]
        if not found:
            return None
        if len(found) > 1:
            raise InputError(f"Several runs match. Name one:{_listing([r.call for r in found])}")
        if not found[0].entry["weights"]:
            raise InputError(f"{self.name} kept no weights. Make it return the pair (rows, model).")
        import safetensors.torch

        stored = (self.store.folder / found[0].entry["weights"]).read_bytes()
        # Sorted, because safetensors' order varies, and these may go into another run's key.
        return dict(sorted(safetensors.torch.load(stored).items()))

    def _train(
        self, missing: dict[str, tuple[Call, Key]], workers: Workers, progress: Progress
    ) -> dict[str, Entry]:
        entries, failures = {}, []
        warned: set[str] = set()
        with closing(workers.run(self._jobs(missing))) as outcomes:
            for job, outcome in outcomes:
                call, key = missing[job.name.partition("@")[0]]
                for each in self.keyer.inputs.values():
                    if each.changed():
                        raise StudyError(f"{each.path} changed during the sweep. Run again.")
                if outcome.error is None:
                    entries[key.name] = self._save(call, key, outcome)
                else:
                    failures.append((call, outcome))
                for message in sorted(set(outcome.warned) - warned):
                    warned.add(message)
                    say(f"{self.name} warns: {message}")
                progress.advance(failed=outcome.error is not None)
        if failures:
            raise _failure(self.name, failures, progress.total)
        return entries

    def _jobs(self, missing: dict[str, tuple[Call, Key]]) -> Iterator[Job]:
        # A checkpoint belongs to one cache, so that an empty cache really starts from nothing.
        place = digest(str(self.cache.resolve()))[:8]
        for name, (call, _) in missing.items():
            try:
                payload = shipping.pack((self.function, call.arguments))
            except Exception as error:
                raise InputError(
                    f"Cannot send {self.name} to a worker: {error}. Build that object inside it."
                ) from error
            seed = call.arguments.get("seeds", call.seeds)[0]
            inputs = list(self.keyer.inputs)
            yield Job(f"{name}@{place}", payload, seed, self.device, self.keyer.sources, inputs)

    def _save(self, call: Call, key: Key, outcome: Outcome) -> Entry:
        entry = {
            "function": key.function,
            "settings": str(call),
            "arguments": key.arguments,
            "code": key.code,
            "setting": key.setting,
            "made_on": outcome.made_on,
            "seconds": outcome.seconds,
            "rows": outcome.rows,
        }
        return self.store.save(key.name, entry, outcome.weights)


def _by_seed(call: Call, rows: list[records.Row]) -> dict[int, list[records.Row]]:
    if "seeds" not in call.arguments:
        return {call.seeds[0]: rows}
    found = {seed: [row for row in rows if row.get("seed") == seed] for seed in call.seeds}
    if not all(found.values()):
        raise InputError("A stacked run must return rows for each of its seeds, with `seed` set.")
    return found


def _check_columns(function: str, call: Call, rows: list[records.Row]) -> None:
    for name, label in call.labels.items():
        echoes = (label, None if label == "None" else label)
        for value in (row[name] for row in rows if name in row):
            if (tuple(value) if isinstance(value, list) else value) not in echoes:
                raise InputError(
                    f"{function} returns a column {name!r} that would hide the grid's. Rename it."
                )


def _listing(calls: list[Call]) -> str:
    more = f"\n  and {len(calls) - LISTED} more" if len(calls) > LISTED else ""
    return "".join(f"\n  {call}" for call in calls[:LISTED]) + more


def _failure(name: str, failures: list[tuple[Call, Outcome]], total: int) -> StudyError:
    causes: dict[str, list[tuple[Call, Outcome]]] = {}
    for call, outcome in sorted(failures, key=lambda failure: str(failure[0])):
        kind = str(outcome.error).splitlines()[-1].partition(":")[0]
        causes.setdefault(kind, []).append((call, outcome))
    message = f"{len(failures)} of {total} runs of {name} failed. The others are stored."
    for group in list(causes.values())[:LISTED]:
        message += f"\nFailed:{_listing([call for call, _ in group])}\nCause: {group[0][1].error}"
    bad_input = all(outcome.bad_input for _, outcome in failures)
    return InputError(message) if bad_input else StudyError(message)
