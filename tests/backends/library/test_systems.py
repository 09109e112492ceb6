"""Libraries for each system: run under wine or qemu where they can be, and otherwise read."""

import functools
import hashlib
import os
import re
import shutil
import struct
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from packaging.utils import parse_wheel_filename

import tensorarray
from tensorarray.backends.library import linking
from tensorarray.targets import ARCHITECTURE, supported_targets
from tests.support import portable
from tests.support.compare import assert_same
from tests.support.emulators import MINGW, windows
from tests.support.libraries import STATIC, STRICT, run
from tests.support.onnx import parse
from tests.support.portable import DRIVER, assert_right
from tests.support.sampling import sampled
from tests.support.tools import ZIG, require

pytestmark = pytest.mark.skipif(
    (sys.platform, ARCHITECTURE) != ("linux", "x86_64"), reason="needs the tools of x86-64 Linux"
)
HERE = Path(__file__).parent
ARM_GCC = "aarch64-linux-gnu-gcc"
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
MATCH = "the outputs match\n"
SMALL = "g (float[N] x) => (float[N] y) { y = Sin(x) }"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    @functools.cache
    def folder(system, target):
        require("ziglang")
        place = tmp_path_factory.mktemp(f"{system} é")  # Tools must cope with such a path.
        return portable.export(place, system=system, targets=target)

    return lambda system, target=None: folder(system, target)


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with windows(tmp_path_factory.mktemp("wine")) as start:
        yield start


def built(folder, compiler, *arguments):
    run(compiler, *STRICT, "-I.", *arguments, "-o", program := folder.parent / "a.exe", cwd=folder)
    return program


def built_by_zig(folder, triple, *files):
    """Without Zig's own runtime, which takes long to build and could hide a missing symbol."""
    options = [
        "-OReleaseFast",
        "-fno-compiler-rt",
        "-fno-ubsan-rt",
        "-lc",
        "-I.",
        "-target",
        triple,
    ]
    run(*ZIG, "build-exe", *options, *files, f"-femit-bin={folder.parent / 'a'}", cwd=folder)
    return folder.parent / "a"


def declared(folder):
    header = (folder / "net.h").read_text()
    return set(re.findall(r"^(?:int |void |const char \*)(net_\w+)\(", header, re.MULTILINE))


def assert_no_x18(library):
    code = run("llvm-objdump", "-d", library)
    assert re.search(r"\bx17\b", code) and not re.search(r"\b[xw]18\b", code)


@pytest.mark.parametrize("library", ["net.lib", "net.dll.lib"])
def test_windows(exported, wine, library):
    folder = exported("windows")
    assert_right(wine(built(folder, MINGW, DRIVER, library), folder))
    assert wine(built(folder, MINGW, "example.c", library), folder) == MATCH


@pytest.mark.parametrize("target", sampled(supported_targets()[:0:-1], 3), ids=lambda x: x.name)
def test_windows_on_an_older_cpu_level(exported, wine, target):
    folder = exported("windows", target.name)
    assert_right(wine(built(folder, MINGW, DRIVER, "net.dll.lib"), folder))


def test_a_dll_needs_only_windows_and_unloads(exported, wine):
    require("llvm-readobj")
    folder = exported("windows")
    imports, exports = (
        set(re.findall(r"Name: (\S+)", run("llvm-readobj", f"--coff-{side}", folder / "net.dll")))
        for side in ("imports", "exports")
    )
    assert (imports, exports) == ({"kernel32.dll", "ucrtbase.dll"}, declared(folder))
    wine(built(folder, MINGW, HERE / "unload.c"), folder)


def test_a_plug_in_that_holds_the_static_library_unloads(exported, wine, tmp_path):
    folder = exported("windows")
    (tmp_path / "net.def").write_text("\n".join(["EXPORTS", *declared(folder)]))
    run(MINGW, "-shared", "net.def", folder / "net.lib", "-o", "net.dll", cwd=tmp_path)
    wine(shutil.copy(built(folder, MINGW, HERE / "unload.c"), tmp_path), tmp_path)


