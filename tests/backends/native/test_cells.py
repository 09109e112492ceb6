"""Recurrent cells, whose gates are computed along with their products, on each target."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch import nn

import tensorarray
from tensorarray import frontends
from tensorarray.backends import generate
from tensorarray.deploy.model import Model
from tensorarray.frontends.request import make_request
from tensorarray.kernels import threads
from tensorarray.lowering import is_claimed
from tensorarray.targets import supported_targets
from tensorarray.transforms import optimize
from tensorarray.transforms.cells import cells_in
from tests.support.compare import assert_native, assert_same
from tests.support.guards import fence
from tests.support.onnx import normal, open_session, parse
from tests.support.sampling import sampled


def read(source, inputs=None):
    return frontends.read(source, make_request(inputs, None, None, True))


def gates_in(graph):
    """Return the number of gates of each cell that is found."""
    nodes = optimize(graph, is_claimed).body.walk()
    return sorted(len(cell.gates) for x in nodes for body in x.blocks for cell in cells_in(body))


def on_each_target(graph):
    for target in supported_targets():
        model = Model(generate(graph, jit=True, apart=True, targets=[target.name]), threads=1)
        assert_native(model)
        fence(model, 0)
        yield model


class Layer(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, xs):
        return self.layer(xs)[0]


UNITS = [40, 2, 100, 5, 13, 16, 8, 12, 3, 24, 31, 64, 67, 1, 17, 7, 131, 48, 200, 33]


@pytest.mark.parametrize("seed", sampled(range(60), 8))
def test_layers_of_any_size(seed):
    rng, units = np.random.default_rng(seed), UNITS[seed % len(UNITS)]
    torch.manual_seed(seed)
    kind, inputs = (nn.LSTM, nn.GRU, nn.RNN)[seed % 3], int(rng.choice([1, 3, 9]))
    options = {"bidirectional": rng.random() < 0.2, "bias": rng.random() < 0.8}
    if kind is nn.LSTM and units > 1 and rng.random() < 0.3:
        options["proj_size"] = int(rng.integers(1, units))
    dtype, batch = rng.choice(["float32"] * 4 + ["float64"]), rng.choice([1, 1, None, None, 5])
    module = Layer(kind(inputs, units, **options)).to(getattr(torch, dtype)).eval()
    graph = read(module, {"xs": f"{dtype}[?,{batch or '?'},{inputs}]"})
    assert gates_in(graph) or units == 1
    for model in on_each_target(graph):
        for rows in [batch] if batch else [1, 2, 11]:
            xs = (3 * rng.normal(size=(7, rows, inputs))).astype(dtype)
            assert_same(model(xs), module(torch.from_numpy(xs)).detach().numpy())


@pytest.mark.parametrize(("units", "batch"), [(6, 0), (1030, 1)])
def test_an_empty_batch_and_a_sum_that_takes_stages(units, batch):
    torch.manual_seed(0)
    module, xs = Layer(nn.RNN(2, units)).eval(), torch.randn(3, batch, 2)
    model = Model(generate(read(module, {"xs": (None, batch, 2)}), jit=True))
    assert_same(model(xs), module(xs).detach().numpy())


@pytest.mark.parametrize(
    ("op", "attributes", "gates"),
    [
        ("LSTM", 'clip=0.7, direction="reverse"', [4]),
        ("GRU", "linear_before_reset=0", [1, 2]),
        *sampled(
            [
                ("LSTM", 'activations=["HardSigmoid", "Softsign", "Relu"]', [4]),
                ("LSTM", "input_forget=1", [3]),
                ("GRU", 'linear_before_reset=1, clip=0.9, direction="reverse"', [3]),
                ("RNN", 'activations=["Relu"]', [1]),
            ],
            4,
        ),
    ],
)
def test_peepholes_clipping_and_lengths(op, attributes, gates):
    units, columns = 21, 21 * {"LSTM": 4, "GRU": 3, "RNN": 1}[op]
    weights = {"w": (1, columns, 6), "r": (1, columns, units), "b": (1, 2 * columns)}
    weights |= {"p": (1, 3 * units)} if op == "LSTM" else {}
    source = parse(
        f"""g (float[T,B,6] x, int32[B] lengths) => (float[T,1,B,U] y, float[1,B,U] h) {{
            y, h = {op}<hidden_size={units}, {attributes}>(
                x, w, r, b, lengths {', "", "", p' * (op == "LSTM")})
        }}""",
        **{name: normal(*shape) / 4 for name, shape in weights.items()},
    )
    graph, session = read(source), open_session(source)
    assert gates_in(graph) == gates
    for model in on_each_target(graph):
        for lengths in ([4], [5, 1, 3]):
            given = {"x": normal(5, len(lengths), 6), "lengths": np.int32(lengths)}
            for pair in zip(model.run(given).values(), session.run(None, given), strict=True):
                assert_same(*pair)


class Written(nn.Module):
    def __init__(self, step, columns):
        super().__init__()
        self.step, self.input, self.hidden = step, nn.Linear(5, columns), nn.Linear(10, columns)

    def forward(self, xs):
        h, outputs = torch.zeros(xs.size(1), 10), []
        for t in range(xs.size(0)):
            h = self.step(self.input(xs[t]) + self.hidden(h), h)
            outputs.append(h)
        return torch.stack(outputs)


def _sliced_twice(total, h):
    gates = torch.sigmoid(total[:, 10:])
    return gates[:, :10] * gates[:, -10:] * h + torch.sin(total[:, :10]) * gates[:, 10:20]


def _chosen(total, h):
    is_open = total[:, :10] > 0
    return torch.where(is_open, torch.tanh(total[:, 13:23]), h) + is_open.flip(1)


def _normed_between(total, h):
    first = torch.tanh(total[:, :10])
    return torch.softmax(first, 1) * torch.sigmoid(total[:, 10:]) + first * h.mean(1, keepdim=True)


def _strided(total, h):
    return torch.sigmoid(total[:, ::2]) * h + torch.tanh(total[:, 1::2])


def _of_two_widths(total, h):
    return torch.cat([torch.tanh(total[:, :3]), torch.sigmoid(total[:, 3:])], 1) - h / 2


@pytest.mark.parametrize(
    ("step", "columns", "gates"),
    [
        (_sliced_twice, 40, [4]),
        (_chosen, 25, [2]),
        (_normed_between, 20, [2]),
        (_strided, 20, [1]),
        (_of_two_widths, 10, []),
    ],
)
def test_a_cell_that_is_written_out(step, columns, gates):
    torch.manual_seed(0)
    module = Written(step, columns)
    graph = read(module, {"xs": (None, None, 5)})
    assert gates_in(graph) == gates
    model = Model(generate(graph, jit=True))
    for rows in (1, 3, 0):
        xs = torch.randn(6, rows, 5)
        assert_same(model(xs), module(xs).detach().numpy())


def test_infinities_saturate_the_gates_and_a_nan_stays_in_its_row():
    torch.manual_seed(0)
    module, xs = Layer(nn.LSTM(1, 20)).eval(), torch.randn(6, 6, 1)
    xs[2, :5, 0] = torch.tensor([np.inf, -np.inf, np.nan, 3e38, -1e4])
    expected = module.double()(xs.double()).detach().numpy().astype(np.float32)
    assert np.isnan(expected).any((0, 2)).tolist() == [False, False, True, False, False, False]
    for model in on_each_target(read(module.float(), {"xs": (None, None, 1)})):
        assert_same(model(xs), expected)
        for row in range(6):
            assert_same(model(xs[:, row : row + 1]), expected[:, row : row + 1])


class Bare(nn.Module):
    """Its state stays zero, so each output is the activation of an input."""

    def __init__(self, activation):
        super().__init__()
        self.activation, self.hidden = activation, nn.Linear(16, 16, bias=False)

    def forward(self, xs):
        h, outputs = torch.zeros(1, 16), []
        for t in range(xs.size(0)):
            outputs.append(y := self.activation(self.hidden(h) + xs[t]))
            h = torch.where(y > 2, y, h)
        return torch.stack(outputs)


@pytest.mark.parametrize("activation", [torch.sigmoid, torch.tanh])
def test_gates_are_within_four_ulps(activation):
    rng, info = np.random.default_rng(0), np.finfo(np.float32)
    special = [0, np.inf, -np.inf, np.nan, info.max, info.min, info.smallest_subnormal, 1] * 2
    spread = [rng.uniform(-scale, scale, 160_000) for scale in (1e-20, 1e-3, 0.6, 3, 12, 110)]
    xs = np.concatenate([special, *spread]).astype(np.float32).reshape(-1, 1, 16)
    exact = activation(torch.from_numpy(xs).double()).numpy()
    slack = info.smallest_normal if activation is torch.sigmoid else 0
    graph = read(Bare(activation), {"xs": (None, 1, 16)})
    assert gates_in(graph) == [1]
    for target in supported_targets():
        got = Model(generate(graph, jit=True, targets=[target.name]))(xs)
        assert_array_equal(got[0, 0, :6], exact[0, 0, :6])
        errors = (np.abs(got - exact) - slack) / np.spacing(np.abs(exact).astype(np.float32))
        assert errors[~np.isnan(xs)].max() <= 4 and np.nanmax(np.abs(got)) <= 1


class Resumed(nn.Module):
    def __init__(self, units):
        super().__init__()
        self.layer = nn.GRU(7, units)

    def forward(self, xs, h):
        return self.layer(xs, h)


@pytest.mark.parametrize("units", sampled([203, 75], 2))
def test_neither_cuts_nor_threads_change_a_bit(units, monkeypatch):
    monkeypatch.setattr(threads, "most_threads", lambda: 3)
    torch.manual_seed(0)
    module, xs, h = Resumed(units).eval(), normal(9, 1, 7), normal(1, 1, units)
    inputs = {"xs": (None, 1, 7), "h": h.shape}
    whole, _ = tensorarray.load(module, inputs, threads=1)(xs, h)
    model, pieces = tensorarray.load(module, inputs, threads=3), []
    for piece in np.split(xs, [1, 4, 6]):
        outputs, h = model(piece, h)
        pieces.append(outputs)
    assert_array_equal(np.concatenate(pieces), whole)
