"""Builds TensorFlow models for tests, and takes TensorFlow's answers as the expected ones."""

from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from .compare import assert_converts


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def integers(high, *shape, low=0, dtype=np.int32):
    return np.random.default_rng([high, *shape]).integers(low, high, shape).astype(dtype)


def _common_specs(input_sets):
    """Return specs in which a dim is free if it differs between the sets."""
    specs = []
    for column in zip(*input_sets):
        sizes = zip(*map(np.shape, column))
        shape = [dims[0] if len(set(dims)) == 1 else None for dims in sizes]
        specs.append(tf.TensorSpec(shape, tf.as_dtype(np.asarray(column[0]).dtype)))
    return specs


def flat_results(structure):
    return [np.asarray(x.numpy(), x.dtype.as_numpy_dtype) for x in tf.nest.flatten(structure)]


def check_function(function, *input_sets, specs=None, **options):
    """Trace `function`, convert it, and compare the two on each set of inputs."""
    traced = tf.function(function, autograph=options.pop("autograph", False))
    concrete = traced.get_concrete_function(*(specs or _common_specs(input_sets)))
    calls = [(xs, flat_results(concrete(*map(tf.constant, xs)))) for xs in input_sets]
    return assert_converts(concrete, calls, **options)


@contextmanager
def v1_graph():
    """Yield a graph whose loops are frames, and whose arrays are TensorArrayV3."""
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        tf.compat.v1.enable_control_flow_v2()


def check_v1(function, *input_sets, specs=None, **options):
    """Build `function` as a v1 graph, freeze it, and compare it with a session."""
    with v1_graph() as graph, tf.compat.v1.Session() as session:
        specs = specs or _common_specs(input_sets)
        feeds = [tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in specs]
        results = [tf.identity(x) for x in tf.nest.flatten(function(*feeds))]
        session.run(tf.compat.v1.global_variables_initializer())
        calls = [(xs, session.run(results, dict(zip(feeds, xs)))) for xs in input_sets]
        graph_def = graph.as_graph_def()
        if tf.compat.v1.global_variables():
            names = [x.op.name for x in results]
            graph_def = tf.compat.v1.graph_util.convert_variables_to_constants(
                session, graph_def, names
            )
    inputs, outputs = ([x.name for x in tensors] for tensors in (feeds, results))
    return assert_converts(graph_def, calls, inputs=inputs, outputs=outputs, **options)
