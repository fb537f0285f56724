"""The networks and the training loop that the families share."""

from studykit.networks.mlp import MLP
from studykit.networks.training import train, warmup_cosine
from studykit.networks.transformer import Encoding, Learned, Transformer

__all__ = ["MLP", "Encoding", "Learned", "Transformer", "train", "warmup_cosine"]
