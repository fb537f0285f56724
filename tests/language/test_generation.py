"""Writing in batches, against one token at a time."""

import pytest
import torch
from helpers import needs

from studykit import InputError
from studykit.language import find_model, generate

PROMPTS = ["The capital of France is a city called", "One, two,", "Translate to German: cat"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["distilbert/distilgpt2", "google/flan-t5-small"])
def test_a_batch_writes_what_each_prompt_would_alone(name):
    lm = find_model(needs(name))
    network, tokenizer = lm._loaded()
    expected = []
    for prompt in PROMPTS:
        ids, new = tokenizer(prompt)["input_ids"], []
        while len(new) < 4 and tokenizer.eos_token_id not in new:
            inputs = {"input_ids": ids + new}
            if network.config.is_encoder_decoder:
                inputs = {"input_ids": ids, "decoder_input_ids": [0, *new]}
            logits = network(**{key: torch.tensor([x]) for key, x in inputs.items()}).logits
            new.append(logits[0, -1].argmax().item())
        expected.append(tokenizer.decode(new, skip_special_tokens=True).split("\n")[0].strip())
    assert generate(lm, PROMPTS, tokens=4) == expected
    one, again, other = (generate(lm, PROMPTS, tokens=4, seed=seed) for seed in (0, 0, 1))
    assert one == again != other
    with pytest.raises(InputError, match="Shorten"):
        generate(lm, ["word " * 5_000], tokens=4)
