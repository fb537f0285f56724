"""Models that map pairs of symbols, of shape (batch, 2), to logits over the symbols.

Each is built as `Model(symbols, width)`. Its `plain` is the definition that its faster `forward`
is tested against, and `symbol_vectors` is the embedding that the Fourier probes read.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from studykit.networks.encodings import Learned
from studykit.networks.mlp import MLP
from studykit.networks.transformer import Block, Transformer


class OneLayerTransformer(nn.Module):
    """Nanda et al.'s model: it reads `a b =`, with no normalization, and answers at `=`."""

    def __init__(self, symbols: int, width: int = 64) -> None:
        super().__init__()
        self.net = Transformer(
            symbols + 1, symbols, encoding=Learned(3, width), width=width, norm="none",
            activation="relu",
        )  # fmt: skip
        self.equals = symbols

    def symbol_vectors(self) -> Tensor:
        return self.net.embedding.weight[:-1]

    def plain(self, pairs: Tensor) -> Tensor:
        return self.net(F.pad(pairs, (0, 1), value=self.equals))[:, -1]

    def forward(self, pairs: Tensor) -> Tensor:
        """The same logits from tables: the only query is `=`, so no key depends on the pair."""
        block, positions = self.net.blocks[0], self.net.encoding
        assert isinstance(block, Block) and isinstance(positions, Learned)
        tokens, heads = self.equals + 1, block.heads
        inputs = (positions.table[:, None] + self.net.embedding.weight).flatten(0, 1)
        equals = inputs[-1]  # rows of `inputs` are (place, token)
        query = block.query(equals).view(heads, -1)
        scores = (block.key(inputs).unflatten(1, query.shape) * query).sum(-1)
        scores = scores / math.sqrt(query.shape[1])  # (3 * tokens, heads)

        places = torch.arange(3, device=pairs.device)[:, None]
        rows = (F.pad(pairs, (0, 1), value=self.equals).T + tokens * places).flatten()
        attention = scores.index_select(0, rows).view(3, -1, heads).softmax(0)
        values = block.value(inputs).index_select(0, rows).view(3, -1, *query.shape)
        attended = (values * attention[..., None]).sum(0).flatten(1)  # (batch, width)

        # Products of weights are cheaper than applying each of them to the batch in turn.
        up, unembed = block.up.weight, self.net.unembedding.weight
        hidden = F.linear(attended, up @ block.mix.weight, up @ equals).relu_()
        direct = F.linear(attended, unembed @ block.mix.weight, unembed @ equals)
        return torch.addmm(direct, hidden, (unembed @ block.down.weight).T)


class TwoLayerTransformer(nn.Module):
    """Power et al.'s model: it reads `a op b =`, with layer norm, and answers at `=`."""

    def __init__(self, symbols: int, width: int = 128) -> None:
        super().__init__()
        self.net = Transformer(
            symbols + 2, symbols, encoding=Learned(4, width), width=width, layers=2, norm="layer",
            activation="relu",
        )  # fmt: skip
        self.symbols = symbols

    def symbol_vectors(self) -> Tensor:
        return self.net.embedding.weight[:-2]

    def plain(self, pairs: Tensor) -> Tensor:
        return self.net(self._tokens(pairs))[:, -1]

    def forward(self, pairs: Tensor) -> Tensor:
        return self.net(self._tokens(pairs), last=1)[:, 0]

    def _tokens(self, pairs: Tensor) -> Tensor:
        x, y = pairs.T
        sign = torch.full_like(x, self.symbols)
        return torch.stack([x, sign, y, sign + 1], dim=1)


class ReluMLP(nn.Module):
    """Prieto et al.'s model: two one-hot symbols side by side, two hidden layers, no biases."""

    def __init__(self, symbols: int, width: int = 200) -> None:
        super().__init__()
        self.first = nn.Linear(2 * symbols, width, bias=False)
        self.rest = MLP([width, width, symbols], bias=False)

    def symbol_vectors(self) -> Tensor:
        return torch.cat(self.first.weight.T.chunk(2), dim=1)

    def plain(self, pairs: Tensor) -> Tensor:
        return self.rest(self.first(_one_hot(pairs, self.first.weight)).relu())

    def forward(self, pairs: Tensor) -> Tensor:
        return self.rest(_look_up(pairs, self.first.weight).relu_())


class QuadraticMLP(nn.Module):
    """Gromov's model, W (U x + V y)^2 on one-hot symbols, with Doshi et al.'s initial weights."""

    def __init__(self, symbols: int, width: int = 500) -> None:
        super().__init__()
        scale = 0.5 * (2 * width) ** (-1 / 3)
        self.first = nn.Parameter(scale * torch.randn(width, 2 * symbols))  # U beside V
        self.last = nn.Parameter(scale * torch.randn(symbols, width))

    def symbol_vectors(self) -> Tensor:
        return torch.cat(self.first.T.chunk(2), dim=1)

    def plain(self, pairs: Tensor) -> Tensor:
        return (_one_hot(pairs, self.first) @ self.first.T).square() @ self.last.T

    def forward(self, pairs: Tensor) -> Tensor:
        hidden = _look_up(pairs, self.first)
        return F.linear(hidden * hidden, self.last)


def _one_hot(pairs: Tensor, weight: Tensor) -> Tensor:
    return F.one_hot(pairs, weight.shape[1] // 2).flatten(1).to(weight.dtype)


def _look_up(pairs: Tensor, weight: Tensor) -> Tensor:
    """The product of two one-hot symbols with `weight`, which only picks two of its columns."""
    first, second = weight.T.contiguous().chunk(2)
    return first.index_select(0, pairs[:, 0]) + second.index_select(0, pairs[:, 1])


MODELS = {
    "transformer": OneLayerTransformer,
    "two_layer": TwoLayerTransformer,
    "relu_mlp": ReluMLP,
    "quadratic_mlp": QuadraticMLP,
}
