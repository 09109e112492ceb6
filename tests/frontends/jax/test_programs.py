"""Loops, branches and Flax models against JAX, at several batch sizes and lengths."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax

import tensorarray
from tests.support.jax import check
from tests.support.processes import run_python

X = ("b", "t", 3)


def test_scans():
    def function(x):
        def step(carry, row):
            inner, _ = lax.scan(lambda total, item: (total * 0.5 + item, None), 0.0, row[0])
            return jnp.tanh(carry + row), {"old": carry, "inner": inner}

        scanned = jax.jit(partial(lax.scan, jax.checkpoint(step)), static_argnames="reverse")
        xs = x.swapaxes(0, 1)
        return (
            [scanned(xs[0], xs), scanned(xs[0], xs[1:], reverse=True), scanned(xs[0], xs[:0])],
            lax.scan(lambda n, _: (n + 1, n), 0, length=3),
            jax.grad(lambda xs: scanned(xs[0], xs)[0].sum())(xs),
        )

    check(function, {"x": X}, [{"b": 2, "t": 5}, {"b": 3, "t": 1}])


def test_loops_and_branches():
    def halvings(n):
        return lax.while_loop(lambda s: s[0] > 1, lambda s: (s[0] // 2, s[1] + 1), (n, 0))

    def function(x, n):
        def step(i, total):
            row = lax.cond(x[0, i, 0] > 0, jnp.sin, jax.nn.relu, x[:, i])
            return lax.switch(i - 1, [jnp.add, jnp.subtract, jnp.maximum], total, row)

        return lax.fori_loop(0, x.shape[1], step, x[:, 0]), halvings(n[0]), jax.vmap(halvings)(n)

    check(function, {"x": X, "n": "int32[b]"}, [{"b": 6, "t": 5}, {"b": 1, "t": 2}])


def test_kalman_filter():
    move, sense = np.float32([[1, 0.1], [0, 1]]), np.float32([[1, 0], [0.5, 1], [0, 2]])

    def step(state, seen):
        mean, spread = move @ state[0], move @ state[1] @ move.T + 0.1 * jnp.eye(2)
        total = sense @ spread @ sense.T + jnp.eye(3)
        gain = jnp.linalg.solve(total, sense @ spread).T
        fit = jax.scipy.stats.multivariate_normal.logpdf(seen, sense @ mean, total)
        mean += gain @ (seen - sense @ mean)
        return (mean, spread - gain @ sense @ spread), (mean, fit)

    check(jax.vmap(partial(lax.scan, step, (jnp.zeros(2), jnp.eye(2)))), {"seen": X})


def test_weights_from_a_pickle():
    """Their dtype equals NumPy's own but is another object, and JAX keeps the first it sees."""
    code = """
    import pickle, jax, numpy as np, tensorarray
    weights = pickle.loads(pickle.dumps(np.ones(3, np.float32)))
    jax.eval_shape(lambda x: x * 2, weights)
    model = tensorarray.load(jax.jit(lambda x: x * weights), {"x": (3,)}, jit=False)
    print(model(2 * weights).sum())
    """
    assert run_python(code) == ["6.0"]


def applied(module, *examples):
    """Seeded weights of the right shapes, which are quicker to make than Flax's own."""
    shapes, rng = (
        jax.eval_shape(module.init, jax.random.key(0), *examples),
        np.random.default_rng(0),
    )
    weights = jax.tree.map(lambda x: jnp.asarray(rng.uniform(-0.5, 0.5, x.shape), x.dtype), shapes)
    return partial(module.apply, weights)


def test_flax_recurrent_layers():
    class Model(nn.Module):
        @nn.compact
        def __call__(self, x, lengths):
            both = nn.Bidirectional(nn.RNN(nn.OptimizedLSTMCell(4)), nn.RNN(nn.GRUCell(2)))
            lengths = jnp.clip(lengths, 1, x.shape[1])
            x = both(nn.Conv(4, (3,), padding="CAUSAL")(x), seq_lengths=lengths)
            return nn.RNN(nn.LSTMCell(3), return_carry=True)(x, seq_lengths=lengths)

    function = applied(Model(), np.zeros((1, 4, 3), np.float32), np.int32([4]))
    check(function, {"x": X, "lengths": "int32[b]"})


def test_flax_transformer():
    class Model(nn.Module):
        @nn.compact
        def __call__(self, ids):
            positions = self.param("positions", nn.initializers.zeros, (16, 4))
            x = nn.Embed(10, 4)(abs(ids)) + positions[: ids.shape[1]]
            x += nn.MultiHeadDotProductAttention(2)(
                nn.LayerNorm()(x), mask=nn.make_causal_mask(ids)
            )
            x = nn.Dropout(0.5, deterministic=True)(nn.gelu(nn.Dense(4)(nn.RMSNorm()(x))))
            return nn.avg_pool(nn.GroupNorm(2)(nn.ConvTranspose(4, (3,), (2,))(x)), (2,), (2,))

    check(applied(Model(), np.zeros((1, 4), np.int32)), {"ids": "int32[b, t]"})


def test_an_nnx_module_and_its_report():
    layer = nnx.RNN(nnx.GRUCell(3, 4, rngs=nnx.Rngs(0)))
    check(layer, {"x": X}, [{"b": 2, "t": 3}])
    report = tensorarray.inspect(layer, {"x": (None, None, 3)}).to_dict()
    assert report["outputs"][0]["shape"] == ["x.0", "x.1", 4]
    assert [(x["size"], x["element_shape"]) for x in report["arrays"]] == [("x.1", ["x.0", 4])]


def test_variables_that_an_nnx_method_changes_are_state():
    class Total(nnx.Module):
        def __init__(self):
            self.scale, self.total = nnx.Param(jnp.float32(2)), nnx.Variable(jnp.zeros(3))

        def add(self, x):
            self.total[...] += self.scale * x.sum((0, 1))
            return self.total[...]

    module = Total()
    model = check(module.add, {"x": X})
    model.reset()
    assert [model(np.ones((1, 2, 3)))[0] for _ in range(2)] == [4, 8]
    assert not module.total[...].any()
