"""Coloured digits: a shortcut that works in every training domain and reverses at test time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from studykit.data.digits import mnist_sample
from studykit.errors import InputError, check_count

HELD_OUT = 1000  # of the 5,000 images


@dataclass(frozen=True)
class Domain:
    """Row i is the image `images[rows[i]]`, with the label `labels[i]`.

    Many rows share an image, so a model need only see `images` once.
    """

    images: Tensor
    rows: Tensor
    labels: Tensor

    def accuracy(self, model: Callable[[Tensor], Tensor]) -> float:
        logits = model(self.images)[self.rows]
        right = (logits.argmax(1) == self.labels) & logits.isfinite().all(1)
        return right.float().mean().item()


def coloured_digits(
    flips: Sequence[float],
    *,
    seed: int,
    size: int = 10_000,
    held_out: bool = False,
    label_noise: float = 0.25,
    grey: bool = False,
) -> list[Domain]:
    """Arjovsky et al.'s task, with one domain of `size` rows for each of `flips`.

    The label says whether the digit is below 5, and is wrong with probability `label_noise`. The
    colour, one of two 14 x 14 channels, shows the label but for the domain's chance of a flip.
    Rows are drawn with replacement from 4,000 images, or with `held_out` from the other 1,000.
    All the domains share one `images`. `grey` gives the same rows without their colour.
    """
    check_count("size", size)
    if not all(0 <= chance <= 1 for chance in (*flips, label_noise)):
        raise InputError(f"Flips and label noise lie from 0 to 1, not {[*flips, label_noise]}.")
    pixels, digits = mnist_sample()
    order = np.random.default_rng([seed, 0]).permutation(len(digits))
    chosen = order[:HELD_OUT] if held_out else order[HELD_OUT:]
    small = pixels[chosen, ::2, ::2].reshape(len(chosen), -1)
    blank = np.zeros_like(small)
    images = np.hstack([small, small]) if grey else np.block([[small, blank], [blank, small]])
    shared = torch.as_tensor(images)
    domains = []
    for number, flip in enumerate(flips):
        rng = np.random.default_rng([seed, 2, held_out, number])
        rows = rng.integers(len(chosen), size=size)
        labels = (digits[chosen][rows] < 5) ^ (rng.random(size) < label_noise)
        colours = labels ^ (rng.random(size) < flip)
        rows = rows if grey else rows + len(chosen) * colours
        domains.append(Domain(shared, torch.as_tensor(rows), torch.as_tensor(labels).long()))
    return domains
