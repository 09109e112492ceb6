"""Seeded random networks, cut into random pieces, against PyTorch on the whole clip."""

import copy
import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import tensorarray
from tests.support.pieces import assert_streams

CHANNELS = 4
COUNT = int(os.environ.get("TENSORARRAY_SOAK", "12"))


class Applied(nn.Module):
    def __init__(self, function, *parts, **numbers):
        super().__init__()
        self.function, self.parts, self.numbers = function, nn.ModuleList(parts), numbers

    def forward(self, x):
        return self.function(x, *self.parts, **self.numbers)

    def extra_repr(self):
        return f"{self.function.__name__}, {self.numbers}"


def pad(x, sides, mode):
    return F.pad(x, sides, mode)


def cut(x, start, stop, step):
    return x[..., start : -stop or None : step]


def shift(x, by):
    return torch.cat([torch.ones_like(x[..., :by]), x[..., :-by]], -1)


def upsample(x, scale, mode):
    return F.interpolate(x, scale_factor=scale, mode=mode)


def regroup(x, hop):
    frames = x[..., : x.shape[-1] // hop * hop].unflatten(-1, (-1, hop))
    return (frames.flip(-1) - frames.mean(-1, keepdim=True) / 2).flatten(2)


def recur(x, layer):
    return layer(x.permute(2, 0, 1))[0].permute(1, 2, 0)


def running(x):
    return x.cumsum(-1) / torch.arange(1, x.shape[-1] + 1)


def attend(x, back, ahead):
    steps, places = x.transpose(1, 2), torch.arange(x.shape[-1])
    distance = places[None] - places[:, None]
    seen = (distance <= ahead) if back is None else (distance <= ahead) & (distance >= -back)
    return F.scaled_dot_product_attention(steps, steps.tanh(), steps, seen).transpose(1, 2)


def join(x, first, second, from_end):
    a, b = first(x), second(x)
    length = min(a.shape[-1], b.shape[-1])
    if from_end:
        return a[..., a.shape[-1] - length :] + b[..., b.shape[-1] - length :].tanh()
    return a[..., :length] * b[..., :length].sigmoid()


def layer(random, *, keeps_rate=False, depth=0):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    stride, kernel, dilation = (
        1 if keeps_rate else pick(1, 1, 2, 3),
        pick(1, 2, 3, 5),
        pick(1, 2, 3),
    )
    shape = (CHANNELS, CHANNELS, kernel, stride)
    mode, half = pick("zeros", "reflect", "replicate"), pick(0, kernel // 2)
    makers = [
        lambda: nn.Conv1d(*shape, pick(0, 1, 4), dilation, pick(1, 2, 4), padding_mode=mode),
        lambda: nn.Conv1d(*shape, pick(0, 1, 4), dilation),
        lambda: nn.ConvTranspose1d(*shape, half, pick(0, stride - 1), pick(1, 2), True, dilation),
        lambda: nn.MaxPool1d(kernel, stride, half, dilation=1, ceil_mode=pick(False, True)),
        lambda: nn.AvgPool1d(kernel, stride, half, pick(False, True), pick(False, True)),
        lambda: Applied(
            pad,
            sides=(pick(-1, 0, 3), pick(-2, 0, 2)),
            mode=pick("constant", "reflect", "replicate"),
        ),
        lambda: Applied(cut, start=pick(0, 1, 3), stop=pick(0, 2), step=stride),
        lambda: Applied(shift, by=pick(1, 3)),
        lambda: Applied(upsample, scale=stride, mode=pick("nearest", "linear")),
        lambda: Applied(regroup, hop=pick(2, 3)),
        lambda: Applied(recur, pick(nn.LSTM, nn.GRU, nn.RNN)(CHANNELS, CHANNELS)),
        lambda: Applied(running),
        lambda: Applied(attend, back=pick(None, 0, 5), ahead=pick(0, 0, 2)),
        lambda: nn.PReLU(CHANNELS),
    ]
    if depth < 2 and random.random() < 0.2:
        sides = [layer(random, keeps_rate=True, depth=depth + 1) for _ in range(2)]
        is_even = not any("regroup" in repr(side) for side in sides)
        return Applied(join, *sides, from_end=is_even and pick(False, True))
    return pick(*makers)()


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_network(seed):
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    net = nn.Sequential(*(layer(random) for _ in range(random.integers(2, 6)))).eval()
    print(net)
    shape, compared = (None if seed % 2 else 2, CHANNELS, None), 0
    model = tensorarray.load(net, {"input": shape}, stream={"input": 2}, jit=seed % 3 == 0)
    exact = copy.deepcopy(net).double()  # In float32, PyTorch's interpolation drifts with time.
    for length in (*random.integers(1, 40, 4), *random.integers(40, 200, 3), 700):
        x = random.normal(size=(2, CHANNELS, length)).astype(np.float32)
        try:
            expected = exact(torch.from_numpy(x).double()).float().detach().numpy()
        except RuntimeError:  # The clip is too short for it.
            continue
        assert_streams(model, {"input": x}, {"input": 2}, expected, [2], seed=length)
        compared += 1
    assert compared
