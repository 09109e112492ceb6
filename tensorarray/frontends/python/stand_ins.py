"""What the user's code holds in place of values that only a run can give."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from ...base.dtypes import BOOL, FLOAT64, INT64
from ...base.errors import ShapeError
from ...graph.ir import Value
from ..imperative.values import Choice, List, NotConstant, Number, Tensor, View
from ..snapshot import ABSENT
from .overflow import MAY_OVERFLOW
from .trace import current

COMPARISONS = {
    **{"eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater"},
    "ge": "greater_equal",
}
ARITHMETIC = """add sub mul truediv floordiv mod pow matmul and or xor lshift rshift""".split()


def needs_a_value(what: str) -> NoReturn:
    if names := current().sourceless:
        raise NotConstant(
            f"{what}, and {names[-1]} cannot be rewritten to decide at run time: it has no source "
            "that Python can find, or is a coroutine, or uses locals() or eval(). Put it in a file"
        )
    raise NotConstant(
        f"{what}, but Python needs it now. Keep such data in arrays, and decide on it with `if`, "
        "`for`, `while` or indexing"
    )


class StandIn:
    """`kinds` are the types that `isinstance` takes it for, the most exact first."""

    __array_priority__ = 1000
    kinds: tuple[type, ...] = ()

    def truth(self) -> Any:
        """Return a bool, or a `Scalar` of one."""
        raise NotImplementedError

    def known(self) -> Any:
        """Return the real value, which must not depend on the inputs."""
        needs_a_value("this value is known only at run time")

    def form(self) -> tuple[Any, Any]:
        """Return what must be the same on all paths, and what may differ. See `rebuilt`."""
        raise NotImplementedError

    @classmethod
    def rebuilt(cls, fixed: Any, item: Any) -> Any:
        raise NotImplementedError

    def __bool__(self) -> bool:
        truth = self.truth()
        if isinstance(truth, StandIn):
            needs_a_value("this condition is known only at run time")
        return bool(truth)

    def __index__(self) -> int:
        return operator.index(self.known())

    def __int__(self) -> int:
        return int(self.known())

    def __float__(self) -> float:
        return float(self.known())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.known(), dtype)

    def __format__(self, _spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return "?"


class Scalar(StandIn):
    """A Python bool, int or float. An int has 64 bits, and `overflow` checks that it fits."""

    __array_ufunc__ = None

    def __init__(self, value: Value) -> None:
        self.value = value
        self.kinds = ({"b": bool, "i": int, "f": float}[value.dtype.kind],)

    def truth(self) -> Any:
        return scalar(current().cast(self.value, BOOL))

    def __hash__(self) -> int:
        return hash(self.known())

    def __neg__(self) -> Any:
        return scalar(_exact(current()("neg", self._number()), self.value))

    def __pos__(self) -> Any:
        return scalar(self._number())

    def __abs__(self) -> Any:
        return scalar(_exact(current()("abs", self._number()), self.value))

    def __invert__(self) -> Any:
        return self._operate("sub", -1, self)

    def __round__(self, digits: Any = None) -> Any:
        if self.value.dtype == FLOAT64 and digits is None:
            return as_integer(current()("rint", self.value))
        return self if digits is None else round(self.known(), digits)

    def _number(self) -> Value:
        return current().cast(self.value, np.promote_types(self.value.dtype, INT64))

    def _operate(self, name: str, a: Any, b: Any) -> Any:
        if not all(isinstance(x, Scalar | int | float) for x in (a, b)):
            return NotImplemented
        t = current()
        x, y = map(value_of, (a, b))
        dtype = np.promote_types(x.dtype, y.dtype)
        if dtype == BOOL and name in ("and", "or", "xor"):
            return scalar(t("not_equal" if name == "xor" else name, x, y))
        is_inverse = name == "pow" and isinstance(b, int) and b < 0
        dtype = FLOAT64 if name == "truediv" or is_inverse else np.promote_types(dtype, INT64)
        x, y = t.cast(x, dtype), t.cast(y, dtype)
        if name in ("truediv", "floordiv", "mod"):
            t.flow.require(t("not_equal", y, 0), f"division by zero at {t.line}")
        elif name in ("pow", "lshift", "rshift") and dtype == INT64:
            what = "an integer's exponent" if name == "pow" else "a shift count"
            advice = "; make the base a float" * (name == "pow")
            t.flow.require(t("greater_equal", y, 0), f"{what} is negative at {t.line}{advice}")
        result = t(_ON_NUMBERS.get(name, name), x, y)
        if name == "pow" and dtype == FLOAT64 and not (isinstance(b, int) and b >= 0):
            require_real(result, x, y)
        return scalar(_exact(result, x, y))


def require_real(result: Value, *operands: Value) -> None:
    """Of finite floats Python makes no infinity and no NaN, but an error or a complex number."""
    t = current()
    fits = t("isfinite", result)
    for x in operands:
        fits = t("or", fits, t("not", t("isfinite", x)))
    t.flow.require(fits, f"math domain or range error at {t.line}")


def _exact(result: Value, *operands: Value) -> Value:
    """Note a result that Python would not let wrap round."""
    if result.dtype == INT64 and result.made_by(*MAY_OVERFLOW) and result not in operands:
        current().may_overflow.setdefault(result, current().line)
    return result


_ON_NUMBERS = {
    **{"truediv": "div", "floordiv": "floor_div", "lshift": "left_shift", "rshift": "right_shift"},
    **{name: f"bitwise_{name}" for name in ("and", "or", "xor")},
    **COMPARISONS,
}


def with_operators(kind: Any, *, in_place: bool = False) -> None:
    """Give a class Python's binary operators, from its `_operate(name, a, b)`."""
    for name in (*ARITHMETIC, *COMPARISONS):
        setattr(kind, f"__{name}__", lambda x, y, name=name: x._operate(name, x, y))
    for name in ARITHMETIC:
        setattr(kind, f"__r{name}__", lambda x, y, name=name: x._operate(name, y, x))
        if in_place:
            setattr(kind, f"__i{name}__", lambda x, y, name=name: x._update(name, y))


