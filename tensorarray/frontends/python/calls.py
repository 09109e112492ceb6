"""Makes a call: by a translation, by rewriting the function, or else as it is."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
from collections import deque
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

from ..imperative.values import NotConstant
from ..snapshot import is_plain_module, names_in
from . import sequences
from .comprehensions import listed
from .control import choose
from .functions import is_rewritten, rewritten
from .heap import Heap
from .sequences import SEQUENCES, is_open
from .stand_ins import (
    Partial,
    StandIn,
    adopted,
    holds_stand_ins,
    is_bound,
    known,
    present,
    require_known_keys,
)
from .trace import current

_OURS = __name__.partition(".")[0]


_WRAPPERS = ("contextlib", "functools")  # Of the standard library: they call the user's code.


_NUMERIC = ("numpy", "scipy", "numba")  # Their Python code needs real arrays.


# These work on a list in which a `Run` stands for some of the items.
_KEEP_RUNS = (list, tuple, deque, print, repr, str, id, dict, callable)


def call(function: Any) -> Callable[..., Any]:
    return partial(_with_keywords, function)


@dataclasses.dataclass
class _Entry:
    """A dict's entry that is there on some paths only."""

    value: Partial


def spread(keywords: Any) -> Any:
    keywords = present(keywords)
    return {key: x if is_bound(x) is True else _Entry(x) for key, x in keywords.items()}


