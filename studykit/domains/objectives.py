"""Training objectives. Each takes logits and labels, one tensor a domain, and gives two terms.

The first is the risk and the second a penalty, to which the experiment gives a weight.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def erm(logits: Sequence[Tensor], labels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Empirical risk minimization: the mean over domains of the cross-entropy, and no penalty."""
    risk = torch.stack([F.cross_entropy(z, y) for z, y in zip(logits, labels, strict=True)]).mean()
    return risk, torch.zeros_like(risk)


def irm(logits: Sequence[Tensor], labels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """IRMv1: the penalty is the mean over domains of (d risk(s * logits) / ds at s = 1) ** 2."""
    # That slope has a closed form, which spares a second pass of differentiation.
    slopes = [
        ((z.softmax(1) * z).sum(1) - z.gather(1, y[:, None])[:, 0]).mean()
        for z, y in zip(logits, labels, strict=True)
    ]
    return erm(logits, labels)[0], torch.stack(slopes).square().mean()


OBJECTIVES = {"erm": erm, "irm": irm}
