"""Seeded random filters in NumPy, for `stream=`. Python runs each on the whole clip."""

import random

import numpy as np

from tests.soak.clips import streamed
from tests.soak.programs import define

START = """import numpy as np
from numpy.lib.stride_tricks import sliding_window_view as windows
from tensorarray import TensorArray, scan
W = np.sin(np.arange(9.0)).reshape(3, 3)
def f(x, gain):
    y = x
"""
# Each gives `y`, of [time, 3], a new value. {a} and {b} are small numbers, and {mode} a padding's.
STEPS = """
y = np.tanh(y @ W) * gain
y = y[{a}:] - y[:-{a}] / 2
y = np.diff(y, {b}, axis=0)
y = np.diff(y, axis=0, prepend=0)
y = y[{a} - 1 :: {b}]
y = y[: len(y) // {b} * {b}].reshape(-1, {b}, 3).max(1)
y = np.repeat(y, {b}, 0)
y = np.stack([y, -y], 1).reshape(-1, 3)
assert len(y) > max({a}, {b}) | y = np.pad(y, (({a}, {b} - 1), (0, 0)), "{mode}")
y = np.pad(y, ((0, -len(y) % {a}), (0, 0)))
y = np.concatenate([np.ones(({a}, 3)), y, np.zeros(({b}, 3))])
y = np.concatenate([y[:1], y, y[-1:]])
y = y - y[0]
y = np.cumsum(y, 0) / np.arange(1, len(y) + 1)[:, None]
y = np.maximum.accumulate(y, 0) - y
y = y * np.cos(np.arange(len(y)) / {a})[:, None]
y = np.where((np.arange(len(y)) % {a} < {b})[:, None], y, 0.5)
y = windows(y, {a}, 0)[::{b}].mean(-1)
y = np.sort(windows(y, {a}, 0), -1)[..., {a} // 2]
y = np.convolve(y[:, 0], W.ravel()[:{a}])[:, None] * W[0]
y = np.abs(np.fft.rfft(windows(y[:, 1], 4)[::{b}]))
y = y[np.arange(len(y) * {b}) // {b}]
y = y[np.maximum(np.arange(len(y)) - {a}, 0)] + y
y = y.T[::-1].T.astype(np.float32).astype(np.float64) if len(y) > 0 else y
z = y.copy() | z[{a}:] += y[:-{a}] | y = z
z = y.copy() | z[::{b}] = 0 | y = z
z = y.copy() | z[{b} - 1 : {a} + {b}] *= 2 | y = z
z = y.copy() | z[{b} - 1] = 0.5 | y = z
y = y[{a}:] + np.ones((len(y) - {a}, 1))
z = np.zeros((2 * len(y), 3)) | z[::2] = y | y = z
z = np.zeros_like(y) | for t in range({b}, len(y)): z[t] = y[t] + z[t - {b}] / 2 | y = z
z = np.empty((len(y) - {a}, 3)) | for t in range(len(z)): z[t] = y[t : t + {a}].sum(0) | y = z
h, z = np.zeros(3), [] | for row in y: h = np.tanh(h @ W / 2 + row); z.append(h) | y = np.stack(z)
h, z = 0.0, [] | for row in y: h = max(row[0], h * 0.9); z.append(row * h) | y = np.array(z)
z = TensorArray() | for p, q in zip(y, y[1:]): z = z.append(p * q) | y = z.stack()
y = scan(lambda h, row: (h / 2 + row, h), np.zeros(3), y)[1]
z = np.zeros((len(y) * {b} + {a}, 3)) | \
for t in range(len(y)): z[t * {b} : t * {b} + {a} + {b}] += y[t] | y = z
"""
# A step of these depends on where the clip ends, so a stream must refuse or still be right.
ACAUSAL = """
y = y - y.mean(0)
y = y[::-1]
y = np.roll(y, {a}, 0)
y = y / len(y)
z = y.copy() | z[-{a}:] = 0 | y = z
z = y.copy() | z[:{a}:{b}] *= 2 | y = z
y = np.convolve(y[:, 0], W[0], "valid")[:, None] * W[0]
y = y + y[-1]
y = np.sort(y, 0)
y = np.pad(y, (({a}, 0), (0, 0)), "wrap")
y = y[len(y) // 2 :]
"""


def signal_filter(seed, is_bounded=False):
    pick = random.Random(seed)
    forms = pick.choices(STEPS.strip().splitlines(), k=pick.randint(1, 4))
    if is_acausal := pick.random() < 0.1:
        forms.insert(pick.randint(0, len(forms)), pick.choice(ACAUSAL.strip().splitlines()))
    lines = []
    for form in forms:
        numbers = {"a": pick.choice([1, 2, 3, 5]), "b": pick.randint(1, 3)}
        mode = pick.choice(["constant", "edge", "reflect", "symmetric"])
        lines += form.format(**numbers, mode=mode).split(" | ")
    last = pick.choice(["y[-1]", "y.sum(0)", "y.max()", "np.int64(len(y))", "gain * 2"])
    text = START + "".join(f"    {line}\n" for line in [*lines, f"return y, {last}"])
    function = define(text, f"filter_{seed}.py")["f"]
    function.doc_string, generator = text, np.random.default_rng(seed)

    def make(length):
        inputs = [generator.normal(size=(length, 3)), generator.normal(size=1)]
        return inputs, list(map(np.asarray, function(*inputs)))

    options = {"inputs": {"x": "float64[?, 3]", "gain": "float64[1]"}, "stream": {"x": 0}}
    case = streamed(function, options, make, [0, None], generator, is_bounded)
    return case._replace(may_refuse=is_acausal, is_flat=not is_acausal)
