"""Inputs and outputs, files, the command, and what is refused."""

import json
import random
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import tensorarray
from tensorarray import ModelError, TensorArray
from tensorarray.cli import main
from tensorarray.frontends.torch import supported_ops
from tests.support.torchscript import assert_matches, randn, script

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(5, 4)

    def forward(self, xs, h):
        outputs = []
        for t in range(xs.size(0)):
            h = self.cell(xs[t], h)
            outputs.append(h)
        return torch.stack(outputs), h


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "a modèle.bin"
    with path.open("wb") as file:
        torch.jit.save(script(Recurrent()), file)
    return path


def mixed(xs: list[Tensor], pair: tuple[Tensor, int], sizes: list[int], scale: float = 2.0,
          flip: bool = False, bias: Tensor | None = None):  # fmt: skip
    total = pair[0] * pair[1]
    for x in xs:
        total = total + x.sum(0) * scale
    if bias is not None:
        total = total + bias
    xs.append(total[None])
    return -total if flip else total, xs, sum(sizes)


def test_every_kind_of_input():
    xs, pair = [randn(2, 3), randn(4, 3)], (randn(3), 2)
    calls = (xs, pair, [1, 2]), (xs[:1], pair, [], 0.5, True, randn(3)), ([], pair, [4], 1.0)
    model = assert_matches(mixed, *calls)
    assert model.inputs == ("xs", "pair.0", "pair.1", "sizes", "scale", "flip", "bias")
    assert isinstance(model(*calls[0])[1], TensorArray)


@pytest.mark.parametrize("names", [("input", "h"), ("outputs", "t"), ('a"\n../b', "import")])
def test_inputs_are_named_by_position(names):
    inputs = dict(zip(names, [(None, 2, 5), (2, 4)]))
    model = assert_matches(Recurrent(), (randn(3, 2, 5), randn(2, 4)), inputs=inputs)
    assert model.inputs == names


def test_text_keeps_its_default():
    def pooled(x, mode: str = "sum"):
        return x.sum() if mode == "sum" else x.mean()

    assert assert_matches(pooled, (randn(3),)).inputs == ("x",)


def test_a_wrong_count_gives_both_numbers():
    with pytest.raises(ModelError, match=r"takes 2 input.*but 3"):
        tensorarray.load(script(Recurrent()), inputs=["a", "b", "c"])


def test_outputs_are_picked_or_renamed():
    source = script(Recurrent())
    assert tensorarray.load(source, outputs=["output_1"]).outputs == ("output_1",)
    assert tensorarray.load(source, outputs=["all", "last"]).outputs == ("all", "last")
    with pytest.raises(ModelError, match="output_0"):
        tensorarray.load(source, outputs=["all"])


def test_dtypes_follow_from_use():
    def pick(table, ids, mask):
        return table[ids].masked_fill(~mask, 0.0)

    model = assert_matches(pick, (randn(4), torch.tensor([3, 0]), torch.tensor([True, False])))
    with pytest.raises(ModelError, match="mask"):
        model(randn(2), [True, False], [True, False])


def test_shapes_that_cannot_work_are_refused():
    with pytest.raises(ModelError, match="gru_cell"):
        tensorarray.load(script(Recurrent()), inputs={"xs": (None, 2, 9), "h": (2, 4)})


def test_wrong_sources_and_methods(saved):
    with pytest.raises(ModelError, match="trust"):
        tensorarray.load(saved)
    with pytest.raises(ModelError, match="forward"):
        tensorarray.load(saved, signature="backward", trust=True)
    with pytest.raises(ModelError, match="expected a module, an exported program"):
        tensorarray.load(torch.zeros(2))


