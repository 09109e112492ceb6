"""Each system's calls agree with its own headers, and what cannot run here is a Python error."""

import re
import subprocess

import pytest
from llvmlite import binding
from tensorarray.kernels.binding import FAMILIES
from tensorarray.kernels.building import bitcode_of
from tensorarray.kernels.objects import Loaded, compile_text, target_machine
from tensorarray.kernels.symbols import needed_by
from tensorarray.kernels.systems import own

import tensorarray.backends.library  # It defines kernels too.
from tensorarray.kernels import systems
from tensorarray.targets import TARGETS
from tensorarray.targets.systems import LINUX, MACOS, WINDOWS
from tests.support.processes import run_python
from tests.support.tools import ZIG, require

X86, ARM = TARGETS["x86-64-v2"], TARGETS["aarch64"]
POSIX = "stdlib stdio fcntl pthread sched time unistd sys/mman sys/resource"
POSIX_FACTS = [
    f"sizeof(pthread_mutex_t) <= {8 * systems.LOCK_WORDS}",
    f"sizeof(pthread_cond_t) <= {8 * systems.LOCK_WORDS}",
    "sizeof(struct timespec) == 16 && __builtin_offsetof(struct timespec, tv_nsec) == 8",
    "sizeof(pthread_t) == 8",
    "sizeof(struct rlimit) == 16 && MAP_PRIVATE == 2 && (PROT_READ | PROT_WRITE) == 3",
    "MAP_FIXED == 0x10",
]
MAC = POSIX, [*POSIX_FACTS, "sizeof(pthread_key_t) == 8", f"RENAME_SWAP == {own.RENAME_SWAP}"]
LINUX_FACTS = [f"AT_FDCWD == {own.AT_FDCWD}", f"RENAME_EXCHANGE == {own.RENAME_EXCHANGE}"]
SYSTEMS = {
    "aarch64-macos.11.0": (ARM.on(MACOS), *MAC),
    "x86_64-macos.11.0": (X86.on(MACOS), *MAC),
    "x86_64-linux-gnu.2.28": (X86.on(LINUX), POSIX, POSIX_FACTS + LINUX_FACTS),
    "x86_64-windows-gnu": (
        X86.on(WINDOWS),
        "stdlib windows",
        ["sizeof(SRWLOCK) == 8", "sizeof(CONDITION_VARIABLE) == 8", "sizeof(LARGE_INTEGER) == 8"],
    ),
}


def signatures(text):
    """Clang marks a function that a header renames with \\01, and Apple's names start with _."""
    found = re.findall(r'declare [^@\n]*?(\w+) @"?(?:\\01_)?(\w+)"?\((.*)\)', text)
    return {name: (result, re.findall(r"\b(?:ptr|i\d+)\b", given)) for result, name, given in found}


@pytest.mark.parametrize("triple", SYSTEMS)
def test_calls_and_constants_are_those_of_the_system_s_headers(triple, tmp_path):
    require("ziglang")
    target, headers, facts = SYSTEMS[triple]
    module = systems.module_for(target)
    ours = signatures(
        module.functions(target) + module.address_space() + module.hooks("first", "last", target)
    )
    ours.pop("__cxa_atexit", None)  # C++'s ABI defines it, and no header of C's.
    facts = [*facts, *(f"{name} == {value}" for name, value in module.CONSTANTS.items())]
    lines = [f"#include <{name}.h>" for name in headers.split()]
    lines += [f'_Static_assert({fact}, "");' for fact in facts]
    lines += [f"void *used[] = {{{', '.join(ours)}}};"]
    (tmp_path / "facts.c").write_text("\n".join(lines))
    command = [*ZIG, "cc", "-target", triple, "-D_GNU_SOURCE", "-S", "-emit-llvm", "facts.c"]
    done = subprocess.run([*command, "-o", "facts.ll"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    theirs = signatures((tmp_path / "facts.ll").read_text())
    if target.system == LINUX:
        theirs["pthread_join"][1][0] = "ptr"  # glibc's pthread_t is an integer as wide.
    assert len(ours) > 15
    assert ours == {name: theirs.get(name) for name in ours}


MACS = [ARM.on(MACOS), X86.on(MACOS)]


@pytest.mark.parametrize("target", MACS, ids=lambda x: x.name)
def test_the_kernels_build_for_a_mac_and_leave_x18_alone(target):
    texts = [systems.module_for(target).functions(target)]
    texts += [str(binding.parse_bitcode(bitcode_of(x))) for x in FAMILIES if ".library." not in x]
    machine = target_machine(target)
    for text in texts:  # A kernel that is built on ARM lacks these two hints.
        module = binding.parse_assembly(re.sub(r".*@llvm\.x86\.sse2?\.(pause|sfence).*", "", text))
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        assert not re.search(r"\b[xw]18\b", machine.emit_assembly(module))


CALLER = """
declare i64 @absent.function()
declare i64 @other()
define i64 @run() { %a = call i64 @absent.function() %b = call i64 @other() ret i64 %b }
"""
OTHER = "define hidden i64 @other() { ret i64 7 }"


@pytest.mark.parametrize("target", [X86.on(LINUX), X86.on(WINDOWS), *MACS])
def test_the_symbols_that_objects_need_are_read(target):
    objects = [compile_text(text, target) for text in (CALLER, OTHER)]
    assert needed_by(objects[:1]) == {"absent.function", "other"}
    assert needed_by(objects) == {"absent.function"}


def test_a_missing_symbol_is_an_error():
    caller, other = (compile_text(text, own.own_target()) for text in (CALLER, OTHER))
    with pytest.raises(tensorarray.ModelError, match=r"calls absent\.function, other, which"):
        Loaded(caller)
    with pytest.raises(tensorarray.ModelError, match="no function 'run'"):
        Loaded(other).address("run")
    for damaged in (b"", other[:100]):
        with pytest.raises(tensorarray.ModelError, match="cannot be loaded"):
            Loaded(damaged)


def test_an_unknown_system_is_an_error():
    code = """
    import sys, numpy, llvmlite.binding, sysconfig
    sys.platform = "plan9"
    try:
        import tensorarray
    except ImportError as error:
        print(error)
    """
    assert run_python(code)[-3:] == ["this", "is", "plan9"]


def test_the_system_s_functions_load_on_a_cpu_below_every_target():
    code = """
    import llvmlite.binding as llvm
    llvm.get_host_cpu_features = dict
    import tensorarray
    from tensorarray.kernels import system
    print(system.own_target().name, system.core_count() > 0)
    """
    assert run_python(code) == ["generic", "True"]
