"""Scalar and vector expressions, with NumPy's meaning. Python's operators work, except `==`.

Equal expressions are one object, so `is` compares them. An int64 or a bool that is known is
Python's own. Sums and products of int64s are polynomials in normal form, which proves sizes equal
and shows how an index moves with a loop's counter.

A complex number is a pair of reals, and a 16-bit float is computed on as float32 and then rounded.
Neither kind of arithmetic reaches a back end.
"""

from __future__ import annotations

import operator
import threading
import typing
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from typing import ParamSpec, TypeAlias, TypeVar, Union

import numpy as np
from numpy.typing import DTypeLike

from ..base import polynomials
from ..base.dtypes import BOOL, FLOAT32, INT32, INT64, is_half
from ..base.errors import DTypeError
from ..base.polynomials import Monomials, Polynomial

Scalar: TypeAlias = Union["Term", int]  # An int is a known int64 or bool.
Size: TypeAlias = Scalar  # An int64.
Operand: TypeAlias = Union["Term", int, float, complex, np.generic]
Leaf: TypeAlias = Union["Variable", "Buffer"]
_P = ParamSpec("_P")
_R = TypeVar("_R")

LIBRARY_COST = 1000  # Of a call to libm, which takes one element at a time.
_COSTS = {"div": 3, "sqrt": 4, "guard": 3, "quotient": 8, "remainder": 8, "routine": 13}
_COSTS |= dict.fromkeys(("const", "var", "lanes", "poly", "pair", "bitcast", "address"), 0)
_COSTS |= {"library": LIBRARY_COST}
_MOST_MONOMIALS = 24  # Multiplying out a longer product costs more time than it proves anything.
COMPARISONS = ("less", "less_equal", "equal", "not_equal", "below")  # `below` compares as unsigned.
_ON_BOOLS = {"add": "or", "mul": "and", "maximum": "or", "minimum": "and"}
FOLDS: dict[str, Callable[[int, int], int]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "below": lambda x, y: x % 2**64 < y % 2**64,
    "minimum": min,
    "maximum": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_serials = count()


@dataclass(eq=False, kw_only=True)
class Buffer:
    """A run of memory. The classes in `buffers` say whose it is."""

    depth: int = -1  # How many loops are around its making; -1 if it never changes.


def _operators(op: str) -> tuple[Callable[[Term, Operand], Scalar], ...]:
    return lambda x, y: apply(op, x, y), lambda x, y: apply(op, y, x)


class Term:
    """`op` applied to `args`. It is a vector if it has `lanes`."""

    __slots__ = ("args", "cost", "data", "dtype", "free", "lanes", "op", "sort_key")

    def __init__(self, op: str, dtype: np.dtype, args: tuple[Term, ...], data: Hashable) -> None:
        self.op, self.dtype, self.args, self.data = op, dtype, args, data
        self.sort_key = next(_serials)
        lanes = self if op == "lanes" else None
        cost = _COSTS.get(op, 1)
        free: frozenset[Leaf] = frozenset([data] if isinstance(data, Buffer) else ())
        for arg in args:
            cost += arg.cost
            free = free | arg.free if free else arg.free
            lanes = lanes or arg.lanes
        if op == "where":  # A side that the condition tests is computed once.
            cost -= sum(x.cost for x in args[1:] if any(x is own for own in args[0].args))
        self.cost: int = cost  # Roughly in instructions.
        self.free: frozenset[Leaf] = free  # The variables and buffers that it reads.
        self.lanes: Term | None = None if op == "across" else lanes

    @property
    def buffer(self) -> Buffer:
        """What a load or an address points into."""
        assert isinstance(self.data, Buffer)
        return self.data

    @property
    def number(self) -> int:
        """A constant's integer or bits, or the width of `lanes`."""
        assert isinstance(self.data, int)
        return self.data

    @property
    def monomials(self) -> Monomials[Term]:
        assert isinstance(self.data, tuple)
        return self.data

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __and__, __rand__ = _operators("and")
    __or__, __ror__ = _operators("or")
    __xor__, __rxor__ = _operators("xor")
    __lshift__, __rlshift__ = _operators("shift_left")
    __rshift__, __rrshift__ = _operators("shift_right")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")

    def __floordiv__(self, other: Scalar) -> Scalar:
        return floor_divide(self, other)[0]

    def __mod__(self, other: Scalar) -> Scalar:
        return floor_divide(self, other)[1]

    def __rfloordiv__(self, other: Scalar) -> Scalar:
        return floor_divide(other, self)[0]

    def __rmod__(self, other: Scalar) -> Scalar:
        return floor_divide(other, self)[1]

    def __neg__(self) -> Scalar:
        return apply("neg", self)

    def __abs__(self) -> Scalar:
        return apply("abs", self)


class Variable(Term):
    """`is_size` promises that it is never negative. Unless `changes`, a scope sees one value."""

    __slots__ = ("changes", "depth", "is_size")

    def __init__(
        self,
        dtype: np.dtype,
        depth: int = -1,
        *,
        is_size: bool = False,
        changes: bool = False,
        lanes: Term | None = None,
    ) -> None:
        super().__init__("var", dtype, (), None)
        self.depth, self.is_size, self.changes = depth, is_size, changes
        self.free, self.lanes = frozenset([self]), lanes


_interned: dict[Hashable, Term] = {}
_normal_forms: dict[Hashable, Size] = {}
_memos: list[Callable[[], None]] = []
_lock = threading.RLock()


@contextmanager
def term_scope() -> Iterator[None]:
    """Terms are made only in here, and are forgotten afterwards."""
    with _lock:
        try:
            yield
        finally:
            _interned.clear()
            _normal_forms.clear()
            for forget in _memos:
                forget()


def remembered(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Keep a function's results until the scope ends, as every layer asks the same of its sizes."""
    memo = lru_cache(None, typed=True)(function)
    _memos.append(memo.cache_clear)
    return typing.cast(Callable[_P, _R], memo)


def make(op: str, dtype: np.dtype, args: tuple[Term, ...] = (), data: Hashable = None) -> Term:
    key = (op, dtype, args, data)
    found = _interned.get(key)
    return _interned.setdefault(key, Term(op, dtype, args, data)) if found is None else found


def constant(number: Operand | np.ndarray, dtype: np.dtype) -> Term:
    """A float is held as its bits, which tell the zeros and the NaNs apart."""
    if dtype.kind in "iub":
        whole = number if isinstance(number, int) else np.asarray(number).item()
        return make("const", dtype, (), bool(whole) if dtype.kind == "b" else int(whole))
    with np.errstate(all="ignore"):
        value = np.asarray(number).astype(dtype)
    if dtype.kind == "c":
        return make("pair", dtype, tuple(constant(x, x.dtype) for x in (value.real, value.imag)))
    return make("const", dtype, (), int(value.view(f"u{dtype.itemsize}")))


def number_of(x: Scalar) -> int | float | None:
    """Return a constant's value, or None."""
    if not isinstance(x, Term):
        return x
    if x.op != "const":
        return None
    if x.dtype.kind in "iub":
        return x.number
    return float(np.array(x.data, f"u{x.dtype.itemsize}").view(x.dtype))


def as_term(x: Operand, dtype: np.dtype | None = None) -> Term:
    if isinstance(x, Term):
        return x
    if type(x) is int and dtype is None:
        return make("const", INT64, (), x)
    return constant(x, dtype or (BOOL if isinstance(x, bool) else INT64))


def plain(x: Scalar) -> Scalar:
    """Return a known int64 or bool as Python's own."""
    if isinstance(x, Term) and x.op == "const" and x.dtype in (INT64, BOOL):
        return x.number
    return x


def expanded(x: Size) -> Polynomial[Term]:
    if isinstance(x, Term):
        if x.op != "const":
            return dict(x.monomials) if x.op == "poly" else {(x,): 1}
        x = x.number
    return {(): int(x)} if x else {}


def collected(parts: Polynomial[Term]) -> Size:
    """The inverse of `expanded`. Factors wrap round, as int64s do."""
    key = frozenset(parts.items())
    if (found := _normal_forms.get(key)) is None:
        items = polynomials.in_order({m: (k + 2**63) % 2**64 - 2**63 for m, k in parts.items()})
        atoms = tuple({atom: None for monomial, _ in items for atom in monomial})
        if not atoms:
            found = items[0][1] if items else 0
        else:
            found = atoms[0] if items == ((atoms[:1], 1),) else make("poly", INT64, atoms, items)
        _normal_forms[key] = found
    return found


def _add_sizes(x: Size, y: Size, times: int = 1) -> Size:
    if type(x) is int and type(y) is int:
        return (x + times * y + 2**63) % 2**64 - 2**63
    polynomials.add_into(total := expanded(x), expanded(y), times)
    return collected(total)


@remembered
def multiply_sizes(x: Size, y: Size) -> Size:
    if type(x) is int:
        return _add_sizes(0, y, x)
    if type(y) is int:
        return _add_sizes(0, x, y)
    left, right = expanded(x), expanded(y)
    degree = max(map(len, left), default=0) + max(map(len, right), default=0)
    if max(len(left) * len(right), degree) > _MOST_MONOMIALS:
        return make("mul", INT64, (as_term(x), as_term(y)))
    return collected(polynomials.multiplied(left, right))


def exact_quotient(x: Size, y: Size) -> Size | None:
    quotient = polynomials.exact_quotient(expanded(x), expanded(y))
    return None if quotient is None else collected(quotient)


@remembered
def is_small(x: Size) -> bool:
    """Whether `x` could be an index into a tensor, which cannot have wrapped round."""
    return all(
        abs(factor) < 2**40 and len(monomial) < 5 and all(map(_is_size, monomial))
        for monomial, factor in expanded(x).items()
    )


@remembered
def is_count(x: Size) -> bool:
    """Whether `x` is sure not to be negative."""
    if not isinstance(x, Term):
        return x >= 0
    return is_small(x) and all(factor > 0 for factor in expanded(x).values())


def _is_size(atom: Term) -> bool:
    return atom.op == "lanes" or (isinstance(atom, Variable) and atom.is_size)


def _alike(operands: tuple[Operand, ...]) -> tuple[Term, ...]:
    """Plain numbers take the dtype of the terms beside them."""
    for x in operands:
        if isinstance(x, Term):
            return tuple([as_term(each, x.dtype) for each in operands])
    return tuple(map(as_term, operands))


def _as_int64(x: Operand) -> Size | None:
    if isinstance(x, Term):
        return plain(x) if x.dtype is INT64 else None
    return x if type(x) is int else None


def apply(op: str, *operands: Operand) -> Scalar:
    """Apply one of the instructions that `backends.native.instructions` lists."""
    is_exact = _EXACT.issuperset(map(type, operands))
    return _exact(op, *operands) if is_exact else _applied(op, *operands)


def _applied(op: str, *operands: Operand) -> Scalar:
    if len(operands) == 2 and (x := _as_int64(operands[0])) is not None:
        if (y := _as_int64(operands[1])) is not None:
            if (known := _simplified(op, x, y)) is not None:
                return known
    terms = _alike(operands)
    dtype = terms[0].dtype
    if dtype.kind == "c":
        return _complex(op, *terms)
    if dtype.itemsize == 2 and is_half(dtype):
        result = apply(op, *(cast(x, FLOAT32) for x in terms))
        return result if op in COMPARISONS else cast(result, dtype)
    op = for_dtype(op, dtype)
    if dtype in (INT64, BOOL) and (known := _simplified(op, *map(plain, terms[:2]))) is not None:
        return known
    return make(op, BOOL if op in COMPARISONS else dtype, terms)


_exact = remembered(_applied)
_EXACT = {Term, Variable, int, bool}  # A float cannot be a key, since 0.0 equals -0.0.


def for_dtype(op: str, dtype: np.dtype) -> str:
    return _ON_BOOLS.get(op, op) if dtype == BOOL else op


def _simplified(op: str, x: Scalar, y: Scalar = 0) -> Scalar | None:
    """Return an op of int64s or bools in a simpler form, if there is one."""
    if op in ("add", "sub", "mul", "neg"):
        if op == "mul":
            return multiply_sizes(x, y)
        return _add_sizes(0, x, -1) if op == "neg" else _add_sizes(x, y, 1 if op == "add" else -1)
    if op not in FOLDS:
        return None
    if not isinstance(x, Term) and not isinstance(y, Term):
        return FOLDS[op](x, y)
    if op in ("and", "or", "xor"):
        flag, other = (x, y) if isinstance(x, bool) else (y, x)
        if op == "xor" or not isinstance(flag, bool):
            return None
        return other if flag == (op == "and") else flag
    if x is y:
        return x if op in ("minimum", "maximum") else FOLDS[op](0, 0)
    if op == "below" or as_term(x).dtype == BOOL or not (is_small(x) and is_small(y)):
        return None
    for low, high, rising in ((x, y, True), (y, x, False)):
        gap = _add_sizes(high, low, -1)
        if is_count(gap) and op in ("minimum", "maximum"):
            return low if op == "minimum" else high
        if is_count(_add_sizes(gap, 1, -1)):
            return FOLDS[op](not rising, rising)
        if is_count(gap) and op == ("less_equal" if rising else "less"):
            return rising
    return None


def routine(name: str, *operands: Operand, result: np.dtype | None = None) -> Term:
    """Call one of `routines.ROUTINES`."""
    terms = _alike(operands)
    return make("routine", result or terms[0].dtype, terms, name)


def library(name: str, *operands: Operand) -> Term:
    """Call the C library's function of floats."""
    terms = _alike(operands)
    return make("library", terms[0].dtype, terms, name)


def not_(x: Scalar) -> Scalar:
    return apply("xor", x, True)


def equal(x: Operand, y: Operand) -> Scalar:
    return apply("equal", x, y)


def minimum(x: Operand, y: Operand) -> Scalar:
    return apply("minimum", x, y)


def maximum(x: Operand, y: Operand) -> Scalar:
    return apply("maximum", x, y)


def below(x: Scalar, stop: Scalar) -> Scalar:
    """Whether `0 <= x < stop`, in one comparison."""
    return apply("below", x, stop)


def every(conditions: Iterable[Scalar]) -> Scalar:
    total: Scalar = True
    for condition in conditions:
        total = apply("and", total, condition)
    return total


def where(condition: Scalar, x: Operand, y: Operand, op: str = "where") -> Scalar:
    first, second = _alike((x, y))
    condition = plain(condition)
    if not isinstance(condition, Term) or first is second:
        return plain(first if condition else second)
    if first.dtype.kind == "c":
        return pair(*(where(condition, a, b, op) for a, b in zip(parts(first), parts(second))))
    return make(op, first.dtype, (condition, first, second))


def guarded(condition: Scalar, x: Operand, otherwise: Operand) -> Scalar:
    """As `where`, but `x` reads no memory unless the condition holds."""
    return where(condition, x, otherwise, "guard")


def divide(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    """Return integers' quotient, rounded toward zero, and remainder. Dividing by 0 is by 1."""
    first, second = _alike((x, y))
    dtype, divisor = first.dtype, second.number if second.op == "const" else 0
    if dtype == INT64 and divisor > 0:
        if first.op == "const":
            whole = abs(first.number) // divisor * (1 if first.number >= 0 else -1)
            return whole, first.number - whole * divisor
        if divisor == 1:
            return first, 0
        if is_small(first) and (exact := exact_quotient(first, divisor)) is not None:
            return exact, 0
    if divisor > 0:
        return make("quotient", dtype, (first, second)), make("remainder", dtype, (first, second))
    negates = equal(second, -1) if dtype.kind == "i" and not is_count(second) else False
    safe = as_term(where(equal(second, 0) | negates, constant(1, dtype), second))
    quotient = where(negates, as_term(-first), make("quotient", dtype, (first, safe)))
    return quotient, make("remainder", dtype, (first, safe))


def floor_divide(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    """As Python's `divmod`, for integers."""
    first, second = _alike((x, y))
    quotient, rest = divide(first, second)
    if first.dtype.kind == "u" or (first.dtype == INT64 and is_count(x) and is_count(y)):
        return quotient, rest
    is_over = apply("not_equal", rest, 0) & ((rest < 0) ^ (second < 0))
    return where(is_over, quotient - 1, quotient), where(is_over, rest + second, rest)


def bitcast(x: Operand, dtype: DTypeLike) -> Term:
    term, dtype = as_term(x), np.dtype(dtype)
    return term if term.dtype == dtype else make("bitcast", dtype, (term,))


def cast(x: Operand, dtype: DTypeLike) -> Scalar:
    dtype = np.dtype(dtype)
    if not isinstance(x, Term | int):
        return plain(constant(x, dtype))
    term = as_term(x)
    source, number = term.dtype, number_of(term)
    if source == dtype:
        return plain(term)
    if dtype == BOOL:
        return apply("not_equal", term, 0)
    if source.kind == "c" and dtype.kind != "c":
        return cast(parts(term)[0], dtype)
    if dtype.kind == "c":
        both = parts(term) if source.kind == "c" else (term, 0)
        return pair(*(cast(part, f"f{dtype.itemsize // 2}") for part in both))
    if number is not None and (dtype.kind not in "iu" or source.kind in "iub"):
        with np.errstate(all="ignore"):
            return plain(constant(np.asarray(number, source).astype(dtype), dtype))
    if is_half(source):
        return cast(routine(f"from_{source.name}", term, result=FLOAT32), dtype)
    if is_half(dtype):
        return routine(f"to_{dtype.name}", cast(term, FLOAT32), result=dtype)
    if source.kind == "f" and dtype.kind != "f":
        return _truncated(term, dtype)
    return make("convert", dtype, (term,))


def _truncated(x: Term, dtype: np.dtype) -> Scalar:
    """Out of range a machine's result is undefined, so choose what NumPy gives on x86."""
    wide = INT32 if np.can_cast(dtype, INT32) else INT64
    limit = 2 ** (8 * wide.itemsize - 1)
    whole = cast(where(abs(x) < float(limit), make("convert", wide, (x,)), -limit), dtype)
    if dtype != np.uint64:
        return whole
    return where((x > 0) & (x < 2.0**64), make("convert", dtype, (x,)), whole)


def pair(real: Operand, imaginary: Operand) -> Term:
    terms = _alike((real, imaginary))
    return make("pair", np.result_type(terms[0].dtype, 1j), terms)


def parts(x: Scalar) -> tuple[Term, ...]:
    """Return a complex number's real and imaginary parts."""
    assert isinstance(x, Term)
    if x.op == "pair":
        return x.args
    index, dtype = x.args[0] * 2, np.finfo(x.dtype).dtype
    return load(x.buffer, index, dtype), load(x.buffer, index + 1, dtype)


def _complex(op: str, x: Term, y: Term | None = None) -> Scalar:
    (a, b), (c, d) = parts(x), parts(y or x)
    match op:
        case "add" | "sub":
            return pair(apply(op, a, c), apply(op, b, d))
        case "neg":
            return pair(-a, -b)
        case "mul":
            return pair(a * c - b * d, a * d + b * c)
        case "div":  # Scaled, so that the divisor's square neither overflows nor vanishes.
            scale = maximum(abs(c), abs(d))
            u, v = where(equal(scale, 0), 1, c / scale), where(equal(scale, 0), 0, d / scale)
            norm = (u * u + v * v) * scale
            return pair((a * u + b * v) / norm, (b * u - a * v) / norm)
        case "abs":
            return routine("hypot", a, b)
        case "equal" | "not_equal":
            return apply("and" if op == "equal" else "or", apply(op, a, c), apply(op, b, d))
    raise DTypeError(f"{op} needs real numbers, but got {x.dtype}; take the real part or the size")


def load(buffer: Buffer, index: Size, dtype: np.dtype) -> Term:
    return make("load", dtype, (as_term(index),), buffer)


def address(buffer: Buffer, offset: Size = 0) -> Term:
    """The int64 address of a buffer's byte, for a kernel."""
    return make("address", INT64, (as_term(offset),), buffer)
