"""Time `read_table` on a million rows by 50 columns: `python benchmarks/table.py`."""

import multiprocessing
import resource
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

ROWS = 1_000_000
FILES = ("rounded.csv", "decimal_comma.csv", "full_precision.csv", "table.parquet")


def write(path: Path) -> None:
    """An id, a label, a site, 7 categories and 40 numbers, of which 2% are missing."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROWS, 40))).add_prefix("x")
    frame = frame.mask(rng.random(frame.shape) < 0.02)
    for name in ("site", *"abcdefg"):
        frame[name] = pd.Categorical.from_codes(rng.integers(5, size=ROWS), list("VWXYZ"))
    frame = frame.assign(ill=rng.integers(2, size=ROWS), patient=np.arange(ROWS) // 2)
    if path.suffix == ".parquet":
        frame.to_parquet(path)
        return
    frame = frame if path.stem == "full_precision" else frame.round(4)
    csv.write_csv(pa.table(frame), path, csv.WriteOptions(quoting_style="none"))
    if path.stem == "decimal_comma":
        path.write_bytes(path.read_bytes().translate(bytes.maketrans(b",.", b";,")))


def read(path: Path) -> None:
    from studykit.domains import read_table

    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        data = read_table(path, label="ill", domain="site", group="patient")
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert data.frame.shape == (ROWS, 50) and data.frame["x0"].dtype == float
    print(f"{path.name}, {path.stat().st_size >> 20} MB: {seconds:.1f} s, {peak / 2**20:.1f} GB")


def main() -> None:
    for name in FILES:
        with tempfile.TemporaryDirectory() as folder:
            for step in (write, read):  # each in a fresh process, for its own peak of memory
                process = multiprocessing.get_context("spawn").Process(
                    target=step, args=[Path(folder, name)]
                )
                process.start()
                process.join()


if __name__ == "__main__":
    main()
