"""Seeded random programs over arrays, for `compile`. Python runs each on NumPy.

Every number stays a small whole one, whatever its dtype, so no rounding can turn a branch.
A row is never assigned a view of a column, since NumPy gets that overlap wrong.
"""

import copy
import linecache
import random

import numpy as np

from tests.support.compare import assert_same
from tests.support.small_models import Case

START = """import collections
import itertools
import numpy as np
from tensorarray import TensorArray, map_fn, scan
D, T = {width}, np.{dtype}
W = (np.arange(D * D).reshape(D, D) * 7 % 5).astype(T)
class Refusal(Exception):
    pass
def bump(x, by):
    if by % 2:
        return T(x.sum())
    x[by % D] = by % 5
    return x.max()
class Program:
    def __init__(self):
        self.h, self.calls, self.last = np.ones(D, T), 0, None
        self.table, self.log = W.copy(), np.zeros((1, D), T)
    def __call__(self, xs, ids, n):
        a, b, s, v, w, m = 1, int(n), T(2), np.zeros(D, T), W[0].copy(), W + T(1)
        rows, u, kept = xs.copy(), ids.copy(), [np.ones(D, T)]
        box, pairs = {{"v": W[0].copy(), "k": 0}}, [(0, W[0].copy())]
        def shift(by):
            nonlocal b
            b = (b + by) % 5
            box["v"][b % D] = by % 3
            return b
        array, recent = TensorArray().append(W[0]), collections.deque([1], maxlen=3)
"""
FIXED = "return int(a), int(b), s, v * 1, w * 1, m * 1, self.h * 1, self.table * 1, rows * 1"
FIXED += ", u * 1, box['v'] * 1"
GROWING = ", np.stack(kept), array.stack(), self.log * 1, sum(recent)"
DTYPES = ("float32", "float32", "float64", "int64", "int32")
OTHERS = ("np.uint8", "np.int16", "np.float16", "np.float64", "np.int64", "bool")

