"""Runs programs for a Cortex-M4 under qemu-system-arm, and programs for Windows under wine."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from .libraries import STRICT, run
from .tools import require

BOARD = Path(__file__).parents[2] / "examples" / "board"
GCC = "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=rdimon.specs"
QEMU = "qemu-system-arm -machine mps2-an386 -display none -semihosting -kernel"
BOARD_TOOLS = GCC.split()[0], QEMU.split()[0]
MINGW = "x86_64-w64-mingw32-gcc"


def on_board(folder, *program):
    require(*BOARD_TOOLS)
    start = ["-nostartfiles", "-T", BOARD / "board.ld", BOARD / "start.c"]
    run(*GCC.split(), *STRICT, "-I.", *start, *program, "libnet.a", "-lm", "-o", "a", cwd=folder)
    return run("timeout", "60", *QEMU.split(), folder / "a")


@contextlib.contextmanager
def windows(prefix):
    """Give a function that starts a program in a folder, and returns what it printed."""
    require("wine", "wineserver", MINGW)
    environment = os.environ | {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all"}
    environment |= {"WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe=d"}

    def start(program, folder):
        """The program looks for DLLs in the folder. Wine's own servers would hold a pipe open."""
        with (prefix / "output").open("w+") as output:
            streams = {"stdout": output, "stderr": subprocess.STDOUT}
            command = ["wine", program]
            done = subprocess.run(command, cwd=folder, env=environment, timeout=300, **streams)
            output.seek(0)
            text = output.read()
        assert done.returncode == 0, text
        return text

    subprocess.run(["wine", "wineboot"], env=environment, stderr=subprocess.DEVNULL)
    try:
        yield start
    finally:
        subprocess.run(["wineserver", "-k"], env=environment)
        subprocess.run(["wineserver", "-w"], env=environment)
        shutil.rmtree(prefix)
