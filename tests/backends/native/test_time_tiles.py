"""Convolutions whose vectors run along time, against PyTorch on each target."""

import os

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from .test_products import assert_agrees

SEEDS = range(60 if os.environ.get("TEST_EVERYTHING") else 3)


class Layers(nn.Module):
    """Its convolutions' results are read in ways that can be fused, and in ways that cannot."""

    def __init__(self, inputs, channels, taps, gap):
        super().__init__()
        self.first = nn.Conv1d(inputs, channels, 1)
        self.wide = nn.Conv1d(channels, channels, taps, dilation=gap, padding="same")
        self.gates = nn.Conv1d(channels, 2 * channels, 2, padding=1)
        self.mixes = nn.ModuleList(nn.Conv1d(channels, channels, 1) for _ in range(4))

    def forward(self, x):
        h = self.first(x)
        z = torch.tanh(self.wide(h) + x[:, :1])
        skip = torch.zeros_like(h)
        for mix in self.mixes:
            mixed = mix(z)
            skip = skip + mixed
            z = h + torch.relu(mixed)
        a, b = self.gates(z)[:, :, 1:].chunk(2, 1)
        shifted = self.wide(skip)
        again = self.wide(z)
        late = functional.pad(self.gates(z)[:, :1, 2:], (0, 1)) + self.wide(h)[:, :, :1]
        late = late + torch.tanh(self.gates(h)[:, :, 1:]).sum(1, keepdim=True)
        skip = functional.pad(torch.tanh(self.wide(z)), (0, 40)) * 2
        late = late + self.first(x).flip(2) + skip[:, :, 40:] + skip.mean(2, keepdim=True)
        z[:, 0] = 7.0  # After `again` has read it, but before that is stored.
        gated = torch.tanh(a) * torch.sigmoid(b) + late
        return gated + shifted.flip(2) * shifted + torch.tanh(again) + z


@pytest.mark.parametrize("seed", SEEDS)
def test_a_convolution(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    groups, taps = (int(rng.choice(x)) for x in ([1, 1, 2, 5], [1, 2, 3, 7, 18]))
    inputs, outputs = (groups * int(rng.choice([1, 1, 2, 3, 8, 13, 16, 31])) for _ in range(2))
    stride, gap, padding = (int(rng.choice(x)) for x in ([1, 1, 2, 3], [1, 2, 9], [0, 0, 3]))
    conv = nn.Conv1d(inputs, outputs, taps, stride, padding, gap, groups)
    module = nn.Sequential(conv, nn.PReLU(outputs))
    lengths = [(taps - 1) * gap + 1 + stride * k for k in (0, 1, 2, 6, 15, 16, 63, 64, 150, 3000)]
    if seed % 3 == 2:
        shape = (2, inputs, int(rng.choice(lengths[4:])))
        assert_agrees(module, shape, [shape])
    else:
        shapes = [(1 + k % 3, inputs, length) for k, length in enumerate(lengths)]
        assert_agrees(module, (None, inputs, None), [*shapes, (0, inputs, lengths[2])])


@pytest.mark.parametrize("seed", SEEDS[::5])
def test_layers(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    inputs, channels, gap = (int(rng.choice(x)) for x in ([1, 2], [3, 8, 11, 16], [1, 4]))
    shapes = [(batch, inputs, length) for batch, length in [(1, 1), (2, 19), (1, 64), (3, 333)]]
    assert_agrees(Layers(inputs, channels, 3, gap), (None, inputs, None), shapes)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_a_transposed_convolution(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    groups, stride, reach = (int(rng.choice(x)) for x in ([1, 1, 3], [1, 2, 4, 5], [1, 2, 3]))
    inputs, outputs = (groups * int(rng.choice([1, 2, 3, 8])) for _ in range(2))
    taps = stride * reach
    padding, extra = int(rng.integers((taps + 1) // 2)), int(rng.integers(stride))
    module = nn.ConvTranspose1d(inputs, outputs, taps, stride, padding, extra, groups)
    assert_agrees(module, (None, inputs, None), [(1 + k % 2, inputs, k) for k in (1, 2, 17, 200)])


@pytest.mark.parametrize(("outputs", "length"), [(1, None), (1, 3), (2, 4)])
def test_one_channel_or_one_step(outputs, length):
    shapes = [(1, 3, k) for k in ([length] if length else [3, 5, 70])]
    assert_agrees(nn.Sequential(nn.Conv1d(3, outputs, 3), nn.Tanh()), (1, 3, length), shapes)
