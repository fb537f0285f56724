"""The networks, optimizers, losses and training loop that the families share."""

from studykit.networks.losses import cross_entropy, squared_error, stablemax
from studykit.networks.mlp import MLP
from studykit.networks.optimizers import OPTIMIZERS, build_optimizer
from studykit.networks.training import train, warmup_cosine
from studykit.networks.transformer import Encoding, Learned, Transformer

__all__ = [
    "MLP",
    "OPTIMIZERS",
    "Encoding",
    "Learned",
    "Transformer",
    "build_optimizer",
    "cross_entropy",
    "squared_error",
    "stablemax",
    "train",
    "warmup_cosine",
]
