"""Products and convolutions that are large enough for their own ways, on each target."""

import ctypes

import numpy as np
import pytest
import torch
from torch import nn

import tensorarray
from tensorarray import frontends
from tensorarray.backends import generate
from tensorarray.deploy.model import Model
from tensorarray.frontends.request import make_request
from tensorarray.kernels import frames
from tensorarray.targets import supported_targets
from tests.support.compare import assert_same
from tests.support.guards import fence, set_in_frame
from tests.support.onnx import parse


def assert_agrees(module, pinned, shapes):
    module = torch.jit.script(module.eval())
    name = module.forward.schema.arguments[1].name
    read = frontends.read(module, make_request({name: pinned}, None, None, True))
    models = [Model(generate(read, jit=True))]
    for target in supported_targets():
        models.append(Model(generate(read, jit=True, apart=True, targets=[target.name]), threads=1))
        fence(models[-1], 0)
    for shape in shapes:
        x = torch.randn(shape)
        for model in models:
            assert_same(model(x), module(x).detach().numpy(), 2e-5)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("inputs", "outputs", "padding", "pinned", "shapes"),
    [
        (19, 70, 1, (None, 19, None, None), [(1, 19, 1, 1), (3, 19, 9, 14), (0, 19, 4, 4)]),
        (32, 32, 0, (None, 32, None, None), [(1, 32, 3, 3), (2, 32, 5, 701), (1, 32, 91, 40)]),
        (96, 130, (2, 0), (2, 96, 17, 23), [(2, 96, 17, 23)]),
    ],
)
def test_three_by_three(inputs, outputs, padding, pinned, shapes):
    assert_agrees(nn.Conv2d(inputs, outputs, 3, padding=padding), pinned, shapes)


def test_a_nan_reaches_only_the_windows_that_hold_it():
    module, x = torch.jit.script(nn.Conv2d(32, 32, 3, padding=1)), torch.randn(1, 32, 12, 12)
    x[0, 5, 3, 4] = x[0, 9, 8, 11] = np.nan
    expected = np.zeros((1, 32, 12, 12), bool)
    expected[:, :, 2:5, 3:6] = expected[:, :, 7:10, 10:] = True
    assert_same(np.isnan(tensorarray.load(module, {"input": tuple(x.shape)})(x)), expected)


@pytest.mark.parametrize("fill", [-1e9, -3.4e38, np.inf])
def test_a_huge_input_leaves_alone_the_outputs_that_do_not_weigh_it(fill):
    module, x = nn.Conv2d(32, 32, 3, padding=1), torch.randn(1, 32, 16, 16)
    module.weight.data[:, :, 2] = 0
    x[:, :, 9:] = fill
    got = tensorarray.load(module, {"input": tuple(x.shape)})(x)
    rows = 8 if fill == np.inf else 9  # Zero times infinity is NaN in PyTorch too.
    assert_same(got[:, :, :rows], module(x).detach().numpy()[:, :, :rows], 2e-5)
    assert not np.isnan(got[:, :, :rows]).any()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden = nn.Conv2d(32, 32, 3, padding=1)

    def forward(self, xs):
        h = torch.zeros_like(xs[0])
        for t in range(xs.size(0)):
            h = torch.tanh(self.hidden(h) + xs[t])
        return h


def test_a_convolution_in_a_loop():
    assert_agrees(Recurrent(), (None, None, 32, 11, 30), [(3, 1, 32, 11, 30), (4, 5, 32, 11, 30)])


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Linear(3072, 75), (3072,)),
        (lambda: nn.Linear(4099, 64), (4099,)),  # A prime depth has no equal parts.
        (lambda: nn.Conv2d(400, 70, 3, stride=2), (400, 5, 7)),
    ],
)
def test_a_deep_product_is_summed_in_stages(make, shape):
    assert_agrees(make(), (None, *shape), [(rows, *shape) for rows in (1, 2, 13, 50)])


DEEP = {
    "gram": ("float[8,N] x", "t = Transpose(x)  y = MatMul(x, t)", (8, 2**20)),
    "pinned": ("float[3,1000003] x", "t = Transpose(x)  y = MatMul(x, t)", (3, 1_000_003)),
    "dot": ("float[N] x", "y = MatMul(x, x)", (2**22 + 5,)),
    "row": ("float[N,3] x", "r = ReduceMax<keepdims=0>(x, one)  y = MatMul(r, x)", (2**20, 3)),
    "einsum": ("float[N,5,3] x", 'y = Einsum<equation="aib,ajb->ij">(x, x)', (2**18, 5, 3)),
    "conv": ("float[2,3,H,W] x", "y = Conv(x, x)", (2, 3, 600, 601)),
    "depthwise": ("float[1,1,N] x", "y = Conv(x, x)", (1, 1, 2**22)),
}


@pytest.mark.parametrize("name", DEEP)
def test_a_deep_product_keeps_its_digits(name):
    """Equal terms are the worst case for a running sum, as each is rounded the same way."""
    port, body, shape = DEEP[name]
    model = parse(f"g ({port}) => (float y) {{ {body} }}", one=np.int64([1]))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    got = tensorarray.load(model)(np.full(shape, 0.3, np.float32))
    kept = {"gram": 8, "pinned": 3, "row": 3, "einsum": 5, "conv": 2}.get(name, 1)
    exact = float(np.float32(0.3)) ** 2 * np.prod(shape) / kept
    assert got.size and np.abs(got / exact - 1).max() < 5e-5


@pytest.mark.parametrize("rows", [1, 2, 30])
def test_a_free_depth_of_any_length(rows):
    text = f"g (float[{rows},N] x, float[N,150] w) => (float[{rows},150] y) {{ y = MatMul(x, w) }}"
    model, random = tensorarray.load(parse(text)), np.random.default_rng(0)
    for depth in (0, 1, 1023, 1024, 1025, 5000):
        x, w = (random.integers(-3, 4, s).astype("f4") for s in ((rows, depth), (depth, 150)))
        np.testing.assert_array_equal(model(x, w), x @ w)


class Listening(nn.Module):
    def __init__(self):
        super().__init__()
        self.image, self.layer = nn.Conv2d(32, 32, 3, padding=1), nn.LSTM(32, 64)

    def forward(self, x):
        steps = self.layer(self.image(x)[0].permute(1, 2, 0))[0]
        steps = steps.transpose(0, 1)
        return torch.softmax(steps @ steps.transpose(1, 2), -1).matmul(steps).sum((0, 1))


@pytest.mark.parametrize("largest", [(20, 20), (40, 41), (300, 9)])
def test_a_smaller_input_needs_no_more_memory(largest):
    model = tensorarray.load(Listening(), {"x": (1, 32, None, None)}, threads=1)
    for _ in range(2):  # Buffers that take turns have each had the largest.
        model(np.ones((1, 32, *largest), np.float32))
    kind, asked = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5), []
    grow = kind(frames.grow.resolve())
    counted = kind(lambda *x: asked.append(x) or grow(*x))
    set_in_frame(model, grow=ctypes.cast(counted, ctypes.c_void_p).value)
    for sizes in np.random.default_rng(0).integers(np.array(largest) // 2, largest, (40, 2)):
        model(np.ones((1, 32, *sizes), np.float32))
    assert not asked
