"""Arithmetic on terms, with NumPy's meaning. Python's operators work on them too, except `==`.

A complex number is a pair of reals, and a 16-bit float is computed on as float32 and then rounded.
Neither kind of arithmetic reaches a back end.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

import numpy as np

from ..base.limits import MAX_DIM
from ..graph.types import BOOL, FLOAT32, INT32, INT64, is_half
from .terms import (
    Buffer,
    Monomials,
    Scalar,
    Size,
    Term,
    add_into,
    add_sizes,
    as_term,
    constant,
    exact_quotient,
    is_count,
    is_small,
    make,
    multiply_sizes,
    number_of,
    plain,
    polynomial,
)

TESTS = ("less", "less_equal", "equal", "not_equal", "below")  # `below` compares as unsigned.
_ON_BOOLS = {"add": "or", "mul": "and", "maximum": "or", "minimum": "and"}
_FOLDS: dict[str, Callable[..., Any]] = {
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


def _alike(operands: tuple[Scalar, ...]) -> tuple[Term, ...]:
    """Plain numbers take the dtype of the terms beside them."""
    for x in operands:
        if isinstance(x, Term):
            return tuple([as_term(each, x.dtype) for each in operands])
    return tuple(map(as_term, operands))


def _is_size(x: Scalar) -> bool:
    return type(x) is int or (isinstance(x, Term) and x.dtype is INT64)


def apply(op: str, *operands: Scalar) -> Scalar:
    """Apply one of the instructions that `backends.native.instructions` lists."""
    if len(operands) == 2 and _is_size(operands[0]) and _is_size(operands[1]):
        if (known := _simplified(op, plain(operands[0]), plain(operands[1]))) is not None:
            return known
    terms = _alike(operands)
    dtype = terms[0].dtype
    if dtype.kind == "c":
        return _complex(op, *terms)
    if dtype.itemsize == 2 and is_half(dtype):
        result = apply(op, *(cast(x, FLOAT32) for x in terms))
        return result if op in TESTS else cast(result, dtype)
    op = _ON_BOOLS.get(op, op) if dtype == BOOL else op
    if dtype in (INT64, BOOL) and (known := _simplified(op, *map(plain, terms))) is not None:
        return known
    return make(op, BOOL if op in TESTS else dtype, terms)


def _simplified(op: str, x: Scalar, y: Scalar = None, *_rest: Scalar) -> Scalar:
    if op in ("add", "sub", "mul", "neg"):
        if op == "mul":
            return multiply_sizes(x, y)
        return add_sizes(0, x, -1) if op == "neg" else add_sizes(x, y, 1 if op == "add" else -1)
    if op not in _FOLDS:
        return None
    if not isinstance(x, Term) and not isinstance(y, Term):
        return _FOLDS[op](x, y)
    if op in ("and", "or", "xor"):
        flag, other = (x, y) if isinstance(x, bool) else (y, x)
        if op == "xor" or not isinstance(flag, bool):
            return None
        return other if flag == (op == "and") else flag
    if x is y:
        return x if op in ("minimum", "maximum") else _FOLDS[op](0, 0)
    if op == "below" or as_term(x).dtype == BOOL or not (is_small(x) and is_small(y)):
        return None
    for low, high, rising in ((x, y, True), (y, x, False)):
        gap = add_sizes(high, low, -1)
        if is_count(gap) and op in ("minimum", "maximum"):
            return low if op == "minimum" else high
        if is_count(add_sizes(gap, 1, -1)):
            return _FOLDS[op](not rising, rising)
        if is_count(gap) and op == ("less_equal" if rising else "less"):
            return rising
    return None


def routine(name: str, *operands: Scalar, result: np.dtype | None = None) -> Term:
    """Call one of `routines.ROUTINES`."""
    terms = _alike(operands)
    return make("routine", result or terms[0].dtype, terms, name)


def library(name: str, *operands: Scalar) -> Term:
    """Call the C library's function of floats."""
    terms = _alike(operands)
    return make("library", terms[0].dtype, terms, name)


def dot(way: str, total: Term, left: Scalar, right: Scalar) -> Scalar:
    """Add to an int32 the products of a word's four unsigned bytes and another's signed ones.

    `way` is "bytes", or one of x86's for whole vectors: "quads", which is VNNI's, "pairs", or
    "narrow", which is quicker than that but needs signed bytes from -64 to 64.
    """
    if way != "bytes":
        return make("dot", INT32, (total, as_term(left), as_term(right)), way)
    for place in range(0, 32, 8):
        total = total + (left >> place & 255) * (right << 24 - place >> 24)
    return total


