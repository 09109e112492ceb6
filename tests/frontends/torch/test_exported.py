"""Exported programs, .pt2 files and plain modules."""

import copy
import zipfile

import numpy as np
import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim, export

import tensorarray
from tensorarray import ModelError, cli, frontends
from tensorarray.frontends.request import make_request
from tensorarray.frontends.torch import eager
from tests.support.compare import assert_native, assert_same
from tests.support.torchscript import flattened, randn, to_numpy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
SEQUENCES = [(randn(steps, batch, 3),) for steps, batch in ((1, 1), (7, 2), (2, 5))]
FREE = ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},)


@pytest.fixture(autouse=True)
def without_running_its_python(monkeypatch):
    """That way comes first, and would read most of these modules."""

    def refuse(*_, **__):
        raise ModelError("left out")

    monkeypatch.setattr(eager, "capture", refuse)


class Module(nn.Module):
    """Calls `function(self, ...)`, in a way that TorchScript cannot compile."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, nn.Buffer(part) if torch.is_tensor(part) else part)
        self.eval()

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def assert_agrees(source, module, calls, **choices):
    """Make `calls` in order on a copy of `module`, and on `source` as it is converted."""
    model = tensorarray.load(source, **choices)
    assert_native(model)
    module = copy.deepcopy(module)
    for call in calls:
        with torch.no_grad(), torch.compiler.set_stance("force_eager"):
            expected = flattened(module(*copy.deepcopy(call)))
        for pair in zip(flattened(model(*to_numpy(call))), expected, strict=True):
            assert_same(*pair)
    return model


def count_of(op, source, **choices):
    graph = frontends.read(source, make_request(choices.get("inputs"), None, None, True))
    return sum(node.op.name == op for node in graph.body.walk())


class Steered(nn.Module):
    """Has each higher-order op, and two ways to change a buffer."""

    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(3, 3)
        self.calls, self.total = nn.Buffer(torch.zeros(())), nn.Buffer(torch.zeros(3))

    def forward(self, x):
        def step(h, row):
            return torch.tanh(self.mix(h) + row), h + self.total

        h, ys = scan(step, torch.zeros_like(x[0]), x, reverse=True)
        self.calls.add_(1)
        self.total = self.total + h.mean(0)
        doublings, h = torch.while_loop(
            lambda _, h: h.abs().max() < 9, lambda i, h: (i + 1, h * 2), (torch.tensor(0), h)
        )
        with torch.no_grad():
            ys = map_rows(lambda y, h: y * h, ys, h)
        ys = torch.cond(self.calls > 1, lambda y: y + 1, lambda y: -y, (ys,))
        return {"ys": ys, "rest": (doublings, None, x[x > 0], x.size(0) // 2)}


def steered(module, x):
    """The same in plain Python, since PyTorch would compile each higher-order op to run it."""
    h, ys, doublings = torch.zeros_like(x[0]), [], 0
    for row in x.flip(0):
        ys.insert(0, h + module.total)
        h = torch.tanh(module.inner.mix(h) + row)
    module.calls += 1
    module.total += h.mean(0)
    while h.abs().max() < 9:
        doublings, h = doublings + 1, h * 2
    ys = torch.stack(ys) * h
    return ys + 1 if module.calls > 1 else -ys, doublings, x[x > 0], x.size(0) // 2


@pytest.fixture(scope="module")
def steering():
    torch.manual_seed(0)
    module = Steered()
    plain = Module(steered, inner=module, calls=torch.zeros(()), total=torch.zeros(3))
    return export(module, (randn(4, 2, 3),), dynamic_shapes=FREE), plain


def test_higher_order_ops_stay_loops_and_buffers_are_state(steering):
    model = assert_agrees(*steering, SEQUENCES)
    assert (model.inputs, model.outputs) == (("x",), ("ys", "rest.0", "rest.2", "rest.3"))
    assert (count_of("loop", steering[0]), count_of("if", steering[0])) == (3, 1)
    assert steering[0].state_dict["calls"] == 0


def test_a_functional_program_keeps_its_state(steering):
    assert_agrees(steering[0].run_decompositions(), steering[1], SEQUENCES)


def test_a_file_needs_trust_and_passes_the_check(steering, tmp_path, capsys):
    torch.export.save(steering[0], path := tmp_path / "model.pt2")
    with pytest.raises(ModelError, match="trust=True"):
        tensorarray.load(path)
    assert_agrees(path, steering[1], SEQUENCES, trust=True)
    assert cli.main(["convert", str(path), "-o", str(tmp_path / "out"), "--trust", "--check"]) == 0

    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(tmp_path / "cut.pt2", "w") as cut:
        for name in whole.namelist():
            cut.writestr(name, whole.read(name)[: 50 if name.endswith("model.json") else None])
    with pytest.raises(ModelError, match="damaged"):
        tensorarray.load(tmp_path / "cut.pt2", trust=True)


@pytest.mark.parametrize("scriptable", [True, False])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_a_recurrent_layer_has_a_free_length(kind, scriptable):
    layer = kind(3, 4, 2, bidirectional=True, batch_first=kind is nn.GRU).eval()
    module = layer if scriptable else Module(lambda self, x: self.layer(x), layer=layer)
    assert_agrees(module, module, SEQUENCES, inputs={"x": (None, None, 3)})


def test_a_state_may_be_passed_whole():
    module = Module(lambda self, x, state: self.layer(x, state), layer=nn.LSTM(3, 4))
    calls = [(x, (randn(1, x.size(1), 4), randn(1, x.size(1), 4) / 2)) for (x,) in SEQUENCES]
    inputs = {"x": (None, None, 3), "state.0": (1, None, 4), "state.1": (1, None, 4)}
    assert_agrees(module, module, calls, inputs=inputs)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = 0

    def forward(self, x):
        total = torch.zeros_like(x[0])
        for row in x:
            self.seen += 1
            total = total + row * self.seen if row.sum() > 0 else total
        return total


def test_a_module_keeps_its_own_loops_and_attributes():
    module = Counting()
    assert_agrees(module, module, SEQUENCES)
    original = next(frontends.captures(module, make_request(None, None, None, False))).original(
        None
    )
    assert_same(original.run({"x": np.ones((2, 1), np.float32)})["output_0"], np.float32([3]))
    original.restore()
    assert module.seen == 0


def layers(self, ids, picture):
    x = self.encoder(self.table(ids)).to(torch.float64).softmax(-1).float()
    x[:, 0] = 1
    x[..., 1:3] *= torch.tensor([2.0, 3.0])
    return x, self.vision(picture).chunk(2, 1)


@pytest.mark.parametrize("decomposed", [False, True])
def test_common_layers(decomposed):
    vision = nn.Sequential(
        nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)
    )
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    module = Module(layers, table=nn.Embedding(9, 8), encoder=encoder, vision=vision)
    calls = [(torch.randint(9, (n, 2 * n + 1)), randn(n, 1, 8, 8)) for n in (2, 1, 3)]
    program = export(module, calls[0], dynamic_shapes=((*FREE, {0: Dim.DYNAMIC}),))
    assert_agrees(program.run_decompositions() if decomposed else program, module, calls)


def test_a_captured_module_takes_sizes_of_one():
    module = Module(lambda self, x: self.layer(x, x, x), layer=nn.MultiheadAttention(3, 1))
    assert_agrees(module, module, SEQUENCES, inputs={"x": (None, None, 3)})


def test_a_path_for_one_row_or_one_step_is_kept():
    def branching(self, x):
        self.calls += 1
        return (x if x.size(0) > 1 else -x) + (self.calls if x.size(1) == 1 else self.calls * 2)

    module, calls = Module(branching, calls=torch.zeros(())), [(randn(1, 4, 3),), (randn(4, 1, 3),)]
    assert_agrees(module, module, SEQUENCES + calls, inputs={"x": (None, None, 3)})


def test_an_op_without_a_translation_is_decomposed():
    module = Module(lambda _, x: torch.special.xlog1py(x, x.abs()) + torch.sinc(x))
    assert_agrees(module, module, SEQUENCES, inputs={"x": (None, None, 3)})


class Scaled(nn.Module):
    def forward(self, x, pair, count, factor, *, shift):
        return x[:count] * factor + pair[0] * pair[1] + shift


def test_arguments_of_every_kind():
    x, free = randn(4, 2), {"x": {0: Dim.DYNAMIC}, "count": Dim.DYNAMIC, "pair": (None, None)}
    free |= {"factor": None, "shift": None}
    program = export(Scaled(), (x, (x[0], x[1]), 3, 2.0), {"shift": x[2]}, dynamic_shapes=free)
    model = tensorarray.load(program)
    assert model.inputs == ("x", "pair.0", "pair.1", "count", "shift")
    x = randn(6, 2).numpy()
    assert_same(model(x, (x[0], x[1]), 5, shift=x[2]), x[:5] * 2 + x[0] * x[1] + x[2])
    assert tensorarray.inspect(program, {"x": (9, 2)}).to_dict()["inputs"][0]["shape"] == [9, 2]
    for inputs, message in [
        ({"y": (9, 2)}, "no input 'y'"),
        ({"x": (9, 3)}, "does not fit"),
        ({"x": "int64[?, 2]"}, "exported as float32"),
    ]:
        with pytest.raises(ModelError, match=message):
            tensorarray.load(program, inputs)


def test_what_export_assumed_is_checked():
    module = Module(lambda _, x: x + 1 if x.size(0) % 4 else x)
    model = assert_agrees(module, module, [(randn(5),)], inputs={"x": (None,)})
    with pytest.raises(ModelError, match=r"exported for inputs with .*x\.shape\[0\]"):
        model(np.zeros(8, np.float32))

    half, module = Dim("half", min=3, max=5), Module(lambda _, x, y: (x * 2, y * 2))
    program = export(module, (randn(4), randn(9)), dynamic_shapes=(([half], [2 * half + 1]),))
    model = assert_agrees(program, module, [(randn(3), randn(7)), (randn(5), randn(11))])
    for sizes in ((2, 5), (6, 13), (4, 11)):
        with pytest.raises(ModelError, match="exported for inputs with"):
            model(*(np.zeros(size, np.float32) for size in sizes))


def remember(self, x):
    self.calls += 1
    return x if self.calls > 9 else -x


@pytest.mark.parametrize(
    ("function", "inputs", "message"),
    [
        (lambda _, x: x, {"x": None}, "needs each input's shape"),
        (lambda _, x: sum(row for row in x), {"x": (None, 2)}, "fixes axis 0 of input 'x'"),
        (lambda _, x: x if x.sum() > 0 else -x, {"x": (2,)}, "torch.cond"),
        (lambda _, x: x @ torch.ones(3), {"x": (None, 2)}, "Check the inputs' shapes"),
        (remember, {"x": (2,)}, "changes the attribute 'calls'"),
    ],
)
def test_a_module_that_cannot_be_read_says_why(function, inputs, message):
    module = Module(function, calls=0)
    with pytest.raises(ModelError, match=message):
        tensorarray.load(module, inputs)
    assert module.calls == 0
