"""Plain NumPy loops through `compile`, beside the same function under `@njit`, and JAX's scan."""

from functools import partial

import numpy as np

import tensorarray
from tensorarray import TensorArray, unstack

from .processes import ROOT, process
from .race import OURS, Race, entries, run


def recurrence(xs, w):
    h, states = np.zeros((8, 64)), TensorArray()
    for x in unstack(xs):
        h = np.tanh(x @ w + h)
        states = states.append(h)
    return states.stack()


def kalman(zs, move, sense):
    x, p, means = np.zeros(4), np.eye(4), np.empty((len(zs), 4))
    for t in range(len(zs)):
        x, p = move @ x, move @ p @ move.T + 0.01 * np.eye(4)
        gain = p @ sense.T @ np.linalg.inv(sense @ p @ sense.T + 0.1 * np.eye(2))
        x, p = x + gain @ (zs[t] - sense @ x), p - gain @ sense @ p
        means[t] = x
    return means


def viterbi(scores, moves):
    """Numba has no `max` along an axis, so each state has a step of its own."""
    best, back = scores[0].copy(), np.zeros(scores.shape, np.int64)
    for t in range(1, len(scores)):
        new = np.empty(len(best))
        for state in range(len(best)):
            paths = best + moves[state]
            back[t, state] = np.argmax(paths)
            new[state] = paths[back[t, state]] + scores[t, state]
        best = new
    path = np.zeros(len(scores), np.int64)
    path[-1] = np.argmax(best)
    for t in range(len(scores) - 1, 0, -1):
        path[t - 1] = back[t, path[t]]
    return path


def scanned(name):
    import jax
    from jax import lax
    from jax import numpy as jnp

    def recurrence(xs, w):
        return lax.scan(lambda h, x: (jnp.tanh(x @ w + h),) * 2, jnp.zeros((8, 64)), xs)[1]

    def kalman(zs, move, sense):
        def step(carry, z):
            x, p = move @ carry[0], move @ carry[1] @ move.T + 0.01 * jnp.eye(4)
            gain = p @ sense.T @ jnp.linalg.inv(sense @ p @ sense.T + 0.1 * jnp.eye(2))
            x = x + gain @ (z - sense @ x)
            return (x, p - gain @ sense @ p), x

        return lax.scan(step, (jnp.zeros(4), jnp.eye(4)), zs)[1]

    def viterbi(scores, moves):
        def step(best, own):
            return (best + moves).max(1) + own, (best + moves).argmax(1)

        best, back = lax.scan(step, scores[0], scores[1:])
        first, rest = lax.scan(lambda k, row: (row[k], k), best.argmax(), back, reverse=True)
        return jnp.append(first, rest)

    function = jax.jit({x.__name__: x for x in (recurrence, kalman, viterbi)}[name])

    def call(*arrays):
        with jax.enable_x64():
            return function(*arrays).block_until_ready()

    return call


def arguments(function):
    draw = np.random.default_rng(0).standard_normal
    return {
        recurrence: (draw((100, 8, 32)), draw((32, 64)) / 8),
        kalman: (draw((1000, 2)), np.eye(4) + np.eye(4, k=2) / 10, np.eye(2, 4)),
        viterbi: (draw((1000, 32)), draw((32, 32))),
    }[function]


def compiled(function):
    """The first input's length is free."""
    example = dict(zip(function.__code__.co_varnames, arguments(function)))
    name, first = next(iter(example.items()))
    return tensorarray.compile(function, {name: (None, *first.shape[1:])}, example=example)


def jitted(function):
    import numba

    return numba.njit(function)


def warm(function):
    makers = {
        OURS: compiled(function),
        "@njit": jitted(function),
        "jax": scanned(function.__name__),
    }
    arrays = arguments(function)
    return function(*arrays), {name: partial(x, *arrays) for name, x in makers.items()}


def first_answer(function):
    def program(maker):
        own = f"here.{function.__name__}"
        call = f"here.{maker}({own})(*here.arguments({own}))"
        return process(f"import bench.test_compile as here\nprint({call}.mean())", ROOT)

    entrants = {OURS: program("compiled"), "@njit": program("jitted")}
    return function(*arguments(function)).mean(), entrants


WORKS = {"the README's loop": recurrence, "a Kalman filter": kalman, "Viterbi": viterbi}
TARGETS = {"@njit": (2, 5), "jax": (1, 3)}
RACES = [
    *(
        Race(f"compile: {name}", ("@njit", "jax"), partial(warm, x), TARGETS, 1e-9, "models")
        for name, x in WORKS.items()
    ),
    *(
        Race(
            f"compile {name}",
            ("@njit",),
            partial(first_answer, x),
            {"": (2, 5)},
            1e-9,
            "waiting",
            2,
        )
        for name, x in WORKS.items()
    ),
]


@entries(RACES)
def test_compile(benchmark, race, entrant):
    run(benchmark, race, entrant)