def not_(x: Scalar) -> Scalar:
    return apply("xor", x, True)


def equal(x: Scalar, y: Scalar) -> Scalar:
    return apply("equal", x, y)


def every(conditions: Any) -> Scalar:
    return reduce(partial(apply, "and"), conditions, True)


def where(condition: Scalar, x: Scalar, y: Scalar, op: str = "where") -> Scalar:
    first, second = _alike((x, y))
    condition = plain(condition)
    if not isinstance(condition, Term) or first is second:
        return plain(first if condition else second)
    if first.dtype.kind == "c":
        return pair(*(where(condition, *both, op) for both in zip(parts(first), parts(second))))
    return make(op, first.dtype, (condition, first, second))


def guarded(condition: Scalar, x: Scalar, otherwise: Scalar) -> Scalar:
    """As `where`, but `x` reads no memory unless the condition holds."""
    return where(condition, x, otherwise, "guard")


def divide(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    """Return integers' quotient, rounded toward zero, and remainder. Dividing by 0 is by 1."""
    first, second = _alike((x, y))
    dtype, divisor = first.dtype, number_of(second)
    if dtype == INT64 and divisor is not None and divisor > 0:
        if (number := number_of(first)) is not None:
            whole = abs(number) // divisor * (1 if number >= 0 else -1)
            return whole, number - whole * divisor
        if divisor == 1 or (is_small(first) and exact_quotient(first, divisor) is not None):
            return exact_quotient(first, divisor), 0
    if divisor is not None and divisor > 0:
        return make("quotient", dtype, (first, second)), make("remainder", dtype, (first, second))
    negates = equal(second, -1) if dtype.kind == "i" and not is_count(second) else False
    safe = as_term(where(apply("or", equal(second, 0), negates), constant(1, dtype), second))
    quotient = where(negates, as_term(apply("neg", first)), make("quotient", dtype, (first, safe)))
    return quotient, make("remainder", dtype, (first, safe))


def floor_divide(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    """As Python's `divmod`, for integers."""
    first, second = _alike((x, y))
    quotient, rest = divide(first, second)
    if first.dtype.kind == "u" or (first.dtype == INT64 and is_count(x) and is_count(y)):
        return quotient, rest
    signs_differ = apply("xor", apply("less", rest, 0), apply("less", second, 0))
    is_over = apply("and", apply("not_equal", rest, 0), signs_differ)
    return where(is_over, quotient - 1, quotient), where(is_over, rest + second, rest)


def as_data(x: Scalar) -> Scalar:
    """Return the result of a model's own arithmetic, which may wrap round as an index never does.

    Unless it is too small for that, it is hidden from the rules that simplify sizes.
    """
    if not isinstance(x, Term) or x.op != "poly" or not is_small(x):
        return x
    largest = sum(abs(factor) * MAX_DIM ** len(atoms) for atoms, factor in x.data)
    return x if largest < 2**63 else make("bitcast", INT64, (x,))


def bitcast(x: Scalar, dtype: Any) -> Term:
    term, dtype = as_term(x), np.dtype(dtype)
    return term if term.dtype == dtype else make("bitcast", dtype, (term,))


def cast(x: Scalar, dtype: Any) -> Scalar:
    dtype = np.dtype(dtype)
    if isinstance(x, float | complex | np.generic):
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
        real, imaginary = parts(term) if source.kind == "c" else (term, 0)
        return pair(cast(real, np.finfo(dtype).dtype), cast(imaginary, np.finfo(dtype).dtype))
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
    fits = apply("less", apply("abs", x), float(limit))
    whole = cast(where(fits, make("convert", wide, (x,)), -limit), dtype)
    if dtype != np.uint64:
        return whole
    is_high = apply("and", apply("less", 0, x), apply("less", x, 2.0**64))
    return where(is_high, make("convert", dtype, (x,)), whole)


def pair(real: Scalar, imaginary: Scalar) -> Term:
    terms = _alike((real, imaginary))
    return make("pair", np.result_type(terms[0].dtype, 1j), terms)


def parts(x: Term) -> tuple[Term, ...]:
    """Return a complex number's real and imaginary parts."""
    if x.op == "pair":
        return x.args
    index, dtype = multiply_sizes(x.args[0], 2), np.finfo(x.dtype).dtype
    return load(x.data, index, dtype), load(x.data, add_sizes(index, 1), dtype)


def _complex(op: str, x: Term, y: Term | None = None) -> Scalar:
    a, b, c, d = (*parts(x), *parts(y or x))  # type: Any, Any, Any, Any
    match op:
        case "add" | "sub":
            return pair(apply(op, a, c), apply(op, b, d))
        case "neg":
            return pair(-a, -b)
        case "mul":
            return pair(a * c - b * d, a * d + b * c)
        case "div":  # Scaled, so that the divisor's square neither overflows nor vanishes.
            scale = apply("maximum", abs(c), abs(d))
            is_zero = equal(scale, 0)
            c, d = where(is_zero, 1, c / scale), where(is_zero, 0, d / scale)
            norm = (c * c + d * d) * scale
            return pair((a * c + b * d) / norm, (b * c - a * d) / norm)
        case "abs":
            return routine("hypot", a, b)
        case "equal" | "not_equal":
            return apply("and" if op == "equal" else "or", apply(op, a, c), apply(op, b, d))
    raise NotImplementedError(f"{op} of complex numbers")


def load(buffer: Buffer, index: Size, dtype: np.dtype) -> Term:
    return make("load", dtype, (as_term(index),), buffer)


def address(buffer: Buffer, offset: Size = 0) -> Term:
    """The int64 address of a buffer's byte, for a kernel."""
    return make("address", INT64, (as_term(offset),), buffer)


def lanes(width: int, limit: Size = None) -> Term:
    """The vector 0, 1, ... An access by it leaves out the lanes from `limit` on."""
    is_full = limit is None or (isinstance(limit, int) and limit >= width)
    return make("lanes", INT64, () if is_full else (as_term(limit),), width)


def active(vector: Term) -> Scalar:
    return make("active", BOOL, (vector,)) if vector.args else True


def across(op: str, x: Term) -> Term:
    """Combine a vector's lanes."""
    return make("across", x.dtype, (x,), _ON_BOOLS.get(op, op) if x.dtype == BOOL else op)


def substitute(x: Scalar, values: Mapping[Any, Scalar], on_load: Any = None) -> Scalar:
    """Return `x` with some variables replaced. `on_load(load, visit)` may make each load anew."""
    done: dict[Any, Scalar] = dict(values)

    def visit(term: Term) -> Scalar:
        if term not in done:
            done[term] = term if term.free.isdisjoint(values) else rebuilt(term)
        return done[term]

    def rebuilt(term: Term) -> Scalar:
        if term.op == "poly":
            total: Monomials = {}
            for atoms, factor in term.data:
                add_into(total, reduce(multiply_sizes, map(visit, atoms)) if atoms else 1, factor)
            return polynomial(total)
        if term.op == "load" and on_load:
            return on_load(term, visit)
        args = tuple([as_term(visit(arg)) for arg in term.args])
        if term.op in ("where", "guard"):
            return where(args[0], args[1], args[2], term.op)
        if term.op in _FOLDS:
            return apply(term.op, *args)
        return make(term.op, term.dtype, args, term.data)

    return plain(visit(x)) if isinstance(x, Term) else x


def _define_operators() -> None:
    functions: dict[str, Callable[..., Any]] = {
        name: partial(apply, name) for name in ("add", "sub", "mul", "and", "or", "xor")
    }
    functions |= {
        "truediv": partial(apply, "div"),
        "lshift": partial(apply, "shift_left"),
        "rshift": partial(apply, "shift_right"),
        "floordiv": lambda x, y: floor_divide(x, y)[0],
        "mod": lambda x, y: floor_divide(x, y)[1],
    }
    methods: dict[str, Callable[..., Any]] = {
        "neg": lambda x: apply("neg", x),
        "abs": lambda x: apply("abs", x),
        "lt": lambda x, y: apply("less", x, y),
        "le": lambda x, y: apply("less_equal", x, y),
        "gt": lambda x, y: apply("less", y, x),
        "ge": lambda x, y: apply("less_equal", y, x),
    }
    for name, function in functions.items():
        methods[name] = lambda x, y, function=function: function(x, y)
        methods[f"r{name}"] = lambda x, y, function=function: function(y, x)
    for name, method in methods.items():
        setattr(Term, f"__{name}__", method)


_define_operators()
