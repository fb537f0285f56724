"""The networks, optimizers, losses and training loop that the families share."""

from studykit.networks.encodings import (
    Alibi,
    ClippedBias,
    Encoding,
    Fire,
    Learned,
    Rotary,
    Sinusoidal,
    T5Bias,
)
from studykit.networks.losses import cross_entropy, squared_error, stablemax
from studykit.networks.mlp import MLP
from studykit.networks.optimizers import OPTIMIZERS, build_optimizer
from studykit.networks.training import train, warmup_cosine
from studykit.networks.transformer import Transformer

__all__ = [
    "MLP",
    "OPTIMIZERS",
    "Alibi",
    "ClippedBias",
    "Encoding",
    "Fire",
    "Learned",
    "Rotary",
    "Sinusoidal",
    "T5Bias",
    "Transformer",
    "build_optimizer",
    "cross_entropy",
    "squared_error",
    "stablemax",
    "train",
    "warmup_cosine",
]
