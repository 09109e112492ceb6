"""Clones, state, a model inside `@njit`, and folders for other CPUs."""

import copy
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numba
import numpy as np
import pytest

import tensorarray
from tensorarray.targets import ARCHITECTURE
from tests.support.compare import assert_same
from tests.support.streams import CALLS, INPUTS, expected, scripted

EXPECTED = expected()


@pytest.fixture(scope="module")
def first():
    return tensorarray.load(scripted(), INPUTS)


@pytest.fixture
def model(first):
    return first.clone()


def step(model, number):
    assert_same(model(*CALLS[number])[0], EXPECTED[number][0], 1e-3)


@pytest.mark.parametrize("jit", [True, False])
def test_a_clone_goes_on_from_the_present_state(jit):
    model = tensorarray.load(scripted(), INPUTS, jit=jit)
    step(model, 0)
    saved = model.state
    for other in (model.clone(), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model):
        step(other, 1)
        step(other, 2)
    model.state = saved
    saved["h"][...] = 7  # Neither side shares it.
    model.state["h"][...] = 7
    step(model, 1)


@pytest.mark.parametrize("state", [{}, {"h": np.zeros(3)}, {"h": "text"}, [np.zeros((1, 1, 24))]])
def test_a_wrong_state_changes_nothing(model, state):
    with pytest.raises(tensorarray.ModelError):
        model.state = state
    step(model, 0)


def test_clones_are_small(model):
    tracemalloc.start()
    clones = [model.clone() for _ in range(1000)]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2000 * len(clones)


@numba.njit
def call(model, tokens, gain):
    return model(tokens, gain)


def test_compiled_code_and_python_share_one_state(model):
    step(model, 0)
    outputs, total = call(model, *CALLS[1])
    assert_same(outputs, EXPECTED[1][0], 1e-3)
    assert_same(total, EXPECTED[1][1], 1e-3)
    other = model.clone()
    step(model, 2)
    assert_same(call(other, np.arange(20, dtype=np.int32)[::2] // 2, 1)[0], EXPECTED[2][0], 1e-3)
    model.reset()
    assert_same(call(model, *CALLS[0])[0], EXPECTED[0][0], 1e-3)


def test_errors_in_compiled_code(model):
    with pytest.raises(tensorarray.OutOfRangeError, match="index 10"):
        call(model, np.array([10]), 1.0)
    for tokens in (np.ones(2), np.ones((2, 2), int)):
        with pytest.raises(numba.TypingError, match="input"):
            call(model, tokens, 1.0)
    with pytest.raises(numba.TypingError, match="wholly native"):
        call(tensorarray.load(scripted(), INPUTS, jit=False), *CALLS[0])
    step(model, 0)


def test_a_parallel_loop_takes_turns(model):
    @numba.njit(parallel=True)
    def lengths(model, tokens):
        total = 0
        for count in numba.prange(1, 200):
            total += len(model(tokens[:count], 1.0)[0])
        return total

    assert lengths(model, np.ones(200, int)) == sum(range(200))


ELSEWHERE = """
import sys, numpy as np, tensorarray
model = tensorarray.load(sys.argv[1], trust=True)
assert "numba" not in sys.modules and "tensorarray.backends.native" not in sys.modules
print(model._native.code.target, *model(np.array([1, 2, 3, 9]), 0.5)[0].ravel())
"""


@pytest.mark.skipif(ARCHITECTURE != "x86_64" or not shutil.which("qemu-x86_64"), reason="no qemu")
def test_a_folder_runs_on_older_cpus_and_writes_nothing(tmp_path):
    tensorarray.convert(scripted(), folder := tmp_path / "model", INPUTS)
    before = sorted(tmp_path.rglob("*"))
    root = str(Path(tensorarray.__file__).parents[1])
    environment = {"PYTHONPATH": root, "HOME": str(tmp_path), "OPENBLAS_NUM_THREADS": "1"}
    for cpu, target in (("Nehalem", "x86-64-v2"), ("Haswell", "x86-64-v3")):
        command = [
            shutil.which("qemu-x86_64"),
            "-cpu",
            cpu,
            sys.executable,
            "-c",
            ELSEWHERE,
            folder,
        ]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        name, *values = done.stdout.split()
        assert name == target
        assert_same(np.float32(values), EXPECTED[0][0].ravel(), 1e-3)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_folder_for_another_cpu_is_compiled_again(tmp_path):
    other = "aarch64" if ARCHITECTURE == "x86_64" else "x86-64-v3"
    tensorarray.convert(scripted(), tmp_path / "model", INPUTS, targets=[other])
    step(model := tensorarray.load(tmp_path / "model", trust=True), 0)
    assert model._native
    with pytest.raises(tensorarray.ModelError, match="x86-64-v3"):
        tensorarray.convert(scripted(), tmp_path / "other", INPUTS, targets=["avx2"])
