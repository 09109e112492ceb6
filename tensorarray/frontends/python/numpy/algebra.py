"""Products, `np.linalg` and `np.fft`."""

from __future__ import annotations

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from ....base.dtypes import FLOAT64
from ....graph.ir import Value
from ... import equations, matrices
from ...unsupported import Unsupported
from ..stand_ins import index_of, known
from ..trace import current
from .array import alike, as_array, as_value, result
from .joining import roll
from .layout import arange, axes_of, eye, moveaxis, reshape, sizes
from .table import call, function


@function("einsum")
def einsum(equation: str, *operands: Any, optimize: Any = False) -> Any:
    values = alike(list(map(as_value, operands)))
    return result(current()("einsum", *values, equation=equations.with_output(known(equation))))


@function("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b, axes = as_array(a), as_array(b), known(axes)
    own, other = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    pairs = zip(axes_of(own, a.ndim), axes_of(other, b.ndim), strict=True)
    return einsum(equations.of_product((a.ndim, b.ndim), pairs), a, b)


@function("dot")
def dot(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not a.ndim or not b.ndim:
        return a * b
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


function("inner")(lambda a, b: tensordot(a, b, (-1, -1)))
function("outer linalg.outer")(lambda a, b: reshape(a, (-1, 1)) * reshape(b, -1))
function("vdot")(lambda a, b: call("conj", reshape(a, -1)) @ reshape(b, -1))
function("trace")(
    lambda a, *args, **options: call("sum", call("diagonal", a, *args, **options), -1)
)
function("linalg.multi_dot")(lambda arrays: reduce(dot, arrays))


@function("vecdot linalg.vecdot")
def vecdot(a: Any, b: Any, *, axis: int = -1) -> Any:
    terms = call("conj", a) * b
    return call("sum", terms, axis, terms.dtype)


@function("kron")
def kron(a: Any, b: Any) -> Any:
    rank = max(as_array(a).ndim, as_array(b).ndim)
    a, b = (call("array", x, ndmin=rank) for x in (a, b))
    spread = a[(slice(None), None) * rank] * b[(None, slice(None)) * rank]
    return reshape(spread, [x * y for x, y in zip(a.shape, b.shape)])


@function("cross linalg.cross")
def cross(a: Any, b: Any) -> Any:
    a, b = (
        result(current()("ensure_shape", x.value, [*[-1] * (x.ndim - 1), 3]))
        for x in map(as_array, (a, b))
    )
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def _inexact(a: Any) -> Value:
    x = as_value(a)
    return current().cast(x, FLOAT64) if x.dtype.kind in "biu" else x


def _named(name: str, sample: Any, values: Any) -> Any:
    """Return the results in the named tuple that NumPy's function of this name gives."""
    return type(getattr(np.linalg, name)(sample))(*map(result, values))


_SAMPLE = np.eye(1)
for _name, _op in {"inv": "inverse", "det": "determinant", "cholesky": "cholesky"}.items():
    function(f"linalg.{_name}")(lambda a, op=_op: result(current()(op, _inexact(a))))
function("linalg.slogdet")(
    lambda a: _named("slogdet", _SAMPLE, current()("log_determinant", _inexact(a)))
)


@function("linalg.solve")
def solve(a: Any, b: Any) -> Any:
    t, (x, y) = current(), alike([_inexact(a), _inexact(b)])
    return result(t.pick(t("solve", x, t.expand(y, 1)), -1, 0) if y.rank == 1 else t("solve", x, y))


@function("linalg.qr")
def qr(a: Any, mode: str = "reduced") -> Any:
    parts = matrices.qr(current(), _inexact(a), complete=mode == "complete")
    return result(parts[1]) if mode == "r" else _named("qr", _SAMPLE, parts)


@function("linalg.svd")
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    t = current()
    left, values, right = matrices.svd(t, _inexact(a), complete=full_matrices and compute_uv)
    parts = left, values, matrices.flipped(t, right)
    return _named("svd", _SAMPLE, parts) if compute_uv else result(values)


@function("linalg.eigh")
def eigh(a: Any, UPLO: str = "L") -> Any:
    return _named("eigh", _SAMPLE, matrices.eigh(current(), _inexact(a), upper=UPLO == "U"))


function("linalg.svdvals")(lambda x: svd(x, compute_uv=False))
function("linalg.eigvalsh")(lambda a, UPLO="L": eigh(a, UPLO)[0])


@function("linalg.pinv")
def pinv(a: Any, rcond: Any = 1e-15) -> Any:
    bars = (as_value(x, FLOAT64) for x in (0, rcond))
    return result(matrices.pseudo_inverse(current(), _inexact(a), *bars))


@function("linalg.lstsq")
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    a, b = (as_array(result(x)) for x in alike([_inexact(a), _inexact(b)]))
    rcond = np.finfo(a.dtype).eps * call("maximum", *a.shape) if rcond is None else rcond
    x, values = pinv(a, rcond) @ b, svd(a, compute_uv=False)
    rank = call("sum", values > rcond * values[0], dtype=np.int32)
    errors = reshape(call("sum", call("square", b - a @ x), 0), -1)
    are_given = (rank == a.shape[1]) & (a.shape[0] > a.shape[1])
    return x, errors[: errors.size * are_given], rank, values


@function("linalg.matrix_power")
def matrix_power(a: Any, n: int) -> Any:
    a, n = as_array(a), known(n)
    if n <= 1:
        one = call("broadcast_to", eye(a.shape[-1], dtype=a.dtype), a.shape).copy()
        return a if n == 1 else matrix_power(call("linalg.inv", a), -n) if n else one
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@function("linalg.norm")
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, order = as_array(result(_inexact(x))), known(ord)
    axes = tuple(range(x.ndim)) if axis is None else axes_of(axis, x.ndim)
    lengths, total = abs(x), partial(call, "sum", axis=axes, keepdims=keepdims)
    if order in (None, "fro") or (order == 2 and len(axes) == 1):
        return call("sqrt", total(lengths * lengths))
    if len(axes) == 1:
        if abs(order) == np.inf:
            return call("max" if order > 0 else "min", lengths, axes, keepdims=keepdims)
        if order == 0:
            return total(x != 0, dtype=lengths.dtype)
        return total(lengths) if order == 1 else total(lengths**order) ** (1 / order)
    if order in (2, -2, "nuc"):
        parts = svd(moveaxis(x, axes, (-2, -1)), compute_uv=False)
    else:
        parts = call("sum", moveaxis(lengths, axes, (-2, -1)), -2 if abs(order) == 1 else -1)
    found = call("sum" if order == "nuc" else "max" if order > 0 else "min", parts, -1)
    return call("expand_dims", found, axes) if keepdims else found


# Fourier transforms.


def _transform(kind: str, a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    t, x = current(), as_array(result(_inexact(a)))
    last = range(-(x.ndim if s is None else len(s)), 0)
    axes = axes_of(last if axes is None else axes, x.ndim)
    lengths = [x.shape[k] for k in axes] if s is None else list(map(index_of, s))
    if kind == "irfft" and s is None:
        lengths[-1] = 2 * (lengths[-1] - 1)
    ends = range(-len(axes), 0)
    own = np.promote_types(x.dtype, np.float32 if kind == "rfft" else np.complex64)
    moved = as_value(moveaxis(x, axes, ends), own)
    y = moveaxis(result(t("fft", moved, sizes(lengths), kind=kind)), ends, axes)
    if norm not in (None, "backward", "ortho", "forward"):
        raise Unsupported(f"a Fourier transform has no norm {norm!r}")
    power = {"ortho": 0.5, "forward": 1.0}.get(norm, 0) * (1 if kind[0] == "i" else -1)
    return y * (math.prod(lengths) + 0.0) ** power if power else y


def _along_one(kind: str, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _transform(kind, a, None if n is None else [n], [axis], norm)


def _along_two(kind: str, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _transform(kind, a, s, axes, norm)


for _name in ("fft", "ifft", "rfft", "irfft"):
    for _ending, _function in (("", _along_one), ("2", _along_two), ("n", _transform)):
        function(f"fft.{_name}{_ending}")(partial(_function, _name))


def _shifted(sign: int, x: Any, axes: Any = None) -> Any:
    x = as_array(x)
    axes = tuple(range(x.ndim)) if axes is None else axes_of(axes, x.ndim)
    return roll(x, [sign * (x.shape[k] // 2) for k in axes], axes)


function("fft.fftshift")(partial(_shifted, 1))
function("fft.ifftshift")(partial(_shifted, -1))
function("fft.rfftfreq")(lambda n, d=1.0: arange(n // 2 + 1) / (n * d))
function("fft.fftfreq")(lambda n, d=1.0: ((arange(n) + n // 2) % n - n // 2) / (n * d))