# In a form, each {kind} stands for a random expression of that kind. The first are the plainest.
FORMS = {
    "int": (
        "a; b; 2; int(n); len(xs); len(u); self.calls",
        """({int} + {int}) % 11; ({int} * {int} - 5) % 13; min({int}, {int}); ({int} - 7) // 2 % 9
        int({scalar}); int({vector}.argmax()); int(({vector} > {scalar}).sum()); len({rows})
        int({ids}.sum() % 9); ({int} if {bool} else {int}); int(ids[{int} % len(ids)])
        int(np.searchsorted(np.sort({vector}), {scalar})); int(np.count_nonzero({rows})) % 7
        sum(int(e) for e in {ids}) % 5; int(bump(w, {int})) % 7; shift({int}); box['k']
        divmod({int}, 3)[1]; round({int} / 2)""",
    ),
    "bool": (
        "a > b; n % 2 == 0; len(rows) > 2; s > 1",
        """{int} > {int}; {scalar} <= {scalar}; ({vector} > {vector}).any(); not len({ids})
        ({bool} and {bool}); ({bool} or not {bool}); np.array_equal({vector}, {vector})
        np.all({rows} < 6); {int} in {ids}""",
    ),
    "scalar": (
        "s; T(3); v[0]; m[-1, 0]",
        """{vector}[{int} % D]; {vector}.max(); T({rows}.sum() % 7); T({int}); {matrix}.min()
        ({vector} @ {vector}) % 7; T(np.trace({matrix}) % 5); max({scalar}, {scalar})
        m[{int} % D, -1 - {int} % D]; abs({scalar} - {scalar})""",
    ),
    "vector": (
        "v; w; self.h; W[-1]; m[0]; m[:, -1]; v[::-1]; box['v']",
        """(({vector} + {vector}) % 7); (({vector} * {scalar}) % 5); ({matrix} @ {vector} % 7)
        np.where({vector} > {scalar}, {vector}, {vector}); np.roll({vector}, {int})
        ({rows}.sum(0) % 7).astype(T); {matrix}.max({axis}); {matrix}[{int} % D]; np.sort({vector})
        (np.cumsum({vector}) % 7).astype(T); np.clip({vector}, 1, 4); np.full(D, {int}, T)
        (({vector}.astype({other}) + {vector}.astype({other})) * 3 % 7).astype(T)
        {vector}[np.argsort({vector}, kind="stable")]; np.diag({matrix}).copy(); xs[{int} % len(xs)]
        np.concatenate([{vector}[1:], {vector}[:1]]); ({vector} if {bool} else {vector}).copy()
        ({vector} // 2); np.maximum({vector}, {scalar}); np.pad({vector}, (1, 0))[:D]
        (self.h if self.last is None else self.last).copy()""",
    ),
    "matrix": (
        "m; W; m.T; self.table",
        """({matrix} @ {matrix} % 5); (np.outer({vector}, {vector}) % 7); np.tril({matrix})
        (({matrix} + {vector}[:, None]) % 7); (rows.T @ rows % 7); {matrix}[::-1]
        np.stack([{vector}] * D, {axis}); (np.einsum("ij,kj->ik", {matrix}, {matrix}) % 5)
        {matrix}.T.reshape(-1).reshape(D, D).copy(); np.sort({matrix}, {axis})""",
    ),
    "rows": (
        "rows; xs; xs[::-1]",
        """(({rows} + {vector}) % 7); ({rows} @ {matrix} % 5); (np.cumsum({rows}, 0) % 7).astype(T)
        np.roll({rows}, {int}, 0); np.maximum({rows}, {vector}); {rows}[:, ::-1]""",
    ),
    "ids": ("u; ids", "(({ids} + {int}) % 6); np.sort({ids}); {ids}[::-1]; (np.cumsum({ids}) % 5)"),
    "axis": ("0; 1; -1", "0"),
    "other": ("; ".join(OTHERS), "bool"),
    "statement": (
        "",
        """a = {int}; b = {int}; a, b = {int}, a; s = {scalar}; v = {vector}.copy(); v, w = w, v
        w = {vector} + T(0); m = {matrix}.copy(); v[{int} % D] = {scalar}
        m[{int} % D] = {vector} * 1
        m[:, {int} % D] = {vector} * 1; v[1:] = v[:-1]; w[::-1] = {vector}; v += {vector} | v %= 7
        m *= {matrix} | m %= 5; w[w > {scalar}] = {scalar}; m[...] = m.T; rows = {rows}.copy()
        view = m[{int} % D] | {statement} | view[0] = {scalar} | w = view + T(0)
        other = v | v[-1] = {scalar} | s = other[-1]; u = {ids}.copy(); rows[1::2] = {vector}
        np.add.at(v, {ids} % D, 1) | v %= 7; w[{ids} % D] = {scalar}; rows[:, 0] = {scalar}
        self.h = {vector}.copy(); self.h[{int} % D] = {scalar}; self.calls = (self.calls + 1) % 9
        self.table[{int} % D] = {vector} * 1; self.last = {vector}.copy(); self.h, v = v, self.h
        np.minimum(v, {vector}, out=w); m[[0, -1]] = m[[-1, 0]]; box['k'] = {int}
        box['v'] = {vector}.copy(); box['v'] += {vector} | box['v'] %= 5
        m.T[{int} % D] += 1 | m %= 7
        np.fill_diagonal(m, {scalar})
        rows += {vector} | rows %= 7
        v.sort(); m[1:, :-1] = m[:-1, 1:]; m[{vector} > 2] = {vector}; u[::2] = {int} % 6
        for line in m: line[-1] = line[0] // 2""",
    ),
}
# These make sizes that the data decides, which a board refuses.
UNBOUNDED = {
    "int": "len(kept); len(array); recent[0]; sum(recent) % 7; pairs[-1][0]",
    "vector": "kept[{int} % len(kept)].copy(); array[{int} % len(array)]"
    "; self.log[-1]; pairs[-1][1]",
    "rows": """{rows}[{int} % 4 :]; {rows}[: {int} - 3]; {rows}[::2]; rows[rows[:, 0] > {scalar}]
        np.concatenate([{rows}, {rows}])[:9]; {matrix}[{ids} % D]
        np.vstack([{rows}, {vector}])[-7:]
        np.zeros(({int} % 3, D), T); np.stack(kept); array.stack(); self.log; {matrix}
        np.repeat({rows}, 2, 0)[:6]; np.tile({vector}, ({int} % 3, 1))
        scan(lambda h, e: ((h + e) % 7, h), {vector}, np.vstack([v, {rows}]))[1]
        array[{int} % len(array) :].stack()
        map_fn(lambda e: e[::-1] // 2, np.vstack([{rows}, w])).stack()""",
    "ids": """np.arange({int} % 5); u[u > {int}]; np.flatnonzero({vector}); np.unique({ids})
        np.append({ids}, {int})[-6:]; {rows}.argmax(1); np.bincount({ids} % 4); {ids}[1:-1]
        np.array([e + 1 for e in {ids} if e % 2], np.int64)""",
    "statement": """kept.append({vector}.copy()); array = array.append({vector})
        array = array.write({int} % len(array), {vector}); recent.append({int})
        self.log = np.concatenate([self.log, {rows}])[-5:]; v[: {int} % D] = {scalar}
        self.log = np.vstack([self.log, {vector}]); kept[-1] = {vector}.copy()
        older = array | array = array.write(0, {vector}) | v = older[0].copy()
        pairs.append(({int}, {vector}.copy())); v = kept.pop().copy() if len(kept) > 1 else v""",
}


def _split(text):
    return [form.strip() for line in text.splitlines() for form in line.split(";")]


