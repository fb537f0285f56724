"""Time reading and fitting simulated response matrices: `python benchmarks/irt.py`."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

from studykit.difficulty import fit_irt, read_responses


def simulate(models: int, items: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    gaps = rng.normal(size=(models, 1)) - rng.normal(size=items)
    right = rng.random(gaps.shape) < special.expit(rng.uniform(0.5, 2.5, items) * gaps)
    return pd.DataFrame(right.astype(np.int8)).add_prefix("item").add_prefix("model", axis=0)


def main() -> None:
    print(f"{'size':>15} {'read (s)':>9} {'2PL (s)':>8} {'peak (GB)':>10}")
    for models, items in ((212, 1_172), (2_000, 12_000)):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "responses.csv")
            simulate(models, items).to_csv(path)
            started = time.perf_counter()
            responses = read_responses(path)
        read = time.perf_counter()
        fit_irt(responses)
        fitted = time.perf_counter()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts kilobytes
        print(
            f"{models:>6} x {items:>6} {read - started:>9.2f} {fitted - read:>8.2f} {peak:>10.2f}"
        )


if __name__ == "__main__":
    main()
