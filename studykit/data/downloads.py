"""Public files by name: from the folder STUDYKIT_DATA, or downloaded once and checked."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from studykit.errors import InputError
from studykit.files import cache_folder, from_root


def fetch(name: str, sha256: str, addresses: Sequence[str]) -> Path:
    """The file `name`, such as `mnist/labels.gz`. Each address is a folder that may hold it."""
    if (own := os.environ.get("STUDYKIT_DATA")) and (path := from_root(own) / name).exists():
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                raise InputError(
                    f"{path} is not the published file, whose SHA-256 is {sha256}. "
                    "Copy it again without unpacking or converting it, or delete it."
                )
        return path

    import pooch

    target, problems = cache_folder() / "data" / name, []
    for address in addresses:
        try:
            url = address + target.name
            return Path(pooch.retrieve(url, f"sha256:{sha256}", target.name, target.parent))
        except (OSError, ValueError) as error:  # ValueError: the checksum differs
            problems.append(f"{url}: {error!s:.150}")
    raise InputError(
        f"Cannot download {target.name}. Get it on another machine, put it in a folder as {name}, "
        f"and set STUDYKIT_DATA to that folder. Tried {'; '.join(problems)}"
    )
