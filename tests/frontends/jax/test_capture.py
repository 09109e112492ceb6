"""A function means the same once it is traced: its state, and its paths for each size."""

import types
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx
from jax import lax

import tensorarray
from tensorarray import ModelError
from tests.support.compare import assert_native, assert_same

cases = pytest.mark.parametrize


def assert_means_the_same(make, inputs, *calls, jit=False):
    model, original = tensorarray.load(make(), inputs, jit=jit), make()
    if jit:
        assert_native(model)
    rng = np.random.default_rng(0)
    for call in calls:
        given = [rng.standard_normal(shape).astype(np.float32) for shape in call]
        assert_same(model(*given), np.asarray(original(*map(jnp.asarray, given))))


def in_pairs(x):
    rows = x.sum(1)
    return jnp.pad(rows, (0, 1)) if x.shape[0] % 2 else rows.reshape(-1, 2).sum(1)


@cases(
    "function",
    [
        lambda x: x.squeeze(0) if x.shape[0] == 1 else x.mean(0) * 2,
        lambda x: x + (x.shape[0] % 2 != 0),
        lambda x: x * 2 if x.shape == (1, 1) else x,
        lambda x: x + x.T if x.shape[0] == x.shape[1] else x,
        lambda x: x if x.shape[0] in (2, 3) else -x,
        lambda x: x if x.shape[0] - 1 else -x,
        lambda x: x if x.size == 6 else -x,
        jax.jit(lambda x: x if 2 * x.shape[0] == x.shape[1] + 1 else -x),
        in_pairs,
    ],
)
def test_a_question_about_a_free_dim_is_answered_at_each_call(function):
    calls = [[shape] for shape in ((1, 1), (1, 3), (2, 3), (3, 3), (4, 1))]
    assert_means_the_same(lambda: function, {"x": (None, None)}, *calls)


def test_paths_with_state_run_as_machine_code():
    def make():
        norm = nnx.BatchNorm(3, rngs=nnx.Rngs(0))
        return lambda x: norm(x, use_running_average=x.shape[0] == 1)

    assert_means_the_same(make, {"x": (None, 3)}, [(4, 3)], [(1, 3)], [(2, 3)], [(1, 3)], jit=True)


def test_a_size_that_the_function_refuses_is_refused():
    def function(x):
        assert x.shape[0] != 3
        return x

    with pytest.raises(ModelError, match=r"x.shape\[0\] != 3"):
        tensorarray.load(function, {"x": (None,)}, jit=False)(np.ones(3))
    for looking_up in (
        lambda x: x if x.shape[0] in {1, 2} else -x,
        lambda x: x * {1000: 2}.get(x.shape[0], 1),
        lambda x: x * {(1000,): 2}.copy().pop(x.shape, 1),
    ):
        with pytest.raises(ModelError, match="looks a free dim up"):
            tensorarray.load(looking_up, {"x": (None,)})


def test_the_comparisons_in_library_code_add_no_paths():
    net = linen.Sequential([linen.Conv(4, (3,)), linen.MultiHeadAttention(2), linen.LayerNorm()])
    function = partial(net.apply, net.init(jax.random.key(0), jnp.ones((1, 2, 3))))
    assert_means_the_same(lambda: function, {"x": (None, None, 3)}, [(1, 1, 3)], [(2, 5, 3)])
    assert " if " not in str(tensorarray.inspect(function, {"x": (None, None, 3)}))


class Total(nnx.Module):
    def __init__(self):
        self.total = nnx.Variable(jnp.zeros(3))

    def __call__(self, x, scale=1):
        self.total[...] += x * scale
        return self.total[...]


class Negated(Total):
    def __call__(self, x):
        return -x


class Reassigns(nnx.Module):
    def __init__(self):
        self.last, self.total = jnp.zeros(3), nnx.Variable(jnp.zeros(3))

    def __call__(self, x):
        self.last, self.total = x, nnx.Variable(self.total[...] + self.last)
        return self.total[...]


def in_a_helper():
    first, parts = Total(), {"second": Total()}

    def helper(x):
        return parts["second"](first(x))

    return lambda x: helper(x) + first(x)


@cases(
    "make",
    [
        lambda: partial(Total(), scale=2),
        lambda: partial(lambda total, x: total(x), Total()),
        lambda: lambda x, total=Total(): total(x, 3),  # noqa: B008
        lambda: eval("lambda x: total(x)", {"total": Total()}),
        lambda: super(Negated, Negated()).__call__,
        lambda: partial(nnx.Dropout(0.5), rngs=nnx.Rngs(0)),
        in_a_helper,
        Reassigns,
    ],
)
def test_a_module_keeps_its_state_however_it_is_bound(make):
    assert_means_the_same(make, {"x": (3,)}, *[[(3,)]] * 3)


@cases("base", [nnx.Module, object])
@cases("name", ["steps", "inner.steps"])
def test_state_outside_a_variable_is_refused(base, name):
    class Counter(base):
        def __init__(self):
            self.steps, self.inner = 0, types.SimpleNamespace(steps=0)

        def __call__(self, x):
            (self if name == "steps" else self.inner).steps += 1
            return x * (self.steps + self.inner.steps)

    with pytest.raises(ModelError, match=f"changes the attribute '{name}'"):
        tensorarray.load(counter := Counter(), {"x": (3,)})
    assert counter.steps == counter.inner.steps == 0


@cases("length", [None, 2])
@cases(
    "function",
    [
        lambda x: lax.conv(x, jnp.ones((3, 2, 5)), (2,), "VALID"),
        lambda x: lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 6), (1, 1, 1), "VALID"),
    ],
)
def test_a_window_longer_than_its_axis_gives_nothing(function, length):
    calls = [[(1, 2, size)] for size in ([length] if length else [1, 4, 9])]
    assert_means_the_same(lambda: function, {"x": (1, 2, length)}, *calls, jit=True)