def test_a_large_frame_grows_the_stack_on_windows(exported, wine, tmp_path):
    """The library's own `__chkstk` is called on a thread whose stack has yet to be touched."""
    frame = """define i32 @deep(i64 %at) {
      %bytes = alloca [500000 x i8]  %place = getelementptr i8, ptr %bytes, i64 %at
      store volatile i32 7, ptr %place  %seven = load volatile i32, ptr %place  ret i32 %seven }"""
    target = supported_targets()[0].on(tensorarray.targets.WINDOWS)
    (tmp_path / "deep.o").write_bytes(code := linking.compiled(frame, target))
    (tmp_path / "main.c").write_text("int deep(long long);\nint main(void) { return deep(0) - 7; }")
    assert b"__chkstk" in code
    folder = exported("windows")
    wine(built(folder, MINGW, tmp_path / "main.c", tmp_path / "deep.o", "net.lib"), folder)


def assert_signed(data, start):
    """Each page must have the digest that the code directory gives it."""
    (directory,) = struct.unpack_from(">I", data, start + 16)
    fields = struct.unpack_from(">9I4B", data, at := start + directory)
    magic, _, _, flags, hashes, _, _, count, limit, size, kind, _, page = fields
    assert (magic, flags & 2, limit, size, kind) == (
        0xFADE0C02,
        2,
        start,
        32,
        2,
    )  # Ad hoc, SHA-256.
    pages = [data[k : min(k + 2**page, limit)] for k in range(0, limit, 2**page)]
    digests = b"".join(hashlib.sha256(x).digest() for x in pages)
    assert data[at + hashes : at + hashes + 32 * count] == digests


@pytest.mark.parametrize("target", ["x86-64-v3", "aarch64"])
def test_macos(exported, target):
    require("llvm-objdump")
    folder, is_arm = exported("macos", target), target == "aarch64"
    read = functools.partial(run, "llvm-objdump", "--macho")
    commands = read("--private-headers", dylib := folder / "libnet.dylib")
    assert re.search(r"LC_ID_DYLIB\s+cmdsize \d+\s+name @rpath/libnet.dylib ", commands)
    assert re.findall(r"LC_LOAD_DYLIB\s+cmdsize \d+\s+name (\S+)", commands) == [
        "/usr/lib/libSystem.B.dylib"
    ]
    assert re.search(r"platform macos\s+sdk \S+\s+minos 11.0\n", commands)
    assert "NOUNDEFS" in commands and "S_MOD_INIT_FUNC_POINTERS" in commands
    assert set(re.findall(r"0x\w+ +_(\S+)", read("--exports-trie", dylib))) == declared(folder)
    for library in ("libnet.a", "libnet.dylib"):
        triple = f"{'aarch64' if is_arm else 'x86_64'}-macos.11.0"
        program = built_by_zig(folder, triple, "example.c", library)
        assert ("@rpath/libnet.dylib" in read("--dylibs-used", program)) == (library == dylib.name)
    # The weights' object is patched by hand, so find a weight where the linker has put it.
    table = tensorarray.load(portable.source(), jit=False, replaceable=True).weights["table"]
    assert table.tobytes() in dylib.read_bytes()
    if is_arm:
        start = re.search(r"LC_CODE_SIGNATURE\s+cmdsize \d+\s+dataoff (\d+)", commands)[1]
        assert_signed(dylib.read_bytes(), int(start))
        assert_no_x18(dylib)


def test_android(exported):
    require("readelf", "llvm-objdump")
    folder = exported("android")
    about = run("readelf", "-ldW", "--dyn-syms", folder / "libnet.so")
    assert re.findall(r"NEEDED.*\[(.*)]", about) == ["libc.so", "libm.so"]
    assert "soname: [libnet.so]" in about and not re.search("TEXTREL| TLS |GLIBC", about)
    assert set(re.findall(r"LOAD .* (0x\w+)\n", about)) == {"0x4000"}
    start, size = re.search(r"GNU_RELRO +\S+ (\S+) \S+ \S+ (\S+)", about).groups()
    assert (int(start, 16) + int(size, 16)) % 0x4000 == 0
    assert set(re.findall(r"GLOBAL +DEFAULT +\d+ (\S+)", about)) == declared(folder)
    assert_no_x18(folder / "libnet.so")


