"""Converts JAX functions for tests, and takes JAX's answers as the expected ones."""

import jax
import numpy as np

from tensorarray.frontends.jax.oracle import compiled
from tensorarray.frontends.request import make_request

from .compare import assert_converts

jax.config.update("jax_disable_most_optimizations", True)  # Compiling is most of a test's time.


def sample(leaf, sizes):
    """Return seeded contents for an input. `sizes` gives each named dim; integers are -9 to 9."""
    shape = [sizes[leaf.labels[i]] if dim is None else dim for i, dim in enumerate(leaf.shape)]
    rng = np.random.default_rng([*leaf.name.encode(), *shape])
    dtype = np.dtype("float32") if leaf.dtype is None else leaf.dtype
    values = rng.integers(-9, 10, shape) if dtype.kind in "iu" else rng.standard_normal(shape)
    return np.asarray(values > 0 if dtype.kind == "b" else values).astype(dtype)


def check(function, inputs, sizes=({"b": 2, "t": 5}, {"b": 1, "t": 8}), **options):
    """Compare the converted function with JAX, natively and in NumPy, at each set of sizes."""
    request = make_request(inputs, None, None, False)
    original, leaves = compiled(function, request).run, jax.tree.leaves(request.arguments)
    calls = []
    for each in sizes if any(leaf.labels for leaf in leaves) else [{}]:
        given = {leaf.name: sample(leaf, each) for leaf in leaves}
        calls.append(([given[name] for name in request.inputs], list(original(given).values())))
    return assert_converts(function, calls, inputs=inputs, **options)
