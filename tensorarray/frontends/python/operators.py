"""Python's operators, on any mix of real values and stand-ins."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import sequences
from .calls import invoke, special
from .comprehensions import collect, listed
from .control import both, choose, either, negation, truth
from .lifting import lowered
from .sequences import SEQUENCES, is_open
from .stand_ins import (
    ARITHMETIC,
    COMPARISONS,
    Conflict,
    Partial,
    Scalar,
    Sized,
    StandIn,
    Steps,
    Tensorial,
    adopted,
    holds_stand_ins,
    is_bound,
    known,
    present,
    scalar,
)
from .trace import current


def operate(name: str, *operands: Any) -> Any:
    t = current()
    if name in ("is", "isnot", "in", "notin"):
        found = _is(*operands) if name.startswith("is") else contains(*operands[::-1])
        return negation(found) if "not" in name else found
    if name in ("eq", "ne") and any(x is None for x in operands):
        if not any(isinstance(x, Tensorial) for x in map(t.adopt, operands)):
            return operate("is" if name == "eq" else "isnot", *operands)
    for position, x in enumerate(operands):
        if isinstance(x, Conflict) and x.is_of_arrays and name in (*ARITHMETIC, *COMPARISONS):
            return _for_each_option(name, operands, position, 0)
    adopted = [present(t.adopt(x)) for x in operands]
    first, last = adopted[0], adopted[-1]
    if isinstance(first, SEQUENCES) or isinstance(last, SEQUENCES):
        if (result := _on_sequences(name, first, last)) is not NotImplemented:
            return result
    if any(isinstance(x, StandIn) for x in adopted):
        t.locate()
        if isinstance(first, Scalar) or isinstance(last, Scalar):
            adopted = [_as_array(x) if isinstance(x, np.generic) else x for x in adopted]
    if not isinstance(first, StandIn) and (method := special(first, f"__{name}__")):
        if (result := invoke(method, *operands[1:])) is not NotImplemented:
            return result
    return getattr(operator, f"__{name}__")(*adopted)


def _for_each_option(name: str, operands: Any, position: int, first: int) -> Any:
    """Broadcasting or promotion may well give one type for arrays that differ by path."""
    t, choice = current(), operands[position].item_

    def own() -> Any:
        option = lowered([choice.options[first]], [""])
        given = [*operands[:position], *option, *operands[position + 1 :]]
        return operate(name, *given)

    if first == len(choice.options) - 1:
        return own()
    others = partial(_for_each_option, name, operands, position, first + 1)
    return choose(scalar(t("equal", choice.tag, first)), own, others)


def _as_array(number: np.generic) -> Any:
    return current().adopt(np.asarray(number))


def _on_sequences(name: str, a: Any, b: Any) -> Any:
    if name in ("mul", "imul") and (isinstance(a, Scalar) or isinstance(b, Scalar)):
        items, count = (b, a) if isinstance(a, Scalar) else (a, b)
        repeated = collect(sequences.counted(0, count, 1), lambda out, _: out.extend(items))
        return tuple(repeated) if isinstance(items, tuple) else repeated
    if name == "iadd" and isinstance(a, list):
        current().require_single(a)
        return operator.iadd(a, listed(b))
    are_alike = any(isinstance(a, kind) and isinstance(b, kind) for kind in (list, tuple))
    if name in ("add", "iadd") and are_alike and isinstance(a, tuple) and holds_stand_ins((a, b)):
        return NotImplemented if special(a, "__add__") else (*a, *b)  # A subclass may check them.
    if name not in COMPARISONS or not are_alike or not holds_stand_ins((a, b)):
        return NotImplemented
    if name not in ("eq", "ne") or is_open(a) or is_open(b):
        return operate(name, known(a), known(b))
    same: Any = len(a) == len(b)
    for x, y in zip(a, b):
        same = same & truth(x is y or operate("eq", x, y)) if same is not False else same
    return same if name == "eq" else negation(same)


def _is(a: Any, b: Any) -> Any:
    a, b = adopted(a), adopted(b)
    for x, y in ((a, b), (b, a)):
        if isinstance(x, Partial) and x.otherwise is None and y is None:
            return negation(scalar(x.holds))
        if isinstance(x, Partial | Conflict) and x is not y:
            if isinstance(x, Partial) and x.otherwise is None:
                return both(scalar(x.holds), lambda x=x, y=y: _is(x.contents, y))
            return _is(present(x), y)
        if isinstance(x, Scalar) and x.kinds == (bool,) and isinstance(y, bool):
            return x if y else negation(x)
    return a.item_ is b.item_ if isinstance(a, Tensorial) and isinstance(b, Tensorial) else a is b


def contains(items: Any, wanted: Any) -> Any:
    items, wanted = present(current().adopt(items)), adopted(wanted)
    if isinstance(items, Tensorial):
        return truth((items == wanted).any())
    if isinstance(items, Sized):
        return items.holds(wanted)
    is_listed = isinstance(items, (*SEQUENCES, set, frozenset, range, Steps, dict))
    if is_listed and (isinstance(wanted, StandIn) or holds_stand_ins(items)):

        def is_same(out: list[Any], x: Any) -> None:
            out.append(either(_is(x, wanted), lambda: operate("eq", x, wanted)))

        return invoke(any, collect(items, is_same))
    if isinstance(items, dict) and wanted in items:
        return is_bound(dict.get(items, wanted))
    return wanted in items


def compare(names: tuple[str, ...], left: Any, *rights: Callable[[], Any]) -> Any:
    right = rights[0]()
    result = operate(names[0], left, right)
    return both(result, lambda: compare(names[1:], right, *rights[1:])) if names[1:] else result
