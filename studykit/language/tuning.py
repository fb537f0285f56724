"""Fine-tune the low-rank terms of an adapted model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from studykit import networks


def tune(
    terms: Any,
    loss_of: Callable[[list[Any]], torch.Tensor],
    examples: Sequence[Any],
    *,
    steps: int,
    batch: int,
    lr: float,
    seed: int,
    top: float = 1.0,
    shuffle: bool = True,
    **options: Any,
) -> list[dict[str, Any]]:
    """Take Adam's steps on `loss_of` each batch, in passes over the `examples`.

    `terms` are those of `Model.adapted`. Training only the `top` share of them spares most of the
    backward pass. `options` go to `networks.train`, whose records are returned.
    """
    trained = terms.requires_grad_(False)[-round(top * len(terms)) :].requires_grad_(True)
    passes = np.tile(np.arange(len(examples)), (1 + steps * batch // len(examples), 1))
    order = (np.random.default_rng(seed).permuted(passes, axis=1) if shuffle else passes).ravel()

    def loss(step: int, _: np.random.Generator) -> torch.Tensor:
        return loss_of([examples[at] for at in order[step * batch :][:batch]])

    adam = torch.optim.Adam(trained.parameters(), lr)
    options = {"clip": 1, "schedule": networks.warmup_cosine(steps, 2, 0.1)} | options
    return networks.train(trained, adam, loss, steps=steps, seed=seed, **options)  # type: ignore[arg-type]
