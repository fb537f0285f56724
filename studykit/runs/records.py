"""What a run function may return, and its stored form: rows of plain values, and weights."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from studykit.errors import InputError

Row = dict[str, Any]


def split(returned: Any) -> tuple[list[Row], bytes | None]:
    """Rows, and the weights as safetensors if the function returned `(rows, weights)`."""
    is_pair = isinstance(returned, tuple) and len(returned) == 2
    rows, weights = returned if is_pair else (returned, None)
    return _rows(rows), None if weights is None else _weights(weights)


def diverged(rows: list[Row]) -> bool:
    """A run's own `diverged` column decides. Without one, any NaN or infinity does."""
    if any("diverged" in row for row in rows):
        return any(row.get("diverged") is True or row.get("diverged") == 1 for row in rows)
    return any(isinstance(x, float) and not math.isfinite(x) for row in rows for x in row.values())


def _rows(returned: Any) -> list[Row]:
    if isinstance(returned, pd.DataFrame):
        frame = returned.reset_index() if any(returned.index.names) else returned
        returned = [
            # A gap in a DataFrame looks like NaN, so only a missing loss is taken for one.
            {k: v for k, v in row.items() if "loss" in str(k) or not _is_gap(v)}
            for row in frame.to_dict("records")
        ]
    rows = [returned] if isinstance(returned, Mapping) else returned
    if not (isinstance(rows, list) and rows and all(isinstance(row, Mapping) for row in rows)):
        raise InputError(
            "A run must return a dict, a list of dicts or a DataFrame, with at least one row, "
            f"or a pair of that and weights. It returned {returned!r:.80}."
        )
    return [{str(name): _plain(name, value) for name, value in row.items()} for row in rows]


def _is_gap(value: Any) -> bool:
    return value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value))


def _plain(name: str, value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(name, item) for item in value]
    if value is None or type(value) in (bool, int, float, str):
        return value
    raise InputError(
        f"The run's {name!r} is a {type(value).__name__}, which cannot be stored. Return numbers, "
        "text or lists of them; to keep a model, return the pair (rows, model)."
    )


def _weights(weights: Any) -> bytes:
    import safetensors.torch
    import torch

    tensors = weights.state_dict() if isinstance(weights, torch.nn.Module) else weights
    if not (isinstance(tensors, Mapping) and all(hasattr(t, "shape") for t in tensors.values())):
        raise InputError("A run's weights must be a torch module, or a dict of tensors by name.")
    # Copies, because safetensors refuses tensors that share memory, as tied weights do.
    copies = {str(name): torch.as_tensor(t).detach().cpu().clone() for name, t in tensors.items()}
    return safetensors.torch.save({name: tensor.contiguous() for name, tensor in copies.items()})
