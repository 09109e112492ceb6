"""A model that is being served: Ctrl-C, errors, memory, the cache, `fork` and damaged folders."""

import gc
import signal
import subprocess
import sys
import time
import weakref

import numpy as np
import onnx
import pytest
import tensorflow as tf
from safetensors.numpy import load_file

import tensorarray
from tests.support.compare import assert_same
from tests.support.onnx import parse
from tests.support.processes import ENVIRONMENT, run_python

HALVE = """(float x0) => (float y) <bool t = {1}, float half = {0.5}, float one = {1}> {
    y = Loop("", t, x0) <body = b (int64 i, bool c, float x) => (bool more, float next) {
        next = Mul(x, half)  done = Less(next, one)  more = Not(done) }> }"""
TOKENS = """(float[T,B,16] xs) => (int64[T,B] ids) <int64 zero = {0}> {
    shape = Shape(xs)  steps = Gather(shape, zero)
    ids = Loop(steps, "") <body = b (int64 i, bool c) => (bool more, int64[B] id) {
        x = Gather(xs, i)  logits = MatMul(x, w)  id = ArgMax<axis = 1, keepdims = 0>(logits)
        more = Identity(c) }> }"""
FILL = """(int64[2] dims, int64 at) => (float[B] y) {
    ones = ConstantOfShape<value = float[1] {1}>(dims)  zero = Constant<value = int64 {0}>()
    sums = CumSum(ones, zero)  y = Gather(sums, at) }"""
SCALE = "(float[4] x) => (float[4] y) {a = Mul(x, v)  b = Tanh(a)  y = Add(b, w)}"
WEIGHT = np.float32([1, 2, 3, 4])
# It is no file, so that it comes to the cache of object files.
ANSWER = "import onnx, tensorarray; print(tensorarray.load(onnx.load('m.onnx'))([1.0] * 4).sum())"
EXPECTED = pytest.approx((np.tanh(WEIGHT) + WEIGHT).sum(), 1e-6)
PEAK = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) // 1000"


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda text, **weights: onnx.save(parse(f"g {text}", **weights), "m.onnx")


def test_ctrl_c_stops_an_endless_loop_and_the_model_still_works(save):
    save(HALVE)
    script = """
import signal, tensorarray
signal.signal(signal.SIGINT, signal.default_int_handler)
model = tensorarray.load("m.onnx")
try:
    print(flush=True), model(float("nan"))
except KeyboardInterrupt:
    print(model(8.0))
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert float(child.communicate(timeout=20)[0]) == 0.5
        finally:
            child.kill()


def test_an_error_frees_the_call_and_keeps_the_state():
    total = tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)])
    def add(x, at):
        return total.assign_add(tf.reduce_sum(x)) + tf.gather(x, at)

    model, x = tensorarray.load(add.get_concrete_function()), np.ones(3, np.float32)
    assert model(x, 0) == 4
    with pytest.raises(IndexError):
        model(x, 7)
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None and model([1.0], 0) == 5


def test_errors_leak_nothing_and_a_failed_allocation_is_a_memory_error(save):
    save(FILL)
    code = f"""
    import pytest, tensorarray
    model = tensorarray.load("m.onnx")
    before = {PEAK}
    for _ in range(200):
        pytest.raises(IndexError, model, [1000, 1000], 1000)
    for dims in ([2**22, 2**22], [2**40, 2**40]):
        pytest.raises(MemoryError, model, dims, 0)
    print({PEAK} - before, *model([5, 1], 2))
    """
    grown, answer = map(float, run_python(code))
    assert grown < 40 and answer == 3


def test_hoisted_work_is_done_in_bounded_chunks(save):
    """Each step needs 2 MB of logits."""
    save(TOKENS, w=(w := np.random.default_rng(0).random((16, 32000), np.float32)))
    code = f"""
    import numpy as np, tensorarray
    model = tensorarray.load("m.onnx")
    before = {PEAK}
    print(*np.unique(model(np.ones((300, 16, 16), np.float32))), {PEAK} - before)
    """
    token, grown = map(int, run_python(code))
    assert token == w.sum(0).argmax() and grown < 50


def test_the_cache_is_used_if_read_only_and_is_rebuilt_if_damaged(save, tmp_path):
    save(SCALE, v=WEIGHT, w=WEIGHT)
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert float(*run_python(ANSWER, **cache)) == EXPECTED
    (entry,) = tmp_path.glob("cache/tensorarray-models/*")
    whole = entry.read_bytes()
    no_compiling = """
import tempfile, tensorarray.backends.native.compiler as compiler
compiler._optimise = tempfile.TemporaryDirectory = None
"""
    assert float(*run_python(no_compiling + ANSWER, **cache)) == EXPECTED
    entry.write_bytes(whole[:100] + bytes(512) + whole[612:])
    assert float(*run_python(ANSWER, **cache)) == EXPECTED
    assert entry.read_bytes() == whole
    assert float(*run_python(ANSWER, NUMBA_CACHE_DIR="/dev/null/none")) == EXPECTED


def test_a_fork_during_compilation_does_not_hang(save):
    save(SCALE, v=WEIGHT, w=WEIGHT)
    code = """
    import os, signal, threading, tensorarray
    answer = lambda: tensorarray.load("m.onnx")([1.0] * 4).sum()
    expected, statuses = answer(), []
    def keep_compiling():
        while len(statuses) < 8:
            answer()
    threading.Thread(target=keep_compiling).start()
    while len(statuses) < 8:
        if not (child := os.fork()):
            signal.alarm(30)
            os._exit(int(answer() != expected))
        statuses.append(os.waitpid(child, 0)[1])
    print(*set(statuses))
    """
    assert run_python(code, NUMBA_CACHE_DIR="/dev/null/none") == ["0"]


@pytest.mark.parametrize("name", ["graph.py", "*.o"])
def test_a_folder_that_was_changed_is_compiled_again(save, tmp_path, name):
    save(SCALE, v=WEIGHT, w=WEIGHT)
    tensorarray.convert("m.onnx", "converted")
    for path in tmp_path.glob(f"converted/{name}"):
        path.write_bytes(path.read_bytes().replace(b"np.tanh", b"np.sin") + b"\n")
    model = tensorarray.load("converted", trust=True)
    assert model._native
    assert_same(model([1.0] * 4), (np.sin if name == "graph.py" else np.tanh)(WEIGHT) + WEIGHT)


def test_equal_weights_are_stored_once(save):
    save(SCALE, v=WEIGHT, w=WEIGHT.copy())
    tensorarray.convert("m.onnx", "converted")
    assert len(load_file("converted/weights.safetensors")) == 1
