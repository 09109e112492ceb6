"""Seeded random loops in every framework: machine code against NumPy against the framework.

`TENSORARRAY_SOAK=5000 pytest tests/frontends/test_soak.py` runs that many. The seeds take turns on
the front ends, and on the targets that this CPU runs.
"""

import io
import os
import random
import warnings
from types import SimpleNamespace

import jax
import numpy as np
import onnx
import pytest
import tensorflow as tf
import torch
from jax import numpy as jnp

from tensorarray import frontends
from tensorarray.backends import generate
from tensorarray.deploy.model import Model
from tensorarray.frontends.request import make_request
from tensorarray.targets import supported_targets
from tests.support.compare import assert_native, assert_same
from tests.support.guards import fence
from tests.support.onnx import open_session

SPELLINGS = {  # In PyTorch, TensorFlow and JAX.
    "constant": (torch.from_numpy, tf.constant, jnp.asarray),
    "tanh": (torch.tanh, tf.tanh, jnp.tanh),
    "sigmoid": (torch.sigmoid, tf.sigmoid, jax.nn.sigmoid),
    "softplus": (torch.nn.functional.softplus, tf.nn.softplus, jax.nn.softplus),
    "maximum": (torch.maximum, tf.maximum, jnp.maximum),
    "where": (torch.where, tf.where, jnp.where),
    "concat": (torch.cat, tf.concat, jnp.concatenate),
    "stack": (torch.stack, tf.stack, jnp.stack),
    "softmax": (torch.softmax, tf.nn.softmax, jax.nn.softmax),
    "cumsum": (torch.cumsum, tf.cumsum, jnp.cumsum),
    "mean": (torch.mean, tf.reduce_mean, jnp.mean),
    "max": (torch.amax, tf.reduce_max, jnp.max),
    "swap": (torch.t, tf.transpose, jnp.transpose),
    "flip": (lambda x, k: x.flip(k), lambda x, k: tf.reverse(x, [k]), jnp.flip),
    "pick": (lambda x, i: x[:, i], lambda x, i: tf.gather(x, i, axis=1), lambda x, i: x[:, i]),
    "sort": (lambda x: x.sort(1)[0], tf.sort, jnp.sort),
}
TORCH, TENSORFLOW, JAX = (
    SimpleNamespace(**{name: own[k] for name, own in SPELLINGS.items()}) for k in range(3)
)


def step_function(f, seed, width):
    """Every value is [batch, width], so that any op can use any of them."""

    def step(row, first, second):
        pick, pool = random.Random(seed), [row, first, second]

        def weights(*shape):
            values = np.random.default_rng(pick.getrandbits(30)).standard_normal(shape)
            return f.constant(np.float32(values / np.sqrt(shape[0])))

        def op(x, y, z, k, axis):
            order = np.random.default_rng(k).integers(0, width, width)
            return pick.choice(
                [
                    lambda: x - f.tanh(y),
                    lambda: f.maximum(x * f.sigmoid(y), z),
                    lambda: f.softplus(x + weights(width)) / 2,
                    lambda: f.where(row[:, :1] > 0.3, y, z),
                    lambda: f.tanh(x @ weights(width, width)),
                    lambda: f.tanh(f.concat([x, y], 1) @ weights(2 * width, width)) + z / 2,
                    lambda: f.concat([x, y, z], 1)[:, k : k + width],
                    lambda: f.concat([x, y], 1)[:, k % 2 :: 2],
                    lambda: f.softmax(x, axis),
                    lambda: f.softmax(x @ f.swap(y), 1) @ z,
                    lambda: f.tanh(f.cumsum(x, axis)),
                    lambda: x - f.mean(y, 0),
                    lambda: x - f.max(y, 1)[:, None] / 2,
                    lambda: f.max(f.stack([x, y, z], k % 3), k % 3),
                    lambda: f.flip(x, axis),
                    lambda: f.pick(x, f.constant(order)),
                    lambda: f.sort(x),
                ]
            )()

        for _ in range(pick.randint(1, 5)):
            pool.append(op(*pick.choices(pool, k=3), pick.randrange(2 * width), pick.randrange(2)))
        return pool[-1] * 0.9, pick.choice(pool) + 0.125

    return step


