"""Libraries for 64-bit Windows, from Windows 10.

NAME.lib is the static library, and NAME.dll.lib links a program to NAME.dll. The DLL needs only
what Windows itself has, and no compiler's runtime.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from ....kernels import systems
from ....targets.levels import machine_function
from .. import cmake, hosted
from ..example import Sample
from ..linking import compiled, listed, zig
from ..packaging import Export, Packaging

_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2
    expm1 floor fma fmax fmin fmod lgamma log log10 log1p log2 nearbyint nextafter pow rint round
    sin sinh sqrt tan tanh tgamma trunc"""
_UCRT = [
    *("malloc", "calloc", "free", "memcpy", "memmove", "memset", "memcmp", "strlen", "hypot"),
    *(name + suffix for name in _MATH.split() for suffix in ("", "f")),
]
# Touches each page of the RAX bytes that its caller is about to take, so that the stack grows.
_CHKSTK = (
    "4c 8d 54 24 08",  # lea r10, [rsp + 8]
    "4d 89 d3",  # mov r11, r10
    "49 29 c3",  # sub r11, rax
    "49 81 ea 00 10 00 00",  # again: sub r10, 4096
    "4d 39 da",  # cmp r10, r11
    "4d 0f 42 d3",  # cmovb r10, r11
    "41 84 02",  # test [r10], al
    "4d 39 da",  # cmp r10, r11
    "77 ea",  # ja again
    "c3",  # ret
)
# The code expects these of Microsoft's runtime, and MinGW's may lack them. Each is a member of its
# own, so a linker that already has the symbol leaves ours alone.
_SUPPORT = {
    "chkstk.o": machine_function("void @__chkstk()", _CHKSTK),
    "fltused.o": "@_fltused = global i32 0",
}
_ENTRY = "start"
_DEVICES = ("con", "prn", "aux", "nul", *(f"{x}{k}" for x in ("com", "lpt") for k in range(10)))


def _entry(constructor: str, destructor: str) -> str:
    """Return the IR of the DLL's entry, which calls the hooks in place of a C runtime.

    As the process ends, `%is_exit` is not null.
    """
    return f"""
@{constructor} = external hidden constant ptr
@{destructor} = external hidden constant ptr
define i32 @atexit(ptr %destructor) nounwind {{
  ret i32 0
}}
define i32 @{_ENTRY}(ptr %module, i32 %reason, ptr %is_exit) nounwind {{
  switch i32 %reason, label %done [i32 1, label %attach i32 0, label %detach]
attach:
  %first = load ptr, ptr @{constructor}
  call void %first()
  br label %done
detach:
  %is_unloaded = icmp eq ptr %is_exit, null
  br i1 %is_unloaded, label %unload, label %done
unload:
  %last = load ptr, ptr @{destructor}
  call void %last()
  br label %done
done:
  ret i32 1
}}
"""


def _imports(library: str, functions: Sequence[str], scratch: Path) -> str:
    """Write the import library of one of Windows's own DLLs, and return its name."""
    definition, result = f"imports.{library}.def", f"imports.{library}.lib"
    (scratch / definition).write_text("\n".join([f"LIBRARY {library}.dll", "EXPORTS", *functions]))
    zig(["lld-link", "-machine:x64", f"-def:{definition}", f"-out:{result}"], scratch)
    return result


def _link(export: Export, objects: Sequence[str]) -> list[Path]:
    name, target, scratch = export.name, export.target, export.scratch
    for file, text in (_SUPPORT | {"entry.o": _entry(*export.description.hooks)}).items():
        (scratch / file).write_bytes(compiled(text, target))
    kernel32 = re.findall(r"declare \w+ @([A-Z]\w+)", systems.module_for(target).functions(target))
    needed = [_imports("kernel32", kernel32, scratch), _imports("ucrtbase", _UCRT, scratch)]
    shared, imports, static = f"{name}.dll", f"{name}.dll.lib", f"{name}.lib"
    options = ["-dll", "-machine:x64", "-nodefaultlib", "-Brepro", f"-entry:{_ENTRY}"]
    options += [f"-export:{function}" for function in export.description.public]
    options += [f"-out:{shared}", f"-implib:{imports}"]
    inputs = listed([*objects, *_SUPPORT], scratch)
    zig(["lld-link", *options, "entry.o", inputs, *needed], scratch)
    zig(["lib", "-machine:x64", f"-out:{static}", inputs], scratch)
    return [scratch / shared, scratch / imports, scratch / static]


def _texts(export: Export, samples: Sequence[Sample]) -> dict[str, str]:
    name = export.name
    commands = [f"cl example.c {name}.lib", f"gcc example.c {name}.lib -o example.exe"]
    config = cmake.config(name, f"{name}.lib", [], f"{name}.dll", imports=f"{name}.dll.lib")
    return hosted.texts(export, samples, commands, ["win_amd64"]) | config


PACKAGING = Packaging(_link, _texts, taken_names=("kernel32", "ucrtbase", "ntdll", *_DEVICES))
