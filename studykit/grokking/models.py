"""Models that map pairs of symbols, of shape (batch, 2), to logits over the symbols."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from studykit.networks.transformer import Block, Learned, Transformer


class OneLayerTransformer(nn.Module):
    """Nanda et al.'s model: it reads `a b =`, with no normalization, and answers at `=`."""

    def __init__(self, symbols: int, width: int = 64) -> None:
        super().__init__()
        self.positions = Learned(3, width)
        self.net = Transformer(
            symbols + 1, symbols, encoding=self.positions, width=width, norm="none",
            activation="relu",
        )  # fmt: skip
        self.equals = symbols

    def plain(self, pairs: Tensor) -> Tensor:
        """The definition that `forward` is tested against."""
        return self.net(F.pad(pairs, (0, 1), value=self.equals))[:, -1]

    def forward(self, pairs: Tensor) -> Tensor:
        """The same logits from tables: the only query is `=`, so no key depends on the pair."""
        block = self.net.blocks[0]
        assert isinstance(block, Block)
        tokens, heads = self.equals + 1, block.heads
        inputs = (self.positions.table[:, None] + self.net.embedding.weight).flatten(0, 1)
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


MODELS = {"transformer": OneLayerTransformer}