def test_androids_code_runs_with_tagged_addresses(exported):
    """Android's C library is not here, so glibc's stands in for it."""
    require(ARM_GCC, QEMU[0])
    wraps = "-Wl,--wrap=malloc,--wrap=calloc,--wrap=free"
    files = [DRIVER, HERE / "tagged.c", "libnet.a"]
    assert_right(run(*QEMU, built(exported("android"), ARM_GCC, wraps, *files, *STATIC)))


@pytest.mark.parametrize("target", [None, "aarch64"])
def test_linux_asks_for_nothing_that_glibc_2_17_lacks(exported, target):
    require("readelf", *[QEMU[0], ARM_GCC] * bool(target))
    folder, emulator = exported("linux", target), QEMU * bool(target)
    triple = f"{target or 'x86_64'}-linux-gnu.2.17"
    assert_right(run(*emulator, program := built_by_zig(folder, triple, DRIVER, "libnet.a")))
    own, linked = (
        set(re.findall(r"GLOBAL +DEFAULT +UND (\S+)", run("readelf", "-W", "--dyn-syms", file)))
        for file in (folder / "libnet.so", program)
    )
    assert own - {name.partition("@")[0] for name in linked} <= {"memmove", "__cxa_finalize"}
    program = built(folder, ARM_GCC if target else "cc", DRIVER, "libnet.so", "-Wl,-rpath,.")
    assert_right(run(*emulator, program, cwd=folder))


@pytest.mark.parametrize("options", [["libnet.a", "-static"], ["libnet.so", "-Wl,-rpath,."]])
def test_musl(exported, options):
    require("musl-gcc")
    folder = exported("linux")
    assert_right(run(built(folder, "musl-gcc", DRIVER, *options), cwd=folder))


def test_the_header_is_the_same_everywhere(exported):
    folders = [exported("android"), exported("macos", "aarch64"), exported("linux", "aarch64")]
    assert len({(folder / "net.h").read_text() for folder in folders}) == 1
    assert len({(exported(x) / "net.h").read_text() for x in ("windows", "linux")}) == 1


PROJECT = """cmake_minimum_required(VERSION 3.10)
project(user C)
find_package(net REQUIRED)
find_package(net REQUIRED)
add_executable(whole "${DRIVER}")
target_link_libraries(whole PRIVATE net::net)
add_executable(apart "${DRIVER}")
target_link_libraries(apart PRIVATE net::net_shared)
"""


def cmake(folder, place, *options):
    """The folder is moved first, as one that was shipped is."""
    require("cmake", "make")
    (place / "CMakeLists.txt").write_text(PROJECT)
    moved = shutil.copytree(folder, place / "moved here")
    found = [f"-DCMAKE_PREFIX_PATH={moved}", f"-DDRIVER={DRIVER}"]
    run("cmake", "-S", place, "-B", place / "build", *found, *options)
    run("cmake", "--build", place / "build")
    return moved


def test_cmake_on_linux(exported, tmp_path):
    (cmake(exported("linux"), tmp_path) / "libnet.so").rename(tmp_path / "away")
    assert_right(run(tmp_path / "build/whole"))
    assert subprocess.run(tmp_path / "build/apart", capture_output=True).returncode
    (tmp_path / "away").rename(tmp_path / "moved here/libnet.so")
    assert_right(run(tmp_path / "build/apart"))


def test_cmake_for_windows(exported, wine, tmp_path):
    options = ["-DCMAKE_SYSTEM_NAME=Windows", f"-DCMAKE_C_COMPILER={MINGW}"]
    moved = cmake(exported("windows"), tmp_path, *options)
    assert_right(wine(tmp_path / "build/whole.exe", tmp_path))
    assert_right(wine(tmp_path / "build/apart.exe", moved))


def pip(*arguments):
    return run(sys.executable, "-m", "pip", *arguments, "--no-index", "--no-deps", "--no-cache-dir")


