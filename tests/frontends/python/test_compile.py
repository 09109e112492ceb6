"""`compile`: its inputs and outputs, state, arrays, other models, and what it refuses."""

import itertools
import math

import numba
import numpy as np
import pytest

import tensorarray
from tensorarray import ModelError, TensorArray, map_fn, scan, translation, unstack
from tests.support.functions import assert_compiles, assert_same_result, floats, integers
from tests.support.onnx import parse
from tests.support.processes import run_python

ROWS = {"xs": "float64[?, 3]"}
CALLS = [(floats(length, 3),) for length in (1, 2, 9)]
W = floats(3, 3)


def readme(xs):
    h, states = np.zeros(3), TensorArray()
    for x in unstack(xs):
        h = np.tanh(x @ W + h)
        states = states.append(h)
    return states.stack()


def fixed_size(xs):
    out = TensorArray(np.float32, size=len(xs) + 1)
    for i in range(len(xs)):
        before = out.read(i) if i > 0 else 0
        out = out.write(i + 1, xs[i] + before)
    return out.stack(), out.gather([1, 0]), out[-1], out.size()


def window(xs):
    recent, means = TensorArray(maxlen=3), TensorArray()
    for x in xs:
        recent = recent.append(x)
        means = means.append(recent.stack().mean())
    return means.get_data(), recent


def ragged(xs):
    rows = map_fn(lambda x: np.arange(1 + int(x[0] > 0) + int(x[1] > 0)), xs)
    parts = tensorarray.split(xs, [1, len(xs) - 1])
    return rows.pad(-1), rows.pad(shape=[4], side="left"), rows.offsets(), rows.concat(), parts[1]


def like_its_stack(xs):
    a = TensorArray()
    for x in xs:
        a = a.append(np.outer(x, x))
    sizes = np.array([*a.shape, a.ndim, a.nbytes, np.size(a)])
    found = np.array([a[0] in a, a[0] + 1 in a, xs[0] in a, a[-1, 1, 2] in a, 7.5 in a])
    return sizes, found, a[-1, 1], a[0, :, [2, 0]], a[:, [1, 1]], a[..., 0], a[None], a[1:, None, 2]


def ragged_by_element(xs):
    rows = map_fn(lambda x: np.arange(1 + int(x[0] > 0) + int(x[1] > 0)), xs)
    last = np.array([rows[t, -1] for t in range(rows.shape[0])])
    return last, np.array([rows.nbytes, rows.ndim]), np.array([2 in rows, np.arange(2) in rows])


def read_before_it_is_written(xs):
    history = TensorArray()
    for t, x in enumerate(xs):
        history = history.append(x + history.stack().mean(0) if t else x)
    return history


def records(xs):
    log = TensorArray()
    for t, x in enumerate(xs):
        log = log.append({"step": t, "sum": x + log[-1]["sum"] if len(log) else x})
    return log.stack()["sum"], log.read(len(log) - 1)["step"], log[::2].stack()["step"]


def edited(xs):
    a = TensorArray().extend(xs).insert(1, xs[0] * 2).scatter([0], xs[-1:]).erase(0)
    rest, last = a.append(xs[0]).pop()
    chosen = a[np.arange(len(a)) % 2 == 0]
    return tensorarray.stack(rest.resize(len(xs) + 2), 1), last, a[::-1].stack(), chosen.stack()


def scanned(xs):
    def step(carry, pair):
        (h, count), (x, k) = carry, pair
        return (h @ W / 3 + x, count + 1), (h.sum() * k, None, x)

    return scan(step, (np.ones(3), 0), (xs, np.arange(len(xs))), reverse=True)


@pytest.mark.parametrize(
    "function",
    [
        readme,
        fixed_size,
        window,
        ragged,
        read_before_it_is_written,
        records,
        edited,
        scanned,
        like_its_stack,
        ragged_by_element,
    ],
)
def test_tensor_arrays(function):
    assert_compiles(function, ROWS, CALLS)


def test_a_loop_stays_a_loop_and_may_take_no_step():
    model = tensorarray.compile(readme, ROWS)
    assert model(np.ones((0, 3))).shape == (0, 3)
    assert_same_result(model(floats(3000, 3)), readme(floats(3000, 3)))


