"""The accuracy of exp and its relatives in machine code, against NumPy at a higher precision."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from tensorarray import frontends
from tensorarray.backends import generate
from tensorarray.deploy.model import Model
from tensorarray.frontends.request import make_request
from tensorarray.targets import supported_targets
from tests.support.compare import assert_native

REFERENCES = {
    "exp": np.exp,
    "expm1": np.expm1,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", REFERENCES)
def test_activations_are_within_four_ulps_everywhere(name, dtype):
    info, rng = np.finfo(dtype), np.random.default_rng(0)
    special = [1, 0, -0.0, np.inf, -np.inf, np.nan, info.max, info.min, info.smallest_subnormal]
    spread = [rng.uniform(-scale, scale, 100_000) for scale in (1e-20, 1e-3, 1, 10, 110, 760)]
    x = np.concatenate([special, *spread]).astype(dtype)
    with np.errstate(all="ignore"):
        exact = REFERENCES[name](x.astype(np.longdouble))
        expected = exact.astype(dtype)
    finite = np.isfinite(expected)
    slack = info.smallest_normal if name == "sigmoid" else 0

    source = torch.jit.CompilationUnit(f"def f(x):\n    return torch.{name}(x)\n").f
    graph = frontends.read(source, make_request({"x": f"{x.dtype}[?]"}, None, None, True))
    for target in supported_targets():
        model = Model(generate(graph, jit=True, apart=True, targets=[target.name]))
        assert_native(model)
        out = model(x)
        assert_array_equal(out[~finite], expected[~finite])
        assert_array_equal(out[1:5], expected[1:5])
        errors = np.abs(out[finite] - exact[finite]) - slack
        assert (errors / np.spacing(np.abs(expected[finite]))).max() <= 4
        assert model(x[:1]) == out[0]  # Too few to fill a vector.
