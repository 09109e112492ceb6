"""Histories that slide or grow in place, against NumPy and PyTorch."""

import os
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from tensorarray.kernels.instances import Instance
from tensorarray.kernels.kept import Kept
from torch import nn

from tensorarray import frontends
from tensorarray.backends import generate
from tensorarray.deploy.model import Model
from tensorarray.frontends.request import make_request
from tensorarray.graph.builder import Builder
from tensorarray.graph.types import TensorType
from tensorarray.targets import supported_targets
from tests.support.compare import assert_native, assert_same
from tests.support.guards import fence

EVERYTHING = os.environ.get("TEST_EVERYTHING")
SEEDS = range(48 if EVERYTHING else 4)


def words(address, count):
    return np.ctypeslib.as_array((np.ctypeslib.ctypes.c_int64 * count).from_address(int(address)))


def blocks_of(model):
    """Return the address, the capacity and the room of each variable's block."""
    table = words(model._instance.address, Instance.words)[Instance.offsets["state"]]
    fields = [Kept.offsets["capacity"], Kept.offsets["room"]]
    return [(int(x), *words(x, Kept.words)[fields]) for x in words(table, len(model.state))]


def recalling(dims, axis, maxlen, dtype):
    """Return a model of `x` and `k` that gives its steps, and fails afterwards unless `k` is 0."""
    b = Builder()

    def along(length):
        return (*dims[:axis], length, *dims[axis + 1 :])

    x, k = b.input("x", TensorType(dtype, along(None))), b.input("k", TensorType(np.dtype(int), ()))
    initial = np.zeros([dim or 0 for dim in along(maxlen)], dtype)
    steps = b("recall", b.state("past", initial, TensorType(dtype, along(maxlen))), x, axis=axis)
    b.cells["past"] = steps if maxlen is None else b("remember", steps, axis=axis, maxlen=maxlen)
    graph = b.finish({"steps": steps, "one": b("take", b.constant([1]), k, axis=0)})
    return Model(generate(graph, jit=True))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_history_is_the_plain_tensor_whatever_happens(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 6, 2 + seed % 3).tolist()
    axis, maxlen = int(rng.integers(len(shape))), [None, int(rng.choice([1, 5, 16, 200]))][seed % 2]
    dtype = np.dtype(rng.choice(["f4", "f8", "i2", "c8"]))
    model = recalling([None if rng.random() < 0.4 else x for x in shape], axis, maxlen, dtype)
    assert_native(model)

    def piece(length):
        return rng.integers(99, size=(*shape[:axis], length, *shape[axis + 1 :])).astype(dtype)

    past = blank = 0 * piece(maxlen or 0)
    for turn in range(150):
        x, action = piece(rng.choice([0, 1, 1, 3, 16, 64, 64, 257, 700])), rng.integers(25)
        if action < 3 or turn == 0:
            before = model.state["past"]
            with pytest.raises(IndexError):
                model(x, 5)
            assert_array_equal(model.state["past"], before, strict=True)
        elif action == 3:
            model = model.clone() if turn % 2 else pickle.loads(pickle.dumps(model))
        elif action == 4:
            model.reset()
            past = blank
        past = np.concatenate([past, x], axis)
        assert_array_equal(model(x, 0)[0], past, strict=True)
        past = past if maxlen is None else np.take(past, range(-maxlen, 0), axis)
        assert_array_equal(model.state["past"], past, strict=True)
        assert blocks_of(model)[0][2] > 0


def test_a_window_keeps_one_small_block():
    model = recalling((None, 4, None), 2, 30, np.dtype("f4"))
    model(np.ones((2, 4, 100_000), "f4"), 0)
    (first,) = blocks_of(model)
    for length in np.random.default_rng(0).integers(0, 600, 500):
        model(np.ones((2, 4, length), "f4"), 0)
        assert blocks_of(model) == [first]
    assert first[1] < 2**15


def test_a_cache_doubles_its_room():
    model, rooms = recalling((None, 2, None, 4), 2, None, np.dtype("f4")), set()
    for _ in range(1000):
        model(np.ones((3, 2, 1, 4), "f4"), 0)
        rooms.add(blocks_of(model)[0][2])
    assert len(rooms) <= 10


class Causal(nn.Module):
    """Residual layers that keep their own past."""

    def __init__(self, channels, groups, taps, gaps):
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv1d(channels, channels, taps, dilation=gap, groups=groups) for gap in gaps
        )
        self.mix = nn.Conv1d(channels, channels, 1)
        for k, gap in enumerate(gaps):
            self.register_buffer(f"past{k}", torch.zeros(2, channels, (taps - 1) * gap))

    def forward(self, x):
        for k, conv in enumerate(self.convs):
            past = getattr(self, f"past{k}")
            steps = torch.cat([past, x], 2)
            past.copy_(steps[..., -past.shape[2] :])
            x = x + self.mix(torch.tanh(conv(steps)))
        return x


@pytest.mark.parametrize(
    ("channels", "groups", "taps", "length"),
    [(3, 1, 3, None), (16, 1, 2, 64), (20, 20, 4, None), (72, 1, 2, None)],
)
def test_histories_written_by_hand_stay_in_place(channels, groups, taps, length):
    torch.manual_seed(0)
    module = Causal(channels, groups, taps, [1, 7, 40]).eval().requires_grad_(False)
    graph = frontends.read(module, make_request({"x": (2, channels, length)}, None, None, True))
    targets, models = supported_targets(), []
    for target in targets if EVERYTHING else [targets[taps % len(targets)]]:
        models.append(Model(generate(graph, jit=True, apart=taps == 2, targets=[target.name])))
        if taps == 2:  # The others test the buffer plan.
            fence(models[-1], 0)
    for count in np.random.default_rng(0).choice([1, 2, 5, 16, 17, 64, 100, 900], 40):
        x = torch.randn(2, channels, length or count)
        expected = module(x).numpy()
        for model in models:
            assert_same(model(x), expected, 2e-5)
    for model in models:
        assert all(room for _, _, room in blocks_of(model))
        for name, past in module.named_buffers():
            assert_same(model.clone().state[name], past.numpy(), 2e-5)


def test_a_cache_written_by_hand_grows_in_place():
    b, dtype = Builder(), np.dtype("f4")
    x = b.input("x", TensorType(dtype, (2, None, 3)))
    past = b.state("past", np.ones((2, 1, 3), dtype), TensorType(dtype, (2, None, 3)))
    b.cells["past"] = b("concat", past, x, axis=-2)
    model = Model(generate(b.finish({"y": b.cells["past"]}), jit=True))
    expected, rng = np.ones((2, 1, 3), dtype), np.random.default_rng(0)
    for length in rng.integers(0, 5, 40):
        x = rng.random((2, length, 3), dtype)
        expected = np.concatenate([expected, x], 1)
        assert_array_equal(model(x), expected)
    assert blocks_of(model)[0][2] >= expected.shape[1]
