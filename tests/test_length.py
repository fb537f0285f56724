import re

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from studykit import length
from studykit.networks import Transformer, train


@given(st.integers(0, 999), st.integers(1, 40), st.integers(0, 12), st.booleans())
def test_sums_are_right_by_pythons_arithmetic(seed, digits, pad_to, mixed):
    sums = length.addition(np.random.default_rng(seed), 4, digits, pad_to=pad_to, mixed=mixed)
    for row in sums.tokens:
        first, second, total = re.fullmatch(r"\$(\d+)\+(\d+)=(\d+)", length.spell(row)).groups()
        assert int(first) + int(second) == int(total[::-1])
        assert len(first) == len(second) == len(total) == max(digits, pad_to) + 1
        sizes = [len(str(int(operand))) for operand in (first, second)]
        assert max(sizes) == digits and (mixed or min(sizes) == digits)


def test_coupled_ids_follow_significance_and_training_reaches_every_row():
    rng = np.random.default_rng(0)
    scheme = length.POSITIONS["coupled"](length.addition(rng, 1, 2))
    assert scheme.ids(length.addition(rng, 1, 2)).tolist() == [[0, 4, 3, 2, 1, 4, 3, 2, 1, 2, 3, 4]]
    scheme = length.POSITIONS["coupled"](length.addition(rng, 1, 9))
    ids = scheme.ids(length.addition(rng, 200, 2), rng)
    assert set(ids.flatten().tolist()) == set(range(len(scheme.encoding(8, 2).table)))


def test_one_teacher_forced_pass_equals_greedy_decoding():
    sums = length.addition(np.random.default_rng(0), 200, 1)
    scheme = length.POSITIONS["learned"](sums)
    ids = scheme.ids(sums)
    torch.manual_seed(0)
    model = Transformer(13, 13, encoding=scheme.encoding(32, 2), width=32, heads=2)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    train(model, optimizer, lambda step, rng: sums.loss(model, ids), steps=40, seed=0)
    tokens = sums.tokens[:, : -sums.answer_length]
    for _ in range(sums.answer_length):
        chosen = model(tokens, ids[:, : tokens.shape[1]])[:, -1].argmax(-1)
        tokens = torch.cat([tokens, chosen[:, None]], 1)
    greedy = (tokens == sums.tokens).all(1).sum().item() / 200
    assert 0.05 < greedy < 0.95 and sums.score(model, ids)["exact"] == greedy
