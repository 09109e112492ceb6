"""Decoders from transformers' own objects, in each `weight_dtype`, on one thread and on two."""

import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import numba
import numpy as np
import pytest
import torch

import tensorarray
from tests.support.imports import import_transformers
from tests.support.sound import babble

from . import llama
from .processes import new_folder, process
from .race import OURS, Race, entries, figure, run
from .runtimes import THREADS

TOKENS = 32
STREAMS = 6
TRAINED = {"SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct", "distilgpt2": "distilbert/distilgpt2"}
# The needed and hoped-for ratios to our own float32.
GAINS = {"float16": (1.7, 1.9), "int8": (2.8, 3.4), "int4": (4, 5.5)}
FLOAT32 = "our float32"
PROMPTS = """The best way to run a model with a loop in it is
Once the rain had stopped, the children
In 1815, the eruption of a volcano
To bake bread without yeast, first
The committee said on Tuesday that it
A prime number is a number that
She opened the letter and found
The difference between a river and a canal
When a battery is charged, its
My grandfather kept bees, and every spring
The old harbour is best reached by
def mean(values):""".splitlines()


def loaded(module, inputs):
    return tensorarray.load(module, inputs | {"max_new_tokens": "int64[]"}, signature="generate")


def decoding(model, weight_dtype, threads):
    """Return a function from an input and a count to the tokens."""
    return tensorarray.load(model, weight_dtype=weight_dtype, threads=threads)


class LanguageModel:
    """It never ends its text, so that every entrant makes as many tokens."""

    def __init__(self, name):
        hub = import_transformers()
        self.module = hub.AutoModelForCausalLM.from_pretrained(TRAINED[name], dtype=torch.float32)
        self.module.generation_config = hub.GenerationConfig(pad_token_id=0)
        self.module.config.eos_token_id = None
        tokenizer = hub.AutoTokenizer.from_pretrained(TRAINED[name])
        self.prompts = [tokenizer(text, return_tensors="np").input_ids for text in PROMPTS]
        self.model = loaded(self.module, {"input_ids": "int64[1, ?]"})
        self.file = new_folder() / "f16.gguf"
        llama.write_float16(self.module, self.file)
        self.ours = lru_cache(None)(partial(decoding, self.model))
        self._files = lru_cache(None)(partial(llama.quantised, self.file))

    def peer(self, weight_dtype, threads):
        return llama.greedy(self._files(weight_dtype), threads)

    def agreement(self, generate, prompts):
        """Return the share of its tokens that float32 would have chosen after the same text."""
        matches = []
        for prompt in prompts:
            text, start = generate(prompt, TOKENS), prompt.shape[1]
            with torch.no_grad():
                chosen = self.module(torch.from_numpy(text)).logits.argmax(-1).numpy()
            matches.append(chosen[0, start - 1 : -1] == text[0, start:])
        return np.mean(matches)


language_model = lru_cache(1)(LanguageModel)


def in_float32(name, threads):
    own = language_model(name)
    prompt = own.prompts[0]

    def generate():
        torch.set_num_threads(threads)
        return own.module.generate(torch.from_numpy(prompt), max_new_tokens=TOKENS).numpy()

    ours = partial(own.ours(None, threads), prompt, TOKENS)
    return generate(), {OURS: ours, "transformers": generate}


def narrow(name, weight_dtype, threads):
    """Each entrant rounds in its own way, so float32 need only agree with most of its text."""
    own = language_model(name)
    entrants = {
        FLOAT32: own.ours(None, threads),
        OURS: own.ours(weight_dtype, threads),
        f"llama.cpp {llama.TYPES[weight_dtype]}": own.peer(weight_dtype, threads),
    }
    assert all(own.agreement(x, own.prompts[:1]) > 0.5 for x in entrants.values())
    prompt = own.prompts[0]
    works = {key: lambda x=x: x(prompt, TOKENS).shape[1] for key, x in entrants.items()}
    return prompt.shape[1] + TOKENS, works


def races_of(name):
    for suffix, threads in THREADS.items():
        prepare = partial(in_float32, name, threads)
        title = f"{name}, float32{suffix}"
        table = "decoders" if name == "SmolLM2" or threads == 2 else None
        yield Race(title, ("transformers",), prepare, {"": (1.5, None)}, table=table)
        for weight_dtype, gain in GAINS.items():
            yield Race(
                f"{name}, {weight_dtype}{suffix}",
                (f"llama.cpp {llama.TYPES[weight_dtype]}", FLOAT32),
                partial(narrow, name, weight_dtype, threads),
                {"llama.cpp": (1, 1.4), FLOAT32: gain},
                table=table,
            )


