"""Rewrites a function so that all it does goes through `hooks`, which can then record it.

    if x > 0:                 def _1():
        y = f(x)                  nonlocal y
                                  y = _ta.call(f)(x)
                              _ta.branch(_ta.operate("gt", x, 0), _1, None, dead=())

Each block becomes a function, which gives None, or a `Jump` for `return`, `break` or `continue`.
The new code keeps the file and the line numbers of the old.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from . import scopes
from .scopes import LOOPS, Names, Targets

HOOKS = "_ta"
ONWARD, CONTINUE, BREAK, RETURN = range(4)
_OPERATORS = {
    **{"Mult": "mul", "MatMult": "matmul", "Div": "truediv", "BitAnd": "and", "BitOr": "or"},
    **{"BitXor": "xor", "NotEq": "ne", "LtE": "le", "GtE": "ge", "USub": "neg", "UAdd": "pos"},
}
_COMPOUND = (ast.If, *LOOPS, ast.With, ast.Try, ast.Match)


class Unrewritable(Exception):
    """The function must run as it is."""


def rewritten(function: ast.FunctionDef | ast.Lambda, owner: str) -> Any:
    """`owner` is the class in whose body it stands, which its private names begin with."""
    if scopes.mentioned(function) & {"locals", "eval", "exec"}:
        raise Unrewritable
    return _Function(function, owner).result()


def _hook(name: str, *arguments: Any) -> ast.Call:
    nodes = [x if isinstance(x, ast.expr) else ast.Constant(x) for x in arguments]
    return ast.Call(ast.Attribute(_name(HOOKS), name, ast.Load()), nodes, [])


def _name(name: str, context: type[ast.expr_context] = ast.Load) -> ast.Name:
    return ast.Name(name, context())


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _deferred(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(parameters(), value)


def definition(name: str, arguments: ast.arguments, body: list[Any]) -> Any:
    node: Any = ast.parse("def _(): pass").body[0]  # Its fields differ between Python's versions.
    node.name, node.args, node.body = name, arguments, body or [ast.Pass()]
    return node


def _operator(op: ast.AST) -> str:
    return _OPERATORS.get(type(op).__name__, type(op).__name__.lower())


def _yields(*nodes: ast.AST) -> bool:
    return any(isinstance(x, ast.Yield | ast.YieldFrom) for x in scopes.in_scope(nodes))


class _Expressions(ast.NodeTransformer):
    def __init__(self, owner: str, first: str | None) -> None:
        self.owner, self._first = owner.lstrip("_"), first

    def _mangled(self, name: str) -> str:
        is_private = self.owner and name.startswith("__") and not name.endswith("__")
        return f"_{self.owner}{name}" if is_private else name

    def visit(self, node: ast.AST) -> Any:
        is_lazy = isinstance(node, ast.BoolOp | ast.IfExp | ast.Compare)
        if is_lazy and _yields(node):  # A lambda around it would become the generator.
            raise Unrewritable
        new = super().visit(node)
        return new if new is node or not isinstance(new, ast.AST) else ast.copy_location(new, node)

    def test(self, node: ast.expr) -> ast.expr:
        """Only its truth counts, so the operands of `and` and `or` need not be alike."""
        if isinstance(node, ast.BoolOp):
            return ast.copy_location(self._joined(node, map(self.test, node.values)), node)
        return ast.copy_location(_hook("truth", self.visit(node)), node)

    def _joined(self, node: ast.BoolOp, values: Iterable[ast.expr]) -> ast.expr:
        *others, result = values
        for value in reversed(others):
            kind = "both" if isinstance(node.op, ast.And) else "either"
            result = _hook(kind, value, _deferred(result))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        return self._joined(node, map(self.visit, node.values))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        sides = (_deferred(self.visit(x)) for x in (node.body, node.orelse))
        return _hook("choose", self.test(node.test), *sides)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return _hook("operate", _operator(node.op), self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return _hook("negation", self.test(node.operand))
        return _hook("operate", _operator(node.op), self.visit(node.operand))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        left, rights = self.visit(node.left), list(map(self.visit, node.comparators))
        if len(rights) == 1:
            return _hook("operate", _operator(node.ops[0]), left, *rights)
        return _hook("compare", tuple(map(_operator, node.ops)), left, *map(_deferred, rights))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = node.func.id if isinstance(node.func, ast.Name) and not node.args else None
        if name == "super" and self._first:
            return ast.Call(node.func, [_name("__class__"), _name(self._first)], [])
        if name != "globals":
            self.generic_visit(node)
            node.func = _hook("call", node.func)
        for keyword in node.keywords:
            keyword.value = keyword.value if keyword.arg else _hook("spread", keyword.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        owner, name = self.visit(node.value), self._mangled(node.attr)
        if isinstance(node.ctx, ast.Load):
            return _hook("attribute", owner, name)
        return ast.Subscript(_hook("Attributes", owner), ast.Constant(name), node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        node.value = _hook("Items", node.value)
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        return _hook("bind", _deferred(_name(node.target.id)), self.visit(node.value))

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        node.args = self.visit(node.args)
        return _Function(node, self.owner).result()

    def _comprehension(self, kind: str, element: ast.expr, parts: list[Any]) -> ast.Call:
        """Each `for` becomes a function of one item and of the list that is being filled."""
        body: ast.expr = _hook("emit", _name("_ta_list"), self.visit(element))
        for part in reversed(parts):
            for test in reversed(part.ifs):
                body = _hook("branch", self.test(test), _deferred(body), None, ())
            once = ast.comprehension(part.target, ast.Tuple([_name("_ta_item")], ast.Load()), [], 0)
            step = ast.Lambda(parameters("_ta_list", "_ta_item"), ast.ListComp(body, [once]))
            arguments = self.visit(part.iter), step
            body = _hook("fill", _name("_ta_list"), *arguments)
        return _hook(kind, *arguments)

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        return self._comprehension("collect", node.elt, node.generators)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        may_vary = len(node.generators) > 1 or bool(node.generators[0].ifs)
        call = self._comprehension("generate", node.elt, node.generators)
        call.args.append(ast.Constant(may_vary))
        return call

    def visit_DictComp(self, node: ast.DictComp) -> ast.expr:
        pair = ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node)
        return _hook("as_dict", self._comprehension("collect", pair, node.generators))

    # The statements that hold no block of this function.

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.decorator_list = list(map(self.visit, node.decorator_list))
        return _Function(node, self.owner).result()

    def visit_ClassDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        if isinstance(target := node.targets[0], ast.Name):
            node.value = _hook("named", node.value, target.id)
        elif isinstance(target, ast.Tuple | ast.List) and len(node.targets) == 1:
            stars = (k for k, x in enumerate(target.elts) if isinstance(x, ast.Starred))
            node.value = _hook("unpacked", node.value, len(target.elts), next(stars, None))
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return (
            self.visit_Assign(ast.Assign([node.target], node.value)) if node.value else ast.Pass()
        )

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        target, value = self.visit(node.target), self.visit(node.value)
        if isinstance(target, ast.Name):
            new = _hook("operate", f"i{_operator(node.op)}", _name(target.id), value)
            return ast.Assign([target], new)
        target.value = _hook("Update", target.value)
        return ast.AugAssign(target, node.op, value)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        text = self.visit(node.msg) if node.msg else ast.Constant(ast.unparse(node.test))
        error = _deferred(ast.Call(_name("AssertionError"), [text], []))
        return ast.Expr(_hook("raise_if", _hook("negation", self.test(node.test)), error))

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        self.generic_visit(node)
        node.exc = node.exc and _hook("raised", node.exc)
        return node


class _Function:
    def __init__(self, node: ast.FunctionDef | ast.Lambda, owner: str) -> None:
        positional = [*node.args.posonlyargs, *node.args.args]
        self._node, self._numbers = node, itertools.count()
        self._x = _Expressions(owner, positional[0].arg if positional and owner else None)
        body = node.body if isinstance(node.body, list) else []
        self._globals = scopes.declared(body, ast.Global)
        self._outer = scopes.declared(body, ast.Nonlocal) | self._globals
        self._always_live = scopes.read_out_of_turn(body) | self._outer
        self._is_generator = _yields(*body)  # Its blocks cannot become functions.
        self._gives_jumps = not self._is_generator and any(map(self._may_jump, body))

    def result(self) -> Any:
        node = self._node
        if isinstance(node, ast.Lambda):
            node.body = self._x.visit(node.body)
            return node
        own = sorted(scopes.bound(node.body) - self._outer)
        start: list[ast.stmt] = []
        for kind, names in (
            (ast.Global, self._globals),
            (ast.Nonlocal, self._outer - self._globals),
        ):
            start += [kind(sorted(names))] if names else []
        if own:  # Never run, but it makes them this function's own.
            binding = ast.Assign([_name(name, ast.Store) for name in own], ast.Constant(None))
            start.append(ast.If(ast.Constant(False), [binding], []))
        nothing: Names = frozenset()
        if self._gives_jumps:
            end = ast.copy_location(ast.Return(None), node.body[-1])
            whole = self._define(start, [*node.body, end], nothing, Targets())
            start.append(ast.Return(_hook("returned", ast.Call(whole, [], []))))
        else:
            start += self._block(node.body, nothing, Targets())
        node.body = start
        return node

    @staticmethod
    def _may_jump(node: ast.stmt) -> bool:
        return isinstance(node, _COMPOUND) and bool(scopes.jumps([node]))

    def _function(self, into: list[Any], names: Names, body: list[Any], *arguments: str) -> Any:
        start: list[Any] = []
        for kind, own in (
            (ast.Global, names & self._globals),
            (ast.Nonlocal, names - self._globals),
        ):
            start += [kind(sorted(own))] if own else []
        node = definition(f"_ta_{next(self._numbers)}", parameters(*arguments), start + body)
        placed = next((x for x in body if hasattr(x, "lineno")), self._node)
        into.append(ast.copy_location(node, placed))
        return _name(node.name)

    def _define(
        self, into: list[Any], block: list[Any], live: Names, targets: Targets, *arguments: str
    ) -> Any:
        if not block:
            return None
        names = scopes.bound(block)
        return self._function(into, names, self._block(block, live, targets), *arguments)

    def _dead(self, block: Sequence[ast.stmt], live: Names, targets: Targets) -> tuple[str, ...]:
        """Return what `block` binds and nothing reads afterwards, which need not be merged."""
        if scopes.jumps(block) - {ast.Return}:
            live |= targets.head | targets.after
        return tuple(sorted(scopes.bound(block) - live - self._always_live))

    def _block(self, block: list[Any], live: Names, targets: Targets) -> list[Any]:
        afters = [live]
        for node in reversed(block[1:]):
            afters.append(scopes.live_before([node], afters[-1], targets))
        result: list[Any] = []
        for position, (node, after) in enumerate(zip(block, reversed(afters))):
            if self._is_generator or not self._may_jump(node):
                result.append(
                    ast.copy_location(self._statement(result, node, after, targets), node)
                )
                continue
            rest = block[position + 1 :]
            if isinstance(node, ast.If) and any(
                map(scopes.always_leaves, (node.body, node.orelse))
            ):
                (node.orelse if scopes.always_leaves(node.body) else node.body).extend(rest)
                rest, after = [], live
            outcome = self._compound(result, node, after, targets)
            outcome = self._followed(result, outcome, rest, live, targets)
            return [*result, ast.copy_location(ast.Return(outcome), node)]
        return result

    def _followed(
        self, into: list[Any], outcome: ast.expr, rest: list[Any], live: Names, targets: Targets
    ) -> ast.expr:
        if not rest:
            return outcome
        dead = self._dead(rest, live, targets)
        return _hook("unless_left", outcome, self._define(into, rest, live, targets), dead)

    def _statement(self, into: list[Any], node: Any, live: Names, targets: Targets) -> ast.stmt:
        x = self._x
        if isinstance(node, ast.Global | ast.Nonlocal):
            return ast.Pass()
        if isinstance(node, ast.If | ast.While) and self._is_generator:
            node.test = x.test(node.test)
        elif isinstance(node, ast.For) and self._is_generator:
            node.target, node.iter = x.visit(node.target), x.visit(node.iter)
        elif isinstance(node, (ast.If, *LOOPS)):
            return ast.Expr(self._compound(into, node, live, targets))
        elif isinstance(node, ast.Break | ast.Continue) and not self._is_generator:
            return ast.Return(_hook("Jump", BREAK if isinstance(node, ast.Break) else CONTINUE))
        elif isinstance(node, ast.Return) and self._gives_jumps:
            return ast.Return(_hook("Jump", RETURN, node.value and x.visit(node.value)))
        elif isinstance(node, ast.With):
            node.items = list(map(x.visit, node.items))
        elif isinstance(node, ast.Match):
            node.subject = _hook("decided", x.visit(node.subject))
        elif isinstance(node, ast.TryStar) or scopes.jumps(getattr(node, "finalbody", ())):
            raise Unrewritable
        elif not isinstance(node, ast.Try):
            return x.visit(node)
        live |= scopes.mentioned(node) if isinstance(node, ast.Try) else set()
        if isinstance(node, ast.Try) and node.orelse and scopes.jumps(node.body):
            self._split_try(into, node, live, targets)
        else:
            for field in ("body", "orelse", "finalbody"):
                if getattr(node, field, None):
                    setattr(node, field, self._block(getattr(node, field), live, targets))
        for part in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            guard = [ast.Expr(_hook("caught"))] * isinstance(part, ast.ExceptHandler)
            part.body = [*guard, *self._block(part.body, live, targets)]
        return node

    def _split_try(self, into: list[Any], node: ast.Try, live: Names, targets: Targets) -> None:
        """Its `else` must run unless the body has left, which only the body's outcome tells."""
        if self._is_generator:
            raise Unrewritable
        body = ast.Call(self._define(into, node.body, live, targets), [], [])
        node.body = [ast.Assign([_name("_ta_outcome", ast.Store)], body)]
        outcome = self._followed(into, _name("_ta_outcome"), node.orelse, live, targets)
        node.orelse = [ast.Return(outcome)]
        node.finalbody = self._block(node.finalbody, live, targets)

    def _compound(self, into: list[Any], node: Any, live: Names, targets: Targets) -> ast.expr:
        """Return an expression that runs the statement and gives its outcome."""
        if isinstance(node, LOOPS):
            return self._loop(into, node, live, targets)
        if not isinstance(node, ast.If):
            names, body = scopes.bound([node]), list[Any]()
            body.append(self._statement(body, node, live, targets))
            return ast.Call(self._function(into, names, body), [], [])
        dead, test, first = self._dead([node], live, targets), self._x.test(node.test), node.body[0]
        if isinstance(first, ast.Raise) and first.exc and not first.cause and not node.orelse:
            return _hook("raise_if", test, _deferred(self._x.visit(first.exc)))
        sides = [self._define(into, side, live, targets) for side in (node.body, node.orelse)]
        return _hook("branch", test, *sides, dead)

    def _loop(self, into: list[Any], node: Any, live: Names, outer: Targets) -> ast.expr:
        head = scopes.live_at_head(node, live, outer)
        stops = bool(scopes.jumps(node.body) - {ast.Continue})
        targets, carried = Targets(head, live), head | (live if stops else set())
        dead = tuple(sorted(scopes.bound([node]) - carried - self._always_live))
        kept = tuple(sorted(scopes.bound([node]).difference(dead)))
        if isinstance(node, ast.For):
            first = ast.copy_location(ast.Assign([node.target], _name("_ta_item")), node)
            body = self._define(into, [first, *node.body], head, targets, "_ta_item")
            outcome = _hook("for_each", self._x.visit(node.iter), body, stops, dead, kept)
        else:
            test, body = self._x.test(node.test), self._define(into, node.body, head, targets)
            outcome = _hook("repeat", _deferred(test), body, stops, dead, kept)
        dead = self._dead(node.orelse, live, outer)
        return _hook("loop_ended", outcome, self._define(into, node.orelse, live, outer), dead)
