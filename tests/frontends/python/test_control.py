"""Python's statements, where the data decides them."""

import contextlib
import functools
import itertools
import math
from collections import deque, namedtuple
from dataclasses import dataclass, field

import numpy as np
import pytest

from tests.support.functions import assert_compiles, floats

CASES = []
W = floats(3, 3) / 2
Pair = namedtuple("Pair", "h c")


def case(function):
    CASES.append(function)
    return function


@case
def running_state(xs):
    h, states = np.zeros(3), []
    for x in xs:
        h = np.tanh(x @ W + h)
        states.append(h)
    return np.stack(states), h


@case
def number_that_becomes_an_array_scalar(xs):
    total = 0
    for x in xs.astype(np.float32):
        total += x[0] * 2
    return total


@case
def number_that_becomes_a_vector(xs):
    total = 0
    for x in xs:
        total = total + x
    return total


@case
def dtype_that_widens_in_the_first_step(xs):
    h = np.zeros(3, np.float32)
    for x in xs:
        h = h * 0.5 + x
    return h


@case
def state_that_starts_as_none(xs):
    h = None
    for x in xs:
        h = x if h is None else np.maximum(h, x)
    return h


@case
def break_continue_and_else(xs):
    count = 0
    for i, x in enumerate(xs):
        if x[0] < 0:
            continue
        if x[1] > 1:
            break
        count += i
    else:
        count = -count
    return count


@case
def return_from_nested_loops(xs):
    for i in range(len(xs)):
        for j in range(3):
            if xs[i, j] > 1.2:
                return i, j
    return -1, -1


@case
def early_returns(xs):
    if len(xs) == 1:
        return xs[0] * 0
    if xs.sum() > 0:
        y = xs[0]
        if y[0] > 0:
            return y
        xs = -xs
    return xs[-1] + 1


@case
def while_with_a_walrus(xs):
    x, steps = np.abs(xs).sum() + 1, 0
    while (half := x / 2) > 0.01:
        x, steps = half, steps + 1
    return x, steps


@case
def while_true(xs):
    i = 0
    while True:
        if i == len(xs) - 1 or xs[i, 0] > 0.5:
            return xs[i]
        i += 1


@case
def found_or_none(xs):
    found = None
    for i in reversed(range(len(xs))):
        if xs[i, 2] > 0.3 and not xs[i, 1] > 1:
            found = i
            break
    return -1 if found is None else found


@case
def comprehensions(xs):
    positive = [x * 2 for x in xs if x[0] > 0]
    cells = [v for x in xs for v in x if -1 < v < 1]
    return len(positive), sum(x.sum() for x in [xs[0], *positive]), np.array([0.5, *cells])


@case
def built_in_folds(xs):
    firsts = [float(x[0]) for x in xs]
    best = max(range(len(xs)), key=lambda i: xs[i, 1])
    return min(firsts), best, any(x > 1 for x in firsts), all(map(math.isfinite, firsts))


@case
def a_list_read_and_changed_in_the_loop(xs):
    history = [xs[0]]
    for x in xs[1:]:
        if x[0] > 0 and len(history) > 1:
            history.pop()
        history.append(history[-1] * 0.5 + x + history[0])
    history[0] = history[-1]
    return np.array(history[::-1]), np.concatenate(history[-2:])


@case
def a_table_in_a_plain_list(xs):
    ways = [0] * (len(xs) + 1)
    ways[0] = 1
    for i in range(1, len(ways)):
        ways[i] = ways[i - 1] + (ways[i - 2] if i > 1 else 0)
    return ways[-1]


@case
def a_list_of_tuples(xs):
    pairs = []
    for i, x in enumerate(xs, 1):
        pairs += [(i, x * i)]
    places, rows = zip(*pairs)
    return np.array(places), np.stack(rows, 1), pairs[len(xs) // 2][1]


@case
def a_list_that_is_rebound(xs):
    rows = []
    for x in xs:
        rows = rows + [x + 1]
    return rows


@case
def a_window(xs):
    recent, means = deque(maxlen=3), []
    for x in xs:
        recent.append(x)
        means.append(np.mean(np.stack(recent), 0))
    return np.stack(means)


@dataclass
class Filter:
    mean: np.ndarray
    seen: int = 0
    notes: dict = field(default_factory=dict)

    def __post_init__(self):
        self.notes["largest"] = -math.inf

    @property
    def weight(self):
        return 1 / self.seen if self.seen else 1.0

    def update(self, x):
        self.seen += 1
        self.mean += (x - self.mean) * self.weight
        if x.max() > self.notes["largest"]:
            self.notes["largest"] = x.max()


@case
def an_object_changed_by_its_methods(xs):
    running = Filter(np.zeros(3))
    for x in xs:
        running.update(x)
    return {"mean": running.mean, "seen": running.seen, "largest": running.notes["largest"]}


@case
def containers_made_anew_at_each_step(xs):
    state = {"pair": Pair(np.zeros(3), np.ones(3)), "step": 0}
    for x in xs:
        h, c = state["pair"]
        state = {"pair": Pair(c + x, h * 0.5), "step": state["step"] + 2}
    return state["pair"].h, state["step"]


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **options):
        return 2 * function(*args, **options)

    return wrapper


