"""What the text_shift notebook defines, in its cells tagged `tested`."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import cell_definitions
from scipy import special, stats

toys = cell_definitions("more/text_shift", np=np, re=re, F=F, special=special, stats=stats)


def test_dpo_starts_at_log_two_and_falls_as_the_human_text_gains():
    before = torch.tensor([[-30.0, -12.0]])
    assert toys.dpo_loss(before, before, 0.1) == pytest.approx(np.log(2))
    now = before + torch.tensor([4.0, -6.0])
    assert toys.dpo_loss(now, before, 0.1) == pytest.approx(0.3133, abs=1e-4)


def test_texts_are_cut_to_one_length():
    assert toys.cut("a b\nc  d e f g", 5) == ("a b c", "d e")
    assert toys.whole([("a b c", ", d e")]) == ["a b c, d e"]


def test_a_change_that_no_concept_sees_leaves_the_scores_alone():
    rng = np.random.default_rng(0)
    poles, vectors = rng.normal(size=(18, 30)), rng.normal(size=(4, 30))
    scores = toys.concept_scores(vectors, poles)
    assert scores[2, 1] == pytest.approx(vectors[2] @ poles[2] - vectors[2] @ poles[3])
    unseen = np.linalg.svd(poles[::2] - poles[1::2])[2][9:].sum(0)
    np.testing.assert_allclose(toys.concept_scores(vectors + 5 * unseen, poles), scores)
    assert len(toys.SIGNS) == 9


def test_log_odds_by_hand():
    difference, z = toys.log_odds(np.array([8, 2]), np.array([2, 8]), np.ones(2))
    assert (difference[0], z[0], z[1]) == pytest.approx((2.197, 3.296, -3.296), abs=1e-3)


def test_the_sign_test_is_scipys():
    assert toys.sign_test(np.ones(18)) == pytest.approx(2**-17)
    for gaps in np.random.default_rng(0).integers(-1, 2, (20, 18)):
        expected = stats.binomtest((gaps > 0).sum(), (gaps != 0).sum()).pvalue
        assert toys.sign_test(gaps) == pytest.approx(expected)
    assert toys.finds(np.outer([1, 0, -1], np.ones(18))).tolist() == [True, False, False]
