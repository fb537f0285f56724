"""Ways to tell a Transformer where each token stands."""

import numpy as np
import torch
from torch import Tensor

from studykit.length.addition import Sums
from studykit.networks.transformer import Encoding, Learned


class Positions:
    """Ids 0, 1, 2, ... in a learned table. Subclass it to change the ids, the encoding or both.

    `longest` is an example of the longest input that the model will ever see.
    """

    def __init__(self, longest: Sums) -> None:
        self.longest = longest

    def encoding(self, width: int, heads: int) -> Encoding:
        return Learned(self.longest.tokens.shape[1], width)

    def ids(self, batch: Sums, rng: np.random.Generator | None = None) -> Tensor:
        """Position ids of shape (batch or 1, length). Only training passes `rng`."""
        return torch.arange(batch.tokens.shape[1])[None]


class Coupled(Positions):
    """Cho et al.: digits of one significance share an id, from a start that training draws."""

    def encoding(self, width: int, heads: int) -> Encoding:
        return Learned(self.longest.answer_length + 2, width)

    def ids(self, batch: Sums, rng: np.random.Generator | None = None) -> Tensor:
        room = self.longest.answer_length - batch.answer_length
        if rng is None:  # the middle of the table, whose rows are trained most often
            starts = np.full((1, 1), 1 + room // 2)
        else:  # anywhere, so that every row is trained
            starts = 1 + rng.integers(room + 1, size=(len(batch.tokens), 1))
        ids = starts + batch.significance
        ids[:, 0] = 0
        return torch.as_tensor(ids)


POSITIONS = {"coupled": Coupled, "learned": Positions}
