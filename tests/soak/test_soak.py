"""Each kind of random case, against its source: as NumPy, as machine code, and on every target."""

import contextlib
import functools

import pytest

from tensorarray import ModelError
from tests.soak import COUNT
from tests.soak.filters import signal_filter
from tests.soak.machines import LIBRARIES, in_a_library, in_process
from tests.soak.networks import network
from tests.soak.programs import program
from tests.support.emulators import windows
from tests.support.libraries import needs_cc

KINDS = [network, signal_filter, program]


def assert_right(case, follow):
    print(case.source.doc_string)
    if not case.script:
        pytest.skip("the source takes none of the inputs")
    try:
        answers = follow(case)
    except ModelError as error:
        # A stream may be refused for what its source does on a very short clip.
        if "a clip this short" in str(error) or (
            case.may_refuse and type(error).__name__ != "Mismatch"
        ):
            pytest.skip(f"refused: {error}")
        raise
    case.check(answers)


@pytest.mark.parametrize("make", KINDS)
@pytest.mark.parametrize("seed", range(COUNT or 8))
def test_in_this_process(make, seed):
    assert_right(make(seed), functools.partial(in_process, jit=seed % 4 == 0))


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda: stack.enter_context(windows(tmp_path_factory.mktemp("wine"))))


def exports():
    """A soak exports one case in 25, and the targets take turns."""
    if not COUNT:
        return [(program, 10_000, "wasm32")]
    seeds = range(10_000, 10_000 + max(COUNT // 25, len(LIBRARIES)))
    return [(make, seed, LIBRARIES[seed % len(LIBRARIES)]) for seed in seeds for make in KINDS]


@needs_cc
@pytest.mark.parametrize(("make", "seed", "target"), exports())
def test_in_a_library(make, seed, target, tmp_path, wine):
    case = make(seed, is_bounded=target == "cortex-m4")
    assert_right(case, lambda case: in_a_library(target, case, tmp_path, wine))
