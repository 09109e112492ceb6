"""Each source's names for its weights, with new ones checked against that source's framework."""

from functools import partial

import numpy as np
import pytest

import tensorarray
from tests.support.compare import assert_same

X = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)


def redrawn(weights):
    generator = np.random.default_rng(1)
    return {name: generator.uniform(0.1, 1, x.shape).astype(x.dtype) for name, x in weights.items()}


def test_onnx_initializers_but_not_those_that_decide_shapes():
    onnx = pytest.importorskip("onnx")
    from tests.support.onnx import open_session, parse

    proto = parse("""
    net (float[2, 5, 3] x) => (float[?, ?] y)
    <float[3, 2] w = {0, 0, 0, 0, 0, 0}, float one = {1}, float[1] same = {1},
     int64[2] shape = {-1, 4}, float[3] scales = {1, 2, 1}> {
        product = MatMul(x, w)
        scaled = Mul(product, one)
        power = Pow(same, one)
        sum = Add(scaled, power)
        longer = Resize(sum, , scales)
        y = Reshape(longer, shape)
    }""")
    model = tensorarray.load(proto, replaceable=True)
    assert model.weights.keys() == {"w", "one", "same"}
    model.weights = new = redrawn(model.weights)
    for old in proto.graph.initializer:
        if old.name in new:
            old.CopyFrom(onnx.numpy_helper.from_array(new[old.name], old.name))
    assert_same(model(X), open_session(proto).run(None, {"x": X})[0], 1e-5)


def test_onnx_quantized_weights_outgrow_their_first_range():
    pytest.importorskip("onnx")
    from tests.support.onnx import parse

    proto = parse(f"""
    net (uint8[4, 16] x) => (int32[4, 16] y)
    <int8[16, 16] w = {{{", ".join(["1"] * 256)}}}, int8 zero = {{0}}, uint8 offset = {{3}}> {{
        y = MatMulInteger(x, w, offset, zero)
    }}""")
    model, x = tensorarray.load(proto, replaceable=True), np.full((4, 16), 255, np.uint8)
    w = np.random.default_rng(0).integers(-128, 128, (16, 16), np.int8)
    model.weights = {"w": w, "zero": -5}
    assert_same(model(x), (x.astype(np.int32) - 3) @ (w.astype(np.int32) + 5), 0)


@pytest.mark.parametrize("kind", ["object", "file"])
def test_keras_variables_by_their_paths(kind, tmp_path):
    keras = pytest.importorskip("keras")
    layers = [keras.layers.BatchNormalization(), keras.layers.GRU(4), keras.layers.Dense(2)]
    source = net = keras.Sequential([keras.Input((None, 3)), *layers])
    if kind == "file":
        net.save(source := tmp_path / "net.keras")
        net = keras.models.load_model(source)
    model = tensorarray.load(source, trust=True, replaceable=True)
    assert model.weights.keys() == {x.path for x in net.weights}
    model.weights = new = redrawn(model.weights)
    net.set_weights([new[x.path] for x in net.weights])
    assert_same(model(X), net(X).numpy(), 1e-4)


def test_tensorflow_variables_and_frozen_constants(tmp_path):
    tf = pytest.importorskip("tensorflow")
    module = tf.Module()
    module.w, module.b = tf.Variable(tf.zeros([3, 2]), name="w"), tf.Variable(0.0, name="b")
    module.run = tf.function(lambda x: x @ module.w + module.b, [tf.TensorSpec(X.shape)])
    tf.saved_model.save(module, str(tmp_path), module.run)
    with tf.Graph().as_default() as frozen:
        x = tf.compat.v1.placeholder(tf.float32, X.shape)
        x @ tf.constant(np.zeros((3, 2), np.float32), name="w") + tf.constant([0.0], name="b")
    for source in (module.run, tmp_path, frozen):
        model = tensorarray.load(source, replaceable=True)
        assert model.weights.keys() == {"w", "b"}
        model.weights = new = redrawn(model.weights)
        module.w.assign(new["w"]), module.b.assign(new["b"].item())
        assert_same(model(X), module.run(X).numpy(), 1e-5)


def test_flax_variables_by_their_paths():
    nnx = pytest.importorskip("flax.nnx")
    net = nnx.Linear(3, 2, rngs=nnx.Rngs(0))
    model = tensorarray.load(net, {"inputs": X.shape}, replaceable=True)
    assert model.weights.keys() == {"kernel", "bias"}
    model.weights = new = redrawn(model.weights)
    net.kernel[...], net.bias[...] = new["kernel"], new["bias"]
    assert_same(model(X), np.asarray(net(X)), 1e-5)


def test_jax_arrays_by_the_names_that_lead_to_them():
    jax = pytest.importorskip("jax")

    def apply(params, x):
        return jax.nn.tanh(x @ params["dense"]["w"].T) * params["gain"]

    class Holder:
        def __init__(self):
            self.params = params

        def __call__(self, x):
            return apply(self.params, x)

    params = {"dense": {"w": np.zeros((2, 3), np.float32)}, "gain": jax.numpy.ones(())}
    for prefix, function in [
        ("", partial(apply, params)),
        ("params.", jax.jit(lambda x: apply(params, x))),
        ("params.", Holder()),
    ]:
        model = tensorarray.load(function, {"x": X.shape}, replaceable=True)
        assert model.weights.keys() == {f"{prefix}dense.w", f"{prefix}gain"}
        model.weights = new = redrawn(model.weights)
        other = {"dense": {"w": new[f"{prefix}dense.w"]}, "gain": new[f"{prefix}gain"]}
        assert_same(model(X), np.asarray(apply(other, X)), 1e-5)
