"""From a user's table to texts in groups."""

import warnings
from pathlib import Path

import pandas as pd

from studykit.errors import InputError
from studykit.tables.cells import read_cells
from studykit.tables.roles import as_flags, as_names, by_role, check_filled

MAX_TEXTS = 200_000
NAMES = {
    "text": "text sentence review|post|comment|content|body",
    "group": "group source|site|domain identity",
    "label": "label class|target",
}


def read_texts(
    path: str | Path,
    *,
    text: str | None = None,
    group: str | None = None,
    label: str | None = None,
    positive: object = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Each row's `text` and `group`, and if the file has one its `label`, as 1 or 0.

    The first three options name columns that are not called something usual, and `label=""` says
    that there is none. Later copies of a text are left out, as they would leak across a split.
    """
    path = Path(path).expanduser()
    cells = read_cells(path, sheet, encoding, as_shown=True)
    if len(cells) > MAX_TEXTS:
        raise InputError(f"{path.name} has over {MAX_TEXTS:,} texts. Take a sample.")
    given = {"text": text, "group": group, "label": label}
    rows = by_role(cells, path.name, NAMES, given, optional=["label"])
    rows["text"] = check_filled(rows["text"], path.name).map(lambda text: " ".join(text.split()))
    rows["group"] = as_names(rows["group"], path.name, merged=True)
    if "label" in rows:
        rows["label"] = as_flags(rows["label"], path.name, positive)
    is_copy = rows["text"].str.casefold().duplicated()
    if is_copy.any():
        warnings.warn(
            f"{is_copy.sum():,} texts of {path.name} repeat an earlier one, first in row "
            f"{is_copy.idxmax()}. They are left out.",
            stacklevel=2,
        )
    return rows[~is_copy].reset_index(drop=True)
