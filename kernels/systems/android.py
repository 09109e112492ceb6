"""Android from API level 23, whose C library has all of Linux's calls that the kernels use."""

from __future__ import annotations

from ...targets import Target
from . import c, define, linux
from .linux import CONSTANTS, address_space, hooks

__all__ = ["CONSTANTS", "address_space", "functions", "hooks"]

_HEAD = 16  # Bytes, which keep a block's alignment.


def _memory() -> str:
    """Android tags the top byte of a block's address, but to a kernel a negative word is a fault.

    The CPU ignores the top bit, so it is cleared. `free` needs it, so a head keeps the address.
    """
    room = f"%room = call i64 @llvm.uadd.sat.i64(i64 %bytes, i64 {_HEAD})"
    finish = "%word = call i64 @untagged(ptr %block)"
    malloc = f"%bytes = bitcast i64 %count to i64\n{room}\n%block = call ptr @malloc(i64 %room)"
    calloc = f"""%both = call {{i64, i1}} @llvm.umul.with.overflow.i64(i64 %count, i64 %itemsize)
  %product = extractvalue {{i64, i1}} %both, 0
  %overflows = extractvalue {{i64, i1}} %both, 1
  %bytes = select i1 %overflows, i64 -1, i64 %product
  {room}
  %block = call ptr @calloc(i64 %room, i64 1)"""
    free = f"""%is_null = icmp eq i64 %start, 0
  br i1 %is_null, label %done, label %some
some:
  %head = sub i64 %start, {_HEAD}
  {c.pointers("head")}
  %block = load ptr, ptr %head.p
  call void @free(ptr %block)
  br label %done
done:"""
    return f"""
declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
define internal i64 @untagged(ptr %block) nounwind {{
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %none, label %some
none:
  ret i64 0
some:
  store ptr %block, ptr %block
  %tagged = ptrtoint ptr %block to i64
  %head = and i64 %tagged, {2**63 - 1}
  %start = add i64 %head, {_HEAD}
  ret i64 %start
}}
{define("malloc", f"{malloc} {finish}", "%word")}
{define("calloc", f"{calloc} {finish}", "%word")}
{define("free", free)}
"""


def functions(target: Target) -> str:
    return _memory() + linux.all_but_memory(target)
