"""The statements of the loop IR."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from .expressions import Buffer, Leaf, Term, Variable

SHARED_WORK = 6_000  # Cycles from which a nest is worth sharing among threads.
REGION_WORK = 2**19  # Multiply-adds that pay for giving another thread a frame of its own.
LONG_WORK = 2**24  # Cycles from which a nest must let the host stop it: a few milliseconds.


@dataclass(eq=False)
class Assign:
    variable: Variable
    value: Term


@dataclass(eq=False)
class Store:
    place: Term  # A load.
    value: Term


@dataclass(eq=False)
class Prefetch:
    """Ask for a place in the second cache. It may lie outside its buffer."""

    place: Term


@dataclass(eq=False)
class While:
    condition: Term
    body: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class If:
    condition: Term
    then: list[Statement] = field(default_factory=list)
    otherwise: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Check:
    """Unless the condition holds, end the call with this status and these numbers."""

    condition: Term
    status: int
    numbers: tuple[Term, ...]


@dataclass(eq=False)
class Nest:
    """Loops over elements, as a function of their own. It assigns only its own variables.

    `work` is its rough cost in cycles. If it has `tasks`, it does those from `first` up to `stop`,
    and threads may share them. Nests that come from one template have one `body`, whose
    parameters `bound` gives: a term for a variable, and an `address` for a buffer.
    """

    work: Term
    tasks: Term | None = None
    first: Variable | None = None
    stop: Variable | None = None
    body: list[Statement] = field(default_factory=list)
    bound: dict[Leaf, Term] | None = None
    origin: str = ""  # The name of the source model's node.


@dataclass(eq=False)
class Region:
    """Any statements, for the tasks from `first` up to `stop`. Up to `threads` share them.

    Each has its own copy of the variables, and of the buffers that are made inside.
    """

    tasks: Term
    threads: Term
    first: Variable
    stop: Variable
    body: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class Allocate:
    """Give a buffer the product of `factors` in bytes. With `keeps`, its contents stay."""

    buffer: Buffer
    factors: tuple[Term, ...]
    keeps: bool = False


@dataclass(eq=False)
class Swap:
    """Two buffers trade their memory."""

    first: Buffer
    second: Buffer


@dataclass(eq=False)
class Call:
    """Call a kernel, or "host", on words. A status other than 0 ends the call.

    `reaches` lists the buffers whose addresses it is given in memory. With no kernel, this only
    keeps those buffers until here.
    """

    kernel: str | None
    words: tuple[Term, ...]
    reaches: frozenset[Buffer] = frozenset()


@dataclass(eq=False)
class Poll:
    """Count these cycles, and after enough of them let the host stop the call."""

    cycles: Term


Statement: TypeAlias = (
    Assign | Store | Prefetch | While | If | Check | Nest | Region | Allocate | Swap | Call | Poll
)


def blocks_of(statement: Statement) -> list[list[Statement]]:
    if isinstance(statement, If):
        return [statement.then, statement.otherwise]
    if isinstance(statement, While | Region) or (
        isinstance(statement, Nest) and not statement.bound
    ):
        return [statement.body]
    return []


def walk(statements: list[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        for block in blocks_of(statement):
            yield from walk(block)


def buffers_of(statement: Statement) -> Iterator[Buffer]:
    """Yield the buffers that a statement touches, apart from those inside its blocks."""
    for part in vars(statement).values():
        part = tuple(part.values()) if isinstance(part, dict) else part
        for item in part if isinstance(part, tuple | frozenset) else (part,):
            for leaf in item.free if isinstance(item, Term) else (item,):
                if isinstance(leaf, Buffer):
                    yield leaf
