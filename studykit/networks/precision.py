"""The option to take a training step's matrix products in bfloat16."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from studykit.errors import check_choice

PRECISIONS = ("float32", "bfloat16")


def products_in(precision: str, device: str) -> AbstractContextManager[Any]:
    """Weights, gradients and the optimizer's state stay in float32 either way."""
    check_choice("precision", precision, PRECISIONS)
    if not is_native(precision, device):
        warnings.warn("This processor emulates bfloat16, so float32 is faster.", stacklevel=3)
    return nullcontext() if precision == "float32" else torch.autocast(device, torch.bfloat16)


def is_native(precision: str, device: str = "cpu") -> bool:
    """As far as torch can tell, which is on x86 and CUDA."""
    if precision == "bfloat16" and device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if precision == "bfloat16" and device == "cpu":
        is_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
        return not is_x86 or torch.cpu._is_avx512_bf16_supported()
    return True
