"""CPU-seconds to a stated score: each notebook's recipe, beside that of the release."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import releases
from rows import Row

import studykit as sk

FIRST_SEED = 2_100  # no recipe was tuned on these, and blocks of 3, 5 and 10 seeds all begin here


@dataclass(frozen=True)
class Work:
    """`reaches` tells from one seed's rows whether it got to the score."""

    name: str
    notebook: str
    functions: list[str]
    reaches: Callable[[pd.DataFrame], Any]
    target: float
    where: dict[str, Any] = field(default_factory=dict)
    nth: int = 0
    seeds: tuple[int, int] = (20, 5)  # now, and in the release, which is slower
    least_share: float = 0.0
    changes: dict[str, Any] = field(default_factory=dict)

    def both(self) -> list[tuple[float, pd.DataFrame]]:
        """Seconds for a seed, and the rows, of the kit and then of the release."""
        with ThreadPoolExecutor(2) as pool:  # at once, so that both meet the same machine
            return list(pool.map(self._replay, (releases.NOW, releases.released()), self.seeds))

    def row(self) -> Row:
        (kit, rows), (other, old_rows) = self.both()
        now, then = (
            [bool(self.reaches(own)) for _, own in table.groupby("seed")]
            for table in (rows, old_rows)
        )
        also = f"{sum(now)} of {len(now)} seeds get there, beside {sum(then)} of {len(then)}"
        is_sound = sum(now) / len(now) >= max(self.least_share, sum(then) / len(then) - 0.1)
        return Row(self.name, kit, releases.RELEASE, other, self.target, also, is_sound=is_sound)

    def _replay(self, kit: Path, count: int) -> tuple[float, pd.DataFrame]:
        asked = {"notebook": str(next((kit / "notebooks").rglob(f"{self.notebook}.ipynb")))}
        asked |= {name: getattr(self, name) for name in ("functions", "where", "nth", "changes")}
        seeds = {"seeds": list(range(FIRST_SEED, FIRST_SEED + count))}
        script = str(Path(__file__).with_name("replay.py"))
        with tempfile.TemporaryDirectory(prefix="studykit-") as folder:
            printed = subprocess.check_output(
                [sys.executable, script, json.dumps(asked | seeds)],
                cwd=folder,
                env=releases.environment(kit),
            )
        result = json.loads(printed)
        rows = pd.DataFrame(result["rows"])
        return result["seconds"] / rows["seed"].nunique(), rows


def at_least(level: float, score: str, where: str) -> Callable[[pd.DataFrame], Any]:
    return lambda rows: rows.query(where)[score].item() >= level


def coupled() -> Iterator[Row]:
    name, reaches = "Coupled addition: 95% at 20 digits", at_least(0.95, "exact", "length == 20")
    yield Work(name, "length_generalization", ["fit"], reaches, 3, {"learner": "coupled"}).row()


def recipe() -> Iterator[Row]:
    name, where = "The kit's recipe: 95% at 1,000 digits", {"positions": "with the penalty"}
    reaches = at_least(0.95, "exact", "length == 1000 and sums == 'random digits'")
    yield Work(name, "length_generalization", ["fit_far"], reaches, 3, where).row()


def prefix_sums() -> Iterator[Row]:
    name = "Prefix sums and their control: 90% at 512 bits"
    reaches = at_least(0.9, "exact", "bits == 512 and final and network == 'recurrent'")
    yield Work(name, "easy_to_hard", ["fit_prefix_sums"], reaches, 2, least_share=0.95).row()


def headline() -> Iterator[Row]:
    def groks(rows: pd.DataFrame) -> bool:
        best = rows.groupby("decay")[["train", "test"]].max()
        fits, generalizes = best["train"] >= 0.99, best["test"] >= 0.95
        return fits.all() and generalizes["weight decay"] and not generalizes["no weight decay"]

    name = "Grokking and its control: both fit, and one reaches 95%"
    yield Work(name, "grokking", ["fit"], groks, 1.5, seeds=(20, 10), least_share=0.95).row()


def grids() -> Iterator[Row]:
    name, functions = "Grokking's phase diagram", ["fit_decays", "fit_until_grokked"]
    (kit, rows), (other, old_rows) = Work(name, "grokking", functions, len, 2, seeds=(5, 5)).both()
    now, then = (
        sk.first_step(table, "test", 0.95, by=["share", "decay"])
        .set_index(["share", "decay", "seed"])
        .sort_index()["step"]
        for table in (rows, old_rows)
    )
    gap = (now / then - 1).abs().max()
    also = f"{(now == then).sum()} of {len(now)} crossing steps are equal; the most apart {gap:.1%}"
    yield Row(name, kit, releases.RELEASE, other, 2, also, is_sound=gap <= 0.05)


def chomsky() -> Iterator[Row]:
    """The notebook's last recipe for each, trained up to the release's length of 12."""
    for name, model, task, seeds in (
        ("RNN, parity", "rnn", "parity_check", (20, 20)),
        ("LSTM, parity", "lstm", "parity_check", (20, 10)),
        ("Stack-RNN, reversal", "stack_rnn", "reverse_string", (20, 10)),
        ("Tape-RNN, duplication", "tape_rnn", "duplicate_string", (20, 10)),
        ("Transformer, even pairs", "transformer", "even_pairs", (20, 10)),
    ):
        functions, where = ["fit_recurrent", "fit_other"], {"model": model, "task": task}
        fits = at_least(0.9, "per_token", "length == 12")
        work = f"{name}: 90% in range"
        options: Any = dict(where=where, nth=-1, seeds=seeds, changes={"up_to": 12})
        yield Work(work, "chomsky_hierarchy", functions, fits, 2, **options).row()
