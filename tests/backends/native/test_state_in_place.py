"""Large state is changed in place, and a call that fails leaves it as it was."""

import copy

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import tensorarray
from tensorarray import frontends
from tensorarray.frontends.request import make_request
from tensorarray.loops.expressions import term_scope
from tensorarray.loops.memory import fixed_bytes
from tensorarray.loops.statements import Allocate, walk
from tensorarray.lowering import is_claimed, lower
from tensorarray.targets import supported_targets
from tensorarray.transforms import optimize
from tests.support.processes import run_python

SHAPE = (3, 50, 16)
INPUTS = {"x": (16,), "at": (), "probe": ()}


class Cache(nn.Module):
    """A `probe` that is out of range fails after the update."""

    def __init__(self):
        super().__init__()
        self.keys = nn.Buffer(torch.arange(np.prod(SHAPE)).float().reshape(SHAPE))
        self.calls = nn.Buffer(torch.zeros(1))

    def forward(self, x, at: int, probe: int):
        seen = self.update(x, at)
        self.calls += 1
        return seen + self.keys[1, probe] + self.calls


class Row(Cache):
    def update(self, x, at: int):
        self.keys[:, at] = x
        return x


class OldRow(Cache):
    def update(self, x, at: int):
        old = self.keys[2, at].clone()
        self.keys[2, at] = x
        self.keys[2, at, 3] += 1
        return old


class Column(Cache):
    def update(self, x, at: int):
        self.keys[at % 3][:16, at % 16] = x
        self.keys.transpose(0, 2)[at % 16, at] = x[:3]
        return x


class Scattered(Cache):
    def update(self, x, at: int):
        self.keys[1].index_add_(0, torch.tensor([at, 0, at]), x.expand(3, 16))
        return x


class Branch(Cache):
    def update(self, x, at: int):
        if at % 3 == 0:
            self.keys[0, at] = x
        elif at % 3 == 1:
            self.keys[1, at] += self.keys[0, at - 1]
        return x


class Ring(Cache):
    def update(self, x, at: int):
        for step in range(at * at):  # Often far more rows than there are.
            if step % 5 > 0:
                self.keys[1, step % 50] = x + self.keys[1, (step + 1) % 50] / 2
        return x


class Shift(Cache):
    def update(self, x, at: int):
        for _ in range(at % 4):
            self.keys[:, :-1] = self.keys[:, 1:].clone()
            self.keys[:, -1] = x
        return x


class Replaced(Cache):
    def update(self, x, at: int):
        for step in range(at % 4):
            before = self.keys.sum([0, 1]) / 1000
            self.keys[0, step] = x
            x = x + before + self.keys.flip(0)[0, 0]
        self.keys.mul_(0.5)
        return x


@pytest.mark.parametrize("kind", [Row, OldRow, Column, Scattered, Branch, Ring, Shift, Replaced])
def test_against_pytorch_with_calls_that_fail(kind):
    module, draw = kind(), np.random.default_rng(0)
    model = tensorarray.load(copy.deepcopy(module), INPUTS)
    untouched = model.clone()
    for call in range(24):
        x, at = draw.normal(size=16).astype("f4"), int(draw.integers(50))
        if call % 3 == 1:
            with pytest.raises(IndexError):
                model(x, at, 50)
        else:
            expected = module(torch.from_numpy(x), at, call)
            np.testing.assert_allclose(model(x, at, call), expected, rtol=1e-4, atol=1e-3)
        np.testing.assert_allclose(model.state["keys"], module.keys, rtol=1e-4, atol=1e-3)
    model.reset()
    for other in (model, untouched):
        np.testing.assert_array_equal(other.state["keys"], kind().keys)


def fixed_buffers(source, inputs):
    """Return the sizes of the buffers that a call makes, in order."""
    graph = frontends.read(torch.jit.script(source), make_request(inputs, None, None, True))
    with term_scope():
        body = lower(optimize(graph, is_claimed), supported_targets()[0], lambda _: None).body
    return sorted(fixed_bytes(x) or 0 for x in walk(body) if isinstance(x, Allocate))


@pytest.mark.parametrize("kind", [Row, OldRow, Column, Scattered, Branch, Ring])
def test_an_update_copies_no_layer_of_the_state(kind):
    assert fixed_buffers(kind(), INPUTS)[-1] < 4 * np.prod(SHAPE[1:])


def by_row_and_step(x: Tensor):
    out = torch.zeros_like(x)
    for b in range(x.size(0)):
        for t in range(1, x.size(1)):
            out[b, t] = x[b, t] + out[b, t - 1]
    return out


def by_layer(x: Tensor):
    out = torch.zeros_like(x)
    for t in range(x.size(2)):
        for layer in range(x.size(0)):
            out[layer].t()[t][1:] = x[layer, :-1, t] + 1
    return out


@pytest.mark.parametrize("function", [by_row_and_step, by_layer])
def test_a_write_through_several_indices_copies_no_slab(function):
    x = torch.randn(SHAPE, generator=torch.manual_seed(0))
    for shape in (SHAPE, (None, None, None)):
        model = tensorarray.load(torch.jit.script(function), {"x": shape})
        np.testing.assert_allclose(model(x), function(x), atol=1e-5)
    sizes = fixed_buffers(function, {"x": SHAPE})
    assert [size for size in sizes if size >= x[0].nbytes] == [x.nbytes]


@pytest.mark.parametrize("make", [tensorarray.convert, tensorarray.export])
def test_a_child_forked_during_an_update_has_the_state_from_before(make, tmp_path):
    make(Ring(), tmp_path / "ring", INPUTS, targets=supported_targets()[0].name)
    code = f"""
    import os, sys, threading, time, numpy as np
    sys.path.insert(0, {str(tmp_path)!r})
    from ring import model
    x = np.ones(16, "f4")
    expected = model.clone()(x, 0, 7)
    threading.Thread(target=model, args=(x, 10**6, 0), daemon=True).start()
    time.sleep(0.3)
    if not (child := os.fork()):
        os._exit(int(not np.array_equal(model(x, 0, 7), expected)))
    print(os.waitpid(child, 0)[1], flush=True)
    os._exit(0)
    """
    assert run_python(code) == ["0"]