with_operators(Scalar)


def scalar(value: Value) -> Any:
    """Return a value without dims as a Python number, or as the stand-in of one."""
    if value.constant is not None:
        return np.asarray(value.constant).item()
    dtype = BOOL if value.dtype == BOOL else INT64 if value.dtype.kind in "iu" else FLOAT64
    if value.dtype.kind == "c":
        raise NotConstant("a complex number must stay in an array")
    number = current().cast(value, dtype)
    return Scalar(_exact(number) if value.dtype == np.uint64 else number)


def as_integer(value: Value) -> Any:
    t = current()
    if value.dtype.kind not in "biu":
        fits = t("less", t("abs", t.cast(value, FLOAT64)), 2.0**63)
        t.flow.require(fits, f"cannot convert NaN or a huge float to an integer at {t.line}")
        value = t.cast(value, INT64)
    return scalar(t.cast(value, INT64) if value.dtype == BOOL else value)


def value_of(number: Any) -> Value:
    """Return a number, or an array of one element, as a value without dims."""
    t = current()
    number = present(t.adopt(number))
    if isinstance(number, Scalar | Tensorial):
        return t.scalar(number.value)
    if isinstance(number, int) and not -(2**63) <= number < 2**63:
        raise NotConstant(f"the integer {number} needs more than 64 bits")
    if not isinstance(number, int | float | np.number | np.bool_):
        raise TypeError(f"expected a number, but got {type(number).__name__}")
    return t.b.constant(number)


def index_of(number: Any) -> Any:
    """Return what `operator.index` gives."""
    number = present(current().adopt(number))
    if not isinstance(number, Scalar | Tensorial):
        return operator.index(number)
    if number.value.dtype.kind not in "biu":
        raise TypeError(f"{number.value.dtype} cannot be interpreted as an integer")
    return as_integer(value_of(number))


@dataclass
class Steps(StandIn):
    """A sequence that a loop can go through by counting."""

    count: Any
    item: Callable[[Any], Any]
    kinds: tuple[type, ...] = ()

    def truth(self) -> Any:
        return self.count > 0

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self.count, StandIn):
            needs_a_value("the number of items is known only at run time")
        return map(self.item, range(self.count))


class Sized(StandIn):
    def length(self) -> Any:
        raise NotImplementedError

    def __getitem__(self, key: Any) -> Any:
        raise NotImplementedError

    def steps(self) -> Steps:
        return Steps(self.length(), self.__getitem__)

    def holds(self, wanted: Any) -> Any:
        """Return `wanted in self`, as a bool or a `Scalar` of one."""
        return wanted in self

    def __len__(self) -> int:
        return operator.index(self.length())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.steps())


