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
    thread, lock = ctypes.c_ulong(threading.get_ident()), threading.Lock()
    done, overdue = threading.Event(), threading.Event()

    def interrupt() -> None:
        done.wait(seconds)
        while not done.is_set():  # Again and again, since a bare `except` may swallow one.
            with lock:
                if not done.is_set():
                    overdue.set()
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Overdue))
                    cancel()
            done.wait(1)

    watcher = threading.Thread(target=interrupt, daemon=True)
    try:
        try:
            watcher.start()
            return work()
        finally:
            with lock:
                done.set()
            watcher.join()  # An exception that is still pending arrives in here.
    except (_Overdue, Exception):
        done.set()
        if not overdue.is_set():
            raise
        raise Endless(f"the source does not end in {seconds:g} s") from None