def test_compiling_may_be_the_first_use_of_the_array():
    """What that use sets up in this library must not be undone with the user's changes."""
    code = """
    from tests.frontends.python.test_compile import ROWS, W, readme, tensorarray
    print(tensorarray.compile(readme, ROWS)(W).shape == readme(W).shape)
    """
    assert run_python(code) == ["True"]


def test_an_njit_function_is_taken_by_its_source():
    @numba.njit
    def half(x):
        return x / 2

    @numba.njit
    def total(xs):
        out = np.empty(len(xs))
        for i in numba.prange(len(xs)):
            out[i] = half(xs[i, 0])
        return out

    np.testing.assert_allclose(tensorarray.compile(total, ROWS)(W), W[:, 0] / 2)


def test_nested_inputs_and_python_numbers():
    def f(pair, count: int, **named):
        x, y = pair
        return {"sum": (x + y)[:count] * 2.5 * count, "rest": (named["z"]["k"], None)}

    inputs = {"pair": ((None,), (None,)), "count": (), "z": {"k": "int32[2]"}}
    model, x = tensorarray.compile(f, inputs), floats(4, dtype=np.float32)
    arguments = (x, x), 3, {"k": np.array([1, 2], np.int32)}
    result = model(*arguments)
    assert_same_result(result["sum"], f(*arguments[:2], z=arguments[2])["sum"])
    assert model.outputs == ("sum", "rest.0")


class Smoother:
    def __init__(self):
        self.last, self.count, self.history, self.sums = None, 0, [], {"all": np.zeros(3)}

    def __call__(self, xs):
        self.count += len(xs)
        self.sums["all"] += xs.sum(0)
        self.history.append(xs[0])
        self.unread = xs * 2
        self.last = xs[-1] if self.last is None else (self.last + xs[-1]) / 2
        return self.last, self.sums["all"] / self.count, np.stack(self.history)


@pytest.mark.parametrize("jit", [False, True])
def test_what_a_call_changes_is_state(jit):
    source, oracle = Smoother(), Smoother()
    model = tensorarray.compile(source, ROWS, jit=jit)
    assert (source.last, source.count, source.history) == (None, 0, [])
    assert not source.sums["all"].any() and not hasattr(source, "unread")
    for (xs,) in CALLS * 2:
        assert_same_result(model(xs), oracle(xs))
    assert {"last", "count", "sums_all"} <= model.state.keys() and "unread" not in model.state
    model.reset()
    assert_same_result(model(W), Smoother()(W))


def test_models_are_inlined_with_their_state(tmp_path):
    def counting():
        seen = np.zeros(1)

        def count(x):
            seen[0] += x.sum()
            return seen * 1

        return tensorarray.compile(count, {"x": "float64[3]"})

    text = (
        "g (float[N,3] x) => (float[N,3] y, float z) { y = Tanh(x) z = ReduceMax<keepdims=0>(x) }"
    )
    encoder = tensorarray.load(parse(text))

    def pipeline(counter):
        def run(xs):
            ys, largest = encoder(xs)
            if largest > 1.5:
                counter.reset()
            return np.array([counter(x=y)[0] for y in ys])

        return run

    inner = counting()
    inner(W[0])
    model, oracle = tensorarray.compile(pipeline(inner), ROWS), pipeline(inner.clone())
    np.testing.assert_allclose(next(iter(inner.state.values())), [W[0].sum()])
    for (xs,) in CALLS * 2:
        np.testing.assert_allclose(model(xs), oracle(xs), 1e-5)
    tensorarray.convert(model, tmp_path / "whole")
    np.testing.assert_allclose(tensorarray.load(tmp_path / "whole", trust=True)(W), oracle(W), 1e-5)


def test_a_script_may_name_a_model(tmp_path):
    (tmp_path / "own.py").write_text(
        "import tensorarray\nmodel = tensorarray.compile(lambda x: x.cumsum(), {'x': (None,)})\n"
    )
    tensorarray.convert(f"{tmp_path}/own.py:model", tmp_path / "sums", trust=True)
    assert tensorarray.load(tmp_path / "sums", trust=True)([1, 2]).tolist() == [1, 3]


