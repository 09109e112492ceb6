"""Models and programs for tests of state, random draws and held memory, wherever a model runs."""

import tensorflow as tf

NOISE = "g (float[N] x) => (float[N] y) { u = RandomUniformLike(x)  y = Add(x, u) }"
RESIDENT = "resident = lambda: int(open('/proc/self/statm').read().split()[1]) * 4096 // 2**20\n"
# Given `model`, from `counter`. It prints the child's total, and the child's exit status.
FORK_WHILE_BUSY = """
import os, signal, threading, time
model([1.0], 0)
threading.Thread(target=model, args=([100.0], 2**62), daemon=True).start()
time.sleep(0.3)
if not (child := os.fork()):
    signal.alarm(60)
    other = model.clone()
    assert other([1.0], 1)[0] == model([1.0], 1)[0]
    print(model([0.0], 0)[0].item(), flush=True)
    os._exit(0)
print(os.waitpid(child, 0)[1], flush=True)
os._exit(0)
"""


def counter():
    """Adds `x` to two variables, and between the two runs a loop for as long as it is told."""
    first, second = (tf.Variable([0], dtype=tf.float64, name=name) for name in ("first", "second"))

    @tf.function(input_signature=[tf.TensorSpec([1], tf.float64), tf.TensorSpec([], tf.int64)])
    def add(x, rounds):
        first.assign_add(x)
        start = tf.constant(0, tf.int64), x
        wave = tf.while_loop(lambda i, _: i < rounds, lambda i, y: (i + 1, tf.sin(y)), start)[1]
        return second.assign_add(x), wave

    return add


def swapper(first, second):
    """Gives its first variable, and exchanges the two."""
    a, b = tf.Variable(first), tf.Variable(second)

    @tf.function(input_signature=[])
    def swap():
        old = a.read_value()
        a.assign(b)
        b.assign(old)
        return old

    return swap
