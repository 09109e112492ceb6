"""Corners of precision, range and emptiness that the standard's own cases do not reach."""

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

import tensorarray
from tensorarray import frontends
from tensorarray.frontends.request import make_request
from tests.support.compare import assert_converts
from tests.support.onnx import assert_like_onnxruntime, export, normal, open_session, parse

f16, f32, i64 = np.float16, np.float32, np.int64
LARGE = f16(normal(2, 4, 6) * 300)
ONES = np.ones(4, f16)
BYTES = np.uint8(np.arange(96).reshape(1, 6, 4, 4) * 37 % 256)


def model_of(nodes, opset=21, dtype=None, **inputs):
    """Return a model of `nodes` from `inputs` to `y`, which has `dtype` or the first one's."""
    model = parse(f"g () => () {{ {nodes} }}", opset)
    number = onnx.helper.np_dtype_to_tensor_dtype
    for name, x in inputs.items():
        info = onnx.helper.make_tensor_value_info(name, number(x.dtype), [None] * x.ndim)
        model.graph.input.append(info)
    dtype = np.dtype(dtype or next(iter(inputs.values())).dtype)
    model.graph.output.append(onnx.helper.make_tensor_value_info("y", number(dtype), None))
    return model


def check(nodes, opset=21, dtype=None, **inputs):
    assert_like_onnxruntime(model_of(nodes, opset, dtype, **inputs), inputs.values())


def op_names(model):
    request = make_request(inputs=None, outputs=None, signature=None, trust=True)
    return {node.op.name for node in frontends.read(model, request).body.nodes}


HALVES = {
    "LayerNormalization(x, s)": {"x": LARGE, "s": np.ones(6, f16)},
    "RMSNormalization(x, s)": {"x": LARGE, "s": np.ones(6, f16)},
    "InstanceNormalization(x, s, s)": {"x": LARGE, "s": ONES},
    "GroupNormalization <num_groups = 2> (x, s, s)": {"x": LARGE, "s": ONES},
    "MeanVarianceNormalization <axes = [2]> (x)": {"x": LARGE},
    "LpNormalization(x)": {"x": LARGE},
    "LRN <size = 3> (x)": {"x": LARGE[..., None]},
    "LpPool <kernel_shape = [3]> (x)": {"x": LARGE},
    "GlobalLpPool(x)": {"x": LARGE},
    'AveragePool <kernel_shape = [3], auto_pad = "SAME_UPPER", count_include_pad = 1> (x)': {
        "x": np.full((1, 1, 4), 6e4, f16)
    },
    "Mean(x, x)": {"x": f16([6e4])},
    "Sum(x, x, s)": {"x": f16([6e4]), "s": f16([-6e4])},
    "Gemm <alpha = 0.001, transB = 1> (x, x)": {"x": LARGE[0]},
    "LogSoftmax(x)": {"x": np.zeros(70000, f16)},
    "Attention(x, x, x)": {"x": LARGE[None]},
    "Attention <softcap = 1e6> (x, x, x)": {"x": LARGE[None]},
    "SoftmaxCrossEntropyLoss(x, n)": {
        "x": np.tile(f16([9, 0]), (8000, 1)),
        "n": np.ones(8000, i64),
    },
}


@pytest.mark.parametrize("node", HALVES)
def test_halves_are_computed_in_float32(node):
    inputs = HALVES[node]
    wide = {name: f32(x) if x.dtype == f16 else x for name, x in inputs.items()}
    opset = 21 if "Pool" in node else 23
    (y,) = open_session(model_of(f"y = {node}", opset, **wide)).run(None, wide)
    assert np.isfinite(f16(y)).all()
    assert_converts(model_of(f"y = {node}", opset, **inputs), [(list(inputs.values()), [f16(y)])])


def test_batch_norm_of_halves_keeps_float_statistics():
    statistics = {"s": f32([1]), "m": f32([0]), "v": f32([9e4])}
    check("y = BatchNormalization(x, s, m, m, v)", 15, x=f16([[[300]]]), **statistics)


def test_group_norm_before_opset_21_scales_by_group():
    x, scale = normal(2, 4, 3), f32([2, 3])
    y = torch.nn.functional.group_norm(torch.tensor(x), 2, *[torch.tensor(scale.repeat(2))] * 2)
    model = model_of("y = GroupNormalization <num_groups = 2> (x, s, s)", 18, x=x, s=scale)
    assert_converts(model, [([x, scale], [y.numpy()])])


def test_celu_with_a_negative_alpha():
    check("y = Celu <alpha = -2.0> (x)", x=f32([1.8, -1.3]))


