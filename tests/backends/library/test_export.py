"""Exported libraries, from C, C++ and Python, on this CPU and under qemu."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorarray
from tensorarray.backends.library import linking
from tensorarray.cli import main
from tensorarray.targets import ARCHITECTURE
from tests.support.compare import assert_same
from tests.support.libraries import STATIC, build, needs_cc, run
from tests.support.onnx import open_session, parse
from tests.support.sound import babble
from tests.support.streams import INPUTS, expected, scripted

pytestmark = needs_cc
HERE, EXAMPLES = Path(__file__).parent, Path(__file__).parents[3] / "examples"


def needs(*programs):
    is_ready = ARCHITECTURE == "x86_64" and all(map(shutil.which, programs))
    return pytest.mark.skipif(not is_ready, reason=f"needs {programs} on x86-64")


def ragged(sizes):
    pieces = []
    for size in sizes:
        pieces.append(torch.arange(int(size)))
    return torch.cat(pieces)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("libraries")
    tensorarray.export(scripted(), root / "stream", INPUTS)
    tensorarray.export(torch.jit.script(ragged), root / "ragged", {"sizes": "int64[?]"})
    return root


@pytest.mark.parametrize("name", ["stream", "ragged"])
def test_the_example_is_c_and_cpp_and_needs_only_the_c_library(root, name):
    for compiler in (["cc", "-std=c99"], ["c++", "-x", "c++"]):
        assert run(build(root / name, *compiler)) == "the outputs match\n"
    run("cc", "example.c", f"lib{name}.so", "-Wl,-rpath,.", "-o", "../a", cwd=root / name)
    run("../a", cwd=root / name)
    dynamic = run("readelf", "-dW", "--dyn-syms", root / name / f"lib{name}.so")
    assert all(
        re.match("libc|libm|libpthread|ld-", x) for x in re.findall(r"NEEDED.*\[(.*)]", dynamic)
    )
    assert all(x.startswith(name) for x in re.findall(r"GLOBAL +DEFAULT +\d+ (\S+)", dynamic))


def test_the_example_notices_a_wrong_output(root, tmp_path):
    folder = shutil.copytree(root / "stream", tmp_path / "stream")
    text = (folder / "example.c").read_text()
    (folder / "example.c").write_text(text.replace("expected0[] = {\n    ", "expected0[] = {1 + "))
    assert subprocess.run([build(folder)], capture_output=True).returncode == 1


def test_bad_use_and_real_time_under_address_sanitizer(root):
    options = ["-fsanitize=address", "-Wl,--wrap=malloc,--wrap=calloc", "-Istream", "-Iragged"]
    libraries = ["stream/libstream.a", "ragged/libragged.a", *STATIC]
    run("cc", "-g", *options, HERE / "abuse.c", *libraries, "-o", "abuse", cwd=root)
    assert_same(np.array(run(root / "abuse"), np.float32), expected()[0][1], 1e-3)


ALONE = """
import json, pickle, sys
sys.modules.update(dict.fromkeys(["tensorarray", "numba", "llvmlite", "torch"]))
from ragged import model as ragged
from stream import model
assert ragged([2, 0, 3]).tolist() == [0, 1, 0, 1, 2]
first = model([1, 2, 3, 9], 0.5)[0]
others, state = [model.clone(), pickle.loads(pickle.dumps(model)), model], model.state
for wrong, error in [([10], IndexError), ([[1]], ValueError), ([0.5], TypeError)]:
    try:
        model(wrong, 1)
        sys.exit(wrong)
    except error:
        pass