def _with_keywords(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    for key, entry in kwargs.items():
        if type(entry) is _Entry:
            rest = {name: x for name, x in kwargs.items() if name != key}
            sides = kwargs | {key: entry.value.contents}, rest
            calls = (partial(_with_keywords, function, *args, **side) for side in sides)
            return choose(is_bound(entry.value), *calls)
    return invoke(function, *args, **kwargs)


def invoke(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    t, function = current(), present(function)
    kind = type(function)
    if kind is FunctionType and is_rewritten(function.__code__):
        return function(*args, **kwargs)
    if own := next(filter(None, (x.translation(function) for x in t.libraries)), None):
        t.locate()
        result = _run(own, args, kwargs) if type(own) is FunctionType else own(*args, **kwargs)
        if result is not NotImplemented:
            return result
    if kind is MethodType:
        return invoke(function.__func__, function.__self__, *args, **kwargs)
    if kind is partial:
        return invoke(function.func, *function.args, *args, **function.keywords | kwargs)
    if kind is FunctionType:
        return _run(function, args, kwargs)
    if isinstance(function, type):
        return _construct(function, args, kwargs)
    if inner := _wrapped(function, (args, list(kwargs.values()))):
        return invoke(inner, *args, **kwargs)
    if method := special(t.adopt(function), "__call__"):
        return invoke(method, *args, **kwargs)
    return _run_natively(function, args, kwargs)


def _wrapped(function: Any, arguments: Any) -> Any:
    """Return the Python function behind `@njit`, or behind a cache that cannot hash these."""
    if type(function).__module__.startswith("numba"):
        return getattr(function, "py_func", None)
    is_cache = isinstance(function, functools._lru_cache_wrapper)
    return function.__wrapped__ if is_cache and holds_stand_ins(arguments) else None


def _package(function: Any) -> str:
    is_method = type(function) is BuiltinFunctionType and function.__module__ is None
    owner = type(function.__self__) if is_method else function
    module = getattr(owner, "__module__", None) or type(function).__module__
    if type(function) is FunctionType:  # `wraps` gives it the module of what it wraps.
        module = function.__globals__.get("__name__") or ""
    return module if module.startswith(f"{_OURS}.") else module.partition(".")[0]


def _run(function: Any, args: Any, kwargs: Any) -> Any:
    t, package = current(), _package(function)
    is_plain = is_plain_module(package)
    if package.startswith(f"{_OURS}.frontends") and not is_plain:
        t.locate()
        return function(*args, **kwargs)
    is_standard = package in sys.stdlib_module_names and package not in (*_WRAPPERS, "test")
    is_ours = package.startswith(f"{_OURS}.") and not is_plain
    if is_standard or is_ours or package in _NUMERIC or type(function) is not FunctionType:
        return _run_natively(function, args, kwargs)
    if new := rewritten(function, t.hooks):
        return new(*args, **kwargs)
    if function.__name__ == "__init__" and args and dataclasses.is_dataclass(args[0]):
        return _fill_dataclass(function, *args, **kwargs)
    args = list(map(adopted, args))
    scope = function.__globals__
    used = [scope[name] for name in names_in(function.__code__) if name in scope]
    if reaches_weights([function, *used, *args, *kwargs.values()]):
        raise NotConstant(
            f"`{function.__qualname__}` has no source, so what it computes from the weights would "
            "miss a replacement; define it in a file"
        )
    t.sourceless.append(f"`{function.__qualname__}`")
    try:
        return function(*args, **kwargs)
    finally:
        t.sourceless.pop()


def reaches_weights(items: list[Any]) -> bool:
    """Whether code that runs as it is on `items` could read a replaceable weight's contents."""
    t = current()
    if t.b.weights is None:
        return False
    reached = Heap(items, lambda x: isinstance(x, StandIn) or bool(t.owner(x)))
    return any(map(t.owner, reached))


def _run_natively(function: Any, args: Any, kwargs: Any) -> Any:
    t, package = current(), _package(function)
    name = getattr(function, "__name__", type(function).__name__)
    owner = getattr(function, "__self__", None)
    if package in sys.stdlib_module_names:
        if name not in ("update", "copy"):
            for item in (owner, *args[:1]):
                require_known_keys(item)
        keeps = any(function is x for x in _KEEP_RUNS) or isinstance(owner, (*SEQUENCES, dict))
        if not keeps and any(map(is_open, args)):
            raise NotConstant(f"`{name}` is given a list whose length the data decides")
        if name == "extend" and args:
            args = [listed(args[0])]
        result = function(*args, **kwargs)
        for window in (owner, result):
            if isinstance(window, deque) and is_open(window):
                sequences.trim(window)
        return result
    try:
        args, kwargs = known(args), known(kwargs)
    except NotConstant:
        advice = "write it with the functions that docs/ops.md lists"
        reason = f"`{name}` of {package} is not supported on values that depend on the inputs"
        raise NotConstant(f"{reason}; {advice}") from None
    result = function(*args, **kwargs)
    for part in result if isinstance(result, tuple | list) else [result]:
        t.adopt(part)  # So that it is known to be no older than the loops around.
    return result


def _construct(kind: Any, args: Any, kwargs: Any) -> Any:
    if kind in SEQUENCES:
        return _run_natively(kind, [*map(listed, args[:1]), *args[1:]], kwargs)
    is_plain = type(kind).__call__ is type.__call__ and _package(kind) not in _NUMERIC
    if is_plain and issubclass(kind, tuple) and kind is not tuple and hasattr(kind, "_make"):
        return kind(*args, **kwargs)
    if not is_plain or type(kind.__init__) is not FunctionType:
        is_users = is_plain and hasattr(kind, "__weakref__")  # Or else it is written in C.
        return kind(*args, **kwargs) if is_users else _run_natively(kind, args, kwargs)
    new = kind.__new__
    item = new(kind, *args, **kwargs) if type(new) is FunctionType else new(kind)
    if isinstance(item, kind):
        invoke(kind.__init__, item, *args, **kwargs)
    return item


def _fill_dataclass(init: Any, item: Any, /, *args: Any, **kwargs: Any) -> None:
    """Its `__init__` has no source, so the `__post_init__` that it calls would not be rewritten."""
    kind, is_frozen = type(item), item.__dataclass_params__.frozen
    given = inspect.signature(init).bind(item, *args, **kwargs).arguments
    fields = {x.name: x for x in dataclasses.fields(item)}
    for name, field in fields.items():
        value = given.get(name, field.default)
        if value is dataclasses.MISSING and field.default_factory is not dataclasses.MISSING:
            value = invoke(field.default_factory)
        if value is not dataclasses.MISSING:
            invoke(object.__setattr__ if is_frozen else setattr, item, name, value)
    if hasattr(kind, "__post_init__"):
        others = list(inspect.signature(init).parameters.values())[1:]
        extra = (given.get(x.name, x.default) for x in others if x.name not in fields)
        invoke(item.__post_init__, *extra)


def special(item: Any, name: str) -> Any:
    """Return one of its class's special methods, bound, if that is written in Python."""
    method = getattr(type(item), name, None)
    return MethodType(method, item) if type(method) is FunctionType else None
