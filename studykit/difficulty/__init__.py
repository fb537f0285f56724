"""Easy to hard: problems with a size, and networks that think for longer on larger ones."""

from studykit.difficulty.thinking import NETWORKS, prefix_sums, solved, thinking_loss

__all__ = ["NETWORKS", "prefix_sums", "solved", "thinking_loss"]