model.set_threads(2), model.reset()
model.state = state
print(json.dumps([x.tolist() for x in (first, *(m(gain=2, tokens=[4])[0] for m in others))]))
"""


def test_the_package_needs_numpy_alone(root):
    first, *seconds = json.loads(run(sys.executable, "-B", "-c", ALONE, cwd=root))
    assert_same(np.float32(first), expected()[0][0], 1e-3)
    for second in seconds:
        assert_same(np.float32(second), expected()[1][0], 1e-3)


@needs("qemu-x86_64")
@pytest.mark.parametrize("cpu", ["Nehalem", "Haswell"])
def test_older_cpus(root, cpu):
    for name in ("stream", "ragged"):
        run("qemu-x86_64", "-cpu", cpu, build(root / name))


AGAINST_PYTORCH = """
#include <stdio.h>
#include "stream.h"
int main(void) {
    stream_model *model; stream_outputs out; int64_t tokens[] = {1, 2, 3, 9}; double gain = 0.5;
    if (stream_create(&model) || stream_set_threads(model, 2)) return 1;
    if (stream_run(model, tokens, 4, &gain, &out)) return 1;
    for (int k = 0; k < 4 * 24; k++) printf("%.9g ", out.output_0[k]);
}
"""


@needs("qemu-aarch64", "aarch64-linux-gnu-gcc")
def test_aarch64(tmp_path):
    compiler, qemu = "aarch64-linux-gnu-gcc", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    tensorarray.export(scripted(), folder := tmp_path / "stream", INPUTS, targets="aarch64")
    (folder / "main.c").write_text(AGAINST_PYTORCH)
    run(compiler, "main.c", "libstream.so", "-Wl,-rpath,.", "-o", "../main", cwd=folder)
    values = np.float32(run(*qemu, "../main", cwd=folder).split())
    assert_same(values, expected()[0][0].ravel(), 1e-3)
    source, inputs = torch.jit.script(ragged), {"sizes": "int64[?]"}
    tensorarray.export(source, tmp_path / "ragged", inputs, targets="aarch64")
    run(*qemu, build(tmp_path / "ragged", compiler))


def test_names_stay_text_and_the_command_checks_the_library(tmp_path, capsys, monkeypatch):
    import onnx

    names = ["*/ int\n#error", "class", "x", "x_dim0", "??/"]
    types = ["float[N]", "float16[2]", "bool", "int64[1]", "double[N,M]"]
    ports = [",".join(f"{kind} {side}{k}" for k, kind in enumerate(types)) for side in "io"]
    nodes = " ".join(f"o{k} = Identity(i{k})" for k in range(5))
    model = parse(f"g ({ports[0]}) => ({ports[1]}) {{ {nodes} }}")
    for name, node, given, taken in zip(
        names, model.graph.node, model.graph.input, model.graph.output
    ):
        given.name = node.input[0] = name
        taken.name = node.output[0] = name + "\\"
    onnx.save(model, path := tmp_path / "model.onnx")
    monkeypatch.setattr(shutil, "which", lambda _: None)  # So Zig's linker is used.
    command = ["export", str(path), "-o", str(tmp_path / "odd"), "--check"]
    assert (main(command), main(command), main([*command, "--force"])) == (0, 1, 0)
    assert "check passed" in capsys.readouterr().out
    run(build(tmp_path / "odd", "c++", "-x", "c++"))


def test_what_cannot_be_exported_is_named_and_nothing_is_left(tmp_path, monkeypatch):
    strings = parse("g (string[N] x) => (string[M] y) { y = Concat<axis=0>(x, x) }")
    pieces = parse("g (float[N] x) => (seq(float[]) y) { y = SplitToSequence(x) }")
    for source, name, options, text in [
        (strings, "a", {}, "concat.*strings"),
        (pieces, "a", {}, "'y' is a list"),
        (strings, "my-model", {}, "letters"),
        (strings, "a", {"targets": ["aarch64", "x86-64-v3"]}, "one architecture"),
    ]:
        with pytest.raises(tensorarray.ModelError, match=text):
            tensorarray.export(source, tmp_path / name, **options)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setattr(linking.importlib.util, "find_spec", lambda _: None)
    with pytest.raises(tensorarray.ModelError, match=r"pip install ziglang.*cc"):
        tensorarray.export(strings, tmp_path / "a")
    assert not any(tmp_path.iterdir())


def test_the_wav_example_hears_what_onnxruntime_hears(tmp_path):
    if (package := importlib.util.find_spec("silero_vad")) is None:
        pytest.skip("needs silero-vad")
    source, text = (
        Path(package.origin).parent / "data" / "silero_vad.onnx",
        EXAMPLES / "stream_wav.c",
    )
    options = re.search(r"-o vad (.*)", text.read_text())[1].split()
    assert main(["export", str(source), "-o", str(tmp_path / "vad"), *options, "--check"]) == 0
    run("cc", "-Wall", "-Werror", text, "-Ivad", "vad/libvad.a", *STATIC, "-o", "a", cwd=tmp_path)
    samples = np.int16(np.pad(babble(6), 8192) * 20_000)
    with wave.open(str(tmp_path / "sound.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    session, state, lines = open_session(source), np.zeros((2, 1, 128), np.float32), []
    sound = np.pad(samples / np.float32(32768), (64, 0))
    for at in range(0, len(samples) - 511, 512):
        feeds = {"input": sound[None, at : at + 576], "state": state, "sr": np.array(16_000)}
        chance, state = session.run(None, feeds)
        if (chance.item() > 0.5) != len(lines) % 2:
            lines.append(f"{at / 16_000:.3f} s: {'silence' if len(lines) % 2 else 'speech'}")
    assert run(tmp_path / "a", tmp_path / "sound.wav").splitlines() == lines != []
