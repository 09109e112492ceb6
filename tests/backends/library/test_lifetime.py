"""An exported library in a process that lives long: reloads, forks, seeds and held memory."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorarray
from tensorarray.targets import supported_targets
from tests.support.onnx import normal, parse
from tests.support.processes import run_python
from tests.support.stateful import FORK_WHILE_BUSY, NOISE, RESIDENT, counter

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="no cc")
PRODUCT = "g (float[N,256] x) => (float[N,256] y) { y = MatMul(x, w) }"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def export(source, folder):
    tensorarray.export(source, folder, targets=supported_targets()[0].name)


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


@pytest.mark.parametrize("linker", ["cc", "zig"])
def test_a_library_that_is_exported_again_gives_its_new_weights(monkeypatch, linker):
    with monkeypatch.context() as patch:
        if linker == "zig":
            patch.setattr(shutil, "which", lambda _: None)
        for factor in (1, 2):
            export(parse(PRODUCT, w=factor * np.eye(256, dtype=np.float32)), f"{factor}/hot")
    code = """
    import gc, importlib, shutil, numpy as np
    shutil.copytree("1/hot", "hot")
    import hot
    old, x = hot.model, np.ones((1, 256))
    for folder in "212":
        shutil.rmtree("hot"), shutil.copytree(folder + "/hot", "hot")
        print(importlib.reload(hot).model(x)[0, 0], old.clone()(x)[0, 0])
    gc.collect()
    print(len({line.split()[4] for line in open("/proc/self/maps") if "libhot" in line}))
    """
    assert run_python(code) == ["2.0", "1.0", "1.0", "1.0", "2.0", "1.0", "2"]
    output_of("cc", Path(__file__).with_name("reopen.c"), "-I1/hot", "-ldl", "-o", "reopen")
    assert output_of("./reopen", "1/hot/libhot.so", "2/hot/libhot.so").split() == ["1", "2"]


def test_a_program_that_was_linked_by_path_finds_the_library_by_name():
    export(parse(PRODUCT, w=normal(256, 256)), "amp")
    output_of("cc", "amp/example.c", Path("amp/libamp.so").resolve(), "-lm", "-o", "example")
    Path("amp").rename("shipped")
    assert output_of("./example", env={"LD_LIBRARY_PATH": "shipped"}) == "the outputs match\n"


def test_a_forked_child_has_the_state_of_the_last_finished_call():
    export(counter(), "busy")
    assert run_python(FORK_WHILE_BUSY, "from busy import model\n") == ["2.0", "0"]


def test_a_seed_gives_the_draws_that_it_gives_in_python():
    export(parse(NOISE), "noise")
    output_of("cc", "noise/example.c", "noise/libnoise.a", "-lm", "-pthread", "-o", "example")
    assert output_of("./example") == "the outputs match\n"
    model, x = tensorarray.load(parse(NOISE)), np.zeros(4, np.float32)
    model.seed(-7)
    first, second = (model(x).tobytes().hex() for _ in range(2))
    code = """
    import os, pickle
    from noise import model
    show = lambda *models: print(*(m([0.0] * 4).tobytes().hex() for m in models), flush=True)
    free = model.clone()
    model.seed(-7)
    show(model, model.clone(), pickle.loads(pickle.dumps(model)))
    show(model.clone(), pickle.loads(pickle.dumps(model)))
    for _ in range(2):
        if not os.fork():
            show(model, free)
            os._exit(0)
        os.wait()
    """
    *seeded, free, again, other = run_python(code)
    assert [*seeded, again] == [first] * 3 + [second] * 4
    assert len({first, second, free, other}) == 4


def test_reset_gives_back_the_memory_of_a_large_run():
    graph = """g (float[N,8] x) => (float[N,1024] y) {
        p = MatMul(x, a)  s = SplitToSequence<keepdims = 1>(p)  t = SequenceInsert(s, p)
        q = ConcatFromSequence<axis = 0>(t)  m = ReduceMax(q)  y = Add(p, m) }"""
    export(parse(graph, a=normal(8, 1024)), "wide")
    code = """
    import numpy as np
    from wide import model
    x, before = np.ones((8000, 8), np.float32), resident()
    first = model(x).sum()
    peak = resident() - before
    model.reset()
    print(peak, resident() - before, int(model(x).sum() == first))
    """
    peak, after, is_same = map(int, run_python(code, RESIDENT))
    assert peak > 60 and after < 10 and is_same