class TorchLoop(torch.nn.Module):
    def __init__(self, steps, period, is_backwards):
        super().__init__()
        (self.usual, self.other), self.period, self.is_backwards = steps, period, is_backwards

    def forward(self, xs):
        first, second, outputs = xs[0], -xs[0], []
        for count in range(xs.size(0)):
            row = xs[xs.size(0) - 1 - count if self.is_backwards else count]
            if self.period > 0 and count % self.period == 1:
                first, second = self.other(row, first, second)
            else:
                first, second = self.usual(row, first, second)
            outputs.append(first)
        return torch.stack(outputs), second


def with_torch(seeds, shape, period, is_backwards):
    rows = tuple(torch.ones(shape[1] or 3, shape[2]) for _ in range(3))
    steps = [
        torch.jit.trace(step_function(TORCH, s, shape[2]), rows, check_trace=False) for s in seeds
    ]
    module = torch.jit.script(TorchLoop(steps, period, is_backwards))
    return module, {"xs": shape}, lambda xs: [y.numpy() for y in module(torch.from_numpy(xs))]


def with_onnx(seeds, shape, *choices):
    file, free = io.BytesIO(), {"xs": [k for k, dim in enumerate(shape) if dim is None]}
    module, example = with_torch(seeds, shape, *choices)[0], torch.ones([d or 3 for d in shape])
    torch.onnx.export(module, (example,), file, input_names=["xs"], dynamic_axes=free, dynamo=False)
    session = open_session(model := onnx.load_from_string(file.getvalue()))
    return model, None, lambda xs: session.run(None, {"xs": xs})


def with_tensorflow(seeds, shape, period, is_backwards):
    usual, other = (step_function(TENSORFLOW, seed, shape[2]) for seed in seeds)

    @tf.function(input_signature=[tf.TensorSpec(shape)], autograph=False)
    def loop(xs):
        def body(count, state, outputs):
            given = xs[length - 1 - count if is_backwards else count], *state
            if period:
                state = tf.cond(count % period == 1, lambda: other(*given), lambda: usual(*given))
            else:
                state = usual(*given)
            state = tuple(tf.ensure_shape(x, shape[1:]) for x in state)
            return count + 1, state, outputs.write(count, state[0])

        length = tf.shape(xs)[0]
        array = tf.TensorArray(tf.float32, 0 if is_backwards else length, dynamic_size=is_backwards)
        _, state, array = tf.while_loop(lambda i, *_: i < length, body, (0, (xs[0], -xs[0]), array))
        return array.stack(), state[1]

    return loop.get_concrete_function(), None, lambda xs: [y.numpy() for y in loop(xs)]


def with_jax(seeds, shape, period, is_backwards):
    usual, other = (step_function(JAX, seed, shape[2]) for seed in seeds)

    def loop(xs):
        def body(carry, row):
            count, *state = carry
            if period:
                state = jax.lax.cond(count % period == 1, other, usual, row, *state)
            else:
                state = usual(row, *state)
            return (count + 1, *state), state[0]

        carry, outputs = jax.lax.scan(body, (0, xs[0], -xs[0]), xs, reverse=is_backwards)
        return outputs, carry[2]

    return loop, {"xs": shape}, lambda xs: list(map(np.asarray, jax.jit(loop)(xs)))


FRONT_ENDS = (with_torch, with_onnx, with_tensorflow, with_jax)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TENSORARRAY_SOAK", "24"))))
def test_a_random_loop(seed):
    pick, targets = random.Random(seed), supported_targets()
    shape = None, pick.choice([None, None, 1, 2, 8]), pick.choice([2, 3, 8, 17, 40, 64, 100])
    choices = (pick.random(), pick.random()), shape, pick.choice([0, 0, 2, 3]), pick.random() < 0.3
    with warnings.catch_warnings(action="ignore"):
        source, inputs, original = FRONT_ENDS[seed % 4](*choices)
    graph = frontends.read(source, make_request(inputs, None, None, True))
    target, is_fenced = targets[seed // 4 % len(targets)].name, pick.random() < 0.4
    native = Model(
        generate(graph, jit=True, apart=is_fenced, targets=[target]), threads=2 - is_fenced
    )
    assert_native(native)
    if is_fenced:
        fence(native, seed)
    dims = pick.choice([1, 2, 5]), shape[1] or pick.choice([1, 3, 30]), shape[2]
    xs = np.random.default_rng(seed).standard_normal(dims, np.float32)
    wanted = original(xs)
    for model in (Model(generate(graph, jit=False)), native, native):
        for actual, expected in zip(model(xs), wanted, strict=True):
            assert_same(actual, expected, 2e-3)
