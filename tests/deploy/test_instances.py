"""One instance's state and generator, under threads, `@njit` and `fork`."""

import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import onnx
import pytest

import tensorarray
from tests.support.onnx import normal, parse
from tests.support.processes import run_python
from tests.support.stateful import FORK_WHILE_BUSY, NOISE, RESIDENT, counter, swapper

ONE = np.ones(1)
BOTH = pytest.mark.parametrize("jit", [True, False])


def call_often(model, x, count):
    for _ in range(count):
        model(x, 0)


@pytest.mark.parametrize("nogil", [True, False])
def test_python_and_compiled_code_lose_no_update(nogil):
    model, compiled = tensorarray.load(counter()), numba.njit(nogil=nogil)(call_often)
    compiled(model, ONE, 0)
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(f, model, ONE, 5000) for f in (call_often, compiled) * 2]
    assert [job.result() for job in jobs] == [None] * 4
    assert model(0 * ONE, 0)[0] == 20_000


@BOTH
def test_a_reader_never_sees_half_a_call(jit):
    model = tensorarray.load(counter(), jit=jit)
    thread = threading.Thread(target=call_often, args=(model, ONE, 5000))
    thread.start()
    for _ in range(300):
        first, second = model.clone().state.values()
        assert first == second
    thread.join()


@BOTH
@pytest.mark.parametrize("first, second", [([1, 2], [3, 4]), ([b"a"], [b"bc"])])
def test_variables_may_trade_places_and_be_outputs(jit, first, second):
    model = tensorarray.load(swapper(first, second), jit=jit)
    assert [model().tolist() for _ in range(3)] == [first, second, first]
    other = pickle.loads(pickle.dumps(model.clone()))
    model.reset()
    model()[...] = 0
    assert (
        [model().tolist() for _ in range(2)] == [second, first] == [other().tolist() for _ in "ab"]
    )


@BOTH
def test_a_forked_child_has_the_state_of_the_last_finished_call(tmp_path, monkeypatch, jit):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").write_bytes(pickle.dumps(tensorarray.load(counter(), jit=jit)))
    prelude = "import pickle; model = pickle.load(open('model', 'rb'))\n"
    assert run_python(FORK_WHILE_BUSY, prelude) == ["2.0", "0"]


@BOTH
def test_a_seed_repeats_the_draws(jit):
    model, x = tensorarray.load(parse(NOISE), jit=jit), np.zeros(8, np.float32)
    model.seed(5)
    draws = [model(x).tolist() for _ in range(3)]
    model.seed(np.int8(6))
    assert len({*np.ravel(draws), *model(x)}) == 32
    model.seed(5)
    assert model(x).tolist() == draws[0]
    with pytest.raises(tensorarray.ModelError):
        model(np.zeros((2, 2), np.float32))
    for other in (model.clone(), pickle.loads(pickle.dumps(model)), model):
        other.reset()
        assert [other(x).tolist() for _ in range(2)] == draws[1:]
    with pytest.raises(tensorarray.ModelError, match="integer"):
        model.seed(0.5)


def test_compiled_code_draws_from_the_same_generator():
    model, x = tensorarray.load(parse(NOISE)), np.zeros(8, np.float32)
    model.seed(-1)
    other, call = model.clone(), numba.njit(lambda model, x: model(x))
    np.testing.assert_array_equal([call(model, x), model(x)], [other(x), call(other, x)])


@BOTH
def test_calls_that_overlap_draw_different_numbers(jit):
    model, x = tensorarray.load(parse(NOISE), jit=jit), np.zeros(50_000, np.float32)
    model.seed(0)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: model(x)[:4].tobytes(), range(200)))) == 200


@BOTH
def test_only_a_seeded_model_draws_alike_in_other_processes(tmp_path, monkeypatch, jit):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(NOISE), "m.onnx")
    code = f"""
    import os, pickle, tensorarray
    free, seeded = (tensorarray.load("m.onnx", jit={jit}) for _ in range(2))
    seeded.seed(1)
    for _ in range(2):
        copy = pickle.loads(pickle.dumps(free))
        if not os.fork():
            print(*(model([0.0] * 4).tobytes().hex() for model in (free, copy, seeded)), flush=True)
            os._exit(0)
        os.wait()
    """
    words = run_python(code)
    assert words[2] == words[5] and len(set(words)) == 5


def test_a_burst_of_threads_leaves_little_memory_held(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = "g (float[N,8] x) => (float[N,8] y) { p = MatMul(x, a) r = Relu(p) y = MatMul(r, b) }"
    onnx.save(parse(graph, a=normal(8, 1024), b=normal(1024, 8)), "m.onnx")
    code = """
    import threading, numpy as np, tensorarray
    model, gate = tensorarray.load("m.onnx", threads=1), threading.Barrier(16)
    x, before = np.ones((7000, 8), np.float32), resident()  # A call needs 28 MB.
    for _ in range(2):
        threads = [threading.Thread(target=lambda: (gate.wait(), model(x))) for _ in range(16)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
    print(resident() - before)
    """
    assert int(*run_python(code, RESIDENT)) < 130


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@BOTH
def test_one_thread_starts_no_worker(tmp_path, monkeypatch, jit):
    monkeypatch.chdir(tmp_path)
    graph = """g (float[A,B] x, int64[C] n) => (float[D,B] y) {
        s = SplitToSequence(x, n)  t = SequenceInsert(s, x)
        y = ConcatFromSequence<axis = 0>(t) }"""
    onnx.save(parse(graph), "m.onnx")
    code = f"""
    import os, numpy as np, tensorarray
    model, x = tensorarray.load("m.onnx", jit={jit}, threads=1), np.ones((1000, 1000), "f4")
    count = lambda: len(os.listdir("/proc/self/task"))
    before = count()
    print(model(x, [300, 700]).sum(), count() - before)
    print(tensorarray.stack([x, x]).sum(), count() > before)
    """
    assert run_python(code) == ["2e+06", "0", "2e+06", "True"]
