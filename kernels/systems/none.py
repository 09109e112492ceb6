"""A Cortex-M with no system. `malloc` hands out the caller's block, once, and nothing is freed.

During a call the register r9 points to that block, so there is no static variable, and instances
may interrupt each other. The target's code leaves r9 alone, and C's functions preserve it.
"""

from __future__ import annotations

from ...targets import Target
from ...targets.levels import machine_function
from . import FUNCTIONS, PREFIX, define

_REGISTER = machine_function(
    "internal i32 @read_r9()",
    ("48 46", "70 47"),  # mov r0, r9; bx lr
) + machine_function(
    "internal void @write_r9(i32 %value)",
    ("81 46", "70 47"),  # mov r9, r0; bx lr
)
# The block starts with the two ends of its free part, which is zeros.
_MALLOC = """%held = call i32 @read_r9()
  %start.at = inttoptr i32 %held to ptr
  %stop.at = getelementptr i8, ptr %start.at, i32 8
  %start = load i64, ptr %start.at
  %stop = load i64, ptr %stop.at
  %left = sub i64 %stop, %start
  %fits = icmp ule i64 %count, %left
  %padded = add i64 %count, 7
  %whole = and i64 %padded, -8
  %taken = select i1 %fits, i64 %whole, i64 0
  %next = add i64 %start, %taken
  store i64 %next, ptr %start.at
  %word = select i1 %fits, i64 %start, i64 0"""
_CALLOC = f"%all = mul i64 %count, %itemsize\n%word = call i64 @{PREFIX}malloc(i64 %all)"
_GET = "%held = call i32 @read_r9()\n%word = zext i32 %held to i64"
_SET = "%held = trunc i64 %value to i32\ncall void @write_r9(i32 %held)"


def functions(target: Target) -> str:
    own = {
        "malloc": define("malloc", _MALLOC, "%word"),
        "calloc": define("calloc", _CALLOC, "%word"),
        "cores": define("cores", result=1),
        "get_local": define("get_local", _GET, "%word"),
        "set_local": define("set_local", _SET),
    }
    return _REGISTER + "".join(own.get(name) or define(name) for name in FUNCTIONS)


def hooks(constructor: str, destructor: str, target: Target) -> str:
    """Nothing loads, forks or unloads such a library."""
    return f"@{constructor} = hidden constant i8 0\n@{destructor} = hidden constant i8 0"
