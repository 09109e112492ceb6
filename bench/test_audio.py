"""Audio models that are streamed from C on one thread, in blocks of 64 samples.

No entrant is reset between rounds, so only the end of the clip is compared: by then each model has
forgotten what came before the clip.
"""

import ctypes
import importlib
import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorarray
from tests.support.corpus import CORPUS

from .audio import WaveNet, lstm
from .downloads import from_wheel
from .processes import new_folder
from .race import OURS, Race, entries, run
from .release import LAST, release
from .runtimes import session

BLOCK, COMPARED, WHOLE = 64, 4096, "our own whole clip"
CLIP = np.random.default_rng(0).uniform(-0.5, 0.5, 750 * BLOCK).astype(np.float32)
NAFX = CORPUS / "nafx_tcn" / "model.onnx"
# How each is made, its time axis, and its targets against the last release.
MODELS = {
    "WaveNet of 16 and 8 channels": (partial(WaveNet, (16, 8)), 2, (1.8, 2.6)),
    "WaveNet of 3 channels": (partial(WaveNet, (3,)), 2, (3, 5)),
    "LSTM of 16 units": (partial(lstm, 16), 1, (1.25, 1.7)),
    "LSTM of 40 units": (partial(lstm, 40), 1, (1.25, 1.7)),
}


def shape_of(length, axis):
    return tuple(length if k == axis else 1 for k in range(3))


def fed(package, length, axis):
    """Return a function that runs the clip through an exported library, in blocks of `length`."""
    library, source = package.parent / "feed.so", Path(__file__).with_name("blocks.c")
    build = ["cc", "-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic", f"-I{package}", source]
    subprocess.run([*build, package / "libaudio.a", "-lm", "-pthread", "-o", library], check=True)
    feed, shape, y = ctypes.CDLL(str(library)).feed, np.array(shape_of(length, axis)), CLIP.copy()
    feed.argtypes, feed.restype = [ctypes.c_int64] * 4, ctypes.c_int64

    def work():
        written = feed(CLIP.ctypes.data, len(CLIP), shape.ctypes.data, y.ctypes.data)
        assert written >= COMPARED
        return y[written - COMPARED : written]

    return work


def exported(source, name, axis, *, is_stream):
    package, stream = new_folder() / "audio", {name: axis} if is_stream else None
    tensorarray.export(source, package, {name: shape_of(None, axis)}, stream=stream)
    return fed(package, BLOCK if is_stream else len(CLIP), axis)


def module_of(name, by_hand):
    torch.manual_seed(0)
    return MODELS[name][0](by_hand).eval().requires_grad_(False)


@cache
def ours(name):
    """Return the source, its input's name and time axis, the expected samples, and our stream."""
    if name in MODELS:
        source, port, axis = module_of(name, False), "x", MODELS[name][1]
        expected = source(torch.from_numpy(CLIP).reshape(shape_of(-1, axis))).numpy()
    elif NAFX.exists():
        source, port, axis = NAFX, "input", 2
        (expected,) = session(NAFX, 1).run(None, {port: CLIP[None, None]})
    else:
        pytest.skip(f"there is no {NAFX}")
    stream = exported(source, port, axis, is_stream=True)
    return (source, port, axis), expected.ravel()[-COMPARED:], stream


def beside_last_release(name):
    folder, axis = new_folder(), MODELS[name][1]
    torch.jit.script(module_of(name, True)).save(folder / "model.pt")
    inputs = {"x": shape_of(BLOCK, axis)}
    program = f"import tensorarray; tensorarray.export('model.pt', 'audio', {inputs}, trust=True)"
    settings = os.environ | {"PYTHONPATH": str(release())}
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=settings, check=True)
    _, expected, stream = ours(name)
    return expected, {OURS: stream, LAST: fed(folder / "audio", BLOCK, axis)}


def beside_whole_clip(name):
    source, expected, stream = ours(name)
    return expected, {OURS: stream, WHOLE: exported(*source, is_stream=False)}


def beside_tract():
    """tract is called from Python, which adds a little to each of its blocks."""
    _, expected, stream = ours("nafx_tcn")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(from_wheel("tract==0.23.9", "tract").parent)
        tract = importlib.import_module("tract")
    model = tract.onnx().load(str(NAFX))
    model.set_input_fact(0, "1,1,S,f32")
    model.set_output_fact(0, None)
    model = model.into_model()
    model.transform(tract.Pulse(BLOCK, symbol="S"))
    state = model.into_runnable().spawn_state()
    blocks = [tract.Tensor.from_numpy(x) for x in CLIP.reshape(-1, 1, 1, BLOCK)]

    def pulsed():
        last = [state.run([block]) for block in blocks][-COMPARED // BLOCK :]
        return np.concatenate([y.to_numpy().ravel() for (y,) in last])

    return expected, {OURS: stream, "tract": pulsed}


def race(name, peer, prepare, targets):
    table = None if peer == WHOLE and name.startswith("LSTM") else "streams"
    return Race(f"{name}, beside {peer}", (peer,), prepare, {"": targets}, 1e-4, table)


RACES = [
    *(race(x, LAST, partial(beside_last_release, x), own[2]) for x, own in MODELS.items()),
    race("nafx_tcn", "tract", beside_tract, (3, 6)),
    *(race(x, WHOLE, partial(beside_whole_clip, x), (0.7, 0.9)) for x in (*MODELS, "nafx_tcn")),
]


@entries(RACES)
def test_audio(benchmark, race, entrant):
    run(benchmark, race, entrant)
