"""`weight_dtype=`, against NumPy on the weights that a model turns out to have."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from torch import nn

import tensorarray
from tensorarray.cli import main
from tests.support.compare import assert_native
from tests.support.pieces import assert_streams
from tests.support.sampling import sampled

RANDOM = np.random.default_rng(0)
# The most error in a weight, as a share of the largest near it, and the bytes that it takes.
FORMS = {
    "float16": (2**-11, 2),
    "bfloat16": (2**-8, 2),
    "int8": (1 / 200, 17 / 16),
    "int4": (1 / 4.5, 9 / 16),
}


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.fixture(autouse=True)
def _seeded():
    RANDOM.bit_generator.state = np.random.default_rng(1).bit_generator.state


def stored_bytes(model):
    return sum(x.nbytes for x in model._program.weights.values())


def two_layers(first, shape, **options):
    """The second layer makes the first an inner one. Both are outputs."""
    second = normal(first.shape[1], 2)

    def function(x):
        hidden = x @ first
        return hidden, hidden @ second

    return tensorarray.compile(function, {"x": f"float32{shape}"}, **options)


def assert_close(actual, expected, tolerance=2e-4):
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max(initial=0))


@pytest.mark.parametrize("shape", sampled([(203, 150), (1100, 61), (64, 64), (60, 320)], 3))
@pytest.mark.parametrize("name", FORMS)
def test_a_product_of_any_number_of_rows(name, shape):
    weights, (error, size) = normal(*shape) * RANDOM.uniform(0.01, 9, shape[1]), FORMS[name]
    weights = weights.astype(np.float32)
    model = two_layers(weights, f"[?, {shape[0]}]", weight_dtype=name)
    assert_native(model)
    assert stored_bytes(model) < 1.5 * size * weights.size
    kept = model(np.eye(shape[0], dtype=np.float32))[0]
    assert (np.abs(kept - weights) <= error * np.abs(weights).max(0)).all()
    assert np.abs(kept - weights).max() > error / 8 * np.abs(weights).max()
    plain = tensorarray.load(model, jit=False)
    for rows in (0, 1, 2, 4, 7, 131):
        x = normal(rows, shape[0]) * 10.0 ** RANDOM.integers(-9, 9, (rows, 1)).astype(np.float32)
        for found in (model(x)[0], plain(x)[0]):
            assert found.shape == (rows, shape[1])
            for row, expected in zip(found, x.astype(float) @ kept):
                assert_close(row, expected)
    assert np.array_equal(model(x)[0][5], model(x[5:6])[0][0])


@pytest.mark.parametrize("name", ["float16", "int4"])
def test_a_number_that_is_not_finite_reaches_its_own_row_alone(name):
    model, x = two_layers(normal(64, 64), "[3, 64]", weight_dtype=name), normal(3, 64)
    x[0, 5], x[1, 40] = np.nan, np.inf
    assert np.isfinite(model(x)[0]).sum(1).tolist() == [0, 0, 64]
    assert not model(np.zeros_like(x))[0].any()


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_a_lookup_gives_the_nearest_16_bit_floats(name):
    table = normal(48, 71)
    model = tensorarray.compile(lambda i: table[i], {"i": "int64[?]"}, weight_dtype=name)
    assert np.array_equal(model([39, 0, 7]), table[[39, 0, 7]].astype(name))


def test_the_output_layer_and_a_tied_table_keep_eight_bits():
    table, inner = normal(512, 64), normal(64, 64)

    def function(ids):
        return np.tanh(table[ids] @ inner / 8) @ table.T

    model = tensorarray.compile(function, {"ids": "int64[?]"}, weight_dtype="int4")
    assert stored_bytes(model) // 100 == (table.size * 17 // 16 + inner.size * 9 // 16) // 100
    assert_close(model([0, 511, -3]), function(np.array([0, 511, -3])), 0.2)
    with pytest.raises(IndexError):
        model([512])


WEIGHTS, HEADS = normal(96, 64), normal(4, 16, 96)
WAYS = {
    "on the left": (lambda x: WEIGHTS @ x, "float32[2, 64, ?]", (2, 64, 3)),
    "by a vector": (lambda x: WEIGHTS @ x, "float32[64]", (64,)),
    "einsum": (lambda x: np.einsum("hbd,hde->eb", x, HEADS), "float32[4, ?, 16]", (4, 3, 16)),
    "to heads": (lambda x: np.einsum("hde,be->bhd", HEADS, x), "float32[?, 96]", (3, 96)),
    "float64": (lambda x: x @ WEIGHTS.astype(float), "float64[?, 96]", (2, 96)),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_write_a_product(way):
    function, type_, shape = WAYS[way]
    model = tensorarray.compile(function, {"x": type_}, weight_dtype="int8")
    x = normal(*shape).astype(type_.partition("[")[0])
    assert stored_bytes(model) < 1.1 * WEIGHTS.size
    assert model(x).dtype == x.dtype
    assert_close(model(x), function(x), 0.02)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_files_own_16_bits_stay_so_and_nothing_else_is_rounded(dtype, tmp_path):
    own, wide, x = normal(128, 256).astype(dtype), normal(128, 128), normal(3, 256)
    graph = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        net (float[n, 256] x) => (float[n, 128] y) {
            cast = Cast<to = 1>(own)  hidden = Gemm<transB = 1>(x, cast)  y = MatMul(hidden, wide)
        }""")
    graph.graph.initializer.extend(map(onnx.numpy_helper.from_array, (own, wide), ("own", "wide")))
    onnx.save(graph, tmp_path / "net.onnx")
    model = tensorarray.load(tmp_path / "net.onnx")
    assert stored_bytes(model) == own.nbytes + wide.nbytes
    assert_close(model(x), x @ own.astype(np.float32).T @ wide, 1e-6)
    stream = tensorarray.load(tmp_path / "net.onnx", jit=False, stream={"x": 0})
    assert stored_bytes(stream) == stored_bytes(model)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.gru = nn.Conv1d(20, 64, 3, padding=1), nn.GRU(64, 64)
        self.lstm, self.dense = nn.LSTM(64, 64), nn.Linear(64, 32)

    def forward(self, x):
        return self.dense(self.lstm(self.gru(self.conv(x).permute(2, 0, 1))[0])[0])


