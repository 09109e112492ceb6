"""Arrays in `.npy` files, against NumPy's own reader and a list."""

import errno
import gzip
import os
import pickle
import random
import shutil
import subprocess
import sys
import textwrap

import numba
import numpy as np
import pytest
from numpy.lib import format as npy
from numpy.testing import assert_array_equal

from tensorarray import (
    DTypeError,
    FileError,
    ModelError,
    OutOfRangeError,
    ShapeError,
    TensorArray,
    compile,
    from_file,
    unstack,
)
from tests.support.processes import ENVIRONMENT, run_python
from tests.support.tools import needs_linux

pytestmark = pytest.mark.filterwarnings("ignore::tensorarray.DroppedWriteWarning")
SOAK = int(os.environ.get("TENSORARRAY_SOAK", "0"))
PRELUDE = "import os, numpy as np\nfrom tensorarray import *\npath = os.environ['LOG']\n"
ROWS = np.arange(12.0).reshape(4, 3)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lóg 1.npy"


def appended(array, rows):
    for row in rows:
        array = array.append(row)
    return array


compiled = numba.njit(appended, nogil=True)


@pytest.mark.parametrize("append", [appended, compiled, TensorArray.extend])
@pytest.mark.parametrize("shape", [(70_000,), (3000, 500), (3, 400_000), (5, 0), (1, 2, 2)])
def test_the_file_is_what_numpy_would_save(path, append, shape):
    rows = np.random.default_rng(0).random(shape)
    log = append(TensorArray(file=path), rows)
    view = log.stack(copy=False)
    log = append(log, rows)
    log.flush()
    assert_array_equal(np.load(path), np.concatenate([rows, rows]), strict=True)
    assert_array_equal(log.stack(), np.load(path))
    del log
    assert_array_equal(view, rows)
    del view
    np.save(path.with_name("same"), np.concatenate([rows, rows]))
    assert path.read_bytes() == path.with_name("same.npy").read_bytes()


def test_records_go_on_in_compiled_code_after_a_reopening(path):
    @numba.njit
    def more(log):
        for n in range(2):
            log = log.append((n > 0, np.full(2, n)))
            log.flush()
        log.close()

    TensorArray(file=path).extend({"fini": [True], "温度": [[7, 8]]})
    more(from_file(path, append=True))
    assert from_file(path)["温度"].stack().tolist() == [[7, 8], [0, 0], [1, 1]]
    assert np.load(path)["fini"].tolist() == [True, False, True]
    assert from_file(path).dtype.isalignedstruct


@pytest.mark.parametrize(
    ("options", "shape"),
    [({}, (0,)), ({"dtype": "f4"}, (0,)), ({"dtype": "f4", "element_shape": [3]}, (0, 3))],
)
def test_a_file_that_stayed_empty_can_be_resumed(path, options, shape):
    TensorArray(file=path, **options).flush()
    assert np.load(path).shape == from_file(path).shape == shape
    from_file(path, append=True).extend(ROWS)
    assert_array_equal(np.load(path), ROWS.astype(options.get("dtype", "f8")), strict=True)


def test_any_other_change_leaves_the_file_alone(path):
    log = TensorArray(file=path).extend(ROWS)
    older, log = log, log.append(ROWS[0])
    row, listed = -ROWS[1], [*ROWS, ROWS[0]]
    for changed, expected in [
        (log.write(0, row), [row, *listed[1:]]),
        (log.write(6, row), [*listed, 0 * row, row]),
        (log.insert(0, row), [row, *listed]),
        (log.scatter([5, 0], [row, row]), [row, *listed[1:], row]),
        (log.erase(0).append(row), [*listed[1:], row]),
        (log.pop()[0].append(row), [*ROWS, row]),
        (log.resize(6).write(5, row), [*listed, row]),
        (log[:2], ROWS[:2]),
        (log.unstack(ROWS), ROWS),
        (older.append(row), [*ROWS, row]),
        (compiled(older, -ROWS), [*ROWS, *-ROWS]),
        (from_file(path).append(row), [row]),
    ]:
        assert_array_equal(changed, expected)
        with pytest.raises(FileError, match="no longer in its file"):
            changed.flush()
    with pytest.raises(FileError, match="no longer in its file"):
        older.append(row).close()
    pickle.loads(pickle.dumps(log)).append(row).flush()
    log.flush(), older.flush()
    assert_array_equal(np.load(path), listed)


