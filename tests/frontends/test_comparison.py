"""A live model is compared with its conversion: wrong ones are refused, and right ones never."""

import random
import types

import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from flax import nnx
from torch import nn

import tensorarray
from tensorarray import ModelError, translation
from tensorarray.frontends.checking import deadline, trial
from tests.support.compare import assert_same

X = np.random.default_rng(0).standard_normal((3, 4)).astype(np.float32)
FREE = {"x": (None, 4)}


def load(source, inputs=FREE, **options):
    return tensorarray.load(source, inputs, jit=False, **options)


class Scaled(nn.Module):
    scale = 0.125

    def forward(self, x):
        return x * (self.scale or 1.0)


def test_a_module_whose_script_differs_is_exported():
    module = Scaled()
    module.scale = 0.125
    assert_same(load(module)(X), X * np.float32(0.125))


def test_a_mismatch_shows_the_input():
    def draws_in_python(x):
        return x + np.random.rand()

    with pytest.raises(ModelError, match=r"does not match(.|\n)*'x': float32\[3, 4\] \[-?\d"):
        load(draws_in_python)


@pytest.mark.parametrize(
    "is_special",
    [
        lambda rows, columns: rows == 1,
        lambda rows, columns: columns == 1,
        lambda rows, columns: rows % 2 == 0,
        lambda rows, columns: columns % 2 == 1,
        lambda rows, columns: rows == columns,
    ],
)
def test_a_path_for_some_sizes_is_kept_or_refused(is_special):
    def function(x):
        return x + 1 if is_special(*x.shape) else x

    try:
        model = load(function, {"x": (None, None)})
        for x in (X[:1], X[:, :1], X[:2], X[:, :3], X):
            assert_same(model(x), function(x))
    except ModelError as error:
        assert "does not match" in str(error) or "shape[" in str(error)


def test_state_in_python_is_refused_and_put_back():
    state = types.SimpleNamespace(calls=0, seen=[])

    def counting(x):
        state.calls += 1
        state.seen.append(x)
        return x * state.calls

    with pytest.raises(ModelError):
        load(counting)
    assert (state.calls, state.seen) == (0, [])


KEPT = {"h": 0.0}


def test_an_array_that_is_kept_in_a_global_is_refused_and_put_back():
    def summing(x):
        KEPT["h"] = KEPT["h"] + x
        return KEPT["h"]

    with pytest.raises(ModelError):
        load(summing, {"x": (4,)})
    assert KEPT == {"h": 0.0}


def test_a_transformer_with_a_padding_mask_is_not_refused():
    module = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1).eval()
    model = load(module, {"src": (3, 3, 4), "src_key_padding_mask": "bool[3, 3]"})
    x, padding = np.stack([X] * 3), ~np.tri(3, dtype=bool)
    expected = module(torch.tensor(x), src_key_padding_mask=torch.tensor(padding))
    assert_same(model(x, padding), expected.detach().numpy(), 1e-3)


def test_a_keras_layer_that_counts_in_python_is_refused():
    class Counting(keras.layers.Layer):
        calls = 0

        def call(self, x):
            self.calls += 1
            return x * self.calls

    model = keras.Sequential([keras.Input((4,)), layer := Counting()])
    before = layer.calls
    with pytest.raises(ModelError, match="call 2"):
        load(model, None)
    assert layer.calls == before


class Training(nn.Module):
    def __init__(self):
        super().__init__()
        self.drop, self.steps, self.kept = nn.Dropout(0.3), 0, torch.zeros(4)
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x):
        self.steps += 1
        self.total += x.sum(0)
        self.kept = self.kept + 1
        return self.drop(x), self.total * self.steps + self.kept


@pytest.mark.parametrize("prepare", [lambda x: x, torch.jit.script])
def test_a_module_and_the_generators_are_left_as_they_were(prepare):
    def generators():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    module = prepare(Training())
    total, before = module.total, generators()
    model = load(module)
    assert generators() == before and module.training and module.steps == 0
    assert module.total is total and not total.any() and not module.kept.any()
    for _ in range(2):
        assert_same(model(X)[1], module(torch.tensor(X))[1].numpy())


def test_nnx_keeps_its_variables_and_streams():
    def make():
        rngs = nnx.Rngs(0)
        return nnx.Sequential(nnx.BatchNorm(4, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))

    load(module := make())
    assert_same(np.asarray(module(X)), np.asarray(make()(X)))
    load(module := make(), {"x": (3, 4)})
    assert not module.layers[0].mean[...].any()


def test_tensorflow_keeps_its_variables_and_its_draws():
    def make():
        tf.random.set_seed(1)
        total = tf.Variable(0.0)

        @tf.function(input_signature=[tf.TensorSpec([None, 4])])
        def step(x):
            return total.assign_add(tf.reduce_sum(x)), x + tf.random.normal([4])

        return step

    expected = make()(X)
    load(step := make(), None)
    for pair in zip(step(X), expected):
        np.testing.assert_array_equal(*pair)


