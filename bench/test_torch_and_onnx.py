"""Converted TorchScript and ONNX models, beside their own runtimes."""

import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

import tensorarray

from . import peers
from .race import OURS, Race, entries, run

RANDOM = np.random.default_rng(0)


class AppendLoop(torch.nn.Module):
    def forward(self, xs):
        h, outputs = torch.zeros_like(xs[0]), []
        for step in range(xs.size(0)):
            h = torch.tanh(h + xs[step])
            outputs.append(h)
        return torch.stack(outputs)


def append_loop(steps):
    x = RANDOM.standard_normal((steps, 16), np.float32)
    content = peers.exported(AppendLoop(), x)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "loop.onnx").write_bytes(content)
        model = tensorarray.load(Path(folder, "loop.onnx"))
    expected = AppendLoop()(torch.from_numpy(x)).numpy()
    return expected, {OURS: partial(model, x)} | peers.onnx_entrants(content, x)


class LSTM(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.input, self.hidden = torch.nn.Linear(32, 256), torch.nn.Linear(64, 256)

    def forward(self, xs):
        h, c, outputs = torch.zeros(xs.size(1), 64), torch.zeros(xs.size(1), 64), []
        for x in xs.unbind(0):
            i, f, g, o = (self.input(x) + self.hidden(h)).chunk(4, 1)
            c = torch.sigmoid(f) * c + torch.sigmoid(i) * torch.tanh(g)
            h = torch.sigmoid(o) * torch.tanh(c)
            outputs.append(h)
        return torch.stack(outputs)


def scripted_lstm():
    torch.manual_seed(0)
    module, x = torch.jit.script(LSTM().eval()), RANDOM.standard_normal((200, 1, 32), np.float32)
    model = tensorarray.load(module, inputs={"x": (None, None, 32)})
    entrants = peers.torchscript_entrants(module, torch.from_numpy(x))
    return entrants["TorchScript"](), entrants | {OURS: partial(model, x)}


def silero():
    path = Path(find_spec("silero_vad").origin).parent / "data" / "silero_vad.jit"
    x = RANDOM.uniform(-0.3, 0.3, (1, 160_000)).astype(np.float32)
    model = tensorarray.load(path, signature="audio_forward", trust=True)
    entrants = peers.torchscript_entrants(
        torch.jit.load(path).audio_forward, torch.from_numpy(x), 16_000
    )
    return entrants["TorchScript"](), entrants | {OURS: partial(model, x, 16_000)}


RACES = [
    *(
        Race(
            f"{'' if must else 'sweep: '}ONNX append loop, {steps:,} steps",
            peers.ONNXRUNTIME[:1],  # It has no work for a second thread.
            partial(append_loop, steps),
            {"": (must, None)},
            1e-5,
        )
        for steps, must in ((1000, None), (4000, None), (16_000, 200))
    ),
    Race("scripted LSTM, 64 units", peers.TORCHSCRIPT, scripted_lstm, {"": (5, None)}, 1e-5),
    Race("silero-vad, 10 s of audio", peers.TORCHSCRIPT, silero, {"": (1, None)}, 1e-5),
]


@entries(RACES)
def test_model(benchmark, race, entrant):
    run(benchmark, race, entrant)
