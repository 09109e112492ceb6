"""What a user waits for: from the start of a process to its first answer, with no cache."""

import time
from functools import partial
from itertools import pairwise

import numpy as np
import pytest

import tensorarray
from tests.support.onnx import normal, parse

from .catalogue import FLOAT, PIPER
from .downloads import silero
from .processes import (
    answer,
    new_folder,
    onnxruntime_opening,
    process,
    process_after,
    stored_inputs,
)
from .race import OURS, Race, entries, figure, run
from .release import FIRST, LAST, release

X86 = ["x86-64-v2", "x86-64-v3", "x86-64-v4"]
BASICS = """
import tensorarray as t
a = t.TensorArray().append(np.ones(3)).write(0, np.ones(3)).insert(0, np.ones(3))
a = a.extend(np.ones((2, 3))).scatter([1], np.ones((1, 3))).pop()[0].erase(0).resize(2)[[1, 0]]
a.read(0), a.gather([0]), a.concat(), a.pad(), t.stack([a[0]] * 2), t.split(a.stack(), [1, 1])
print(t.unstack(a.stack(), 1).stack().sum())
"""
LOOP = """
import numba
{}
@numba.njit
def squares(n):
    a = {}
    for i in range(n):
        {}
    return {}
print(squares(4).sum())
"""


def basics():
    return 6, {OURS: process(BASICS), "import numba": process("import numba; print(6)")}


def append_loop():
    ours = (
        "from tensorarray import TensorArray",
        "TensorArray()",
        "a = a.append(i * i)",
        "a.stack()",
    )
    listed = LOOP.format("", "[]", "a.append(i * i)", "np.array(a)")
    return 14, {OURS: process(LOOP.format(*ours)), "a list": process(listed)}


def loading(path, arrays, **options):
    opening = f"import tensorarray; model = tensorarray.load('{path}', **{options})"
    return answer(opening, stored_inputs(arrays))


def compiling(entry, peer):
    path, arrays = entry.file(), entry.arrays()
    ours = loading(path, arrays)
    theirs = process(answer(onnxruntime_opening(path), stored_inputs(arrays)))
    return theirs(), {
        OURS: process(ours),
        peer: theirs if peer == "onnxruntime" else process(ours, release(peer)),
    }


def exporting(entry):
    """The library is called once, to show that it is right."""
    path, inputs = entry.file(), stored_inputs(entry.arrays())
    opening = f"""
import os, sys, tempfile, tensorarray
sys.path.insert(0, folder := tempfile.mkdtemp(dir=os.getcwd()))
tensorarray.export('{path}', f'{{folder}}/exported', targets={X86})
from exported import model"""
    program = answer(opening, inputs)
    expected = process(answer(onnxruntime_opening(path), inputs))()
    return expected, {OURS: process(program), LAST: process(program, release())}


def beside_the_release(framework, program, expected):
    return np.abs(expected).mean(), {
        OURS: process_after(framework, program),
        FIRST: process_after(framework, program, release(FIRST)),
    }


def compiling_silero():
    import torch

    path, x = silero("silero_vad.jit"), normal(1, 16_000) / 8
    program = loading(path, [x, 16_000], signature="audio_forward", trust=True)
    expected = torch.jit.load(path).audio_forward(torch.from_numpy(x), 16_000)
    return beside_the_release("torch", program, expected.numpy())


def saved_lstm():
    import keras

    network, folder = (
        keras.Sequential([keras.Input((200, 32)), keras.layers.LSTM(64)]),
        new_folder(),
    )
    network.export(str(folder / "saved"), verbose=False)
    return network, folder


def compiling_keras():
    (network, folder), x = saved_lstm(), normal(1, 200, 32)
    return beside_the_release("tensorflow", loading(folder / "saved", [x]), network(x))


def compiling_decoder():
    """The two models answer differently, so each answer is divided by the right one."""
    import torch

    from .networks import Decoder

    torch.manual_seed(0)
    network, path, x = Decoder().eval(), new_folder() / "decoder.pt", normal(20, 128)
    torch.jit.script(network).save(path)
    program = loading(path, [x], inputs={"positions": (None, 128)}, trust=True)
    ours, tokens = process_after("torch", program), network(torch.from_numpy(x)).numpy()
    expected, gtcrn = compiling(FLOAT["GTCRN, one frame"], "onnxruntime")
    return 1, {OURS: lambda: ours() / tokens.mean(), "GTCRN": lambda: gtcrn[OURS]() / expected}