def test_a_stateful_keras_model_keeps_its_state():
    rnn = keras.layers.SimpleRNN(2, stateful=True)
    network = keras.Sequential([keras.Input((None, 4), batch_size=1), rnn])
    model = load(network, None)
    assert not rnn.states[0].numpy().any()
    for _ in range(2):
        assert_same(model(X[None]), network(X[None]).numpy())


def chaotic(x):
    y = torch.sigmoid(x)
    for _ in range(200):
        y = 3.9 * torch.exp(torch.log(y)) * (1 - y)
    return y, y.sum() > 6


def cancelling(x):
    return torch.exp(x).log() - x, torch.softmax(x, 1).sum(1) - 1


def nearly_singular(x):
    return torch.linalg.inv(x[:1].T @ x[:1] + 1e-6 * torch.eye(4))


def thresholds(x):
    return torch.softmax(x, 1).sum(1) >= 1, torch.floor(torch.log(torch.exp(x.round())))


def ties(x):
    return torch.relu(x.repeat(1, 16)).topk(40).indices, (x.exp().log() - x).argmax(1)


def halves(x):
    y = x.to(torch.bfloat16)
    return (torch.tanh(y @ y.T) - y.mean()).float(), torch.softmax(x.half() * 3, 1)


def not_finite(x):
    return x.log(), (x * 60).exp().sum(1) - (x * 70).exp().sum(1), x.sqrt().to(torch.int32)


def uninitialised(x):
    y = torch.empty(x.size(0), 40)
    y[:, :4] = x
    return y


def noisy(x):
    return x + torch.randn_like(x), torch.rand(1) < 0.02, torch.nonzero(torch.rand(9) < 0.5)


def unsorted(x):
    return torch.searchsorted(x.repeat(1, 3), x)


def signs(x):
    return torch.linalg.eigh(x.T @ x + torch.eye(4))[1]


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        *(chaotic, cancelling, nearly_singular, thresholds, ties, halves, not_finite),
        *(uninitialised, noisy, signs, unsorted),
    ],
)
def test_a_right_model_is_not_refused(function, jit):
    model = tensorarray.load(torch.jit.script(function), FREE, jit=jit)
    ours, theirs = model(X), function(torch.tensor(X))
    first = (x[0] if isinstance(x, tuple) else x for x in (ours, theirs))
    assert next(first).shape == next(first).shape


def test_a_quantised_model_is_not_refused():
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(4, 256), nn.Tanh(), nn.Linear(256, 256), nn.Linear(256, 3))
    module = torch.ao.quantization.quantize_dynamic(layers.eval())
    assert_same(load(module)(X), module(torch.tensor(X)).numpy(), 0.1)


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.rnn = nn.Embedding(2, 3), nn.GRU(3, 2)

    def forward(self, ids, lengths):
        return self.rnn(nn.utils.rnn.pack_padded_sequence(self.table(ids), lengths))[1]


def test_indices_and_lengths_are_found_and_compared(monkeypatch):
    inputs = {"ids": "int64[?, ?]", "lengths": "int64[?]"}
    module, ids, lengths = Packed(), np.int64([[1, 0], [0, 1]]), np.int64([2, 1])
    expected = module(torch.tensor(ids), torch.tensor(lengths)).detach().numpy()
    assert_same(load(module, inputs)(ids, lengths), expected)
    run = translation.Model.run
    monkeypatch.setattr(translation.Model, "run", lambda *x: {k: -y for k, y in run(*x).items()})
    with pytest.raises(ModelError, match="does not match"):
        load(module, inputs)


def until_large(x):
    while x.abs().max() < 100:
        x = x * 2 * (x.abs() > 50)
    return x


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.jit.script(until_large),
        lambda: (
            lambda x: jax.lax.while_loop(
                lambda x: jnp.abs(x).max() < 100, lambda x: x * 2 * (jnp.abs(x) > 50), x
            )
        ),
    ],
)
def test_a_loop_that_made_up_inputs_keep_going(make):
    assert_same(load(make())(np.full((1, 4), 60)), np.full((1, 4), 120, np.float32))


def test_a_source_that_does_not_end_is_stopped():
    def spin():
        while True:
            try:
                sum(range(100))
            except Exception:
                continue

    with pytest.raises(trial.Endless):
        deadline.within(0.05, spin, lambda: None)
    assert deadline.within(60, lambda: 3, lambda: None) == 3


def test_an_example_gives_types_and_is_compared_on():
    def lookup(ids, state):
        return jnp.arange(5.0)[ids] + state["h"]

    example = {"ids": np.int32([1, 4]), "state": {"h": np.float32([2])}}
    fixed = load(lookup, None, example=example)
    assert_same(fixed(**example), np.float32([3, 6]))
    with pytest.raises(ModelError, match="shape"):
        fixed(np.int32([1]), example["state"])
    free = load(lookup, {"ids": (None,)}, example=example)
    assert_same(free(np.int32([1]), example["state"]), np.float32([3]))
    with pytest.raises(ModelError, match="its example has"):
        load(lookup, {"ids": (3,)}, example=example)
    with pytest.raises(ModelError, match="fails on the example"):
        load(nn.Embedding(3, 2), None, example={"input": np.int64([7])})
