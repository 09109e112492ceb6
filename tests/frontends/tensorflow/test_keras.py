"""Keras 3 and tf_keras models, live and saved, at two input shapes."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tensorarray
from tests.support.compare import assert_converts, assert_same
from tests.support.tensorflow import flat_results, integers, normal

SEQUENCES = normal(2, 5, 3), normal(3, 8, 3)
TOKENS = integers(5, 3, 6), integers(5, 1, 4)
IMAGES = normal(2, 8, 8, 3), normal(1, 10, 12, 3)
CLIPS = normal(2, 3, 5, 5, 2), normal(1, 2, 5, 5, 2)


def chain(x, *layers):
    for layer in layers:
        x = layer(x)
    return x


def transformer(k, x):
    h = k.Embedding(5, 4, mask_zero=True)(x)
    attended = k.MultiHeadAttention(2, 3)(h, h, use_causal_mask=True)
    h = k.LayerNormalization()(k.Add()([h, attended]))
    return chain(h, k.Dense(4, "gelu"), k.GlobalAveragePooling1D())


def encoder_decoder(k, x):
    memory, *state = k.LSTM(4, return_sequences=True, return_state=True)(x)
    decoded = k.LSTM(4, return_sequences=True)(x, initial_state=state)
    return [k.Attention()([decoded, memory]), k.AdditiveAttention()([decoded, memory])]


MODELS = {
    "lstm": (SEQUENCES, lambda k, x: k.LSTM(4)(x)),
    "gru": (SEQUENCES, lambda k, x: k.GRU(4, return_sequences=True, go_backwards=True)(x)),
    "stacked": (
        SEQUENCES,
        lambda k, x: k.RNN([k.GRUCell(4, reset_after=False), k.SimpleRNNCell(2)])(x),
    ),
    "masked bidirectional": (
        TOKENS,
        lambda k, x: chain(
            x,
            k.Embedding(5, 3, mask_zero=True),
            k.Bidirectional(k.LSTM(2, return_sequences=True)),
            k.GRU(3),
        ),
    ),
    "conv lstm": (CLIPS, lambda k, x: k.ConvLSTM2D(2, 3, padding="same")(x)),
    "encoder decoder": (SEQUENCES, encoder_decoder),
    "transformer": (TOKENS, transformer),
    "temporal": (
        SEQUENCES,
        lambda k, x: chain(
            x,
            k.Conv1D(4, 2, padding="causal", dilation_rate=2),
            k.MaxPooling1D(),
            k.Dropout(0.5),
            k.Conv1DTranspose(2, 3, 2),
        ),
    ),
    "vision": (
        IMAGES,
        lambda k, x: chain(
            x,
            k.Conv2D(4, 3, activation="swish"),
            k.BatchNormalization(),
            k.SeparableConv2D(4, 2, padding="same"),
            k.AveragePooling2D(2),
            k.UpSampling2D(interpolation="bilinear"),
            k.GroupNormalization(2),
            k.Conv2DTranspose(2, 3, 2, "same"),
            k.GlobalMaxPooling2D(),
        ),
    ),
}
both_libraries = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])


def build(library, name):
    inputs, layers = MODELS[name]
    first, second = inputs
    shape = [a if a == b else None for a, b in zip(first.shape[1:], second.shape[1:])]
    library.utils.set_random_seed(0)
    x = library.Input(shape, dtype=first.dtype.name, name="x")
    model = library.Model(x, layers(library.layers, x))
    return model, [([x], flat_results(model(x))) for x in inputs]


@both_libraries
@pytest.mark.parametrize("name", MODELS)
def test_live_model(library, name):
    converted = assert_converts(*build(library, name))
    assert converted.inputs == ("x",)


@both_libraries
def test_saved_model(library, tmp_path):
    model, calls = build(library, "lstm")
    model.export(str(tmp_path))
    assert_converts(tmp_path, calls)
    arrays = tensorarray.inspect(tmp_path).to_dict()["arrays"]
    assert {tuple(array["element_shape"]) for array in arrays} <= {("x.0", 3), ("x.0", 4)}


@both_libraries
def test_stateful_layer_remembers_until_reset(library):
    x = library.Input((None, 3), batch_size=2)
    model = library.Model(x, library.layers.LSTM(4, stateful=True)(x))
    converted = tensorarray.load(model, jit=False)
    expected = [model(SEQUENCES[0]).numpy() for _ in range(3)]
    assert not np.allclose(expected[0], expected[1])
    for _ in range(2):
        for output in expected:
            assert_same(converted(SEQUENCES[0]), output)
        converted.reset()


@both_libraries
def test_named_inputs_and_outputs(library):
    inputs = {name: library.Input((3,), name=name) for name in ("b", "a")}
    model = library.Model(inputs, {"z": inputs["a"] - inputs["b"], "y": inputs["a"] * 2})
    results = tensorarray.load(model, jit=False).run({"a": [[1, 2, 3]], "b": [[1, 1, 1]]})
    assert {k: v.tolist() for k, v in results.items()} == {"y": [[2, 4, 6]], "z": [[0, 1, 2]]}


def test_model_without_declared_inputs():
    class Doubler(keras.Model):
        def call(self, x):
            return x * 2

    with pytest.raises(tensorarray.ModelError, match="does not declare its inputs"):
        tensorarray.load(Doubler())
    assert tensorarray.load(Doubler(), {"x": (None,)}, jit=False)([1, 2]).tolist() == [2, 4]


def test_training_gradients_of_an_lstm():
    model, _ = build(keras, "lstm")

    def gradients(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(x) ** 2)
        return tape.gradient(loss, model.trainable_variables)

    concrete = tf.function(gradients).get_concrete_function(tf.TensorSpec([None, None, 3]))
    calls = [([x], flat_results(concrete(tf.constant(x)))) for x in SEQUENCES]
    assert_converts(concrete, calls)


@both_libraries
def test_time_distributed_over_a_free_time(library):
    layers, x = library.layers, library.Input((None, 4, 3), name="x")
    words = layers.TimeDistributed(layers.GRU(5))(layers.Masking()(x))
    model = library.Model(x, layers.TimeDistributed(layers.Dense(2))(words))
    inputs = [normal(2, 7, 4, 3), normal(3, 1, 4, 3)]
    inputs[0][1, 2, 2:] = 0
    assert_converts(model, [([x], flat_results(model(x))) for x in inputs])


@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.layers.Lambda(lambda step: step - keras.ops.mean(step)),
        lambda: keras.layers.Softmax(axis=0),
        lambda: keras.layers.Dense(2, lambda step: step / keras.ops.max(abs(step))),
    ],
)
def test_time_distributed_gives_each_step_alone_to_a_layer_that_mixes_rows(make):
    model = keras.Sequential([keras.Input((None, 3)), keras.layers.TimeDistributed(make())])
    inputs = normal(2, 4, 3), normal(3, 1, 3)
    assert_converts(model, [([x], flat_results(model(x))) for x in inputs])
