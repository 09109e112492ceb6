"""The ops of onnxruntime's own domain, most of which its dynamic quantiser writes."""

import numpy as np
import onnx
import pytest

import tensorarray
from tensorarray import ModelError, frontends
from tensorarray.frontends.request import Request
from tests.support.onnx import assert_like_onnxruntime, normal, parse

CALLS = [[normal(steps, batch, 6)] for steps, batch in ((5, 2), (1, 1), (3, 4))]


def model_of(body, outputs, **weights):
    model = parse(f"g (float[T, B, 6] x) => ({outputs}) {{ {body} }}", **weights)
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def quantized(name, shape, parameters, dtype):
    """The values keep to 7 bits, since onnxruntime's sums saturate on some CPUs."""
    random = np.random.default_rng(shape)
    is_signed = dtype == np.int8
    return {
        name: (random.integers(0, 120, shape) - 60 * is_signed).astype(dtype),
        f"{name}_scale": random.uniform(0.005, 0.01, parameters).astype(np.float32),
        f"{name}_zero": np.full(parameters, 0 if is_signed else 60, dtype),
    }


def assert_integer_products(model):
    assert_like_onnxruntime(model, *CALLS)
    products = [x for x in frontends.read(model, Request()).body.walk() if "matmul" in x.op.name]
    assert {node.inputs[1].constant.dtype.itemsize for node in products} == {1}


@pytest.mark.parametrize(("dtype", "by_column"), [(np.int8, True), (np.uint8, False)])
def test_products(dtype, by_column):
    body = """y = com.microsoft.DynamicQuantizeMatMul(x, w, w_scale, w_zero, bias)
        q, scale, zero = DynamicQuantizeLinear(x)
        z = com.microsoft.MatMulIntegerToFloat(q, w, scale, w_scale, zero, w_zero)"""
    weights = quantized("w", (6, 7), (7,) * by_column, dtype)
    outputs = "float[T, B, 7] y, float[T, B, 7] z"
    assert_integer_products(model_of(body, outputs, bias=normal(7), **weights))


def lstm(direction, sides, dtype, by_column):
    body = f"""y, h, c = com.microsoft.DynamicQuantizeLSTM<hidden_size=4, direction="{direction}">
        (x, w, r, bias, , , , , w_scale, w_zero, r_scale, r_zero)"""
    parameters = (sides, 16)[: 1 + by_column]
    weights = quantized("w", (sides, 6, 16), parameters, dtype)
    weights |= quantized("r", (sides, 4, 16), parameters, dtype)
    outputs = "float[T, D, B, 4] y, float[D, B, 4] h, float[D, B, 4] c"
    return model_of(body, outputs, bias=normal(sides, 32), **weights)


@pytest.mark.parametrize(
    "options", [("bidirectional", 2, np.int8, True), ("forward", 1, np.uint8, False)]
)
def test_lstm(options):
    assert_integer_products(lstm(*options))


def test_steps_past_every_length_do_not_widen_the_scale():
    model = lstm("bidirectional", 2, np.int8, True)
    model.graph.node[0].input[4] = "lengths"
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.int32([3, 2]), "lengths"))
    padding = np.full((2, 2, 6), -300, np.float32)
    assert_like_onnxruntime(model, [np.concatenate([normal(3, 2, 6), padding])], tolerance=1e-2)


def test_a_missing_scale_is_refused():
    model = lstm("forward", 1, np.int8, False)
    model.graph.node[0].input[8] = ""
    with pytest.raises(ModelError, match="W_scale"):
        tensorarray.load(model)


def test_inverse():
    model = model_of("y = com.microsoft.Inverse(x)", "float[T, B, 6] y")
    assert_like_onnxruntime(model, [normal(2, 6, 6) + 4 * np.eye(6, dtype=np.float32)])
