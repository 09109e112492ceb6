"""A short test of all that differs by system or by Python. It needs only pytest and onnx."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from tensorarray.kernels.cpython import layout_is_known

import tensorarray
from tensorarray.deploy.staging import staged_folder
from tensorarray.kernels import prebuilt
from tests.support.processes import ENVIRONMENT, run_python

pytestmark = pytest.mark.filterwarnings("error:the model runs as NumPy")
RANDOM = np.random.default_rng(0)
LAYER = "(float[N, K] x) => (float[N, M] y) {p = MatMul(x, w) y = Tanh(p)}"
HALVE = """(float x) => (float y) <bool yes = {1}, float half = {0.5}> {
    y = Loop("", yes, x) <body = b (int64 i, bool c, float v) => (bool more, float u) {
        u = Mul(v, half) small = LessOrEqual(u, half) more = Not(small)}>}"""


def save(text, path="m.onnx", **weights):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["": 18]> g ' + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    onnx.save(model, path)
    return path


def normal(*shape):
    return (RANDOM.standard_normal(shape, np.float32) / shape[0] ** 0.5).astype(np.float32)


@pytest.fixture(autouse=True)
def in_a_folder_with_an_odd_name(tmp_path, monkeypatch):
    (folder := tmp_path / "modèle [1] 模型").mkdir()
    monkeypatch.chdir(folder)


def test_python_s_objects_are_read_directly():
    assert layout_is_known()
    if os.environ.get("TENSORARRAY_INSTALLED"):
        assert "site-packages" in prebuilt.FOLDER.parts
        assert prebuilt.load("tensorarray.kernels.lists")


def test_the_array():
    array, rows = tensorarray.TensorArray(), normal(5, 3)
    for row in rows:
        array = array.append(row)
    older, array = array, array.write(1, rows[0])
    assert np.array_equal(older.stack(), rows)
    assert np.array_equal(array.stack(), rows[[0, 0, 2, 3, 4]])
    with pytest.raises(tensorarray.OutOfRangeError):
        array.read(2**40)
    array = tensorarray.TensorArray(np.int32, size=1, element_shape=())
    array.write(0, 1)  # This is found by reading the bytecode.
    with pytest.warns(tensorarray.DroppedWriteWarning):
        array.stack()


def test_threads_share_the_pool_and_a_model():
    pieces, w, x = list(normal(4, 2**19)), normal(256, 256), normal(512, 256)
    model = tensorarray.load(save(LAYER, w=w))

    def work(_):
        assert np.array_equal(tensorarray.stack(pieces), pieces)
        np.testing.assert_allclose(model(x), np.tanh(x @ w), atol=1e-5)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(12)))


def test_ctrl_c_stops_an_endless_loop():
    model = tensorarray.load(save(HALVE))
    assert model(8.0) == 0.5
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            model(float("nan"))
    finally:
        signal.signal(signal.SIGINT, before)
    assert model(8.0) == 0.5


def test_a_second_process_finds_the_model_in_the_cache_until_it_changes():
    code = """
    import sys, tensorarray
    print(tensorarray.load("m.onnx")([1])[0], "onnx" in sys.modules)
    """
    for factor in (2.0, 3.0):
        save("(float[1] x) => (float[1] y) {y = Mul(x, w)}", w=np.float32([factor]))
        assert tensorarray.load("m.onnx")([1]) == factor
        assert run_python(code) == [str(factor), "False"]


def test_a_folder_whose_weights_are_mapped_is_replaced_whole_or_not_at_all(monkeypatch):
    monkeypatch.setattr("tensorarray.deploy.weights_file._MAPPED_BYTES", 0)
    w, x = normal(64, 64), normal(2, 64)
    tensorarray.convert(save(LAYER, w=w), "out")
    held, sign = tensorarray.load("out", trust=True), -1
    try:
        tensorarray.convert(save(LAYER, w=-w), "out", force=True)
    except tensorarray.ModelError as error:
        assert sys.platform == "win32" and "in use" in str(error)
        sign = 1
    np.testing.assert_allclose(held(x), np.tanh(x @ w), atol=1e-5)
    np.testing.assert_allclose(tensorarray.load("out", trust=True)(x), sign * held(x), atol=1e-5)
    assert not list(Path().glob("out.*"))


def write(folder, text):
    with staged_folder(Path(folder)) as staging:
        (staging / text).write_text(text)


def test_the_current_folder_is_replaced_too(monkeypatch):
    write("out", "first")
    monkeypatch.chdir("out")
    write(".", "second")
    assert (os.listdir(), os.listdir("..")) == (["second"], ["out"])


def test_a_live_run_s_folder_is_kept_and_a_killed_one_s_is_removed():
    write("out", "first")
    script = """if True:
        import pathlib, sys
        from tensorarray.deploy.staging import staged_folder
        with staged_folder(pathlib.Path("out")):
            print(flush=True), sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=ENVIRONMENT, **pipes) as child:
        child.stdout.readline()
        write("out", "second")
        hidden = list(Path().glob(".tensorarray-*/new"))
        child.kill()
    assert (len(hidden), os.listdir("out")) == (1, ["second"])
    write("out", "third")
    assert (os.listdir(), os.listdir("out")) == (["out"], ["third"])


UNARY = (np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.arcsinh)
BINARY = (np.arctan2, np.power, np.fmod, np.hypot)


def mathematics(x):
    results = [function(x) for function in UNARY] + [function(x, x * x) for function in BINARY]
    rows = tensorarray.TensorArray()
    for row in np.stack(results):
        rows = rows.append(np.exp(row).astype(np.float16) + np.arccosh(x + 1).astype(np.float16))
    return np.stack(results), rows.stack()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_python_function_compiles_and_finds_the_c_library_s_mathematics(dtype):
    x = np.array([0.3, 0.55, 0.7], dtype)
    results, rows = tensorarray.compile(mathematics, example={"x": x})(x)
    np.testing.assert_allclose(results, mathematics(x)[0], rtol=1e-5)
    np.testing.assert_allclose(rows, mathematics(x)[1], rtol=2e-3)
