"""Replaceable weights must cost a call no more than fixed ones do."""

from functools import partial

import numpy as np
import torch
from torch import nn

import tensorarray

from .networks import Outputs
from .race import OURS, Race, entries, run

FIXED = "fixed weights"


class WaveNet(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.first, self.last = nn.Conv1d(1, channels, 1), nn.Conv1d(channels, 1, 1)
        self.dilated = nn.ModuleList(
            nn.utils.parametrizations.weight_norm(nn.Conv1d(channels, channels, 3, dilation=2**k))
            for k in range(6)
        )
        self.mixes = nn.ModuleList(nn.Conv1d(channels, channels, 1) for _ in self.dilated)

    def forward(self, x):
        x = self.first(x)
        for dilated, mix in zip(self.dilated, self.mixes):
            x = x + mix(dilated(nn.functional.pad(x, (2 * dilated.dilation[0], 0))).tanh())
        return self.last(x)


def replaced(make, shape):
    torch.manual_seed(0)
    first, net = make().eval(), make().eval()
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    model = tensorarray.load(first, {"x": shape}, threads=1, replaceable=True)
    model.weights = net.state_dict()
    fixed = tensorarray.load(net, {"x": shape}, threads=1)
    expected = net(torch.from_numpy(x)).detach().numpy()
    return expected, {OURS: lambda: model(x), FIXED: lambda: fixed(x)}


RACES = [
    Race(f"Replaced weights: {name}", (FIXED,), partial(replaced, *model), {FIXED: (0.9, 1)}, 1e-4)
    for name, *model in [
        ("LSTM of 40 units", lambda: Outputs(nn.LSTM(1, 40, batch_first=True)), (1, 64, 1)),
        ("WaveNet of 8 channels", lambda: WaveNet(8), (1, 1, 64)),
    ]
]


@entries(RACES)
def test_replaceable(benchmark, race, entrant):
    run(benchmark, race, entrant)
