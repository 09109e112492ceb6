"""Past each limit of `compile` and `stream=`, the error names it, in little time and memory."""

import sys

import pytest

from tests.support.processes import run_python

# Each is a function's body, whether it is streamed, and what the error says.
CASES = [
    ("for k in itertools.count(): x = x + 1", False, "limit of 10,000 steps"),
    (
        "for k in itertools.cycle([0.5]):\n  x = x * k\n  if x.sum() < 1: break",
        False,
        "of 1,000 steps",
    ),
    ("for k in itertools.repeat(0): pass", False, "limit of 1,000,000 steps"),
    ("x = f(x + 1)", False, "calls nest too deeply"),
    ("x = x if x.sum() < 1 else f(x - 1) + f(x - 2)", False, "limit of 48"),
    ("t = ()\n for v in x: t = t, v\n x = t", False, "not settled after 50 traces"),
    ("t = x\n for v in x: t = t, t\n x = t", False, "not settled after"),
    ("x = np.split(x, 10**8)[0]", False, "limit of 100,000"),
    ("x = np.diff(x, 10**9)", False, "limit of 20,000 nodes"),
    ("x = x.sum() + np.eye(10**6)", False, "Unable to allocate"),
    ("x = x[10**7 :] + x[: -(10**7)]", True, "limit of 4,194,304 steps"),
    ("x = x[::997][::991][::983]", True, "limit of 4,194,304 steps"),
    ("x = x + np.pad(x, (10**9, 0))[: len(x)]", True, "limit is 2,147,483,648"),
]
CAPPED = """
import itertools, linecache, resource, signal
from pathlib import Path
import numpy as np, tensorarray
from tensorarray.frontends.python import reading

reading.MAX_TRACED_NODES = 20_000  # The real limit takes half a minute to reach.
tensorarray.compile(lambda x: x + 1, {"x": (None,)}, jit=False)
pages = int(Path("/proc/self/statm").read_text().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**30,) * 2)
for number, (body, is_stream, words) in enumerate(CASES):
    name, text = f"case{number}.py", f"def f(x):\\n {body}\\n return x\\n"
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    exec(compile(text, name, "exec"))
    signal.setitimer(signal.ITIMER_PROF, 30)  # Of processor time. Its signal ends the process.
    try:
        tensorarray.compile(f, {"x": (None,)}, jit=False, stream={"x": 0} if is_stream else None)
    except tensorarray.ModelError as error:
        assert words in str(error), (body, error)
        print("refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_absurd_functions_under_a_cap_on_memory_and_time():
    assert run_python(f"CASES = {CASES!r}\n{CAPPED}") == ["refused"] * len(CASES)
