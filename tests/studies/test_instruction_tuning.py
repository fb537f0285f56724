"""What the instruction_tuning notebook defines, in its cells tagged `tested`."""

import itertools
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import cell_definitions
from scipy.sparse.csgraph import connected_components
from torch import nn

names = dict(np=np, pd=pd, re=re, torch=torch, nn=nn, itertools=itertools)
toys = cell_definitions(
    "more/instruction_tuning", connected_components=connected_components, **names
)


def test_rouge_by_hand():
    assert toys.rouge_l("a c", "A b c d.") == pytest.approx(2 / 3)
    assert toys.rouge_l("c a", "a b c d") == pytest.approx(1 / 3)
    assert toys.rouge_l("", "a") == 0


def test_tasks_that_share_inputs_are_kin_and_test_wordings_are_new():
    examples = pd.DataFrame({"task": list("aabbccdd"), "input": list("12233456")})
    assert toys.kin_of(examples).tolist() == [0, 0, 0, 1]
    examples = pd.DataFrame({"part": ["train", "test"] * 40, "task": "a"})
    examples["instructions"] = [("p", "q.", "r:", "s")] * 80
    rng = np.random.default_rng(0)
    train, test = (toys.drawn(examples, part, 30, rng)["wording"] for part in ("train", "test"))
    assert (set(train), set(test), len(test)) == ({"q: ", "r: "}, {"p: ", "s: "}, 30)


def test_each_round_takes_the_nearest_that_are_left():
    train, test = (np.radians(angles) for angles in ([0, 10, 80, 90], [2, 88]))
    turns = toys.rounds(*(np.c_[np.cos(angles), np.sin(angles)] for angles in (train, test)))
    assert [turn.tolist() for turn in turns] == [[0, 3], [1, 2]]


def test_both_arms_draw_the_same_target_examples_at_the_same_steps():
    alone, mixed = (
        toys.batches(list("abcde"), general, 5, 3, np.random.default_rng(0))
        for general in ([], "XY")
    )
    assert Counter(alone) == Counter("abcde" * 3)
    steps = np.reshape(mixed, (5, 6))
    assert steps[:, :3].ravel().tolist() == alone and set(steps[:, 3:].ravel()) == {"X", "Y"}


def test_steps_are_running_totals_and_wrong_ones_keep_the_answer():
    right, wrong, bare = (
        toys.problems(np.random.default_rng(0), 20, 5, [0], written=form)
        for form in ("right steps", "wrong steps", "answers alone")
    )
    assert right[1][:, :5].equal(right[0][:, 2:7].cumsum(1) % 8)
    assert wrong[1][:, -2:].equal(bare[1]) and bare[1].equal(right[1][:, -2:])
    assert not wrong[1].equal(right[1])
    assert toys.dip_and_recovery(0.5, 0.3, 0.6) == pytest.approx((0.2, 0.3))


def test_the_merged_matrix_is_the_mixture_of_two_experts():
    torch.manual_seed(0)
    layer, code, x = toys.Experts(5, 3, 8, 8).eval(), torch.eye(8)[:2], torch.randn(2, 4, 5)
    nn.init.normal_(layer.bias)
    for task in range(2):
        best, chosen = layer.gate(code[task]).topk(2)
        each = [x[task] @ layer.weight[at] + layer.bias[at] for at in chosen]
        mixture = sum(share * own for share, own in zip(best.softmax(0), each, strict=True))
        torch.testing.assert_close(layer(x, code)[task], mixture, atol=1e-6, rtol=0)


def test_the_sixteen_tasks_all_differ():
    x, y = toys.sixteen_tasks(torch.arange(640.0).view(10, 8, 8), torch.arange(10))
    assert len(x[:, 0, 64:].unique(dim=0)) == 16
    assert len(x[:, 0, :64].unique(dim=0)) == len(y.unique(dim=0)) == 4
    assert y.sort().values.equal(torch.arange(10).expand(16, 10))
