"""A model that is compiled as several object files, on several threads."""

import threading

import numpy as np
import pytest
from tensorarray.kernels.objects import objects_in

import tensorarray
from tensorarray.backends.library import package
from tensorarray.backends.native import compiler, module, units
from tensorarray.targets import own_targets, supported_targets
from tests.support.onnx import normal, parse

WIDTHS = range(3, 23)
WEIGHTS = {f"w{k}": normal(k, k + 1, seed=k) / 2 for k in WIDTHS}
LAYERS = " ".join(f"p{k} = MatMul(h{k}, w{k}) h{k + 1} = Tanh(p{k})" for k in WIDTHS)
NETWORK = parse(f"g (float[N,3] h3) => (float[N,23] h23) {{ {LAYERS} }}", **WEIGHTS)


def check(model):
    for rows in (1, 5, 700):
        x = expected = normal(rows, 3)
        for weight in WEIGHTS.values():
            expected = np.tanh(expected @ weight)
        np.testing.assert_allclose(model(x), expected, atol=1e-3)


def converted(folder):
    tensorarray.convert(NETWORK, folder, targets=[supported_targets()[0].name])
    check(tensorarray.load(folder, trust=True))
    return next(folder.glob("*.o")).read_bytes()


def refuse(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.fixture(autouse=True)
def small_units(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "/dev/null/none")
    monkeypatch.setattr(units, "_UNIT_BYTES", 30_000)
    monkeypatch.setattr(compiler, "most_threads", lambda: 4)


def test_the_code_is_the_same_if_no_thread_can_start(monkeypatch, tmp_path):
    shared = converted(tmp_path / "shared")
    monkeypatch.setattr(threading.Thread, "start", refuse(RuntimeError("can't start new thread")))
    assert converted(tmp_path / "alone") == shared and len(objects_in(shared)) > 4


def test_a_library_links_units_of_both_levels(monkeypatch, tmp_path):
    monkeypatch.setattr(module, "_HEAVY_BYTES", 0)
    tensorarray.export(NETWORK, tmp_path / "net", targets=own_targets()[:1])
    check(package.Model(str(tmp_path / "net")))


def test_ctrl_c_leaves_no_thread_behind(monkeypatch):
    before = threading.enumerate()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, "plan_memory", refuse(KeyboardInterrupt))
        tensorarray.load(NETWORK)
    assert threading.enumerate() == before
    check(tensorarray.load(NETWORK))