def test_inspect_infers_the_list(saved, capsys):
    shapes = ["--input", "x=?,2,5", "--input", "h0=2,4"]
    assert main(["inspect", str(saved), "--trust", "--json", *shapes]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [(a["name"], a["element_shape"]) for a in report["arrays"]] == [("list", [2, 4])]
    assert report["outputs"][0]["shape"] == [report["inputs"][0]["shape"][0], 2, 4]


def test_a_checked_folder_runs_without_torch(saved, tmp_path):
    folder = tmp_path / "converted"
    assert main(["convert", str(saved), "-o", str(folder), "--trust", "--check", "--no-jit"]) == 0
    code = (
        "import sys; sys.modules['torch'] = None; sys.path.append(sys.argv[1]);"
        "import numpy as np; from converted import model;"
        "print(model(np.ones((3, 1, 5)), np.ones((1, 4)))[1].sum())"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, str(tmp_path)])
    with saved.open("rb") as file:
        expected = torch.jit.load(file)(torch.ones(3, 1, 5), torch.ones(1, 4))[1].sum().item()
    assert float(printed) == pytest.approx(expected, rel=1e-4)


def test_check_takes_every_kind_of_input(tmp_path):
    script(mixed).save(str(tmp_path / "mixed.pt"))
    options = ["-o", str(tmp_path / "out"), "--trust", "--check", "--no-jit"]
    assert main(["convert", str(tmp_path / "mixed.pt"), *options]) == 0


def test_unsupported_ops_are_listed_together():
    def exotic(x):
        outputs = []
        for row in x:
            y = torch.digamma(row).t()
            if y.dim() > 1:
                y = torch.linalg.lu(y)[0]
            outputs.append(y)
        x.unsqueeze_(0)
        return torch.stack(outputs), x

    kinds = ["aten::digamma", "aten::linalg_lu", "aten::unsqueeze_"]
    assert not set(kinds) & set(supported_ops())
    for inputs in (None, {"x": (None, 3, 3)}):
        report = tensorarray.inspect(script(exotic), inputs).to_dict()
        assert report["unsupported"] == kinds
        assert [array["name"] for array in report["arrays"]] == ["list"]
    with pytest.raises(ModelError, match=".*".join(kinds)):
        tensorarray.load(script(exotic))


def test_python_code_is_refused():
    @torch.jit.ignore
    def outside(x: Tensor) -> None:
        raise AssertionError

    def caller(x):
        outside(x)
        return x

    with pytest.raises(ModelError, match="PythonOp"):
        tensorarray.load(script(caller))


def test_damaged_files(saved, tmp_path):
    data, path, rng = saved.read_bytes(), tmp_path / "damaged.pt", random.Random(0)
    for length in (30, len(data) // 2, len(data) - 10):
        path.write_bytes(data[:length])
        with pytest.raises(ModelError, match="truncated"):
            tensorarray.load(path, trust=True)
    with zipfile.ZipFile(saved) as archive:
        weights = archive.read(next(name for name in archive.namelist() if "/data/" in name))
    at = data.index(weights) + rng.randrange(len(weights))
    path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
    with pytest.raises(ModelError, match="damaged"):
        tensorarray.load(path, trust=True)


@pytest.mark.parametrize("header", ["for i{0} in range(n):", "if n > {0}:"])
def test_deep_nesting_is_refused(header):
    lines = [" " * (depth + 1) + header.format(depth) for depth in range(60)]
    source = "\n".join(["def f(x, n: int):", *lines, " " * 61 + "x = x + 1", " return x\n"])
    with pytest.raises(ModelError, match="limit"):
        tensorarray.load(torch.jit.CompilationUnit(source).f)


def test_loops_at_the_nesting_limit_convert():
    lines = [" " * (depth + 1) + f"for i{depth} in range(n):" for depth in range(16)]
    first, inner = "def f(x, n: int):\n ys = [x]", " " * 17 + "x = x + 1; ys.append(x + 1)"
    source = "\n".join([first, *lines, inner.replace("; ", "\n" + " " * 17), " return x, ys\n"])
    assert_matches(
        torch.jit.CompilationUnit(source).f, (randn(2), 1), inputs={"x": (2,), "n": None}
    )


def test_names_and_messages_stay_text():
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleDict({"import": nn.Linear(2, 2), "w": nn.Linear(2, 2)})

        def forward(self, np, rt: int):
            assert rt > 0, "'\"\n{0} ); raise SystemExit #"
            for layer in self.layers.values():
                np = layer(np)
            return np

    model = assert_matches(Odd(), (randn(3, 2), 1))
    with pytest.raises(ModelError, match="SystemExit"):
        model(np.ones((1, 2)), 0)
