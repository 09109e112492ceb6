"""Loops that several threads run whole: by the rows of a batch, and side by side."""

import numpy as np
import pytest
import torch
from torch import nn

import tensorarray
from tensorarray import frontends
from tensorarray.frontends.request import make_request
from tensorarray.kernels import threads
from tensorarray.loops.expressions import term_scope
from tensorarray.loops.statements import Region, walk
from tensorarray.lowering import is_claimed, lower
from tensorarray.targets import supported_targets
from tensorarray.transforms import optimize
from tests.support.compare import assert_same


class Loop(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.table, self.hidden = step, nn.Embedding(9, 64), nn.Linear(64, 64)

    def forward(self, xs):
        h, outputs = torch.zeros(xs.size(1), 64), []
        for t in range(xs.size(0)):
            h = self.step(self.hidden(h) + self.table(xs[t]), h)
            outputs.append(h)
        return torch.stack(outputs), h


class Normed(nn.Module):
    def forward(self, x, h):
        return (
            torch.softmax(torch.layer_norm(x, [64]), 1) + torch.cat([h[:, 32:], h[:, :32]], 1) / 2
        )


class Centred(nn.Module):
    def forward(self, x, h):
        return torch.tanh(x - h.mean(0))


class Shifted(nn.Module):
    def forward(self, x, h):
        return torch.tanh(x + h[:1] + h.flip(0))


class Layers(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.table, self.layers = nn.Embedding(9, 8), kind(8, 64, 2, **options)

    def forward(self, xs):
        outputs = self.layers(self.table(xs))[0]
        return outputs, outputs[-1]


def regions_in(module, inputs):
    graph = optimize(frontends.read(module, make_request(inputs, None, None, True)), is_claimed)
    with term_scope():
        return sum(
            isinstance(x, Region) for x in walk(lower(graph, supported_targets()[0], id).body)
        )


@pytest.fixture(autouse=True)
def _many_threads(monkeypatch):
    monkeypatch.setattr(threads, "most_threads", lambda: 5)  # More threads than cores will do.


@pytest.mark.parametrize(
    ("make", "batch", "regions"),
    [
        (lambda: Layers(nn.LSTM), None, 2),
        (lambda: Layers(nn.GRU), 64, 2),  # As long as the state, which must not confuse the two.
        (lambda: Layers(nn.GRU, bidirectional=True), None, 2),
        (lambda: Loop(Normed()), None, 1),
        (lambda: Loop(Centred()), None, 0),
        (lambda: Loop(Shifted()), 64, 0),
    ],
)
def test_threads_give_pytorchs_values(make, batch, regions):
    torch.manual_seed(0)
    module, inputs = torch.jit.script(make().eval()), {"xs": f"int64[?,{batch or '?'}]"}
    assert regions_in(module, inputs) == regions
    models = [tensorarray.load(module, inputs, threads=count) for count in (1, None)]
    for steps, rows in [(1, 1), (60, 2), (40, 7), (30, 64)]:
        xs = torch.randint(9, (steps, batch or rows))
        for model in models:
            for pair in zip(model(xs), module(xs), strict=True):
                assert_same(pair[0], pair[1].detach().numpy(), 1e-3)


def test_an_error_in_any_thread_is_reported_and_the_model_works_on():
    module = torch.jit.script(Loop(Normed()))
    model, xs = tensorarray.load(module, {"xs": "int64[?,?]"}), np.ones((300, 10), np.int64)
    for row in (0, 9):
        wrong = xs.copy()
        wrong[150, row] = 40 + row
        with pytest.raises(IndexError, match=f"index {40 + row}"):
            model(wrong)
    assert_same(model(xs)[1], module(torch.from_numpy(xs))[1].detach().numpy(), 1e-3)


@pytest.mark.parametrize("count", [0, -1, 1.5, "2"])
def test_a_wrong_thread_count(count):
    with pytest.raises(tensorarray.ModelError, match="threads"):
        tensorarray.load(torch.jit.script(nn.Linear(2, 2)), threads=count)


class Attending(nn.Module):
    def forward(self, x, bias):
        fused = nn.functional.scaled_dot_product_attention(x, x * 2, x + 1, is_causal=True)
        weights = torch.softmax(x @ fused.transpose(2, 3) / 4 + bias, -1)
        return weights @ x, torch.softmax(x @ x.transpose(2, 3), -2) @ x


def test_attention_is_done_a_block_of_rows_at_a_time():
    module, inputs = torch.jit.script(Attending()), {"x": (None, 3, None, 20), "bias": (1,)}
    assert regions_in(module, inputs) == 2  # The third mixes its rows.
    model = tensorarray.load(module, inputs)
    for batch, length in [(1, 1), (2, 7), (1, 333), (3, 500), (0, 4), (2, 0)]:
        x, bias = torch.randn(batch, 3, length, 20) / 2, torch.ones(1)
        for ours, theirs in zip(model(x, bias), module(x, bias), strict=True):
            assert_same(ours, theirs.numpy(), 1e-3)
