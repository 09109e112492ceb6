"""Files that are quantised already: they give the right numbers, from weights that stay narrow."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import tensorarray
from tensorarray import ModelError, frontends
from tensorarray.frontends.request import Request
from tests.support.compare import assert_converts
from tests.support.onnx import Fed, assert_like_its_nodes, model_of, normal, open_session, parse


def integers(dtype, *shape, low=None, high=None):
    limits = ml_dtypes.iinfo(dtype)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    return np.random.default_rng(shape).integers(low, high + 1, shape).astype(dtype)


def scales(*shape):
    return np.random.default_rng(shape).uniform(0.005, 0.02, shape).astype(np.float32)


def ops_of(model):
    return [node.op.name for node in frontends.read(model, Request()).body.walk()]


def stored_bytes(model):
    return sum(x.nbytes for x in model._program.weights.values())


@pytest.mark.parametrize(("left", "right"), [(np.uint8, np.int8), (np.int8, np.uint8)])
def test_products_of_dequantised_bytes_are_taken_in_integers(left, right):
    model, calls = model_of(
        """real = DequantizeLinear(x, step, zero)
        columns = DequantizeLinear<axis=1>(w, steps, zeros) a = MatMul(real, columns)
        rows = DequantizeLinear<axis=0>(turned, steps, zeros) positive = Relu(real)
        flat = Flatten<axis=2>(positive) b = Gemm<transB=1, alpha=0.5>(flat, rows, steps)
        other = Transpose<perm=[0,2,1]>(real) c = MatMul(real, other)
        kernel = DequantizeLinear<axis=0>(taps, steps, zeros)
        d = Conv<pads=[2,1]>(other, kernel, steps)
        each = DequantizeLinear(thin, step) e = Conv<group=40, pads=[1,1]>(other, each)""",
        "a b c d e",
        x=Fed(integers(left, 2, 7, 40), integers(left, 1, 1, 40)),
        step=np.float32(0.01),
        zero=left(11),
        w=integers(right, 40, 30),
        turned=integers(right, 30, 40),
        taps=integers(right, 30, 40, 3),
        thin=integers(right, 40, 1, 3),
        steps=scales(30),
        zeros=integers(right, 30),
    )
    assert_like_its_nodes(model, calls, tolerance=1e-3, fold=(True, False))
    assert not {"matmul", "conv"} & set(ops_of(model))


def test_scales_along_the_depth_are_left_to_floats():
    nodes = """real = DequantizeLinear<axis=1>(x, steps)
        rows = DequantizeLinear<axis=0>(w, steps) y = MatMul(real, rows)"""
    tensors = {"x": Fed(integers(np.uint8, 3, 40)), "w": integers(np.int8, 40, 30)}
    assert_like_its_nodes(*model_of(nodes, "y", steps=scales(40), **tensors), tolerance=1e-3)


def test_a_sum_that_an_int32_cannot_hold():
    nodes = "a = DequantizeLinear(x, s) b = DequantizeLinear(w, s) y = MatMul(a, b)"
    x, w = np.full((1, 40_000), 255, np.uint8), np.full((40_000, 2), 255, np.uint8)
    model, _ = model_of(nodes, "y", x=Fed(x), w=w, s=np.float32(1))
    np.testing.assert_allclose(tensorarray.load(model)(x), 40_000 * 255.0**2, rtol=1e-3)


def test_a_quantised_model_streams():
    model, ((_,), (x,)) = model_of(
        """q = QuantizeLinear(x, step, zero) real = DequantizeLinear(q, step, zero)
        kernel = DequantizeLinear(taps, step) y = Conv<pads=[2,0]>(real, kernel)""",
        "y",
        x=Fed(normal(1, 4, 3), normal(1, 4, 9)),
        step=np.float32(0.02),
        zero=np.int8(5),
        taps=integers(np.int8, 6, 4, 3),
    )
    stream = tensorarray.load(model, stream={"x": 2})
    pieces = [stream(x[..., :4]), stream(x[..., 4:]), stream.flush()]
    (whole,) = open_session(model, as_written=True).run(None, {"x": x})
    np.testing.assert_allclose(np.concatenate(pieces, 2), whole, atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "block", "has_zeros"),
    [
        (np.int8, 0, False),
        (np.uint8, 16, True),
        (ml_dtypes.int4, 64, False),
        (ml_dtypes.uint4, 32, True),
    ],
)
def test_weights_alone_stay_narrow(dtype, block, has_zeros):
    shape = (-(-250 // block), 96) if block else (96,)
    model, calls = model_of(
        f"""real = DequantizeLinear<axis={int(not block)}, block_size={block}>
            (w, steps{", zeros" * has_zeros})
        a = MatMul(x, real) table = Transpose(real) b = Gather(table, ids)""",
        "a b",
        x=Fed(normal(5, 250), normal(1, 250)),
        ids=Fed([[0, 95], [-2, 7]]),
        w=integers(dtype, 250, 96),
        steps=scales(*shape),
        zeros=integers(dtype, *shape),
    )
    ours = assert_like_its_nodes(model, calls, tolerance=1e-3)
    assert stored_bytes(ours) < 250 * 96 * (ml_dtypes.iinfo(dtype).bits / 8 + 0.4)


def test_a_table_and_a_kernel_stay_narrow():
    model, calls = model_of(
        """table = DequantizeLinear<axis=1>(words, steps) x = Gather(table, ids)
        kernel = DequantizeLinear<axis=0>(taps, steps) y = Conv(x, kernel)""",
        "y",
        ids=Fed(integers(np.int64, 2, 40, low=0, high=99)),
        words=integers(np.int8, 100, 64),
        taps=integers(np.int8, 64, 40, 3),
        steps=scales(64),
    )
    assert stored_bytes(assert_like_its_nodes(model, calls, tolerance=1e-3)) < 16_000


def test_four_bits_are_refused_where_bytes_would_be_wrong():
    tensors = {"x": Fed(normal(3)), "s": np.float32(1), "z": np.zeros((), ml_dtypes.int4)}
    with pytest.raises(ModelError, match="INT4"):
        tensorarray.load(model_of("y = QuantizeLinear(x, s, z)", "y", **tensors)[0])


def packed(values, bits):
    flags = values[..., None] >> np.arange(bits) & 1
    return np.packbits(flags.reshape(len(values), -1).astype(np.uint8), -1, "little")


def n_bits(bits, block, zeros=None, order=None, dtype=np.float32, level=0):
    """Return a model, its calls, and the results by the op's definition."""
    depth, columns, count = 300, 37, -(-300 // block)
    codes = integers(np.uint8, columns, count * block, high=2**bits - 1)
    steps, middle = scales(columns, count).astype(dtype), np.full((columns, count), 2 ** (bits - 1))
    tensors = {"w": packed(codes, bits).reshape(columns, count, -1), "steps": steps}
    if zeros:
        middle = integers(np.uint8, columns, count, high=2**bits - 1) + (zeros == "float") * 0.25
        tensors["zeros"] = (
            middle.astype(dtype) if zeros == "float" else packed(middle.astype(int), bits)
        )
    owners = np.arange(depth) // block
    if order:
        random = np.random.default_rng(0)
        owners = random.permutation(owners) if order == "shuffled" else random.choice(owners, depth)
        tensors["owners"] = owners.astype(np.int32)
    bias, xs = normal(columns).astype(dtype), [normal(2, k, depth).astype(dtype) for k in (1, 5)]
    optional = ", ".join(name if name in tensors else "" for name in ("zeros", "owners"))
    node = f"""y = ms.MatMulNBits<K={depth}, N={columns}, bits={bits}, block_size={block},
        accuracy_level={level}>(x, w, steps, {optional}, bias)"""
    real = (codes[:, :depth] - middle[:, owners].astype(float)) * steps[:, owners]
    model, calls = model_of(node, "y", x=Fed(*xs), bias=bias, **tensors)
    return model, calls, [[(x @ real.T + bias).astype(dtype)] for x in xs]


@pytest.mark.parametrize(
    "case",
    [
        (4, 32),
        (4, 16, "packed", None, np.float32, 4),
        (4, 256, "float"),
        (4, 64, "float", "shuffled"),
        (4, 32, None, "uneven"),
        (4, 128, "packed", None, np.float16),
        (8, 128, "packed", None, np.float32, 4),
        (2, 32, "packed"),
        (3, 32, "packed"),
    ],
    ids=str,
)
def test_products_with_weights_of_a_few_bits(case):
    model, calls, expected = n_bits(*case)
    tolerance = 1e-2 if np.float16 in case or 4 in case[1:] else 1e-4
    ours = assert_converts(model, list(zip(calls, expected)), tolerance=tolerance)
    if case[0] in (2, 4, 8) and 4 not in case[1:]:
        (theirs,) = open_session(model).run(None, {"x": calls[1][0]})
        np.testing.assert_allclose(theirs, expected[1][0], atol=0.01)
    if "uneven" not in case:
        assert stored_bytes(ours) < 300 * 37 * (2 if case[0] > 4 else 1.3)


def test_the_input_is_rounded_only_where_the_file_allows():
    for level in (0, 1, 4):
        nodes = frontends.read(n_bits(4, 32, level=level)[0], Request()).body.nodes
        assert [x.attributes["may_round"] for x in nodes if x.op.name == "widen"] == [level == 4]


def test_weights_of_the_wrong_size_are_refused():
    model, *_ = n_bits(4, 32)
    model.graph.node[0].attribute[0].i = 400
    with pytest.raises(ModelError, match="37 rows of 208 in B"):
        tensorarray.load(model)


def test_lookups_in_blocks():
    model, calls = model_of(
        """a = ms.GatherBlockQuantized<block_size=16>(signed, ids, steps)
        b = ms.GatherBlockQuantized<block_size=16, gather_axis=1>(unsigned, ids, steps, zeros)
        c = ms.GatherBlockQuantized<block_size=16>(pairs, ids, steps, zero_pairs)
        d = ms.GatherBlockQuantized<block_size=16, bits=8>(whole, ids, steps)""",
        "a b c d",
        ids=Fed([[0, 39], [-3, 1000]]),
        signed=integers(ml_dtypes.int4, 40, 48),
        unsigned=integers(ml_dtypes.uint4, 40, 44),
        zeros=integers(ml_dtypes.uint4, 40, 3),
        pairs=integers(np.uint8, 40, 24),
        zero_pairs=integers(np.uint8, 40, 2),
        whole=integers(np.uint8, 40, 48),
        steps=scales(40, 3),
    )
    assert_like_its_nodes(model, calls)


def assert_within_steps(ours, theirs, step):
    """A tie may be rounded either way."""
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    errors = np.abs(ours.astype(float) - theirs)
    assert errors.max() <= 1.01 * step
    assert (errors > step / 2).mean() < 0.05
    assert len(np.unique(theirs)) > 3


def test_layers_from_bytes_to_bytes():
    x, y = "x, s, z", "t, u"
    model, ((image, flags),) = model_of(
        f"""a = ms.QLinearAdd({x}, x, t, u, {y}) b = ms.QLinearMul({x}, x, t, u, {y})
        c = ms.QLinearSigmoid({x}, {y}) d = ms.QLinearLeakyRelu<alpha=0.3>({x}, {y})
        e = ms.QLinearSoftmax<opset=13, axis=1>({x}, fine, u)
        f = ms.QLinearSoftmax<opset=11, axis=2>({x}, fine, u)
        g = ms.QLinearConcat<axis=1>({y}, {x}, x, t, u)
        h = ms.QLinearAveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>({x}, {y})
        i = ms.QLinearGlobalAveragePool<channels_last=1>({x}, fine, u)
        j = ms.QLinearWhere(flags, {x}, x, t, u, {y})
        k = ms.QLinearConv<channels_last=1>({x}, taps, fine, nil, {y}, bias)
        l = ms.NhwcMaxPool<kernel_shape=[2,2], pads=[1,0,0,1]>(x)
        rows = Flatten<axis=3>(x)
        m = ms.QGemm<transB=1, alpha=0.7>(rows, s, z, w, fine, nil, bias, {y})
        n = ms.QGemm<transB=1>(rows, s, z, w, fine, nil, bias)""",
        " ".join("abcdefghijklmn"),
        x=Fed(integers(np.uint8, 2, 4, 5, 6)),
        flags=Fed(normal(2, 4, 5, 6) > 0),
        s=np.float32(0.0213),
        z=np.uint8(120),
        t=np.float32(0.0371),
        u=np.uint8(100),
        fine=np.float32(1 / 256),
        nil=np.int8(0),
        taps=integers(np.int8, 3, 6, 2, 2, low=-60, high=60),
        w=integers(np.int8, 3, 6, low=-60, high=60),
        bias=np.int32([900, -2000, 5]),
    )
    expected = open_session(model, as_written=True).run(None, {"x": image, "flags": flags})
    results = tensorarray.load(model).run({"x": image, "flags": flags})
    for ours, theirs in zip(results.values(), expected, strict=True):
        assert_within_steps(ours, theirs, 1 if theirs.dtype == np.uint8 else 1e-4)


def test_quantised_embedding_and_attention():
    model, calls = model_of(
        """x, ends = ms.QEmbedLayerNormalization(ids, , words, words, , gain, gain, mask,
            s, s, , s, s, z, z, , z, z)
        y = ms.QAttention<num_heads=2>(q, w, bias, s, s, ends, z, nil)""",
        "x y",
        ids=Fed(np.int32([[3, 0, 6], [1, 1, 2]])),
        mask=Fed(np.int32([[1, 1, 1], [1, 1, 0]])),
        q=Fed(integers(np.uint8, 2, 3, 8)),
        words=integers(np.uint8, 7, 8),
        gain=integers(np.uint8, 8),
        w=integers(np.int8, 8, 24, low=-60, high=60),
        bias=normal(24),
        s=np.float32(0.01),
        z=np.uint8(120),
        nil=np.int8(0),
    )
    assert_like_its_nodes(model, calls)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_what_the_static_quantiser_writes(form, tmp_path):
    source = parse(
        """g (float[N,3,8,8] x) => (float[N,50] y) {
            a = Conv<pads=[1,1,1,1]>(x, first, bias) b = Relu(a)
            c = Conv<pads=[1,1,1,1]>(b, second) d = Add(b, c)
            e = MaxPool<kernel_shape=[2,2], strides=[2,2]>(d) f = Flatten(e)
            y = Gemm<transB=1>(f, dense, last) }""",
        first=normal(16, 3, 3, 3),
        bias=normal(16),
        second=normal(16, 16, 3, 3) / 12,
        dense=normal(50, 256),
        last=normal(50),
    )
    del source.opset_import[1:]
    x = normal(4, 3, 8, 8)

    class Reader(quantization.CalibrationDataReader):
        batches = iter([{"x": x}])

        def get_next(self):
            return next(self.batches, None)

    quantization.quantize_static(
        source,
        path := tmp_path / "m.onnx",
        Reader(),
        quantization.QuantFormat[form],
        per_channel=True,
        reduce_range=form == "QOperator",  # Or onnxruntime's sums saturate on some CPUs.
        activation_type=quantization.QuantType.QUInt8,
    )
    stored = {x.name: onnx.numpy_helper.to_array(x) for x in onnx.load(path).graph.initializer}
    ours = tensorarray.load(path)
    (theirs,) = open_session(path, as_written=True).run(None, {"x": x})
    assert_within_steps(ours(x), theirs, stored["y_scale"])
    assert not {"matmul", "conv"} & set(ops_of(path))
    assert stored_bytes(ours) < 1.3 * sum(x.nbytes for x in stored.values())
