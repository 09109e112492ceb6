"""Samples have the distribution of transformers' processed scores, and follow the seed."""

import numpy as np
import pytest
import torch

import tensorarray
from tests.generation.small import converted, small
from tests.support.sampling import sampled

DRAWS, PROMPT = 4000, np.array([[5, 9, 3]])
CASES = [
    {"temperature": 1.5, "top_k": 12, "top_p": 0.8, "num_return_sequences": 2},
    {"temperature": 0.3, "top_k": 0, "top_p": 0.7, "repetition_penalty": 2.0},
    {},
    {"temperature": 0.5, "top_k": 0, "min_p": 0.2},
    {"top_p": 0.0},
]


def assert_distributed(tokens, module, prompt):
    options = {"max_new_tokens": 1, "output_scores": True, "return_dict_in_generate": True}
    (scores,) = module.generate(torch.from_numpy(prompt), **options).scores
    chances = scores[0].double().softmax(0).numpy()
    counts, expected = np.bincount(tokens, minlength=len(chances)), len(tokens) * chances
    assert not counts[chances == 0].any()
    assert counts[expected > 12].all()
    kept = (chances > 0).sum()
    chi_square = ((counts - expected)[chances > 0] ** 2 / expected[chances > 0]).sum()
    assert chi_square < kept + 5 * np.sqrt(2 * kept)


@pytest.mark.parametrize("settings", sampled(CASES, 5))
def test_the_first_two_tokens_have_the_right_distribution(settings):
    sizes = {"vocab_size": 700, "num_hidden_layers": 1}
    module = small("GPT2", sizes, do_sample=True, eos_token_id=None, pad_token_id=None, **settings)
    model, prompts = converted(module), np.repeat(PROMPT, DRAWS, axis=0)
    model.seed(1)
    texts = model(prompts, 2)
    assert texts.shape == (DRAWS * settings.get("num_return_sequences", 1), 5)
    assert_distributed(texts[:, 3], module, PROMPT)
    usual = texts[texts[:, 3] == np.bincount(texts[:, 3]).argmax()]
    assert_distributed(usual[:, 4], module, usual[:1, :4])
    assert np.array_equal(model(prompts, 2), texts) == (settings.get("top_p") == 0)
    model.seed(1)
    np.testing.assert_array_equal(model(prompts, 2), texts)


def test_the_first_few_of_a_long_sort_keep_ties_and_nan_in_order():
    def first(x):
        return np.argsort(x, axis=1)[:, :5], np.argsort(-x, axis=1)[:, :40]

    x = np.random.default_rng(0).integers(0, 300, (4, 1003)).astype(np.float32)
    x[0, ::7], x[1, 3:], x[2, -1], x[3] = np.nan, np.nan, -1, np.arange(1003)
    smallest, largest = tensorarray.compile(first, {"x": (None, 1003)})(x)
    np.testing.assert_array_equal(smallest, np.argsort(x, axis=1, kind="stable")[:, :5])
    np.testing.assert_array_equal(largest, np.argsort(-x, axis=1, kind="stable")[:, :40])