@doubled
def clipped(x, *, limit=None):
    limit = limit or 0.5
    return x if x < limit else limit


@case
def decorators_closures_and_contexts(xs):
    calls = 0

    def counted(x):
        nonlocal calls
        if x > 0:
            calls += 1
        return clipped(x)

    with contextlib.nullcontext(functools.partial(counted)) as apply:
        try:
            results = [apply(x[0]) for x in xs]
        finally:
            calls += 100
    return np.array(results), calls


@case
def changes_through_views(xs):
    out = np.zeros((len(xs), 2, 3))
    for t, (x, row) in enumerate(zip(xs, out)):
        row[0] = x
        out[t, 1] += x[::-1]
        out[t][1, 1:] *= 2
        out.T[0, 0, t] -= 1
    return out


@case
def a_long_loop_of_known_length(xs):
    x = xs[0]
    for i in range(100):
        x = np.sin(x) + i % 3
    return x


LAYERS = [np.tanh, np.sin, lambda x: x @ W] * 7


@case
def a_long_loop_that_needs_its_index(xs):
    for i in range(len(LAYERS)):
        xs = LAYERS[i](xs)
    table = sorted(-i for i in range(40))
    return xs + table[0]


@case
def branches_on_sizes(xs):
    assert xs.ndim == 2 and xs.shape[1:] == (3,), f"got {xs.shape}"
    if len(xs) % 2 or len(xs) in (2, 8):
        xs = np.concatenate([xs, xs[-1:]])
    return xs[: math.ceil(len(xs) / 2)], divmod(len(xs), 3)


@case
def a_variable_from_the_step_before(xs):
    gaps = np.zeros(len(xs))
    for t in range(len(xs)):
        if t > 0:
            gaps[t] = np.abs(xs[t] - last).sum()  # noqa: F821
        last = xs[t]
    return gaps, last


@case
def a_name_used_again_for_something_else(xs):
    x = "text"
    for x in xs:
        y = x
    if y[0] > 0:
        x = xs
    else:
        x = 3
    return y


@case
def unpacking(xs):
    rows = [x for x in xs] + [xs[0] * 2]  # noqa: C416
    rows.insert(0, -xs[0])
    _, *middle, last = rows
    first, second = np.stack(rows)[:2]
    return np.stack(middle), last, first - second


@case
def a_container_that_may_be_none(xs):
    notes = {"rows": [xs[0]], "count": 0} if xs[0, 0] > 0 else None
    for x in xs:
        if notes is not None and x[1] > 0:
            notes["rows"].append(x)
            notes["count"] += 1
    return (xs, -1) if notes is None else (np.stack(notes["rows"]), notes["count"])


@case
def a_list_of_integers_that_gains_floats(xs):
    sums, best = [0], [0] * (len(xs) + 1)
    for i, x in enumerate(xs):
        sums.append(sums[-1] + x[0])
        best[i + 1] = max(best[i], best[i] + x[1])
    return np.array(sums), float(best[-1])


@case
def a_tuple_that_grows(xs):
    rows = ()
    for x in xs:
        rows = (*rows, x * len(rows))
    return np.stack(rows)


@case
def iterators_of_the_standard_library(xs):
    gaps = np.zeros((len(xs), 3))
    for i, j in itertools.product(range(len(xs)), range(3)):
        gaps[i, j] = xs[i, j] * i - j
    sums = itertools.accumulate(xs[:, 0], initial=0.5)
    return gaps, np.array([b - a for a, b in itertools.pairwise(sums)])


@case
def sorting_and_looking_up(xs):
    ranked = sorted(enumerate(xs), key=lambda pair: int(pair[1][0]), reverse=True)
    weight = {0: 1.5, 1: 2.5, 2: 4}[xs[0].argmax()]
    return np.array([i for i, _ in ranked]), sorted(xs[0].tolist())[1] * weight


@pytest.mark.parametrize("function", CASES, ids=lambda x: x.__name__)
def test_against_python(function):
    calls = [(floats(length, 3, seed=seed),) for length in (1, 2, 7, 30) for seed in range(3)]
    assert_compiles(function, {"xs": "float64[?, 3]"}, calls)
