"""Domain generalization: data from several domains, and objectives to train on it with."""

from studykit.domains.coloured import Domain, coloured_digits
from studykit.domains.objectives import OBJECTIVES, erm, irm

__all__ = ["OBJECTIVES", "Domain", "coloured_digits", "erm", "irm"]
