"""Time a sweep of trivial runs, stored and then reloaded: `python benchmarks/store.py`."""

import contextlib
import io
import os
import tempfile
import time

import studykit as sk


def trivial(*, value: int, seed: int) -> dict[str, int]:
    return {"sum": value + seed}


def seconds(runs: int) -> float:
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        frame = sk.Study("store", seeds=10).sweep(trivial, {"value": range(runs // 10)})
    assert len(frame) == runs
    return time.perf_counter() - started


def main() -> None:
    print(f"{'runs':>7} {'stored (s)':>11} {'reloaded (s)':>13}")
    for runs in (10, 1_000, 10_000):  # the first row pays for starting the workers
        with tempfile.TemporaryDirectory() as cache:
            os.environ["STUDYKIT_CACHE"] = cache
            print(f"{runs:>7} {seconds(runs):>11.2f} {seconds(runs):>13.2f}", flush=True)


if __name__ == "__main__":
    main()
