"""The algebra of sizes, against Python's integers and against PyTorch's shapes."""

import operator
import random

import pytest
import torch
from torch import nn

import tensorarray
from tensorarray.base.symbols import Axis, Symbol, exact_quotient, is_size, positive
from tests.support.soundness import ARITHMETIC

AXES = [Axis("x", 0), Axis("y", 1)]


def value_of(formula, sizes):
    if isinstance(formula, int):
        return formula
    return formula.evaluate(lambda x: sizes.get(x, x), lambda op, a, b: ARITHMETIC[op](a, b))


def evaluated(text, **sizes):
    for name, size in sizes.items():
        text = text.replace(name.replace("_", "."), str(size))
    return eval(text)


def drawn(draw, depth):
    """Return a formula, and a function that computes it from the sizes in plain integers."""
    if not depth:
        leaf = draw.choice([*AXES, *AXES, draw.randint(-5, 9)])
        return leaf if isinstance(leaf, int) else Symbol.of(leaf), lambda s: s.get(leaf, leaf)
    (x, f), (y, g), k = drawn(draw, depth - 1), drawn(draw, (depth - 1) // 2), draw.randint(1, 6)
    op = draw.choice([operator.add, operator.sub, operator.mul])
    return draw.choice(
        [
            (op(x, y), lambda s: op(f(s), g(s))),
            (x // k, lambda s: f(s) // k),
            (positive(x - k), lambda s: max(f(s) - k, 0)),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_formula_and_its_text_give_what_integers_give(seed):
    draw = random.Random(seed)
    for _ in range(150):
        formula, function = drawn(draw, draw.choice([1, 3, 5]) if seed else 1)
        for _ in range(8):
            x, y = draw.randint(0, 12), draw.randint(0, 300)
            expected = function(sizes := dict(zip(AXES, (x, y))))
            assert value_of(formula, sizes) == expected == evaluated(str(formula), x_0=x, y_1=y)
            assert expected >= 0 or not is_size(formula)


def test_equal_sizes_are_one_formula():
    n, m = map(Symbol.of, AXES)
    assert ((n + 1) // 2 + 1) // 2 == (n + 3) // 4
    assert (4 * n + 3) // 4 == n == positive(n + 2 - 2)
    assert positive(positive(n - 2) - 3) == positive(n - 5)
    assert exact_quotient((n + 1) * (m + 2) * 6, 2 * n + 2) == 3 * m + 6
    assert exact_quotient(n * m + 1, n) is None


class Chomp(nn.Module):
    def forward(self, x):
        return torch.cat([x[:, :, :-2], x[:, :, 3::2]], 2)


@pytest.mark.parametrize(
    "layers",
    [
        [nn.Conv1d(2, 2, 3, 2, 1)],
        [nn.Conv1d(2, 2, 5, 3), nn.ConstantPad1d((4, 0), 0.0), nn.Conv1d(2, 2, 3, 2, 0, 2)],
        [nn.MaxPool1d(3, 2), nn.ReflectionPad1d(2), Chomp()],
    ],
)
def test_inspect_gives_a_length_as_a_formula(layers):
    net = nn.Sequential(*layers)
    report = tensorarray.inspect(net, {"x": (1, 2, None)})
    formula = report.to_dict()["outputs"][0]["shape"][2]
    assert f"dim 2 is {formula}" in str(report)
    for length in range(7, 40):
        assert evaluated(formula, x_2=length) == net(torch.zeros(1, 2, length)).shape[2]
