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


_ATTRIBUTES = f"""
attributes #{Attributes.OPTIMISED} = {{ noinline nounwind {_WIDE} }}
attributes #{Attributes.INLINED} = {{ alwaysinline nounwind {_WIDE} }}
attributes #{Attributes.COLD} = {{ noinline nounwind optnone }}
attributes #{Attributes.VNNI} = {{ noinline nounwind {_WIDE}
  "target-cpu"="x86-64-v4" "target-features"="+avx512vnni" }}
"""


class Units:
    """Passes each unit to `submit` once it is full. Where one ends depends on the text alone.

    `support` has functions for any unit to call, with a blank line between two.
    """

    def __init__(self, submit: Callable[[str], None], support: str) -> None:
        self._submit = submit
        # By a function's name: what the next unit that mentions it must hold.
        self.declarations = {_NAME.findall(x)[0]: x for x in support.strip().split("\n\n")}
        self._names: dict[str, str] = {}
        self._waiting: list[str] = []
        self._waiting_bytes = 0

    def add(
        self, result: str, name: str, parameters: Sequence[str], lines: list[str], kind: Attributes
    ) -> None:
        linkage, body = "internal" if kind is Attributes.INLINED else "hidden", "\n".join(lines)
        head = f"define {linkage} {result} {name}({', '.join(parameters)}) #{kind}"
        self.declarations[name] = f"{head} {{\nstart:\n{body}\n}}"
        if kind is not Attributes.INLINED:
            if self._waiting_bytes + len(body) > _UNIT_BYTES:
                self.flush()
            self._waiting.append(name)
            self._waiting_bytes += len(body)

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
        """The first unit to mention a hidden function defines it. Each copies an internal one."""
        texts: dict[str, str] = {}
        for name in self._waiting:
            if name not in texts:
                text = texts[name] = self.declarations.get(name, "")  # LLVM knows its own.
                self._waiting += _NAME.findall(text)
                if head := re.search(r"^define (hidden .*) #\d", text, re.MULTILINE):
                    self.declarations[name] = f"declare {head[1]}"
        self._waiting, self._waiting_bytes = [], 0
        if texts:
            self._submit("\n".join([_ATTRIBUTES, *texts.values()]))
