"""The run of a function on stand-ins that is in progress."""

from __future__ import annotations

import linecache
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType, ModuleType
from typing import Any, Protocol

from ...base.errors import ModelError
from ...graph.builder import Builder
from ...graph.ir import Value
from ..call import Call
from ..imperative.flow import Flow
from ..imperative.values import NotConstant, Tensor, View
from .functions import is_rewritten, is_users

_PLAIN = {type(None), bool, int, float, str, tuple, list, dict, slice, type}


class Restart(BaseException):
    """Something has been learnt that the whole call must be read again with."""


class Library(Protocol):
    """The stand-ins and the functions of one package, such as NumPy."""

    def owns(self, item: Any) -> bool:
        """Whether `item` is one of its objects that a stand-in takes the place of."""

    def adopt(self, item: Any) -> Any: ...

    def translation(self, function: Any) -> Callable[..., Any] | None: ...


class Trace(Call):
    """`wrap` makes the usual stand-in of a tensor. `lasting` has what outlives a call, by id."""

    def __init__(
        self,
        b: Builder,
        hooks: ModuleType,
        libraries: Sequence[Library],
        wrap: Callable[[Tensor | View], Any],
        lasting: dict[int, str],
    ) -> None:
        self.b, self.flow, self.hooks = b, Flow(b), hooks
        self.libraries, self.wrap, self.lasting = libraries, wrap, lasting
        self.regions: list[Container[Any]] = []  # What is older than each open loop or branch.
        self.copies = 1  # How often the loops around have been unrolled.
        self.unrolls_all = False
        self.has_rolled = False  # Whether a loop of known length has been kept as a loop.
        self.sourceless: list[str] = []  # The functions in progress that run as they are.
        # Errors on some path that may not be the user's. They count only in a loop's last trace,
        # since its first takes each variable to be as it is before the loop.
        self.doubts: list[Exception] = []
        self.called: set[str] = set()  # The names of ops, for a library that notes them.
        self.last_question: Value | None = None  # Of the merged branches that test only sizes.
        # The dtype and the rank of the arrays that are read before they are written, by origin.
        self.first_writes: dict[str, tuple[Any, int] | None] = {}
        # Containers that a merge has copied though another name may hold them, and those copies.
        self.doubled: dict[int, Any] = {}
        self.may_overflow: dict[Value, str] = {}  # Python's integers, with their lines.
        self.origins: Counter[str] = Counter()
        self._adopted: dict[int, tuple[Any, Any]] = {}

    def owner(self, item: Any) -> Library | None:
        if type(item) in _PLAIN:
            return None
        return next((library for library in self.libraries if library.owns(item)), None)

    def adopt(self, item: Any) -> Any:
        """Return the stand-in of a real array, the same one each time, or any other item itself."""
        if id(item) not in self._adopted:
            if (library := self.owner(item)) is None:
                return item
            self._adopted[id(item)] = library.adopt(item), item  # Alive, to keep its id.
        return self._adopted[id(item)][0]

    def locate(self) -> str:
        """Attribute the next nodes to the line that is running. No two origins are alike."""
        frames = [x for x, _ in zip(_running(), range(_DEEPEST_LIBRARY))]
        frame = next((x for x in frames if is_users(x.f_code)), frames[0] if frames else None)
        place = "input"
        if frame:
            place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
        self.b.origin = self.unique(place)
        return self.b.origin

    @property
    def line(self) -> str:
        return self.b.origin.partition(" (")[0]

    def unique(self, stem: str) -> str:
        self.origins[stem] += 1
        return stem if self.origins[stem] == 1 else f"{stem} ({self.origins[stem]})"

    def require_single(self, container: Any) -> None:
        """Call this before a change, which the container's double would miss."""
        if id(container) in self.doubled:
            raise NotConstant(
                f"this {type(container).__name__} is changed, but the data decides which other "
                "names hold it too; change each one under its own name, or assign a copy"
            )

    def is_older(self, item: Any) -> bool:
        """Whether `item` was there before the innermost loop or branch that the data decides."""
        return bool(self.regions) and item in self.regions[-1]

    @contextmanager
    def running(self) -> Iterator[None]:
        token, limit = _CURRENT.set(self), sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _MOST_FRAMES))
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            _CURRENT.reset(token)


_DEEPEST_LIBRARY = 8  # Frames. Below more, a line of the library says more than the user's call.
_MOST_FRAMES = 4000  # A rewritten call takes several, and C's stack still holds this many.
_CURRENT: ContextVar[Trace] = ContextVar("trace")


def current() -> Trace:
    try:
        return _CURRENT.get()
    except LookupError:
        raise ModelError(
            "this value was only a stand-in, made while a function was being compiled"
        ) from None


def _running() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if is_rewritten(frame.f_code):
            yield frame
        frame = frame.f_back


def place_of(error: BaseException) -> str:
    """Return the user's line that led to an error, and the last line of a library below it."""
    steps: list[tuple[Any, int]] = []
    cause: BaseException | None = error
    while cause:
        steps += [(x.f_code, line) for x, line in traceback.walk_tb(cause.__traceback__)]
        cause = cause.__cause__
    own = [step for step in steps if is_users(step[0])][-1:]
    inner = [step for step in steps if is_rewritten(step[0]) and _is_foreign(step[0])][-1:]
    is_below = inner and (not own or steps.index(inner[0]) > steps.index(own[0]))
    return "".join(
        f'\n  File "{code.co_filename}", line {line}'
        + f"\n    {linecache.getline(code.co_filename, line).strip()}".rstrip()
        for code, line in own + inner * bool(is_below)
    )


def _is_foreign(code: Any) -> bool:
    return not is_users(code) and not code.co_filename.startswith(os.path.dirname(__file__))
