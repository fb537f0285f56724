"""From a user's folder to tasks with instructions."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from studykit.errors import InputError
from studykit.tables.cells import cell_text, read_cells
from studykit.tables.folders import tables_in
from studykit.tables.roles import by_role, check_filled
from studykit.tables.text import decode, find_encoding, read_bytes

MAX_EXAMPLES = 200_000
NAMES = {
    "input": "input question|source|text",
    "output": "output answer|target|response|label",
    "instruction": "instruction definition",
}


def read_tasks(folder: str | Path, *, encoding: str | None = None) -> pd.DataFrame:
    """A row for each example: its `task`, its `instructions`, its `input` and its `answers`.

    Each table of the folder is a task, and the manual has the layouts. The instructions are
    wordings of one request. All the answers are right, and the first is the one to teach.
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise InputError(f"{folder} is no folder. Give one that holds a table for each task.")
    files = tables_in(folder)
    stems = [file.stem for file in files if file.suffix.lower() != ".txt"]
    tasks: dict[str, pd.DataFrame] = {}
    for file in files:
        if file.suffix.lower() == ".txt" and file.stem in stems:
            continue
        if file.stem in tasks:
            raise InputError(f"{folder} has two tables named {file.stem}. Rename or delete one.")
        tasks[file.stem] = _examples(file, encoding)
        if sum(map(len, tasks.values())) > MAX_EXAMPLES:
            raise InputError(f"{folder} has over {MAX_EXAMPLES:,} examples. Take a sample.")
    if not tasks:
        raise InputError(f"{folder} holds no table. Save each task as CSV, xlsx or JSON.")
    return pd.concat(tasks, names=["task"]).reset_index(0).reset_index(drop=True)


def _examples(file: Path, encoding: str | None) -> pd.DataFrame:
    cells = read_cells(file, None, encoding, as_shown=True)
    if "Instances" in cells and len(cells) == 1:
        return _natural_instructions(cells.iloc[0], file.name)
    rows = by_role(cells, file.name, NAMES, {}, optional=["instruction"])
    if "instruction" in rows:
        above = rows["instruction"].mask(rows["instruction"] == "").ffill()
        wordings = [(text,) for text in check_filled(above, file.name)]
    else:
        wordings = [_wordings(file, encoding)] * len(rows)
    inputs, outputs = (check_filled(rows[role], file.name) for role in ("input", "output"))
    answers = [(text,) for text in outputs]
    return pd.DataFrame({"instructions": wordings, "input": inputs.tolist(), "answers": answers})


def _wordings(table: Path, encoding: str | None) -> tuple[str, ...]:
    file = table.with_suffix(".txt")
    content = read_bytes(file) if file != table and file.exists() else b""
    lines = decode(content, file.name, encoding or find_encoding(content)).split("\n")
    if wordings := tuple(filter(None, map(str.strip, lines))):
        return wordings
    raise InputError(
        f"{table.name} has no instruction. Give it a column named instruction, or put a wording "
        f"on each line of {file.name}."
    )


def _natural_instructions(task: pd.Series, file: str) -> pd.DataFrame:
    def listed(value: Any) -> tuple[str, ...]:
        if not all(texts := tuple(map(cell_text, value if isinstance(value, list) else [value]))):
            raise ValueError("a text is empty")
        return (texts[0], *texts[1:])

    try:
        definition = task["Definition"]
        wordings = listed(json.loads(definition) if definition.startswith('["') else definition)
        rows = [
            (wordings, listed(example["input"])[0], listed(example["output"]))
            for example in json.loads(task["Instances"])
        ]
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{file} needs a Definition, and an input and an output in each of its Instances "
            f"({error!r:.80}). Complete it, or take it out of the folder."
        ) from error
    return pd.DataFrame(rows, columns=["instructions", "input", "answers"])
