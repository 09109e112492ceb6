"""Converted TensorFlow models, beside TensorFlow, XLA, LiteRT and onnxruntime."""

from functools import partial

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import torch

import tensorarray
from tests.support.corpus import CORPUS, load_case
from tests.support.tensorflow import normal

from . import peers
from .race import OURS, Race, entries, run


def fused_op(layer, x):
    """Return onnxruntime's own op for a Keras layer. Its gates are in another order."""
    kind, (kernel, recurrent, bias) = type(layer).__name__, layer.get_weights()
    order = [0, 3, 1, 2] if kind == "LSTM" else [0, 1, 2]
    bias = np.stack([bias, 0 * bias]) if kind == "LSTM" else bias

    def gates(weights):
        return np.concatenate([np.split(weights, len(order), -1)[i] for i in order], -1)

    weights = {"w": gates(kernel).T[None], "r": gates(recurrent).T[None]}
    weights |= {"b": gates(bias).reshape(1, -1), "axis": np.int64([1])}
    options = {"linear_before_reset": 1} if kind == "GRU" else {}
    make = onnx.helper.make_node
    nodes = [
        make("Transpose", ["x"], ["steps"], perm=[1, 0, 2]),
        make(kind, ["steps", "w", "r", "b"], ["h"], hidden_size=layer.units, **options),
        make("Squeeze", ["h", "axis"], ["rows"]),
        make("Transpose", ["rows"], ["y"], perm=[1, 0, 2]),
    ]
    ports = [[onnx.helper.make_tensor_value_info(name, 1, None)] for name in "xy"]
    constants = [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = onnx.helper.make_graph(nodes, kind, *ports, constants)
    opset = [onnx.helper.make_opsetid("", 17)]
    model = onnx.helper.make_model(graph, opset_imports=opset, ir_version=9)
    return peers.onnx_entrants(model.SerializeToString(), x)


def keras_layer(kind, batch, steps, features, units, with_all_peers=True):
    keras.utils.set_random_seed(0)
    layer, x = (
        getattr(keras.layers, kind)(units, return_sequences=True),
        normal(batch, steps, features),
    )
    layer.build(x.shape)
    expected, entrants = peers.from_tensorflow(lambda x: layer(x), x)
    if with_all_peers:
        entrants |= peers.litert(lambda x: layer(x), x) | fused_op(layer, x)
    return expected, entrants


def weights(*shape, seed=0):
    return normal(*shape, seed=seed) / np.float32(np.sqrt(shape[0]))


UNITS, WORDS = 64, 256
W, U = weights(32, 2 * UNITS), weights(UNITS, 2 * UNITS)
TABLE, OUT = normal(WORDS, 2 * UNITS), weights(UNITS, WORDS)


def cell(h, projected):
    """A gated cell with layer normalisation."""
    z = projected + h @ U
    centred = z - tf.reduce_mean(z, -1, keepdims=True)
    z = centred * tf.math.rsqrt(tf.reduce_mean(centred * centred, -1, keepdims=True) + 1e-5)
    gate = tf.sigmoid(z[:, :UNITS])
    return gate * h + (1 - gate) * tf.tanh(z[:, UNITS:])


def custom_cell(xs):
    return tf.scan(lambda h, x: cell(h, x @ W), xs, tf.zeros([tf.shape(xs)[1], UNITS]))


def decoder(h):
    tokens, token = tf.TensorArray(tf.int64, 100, element_shape=[1]), tf.ones([1], tf.int64)
    for step in tf.range(100):
        h = cell(h, tf.gather(TABLE, token))
        token = tf.argmax(h @ OUT, 1)
        tokens = tokens.write(step, token)
    return tokens.stack()


class TorchCell(torch.nn.Module):
    """The same models in PyTorch, which is the way to an ONNX file."""

    def __init__(self):
        super().__init__()
        for name, value in {"w": W, "u": U, "table": TABLE, "out": OUT}.items():
            self.register_buffer(name, torch.from_numpy(value))

    def cell(self, h, projected):
        gate, new = torch.layer_norm(projected + h @ self.u, [128]).chunk(2, 1)
        gate = torch.sigmoid(gate)
        return gate * h + (1 - gate) * torch.tanh(new)

    def forward(self, xs):
        h, states = torch.zeros(xs.size(1), 64), []
        for step in range(xs.size(0)):
            h = self.cell(h, xs[step] @ self.w)
            states.append(h)
        return torch.stack(states)


class TorchDecoder(TorchCell):
    def forward(self, h):
        token, tokens = torch.ones(1, dtype=torch.long), []
        for _ in range(100):
            h = self.cell(h, self.table[token])
            token = (h @ self.out).argmax(1)
            tokens.append(token)
        return torch.stack(tokens)


def hand_written(function, module, x):
    expected, entrants = peers.from_tensorflow(function, x)
    onnx_file = peers.exported(module(), x)
    return expected, entrants | peers.litert(function, x) | peers.onnx_entrants(onnx_file, x)


def public_model(name):
    if not CORPUS.is_dir():
        pytest.skip(f"there is no corpus at {CORPUS}")
    path, choices, inputs, outputs = load_case(name)
    model = tensorarray.load(path, **choices)
    if path.is_dir():
        loaded = tf.saved_model.load(str(path))
        feeds = dict(zip(choices["inputs"], map(tf.constant, inputs)))

        def original():
            return loaded.signatures["serving_default"](**feeds)[choices["outputs"][0]].numpy()
    else:
        session = tf.compat.v1.Session(graph=tf.Graph(), config=_session_threads())
        with session.graph.as_default():
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        call = session.make_callable(list(model.outputs), list(model.inputs))

        def original():
            return call(*inputs)[0]

    ours = partial(model, *inputs) if len(outputs) == 1 else lambda: model(*inputs)[0]
    return outputs[0], {OURS: ours, "TensorFlow": original}


def _session_threads():
    count = tf.config.threading.get_intra_op_parallelism_threads()
    options = {"intra_op_parallelism_threads": count, "inter_op_parallelism_threads": count}
    return tf.compat.v1.ConfigProto(**options)


ALL = (*peers.TENSORFLOW, *peers.LITERT, *peers.ONNXRUNTIME)
LAYERS = [((1, 200, 32, 64), 2), ((1, 200, 64, 256), 1.5), ((32, 100, 64, 128), 1.2)]
PUBLIC = {
    "unicode_thai_bilstm": (20, 50),
    "kws_lstm": (5, 10),
    "kws_gru": (5, 10),
    "cutkum_thai_gru": (1.5, 3),
    "dtln_denoise": (1.5, 3),
}
RACES = [
    *(
        Race(
            f"Keras {kind}, {sizes[3]} units, batch {sizes[0]}",
            ALL,
            partial(keras_layer, kind, *sizes),
            {"XLA": (must, None), "onnxruntime": (None, 1), "LiteRT": (None, None)},
            1e-5,
        )
        for sizes, must in LAYERS
        for kind in ("LSTM", "GRU")
    ),
    Race(
        "custom cell",
        ALL,
        partial(hand_written, custom_cell, TorchCell, normal(200, 1, 32)),
        {"": (2, 5)},
        1e-5,
    ),
    Race(
        "greedy decoder",
        ALL,
        partial(hand_written, decoder, TorchDecoder, normal(1, UNITS)),
        {"": (2, 5)},
    ),
    *(
        Race(name, ("TensorFlow",), partial(public_model, name), {"": PUBLIC[name]}, 1e-5)
        for name in PUBLIC
    ),
    *(
        Race(
            f"sweep: LSTM, {steps:,} steps",
            ("XLA",),
            partial(keras_layer, "LSTM", 1, steps, 32, 64, False),
            tolerance=1e-5,
        )
        for steps in (200, 2000, 20_000)
    ),
]


@entries(RACES)
def test_model(benchmark, race, entrant):
    run(benchmark, race, entrant)
