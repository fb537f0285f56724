"""One study's folder of results: its figures, tables, claims and manifest."""

from pathlib import Path
from typing import Any

from studykit.errors import InputError
from studykit.files import safe_name, write_atomic
from studykit.report import claims, escape, tables
from studykit.report.manifest import write_json

SHOWN_ROWS = 40  # of a table, on the index page


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.figures: dict[str, dict[str, Any]] = {}
        self.tables: dict[str, dict[str, Any]] = {}
        self.claims: dict[str, claims.Claim] = {}
        self.files: set[str] = set()

    def add_figure(self, name: str, images: dict[str, bytes], data: Any, caption: str) -> None:
        stem = _stem("figures", name, self.figures)
        self._write(stem, {"csv": tables.to_csv(tables.flatten(data)), **images})
        self.figures[name] = {"name": name, "file": stem, "caption": caption}

    def add_table(self, name: str, frame: Any, caption: str) -> str:
        """Write the table, and return it as Markdown."""
        stem, flat = _stem("tables", name, self.tables), tables.flatten(frame)
        rows, numeric = tables.cells(flat), tables.numeric_columns(flat)
        page = f"{tables.to_markdown(rows, numeric)}\n{escape.markdown(caption)}\n"
        latex = tables.to_latex(rows, numeric, caption)
        self._write(stem, {"csv": tables.to_csv(flat), "md": page, "tex": latex})
        self.tables[name] = {"name": name, "file": stem, "caption": caption}
        self.tables[name] |= {"rows": rows[: SHOWN_ROWS + 1], "numeric": numeric, "n": len(flat)}
        return page

    def add_claim(self, study: str, claim: claims.Claim) -> None:
        for other in self.claims:
            if other != claim["id"] and escape.macro_name(other) == escape.macro_name(claim["id"]):
                raise InputError(
                    f"Claims {other!r} and {claim['id']!r} would share LaTeX macros. Rename one."
                )
        self.claims[claim["id"]] = claim
        self._write_claims(study)

    def finish(self, study: str, record: dict[str, Any]) -> None:
        self._write_claims(study)
        listing = {
            "figures": list(self.figures.values()),
            "tables": list(self.tables.values()),
            "files": sorted(self.files | {"manifest.json"}),
        }
        write_json(self.path / "manifest.json", record | listing)

    def _write_claims(self, study: str) -> None:
        write_json(self.path / "claims.json", {"claims": list(self.claims.values())})
        self.files.add("claims.json")
        self._write("numbers", {"tex": claims.macros(study, self.claims.values())})

    def _write(self, stem: str, contents: dict[str, Any]) -> None:
        for suffix, content in contents.items():
            write_atomic(self.path / f"{stem}.{suffix}", content)
            self.files.add(f"{stem}.{suffix}")


def check_name(what: str, name: Any) -> None:
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"A {what}'s name must be some text, not {name!r:.60}.")


def _stem(kind: str, name: str, taken: dict[str, dict[str, Any]]) -> str:
    check_name(kind[:-1], name)
    for other in taken:
        if other != name and safe_name(other).lower() == safe_name(name).lower():
            raise InputError(f"{other!r} and {name!r} are one file on some systems. Rename one.")
    return f"{kind}/{safe_name(name)}"
