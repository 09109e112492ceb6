"""What a function's statements bind, read and jump to."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Names = frozenset[str]
LOOPS = (ast.For, ast.While)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DEFERRED = (*_DEFINITIONS, ast.Lambda, ast.GeneratorExp)


class Targets(NamedTuple):
    """The names that are live where `continue` and `break` lead."""

    head: Names = frozenset()
    after: Names = frozenset()


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield these nodes and all below them, but for the insides of functions and classes."""
    pending = list(nodes)
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [node.iter, *node.ifs]
        elif not isinstance(node, (*_DEFINITIONS, ast.Lambda)):
            pending += ast.iter_child_nodes(node)


def bound(nodes: Iterable[ast.AST]) -> Names:
    found: set[str | None] = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (*_DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
            found.add(node.name)
        elif isinstance(node, ast.MatchMapping):
            found.add(node.rest)
    return frozenset(filter(None, found))


def declared(nodes: Iterable[ast.AST], kind: type[ast.Global | ast.Nonlocal]) -> Names:
    own = (x for x in in_scope(nodes) if isinstance(x, ast.Global | ast.Nonlocal))
    return frozenset(name for node in own if isinstance(node, kind) for name in node.names)


def mentioned(*nodes: ast.AST) -> Names:
    return frozenset(x.id for node in nodes for x in ast.walk(node) if isinstance(x, ast.Name))


def read_out_of_turn(body: Sequence[ast.stmt]) -> Names:
    """Return the names that closures and handlers may read at any time."""
    found: list[ast.AST] = []
    for node in in_scope(body):
        if isinstance(node, (*_DEFERRED, ast.ExceptHandler)):
            found.append(node)
        found += getattr(node, "finalbody", ())
    return mentioned(*found)


def live_before(block: Sequence[ast.stmt], live: Names, targets: Targets) -> Names:
    """Return the names whose values may be read from the start of `block` on."""
    for node in reversed(block):
        if isinstance(node, ast.Break | ast.Continue):
            live = targets.after if isinstance(node, ast.Break) else targets.head
        elif isinstance(node, ast.If):
            first, second = (live_before(x, live, targets) for x in (node.body, node.orelse))
            live = mentioned(node.test) | first | second
        elif isinstance(node, LOOPS):
            start = mentioned(node.iter) if isinstance(node, ast.For) else frozenset()
            live = live_at_head(node, live, targets) | start
        elif isinstance(node, ast.With):
            live = mentioned(*node.items) | live_before(node.body, live, targets)
        elif isinstance(node, ast.Assign):
            live = (live - _assigned(node.targets)) | _read(node)
        elif isinstance(node, ast.Return | ast.Raise):
            live = mentioned(node)
        else:
            live |= mentioned(node) | (targets.head | targets.after if jumps([node]) else set())
    return live


def live_at_head(loop: ast.For | ast.While, after: Names, outer: Targets) -> Names:
    head = live_before(loop.orelse, after, outer)
    if isinstance(loop, ast.While):
        head |= mentioned(loop.test)
    inside = live_before(loop.body, head, Targets(head, after))
    if isinstance(loop, ast.For):
        inside = (inside - _assigned([loop.target])) | _read(loop.target)
    return head | inside


def _read(node: ast.AST) -> Names:
    names = (x for x in ast.walk(node) if isinstance(x, ast.Name))
    return frozenset(x.id for x in names if isinstance(x.ctx, ast.Load))


def _assigned(targets: Sequence[ast.expr]) -> Names:
    plain = (x for x in targets if isinstance(x, ast.Name | ast.Tuple | ast.List))
    return bound(plain)


def jumps(block: Iterable[ast.AST]) -> set[type]:
    """Return the kinds of statement by which control may leave `block`, errors aside."""
    found: set[type] = set()
    for node in block:
        if isinstance(node, ast.Return | ast.Break | ast.Continue):
            found.add(type(node))
        elif isinstance(node, LOOPS):
            found |= (jumps(node.body) & {ast.Return}) | jumps(node.orelse)
        elif not isinstance(node, (*_DEFINITIONS, ast.expr)):
            found |= jumps(ast.iter_child_nodes(node))
    return found


def always_leaves(block: Sequence[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return always_leaves(last.body) and always_leaves(last.orelse)
    return isinstance(last, ast.Return | ast.Break | ast.Continue | ast.Raise)
