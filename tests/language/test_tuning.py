"""Which examples and terms a tuning touches."""

from collections import Counter

import torch

from studykit.language import tune


def batches_of(**options):
    terms = torch.nn.ModuleList(torch.nn.Linear(1, 1) for _ in range(3))
    before, seen = [term.bias.item() for term in terms], []

    def loss_of(batch):
        seen.extend(batch)
        return sum(term.bias.sum() for term in terms)

    tune(terms, loss_of, "abcde", steps=5, batch=2, lr=0.1, **options)
    return "".join(seen), [t.bias.item() < old for t, old in zip(terms, before, strict=True)]


def test_each_pass_has_every_example_in_an_order_that_the_seed_sets():
    (one, moved), (other, _) = batches_of(seed=0), batches_of(seed=1)
    assert Counter(one[:5]) == Counter(one[5:]) == Counter("abcde")
    assert one != other and all(moved)


def test_the_order_can_be_kept_and_the_lower_terms_frozen():
    assert batches_of(seed=0, shuffle=False, top=1 / 3) == ("abcdeabcde", [False, False, True])
