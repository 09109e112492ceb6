"""Gathers functions into units: modules of LLVM's IR that compile apart, and are linked again."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from enum import IntEnum

# Starting a unit costs LLVM as much as 4 kB of text does, and the other cores wait for the last.
_UNIT_BYTES = 60_000
_NAME = re.compile(r"@[\w.]+")
_WIDE = '"prefer-vector-width"="512" "min-legal-vector-width"="512"'  # Or LLVM halves each vector.


class Attributes(IntEnum):
    """The sets of attributes that each unit defines for functions."""

    OPTIMISED = 0
    INLINED = 1
    COLD = 2  # Compiled quickly, since it runs only once in a call.
    VNNI = 3
    QUICK = 4  # Cold, and with LLVM's crudest code: a quarter longer, in a quarter of the time.
    SMALL = 5  # For flash.


_ATTRIBUTES = f"""
attributes #{Attributes.OPTIMISED} = {{ noinline nounwind {_WIDE} }}
attributes #{Attributes.INLINED} = {{ alwaysinline nounwind {_WIDE} }}
attributes #{Attributes.COLD} = {{ noinline nounwind optnone }}
attributes #{Attributes.QUICK} = {{ noinline nounwind optnone }}
attributes #{Attributes.SMALL} = {{ noinline nounwind minsize }}
attributes #{Attributes.VNNI} = {{ noinline nounwind {_WIDE}
  "target-cpu"="x86-64-v4" "target-features"="+avx512vnni" }}
"""


def pointer_from_word(name: str) -> str:
    """What a kernel calls, or is called as, takes only words: WebAssembly checks signatures."""
    return f"{name} = inttoptr i64 {name}.word to ptr"


class Units:
    """Calls `submit(text, is_quick)` with each unit once it is full, whatever the number of cores.

    `support` has functions for any unit to call, with a blank line between two.
    """

    def __init__(self, submit: Callable[[str, bool], None], support: str) -> None:
        self._submit = submit
        self.declarations: dict[str, str] = {}  # What a unit that mentions a function must hold.
        self._unused: dict[str, str] = {}  # Defined once they are mentioned.
        self._names: dict[str, str] = {}
        self._waiting: dict[bool, dict[str, str]] = {True: {}, False: {}}  # By `is_quick`.
        for text in support.strip().split("\n\n"):
            if self._declare(name := _NAME.findall(text)[0], text):
                self._unused[name] = text

    def _declare(self, name: str, text: str) -> bool:
        """Return whether one unit defines it for all. Each has its own copy of an inlined one."""
        head = re.search(r"^define (hidden .*) #\d", text, re.MULTILINE)
        self.declarations[name] = f"declare {head[1]}" if head else text
        return bool(head)

    def add(
        self, result: str, name: str, parameters: Sequence[str], lines: list[str], kind: Attributes
    ) -> None:
        linkage, body = "internal" if kind is Attributes.INLINED else "hidden", "\n".join(lines)
        head = f"define {linkage} {result} {name}({', '.join(parameters)}) #{kind}"
        if self._declare(name, text := f"{head} {{\nstart:\n{body}\n}}"):
            is_quick = kind is Attributes.QUICK
            if sum(map(len, self._waiting[is_quick].values())) + len(text) > _UNIT_BYTES:
                self._send(is_quick)
            self._waiting[is_quick][name] = text

    def define(
        self, stem: str, parameters: Sequence[str], lines: list[str], kind: Attributes
    ) -> str:
        """Return the name of a function that gives a status. An equal one is not defined again."""
        key = "\n".join([*parameters, *lines])
        if key not in self._names:
            self._names[key] = f"@{stem}{len(self._names)}"
            self.add("i64", self._names[key], parameters, lines, kind)
        return self._names[key]

    def flush(self) -> None:
        self._send(is_quick=True)  # First, as it may mention a support function.
        self._send(is_quick=False)

    def _send(self, is_quick: bool) -> None:
        texts = self._waiting[is_quick]
        unread = list(texts.values())
        for text in unread:
            for name in _NAME.findall(text):
                if name in self._unused:
                    self._waiting[False][name] = self._unused.pop(name)
                elif name in texts:
                    continue
                # An intrinsic that only the support uses has no declaration, and needs none.
                unread.append(texts.setdefault(name, self.declarations.get(name, "")))
        self._waiting[is_quick] = {}
        if texts:
            self._submit("\n".join([_ATTRIBUTES, *texts.values()]), is_quick)
