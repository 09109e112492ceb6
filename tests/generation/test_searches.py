"""Greedy and beam search give the tokens of transformers' `generate`."""

import numpy as np
import pytest
import torch

from tensorarray import ModelError
from tensorarray.loops.statements import Allocate
from tensorarray.lowering.context import Context
from tests.generation.small import MASKED, assert_generates, converted, prompts, small, transformers
from tests.support.sampling import sampled

pytestmark = pytest.mark.filterwarnings("ignore:Unfeasible length constraints")
ENDS = [2, 7, 11, 23]
PENALTIES = {"repetition_penalty": 1.3, "no_repeat_ngram_size": 2, "min_new_tokens": 3}
FORCED = {"forced_bos_token_id": 5, "forced_eos_token_id": 2, "min_length": 5}
BANNED = {"suppress_tokens": [4, 9, 30], "begin_suppress_tokens": list(range(10, 30))}
WORDS = {"bad_words_ids": [[2], [8], *([k, k] for k in range(3, 40, 2)), [6, 6, 6]]}
BEAMS = {"num_beams": 3, "eos_token_id": ENDS}
# Every fifth runs by default.
CASES = [
    ("GPT2", False, {"eos_token_id": ENDS, **PENALTIES, **BANNED}),
    ("GPT2", False, {"pad_token_id": None, "eos_token_id": ENDS, **WORDS}),
    ("GPT2", True, {"eos_token_id": None, "num_beams": 2, **FORCED}),
    ("GPTNeoX", True, BEAMS | {"length_penalty": 0.0}),
    ("GPTJ", True, BEAMS | {"early_stopping": "never", "length_penalty": 2.0}),
    ("Mistral", True, BEAMS | {"num_return_sequences": 2, "length_penalty": 1.5, **PENALTIES}),
    ("OPT", True, {"no_repeat_ngram_size": 1}),
    ("Bloom", True, BEAMS | {"early_stopping": True}),
    ("FalconFor", True, BEAMS | {"length_penalty": -1.0, "pad_token_id": 3}),
    ("Llama", True, PENALTIES),
    ("M2M100", True, BEAMS | {"early_stopping": True, **FORCED, **BANNED, **WORDS}),
    ("T5", True, BEAMS),
    ("Qwen3", False, {"pad_token_id": 2}),
    ("Gemma2", False, BEAMS),
    ("Phi", False, {}),
    ("MambaFor", False, {"num_beams": 2, "pad_token_id": 2, "early_stopping": "never"}),
    ("Bart", True, BEAMS | FORCED | {"no_repeat_ngram_size": 3}),
    ("Marian", True, BEAMS | {"renormalize_logits": True, **BANNED}),
]


@pytest.mark.parametrize(("family", "masked", "settings"), sampled(CASES, 5))
def test_the_tokens_are_those_of_generate(family, masked, settings):
    module = small(family, **settings)
    model = converted(module, MASKED if masked else None)
    assert model.inputs == (*MASKED[: 1 + masked], "max_new_tokens")
    shapes = [(1, 1, 1), (1, 1, 9), (4, 7, 2), (3, 12, 25), *[(1, 4, 20), (2, 5, 12)] * 3]
    for seed, (batch, length, count) in enumerate(shapes):
        assert_generates(model, module, prompts(batch, length, masked=masked, seed=seed), count)


@pytest.mark.parametrize("dtype", sampled([torch.bfloat16, torch.float16], 2))
def test_a_network_in_16_bits_gives_the_tokens_that_it_gives_in_float32(dtype):
    sizes = {"num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 1024}
    module = small("Llama", sizes, pad_token_id=2).to(dtype)
    before = {name: (x.dtype, x.data_ptr()) for name, x in module.state_dict().items()}
    model = converted(module)
    assert {name: (x.dtype, x.data_ptr()) for name, x in module.state_dict().items()} == before
    stored = sum(x.nbytes for x in model._program.weights.values())
    assert stored < 1.2 * sum(x.nbytes for x in module.parameters())
    assert_generates(model, module.float(), prompts(100, 4), 8)


def test_a_network_in_16_bits_is_compared_as_it_is_loaded(monkeypatch):
    module = small("Llama", {"num_hidden_layers": 1}, pad_token_id=2).bfloat16()
    generate = transformers.GenerationMixin.generate
    monkeypatch.setattr(
        transformers.GenerationMixin, "generate", lambda *x, **given: generate(*x, **given) + 1
    )
    with pytest.raises(ModelError, match="does not match its source"):
        converted(module)
    assert module.dtype == torch.bfloat16


@pytest.mark.parametrize("window", sampled([12, 10**6], 2))
def test_a_wide_window_of_attention_grows_in_place_as_a_cache_does(window, monkeypatch):
    emit, allocations = Context.emit, []

    def watched(n, statement):
        if isinstance(statement, Allocate) and n.depth:
            x = n.node.outputs[0]
            if x.dtype.kind == "f" and None in x.shape:  # It is as long as the text.
                allocations.append((n.node.op.name, statement.keeps))
        emit(n, statement)

    monkeypatch.setattr(Context, "emit", watched)
    module = small("Mistral", {"sliding_window": window, "num_hidden_layers": 1}, eos_token_id=None)
    module.generation_config.pad_token_id = None
    model = converted(module)
    assert allocations == [("recall", True)] * 2
    for length in (3, 20):
        assert_generates(model, module, prompts(2, length), 30)


SPEECH = {
    "lang_to_id": {"<|en|>": 30, "<|de|>": 31, "<|fr|>": 32},
    "task_to_id": {"transcribe": 33, "translate": 34},
    "no_timestamps_token_id": 39,
    "is_multilingual": True,
    "eos_token_id": 2,
    "pad_token_id": 2,
    "begin_suppress_tokens": [2],
}


def whisper(**settings):
    module = small("Whisper", {"max_target_positions": 24}, **SPEECH | settings)
    module.proj_out.weight.data[2] *= 2  # So that some rows end early.
    return module


def clips(count):
    return {
        "input_features": 4 * np.random.default_rng(count).normal(size=(count, 8, 12)).astype("f")
    }


@pytest.mark.parametrize(
    "settings",
    sampled(
        [
            {"forced_decoder_ids": [[1, None], [2, 33]], "suppress_tokens": [5, 6]},
            {"language": "German", "num_beams": 2, "num_return_sequences": 2},
            {"task": "translate", "pad_token_id": 0, "do_sample": True},
            {"forced_decoder_ids": [[1, 32], [2, 34], [3, 39]]},
        ],
        4,
    ),
)
def test_whisper_prompts_itself_and_gives_only_the_new_tokens(settings):
    module = whisper(**settings)
    model = converted(module)
    for batch, count in ((1, 1), (2, 7), (9, 20)):
        assert_generates(model, module, clips(batch), count)
    with pytest.raises(ModelError, match="max_new_tokens can be 20 at most"):
        model(**clips(1), max_new_tokens=21)


def test_whisper_is_refused_where_timestamps_would_make_it_listen_again():
    module = whisper(no_timestamps_token_id=20, lang_to_id={"<|en|>": 3}, language="en")
    module.generation_config.task_to_id = {"transcribe": 4}
    model, refusals = converted(module), []
    for clip in clips(12)["input_features"]:
        for count in (1, 2, 6):
            try:
                assert_generates(model, module, {"input_features": clip[None]}, count)
            except ModelError as error:
                refusals.append(str(error))
    assert 0 < len(refusals) <= 24
    assert all("segments by timestamps" in x for x in refusals)
