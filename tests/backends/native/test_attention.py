"""The attention kernel, against PyTorch in double precision."""

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention as attend

from tensorarray import frontends
from tensorarray.backends import generate
from tensorarray.deploy.model import Model
from tensorarray.frontends.request import make_request
from tensorarray.lowering import is_claimed
from tests.support.guards import fence


def plain(q: Tensor, k: Tensor, v: Tensor, m: Tensor):
    return attend(q, k, v)


def causal(q: Tensor, k: Tensor, v: Tensor, m: Tensor):
    return attend(q, k, v, is_causal=True, scale=0.3)


def biased(q: Tensor, k: Tensor, v: Tensor, m: Tensor):
    return attend(q, k, v, m)


def hidden(q: Tensor, k: Tensor, v: Tensor, m: Tensor):
    return attend(q, k, v, m > 1.5)  # Some short rows see no key.


def grouped(q: Tensor, k: Tensor, v: Tensor, m: Tensor):
    """Two heads of keys, each repeated for three of the queries', as transformers writes it."""
    k, v = torch.cat([k, -k], 1), torch.cat([v, v + 1], 1)
    k = k[:, :, None].expand(-1, -1, 3, -1, -1).flatten(1, 2)
    return attend(torch.cat([q, q / 2], 1), k, v, m, enable_gqa=True)


@pytest.mark.parametrize("function", [plain, causal, biased, hidden, grouped])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_attention(function, dtype):
    dims = {"q": "?,3,?,20", "k": "?,1,?,20", "v": "?,1,?,71", "m": "?,1,?,?"}
    request = make_request({x: f"{dtype}[{y}]" for x, y in dims.items()}, None, None, True)
    graph = frontends.read(torch.jit.script(function), request)
    assert any(map(is_claimed, graph.body.walk()))
    models = [
        Model(generate(graph, jit=True)),
        Model(generate(graph, jit=True, apart=True), threads=1),
    ]
    fence(models[1], 0)
    torch.manual_seed(0)
    for batch, rows, keys in [
        (1, 1, 1),
        (2, 1, 2500),
        (3, 4, 3),
        (1, 2, 0),
        (2, 5, 3),
        (1, 48, 49),
        (2, 150, 1100),
        (1, 130, 70),
        (0, 4, 4),
    ]:
        shapes = (
            (batch, 3, rows, 20),
            (batch, 1, keys, 20),
            (batch, 1, keys, 71),
            (batch, 1, rows, keys),
        )
        inputs = [torch.randn(shape).to(getattr(torch, dtype)) for shape in shapes]
        expected = function(*(x.double() for x in inputs))
        for model in models:
            got = model(*inputs)
            assert got.dtype == dtype
            np.testing.assert_allclose(got, expected, atol=1e-5 if dtype == "float32" else 4e-3)
