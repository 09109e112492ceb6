"""Terms as LLVM instructions, in text."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable

import numpy as np

from ...base.dtypes import BOOL, FLOAT32, INT32, INT64, is_half
from ...loops.expressions import COMPARISONS, Scalar, Size, Term, as_term, constant, number_of
from ...loops.indices import slope, split_off
from ...loops.vectors import ByteDot, PairDot, active, width_of
from ...targets import Target
from .bounds import Bounds

# For signed integers, unsigned ones and floats. One that starts with @ is an intrinsic.
_INSTRUCTIONS = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "div": ("", "", "fdiv"),
    "quotient": ("sdiv", "udiv", ""),
    "remainder": ("srem", "urem", ""),
    "and": ("and", "and", ""),
    "or": ("or", "or", ""),
    "xor": ("xor", "xor", ""),
    "shift_left": ("shl", "shl", ""),
    "shift_right": ("ashr", "lshr", ""),
    "less": ("icmp slt", "icmp ult", "fcmp olt"),
    "less_equal": ("icmp sle", "icmp ule", "fcmp ole"),
    "equal": ("icmp eq", "icmp eq", "fcmp oeq"),
    "not_equal": ("icmp ne", "icmp ne", "fcmp une"),
    "below": ("icmp ult", "icmp ult", ""),
    "minimum": ("@smin", "@umin", ""),
    "maximum": ("@smax", "@umax", ""),
    "neg": ("", "", "fneg"),
    "abs": ("", "", "@fabs"),
    "fma": ("", "", "@fmuladd"),
    **{
        name: ("", "", f"@{name}")
        for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")
    },
}
# WebAssembly's addresses all lie above this, so taking such an offset from one never wraps.
LARGEST_OFFSET = 2**19
BYTE = np.dtype(np.uint8)
_DIVISIONS = ("quotient", "remainder")
_PAIRS = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}
_BYTE_PAIRS = {4: "ssse3.pmadd.ub.sw.128", 8: "avx2.pmadd.ub.sw", 16: "avx512.pmaddubs.w.512"}


def _bits(dtype: np.dtype) -> str:
    if dtype == BOOL:
        return "i1"
    return f"{'f' if dtype.kind == 'f' and not is_half(dtype) else 'i'}{8 * dtype.itemsize}"


_TYPES: dict[tuple[np.dtype, int], str] = {}


def type_of(dtype: np.dtype, width: int = 0) -> str:
    """A 16-bit float is held as its bits."""
    if (dtype, width) not in _TYPES:
        scalar = {"f32": "float", "f64": "double"}.get(_bits(dtype), _bits(dtype))
        _TYPES[dtype, width] = f"<{width} x {scalar}>" if width else scalar
    return _TYPES[dtype, width]


def stored_dtype(dtype: np.dtype) -> np.dtype:
    return BYTE if dtype == BOOL else dtype


def _suffix(dtype: np.dtype, width: int) -> str:
    return f"v{width}{_bits(dtype)}" if width else _bits(dtype)


def _literal(term: Term) -> str:
    if _bits(term.dtype)[0] == "f":
        return "0x" + struct.pack(">d", number_of(term)).hex()
    return str(term.data).lower()


class Instructions(ABC):
    """The body of one function. A subclass says where its variables and buffers are.

    Sizes are int64s on every target. One that `is_narrow` has 32-bit pointers, and computes in 32
    bits each index, whose high half no address needs, and each int64 that is known to fit.
    """

    def __init__(
        self, declarations: dict[str, str], routine: Callable[[Term], str], target: Target
    ) -> None:
        self.target, self.is_narrow, self.bounds = target, target.pointer_bytes == 4, Bounds()
        self.lines: list[str] = []
        self.uses_vnni = False
        self._declarations, self._routine_name = declarations, routine
        self._count, self._label = 0, "start"
        self.values: dict[Hashable, str] = {}  # What is computed so far in this statement.
        self.low_homes: dict[Term, str] = {}  # Where the low halves of variables are kept.
        self._mask: str | None = None  # The lanes that may read memory.

    @abstractmethod
    def variable(self, term: Term) -> str: ...

    @abstractmethod
    def base(self, term: Term) -> tuple[str, Size]:
        """Return a pointer for a load or an address, and the index from there."""

    def name(self, prefix: str = "%") -> str:
        """LLVM reads a bare number sooner than a name. It must be higher than those before it."""
        self._count += 1
        return f"{prefix}{self._count}"

    def emit(self, text: str) -> str:
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def do(self, text: str) -> str:
        """Emit an instruction that has no result, and so no name."""
        self.lines.append(text)
        return ""

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._label = label

    def call(self, result: str, function: str, *arguments: str) -> str:
        """Call an outside function. Each argument is a type, a space, and a value's name."""
        if function not in self._declarations:
            types = (x[: x.index(">") + 1] if x[0] == "<" else x.split()[0] for x in arguments)
            self._declarations[function] = f"declare {result} {function}({', '.join(types)})"
        text = f"call {result} {function}({', '.join(arguments)})"
        return self.emit(text) if result != "void" else self.do(text)

    def typed(self, x: Scalar, width: int | None = None) -> str:
        x = as_term(x)
        width = width_of(x) if width is None else width
        return f"{type_of(x.dtype, width)} {self.value(x, width)}"

    def value(self, x: Scalar, width: int = 0) -> str:
        """Return a term's name. A scalar is spread over `width` lanes, if that is not 0."""
        x = as_term(x)
        if x.op == "const":
            return f"splat ({type_of(x.dtype)} {_literal(x)})" if width else _literal(x)
        if (
            x not in self.values
            and self.is_narrow
            and self._has_low_half(x)
            and self.bounds.fits(x)
        ):
            low = f"{type_of(INT32, width_of(x))} {self.low_half(x, width_of(x))}"
            self.values[x] = self.emit(f"sext {low} to {type_of(INT64, width_of(x))}")
        elif x not in self.values:
            self.values[x] = getattr(self, f"_{x.op}", self._arithmetic)(x)
        return self.values[x] if x.lanes else self._spread(self.values[x], x.dtype, width)

    def _spread(self, name: str, dtype: np.dtype, width: int) -> str:
        if not width:
            return name
        if (name, width) not in self.values:
            kind = type_of(dtype, width)
            first = self.emit(f"insertelement {kind} poison, {type_of(dtype)} {name}, i32 0")
            order = f"<{width} x i32> zeroinitializer"
            self.values[name, width] = self.emit(
                f"shufflevector {kind} {first}, {kind} poison, {order}"
            )
        return self.values[name, width]

    def _has_low_half(self, x: Term) -> bool:
        """Whether the low half of an int64 can be computed without the high one."""
        if x.op in ("minimum", "maximum", "where", *_DIVISIONS):
            return self.bounds.fits(*x.args[-2:], x)
        return x.op in ("poly", "lanes") or x in self.low_homes

    def low_half(self, x: Term, width: int = 0) -> str:
        """As `value`, for the low 32 bits of an int64."""
        if x.op == "const":
            literal = (x.number + 2**31) % 2**32 - 2**31
            return f"splat (i32 {literal})" if width else str(literal)
        if (x, INT32) not in self.values:
            self.values[x, INT32] = self._low_half(x, width_of(x))
        name = self.values[x, INT32]
        return name if x.lanes else self._spread(name, INT32, width)

    def _low_half(self, x: Term, width: int) -> str:
        kind = type_of(INT32, width)
        if not self._has_low_half(x):
            return self.emit(f"trunc {self.typed(x)} to {kind}")
        if x.op == "var":
            return self.emit(f"load {kind}, ptr {self.low_homes[x]}")
        if x.op == "lanes":
            return f"<{', '.join(f'i32 {lane}' for lane in range(width))}>"
        if x.op == "poly":
            return self._polynomial(x, kind, self.low_half)
        first, second = (self.low_half(arg, width) for arg in x.args[-2:])
        if x.op == "where":
            return self.emit(f"select {self.typed(x.args[0])}, {kind} {first}, {kind} {second}")
        return self._apply(x.op, INT32, width, first, second)

    def _var(self, x: Term) -> str:
        return self.variable(x)

    def _arithmetic(self, x: Term) -> str:
        width, dtype = width_of(x), x.args[0].dtype
        if self.is_narrow and x.op in COMPARISONS and self.bounds.fits(*x.args):
            return self._apply(x.op, INT32, width, *(self.low_half(a, width) for a in x.args))
        operands = [self.value(a, width) for a in x.args]
        is_slow = self.is_narrow and not self.target.is_virtual  # Engines run on 64-bit machines.
        if is_slow and x.op in _DIVISIONS and dtype.itemsize == 8 and not width:
            return self._divided(x.op, dtype, *operands)
        return self._apply(x.op, dtype, width, *operands)

    def _divided(self, op: str, dtype: np.dtype, x: str, y: str) -> str:
        """A 64-bit division is a long call on a 32-bit machine, and sizes seldom need one."""

        def short() -> str:
            halves = [self.emit(f"trunc i64 {operand} to i32") for operand in (x, y)]
            return self.emit(f"zext i32 {self._apply(op, np.dtype('u4'), 0, *halves)} to i64")

        is_short = self.emit(f"icmp ult i64 {self.emit(f'or i64 {x}, {y}')}, {2**32}")
        return self._either(is_short, "i64", short, lambda: self._apply(op, dtype, 0, x, y))

    def _apply(self, op: str, dtype: np.dtype, width: int, *operands: str) -> str:
        kind, flags = type_of(dtype, width), type_of(BOOL, width)
        name = _INSTRUCTIONS[op]["iuf".index("u" if dtype == BOOL else dtype.kind)]
        if name.startswith("@"):
            function = f"@llvm.{name[1:]}.{_suffix(dtype, width)}"
            return self.call(kind, function, *(f"{kind} {x}" for x in operands))
        if name:
            return self.emit(f"{name} {kind} {', '.join(operands)}")
        x, zero = operands[0], self.value(constant(0, dtype), width)
        if op == "neg":
            return self.emit(f"sub {kind} {zero}, {x}")
        if op == "abs":
            negated = self._apply("neg", dtype, width, x) if dtype.kind == "i" else x
            return self._apply("maximum", dtype, width, x, negated)
        # A float's minimum or maximum is NaN if either is.
        y, test = operands[1], {"minimum": "olt", "maximum": "ogt"}[op]
        wins = self.emit(f"fcmp {test} {kind} {x}, {y}")
        chosen = self.emit(f"select {flags} {wins}, {kind} {x}, {kind} {y}")
        is_nan = self.emit(f"fcmp uno {kind} {x}, {zero}")
        return self.emit(f"select {flags} {is_nan}, {kind} {x}, {kind} {chosen}")

    def _dot(self, x: Term) -> str:
        """A word's four unsigned bytes times another's signed ones, added to a total."""
        width = width_of(x)
        kind, operands = type_of(x.dtype, width), [self.typed(arg, width) for arg in x.args]
        if x.data is ByteDot.VNNI:
            self.uses_vnni = True
            return self.call(kind, f"@llvm.x86.avx512.vpdpbusd.{32 * width}", *operands)
        assert x.data is ByteDot.SEVEN_BIT
        halves, bytes_, (total, *words) = f"<{2 * width} x i16>", f"<{4 * width} x i8>", operands
        operands = [f"{bytes_} {self.emit(f'bitcast {word} to {bytes_}')}" for word in words]
        sums = self.call(halves, f"@llvm.x86.{_BYTE_PAIRS[width]}", *operands)
        pair_up = f"@llvm.x86.{_PAIRS[width]}"
        fours = self.call(kind, pair_up, f"{halves} {sums}", f"{halves} splat (i16 1)")
        return self._fenced(self.emit(f"add {total}, {fours}"), width)

    def _byte_pair(self, x: Term) -> str:
        halves = f"<{2 * (width_of(x) or 1)} x i16>"
        word = self.emit(f"bitcast {self.typed(x.args[0])} to {halves}")
        word = word if x.data else self.emit(f"shl {halves} {word}, splat (i16 8)")
        word = self.emit(f"ashr {halves} {word}, splat (i16 8)")
        return self.emit(f"bitcast {halves} {word} to {type_of(INT32, width_of(x))}")

    def _pair_dot(self, x: Term) -> str:
        """Where a function may use VNNI, LLVM joins the two instructions into one."""
        self.uses_vnni |= x.data is PairDot.VNNI
        width, halves = width_of(x), f"<{2 * width_of(x)} x i16>"
        total, *words = (self.typed(arg, width) for arg in x.args)
        operands = [f"{halves} {self.emit(f'bitcast {word} to {halves}')}" for word in words]
        pairs = self.call(type_of(INT32, width), f"@llvm.x86.{_PAIRS[width]}", *operands)
        return self._fenced(self.emit(f"add {total}, {pairs}"), width)

    def _fenced(self, total: str, width: int) -> str:
        """LLVM would regroup a run of integer sums, and so run out of registers."""
        whole, real = type_of(INT32, width), type_of(FLOAT32, width)
        bits = self.emit(f"bitcast {whole} {total} to {real}")
        bits = self.call(real, f"@llvm.arithmetic.fence.v{width}f32", f"{real} {bits}")
        return self.emit(f"bitcast {real} {bits} to {whole}")

    def _extend(self, x: Term) -> str:
        kind = type_of(x.dtype, width_of(x))
        halves = kind.replace("float", "half")
        bits = self.emit(f"bitcast {self.typed(x.args[0])} to {halves}")
        return self.emit(f"fpext {halves} {bits} to {kind}")

    def _poly(self, x: Term) -> str:
        return self._polynomial(x, type_of(INT64, width_of(x)), self.value)

    def _polynomial(self, x: Term, kind: str, value: Callable[[Term, int], str]) -> str:
        width, total = width_of(x), ""
        for atoms, factor in x.monomials:
            product = value(as_term(factor), width) if factor != 1 or not atoms else ""
            for atom in atoms:
                item = value(atom, width)
                product = self.emit(f"mul {kind} {item}, {product}") if product else item
            total = self.emit(f"add {kind} {total}, {product}") if total else product
        return total

    def _lanes(self, x: Term) -> str:
        return f"<{', '.join(f'i64 {lane}' for lane in range(x.number))}>"

    def _active(self, x: Term) -> str:
        """Compared as int32, which takes half the registers."""
        width, limit = x.args[0].number, x.args[0].args[0]
        if limit.op == "const":
            return f"<{', '.join(f'i1 {int(lane < limit.number)}' for lane in range(width))}>"
        bounded = self._apply("minimum", INT64, 0, self.value(limit), str(width))
        bounded = self.emit(f"trunc i64 {self._apply('maximum', INT64, 0, bounded, '0')} to i32")
        kind, steps = f"<{width} x i32>", ", ".join(f"i32 {lane}" for lane in range(width))
        first = self.emit(f"insertelement {kind} poison, i32 {bounded}, i32 0")
        spread = self.emit(f"shufflevector {kind} {first}, {kind} poison, {kind} zeroinitializer")
        return self.emit(f"icmp slt {kind} <{steps}>, {spread}")

    def _across(self, x: Term) -> str:
        width, total = width_of(x.args[0]), self.value(x.args[0])
        while width > 1:
            whole, width = f"{type_of(x.dtype, width)} {total}", width // 2
            halves = [
                self.emit(f"shufflevector {whole}, {whole}, <{width} x i32> <{order}>")
                for start in (0, width)
                for order in [", ".join(f"i32 {start + lane}" for lane in range(width))]
            ]
            total = self._apply(str(x.data), x.dtype, width, *halves)
        return self.emit(f"extractelement {type_of(x.dtype, 1)} {total}, i32 0")

    def _part(self, x: Term) -> str:
        whole, width = self.typed(x.args[1]), width_of(x)
        order = ", ".join(f"i32 {x.number + lane}" for lane in range(width))
        return self.emit(f"shufflevector {whole}, {whole}, <{width} x i32> <{order}>")

    def _where(self, x: Term) -> str:
        condition, first, second = x.args
        width = width_of(x)
        sides = f"{self.typed(first, width)}, {self.typed(second, width)}"
        return self.emit(f"select {self.typed(condition)}, {sides}")

    def _masked_by(self, mask: str, width: int) -> str:
        return self.emit(f"and {type_of(BOOL, width)} {self._mask}, {mask}") if self._mask else mask

    def _guard(self, x: Term) -> str:
        condition, first, second = x.args
        width, flag = width_of(x), self.value(condition)
        kind, otherwise = type_of(x.dtype, width), self.value(second, width)
        outer, guard = dict(self.values), self._mask
        if condition.lanes:
            self._mask = self._masked_by(flag, width)
            inner = self.value(first, width)
            self.values, self._mask = outer, guard
            return self.emit(f"select {self.typed(condition)}, {kind} {inner}, {kind} {otherwise}")
        return self._either(flag, kind, lambda: self.value(first, width), lambda: otherwise)

    def _either(self, flag: str, kind: str, *sides: Callable[[], str]) -> str:
        labels, end, results = [self.name("b"), self.name("b")], self.name("b"), []
        self.lines.append(f"br i1 {flag}, label %{labels[0]}, label %{labels[1]}")
        for label, side in zip(labels, sides):
            outer = dict(self.values)
            self.start(label)
            results.append(f"[{side()}, %{self._label}]")
            self.lines.append(f"br label %{end}")
            self.values = outer
        self.start(end)
        return self.emit(f"phi {kind} {', '.join(results)}")

    def _bitcast(self, x: Term) -> str:
        return self.emit(f"bitcast {self.typed(x.args[0])} to {type_of(x.dtype, width_of(x))}")

    def _convert(self, x: Term) -> str:
        old, new = x.args[0].dtype, x.dtype
        if old.kind == new.kind == "f":
            name = "fptrunc" if new.itemsize < old.itemsize else "fpext"
        elif "f" in (old.kind, new.kind):
            sign = "s" if "i" in (old.kind, new.kind) else "u"
            name = f"fpto{sign}i" if old.kind == "f" else f"{sign}itofp"
        elif old != BOOL and new.itemsize <= old.itemsize:
            name = "trunc" if new.itemsize < old.itemsize else "bitcast"
        else:
            name = "sext" if old.kind == "i" else "zext"
        return self.emit(f"{name} {self.typed(x.args[0])} to {type_of(new, width_of(x))}")

    def _routine(self, x: Term) -> str:
        operands = ", ".join(self.typed(arg, width_of(x)) for arg in x.args)
        return self.emit(
            f"call {type_of(x.dtype, width_of(x))} {self._routine_name(x)}({operands})"
        )

    def _library(self, x: Term) -> str:
        function, kind = f"@{x.data}{'f' * (x.dtype.itemsize == 4)}", type_of(x.dtype)
        if not (width := width_of(x)):
            return self.call(kind, function, *map(self.typed, x.args))
        total, operands = "poison", [self.typed(arg, width) for arg in x.args]
        for lane in range(width):
            items = [f"{kind} {self.emit(f'extractelement {v}, i32 {lane}')}" for v in operands]
            item = f"{kind} {self.call(kind, function, *items)}"
            total = self.emit(
                f"insertelement {type_of(x.dtype, width)} {total}, {item}, i32 {lane}"
            )
        return total

    def _address(self, x: Term) -> str:
        base, offset = self.base(x)
        return self.emit(f"ptrtoint ptr {self._at(BYTE, base, offset)} to i64")

    def _at(self, dtype: np.dtype, base: str, index: Size) -> str:
        if not isinstance(index, Term) and index == 0:
            return base
        if self.target.is_virtual and not width_of(index := as_term(index)):
            moving, _, fixed = split_off(index, lambda _: True)
            if 0 <= (offset := fixed * dtype.itemsize) < LARGEST_OFFSET:
                # A load has room for a constant, if the sum cannot wrap. `freeze` keeps LLVM from
                # merging the constant into a loop's counters, which would lose that promise.
                start = self.emit(f"freeze ptr {self._indexed(dtype, base, moving)}")
                return self.emit(f"getelementptr nuw i8, ptr {start}, i32 {offset}")
        return self._indexed(dtype, base, index)

    def _indexed(self, dtype: np.dtype, base: str, index: Size) -> str:
        width = width_of(index := as_term(index))
        if self.is_narrow:
            offset = f"{type_of(INT32, width)} {self.low_half(index, width)}"
        else:
            offset = self.typed(index)
        return self.emit(f"getelementptr {type_of(dtype)}, ptr {base}, {offset}")

    def word(self, pointer: str) -> str:
        """Return an address as the typed word that kernels take."""
        return f"i64 {self.emit(f'ptrtoint ptr {pointer} to i64')}"

    def _load(self, x: Term) -> str:
        loaded, width = self.access(x), width_of(x)
        if x.dtype != BOOL:
            return loaded
        return self.emit(f"icmp ne {type_of(BYTE, width)} {loaded}, zeroinitializer")

    def store(self, place: Term, value: Term) -> None:
        width = width_of(place)
        item = self.typed(value, width)
        if value.dtype == BOOL:
            item = f"{type_of(BYTE, width)} {self.emit(f'zext {item} to {type_of(BYTE, width)}')}"
        self.access(place, item)

    def access(self, place: Term, item: str | None = None) -> str:
        """Load from a place, or store a typed item there."""
        dtype, width, lanes = stored_dtype(place.dtype), width_of(place), place.lanes
        (base, index), kind, size = self.base(place), type_of(dtype, width), dtype.itemsize
        mask = None
        if lanes and (lanes.args or self._mask):
            own = self.value(active(lanes)) if lanes.args else None
            mask = self._masked_by(own, width) if own else self._mask
        flags = f"{type_of(BOOL, width)} {mask or 'splat (i1 true)'}"

        def masked(name: str, pointer: str, pointers: str) -> str:
            function = f"@llvm.masked.{name}.{_suffix(dtype, width)}.{pointers}"
            if item:
                return self.call("void", function, item, pointer, f"i32 {size}", flags)
            return self.call(
                kind, function, pointer, f"i32 {size}", flags, f"{kind} zeroinitializer"
            )

        def adjacent(start: Size) -> str:
            pointer = f"ptr {self._at(dtype, base, start)}"
            if mask:
                return masked("store" if item else "load", pointer, "p0")
            if item:
                return self.do(f"store {item}, {pointer}, align {size}")
            return self.emit(f"load {kind}, {pointer}, align {size}")

        def scattered() -> str:
            pointers = f"<{width} x ptr> {self._at(dtype, base, index)}"
            return masked("scatter" if item else "gather", pointers, f"v{width}p0")

        def strided(step: Size, start: Size) -> str:
            total, scalar = "poison", type_of(dtype)
            for lane in range(width):
                where = f"ptr {self._at(dtype, base, start + lane * step)}, align {size}"
                if item:
                    part = self.emit(f"extractelement {item}, i32 {lane}")
                    self.do(f"store {scalar} {part}, {where}")
                else:
                    part = self.emit(f"load {scalar}, {where}")
                    total = self.emit(f"insertelement {kind} {total}, {scalar} {part}, i32 {lane}")
            return total

        line = slope(index, lanes) if lanes else (1, index)
        if line and not isinstance(line[0], Term) and line[0] == 1:
            return adjacent(line[1])
        if line and not item and as_term(line[0]).op == "var":  # Mostly 1; 0 where it broadcasts.
            is_adjacent = self.emit(f"icmp eq {self.typed(line[0])}, 1")
            return self._either(is_adjacent, kind, lambda: adjacent(line[1]), scattered)
        if line and self.target.is_virtual and not mask:  # It has no gathers and no scatters.
            return strided(*line)
        return scattered()
