"""Finds a function's source, and makes the rewritten function with the same globals and closure."""

from __future__ import annotations

import ast
import copy
import linecache
import sysconfig
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from . import syntax

_FOLDERS = {sysconfig.get_path(x) for x in ("stdlib", "platstdlib", "purelib", "platlib")}
_LIBRARIES = (*_FOLDERS, str(Path(__file__).parents[2]), "<frozen", "<string>")
_CACHED_FUNCTIONS, _CACHED_FILES = 4096, 64  # More than a model has.


def is_rewritten(code: CodeType) -> bool:
    return syntax.HOOKS in code.co_freevars


def is_users(code: CodeType) -> bool:
    return not code.co_filename.startswith(_LIBRARIES)


def rewritten(function: FunctionType, hooks: ModuleType) -> FunctionType | None:
    """Return None if there is no source, or if it does what cannot be rewritten."""
    old = function.__code__
    if is_rewritten(old):
        return function
    linecache.checkcache(old.co_filename)
    text = "".join(linecache.getlines(old.co_filename, function.__globals__))
    if not text or (code := _code(old, old.co_filename, text)) is None:
        return None
    cells = dict(zip(old.co_freevars, function.__closure__ or ()))
    closure = tuple(cells.get(name) or CellType(hooks) for name in code.co_freevars)
    new = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    new.__kwdefaults__ = function.__kwdefaults__
    return new


@lru_cache(_CACHED_FUNCTIONS)
def _code(old: CodeType, filename: str, text: str) -> CodeType | None:
    found = [x for x in _definitions(text).get(old.co_firstlineno, ()) if _is_source_of(x[0], old)]
    if not found:
        return None
    node, owner = min(found, key=lambda x: x[0].end_col_offset - x[0].col_offset)
    node = copy.deepcopy(node)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kw_defaults)
    try:
        node = syntax.rewritten(node, owner)
    except syntax.Unrewritable:
        return None
    if isinstance(node, ast.FunctionDef):  # Under its own name it would hide its global self.
        node = ast.copy_location(syntax.definition("_ta_function", node.args, node.body), node)
        for argument in ast.walk(node.args):
            vars(argument).pop("annotation", None)
    body = [ast.Expr(node) if isinstance(node, ast.Lambda) else node]
    maker = syntax.definition("_", syntax.parameters(syntax.HOOKS, *old.co_freevars), body)
    module = ast.fix_missing_locations(ast.Module([maker], []))
    code = compile(module, filename, "exec", old.co_flags & _POSTPONED, dont_inherit=True)
    for _ in range(2):
        code = next(x for x in code.co_consts if isinstance(x, CodeType))
    return code.replace(co_name=old.co_name, co_qualname=old.co_qualname)


_POSTPONED = annotations.compiler_flag


@lru_cache(_CACHED_FILES)
def _definitions(text: str) -> dict[int, list[tuple[Any, str]]]:
    """Return the functions that start on each line, each with the class that it is in."""
    found: dict[int, list[tuple[Any, str]]] = {}
    try:
        pending = [(ast.parse(text), "")]
    except SyntaxError:
        return found
    while pending:
        node, owner = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            line = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(line, []).append((node, owner))
        owner = node.name if isinstance(node, ast.ClassDef) else owner
        pending += [(child, owner) for child in ast.iter_child_nodes(node)]  # type: ignore[misc]
    return found


def _is_source_of(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    names = tuple(x.arg for x in (*node.args.posonlyargs, *node.args.args))
    if names != code.co_varnames[: code.co_argcount]:
        return False
    if isinstance(node, ast.FunctionDef):
        return node.name == code.co_name
    start, end = (node.body.lineno, node.body.col_offset), (node.end_lineno, node.end_col_offset)
    return code.co_name == "<lambda>" and all(start <= x <= end for x in _starts(code))


def _starts(code: CodeType) -> Iterator[tuple[Any, Any]]:
    """Yield where its instructions stand, which tells apart the lambdas on one line."""
    return ((line, first) for line, _, first, last in code.co_positions() if first and last)