def test_a_change_that_fails_changes_nothing(path):
    log = TensorArray(file=path, element_shape=[None])
    for _ in range(2):
        view = log.stack() if len(log) else None
        for bad in ([*ROWS, [1.0]], TensorArray().split(ROWS.ravel(), [3, 3, 6])):
            with pytest.raises(ShapeError, match="elements of a file have one shape"):
                log.extend(bad)
        log = log.append(ROWS[3])
        log.flush()
    assert_array_equal(np.load(path), ROWS[[3, 3]])
    assert_array_equal(view, ROWS[3:])


def test_rejected_trials_in_compiled_code_stay_out_of_the_file(path):
    @numba.njit
    def chain(log):
        log = log.append(np.full(9000, 0))
        for n in range(1, 300):
            is_rejected = log.append(np.full(9000, -n))[-1][0] % 3 > 0
            log = log.append(log[-1]) if is_rejected else log.append(np.full(9000, n))
        log.flush()

    chain(TensorArray(file=path))
    assert_array_equal(np.load(path)[:, -1], np.arange(300) // 3 * 3)


def test_the_rows_before_an_error_in_compiled_code_are_saved(path):
    @numba.njit
    def failing(log):
        for n in range(1000, -1, -1):
            log = log.append(n + 0 // n)

    log = TensorArray(file=path)
    with pytest.raises(ZeroDivisionError):
        failing(log)
    log.close()
    assert_array_equal(np.load(path), range(1000, 0, -1))


def test_an_existing_file_is_never_overwritten(path):
    path.write_bytes(b"")
    with pytest.raises(FileExistsError, match="append=True"):
        TensorArray(file=path)
    with open(path, "wb") as file:
        np.save(file, ROWS), np.save(file, ROWS)
    before = path.read_bytes()
    with pytest.raises(FileError, match="a second array"):
        from_file(path, append=True)
    assert path.read_bytes() == before


def test_what_a_file_cannot_hold(path):
    for options in ({"size": 2}, {"maxlen": 2}, {"dynamic_size": False}):
        with pytest.raises(OutOfRangeError, match="only grows"):
            TensorArray(file=path, **options)
    for dtype in ("bfloat16", str):
        with pytest.raises(DTypeError, match="file"):
            TensorArray(dtype, file=path)
    with pytest.raises(DTypeError, match="must be a path"):
        TensorArray(file=3)
    with pytest.raises(DTypeError, match="fixed width"):
        TensorArray(file=path).append("text")
    with pytest.raises(numba.TypingError, match="opens no file"):
        numba.njit(lambda: TensorArray(file="x.npy"))()
    for opened in (from_file, lambda x: from_file(x, append=True)):
        with pytest.raises(FileNotFoundError):
            opened(path.with_name("absent.npy"))


def test_a_model_does_not_drop_the_writes_to_a_file(path):
    log = TensorArray(file=path).append(ROWS[0])

    def creating(x):
        return TensorArray(file=path.with_name("new.npy")).append(x).stack()

    def appending(x):
        return log.append(x).stack()

    for function in (creating, appending):
        with pytest.raises(ModelError, match="cannot write to an array's file"):
            compile(function, {"x": "float64[3]"}, jit=False)
    assert os.listdir(path.parent) == [path.name]


def test_one_writer_at_a_time(path):
    log = compiled(TensorArray(file=path), ROWS)
    with pytest.raises(FileError, match="another writer"):
        from_file(path, append=True)
    code = "try: from_file(path, append=True)\nexcept OSError as error: print(error)"
    assert "writer" in run_python(code, PRELUDE, LOG=str(path))
    log.close(), log.close(), log.flush()
    for append in (appended, compiled):
        with pytest.raises(FileError, match="was closed"):
            append(log, ROWS)
    assert_array_equal(from_file(path, append=True).extend(log), [*ROWS, *ROWS])


def saved_as(version):
    def save(path, rows):
        with open(path, "wb") as file:
            npy.write_array(file, rows, version)

    return save


def tightly(path, rows):
    """As other programs do, with a header that is padded to 16 bytes."""
    text = f"{{'descr': '<f8', 'fortran_order': False, 'shape': {rows.shape}, }}".ljust(69) + "\n"
    path.write_bytes(npy.magic(1, 0) + bytes([len(text), 0]) + text.encode() + rows.tobytes())


@pytest.mark.parametrize(
    "save",
    [
        *map(saved_as, [(1, 0), (2, 0), (3, 0)]),
        tightly,
        lambda path, rows: np.save(path, rows.astype(">f8")),
        lambda path, rows: (np.save(path, rows), path.write_bytes(path.read_bytes() + b"torn")),
    ],
)
def test_files_as_they_are_saved(path, save):
    save(path, ROWS)
    assert_array_equal(compiled(TensorArray(), from_file(path)).stack(), ROWS, strict=True)
    log = from_file(path, append=True).extend(ROWS).append([1, 2, 3])
    log.flush()
    for result in (np.load(path), log, pickle.loads(pickle.dumps(log))):
        assert_array_equal(result, [*ROWS, *ROWS, [1, 2, 3]])


@pytest.mark.parametrize(
    "rows",
    [
        np.array(["a", "bc"]),
        np.array([[1, 2]], "M8[s]"),
        np.array([(1, 2.5)], [("a", ">i2"), ("b", "<f4")]),
        np.zeros(2, [(f"field {n}", "i1") for n in range(6000)]),
        np.asfortranarray(ROWS[:, :1]),
        np.zeros((0, 3), np.float16),
    ],
    ids=lambda rows: str(rows.dtype)[:12],
)
@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_any_dtype_is_read(path, rows):
    np.save(path, rows)
    assert from_file(path).stack().tolist() == rows.tolist()


def test_a_header_with_no_room_for_another_digit(path):
    text = b"{'descr': '|i1', 'fortran_order': False, 'shape': (9,), }\n"
    path.write_bytes(npy.magic(1, 0) + bytes([len(text), 0]) + text + bytes(9))
    with pytest.raises(FileError, match="no room"):
        from_file(path, append=True).append(1)
    assert len(np.load(path)) == 9


def cut_to(length):
    return lambda path: (np.save(path, ROWS), os.truncate(path, length))


@pytest.mark.parametrize("append", [False, True])
@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda path: np.save(path, ROWS.T), "Fortran order"),
        (lambda path: np.save(path, np.array([{}])), "pickled"),
        (lambda path: path.write_bytes(pickle.dumps(ROWS)), "a pickle"),
        (lambda path: path.write_bytes(gzip.compress(b"1")), "gzip"),
        (lambda path: path.write_text("1,2,3"), "not a .npy"),
        (lambda path: path.write_bytes(npy.magic(9, 0) + bytes(99)), "version"),
        (lambda path: path.write_bytes(npy.magic(1, 0) + b"\3\0{'\n"), "damaged header"),
        (lambda path: np.save(path, 1.0), "must hold rows"),
        *((cut_to(length), "cut off") for length in (0, 4, 50, 128, 223)),
    ],
)
def test_a_file_that_cannot_be_mapped_names_the_cause(path, save, cause, append):
    save(path)
    before = path.read_bytes()
    with pytest.raises(FileError, match=cause):
        from_file(path, append=append)
    assert path.read_bytes() == before


