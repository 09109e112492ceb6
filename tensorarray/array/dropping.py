"""Notices a statement that drops the result of a change, such as `a.append(x)` alone on a line."""

from __future__ import annotations

import dis
import sys
import weakref
from collections.abc import Callable
from types import CodeType, FrameType

_POP = dis.opmap["POP_TOP"]
_OF_A_CALL = {dis.opmap["CACHE"], dis.opmap["CALL"]}  # In Python 3.11 a call may start earlier.


def when_dropped(result: object, action: Callable[[], None]) -> weakref.ref[object]:
    """Call `action` if `result` dies because a call that is now running has its value discarded.

    The bytecode alone cannot tell: in `kept.extend(map(a.append, xs))` the value that is discarded
    is the list's None. The caller keeps the reference that this returns as long as `result` lives.
    """
    calls: list[tuple[CodeType, int]] = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        calls.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back

    def on_death(_reference: object) -> None:
        if killer := sys._getframe().f_back:
            code, now = killer.f_code, killer.f_lasti
            starts = [start for own, start in calls if own is code and start < now]
            if starts and code.co_code[now] == _POP:
                if _OF_A_CALL.issuperset(code.co_code[max(starts) + 2 : now : 2]):
                    action()

    return weakref.ref(result, on_death)
