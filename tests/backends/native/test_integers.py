"""Products of bytes are exact in every way that they are computed, and their weights stay bytes."""

import itertools

import numpy as np
import onnx.reference
import pytest
from onnxruntime.quantization import quantize_dynamic

from tensorarray import frontends
from tensorarray.backends import generate
from tensorarray.cli import main
from tensorarray.deploy.model import Model
from tensorarray.frontends.request import make_request
from tensorarray.targets import supported_targets
from tests.support.compare import assert_same
from tests.support.guards import fence, set_in_frame
from tests.support.onnx import parse

RANDOM = np.random.default_rng(0)
CASES = [
    ("MatMulInteger", (13, 64), (64, 100), True),
    ("MatMulInteger", (2, 1, 7), (7, 3), False),
    ("MatMulInteger", (2, 9, 10), (2, 10, 20), False),
    ("ConvInteger<pads=[1,1,1,1]>", (2, 8, 5, 6), (20, 8, 3, 3), False),
    ("ConvInteger<pads=[2,0,1,1],strides=[2,1],group=2>", (1, 6, 5, 6), (4, 3, 3, 2), False),
    ("ConvInteger<pads=[1,1],group=4>", (1, 4, 9), (4, 1, 3), False),
]


def drawn(dtype, shape):
    limits = np.iinfo(dtype)
    return RANDOM.choice([limits.min, limits.max, 3, 100], shape).astype(dtype)


@pytest.mark.parametrize(
    ("left", "right"), list(itertools.product(["uint8", "int8"], repeat=2))[1:3]
)
@pytest.mark.parametrize(("op", "shape", "weights", "by_column"), CASES)
def test_against_the_reference(left, right, op, shape, weights, by_column):
    dims = ",".join(["N", *map(str, shape[1:])])
    graph = f"g ({left}[{dims}] x, {left} xz) => (int32 y) {{ y = {op}(x, w, xz, wz) }}"
    model = parse(graph, w=drawn(right, weights), wz=drawn(right, weights[-1:] * by_column))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    inputs = {"x": drawn(left, shape), "xz": np.array(7, left)}
    assert_exact(model, inputs)


@pytest.mark.parametrize("extremes", [(-64, 64), (-65, 64), (-64, 65)])
def test_weights_at_the_edge_of_seven_bits(extremes):
    graph = "g (uint8[N,4096] x) => (int32[N,70] y) { y = MatMulInteger(x, w) }"
    weights = RANDOM.choice(extremes, (4096, 70)).astype(np.int8)
    assert_exact(parse(graph, w=weights), {"x": drawn("uint8", (13, 4096))})


@pytest.mark.parametrize(
    ("op", "shape", "weights"),
    [
        ("MatMulInteger", (13, 203), (203, 45)),
        ("MatMulInteger", (1, 64), (64, 100)),
        ("MatMulInteger", (11, 20_000), (20_000, 20)),
        ("ConvInteger<pads=[1,1,1,1],strides=[1,2]>", (2, 11, 5, 6), (20, 11, 3, 3)),
    ],
)
def test_weights_of_which_a_few_pairs_would_saturate(op, shape, weights):
    graph = f"g (uint8[N,{','.join(map(str, shape[1:]))}] x) => (int32 y) {{ y = {op}(x, w) }}"
    large = RANDOM.choice([-128, -65, 65, 127], weights)
    w = np.where(RANDOM.random(weights) < 0.04, large, RANDOM.integers(-20, 20, weights))
    model = parse(graph, w=w.astype(np.int8))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert_exact(model, {"x": drawn("uint8", shape)})


def assert_exact(model, inputs):
    (expected,) = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    read = frontends.read(model, make_request(None, None, None, False))
    assert_same(Model(generate(read, jit=False))(**inputs), expected)
    for target in supported_targets():
        program = generate(read, jit=True, apart=True, targets=[target.name])
        assert max(program.weights.values(), key=np.size).itemsize == 1
        fence(ours := Model(program), 0)
        assert_same(ours(**inputs), expected)
        set_in_frame(ours, has_dots=0)
        assert_same(ours(**inputs), expected)


def test_check_accepts_what_onnxruntime_quantised(tmp_path):
    graph = "g (float[N,64] x) => (float[N,64] y) { h = MatMul(x, w) t = Tanh(h) y = MatMul(t, v) }"
    weights = {name: RANDOM.uniform(-1, 1, (64, 64)).astype(np.float32) for name in "wv"}
    quantize_dynamic(parse(graph, **weights), path := tmp_path / "m.onnx")
    assert main(["convert", str(path), "-o", str(tmp_path / "out"), "--check"]) == 0
