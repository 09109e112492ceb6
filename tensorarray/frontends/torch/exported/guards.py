"""Checks, as a model runs, what PyTorch assumed about its inputs' sizes when it exported it.

A Python `if` on a size leaves only one side in the program, which is wrong for other sizes.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import torch

from ....base.dtypes import BOOL, FLOAT64, INT64
from ....base.errors import ModelError
from ....graph.builder import Builder
from ....graph.ir import Value
from ...imperative.flow import Flow
from ..dtypes import promoted
from .ports import Input

_OPERATORS = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "div", "FloorDiv": "floor_div"},
    **{"Mod": "mod", "Pow": "pow", "USub": "neg", "And": "and", "Or": "or", "Not": "not"},
    **{"Eq": "equal", "NotEq": "not_equal", "Lt": "less", "LtE": "less_equal", "Gt": "greater"},
    **{"GtE": "greater_equal", "max": "maximum", "min": "minimum", "abs": "abs"},
}
_CASTS = {"sym_float": FLOAT64, "float": FLOAT64, "trunc": INT64, "int": INT64, "sym_int": INT64}
_ABOUT_LAYOUT = re.compile(r"\.(stride|storage_offset)\(")  # Our inputs are values.


def require_guards(
    flow: Flow, program: Any, inputs: Sequence[tuple[Value, Input]], unread: Collection[Any]
) -> None:
    """Axes that share an `unread` symbol need not be equal."""
    terms, loose = {}, set()
    for x, own in inputs:
        for text in own.sources:
            terms[text] = x, own.name
            for axis, size in enumerate(getattr(own.example, "shape", ())):
                term = f"{text}.size()[{axis}]"
                terms[term] = flow.b.dim(x, axis), f"{own.name}.shape[{axis}]"
                if isinstance(size, torch.SymInt) and size.node.expr in unread:
                    loose.add(term)
    implied = _implied(program, [(own.sources[-1], own.example) for _, own in inputs])
    for guard in dict.fromkeys([*implied, *program._guards_code]):
        if _ABOUT_LAYOUT.search(guard) or loose.issuperset(guard.split(" == ")):
            continue
        shown = guard
        for text in sorted(terms, key=len, reverse=True):
            shown = shown.replace(text, terms[text][1])
        try:
            holds = _evaluated(flow.b, terms, ast.parse(guard, mode="eval").body)
        except (SyntaxError, LookupError):
            raise ModelError(
                f"the program holds only where {shown!a}, which cannot be checked. "
                "Export it with fixed sizes there."
            ) from None
        flow.require(holds, f"the model was exported for inputs with {shown}")


def _implied(program: Any, inputs: Sequence[tuple[str, Any]]) -> Iterator[str]:
    """Yield the guards that follow from the sizes' symbols and their ranges."""
    sizes = [(text, x) for text, x in inputs if not isinstance(x, torch.Tensor)]
    for text, x in inputs:
        sizes += [(f"{text}.size()[{i}]", dim) for i, dim in enumerate(getattr(x, "shape", ()))]
    symbolic = [(text, size.node.expr) for text, size in sizes if isinstance(size, torch.SymInt)]
    symbols: dict[str, str] = {}
    for text, size in sorted(symbolic, key=lambda pair: not pair[1].is_Symbol):
        if bounds := program.range_constraints.get(size):
            # PyTorch reasons as if sizes were 2 or more, but lets a program run on 0 and 1.
            yield from [f"{text} >= {bounds.lower}"] if bounds.lower > 2 else []
            yield from [f"{text} <= {bounds.upper}"] if bounds.upper.is_Integer else []
        for symbol in size.free_symbols:  # A derived size is a multiple of one, plus a number.
            root = f"(({text} - {size.subs(symbol, 0)}) // {size.coeff(symbol)})"
            symbols.setdefault(symbol.name, text if size.is_Symbol else root)
        if (wanted := re.sub(r"[a-z]\w*", lambda m: symbols.get(m[0], m[0]), str(size))) != text:
            yield f"{text} == {wanted}"


def _evaluated(b: Builder, terms: Mapping[str, tuple[Value, str]], node: Any) -> Value:
    def applied(name: str, *operands: Any) -> Value:
        values = [x if isinstance(x, Value) else _evaluated(b, terms, x) for x in operands]
        if name in ("floor", "ceil"):
            return b("cast", b(name, b("cast", *values, dtype=FLOAT64)), dtype=INT64)
        if name in _CASTS:
            return b("cast", *values, dtype=_CASTS[name])
        own = reduce(promoted, (x.dtype for x in values))
        dtype = {"Div": FLOAT64, "And": BOOL, "Or": BOOL, "Not": BOOL}.get(name, own)
        values = [b("cast", x, dtype=dtype) for x in values]
        op = partial(b, _OPERATORS[name])
        return reduce(op, values) if values[1:] else op(*values)

    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return b.constant(node.value)
    if isinstance(node, ast.BinOp):
        return applied(type(node.op).__name__, node.left, node.right)
    if isinstance(node, ast.UnaryOp):
        return applied(type(node.op).__name__, node.operand)
    if isinstance(node, ast.BoolOp):
        return applied(type(node.op).__name__, *node.values)
    if isinstance(node, ast.Compare):
        pairs = zip(node.ops, pairwise([node.left, *node.comparators]))
        return applied("And", b.constant(True), *(applied(type(o).__name__, *p) for o, p in pairs))
    if isinstance(node, ast.IfExp):
        return b("where", *(_evaluated(b, terms, x) for x in (node.test, node.body, node.orelse)))
    if isinstance(node, ast.Call):
        return applied(ast.unparse(node.func).rpartition(".")[2], *node.args)
    return terms[ast.unparse(node)][0]
