"""`--stream`, on each command that takes it."""

import json

import numpy as np
import onnx
import pytest

import tensorarray
from tensorarray.cli import main
from tests.support.clips import CLIP, GAIN, assert_each_same, echo, whole


@pytest.fixture
def path(tmp_path):
    onnx.save(echo(), path := str(tmp_path / "echo.onnx"))
    return path


def test_inspect_shows_the_histories_and_the_delay(path, capsys):
    assert main(["inspect", path, "--stream", "x=-1"]) == 0
    said = capsys.readouterr().out
    assert "slides along axis" in said and "delay: 1 step of x" in said
    assert said.count("in pieces along axis 2") == 2
    assert main(["inspect", path, "--stream", "x=2", "--json"]) == 0
    found, report = json.loads(capsys.readouterr().out), tensorarray.inspect(path, stream={"x": 2})
    assert [port["name"] for port in found["inputs"]] == ["x", "gain"]
    assert found["stream"]["outputs"] == {"y": 2, "twice": None}
    assert (found["stream"]["histories"], report.delay) == (report.histories, 1)
    assert [x["shape"][x["axis"]] for x in report.histories] == [3]
    plain = tensorarray.inspect(path)
    assert (plain.histories, plain.delay) == ([], 0)


def test_convert_checks_a_stream_and_run_gives_it_a_whole_clip(path, tmp_path, capsys):
    folder, data, out = (str(tmp_path / x) for x in ("echo", "in.npz", "out.npz"))
    assert main(["convert", path, "-o", folder, "--stream", "x=2", "--check", "--no-jit"]) == 0
    said = capsys.readouterr().out
    assert "check passed" in said and "could not be compared" not in said
    np.savez(data, x=CLIP, gain=GAIN)
    assert main(["run", folder, "--trust", "--data", data, "-o", out]) == 0
    assert_each_same(list(np.load(out).values()), whole())
    again = ["convert", folder, "-o", f"{folder}2", "--trust", "--check", "--no-jit"]
    assert main(again) == 0


def test_bench_times_pieces(path, capsys):
    assert main(["bench", path, "--stream", "x=2", "--piece", "10"]) == 0
    said = capsys.readouterr().out
    assert "agree" in said and "piece(s) of 10 steps and a flush" in said
    assert main(["bench", path, "--stream", "x=2", "--piece", "0"]) == 1
    assert main(["bench", path, "--piece", "10"]) == 1


@pytest.mark.parametrize("text", ["x", "x=", "=1", "x=time"])
def test_a_wrong_option_is_explained(path, text, capsys):
    with pytest.raises(SystemExit):
        main(["inspect", path, "--stream", text])
    assert "expected an input and an axis" in capsys.readouterr().err
