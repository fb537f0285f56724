"""The one reader of users' tables. It finds the header and the cells, and interprets none."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from studykit.data.text import decode, read_bytes
from studykit.errors import InputError, check_choice

SEPARATORS = ",;\t| "
SAMPLE_ROWS = 100
Rows = dict[int, list[str]]  # by row number


def read_cells(path: Path, sheet: str | None = None) -> pd.DataFrame:
    """CSV or the like, Parquet or a workbook, as trimmed text, with "" for an empty cell.

    The index is each row's number in the file. The kind of file is told by its content. Titles,
    blank rows and columns, and repeats of the header are left out.
    """
    content = read_bytes(path)
    if content.startswith(b"PAR1"):
        return _parquet(content, path.name)
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _table(_workbook(content, path.name, sheet), path.name)
    return _table(_delimited(decode(content, path.name), path.name), path.name)


def _parquet(content: bytes, name: str) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(io.BytesIO(content))
    except (ValueError, OSError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}). Save it again.") from error
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(names=[level or "" for level in frame.index.names])
    cells = np.empty(frame.shape, object)
    for at, (_, column) in enumerate(frame.items()):
        try:
            codes, values = pd.factorize(column)
        except TypeError:  # cells that hold lists
            codes, values = pd.factorize(column.map(str))
        cells[:, at] = np.array([*map(_text, values), ""], object)[codes]
    columns = [str(column).strip() for column in frame.columns]
    return pd.DataFrame(cells, range(1, len(frame) + 1), columns, dtype=object)


def _workbook(content: bytes, name: str, sheet: str | None) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is not None:
            check_choice(f"sheet of {name}", sheet, book.sheet_names)
        sheets = {
            each: book.get_sheet_by_name(each).to_python(skip_empty_area=False)
            for each in ([sheet] if sheet else book.sheet_names)
        }
    except CalamineError as error:
        raise InputError(
            f"{name} is not a readable workbook ({error}). Unpack it, or save it as xlsx or CSV."
        ) from error
    filled = {each: rows for each, rows in sheets.items() if len(rows) > 1 and len(rows[0]) > 1}
    if len(filled) > 1:
        raise InputError(f"{name} has several sheets: {', '.join(filled)}. Choose with `sheet`.")
    rows = next(iter(filled.values()), [])
    return {number: list(map(_text, row)) for number, row in enumerate(rows, start=1)}


def _text(value: Any) -> str:
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    return str(int(value) if is_whole else value).strip()


def _delimited(text: str, name: str) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    declared = re.match(r'"?sep=(.)"?\n', text)
    separator = declared[1] if declared else _separator(text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, number = {}, 1
    for row in reader:
        rows[number] = list(map(str.strip, row))
        start, number = number, reader.line_num + 1
    if rows and number - start > 1 and text.count('"') % 2:
        raise InputError(f'{name}, row {start}: a quotation mark (") is never closed. Close it.')
    return {number: row for number, row in rows.items() if not (declared and number == 1)}


def _separator(text: str) -> str:
    """The one that splits the most rows into equally many fields. Spaces are a last resort."""

    def merit(separator: str) -> tuple[bool, int, int]:
        reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
        widths = Counter(len(row) for row in islice(reader, SAMPLE_ROWS) if len(row) > 1)
        rows, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
        return separator != " " and rows > 1, rows, width

    head = text[: 4 << 20]
    return max(SEPARATORS, key=merit)


def _table(rows: Rows, name: str) -> pd.DataFrame:
    rows = {number: row for number, row in rows.items() if any(row)}
    if len(rows) < 2:
        raise InputError(f"{name} has no table. It needs a header row, and rows of data under it.")
    top, header = _header(rows)
    rows = {number: row for number, row in rows.items() if number > top and row != rows[top]}
    width = max(map(len, [header, *rows.values()]))
    cells = np.full((len(rows), width), "", object)
    for at, (number, row) in enumerate(rows.items()):
        if any(row[_span(header) :]):
            raise InputError(
                f"{name}, row {number} has {_span(row)} fields, and the header in row {top} has "
                f"{_span(header)}. Name every column, and quote values that hold the separator."
            )
        cells[at, : len(row)] = row
    used = [at for at, column in enumerate(header) if column or cells[:, at].any()]
    return pd.DataFrame(cells[:, used], list(rows), [header[at] for at in used], dtype=object)


def _header(rows: Rows) -> tuple[int, list[str]]:
    """The first row that reaches as far as most rows do. Titles and comments stop short."""
    sample = dict(islice(rows.items(), SAMPLE_ROWS))
    spans = Counter(span for span in map(_span, sample.values()) if span > 1)
    usual = max(spans, key=lambda span: (spans[span], span), default=1)
    for number, row in sample.items():
        filled = sum(map(bool, row))
        if row[0].startswith("# ") or (filled == 1 and usual > 2):
            continue
        if _span(row) >= usual:
            return number, row
        if len(row) == filled == usual - 1 > 2:  # R leaves out the corner above its row names
            return number, ["", *row]
    return next(iter(sample.items()))


def _span(row: list[str]) -> int:
    return next((at for at in range(len(row), 0, -1) if row[at - 1]), 0)