def said_by(code, path):
    """Return all that a program prints, up to its exit."""
    command, variables = [sys.executable, "-c", PRELUDE + code], ENVIRONMENT | {"LOG": str(path)}
    return subprocess.check_output(command, env=variables, stderr=subprocess.STDOUT)


def test_a_normal_exit_saves_every_file(path):
    code = """
    import threading
    log = TensorArray(file=path).extend(range(5))
    threading.Thread(target=lambda kept: threading.Event().wait(), args=[log], daemon=True).start()
    """
    code = textwrap.dedent(code) + "np.kept = TensorArray(file=path + '2').append(1)"
    assert not said_by(code, path)
    assert (np.load(path).tolist(), np.load(f"{path}2").tolist()) == ([*range(5)], [1])


@pytest.mark.parametrize(
    ("change", "is_reported"),
    [
        ("trial = log.append(9); log = log.append(5); del trial", True),
        ("np.kept = log.append(9); log = log.append(5)", True),
        ("log = log.write(0, 9).append(5)", True),
        ("copy = log.write(0, 9); log.flush()", False),
        ("copy = log.write(0, 9); log.close()", False),
        ("parts = log[[0, 2]].append(9), log[2:].append(9)", False),
    ],
)
def test_an_array_does_not_leave_its_file_unnoticed(path, change, is_reported):
    said = said_by(f"log = TensorArray(file=path).extend(range(5)); {change}", path)
    assert said.count(b"copy in memory, which is not saved") == is_reported
    assert np.load(path)[:5].tolist() == [*range(5)]


