"""What is refused, and the ways in which a generating model is stored and shipped."""

import subprocess

import numpy as np
import pytest

import tensorarray
from tensorarray import ModelError
from tensorarray.cli import main
from tests.generation.small import MASKED, assert_generates, converted, prompts, small
from tests.support.sampling import sampled

SIZES = {"num_hidden_layers": 1, "max_position_embeddings": 12}
SCRIPT = f"""
from tests.generation.small import small
network = small("GPT2", {SIZES | {"hidden_size": 64, "vocab_size": 256}}, pad_token_id=2)
"""


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"do_sample": True, "typical_p": 0.5}, "typical_p = 0.5 is not supported"),
        ({"do_sample": True, "num_beams": 2}, "do_sample = True is not supported together"),
        ({"num_beams": 4, "num_beam_groups": 2}, "num_beam_groups"),
        ({"sequence_bias": [[[3], 1.0]]}, "sequence_bias"),
        ({"max_time": 0.0}, "max_time"),
        ({"stop_strings": ["."]}, "stop_strings"),
        ({"penalty_alpha": 0.6}, "penalty_alpha"),
        ({"cache_implementation": "quantized"}, "cache_implementation"),
        ({"return_dict_in_generate": True}, "return_dict_in_generate"),
        ({"do_sample": True, "temperature": 0.0}, "temperature must be above 0"),
        ({"num_return_sequences": 2}, "needs do_sample, or as many beams"),
        ({"num_beams": 10**9}, "num_beams must be 1 or more, up to the limit of 4,096"),
        ({"eos_token_id": "."}, "eos_token_id must hold token ids"),
    ],
)
def test_a_setting_that_we_lack_is_refused_by_name(settings, message):
    module = small("GPT2", SIZES)
    vars(module.generation_config).update(settings)
    with pytest.raises(ModelError, match=message):
        converted(module)


@pytest.mark.parametrize("name", ["return_timestamps", "no_speech_threshold", "unheard_of"])
def test_a_setting_of_whisper_that_we_lack_is_refused_by_name(name):
    with pytest.raises(ModelError, match=name):
        converted(small("Whisper", **{name: True}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["input_ids", "token_type_ids"]}, "token_type_ids"),
        ({"inputs": {"input_ids": "float32[?, ?]"}}, "must be int64"),
        ({"inputs": {"input_ids": "int64[?]"}}, "does not fit"),
        ({"outputs": ["logits"]}, "sequences"),
        ({"stream": {"input_ids": 1}}, "makes its own stream"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ModelError, match=message):
        converted(small("GPT2", SIZES), **options)


@pytest.mark.parametrize("family", sampled(["Mixtral", "Mamba2"], 2))
def test_a_model_that_does_not_stream_is_refused(family):
    with pytest.raises(ModelError, match=r"cannot generate a token at a time: .* node"):
        converted(small(family, {"num_hidden_layers": 1}))


def test_a_converted_folder_generates_and_refuses_bad_calls(tmp_path):
    module = small("Llama", SIZES, eos_token_id=None, top_p=0.5, typical_p=0.5, do_sample=None)
    tensorarray.convert(module, tmp_path / "llama", MASKED, signature="generate", replaceable=True)
    model, given = tensorarray.load(tmp_path / "llama", trust=True), prompts(2, 5, masked=True)
    ids, mask = given.values()
    for arguments, message in [
        ((ids, mask, 9), "longest position, 12"),
        ((ids, mask, 2**63 - 1), "longest position, 12"),
        ((np.ones((1, 13), int), np.ones((1, 13), int), 1), "longest position, 12"),
        ((ids, mask, 0), "max_new_tokens must be 1 or more"),
        ((ids[:, :0], mask[:, :0], 1), "the input is empty"),
        ((ids, mask[:, 1:], 1), "attention_mask must have"),
        ((ids + 40, mask, 1), "out of"),
    ]:
        with pytest.raises(tensorarray.TensorArrayError, match=message):
            model(*arguments)
    before = assert_generates(model, module, given, 8)
    module.lm_head.weight.data *= -1
    model.weights = {name: x.numpy() for name, x in module.state_dict().items()}
    assert (assert_generates(model, module, given, 8) != before).any()


def test_the_command_exports_narrow_weights_for_c(tmp_path, capsys):
    (tmp_path / "net.py").write_text(SCRIPT)
    folder = tmp_path / "talk"
    options = ["--trust", "--signature", "generate", "--weight-dtype", "int8", "-o", str(folder)]
    assert main(["export", f"{tmp_path / 'net.py'}:network", *options]) == 0
    said = "".join(capsys.readouterr())
    # A layer and the one tied table, at 8.5 bits each, and the small vectors.
    assert 0.06 < float(said.partition("now take ")[2].split()[0]) < 0.08
    command = ["cc", "example.c", "libtalk.so", "-Wl,-rpath,.", "-lm", "-o", "../run"]
    subprocess.run(command, cwd=folder, check=True)
    assert subprocess.check_output("../run", cwd=folder, text=True) == "the outputs match\n"