def test_a_path_of_its_own_for_one_step():
    def f(xs):
        rows = xs[0] if len(xs) == 1 else xs
        return np.atleast_2d(np.cumsum(rows, 0))

    assert_compiles(f, ROWS, CALLS)


def test_an_error_that_the_data_decides_is_raised_by_the_model():
    def f(xs):
        if xs.max() > 100:
            raise ValueError("too loud")
        return xs.sum() + 1 / (len(xs) - 17)

    model = tensorarray.compile(f, ROWS)
    with pytest.raises(ModelError, match=r"ValueError: too loud \(at test_compile.py:\d+"):
        model(W + 200)
    with pytest.raises(ModelError, match="division by zero"):
        model(floats(17, 3))


def integer_arithmetic(kind: int, a: int, b: int):
    if kind < 4:
        return a + b if kind == 0 else a - b if kind == 1 else a * b if kind == 2 else a // b
    if kind < 8:
        return -a if kind == 4 else abs(a) if kind == 5 else a**b if kind == 6 else a << b
    return a + 1 if kind == 8 else (a * 6364136223846793005 + (a << 40) ^ b) % 2**32


@pytest.mark.parametrize("jit", [True, False])
def test_a_python_integer_is_exact_or_an_error(jit):
    model = tensorarray.compile(integer_arithmetic, dict.fromkeys(["kind", "a", "b"], ()), jit=jit)
    small, large = [-1, 1, 2, 3, 39, 40, 62, 63, 64, 2000], [-(2**63), 2**32, 2**62, 2**63 - 1]
    for kind, a, b in itertools.product(range(10), [0, -2, *small, *large], [*small, *large]):
        if kind in (6, 7) and b > 2000:
            continue
        expected = None if kind in (6, 7) and b < 0 else integer_arithmetic(kind, a, b)
        if expected is not None and -(2**63) <= expected < 2**63:
            assert model(kind, a, b) == expected
        else:
            with pytest.raises(ModelError, match=r"(64 bits|negative) at test_compile\.py"):
                model(kind, a, b)


def test_where_python_has_no_real_answer_the_call_is_an_error():
    def undefined(a: float, b: float, c: float):
        return math.acos(a) + math.exp(b) + c**-0.5

    model = tensorarray.compile(undefined, dict.fromkeys("abc", ()), jit=False)
    assert model(0.5, -math.inf, 4) == pytest.approx(undefined(0.5, -math.inf, 4))
    for call in [(2, 0, 1), (0, 1000, 1), (0, 0, -1), (0, 0, 0)]:
        with pytest.raises(ModelError, match="math domain or range error"):
            model(*call)


def test_totals_are_checked_for_overflow_but_indices_and_counters_are_not():
    def count(xs):
        at = found = 0
        while at < len(xs) - 1:
            for k in range(1, len(xs)):
                if xs[(at + k) % len(xs)] > 0:
                    found = k - 1
            at += 2
        return found

    def product(xs):
        total = 1
        for k in range(len(xs)):
            total *= k + 1
        return total

    assert (
        "64 bits" not in tensorarray.inspect(tensorarray.compile(count, {"xs": (None,)})).listing()
    )
    factorial = tensorarray.compile(product, {"xs": (None,)})
    assert factorial(np.ones(20)) == math.factorial(20)
    with pytest.raises(ModelError, match="does not fit in 64 bits"):
        factorial(np.ones(21))


def test_a_variable_that_no_step_has_set_is_an_error():
    def f(xs):
        for x in xs:
            last = x
        return last

    with pytest.raises(ModelError, match="`last` is used"):
        tensorarray.compile(f, ROWS)(np.ones((0, 3)))


def text_from_data(xs):
    return len("abc"[: xs.argmax()])


def counted_in_a_dict(xs):
    counts = {}
    counts[xs.argmax()] = 1
    return len(counts)


def unknown_function(xs):
    return np.linalg.eig(xs.T @ xs)[0]


def two_ranks(xs):
    y = xs if xs.sum() > 0 else xs[0]
    return y.sum(0)


def stale_alias(xs):
    h, rows = np.zeros(3), []
    for x in xs:
        h += x
        rows.append(h)
    return np.stack(rows)