@needs_linux
def test_a_forked_child_reads_but_does_not_write(path):
    code = """
    import multiprocessing
    log = TensorArray(file=path).extend(range(5))

    def child():
        global own
        own = TensorArray(file=path + "2").extend(log)
        try:
            log.append(9)
        except FileError as error:
            print("parent" in str(error), flush=True)

    worker = multiprocessing.get_context("fork").Process(target=child)
    worker.start(), worker.join()
    log = log.append(5)
    print(*np.load(path + "2"))
    """
    assert run_python(code, PRELUDE, LOG=str(path)) == ["True", *"01234"]
    assert np.load(path).tolist() == [*range(6)]


@needs_linux
def test_a_file_outgrows_memory(path):
    code = """
    import resource
    def own_memory():
        return 1024 * int(open("/proc/self/status").read().split("VmData:")[1].split()[0])

    log = TensorArray(file=path).append(np.zeros(1024))
    resource.setrlimit(resource.RLIMIT_DATA, (own_memory() + 2**25,) * 2)
    for n in range(1, 2**14):
        log = log.append(np.full(1024, n))
    log.close()
    log = from_file(path, append=True).append(np.zeros(1024))
    print(log.stack()[:, -1].sum() == sum(range(2**14)))
    try:
        log.write(0, log[1])
    except MemoryError:
        print("refused")
    """
    assert run_python(code, PRELUDE, LOG=str(path)) == ["True", "refused"]


@needs_linux
def test_a_copy_larger_than_the_memory_is_refused(path):
    rows = os.sysconf("SC_PHYS_PAGES") * 4
    npy.open_memmap(path, "w+", np.uint8, (rows, os.sysconf("SC_PAGESIZE")))  # It is sparse.
    with pytest.raises(MemoryError, match="append=True"):
        from_file(path).append(from_file(path)[-1])


FILL = """
import errno, numba
def fill(log, flushed):
    while True:
        log = log.append(np.full(300, len(log)))
        if len(log) % 700 == 0:
            log.flush()
            flushed[0] = len(log)

for name, run in [("python", fill), ("compiled", numba.njit(fill))]:
    log, flushed = TensorArray(file=path + name), np.zeros(1, int)
    try:
        run(log, flushed)
    except OSError as error:
        rows = np.load(path + name)
        print(error.errno, error.filename == path + name, 0 < flushed[0] <= len(rows))
    try:
        log.close()
    except OSError:
        rows = np.load(path + name)
    print((rows == np.arange(len(rows))[:, None]).all())
    os.truncate(path + name, 0)
"""