class Writer:
    def __init__(self, seed, is_bounded):
        self.random, self.is_bounded = random.Random(seed), is_bounded
        self.shares = seed % 3 == 2  # It leaves out copies, so that names share arrays.
        self.result, self.local, self.depth = FIXED + GROWING * (not is_bounded), [], 0

    def pick(self, *options):
        return self.random.choice(options)

    def __getitem__(self, kind):
        plain, forms = map(_split, FORMS[kind])
        if kind != "statement" and self.random.random() < 0.3 * self.depth:
            return self.pick(*plain, *(name for own, name in self.local if own == kind))
        if kind in ("axis", "other"):
            return self.pick(*plain)
        if not self.is_bounded and kind in UNBOUNDED:
            forms += _split(UNBOUNDED[kind])
        forms += ["m.reshape(-1)[{int} % D] = {scalar}"] * (self.shares and kind == "statement")
        self.depth += 1
        text = self.pick(*forms).format_map(self)
        self.depth -= 1
        if self.shares and text.endswith(".copy()") and self.random.random() < 0.5:
            text = text.removesuffix(".copy()")
        return f"({text})" if kind in ("int", "bool", "scalar") else text

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        kind = self.random.random()
        if depth > 1 or kind < 0.55:
            return self["statement"].split(" | ")
        if kind < 0.65:
            jumps = [self.result, "raise Refusal", *["break", "continue"] * (2 * in_loop)]
            return [f"if {self['bool']} and a % 3 != 1:", f"    {self.pick(*jumps)}"]
        otherwise = ["else:", *self.block(depth + 1, in_loop)] * (self.random.random() < 0.4)
        if kind < 0.8:
            return [f"if {self['bool']}:", *self.block(depth + 1, in_loop), *otherwise]
        k, row = f"k{depth}", f"row{depth}"
        head = self.pick(
            [f"for {k} in range({self.pick('2', 'len(xs)', '18', 'len(ids) - 1, -1, -2')}):"],
            [f"for {k} in range({self['int']} % 4):"],
            [f"for {k} in itertools.count(1):", f"    if {k} > n % 3: break"],
            # Nested loops over a log that they add to would take exponential time.
            [f"for {k}, {row} in enumerate({self['rows']}[:20].copy()):"],
            [f"for {k}, {row} in zip(range(5), xs):"],
            [f"{k} = 0", f"while {k} < 3 and ({k} < 1 or {self['bool']}):", f"    {k} += 1"],
        )
        before = self.local
        self.local = [*before, ("int", k), *[("vector", row)] * (row in head[0])]
        body, self.local = self.block(depth + 1, True), before
        return [*head, *body, *otherwise]


def define(text, name):
    """Return what the text defines. `compile` finds its source as it finds a notebook cell's."""
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), scope := {"text": text})
    return scope


def program(seed, is_bounded=False):
    """A bounded one suits a board: all its sizes are fixed."""
    write, generator = Writer(seed, is_bounded), np.random.default_rng(seed)
    width, dtype = write.pick(1, 2, 3, 5, 8, 17), write.pick(*DTYPES)
    lines = [*write.block(0, False), *write.block(0, False), f"    {write.result}"]
    text = START.format(width=width, dtype=dtype) + "".join(f"    {line}\n" for line in lines)
    scope = define(text, f"program_{seed}_{is_bounded}.py")
    constant, state, script, wanted = scope["W"], scope["Program"](), [], []
    constant.flags.writeable = False
    for steps, count in [(4, 3), (1, 1), (0, 2), (7, 5), (2, 0), (3, 6), (0, 0), (5, 2)]:
        steps, count = (4, 3) if is_bounded else (steps, count)
        xs, ids = generator.integers(7, size=(steps, width)), generator.integers(6, size=count)
        inputs, trial = (
            [xs.astype(dtype), ids, np.array(generator.integers(9))],
            copy.deepcopy(state),
        )
        try:
            outputs, state = trial(*copy.deepcopy(inputs[:2]), inputs[2][()]), trial
        except scope["Refusal"]:
            outputs = None  # The model must fail too, and keep its state.
        except ZeroDivisionError:  # It takes an element of an empty input, perhaps to no end.
            continue
        except ValueError:  # It writes to `W`, which all instances share.
            assert write.shares
            script, wanted = [], []
            break
        script += [inputs, *["clone"] * (len(script) == 2)]
        wanted += [outputs, *[()] * (len(script) - len(wanted) - 1)]

    def check(answers):
        for answer, outputs in zip(answers, wanted, strict=True):
            assert bool(answer.status) == (outputs is None), answer.message
            for pair in zip(answer.outputs, outputs or (), strict=True):
                assert_same(*pair)

    steps, count = (4, 3) if is_bounded else "??"
    inputs = {"xs": f"{dtype}[{steps}, {width}]", "ids": f"int64[{count}]", "n": "int64[]"}
    source = scope["Program"]()
    type(source).doc_string = text
    return Case(source, {"inputs": inputs}, script, check, write.shares)
