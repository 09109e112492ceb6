"""Trains a small denoiser on whole clips, and ships it as a library that streams."""

import importlib
import sys
import tempfile
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import tensorarray
from tensorarray import TensorArray

rng = np.random.default_rng(0)


def denoise(weights, noisy):
    """A convolution that looks two samples ahead, and a recurrent layer. It takes whole clips."""

    def step(hidden, features):
        hidden = jnp.tanh(features + hidden @ weights["memory"])
        return hidden, hidden @ weights["guess"]

    features = jax.lax.conv(noisy[None, None], weights["near"], (1,), "SAME")[0].T
    return jax.lax.scan(step, jnp.zeros(16), features)[1]


def waves(count, length):
    clean = np.sin(np.arange(length) / 4 + rng.uniform(0, 7, (count, 1)))
    return np.float32(clean + rng.normal(0, 0.3, clean.shape)), np.float32(clean)


@jax.jit
def improved(weights, noisy, clean):
    def loss(weights):
        return jnp.mean((jax.vmap(partial(denoise, weights))(noisy) - clean) ** 2)

    return jax.tree.map(lambda w, slope: w - 0.1 * slope, weights, jax.grad(loss)(weights))


shapes = {"near": (16, 1, 5), "memory": (16, 16), "guess": (16,)}
weights = {name: np.float32(rng.normal(0, 0.1, shape)) for name, shape in shapes.items()}
for _ in range(500):
    weights = improved(weights, *waves(16, 100))
trained = partial(denoise, weights)

(noisy,), (clean,) = waves(1, 1000)
expected = np.asarray(trained(noisy))
before, after = np.std(noisy - clean), np.std(expected - clean)
assert after < before / 2
print(f"1. Trained a model in JAX, on whole clips. It cuts noise from {before:.2f} to {after:.2f}.")

with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as parent:
    folder = Path(parent, "denoiser")
    tensorarray.export(trained, folder, {"noisy": (None,)}, stream={"noisy": 0})
    print("2. Exported the same code as a stream: a C library, its header and a Python package.")

    sys.path.insert(0, parent)
    model = importlib.import_module("denoiser").model
    samples = TensorArray()  # It finds out its dtype, its shape and its size as it is filled.
    for piece in np.split(noisy, 100):
        samples = samples.extend(model(piece))
    samples = samples.extend(model.flush())
    print(f"3. Fed the library 10 samples at a time. Its output lags by {model.delay}.")

difference = np.abs(samples.stack() - expected).max()
assert difference < 1e-5
print(f"4. Collected {len(samples)} samples in a TensorArray, within {difference:.0e} of JAX's.")
