"""Small GraphDefs in text form, for tests that need a file rather than a trained model."""

import tensorflow as tf

from .tensorflow import v1_graph


def node(name, op, *inputs, **attributes):
    """Return a node's text. Each attribute is the text of an AttrValue."""
    lines = [f'name: "{name}"', f'op: "{op}"', *(f'input: "{source}"' for source in inputs)]
    lines += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items()]
    return "node {\n  " + "\n  ".join(lines) + "\n}\n"


def dims(*sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


FLOAT = "type: DT_FLOAT"


def placeholder(name, *sizes):
    return node(name, "Placeholder", dtype=FLOAT, shape=f"shape {{ {dims(*sizes)} }}")


def running_sum(xs):
    def step(i, total, sums):
        total += xs[i]
        return i + 1, total, sums.write(i, total)

    steps = tf.shape(xs)[0]
    start = 0, tf.zeros_like(xs[0]), tf.TensorArray(tf.float32, steps, name="sums")
    return tf.identity(tf.while_loop(lambda i, *_: i < steps, step, start)[2].stack(), "y")


def running_sum_graph(frames=True):
    """Return a GraphDef from `x`, float32[?, ?, 2], to `y`, with frames or with functions."""
    with v1_graph() if frames else tf.Graph().as_default() as graph:
        running_sum(tf.compat.v1.placeholder(tf.float32, [None, None, 2], "x"))
    return graph.as_graph_def()
