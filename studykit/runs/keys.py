"""A run's key, and the reason why a stored run does not fit it."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from studykit.runs.fingerprint import Fingerprint
from studykit.runs.grid import Call, name_of
from studykit.runs.inputs import Input
from studykit.runs.modules import Source
from studykit.runs.syntax import digest


@dataclass(frozen=True)
class Key:
    function: str
    arguments: dict[str, str]  # a digest for each argument
    code: dict[str, str]  # a digest for each definition, global and module reached
    setting: dict[str, str]  # the device type and the torch release
    name: str  # digests of those three, joined by dashes


class Keyer:
    """Keys the calls of one sweep, reading each distinct value once."""

    def __init__(self, function: Callable[..., Any], device: str) -> None:
        self.function = name_of(function)
        self.sources: dict[str, Source] = {}
        self.inputs: dict[Path, Input] = {}
        self.setting = {"device": device, "torch": torch_release()}
        self._known: dict[int, tuple[Any, Fingerprint]] = {}
        self._code = self._fingerprint(function, f"the function {self.function}")

    def key(self, call: Call) -> Key:
        prints = {
            name: self._fingerprint(value, f"the argument `{name}`")
            for name, value in sorted(call.arguments.items())
            if name != "device"
        }
        arguments = {name: each.digest for name, each in prints.items()}
        code = {k: v for each in (*prints.values(), self._code) for k, v in each.parts.items()}
        name = f"{digest(arguments)}-{self._code.digest}-{digest(self.setting)[:8]}"
        return Key(self.function, arguments, code, self.setting, name)

    def _fingerprint(self, value: Any, name: str) -> Fingerprint:
        if id(value) not in self._known:
            found = Fingerprint(value, name)
            self._known[id(value)] = (value, found)
            self.sources |= found.sources
            self.inputs |= found.paths
        return self._known[id(value)][1]


def torch_release() -> str:
    return version("torch").partition("+")[0]


def explain(missing: Iterable[tuple[Call, Key]], stored: list[dict[str, Any]]) -> str:
    """Why these runs must be trained, judged against the nearest of the stored ones."""
    missing = list(missing)
    names = set(missing[0][1].arguments)
    # Another notebook's function may have the same name, and would explain nothing.
    stored = [e for e in stored if names <= set(e["arguments"]) or names >= set(e["arguments"])]
    if not stored:
        return "nothing is stored yet"
    reasons: Counter[str] = Counter()
    for call, key in missing:
        nearest = min((_changes(call, key, entry) for entry in stored), key=len)
        reasons.update(nearest)
    return "; ".join(reason for reason, _ in reasons.most_common(4))


def _changes(call: Call, key: Key, entry: dict[str, Any]) -> list[str]:
    def differing(part: str) -> list[str]:
        new, old = getattr(key, part), entry[part]
        return [name for name in new if new[name] != old.get(name)]

    changes = [f"{name} is now {key.setting[name]}" for name in differing("setting")]
    edited = [name for name in differing("code") if name in entry["code"]]
    changes += [f"{name} changed" for name in edited]
    for name in differing("arguments"):
        if name in ("seed", "seeds"):
            changes.append("new seeds")
        elif isinstance(call.arguments[name], Path):
            changes.append(f"the content of `{name}` is new")
        else:
            changes.append(f"new values of `{name}`")
    if not changes:
        changes = ["stored runs were unreadable" if entry["name"] == key.name else "code changed"]
    return changes
