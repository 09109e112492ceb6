"""Small random configurations of published architectures, unchanged and with free lengths."""

import os

import numpy as np
import pytest
import torch

import tensorarray
from tests.support.compare import assert_native
from tests.support.imports import import_transformers

transformers = import_transformers()

SMALL = {
    **{"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2},
    **{"intermediate_size": 24, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2},
}
GROUPED = SMALL | {"num_key_value_heads": 1, "head_dim": 8}
EXPERTS = GROUPED | {"num_experts_per_tok": 2}
PAIRED = {
    **{"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 24},
    **{"decoder_ffn_dim": 24, "encoder_attention_heads": 2, "decoder_attention_heads": 2},
}
PAIRED_TEXT = PAIRED | {"vocab_size": 40, "pad_token_id": 0, "decoder_start_token_id": 1}
T5 = {"vocab_size": 40, "d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2}
WAVES = SMALL | {
    **{"conv_dim": (8, 8), "conv_stride": (3, 2), "conv_kernel": (5, 3)},
    **{"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2},
}
MAMBA = {"vocab_size": 40, "hidden_size": 16, "state_size": 4, "num_hidden_layers": 2}
SERIES = {"num_input_channels": 3, "context_length": 16, "patch_length": 4, "patch_stride": 4}

IDS = {"input_ids": "int64[?, ?]"}
MASKED = {"input_ids": "int64[batch, time]", "attention_mask": "int64[batch, time]"}
BOTH = {"input_ids": "int64[batch, ?]", "decoder_input_ids": "int64[batch, ?]"}
SOUND = {"input_values": "float32[?, ?]"}
PAST = {"past_values": "float32[?, 16, 3]"}

ARCHITECTURES = {
    "GPT2LMHeadModel": (SMALL, IDS),
    "GPTNeoXForCausalLM": (SMALL, IDS),
    "GPTJForCausalLM": (SMALL | {"rotary_dim": 4}, IDS),
    "OPTForCausalLM": (SMALL | {"ffn_dim": 24, "word_embed_proj_dim": 16}, IDS),
    "BloomForCausalLM": (SMALL, IDS),
    "FalconForCausalLM": (SMALL, IDS),
    "LlamaForCausalLM": (GROUPED, MASKED),
    "MistralForCausalLM": (GROUPED | {"sliding_window": 4}, IDS),
    "Qwen3ForCausalLM": (GROUPED, IDS),
    "Gemma2ForCausalLM": (GROUPED | {"sliding_window": 4}, IDS),
    "PhiForCausalLM": (SMALL, IDS),
    "MixtralForCausalLM": (EXPERTS | {"num_local_experts": 4}, IDS),
    "BertModel": (SMALL, MASKED),
    "RobertaModel": (SMALL, MASKED),
    "DistilBertModel": (SMALL | {"hidden_dim": 24}, MASKED),
    "DebertaV2Model": (SMALL, MASKED),
    "ModernBertModel": (
        SMALL | {"cls_token_id": 1, "sep_token_id": 2, "local_attention": 4},
        MASKED,
    ),
    "T5ForConditionalGeneration": (T5, BOTH),
    "BartForConditionalGeneration": (PAIRED_TEXT, BOTH),
    "MarianMTModel": (PAIRED_TEXT, BOTH),
    "MambaForCausalLM": (MAMBA, IDS),
    "FalconMambaForCausalLM": (MAMBA, IDS),
    "Mamba2ForCausalLM": (
        MAMBA | {"num_heads": 4, "head_dim": 8, "n_groups": 1, "chunk_size": 4},
        IDS,
    ),
    "RwkvForCausalLM": (SMALL | {"attention_hidden_size": 16}, IDS),
    "WhisperForConditionalGeneration": (
        PAIRED_TEXT | {"num_mel_bins": 8, "max_source_positions": 6},
        {"input_features": "float32[batch, 8, 12]", "decoder_input_ids": "int64[batch, ?]"},
    ),
    "Wav2Vec2ForCTC": (WAVES, SOUND),
    "HubertModel": (WAVES, SOUND),
    "WavLMModel": (WAVES, SOUND),
    "ParakeetEncoder": (
        SMALL | {"num_mel_bins": 16, "subsampling_conv_channels": 4},
        {"input_features": "float32[?, ?, 16]"},
    ),
    "PatchTSTForPrediction": (
        SERIES | {"d_model": 16, "ffn_dim": 24, "num_hidden_layers": 1},
        PAST,
    ),
    "PatchTSMixerForPrediction": (SERIES | {"d_model": 8, "num_layers": 1}, PAST),
}
USUAL = ("GPT2LM", "Llama", "T5", "MambaFor", "Rwkv", "Parakeet")


def built(name):
    torch.manual_seed(0)
    kind, (settings, inputs) = getattr(transformers, name), ARCHITECTURES[name]
    module = kind(kind.config_class(**settings)).eval()
    with torch.no_grad():  # Many start so small that a wrong position would not show.
        for weight in module.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return module, inputs


def made_up(inputs, batch, length):
    def tensor(name, type_):
        dims = type_.partition("[")[2].rstrip("]").split(", ")
        own = (
            length * (9 if "float" in type_ else 1)
            + 2 * name.startswith("decoder")
            + 11 * ("values" in name)
        )
        shape = [batch, *(int(x) if x.isdigit() else own for x in dims[1:])]
        if name == "attention_mask":
            return (torch.arange(length) < length - torch.arange(batch)[:, None] % length).long()
        return torch.randint(3, 40, shape) if "int" in type_ else torch.randn(shape)

    return {name: tensor(name, type_) for name, type_ in inputs.items()}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_against_eager(name, jit=True):
    if not name.startswith(USUAL) and not os.environ.get("TEST_EVERYTHING"):
        pytest.skip("set TEST_EVERYTHING=1")
    module, inputs = built(name)
    model = tensorarray.load(module, inputs, jit=jit)
    if jit:
        assert_native(model)
    for batch, length in ((1, 1), (2, 5), (3, 22)):
        given = made_up(inputs, batch, length)
        with torch.no_grad():
            expected = module(**given)[0].numpy()
        actual = model.run({key: x.numpy() for key, x in given.items()})[model.outputs[0]]
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())
