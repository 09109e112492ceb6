"""Stops a source's own code, which made-up inputs may keep going for ever."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from typing import TypeVar

from .trial import Endless

T = TypeVar("T")


class _Overdue(BaseException):
    """No `Exception`, so that a handler in the model does not swallow it."""


def within(seconds: float, work: Callable[[], T], cancel: Callable[[], None]) -> T:
    """Run `work` in this thread, whose modes it may rely on, or raise `Endless`.

    Python code is interrupted by an exception, and a framework's native loop by `cancel`.
    """
    thread, lock, is_running = ctypes.c_ulong(threading.get_ident()), threading.Lock(), True

    def interrupt() -> None:
        with lock:
            if is_running:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Overdue))
                cancel()

    timer = threading.Timer(seconds, interrupt)
    try:
        try:
            timer.start()
            return work()
        finally:
            with lock:
                is_running = False
            timer.cancel()
            timer.join()  # An exception that is still pending arrives in here.
    except _Overdue:
        raise Endless(f"the source does not end in {seconds:g} s") from None
