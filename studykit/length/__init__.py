"""Length generalization: tasks whose instances have a length, and ways to tell position."""

from studykit.length.addition import VOCABULARY, Sums, addition, spell
from studykit.length.positions import POSITIONS, Positions

__all__ = ["POSITIONS", "VOCABULARY", "Positions", "Sums", "addition", "spell"]
