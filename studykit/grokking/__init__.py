"""Grokking: small tables of arithmetic, models that learn them late, and probes of how."""

from studykit.grokking.fourier import key_frequencies, logit_table, spectrum, split_logits
from studykit.grokking.models import MODELS
from studykit.grokking.operations import OPERATIONS, split_table

__all__ = [
    "MODELS",
    "OPERATIONS",
    "key_frequencies",
    "logit_table",
    "spectrum",
    "split_logits",
    "split_table",
]
