"""Installed libraries: which files are theirs, and which release each one is."""

import json
import os
import site
import sys
import sysconfig
from functools import cache, lru_cache
from importlib import metadata
from pathlib import Path
from typing import Literal

import studykit

KIT = Path(studykit.__file__).parent
STANDARD = sysconfig.get_path("stdlib")
# Found now, because finding them imports modules, and `owner` is asked in the middle of imports.
SITES = [sysconfig.get_path("purelib"), sysconfig.get_path("platlib"), *site.getsitepackages()]
SITES.append(site.getusersitepackages())
# The kit's own libraries, each with the distributions that its numbers rest on. Importing them
# changes no result, so a worker may hold them ready.
WARM = {
    "numpy": ["numpy"],
    "pandas": ["pandas", "numpy", "pyarrow"],
    "PIL": ["pillow"],
    "pyarrow": ["pyarrow"],
    "safetensors": ["safetensors"],
    "scipy": ["scipy", "numpy"],
    "sklearn": ["scikit-learn", "scipy", "numpy"],
    "torch": ["torch"],
    "transformers": ["transformers", "tokenizers", "torch"],
}


def top(module: str) -> str:
    return module.partition(".")[0]


@cache
def owner(file: str) -> Literal["python", "library", "kit", "user"]:
    """Whose code a file holds. A notebook's cells are the user's."""
    inside = file + os.sep  # so that a folder belongs to its owner too
    if inside.startswith(f"{KIT}{os.sep}"):
        return "kit"
    if inside.startswith(_prefixes(folders())):
        return "user" if Path(file) in _locally_installed() else "library"
    return "python" if inside.startswith(("<frozen", STANDARD + os.sep)) else "user"


def folders() -> tuple[Path, ...]:
    return _folders(tuple(sys.path))


def installed() -> tuple[int, ...]:
    """Changes whenever a library is installed, upgraded or removed."""
    return tuple(folder.stat().st_mtime_ns for folder in folders() if folder.is_dir())


@lru_cache(maxsize=1024)
def releases(package: str, state: tuple[int, ...]) -> dict[str, str]:
    """The distributions behind an importable package, given the `state` of `installed`."""
    names = WARM.get(package) or _providers(state).get(package, [])
    return {name: version for name in names if (version := release(name, state))}


@lru_cache(maxsize=1024)
def release(name: str, state: tuple[int, ...]) -> str | None:
    """The version without its build tag, and the commit where it was installed from git."""
    try:
        distribution = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return None
    commit = json.loads(distribution.read_text("direct_url.json") or "{}").get("vcs_info", {})
    return f"{distribution.version.partition('+')[0]} {commit.get('commit_id', '')[:12]}".strip()


@lru_cache(maxsize=1)
def _providers(state: tuple[int, ...]) -> dict[str, list[str]]:
    providers = dict(metadata.packages_distributions())
    for folder in folders():  # a lone compiled module is in no list of packages
        for file in (*folder.glob("*.so"), *folder.glob("*.pyd")):
            if top(file.name) not in providers:
                records = folder.glob("*.dist-info/RECORD")
                owners = (x.parent for x in records if f"{file.name},".encode() in x.read_bytes())
                providers[top(file.name)] = [metadata.Distribution.at(x).name for x in owners]
    return providers


@lru_cache(maxsize=8)
def _folders(search: tuple[str, ...]) -> tuple[Path, ...]:
    # A cluster's modules, or a .pth file, may lend another environment's packages.
    lent = [folder for folder in search if Path(folder).name in ("site-packages", "dist-packages")]
    return tuple(Path(name).absolute() for name in dict.fromkeys([*SITES, *lent]))


@lru_cache(maxsize=8)
def _prefixes(places: tuple[Path, ...]) -> tuple[str, ...]:
    return tuple(f"{place}{os.sep}" for place in places)


@cache
def _locally_installed() -> set[Path]:
    """Files put there by `pip install ./my_project`: they change without a new version number."""
    files: set[Path] = set()
    own = {name.replace("-", "_") for names in WARM.values() for name in names}
    for folder in folders():
        for origin in folder.glob("*.dist-info/direct_url.json"):
            record, installer = origin.with_name("RECORD"), origin.with_name("INSTALLER")
            # Conda's packages, and a cluster's own build of torch, were built in a folder too.
            from_conda = installer.is_file() and installer.read_bytes().strip() == b"conda"
            if from_conda or origin.parent.name.partition("-")[0] in own:
                continue
            if record.is_file() and "dir_info" in json.loads(origin.read_text(encoding="utf-8")):
                lines = record.read_text(encoding="utf-8").splitlines()
                files |= {folder / line.partition(",")[0] for line in lines}
    return files
