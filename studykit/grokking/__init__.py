"""Grokking: small tables of arithmetic, and models that learn them late."""

from studykit.grokking.models import MODELS
from studykit.grokking.operations import OPERATIONS, Examples, split_table

__all__ = ["MODELS", "OPERATIONS", "Examples", "split_table"]
