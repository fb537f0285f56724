"""Estimates with 95% intervals, and the summaries built on them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from studykit.errors import InputError, check_choice

TAIL = 0.025


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float
    n: int


def mean_interval(values: Iterable[float], *, log: bool = False) -> Interval:
    """Student's t: mean +- t(0.975, n - 1) s / sqrt(n). With `log`, the geometric mean's.

    One value has no interval. A value that is not finite is never dropped: all comes out NaN.
    """
    x = np.asarray(list(values), dtype=float)
    if not len(x) or not np.isfinite(x).all():
        return Interval(math.nan, math.nan, math.nan, len(x))
    if log and (x <= 0).any():
        raise InputError(f"An interval on logs needs values above 0, and one is {x.min():g}.")
    x = np.log(x) if log else x
    half = math.nan
    if len(x) > 1:
        half = special.stdtrit(len(x) - 1, 1 - TAIL) * x.std(ddof=1) / math.sqrt(len(x))
    ends = x.mean() + np.array([0, -half, half])
    estimate, low, high = (np.exp(ends) if log else ends).tolist()
    return Interval(estimate, low, high, len(x))


def share_interval(successes: int, n: int) -> Interval:
    """Clopper and Pearson's exact interval for `successes` out of `n`."""
    low = special.betaincinv(successes, n - successes + 1, TAIL) if successes else 0.0
    high = special.betaincinv(successes + 1, n - successes, 1 - TAIL) if successes < n else 1.0
    return Interval(successes / n, float(low), float(high), n)


def summarize(
    runs: pd.DataFrame, value: str, by: str | Sequence[str], *, log: bool = False
) -> pd.DataFrame:
    """For each group, `value`'s mean over seeds with its 95% t interval, median and count.

    `runs` holds one row for each seed in each group. With `log` the mean is geometric. Runs
    marked `diverged` or `bound` stay in, and are counted in columns of those names.
    """
    rows = []
    for labels, group in groups(runs, by, needs=[value]):
        if "seed" in group and group["seed"].duplicated().any():
            raise InputError(
                f"A seed has several rows in the group {labels}, which would narrow the interval. "
                "Keep one row for each seed (the last step, say), or add columns to `by`."
            )
        found = mean_interval(group[value], log=log)
        row = labels | {"mean": found.estimate, "low": found.low, "high": found.high}
        row |= {"median": group[value].median(skipna=False), "n": found.n}
        rows.append(row | {k: int(group[k].sum()) for k in ("bound", "diverged") if k in group})
    return pd.DataFrame(rows)


def first_step(
    runs: pd.DataFrame,
    value: str,
    level: float,
    by: str | Sequence[str] = (),
    *,
    limit: int | None = None,
    hold: int = 1,
) -> pd.DataFrame:
    """For each seed, the first `step` from which `value` is at least `level`, `hold` times running.

    A run that never gets there, or that diverged, enters at `limit` (by default the last step
    of any run) with `bound` true: its real time is at least that.
    """
    rows = []
    names = [*([by] if isinstance(by, str) else by), "seed"]
    for labels, group in groups(runs, names, needs=[value, "step"]):
        curve = group.sort_values("step")
        passed = (curve[value] >= level).to_numpy()
        held = [at for at in range(len(passed) - hold + 1) if passed[at : at + hold].all()]
        diverged = bool(curve["diverged"].any()) if "diverged" in curve else False
        bound = diverged or not held
        step = (limit or runs["step"].max()) if bound else curve["step"].iloc[held[0]]
        flags = {"diverged": diverged} if "diverged" in curve else {}
        rows.append(labels | {"step": int(step), "bound": bound} | flags)
    return pd.DataFrame(rows)


def last_step(runs: pd.DataFrame, by: str | Sequence[str] = ()) -> pd.DataFrame:
    """For each seed in each group, the row of its highest `step`."""
    names = [*([by] if isinstance(by, str) else by), "seed"]
    ends = [
        group[group["step"] == group["step"].max()]
        for _, group in groups(runs, names, needs=["step"])
    ]
    if any(len(end) > 1 for end in ends):
        raise InputError("A seed has several rows at its last step. Add the grid's names to `by`.")
    return pd.concat(ends)


def paired(runs: pd.DataFrame, value: str, by: str | Sequence[str]) -> pd.DataFrame:
    """`value` with a row for each seed and a column for each group, so that arms subtract by seed.

    With several names in `by`, a column is picked by one value for each: `table["wide", 10]`.
    """
    names = [by] if isinstance(by, str) else list(by)
    for name in (*names, value, "seed"):
        check_choice("column", name, map(str, runs.columns))
    if runs.duplicated([*names, "seed"]).any():
        raise InputError(
            f"A seed has several rows for one value of {' and '.join(names)}. Keep one, with "
            "sk.last_step say, or add columns to `by`."
        )
    table = runs.pivot(index="seed", columns=names, values=value)
    return table.sort_index(axis=1) if len(names) > 1 else table[runs[names[0]].unique()]


def expected_best(scores: Iterable[float], *, unbiased: bool = True) -> pd.Series:
    """For each n, the score to expect from the best of n trials of a random search.

    Tang et al.'s unbiased estimate is the mean maximum over all sets of n of the `scores`. The
    other, Dodge et al.'s, draws them with replacement and is too low. Higher is better: negate a
    loss, and give a trial that diverged the worst score possible.
    """
    x = np.sort(np.asarray(list(scores), dtype=float))
    if x.ndim != 1 or not len(x) or not np.isfinite(x).all():
        raise InputError(
            "expected_best takes one finite score for each trial. Give a trial that diverged "
            "the worst score possible, as leaving it out would flatter the search."
        )
    ranks, chance_below = np.arange(len(x) + 1), np.ones(len(x) + 1)
    best = []
    for drawn in range(len(x)):  # the chance that all draws so far are among the lowest `ranks`
        gone = drawn if unbiased else 0
        chance_below *= (ranks - gone).clip(min=0) / (len(x) - gone)
        best.append(np.diff(chance_below) @ x)
    return pd.Series(best, pd.RangeIndex(1, len(x) + 1, name="trials"), name="expected_best")


def groups(
    frame: pd.DataFrame, by: str | Sequence[str], needs: Sequence[str] = ()
) -> list[tuple[dict[str, Any], pd.DataFrame]]:
    """Each group with its labels, in order of appearance, keeping those with a missing label."""
    names = [by] if isinstance(by, str) else list(by)
    for name in (*names, *needs):
        check_choice("column", name, map(str, frame.columns))
    if not names:
        return [({}, frame)]
    return [
        ({k: "None" if v is None or v != v else v for k, v in zip(names, key, strict=True)}, group)
        for key, group in frame.groupby(names, sort=False, dropna=False)
    ]