def repairing():
    import tensorflow as tf

    _, folder = saved_lstm()

    def fix():
        return bool(tensorarray.fix(folder / "saved", folder / "fixed", force=True).changes)

    def convert():
        return bool(tf.lite.TFLiteConverter.from_saved_model(str(folder / "fixed")).convert())

    return fix(), {OURS: fix, "LiteRT's conversion": convert}


SOONER = {"LSTM, 64 units, batch 1": 4, "CRNN": 4, "GTCRN, one frame": 10, "MiniLM, 128 tokens": 10}
COLD = {"GTCRN": FLOAT["GTCRN, one frame"], "MiniLM": FLOAT["MiniLM, 128 tokens"], "Piper": PIPER}
FRESH = {"table": "waiting", "rounds": 3}
RACES = [
    Race("Use each basic operation", ("import numba",), basics, {"": (1 / 3, 1)}, **FRESH),
    Race("Compile an @njit append loop", ("a list",), append_loop, {"": (0.5, 1 / 1.2)}, **FRESH),
    *(
        Race(
            f"Read and compile {name.partition(',')[0]}",
            ("onnxruntime",),
            partial(compiling, FLOAT[name], "onnxruntime"),
            tolerance=1e-4,
            **FRESH,
        )
        for name in SOONER
    ),
    *(
        Race(
            f"{name.partition(',')[0]}, beside the first release",
            (FIRST,),
            partial(compiling, FLOAT[name], FIRST),
            {"": (must, 25)},
            1e-4,
            rounds=1,
        )
        for name, must in SOONER.items()
    ),
    *(
        Race(name, (peer,), prepare, {"": targets}, 1e-4, rounds=1)
        for name, peer, prepare, targets in (
            ("Keras LSTM, beside the first release", FIRST, compiling_keras, (4, None)),
            ("audio_forward, beside the first release", FIRST, compiling_silero, (10, 25)),
            ("Read and compile a scripted decoder", "GTCRN", compiling_decoder, (1, None)),
        )
    ),
    *(
        Race(
            f"{work} {name}, beside the last release",
            (LAST,),
            partial(prepare, entry),
            {"": targets},
            1e-4,
            rounds=3,
        )
        for work, prepare, targets in (
            ("First answer of", partial(compiling, peer=LAST), (1.5, 3)),
            ("Three x86 targets of", exporting, (2, None)),
        )
        for name, entry in COLD.items()
    ),
    Race("fix a Keras LSTM", ("LiteRT's conversion",), repairing, {"": (1, None)}),
]


@entries(RACES)
def test_waiting(benchmark, race, entrant):
    run(benchmark, race, entrant)


def long_loop(nodes):
    """Its layers have 97 different widths."""
    widths = [8 + layer % 97 for layer in range(nodes // 3)] + [8]
    weights, lines = {}, []
    for k, (before, after) in enumerate(pairwise(widths)):
        weights |= {f"w{k}": normal(before, after, seed=k) / 8, f"v{k}": normal(after, seed=k)}
        lines.append(f"p{k} = MatMul(h{k}, w{k}) s{k} = Add(p{k}, v{k}) h{k + 1} = Tanh(s{k})")
    body = f"b (int64 i, bool c, float[1,8] h0) => (bool d, float[1,8] h{len(lines)})"
    text = f'y = Loop(n, "", x) <body = {body} {{ d = Identity(c) {" ".join(lines)} }}>'
    return parse(f"g (int64 n, float[1,8] x) => (float[1,8] y) {{ {text} }}", **weights)


@pytest.mark.published
def test_compiling_a_long_loop(benchmark, monkeypatch):
    def measure(sizes=(60, 240, 720, 7200)):
        seconds = []
        for model in map(long_loop, (3, *sizes)):
            start = time.perf_counter()
            assert np.isfinite(tensorarray.load(model)(2, np.ones((1, 8)))).all()
            seconds.append(f"{time.perf_counter() - start:.1f}")
        counts = ", ".join(f"{size:,}" for size in sizes)
        return (
            f"Models whose loops have {counts} nodes are read and compiled in "
            f"{', '.join(seconds[1:])} s."
        )

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(new_folder()))
    figure(benchmark, "waiting", measure)
