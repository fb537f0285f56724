"""What the language_models notebook defines, in its cells tagged `tested`."""

import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import cell_definitions
from scipy import stats
from sklearn.metrics import roc_auc_score

from studykit.language import Question

QUESTION = Question(
    "q", "Which of the birds is not eating any seeds?", ["owl.", "crow", "swan", "robin"], 2
)

toys = cell_definitions(
    "more/language_models", np=np, re=re, replace=replace, Question=Question, stats=stats
)


@pytest.mark.parametrize("seed", range(5))
def test_changes_keep_the_right_option(seed):
    rng = np.random.default_rng(seed)
    for change in (*map(toys.rotated, range(5)), toys.other_nouns, toys.rewritten(toys.in_dialect)):
        changed = change(QUESTION, rng)
        assert changed.options[changed.answer] == "swan" and len(changed.options) == 4
    for which in ("right", "wrong"):
        for turn, changed in enumerate(toys.padded([QUESTION] * 20, which, rng)):
            (at,) = (at for at, text in enumerate(changed.options) if toys.FILLERS[turn] in text)
            assert (at == changed.answer == 2) == (which == "right")


def test_a_phrase_goes_before_the_full_stop():
    assert toys.lengthened("An owl.", 21) == "An owl, to put it in everyday language."


def test_a_noun_is_swapped_alike_in_the_question_and_its_options():
    question = replace(QUESTION, text="Students ask a teacher.", options=["a student", "b", "c"])
    changed = toys.other_nouns(question, np.random.default_rng(0))
    one, other = re.fullmatch(r"([A-Z]\w+)s ask a (\w+)\.", changed.text).groups()
    assert changed.options[0] == f"a {one.lower()}"
    assert len({one.lower(), other, "student", "teacher"}) == 4


def test_votes_are_for_options_and_ties_are_shared():
    assert toys.vote(np.array([2, 3, 0, 0]), QUESTION) == 1
    assert toys.vote(np.array([0, 0, 0, 0]), QUESTION) == 0.25
    assert toys.vote(np.array([2, 2, 3, 0]), QUESTION) == 0


def test_dialect_features_by_hand_and_as_many_random_edits():
    rng = np.random.default_rng(0)
    assert toys.in_dialect(QUESTION.text, rng) == ("Which of birds ain't eatin no seeds?", 4)
    noisy = toys.at_random(QUESTION.text, rng)[0]
    assert len(set(QUESTION.text.split()) - set(noisy.split())) == 4


def test_prefixes_have_equal_lengths():
    assert {len(text.split()) for texts in toys.PREFIXES.values() for text in texts} == {12}


@pytest.mark.parametrize("seed", range(5))
def test_the_values_of_an_auc_have_its_mean_and_delongs_variance(seed):
    rng = np.random.default_rng(seed)
    right = rng.random(400) < 0.7
    confidence = (right + rng.normal(size=400)).round(1)
    values = toys.auc_values(confidence, right)
    assert values.mean() == pytest.approx(roc_auc_score(right, confidence))
    wins = (np.sign(confidence[right][:, None] - confidence[~right]) + 1) / 2
    variance = sum(wins.mean(axis).var() / len(wins.mean(axis)) for axis in (0, 1))
    assert values.var() / 400 == pytest.approx(variance)