def test_pip_installs_it_and_leaves_the_folder_replaceable(tmp_path):
    folder, site = tmp_path / "Sine__", tmp_path / "site"
    tensorarray.export(parse(SMALL), folder, targets=supported_targets()[0].name)
    pip("install", folder, "--target", site)
    code = "import _installing; print(_installing.build_sdist('..'))"
    with tarfile.open(tmp_path / run(sys.executable, "-c", code, cwd=folder).strip()) as archive:
        names = {Path(name).name for name in archive.getnames()}
    assert names == {*os.listdir(folder), "PKG-INFO"} - {"__pycache__"}
    tensorarray.export(parse(SMALL), folder, system="android", force=True)
    with pytest.raises(AssertionError, match="exported for aarch64 with the system android"):
        run(sys.executable, "-c", "import Sine__", cwd=tmp_path)
    printed = run(sys.executable, "-c", "from Sine__ import model; print(*model([1, 2]))", cwd=site)
    assert_same(np.float32(printed.split()), np.sin(np.float32([1, 2])))


@pytest.mark.parametrize(
    ("options", "platforms", "library"),
    [
        (["linux", "aarch64"], "manylinux_2_17_aarch64 musllinux_1_2_aarch64", "libnet.so"),
        (["windows"], "win_amd64", "net.dll"),
        (["macos", "aarch64"], "macosx_11_0_arm64", "libnet.dylib"),
        (["macos", "x86-64-v3"], "macosx_11_0_x86_64", "libnet.dylib"),
        (["android"], "android_24_arm64_v8a", "libnet.so"),
    ],
)
def test_a_wheel_has_the_tags_of_its_system(exported, tmp_path, options, platforms, library):
    code = "import sys, _installing; _installing.build_wheel(sys.argv[1])"
    run(sys.executable, "-B", "-c", code, tmp_path, cwd=exported(*options))
    (wheel,) = tmp_path.iterdir()
    tags = parse_wheel_filename(wheel.name)[3]
    assert set(map(str, tags)) == {f"py3-none-{x}" for x in platforms.split()}
    run(sys.executable, "-m", "wheel", "unpack", wheel, cwd=tmp_path)  # It checks the digests.
    with zipfile.ZipFile(wheel) as archive:
        assert f"net/{library}" in archive.namelist()


@pytest.mark.parametrize("own", ["pyproject.toml", "net.lib", "CMakeLists.txt"])
def test_force_keeps_a_file_that_another_export_might_have_written(exported, tmp_path, own):
    old = HERE.parents[1] / "formats" / "library_v1"
    folder = shutil.copytree(old if own.endswith("toml") else exported("linux"), tmp_path / "net")
    (folder / own).write_text("mine")
    with pytest.raises(tensorarray.ModelError, match="did not write"):
        tensorarray.export(parse(SMALL), folder, force=True)
    assert (folder / own).read_text() == "mine"
    if own.endswith("toml"):
        (folder / own).unlink()
        tensorarray.export(parse(SMALL), folder, force=True, targets=supported_targets()[0].name)
        assert not list(folder.glob("*library_v1*"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a", {"system": "ios"}, "must be one of.*'ios'"),
        ("a", {"system": "windows", "targets": "aarch64"}, "Choose linux or macos or android"),
        ("a", {"system": "android", "targets": "x86-64-v3"}, r"one of \['aarch64'\]"),
        ("a", {"system": "macos", "targets": ["aarch64", "x86-64-v3"]}, "one architecture"),
        ("a", {"system": "linux", "targets": "wasm32"}, "no library for wasm32"),
        ("a", {"system": "none"}, "choose one with --target"),
        ("Aux", {"system": "windows"}, "its own use for 'Aux'"),
        ("m", {"system": "android"}, "its own use for 'm'"),
    ],
)
def test_a_bad_request_is_refused_before_the_model_is_read(tmp_path, name, options, message):
    with pytest.raises(tensorarray.ModelError, match=message):
        tensorarray.export(tmp_path / "absent.onnx", tmp_path / name, **options)
    assert not any(tmp_path.iterdir())
