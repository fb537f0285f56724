"""What the speech_and_signals notebook defines, in its cells tagged `tested`."""

import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from helpers import cell_definitions, needs
from scipy import signal
from sklearn.metrics import f1_score
from torch import nn

from studykit import pretrained
from studykit.data import speak
from studykit.networks import MLP

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
names = dict(np=np, pd=pd, torch=torch, F=F, nn=nn, MLP=MLP, itertools=itertools, signal=signal)
names |= dict(RATE=16_000, DIGITS=DIGITS, ROLES=["person", "time", "label", "setting"])
toys = cell_definitions("more/speech_and_signals", speak=speak, **names)


def test_a_rest_is_shared_between_the_tasks_beside_it():
    assert toys.settings_of(np.array([0, 1, 0, 0, 0, 0, 1, 1, 0])).tolist() == [1] * 4 + [2] * 5


def test_the_stressed_word_carries_the_cue_and_a_transcript_is_right_half_the_time():
    word, rng = np.sin(np.arange(8_000)), np.random.default_rng(0)
    bank = {x: [{"plain": word[:4_000], "raised": word[:4_000], "slowed": word}] for x in range(10)}
    clips = pd.DataFrame(row for _ in range(20) for row in toys.sentence_pair(bank, rng))
    for cue, rule in {"louder": "loudest", "slowed": "longest"}.items():
        own = clips[clips["cue"] == cue]
        assert len(own) and (own[rule] == own["stressed"]).all()
    preference = rng.random(10)
    right = [
        preference[x.said[x.stressed]] > preference[x.said[x.other]] for x in clips.itertuples()
    ]
    assert np.mean(right) == 0.5


@pytest.mark.slow
def test_each_word_keeps_its_place_among_whispers_tokens():
    tokenizer = pretrained.load_tokenizer(needs("openai/whisper-tiny"))
    opening, tokens = toys.tokens_of(tokenizer)
    assert tokenizer.decode(tokens[[7, 0, 3]]) == " seven zero three"
    assert (
        tokenizer(" seven zero", add_special_tokens=False)["input_ids"] == tokens[[7, 0]].tolist()
    )
    assert tokenizer.decode(opening).startswith("<|startoftranscript|><|en|>")


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")
def test_a_word_is_parted_at_its_stop_and_the_stressed_side_is_the_stronger():
    pytest.importorskip("soundfile")
    for word, stressed in itertools.product(toys.WORDS[::900], (0, 1)):
        parts = toys.syllables(word, stressed)
        assert np.abs(parts[0][-50:]).max() < 0.1 * np.abs(parts[0]).max()
        assert np.sum(parts[stressed] ** 2) > np.sum(
            toys.syllables(word, 1 - stressed)[stressed] ** 2
        )


def test_a_share_counts_only_relevance_above_zero():
    maps = torch.zeros(1, 1, 32, 32)
    maps[0, 0, 5, [3, 4, 20]] = torch.tensor([3.0, -9.0, 1.0])
    assert toys.stressed_share(maps, [1]).item() == pytest.approx(0.25)


def test_no_window_spans_a_gap_and_hidden_points_stay_hidden():
    values = pd.Series(np.arange(200.0)).drop(100)
    windows = toys.windows_of(values, 32)
    assert windows[:, 0].tolist() == [0, 32, 128]
    y, seen, _ = toys.observed(windows, 0.1, np.random.default_rng(0))
    other = toys.observed(np.where(seen, windows, 1e3), 0.1, np.random.default_rng(0))[0]
    assert toys.points(y, seen).equal(toys.points(other, seen))
    assert toys.log_error(y + torch.where(seen, 9, 2), y, seen) == pytest.approx(
        np.log(4), abs=1e-3
    )


@pytest.mark.parametrize("kind", ["Process", "Hypernetwork"])
def test_the_order_of_the_context_changes_nothing(kind):
    y, seen, _ = toys.observed(
        np.random.default_rng(0).random((3, 64)), 0, np.random.default_rng(1)
    )
    model, context, order = getattr(toys, kind)(), toys.points(y, seen), torch.randperm(64)
    torch.testing.assert_close(model(context[:, order], seen[:, order]), model(context, seen))


def test_windows_have_one_label_and_the_floor_of_f1():
    worn = pd.DataFrame({"person": "a", "time": range(11), "label": [0] * 4 + [1] * 7})
    features, about = toys.summarized(worn.assign(pulse=range(11)), 3)
    assert about["label"].tolist() == [0, 1]
    assert features["pulse", "mean"].tolist() == pytest.approx([-(0.5**0.5), 0.5**0.5])
    assert toys.always_yes_f1(0.327) == pytest.approx(0.493, abs=1e-3)
    assert toys.always_yes_f1(0.25) == f1_score([1, 0, 0, 0], [1] * 4)


def test_the_negativity_is_the_error_less_the_right_response():
    trials = pd.DataFrame({"error": [True, False] * 2, "amplitude": [-4, 1, -6, 5]})
    features = toys.person_features(trials.assign(task="flanker", person=0)).iloc[0]
    assert features[["error", "right", "difference"]].tolist() == [-5, 3, -8]
