"""WebAssembly that imports nothing. It has one thread and no clock, and brings its own heap."""

from __future__ import annotations

from ...targets import Target
from . import FUNCTIONS, LOCALS, c, define

_PLACE = "%place = getelementptr i64, ptr @locals, i64 %number\n"


def functions(target: Target) -> str:
    own = {
        "cores": define("cores", result=1),
        "get_local": define("get_local", _PLACE + "%word = load i64, ptr %place", "%word"),
        "set_local": define("set_local", _PLACE + "store i64 %value, ptr %place"),
    }
    rest = (own.get(x) or define(x) for x in FUNCTIONS if x not in ("malloc", "calloc", "free"))
    words = f"@locals = internal global [{LOCALS} x i64] zeroinitializer"
    return "\n".join([c.memory(target), words, *rest])


def hooks(constructor: str, destructor: str, target: Target) -> str:
    """Nothing forks or unloads a module, and JavaScript seeds each instance that it creates."""
    return f"@{constructor} = hidden global i8 0\n@{destructor} = hidden global i8 0"