def least_seconds(work):
    return min(timeit.repeat(work, number=1, repeat=3))


@numba.njit(nogil=True)
def read_streams(words):
    """A core reads fastest from several long streams at once."""
    total = np.uint64(0)
    for k in range(words.shape[1]):
        for stream in range(STREAMS):
            total |= words[stream, k]
    return total


@lru_cache(None)
def bandwidth(threads):
    """Return the bytes a second that these threads read from 1 GiB."""
    words = np.ones((threads, STREAMS, 2**27 // (threads * STREAMS) - 72), np.uint64)
    with ThreadPoolExecutor(threads) as pool:
        return words.nbytes / least_seconds(lambda: list(pool.map(read_streams, words)))


def shares_of_bandwidth(name):
    own, parts = language_model(name), []
    for threads in THREADS.values():
        shares = []
        for weight_dtype in (None, *GAINS):
            model = own.ours(weight_dtype, threads)
            size = sum(x.nbytes for x in model._program.weights.values())
            size = size if weight_dtype else 4 * own.module.num_parameters()
            long, short = (
                least_seconds(partial(model, own.prompts[0], k)) for k in (1 + TOKENS, 1)
            )
            shares.append(f"{size * TOKENS / (long - short) / bandwidth(threads):.0%}")
        parts.append(f"{', '.join(shares)} of the memory's {bandwidth(threads) / 1e9:.0f} GB/s")
    return (
        f"After the prompt, {name} reads its float32, float16, int8 and int4 weights at {parts[0]} "
        f"on one thread, and at {parts[1]} on two."
    )


def agreements(name):
    own, parts = language_model(name), []
    for weight_dtype, kind in llama.TYPES.items():
        pair = own.ours(weight_dtype, 2), own.peer(weight_dtype, 2)
        ours, theirs = (own.agreement(x, own.prompts) for x in pair)
        parts.append(f"{ours:.0%} in {weight_dtype} (llama.cpp's {kind}, {theirs:.0%})")
    count = len(PROMPTS) * TOKENS
    return (
        f"Of {count} tokens that {name} chose, these shares are the ones that float32 would have "
        f"chosen: {', '.join(parts)}."
    )


def first_token(name):
    own, parts = language_model(name), []
    prompt = own.prompts[0]
    for weight_dtype in (None, "int8"):
        folder = new_folder()
        tensorarray.convert(own.model, folder / "net", weight_dtype=weight_dtype)
        start = process(f"from net import model; print(model({prompt.tolist()}, 1)[0, -1])", folder)
        assert start() == own.ours(weight_dtype, 2)(prompt, 1)[0, -1]
        parts.append(f"{least_seconds(start):.2f} s in {weight_dtype or 'float32'}")
    return f"A new process has a converted {name}'s first token after {' and '.join(parts)}."


@entries(list(races_of("SmolLM2")))
def test_smollm2(benchmark, race, entrant):
    run(benchmark, race, entrant)


@pytest.mark.published
@pytest.mark.parametrize("measure", [agreements, shares_of_bandwidth, first_token])
def test_smollm2_figure(benchmark, measure):
    figure(benchmark, "decoders", partial(measure, "SmolLM2"))


@entries(list(races_of("distilgpt2")))
def test_distilgpt2(benchmark, race, entrant):
    run(benchmark, race, entrant)


@pytest.mark.parametrize("measure", [agreements, shares_of_bandwidth])
def test_distilgpt2_figure(benchmark, measure):
    figure(benchmark, "decoders", partial(measure, "distilgpt2"))


def for_ctranslate2(name):
    from ctranslate2.converters import TransformersConverter

    return TransformersConverter(name).convert(str(new_folder() / "net"), quantization="int8")


@lru_cache(1)
def whisper_tiny():
    hub, name = import_transformers(), "openai/whisper-tiny"
    module = hub.WhisperForConditionalGeneration.from_pretrained(name)
    rules = module.generation_config
    rules.update(language="en", task="transcribe", forced_decoder_ids=None)
    rules.suppress_tokens = [*rules.suppress_tokens, rules.eos_token_id]
    task = rules.lang_to_id["<|en|>"], rules.task_to_id["transcribe"]
    prompt = [rules.decoder_start_token_id, *task, rules.no_timestamps_token_id]
    extract = hub.WhisperFeatureExtractor.from_pretrained(name)
    features = extract(babble(), sampling_rate=16_000, return_tensors="np").input_features
    model = loaded(module, {"input_features": features.shape})
    return model, for_ctranslate2(name), features, prompt, rules.suppress_tokens


def speech(threads):
    """Both make `TOKENS` tokens, whose number is checked."""
    import ctranslate2

    model, folder, features, prompt, suppressed = whisper_tiny()
    ours = decoding(model, "int8", threads)
    peer = ctranslate2.models.Whisper(folder, intra_threads=threads)
    # It stops at half of `max_length`.
    settings = {"beam_size": 1, "max_length": 2 * TOKENS, "suppress_tokens": suppressed}

    def theirs():
        view = ctranslate2.StorageView.from_array(features)
        return len(peer.generate(view, [prompt], **settings)[0].sequences_ids[0])

    return TOKENS, {OURS: lambda: ours(features, TOKENS).shape[1], "CTranslate2": theirs}


@lru_cache(1)
def t5_small():
    hub, name = import_transformers(), "google-t5/t5-small"
    module = hub.T5ForConditionalGeneration.from_pretrained(name)
    module.generation_config.update(num_beams=4)
    model = loaded(module, {"input_ids": "int64[1, ?]"})
    return model, for_ctranslate2(name), hub.AutoTokenizer.from_pretrained(name), module


def translation(threads):
    """Both must give the sentence that transformers gives."""
    import ctranslate2

    model, folder, tokenizer, module = t5_small()
    ours, peer = (
        decoding(model, "int8", threads),
        ctranslate2.Translator(folder, intra_threads=threads),
    )
    text = "translate English to German: The house is small, but the garden is very large."
    ids = tokenizer(text, return_tensors="np").input_ids
    words = [tokenizer.convert_ids_to_tokens(ids[0])]

    def theirs():
        (result,) = peer.translate_batch(words, beam_size=4, max_decoding_length=TOKENS)
        return np.array(tokenizer.convert_tokens_to_ids(result.hypotheses[0]))

    expected = module.generate(torch.from_numpy(ids), max_new_tokens=TOKENS).numpy()[0, 1:-1]
    return expected, {OURS: lambda: ours(ids, TOKENS)[0, 1:-1], "CTranslate2": theirs}


def unused_positions():
    """The two models differ only in the length of their table of positions."""
    hub, works = import_transformers(), {}
    config = partial(hub.GPT2Config, vocab_size=1000, n_embd=128, n_layer=4, n_head=4)
    long, short = (hub.GPT2LMHeadModel(config(n_positions=k)).eval() for k in (2048, 64))
    weights = long.state_dict()
    short.load_state_dict(weights | {"transformer.wpe.weight": long.transformer.wpe.weight[:64]})
    prompt = np.arange(8)[None]
    for entrant, module in ((OURS, long), ("64 positions", short)):
        module.generation_config = hub.GenerationConfig(pad_token_id=0)
        works[entrant] = partial(loaded(module, {"input_ids": "int64[1, ?]"}), prompt, TOKENS)
    return long.generate(torch.from_numpy(prompt), max_new_tokens=TOKENS).numpy(), works


def gru(weight_dtype):
    torch.manual_seed(0)
    layer, x = torch.nn.GRU(64, 256).eval(), torch.randn(200, 1, 64)
    model = tensorarray.load(layer, {"input": (None, 1, 64)}, threads=1)
    own = tensorarray.load(model, weight_dtype=weight_dtype, threads=1)
    expected, x = layer(x)[0].detach().numpy(), x.numpy()
    return expected, {OURS: lambda: own(x)[0], FLOAT32: lambda: model(x)[0]}


OTHERS = [
    *(
        Race(f"{name}{suffix}", ("CTranslate2",), partial(work, n), {"": (1, 2)}, table="decoders")
        for name, work in (("whisper-tiny, int8", speech), ("t5-small, 4 beams, int8", translation))
        for suffix, n in THREADS.items()
    ),
    *(
        Race(
            f"GRU, 256 units, {x}", (FLOAT32,), partial(gru, x), {"": (1.3, 1.8)}, most, "decoders"
        )
        for x, most in (("float16", 2e-3), ("bfloat16", 1e-2))
    ),
    Race("40 of 2,048 positions in use", ("64 positions",), unused_positions, {"": (0.95, None)}),
]


@entries(OTHERS)
def test_other(benchmark, race, entrant):
    run(benchmark, race, entrant)
