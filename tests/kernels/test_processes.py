"""What can only be seen from a new process: the cache, threads, `fork` and the fallback."""

import os
import sys

import pytest

from tests.support.processes import run_python

PRELUDE = """
import os, numpy as np
from tensorarray import stack, unstack
pieces = [np.full(2**19, i, np.float32) for i in range(4)]
def stacks_right(): return np.array_equal(stack(pieces), np.stack(pieces))
def thread_count(): return len(os.listdir("/proc/self/task"))
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run(code, prelude=PRELUDE, **variables):
    return run_python(code, prelude, **variables)


COUNT_COMPILES = """
import os, numpy as np
from numba.core import event
with event.install_recorder("numba:run_pass") as importing:
    import tensorarray
if "NUMBA_CACHE_DIR" in os.environ or "NUMBA_DISABLE_JIT" in os.environ:
    tensorarray.kernels.prebuilt.FOLDER /= "absent"
with event.install_recorder("numba:run_pass") as stacking:
    assert tensorarray.stack([np.ones(2)] * 2).sum() == 4
print(bool(importing.buffer), bool(stacking.buffer))
"""


def test_without_built_kernels_the_cache_serves_and_survives_damage(tmp_path):
    assert run(COUNT_COMPILES, "", NUMBA_CACHE_DIR=str(tmp_path)) == ["False", "True"]
    assert run(COUNT_COMPILES, "", NUMBA_CACHE_DIR=str(tmp_path)) == ["False", "False"]
    for path in tmp_path.rglob("*_copy_uniform*"):
        path.write_bytes(path.read_bytes()[:40])
    assert run(COUNT_COMPILES, "", NUMBA_CACHE_DIR=str(tmp_path)) == ["False", "True"]


def test_a_kernel_is_compiled_while_an_error_is_pending():
    code = """
    from tensorarray.kernels.binding import Kernel
    from tensorarray.kernels.cpython import builtin, to_integer
    from tensorarray.kernels.native import Words
    @Kernel
    def clean_up(result: "int") -> "int":
        return result
    @Kernel
    def fail(_bound: "int", arguments: "Words", _count: "int") -> "int":
        return clean_up(to_integer(arguments[0]) + 1)
    try:
        builtin(fail)("no integer")
    except TypeError:
        print("raised")
    """
    prelude = "import tensorarray; __file__ = tensorarray.__file__\n"
    assert run(code, prelude) == ["raised"]


def test_it_works_where_nothing_can_be_written_and_with_the_jit_off():
    refuse_writes = """
import numba.core.caching
def refuse(self): raise PermissionError
numba.core.caching._CacheLocator.ensure_cache_path = refuse
"""
    assert run(COUNT_COMPILES, refuse_writes, NUMBA_DISABLE_JIT="1") == ["False", "True"]


def test_the_array_imports_no_framework_and_no_converter():
    code = "import sys; assert stacks_right(); print(*(m for m in sys.modules if m.count('.') < 2))"
    loaded = set(run(code))
    assert not loaded & {"tensorflow", "torch", "onnx", "ml_dtypes", "numba", "tensorarray.graph"}


@on_linux
def test_threads_honour_the_limit_and_the_affinity():
    code = "before = thread_count(); print(stacks_right(), thread_count() - before)"
    assert run(code, NUMBA_NUM_THREADS="1") == ["True", "0"]
    assert run("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); " + code) == ["True", "0"]
    if len(os.sched_getaffinity(0)) > 1:
        assert run(code, NUMBA_NUM_THREADS="2") == ["True", "1"]


@on_linux
def test_concurrent_callers_and_forked_children():
    code = """
    import threading
    results = []
    def work(): results.extend(stacks_right() for _ in range(30))
    stacks_right()
    threads = [threading.Thread(target=work) for _ in range(3)]
    [thread.start() for thread in threads]
    for _ in range(5):
        child = os.fork()
        if child == 0:
            os._exit(0 if stacks_right() else 1)
        results.append(os.waitpid(child, 0)[1] == 0)
    [thread.join() for thread in threads]
    print(sum(results))
    """
    assert run(code) == ["95"]


def test_an_unknown_struct_layout_falls_back():
    code = """
    from tensorarray.kernels import cpython, lists
    cpython.layout_is_known = lists.layout_is_known = lambda: False
    cube = np.arange(24.0).reshape(2, 3, 4)
    array = unstack(cube, 1).append(cube[:, 0])
    print(stacks_right(), np.array_equal(array.stack(1), cube[:, [0, 1, 2, 0]]))
    """
    assert run(code) == ["True", "True"]
