"""Libraries for 32-bit ARM Linux, under qemu-user."""

import os

import pytest

import tensorarray
from tests.support import portable, small_models
from tests.support.libraries import STATIC, STRICT, run
from tests.support.scripts import DRIVER, read_answers, write_script
from tests.support.tools import ZIG, require

GCC, QEMU = "arm-linux-gnueabihf-gcc", ["qemu-arm", "-cpu", "cortex-a9"]  # It cannot divide.
GLIBC = "/usr/arm-linux-gnueabihf"
CASES = ["dtypes", "huge_sizes", "streamed_convolution", "state_and_draws"]
if os.environ.get("TEST_EVERYTHING"):
    CASES += ["recurrent", "streamed_recurrent", "convolution_and_attention", "growing_arrays"]
    CASES += ["activations", "narrow_weights"]


@pytest.fixture(autouse=True)
def _tools():
    require("ziglang", GCC, QEMU[0], GLIBC)


@pytest.mark.parametrize("name", CASES)
def test_both_libraries_give_what_the_source_gives(name, tmp_path):
    case, folder = getattr(small_models, name)(), tmp_path / "net"
    tensorarray.export(case.source, folder, targets="armv7", **case.options)
    write_script(folder, case.script)
    run(GCC, *STRICT, "-I.", "-c", DRIVER, "-o", "driver.o", cwd=folder)
    for library in (["libnet.a", *STATIC], ["libnet.so", "-Wl,-rpath,$ORIGIN"]):
        run(GCC, "driver.o", *library, "-o", "driver", cwd=folder)
        case.check(read_answers(folder, run(*QEMU, "-L", GLIBC, folder / "driver")))
    assert "__aeabi" not in run("arm-linux-gnueabihf-nm", "-Du", folder / "libnet.so")


def test_threads_and_tensor_arrays_work_with_glibc_and_musl(tmp_path):
    folder = portable.export(tmp_path, targets="armv7")
    compilers = [[GCC]]
    if os.environ.get("TEST_EVERYTHING"):  # Zig takes a minute to build musl.
        compilers.append([*ZIG, "cc", "-target", "arm-linux-musleabihf"])
    for compiler in compilers:
        run(*compiler, "-I.", portable.DRIVER, "libnet.a", *STATIC, "-o", "driver", cwd=folder)
        portable.assert_right(run(*QEMU, "-L", GLIBC, folder / "driver"))