@needs_linux
def test_a_file_that_may_grow_no_more(path):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000,) * 2)\n"
    words = run_python(FILL, PRELUDE + limit, LOG=str(path))
    assert words == [str(errno.EFBIG), "True", "True", "True"] * 2


@needs_linux
def test_a_full_disk(path):
    mount = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=5m none "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.run([*mount, path.parent, "true"]).returncode:
        pytest.skip("this user cannot mount a small disk")
    command = [*mount, path.parent, sys.executable, "-c", PRELUDE + FILL]
    output = subprocess.check_output(command, env=ENVIRONMENT | {"LOG": str(path)}, text=True)
    assert output.split() == [str(errno.ENOSPC), "True", "True", "True"] * 2


@needs_linux
def test_killed_at_random_moments(path):
    """One parent forks each writer, which takes up the file where the last one was killed."""
    code = f"""
    import mmap, random, signal, time
    flushed, dice = np.frombuffer(mmap.mmap(-1, 8), np.int64), random.Random(0)
    TensorArray().append(np.full(90, 0)).append(np.full(90, 0))
    for round in range({max(SOAK // 10, 40)}):
        if round % 10 == 0:
            os.path.exists(path) and os.remove(path)
            TensorArray(file=path).close()
            flushed[0] = 0
        every = dice.choice([3, 100, 5000])
        if not (child := os.fork()):
            log = from_file(path, append=True)
            while True:
                log = log.append(np.full(90, len(log)))
                if len(log) % every == 0:
                    log.flush()
                    flushed[0] = len(log)
        time.sleep(dice.random() * 0.05)
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        rows = np.load(path)
        assert len(rows) >= flushed[0] and (rows.T == np.arange(len(rows))).all()
        print(len(rows))
    """
    assert max(map(int, run_python(code, PRELUDE, LOG=str(path)))) > 0


def history(path, seed):
    """Rejected trials are taken back while nothing else is alive, and otherwise are not tried."""
    dice, width = random.Random(seed), [1, 3, 700, 9000][seed % 4]
    log, model, flushed, kept = TensorArray(file=path), [], 0, []

    def rows_of(numbers):
        return np.add.outer(np.array(numbers, np.int64), np.arange(width))

    for step in range(30):
        op, new = dice.randrange(12), [*range(1000 * step, 1000 * step + dice.choice([1, 2, 40]))]
        if op < 5 or not model:
            append = [appended, compiled, TensorArray.extend][op % 3]
            log, model = append(log, unstack(rows_of(new)) if op > 2 else rows_of(new)), model + new
        elif op == 5 and not kept:
            assert len(dice.choice([appended, compiled])(log, -rows_of(new))) > len(log)
        elif op == 6:
            log.flush()
            flushed = len(model)
            assert_array_equal(np.load(path), rows_of(model))
        elif op == 7:
            kept.append((dice.choice([log, log.stack(), log[:]]), model))
        elif op == 8:
            at = dice.randrange(len(model))
            kept.append((log.write(at, rows_of([-1])[0]), [*model[:at], -1, *model[at + 1 :]]))
        elif op == 9:
            log.flush(), log.close()
            kept = [(np.asarray(old), expected) for old, expected in kept]
            log, flushed = from_file(path, append=True), len(model)
        elif kept:
            old, expected = kept.pop(dice.randrange(len(kept)))
            if len(expected) < len(model) and isinstance(old, TensorArray):
                old, expected = old.append(rows_of([-2])[0]), [*expected, -2]
            assert_array_equal(old, rows_of(expected))
            del old
        assert np.array_equal(log.stack(), rows_of(model)), (seed, step)
        assert np.array_equal(from_file(path).stack(), rows_of(model[:flushed])) or not flushed
    log.flush()
    del log, kept
    assert_array_equal(np.load(path), rows_of(model))


def test_random_histories(tmp_path):
    for seed in range(SOAK or 40):
        history(path := tmp_path / f"{seed}.npy", seed)
        path.unlink()
