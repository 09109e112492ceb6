"""Imports point one way, and only a front end imports its framework."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "tensorarray"
# A part may import only those on later lines.
LAYERS = """
    __main__
    __init__
    cli prebuild
    timing
    api
    loading
    translation source_cache
    frontends backends
    lowering generation
    transforms
    graph loops
    runtime
    deploy relay
    array
    kernels
    targets
    base
"""
DEPTH = {part: depth for depth, line in enumerate(LAYERS.splitlines()) for part in line.split()}
FRAMEWORKS = {
    "tensorflow": ("frontends.tensorflow",),
    "ai_edge_litert": ("frontends.tensorflow.repair",),
    "onnx": ("frontends.onnx",),
    "onnxruntime": ("frontends.onnx",),
    "torch": ("frontends.torch",),
    "keras": ("frontends.tensorflow",),
    "tf_keras": ("frontends.tensorflow",),
    "jax": ("frontends.jax",),
    "scipy": (),
}
FILES = {path.relative_to(PACKAGE): path for path in PACKAGE.rglob("*.py")}
FILES |= {path.relative_to(ROOT): path for path in (ROOT / "kernels").rglob("*.py")}
MODULES = {".".join(name.with_suffix("").parts): path for name, path in sorted(FILES.items())}


def statements(tree):
    """Those for the type checker count too."""
    return (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))


def imports(module):
    """Return the library's own modules that `module` imports, and the other packages."""
    own, others = set(), set()
    for node in statements(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            others.update(alias.name.partition(".")[0] for alias in node.names)
        elif not node.level:
            others.add(node.module.partition(".")[0])
        else:
            assert node.level <= module.count(".") + 1
            base = [*module.split(".")[: -node.level], *filter(None, [node.module])]
            for alias in node.names:
                paths = (
                    [*base, alias.name],
                    [*base, alias.name, "__init__"],
                    base,
                    [*base, "__init__"],
                )
                own.add(next(name for name in map(".".join, paths) if name in MODULES))
    return own, others


@pytest.mark.parametrize("module", MODULES)
def test_a_module_imports_only_what_is_below_it(module):
    own, others = imports(module)
    part = module.partition(".")[0]
    for other in {name.partition(".")[0] for name in own} - {part}:
        assert DEPTH[other] > DEPTH[part], f"{module} imports {other}"
    assert "tensorarray" not in others
    for framework in others & set(FRAMEWORKS):
        assert module.startswith(FRAMEWORKS[framework]), f"{module} imports {framework}"


PUBLIC = re.compile(r"numba(\.(extending|types|config)(\.\w+)?)?|llvmlite(\.(ir|binding)(\.\w+)?)?")


def test_one_module_imports_the_private_modules_of_numba_and_llvmlite():
    def imported(path):
        for node in statements(ast.parse(path.read_text())):
            parent = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            if not getattr(node, "level", 0):
                yield from (parent + alias.name for alias in node.names)

    def is_private(name):
        is_theirs = name.partition(".")[0] in ("numba", "llvmlite")
        return is_theirs and (name.endswith(".ffi") or not PUBLIC.fullmatch(name))

    users = {name for name, path in MODULES.items() if any(map(is_private, imported(path)))}
    assert users == {"kernels.internals"}


def test_no_modules_import_each_other_in_a_ring():
    order = graphlib.TopologicalSorter({module: imports(module)[0] for module in MODULES})
    assert set(order.static_order()) == set(MODULES)


def test_nothing_between_an_op_and_its_loop_form_is_untyped():
    for name, path in MODULES.items():
        if name.startswith(("loops.", "lowering.")):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            assert "Any" not in {getattr(x, key, 0) for x in nodes for key in ("name", "attr")}, (
                name
            )


SYSTEM_NAMES = re.compile(
    r"""["@]pthread_|madvise|MADV_|clock_gettime|sched_|sysconf\b|at_?fork|getpid|fcntl|renameat"""
    r"""|CDLL|cdll|(init|fini)_array|libc\.so|sys\.platform|os\.name\b|platform\.(machine|system)"""
    r"""|external\("(?!Py)"""
)


def test_one_module_makes_every_system_call():
    """`targets` names the systems, and an export's Python package cannot import the library."""
    naming = {name for name, path in MODULES.items() if SYSTEM_NAMES.search(path.read_text())}
    naming = {name for name in naming if ".systems." not in name}
    assert naming == {"kernels.system", "targets.__init__", "backends.library.package"}
