"""A signal that comes as machine code first needs a kernel is raised once that code returns."""

import sys

import pytest

from tests.support.processes import run_python

PROGRAM = """
from __future__ import annotations
import ctypes, signal, time
import numba
from tensorarray.kernels.binding import Family

send = getattr(ctypes.CDLL(None), "raise")
send.argtypes = [ctypes.c_int]
WHILE_COMPILING = [0, signal.SIGINT, signal.SIGALRM, 0, 0]

def time_out(*_):
    raise TimeoutError

def make(variant):
    try:
        if WHILE_COMPILING[variant]:
            signal.raise_signal(WHILE_COMPILING[variant])
    except KeyboardInterrupt as error:  # As ctypes does, if it is converting an argument.
        raise ctypes.ArgumentError from error

    def double(x: int) -> int:
        return 2 * x

    return double

address = Family(make, 5, "__main__.double").address

@numba.njit
def find(variant, before):
    if before:
        send(before)
    return address(variant)

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, time_out)
find(4, 0)
for variant, before in enumerate([signal.SIGINT, 0, 0, signal.SIGALRM]):
    try:
        find(variant, int(before))
        time.sleep(5)
    except (KeyboardInterrupt, TimeoutError) as error:
        print(type(error).__name__, ctypes.CFUNCTYPE(*[ctypes.c_int64] * 2)(find(variant, 0))(21))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGALRM")
def test_a_signal_just_before_or_during_the_compilation(tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM)
    printed = run_python(f"import runpy; runpy.run_path({str(path)!r}, run_name='__main__')")
    assert printed == ["KeyboardInterrupt", "42"] * 2 + ["TimeoutError", "42"] * 2
