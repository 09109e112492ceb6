"""Seeded random networks for `stream=`. onnxruntime runs each on the whole clip."""

import itertools
import random
import re

import numpy as np

from tests.soak.clips import streamed
from tests.support.onnx import normal, open_session, parse

END = 2**62
# onnxruntime aborts if some of its ops get no steps, and pools a window that is cut short.
# So its copy of a network fails where a value is too short.
AT_LEAST = r"""\1n = Shape<start = 2>(\2)  \1m = Min(\1n, \3)  \1k = Sub(\3, \1m)
    \1g = Gather(one, \1k)  \1 = Expand(\2, \1g)"""


class Writer:
    """Each layer takes a value of [batch, channels, time], and gives another with its channels."""

    def __init__(self, seed, is_bounded):
        self.random, self.is_bounded = random.Random(seed), is_bounded
        self.lines, self.weights, self.taps = [], {}, {}
        self.numbers, self.is_flat = itertools.count(), True

    def pick(self, *options):
        return self.random.choice(options)

    def constant(self, value):
        self.weights[name := f"w{next(self.numbers)}"] = value
        return name

    def fixed(self, number):
        """Unlike an initializer, it cannot be replaced."""
        return self("Constant", value_float=number)

    def weight(self, *shape):
        return normal(*shape, seed=next(self.numbers)) / np.float32(np.prod(shape[1:]) ** 0.5)

    def __call__(self, op, *operands, count=1, **attributes):
        names = [f"v{next(self.numbers)}" for _ in range(count)]
        given = ", ".join(x if isinstance(x, str) else self.constant(x) for x in operands)
        texts = [f"{key} = {value}".replace("'", '"') for key, value in attributes.items()]
        self.lines.append(
            f"{', '.join(names)} = {op}{f'<{chr(44).join(texts)}>' * bool(texts)}({given})"
        )
        return names[0] if count == 1 else names

    def length(self, x):
        return self("Shape", x, start=2)

    def width(self):
        return self.pick(1, 2, 3, 4, 4, 6, 8, 16, 17, 50)

    def window(self, keeps_rate):
        stride = 1 if keeps_rate else self.pick(1, 1, 2, 3, 4)
        return self.pick(1, 2, 3, 3, 4, 7), stride, self.pick(1, 1, 2, 3, 8)

    def convolution(self, x, c, keeps_rate):
        kernel, stride, dilation = self.window(keeps_rate)
        reach, groups = (kernel - 1) * dilation, self.pick(1, 1, c, 2 - c % 2)
        pads = self.pick([reach, 0], [reach // 2, reach - reach // 2], [0, 0], [1, 5], [0, reach])
        out = self.width() if groups == 1 else groups * self.pick(1, 2)
        weights = [self.weight(out, c // groups, kernel), self.weight(out)][: self.pick(1, 2)]
        options = {"strides": [stride], "dilations": [dilation], "group": groups}
        return self("Conv", x, *weights, pads=pads, **options), out

    def transposed(self, x, c, keeps_rate):
        kernel, stride, dilation = self.window(keeps_rate)
        groups, out = self.pick((1, self.width()), (c, 1))
        options = {"strides": [stride], "dilations": [dilation], "group": groups}
        options["pads"] = [self.random.randrange(kernel) for _ in range(2)]
        options["output_padding"] = [self.random.randrange(stride)]
        weights = [self.weight(c, out, kernel), self.weight(groups * out)][: self.pick(1, 2)]
        return self("ConvTranspose", x, *weights, **options), groups * out

    def spectral(self, x, c, keeps_rate):
        """A convolution over frequency and time, in either order."""
        kernel, stride, dilation = self.window(keeps_rate)
        planes, out, order = 2 - c % 2, self.pick(1, 2, 3), self.pick(1, -1)
        axes = [0, 1, *[2, 3][::order]]
        x = self("Transpose", self("Reshape", x, [0, planes, c // planes, -1]), perm=axes)
        pads = [
            *[1, self.pick(0, (kernel - 1) * dilation)][::order],
            *[1, self.pick(0, 1)][::order],
        ]
        options = {"strides": [1, stride][::order], "dilations": [1, dilation][::order]}
        y = self("Conv", x, self.weight(out, planes, *[3, kernel][::order]), pads=pads, **options)
        out *= c // planes
        return self("Reshape", self("Transpose", y, perm=axes), [0, out, -1]), out

    def pooling(self, x, c, keeps_rate):
        kernel, stride, _ = self.window(keeps_rate)
        pads = [self.random.randrange(kernel) for _ in range(2)]
        op, own = self.pick(
            ("MaxPool", {}), ("AveragePool", {"count_include_pad": self.pick(0, 1)})
        )
        if self.pick(False, False, True):
            own, pads = {"ceil_mode": 1}, [min(pads[0], kernel // 2)] * 2
        x = self("AtLeast", x, [max(kernel - sum(pads), 1)])
        return self(op, x, kernel_shape=[kernel], strides=[stride], pads=pads, **own), c

    def padding(self, x, c, _):
        mode, value = self.pick("constant", "reflect", "edge"), np.float32(self.pick(0, 0.5))
        sides = [self.pick(0, 1, 3, -(mode == "constant")) for _ in range(2)]
        return self("Pad", x, [0, 0, sides[0], 0, 0, sides[1]], value, mode=repr(mode)), c

    def cut(self, x, c, keeps_rate):
        step = 1 if keeps_rate else self.pick(1, 2, 3)
        return self("Slice", x, [self.pick(0, 1, 5)], [self.pick(END, -1, -4)], [2], [step]), c

    def resizing(self, x, c, keeps_rate):
        scales = np.float32([1, 1, 1 if keeps_rate else self.pick(2, 3, 4)])
        options = self.pick(
            {"mode": "'linear'"},
            {"mode": "'linear'", "coordinate_transformation_mode": "'asymmetric'"},
            {"nearest_mode": "'floor'", "coordinate_transformation_mode": "'asymmetric'"},
        )
        return self("Resize", x, '""', scales, **options), c

    def shuffle(self, x, c, keeps_rate):
        """Channels become steps, or steps channels."""
        if keeps_rate or c > 20:
            return x, c
        if c % 2 == 0:
            pairs = self("Transpose", self("Reshape", x, [0, c // 2, 2, -1]), perm=[0, 1, 3, 2])
            return self("Reshape", pairs, [0, 0, -1]), c // 2
        hop = self.pick(2, 3)
        x = self("Slice", x, [0], self("Mul", self("Div", self.length(x), [hop]), [hop]), [2])
        frames = self("Transpose", self("Reshape", x, [0, 0, -1, hop]), perm=[0, 1, 3, 2])
        return self("Reshape", frames, [0, c * hop, -1]), c * hop

    def recurrent(self, x, c, _):
        (op, gates), units = self.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1)), self.width()
        shapes = [(1, gates * units, c), (1, gates * units, units), (1, 2 * gates * units)]
        weights = [self.weight(*shape) * np.float32(units**0.5 / 2) for shape in shapes]
        own = {"linear_before_reset": self.pick(0, 1)} if op == "GRU" else {}
        steps = self("Transpose", x, perm=[2, 0, 1])
        y, last = self(op, steps, *weights, count=2, hidden_size=units, **own)
        if self.random.random() < 0.3:
            self.taps[last] = None
        return self("Transpose", self("Squeeze", y, [1]), perm=[1, 2, 0]), units

    def places(self, x):
        return self("Range", 0, self("Squeeze", self.length(x)), 1)

    def running_mean(self, x, c, _):
        counts = self("Cast", self("Add", self.places(x), 1), to=1)
        return self("Div", self("CumSum", x, 2, exclusive=self.pick(0, 1)), counts), c

    def attention(self, x, c, _):
        places, size = self.places(x), self.pick(2, 8, 16)
        distance = self("Sub", places, self("Unsqueeze", places, [1]))
        seen = self("LessOrEqual", distance, self.pick(0, 0, 2))
        if self.is_bounded or self.pick(False, True):
            seen = self("And", seen, self("GreaterOrEqual", distance, -self.pick(0, 3, 20)))
        else:
            self.is_flat = False
        rows = self("Transpose", self("Tanh", x), perm=[0, 2, 1])
        q, k, v = (self("MatMul", rows, self.weight(size, c).T) for _ in range(3))
        scores = self("MatMul", q, self("Transpose", k, perm=[0, 2, 1]))
        if self.pick(False, True):
            scores = self("Where", seen, scores, self("Log", self.fixed(0.0)))
        else:
            scores = self("Add", scores, self("Where", seen, self.fixed(0.0), self.fixed(-1e9)))
        return self("Transpose", self("MatMul", self("Softmax", scores), v), perm=[0, 2, 1]), size

    def pointwise(self, x, c, _):
        return self.pick(
            lambda: self(self.pick("Relu", "Tanh", "Sigmoid", "Elu", "Softplus"), x),
            lambda: self("PRelu", x, self.weight(c, 1)),
            lambda: self("Softmax", x, axis=1),
            lambda: self("Sub", x, self(self.pick("ReduceMean", "ReduceMax"), x, [1])),
            lambda: self("MatMul", self.weight(c, c), x),
            lambda: self("Mul", x, "gain"),
        )(), c

    def join(self, x, c, depth):
        """Two paths with their own delays and lengths, of which one may be a residual."""
        a, own = self.layers(x, c, self.pick(0, 1), True, depth + 1)
        b, other = self.layers(x, c, self.pick(1, 2), True, depth + 1)
        length, is_from_end = self("Min", self.length(a), self.length(b)), self.pick(False, True)
        a, b = (
            self("Slice", y, self("Sub", self.length(y), length), [END], [2])
            if is_from_end
            else self("Slice", y, [0], length, [2])
            for y in (a, b)
        )
        if own == other:
            return self(self.pick("Add", "Mul", "Max"), a, self("Tanh", b)), own
        return self("Concat", a, b, axis=1), own + other

    def layers(self, x, c, count, keeps_rate=False, depth=0):
        kinds = [self.convolution] * 4 + [self.pointwise] * 2 + [self.transposed, self.spectral]
        kinds += [self.pooling, self.padding, self.cut, self.resizing, self.shuffle]
        kinds += [self.recurrent, self.running_mean, self.attention]
        for _ in range(count):
            if depth < 2 and self.random.random() < 0.2:
                x, c = self.join(x, c, depth)
            else:
                x, c = self.pick(*kinds)(x, c, keeps_rate)
            x = self("AtLeast", x, [1])
            if self.random.random() < 0.06:
                self.taps[self("Neg", x)] = 2
            elif self.random.random() < 0.04:
                self.taps[self("ReduceMax", x, [2])] = None
        return x, c


def network(seed, is_bounded=False):
    """A bounded one suits a board: its batch is fixed, its pieces short, and its memory flat."""
    write, generator = Writer(seed, is_bounded), np.random.default_rng(seed)
    channels, batch = write.width(), write.pick(1, 2, *["N"] * (not is_bounded))
    y, _ = write.layers("x", channels, write.random.randint(1, 5))
    axes = {write("Identity", y): 2} | write.taps
    head = f"g (float[{batch},{channels},T] x, float[1] gain) => ()"
    text = "\n".join([f"{head} {{", *write.lines, "}"])
    least = r"(\w+) = AtLeast\((\w+), (\w+)\)"
    source = parse(re.sub(least, r"\1 = Identity(\2)", text), 19, **write.weights)
    oracle = parse(re.sub(least, AT_LEAST, text), 19, one=[1], **write.weights)
    for model, name in itertools.product((source, oracle), axes):
        model.graph.output.add(name=name)
    source.doc_string = text

    session = open_session(oracle, as_written=True)

    def make(length):
        x = normal(write.pick(1, 3) if batch == "N" else batch, channels, length, seed=seed)
        inputs = {"x": x, "gain": normal(1, seed=length)}
        return [*inputs.values()], session.run(None, inputs)

    case = streamed(source, {"stream": {"x": 2}}, make, axes.values(), generator, is_bounded)
    return case._replace(is_flat=write.is_flat)
