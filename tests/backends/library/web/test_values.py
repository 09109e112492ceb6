"""Varied models as WebAssembly, against their sources."""

import os

import numpy as np
import pytest

import tensorarray
from tensorarray.backends.library.web.node import InNode
from tests.support.compare import assert_same
from tests.support.corpus import load_case, needs_corpus
from tests.support.onnx import normal, open_session, parse
from tests.support.tools import require


@pytest.fixture
def exported(tmp_path):
    require("node", "ziglang")

    def export(source, **options):
        tensorarray.export(source, tmp_path / "model", targets="wasm32", **options)
        return InNode(tmp_path / "model")

    return export


def assert_gives(model, inputs, expected, tolerance=None):
    for pair in zip(model.run(inputs).values(), expected, strict=True):
        assert_same(*pair, tolerance)


def test_layers(exported):
    source = parse(
        """g (float[N,3,6,T] x) => (float[T,N,7] y, int64[T,N,1] best, int32[N,3,6,5] product) {
        c = Conv<pads=[1,1,1,1]>(x, kernel)  r = Relu(c)  p = MaxPool<kernel_shape=[6,1]>(r)
        s = Squeeze(p, two)  t = Transpose<perm=[2,0,1]>(s)  l = LSTM<hidden_size=7>(t, w, u)
        h = Squeeze(l, one)  y = Softmax(h)  best = ArgMax<axis=2>(y)
        i = Transpose<perm=[0,1,3,2]>(x)  square = MatMul(x, i)  q = QuantizeLinear(square, scale)
        product = MatMulInteger(q, bytes) }""",
        kernel=normal(10, 3, 3, 3),
        w=normal(1, 28, 10) / 9,
        u=normal(1, 28, 7),
        one=[1],
        two=[2],
        scale=np.float32(0.5),
        bytes=(9 * normal(6, 5)).astype(np.int8),
    )
    model, session = exported(source), open_session(source)
    for inputs in ({"x": normal(1, 3, 6, 1)}, {"x": normal(7, 3, 6, 37)}):
        assert_gives(model, inputs, session.run(None, inputs), 1e-3)


def ragged(sizes, x):
    pieces = tensorarray.TensorArray(infer_shape=False)
    for size in sizes:
        pieces = pieces.append(np.arange(size))
    return pieces.concat(), np.sort(x), np.cumsum(x.astype(np.float16)[:1]), sizes * 3**30 // 7


def with_edges(x, y):
    return np.maximum(x, y), np.minimum(x, y), np.maximum(x, 0), x.clip(-1, 1), x.max(), np.tanh(x)


def with_libm(x, y):
    return np.sin(x), np.fmod(x, y), np.cos(x.astype(float))


def with_the_rest_of_libm(x, y):
    """With an empty cache, Zig takes half a minute to build these."""
    return np.sin(x), np.arctan2(x, y), abs(x) ** y, np.cosh(x.astype(float)), np.arcsinh(y)


PAIR = {"x": normal(9), "y": normal(9, seed=1)}
EDGES = np.float32([np.nan, -np.inf, -2, 0, 0.5, 3, np.inf])


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (ragged, {"sizes": np.array([2, 0, 300, 5]), "x": normal(41)}),
        (with_edges, {"x": EDGES.repeat(7), "y": np.tile(EDGES, 7)}),
        (with_libm, PAIR),
        *[(with_the_rest_of_libm, PAIR)] * bool(os.environ.get("TEST_EVERYTHING")),
    ],
)
def test_a_function(exported, function, inputs):
    types = {name: f"{x.dtype}[?]" for name, x in inputs.items()}
    model = exported(tensorarray.compile(function, types, jit=False))
    assert_gives(model, inputs, function(**inputs))


@needs_corpus
def test_a_trained_model(exported):
    path, choices, inputs, outputs = load_case("gtcrn_denoise")
    assert_gives(exported(path, **choices), dict(zip(choices["inputs"], inputs)), outputs, 1e-3)


@pytest.mark.parametrize("weight_dtype", ["float16", "int4"])
def test_narrow_weights(exported, weight_dtype):
    """With "int4" the output layer has 8 bits."""
    first, second = normal(70, 90) / 9, normal(90, 40) / 9
    plain = tensorarray.compile(
        lambda x: x @ first @ second, {"x": (None, 70)}, jit=False, weight_dtype=weight_dtype
    )
    model = exported(plain)
    for x in (normal(1, 70), normal(6, 70)):
        assert_gives(model, {"x": x}, [plain(x)], 1e-4)
