"""Trained models, by name. They are downloaded, so they run only with TEST_EVERYTHING=1."""

import os

import numpy as np
import pytest

from tests.generation.small import MASKED, assert_generates, converted, transformers
from tests.support.sound import babble

pytestmark = pytest.mark.skipif(
    not os.environ.get("TEST_EVERYTHING"), reason="set TEST_EVERYTHING=1"
)
TEXTS = ["The house is small, but", "The best way to run a model with a loop in it is"]


@pytest.mark.parametrize(
    ("name", "kind", "task", "settings"),
    [
        ("distilbert/distilgpt2", "CausalLM", "", {"num_beams": 3, "no_repeat_ngram_size": 3}),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "CausalLM", "", {"repetition_penalty": 1.2}),
        ("google-t5/t5-small", "Seq2SeqLM", "translate English to German: ", {"num_beams": 4}),
    ],
)
def test_a_padded_batch_of_texts(name, kind, task, settings):
    module = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(name)
    module.generation_config.update(**settings)
    side = "right" if task else "left"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side=side)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer([task + x for x in TEXTS], padding=True, return_tensors="np")
    model = converted(module, MASKED)  # SmolLM2 comes in bfloat16.
    assert_generates(model, module.float(), {x: batch[x] for x in MASKED}, 24)


def test_whisper_tiny():
    name = "openai/whisper-tiny"
    module = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    extract = transformers.WhisperFeatureExtractor.from_pretrained(name)
    sounds = [babble(), np.zeros(16_000, np.float32)]
    features = extract(sounds, sampling_rate=16_000, return_tensors="np").input_features
    assert_generates(converted(module), module, {"input_features": features}, 24)
