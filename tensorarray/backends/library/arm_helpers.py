"""What 32-bit ARM has no instructions for: division, and floats to and from 64-bit integers.

A compiler links these into every program, so a static library leaves them to it. A shared one gets
these, since not every system has libgcc_s.
"""

from __future__ import annotations

_TWO_TO_32 = "4294967296.0"


def _define(name: str, result: str, parameters: str, body: str) -> str:
    """They all take floats in integer registers, and the body leaves its result in `%r`."""
    head = f"define hidden arm_aapcscc {result} @__aeabi_{name}({parameters}) nounwind"
    return f"{head} {{\nstart:\n{body}\nret {result} %r\n}}\n"


def _call(name: str, result: str, arguments: str) -> str:
    return f"call arm_aapcscc {result} @__aeabi_{name}({arguments})\n"


def _both(kind: str) -> str:
    """A quotient, `%q`, comes back with its remainder."""
    return f"""%product = mul {kind} %q, %b
  %rest = sub {kind} %a, %product
  %first = insertvalue {{{kind}, {kind}}} poison, {kind} %q, 0
  %r = insertvalue {{{kind}, {kind}}} %first, {kind} %rest, 1"""


def _short_division(prefix: str, sign: str) -> str:
    """A double's quotient of two 32-bit integers never rounds across a whole number."""
    body = f"""%x = {sign}itofp i32 %a to double
  %y = {sign}itofp i32 %b to double
  %ratio = fdiv double %x, %y
  %r = fpto{sign}i double %ratio to i32"""
    both = "%q = " + _call(f"{prefix}idiv", "i32", "i32 %a, i32 %b") + _both("i32")
    return _define(f"{prefix}idiv", "i32", "i32 %a, i32 %b", body) + _define(
        f"{prefix}idivmod", "{i32, i32}", "i32 %a, i32 %b", both
    )


_LONG_DIVISION = """%zeros.a = call i64 @llvm.ctlz.i64(i64 %a, i1 false)
  %zeros.b = call i64 @llvm.ctlz.i64(i64 %b, i1 false)
  %gap = call i64 @llvm.usub.sat.i64(i64 %zeros.b, i64 %zeros.a)
  br label %step
step:
  %bit = phi i64 [%gap, %start], [%lower, %step]
  %left = phi i64 [%a, %start], [%less, %step]
  %found = phi i64 [0, %start], [%q, %step]
  %part = shl i64 %b, %bit
  %fits = icmp uge i64 %left, %part
  %taken = select i1 %fits, i64 %part, i64 0
  %less = sub i64 %left, %taken
  %digit = zext i1 %fits to i64
  %twice = shl i64 %found, 1
  %q = or i64 %twice, %digit
  %lower = sub i64 %bit, 1
  %is_last = icmp eq i64 %bit, 0
  br i1 %is_last, label %done, label %step
done:
"""
_SIGNED_DIVISION = f"""%x = call i64 @llvm.abs.i64(i64 %a, i1 false)
  %y = call i64 @llvm.abs.i64(i64 %b, i1 false)
  %both = {_call("uldivmod", "{i64, i64}", "i64 %x, i64 %y")}
  %size = extractvalue {{i64, i64}} %both, 0
  %signs = xor i64 %a, %b
  %is_negative = icmp slt i64 %signs, 0
  %negated = sub i64 0, %size
  %q = select i1 %is_negative, i64 %negated, i64 %size
"""


def _to_floats(prefix: str, sign: str) -> str:
    double = f"""%shifted = lshr i64 %a, 32
  %high = trunc i64 %shifted to i32
  %low = trunc i64 %a to i32
  %x = {sign}itofp i32 %high to double
  %y = uitofp i32 %low to double
  %scaled = fmul double %x, {_TWO_TO_32}
  %r = fadd double %scaled, %y"""
    # Bits that a double cannot hold become one sticky bit, so that it is rounded only once.
    single = f"""%raised = add i64 %a, {2**53 if sign == "s" else 0}
  %is_exact = icmp ult i64 %raised, {2**54 if sign == "s" else 2**53}
  %low = and i64 %a, 2047
  %carried = add i64 %low, 2047
  %marked = or i64 %a, %carried
  %odd = and i64 %marked, -2048
  %held = select i1 %is_exact, i64 %a, i64 %odd
  %wide = {_call(f"{prefix}l2d", "double", "i64 %held")}
  %r = fptrunc double %wide to float"""
    return _define(f"{prefix}l2d", "double", "i64 %a", double) + _define(
        f"{prefix}l2f", "float", "i64 %a", single
    )


_TO_UNSIGNED = f"""%scaled = fdiv double %a, {_TWO_TO_32}
  %high = fptoui double %scaled to i32
  %whole = uitofp i32 %high to double
  %above = fmul double %whole, {_TWO_TO_32}
  %rest = fsub double %a, %above
  %low = fptoui double %rest to i32
  %x = zext i32 %high to i64
  %y = zext i32 %low to i64
  %shifted = shl i64 %x, 32
  %r = or i64 %shifted, %y"""
_TO_SIGNED = f"""%x = call double @llvm.fabs.f64(double %a)
  %size = {_call("d2ulz", "i64", "double %x")}
  %is_negative = fcmp olt double %a, 0.0
  %negated = sub i64 0, %size
  %r = select i1 %is_negative, i64 %negated, i64 %size"""


def _from_floats(name: str, body: str) -> str:
    single = "%x = fpext float %a to double\n%r = " + _call(f"d2{name}", "i64", "double %x")
    return _define(f"d2{name}", "i64", "double %a", body) + _define(
        f"f2{name}", "i64", "float %a", single
    )


HELPERS = "".join(
    [
        _short_division("", "s"),
        _short_division("u", "u"),
        _define("uldivmod", "{i64, i64}", "i64 %a, i64 %b", _LONG_DIVISION + _both("i64")),
        _define("ldivmod", "{i64, i64}", "i64 %a, i64 %b", _SIGNED_DIVISION + _both("i64")),
        _to_floats("", "s"),
        _to_floats("u", "u"),
        _from_floats("ulz", _TO_UNSIGNED),
        _from_floats("lz", _TO_SIGNED),
    ]
)
