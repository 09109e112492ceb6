"""Scripts a plain module, if TorchScript would keep its meaning.

TorchScript compiles source text, and so misses whatever else makes up a call: decorators, global
hooks, and methods that were replaced. Its `and` and `or` give only bools.
"""

from __future__ import annotations

import ast
import inspect
import types
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch.jit import _recursive, frontend
from torch.nn.modules import module as modules

from ...base.errors import ModelError
from ..snapshot import Snapshot
from .files import quietly

_NO_MAX_NORM = "it would leave out an embedding's max_norm"


def scripted(module: Any) -> Any:
    if reason := python_around(module):
        raise ModelError(f"it would leave out {reason}")
    tables = (x for x in module.modules() if isinstance(x, torch.nn.Embedding))
    if any(table.max_norm is not None for table in tables):
        raise ModelError(_NO_MAX_NORM)
    try:
        with quietly(), Snapshot(module), _compiler(share_types=not _has_own_methods(module)):
            return torch.jit.script(module)
    except ModelError:
        raise
    except Exception as error:  # Its compiler has no one class of errors.
        first = next((line for line in str(error).splitlines() if line.strip()), "")
        raise ModelError(f"{type(error).__name__}: {first.strip()[:300]}") from error


def python_around(module: Any) -> str | None:
    """Name any Python code that a call of `module` runs, and that its scripted form does not."""
    if modules._global_forward_hooks or modules._global_forward_pre_hooks:
        return "the global forward hooks"
    for path, part in module.named_modules():
        name = repr(path or type(part).__name__)
        if type(part).__call__ is not torch.nn.Module.__call__:
            return f"the __call__ of {name}"
        own = vars(part).get("forward")
        if isinstance(part, torch.jit.ScriptModule):
            hooks = [*part._forward_pre_hooks.values(), *part._forward_hooks.values()]
            if not all(isinstance(hook, torch.jit.ScriptFunction) for hook in hooks):
                return f"the hooks that {name} was given after it was scripted"
            is_read = isinstance(own, torch._C.ScriptMethod) and own.owner == part._c
            is_read = is_read or torch._jit_internal.is_ignored_fn(own)  # Refused if it is called.
        else:
            is_read = inspect.ismethod(own) and own.__self__ is part
        if own is not None and not is_read:
            return f"the forward that {name} was given"
    return None


def _has_own_methods(module: Any) -> bool:
    """TorchScript would compile one body for all instances of a class."""
    return any(inspect.ismethod(x) for part in module.modules() for x in vars(part).values())


@contextmanager
def _compiler(*, share_types: bool) -> Iterator[None]:
    made: dict[int, Any] = {}
    create, create_root = _recursive.create_script_module_impl, _recursive.create_script_module

    def create_once(module: Any, *rest: Any) -> Any:
        """A module with two names must stay one, or each name would have a state of its own."""
        if id(module) not in made:
            made[id(module)] = create(module, *rest)
        return made[id(module)]

    with ExitStack() as stack:
        for owner, name, replacement in (
            (frontend, "parse_def", partial(_parsed, frontend.parse_def)),
            (_recursive, "create_script_module_impl", create_once),
            (_recursive, "create_script_module", partial(create_root, share_types=share_types)),
            # What was compiled earlier may be of a class that has changed since.
            (_recursive, "concrete_type_store", _recursive.ConcreteTypeStore()),
        ):
            stack.enter_context(mock.patch.object(owner, name, replacement))
        yield


def _parsed(parse: Callable[[Any], Any], function: Any) -> Any:
    layer = getattr(function, "__func__", function)
    if torch._jit_internal.is_ignored_fn(function):
        return parse(function)
    while inspect.isfunction(layer) and hasattr(layer, "__wrapped__"):
        if not _only_passes_on(layer):
            raise ModelError(f"it would leave out the decorator of {layer.__qualname__}")
        layer = layer.__wrapped__
    parsed = parse(function)
    if not str(layer.__module__).startswith("torch."):
        if any(getattr(node, "arg", None) == "max_norm" for node in ast.walk(parsed.ast)):
            raise ModelError(_NO_MAX_NORM)
        _OperandsKept().visit(parsed.ast)
    return parsed


class _Untouchable:
    def __getattribute__(self, name: str) -> Any:
        raise RuntimeError(name)


def _only_passes_on(wrapper: Any) -> bool:
    """Whether a decorator, like `no_grad` or a timer, leaves the arguments and the result alone."""
    inner, result = wrapper.__wrapped__, _Untouchable()
    calls: list[bool] = []
    arguments = [_Untouchable() for _ in inspect.signature(inner).parameters]

    def probe(*given: Any, **named: Any) -> Any:
        is_plain = not torch.is_autocast_enabled("cpu") and torch.equal(
            torch.get_rng_state(), state
        )
        calls.append(is_plain and not named and [*map(id, given)] == [*map(id, arguments)])
        return result

    probe.__name__ = inner.__name__
    try:
        with torch.random.fork_rng([]):
            torch.default_generator.seed()
            state = torch.get_rng_state()
            cells = [
                types.CellType(probe) if cell.cell_contents is inner else cell
                for cell in wrapper.__closure__
            ]
            copy = types.FunctionType(wrapper.__code__, wrapper.__globals__, closure=tuple(cells))
            return copy(*arguments) is result and calls == [True]
    except Exception:  # It is the user's code, and has looked at what it was given.
        return False


class _OperandsKept(ast.NodeTransformer):
    """Writes `scale or 1.0` as `scale if scale else 1.0`, unless only its truth is used."""

    def __init__(self) -> None:
        self._tests: set[ast.AST] = set()

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.If | ast.While | ast.IfExp | ast.Assert):
            self._tests.add(node.test)
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            self._tests.add(node.operand)
        elif isinstance(node, ast.BoolOp) and node in self._tests:
            self._tests.update(node.values)
        return super().visit(node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        if node in self._tests or any(isinstance(x, ast.Compare) for x in node.values[:-1]):
            return node
        result = node.values[-1]
        for first in reversed(node.values[:-1]):
            if any(isinstance(x, ast.Call) for x in ast.walk(first)):  # It must run only once.
                return node
            sides = (first, result) if isinstance(node.op, ast.Or) else (result, first)
            result = ast.copy_location(ast.IfExp(first, *sides), node)
        return result
