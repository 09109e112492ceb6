"""Every claimed op on PyTorch's own samples: each must give PyTorch's result, or a listed refusal.

Values and dtypes are compared in five dtypes. In float32 the samples also show whether an op gives
a view or a copy, and what it does in place, with free dims and on an empty batch.
"""

import os
import random
import re

import pytest

from tensorarray import ModelError
from tests.frontends.torch import opinfo

pytestmark = pytest.mark.filterwarnings("ignore")
CASES_FOR_EACH_OP = 3

# By the start of an op's name: what its refusals may say.
REFUSALS = {
    "nn.functional.avg_pool": "with the argument divisor_override",
    "nn.functional.max_pool": r"max_pool\dd_with_indices",
    "nn.functional.conv_transpose": "an output padding as large as the stride",
    "nn.functional.unfold": "aten::im2col",
    "nn.functional.interpolate": "nearest3d|nearest_exact|bicubic|trilinear|only at run time",
    "nn.functional.upsample_nearest": "nearest3d",
    "nn.functional.alpha_dropout": "in training",
    "nn.functional.feature_alpha_dropout": "in training",
    "nn.functional.multi_head_attention_forward": "aten::__is__",
    "linalg.norm": "other than Frobenius's",
    "histc": "without a range",
    "matrix_exp": "expected float32 or wider",
    "linalg.solve": "its result has another rank",
    "norm.nuc": "linalg_matrix_norm",
    "tensor_split": "only at run time|unknown length",
    # PyTorch lets an empty tensor have the wrong shape here. That needs its shape to be pinned.
    "cholesky": r"\[\[0, 5\]\]: .* must be square",
    "cat": "axis 1 is out of range",
    "gather": r"expected 1 dims, but the shape is \[\?, \?\]",
    "nn.functional.batch_norm": r"channels, but got float32\[\?\]|changes its input",
    "nn.functional.instance_norm": "changes its input",  # Which holds the running statistics.
}
# By the form of a case: the changes in place that cannot be followed.
REFUSED_CHANGES = {
    "input changed": "also read through a list or another name",
    "result changed": "also read through a list or another name|expanded, unfolded or diagonal",
    "result reshaped": "also read through a list or another name|has views|outside the loop",
}


def _chosen(descriptions):
    if os.environ.get("TEST_EVERYTHING"):
        return descriptions
    return random.Random(0).sample(descriptions, min(CASES_FOR_EACH_OP, len(descriptions)))


def _is_listed(case, error):
    reasons = [why for name, why in REFUSALS.items() if case.op.full_name.startswith(name)]
    reasons += [REFUSED_CHANGES[case.form]] if case.form in REFUSED_CHANGES else []
    return any(re.search(reason, str(error)) for reason in reasons)


@pytest.mark.parametrize("name", opinfo.OPS)
def test_an_op_agrees_with_pytorch_on_its_samples(name):
    compared = 0
    for case in opinfo.cases(opinfo.OPS[name], _chosen):
        if (wanted := opinfo.expected(case)) is None:
            continue
        compared += 1
        try:
            opinfo.check(case, wanted)
        except Exception as error:
            if not (isinstance(error, ModelError) and _is_listed(case, error)):
                error.add_note(case.text)
                raise
    if not compared:
        pytest.skip("PyTorch itself runs none of these samples as TorchScript")