def one_of_two_lists(xs):
    high, low = [0.0], [0.0]
    for x in xs[:, 0]:
        (high if x > 1000 else low).append(x)
    return len(high)


def recursion(xs):
    return xs[0] if len(xs) == 1 else recursion(xs[1:])


def swallowed(xs):
    try:
        return np.linalg.eig(xs)[0]
    except Exception:
        return xs


def wrong_shapes(xs):
    return xs @ np.ones(4)


@pytest.mark.parametrize(
    ("function", "reason", "line"),
    [
        (text_from_data, "known only at run time", "return len"),
        (counted_in_a_dict, "known only at run time", "xs.argmax"),
        (unknown_function, "`eig` of numpy is not supported", "np.linalg.eig"),
        (two_ranks, "one type, dtype and rank", r"y.sum\(0\)"),
        (stale_alias, "also read through a list", "rows"),
        (one_of_two_lists, "under its own name", "append"),
        (recursion, "write a loop|nest deeper", "recursion"),
        (swallowed, "`eig` of numpy", "np.linalg.eig"),
        (wrong_shapes, "inner dims must match", "xs @ np.ones"),
    ],
)
def test_a_refusal_shows_the_users_line(function, reason, line):
    with pytest.raises(ModelError, match=reason) as caught:
        tensorarray.compile(function, ROWS)
    caught.match(rf'test_compile.py", line \d+\n.*{line}')


def test_a_function_without_source_works_or_is_told_why_not():
    scope = {"np": np}
    exec("def f(xs): return np.tanh(xs[1:] * 2).sum(0)\ndef g(xs): return [x for x in xs]", scope)
    assert_compiles(scope["f"], ROWS, CALLS)
    with pytest.raises(ModelError, match="no source that Python can find"):
        tensorarray.compile(scope["g"], ROWS)


def test_what_the_trace_cannot_see_is_found_by_the_comparison():
    ticks = iter(range(1000))
    with pytest.raises(ModelError, match="but the source's is"):
        tensorarray.compile(lambda xs: xs + next(ticks), ROWS)


def test_a_difference_does_not_pass_because_numpy_is_slow_to_look_into_it(monkeypatch):
    monkeypatch.setattr(translation, "BRIEF", translation.BRIEF._replace(most=0))
    ticks = iter(range(1000))
    with pytest.raises(ModelError, match="but the source's is"):
        tensorarray.compile(lambda xs: sum(xs) + next(ticks), ROWS, example={"xs": floats(5, 3)})


def test_no_output_is_lost_to_another_of_its_name():
    with pytest.raises(ModelError, match="two outputs have one name"):
        tensorarray.compile(lambda xs: {"a.b": xs, "a": {"b": -xs}}, ROWS)


def test_a_number_with_a_default_may_be_left_out():
    def scaled(x, gain: float = 2.0):
        return x * gain

    model = tensorarray.compile(scaled, {"x": (1,), "gain": ()}, jit=False)
    assert (model([3])[0], model([3], 5)[0]) == (6, 15)


def test_viterbi():
    def viterbi(scores, moves):
        best, back = scores[0], np.zeros(scores.shape, np.int64)
        for t in range(1, len(scores)):
            paths = best[:, None] + moves
            back[t], best = paths.argmax(0), paths.max(0) + scores[t]
        path = [best.argmax()]
        for t in range(len(scores) - 1, 0, -1):
            path.append(back[t, path[-1]])
        return np.array(path[::-1])

    inputs = {"scores": "float64[?, 5]", "moves": "float64[5, 5]"}
    assert_compiles(viterbi, inputs, [(floats(n, 5), floats(5, 5)) for n in (1, 2, 40)])


def test_edit_distance_with_rows_that_change_places():
    def distance(a, b):
        above, row = np.arange(len(b) + 1), np.zeros(len(b) + 1, np.int64)
        for i, x in enumerate(a):
            row[0] = i + 1
            for j, y in enumerate(b):
                row[j + 1] = min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1)
            above, row = row, above
        return above[-1]

    calls = [(integers(3, n), integers(3, m, seed=1)) for n, m in ((0, 2), (3, 0), (7, 9))]
    assert_compiles(distance, {"a": "int64[?]", "b": "int64[?]"}, calls)
