"""Digests of values, and of all the code that a value reaches."""

import copyreg
import dataclasses
import enum
import functools
import inspect
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from types import FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

import studykit
from studykit.errors import InputError
from studykit.runs import definitions, inputs, modules
from studykit.runs.syntax import digest

PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis))
# Python's own bookkeeping on a class: it differs between releases and changes no result.
BOOKKEEPING = frozenset(
    """__module__ __doc__ __dict__ __weakref__ __annotations__ __annotate_func__
    __annotations_cache__ __firstlineno__ __static_attributes__ __abstractmethods__ _abc_impl
    __slotnames__ __dataclass_fields__ __dataclass_params__ __match_args__ __orig_bases__
    __parameters__ __type_params__ __classdictcell__ __replace__""".split()  # noqa: SIM905
)


class Unkeyable(Exception):
    pass


class Fingerprint:
    """Digests one value. On the way it collects what a worker needs and what explains a change."""

    def __init__(self, value: Any, name: str) -> None:
        self.parts: dict[str, str] = {}  # digests by name, of definitions, globals and modules
        self.sources: dict[str, modules.Source] = {}  # the user's modules
        self.paths: dict[Path, inputs.Input] = {}
        self._seen: dict[int, tuple[int, Any]] = {}
        self._reached: set[str] = set()
        outline = self._named(name, value)
        self.digest = digest(outline, sorted(self.parts.items()))

    def _named(self, name: str, value: Any) -> Any:
        try:
            return self._outline(value)
        except (Unkeyable, RecursionError) as error:
            raise InputError(
                f"Cannot key {name}: {error}. Use plain data, arrays, tensors, DataFrames, paths, "
                "functions or classes, or build the object inside the run function."
            ) from None

    def _part(self, name: str, outline: Any) -> str:
        # Two definitions may share a name.
        self.parts[name] = digest(self.parts.get(name), outline)
        return self.parts[name]

    def _outline(self, value: Any) -> Any:
        kind = type(value)
        if kind in PLAIN:
            return ascii(value)
        if kind is tuple:
            return ("tuple", [self._outline(item) for item in value])
        if kind in (set, frozenset):
            ordered = sorted(value, key=lambda item: Fingerprint(item, "a set's item").digest)
            return ("set", [self._outline(item) for item in ordered])
        if isinstance(value, Path):
            return ("path", self._path(value))
        if isinstance(value, ModuleType):
            return self._module(value.__name__)
        if isinstance(value, np.generic):
            return (str(value.dtype), value.tobytes())
        if id(value) in self._seen:
            return ("again", self._seen[id(value)][0])
        if isinstance(value, type | FunctionType) and _importable(value):
            return self._imported(value)
        self._seen[id(value)] = (len(self._seen), value)  # held, so that its id is not reused
        if kind is list:
            return ("list", [self._outline(item) for item in value])
        if kind in (dict, MappingProxyType):
            return ("dict", [(self._outline(k), self._outline(v)) for k, v in value.items()])
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        return self._data(value) or self._object(value)

    def _data(self, value: Any) -> Any:
        """Arrays by content, whatever their layout in memory."""
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(value, torch.Tensor):
            dense = value.detach().cpu().to_dense().resolve_conj().contiguous()
            content = sha256(
                dense.flatten().clone().view(torch.uint8).numpy().tobytes()
            ).hexdigest()
            return (str(value.dtype), list(value.shape), value.requires_grad, content)
        if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
            if value.dtype.hasobject:
                return ("objects", value.shape, digest(self._outline(value.tolist())))
            return (str(value.dtype), value.shape, sha256(value.tobytes()).hexdigest())
        if isinstance(value, pd.DataFrame):
            columns = [self._data(column.array) for _, column in value.items()]
            return ("frame", self._data(value.index), self._data(value.columns), columns)
        if isinstance(value, pd.Series):
            return ("series", self._data(value.to_frame()))
        if isinstance(value, pd.Index):
            return ("index", self._outline(tuple(value.names)), self._data(value.to_numpy()))
        if isinstance(value, pd.Categorical):
            return (self._data(value.categories), value.ordered, self._data(value.codes))
        if isinstance(value, pd.api.extensions.ExtensionArray):
            return (str(value.dtype), self._data(np.asarray(value)))
        return None

    def _object(self, value: Any) -> Any:
        """Anything else by how it would be rebuilt, which also is how it reaches a worker."""
        if isinstance(value, enum.Enum):
            return (self._outline(type(value)), value.name)
        if isinstance(value, MethodType):
            return ("method", self._outline((value.__func__, value.__self__)))
        if isinstance(value, staticmethod | classmethod):
            return (type(value).__name__, self._outline(value.__func__))
        if isinstance(value, property):
            return ("property", self._outline((value.fget, value.fset, value.fdel)))
        if isinstance(value, functools.cached_property):
            return ("cached_property", self._outline(value.func))
        if isinstance(value, functools.partial):
            return ("partial", self._outline((value.func, value.args, value.keywords)))
        if isinstance(value, logging.Logger):
            return "logger"
        if hasattr(value, "cache_info") and hasattr(value, "__wrapped__"):
            return self._outline(value.__wrapped__)
        kind = type(value).__name__
        if isinstance(value, io.IOBase | Iterator) or type(value) is object:
            raise Unkeyable(f"a {kind} has no fixed content")
        if type(value).__module__ == "studykit.study":
            raise Unkeyable("a run must not use the Study; give it `device` or a picked value")
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception as error:
            raise Unkeyable(f"a {kind} cannot be copied to a worker ({error})") from error
        if isinstance(recipe, str):
            return (getattr(value, "__module__", None), recipe)
        return self._outline(tuple(list(x) if isinstance(x, Iterator) else x for x in recipe))

    def _path(self, path: Path) -> str:
        path = path.absolute()
        if path not in self.paths:
            if not path.exists():
                raise Unkeyable(f"{path} does not exist, and a Path is keyed by its content")
            self.paths[path] = inputs.read_input(path)
        return digest(path.suffix, self.paths[path].sha256)  # a reader may go by the suffix

    def _module(self, name: str) -> Any:
        if name not in self._reached:
            self._reached.add(name)
            keyed = modules.reach(name)
            if keyed and not modules.in_kit(name):
                needed = modules.reach(name, through_parents=True)
                self.sources |= {n: s for n, s in needed.items() if not modules.in_kit(n)}
                above = {parent for each in keyed for parent in modules.parents(each)}
                keyed |= {n: s for n, s in self.sources.items() if n in above}
            self.parts |= {f"module {each}": source.digest for each, source in keyed.items()}
        return ("module", name)

    def _imported(self, value: Any) -> Any:
        self._module(value.__module__)
        if modules.read_source(value.__module__) is None:
            # Libraries move their classes between private modules from release to release.
            return (value.__module__.partition(".")[0], value.__qualname__, _public_home(value))
        with suppress(ValueError):  # a decorator may have carried it into another module
            self._module(getattr(inspect.unwrap(value), "__module__", value.__module__))
        return (value.__module__, value.__qualname__)

    def _function(self, function: FunctionType) -> Any:
        code, name = function.__code__, function.__name__
        home = function.__globals__.get("__name__", "__main__")
        in_library = home != "__main__" and home in sys.modules and not modules.read_source(home)
        if in_library:  # a library's wrapper, such as torch.no_grad(): only its closure is ours
            body: Any = (home, code.co_qualname)
        else:
            body = definitions.code_digest(code)
            self._reads(function)
        closure = [
            self._named(f"`{variable}`, read by {name}", value)
            for variable, value in definitions.closure(function).items()
        ]
        defaults = (function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
        extras = tuple(item for item in vars(function).items() if not item[0].startswith("__"))
        settings = self._named(f"the defaults of {name}", (defaults, extras))
        return self._part(f"function {function.__qualname__}", (body, closure, settings))

    def _reads(self, function: FunctionType) -> None:
        code = function.__code__
        imported = definitions.inner_imports(code)
        if "studykit" in imported:
            imported |= {f"studykit.{name}" for name in definitions.attribute_names(code)}
        for module in sorted(imported):
            self._module(studykit._HOMES.get(module.removeprefix("studykit."), module))
        for first, *attributes in sorted(definitions.global_reads(code)):
            if first not in function.__globals__ or first in ("__name__", "__doc__"):
                continue
            name, value = first, function.__globals__[first]
            # Of a package, only the parts that are used count.
            while attributes and _is_project_package(value) and hasattr(value, attributes[0]):
                if not modules.in_kit(value.__name__):
                    self._package_itself(value.__name__)
                name, value = f"{name}.{attributes[0]}", getattr(value, attributes.pop(0))
            outline = self._named(f"`{name}`, read by {function.__name__}", value)
            self._part(f"global {name}", outline)

    def _package_itself(self, name: str) -> None:
        needed = modules.reach(name, through_parents=True)
        self.sources |= {n: s for n, s in needed.items() if not modules.in_kit(n)}
        self.parts[f"module {name}"] = needed[name].digest

    def _class(self, kind: type) -> Any:
        members: Any = {k: v for k, v in vars(kind).items() if k not in BOOKKEEPING}
        shape: Any = ()
        if issubclass(kind, enum.Enum):
            shape = tuple((member.name, member.value) for member in kind)
            members = {k: v for k, v in members.items() if not k.startswith("_")}
        elif issubclass(kind, tuple) and hasattr(kind, "_fields"):
            shape = (members.get("_fields"), members.get("_field_defaults"))
            members = {k: v for k, v in members.items() if k not in kind._fields and k[0] != "_"}
        elif dataclasses.is_dataclass(kind):
            unset = dataclasses.MISSING
            shape = tuple(
                (f.name, *(x for x in (f.default, f.default_factory) if x is not unset))
                for f in dataclasses.fields(kind)
            )
            members = {k: v for k, v in members.items() if not _generated(v)}
        kept = tuple(
            sorted((k, v) for k, v in members.items() if not inspect.ismemberdescriptor(v))
        )
        outline = self._named(f"class {kind.__name__}", (kind.__bases__, shape, kept))
        return self._part(f"class {kind.__qualname__}", outline)


def _importable(value: Any) -> bool:
    """Whether a worker will find this very function or class by its name."""
    if isinstance(value, type) and value.__module__ == "builtins":
        return True
    found = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def _public_home(value: Any) -> str:
    """The shortest module path that offers the value under its own name."""
    for name in (*modules.parents(value.__module__), value.__module__):
        if vars(sys.modules.get(name, sys)).get(value.__name__) is value:
            return name
    return value.__module__


def _is_project_package(value: Any) -> bool:
    is_package = isinstance(value, ModuleType) and hasattr(value, "__path__")
    return is_package and modules.read_source(value.__name__) is not None


def _generated(member: Any) -> bool:
    code = getattr(inspect.unwrap(member) if callable(member) else member, "__code__", None)
    return code is not None and code.co_filename in ("<string>", dataclasses.__file__)