@pytest.mark.parametrize("name", FORMS)
def test_convolutions_and_recurrent_layers_also_as_a_stream(name):
    torch.manual_seed(0)
    net, (error, size), x = Layers().eval(), FORMS[name], normal(2, 20, 37)
    model = tensorarray.load(net, {"x": (None, 20, None)}, weight_dtype=name)
    assert stored_bytes(model) < 1.2 * size * sum(x.numel() for x in net.parameters())
    assert_close(model(x), net(torch.from_numpy(x)).detach().numpy(), error)
    stream = tensorarray.load(model, stream={"x": 2})
    assert_streams(stream, {"x": x}, {"x": 2}, model(x), [0])


def from_keras():
    import keras

    keras.utils.set_random_seed(0)
    layers = [keras.layers.Bidirectional(keras.layers.LSTM(64, return_sequences=True))]
    net = keras.Sequential([keras.Input((None, 64)), *layers, keras.layers.Dense(64)])
    return net, None, net, net.count_params()


def from_jax():
    import jax

    first, second = normal(64, 96) / 8, normal(96, 96) / 20

    def net(x):
        def step(h, row):
            return (jax.numpy.tanh(row @ first + h @ second),) * 2

        return jax.lax.scan(step, jax.numpy.zeros((2, 96)), x.swapaxes(0, 1))[1]

    return net, {"x": (2, None, 64)}, net, first.size + second.size


@pytest.mark.parametrize("source", [from_keras, from_jax])
def test_the_loops_of_other_frameworks(source):
    (net, inputs, oracle, count), x = source(), normal(2, 9, 64)
    model = tensorarray.load(net, inputs, weight_dtype="int8")
    assert stored_bytes(model) < 1.15 * count
    assert_close(model(x), np.asarray(oracle(x)), 0.03)


def test_the_commands_report_the_sizes_and_the_error(tmp_path, capsys):
    weights = normal(100, 128)
    tensorarray.convert(two_layers(weights, "[?, 100]"), tmp_path / "wide")
    options = [str(tmp_path / "wide"), "--trust", "--weight-dtype", "bfloat16"]
    assert main(["convert", *options, "-o", str(tmp_path / "net"), "--check"]) == 0
    assert main(["bench", *options]) == 0
    said = capsys.readouterr().out
    assert said.count("the weights took 0.052 MB, and now take 0.027 MB") == 2
    shares = re.findall(r"'output_0' is off by at most \S+ and by (\S+)% of", said)
    moved = np.linalg.norm(weights.astype(ml_dtypes.bfloat16) - weights) / np.linalg.norm(weights)
    assert list(map(float, shares)) == pytest.approx([100 * moved] * 2, rel=0.2)


def test_a_narrow_model_can_be_made_narrower_and_is_stored_so(tmp_path):
    model, x = two_layers(normal(256, 256), "[?, 256]", weight_dtype="float16"), normal(2, 256)
    tensorarray.convert(model, tmp_path / "net", weight_dtype="int8")
    assert (tmp_path / "net" / "weights.safetensors").stat().st_size < 1.2 * 256 * 256
    opened = tensorarray.load(tmp_path / "net", trust=True)
    assert_close(opened(x)[0], model(x)[0], 0.02)
    with open(tmp_path / "net" / "graph.py", "a") as file:
        file.write("# An edit makes it the graph.\n")
    edited = tensorarray.load(tmp_path / "net", trust=True, weight_dtype="int8")
    assert stored_bytes(edited) == stored_bytes(opened)
    assert_close(edited(x)[0], opened(x)[0])


def test_a_mask_is_left_as_it_is():
    table = np.triu(np.full((64, 64), -np.inf, np.float32), 1)
    model = tensorarray.compile(lambda i: table[i], {"i": "int64[?]"}, weight_dtype="int8")
    assert np.array_equal(model([3, 9]), table[[3, 9]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_dtype": "int3"}, "must be one of.*'int3'"),
        ({"weight_dtype": np.float32}, "must be one of"),
        ({"weight_dtype": ["int8"]}, "must be one of"),
        ({"weight_dtype": "int8", "replaceable": True}, "Leave out one"),
        ({"weight_dtype": np.float16}, 'up to 65504.*Use "bfloat16"'),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(tensorarray.ModelError, match=message):
        two_layers(normal(64, 64) * 1e5, "[64]", **options)
