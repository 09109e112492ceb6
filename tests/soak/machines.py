"""Each way in which a case can be run here. A way gives an answer for each step of its script."""

import tensorarray
from tensorarray.backends.library.web.node import InNode
from tensorarray.targets import supported_targets
from tests.soak.clips import MAX_PIECE
from tests.support import emulators
from tests.support.compare import assert_native
from tests.support.libraries import STATIC, run
from tests.support.pieces import assert_flat
from tests.support.scripts import DRIVER, Answer, read_answers, write_script
from tests.support.tools import require

LEVELS = [target.name for target in supported_targets()]
LIBRARIES = [*dict.fromkeys([*LEVELS, "aarch64", "armv7", "cortex-m4", "wasm32", "windows"])]
_EMULATED = {
    "aarch64": ("aarch64-linux-gnu", ["qemu-aarch64"]),
    "armv7": ("arm-linux-gnueabihf", ["qemu-arm", "-cpu", "cortex-a9"]),
}


class _InNode(InNode):
    def clone(self):
        return self  # The script that serves it holds one model.


def model_of(case, jit, **options):
    read = tensorarray.compile if callable(case.source) else tensorarray.load
    return read(case.source, jit=jit, **case.options, **options)


def _follow(model, names, script):
    answers = []
    for step in script:
        outputs = {}
        try:
            if step == "clone":
                model = model.clone()
            elif step == "reset":
                model.reset()
            elif step == "flush":
                outputs = model._flush_named()
            else:
                outputs = model.run(dict(zip(names, step)))
        except (tensorarray.TensorArrayError, ValueError, RuntimeError) as error:
            answers.append(Answer([], 1, str(error)))
        else:
            answers.append(Answer([*outputs.values()], 0, ""))
    return answers


def in_process(case, jit):
    model = model_of(case, jit)
    if jit:
        assert_native(model)
    if case.is_flat:
        assert_flat(model)
    return _follow(model, model.inputs, case.script)


def in_a_library(target, case, place, wine):
    """`wine()` gives the function that starts a program for Windows."""
    require("ziglang")
    model, folder, options = model_of(case, False), place / "net", {"targets": target}
    if target == "windows":
        options = {"system": target, "targets": LEVELS[0]}
    elif target == "cortex-m4" and "stream" in case.options:
        options["max_piece"] = MAX_PIECE
    tensorarray.export(model, folder, **options)
    if target == "wasm32":
        require("node")
        return _follow(_InNode(folder), model.inputs, case.script)
    write_script(folder, case.script)
    if target == "cortex-m4":
        printed = emulators.on_board(folder, "-O1", "-ffixed-r9", DRIVER)
    elif target == "windows":
        start = wine()
        run(emulators.MINGW, "-I.", DRIVER, "net.lib", "-o", "a.exe", cwd=folder)
        printed = start(folder / "a.exe", folder)
    else:
        compiler, emulator = "cc", []
        if target not in LEVELS:
            triple, qemu = _EMULATED[target]
            compiler, emulator = f"{triple}-gcc", [*qemu, "-L", f"/usr/{triple}"]
        require(compiler, *emulator[:1])
        run(compiler, "-I.", DRIVER, "libnet.a", *STATIC, "-o", "a", cwd=folder)
        printed = run(*emulator, folder / "a")
    return read_answers(folder, printed)
