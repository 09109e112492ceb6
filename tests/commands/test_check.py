"""`--check` can fail, and `export` does not depend on made-up inputs."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

import tensorarray
from tensorarray.backends.library.package import Model as Library
from tensorarray.cli import main
from tensorarray.deploy.model import Model
from tests.support.compare import assert_same
from tests.support.onnx import normal, parse

POOLS = """g (float[1,2,H,W] x) => (float[] y) {
    a = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
    y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a) }"""
NOISE = "g (float[N,4] x) => (float[N,4] y) { n = RandomNormalLike(x)  y = Add(x, n) }"
HALVES = """g (float[2] x) => (float[2] y) {
    go = Constant<value=bool {1}>()
    y = Loop("", go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        w = Floor(v)  top = ReduceMax<keepdims=0>(w)
        limit = Constant<value=float {1000}>()  d = Less(top, limit) }> }"""


@pytest.fixture
def command(tmp_path, capsys):
    def run(name, model, *options):
        onnx.save(model, path := tmp_path / "m.onnx")
        more = [] if name == "bench" else ["-o", str(tmp_path / "out")]
        return main([name, str(path), *more, *map(str, options)]), "".join(capsys.readouterr())

    return run


def run_example(folder):
    line = f"cc -Wall -Werror example.c lib{folder.name}.a -lm -pthread -o example && ./example"
    return subprocess.run(line, shell=True, cwd=folder, check=True, capture_output=True).stdout


SMALL = "g (float[N,4] x) => (float[N,3] y) { y = MatMul(x, w) }"
QUANTISED = """g (float[N,4] x) => (float[N,3] y) {
    q, s, z = DynamicQuantizeLinear(x)  p = MatMulInteger(q, k, z)  f = Cast<to=1>(p)
    t = Mul(f, s)  y = Mul(t, unit) }"""
WEIGHTS = {"w": normal(4, 3) * 2e-5, "k": np.int8(normal(4, 3) * 20), "unit": np.float32(1e-5)}


@pytest.mark.parametrize(
    ("text", "spoil"),
    [
        (SMALL, np.negative),
        (SMALL, lambda y: y * np.float32(1.01)),
        (SMALL, lambda y: y.astype(np.float64)),
        (QUANTISED, np.zeros_like),
        ("g (float[A,B] x) => (float[A,B] y) { y = Neg(x) }", lambda y: y.reshape(y.shape[::-1])),
        (NOISE, lambda y: y + 100),
    ],
)
def test_a_wrong_model_fails(text, spoil, command, monkeypatch, tmp_path):
    model = parse(text, **{name: x for name, x in WEIGHTS.items() if f" {name}" in text})
    assert command("convert", model, "--check", "--no-jit")[0] == 0
    run = Model.run
    monkeypatch.setattr(Model, "run", lambda *given: {"y": spoil(run(*given)["y"])})
    status, said = command("convert", model, "--check", "--no-jit", "--force")
    assert status == 1 and "check failed" in said and "'x': float32[" in said


@pytest.mark.parametrize("text", [POOLS, NOISE])
def test_a_right_model_passes_and_exports(text, command, tmp_path):
    status, said = command("export", parse(text), "--check", "--target", "x86-64-v2")
    assert status == 0 and "check passed" in said and ("random" in said) == (text is NOISE)
    assert b"match" in run_example(tmp_path / "out")


def test_sizes_are_found_from_the_graph(command):
    text = """g (float[N,1,H,W] x) => (float[N,2] y) {
        c = Conv(x, k)  p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c)  f = Flatten(p)
        y = MatMul(f, w) }"""
    model = parse(text, k=normal(3, 1, 5, 5), w=normal(3 * 12 * 12, 2))
    assert command("convert", model, "--check", "--no-jit")[0] == 0


def test_an_endless_loop_is_exported_and_checked_on_an_example(command, tmp_path):
    assert command("export", parse(HALVES), "--target", "x86-64-v2")[0] == 0
    assert b"not run" in run_example(tmp_path / "out")
    (tmp_path / "out" / "example").unlink()
    np.save(data := tmp_path / "x.npy", np.float32([1234.5, 2]))
    options = "--data", data, "--check", "--force", "--target", "x86-64-v2"
    assert command("export", parse(HALVES), *options)[0] == 0
    assert b"match" in run_example(tmp_path / "out")
    assert "1234.5" in (tmp_path / "out" / "example.c").read_text()


def test_a_squeeze_with_no_axes_is_exported(tmp_path):
    model = parse(
        """g (float[N,1,M] x) => (float[] y) {
        s = Squeeze(x)  t = Sigmoid(s)  p = Mul(s, t)  y = Softmax(p) }"""
    )
    tensorarray.export(model, tmp_path / "squeezed", targets="x86-64-v2")
    library = Library(str(tmp_path / "squeezed"))
    for x in (normal(2, 1, 3), normal(1, 1, 3), normal(2, 1, 1)):
        y = np.squeeze(x) / (1 + np.exp(-np.squeeze(x)))
        assert_same(library(x), np.exp(y) / np.exp(y).sum(-1, keepdims=True))


def test_names_that_clash_in_c(tmp_path):
    model = parse(
        "g (float[N] expected_tensor) => (float[N] outputs) { outputs = Neg(expected_tensor) }"
    )
    tensorarray.export(model, tmp_path / "expected", targets="x86-64-v2")
    assert b"match" in run_example(tmp_path / "expected")
    with pytest.raises(tensorarray.ModelError, match="C library"):
        tensorarray.export(model, tmp_path / "timer")


def test_bench_times_a_peer_with_as_many_threads_and_its_fast_sums(command, monkeypatch):
    seen, start = [], onnxruntime.InferenceSession

    def session(model, options, providers):
        seen.append(options)
        return start(model, options, providers)

    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    assert command("bench", parse(SMALL, w=normal(4, 3)), "--threads", 1)[0] == 0
    assert seen[-1].intra_op_num_threads == 1
    with pytest.raises(RuntimeError):
        seen[-1].get_session_config_entry("session.x64quantprecision")
