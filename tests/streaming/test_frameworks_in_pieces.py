"""Whole-clip models of each framework, and published ones, as streams."""

import numpy as np
import pytest

import tensorarray
from tests.support.pieces import assert_streams

RANDOM = np.random.default_rng(0)


def clips(*shape, axis=1, lengths=(23, 30)):
    for length in lengths:
        yield RANDOM.normal(size=(*shape[:axis], length, *shape[axis:])).astype(np.float32)


def keras_layers():
    from keras import layers

    return {
        "conv and gru": lambda: [
            layers.Conv1D(3, 3, padding="causal", dilation_rate=2),
            layers.BatchNormalization(),
            layers.GRU(3, return_sequences=True),
            layers.UpSampling1D(2),
            layers.Dense(2),
        ],
        "down and up": lambda: [
            layers.SeparableConv1D(3, 3, padding="same"),
            layers.MaxPooling1D(2, padding="same"),
            layers.LSTM(3, return_sequences=True),
            layers.Conv1DTranspose(2, 4, strides=2, padding="same"),
            layers.AveragePooling1D(3, 1, padding="same"),
            layers.Cropping1D((1, 2)),
            layers.ZeroPadding1D((2, 1)),
            layers.TimeDistributed(layers.Dense(2)),
        ],
        "last state": lambda: [layers.Masking(), layers.SimpleRNN(3), layers.Dense(2)],
        "images": lambda: [
            layers.Reshape((-1, 2, 1)),
            layers.UpSampling2D((3, 2), interpolation="bilinear"),
            layers.Conv2D(2, 3, padding="same"),
            layers.Reshape((-1, 8)),
        ],
        "attention": lambda: [
            lambda x: layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True),
        ],
    }


def keras_model(layers):
    import keras

    y = x = keras.Input((None, 2), name="x")
    for layer in layers:
        y = layer(y)
    return keras.Model(x, y)


@pytest.mark.parametrize(
    "name", ["conv and gru", "down and up", "last state", "images", "attention"]
)
def test_keras(name):
    net = keras_model(keras_layers()[name]())
    model = tensorarray.load(net, stream={"x": 1})
    for seed, x in enumerate(clips(2, 2)):
        time = [None if name == "last state" else 1]
        assert_streams(model, {"x": x}, {"x": 1}, net(x).numpy(), time, seed=seed)


def test_keras_layers_that_need_the_whole_clip_are_refused():
    from keras import layers

    for layer, reason in [
        (layers.Bidirectional(layers.GRU(2, return_sequences=True)), "backwards"),
        (layers.Conv1D(2, 3, strides=2, padding="same"), "more or fewer zeros in front"),
        (layers.GlobalAveragePooling1D(), "all steps"),
    ]:
        with pytest.raises(tensorarray.ModelError, match=reason):
            tensorarray.load(keras_model([layer]), stream={"x": 1}, jit=False)


def test_tensorflow_signals_and_scan():
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec([None], name="x")])
    def net(x):
        spectrum = tf.signal.stft(x, 12, 4, 16)
        level = tf.scan(lambda mean, frame: 0.7 * mean + frame, tf.abs(spectrum))
        return tf.signal.inverse_stft(spectrum / tf.cast(1 + level, tf.complex64), 12, 4, 16)

    model = tensorarray.load(net, stream={"x": 0})
    for seed, x in enumerate(clips(axis=0)):
        assert_streams(model, {"x": x}, {"x": 0}, net(x).numpy(), [0], seed=seed)


def test_jax_scans_over_time_and_over_layers():
    import jax
    import jax.numpy as jnp

    kernels = RANDOM.normal(size=(2, 3, 2, 2)).astype(np.float32)

    def layer(x, kernel):
        numbers = ("NWC", "WIO", "NWC")
        y = jax.lax.conv_general_dilated(x[None], kernel, [1], [(1, 1)], dimension_numbers=numbers)
        return x + jnp.tanh(y[0]), None

    def net(x):
        x, _ = jax.lax.scan(layer, x, kernels)
        last, y = jax.lax.scan(lambda h, step: (h / 2 + step, h), jnp.zeros(2), x)
        heads = jnp.cumsum(y, 0)[None, :, None] / 9
        return jax.nn.dot_product_attention(heads, heads, heads, is_causal=True)[0, :, 0], last

    model = tensorarray.load(net, {"x": (None, 2)}, stream={"x": 0})
    assert model.delay == 2
    for seed, x in enumerate(clips(2, axis=0)):
        assert_streams(model, {"x": x}, {"x": 0}, net(x), [0, None], seed=seed)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [13, 18])
def test_an_onnx_file(tmp_path, opset):
    import onnxruntime
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.down = nn.Conv1d(2, 4, 4, 2, 1, padding_mode="reflect")
            self.lstm, self.up = nn.LSTM(4, 4), nn.ConvTranspose1d(4, 2, 3, 2)
            self.attention = nn.MultiheadAttention(4, 2)

        def forward(self, x):
            steps = self.lstm(self.down(x).permute(2, 0, 1))[0]
            places = torch.arange(steps.shape[0])
            steps = (
                steps
                + self.attention(
                    steps, steps, steps, attn_mask=places > places[:, None], need_weights=False
                )[0]
            )
            y = nn.functional.interpolate(steps.permute(1, 2, 0), scale_factor=2.0, mode="linear")
            return self.up(nn.functional.interpolate(y, scale_factor=3.0))[..., : x.shape[2]]

    path, axes = str(tmp_path / "net.onnx"), {"x": {2: "time"}}
    options = {"input_names": ["x"], "dynamic_axes": axes, "opset_version": opset}
    net = Net().eval()
    net.forward = lambda x: Net.forward(net, x)
    net.attention.forward = lambda q, k, v, attn_mask, need_weights: (
        (q.transpose(0, 1) @ k.permute(1, 2, 0))
        .masked_fill(attn_mask, -1e9)
        .softmax(-1)
        .matmul(v.transpose(0, 1))
        .transpose(0, 1),
    )
    torch.onnx.export(net, (torch.zeros(1, 2, 16),), path, dynamo=False, **options)
    model, session = tensorarray.load(path, stream={"x": 2}), onnxruntime.InferenceSession(path)
    for seed, x in enumerate(clips(1, 2, axis=2)):
        assert_streams(model, {"x": x}, {"x": 2}, session.run(None, {"x": x}), [2], seed=seed)


def test_a_compiled_function_with_inputs_at_two_rates():
    def net(samples, frames, gain):
        loud, level = tensorarray.TensorArray(), 0.0
        for sample in samples * np.repeat(frames, 4) * gain:
            level = max(0.9 * level, abs(sample))
            loud = loud.append(level)
        return loud.stack()

    inputs = {"samples": "float64[?]", "frames": "float64[?]", "gain": "float64[]"}
    axes, units = {"samples": 0, "frames": 0}, {"samples": 4, "frames": 1}
    model = tensorarray.compile(net, inputs, stream=axes)
    clip = {"samples": RANDOM.normal(size=36), "frames": RANDOM.normal(size=9), "gain": 2.0}
    assert_streams(model, clip, axes, net(**clip), [0], units=units)
    with pytest.raises(tensorarray.ModelError, match=r"keep pace.*4 of 'samples', 1 of 'frames'"):
        model(np.zeros(5), np.zeros(1), 1.0)
