"""A claim: one estimate, its 95% interval, and the verdict that follows from them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from studykit.errors import InputError
from studykit.report import escape
from studykit.report.tables import latex_number, show, show_together
from studykit.statistics import mean_interval, share_interval

Claim = dict[str, Any]


def assess(
    values: Any, *, above: float | None, below: float | None, log: bool, judged: bool
) -> Claim:
    if above is None and below is None:
        raise InputError("A claim needs a threshold: above=..., below=..., or both for a band.")
    if above is not None and below is not None and above >= below:
        raise InputError(f"No value is both above {above} and below {below}.")
    x = _values(values)
    counts: dict[str, int] = {}
    if x.dtype == bool:
        method, counts["successes"] = "exact binomial", int(x.sum())
        found = share_interval(counts["successes"], len(x))
    else:
        method, found = "t on logs" if log else "t", mean_interval(x, log=log)
        if not np.isfinite(x).all():
            counts["diverged"] = int((~np.isfinite(x)).sum())
    return {
        "estimate": _json_number(found.estimate),
        "low": _json_number(found.low),
        "high": _json_number(found.high),
        "n": found.n,
        "verdict": verdict(found.low, found.high, above, below) if judged else "not judged",
        "above": _json_number(above),
        "below": _json_number(below),
        "method": method,
        **counts,
        "values": x.tolist() if x.dtype == bool else [_json_number(value) for value in x],
    }


def verdict(low: float, high: float, above: float | None, below: float | None) -> str:
    """Holds if the whole interval is on the claimed side, and fails if all of it is off it."""
    floor = -math.inf if above is None else above
    ceiling = math.inf if below is None else below
    if floor < low and high < ceiling:
        return "holds"
    return "fails" if high <= floor or low >= ceiling else "inconclusive"


def evidence(claim: Claim) -> str:
    """For example: 0.47 (95% interval 0.44 to 0.5; 5 seeds), claimed above 0.2."""
    sides = [
        f"{side} {show(claim[side])}" for side in ("above", "below") if claim[side] is not None
    ]
    claimed, count = f"claimed {' and '.join(sides)}", f"{claim['n']} {claim['unit']}"
    if claim.get("diverged"):
        return f"no estimate ({claim['diverged']} of {count} diverged or missing), {claimed}"
    if "successes" in claim:
        count = f"{claim['successes']} of {count}"
    if claim.get("bounds"):
        count += f", {claim['bounds']} at the step limit"
    ends = f"95% interval {show(claim['low'])} to {show(claim['high'])}"
    ends = "no interval" if claim["low"] is None else ends
    return f"{show(claim['estimate'])} ({ends}; {count}), {claimed}"


def macros(study: str, claims: Iterable[Claim]) -> str:
    lines = ["% Written by studykit. \\input this file in the preamble."]
    for claim in claims:
        parts = ("estimate", "low", "high", "n", "verdict")
        values = show_together(["n/a" if claim[part] is None else claim[part] for part in parts])
        for part, value in zip(parts, values, strict=True):
            text = value if part == "verdict" else latex_number(value)
            lines.append(
                rf"\newcommand{{\{escape.macro_name(study, claim['id'], part)}}}{{{text}}}"
            )
    return "\n".join(lines) + "\n"


def _values(values: Any) -> np.ndarray:
    try:
        items = values.tolist() if hasattr(values, "tolist") else list(values)
        x = np.asarray(items)
        x = x if x.dtype == bool else x.astype(float)
    except (TypeError, ValueError):
        x = np.empty(0)
    if x.ndim != 1 or not len(x):
        raise InputError(
            "A claim takes one number, or one True or False, for each seed or other unit, "
            f"not {values!r:.80}. Pass the values themselves, before any averaging."
        )
    return x


def _json_number(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
