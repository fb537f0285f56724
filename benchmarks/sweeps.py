"""What workers and stored runs save."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import psutil
import torch
from timing import Race

import studykit as sk
from studykit import grokking, networks

MAIN = ["grokking", "length_generalization", "easy_to_hard", "domain_generalization"]


def equal_run(*, seed: int) -> dict[str, float]:
    seen, _ = grokking.split_table(grokking.OPERATIONS["add"], 53, 0.4, seed=seed)
    net = grokking.MODELS["transformer"](53, 64)

    def loss(*_: object) -> torch.Tensor:
        return networks.cross_entropy(net(seen.pairs), seen.answers)

    networks.train(net, torch.optim.AdamW(net.parameters()), loss, steps=60, seed=seed)
    return {"loss": loss().item()}


def workers() -> Iterator[Race]:
    """The workers are already started, as they are after a notebook's first sweep."""

    def sweep(count: int) -> list[float]:
        with (
            tempfile.TemporaryDirectory() as folder,
            patch.dict(os.environ, STUDYKIT_CACHE=folder),
            redirect_stdout(StringIO()),
            redirect_stderr(StringIO()),
        ):
            return sk.Study("bench", seeds=16, workers=count).sweep(equal_run)["loss"].tolist()

    assert sweep(2) == sweep(1)
    yield Race(
        "16 equal runs, two workers", "one worker", lambda: sweep(2), lambda: sweep(1), 1.8, 3
    )


def notebooks(names: list[str], out: str | None) -> None:
    """Each notebook from an empty cache, into `out`, and then three times with nothing changed."""
    print("| Notebook | Cold | Peak memory | Again (range) | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        results = Path(out or Path(folder, "results"))
        for name in names:
            command = [sys.executable, "-m", "studykit", "run", name, "--out"]
            cold, memory = _timed([*command, str(results)], f"{folder}/{name}")
            command.append(f"{folder}/again")
            low, again, high = sorted(_timed(command, f"{folder}/{name}")[0] for _ in range(3))
            claims = (
                json.loads(Path(each, name, "claims.json").read_bytes())
                for each in (results, f"{folder}/again")
            )
            assert next(claims) == next(claims)
            spread = f"{again:.0f} s ({low:.0f} to {high:.0f})"
            print(
                f"| `{name}` | {cold:.0f} s | {memory:.1f} GB | {spread} | {cold / again:.0f} |",
                flush=True,
            )


def _timed(command: list[str], cache: str) -> tuple[float, float]:
    """Seconds, and the most gigabytes that all its processes held at once."""
    start, most = time.perf_counter(), 0
    process = psutil.Popen(
        command, env=os.environ | {"STUDYKIT_CACHE": cache}, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            most = max(
                most, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)])
            )
        time.sleep(0.25)
    assert process.returncode == 0, f"{' '.join(command)} failed"
    return time.perf_counter() - start, most / 2**30
