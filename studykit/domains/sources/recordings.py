"""From a user's sound files to labelled recordings by person."""

from io import BytesIO
from pathlib import Path

import pandas as pd

from studykit.data.audio import decode_sound
from studykit.errors import InputError
from studykit.tables.cells import read_cells
from studykit.tables.roles import as_names, by_role, check_filled
from studykit.tables.text import read_bytes

MAX_RECORDINGS = 5_000
PERSON = "person(id)? (speaker|subject|participant)(id)?"
NAMES = {"file": "file(name)? path|recording", "person": PERSON, "label": "label class|target"}


def read_recordings(
    path: str | Path, *, sheet: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """Each recording's `person`, `label` and `sound`, in mono at 16 kHz.

    `path` is a folder of person/label/file, or a table of `file`, `person` and `label`, whose files
    are found from the table's own folder.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        folder, rows = path, _listing(path)
    else:
        cells = read_cells(path, sheet, encoding, as_shown=True)
        folder, rows = path.parent, by_role(cells, path.name, NAMES, {})
        rows["file"] = check_filled(rows["file"], path.name).str.replace("\\", "/")
    if not 0 < len(rows) <= MAX_RECORDINGS:
        raise InputError(f"{path.name} has {len(rows):,} recordings. Give 1 to {MAX_RECORDINGS:,}.")
    people = as_names(rows["person"], path.name, merged=True)
    labels = as_names(rows["label"], path.name)
    sounds = [decode_sound(BytesIO(read_bytes(folder / file)), file) for file in rows["file"]]
    first: dict[int, int] = {}
    for at, sound in enumerate(sounds):
        if (earlier := first.setdefault(hash(sound.tobytes()), at)) != at:
            one, other = rows["file"].iloc[[earlier, at]]
            raise InputError(f"{one} and {other} hold the same sound. Leave one out.")
    return pd.DataFrame({"person": people.tolist(), "label": labels.tolist(), "sound": sounds})


def _listing(folder: Path) -> pd.DataFrame:
    rows = []
    for file in sorted(folder.rglob("*")):
        parts = file.relative_to(folder).parts
        is_hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
        is_sound = file.suffix.lower() in (".wav", ".flac", ".ogg", ".mp3", ".aiff", ".m4a")
        if is_hidden or not is_sound:
            continue
        if len(parts) != 3:
            raise InputError(
                f"{'/'.join(parts)} does not lie in person/label/ within {folder.name}. "
                "Move it there, or give a table of file, person and label."
            )
        rows.append(("/".join(parts), *parts[:2]))
    return pd.DataFrame(rows, columns=list(NAMES), dtype="str")
