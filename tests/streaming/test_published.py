"""Published architectures, unchanged, as streams."""

import numpy as np
import pytest
import torch

import tensorarray
from tests.frontends.torch.test_transformers import ARCHITECTURES, MASKED, built, transformers
from tests.support.compare import assert_native
from tests.support.corpus import load_case, needs_corpus
from tests.support.pieces import assert_streams, in_pieces
from tests.support.sampling import sampled

RANDOM = np.random.default_rng(0)
# One sorts the whole clip's tokens by their experts, and one multiplies all its chunks in pairs.
REFUSED = {"MixtralForCausalLM": "mixes steps", "Mamba2ForCausalLM": "two time axes"}
DECODERS = [
    x for x in ARCHITECTURES if x.endswith(("CausalLM", "LMHeadModel")) and x not in REFUSED
]


@needs_corpus
def test_a_trained_audio_effect():
    path, _, (x,), (expected,) = load_case("nafx_tcn")
    model = tensorarray.load(path, stream={"input": 2})
    assert_native(model)
    assert model.delay == x.shape[2] - expected.shape[2]
    assert_streams(model, {"input": x}, {"input": 2}, expected, [2], tolerance=1e-4)


@pytest.mark.parametrize("name", sampled(DECODERS, 6))
def test_a_language_model_takes_a_token_at_a_time(name):
    module, inputs = built(name)
    axes, batches = dict.fromkeys(inputs, 1), (1, 2)
    if "Rwkv" in name:  # Its own code broadcasts a batch of single tokens against itself.
        inputs, batches = {"input_ids": "int64[1, ?]"}, (1,)
    model = tensorarray.load(module, inputs, ["logits"], stream=axes)
    assert_native(model)
    assert model.delay == 0
    for batch in batches:
        given = {"input_ids": RANDOM.integers(3, 40, (batch, 13))}
        if inputs == MASKED:
            given["attention_mask"] = (np.arange(13) != 2 + np.arange(batch)[:, None]).astype(int)
        with torch.no_grad():
            expected = module(**{key: torch.from_numpy(x) for key, x in given.items()})[0].numpy()
        tokens = [call[0] for call in in_pieces(model, given, axes, range(1, 14))]
        assert [x.shape[1] for x in tokens] == [1] * 13 + [0]
        np.testing.assert_allclose(np.concatenate(tokens, 1), expected, 0, 1e-4)
        assert_streams(model, given, axes, expected, [1], tolerance=1e-4)


@pytest.mark.parametrize("name", sampled([*REFUSED], 2))
def test_a_decoder_that_works_on_the_whole_clip_at_once_is_refused(name):
    module, inputs = built(name)
    with pytest.raises(tensorarray.ModelError, match=REFUSED[name]):
        tensorarray.load(module, inputs, ["logits"], stream={"input_ids": 1})


def test_an_encoder_that_attends_both_ways_is_refused():
    module, inputs = built("BertModel")
    with pytest.raises(tensorarray.ModelError, match="cannot run as a stream"):
        tensorarray.load(module, inputs, stream=dict.fromkeys(inputs, 1))


def shaken(module):
    torch.manual_seed(0)
    with torch.no_grad():
        for x in (*module.parameters(), *(x for x in module.buffers() if x.ndim == 2)):
            x += 0.2 * torch.randn_like(x)
    return module.eval()


def test_hifi_gan():
    settings = {"upsample_rates": [4, 2], "upsample_kernel_sizes": [8, 4]}
    settings |= {"resblock_kernel_sizes": [3, 7], "resblock_dilation_sizes": [[1, 3], [1, 3]]}
    config = transformers.SpeechT5HifiGanConfig(
        model_in_dim=5, upsample_initial_channel=8, **settings
    )
    module = shaken(transformers.SpeechT5HifiGan(config))
    model = tensorarray.load(module, {"spectrogram": (None, 5)}, stream={"spectrogram": 0})
    assert_native(model)
    for length in (1, 30):
        x = RANDOM.normal(size=(length, 5)).astype(np.float32)
        expected = module(torch.from_numpy(x)).detach().numpy()
        assert_streams(model, {"spectrogram": x}, {"spectrogram": 0}, expected, [0], tolerance=1e-4)


@pytest.mark.parametrize("part", sampled(["whole", "encoder", "decoder", "not causal"], 4))
def test_encodec(part):
    settings = {"num_filters": 4, "hidden_size": 8, "codebook_size": 16, "codebook_dim": 8}
    settings |= {"upsampling_ratios": [4, 2], "sampling_rate": 1600, "target_bandwidths": [1.6]}
    config = transformers.EncodecConfig(use_causal_conv=part != "not causal", **settings)
    module = shaken(transformers.EncodecModel(config))
    module = getattr(module, part, module)
    name = "hidden_states" if part in ("encoder", "decoder") else "input_values"
    channels = 8 if part == "decoder" else 1
    model = tensorarray.load(module, {name: (1, channels, None)}, stream={name: 2})
    assert_native(model)
    for seed, length in enumerate((1, 5, 50, 96, 131)):
        x = RANDOM.normal(size=(1, channels, length)).astype(np.float32)
        with torch.no_grad():
            expected = module(torch.from_numpy(x))
        time = [2] if name == "hidden_states" else [3, 2]
        assert_streams(model, {name: x}, {name: 2}, expected, time, seed=seed, tolerance=1e-4)