class Tensorial(Sized):
    """An array of any library. It can change in place, and may be a view of another."""

    def __init__(self, item: Tensor | View) -> None:
        self.item_ = item

    @property
    def value(self) -> Value:
        return current().flow.read(self.item_)

    @property
    def ndim(self) -> int:
        return current().rank(self.value)

    def dims(self) -> tuple[Any, ...]:
        return tuple(map(scalar, current().dims(self.value)))

    def length(self) -> Any:
        if not self.ndim:
            raise TypeError("an array without dims has no length")
        return scalar(current().b.dim(self.value, 0))

    def truth(self) -> Any:
        try:
            return scalar(current().cast(value_of(self), BOOL))
        except ShapeError:
            raise ValueError(
                f"the truth of {self.value.type} is ambiguous; use .any() or .all()"
            ) from None

    def contents(self) -> np.ndarray:
        if (contents := self.value.constant) is None:
            needs_a_value("this array's values are known only at run time")
        return contents

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(self.contents(), dtype)

    def item(self) -> Any:
        return scalar(value_of(self))

    def form(self) -> tuple[Any, Any]:
        return None, self.item_

    @classmethod
    def rebuilt(cls, fixed: Any, item: Any) -> Any:
        return cls(item)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return "<array>"


class Note:
    """Carries what a trace has learnt out of a loop, even one that may take no step."""

    _contents: Any = None

    def keep(self, contents: Any) -> None:
        self._contents = contents

    def read(self) -> Any:
        return self._contents


class Run(StandIn):
    """In a real list or tuple, stands for any number of its items."""

    def __init__(self, items: List) -> None:
        self.items = items

    def truth(self) -> Any:
        return self.known()

    def known(self) -> Any:
        needs_a_value("the length of this list is known only at run time")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self.known()

    def __iter__(self) -> Iterator[Any]:
        return self.known()


class Partial(StandIn):
    """Is `contents` where `holds`, and elsewhere None or unbound, as `otherwise` says."""

    def __init__(self, holds: Value, contents: Any, otherwise: Any, name: str) -> None:
        self.holds, self.contents = holds, contents
        self.otherwise, self.name = otherwise, name

    def __iter__(self) -> Iterator[Any]:
        return iter(present(self))


class Conflict(StandIn):
    """Is of different kinds on different paths, which matters only if it is used."""

    def __init__(self, item: Any, reason: str) -> None:
        self.item_, self.reason, self.question = item, reason, current().last_question
        options = item.options if isinstance(item, Choice) else [item]
        self.is_of_arrays = all(
            isinstance(x, Tensor | View | Number | int | float) for x in options
        )

    def __iter__(self) -> Iterator[Any]:
        return present(self)


class Undecided(NotConstant):
    """A `Conflict` is used. `question` is a test of the inputs' sizes that may be its cause."""

    def __init__(self, conflict: Conflict) -> None:
        super().__init__(conflict.reason)
        self.question = conflict.question


def narrowed(item: Any) -> Any:
    """Return a `Partial` as what the conditions that lead here prove it to be."""
    if isinstance(item, Partial) and (holds := current().flow.settled(item.holds)) is not None:
        return item.contents if holds else item.otherwise if item.otherwise is None else item
    return item


def adopted(item: Any) -> Any:
    return current().adopt(narrowed(item))


def is_bound(value: Any) -> Any:
    value = narrowed(value)
    is_partial = isinstance(value, Partial) and value.otherwise is ABSENT
    return scalar(value.holds) if is_partial else value is not ABSENT


def present(item: Any) -> Any:
    """Return an item that is about to be used, which Python could not do with None."""
    item = narrowed(item)
    if isinstance(item, Conflict):
        raise Undecided(item)
    if not isinstance(item, Partial):
        return item
    t = current()
    problem = "has no value of the type that a loop or a branch gives it"
    problem = problem if item.otherwise is ABSENT else "is None"
    t.flow.require(item.holds, f"{item.name} is used at {t.line}, but {problem}")
    return item.contents


def require_known_keys(item: Any) -> None:
    for value in dict.values(item) if isinstance(item, dict) else ():
        if isinstance(value := narrowed(value), Partial) and value.otherwise is ABSENT:
            needs_a_value(f"whether {value.name} is in its dict is known only at run time")


def as_item(number: Any) -> Any:
    return Number(number.value) if isinstance(number, Scalar) else number


def holds_stand_ins(item: Any) -> bool:
    if isinstance(item, tuple | list | deque):
        return any(map(holds_stand_ins, item))
    if isinstance(item, slice):
        return holds_stand_ins((item.start, item.stop, item.step))
    return isinstance(item, StandIn)


def known(item: Any) -> Any:
    """Return an argument, or nested ones, with real values in place of stand-ins."""
    item = present(current().adopt(item))
    if type(item) in (tuple, list, deque) or (isinstance(item, tuple) and holds_stand_ins(item)):
        return (tuple if isinstance(item, tuple) else list)(map(known, item))
    if isinstance(item, slice):
        return slice(*known((item.start, item.stop, item.step)))
    if isinstance(item, dict):
        return {key: known(part) for key, part in item.items()}
    return item.known() if isinstance(item, StandIn) else item