def test_the_length_of_a_range_of_floats():
    check("y = Range(a, b, c)", a=f32(0), b=f32(0.3), c=f32(0.1))


@pytest.mark.parametrize(
    ("x", "n", "y"),
    [
        (f16([-1]), i64([2049]), f16([-1])),
        (f32([-1]), i64([2**24 + 1]), f32([-1])),
        (i64([3, 2, -1, 1]), i64([39, -1, -3, -2]), i64([3**39, 0, -1, 1])),
    ],
)
def test_integer_exponents_stay_exact(x, n, y):
    assert_converts(model_of("y = Pow(x, n)", x=x, n=n), [([x, n], [y])])


def test_reshape_copies_a_dim_for_a_zero_measured_elsewhere():
    check("s = Shape(z)  y = Reshape(x, s)", x=normal(2, 3), z=normal(0, 3))


def test_reshape_finds_the_free_dim_of_an_empty_batch():
    x = normal(0, 3, 4)
    model = model_of("s = Constant <value_ints = [0, 2, -1]> ()  y = Reshape(x, s)", x=x)
    calls = [([x], [x.reshape(len(x), 2, 6)]) for x in (x, normal(5, 3, 4))]
    assert_converts(model, calls)


def test_a_backward_slice_to_the_largest_integer_is_empty():
    graph = "g (float[?] x) => (float[?] y) { y = Slice(x, back, far, axis, back) }"
    model, x = parse(graph, back=[-1], far=[2**63 - 1], axis=[0]), normal(4)
    assert_converts(model, [([x], ReferenceEvaluator(model).run(None, {"x": x}))])


@pytest.mark.parametrize("padding", [0, 1])
def test_pytorchs_average_pool_does_not_count_what_ceil_mode_adds(padding):
    pool, x = torch.nn.AvgPool2d(3, 2, padding, ceil_mode=True), normal(1, 2, 6, 6)
    assert_converts(export(pool, [x], 17), [([x], [pool(torch.tensor(x)).numpy()])])


def test_causal_attention_with_a_past_and_shared_heads_is_one_composite():
    inputs = {"q": normal(2, 4, 3, 8), "k": normal(2, 2, 3, 8), "past": normal(2, 2, 5, 8)}
    model = model_of('y, a, b = Attention <is_causal = 1> (q, k, k, "", past, past)', 23, **inputs)
    assert "attention" in op_names(model)
    assert_like_onnxruntime(model, inputs.values())


@pytest.mark.parametrize(
    ("node", "composite"),
    [
        ("MatMulInteger(q, w, zero)", "integer_matmul"),
        ("ConvInteger <pads = [1, 1, 1, 1]> (q, w, zero)", "integer_conv"),
    ],
)
def test_dynamically_quantized_products_are_composites(node, composite):
    nodes, x = f"q, scale, zero = DynamicQuantizeLinear(x)  y = {node}", normal(2, 6, 4, 4)
    model = model_of(nodes, dtype=np.int32, x=x, w=BYTES)
    assert {"dynamic_quantize", composite} <= op_names(model)
    converted = assert_like_onnxruntime(model, [x, BYTES], [x * 0, BYTES])
    assert converted(x[:0], BYTES).shape[0] == 0


def test_attention_needs_head_counts_for_inputs_of_three_dims():
    with pytest.raises(tensorarray.ModelError, match="q_num_heads"):
        tensorarray.load(model_of("y = Attention(x, x, x)", 23, x=normal(1, 2, 4)))


def test_the_standards_average_pool_counts_what_ceil_mode_adds():
    options = "kernel_shape = [2], strides = [2], pads = [0, 0], ceil_mode = 1"
    x = normal(1, 2, 5)
    model = model_of(f"y = AveragePool <{options}, count_include_pad = 1> (x)", x=x)
    assert_converts(model, [([x], ReferenceEvaluator(model).run(None, {"x": x}))])


def test_max_pool_passes_over_nan():
    x = f32([[[np.nan, 1, 2], [1, np.nan, 2], [2, 1, np.nan]]])
    assert_like_onnxruntime(model_of("y = MaxPool<kernel_shape=[2]>(x)", x=x), [x])


def test_nan_is_quantised_as_the_lowest_integer():
    inputs = {"x": f32([np.nan, 1, np.inf]), "scale": np.array(0.5, f32), "zero": np.array(3, "i1")}
    model = model_of("y = QuantizeLinear(x, scale, zero)", dtype=np.int8, **inputs)
    assert_like_onnxruntime(model, inputs.values())
