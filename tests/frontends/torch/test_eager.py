"""Plain modules that are read by running their Python, against PyTorch itself."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import tensorarray
from tensorarray.frontends.torch import eager, sources
from tests.support.compare import assert_native, assert_same

CASES = []


def case(kind):
    CASES.append(kind)
    return kind


@pytest.fixture(autouse=True)
def no_other_way(monkeypatch):
    monkeypatch.setattr(sources, "_converted", lambda *given: [eager.capture(*given)])


class Base(nn.Module):
    """Each takes [batch, time, 4]."""

    def __init__(self):
        super().__init__()
        self.dense, self.cell, self.rnn = nn.Linear(4, 4), nn.LSTMCell(4, 4), nn.GRU(4, 4)


@case
class LoopOverTime(Base):
    def forward(self, x):
        state, ys = None, []
        for row in x.unbind(1):
            state = self.cell(row, state)
            ys.append(state[0])
        return torch.stack(ys, 1), state[1]


@case
class StopsOnAValue(Base):
    def forward(self, x):
        h, steps = x[:, 0], 0
        while h.abs().max() > 0.3:
            h, steps = self.dense(h).tanh() / 2, steps + 1
            if steps == 5:
                return h, -1
        return h, steps


@case
class WritesInPlace(Base):
    def forward(self, x):
        out = x.new_zeros(x.shape[1], *x.shape[::2])
        for t, row in enumerate(x.transpose(0, 1)):
            if t % 2:
                continue
            out[t, :, 1:] += row[..., :-1]
            out[t][out[t] < 0] = 0.5
        return out.mul_(2)[torch.arange(len(out) - 1, -1, -1)]


@case
class Subsamples(Base):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(*(nn.Conv1d(4, 4, 3, 2, 1) for _ in range(3)))

    def forward(self, x, **_):
        y = self.front(functional.pad(x.mT, (2, 0), "replicate"))
        assert y.shape[-1] == (x.size(1) + 9) // 8
        return self.dense(y.mT) / np.sqrt(y.shape[-1])


@case
class Attends(Base):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, x):
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
        return self.layer(x, mask, is_causal=True)


@case
class Distributes(Base):
    def forward(self, x):
        choice = torch.distributions.Categorical(logits=self.dense(x))
        spread = torch.distributions.Normal(x, x.exp())
        return choice.probs.argmax(-1), choice.entropy(), spread.log_prob(x * 0)


@dataclass
class Result:
    mean: torch.Tensor
    extra: torch.Tensor | None = None


class Halve(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x / 2


@case
class HasHooksAndDecorators(Base):
    def __init__(self):
        super().__init__()
        self.dense = nn.utils.parametrizations.weight_norm(self.dense)
        self.dense.register_forward_hook(lambda _module, args, y: y + args[0])

    @torch.no_grad()
    def forward(self, x, scale=None):
        return Result(Halve.apply(self.dense(x)).mean(1) * (scale or 3.0)).mean


@case
class KeepsState(Base):
    def __init__(self):
        super().__init__()
        self.h, self.calls, self.cache, self.seen = None, 0, {}, []
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        y, self.h = self.rnn(x[:1].transpose(0, 1), self.h)
        self.calls += 1
        self.total += y[-1, 0]
        self.seen.append(y[0])
        self.cache["keys"] = torch.cat([self.cache["keys"], y]) if "keys" in self.cache else y
        return (
            -y if self.calls % 3 == 0 else y,
            self.total * 1,
            self.cache["keys"],
            torch.cat(self.seen),
        )


@case
class Routes(Base):
    def forward(self, x):
        rows = x.flatten(0, 1)
        experts, order = rows.argmax(1).sort(stable=True)
        ends = torch.histc(experts.float(), 4, 0, 3).cumsum(0, dtype=torch.int32)
        weights = self.cell.weight_ih.view(4, 4, 4)
        return torch._grouped_mm(rows[order], weights, ends), ends


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("kind", CASES)
def test_against_pytorch(kind, jit):
    torch.manual_seed(0)
    module = kind().eval()
    oracle = copy.deepcopy(module)
    model = tensorarray.load(module, {"x": (None, None, 4)}, jit=jit)
    if jit:
        assert_native(model)
    for shape in ((1, 1, 4), (2, 9, 4), (3, 2, 4), (1, 70, 4)):
        x = torch.randn(shape)
        with torch.no_grad():
            expected = oracle(x)
        expected = expected if isinstance(expected, tuple) else (expected,)
        for pair in zip(model.run({"x": x.numpy()}).values(), expected, strict=True):
            assert_same(*pair, 1e-3)


def test_an_input_may_hold_none_and_an_output_be_any_object():
    class Cache:
        def __init__(self, keys):
            self.keys, self.length = [keys], 3

    class Pairs(nn.Module):
        def forward(self, pair: tuple[torch.Tensor, torch.Tensor | None]):
            x, mask = pair
            return {"result": Result(x if mask is None else x * mask), "cache": Cache(-x)}

    model = tensorarray.load(Pairs(), {"pair.0": (None,)})
    assert model.outputs == ("result.mean", "cache.keys.0")
    np.testing.assert_array_equal(model([1.0, 2.0]), [[1, 2], [-1, -2]])
